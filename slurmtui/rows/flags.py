"""Which jobs need their owner."""

from collections.abc import Callable, Mapping

from slurmtui.causes.finding import Finding
from slurmtui.causes.record import is_refused_rerun
from slurmtui.launchers.verdict import handled_by
from slurmtui.model.job import FAILURES, UNKNOWN, Attempt, Job
from slurmtui.model.snapshot import Snapshot
from slurmtui.rows.pending import never_starts
from slurmtui.rows.row import Fate, Row, placed, position, summed_up
from slurmtui.rows.saved_actions import SavedActions, is_result
from slurmtui.store.records import Attempts, Dismissal, Rerun

_RERUN_SHOWS_WITHIN = 30

Findings = Mapping[Attempt, Finding]
_Reruns = list[tuple[Attempts, Rerun]]  # Each with the attempts that it was made of.
_Dismissals = list[tuple[Attempts, Dismissal]]


def has_failed(job: Job, uid: int) -> bool:
    if job.state == "CANCELLED":
        return job.cancelled_by not in (None, uid)
    return job.state in FAILURES or job.died


def failed_attempt(job: Job, row: Row, saved: SavedActions, uid: int) -> Job | None:
    """The job if it failed. If we requeued it and its owner then cancelled it, the attempt that had failed."""
    attempts = row.attempts(job) if job.state == "CANCELLED" else [job]
    for attempt, before in zip(reversed(attempts), [*reversed(attempts[:-1]), None], strict=True):
        attempt = saved.as_it_ended(attempt) if attempt is not job else job
        if has_failed(attempt, uid):
            return attempt
        if attempt.state != "CANCELLED" or before is None or not saved.rerun_of(before):
            break
    return None


def is_troubled(job: Job, uid: int) -> bool:
    if job.pending and job.queued and job.queued.cron_failure:
        return True
    return never_starts(job, uid) or (has_failed(job, uid) and not _is_shell(job) and not is_refused_rerun(job))


def _is_shell(job: Job) -> bool:
    """An interactive shell ends with its last command's status, or at its time limit, in front of its owner."""
    words = job.submit_line.split(" ")
    waits_for_record = job.in_queue and not job.submit_line
    return job.interactive and (waits_for_record or "--pty" in words or words[0].rpartition("/")[2] == "salloc")


