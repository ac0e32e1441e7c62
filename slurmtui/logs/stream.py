"""Copying a log, made safe, to a pipe or a terminal as it grows."""

import codecs
from collections.abc import Callable
from itertools import islice

from slurmtui.logs.escapes import RESET, make_safe
from slurmtui.logs.files import Log, Position, Unreadable, open_log
from slurmtui.logs.lines import Lines
from slurmtui.system.files import Files
from slurmtui.system.local_files import LOCAL

CHUNK = 256 * 1024
_HELD = 16 * 1024  # of an unfinished line: room for a progress bar's last state


class LogStream:
    """Writes whole lines. An unfinished one is held back, since a progress bar may yet redraw it."""

    def __init__(
        self,
        path: str,
        write: Callable[[bytes], object],
        colour: bool,
        files: Files = LOCAL,
        last_lines: int | None = None,
    ) -> None:
        """With `last_lines`, it starts that many lines before the end of the log as it first finds it."""
        self._path, self._files, self._last_lines = path, files, last_lines
        self._write = write
        self._colour = colour
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._position: Position | None = None
        self._held = ""
        self._coloured = False

    def pump(self) -> None:
        """Write what is new. A missing file has nothing new; one truncated or replaced is read from its top."""
        try:
            with open_log(self._path, self._files) as log:
                if self._last_lines is not None:
                    self._position = log.position(_start_of_last(self._last_lines, log))
                    self._last_lines = None
                elif self._position and not log.continues(self._position):
                    self.finish()
                    self._position = None
                offset = self._position.offset if self._position else 0
                while data := log.read(offset, CHUNK):
                    offset += len(data)
                    self._position = log.position(offset)
                    self._take(self._decoder.decode(data))
        except Unreadable as error:
            if not error.missing:
                raise

    def finish(self) -> None:
        """End a last unfinished line, and any colour that the log left on."""
        if rest := self._held + self._decoder.decode(b"", final=True):
            self._emit(rest + "\n")
        if self._coloured:
            self._write(RESET.encode())
        self._held, self._coloured = "", False

    def _take(self, text: str) -> None:
        text = self._held + text
        whole = text.rfind("\n") + 1
        self._emit(text[:whole])
        self._held = text[whole:]
        if len(self._held) > 2 * _HELD:
            self._shorten()

    def _shorten(self) -> None:
        """Drop a long line's overwritten states, and write the start of what is still too long."""
        held = self._held[self._held.rfind("\r", 0, -_HELD) + 1 :]
        cut = 0
        if len(held) > 2 * _HELD:
            escape = held.rfind("\x1b", -_HELD - 256, -_HELD)
            cut = escape if escape >= 0 else -_HELD
        self._emit(held[:cut])
        self._held = held[cut:]

    def _emit(self, text: str) -> None:
        if safe := make_safe(text, self._colour):
            self._coloured = self._coloured or "\x1b" in safe
            self._write(safe.encode())


def _start_of_last(count: int, log: Log) -> int:
    lines = Lines(log).backwards(log.size)
    # The reader gives a very long line in pieces.
    starts = (line.start for line in lines if line.start == 0 or log.read(line.start - 1, 1) == b"\n")
    return min(islice(starts, count), default=log.size)
