"""Which part of a log is in view, and how keys, searches and growth move it."""

from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate, islice, pairwise
from typing import NamedTuple

from rich.cells import cell_len
from rich.text import Text

from slurmtui.logs.files import Log, Position
from slurmtui.logs.lines import BLOCK, NUMBERED, Lines, LogLine, line_number, plain
from slurmtui.logs.search import Pattern, Search
from slurmtui.ui.viewer.rows import FOLLOWING, Frame, Layout

_QUICK_COUNT = 256 * 1024


class RowAddress(NamedTuple):
    offset: int  # of a line
    row: int = 0  # within it, when it is wrapped


class ScreenRow(NamedTuple):
    place: RowAddress
    line: LogLine
    text: Text


class Window:
    """The view of one file. All its methods read that file, so they run within look(), off the UI thread."""

    _log: Log
    _lines: Lines
    _layout: Layout
    _search: Search | None
    _hit: int | None  # the offset of the current match

    def __init__(self, mark: int | None, context: int | None = None) -> None:
        """`context` is an offset before the mark that is to be in view too."""
        self._context = context
        self.frame = Frame()
        self.grew = False
        self.uncounted = False  # a line number is owed, at the next look without commands
        self._seen: object = None
        self._position: Position | None = None
        self._pan = 0
        self._split: dict[int, list[ScreenRow]] = {}
        self._start_over(mark)

    def _start_over(self, mark: int | None) -> None:
        self._mark = mark
        self._at_mark = mark is not None  # until the user moves, so that a resize keeps the mark in view
        self._following = mark is None
        self._top = RowAddress(0)
        self._bars: set[int] = set()
        self._counted = (0, 1)
        self.clear_search()

    @property
    def searching(self) -> bool:
        return self._search is not None

    def look(self, log: Log, layout: Layout, commands: Sequence[Callable[["Window"], None]]) -> None:
        """Catch up with the file, carry out the commands, and set frame."""
        seen = (log.identity, log.size, log.mtime, layout)
        self.grew = self._following and self._position is not None and log.size != self._position.offset
        if seen == self._seen and not (commands or self.uncounted or self._search):
            return
        may_count = self.uncounted and not commands
        rewritten = self._position and not log.continues(self._position)
        if rewritten or (self._mark is not None and not 0 <= self._mark < log.size):
            self._start_over(None)
        self._position = log.position(log.size)
        self._log, self._lines, self._layout = log, Lines(log, self._bars), layout
        self._split.clear()
        if layout.wrap:
            self._pan = 0
        self._settle()
        for command in commands:
            command(self)
        self._search_on()
        self.frame = self._draw(may_count)
        self._seen = seen

    def move(self, rows: int) -> None:
        if rows > 0:
            self._go(self._last(islice(self._rows_from(self._top), rows + 1), self._top))
            self._following = self._top == self._end()
        elif (top := self._above(self._top, -rows)) != self._top:
            self._go(top)

    def home(self) -> None:
        self._go(RowAddress(0))

    def end(self) -> None:
        self._go(self._end())
        self._following = True

    def pan(self, columns: int) -> None:
        if not self._layout.wrap:
            widest = max((row.text.cell_len for row in self._visible()), default=0)
            self._pan_to(min(self._pan + columns, widest - self._layout.width))

    def search(self, pattern: Pattern, backwards: bool) -> None:
        """Search on from the current match if it is in view, else from the view's edge."""
        visible = self._visible()
        if not visible:
            return
        start = visible[-1].line.end if backwards else visible[0].line.start
        if self._hit is not None and visible[0].line.start <= self._hit < visible[-1].line.end:
            line = next(self._lines.forwards(self._hit))
            # Only a long line is stepped through match by match: a bar may hide thousands in its old states.
            if line.redrawn or len(line.text) <= self._layout.width:
                start = line.start if backwards else line.end
            else:
                start = self._hit if backwards else self._hit + 1
        self._search = Search(pattern, start, self._log.size, backwards)
        self._search_on()

    def clear_search(self) -> None:
        self._search = self._hit = None
        self._missed = False

    def _search_on(self) -> None:
        if self._search and self._search.advance(self._log):
            self._hit, self._search = self._search.found, None
            self._missed = self._hit is None
            if self._hit is not None:
                self._reveal(self._hit)

    def _reveal(self, hit: int) -> None:
        place, column = self._locate(hit)
        in_view = any(row.place == place for row in self._visible())
        self._go(self._top if in_view else self._above(place, self._layout.height // 2))
        width = self._layout.width
        if not self._layout.wrap and not self._pan <= column < self._pan + width * 3 // 4:
            self._pan_to(column - width // 2)

    def _locate(self, offset: int) -> tuple[RowAddress, int]:
        """The row that shows a byte, and its column were the line not wrapped."""
        line = next(self._lines.forwards(offset), None)
        if line is None or line.redrawn:
            return RowAddress(line.start if line else offset), 0
        before = plain(self._log.read(line.start, min(offset - line.start, 3 * BLOCK)))
        ends = accumulate(len(row.text) for row in self._rows_of(line)[:-1])
        return RowAddress(line.start, sum(end <= len(before) for end in ends)), cell_len(before)

    def _pan_to(self, column: int) -> None:
        self._pan = max(0, column)
        self._split.clear()

    def _go(self, top: RowAddress) -> None:
        self._top = top
        self._following = self._at_mark = self._missed = False
        self._settle()

    def _settle(self) -> None:
        """Put the top where it belongs, on a row that exists, with no room wasted below the last."""
        height = self._layout.height
        if self._at_mark and self._mark is not None:
            place, _ = self._locate(self._mark)
            rows = sum(row.place.offset == place.offset for row in islice(self._rows_from(place), height))
            self._top = self._above(place, min(height * 2 // 3, height - rows))
            if self._context is not None and 0 <= self._context <= self._top.offset:
                highest = self._above(place, height - rows)
                self._top = max(self._locate(self._context)[0], highest)
        visible = [] if self._following else self._visible()
        self._top = visible[0].place if len(visible) == height else self._end()

    def _end(self) -> RowAddress:
        return self._above(RowAddress(self._log.size), self._layout.height)

    def _above(self, place: RowAddress, count: int) -> RowAddress:
        return self._last(islice(self._rows_before(place), count), place)

    @staticmethod
    def _last(rows: Iterator[ScreenRow], default: RowAddress) -> RowAddress:
        return [default, *(row.place for row in rows)][-1]

    def _visible(self) -> list[ScreenRow]:
        return list(islice(self._rows_from(self._top), self._layout.height))

    def _rows_from(self, place: RowAddress) -> Iterator[ScreenRow]:
        skip = place.row
        for line in self._lines.forwards(place.offset):
            rows = self._rows_of(line)
            yield from rows[min(skip, len(rows) - 1) :]
            skip = 0

    def _rows_before(self, place: RowAddress) -> Iterator[ScreenRow]:
        if place.row:
            for line in islice(self._lines.forwards(place.offset), 1):
                yield from reversed(self._rows_of(line)[: place.row])
        for line in self._lines.backwards(place.offset):
            yield from reversed(self._rows_of(line))

    def _rows_of(self, line: LogLine) -> list[ScreenRow]:
        if line.start not in self._split:
            if len(self._split) > 4 * self._layout.height:
                self._split.clear()
            texts = self._layout.split(line.text, self._pan)
            self._split[line.start] = [
                ScreenRow(RowAddress(line.start, index), line, text) for index, text in enumerate(texts)
            ]
        return self._split[line.start]

    def _draw(self, may_count: bool) -> Frame:
        visible = self._visible()
        pinned = self._pinned_context(visible)
        hit = None if self._hit is None else self._locate(self._hit)[0]
        named = self._top.offset  # the line that the status speaks of
        strips = [self._layout.draw(row.text, self._pan, "↑") for row in pinned]
        for place, line, text in visible[len(pinned) :]:
            marked = self._mark is not None and line.start <= self._mark < line.end
            gutter = "▸" if marked and not place.row else " "
            if place == hit:
                gutter = "›"
            if place == hit or (marked and self._at_mark):
                named = line.start
            strips.append(self._layout.draw(text, self._pan, gutter, self._layout.styles.mark if marked else None))
        number = self._number(self._top.offset, may_count)
        self.uncounted = number is None and self._top.offset <= NUMBERED
        status = self._status(named, number and self._number(named, may_count=True))
        rows = [*pinned, *visible[len(pinned) :]]
        wrapped = {y for y, (row, below) in enumerate(pairwise(rows)) if row.place.offset == below.place.offset}
        return Frame(strips, status, number, () if strips else ["The log is empty."], wrapped)

    def _pinned_context(self, visible: list[ScreenRow]) -> list[ScreenRow]:
        """The line of a context that is too far above the mark. It covers the first rows until the user moves."""
        if not self._at_mark or self._mark is None or self._context is None:
            return []
        line = next(self._lines.forwards(max(0, self._context)), None)
        if line is None or RowAddress(line.start) >= self._top:
            return []
        rows = self._rows_of(line)
        room = sum(row.line.end <= self._mark for row in visible)
        return rows if len(rows) <= room else []

    def _number(self, offset: int, may_count: bool) -> int | None:
        # A long count waits until the user stays, or a cursor passing over logs would read megabytes of each.
        known = min(self._counted, (0, 1), key=lambda known: abs(known[0] - offset))
        if not may_count and abs(known[0] - offset) > _QUICK_COUNT:
            return None
        if number := line_number(self._log, offset, known):
            self._counted = offset, number
        return number

    def _status(self, offset: int, number: int | None) -> str:
        if self._search:
            return "searching…"
        if self._missed:
            return "no match"
        if self._following:
            return FOLLOWING
        return f"line {number:,}" if number else f"{100 * offset // self._log.size}%"
