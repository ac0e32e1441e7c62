"""One line of typed text.

It is no widget, so it can sit in any line that a dialog draws, and costs nothing until one opens.
The caret is the terminal's own cursor.
"""

from rich.cells import cell_len

from slurmtui.system.text import clean
from slurmtui.ui.key_reader import MAX_TEXT
from slurmtui.ui.lines import Span


class LineEdit:
    def __init__(self, text: str = "") -> None:
        self.text = text
        self._at = len(text)

    def insert(self, text: str) -> None:
        text = text[: max(0, MAX_TEXT - len(self.text))]
        self.text = self.text[: self._at] + text + self.text[self._at :]
        self._at += len(text)

    def key(self, key: str) -> None:
        """Edit as a shell does."""
        at, text = self._at, self.text
        word_start = text.rfind(" ", 0, len(text[:at].rstrip())) + 1
        word_end = f"{text} ".find(" ", len(text) - len(text[at:].lstrip()))
        moves = {"left": at - 1, "right": at + 1, "home": 0, "ctrl+a": 0, "end": len(text), "ctrl+e": len(text)}
        moves |= {"ctrl+left": word_start, "alt+left": word_start, "ctrl+right": word_end, "alt+right": word_end}
        moves |= {"ctrl+b": at - 1, "ctrl+f": at + 1}
        cuts = {"backspace": at - 1, "delete": at + 1, "ctrl+u": 0, "ctrl+k": len(text), "ctrl+w": word_start}
        cuts |= {"ctrl+backspace": word_start, "ctrl+delete": word_end, "ctrl+d": at + 1}
        if len(key) == 1 or key == "space":
            self.insert(" " if key == "space" else key)
        elif key in moves:
            self._at = max(0, min(len(text), moves[key]))
        elif key in cuts:
            start, end = sorted((at, max(0, cuts[key])))
            self.text, self._at = text[:start] + text[end:], start

    def click(self, x: int, width: int) -> None:
        """Put the caret at a cell of what `spans` last gave."""
        caret = cell_len(self.spans(width)[0][0])
        self._at = max(0, min(len(self.text), self._at + x - caret))

    def spans(self, width: int, role: str = "text") -> list[Span]:
        """The part round the caret."""
        before = clean(self.text[max(0, self._at - width) : self._at])
        while before and cell_len(before) > width - 2:
            before = before[1:]
        return [
            (before, role),
            (self.text[self._at : self._at + 1] or " ", f"caret {role}"),
            (self.text[self._at + 1 :], role),
        ]
