"""How what a job asks for compares with what it had. The rerun asks as the user did, and the site decides again."""

from collections import defaultdict
from collections.abc import Callable, Sequence

from slurmtui.model.job import Job
from slurmtui.model.units import MEGABYTE, megabytes, parse_duration, parse_size, rounded_limit, slurm_size, slurm_time
from slurmtui.rerun.plan.plan import Order
from slurmtui.rerun.plan.remarks import Remarks
from slurmtui.rerun.plan.task_count import stated_tasks
from slurmtui.rerun.request.facts import Choices, Facts, Source
from slurmtui.rerun.request.lineage import Lineage
from slurmtui.rerun.request.own_edits import edited_to
from slurmtui.rerun.request.steps import Expected
from slurmtui.sbatch.options import Option, value_of
from slurmtui.sbatch.script import directives
from slurmtui.system.errors import BadInput
from slurmtui.system.text import minutes, size
from slurmtui.work.record import Work

OTHER_MEMORY = ("mem-per-cpu", "mem-per-gpu")
GPU_OPTIONS = ("gres", "gpus", "gpus-per-node", "gpus-per-task")


def asking_alike(source: Source, jobs: Sequence[Job], facts: Facts) -> list[Source]:
    """Part tasks into those that one sbatch call can serve. The first job of each part speaks for it."""
    lineage = Lineage(facts.picture)
    varying_time = value_of(source.work.all_options, "time-min")
    # What accounting does not know yet of one task is taken to be as for the others.
    best_known = sorted(jobs, key=lambda job: (job.requested is None, job.start is None))
    usual = best_known[0]
    parts = defaultdict(list)
    for job in best_known:
        requeued = lineage.set_by_requeues(job)
        request = (
            job.account,
            len(job.nodes or usual.nodes),
            None if varying_time else job.time_limit or usual.time_limit,
            job.requested or usual.requested,
            requeued.get("MinMemoryNode"),
            requeued.get("Partition"),
            edited_to(source.edits, source.row, job)[1:] if source.edits else None,
        )
        parts[request].append(job)
    return [source._replace(jobs=tuple(part)) for part in parts.values()]


def with_earlier_choices(source: Source, script: bytes, choices: Choices, facts: Facts) -> Choices:
    """What the user changed for a requeue, or while it waited, holds unless they have edited that option since."""
    job = source.jobs[0]
    fields, edit = Lineage(facts.picture).set_by_requeues(job), edited_to(source.edits, source.row, job)
    time = edit.time or int(parse_duration(fields.get("TimeLimit", "0")))
    memory = edit.memory or int(fields.get("MinMemoryNode", "0"))
    partition = edit.partition or fields.get("Partition")
    edited = _edited_options(source.work, script, choices)
    if time and not choices.time and "time" not in edited:
        choices = choices._replace(time=time)
    if memory and not choices.memory and edited.isdisjoint({"mem", *OTHER_MEMORY}):
        choices = choices._replace(memory=memory * MEGABYTE)
    if partition and not choices.partition and "partition" not in edited:
        choices = choices._replace(partition=partition)
    if edit.qos and "qos" not in edited:
        choices = choices._replace(qos=edit.qos)
    if edit.cpus and not choices.cpus and "cpus-per-task" not in edited:
        choices = choices._replace(cpus=edit.cpus)
    if choices.gpus is None and edited.isdisjoint(GPU_OPTIONS):
        choices = choices._replace(gpus=edit.gpus)
    return choices


def chosen_values(choices: Choices) -> Expected:
    """The user's own changes, as Slurm will show them."""
    values = {name: getattr(choices, name) for name in ("time", "memory", "cpus", "gpus", "partition")}
    return Expected(
        time_limit=rounded_limit(choices.time) if choices.time else None,
        min_memory=megabytes(choices.memory) * MEGABYTE if choices.memory else None,
        partition=choices.partition or "",
        chosen=[name for name, value in values.items() if value is not None],
    )


