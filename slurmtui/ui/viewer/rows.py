"""Turning a log's lines into styled rows of the screen."""

from collections.abc import Collection, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from rich.cells import chop_cells
from rich.console import Console
from rich.segment import Segment
from rich.style import Style
from rich.text import Text
from textual.strip import Strip

if TYPE_CHECKING:
    from slurmtui.logs.search import Pattern

FOLLOWING = "following"


class Frame(NamedTuple):
    rows: Sequence[Strip] = ()
    status: str = ""
    top_line_number: int | None = None
    note: Sequence[str] = ()  # shown when there are no rows
    wrapped: Collection[int] = ()  # the rows whose line goes on in the next


class LogStyles(NamedTuple):
    mark: Style = Style(bold=True)
    match: Style = Style(reverse=True)
    dim: Style = Style(dim=True)


class Layout(NamedTuple):
    """All that decides how a line looks."""

    console: Console
    width: int  # of the text, beside a gutter of one cell
    height: int
    wrap: bool
    pattern: "Pattern | None"
    styles: LogStyles

    def split(self, line: str, pan: int = 0) -> list[Text]:
        """The rows of a line of safe text."""
        text = _coloured(line) if "\x1b" in line else Text(line)
        text.expand_tabs(8)
        if not self.wrap and len(text) > (needed := 4 * (pan + self.width)):
            # Measuring and matching a huge line is slow. The margin is for characters of no width.
            text.right_crop(len(text) - needed)
        if self.pattern:
            text.highlight_regex(self.pattern.regex, self.styles.match)
        if not self.wrap or text.cell_len <= self.width:
            return [text]
        return list(text.divide(_breaks(text.plain, self.width)))

    def draw(self, row: Text, pan: int = 0, gutter: str = " ", style: Style | None = None) -> Strip:
        visible = Strip(row.render(self.console)).crop(pan, pan + self.width)
        strip = Strip([Segment(gutter), *visible])
        return strip.apply_style(style) if style else strip

    def note(self, lines: list[str]) -> list[Strip]:
        """Dim rows that stand in for a log, wrapped between words."""
        rows = (row for line in lines for row in Text(line).wrap(self.console, self.width))
        return [self.draw(row, style=self.styles.dim) for row in rows]


def _breaks(line: str, width: int) -> Iterator[int]:
    """Between words, unless that would leave half a row empty. No character is dropped, so a copy is exact."""
    start = 0
    while (end := start + len(_first_row(line[start : start + 2 * width], width))) < len(line):
        if line[end] != " ":
            end = line.rfind(" ", (start + end) // 2, end) + 1 or end
        yield end
        start = end


def _first_row(text: str, width: int) -> str:
    """Rich makes no row at all of characters that have no width."""
    return next(filter(None, chop_cells(text, width)), text)


def _coloured(line: str) -> Text:
    from rich.ansi import AnsiDecoder

    return AnsiDecoder().decode_line(line)
