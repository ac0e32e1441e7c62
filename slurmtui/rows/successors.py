"""Recognising the job that took a failure's place without slurmtui: a rerun by hand, or the next link of a chain.

Only evidence that the same work ran again counts. A later job that merely looks like it earns a remark.
"""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from itertools import accumulate, islice
from typing import Literal

from slurmtui.model.dependency import parse_dependency
from slurmtui.model.job import Job
from slurmtui.rows.row import Fate, Row, position
from slurmtui.work.compare import identity, is_certain, is_same
from slurmtui.work.record import Work, reported_work

_SELF_SUBMIT_WINDOW = 900
_MOST_CANDIDATES = 200
_MOST_READ_FOR_A_NAME = 5000
_RESUMED = ("TIMEOUT", "PREEMPTED")

Works = Mapping[str, Work]  # By the key of the row.


class Successors:
    """Built for one set of rows and works. `failed` are the failures that nothing else has dealt with."""

    def __init__(
        self, rows: Iterable[Row], failed: Sequence[tuple[Row, Job]], works: Works, is_our_rerun: Callable[[Job], bool]
    ) -> None:
        self.fates: dict[Job, Fate] = {}
        self.look_alikes: dict[Job, Job] = {}  # Later jobs that are not shown to be the same work.
        self.witnesses: dict[int, set[int]] = defaultdict(set)  # The jobs that each verdict rests on.
        self.unread_jobs: set[int] = set()  # Live namesakes, whose submit line only accounting can give.
        self.unread_works: dict[str, Row] = {}
        self._works = works
        self._is_our_rerun = is_our_rerun  # That stands for the job that it reran, and for no other.
        self._taken: dict[str, int] = {}  # Each later job replaces one failure at most.

        groups = self._group(rows, failed)
        for row, job in sorted(failed, key=lambda pair: (pair[1].end or 0, pair[1].base)):
            if group := groups.get(_look(row.jobs[0])):
                self._judge(row, job, group)

    def _group(self, rows: Iterable[Row], failed: Sequence[tuple[Row, Job]]) -> dict[Hashable, "_LookAlikes"]:
        namesakes: dict[str, list[Row]] = {job.name: [] for _, job in failed}
        if not namesakes:
            return {}
        for row in rows:
            if row.jobs[0].name in namesakes and not row.jobs[0].interactive:
                namesakes[row.jobs[0].name].append(row)
        # Reading a submit line is the costly part, and a job with a name of its own has no need of it.
        alike = defaultdict(list)
        for row in (row for own in namesakes.values() if len(own) > 1 for row in own):
            alike[_look(row.jobs[0])].append(row)
            if row.jobs[0].in_queue and not row.jobs[0].submit_line:
                self.unread_jobs.add(row.jobs[0].base)
        return {look: _LookAlikes(own) for look, own in alike.items() if len(own) > 1}

    def _judge(self, row: Row, job: Job, group: "_LookAlikes") -> None:
        assert job.end
        twin = group.queued_beside(job)
        if twin:
            self.witnesses[job.base].add(twin.base)
        earliest = job.submit if job.state in _RESUMED else job.end
        if self._first_other(group, earliest, job) is None:
            return
        if (look_alike := self._first_other(group, job.end + 1, job)) and reported_work(job).program:
            self.look_alikes[job] = look_alike
            self.witnesses[job.base].add(look_alike.base)
        if (work := self._work_of(row)) is None or (key := identity(work)) is None:
            return
        for other, candidate in islice(
            _counterparts(group.with_identity(key, earliest, self._work_of), job), _MOST_CANDIDATES
        ):
            if self._is_our_rerun(candidate):
                continue
            later_work = self._works[other.key]
            kind = _relation(job, work, candidate, later_work, _submitted(other), twin, group)
            if kind and candidate.id in self._taken:
                self.witnesses[job.base].update((candidate.base, self._taken[candidate.id]))
            elif kind:
                self._taken[candidate.id] = job.base
                self.fates[job] = Fate(kind, candidate.id, candidate)
                self.witnesses[job.base].add(candidate.base)
                self.look_alikes.pop(job, None)
                return

    def _first_other(self, group: "_LookAlikes", since: int, job: Job) -> Job | None:
        for _, other in _counterparts(group.since(since), job):
            if other.base != job.base and not self._is_our_rerun(other):
                return other
        return None

    def _work_of(self, row: Row) -> Work | None:
        work = self._works.get(row.key)
        if work is None:
            self.unread_works[row.key] = row
        return work


