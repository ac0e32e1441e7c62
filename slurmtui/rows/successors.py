"""Recognising the job that took a failure's place without slurmtui: a rerun by hand, or the next link of a chain."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import lru_cache

from slurmtui.model import Job
from slurmtui.rows.row import Fate, Row
from slurmtui.rows.waiting import DEPENDENCY_TERM
from slurmtui.sbatch.options import value_of
from slurmtui.sbatch.submit_line import CommandLine, parse_submit_line

_SELF_SUBMIT_WINDOW = 900
_MOST_CANDIDATES = 200

Work = tuple[object, ...]


class Successors:
    """Built for one set of rows. `dependency` gives what the controller once said a job waited for."""

    def __init__(self, rows: Iterable[Row], failed: list[Job], dependency: Callable[[Job], str]) -> None:
        self._dependency = dependency
        self._same_work: dict[Work, list[Row]] = defaultdict(list)
        self._dependents: dict[int, list[Row]] = defaultdict(list)
        self.unread: set[int] = set()  # Live namesakes, whose submit line only accounting can give.
        names = {job.name for job in failed}
        chains = any(job.state in ("TIMEOUT", "PREEMPTED") for job in failed)
        namesakes = defaultdict(list)
        for row in rows if failed else ():
            job = row.jobs[0]
            if job.name in names:
                namesakes[job.name].append(row)
            if chains and (job.queued or "after" in job.submit_line):
                said = f"{job.dependency} {job.submit_line}"
                for _, number, *_ in DEPENDENCY_TERM.findall(said):
                    self._dependents[int(number)].append(row)
        # Reading a submit line is the costly part, and a job with a name of its own has no need of it.
        self._shared_names = {name for name, own in namesakes.items() if len(own) > 1}
        for row in (row for name in self._shared_names for row in namesakes[name]):
            if work := _work(job := row.jobs[0]):
                self._same_work[work].append(row)
            elif job.in_queue and not job.submit_line:
                self.unread.add(job.base)
        for alike in self._same_work.values():
            alike.sort(key=_submitted)

    def fate(self, job: Job, is_our_rerun: Callable[[Job], bool]) -> Fate | None:
        if job.end is None or job.is_launch:
            return None
        work = _work(job) if job.name in self._shared_names else None
        alike = self._same_work.get(work or (), [])[-_MOST_CANDIDATES:]
        if job.state in ("TIMEOUT", "PREEMPTED"):
            for row in (*self._dependents.get(job.base, ()), *alike):
                if (later := _counterpart(row, job)) and self._continues(later, job, _submitted(row)):
                    return Fate("continued", later.id, later)
        for row in alike:
            # Submit times are whole seconds, so within the second of the failure the order is not known.
            if _submitted(row) > job.end and (later := _counterpart(row, job)) and not is_our_rerun(later):
                return Fate("by hand", later.id, later)
        return None

    def _continues(self, later: Job, job: Job, submitted: int) -> bool:
        assert job.end
        if submitted < job.submit or submitted > job.end or (later.start or job.end) < job.end:
            return False
        said = f"{self._dependency(later)} {later.submit_line}"
        same_script = _script(later) == _script(job) and later.work_dir == job.work_dir
        terms = [(kind, int(number)) for kind, number, *_ in DEPENDENCY_TERM.findall(said)]
        if ("afterany", job.base) in terms or ("afternotok", job.base) in terms:
            return same_script and (later.name == job.name or bool(_script(job)))
        if any(number == job.base for _, number in terms):
            return False
        # A script that submits itself again does so near its end. A sweep's jobs go in together.
        near_end = job.start and submitted > max((job.start + job.end) / 2, job.end - _SELF_SUBMIT_WINDOW)
        return _work(later) == _work(job) and (bool(near_end) or ("singleton" in said and later.base > job.base))


def _submitted(row: Row) -> int:
    return min(row.jobs[0].submit, row.earlier[0].submit) if row.earlier else row.jobs[0].submit


def _counterpart(row: Row, job: Job) -> Job | None:
    """The job or task of a row that does the same work as `job`, unless it was cancelled or can never start."""
    if row.jobs[0].base == job.base or row.is_array != job.in_array or job.waiting:
        return None
    for other in row.jobs:
        if other.task_id == job.task_id or (other.waiting and job.task_id in other.waiting):
            if other.state == "CANCELLED" or (other.pending and other in row.troubled):
                return None
            return other if job.task_id is None else other.task(job.task_id)
    return None


@lru_cache(maxsize=4096)
def _command_line(submit_line: str, name: str, work_dir: str) -> CommandLine:
    return parse_submit_line(submit_line, name, work_dir)


def _script(job: Job) -> str:
    line = _command_line(job.submit_line, job.name, job.work_dir)
    if line.script:
        return os.path.normpath(os.path.join(job.work_dir, line.script))
    return line.wrap or (job.queued.command.partition(" ")[0] if job.queued else "")


def _work(job: Job) -> Work | None:
    """What makes two submissions the same work. None when that cannot be told."""
    line = _command_line(job.submit_line, job.name, job.work_dir)
    if job.interactive or not (line.script or line.wrap) or line.script == "/dev/stdin":
        return None
    if _script(job).endswith("/ray.sub"):
        return None  # Its work is all in variables, which Slurm does not show.
    return job.name, job.work_dir, _script(job), line.arguments, value_of(line.options, "export")
