"""A row's jobs in groups: failures by cause, the rest by state."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import groupby
from typing import NamedTuple

from slurmtui.causes.finding import Finding
from slurmtui.model.ids import compact_ids
from slurmtui.model.indices import Indices
from slurmtui.model.job import Job
from slurmtui.rows.picture import Picture
from slurmtui.rows.row import Row

_STUCK, _SEEN_TO, _RUNNING, _PENDING, _DONE = range(5)  # The order of the groups.


class Group(NamedTuple):
    key: str
    jobs: tuple[Job, ...]
    finding: Finding | None = None  # That of its first job, for failures.
    stage: int = 0  # Of a pipeline.

    @property
    def weight(self) -> int:
        return sum(job.weight for job in self.jobs)

    @property
    def ids(self) -> str:
        """Task indices such as `4,12,27-31`, or job ids when the group spans several jobs."""
        first = self.jobs[0]
        if first.in_array and all(job.base == first.base for job in self.jobs):
            return str(Indices.union(job.indices for job in self.jobs))
        return ",".join(compact_ids(self.jobs))


def by_cause(jobs: Iterable[Job], picture: Picture) -> list[Group]:
    """The largest group first."""
    alike = defaultdict(list)
    for job in jobs:
        alike[picture.finding(job).likeness].append(job)
    groups = [Group(likeness, tuple(own), _finding_of(own, picture)) for likeness, own in alike.items()]
    return sorted(groups, key=lambda group: -group.weight)


def _finding_of(jobs: list[Job], picture: Picture) -> Finding:
    """Alike failures may name different files or numbers, and then the first one's words are only an example."""
    first = picture.finding(jobs[0])
    if all(picture.finding(job).summary == first.summary for job in jobs):
        return first
    return first._replace(summary=f"e.g. {first.summary}")


def groups_of(row: Row, picture: Picture) -> list[Group]:
    """What is flagged, then failures that were rerun or dismissed, then what runs, waits and is done."""
    groups = by_cause((job for job in row.flagged if job.ended), picture)
    if row.pipeline:
        return groups + _stages(row, picture)
    flagged = {job.attempt for group in groups for job in group.jobs}
    troubled = {job.attempt for job in row.troubled}
    warned = {job.attempt for job in row.warned}
    rest = defaultdict(list)
    for job in row.jobs:
        fate = row.fate_of(job)
        if fate:
            rest[_SEEN_TO, f"{fate.kind} {fate.job.state if fate.job else picture.finding(job).likeness}"].append(job)
        elif job.attempt not in flagged:
            again = bool(job.restarts) and not job.ended
            order = _STUCK if job.attempt in troubled or job.attempt in warned else _order_by_state(job)
            why = "warned" if job.attempt in warned else _apart_from_its_state(job)
            rest[order, f"{job.state} {again} {why}"].append(job)
    return groups + [Group(f"{order} {key}", tuple(jobs)) for (order, key), jobs in sorted(rest.items())]


def _apart_from_its_state(job: Job) -> str:
    """What parts jobs in one state into groups: why they wait, or whether a step failed."""
    if job.pending and job.queued:
        return job.queued.reason
    return str(job.step_exit.bad and job.state == "COMPLETED")


def _stages(row: Row, picture: Picture) -> list[Group]:
    by_stage = groupby(row.jobs, key=lambda job: picture.pipelines.stage_of[job.base])
    return [Group(f"stage {stage}", tuple(jobs), stage=stage) for stage, jobs in by_stage]


def _order_by_state(job: Job) -> int:
    if job.running:
        return _RUNNING
    return _PENDING if job.pending else _DONE
