"""A widget that draws lines of roles, and repaints only the lines that changed."""

from collections.abc import Iterable, Sequence

from rich.segment import Segment
from rich.style import Style
from textual.geometry import Offset, Region
from textual.strip import Strip
from textual.widget import Widget

from slurmtui.settings.actions import key_named
from slurmtui.ui.lines import Line, caret_in, hint_at
from slurmtui.ui.palette import Palette

WHEEL_ROWS = 3


def place(widget: Widget, area: Region | None) -> None:
    """Put a widget at a place on the screen, or hide it."""
    widget.display = area is not None
    if area:
        styles = widget.styles
        styles.position, styles.offset, styles.width, styles.height = "absolute", area.offset, area.width, area.height


class _Painted(Strip):
    def divide(self, cuts: Iterable[int]) -> Sequence[Strip]:
        """An undivided Strip would put itself in its own cache, and outlast its use until a full collection."""
        cuts = [cut for cut in cuts if cut <= self.cell_length]
        return [self] if cuts == [self.cell_length] else super().divide(cuts)


def ready_to_paint(widget: Widget, segments: Iterable[Segment], width: int, blank: Style) -> Strip:
    """Textual's own way would first work out borders, padding and tints, and keep a copy of the line for each."""
    line = Segment.adjust_line_length(list(segments), width, blank)
    for each in widget.get_line_filters():
        line = each.apply(line, widget.app.screen.styles.background)
    return _Painted(line, width)


class Canvas(Widget):
    ALLOW_SELECT = False

    def __init__(self, palette: Palette) -> None:
        super().__init__()
        self.palette = palette
        self.area: Region | None = None
        self._lines: Sequence[Line] = ()
        self._strips: dict[int, Strip] = {}  # The lines as they were last rendered.
        place(self, None)

    @property
    def caret(self) -> Offset | None:
        """Where on the screen text is being typed."""
        found = caret_in(self._lines)
        return self.area.offset + found if found and self.area else None

    def key_at(self, x: int, y: int) -> str:
        """The key whose hint is drawn at a place."""
        return key_named(hint_at(self._lines[y], x)) if 0 <= y < len(self._lines) else ""

    def click(self, x: int, y: int) -> None:
        """Take a click at a place within it."""

    def wheel(self, rows: int) -> None:
        """Take a turn of the mouse's wheel."""

    def move_to(self, area: Region | None) -> None:
        if area != self.area:
            self.area, self._lines, self._strips = area, (), {}
            place(self, area)

    def show(self, lines: Sequence[Line]) -> None:
        """The lines must have been fitted to the width."""
        before, self._lines = self._lines, lines
        if len(before) != len(lines):
            self._strips = {}
            self.refresh()
            return
        pairs = enumerate(zip(before, lines, strict=True))
        width = self.area.width if self.area else 0
        changed = [y for y, (old, new) in pairs if old != new]
        for y in changed:
            self._strips.pop(y, None)
        if changed:
            self.refresh(*(Region(0, y, width, 1) for y in changed))

    def use_palette(self, palette: Palette) -> None:
        self.palette, self._strips = palette, {}
        self.refresh()

    def render_lines(self, crop: Region) -> list[Strip]:
        strips = []
        for y in crop.line_range:
            if y not in self._strips:
                self._strips[y] = self._strip(self._lines[y] if y < len(self._lines) else [])
            strips.append(self._strips[y].crop(crop.x, crop.right))
        return strips

    def _strip(self, line: Line) -> Strip:
        width = self.area.width if self.area else 0
        segments = [Segment(text, self.palette.style(role)) for text, role in line if text]
        return ready_to_paint(self, segments, width, self.palette.style("text"))
