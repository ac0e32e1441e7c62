"""Choosing which jobs are shown, in what order, and which are marked."""

from slurmtui.rows.columns import COLUMNS
from slurmtui.rows.filters import filtered
from slurmtui.system.errors import BadInput
from slurmtui.system.text import span
from slurmtui.ui.dashboard import Dashboard
from slurmtui.ui.dialogs.dialog import Chooser
from slurmtui.ui.panes.jobs import JobsPane
from slurmtui.ui.panes.tasks import TasksPane
from slurmtui.ui.prompt import Prompt

_FILTER_EXAMPLE = "words, state:failed, -name:test, node:gpu02, gpus>0, age<2h"
_HISTORIES = [days * 86400 for days in (1, 3, 7, 14, 30, 90, 365)]


def filter(ui: Dashboard) -> None:
    if ui.focus == "log":
        ui.prompt = Prompt("search", "", lambda _: "", lambda text: _search(ui, text))
        return

    wanted = ui.view.filter

    def typed(text: str) -> str:
        nonlocal wanted
        try:
            filtered((), text.strip(), ui.picture, ui.now)
        except BadInput as error:
            return str(error)
        wanted = text.strip()
        ui.later(catch_up)  # After the keys that are waiting, so that a word costs one pass over the rows.
        return ""

    def catch_up() -> None:
        if not prompt.closed and wanted != ui.view.filter:
            ui.rearrange(ui.view._replace(filter=wanted))
            ui.draw(follow_now=False)

    def done(text: str | None) -> None:
        if (text := (text or "").strip()) != ui.view.filter:
            ui.rearrange(ui.view._replace(filter=text))

    ui.go_to("jobs")
    ui.prompt = prompt = Prompt("filter", ui.view.filter, typed, done, _FILTER_EXAMPLE)


def _search(ui: Dashboard, text: str | None) -> None:
    try:
        ui.log.viewer.search(text or "")
    except BadInput as error:
        ui.say_error(error)


def _marking(ui: Dashboard) -> JobsPane | TasksPane:
    return ui.tasks if ui.inside and ui.tasks.lists_tasks else ui.jobs


def _set_marks(pane: JobsPane | TasksPane, indices: range) -> None:
    pane.marked.update(dict.fromkeys(key for index in indices for key in pane.keys_of(index)))


def mark(ui: Dashboard) -> None:
    pane = _marking(ui)
    if not pane.count:
        return
    if pane.is_marked(pane.cursor):
        for key in pane.keys_of(pane.cursor):
            pane.marked.pop(key, None)
    else:
        _set_marks(pane, range(pane.cursor, pane.cursor + 1))
    pane.move(1)


def mark_range(ui: Dashboard) -> None:
    pane = _marking(ui)
    last = next(reversed(pane.marked), None)
    # From the end, since in the Tasks pane a task is also in a group above.
    anchor = next((index for index in reversed(range(pane.count)) if last in pane.keys_of(index)), pane.cursor)
    _set_marks(pane, range(min(anchor, pane.cursor), min(pane.count, max(anchor, pane.cursor) + 1)))


def mark_all(ui: Dashboard) -> None:
    pane = _marking(ui)
    before = len(pane.marked)
    _set_marks(pane, range(pane.count))
    if len(pane.marked) == before:
        pane.marked.clear()


def sort(ui: Dashboard) -> None:
    items = {"": ("flagged first", ""), **{name: (name, "") for name in COLUMNS if name != "log"}}
    ui.dialog = Chooser("Sort by", items, ui.sort, start=ui.view.sort)


def reverse(ui: Dashboard) -> None:
    ui.sort(ui.view.sort or "job", not ui.view.reverse)


def widen(ui: Dashboard) -> None:
    snapshot = ui.picture.snapshot
    wider = next((each for each in _HISTORIES if each > ui.polling.history_wanted), None)
    if wider is None:
        ui.say("For more, start with --since.")
    elif not snapshot.has_accounting:
        ui.say("There is no more history to show.")
    else:
        for cluster in ui.clusters.values():
            cluster.polling.widen(wider)
        ui.say(f"Showing the last {span(wider)}.")