def expected_of_requeue(source: Source, jobs: Sequence[Job], choices: Choices) -> Expected:
    """Its record stays, so only an update can change it. That counts its tasks anew."""
    tasks = stated_tasks(source.work.all_options)[0] if "options" not in source.work.doubts else 0
    was_so = all(job.queued and job.queued.tasks == tasks for job in jobs)
    return chosen_values(choices)._replace(tasks=tasks if was_so else None)


def expected_of_submission(source: Source, script: bytes, choices: Choices, facts: Facts, say: Remarks) -> Expected:
    """An edit with scontrol, a lost SBATCH_ variable or a site's new default would all make it differ."""
    job, lineage = source.row.last_started(source.jobs[0]), Lineage(facts.picture)
    expected, stated = chosen_values(choices), source.work.all_options
    edited = _edited_options(source.work, script, choices)
    if "account" not in edited and "SBATCH_ACCOUNT" not in choices.variables:
        expected = expected._replace(account=job.account)
    if edited or any(name.startswith("SBATCH_") for name in choices.variables):
        return expected  # Nearly any option can bring other defaults with it.

    # To name the partition that it ran in brings no other defaults.
    chosen = [name for name in expected.chosen if name != "partition" or choices.partition != job.partition]
    if not choices.time and not value_of(stated, "time-min") and _is_time_as_stated(job, stated, say):
        expected = expected._replace(time_limit=job.time_limit)
    if not choices.memory and not _is_memory_as_stated(job, stated, say):
        chosen.append("memory")
    if lineage.is_rerun(job):  # Its pin has fixed the count that accounting shows.
        chosen.append("nodes")
    partition = value_of(stated, "partition") or ""
    if partition and not choices.partition and not set(job.partition.split(",")) & set(partition.split(",")):
        expected = expected._replace(partition=job.partition, stated_partition=partition)
    return expected._replace(sizes=lineage.sizes(job) if job.requested else (), chosen=chosen)


def asked_for(order: Order) -> tuple[int | None, int, str]:
    """Its time, memory for each node and partition: as its options state them, or else as the job had them."""
    job = order.jobs[0]
    stated = order.submit.record.all_options if order.submit else []
    time = _parsed(parse_duration, stated, "time")
    memory = _parsed(parse_size, stated, "mem") or job.memory_per_node
    return rounded_limit(time) if time else job.time_limit, int(memory), value_of(stated, "partition") or job.partition


def _is_time_as_stated(job: Job, stated: Sequence[Option], say: Remarks) -> bool:
    asked = _parsed(parse_duration, stated, "time")
    if not asked or not job.time_limit or rounded_limit(asked) == job.time_limit:
        return True
    both = f"It had a limit of {minutes(job.time_limit)}, and it asks for {minutes(asked)}"
    say.ask("differs", f"{both}. Give --time {slurm_time(job.time_limit)} to keep what it had.")
    return False


def _is_memory_as_stated(job: Job, stated: Sequence[Option], say: Remarks) -> bool:
    asked = _parsed(parse_size, stated, "mem")
    if not asked or not job.requested or any(option.name in OTHER_MEMORY for option in stated):
        return True
    if asked in (job.requested.memory // max(1, job.requested.nodes), job.memory_per_node):
        return True
    both = f"It had {size(job.memory_per_node)} of memory, and it asks for {size(int(asked))}"
    say.ask("differs", f"{both}. Give --mem {slurm_size(job.memory_per_node)} to keep what it had.")
    return False


def _edited_options(work: Work, script: bytes, choices: Choices) -> set[str]:
    """The names of those that the user has changed, in the script or on the command line."""
    before = {*directives(work.ran or script), *work.options}
    now = {*directives(script), *(work.options if choices.options is None else choices.options)}
    names = {option.name for option in before ^ now}
    if work.ran is None and work.edited:  # What it said before is not known.
        names |= {"script", *(option.name for option in directives(script))}
    return names


def _parsed(parse: Callable[[str], float], options: Sequence[Option], name: str) -> float | None:
    try:
        return parse(value_of(options, name) or "")
    except BadInput:  # Absent, or a word such as UNLIMITED.
        return None
