"""A widget that draws lines of roles, and repaints only the lines that changed."""

from collections.abc import Sequence

from rich.segment import Segment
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


class Canvas(Widget):
    ALLOW_SELECT = False

    def __init__(self, palette: Palette) -> None:
        super().__init__()
        self.palette = palette
        self.area: Region | None = None
        self._lines: Sequence[Line] = ()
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
            self.area, self._lines = area, ()
            place(self, area)

    def show(self, lines: Sequence[Line]) -> None:
        """The lines must have been fitted to the width."""
        before, self._lines = self._lines, lines
        if len(before) != len(lines):
            self.refresh()
            return
        pairs = enumerate(zip(before, lines, strict=True))
        width = self.area.width if self.area else 0
        if changed := [Region(0, y, width, 1) for y, (old, new) in pairs if old != new]:
            self.refresh(*changed)

    def render_lines(self, crop: Region) -> list[Strip]:
        """Textual's own would apply borders, padding and tints that no canvas has, and keep a copy of each line."""
        filters, background = self.get_line_filters(), self.background_colors[1]
        strips = []
        for y in crop.line_range:
            line = self._lines[y] if y < len(self._lines) else []
            segments = [Segment(text, self.palette.style(role)) for text, role in line if text]
            segments = Segment.adjust_line_length(segments, crop.right, self.palette.style("text"))
            for each in filters:
                segments = each.apply(segments, background)
            strips.append(Strip(segments, crop.right).crop(crop.x))
        return strips
