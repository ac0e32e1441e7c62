"""The lines of a log, addressed by byte offset, forwards and backwards, in bounded memory."""

import codecs
import re
from collections.abc import Iterable, Iterator
from itertools import chain, pairwise
from typing import NamedTuple

from slurmtui.logs.escapes import make_safe
from slurmtui.logs.files import Log

BLOCK = 32 * 1024
NUMBERED = 16 * 1024 * 1024  # lines are counted this far into a file
_NEWLINE = re.compile(b"\n")
# The last character or escape sequence of a block, which may go on in the next.
_LAST = re.compile(rb"(?:\x1b\[?[0-?]*[@-~]?|[\xc0-\xff][\x80-\xbf]{0,3}|.)\Z", re.DOTALL)


class LogLine(NamedTuple):
    start: int
    end: int
    text: str  # printable but for tabs and colour codes
    redrawn: bool  # a progress bar, of which text is the last state


def decode(raw: bytes, colour: bool) -> str:
    """Make one line safe. A character cut off by the end of a growing file waits for its rest."""
    text, _ = codecs.utf_8_decode(raw, "replace", False)
    return make_safe(text, colour).removesuffix("\n")


def plain(raw: bytes) -> str:
    """One line as a person would see it, without colours."""
    return decode(raw, colour=False).expandtabs()


def line_number(log: Log, offset: int, known: tuple[int, int] = (0, 1)) -> int | None:
    """The number of the line at offset, counted from a known offset and its number. None past the first 16 MB."""
    if offset > NUMBERED:
        return None
    origin, number = known
    low, high = sorted((origin, offset))
    count = log.count_newlines(low, high)
    return number + count if offset > origin else number - count


class Lines:
    """Reads lines around any offset.

    A line that fills a whole block is cut at the block's end, so that its pieces are the same from either side and
    none is large. A progress bar stays one line however long it is, and only its end is decoded.
    """

    def __init__(self, log: Log, bars: set[int] | None = None) -> None:
        """Pass the same bars for as long as the log only grows, and a long progress bar is read through only once."""
        self._log = log
        self._bars = set() if bars is None else bars  # the blocks that hold nothing else
        self._blocks: dict[int, tuple[bytes, list[int]]] = {}

    def forwards(self, offset: int) -> Iterator[LogLine]:
        """The line that holds offset, then those after it."""
        if offset < self._log.size:
            edges = chain([next(self._starts_down_from(offset))], self._ends_after(offset))
            yield from (self._line(start, end) for start, end in pairwise(edges))

    def backwards(self, offset: int) -> Iterator[LogLine]:
        """The lines before the one that holds offset, nearest first. From the log's size, that is all of them."""
        size = self._log.size
        edges: Iterable[int] = self._starts_down_from(min(offset, size - 1))
        if offset >= size > 0:
            edges = chain([size], edges)
        return (self._line(start, end) for end, start in pairwise(edges))

    def _starts_down_from(self, offset: int) -> Iterator[int]:
        for index in range(offset // BLOCK, -1, -1):
            if index not in self._bars:
                yield from (edge for edge in reversed(self._block(index)[1]) if edge <= offset)
        yield 0

    def _ends_after(self, offset: int) -> Iterator[int]:
        size = self._log.size
        for index in range(offset // BLOCK, size // BLOCK + 1):
            if index not in self._bars:
                yield from (edge for edge in self._block(index)[1] if offset < edge < size)
        yield size

    def _block(self, index: int) -> tuple[bytes, list[int]]:
        """A block's bytes, and the offsets at which it ends a line."""
        if index not in self._blocks:
            if len(self._blocks) > 8:
                self._blocks.clear()
            start = index * BLOCK
            data = self._log.read(start, BLOCK)
            edges = []
            if b"\n" in data:
                edges = [start + found.end() for found in _NEWLINE.finditer(data)]
            elif len(data) == BLOCK and b"\r" in data[:-1]:
                self._bars.add(index)
            elif len(data) == BLOCK and (last := _LAST.search(data, BLOCK - 64)):
                edges = [start + last.start()]
            self._blocks[index] = data, edges
        return self._blocks[index]

    def _line(self, start: int, end: int) -> LogLine:
        low = max(start, end - 3 * BLOCK)
        blocks = range(low // BLOCK, (end - 1) // BLOCK + 1)
        raw = b"".join(self._block(i)[0][max(0, low - i * BLOCK) : end - i * BLOCK] for i in blocks)
        return LogLine(start, end, decode(raw, colour=True), b"\r" in raw.rstrip(b"\r\n"))
