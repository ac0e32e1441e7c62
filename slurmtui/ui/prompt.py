"""A question on the bottom line: the filter, or a search."""

from collections.abc import Callable

from slurmtui.ui.line_edit import LineEdit
from slurmtui.ui.lines import Line, width_of, wrapped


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

    def lines(self, width: int) -> list[Line]:
        """An error that does not fit beside the text goes above it."""
        typed = [(f" {self._label} ", "bold accent"), *self._edit.spans(width * 2 // 3)]
        if not self._error:
            return [[*typed, ("" if self._edit.text else f"  {self._example}", "muted")]]
        beside = [*typed, (f"  {self._error}", "warning")]
        return [beside] if width_of(beside) <= width else [*wrapped(self._error, "warning", width - 1, " "), typed]
