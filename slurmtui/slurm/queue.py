"""squeue: the jobs that the controller has."""

from collections.abc import Sequence
from sys import intern

from slurmtui.errors import SlurmUnavailable
from slurmtui.indices import Indices, parse_throttle
from slurmtui.model import FINAL, WAITING, Job, Neighbour, Queued, parse_tres
from slurmtui.slurm.fields import TOKEN, duration, exit_of, moment, number, output_format, size, table, word
from slurmtui.slurm.runner import Runner

_FIELDS = (
    *("JobID", "ArrayJobID", "ArrayTaskID", "HetJobID", "HetJobOffset", "UserID", "Name", "State", "Reason"),
    *("Partition", "Account", "QOS", "SubmitTime", "StartTime", "EndTime", "TimeUsed", "TimeLimit", "NodeList"),
    *("BatchHost", "BatchFlag", "tres-alloc", "exit_code", "DerivedEC", "RestartCnt", "PriorityLong", "Dependency"),
    *("WorkDir", "Command", "StdOut", "StdErr", "Comment", "Requeue", "Deadline", "ReqNodes", "MinMemory"),
)
_SQUEUE = ("squeue", "--local", "--all", "--noheader")


def read_queue(runner: Runner, uid: int, base: int | None) -> list[Job]:
    which = f"--user={uid}" if base is None else f"--jobs={base}"
    words = (*_SQUEUE, "--states=all", which, "-O", output_format(_FIELDS))
    try:
        rows = table(runner.stream(words), len(_FIELDS), _parse_job, "squeue")
    except SlurmUnavailable as error:
        if "Invalid job id" in str(error):
            return []
        raise
    return [job for owner, job in rows if owner == uid]


def read_exclusions(runner: Runner, base: int) -> dict[int, str]:
    # On 22.05 this field has only its one-letter name, which cannot be mixed with the long ones.
    words = (*_SQUEUE, "--states=all", f"--jobs={base}", "-o", f"%A{TOKEN}%x{TOKEN}")
    return dict(table(runner.stream(words), 2, lambda row: (int(row[0]), word(row[1])), "squeue"))


def read_neighbours(runner: Runner, node: str) -> list[Neighbour]:
    words = (*_SQUEUE, f"--nodelist={node}", "-O", output_format(("JobArrayID", "UserName", "tres-alloc")))
    return table(runner.stream(words), 3, lambda row: Neighbour(row[0], row[1], parse_tres(row[2])), "squeue")


def _parse_job(row: Sequence[str]) -> tuple[int, Job]:
    field = dict(zip(_FIELDS, row, strict=True))
    state, tasks = intern(field["State"]), word(field["ArrayTaskID"])
    waits, ended = state in WAITING, state in FINAL
    node_list = "" if waits else word(field["NodeList"])
    index = number(tasks.partition("%")[0])
    het_leader = moment(field["HetJobID"])
    stdout, stderr = _log_patterns(field)
    return int(field["UserID"]), Job(
        base=het_leader or int(field["ArrayJobID"]),
        raw_id=int(field["JobID"]),
        submit=int(field["SubmitTime"]),
        name=intern(field["Name"]),
        state=state,
        task_id=index,
        waiting=Indices.parse(tasks) if tasks and index is None else None,
        throttle=parse_throttle(tasks),
        het_offset=number(field["HetJobOffset"]) if het_leader else None,
        start=moment(field["StartTime"]) if node_list else None,
        end=moment(field["EndTime"]) if ended else None,
        # A running job's time is left out, so that a poll with no news gives equal records.
        elapsed=0 if waits or state == "RUNNING" else duration(field["TimeUsed"]) or 0,
        time_limit=duration(field["TimeLimit"]),
        exit=exit_of(field["exit_code"], state),
        step_exit=exit_of(field["DerivedEC"]),
        node_list=node_list,
        partition=word(field["Partition"]),
        account=word(field["Account"]),
        qos=word(field["QOS"]),
        tres=parse_tres(word(field["tres-alloc"])),
        work_dir=intern(field["WorkDir"]),
        stdout=stdout,
        stderr=stderr,
        restarts=number(field["RestartCnt"]),
        in_queue=True,
        queued=Queued(
            reason=word(field["Reason"]),
            dependency=word(field["Dependency"]),
            held=waits and field["PriorityLong"] == "0",
            batch=field["BatchFlag"] != "0",
            batch_host=word(field["BatchHost"]),
            command=word(field["Command"]),
            comment="" if field["Comment"] == "(null)" else field["Comment"],
            requeueable=field["Requeue"] == "1",
            deadline=moment(field["Deadline"]),
            required_nodes=word(field["ReqNodes"]),
            min_memory=size(field["MinMemory"]),
            estimated_start=moment(field["StartTime"]) if waits else None,
            expected_end=moment(field["EndTime"]) if state == "RUNNING" else None,
        ),
    )


def _log_patterns(field: dict[str, str]) -> tuple[str, str]:
    stdout, stderr = word(field["StdOut"]), word(field["StdErr"])
    if stderr == stdout:
        stderr = ""
    # 22.05 fills in the default name itself, and wrongly for array tasks.
    if stdout == f"{field['WorkDir']}/slurm-{field['JobID']}.out":
        stdout = ""
    return stdout, stderr
