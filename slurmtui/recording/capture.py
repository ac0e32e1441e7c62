"""Running a launcher while its two outputs go on to the user, into logs, and line by line to a reader."""

import errno
import os
import select
import shutil
import stat
import termios
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

from slurmtui.recording.foreground import Foreground, write_all
from slurmtui.recording.launch_log import LaunchLog

_LONGEST_LINE = 8192
_GRACE = 2.0  # For output that comes through a child of the launcher, such as tee, after the launcher has ended.


def is_pipe(descriptor: int) -> bool:
    mode = os.fstat(descriptor).st_mode
    return stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode)  # ksh makes its pipes from sockets.


class Stream:
    """One output of the launcher. On a terminal it is a terminal too, so that it is coloured and unbuffered."""

    def __init__(self, shown_on: int, log: LaunchLog, on_line: Callable[[str], None]) -> None:
        self.shown_on = shown_on
        self.log = log
        self._on_line = on_line
        self._unfinished = b""
        self._mid_line = False
        self.ours, self.theirs = _terminal_like(shown_on) or os.pipe()

    def pump(self) -> bool:
        """Take what has come. Return False at the end."""
        try:
            data = os.read(self.ours, 1 << 16)
        except OSError:  # A terminal's way to say that it was closed.
            return False
        self.take(data)
        return bool(data)

    def take(self, data: bytes) -> None:
        with suppress(OSError):  # The launcher goes on when its reader or terminal has gone.
            write_all(self.shown_on, data)
        self.log.add(data)
        self._mid_line = not data.endswith(b"\n") if data else self._mid_line
        *lines, rest = (self._unfinished + data).replace(b"\r", b"\n").split(b"\n")
        self._unfinished = rest[-_LONGEST_LINE:]
        for line in lines:
            self._on_line(os.fsdecode(line[-_LONGEST_LINE:]))

    def finish(self) -> None:
        """End the last line, so that what slurmtui prints next starts a new one."""
        self.log.flush()
        self._on_line(os.fsdecode(self._unfinished))
        with suppress(OSError):
            write_all(self.shown_on, b"\n" if self._mid_line else b"")


def _terminal_like(descriptor: int) -> tuple[int, int] | None:
    with suppress(OSError, termios.error):
        size = termios.tcgetwinsize(descriptor)
        ours, theirs = os.openpty()
        modes = termios.tcgetattr(theirs)
        modes[1] &= ~termios.OPOST  # The log gets the bytes as they were written.
        termios.tcsetattr(theirs, termios.TCSANOW, modes)
        termios.tcsetwinsize(theirs, size)
        return ours, theirs
    return None


def run(command: Sequence[str], environment: Mapping[str, str], stdout: Stream, stderr: Stream) -> tuple[int, bool]:
    """Return the launcher's status, and whether it left something running. One that cannot start ends as in a shell."""
    try:
        child = _start(command, environment, {1: stdout.theirs, 2: stderr.theirs})
    except OSError as error:
        stderr.take(os.fsencode(f"cannot start {command[0]!r}: {error.strerror}\n"))
        return 127 if isinstance(error, FileNotFoundError) else 126, False
    streams = {stream.ours: stream for stream in (stdout, stderr)}
    waiting = select.poll()
    for stream in streams.values():
        os.close(stream.theirs)
        waiting.register(stream.ours, select.POLLIN)
    deadline = float("inf")
    while streams and time.monotonic() < deadline:
        for descriptor, _ in waiting.poll(200):
            if not streams[descriptor].pump():
                waiting.unregister(streams.pop(descriptor).ours)
        if not child.running:
            deadline = min(deadline, time.monotonic() + _GRACE)
    status = child.wait()
    stdout.finish()
    stderr.finish()
    for stream in streams.values():
        stream.log.hand_over(stream.ours)
    return status, bool(streams)


def _start(command: Sequence[str], environment: Mapping[str, str], outputs: Mapping[int, int]) -> Foreground:
    program = command[0] if "/" in command[0] else shutil.which(command[0], path=environment.get("PATH"))
    if not program:
        raise FileNotFoundError(errno.ENOENT, "command not found")
    try:
        return Foreground(program, command, environment, outputs)
    except OSError as error:
        if error.errno != errno.ENOEXEC:
            raise
    return Foreground("/bin/sh", ["sh", program, *command[1:]], environment, outputs)  # A script with no #! line.
