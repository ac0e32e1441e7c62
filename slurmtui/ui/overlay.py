"""The box over the panes that the open dialog is drawn in."""

from typing import TYPE_CHECKING

from textual.geometry import Region

from slurmtui.ui.canvas import Canvas
from slurmtui.ui.lines import boxed

if TYPE_CHECKING:
    from slurmtui.ui.dialogs.dialog import Dialog

_LEAST_MARGINS = 16  # A sliver of the panes on each side would be only noise.


class Overlay(Canvas):
    def draw(self, dialog: "Dialog | None", screen_width: int, screen_height: int) -> None:
        if dialog is None:
            self.move_to(None)
            return
        width = dialog.widest if screen_width >= dialog.widest + _LEAST_MARGINS else screen_width
        body = [[(" ", "text"), *line] for line in dialog.lines(width - 4, screen_height - 3)]
        height = len(body) + 2
        top = 1 if width == screen_width else 1 + (screen_height - 1 - height) // 3
        self.move_to(Region((screen_width - width) // 2, top, width, height))
        self.show(boxed(body, width, height, [(f" {dialog.title} ", "bold accent")], dialog.foot(), "accent"))
