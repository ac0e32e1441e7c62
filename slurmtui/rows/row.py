"""A row: one submission, or several folded together, with the latest attempt of each of its jobs."""

from bisect import bisect_left, bisect_right, insort
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import takewhile
from operator import attrgetter
from typing import Literal, NamedTuple

from slurmtui.launchers.names import shared_name
from slurmtui.model.job import FAILURES, FINAL, UNKNOWN, WAITING, Job

_GOES_ON = frozenset({"REQUEUED", "NODE_FAIL", "PREEMPTED", "RESIZING", "REVOKED"})
FLAGGED, IN_TROUBLE, RUNNING, PENDING, ENDED = range(5)


class Fate(NamedTuple):
    """Why a failure no longer needs its owner."""

    kind: Literal["rerun", "by hand", "continued", "handled", "dismissed", "old"]
    id: str = ""  # The job that took its place.
    job: Job | None = None  # That job's latest attempt, once it has been read.


NO_FATES: Mapping[Job, Fate] = {}  # Shared, since there may be 100,000 rows.


class Standing(NamedTuple):
    """How far a pipeline is."""

    done: int  # Jobs and tasks.
    total: int
    stage: int  # The first that is not done, or 0.
    stages: int
    whole: bool  # False if it waits for jobs that are not known.

    @property
    def where(self) -> str:
        more = "" if self.whole else " or more"
        return f"stage {self.stage} of {self.stages}{more}" if self.stage else f"{self.stages}{more} stages"


class Row(NamedTuple):
    key: str
    jobs: tuple[Job, ...]
    earlier: tuple[Job, ...] = ()  # By task, then oldest first.
    state: str = ""
    counts: Mapping[str, int] | None = None  # By state, for a row of several.
    troubled: tuple[Job, ...] = ()  # Failed, or can never start.
    flagged: tuple[Job, ...] = ()  # Those of them that have no fate.
    fates: Mapping[Job, Fate] = NO_FATES
    section: int = ENDED
    ended_at: int = 0  # Of its last flagged job, or else of the whole row. 0 while it is live.
    members: tuple["Row", ...] = ()
    title: str = ""
    partial: bool = False  # Cut down to the tasks that someone named.
    warned: tuple[Job, ...] = ()  # Those whose run is going, or went, wrong though they have not failed.
    pipeline: Standing | None = None
    cluster: str = ""  # Only where the rows of several clusters are together.

    @property
    def id(self) -> str:
        if self.members:
            # A pipeline's members include the jobs that its reruns have replaced.
            return f"×{len({job.base for job in self.jobs}) if self.pipeline else len(self.members):,}"
        return self.jobs[0].base_id

    @property
    def shown_id(self) -> str:
        return f"{self.id}@{self.cluster}" if self.cluster else self.id

    @property
    def mark_keys(self) -> list[str]:
        """For each submission, a key that no other cluster has."""
        return [f"{self.cluster}/{row.key}" for row in self.submissions]

    def is_same(self, other: "Row") -> bool:
        return self.key == other.key and self.cluster == other.cluster

    @property
    def name(self) -> str:
        return self.title or self.jobs[0].name

    @property
    def shown_name(self) -> str:
        """For people, where a launcher's own says nothing."""
        return shared_name(self.jobs) if self.name == self.jobs[0].name else self.name

    @property
    def is_array(self) -> bool:
        return not self.members and self.jobs[0].in_array

    @property
    def submissions(self) -> tuple["Row", ...]:
        """The rows that were folded into this one, or else itself."""
        return self.members or (self,)

    def fate_of(self, job: Job) -> Fate | None:
        return self.fates.get(job) if self.fates else None  # Hashing a record is slow, and few rows have fates.

    def latest(self, job: Job) -> Job:
        """The job, or its rerun under another id."""
        fate = self.fate_of(job)
        return fate.job if fate and fate.kind == "rerun" and fate.job else job

    def attempts(self, job: Job) -> list[Job]:
        """Every known attempt under a job's id, oldest first."""
        first, last = (find(self.earlier, _unit(job), key=_unit) for find in (bisect_left, bisect_right))
        return [*(each for each in self.earlier[first:last] if each.submit < job.submit), job]

    def last_started(self, job: Job) -> Job:
        """A requeued job that waits, or was cancelled as it waited, last ran as the attempt before."""
        return next((each for each in reversed(self.attempts(job)) if each.start is not None), job)

    @property
    def records(self) -> tuple[Job, ...]:
        return self.earlier + self.jobs


def before_ended(rows: Iterable[Row]) -> Iterator[Row]:
    """The rows that are flagged or live, of rows in the order of the list."""
    return takewhile(lambda row: row.section != ENDED, rows)


def _unit(job: Job) -> tuple[int, int, int]:
    return job.base, -1 if job.task_id is None else job.task_id, -1 if job.het_offset is None else job.het_offset


def rows_of(records: Sequence[Job]) -> list[Row]:
    """Make a row of each submission that has had one id, the newest last. There are two when Slurm recycled the id."""
    if len(records) == 1:
        return [Row(records[0].base_id, tuple(records))]
    submissions: list[tuple[dict[tuple[int | None, int | None], Job], list[Job]]] = []
    first: Job | None = None
    closed = False  # It has the record that bears the array's own id, which is the last to start.
    for job in sorted(records, key=lambda job: job.submit):
        unit = job.task_id, job.het_offset
        if first is None or not _belongs(job, first, submissions[-1][0].get(unit), closed):
            first, closed = job, False
            submissions.append(({}, []))
        closed |= job.raw_id == job.base
        latest, earlier = submissions[-1]
        if unit in latest and job.task_range is not None:
            unit = -job.raw_id, job.submit  # Cancelling parts of a range can leave several.
        elif unit in latest:
            earlier.append(latest[unit])
            if job.restarts is None:  # Before 24.11 accounting does not count them.
                job = job._replace(restarts=(latest[unit].restarts or 0) + 1)
        latest[unit] = job
    rows = [Row("", _in_order(latest.values()), tuple(sorted(earlier, key=_unit))) for latest, earlier in submissions]
    return [row._replace(key=row.id if row is rows[-1] else f"{row.id}@{row.jobs[0].submit}") for row in rows]


