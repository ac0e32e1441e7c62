"""Writing one row of the Jobs pane."""

import re
from collections.abc import Sequence
from functools import lru_cache

from slurmtui.model.job import FAILURES, FINAL, Job
from slurmtui.rows.columns import COLUMNS
from slurmtui.rows.row import ENDED, Row
from slurmtui.rows.run_wording import percent, shown_mark, shown_why, whole_parts, work_done
from slurmtui.rows.wording import guard_words, row_state
from slurmtui.system.text import cut_apart
from slurmtui.ui.cluster_view import ClusterView
from slurmtui.ui.lines import Line, Span, bar, cell, width_of
from slurmtui.ui.panes.job_columns import BAR, gap

_SHORTEST_NAME = 5
_PARAMETER_NAME = re.compile(r"(?<!\S)[^\s=]+(?==)")
_SHORTEST_PARAMETER_NAME = 4
_LONGEST_LABEL = 120


class JobLines:
    def __init__(self, cluster: ClusterView, columns: dict[str, int]) -> None:
        self._cluster, self._columns = cluster, columns
        self._picture, self._now = cluster.picture, cluster.session.cluster.now()
        # With one cluster, the header says so for all rows.
        self._is_stale = bool(cluster.name and cluster.picture.snapshot.controller.error)

    def line(self, row: Row, neighbours: Sequence[Row] = ()) -> Line:
        plain = "muted" if row.section == ENDED else "text"
        memory = self._memory_warning(row)
        mark = ("!", "warning") if memory else shown_mark(row, self._picture)
        line: list[Span] = [mark, ("★" if row.key in self._picture.saved.bookmarks else " ", "warning")]
        for name, room in self._columns_for(row).items():
            column = COLUMNS[name]
            if name == "state":
                text, role = row_state(row)
                line.append((cell(text, room), role))
            elif name == "name":
                line += _named(row.shown_name, self._cluster.label(row), neighbours, room, plain)
            elif name == "progress":
                line += self._progress(row, room)
            elif name == "why":
                line += self._why(row, memory, room)
            elif name == "log":
                line.append((cell(self._last_line(row), room), plain))
            else:
                text = row.shown_id if name == "job" else column.write(column.value(row, self._now))
                line.append((cell(text, room, column.right), plain))
            line.append((gap(name), plain))
        return [(text, "muted") for text, _ in line] if self._is_stale else line

    def _columns_for(self, row: Row) -> dict[str, int]:
        """An id that is far longer than the others takes its room from its own row."""
        columns = self._columns
        lacking = len(row.shown_id) - columns.get("job", len(row.shown_id))
        if lacking > 0:
            columns = dict(columns)
            for name in ("why", "name"):
                if (taken := min(lacking, columns.get(name, 0) - _SHORTEST_NAME)) > 0:
                    columns[name] -= taken
                    columns["job"] += taken
                    lacking -= taken
        return columns

    def _progress(self, row: Row, room: int) -> list[Span]:
        if row.pipeline:
            done, total = row.pipeline.done, row.pipeline.total
            parts = (done / total, "done"), (sum(job.weight for job in row.flagged if job.ended) / total, "failed")
            return [*bar(parts, BAR), (cell(f" {done}/{total}", room - BAR), "muted")]
        if row.counts and not row.key.startswith("alike"):
            total = sum(row.counts.values())
            failed = sum(count for state, count in row.counts.items() if state in FAILURES)
            failed += sum(row.latest(job).died for job in row.troubled)
            ended = sum(count for state, count in row.counts.items() if state in FINAL)
            parts = ((ended - failed) / total, "done"), (failed / total, "failed")
            return [*bar(parts, BAR), (cell(f" {ended}/{total}", room - BAR), "muted")]
        if (share := work_done(row.jobs[0], self._picture)) is not None:
            return [*bar([(share, "running")], BAR), (cell(f" {percent(share)}", room - BAR), "muted")]
        return [(" " * room, "text")]

    def _memory_warning(self, row: Row) -> str:
        if row.flagged or not self._cluster.memory_warnings:
            return ""
        for job in running_jobs(row):
            if warning := self._cluster.memory_warnings.get(job.attempt):
                return f"{job.id}: {warning}" if row.counts else warning
        return ""

    def _last_line(self, row: Row) -> str:
        return next(filter(None, (self._picture.run(job).last_line for job in running_jobs(row))), "")

    def _with_room_for_guard(self, row: Row, text: str, room: int) -> str:
        """That a pipeline is guarded matters more than how many stages it has."""
        assert row.pipeline
        guard, where = guard_words(row, self._picture), row.pipeline.where
        if not (guard and row.pipeline.stage):
            return text
        if len(f"{where} · {guard}") > room:
            text = text.replace(where, f"stage {row.pipeline.stage}", 1)
        return whole_parts(text, room)

    def _why(self, row: Row, memory_warning: str, room: int) -> list[Span]:
        text, role = shown_why(row, self._picture, self._now)
        if row.pipeline and not row.flagged:
            text = self._with_room_for_guard(row, text, room)
        if self._is_stale:
            text = f"stale · {text}"
        if memory_warning:
            text, role = f"{memory_warning} · {text}", "warning"
        left = room - width_of([(text, role)]) - 2
        says_more = not row.counts and "log" not in self._columns and work_done(row.jobs[0], self._picture) is None
        if left >= 16 and says_more and (last := self._last_line(row)):
            return [(text, role), (f"  {cell(last, left)}", "muted")]
        return [(cell(whole_parts(text, room) if row.state == "RUNNING" else text, room), role)]