class Judge:
    """Works out which failures no longer need their owner: those that were rerun or dismissed, or are old."""

    def __init__(
        self,
        row_of: Callable[[int | str], Row | None],
        snapshot: Snapshot,
        saved: SavedActions,
        uid: int,
        findings: Findings,
        now: float,
    ) -> None:
        self._row_of = row_of
        self._snapshot = snapshot
        self._saved = saved
        self._uid = uid
        self._findings = findings
        self._now = now
        self._by_task: dict[int, dict[int | None, Job]] = {}
        self.missing: set[int] = set()  # Reruns that have not been read.

    def judged(self, row: Row) -> Row:
        base = row.jobs[0].base
        reruns = [(Attempts(rerun.of), rerun) for rerun in self._saved.reruns.get(base, ())]
        dismissals = [(Attempts(each.attempts), each) for each in self._saved.dismissals.get(base, ())]
        named = [attempts for attempts, _ in (*reruns, *dismissals)]
        if named and any(job.task_range for job in row.jobs):
            row = row._replace(jobs=_split(row.jobs, named), troubled=_split(row.troubled, named))
            row = row._replace(jobs=self._by_result(row.jobs), troubled=self._by_result(row.troubled))

        if reruns:
            row = self._with_failed_reruns(row, reruns)

        fates = self._rerun_fates(row, reruns)
        for job in row.troubled:
            if fate := self._fate_without_rerun(job, dismissals):
                fates.setdefault(job, fate)
        return with_fates(row, fates)

    def _with_failed_reruns(self, row: Row, reruns: _Reruns) -> Row:
        """A requeued job is in trouble again if it was left held by an error, or was cancelled."""
        troubled = list(row.troubled)
        for attempts, rerun in reruns:
            if rerun.error:
                failed = {job.id for job in row.earlier if job in attempts}
                troubled += [job for job in row.jobs if job.id in failed and job.held]
        if row.earlier:
            troubled += [job for job in row.jobs if failed_attempt(job, row, self._saved, self._uid) not in (None, job)]
        return row._replace(troubled=tuple(troubled))

    def _rerun_fates(self, row: Row, reruns: _Reruns) -> dict[Job, Fate]:
        fates = {}
        for attempts, rerun in reruns:
            for job in row.jobs:
                if job.ended and job in attempts and (fate := self._rerun_fate(job, rerun)):
                    fates[job] = fate
        return fates

    def _fate_without_rerun(self, job: Job, dismissals: _Dismissals) -> Fate | None:
        if handled_by(job, self._saved.handled, self._uid):
            return Fate("handled")
        if self._is_dismissed(job, dismissals):
            return Fate("dismissed")
        if job.end and self._saved.has_expired(job.base, job.end, self._now):
            return Fate("old")
        return None

    def _is_dismissed(self, job: Job, dismissals: _Dismissals) -> bool:
        """By its id, or as a task that failed in the same way as a dismissed one."""
        finding = self._findings.get(job.attempt)
        for attempts, dismissal in dismissals:
            if job in attempts and dismissal.while_pending == job.pending:
                return True
            if finding and dismissal.likeness == finding.likeness and attempts.shares_submit(job):
                return True
        return False

    def _by_result(self, jobs: tuple[Job, ...]) -> tuple[Job, ...]:
        """Split a range of tasks that was rerun to match the rerun's records, which may be in different states."""
        pieces = []
        for job in jobs:
            rerun = self._saved.rerun_of(job) if job.task_range else None
            later = self._row_of(rerun.id) if rerun and rerun.id else None
            shares = [shared for each in later.jobs if (shared := job.indices & each.indices)] if later else []
            if sum(map(len, shares)) == job.weight:
                pieces += [job._replace(task_range=each) for each in shares]
            else:
                pieces.append(job)
        return tuple(sorted(pieces, key=position))

    def _rerun_fate(self, job: Job, rerun: Rerun) -> Fate | None:
        """Follow reruns of reruns to the latest. None if the rerun has come to nothing."""
        if rerun.id is None:  # Requeued, but no later attempt shows.
            self.missing.add(job.base)
            return None if self._would_show(job.base, rerun) else Fate("rerun", job.id)
        later = self._record_of_rerun(rerun.id, job, rerun)
        if later is None or not is_result(later, rerun) or (later.state == UNKNOWN and later.start is None):
            self.missing.add(rerun.id)
            if self._is_lost(job, rerun, later) or self._would_show(rerun.id, rerun):
                return None
            return Fate("rerun", job._replace(base=rerun.id).id)
        again = self._saved.rerun_of(later) if later.ended else None
        if fate := again and self._rerun_fate(later, again):
            return fate
        later_row = self._row_of(later.base) or Row("", (later,))
        is_undone = later.state == "CANCELLED" and not failed_attempt(later, later_row, self._saved, self._uid)
        return None if is_undone else Fate("rerun", later.id, later)

    def _record_of_rerun(self, base: int, job: Job, rerun: Rerun) -> Job | None:
        """If the rerun's id has been given out again and its own record is not known, this is the other job's."""
        later = self._task(base, job)
        if later is None or is_result(later, rerun):
            return later
        row = self._row_of(f"{base}@{rerun.submit}")
        if row is None:
            return later
        return next((each for each in row.jobs if each.task_id == later.task_id), later)

    def _is_lost(self, job: Job, rerun: Rerun, later: Job | None) -> bool:
        """Whether it is certain that no record of the rerun will come."""
        if later is None:
            # A task that is cancelled out of a waiting range leaves no record.
            return job.task_id is not None and self._is_whole(rerun)
        return rerun.id in self._snapshot.looked_up and not is_result(later, rerun)

    def _would_show(self, base: int, rerun: Rerun) -> bool:
        """Whether the controller and accounting have both been asked long enough after a rerun to know of it."""
        snapshot = self._snapshot
        if snapshot.accounting.error or base not in snapshot.looked_up:
            return False
        return (snapshot.controller.read_at or 0) > rerun.at + _RERUN_SHOWS_WITHIN

    def _is_whole(self, rerun: Rerun) -> bool:
        """Whether every task that Slurm has of a rerun's array has been read."""
        row = self._row_of(rerun.id) if rerun.id and rerun.id in self._snapshot.looked_up else None
        # After an outage accounting answers before it has caught up, and only it gives a submit line.
        return row is not None and is_result(row.jobs[0], rerun) and any(job.submit_line for job in row.jobs)

    def _task(self, base: int, job: Job) -> Job | None:
        row = self._row_of(base)
        if row is None:
            return None
        if base not in self._by_task:
            self._by_task[base] = {each.task_id: each for each in row.jobs if each.task_range is None}
        index = position(job) if job.in_array else None
        if found := self._by_task[base].get(index):
            return found
        if len(self._by_task[base]) == len(row.jobs) or index is None:
            return None
        return next(
            (each.task(index) for each in reversed(row.jobs) if each.task_range and index in each.task_range), None
        )


def with_fates(row: Row, fates: Mapping[Job, Fate]) -> Row:
    """The troubled jobs that have no fate are flagged."""
    if not (fates or row.fates):
        return placed(row._replace(flagged=row.troubled), row.state, row.counts)
    return summed_up(row._replace(fates=fates, flagged=tuple(job for job in row.troubled if job not in fates)))


def _split(jobs: tuple[Job, ...], named: list[Attempts]) -> tuple[Job, ...]:
    """Take the tasks that an action named out of their range, so that each record has one fate."""
    pieces = []
    for job in jobs:
        if not job.task_range:
            pieces.append(job)
            continue
        for attempts in named:
            part = attempts.among(job)
            if job.task_range and 0 < len(part) < len(job.task_range):
                pieces.append(job._replace(task_range=part))
                job = job._replace(task_range=job.task_range.without(part))
        pieces.append(job)
    return tuple(sorted(pieces, key=position))
