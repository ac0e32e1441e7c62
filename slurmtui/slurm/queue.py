"""squeue: the jobs that the controller has."""

from collections.abc import Callable, Sequence
from functools import lru_cache

from slurmtui.model.indices import Indices, parse_throttle
from slurmtui.model.job import FINAL, WAITING, Exit, Job, Queued
from slurmtui.model.site import Neighbour
from slurmtui.slurm.accounting import read_release
from slurmtui.slurm.fields import (
    TOKEN,
    Record,
    duration,
    exit_of,
    in_batches,
    log_pattern,
    moment,
    number,
    output_format,
    same,
    size,
    table,
    tres,
    word,
)
from slurmtui.slurm.runner import Runner
from slurmtui.system.errors import SlurmUnavailable

_FIELDS = (
    *("JobID", "ArrayJobID", "ArrayTaskID", "HetJobID", "HetJobOffset", "UserID", "Name", "State", "Reason"),
    *("Partition", "Account", "QOS", "SubmitTime", "StartTime", "EndTime", "TimeUsed", "TimeLimit", "NodeList"),
    *("BatchHost", "BatchFlag", "tres-alloc", "exit_code", "DerivedEC", "RestartCnt", "PriorityLong", "Dependency"),
    *("WorkDir", "Command", "StdOut", "StdErr", "Comment", "Requeue", "Deadline", "ReqNodes", "MinMemory"),
    *("NumTasks", "AllocSID"),
)
_SQUEUE = ("squeue", "--local", "--all", "--noheader")
_NO_SESSION = ("-2", "4294967294")  # Slurm's "no value", signed or not.
_IDS_A_CALL = 10_000  # Linux allows one argument 128 KiB.


class Queue:
    """Reads the queue, and undoes squeue's merging of pending tasks.

    A task that was requeued, pinned or held has its own record, but squeue prints it as part of its array's range, with
    the range's fields. Only --array stops that, and it also prints 100,000 rows for a range of 100,000.
    """

    def __init__(self, runner: Runner, uid: int) -> None:
        self._runner = runner
        self._uid = uid
        self._unmerged: set[Job] = set()  # Ranges that hid nothing, so that a poll with no news is one call.
        self._changes = 0
        self._last_answer: dict[str, tuple[int, Job]] = {}  # Most rows are the same as in the last poll.

    def read(self, base: int | None) -> list[Job]:
        which = f"--user={self._uid}" if base is None else f"--jobs={base}"
        jobs = self._jobs(which)
        # Merging drops a throttle, so a range that shows one hides nothing.
        ranges = {job for job in jobs if job.task_range and job.pending and not job.throttle}
        doubtful = ranges - self._unmerged if base is None else ranges
        if doubtful:
            jobs = self._unmerge(jobs, {job.base for job in doubtful}, which)
        if base is None:
            self._unmerged = ranges.intersection(jobs)
        return jobs

    def expect_changes(self) -> None:
        self._unmerged = set()
        self._changes += 1

    def _jobs(self, *which: str) -> list[Job]:
        # Some sites cache squeue's answers by its arguments. After a change of ours the question is a new one, since
        # its rows end in another number, which the parser passes over.
        columns = output_format(_FIELDS) + str(self._changes or "")
        answer: dict[str, tuple[int, Job]] = {}

        def parse(row: Sequence[str]) -> tuple[int, Job]:
            line = "\0".join(row)
            answer[line] = self._last_answer.get(line) or _parse_job(row)
            return answer[line]

        rows = _ask(self._runner, (*which, "-O", columns), len(_FIELDS), parse)
        self._last_answer = answer
        return [job for owner, job in rows if owner == self._uid]

    def _unmerge(self, jobs: list[Job], bases: set[int], which: str) -> list[Job]:
        words = (which, "--array", "-O", output_format(("JobID", "ArrayJobID", "Reason")))
        records = _ask(self._runner, words, 3, lambda row: _parse_record(*row))
        reasons = {raw_id: reason for raw_id, base, reason in records if base in bases}
        ids = [str(raw_id) for raw_id in reasons.keys() - {job.raw_id for job in jobs}]
        batches = map(",".join, in_batches(ids, _IDS_A_CALL))
        hidden = [task for batch in batches for task in self._jobs(f"--user={self._uid}", f"--jobs={batch}")]
        return [_without(job, hidden, reasons) for job in jobs] + hidden


@lru_cache(maxsize=16)  # A range repeats one row for each of its tasks.
def _parse_record(raw_id: str, base: str, reason: str) -> tuple[int, int, str]:
    return int(raw_id), int(base), word(reason)


def _without(job: Job, hidden: list[Job], reasons: dict[int, str]) -> Job:
    if not (job.task_range and job.queued and job.raw_id in reasons):
        return job
    rest = job.task_range.without(index for task in hidden if task.base == job.base for index in task.indices)
    job = job._replace(task_range=rest, queued=job.queued._replace(reason=_reason(reasons[job.raw_id], job.account)))
    return job.task(rest[0]) if len(rest) == 1 else job


