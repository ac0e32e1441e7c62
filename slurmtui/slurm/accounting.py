"""sacct: the attempts that accounting has recorded."""

import re
from collections.abc import Collection, Sequence
from functools import lru_cache

from slurmtui.model.indices import Indices, parse_throttle
from slurmtui.model.job import Job
from slurmtui.slurm.fields import TOKEN, duration, exit_of, in_batches, log_pattern, number, same, table, tres, word
from slurmtui.slurm.runner import TIMEOUT, Extras, Runner
from slurmtui.system.errors import SlurmUnavailable

BATCH = 500
SACCT = ("sacct", "--local", "--noheader", "--parsable", f"--delimiter={TOKEN}", "--noconvert")
_FIELDS = (
    *("JobID", "JobIDRaw", "JobName", "State", "ExitCode", "DerivedExitCode", "Partition", "Account", "QOS", "Submit"),
    *("Start", "End", "ElapsedRaw", "TimelimitRaw", "NodeList", "AllocTRES", "ReqTRES", "WorkDir", "SubmitLine"),
)
_LATER_FIELDS = {"FailedNode": (23, 2), "StdOut": (24, 5), "StdErr": (24, 5), "Restarts": (24, 11)}
_SHOWN = (
    *("JobID", "State", "ExitCode", "DerivedExitCode", "Submit", "Start", "End", "Timelimit", "NodeList"),
    *("ReqTRES", "AllocTRES"),
)
_FAILURES = "BF,CA,DL,F,NF,OOM,PR,TO"  # A cancel may be someone else's.
_ENDS = f"{_FAILURES},CD,RQ,RS,RV"
# sacct splits names on commas and drops quotes, so an odd name is not worth the risk of a miss.
_PLAIN_NAME = re.compile(r"[\w.+=:@/-](?:[\w.+=:@/ -]{0,200}[\w.+=:@/-])?", re.ASCII)
_MOST_NAMES = 4 * BATCH
_LONG_HISTORY_TIMEOUT = 180.0  # sacct says nothing until it has every row, and 500,000 take it 20 s.


class Accounting:
    def __init__(self, runner: Runner, uid: int) -> None:
        self._runner = runner
        self._uid = uid
        self._fields: tuple[str, ...] = ()

    def history(
        self, since: float, until: float, failures_only: bool, names: Collection[str], with_live: bool = False
    ) -> list[Job]:
        states = (_FAILURES if failures_only else _ENDS) + (",PD,R" if with_live else "")
        which = [f"--state={states}", f"-Suts{int(since)}", f"-Euts{int(until)}"]
        is_long = until - since > (2 * 86400 if failures_only else 3600)
        timeout = _LONG_HISTORY_TIMEOUT if is_long else TIMEOUT
        if not names or len(names) > _MOST_NAMES or not all(map(_PLAIN_NAME.fullmatch, names)):
            return self._read(which, timeout)
        batches = map(",".join, in_batches(sorted(names), BATCH))
        return [job for batch in batches for job in self._read([*which, f"--name={batch}"], timeout)]

    def ran_between(self, since: float, until: float) -> list[Job]:
        return self._read(["--state=R", f"-Suts{int(since)}", f"-Euts{int(until)}"], _LONG_HISTORY_TIMEOUT)

    def look_up(self, numbers: Collection[int]) -> list[Job]:
        ids = [str(each) for each in sorted(numbers) if each > 0]
        jobs = (job for batch in in_batches(ids, BATCH) for job in self._read([f"--jobs={','.join(batch)}"], TIMEOUT))
        # A task can come twice: under its array's id in one batch, and its own in another.
        return list({(job.id, job.attempt, job.start): job for job in jobs}.values())

    def raw_record(self, job: Job) -> str:
        words = (*SACCT, f"--user={self._uid}", "-X", "-D", f"--jobs={job.raw_id}", f"--format={','.join(_SHOWN)}")
        rows = table(self._runner.stream(words, Extras(epoch_times=False)), len(_SHOWN), list, "sacct")
        own = (row for row in rows if job.task_id is None or row[0] == job.id or "[" in row[0])
        return "\n\n".join("\n".join(map("=".join, zip(_SHOWN, row, strict=True))) for row in own)

    def _read(self, which: list[str], timeout: float) -> list[Job]:
        if not self._fields:
            # Asking for a field that the release lacks is an error.
            release = read_release(self._runner)
            self._fields = _FIELDS + tuple(field for field, first in _LATER_FIELDS.items() if release >= first)
        words = (*SACCT, f"--user={self._uid}", "-X", "-D", f"--format={','.join(self._fields)}", *which)
        return table(self._runner.stream(words, Extras(timeout)), len(self._fields), _parse_job, "sacct")


def read_release(runner: Runner) -> tuple[int, ...]:
    found = re.search(r"^slurm\S* ([0-9]+)\.([0-9]+)", runner.text(("sacct", "-V")), re.M)
    release = tuple(map(int, found.groups())) if found else ()
    if found and release < (21, 8):
        raise SlurmUnavailable(f"Slurm {found[1]}.{found[2]} is too old: slurmtui needs 21.08 or later")
    return release


@lru_cache(maxsize=256)
def parse_state(field: str) -> tuple[str, int | None]:
    """Split `CANCELLED by 1001` into the state and the uid."""
    state, _, uid = field.partition(" by ")
    return state, number(uid)


# Jobs repeat array ids and times; one int for all saves a tenth of the memory.
_shared = lru_cache(maxsize=1024)(int)


def _moment(field: str) -> int | None:
    return _shared(field) or None if field.isdecimal() else None


def _parse_job(row: Sequence[str]) -> Job:
    (shown_id, raw, name, state, exit_code, derived, partition, account, qos, submit) = row[:10]
    (start, end, elapsed, limit, node_list, allocated, requested, work_dir, submit_line, *later) = row[10:]
    base = raw_id = int(raw)
    index = task_range = throttle = het_offset = None
    leader, _, tasks = shown_id.partition("_")
    if tasks.isdecimal():
        base, index = _shared(leader), _shared(tasks)
    elif tasks:
        tasks = tasks.strip("[]")
        base, index, throttle = int(leader), number(tasks.partition("%")[0]), parse_throttle(tasks)
        task_range = Indices.parse(tasks) if index is None else None
    elif "+" in leader:
        base, het_offset = map(int, leader.split("+"))
    state, cancelled_by = parse_state(state)
    node_list = word(node_list)
    return Job(
        base=base,
        raw_id=raw_id,
        submit=_shared(submit),
        name=same(name),
        state=state,
        task_id=index,
        task_range=task_range,
        throttle=throttle,
        het_offset=het_offset,
        start=_moment(start) if node_list else None,
        end=_moment(end),
        elapsed=_shared(elapsed),
        time_limit=duration(limit),
        exit=exit_of(exit_code, state if node_list or elapsed != "0" else ""),
        step_exit=exit_of(derived),
        cancelled_by=cancelled_by,
        node_list=node_list,
        failed_node=word(later[0]) if later else "",
        partition=word(partition),
        account=word(account),
        qos=word(qos),
        tres=tres(allocated if node_list else requested),
        requested=tres(requested),
        work_dir=same(work_dir),
        submit_line=same(submit_line),
        stdout=log_pattern(later[1], work_dir, bool(tasks)) if len(later) > 1 else None,
        stderr=word(later[2]) if len(later) > 2 else None,
        restarts=number(later[3]) if len(later) > 3 else None,
    )
