"""The text that the mouse was dragged over."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from rich.style import Style
from textual.geometry import Offset
from textual.strip import Strip

_GUTTER = 1
_SELECTED = Style(reverse=True)


class Drag(NamedTuple):
    start: Offset
    end: Offset

    def cells(self, y: int, width: int) -> tuple[int, int]:
        """The part of a row that it covers."""
        first, last = sorted(self, key=lambda point: (point.y, point.x))
        if first == last or not first.y <= y <= last.y:
            return 0, 0
        left = max(_GUTTER, first.x) if y == first.y else _GUTTER
        right = min(width, last.x + 1) if y == last.y else width
        return left, max(left, right)

    def painted(self, strip: Strip, y: int) -> Strip:
        left, right = self.cells(y, strip.cell_length)
        if left == right:
            return strip
        return Strip.join([strip.crop(0, left), strip.crop(left, right).apply_style(_SELECTED), strip.crop(right)])

    def text(self, strips: Sequence[Strip], width: int, wrapped: Collection[int]) -> str:
        pieces = []
        for y, strip in enumerate(strips):
            left, right = self.cells(y, width)
            if left < right:
                text = strip.crop(left, right).text
                pieces.append(text if y in wrapped else text.rstrip() + "\n")
        return "".join(pieces).rstrip("\n")
