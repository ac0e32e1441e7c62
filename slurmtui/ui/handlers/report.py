"""A dialog of headings and paragraphs, which opens at once and fills in when Slurm answers."""

from collections.abc import Callable, Sequence

from slurmtui.ui.dashboard import Dashboard
from slurmtui.ui.dialogs.dialog import Text
from slurmtui.ui.lines import Line, wrapped

Block = Callable[[int], Sequence[Line]]  # Lines for a width.


def paragraph(text: str, role: str) -> Block:
    indent = len(text) - len(text.lstrip(" "))
    return lambda width: wrapped(text[indent:], role, width, " " * min(indent, width // 2))


def heading(text: str) -> Block:
    return lambda _: [[], [(text, "bold accent")]]


def laid_out(blocks: Sequence[Block]) -> Block:
    def lines(width: int) -> list[Line]:
        found = [line for block in blocks for line in block(width)]
        return found[1:] if found and not found[0] else found

    return lines


def report(ui: Dashboard, title: str, read: Callable[[], Sequence[Block]], every: float | None = None) -> None:
    """With `every`, ask again for as long as it is looked at."""
    dialog = ui.dialog = Text(title, paragraph("Asking Slurm…", "muted"))
    dialog.is_loading = True

    def show(blocks: Sequence[Block]) -> None:
        dialog.is_loading = False
        dialog.set_content(laid_out(blocks))
        if every:
            ui.app.set_timer(max(every, ui.session.settings.poll), ask)

    def ask() -> None:
        if dialog.closed:
            return
        if every and ui.polling.schedule.resting:
            ui.app.set_timer(every, ask)
        else:
            ui.background(read, show, lambda error: show([paragraph(str(error), "warning")]))

    ask()
