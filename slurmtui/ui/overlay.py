"""The box over the panes that the open dialog is drawn in."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from textual.geometry import Region

from slurmtui.ui.canvas import Canvas
from slurmtui.ui.lines import Edges, boxed
from slurmtui.ui.palette import Palette

if TYPE_CHECKING:
    from slurmtui.ui.dialogs.dialog import Dialog

_LEAST_MARGINS = 16  # A sliver of the panes on each side would be only noise.


class Overlay(Canvas):
    def __init__(self, palette: Palette, press: Callable[[str], None]) -> None:
        """`press` takes the key that a use of the mouse stands for, or none if the dialog has dealt with it."""
        super().__init__(palette)
        self._press = press
        self._dialog: Dialog | None = None

    def click(self, x: int, y: int) -> None:
        if self._dialog and self.area:
            is_inside = 0 < y < self.area.height - 1
            self._press(self._dialog.click(x - 2, y - 1) if is_inside else self.key_at(x, y))

    def wheel(self, rows: int) -> None:
        if self._dialog:
            self._dialog.scroll(rows)
            self._press("")

    def draw(self, dialog: "Dialog | None", screen_width: int, screen_height: int) -> None:
        self._dialog = dialog
        if dialog is None:
            self.move_to(None)
            return
        width = dialog.widest if screen_width >= dialog.widest + _LEAST_MARGINS else screen_width
        body = [[(" ", "text"), *line] for line in dialog.lines(width - 4, screen_height - 3)]
        height = len(body) + 2
        top = 1 if width == screen_width else 1 + (screen_height - 1 - height) // 3
        self.move_to(Region((screen_width - width) // 2, top, width, height))
        self.show(
            boxed(body, (width, height), [(f" {dialog.title} ", "bold accent")], dialog.foot(), "accent", Edges())
        )
