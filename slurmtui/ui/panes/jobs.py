"""The Jobs pane: one row for each submission."""

from collections.abc import Callable, Mapping, Sequence
from itertools import takewhile

from slurmtui.model.job import Job
from slurmtui.rows.arrange import View
from slurmtui.rows.picture import Picture
from slurmtui.rows.row import Row
from slurmtui.rows.run_wording import work_done
from slurmtui.rows.siblings import MOST_SIBLINGS
from slurmtui.system.text import span
from slurmtui.ui.cluster_view import ClusterView
from slurmtui.ui.lines import Line, Span, wrapped
from slurmtui.ui.palette import Palette
from slurmtui.ui.panes.job_columns import ColumnWidths, column_at, sort_arrow, titles
from slurmtui.ui.panes.job_line import JobLines, running_jobs
from slurmtui.ui.panes.pane import ListPane, Touched

_ROWS_MEASURED = 100
_KEPT_RUNNING = 2
_NEIGHBOURS = 20  # On each side, that a row's name must be told from.


class JobsPane(ListPane):
    rows: Sequence[Row] = ()
    chosen_columns: Sequence[str] = ()
    _kept_running = range(0)
    follows_newest = True  # Until the first key.
    stay_put = False  # When its job next moves, the cursor keeps its place in the list.

    def __init__(
        self,
        palette: Palette,
        key: str,
        touched: Touched,
        title_clicked: Callable[[str], None],
        clusters: Mapping[str, ClusterView],
    ) -> None:
        super().__init__(palette, key, touched)
        self._title_clicked = title_clicked
        self.marked: dict[str, None] = {}  # Row keys, in the order of marking.
        self._clusters = clusters
        self._widths = ColumnWidths()
        self._columns: dict[str, int] = {}
        self._written: dict[int, list[Line]] = {}  # So that a move of the cursor writes no row again.

    @property
    def row(self) -> Row | None:
        return self.rows[self.cursor] if self.rows else None

    def set_rows(self, rows: Sequence[Row], filtered_anew: bool = False) -> None:
        """Keep the cursor on its job, wherever that has moved, and inside a fold too."""
        before, self.rows, self.count = self.row, rows, len(rows)
        self.forget_lines()
        self._kept_running = _first_running(rows)
        if self.follows_newest or before is None:
            self.cursor = 0
            return
        if self.cursor < len(rows) and rows[self.cursor].is_same(before):
            return
        if self.stay_put:
            self.stay_put = False
            self.go_to(self.cursor)
            return
        found = next((at for at, row in enumerate(rows) if row.is_same(before)), None)
        if found is None:
            found = next((at for at, row in enumerate(rows) if _holds(row, before)), None)
        if found is None:  # Its old place means nothing among the matches of another filter.
            found = 0 if filtered_anew else self.cursor
        self.go_to(found)

    def click(self, x: int, y: int) -> None:
        if self.rows and y == 1 and (column := column_at(self._columns, x - 1)):
            self._title_clicked(column)
        super().click(x, y)

    def forget_lines(self) -> None:
        self._written = {}

    def keys_of(self, index: int) -> list[str]:
        return self.rows[index].mark_keys

    def is_marked(self, index: int) -> bool:
        return bool(self.marked) and self.keys_of(index)[0] in self.marked

    def jobs_in_view(self, cluster: ClusterView) -> list[Job]:
        """The jobs whose logs must be read to draw the rows in view."""
        jobs: list[Job] = []
        rows = [self.rows[index] for index in self.in_view if self.rows[index].cluster == cluster.name]
        for row in rows:
            jobs += row.troubled[:20]
            jobs += running_jobs(row)[:4] or row.jobs[:1]
        for row in rows:
            # A job leaves its fold once it is read and the next takes its place, so a few at a time would take minutes.
            first_and_last = row.troubled[:1] + row.troubled[-1:]
            if row.members and any(job.attempt not in cluster.picture.findings for job in first_and_last):
                jobs += row.troubled[20:]
            if row.counts and row.state == "COMPLETED":
                jobs += [job for job in row.jobs[:MOST_SIBLINGS] if not cluster.picture.is_read(job)]
        return jobs

    def _fit_columns(self) -> None:
        in_view = [self.rows[index] for index in self.in_view]
        self._widths.measure([*self.rows[:_ROWS_MEASURED], *in_view])
        labels, has_shares = [], False
        for row in in_view:
            cluster = self._clusters[row.cluster]
            if label := cluster.label(row):
                labels.append(f"{row.shown_name[:40]} {label}")
            has_shares |= not row.counts and work_done(row.jobs[0], cluster.picture) is not None
        self._widths.measure_runs(labels, has_shares)
        self._columns = self._widths.fit(self.chosen_columns, self.inner[0] - 3)

    def draw(self, picture: Picture, view: View) -> None:
        """The picture and the view are those of the cursor's cluster."""
        if not self._written:
            self._fit_columns()
        body = (
            self.listing([titles(self._columns, view)], kept=self._kept_running)
            if self.rows
            else self._nothing(picture, view)
        )
        self.frame("Jobs", self._scope(picture, view), body, self._foot())

    def _scope(self, picture: Picture, view: View) -> Line:
        snapshot = picture.snapshot
        scope: list[Span] = []
        if view.filter:
            scope.append((f"/{view.filter} ", "bold warning"))
        if view.sort and view.sort not in self._columns:
            scope.append((f"by {view.sort} {sort_arrow(view)} ", "muted"))
        if view.refs is None and snapshot.has_accounting:
            which = "reading last" if snapshot.loading else "last"
            scope.append((f"· {which} {span(snapshot.history_wanted)} ", "muted"))
        return scope

    def _foot(self) -> Line:
        if not self.rows:
            return []
        foot = [(f" {self.passed_over:,} more flagged ·", "failed")] if self.passed_over else []
        foot += [(f" {len(self.marked):,} marked ·", "accent")] if self.marked else []
        return [*foot, (f" {self.cursor + 1:,} of {self.count:,} ", "muted")]

    def _nothing(self, picture: Picture, view: View) -> list[Line]:
        snapshot = picture.snapshot
        if snapshot.controller.read_at is None:
            text = "Slurm has not answered. It is asked again by itself; Ctrl+R asks now."
            text = text if snapshot.controller.error else "Asking Slurm for your jobs…"
        elif view.filter:
            from slurmtui.rows.filters import parameter_term

            term = parameter_term(view.filter, picture)
            text = "No job matches the filter. Esc clears it." + (f" For a parameter, type {term}" if term else "")
        elif snapshot.loading:
            text = "Nothing is queued. " + (
                "Accounting has not answered." if snapshot.accounting.error else "Reading the history…"
            )
        elif view.refs is not None or not snapshot.has_accounting:
            text = "No jobs to show. New ones appear by themselves."
        else:
            text = f"No jobs in the last {span(snapshot.history)}. New ones appear by themselves; + looks further back."
        return [[], *wrapped(text, "muted", self.inner[0] - 1, "  ")]

    def item(self, index: int, width: int) -> list[Line]:
        if index not in self._written:
            row, neighbours = self.rows[index], self.rows[max(0, index - _NEIGHBOURS) : index + _NEIGHBOURS]
            self._written[index] = [JobLines(self._clusters[row.cluster], self._columns).line(row, neighbours)]
        return self._written[index]


def _first_running(rows: Sequence[Row]) -> range:
    """The running rows that follow the flags, which must not all be pushed out of view."""
    start = next((at for at, row in enumerate(rows) if not row.flagged), len(rows))
    after = rows[start : start + _KEPT_RUNNING]
    return range(start, start + len(list(takewhile(lambda row: row.state == "RUNNING", after))))


def _holds(row: Row, before: Row) -> bool:
    """Whether a row has taken in another, or was the first of its fold."""
    first = before.submissions[0].key
    return row.cluster == before.cluster and any(member.key == first for member in row.submissions)
