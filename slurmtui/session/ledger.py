"""Merging what the controller and accounting say into one record for each attempt."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from slurmtui.model.job import UNKNOWN, Attempt, Job
from slurmtui.model.snapshot import Records
from slurmtui.session.resizes import Resizes
from slurmtui.system.workers import let_keys_through


class Ledger:
    """Records by the id that sbatch printed. A tuple is replaced only when it changes, so `is` finds the news."""

    def __init__(self) -> None:
        self.jobs: dict[int, Records] = {}
        self.unsettled: set[int] = set()  # Ids to ask accounting about, until it has their final records.
        self._queue: dict[int, list[Job]] = {}
        self._overruled: set[int] = set()  # By accounting, during an outage: the next queue is taken in full.
        self._ahead_of_queue: dict[Attempt, Job] = {}  # Accounting's live records, if it was the first to answer.
        self._het_parts: dict[int, Job] = {}
        self._resizes = Resizes()
        self._corrections: dict[Attempt, dict[str, Any]] = {}  # From outside Slurm, for fields that it has lost.
        self.garbled: set[int] = set()  # Accounting's database may have put ? in their names or paths.
        self.inheriting: dict[Attempt, Job] = {}  # Their step exits may be an earlier attempt's.
        self._is_published = False

    def published(self) -> Mapping[int, Records]:
        """It will not change, and is the same one until there is news."""
        self._is_published = True
        return self.jobs

    def _to_change(self) -> dict[int, Records]:
        if self._is_published:
            self.jobs, self._is_published = dict(self.jobs), False
        return self.jobs

    def take_queue(self, jobs: Iterable[Job]) -> bool:
        """Take the whole queue. Return whether any job has come, gone or changed its state."""
        before, self._queue = self._queue, _by_base(jobs)
        overruled, self._overruled = self._overruled, set()
        moved = False
        for base in before.keys() | self._queue.keys():
            old, new = before.get(base, []), self._queue.get(base, [])
            if old == new and base not in overruled:
                continue
            moved |= _states(old) != _states(new) and bool(new or not all(job.ended for job in old))
            self._het_parts |= {job.raw_id: job for job in new if job.het_offset}
            records = {job.attempt: _left(job) for job in self.jobs.get(base, ())}
            for job in new:
                recorded = records.get(job.attempt) or self._ahead_of_queue.get(job.attempt)
                records[job.attempt] = _with_accounting(job, recorded)
            self._put(base, records.values())
        self._ahead_of_queue = {}
        return moved

    def take_live_records(self, jobs: Collection[Job]) -> None:
        """They give queued jobs their submit lines. Accounting keeps some jobs running for ever, so they add no job."""
        queued = {job.attempt for own in self._queue.values() for job in own}
        self.take_accounting(job for job in jobs if job.attempt in queued)
        self._ahead_of_queue = {job.attempt: job for job in jobs if job.attempt not in queued}

    def lacks_submit_lines(self, since: float) -> bool:
        """Whether a queued job that was submitted since then has none."""
        recent = (base for base, jobs in self._queue.items() if jobs[0].submit >= since)
        return any(not any(job.submit_line for job in self.jobs[base]) for base in recent)

    def has_accounted_end(self, since: float, until: float) -> bool:
        """Whether accounting has told of a run that ended in this span."""
        runs = (job for records in self.jobs.values() for job in records if job.start and job.ended)
        return any(job.requested and since < (job.end or 0) < until for job in runs)

    def take_accounting(self, jobs: Iterable[Job], queue_is_current: bool = True) -> None:
        if self._het_parts:
            jobs = map(self._as_part, jobs)
        for base, found in _by_base(jobs).items():
            records = {job.attempt: job for job in self.jobs.get(base, ())}
            for job in self._resizes.joined(found, records):
                known = records.get(job.attempt)
                if known and known.in_queue and job.ended and not known.ended and not queue_is_current:
                    self._overruled.add(base)
                    known = _left(known)
                records[job.attempt] = _merged(known, job)
            if "?" in f"{found[0].name}{found[0].work_dir}{found[0].stdout}{found[0].stderr}":
                self.garbled.add(base)
            self._put(base, records.values())
            let_keys_through()

    def correct(self, corrections: Mapping[Job, Mapping[str, Any]]) -> None:
        for job, fields in corrections.items():
            self._corrections.setdefault(job.attempt, {}).update(fields)
            self.inheriting.pop(job.attempt, None)
        for base in {job.base for job in corrections} & self.jobs.keys():
            self._put(base, self.jobs[base])

    def forget(self, before: float, keep: Collection[int]) -> None:
        """Drop what ended before a time, so that weeks of running take no more memory than one day."""
        for base in {base for base, jobs in self.jobs.items() if jobs[0].submit < before}.difference(keep):
            records = self.jobs[base]
            if all((job.end or job.submit) < before and not job.in_queue for job in records):
                del self._to_change()[base]
                self.unsettled -= {base, *(job.raw_id for job in records)}
        self._het_parts = {raw_id: job for raw_id, job in self._het_parts.items() if job.base in self.jobs}
        self._resizes.keep(self.jobs)

    def arrays_from_before(self, since: float) -> set[int]:
        """Those that may have tasks which a history since then lacks."""
        early = (jobs for jobs in self.jobs.values() if jobs[0].submit < since or jobs[0].restarts)
        return {jobs[0].base for jobs in early if jobs[0].in_array and any((job.end or since) >= since for job in jobs)}

    def _as_part(self, job: Job) -> Job:
        """From 24.11, accounting shows the parts of a heterogeneous job that never started as plain jobs."""
        part = self._het_parts.get(job.raw_id)
        if part and part.submit == job.submit:
            return job._replace(base=part.base, het_offset=part.het_offset)
        return job

    def _corrected(self, job: Job) -> Job:
        return job._replace(**self._corrections[job.attempt]) if job.attempt in self._corrections else job

    def _put(self, base: int, found: Iterable[Job]) -> None:
        records = tuple(map(self._resizes.at_full_size, map(self._corrected, found) if self._corrections else found))
        if records != self.jobs.get(base):
            self._to_change()[base] = records
        if len(records) > 1 or (records and records[0].restarts):
            self._note_inheriting(records)
        if self.unsettled:
            self.unsettled -= {base, *(job.raw_id for job in records if job.het_offset)}
        latest: dict[int, int] = {}  # Each raw id's last submit time, worked out only if some record is wanting.
        for job in filter(_needs_record, records):
            latest = latest or dict(sorted(each.attempt for each in records))
            if job.submit == latest[job.raw_id]:
                self.unsettled.add(job.raw_id if job.het_offset else base)
                if not job.het_offset:
                    break

    def _note_inheriting(self, records: Records) -> None:
        """A requeue does not reset the worst exit of a job's steps. They are accounted before the job's end is."""
        doubted = [job for job in records if _has_only_a_bad_step(job) and job.requested]
        attempts = Counter(job.raw_id for job in records) if doubted else {}
        for job in doubted:
            is_requeued = job.restarts or attempts[job.raw_id] > 1
            if is_requeued and "step_exit" not in self._corrections.get(job.attempt, ()):
                self.inheriting[job.attempt] = job


def _has_only_a_bad_step(job: Job) -> bool:
    return job.state == "COMPLETED" and job.step_exit.bad


def _by_base(jobs: Iterable[Job]) -> dict[int, list[Job]]:
    grouped: dict[int, list[Job]] = {}
    for job in jobs:
        grouped.setdefault(job.base, []).append(job)
    return grouped


def _states(jobs: list[Job]) -> set[tuple[int, int, str]]:
    return {(job.raw_id, job.submit, job.state) for job in jobs}


def _needs_record(job: Job) -> bool:
    may_inherit = job.restarts and _has_only_a_bad_step(job)
    if job.in_queue and (not job.ended or job.state == "COMPLETED") and not may_inherit:
        return False
    return not (job.ended and job.end and job.requested) or _is_stub(job)


def _is_stub(job: Job) -> bool:
    """For some seconds 22.05 shows a short job as ended, with no name, folder or submit line yet."""
    return not job.work_dir and job.name == "allocation"


def _left(job: Job) -> Job:
    """A job that has left the queue has not thereby ended in any known way."""
    return job._replace(in_queue=False, state=job.state if job.ended else UNKNOWN) if job.in_queue else job


def _with_accounting(queued: Job, recorded: Job | None) -> Job:
    """The controller's record, with the facts that only accounting has."""
    if recorded is None:
        return queued
    return queued._replace(
        submit_line=recorded.submit_line or queued.submit_line,
        # Only a record of the end counts as complete.
        requested=recorded.requested if recorded.ended and not _is_stub(recorded) else queued.requested,
        cancelled_by=queued.cancelled_by if recorded.cancelled_by is None else recorded.cancelled_by,
        failed_node=recorded.failed_node or queued.failed_node,
        throttle=queued.throttle if queued.task_range else queued.throttle or recorded.throttle,
    )


def _merged(known: Job | None, recorded: Job) -> Job:
    if recorded.end is None and not recorded.ended:
        # Accounting lags, and keeps some jobs running for ever: only the queue can say that a job is live.
        recorded = recorded._replace(state=UNKNOWN)
    if known is None:
        return recorded
    if known.in_queue or (known.queued and known.ended):
        return _with_accounting(known, recorded)
    if known.work_dir and not recorded.work_dir:
        return known
    return recorded._replace(
        state=known.state if known.ended and not recorded.ended else recorded.state,
        # A reconfigure can turn `CANCELLED by 1001` into plain `CANCELLED`.
        cancelled_by=known.cancelled_by if recorded.cancelled_by is None else recorded.cancelled_by,
        stdout=known.stdout if known.queued else recorded.stdout,
        stderr=known.stderr if known.queued else recorded.stderr,
        throttle=known.throttle or recorded.throttle,
        restarts=known.restarts if recorded.restarts is None else recorded.restarts,
        queued=known.queued,
    )
