"""A form: remarks on top, then fields, then details that scroll."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from textual.geometry import Region

from slurmtui.system.errors import BadInput
from slurmtui.ui.dialogs.dialog import SCROLL, Dialog, Scroll
from slurmtui.ui.line_edit import LineEdit
from slurmtui.ui.lines import Line, Span, fit, hints, wrapped

Value = TypeVar("Value")
_LABEL = 11
_ROOM_FOR_NEWS = 2  # Lines that are kept free for the remarks that typing brings.


class Field:
    """Text to type, or with `choices` one of a few words. A narrow field shares its line."""

    def __init__(self, label: str, text: str = "", choices: Sequence[str] = (), wide: bool = False, blank: str = ""):
        self.label, self.choices, self.blank = label, choices, blank
        self.wide = wide or len(choices) > 2
        self.initial = text
        self.edit = LineEdit(text)

    @property
    def text(self) -> str:
        return self.edit.text

    def read(self, parse: Callable[[str], Value]) -> Value:
        try:
            return parse(self.text)
        except BadInput as error:
            raise BadInput(f"{self.label}: {error}") from error

    def if_filled(self, parse: Callable[[str], Value]) -> Value | None:
        return self.read(parse) if self.text.strip() else None

    def changed(self, parse: Callable[[str], Value]) -> Value | None:
        return self.read(parse) if self.text.strip() not in ("", self.initial) else None

    def insert(self, text: str, replaces: bool) -> None:
        """A short value is typed anew far more often than it is added to."""
        if self.choices:
            return
        if replaces and not self.wide:
            self.edit = LineEdit()
        self.edit.insert(text)

    def key(self, key: str) -> None:
        if not self.choices:
            self.edit.key(key)
            return
        at = self.choices.index(self.text) + {"left": -1, "right": 1}.get(key, 0)
        self.edit = LineEdit(self.choices[at % len(self.choices)])

    def click(self, x: int, width: int, had_focus: bool) -> None:
        x -= _LABEL + 1
        if had_focus and not self.choices and x >= 0:
            self.edit.click(x, width - _LABEL - 2)
        for choice in self.choices:
            if 0 <= x < len(choice) + 3:
                self.edit = LineEdit(choice)
            x -= len(choice) + 3

    def spans(self, width: int, focused: bool) -> list[Span]:
        label = (("▸" if focused else " ") + f"{self.label:{_LABEL}}", "bold accent" if focused else "muted")
        room = width - _LABEL - 2
        if self.choices:
            value = [
                (f"[{each}] ", "bold text") if each == self.text else (f" {each}  ", "muted") for each in self.choices
            ]
        elif focused:
            value = [*self.edit.spans(room, "selected text"), ("" if self.text else self.blank, "selected muted")]
        else:
            value = [(self.text or self.blank, "text" if self.text else "muted")]
        fill = (" ", "selected text" if focused and not self.choices else "text")
        return [label, *fit(value, room, fill), (" ", "text")]


class Form(Dialog):
    accept = "go on"
    error = ""
    takes_stray_text: Field | None = None  # What is typed on a choice must not vanish.

    def __init__(self, title: str, fields: Sequence[Field], focus: int = 0) -> None:
        self.title, self.fields, self._focus = title, fields, focus
        self._scroll = Scroll()
        self._follow_focus = False
        self._has_just_come = True  # To the focused field.
        self._fields_from = 0
        self._room_on_top: int | None = None
        self._places: list[Region] = []  # Of each field, from the first line of fields.

    def remarks(self, width: int) -> list[Line]:
        return []

    def details(self, width: int) -> list[Line]:
        return []

    def more_hints(self) -> list[tuple[str, str]]:
        return []

    def edited(self) -> None:
        self.error = ""

    def submit(self) -> None:
        raise NotImplementedError

    def lines(self, width: int, height: int) -> Sequence[Line]:
        top = [*(wrapped(self.error, "bold failed", width, "✗ ") if self.error else []), *self.remarks(width)]
        fields, focused = self._field_lines(width)
        details = self.details(width)
        # Remarks come and go with each letter, and the fields must not jump up and down under the caret.
        if self._room_on_top is None:
            self._room_on_top = len(top) + max(1, min(_ROOM_FOR_NEWS, height - len(top) - len(fields)))
        self._room_on_top = max(len(top), self._room_on_top)
        top += [[]] * (self._room_on_top - len(top))
        lines: list[Line] = [*top, *fields]
        self._fields_from = len(lines) - len(fields)
        if details:
            lines += [[], *details]
        if self._follow_focus:
            self._scroll.top = max(0, focused + len(top) + 1 - height)
        return self._scroll.window(lines, height)

    def _field_lines(self, width: int) -> tuple[list[Line], int]:
        lines: list[list[Span]] = []
        half_full, focused = False, 0
        self._places = []
        for at, field in enumerate(self.fields):
            shares = not field.wide and width >= 60
            if not (shares and half_full):
                lines.append([])
            room = width // 2 if shares else width
            self._places.append(Region(room if lines[-1] else 0, len(lines) - 1, room, 1))
            lines[-1] += field.spans(room, at == self._focus)
            half_full = shares and not half_full
            focused = len(lines) - 1 if at == self._focus else focused
        return list(lines), focused

    def foot(self) -> Line:
        choose = [("←→", "choose")] if self.fields[self._focus].choices else []
        more = [("PgDn", self._scroll.note)] if self._scroll.note else []
        return hints([("Enter", self.accept), ("Tab", "next"), *choose, *self.more_hints(), *more, ("Esc", "back")])

    def click(self, x: int, y: int) -> str:
        y += self._scroll.top - self._fields_from
        for at, place in enumerate(self._places):
            if place.contains(x, y):
                self.fields[at].click(x - place.x, place.width, at == self._focus)
                self._focus, self._has_just_come = at, at != self._focus
                self.edited()
        return ""

    def scroll(self, rows: int) -> None:
        self._follow_focus = False
        self._scroll.top += rows

    def paste(self, text: str) -> None:
        if self.fields[self._focus].choices and self.takes_stray_text:
            self._focus = list(self.fields).index(self.takes_stray_text)
        self.fields[self._focus].insert(text, replaces=self._has_just_come)
        self._has_just_come = False
        self.edited()

    def key(self, key: str) -> None:
        steps = {"tab": 1, "down": 1, "shift+tab": -1, "up": -1}
        self._follow_focus = key not in ("pageup", "pagedown", "enter")
        if len(key) == 1:
            self.paste(key)
            return
        self._has_just_come = key in steps
        if key == "escape":
            self.dismiss()
        elif key == "enter":
            self._scroll.top = 0
            self.submit()
        elif key in ("pageup", "pagedown"):
            self._scroll.top += SCROLL[key]
        elif key in steps:
            self._focus = (self._focus + steps[key]) % len(self.fields)
        else:
            self.fields[self._focus].key(key)
            self.edited()
