"""The dashboard's state, and drawing it. Handlers change the state; nothing here touches Slurm or a file."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from textual.app import App
from textual.geometry import Offset, Region

from slurmtui.model.job import Job
from slurmtui.rows.arrange import View
from slurmtui.rows.picture import Picture, Totals
from slurmtui.session.background import Background
from slurmtui.session.session import Session
from slurmtui.settings.actions import key_label, with_keys
from slurmtui.system.errors import SlurmtuiError
from slurmtui.system.workers import InOrder, workers
from slurmtui.ui import header
from slurmtui.ui.canvas import Canvas
from slurmtui.ui.cluster_view import ClusterView, merged_rows
from slurmtui.ui.footer import Footer
from slurmtui.ui.key_hints import key_hints
from slurmtui.ui.key_reader import WITH_ALT
from slurmtui.ui.layout import pane_areas
from slurmtui.ui.lines import Line
from slurmtui.ui.overlay import Overlay
from slurmtui.ui.palette import Palette
from slurmtui.ui.panes.jobs import JobsPane
from slurmtui.ui.panes.log import LogPane
from slurmtui.ui.panes.nodes import NodesPane
from slurmtui.ui.panes.pane import Pane
from slurmtui.ui.panes.tasks import TasksPane
from slurmtui.ui.selection import Selection, selected_rows, selected_tasks

if TYPE_CHECKING:
    from slurmtui.ui.dialogs.dialog import Dialog
    from slurmtui.ui.prompt import Prompt

Result = TypeVar("Result")
_FOLLOW_AFTER = 0.02  # The cursor's row is painted first, and a held key does not open every log on its way.
_TAKE_MARKS = ("dismiss", "bookmark", "compare", "copy")


class PendingRerun(Protocol):
    """What the rest of the screen needs of a press of `r` that is not over yet."""

    notice: str
    undo_depth: int
    targets: Sequence[Job]

    @property
    def waiting(self) -> bool: ...

    @property
    def is_over(self) -> bool: ...

    @property
    def earlier(self) -> "PendingRerun | None": ...

    @property
    def last_words(self) -> str: ...

    def hurry(self) -> None: ...

    def drop(self) -> None: ...


class Dashboard:
    def __init__(self, app: App[Any], clusters: Sequence[ClusterView], view: View, palette: Palette) -> None:
        self.app, self.view, self.palette = app, view, palette
        self.clusters = {cluster.name: cluster for cluster in clusters}
        self.actions = with_keys(clusters[0].session.settings.keys)
        self._by_key = {key: action.name for action in self.actions.values() for key in action.keys}
        self.jobs = JobsPane(palette, self._pane_key("jobs"), self._touched, self._title_clicked, self.clusters)
        self.tasks = TasksPane(palette, self._pane_key("tasks"), self._touched)
        self.nodes = NodesPane(palette, self._pane_key("nodes"), self._touched)
        self.log = LogPane(palette, self._pane_key("log"), self._touched, clusters[0], self.later)
        self.panes: dict[str, Pane] = {"jobs": self.jobs, "tasks": self.tasks, "nodes": self.nodes, "log": self.log}
        self.jobs.chosen_columns = self.session.settings.columns
        self.header = Canvas(palette)
        self.footer, self.overlay = Footer(palette, self._clicked), Overlay(palette, self._clicked)

        self.focus, self.zoomed = "jobs", False
        self.inside = False  # Keys act on the Tasks pane's cursor, not on the whole row.
        self.dialog: Dialog | None = None
        self.prompt: Prompt | None = None
        self.pending_rerun: PendingRerun | None = None
        self.undo: list[Callable[[], None]] = []
        self.theme_name = ""
        self.size: tuple[int, int] = 80, 24
        self.lent_terminal = False
        self.saves = InOrder()
        self._following = False

    @property
    def cluster(self) -> ClusterView:
        """The one that a handler acts on."""
        return self._at_cursor

    @property
    def _at_cursor(self) -> ClusterView:
        row = self.jobs.row
        return self.clusters[row.cluster] if row else next(iter(self.clusters.values()))

    @property
    def session(self) -> Session:
        return self.cluster.session

    @property
    def polling(self) -> Background:
        return self.cluster.polling

    @property
    def picture(self) -> Picture:
        return self.cluster.picture

    @property
    def on_which_cluster(self) -> str:
        """For the end of a question. Empty where ids need no cluster."""
        return self.session.id_suffix.replace("@", " on ", 1)

    @property
    def totals(self) -> Totals:
        each = (cluster.totals for cluster in self.clusters.values())
        return Totals(*map(sum, zip(*each, strict=True)))

    def on(self, cluster: ClusterView) -> "Dashboard":
        """The dashboard as a handler sees it: bound to one cluster, wherever the cursor goes meanwhile."""
        return _OnCluster(self, cluster)

    @property
    def now(self) -> float:
        return self.session.cluster.now()

    @property
    def pane(self) -> Pane:
        return self.panes[self.focus]

    def _pane_key(self, name: str) -> str:
        return next(iter(self.actions[f"{name}_pane"].keys), "")

    def key_name(self, action: str) -> str:
        return key_label(next(iter(self.actions[action].keys), f"the palette's {action}"))

    # Input

    def key(self, key: str) -> None:
        self._note_key()
        self.log.viewer.rest(False)
        self.jobs.follows_newest = self.jobs.stay_put = False
        self.footer.message = None
        if self.dialog and self.dialog.is_early_answer(key):
            self.say(f"{key_label(key)} came before this was shown. Read it, and press again.", "warning")
        elif (taker := self.dialog or self.prompt) is not None:
            taker.key("escape" if key == "ctrl+c" else key)
            if self.prompt and self.prompt.closed:
                self.prompt = None
        elif key in self._by_key:
            self.run(self._by_key[key])
        self.draw(follow_now=False)

    def edits_with_alt(self, character: str | None) -> bool:
        """Whether Esc with this character is Alt in a field. Taken for Esc, it would throw away what was typed."""
        return self.caret is not None and character in WITH_ALT

    def has_action(self, key: str) -> bool:
        return key in self._by_key

    @property
    def caret(self) -> Offset | None:
        """Where on the screen text is being typed."""
        return self.footer.caret if self.prompt else self.overlay.caret

    def _note_key(self) -> None:
        for cluster in self.clusters.values():
            cluster.polling.schedule.note_key()

    def _clicked(self, key: str) -> None:
        if key:
            self.key(key)
        self.draw()

    def paste(self, text: str) -> None:
        if (taker := self.dialog or self.prompt) is not None:
            taker.paste(" ".join(text.splitlines()))
            self.draw()

    def run(self, name: str) -> None:
        action = self.actions[name]
        self._follow()  # The key may have come before the other panes caught up.
        if action.changes_jobs and not self._at_cursor.session.cluster.own:
            self.say(f"These are {self._at_cursor.session.cluster.user}'s jobs, which slurmtui only reads.")
            return
        elsewhere = {mark.partition("/")[0] for mark in self.jobs.marked} - {self._at_cursor.name}
        if elsewhere and (action.changes_jobs or name in _TAKE_MARKS):
            self.say(f"Rows on {min(elsewhere)} are marked. A key acts on one cluster, which the cursor must be on.")
            return
        try:
            getattr(import_module(f"slurmtui.ui.handlers.{action.handlers}"), name)(self.on(self._at_cursor))
        except SlurmtuiError as error:
            self.say_error(error)

    def _touched(self, pane: Pane, clicked: bool) -> None:
        self._note_key()
        self.jobs.follows_newest = False
        if (clicked or pane is self.tasks) and not self.dialog:
            self.go_to(next(name for name, each in self.panes.items() if each is pane))
        self.draw()

    def _title_clicked(self, column: str) -> None:
        if not self.dialog:
            self.sort(column, reverse=column == self.view.sort and not self.view.reverse)

    def sort(self, column: str, reverse: bool = False) -> None:
        self.rearrange(self.view._replace(sort=column, reverse=reverse))
        self.jobs.go_to(0)

    def go_to(self, pane: str) -> None:
        self.focus = pane
        self.inside = pane == "tasks" or (self.inside and pane != "jobs")
        if pane == "jobs":
            self.tasks.marked = {}

    def selection(self, marks: bool = True) -> Selection:
        """Without `marks`, what is under the cursor whatever is marked."""
        row, tasks = self.jobs.row, self.tasks
        if row and self.inside and tasks.lists_tasks and tasks.row is row:
            return selected_tasks(row, tasks, marks)
        return selected_rows(
            self._at_cursor.picture, self._at_cursor.own(self.view), self.jobs, self._at_cursor.name, marks
        )

    def clear_marks(self) -> None:
        self.jobs.marked.clear()
        self.tasks.marked.clear()

    @property
    def lead(self) -> Job | None:
        """The one job or task that the Log pane shows."""
        return self.tasks.lead

    # Work off the screen's thread

    def later(self, call: Callable[[], object]) -> None:
        """Run something on the screen's thread, from any thread."""
        with suppress(RuntimeError):  # The app has just quit.
            self.app.call_later(call)

    def background(
        self,
        work: Callable[[], Result],
        done: Callable[[Result], object] = lambda _: None,
        failed: Callable[[SlurmtuiError], object] | None = None,
    ) -> None:
        def run() -> None:
            try:
                result = work()
            except SlurmtuiError as error:
                self.later(partial(finish, failed or self.say_error, error))
            else:
                self.later(partial(finish, done, result))

        def finish(call: Callable[[Any], object], outcome: object) -> None:
            call(outcome)
            self.take_picture()

        workers.submit(run)

    # Messages

    def say(self, text: str, role: str = "text") -> None:
        self.footer.say(text, role, self.draw_footer)

    def say_error(self, error: Exception) -> None:
        text = str(error)
        self.say(text.removesuffix(".") + ".", "warning")

    # Drawing

    @property
    def _size(self) -> tuple[int, int]:
        return max(12, self.size[0]), max(5, self.size[1])

    def take_picture(self) -> None:
        changed = [cluster.take_picture(self.view) for cluster in self.clusters.values()]
        if any(changed):
            self._show_rows()
        self.log.viewer.rest(self._at_cursor.polling.schedule.resting)
        self.draw()

    def rearrange(self, view: View | None = None) -> None:
        """Raises BadInput for a bad filter, and then nothing changes."""
        for cluster in self.clusters.values():
            cluster.arrange(view or self.view)
        filter_before, self.view = self.view.filter, view or self.view
        self._show_rows(filtered_anew=self.view.filter != filter_before)

    def _show_rows(self, filtered_anew: bool = False) -> None:
        self.jobs.set_rows(merged_rows(self.clusters, self.view, self.now), filtered_anew)
        if self.inside and (
            self.jobs.row is None or self.tasks.row is None or not self.jobs.row.is_same(self.tasks.row)
        ):
            self.go_to("jobs")

    def draw(self, follow_now: bool = True) -> None:
        width, height = self._size
        areas = pane_areas(width, height, self.focus, self.zoomed)
        if self.dialog and self.dialog.closed:
            self.dialog = None
        dialog = None if self.dialog and self.dialog.hidden else self.dialog
        self.overlay.draw(dialog, width, height)
        for name, pane in self.panes.items():
            region, pane.edges = areas.get(name, (None, pane.edges))
            pane.move_to(region)
            pane.active = name == self.focus and dialog is None
        if self.focus == "jobs" and not follow_now and not self.dialog:
            self._draw_jobs()
            if self.prompt or self.footer.message:
                self.draw_footer()
            if not self._following:
                self._following = True
                self.app.set_timer(_FOLLOW_AFTER, self.draw)
            return
        self._following = False
        self.jobs.forget_lines()
        self._draw_jobs()
        self._draw_followers()
        self._draw_header()
        self.draw_footer()
        self._attend()

    def _draw_followers(self) -> None:
        """The three panes that follow the cursor of the Jobs pane."""
        self._follow()
        self.tasks.draw(self.now, self.inside)
        whole = self.selection(marks=False)
        lead = self.lead
        self.nodes.set_jobs([lead, *whole.flagged[:1000], *whole.jobs[:1000]] if lead else [], self._at_cursor.picture)
        self.nodes.draw(self.now)
        self.log.set_job(lead, self._at_cursor)
        self.log.draw()

    def _attend(self) -> None:
        """Have the logs of what is on screen read first."""
        for cluster in self.clusters.values():
            jobs = self.jobs.jobs_in_view(cluster)
            if cluster is self._at_cursor and self.jobs.row:
                lead = [self.lead] if self.lead else []
                jobs = [*lead, *jobs, *self.jobs.row.troubled, *self.tasks.jobs_in_view()]
            self.app.call_after_refresh(cluster.polling.attend, jobs)

    def _follow(self) -> None:
        self.tasks.set_row(self.jobs.row, self._at_cursor.picture, self._at_cursor.siblings)
        if not self.inside:  # The groups reorder as causes come in, and Enter must land on the first.
            self.tasks.go_to_what_matters()

    def _draw_jobs(self) -> None:
        self.jobs.draw(self._at_cursor.picture, self._at_cursor.own(self.view))

    def _draw_header(self) -> None:
        width = self._size[0]
        self.header.move_to(Region(0, 0, width, 1))
        self.header.show([header.header(list(self.clusters.values()), self.totals, width)])

    def draw_footer(self) -> None:
        self.footer.draw(self._size, self.prompt, self.pending_rerun.notice if self.pending_rerun else "", self._hints)
        self.app.cursor_position = self.caret or Offset(0, 0)

    def _hints(self) -> Line:
        if self.dialog:
            return []
        is_own = self._at_cursor.session.cluster.own
        return key_hints(self.actions, self.focus, self.selection(), self.picture, is_own, self._size[0])


class _OnCluster(Dashboard):
    """It shares all its state with the dashboard. A dialog's answer or a countdown's end comes after the key."""

    __slots__ = ("_bound",)

    def __init__(self, dashboard: Dashboard, cluster: ClusterView) -> None:
        self.__dict__ = dashboard.__dict__
        self._bound = cluster

    @property
    def cluster(self) -> ClusterView:
        return self._bound
