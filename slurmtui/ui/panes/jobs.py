"""The Jobs pane: one row for each submission."""

from collections.abc import Mapping, Sequence

from rich.cells import cell_len

from slurmtui.model import FAILURES, FINAL, Job
from slurmtui.monitor.pulses import Vitals
from slurmtui.rows.arrange import View
from slurmtui.rows.board import Picture
from slurmtui.rows.columns import COLUMNS, fraction_done
from slurmtui.rows.row import ENDED, Row
from slurmtui.rows.wording import row_mark, row_state, row_why
from slurmtui.text import span
from slurmtui.ui.lines import Line, Span, bar, cell, width_of, wrapped
from slurmtui.ui.palette import Palette
from slurmtui.ui.panes.pane import ListPane, Touched

_ORDER = ("job", "name", "state", "progress", "time", "limit", "partition", "gpus", "submitted", "why")
_BY_NEED = ("job", "name", "state", "why", "time", "progress", "partition", "gpus", "limit", "submitted")
_ROOM_FOR_WHY = {"time": 18, "progress": 20}  # What a column must leave; the others leave more.
_BAR = 5
_ROWS_MEASURED = 100


class JobsPane(ListPane):
    rows: Sequence[Row] = ()
    chosen_columns: Sequence[str] = ()
    follows_newest = True  # Until the first key.
    stay_put = False  # When its job next moves, the cursor keeps its place in the list.

    def __init__(self, palette: Palette, key: str, touched: Touched) -> None:
        super().__init__(palette, key, touched)
        self.marked: dict[str, None] = {}  # Row keys, in the order of marking.
        self.memory_warnings: dict[tuple[int, int], str] = {}
        self._widths = {name: column.width for name, column in COLUMNS.items()}
        self._columns: dict[str, int] = {}
        self._written: dict[int, list[Line]] = {}  # So that a move of the cursor writes no row again.
        self._picture, self._now = Picture(), 0.0
        self._vitals: Mapping[tuple[int, int], Vitals] = {}

    @property
    def row(self) -> Row | None:
        return self.rows[self.cursor] if self.rows else None

    def set_rows(self, rows: Sequence[Row]) -> None:
        """Keep the cursor on its job, wherever that has moved, and inside a fold too."""
        before, self.rows, self.count = self.row, rows, len(rows)
        self.forget_lines()
        if self.follows_newest or before is None:
            self.cursor = 0
            return
        if self.cursor < len(rows) and rows[self.cursor].key == before.key:
            return
        if self.stay_put:
            self.stay_put = False
            self.go_to(self.cursor)
            return
        keys = [before.key, *(member.key for member in before.members[:1])]
        found = next((at for at, row in enumerate(rows) if row.key == before.key), None)
        if found is None:
            found = next((at for at, row in enumerate(rows) if row.key in keys or _holds(row, keys[-1])), None)
        self.go_to(self.cursor if found is None else found)

    def forget_lines(self) -> None:
        self._written = {}

    def keys_of(self, index: int) -> list[str]:
        row = self.rows[index]
        return [member.key for member in row.members] or [row.key]

    def is_marked(self, index: int) -> bool:
        return bool(self.marked) and self.keys_of(index)[0] in self.marked

    def jobs_in_view(self) -> list[Job]:
        """Those whose logs bear on what is drawn."""
        jobs: list[Job] = []
        for row in (self.rows[index] for index in self.in_view):
            jobs += row.troubled[:20]
            jobs += [job for job in row.jobs[:500] if job.running][:4] if row.state not in FINAL else []
        return jobs

    def draw(self, picture: Picture, view: View, vitals: Mapping[tuple[int, int], Vitals], now: float) -> None:
        self._picture, self._vitals, self._now = picture, vitals, now
        if not self._written:
            self._columns = self._fit_columns(self.inner[0] - 3)
        arrow = "↓" if view.reverse else "↑"
        head = [
            (
                cell(
                    COLUMNS[name].title[: width - 1] + arrow if name == view.sort else COLUMNS[name].title,
                    width,
                    COLUMNS[name].right,
                )
                + _gap(name),
                "muted",
            )
            for name, width in self._columns.items()
        ]
        body = self.listing([[("   ", "text"), *head]]) if self.rows else self._nothing(picture, view)
        snapshot = picture.snapshot
        scope: list[Span] = []
        if view.filter:
            scope.append((f"/{view.filter} ", "bold warning"))
        if view.sort and view.sort not in self._columns:
            scope.append((f"by {view.sort} {arrow} ", "muted"))
        if view.refs is None and snapshot.has_accounting:
            scope.append((f"· {'reading ' * snapshot.loading}last {span(snapshot.history_wanted)} ", "muted"))
        foot = [(f" {len(self.marked):,} marked ·", "accent")] * bool(self.marked)
        self.frame(
            "Jobs", scope, body, [*foot, (f" {self.cursor + 1:,} of {self.count:,} ", "muted")] if self.rows else []
        )

    def _nothing(self, picture: Picture, view: View) -> list[Line]:
        snapshot = picture.snapshot
        if snapshot.controller.read_at is None:
            text = "Slurm has not answered. It is asked again by itself; Ctrl+R asks now."
            text = text if snapshot.controller.error else "Asking Slurm for your jobs…"
        elif view.filter:
            text = "No job matches the filter. Esc clears it."
        elif snapshot.loading:
            text = "Nothing is queued. " + (
                "Accounting has not answered." if snapshot.accounting.error else "Reading the history…"
            )
        elif view.refs is not None or not snapshot.has_accounting:
            text = "No jobs to show. New ones appear by themselves."
        else:
            text = f"No jobs in the last {span(snapshot.history)}. New ones appear by themselves; + looks further back."
        return [[], *wrapped(text, "muted", self.inner[0] - 1, "  ")]

    def _fit_columns(self, room: int) -> dict[str, int]:
        """Widths only ever grow, so that a refresh does not shuffle the columns."""
        widths = self._widths
        for row in (*self.rows[:_ROWS_MEASURED], *(self.rows[index] for index in self.in_view)):
            widths["job"] = max(widths["job"], len(row.id))
            widths["name"] = max(widths["name"], min(40, cell_len(row.name[:40])))
            widths["state"] = max(widths["state"], min(16, len(row_state(row)[0])))
            if row.counts:
                widths["progress"] = max(widths["progress"], _BAR + 2 + 2 * len(str(sum(row.counts.values()))))
        fitted = {**widths, "name": min(widths["name"], max(6, room // 6 if room < 100 else room // 5))}
        names = list(self.chosen_columns)
        for name in () if names else _BY_NEED:
            used = sum(fitted[each] + len(_gap(each)) for each in (*names, name) if each != "why")
            if name in _BY_NEED[:4] or room - used >= _ROOM_FOR_WHY.get(name, 44):
                names = [each for each in _ORDER if each in (*names, name)]
        spare = room - sum(fitted[name] + len(_gap(name)) for name in names)
        if spare < 0 and "name" in names:  # The state and the cause are the last to lose room.
            taken = min(-spare, fitted["name"] - 4)
            fitted["name"], spare = fitted["name"] - taken, spare + taken
        stretchy = "why" if "why" in names else names[-1]
        fitted[stretchy] = max(4, fitted[stretchy] + spare + len(_gap(stretchy)) * (stretchy == names[-1]))
        return {name: fitted[name] for name in names}

    def item(self, index: int, width: int) -> list[Line]:
        if index not in self._written:
            self._written[index] = [self._line(self.rows[index])]
        return self._written[index]

    def _line(self, row: Row) -> Line:
        plain = "muted" if row.section == ENDED else "text"
        warning = self._warning(row)
        mark, role = ("!", "warning") if warning and not row.flagged else row_mark(row)
        line: list[Span] = [(mark, role), ("★" if row.key in self._picture.notes.bookmarks else " ", "warning")]
        for name, room in self._columns.items():
            column = COLUMNS[name]
            if name == "state":
                text, role = row_state(row)
                line.append((cell(text, room), role))
            elif name == "progress":
                line += self._progress(row, room)
            elif name == "why":
                line += self._why(row, warning, room)
            else:
                text = row.id if name == "job" else column.write(column.value(row, self._now))
                text = self._last_line(row) if name == "log" else text
                line.append((cell(text, room, column.right), plain))
            line.append((_gap(name), plain))
        return line

    def _progress(self, row: Row, room: int) -> list[Span]:
        if row.counts and not row.key.startswith("alike"):
            total = sum(row.counts.values())
            failed = sum(count for state, count in row.counts.items() if state in FAILURES)
            ended = sum(count for state, count in row.counts.items() if state in FINAL)
            parts = ((ended - failed) / total, "done"), (failed / total, "failed")
            return [*bar(parts, _BAR), (cell(f" {ended}/{total}", room - _BAR), "muted")]
        if row.state == "RUNNING" and row.jobs[0].time_limit:
            return [*bar([(fraction_done(row, self._now), "running")], _BAR), (" " * (room - _BAR), "text")]
        return [(" " * room, "text")]

    def _watched(self, row: Row) -> list[Job]:
        return (
            [job for job in row.jobs[:500] if job.attempt in self._vitals and job.running]
            if row.state not in FINAL
            else []
        )

    def _warning(self, row: Row) -> str:
        for job in self._watched(row):
            if warning := self._vitals[job.attempt].warning(job, self._now) or self.memory_warnings.get(job.attempt):
                return f"{job.id}: {warning}" if row.counts else warning
        return ""

    def _last_line(self, row: Row) -> str:
        return next((self._vitals[job.attempt].last_line for job in self._watched(row)), "")

    def _why(self, row: Row, warning: str, room: int) -> list[Span]:
        text, role = row_why(row, self._picture, self._now)
        if warning and not row.flagged:
            text, role = f"{warning} · {text}", "warning"
        left = room - width_of([(text, role)]) - 2
        if left >= 16 and not row.counts and "log" not in self._columns and (last := self._last_line(row)):
            return [(text, role), (f"  {cell(last, left)}", "muted")]
        return [(cell(text, room), role)]


def _gap(column: str) -> str:
    return "  " if COLUMNS[column].right else " "


def _holds(row: Row, key: str) -> bool:
    return any(member.key == key for member in row.members)
