"""The plain dialogs: text to scroll, a question, and a list to choose from."""

from collections.abc import Callable, Mapping, Sequence

from slurmtui.ui.line_edit import LineEdit
from slurmtui.ui.lines import Line, cell, hints

SCROLL = {"up": -1, "k": -1, "down": 1, "j": 1, "pageup": -12, "pagedown": 12, "space": 12}
SCROLL |= {"g": -(10**9), "home": -(10**9), "G": 10**9, "end": 10**9}


class Dialog:
    title = ""
    widest = 100
    closed = False
    hidden = False  # It takes keys, but is not drawn yet.
    unseen = False  # It opened after a wait, and has not reached the terminal.

    def lines(self, width: int, height: int) -> Sequence[Line]:
        """At most `height` lines."""
        raise NotImplementedError

    def foot(self) -> Line:
        raise NotImplementedError

    def key(self, key: str) -> None:
        raise NotImplementedError

    def is_answer(self, key: str) -> bool:
        """Whether the key agrees to something that the user must have read."""
        return False

    def is_early_answer(self, key: str) -> bool:
        return self.unseen and self.is_answer(key)

    def paste(self, text: str) -> None:
        """Pasted text is never taken as keys."""

    def click(self, x: int, y: int) -> str:
        """Take a click on its lines. Return the key that this stands for, if any."""
        return ""

    def scroll(self, rows: int) -> None:
        """Take a turn of the mouse's wheel."""

    def dismiss(self) -> None:
        self.closed = True


class Scroll:
    """A window on lines that may not all fit."""

    def __init__(self) -> None:
        self.top = 0
        self.note = ""

    def window(self, lines: Sequence[Line], height: int) -> Sequence[Line]:
        self.top = max(0, min(self.top, len(lines) - height))
        below = len(lines) - self.top - height
        self.note = f"{below:,} more" if below > 0 else ""
        return lines[self.top : self.top + height]


class Text(Dialog):
    """`content` gives the lines for a width. A key in `choices` closes the dialog and acts."""

    is_loading = False

    def __init__(
        self,
        title: str,
        content: Callable[[int], Sequence[Line]],
        choices: Mapping[str, tuple[str, Callable[[], object]]] | None = None,
        widest: int = 100,
    ) -> None:
        self.title, self.widest = title, widest
        self.choices = choices or {}
        self._scroll = Scroll()
        self.set_content(content)

    def set_content(self, content: Callable[[int], Sequence[Line]]) -> None:
        self._content = content
        self._laid_out: tuple[int, Sequence[Line]] = 0, ()

    def lines(self, width: int, height: int) -> Sequence[Line]:
        if self.is_loading:  # A window on these few lines would forget how far the user has scrolled already.
            return self._content(width)
        if self._laid_out[0] != width:
            self._laid_out = width, self._content(width)
        return self._scroll.window(self._laid_out[1], height)

    def foot(self) -> Line:
        more = [("↓", self._scroll.note)] if self._scroll.note else []
        return hints([*((key, words) for key, (words, _) in self.choices.items()), *more, ("Esc", "back")])

    def is_answer(self, key: str) -> bool:
        return key in self.choices

    def key(self, key: str) -> None:
        if key in self.choices:
            self.closed = True
            self.choices[key][1]()
        elif key in ("escape", "q", "n", "?") or (key in ("enter", "i", "p") and not self.choices):
            self.dismiss()
        else:
            self.scroll(SCROLL.get(key, 0))

    def scroll(self, rows: int) -> None:
        self._scroll.top += rows


class Chooser(Dialog):
    """Typing narrows the list. `preview` is called with each item that the cursor rests on, and None on leaving."""

    widest = 72

    def __init__(
        self,
        title: str,
        items: Mapping[str, tuple[str, str]],
        choose: Callable[[str], object],
        preview: Callable[[str | None], object] = lambda _: None,
        start: str = "",
    ) -> None:
        self.title = title
        self._items, self._choose, self._preview = items, choose, preview
        self._typed = LineEdit()
        self._top = self._below = 0
        self._cursor = list(items).index(start) if start in items else 0

    def _matches(self) -> list[str]:
        words = self._typed.text.lower().split()
        found = [name for name, (text, _) in self._items.items() if all(w in f"{name} {text}".lower() for w in words)]
        return sorted(found, key=lambda name: not name.lower().startswith("_".join(words)))

    def lines(self, width: int, height: int) -> Sequence[Line]:
        matches, room = self._matches(), min(height - 1, len(self._items), 14)
        top = self._top = max(0, self._cursor - room + 1)
        self._below = len(matches) - top - room
        lines: list[Line] = [[("› ", "accent"), *self._typed.spans(width - 2)]]
        for at, name in enumerate(matches[top : top + room], start=top):
            text, note = self._items[name]
            here = "selected " if at == self._cursor else ""
            lines.append(
                [
                    (("▸ " if here else "  ") + cell(text, width - 3 - len(note)), f"{here}text"),
                    (f"{note} ", f"{here}accent"),
                ]
            )
        if not matches:
            lines.append([("  Nothing matches.", "muted")])
        return [*lines, *[[]] * (room + 1 - len(lines))]

    def foot(self) -> Line:
        more = f"{self._below:,} more" if self._below > 0 else "move"
        return hints([("↑↓", more), ("Enter", "choose"), ("Esc", "back")])

    def paste(self, text: str) -> None:
        self._typed.insert(text)
        self._cursor = 0

    def click(self, x: int, y: int) -> str:
        at = self._top + y - 1
        if y == 0 or at >= len(self._matches()):
            return ""
        self._cursor = at
        return "enter"

    def scroll(self, rows: int) -> None:
        self.key("down" if rows > 0 else "up")

    def dismiss(self) -> None:
        super().dismiss()
        self._preview(None)

    def key(self, key: str) -> None:
        if key == "escape":
            self.dismiss()
            return
        if key in ("up", "down", "pageup", "pagedown"):
            self._cursor += SCROLL[key]
        elif key != "enter":
            before = self._typed.text
            self._typed.key(key)
            if self._typed.text != before:
                self._cursor = 0
        matches = self._matches()
        self._cursor = max(0, min(self._cursor, len(matches) - 1))
        if matches and key == "enter":
            self.closed = True
            self._choose(matches[self._cursor])
        elif matches:
            self._preview(matches[self._cursor])
