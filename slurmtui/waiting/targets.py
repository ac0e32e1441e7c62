"""The jobs that are waited for: the records that the ids name, and what no record accounts for."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Literal, NamedTuple

from slurmtui.model.ids import JobRef, brief_ids
from slurmtui.model.indices import Indices
from slurmtui.model.job import Job
from slurmtui.rows.picture import Picture
from slurmtui.rows.row import Row
from slurmtui.waiting.arrays import Arrays

GapKind = Literal["unknown", "missing", "vanished", "unchecked"]


class Gap(NamedTuple):
    """Something that accounting may yet clear up."""

    # unknown: no record has the id. missing: tasks with no record. vanished: left the queue with no end.
    # unchecked: an array that may have more tasks than the queue shows.
    kind: GapKind
    number: int  # The id to look up.
    ids: str
    weight: int = 1
    all_ended: bool = False  # An unchecked array is asked about as the wait starts, and again as it ends.


class Tally(NamedTuple):
    jobs: list[Job]
    gaps: list[Gap]


class Targets:
    def __init__(self, refs: Iterable[JobRef], arrays: Arrays, matches: Callable[[Job], bool]) -> None:
        self._refs: dict[int, list[JobRef]] = defaultdict(list)
        self._arrays = arrays
        self._matches = matches
        self._matched: set[int] = set()  # A job that is renamed is still waited for.
        self._passed_over: set[int] = set()
        self.add(refs)

    def add(self, refs: Iterable[JobRef]) -> None:
        for ref in refs:
            self._refs[ref.number].append(ref)

    @property
    def whole(self) -> set[int]:
        """The submissions that are waited for with all their tasks and parts."""
        return {number for number, refs in self._refs.items() if any(map(_is_whole, refs))} - self._passed_over

    def tally(self, picture: Picture) -> Tally:
        self._resolve_raw_ids(picture)
        tally = Tally([], [])
        for number, refs in self._refs.items():
            row = picture.by_key.get(refs[0].base_id)
            if row and number not in self._matched and any(map(self._matches, row.jobs)):
                self._matched.add(number)
            if row and number in self._matched:
                self._tally_row(row, refs, picture, tally)
            elif row is None or not any(job.work_dir for job in row.jobs):  # 22.05 stores a job's name late.
                tally.gaps.extend(Gap("unknown", number, ref.text) for ref in refs)
        self._passed_over = {number for number in self._refs.keys() - self._matched if str(number) in picture.by_key}
        return tally

    def _resolve_raw_ids(self, picture: Picture) -> None:
        """Name a task or a part by its array or leader, unless a newer job has had its raw id since."""
        for job in [job for row in picture.rows if row.counts for job in row.jobs if job.raw_id in self._refs]:
            namesake = picture.by_key.get(str(job.raw_id))
            if job.raw_id != job.base and not (namesake and namesake.jobs[0].submit > job.submit):
                own = JobRef(job.id, job.base, job.indices or None, job.het_offset)
                self.add(own if _is_whole(ref) else ref for ref in self._refs.pop(job.raw_id, ()))

    def _tally_row(self, row: Row, refs: list[JobRef], picture: Picture, tally: Tally) -> None:
        base, whole = row.jobs[0].base, any(map(_is_whole, refs))
        jobs = list(row.jobs)
        missing = self._arrays.missing(row, picture.snapshot.has_accounting) if row.is_array else Indices()
        named = [ref for ref in refs if not _is_whole(ref)]
        if named:
            known = Indices.union([missing, *(job.indices for job in jobs)])
            tally.gaps.extend(Gap("unknown", base, ref.text) for ref in named if not _exists(ref, known, jobs))
        if not whole:
            tasks = Indices.union(ref.tasks for ref in named if ref.tasks)
            parts = {ref.het_offset for ref in named if ref.het_offset is not None}
            jobs = JobRef("", base, tasks).pick(jobs) + [job for job in jobs if job.het_offset in parts]
            missing &= tasks
        _count_in(tally, row, jobs, missing)
        if whole and row.is_array and not self._arrays.is_whole(row, picture.snapshot):
            tally.gaps.append(Gap("unchecked", base, row.id, 0, all(job.ended for job in jobs)))


def _exists(ref: JobRef, tasks: Indices, jobs: list[Job]) -> bool:
    if ref.tasks:
        return len(tasks & ref.tasks) == len(ref.tasks)
    return bool(ref.pick(jobs))


def _is_whole(ref: JobRef) -> bool:
    return ref.tasks is None and ref.het_offset is None


def _range(row: Row, tasks: Indices) -> Job:
    return row.jobs[0]._replace(task_id=None, task_range=tasks)


def _count_in(tally: Tally, row: Row, jobs: list[Job], missing: Indices) -> None:
    tally.jobs.extend(job for job in jobs if job.ended or job.in_queue)
    vanished = [job for job in jobs if not (job.ended or job.in_queue)]
    gaps: dict[GapKind, list[Job]] = {"vanished": vanished, "missing": [_range(row, missing)] if missing else []}
    for kind, gone in gaps.items():
        if gone:
            tally.gaps.append(Gap(kind, row.jobs[0].base, brief_ids(gone), sum(job.weight for job in gone)))
