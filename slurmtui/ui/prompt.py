"""A question on the bottom line: the filter, or a search."""

from collections.abc import Callable

from slurmtui.ui.line_edit import LineEdit
from slurmtui.ui.lines import Line


class Prompt:
    """`typed` is called on each change and returns what is wrong with the text; `done` learns if Enter ended it."""

    def __init__(
        self, label: str, text: str, typed: Callable[[str], str], done: Callable[[str | None], None], example: str = ""
    ) -> None:
        self._label, self._typed, self._done, self._example = label, typed, done, example
        self._edit = LineEdit(text)
        self._error = ""
        self.closed = False

    def key(self, key: str) -> None:
        if key == "escape" or (key == "enter" and not self._error):
            self.closed = True
            self._done(self._edit.text if key == "enter" else None)
        elif key != "enter":
            self._edit.key(key)
            self._error = self._typed(self._edit.text)

    def paste(self, text: str) -> None:
        self._edit.insert(text)
        self._error = self._typed(self._edit.text)

    def line(self, width: int) -> Line:
        example = "" if self._edit.text else f"  {self._example}"
        note = (f"  {self._error}", "warning") if self._error else (example, "muted")
        return [(f" {self._label} ", "bold accent"), *self._edit.spans(width * 2 // 3), note]
