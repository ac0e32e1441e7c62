"""What the panes share: a border with a title, and for three of them a list with a cursor."""

from collections.abc import Callable, Sequence

from slurmtui.ui.canvas import Canvas
from slurmtui.ui.lines import Edges, Line, boxed, fit
from slurmtui.ui.palette import Palette

Touched = Callable[["Pane", bool], None]  # Called after the mouse was used on a pane, with whether it clicked.


class Pane(Canvas):
    def __init__(self, palette: Palette, key: str, touched: Touched) -> None:
        super().__init__(palette)
        self.key = key
        self.active = False
        self.edges = Edges()
        self._touched = touched

    @property
    def inner(self) -> tuple[int, int]:
        if self.area is None:
            return 40, 10
        return self.area.width - 1 - len(self.edges.top_right), self.area.height - 1 - self.edges.bottom

    def frame(self, name: str, scope: Line, body: Sequence[Line], foot: Line = ()) -> None:
        if self.area:
            title = [(f" {self.key} {name} ", "bold accent" if self.active else "muted"), *scope]
            self.show(boxed(body, self.area.size, title, foot, "accent" if self.active else "border", self.edges))

    def move(self, rows: int) -> None:
        raise NotImplementedError

    def jump(self, to_end: bool) -> None:
        raise NotImplementedError

    def click(self, x: int, y: int) -> None:
        self._touched(self, True)


class ListPane(Pane):
    """Draws only the items that are in view, so their number costs nothing."""

    count = 0
    cursor = 0
    passed_over = 0  # The items that are out of view between the others and the kept ones.
    _top = 0
    _kept = range(0)
    _item_at: Sequence[int | None] = ()  # For each line of the body.

    def item(self, index: int, width: int) -> Sequence[Line]:
        raise NotImplementedError

    def is_marked(self, index: int) -> bool:
        return False

    def go_to(self, index: int) -> None:
        self.cursor = max(0, min(self.count - 1, index))

    def move(self, rows: int) -> None:
        self.go_to(self.cursor + rows)

    def jump(self, to_end: bool) -> None:
        self.go_to(self.count if to_end else 0)

    @property
    def in_view(self) -> list[int]:
        indices = (*range(self._top, self._top + self.inner[1]), *self._kept)
        return [index for index in indices if index < self.count]

    def listing(self, head: Sequence[Line], pointed: bool = True, kept: range = range(0)) -> list[Line]:
        """The fixed lines on top, and below them the items round the cursor.

        The `kept` items, of one line each, stay at the bottom while the cursor is above them.
        """
        width, height = self.inner
        room = max(1, height - len(head))
        if self.cursor >= kept.start or kept.stop <= room or room <= len(kept):
            kept = range(0)
        room -= len(kept)
        count = kept.start if kept else self.count
        # Half a page at a time: scrolling by one row repaints them all on every key.
        if not self._top <= self.cursor < self._top + room:
            self._top = self.cursor - room // 2
        self._top = max(0, min(self._top, count - room))
        while True:
            lines: list[Line] = []
            owners: list[int | None] = []
            for index in range(self._top, count):
                if len(lines) >= room:
                    break
                for number, line in enumerate(self.item(index, width - 1)):
                    lines.append(self._decorated(line, index, number == 0, pointed, width))
                    owners.append(index)
            if self._top >= self.cursor or self.cursor in owners[:room]:
                break
            self._top += 1
        lines += [self._decorated(self.item(index, width - 1)[0], index, True, pointed, width) for index in kept]
        self._item_at = [*[None] * len(head), *owners, *kept]
        self._kept = kept
        self.passed_over = max(0, count - self._top - room) if kept else 0
        return [*head, *lines]

    def _decorated(self, line: Line, index: int, first: bool, pointed: bool, width: int) -> Line:
        here = pointed and first and index == self.cursor
        marked = first and self.is_marked(index)
        pointer = ("▸" if here else " ", "accent" if self.active else "muted")
        line = [("◆", "accent") if marked else pointer, *line]
        if here and self.active:
            return [(text, f"selected {role}") for text, role in fit(line, width)]
        return line

    def click(self, x: int, y: int) -> None:
        if 0 < y <= len(self._item_at) and (index := self._item_at[y - 1]) is not None:
            self.go_to(index)
        super().click(x, y)

    def wheel(self, rows: int) -> None:
        self.move(rows)
        self._touched(self, False)
