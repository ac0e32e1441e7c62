"""The requeue route: the controller runs its own copy of the job again, under the same id."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from slurmtui.logs.patterns import has_id, tagged
from slurmtui.model.job import Job
from slurmtui.model.units import megabytes, slurm_time
from slurmtui.rerun.plan.last_request import expected_of_requeue
from slurmtui.rerun.plan.plan import START_SOON, NodeChoice, Order
from slurmtui.rerun.plan.remarks import Remarks
from slurmtui.rerun.plan.task_count import has_fixed_count, is_spoilt_by_edits, keeping_tasks
from slurmtui.rerun.request.facts import Choices, Facts, Source
from slurmtui.rerun.request.refused_edits import would_be_refused
from slurmtui.sbatch.options import value_of


def can_requeue(job: Job) -> bool:
    # Tasks that never started share one record, and requeueing one revives them all.
    started = job.in_queue and job.task_range is None and (job.start is not None or bool(job.restarts))
    return bool(started and job.queued and job.queued.requeueable and not job.queued.deadline)


def requeue_can_give(source: Source, choices: Choices, facts: Facts) -> bool:
    work = source.work
    with_count = choices.nodes == "same" and _needs_count(source, source.jobs)
    if facts.copying or would_be_refused(facts.refused_edits, source.jobs[0].name, with_count):
        return False
    return (
        (choices.script == "original" or not work.edited)
        and not choices.wrap
        and choices.options in (None, work.options)
        and choices.arguments in (None, work.arguments)
        and choices.cpus is None
        and choices.gpus is None
        and not choices.variables
        and not choices.parameters
        and not is_spoilt_by_edits(work.all_options)
        # That one stays in the job's environment, where srun would find two kinds of memory and refuse.
        and not (choices.memory and value_of(work.all_options, "mem-per-gpu"))
    )


def _needs_count(source: Source, jobs: Sequence[Job]) -> bool:
    options = source.work.all_options
    counts = {len(job.nodes) for job in jobs}
    return "options" in source.work.doubts or not all(has_fixed_count(options, count) for count in counts)


def requeue_orders(
    source: Source, jobs: Sequence[Job], places: Mapping[Job, NodeChoice], choices: Choices, facts: Facts, say: Remarks
) -> list[Order]:
    fields = START_SOON | keeping_tasks(source.work.all_options, jobs, say)
    if choices.time:
        fields["TimeLimit"] = slurm_time(choices.time)
    if choices.memory:
        fields["MinMemoryNode"] = str(megabytes(choices.memory))
    if choices.partition:
        fields["Partition"] = choices.partition
    expected, with_count = expected_of_requeue(source, jobs, choices), _needs_count(source, jobs)

    by_logs = defaultdict(list)
    for job in jobs:
        by_logs[source.log_patterns[job.attempt], job.restarts or 0].append(job)
    log = "" if source.missing_folder else " The failed attempt's log is kept."
    say.note(f"Requeued: the same id, script, arguments and environment.{log}")
    orders = []
    for (patterns, restarts), alike in by_logs.items():
        names, reused = _log_names(source, *patterns, f"try{restarts + 2}", facts.can_rename_stderr)
        orders.append(Order(source, tuple(alike), places, None, fields | names, expected, reused, with_count))
    return orders


def _log_names(
    source: Source, stdout: str, stderr: str, attempt: str, can_rename_stderr: bool
) -> tuple[dict[str, str], frozenset[str]]:
    """A requeue empties the log. Return the new names, and the logs that keep theirs and so must be kept aside."""
    work = source.work
    if source.launcher and source.launcher.keeps_log_names:
        return {}, frozenset({"stdout", "stderr"})
    # With `-o x -e x` Slurm shows one log, but stderr does not follow stdout to a new name.
    named = value_of(work.all_options, "error")
    if not stderr and (named or "options" in work.doubts):
        if not can_rename_stderr:
            return {}, frozenset({"stdout"})
        stderr = stdout
    names = {
        field: tagged(pattern, attempt if has_id(pattern) else f"%A.{attempt}")
        for field, pattern in (("StdOut", stdout), ("StdErr", stderr))
        if pattern and not pattern.startswith("/dev/")
    }
    if not can_rename_stderr and "StdErr" in names:
        del names["StdErr"]
        return names, frozenset({"stderr"})
    return names, frozenset()