def _belongs(job: Job, first: Job, before: Job | None, closed: bool) -> bool:
    """Whether a record is part of the same submission as an earlier one."""
    if job.submit == first.submit or job.restarts:
        return True
    if before and before.state == UNKNOWN:  # The controller may have lost it, and given its id to another job.
        return job.restarts is None and (before.name, before.submit_line) == (job.name, job.submit_line)
    if before and before.state in _GOES_ON:
        return True
    if before and job.restarts is None and before.queued and (before.name, before.work_dir) == (job.name, job.work_dir):
        return True  # We saw it fail, so its REQUEUED record kept that state.
    if job.in_array and ((job.restarts == 0 and closed) or job.task_range is not None):
        return False  # It was never requeued, and the earlier array was already whole.
    return (
        before is None and (job.in_array, job.work_dir) == (first.in_array, first.work_dir) and job.name == first.name
    )


def _in_order(found: Iterable[Job]) -> tuple[Job, ...]:
    jobs = list(found)
    if ranges := [job for job in jobs if job.task_range is not None]:
        # Accounting's range lags behind the tasks that have left it.
        for cancelled in filter(lambda job: job.cancelled_by is not None, ranges):
            jobs = [_with_canceller(job, cancelled) for job in jobs]
        own = [job.task_id for job in jobs if job.task_id is not None]
        jobs = [job if job.task_range is None else job._replace(task_range=job.task_range.without(own)) for job in jobs]
    return tuple(sorted(filter(lambda job: job.weight, jobs), key=position))


def _with_canceller(job: Job, cancelled: Job) -> Job:
    """Until accounting has a task's own record, only the range cancelled with it says who cancelled it."""
    cancelled_together = (job.state, job.end, job.cancelled_by) == ("CANCELLED", cancelled.end, None)
    listed = cancelled_together and job.task_id is not None and job.task_id in cancelled.indices
    return job._replace(cancelled_by=cancelled.cancelled_by) if listed else job


def position(job: Job) -> int:
    return job.task_range[0] if job.task_range else job.task_id or job.het_offset or 0


def summed_up(row: Row) -> Row:
    """Fill in what follows from a row's jobs and flags: counts, state and place in the list."""
    first = row.jobs[0]
    counts: dict[str, int] | None = None
    if len(row.jobs) > 1 or first.in_array:
        counts = {}
        for job in row.jobs:
            state = row.latest(job).state if row.fates else job.state
            counts[state] = counts.get(state, 0) + job.weight
    return placed(row, _overall_state(counts) if counts else first.state, counts)


def placed(row: Row, state: str, counts: Mapping[str, int] | None) -> Row:
    """As `summed_up`, for a row whose jobs have been counted already."""
    if row.flagged:
        section, moment = FLAGGED, max(job.end or 0 for job in row.flagged)
    elif state in FINAL or not any(row.latest(job).in_queue for job in row.jobs):
        section, moment = ENDED, max([job.end or job.submit for job in row.jobs])
    elif any(job.running for job in row.warned):
        section, moment = IN_TROUBLE, 0
    else:
        section, moment = PENDING if state in WAITING else RUNNING, 0
    return row._replace(state=state, counts=counts, section=section, ended_at=moment)


def in_list_order(rows: Iterable[Row]) -> list[Row]:
    """By section, then the latest first, then the highest id."""
    # Three sorts by one number each are quicker than one by a tuple.
    ordered = sorted(rows, key=lambda row: abs(row.jobs[0].base), reverse=True)
    ordered.sort(key=attrgetter("ended_at"), reverse=True)
    ordered.sort(key=attrgetter("section"))
    return ordered


def merged_in(ordered: list[Row], others: Sequence[Row]) -> list[Row]:
    """Add rows to a list that is in order. Most polls change a few rows of many thousands."""
    if len(others) > len(ordered) // 10:
        return in_list_order([*others, *ordered])
    for row in others:
        insort(ordered, row, key=lambda each: (each.section, -each.ended_at, -abs(each.jobs[0].base)))
    return ordered


def _overall_state(counts: Mapping[str, int]) -> str:
    if any(state not in FINAL and state not in WAITING and state != UNKNOWN for state in counts):
        return "RUNNING"
    if not WAITING.isdisjoint(counts):
        return "PENDING"
    if UNKNOWN in counts:
        return UNKNOWN
    if failures := sorted(FAILURES.intersection(counts)):
        return max(failures, key=lambda state: counts[state])
    return "CANCELLED" if "CANCELLED" in counts else "COMPLETED"


def folded(key: str, title: str, members: Sequence[Row], whole: bool) -> Row:
    """One row for several: with all their jobs, or only the flagged ones."""
    flagged = tuple(job for row in members for job in row.flagged)
    row = Row(
        key,
        jobs=tuple(job for row in members for job in row.jobs) if whole else flagged,
        earlier=tuple(sorted((job for row in members for job in row.earlier), key=_unit)),
        troubled=tuple(job for row in members for job in row.troubled) if whole else flagged,
        flagged=flagged,
        fates={job: fate for row in members for job, fate in row.fates.items()},
        warned=tuple(job for row in members for job in row.warned) if whole else (),
        members=tuple(members),
        title=title,
    )
    return summed_up(row)
