"""The entry point: choose the command, import only that one, and turn errors into a sentence and a status."""

import errno
import gc
import os
import signal
import sys
from contextlib import ExitStack, suppress
from typing import NoReturn

from slurmtui.cli.commands import COMMANDS
from slurmtui.system import crashes, process
from slurmtui.system.errors import SlurmtuiError
from slurmtui.system.notices import say


def from_launcher() -> NoReturn:
    """bin/slurmtui puts a pipe with its variables, and the process that fills it, before the command line."""
    _, descriptor, writer, *sys.argv = sys.argv
    process.take_environment(int(descriptor), int(writer))
    process.take_name("slurmtui")
    main()


def main() -> NoReturn:
    # Imports make many objects and no garbage. Commands that run for long turn collection back on.
    gc.disable()
    process.save_address_space()
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:  # Closed, as by `<&-`.
            setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="replace")
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, lambda received, _: sys.exit(128 + received))  # So that children are ended too.
    if sys.argv[1:2] not in (["sbatch"], ["launch"]):  # No bug of ours may end the user's own program.
        crashes.stop_when_a_thread_dies()
    status = run(sys.argv[1:])
    if crashes.caught:
        crashes.report()
        status = 1
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError):
            stream.flush()
    # Freeing 70,000 records takes longer than printing them, and a thread on a hung mount must not hold us.
    os._exit(status)


def run(words: list[str]) -> int:
    if words[:1] == ["--demo"] and words[1:2] and words[1] in COMMANDS:
        words = [words[1], words[0], *words[2:]]
    name, words = (words[0], words[1:]) if words and words[0] in COMMANDS else ("", words)
    try:
        with ExitStack() as stack:
            # Not importlib, which the recording sbatch would load only for this.
            module = __import__(f"slurmtui.cli.{COMMANDS[name].module}", fromlist=["main"])
            status: int = module.main(words, stack)
            sys.stdout.flush()
            return status
    except SlurmtuiError as error:
        say(str(error))
        return error.status
    except BrokenPipeError:  # The reader has seen enough, as `head` does.
        return 0
    except KeyboardInterrupt:
        return 130
    except SystemExit as leaving:
        return leaving.code if isinstance(leaving.code, int) else 0
    except Exception as error:
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EIO):
            with suppress(OSError):
                say(f"cannot write: {error.strerror}")
        else:
            crashes.caught.append(error)
        return 1