def _ask(runner: Runner, words: Sequence[str], width: int, parse: Callable[[Sequence[str]], Record]) -> list[Record]:
    try:
        return table(runner.stream((*_SQUEUE, "--states=all", *words)), width, parse, "squeue")
    except SlurmUnavailable as error:
        if "Invalid job id" in str(error):
            return []
        if "format specification" in str(error):
            read_release(runner)  # It says so if the release is too old to have the field.
        raise


def read_exclusions(runner: Runner, base: int) -> dict[int, str]:
    # On 22.05 this field has only its one-letter name, which cannot be mixed with the long ones.
    words = (f"--jobs={base}", "--array", "-o", f"%A{TOKEN}%x{TOKEN}")
    return dict(_ask(runner, words, 2, lambda row: (int(row[0]), word(row[1]))))


def read_neighbours(runner: Runner, node: str) -> list[Neighbour]:
    words = (*_SQUEUE, f"--nodelist={node}", "-O", output_format(("JobArrayID", "UserName", "tres-alloc")))
    return table(runner.stream(words), 3, lambda row: Neighbour(row[0], row[1], tres(row[2])), "squeue")


def _parse_job(row: Sequence[str]) -> tuple[int, Job]:
    field = dict(zip(_FIELDS, row, strict=True))
    state, tasks = same(field["State"]), word(field["ArrayTaskID"])
    waits, ended = state in WAITING, state in FINAL
    node_list = "" if waits else word(field["NodeList"])
    index = number(tasks.partition("%")[0])
    het_leader = moment(field["HetJobID"])
    stdout, stderr = _log_patterns(field)
    return int(field["UserID"]), Job(
        base=het_leader or int(field["ArrayJobID"]),
        raw_id=int(field["JobID"]),
        submit=int(field["SubmitTime"]),
        name=same(field["Name"]),
        state=state,
        task_id=index,
        task_range=Indices.parse(tasks) if tasks and index is None else None,
        throttle=parse_throttle(tasks),
        het_offset=number(field["HetJobOffset"]) if het_leader else None,
        start=moment(field["StartTime"]) if node_list else None,
        end=moment(field["EndTime"]) if ended else None,
        # A running job's time is left out, so that a poll with no news gives equal records.
        elapsed=0 if waits or state == "RUNNING" else duration(field["TimeUsed"]) or 0,
        time_limit=duration(field["TimeLimit"]),
        exit=exit_of(field["exit_code"], state if node_list else ""),
        step_exit=exit_of(field["DerivedEC"]),
        node_list=node_list,
        partition=word(field["Partition"]),
        account=word(field["Account"]),
        qos=word(field["QOS"]),
        tres=tres(field["tres-alloc"]),
        work_dir=same(field["WorkDir"]),
        stdout=stdout,
        stderr=stderr,
        restarts=number(field["RestartCnt"]),
        in_queue=True,
        queued=Queued(
            reason=_reason(word(field["Reason"]), word(field["Account"])),
            dependency=word(field["Dependency"]),
            # A job that was just requeued can read COMPLETING for a minute.
            held=(waits or state == "COMPLETING") and field["PriorityLong"] == "0",
            batch=field["BatchFlag"] != "0",
            batch_host=word(field["BatchHost"]),
            command=word(field["Command"]),
            comment="" if field["Comment"] == "(null)" else field["Comment"],
            requeueable=field["Requeue"] == "1",
            deadline=moment(field["Deadline"]),
            required_nodes=word(field["ReqNodes"]),
            min_memory=size(field["MinMemory"]),
            estimated_start=moment(field["StartTime"]) if waits else None,
            expected_end=_expected_end(field) if state == "RUNNING" else None,
            tasks=number(field["NumTasks"]) or None,
            cron_failure=_cron_failure(field) if waits else None,
        ),
    )


def _reason(reason: str, account: str) -> str:
    """Without accounting, 23.11 says InvalidAccount of jobs that have no account, and then runs them."""
    return "" if reason == "InvalidAccount" and not account else reason


def _cron_failure(field: dict[str, str]) -> Exit | None:
    """Slurm requeues a scrontab entry however it ends. Only its lack of a submitting session tells it from a job."""
    if field["AllocSID"] not in _NO_SESSION or field["RestartCnt"] == "0":
        return None
    last = exit_of(field["exit_code"])
    return last if last.bad else None


def _expected_end(field: dict[str, str]) -> int | None:
    """Preemption with a grace time brings the end forward, and it then says nothing of the time used."""
    start, end, limit = moment(field["StartTime"]), moment(field["EndTime"]), duration(field["TimeLimit"])
    return None if start and end and limit and end < start + limit else end


def _log_patterns(field: dict[str, str]) -> tuple[str, str]:
    stdout, stderr = word(field["StdOut"]), word(field["StdErr"])
    if stderr == stdout:
        stderr = ""
    # 22.05 fills in the default name itself, and wrongly for array tasks.
    if stdout == f"{field['WorkDir']}/slurm-{field['JobID']}.out":
        stdout = ""
    return log_pattern(stdout, field["WorkDir"], bool(word(field["ArrayTaskID"]))), stderr
