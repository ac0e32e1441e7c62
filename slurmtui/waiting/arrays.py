"""Which tasks an array should have. One that is cancelled out of a waiting range leaves no record anywhere."""

from collections.abc import Sequence
from contextlib import suppress

from slurmtui.model.indices import Indices, declared_tasks
from slurmtui.model.job import Job, one_per_submit
from slurmtui.model.snapshot import Snapshot
from slurmtui.rows.row import Row
from slurmtui.sbatch.options import Option, value_of
from slurmtui.sbatch.submit_line import parse_submit_line
from slurmtui.session.session import Session
from slurmtui.system.errors import SlurmUnavailable

_AT_ONCE = 3  # Seconds from a submission to the first look, as in `sbatch ... | slurmtui wait -`.


class Arrays:
    def __init__(self, session: Session, state_only: bool) -> None:
        self._session, self._state_only = session, state_only
        self._tasks: dict[int, Indices] = {}
        self._declared: dict[int, Indices | None] = {}
        self._blind_before: dict[int, float] = {}  # From each array's submission to our first sight of it.
        self._longest_gap = 0.0  # Between two readings of the queue.
        self._read_at: float | None = None
        self._only_matched: set[int] = set()  # Its script names just its tasks, but may not be what Slurm went by.
        self._afterok: dict[tuple[int, int], bool | None] = {}  # By its id and its last submit time.
        self._awaits_line: dict[int, Row] = {}  # Accounting has yet to give its submit line.
        self._doubted: set[int] = set()
        self._cut: set[int] = set()

    def note_reading(self, read_at: float) -> None:
        self._longest_gap = max(self._longest_gap, read_at - (self._read_at or read_at))
        self._read_at = read_at

    def missing(self, row: Row, has_accounting: bool) -> Indices:
        """The tasks that were asked for, or once seen, and have no record now."""
        base, present = row.jobs[0].base, Indices.union(job.indices for job in row.jobs)
        if base not in self._tasks:
            self._blind_before[base] = (self._read_at or 0) - min(job.submit for job in row.records)
        if base not in self._declared:
            self._learn_declared(row, present, has_accounting)
        known = (present, self._tasks.get(base), self._declared.get(base))
        self._tasks[base] = tasks = Indices.union(filter(None, known))
        missing = Indices() if len(tasks) == len(present) else tasks.without(present)
        self._doubted.discard(base)
        self._cut.discard(base)
        self._awaits_line.pop(base, None)
        if self._state_only or missing:
            return missing
        if base not in self._declared:
            self._awaits_line[base] = row
        elif not self._declared[base] or base in self._only_matched:
            self._judge_size(row, has_accounting)
        return missing

    def do_without_line(self, base: int) -> None:
        """Accounting has had its time, so only the controller is left to ask."""
        if row := self._awaits_line.pop(base, None):
            self._judge_size(row, has_accounting=False)

    def is_whole(self, row: Row, snapshot: Snapshot) -> bool:
        """Whether it can have no task but those that are known."""
        base, tasks = row.jobs[0].base, self._tasks[row.jobs[0].base]
        if self.may_lack_tasks(base):
            return False
        if self._declared.get(base):
            return True
        if snapshot.has_accounting:
            return base in snapshot.looked_up and bool(_with_submit_line(row).submit_line)
        # The last task to start has the array's own id, so with it and all from 0 on, none has been forgotten.
        return tasks[-1] == len(tasks) - 1 and any(job.raw_id == base for job in row.jobs)

    def saw_all(self, base: int) -> bool:
        """Whether the controller cannot have forgotten a task before we saw its end."""
        try:
            kept_for = self._session.cluster.site().min_job_age
        except SlurmUnavailable:
            return False
        return kept_for == 0 or max(self._blind_before[base], self._longest_gap) < (kept_for or 0)

    def may_lack_tasks(self, base: int) -> bool:
        """Whether an array whose --array is not known may have lost tasks before we first saw it."""
        return base in self._doubted

    def lost_tasks(self, base: int) -> bool:
        """Whether it is certain that it did."""
        return base in self._cut

    def _judge_size(self, row: Row, has_accounting: bool) -> None:
        """What is left of an array looks just like a smaller one, so only the controller can tell them apart."""
        base = row.jobs[0].base
        if not all(job.ended for job in row.jobs):
            return
        is_whole = self._ask_controller(row)
        if is_whole is False and (has_accounting or self.saw_all(base)):
            self._cut.add(base)
        was_seen_whole = base in self._only_matched or self._blind_before[base] <= _AT_ONCE
        if is_whole is False or (is_whole is None and not was_seen_whole):
            self._doubted.add(base)

    def _ask_controller(self, row: Row) -> bool | None:
        """Whether it had no task but those that completed. None when that is not known."""
        from slurmtui.waiting.afterok import has_ended, would_satisfy_afterok

        base = row.jobs[0].base
        key = base, max(job.submit for job in row.jobs)
        if key not in self._afterok:
            queued = [job for job in self._session.queued if job.base == base]
            if not has_ended(queued) or any(job.state != "COMPLETED" for job in row.jobs):
                return None
            self._afterok[key] = would_satisfy_afterok(self._session, queued[0])
        was_requeued = any(job.restarts for job in row.records)  # Its earlier failure may still count.
        return None if was_requeued and not self._afterok[key] else self._afterok[key]

    def _learn_declared(self, row: Row, present: Indices, has_accounting: bool) -> None:
        job = _with_submit_line(row)
        rounds = one_per_submit([*row.records, job])
        line_is_known = bool(job.submit_line) or self._session.store.submission(rounds) is not None
        if has_accounting and not line_is_known:
            return  # It is on its way.
        if typed := value_of(_typed_options(job), "array"):
            self._declared[job.base] = declared_tasks(typed, present)
            return
        with suppress(SlurmUnavailable):  # It is tried again.
            spec, is_what_ran = self._recovered_spec(job, rounds)
            tasks = declared_tasks(spec, present)
            if tasks and not (is_what_ran and line_is_known):
                # An edit or the command line may have named other tasks, so this spec can only agree.
                if len(tasks) > len(present):
                    tasks = None
                else:
                    self._only_matched.add(job.base)
            self._declared[job.base] = tasks

    def _recovered_spec(self, job: Job, rounds: Sequence[Job]) -> tuple[str, bool]:
        """The --array of the record or the script, and whether that script is the one that ran."""
        from slurmtui.work.reader import WorkReader

        reader = WorkReader(self._session.store)
        work = reader.read(job, rounds)
        spec = value_of(work.options_with(work.script), "array")
        if not work.recorded and (work.script_is == "unknown" or not spec):
            work = reader.read(job, rounds, self._session.cluster)  # Only now, since it costs Slurm a call.
            spec = value_of(work.options_with(work.script), "array")
        return spec or "", work.script_is != "unknown"


def _with_submit_line(row: Row) -> Job:
    return next((job for job in row.records if job.submit_line), row.jobs[0])


def _typed_options(job: Job) -> Sequence[Option]:
    return parse_submit_line(job.submit_line, job.name, job.work_dir).options
