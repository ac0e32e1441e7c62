"""A widget that draws lines of roles, and repaints only the cells that changed."""

from collections.abc import Sequence
from itertools import zip_longest

from rich.cells import cell_len
from rich.segment import Segment
from textual.geometry import Region
from textual.strip import Strip
from textual.widget import Widget

from slurmtui.ui.lines import Line, Span
from slurmtui.ui.palette import Palette


def place(widget: Widget, area: Region | None) -> None:
    """Put a widget at a place on the screen, or hide it."""
    widget.display = area is not None
    if area:
        styles = widget.styles
        styles.position, styles.offset, styles.width, styles.height = "absolute", area.offset, area.width, area.height


class Canvas(Widget):
    ALLOW_SELECT = False

    def __init__(self, palette: Palette) -> None:
        super().__init__()
        self.palette = palette
        self.area: Region | None = None
        self._lines: Sequence[Line] = ()
        place(self, None)

    def move_to(self, area: Region | None) -> None:
        if area != self.area:
            self.area = area
            place(self, area)

    def show(self, lines: Sequence[Line]) -> None:
        """The lines must have been fitted to the width."""
        pairs = enumerate(zip_longest(self._lines, lines, fillvalue=()))
        changed = [_changed_cells(old, new, y) for y, (old, new) in pairs if old != new]
        self._lines = lines
        if changed := [region for region in changed if region.width > 0]:
            self.refresh(*changed)

    def render_line(self, y: int) -> Strip:
        spans = _merged(self._lines[y]) if y < len(self._lines) else []
        glyphs, style = self.palette.glyphs, self.palette.style
        return Strip([Segment(text.translate(glyphs) if glyphs else text, style(role)) for text, role in spans])


def _merged(line: Line) -> list[Span]:
    """Each span costs some 40 bytes of colour codes, so spaces join their neighbour."""
    spans: list[Span] = []
    for text, role in line:
        if spans and (spans[-1][1] == role or (not text.strip() and _ground(role) == _ground(spans[-1][1]))):
            spans[-1] = spans[-1][0] + text, spans[-1][1]
        elif text:
            spans.append((text, role))
    return spans


def _ground(role: str) -> tuple[bool, bool]:
    return "selected" in role, "reverse" in role


def _shared_start(one: list[Span], other: list[Span]) -> int:
    pairs = enumerate(zip(one, other, strict=False))
    return next((at for at, (first, second) in pairs if first != second), min(len(one), len(other)))


def _changed_cells(old: Line, new: Line, y: int) -> Region:
    was, now = ([(char, role) for text, role in _merged(line) for char in text] for line in (old, new))
    start = _shared_start(was, now)
    end = len(now) - _shared_start(was[start:][::-1], now[start:][::-1])
    # A cell more on each side, in case the change is to an accent or to half of a wide character.
    text = "".join(char for char, _ in now)
    left, right = cell_len(text[: max(0, start - 1)]), cell_len(text[: end + 1])
    return Region(left, y, right - left, 1)
