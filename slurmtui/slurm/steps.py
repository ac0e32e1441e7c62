"""sacct and sstat: a job's steps and what they used."""

from collections.abc import Sequence

from slurmtui.model.job import Job, Step
from slurmtui.slurm.accounting import BATCH, SACCT, parse_state
from slurmtui.slurm.fields import exit_of, in_batches, moment, number, seconds, size, table, word
from slurmtui.slurm.runner import Runner

_FIELDS = (
    "JobID",
    "JobName",
    "State",
    "ExitCode",
    "ElapsedRaw",
    "TotalCPU",
    "MaxRSS",
    "TRESUsageInTot",
    "NodeList",
    "Start",
    "End",
)


def read_steps(runner: Runner, uid: int, job_ids: Sequence[str]) -> list[Step]:
    steps = []
    for jobs in map(",".join, in_batches(job_ids, BATCH)):
        words = (*SACCT, f"--user={uid}", f"--jobs={jobs}", f"--format={','.join(_FIELDS)}")
        steps += table(runner.stream(words), len(_FIELDS), _parse_step, "sacct")
    return [step for step in steps if step.id]


def read_usage(runner: Runner, job: Job) -> list[Step]:
    # sstat takes only the raw id, and for the task whose raw id is the array's it may add other tasks.
    fields = "JobID,MaxRSS,TRESUsageInTot,Nodelist"
    words = ("sstat", "-a", "-n", "-P", "--noconvert", f"--jobs={job.raw_id}", "-o", fields)
    steps = []
    for row in (line.split("|") for line in runner.text(words).split("\n")):
        owner, _, step = row[0].partition(".")
        if len(row) == 4 and owner in (job.id, str(job.raw_id)):
            steps.append(_with_usage(Step(step, job.id, node_list=word(row[3])), row[1], row[2]))
    return steps


def _parse_step(row: Sequence[str]) -> Step:
    shown_id, name, state, exit_code, elapsed, cpu, max_rss, totals, node_list, start, end = row
    job_id, _, step_id = shown_id.partition(".")
    state = parse_state(state)[0]
    step = Step(step_id, job_id, name, state, exit_of(exit_code), number(elapsed), node_list=word(node_list))
    step = _with_usage(step, max_rss, totals)._replace(start=moment(start), end=moment(end))
    return step._replace(cpu_seconds=seconds(cpu) if state != "RUNNING" else None)


def _with_usage(step: Step, max_rss: str, totals: str) -> Step:
    used = {name: amount for name, _, amount in (pair.partition("=") for pair in totals.split(",")) if amount}
    return step._replace(
        max_rss=size(max_rss),
        total_rss=size(used.get("mem", "")),
        cpu_seconds=seconds(used.get("cpu", "")),
        gpu_percent=number(used.get("gres/gpuutil", "")),
        gpu_memory=size(used.get("gres/gpumem", "")),
    )
