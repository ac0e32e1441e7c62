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

_AT_ONCE = 5  # Seconds after a submission, in which nobody has yet decided to cancel a part of it.
_DELAYS = ("hold", "begin", "dependency")


class Arrays:
    def __init__(self, session: Session, state_only: bool) -> None:
        self._session, self._state_only = session, state_only
        self._tasks: dict[int, Indices] = {}
        self._declared: dict[int, Indices | None] = {}
        self._blind_before: dict[int, float] = {}  # From each array's submission to our first sight of it.
        self._longest_gap = 0.0  # Between two readings of the queue.
        self._read_at: float | None = None
        self._script_has_more: set[int] = set()
        self._doubted: set[int] = set()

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
        self._doubted.discard(base)
        if not (self._state_only or self._declared.get(base)) and self._is_in_doubt(row, tasks):
            self._doubted.add(base)
        return Indices() if len(tasks) == len(present) else tasks.without(present)

    def is_whole(self, row: Row, snapshot: Snapshot) -> bool:
        """Whether it can have no task but those that are known."""
        base, tasks = row.jobs[0].base, self._tasks[row.jobs[0].base]
        if self._declared.get(base):
            return True
        if self.may_lack_tasks(base):
            return False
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

    def _is_in_doubt(self, row: Row, tasks: Indices) -> bool:
        """What is left of an array looks just like a smaller one, so only its shape and its timing can speak."""
        base, submitted = row.jobs[0].base, min(job.submit for job in row.records)
        waited = max(job.start or float("inf") for job in row.jobs) - submitted
        had_no_time = min(waited, self._blind_before[base]) <= _AT_ONCE
        looks_whole = _is_evenly_spaced(tasks) and base not in self._script_has_more
        job = _with_submit_line(row)
        if not job.submit_line:
            # Without accounting no array's command line is known, and to doubt them all would leave `wait` useless.
            return not (had_no_time or looks_whole)
        was_made_to_wait = any(option.name in _DELAYS for option in _typed_options(job))
        return was_made_to_wait or not (had_no_time and looks_whole)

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
            if tasks and len(tasks) > len(present) and not (is_what_ran and line_is_known):
                # An edit or the command line may have named other tasks, so this spec could only have confirmed.
                self._script_has_more.add(job.base)
                tasks = None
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


def _is_evenly_spaced(tasks: Indices) -> bool:
    if len(tasks) < 3:
        return True
    even = Indices([range(tasks[0], tasks[-1] + 1, tasks[1] - tasks[0])])
    return len(even) == len(tasks) == len(even & tasks)