def _named(name: str, label: str, neighbours: Sequence[Row], room: int, role: str) -> list[Span]:
    """The name is shortened before the parameters, since only they tell siblings apart."""
    if not label:
        return [(cell(cut_apart(name, (row.shown_name for row in neighbours), room), room), role)]
    whole_name = width_of([(name, role)])
    label = fitted_label(label, room - min(whole_name, _SHORTEST_NAME) - 1)
    for_name = min(whole_name, max(_SHORTEST_NAME, room - len(label) - 1), room)
    return [
        (cell(name, for_name), role),
        (cell(f" {label}", room - for_name), "muted" if role == "muted" else "accent"),
    ]


@lru_cache(maxsize=512)
def fitted_label(label: str, room: int) -> str:
    """Parameters lose the ends of their names before any loses its value, which is what differs."""
    if len(label) > _LONGEST_LABEL:  # Each try goes through all of it, and there may be hundreds of parameters.
        label = label[:_LONGEST_LABEL].rsplit(" ", 1)[0] + " …"
    while True:
        if shortened := _with_shorter_names(label, room):
            return shortened
        rest = label.removesuffix(" …").rpartition(" ")[0]
        if not rest:
            return label
        label = f"{rest} …"


def _with_shorter_names(label: str, room: int) -> str:
    """Empty if the label cannot fit while its names stay apart."""
    if len(label) <= room:
        return label
    names = set(_PARAMETER_NAME.findall(label))
    longest = min(room, max(map(len, names), default=0))
    for most in range(longest, _SHORTEST_PARAMETER_NAME - 1, -1):
        short = {name: name if len(name) <= most else name[: most - 1] + "…" for name in names}
        if len(set(short.values())) < len(names):
            break
        shortened = _renamed(label, short)
        if len(shortened) <= room:
            return shortened
    return ""


def _renamed(label: str, names: dict[str, str]) -> str:
    return _PARAMETER_NAME.sub(lambda found: names[found[0]], label)


def running_jobs(row: Row) -> list[Job]:
    """Only the first tasks of a huge array are looked at."""
    return [] if row.state in FINAL else [job for job in row.jobs[:500] if job.running]
