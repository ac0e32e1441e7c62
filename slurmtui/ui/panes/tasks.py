"""The Tasks pane: an array's map, groups and single tasks, or one job's summary and steps."""

from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate

from rich.cells import cell_len

from slurmtui.launchers.names import has_wildcards_in_name, own_name
from slurmtui.model.job import FAILURES, Job, Step
from slurmtui.rows.groups import Group, groups_of
from slurmtui.rows.outlook import is_straggler, outlook, typical_time
from slurmtui.rows.picture import Picture
from slurmtui.rows.row import Row
from slurmtui.rows.run_wording import as_logs_allow, last_errors, percent, task_mark, task_why, warning_words, work_done
from slurmtui.rows.siblings import Siblings, briefly
from slurmtui.rows.summary import job_summary
from slurmtui.rows.wording import fate_words, has_failed_step, job_why, outcome, pending_why, short_state, state_mark
from slurmtui.system.text import listed, minutes, size
from slurmtui.ui.lines import Line, cell, wrapped
from slurmtui.ui.palette import Palette
from slurmtui.ui.panes.pane import ListPane, Touched

_MOST_SET_APART = 2
_ROOM_FOR_ALL = 70


class TasksPane(ListPane):
    row: Row | None = None
    groups: Sequence[Group] = ()
    steps: Sequence[Step] | None = None  # Asked for with Enter.

    def __init__(self, palette: Palette, key: str, touched: Touched) -> None:
        super().__init__(palette, key, touched)
        self.marked: dict[str, None] = {}
        self._picture, self._now = Picture(), 0.0
        self._siblings = Siblings(self._picture)
        self._apart: dict[str, str] | None = None  # What sets each group of failures apart, by its key.
        self._starts: Sequence[int] = (0,)
        self._text: list[Line] = []
        self._group_ids: dict[str, str] = {}
        self._typical: int | None = None
        self._map: list[Line] = []
        self._outlook = ""
        self._parameters_room = 0
        self._mapped_for: tuple[int, int, int] | None = None  # A size and a minute.

    @property
    def lists_tasks(self) -> bool:
        return self.row is not None and self.row.counts is not None

    def set_row(self, row: Row | None, picture: Picture, siblings: Siblings) -> None:
        unchanged = row is self.row and (row is None or not row.troubled or picture.findings is self._picture.findings)
        if siblings is not self._siblings:
            self._siblings, self._apart = siblings, None
        self._picture = picture
        if unchanged:
            return
        same_job = row and self.row and row.is_same(self.row)
        selected = self.jobs_at(self.cursor) if same_job and self.lists_tasks else ()
        group = self.groups[self.cursor].key if selected and self.cursor < len(self.groups) else None
        if row is not self.row:
            self._mapped_for = None
        self.row, self._apart = row, None
        if not same_job:
            self.cursor, self.steps, self.marked, self._parameters_room = 0, None, {}, 0
        if row is None or row.counts is None:
            self.groups, self.count = (), self.count if same_job else 0
            return
        self.groups, self._group_ids, self._typical = groups_of(row, picture), {}, typical_time(row)
        self._starts = list(accumulate((job.weight for job in row.jobs), initial=0))
        # Where each stage is one job, the jobs would only repeat the stages.
        only_stages = row.pipeline and all(group.weight == 1 for group in self.groups if group.stage)
        self.count = len(self.groups) + (0 if only_stages else self._starts[-1])
        if selected:
            self.go_to(self._find(selected[0], group))

    def go_to_what_matters(self) -> None:
        """The first group, or in a pipeline with no failure, the stage that holds up the rest."""
        stage = self.row.pipeline.stage if self.row and self.row.pipeline else 0
        self.go_to(next((at for at, group in enumerate(self.groups) if group.stage in (0, stage)), 0))

    @property
    def lead(self) -> Job | None:
        """The one job or task that stands for what is under the cursor."""
        if self.row is None:
            return None
        is_stage = self.cursor < len(self.groups) and self.groups[self.cursor].stage
        job = _holding_up(self.groups[self.cursor], self.row) if is_stage else self.jobs_at(self.cursor)[0]
        return job.task(job.task_range[0]) if job.task_range else job

    def _find(self, job: Job, group: str | None) -> int:
        """Where a task or a group is now. A group that was renamed, or has gone, is followed by its first task."""
        assert self.row
        index = job.indices[0] if job.in_array else None

        def holds(other: Job) -> bool:
            return other.base == job.base and (other.id == job.id if index is None else index in other.indices)

        if group is not None:
            by_key = (at for at, each in enumerate(self.groups) if each.key == group)
            by_task = (at for at, each in enumerate(self.groups) if any(map(holds, each.jobs)))
            return next(by_key, next(by_task, 0))
        for record, start in zip(self.row.jobs, self._starts, strict=False):
            if holds(record):
                return len(self.groups) + start + (record.task_range.rank(index or 0) if record.task_range else 0)
        return self.cursor

    def jobs_at(self, index: int) -> tuple[Job, ...]:
        assert self.row
        if self.row.counts is None:
            return self.row.jobs
        if index < len(self.groups):
            return self.groups[index].jobs
        position = index - len(self.groups)
        at = bisect_right(self._starts, position) - 1
        job = self.row.jobs[at]
        return (job.task(job.task_range[position - self._starts[at]]) if job.task_range else job,)

    def keys_of(self, index: int) -> list[str]:
        return [each.id for job in self.jobs_at(index) for each in job.singly()]

    def is_marked(self, index: int) -> bool:
        if not self.marked or not self.lists_tasks:
            return False
        return all(each.id in self.marked for job in self.jobs_at(index) for each in job.singly())

    def flagged_items(self) -> list[int]:
        if self.row is None or not self.lists_tasks:
            return []
        flagged = {job.attempt for job in self.row.flagged}
        tasks = zip(self.row.jobs, self._starts, strict=False)
        groups = [at for at, group in enumerate(self.groups) if group.jobs[0].attempt in flagged]
        singles = (len(self.groups) + start for job, start in tasks if job.attempt in flagged)
        return groups + [at for at in singles if at < self.count]

    def draw(self, now: float, pointed: bool) -> None:
        self._now = now
        row, (width, height) = self.row, self.inner
        if row is None:
            self.frame("Tasks", [], [])
            return
        scope = [(f"· {row.shown_id} {row.shown_name} ", "muted")]
        if row.counts is None:
            self._text = self._one_job(row, width - 2)
            self.count = len(self._text)
            self.go_to(self.cursor)
            if label := self._siblings.label(row.jobs):  # Its row may have room for only a part of this.
                scope.append((f"{label} ", "muted"))
            self.frame("Job", scope, self.listing([], pointed and self.count > height))
            return
        if self._mapped_for != (current := (width, height, int(now // 60))):
            self._mapped_for = current
            from slurmtui.ui.panes.task_map import task_map

            self._map = task_map(row, self._starts, width - 2, max(1, height // 4))
            self._outlook = outlook(row, now)
        foot = f"{len(self.marked):,} marked" if self.marked else self._outlook or f"{self._starts[-1]:,} in all"
        apart = self._apart_lines(row, self.groups[0].key, width - 2) if self.groups else []
        head = [] if len(self._map) + len(apart) > height - 2 else self._map
        room, body = self._parameters_room, self.listing(head, pointed)
        if room != self._parameters_room:  # A longer label came into view, and the lines above it must make room too.
            body = self.listing(head, pointed)
        self.frame("Tasks", scope, body, [(f" {foot} ", "muted")])

    def _apart_lines(self, row: Row, key: str, width: int) -> list[Line]:
        """`key` is a group's, or the row's for a single job."""
        if self._apart is None:
            failures = [(group.key, group.jobs) for group in self.groups if group.finding]
            if row.counts is None and row.flagged:
                failures = [(row.key, tuple(self._siblings.failed_alike(row.jobs[0])))]
            self._apart = {name: self._siblings.sets_apart(jobs) for name, jobs in failures[:_MOST_SET_APART]}
        text = self._apart.get(key)
        return wrapped(text, "accent", width, "  " if row.counts else "") if text else []

    def jobs_in_view(self) -> list[Job]:
        """The tasks that are drawn, and the siblings that failures are compared with."""
        if self.row is None:
            return []
        jobs = [self.jobs_at(index)[0] for index in self.in_view if index < self.count] if self.lists_tasks else []
        if self.row.flagged:
            jobs += [
                job for job in self._siblings.of(self.row.flagged[0]) if job.ended and not self._picture.is_read(job)
            ]
        return [job for job in jobs if job.start]

    def item(self, index: int, width: int) -> list[Line]:
        assert self.row
        if not self.lists_tasks:
            return [self._text[index]]
        if index < len(self.groups):
            group = self.groups[index]
            line = self._stage(group, self.row) if group.stage else self._group(group, self.row, width)
            return [line, *self._apart_lines(self.row, group.key, width - 1)]
        job = self.jobs_at(index)[0]
        record = self.row.jobs[bisect_right(self._starts, index - len(self.groups)) - 1]
        mark, role = task_mark(record, self.row, self._picture)
        why, why_role = task_why(record, self.row, self._picture, self._now)
        parameters = briefly(self._siblings.telling([job])) if record is job else ""
        if self.row.members and own_name(job) != self.row.shown_name:
            parameters = own_name(job) if has_wildcards_in_name(job) else f"{own_name(job)} {parameters}".rstrip()
        if is_straggler(job, self._typical, self._now):
            why, why_role = f"slow · {why}", "warning"
        # A bare index would read as a count, like those of the groups above it.
        label = f"_{job.task_id}" if self.row.is_array else job.id
        last = self.row.jobs[-1]
        room = len(f"_{last.indices[-1]}") if self.row.is_array else len(last.id)
        used = minutes(job.used(self._now)) if job.start else ""
        share = work_done(job, self._picture)
        line = [(f"{mark} ", role), (f"{label:>{room}} ", "text")]
        if parameters and width < _ROOM_FOR_ALL:  # The mark then stands for the state.
            return [
                [*line, (f"{parameters} ", "accent"), (f"{percent(share)} " if share else "", role), (why, why_role)]
            ]
        state = short_state(job.state) if share is None else percent(share)
        self._parameters_room = max(self._parameters_room, min(cell_len(parameters), width // 2))
        parameters += " " * (self._parameters_room - cell_len(parameters))
        line += [(cell(state, 9), role), (f"{used:>5} ", "muted"), (f"{parameters} " if parameters else "", "accent")]
        return [[*line, (why, why_role)]]

    def _stage(self, group: Group, row: Row) -> Line:
        job = _holding_up(group, row)
        mark, role = task_mark(job, row, self._picture)
        why, why_role = task_why(job, row, self._picture, self._now)
        names = listed(list(dict.fromkeys(each.name for each in group.jobs)), 1)
        which = f"×{group.weight:,}" if group.weight > 1 else job.id
        return [(f"{mark} ", role), (f"{group.stage}. {names} {which}  ", "text"), (why, why_role)]

    def _group(self, group: Group, row: Row, width: int) -> Line:
        job = group.jobs[0]
        mark, role = as_logs_allow(task_mark(job, row, self._picture), group.jobs, self._picture)
        fate = row.fates.get(job)
        if group.finding:
            label = group.finding.summary
        elif fate and fate.id:
            label = _successors(group, row) + (f", {outcome(fate.job).lower()}" if fate.job else "")
        elif job.pending:
            label = pending_why(group.jobs, row, self._picture, self._now)[0]
        elif job in row.warned:
            label = warning_words(self._picture.run(job)) if group.weight == 1 else "in trouble"
        elif outcome(job) in FAILURES or has_failed_step(job):
            label = job_why(job, row, self._picture, self._now)[0]
        else:
            label = last_errors(group.jobs, self._picture) or job.state.lower()
        count = f"{group.weight:,}".rjust(len(f"{self._starts[-1]:,}"))
        count += "×" if row.pipeline else ""  # Or it would read as the number of a stage.
        room = width - len(count) - 4
        if group.key not in self._group_ids:
            self._group_ids[group.key] = Group("", group.jobs[:2000]).ids
        ids = self._group_ids[group.key][:room]
        text = cell(label, min(48, room * 7 // 10))
        return [(f"{mark} {count} ", role), (text, "text" if group.finding else "muted"), (f" {ids}", "muted")]

    def _one_job(self, row: Row, width: int) -> list[Line]:
        lines = [
            line for text, role in job_summary(row, self._picture, self._now) for line in wrapped(text, role, width)
        ]
        lines += self._apart_lines(row, row.key, width)
        if self.steps is None:
            return lines
        steps = [_step_line(step, width) for step in self.steps]
        return [*(steps or [[("Slurm shows no steps for it.", "muted")]]), *lines]


def _holding_up(stage: Group, row: Row) -> Job:
    return next((job for job in stage.jobs if outcome(row.latest(job)) != "COMPLETED"), stage.jobs[0])


def _successors(group: Group, row: Row) -> str:
    """The tasks of one group may have been rerun in several arrays."""
    return listed(list(dict.fromkeys(fate_words(row.fates[job], of_array=True) for job in group.jobs)), 1)


def _step_line(step: Step, width: int) -> Line:
    mark, role = ("✗", "failed") if step.exit.bad else state_mark(step.state)
    used = minutes(step.elapsed) if step.elapsed is not None else ""
    ending = str(step.exit) if step.exit.bad else step.state.lower()
    memory = size(step.max_rss) if step.max_rss else ""
    name = f"{step.id} {step.name}" if step.name != step.id else step.id
    return [
        (f"{mark} ", role),
        (cell(name, max(8, width - 26)), "text"),
        (f" {ending:10}", role),
        (f"{used:>6}{memory:>7}", "muted"),
    ]
