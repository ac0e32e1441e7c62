"""What happens on a bug: slurmtui stops in good order, and reports it without the user's secrets."""

import os
import signal
import sys
import threading
from contextlib import suppress

caught: list[BaseException] = []


def stop_when_a_thread_dies() -> None:
    """Without its poller, a dashboard would show old jobs as current, and `list` a part of the jobs as all."""

    def died(thread: threading.ExceptHookArgs) -> None:
        caught.append(thread.exc_value or RuntimeError())
        os.kill(os.getpid(), signal.SIGTERM)

    threading.excepthook = died


def report() -> None:
    """The traceback has no variables, but an error's message can quote one."""
    import traceback

    from slurmtui.system.privacy import redact
    from slurmtui.system.text import clean

    lines = redact("".join(traceback.format_exception(caught[0]))).split("\n")
    with suppress(OSError):
        print("slurmtui crashed. Please report this:", *map(clean, lines), sep="\n", end="", file=sys.stderr)
