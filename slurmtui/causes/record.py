"""What Slurm's record alone says about how a job ended."""

import re
from collections.abc import Sequence
from functools import lru_cache

from slurmtui.causes.finding import Finding
from slurmtui.model.job import Exit, Job, Step
from slurmtui.system.text import clean

# States that are a cause in themselves. No log overrules them.
VERDICTS = {
    "TIMEOUT": Finding("time-limit", "time limit"),
    "DEADLINE": Finding("time-limit", "deadline passed"),
    "OUT_OF_MEMORY": Finding("host-oom", "out of memory"),
    "NODE_FAIL": Finding("node-failure", "node failure"),
    "BOOT_FAIL": Finding("node-failure", "node did not boot"),
    "PREEMPTED": Finding("preempted", "preempted"),
    "CANCELLED": Finding("cancelled", "cancelled"),
}
# Linux's numbers, since it is the compute node's signal that is meant.
CRASHES = {
    4: "illegal instruction",
    6: "aborted",
    7: "bus error",
    8: "floating point exception",
    11: "segmentation fault",
}
_SIGNALS = {1: "HUP", 2: "INT", 3: "QUIT", 9: "KILL", 10: "USR1", 12: "USR2", 13: "PIPE", 14: "ALRM", 15: "TERM"}
_LOG_NOT_OPENED = 53  # Not a signal: the low bits of the error number that slurmd gives.
_OUT_OF_MEMORY = 125  # Likewise.
_RERUNS_MARKER = r" --begin=now\+[0-9]{4,8} --begin="


def from_record(job: Job, steps: Sequence[Step] = ()) -> Finding:
    """With nothing to go on, the cause is `none` and the summary says how the job exited."""
    if job.is_launch:
        return Finding("launch", f"launcher failed: {job.exit}" if job.exit.bad else "launcher submitted nothing")
    if job.state in VERDICTS:
        return _verdict(job)
    if job.failed_node:
        return VERDICTS["NODE_FAIL"]._replace(node=clean(job.failed_node))
    if is_refused_rerun(job):
        return Finding("launch", "a rerun that sbatch refused")
    if job.state == "FAILED" and not (job.node_list or job.start or job.elapsed or job.exit.bad):
        return Finding("launch", "never started: its request could not be met")
    return _from_exits(job, [step for step in steps if step.id != "extern"])


def was_refused(job: Job) -> bool:
    """Slurm may keep a record even of a job that sbatch refused."""
    return job.state == "FAILED" and not job.node_list and job.end is not None and job.end <= job.submit + 1


def is_refused_rerun(job: Job) -> bool:
    """It needs no flag: the user has been told, and the first failure keeps its own."""
    return was_refused(job) and bool(re.search(_RERUNS_MARKER, job.submit_line))


def _from_exits(job: Job, steps: Sequence[Step]) -> Finding:
    """From how the job and its steps exited."""
    if starved := next((step for step in steps if step.state == "OUT_OF_MEMORY"), None):
        return Finding("host-oom", "out of memory" if job.state == "FAILED" else f"{_named(starved)}: out of memory")
    failed = [step for step in steps if step.exit.bad and step.id != "batch"]
    if job.state == "FAILED":
        return _failure(job.exit, failed[-1].exit if failed else _own_step_exit(job))
    if failed:
        found = _from_exit(failed[0].exit)
        return found._replace(summary=f"{_named(failed[0])}: {found.summary}")
    if job.step_exit.bad:
        found = _from_exit(job.step_exit)
        return found._replace(summary=f"a step: {found.summary}")
    return Finding("none", clean(job.state.lower().replace("_", " ")))


def _own_step_exit(job: Job) -> Exit:
    """After a requeue it may be an earlier attempt's, unless the job's own status repeats it."""
    is_repeated = (job.exit.code or 0) % 128 == job.step_exit.signal
    return job.step_exit if is_repeated or not job.restarts else Exit()


def _verdict(job: Job) -> Finding:
    found = VERDICTS[job.state]
    if found.cause == "node-failure":
        only_node = job.nodes[0] if len(job.nodes) == 1 else ""
        return found._replace(node=clean(job.failed_node or only_node))
    if found.cause == "cancelled" and job.cancelled_by is not None:
        return found._replace(summary=f"cancelled by uid {job.cancelled_by}")
    return found


@lru_cache(maxsize=256)
def _failure(own: Exit, step: Exit) -> Finding:
    if own.signal == _LOG_NOT_OPENED:
        return Finding("launch", "its log could not be opened")
    # srun exits with 128 plus its task's signal, and only the step's record tells that from a plain exit.
    for ending in (own, step):
        if (found := _from_exit(ending)).cause != "none":
            return found
    return _from_exit(own)


def _from_exit(ending: Exit) -> Finding:
    if ending.signal in CRASHES:
        return Finding("crash", CRASHES[ending.signal])
    if ending.signal == _OUT_OF_MEMORY:
        return VERDICTS["OUT_OF_MEMORY"]
    if ending.signal:
        name = f" (SIG{_SIGNALS[ending.signal]})" if ending.signal in _SIGNALS else ""
        return Finding("none", f"killed by signal {ending.signal}{name}")
    return Finding("none", f"exit {ending.code}" if ending.code else "failed")


def _named(step: Step) -> str:
    return clean(f"step {step.id} ({step.name[:30]})" if step.name and step.name != step.id else f"step {step.id}")
