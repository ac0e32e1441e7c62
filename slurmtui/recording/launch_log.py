"""A launcher's output on its way into the saved state, where no secret may go."""

import os
import subprocess
import sys
from contextlib import suppress

from slurmtui.recording.foreground import write_all
from slurmtui.recording.stand_in import PACKAGES
from slurmtui.system.privacy import Hider

_MOST_HELD = 1 << 16
_COPIER = "import sys; sys.path[:] = sys.argv[1:]; from slurmtui.recording.launch_log import copy_input; copy_input()"


class LaunchLog:
    """It writes whole lines only, since a secret can arrive in two pieces."""

    def __init__(self, descriptor: int, hider: Hider) -> None:
        self.trouble = ""  # Why it was cut short.
        self._descriptor, self._hider = descriptor, hider
        self._held = b""

    def add(self, data: bytes) -> None:
        self._held += data
        self._write(_ready(self._held))

    def flush(self) -> None:
        self._write(len(self._held))

    def hand_over(self, source: int) -> None:
        """Leave a reader for what the launcher left running, which would otherwise die at its next write."""
        known = {f"SECRET_{number}": value for number, value in enumerate(self._hider.secrets.values())}
        with suppress(OSError):
            subprocess.Popen(
                [sys.executable, "-ISc", _COPIER, *map(os.path.abspath, sys.path), PACKAGES],
                stdin=source,
                stdout=self._descriptor,
                stderr=subprocess.DEVNULL,
                env={**known, **os.environ},
                cwd="/",
                start_new_session=True,
            )

    def _write(self, length: int) -> None:
        ready, self._held = self._held[:length], self._held[length:]
        if ready and not self.trouble:
            try:
                write_all(self._descriptor, self._hider.output(ready))
            except OSError as error:
                self.trouble = error.strerror or "no reason given"


def _ready(held: bytes) -> int:
    """How many of the bytes can be judged without those that are still to come."""
    end = max(held.rfind(b"\n"), held.rfind(b"\r")) + 1
    key = held.rfind(b"-----BEGIN", 0, end)
    if key >= 0 and b"PRIVATE KEY" in held[key : key + 80] and b"-----END" not in held[key:end]:
        end = held.rfind(b"\n", 0, key) + 1
    if len(held) - end > 2 * _MOST_HELD:
        return held.rfind(b" ", -_MOST_HELD, -_MOST_HELD // 2) + 1 or len(held) - _MOST_HELD
    return end


def copy_input() -> None:
    log = LaunchLog(1, Hider(os.environ))
    with suppress(OSError):  # A terminal's way to say that it was closed.
        while data := os.read(0, _MOST_HELD):
            log.add(data)
    log.flush()
