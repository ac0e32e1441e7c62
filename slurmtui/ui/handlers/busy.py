"""The box that stands in for a dialog that is still being read, and keeps the keys that are typed ahead."""

from collections.abc import Callable, Sequence

from slurmtui.ui.dashboard import Dashboard
from slurmtui.ui.dialogs.dialog import Dialog
from slurmtui.ui.key_reader import Pasted
from slurmtui.ui.lines import Line, hints

_SHOW_AFTER = 0.5  # A box that showed for less would only flash.


class Busy(Dialog):
    def __init__(self, ui: Dashboard, title: str, text: str, give_up: Callable[[], object] | None = None) -> None:
        """Esc calls `give_up`, or else only closes the box."""
        self._ui, self.title, self._text = ui, title, text
        self._give_up = give_up or self.dismiss
        self.typed: list[str] = []

    @property
    def is_open(self) -> bool:
        return self._ui.dialog is self and not self.closed

    def open(self) -> None:
        self._ui.dialog = self

    def open_quietly(self) -> None:
        """Keep the keys from now on, and show the box only if the wait gets long."""
        self.hidden = True
        self.open()
        self._ui.app.set_timer(_SHOW_AFTER, self._show)

    def _show(self) -> None:
        self.hidden = False
        if self.is_open:
            self._ui.draw()

    def give_way(self, dialog: Dialog | None = None) -> None:
        """Open what was waited for, if anything. The keys that were kept do what they would have done with no wait.

        They stop at one that would answer a question, since what follows it counted on that answer.
        """
        ui = self._ui
        ui.dialog = dialog
        if dialog:
            dialog.unseen = True
            ui.app.call_after_refresh(setattr, dialog, "unseen", False)
        kept, self.typed = self.typed, []
        for key in kept:
            if isinstance(key, Pasted):
                ui.paste(key)
                continue
            is_last = ui.dialog is not None and ui.dialog.is_early_answer(key)
            ui.key(key)
            if is_last:
                break

    def lines(self, width: int, height: int) -> Sequence[Line]:
        return [[(self._text, "muted")]]

    def foot(self) -> Line:
        return hints([("Esc", "back")])

    def key(self, key: str) -> None:
        if key == "escape" and not self.hidden:
            self._give_up()
        else:
            self.typed.append(key)

    def paste(self, text: str) -> None:
        self.typed.append(Pasted(text))
