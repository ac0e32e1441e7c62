"""The bottom of the screen: what is being typed, or else a message, or else the keys that work now."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from textual.geometry import Region
from textual.timer import Timer

from slurmtui.ui.canvas import Canvas
from slurmtui.ui.lines import Line, Span, fit, wrapped
from slurmtui.ui.palette import Palette

if TYPE_CHECKING:
    from slurmtui.ui.prompt import Prompt

_MESSAGE_LASTS = 10
_MOST_MESSAGE_LINES = 4


class Footer(Canvas):
    message: Span | None = None
    _expiry: Timer | None = None

    def __init__(self, palette: Palette, press: Callable[[str], None]) -> None:
        super().__init__(palette)
        self._press = press

    def click(self, x: int, y: int) -> None:
        self._press(self.key_at(x, y))

    def say(self, text: str, role: str, redraw: Callable[[], None]) -> None:
        """Show a sentence until the next key. One that reports no trouble also goes by itself."""
        message = self.message = text, role
        if self._expiry:
            self._expiry.stop()

        def expire() -> None:
            if self.message is message:
                self.message = None
            redraw()

        self._expiry = self.app.set_timer(_MESSAGE_LASTS, expire) if role == "text" else None
        redraw()

    def draw(self, size: tuple[int, int], prompt: "Prompt | None", notice: str, hints: Callable[[], Line]) -> None:
        width, height = size
        lines: list[Line]
        if prompt:
            lines = prompt.lines(width)[-_MOST_MESSAGE_LINES:]
        elif self.message or notice:
            text, role = self.message or (notice, "bold warning")
            lines = wrapped(text, role, width - 1, " ")[:_MOST_MESSAGE_LINES]
        else:
            lines = [hints()]
        self.move_to(Region(0, height - len(lines), width, len(lines)))
        self.show([fit(line, width) for line in lines])