class _LookAlikes:
    """Submissions with one name, folder, script and arguments, in the order in which they were made."""

    def __init__(self, rows: list[Row]) -> None:
        self._rows = sorted(rows, key=_order)
        self._submitted = [_submitted(row) for row in self._rows]
        self._latest_end = list(accumulate(map(_left_the_queue, self._rows), max))
        self._by_identity: dict[Hashable, list[Row]] | None = None

    def since(self, moment: int) -> Iterator[Row]:
        return (self._rows[at] for at in range(bisect_left(self._submitted, moment), len(self._rows)))

    def with_identity(self, key: Hashable, moment: int, work_of: Callable[[Row], Work | None]) -> Sequence[Row]:
        """Failures are judged oldest first, so the first call reads all the works that any call needs."""
        if self._by_identity is None:
            self._by_identity = defaultdict(list)
            for row in islice(self.since(moment), _MOST_READ_FOR_A_NAME):
                if work := work_of(row):
                    self._by_identity[identity(work)].append(row)
        rows = self._by_identity.get(key, [])
        first = bisect_left(rows, moment, key=_submitted)
        return rows[first : first + 10 * _MOST_CANDIDATES]

    def queued_beside(self, job: Job) -> Job | None:
        return next(self._beside(job), None)

    def ran_beside(self, job: Job) -> bool:
        start, end = job.start or 0, job.end or 0
        others = islice(self._beside(job), _MOST_CANDIDATES)
        return any(other.start and other.start < end and (other.end or end) > start for other in others)

    def _beside(self, job: Job) -> Iterator[Job]:
        """The look-alikes that were in the queue at the same time as a job."""
        for at in reversed(range(bisect_right(self._submitted, job.end or 0))):
            if self._latest_end[at] < job.submit:
                return
            other = _same_task(self._rows[at], job)
            if other and other.base != job.base and (other.end is None or other.end >= job.submit):
                yield other


def _relation(
    job: Job, work: Work, later: Job, later_work: Work, submitted: int, twin: Job | None, group: _LookAlikes
) -> Literal["by hand", "continued"] | None:
    assert job.end
    if later.base == job.base or not is_same(work, later_work):
        return None
    certain = is_certain(work) and is_certain(later_work)
    # Times are whole seconds, so within the second of the failure the order is known only by the work.
    if submitted > job.end or (certain and job.submit < submitted == job.end):
        return "by hand" if certain or twin is None else None
    if job.state not in _RESUMED or (later.start or job.end) < job.end:
        return None
    return "continued" if _continues(job, later, later_work.dependency, submitted, certain, group) else None


def _continues(job: Job, later: Job, dependency: str, submitted: int, certain: bool, group: _LookAlikes) -> bool:
    """Whether a job that was submitted before this one ended is the next link of its chain."""
    assert job.end
    awaited = {term.kind for term in parse_dependency(dependency).terms if term.base == job.base}
    if awaited:
        return bool(awaited & {"afterany", "afternotok"})
    if "singleton" in dependency and later.base > job.base:
        return True
    # A script that submits itself again does so near its end. A sweep's jobs go in together.
    if not job.start or submitted <= max((job.start + job.end) / 2, job.end - _SELF_SUBMIT_WINDOW):
        return False
    return certain or not group.ran_beside(job)


def _look(job: Job) -> Hashable:
    return job.name, reported_work(job).outline


def _order(row: Row) -> tuple[int, int]:
    return _submitted(row), row.jobs[0].base


def _submitted(row: Row) -> int:
    return min(row.jobs[0].submit, row.earlier[0].submit) if row.earlier else row.jobs[0].submit


def _left_the_queue(row: Row) -> float:
    return max(job.end or float("inf") for job in row.jobs)


def _same_task(row: Row, job: Job) -> Job | None:
    if row.is_array != job.in_array or job.task_range:
        return None
    if job.task_id is None:
        return row.jobs[0]
    at = bisect_left(row.jobs, job.task_id, key=position)
    if at < len(row.jobs) and row.jobs[at].task_id == job.task_id:
        return row.jobs[at]
    return next(
        (each.task(job.task_id) for each in row.jobs if each.task_range and job.task_id in each.task_range), None
    )


def _counterparts(rows: Iterable[Row], job: Job) -> Iterator[tuple[Row, Job]]:
    """Of each row, the job or task that would do the work of `job`, unless it was cancelled or can never start."""
    for row in rows:
        other = _same_task(row, job)
        if other is None or other.state == "CANCELLED" or (other.pending and row.troubled):
            continue
        if other.start or not other.ended:  # Slurm may keep a record even of a job that sbatch refused.
            yield row, other
