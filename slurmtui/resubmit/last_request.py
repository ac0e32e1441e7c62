"""What a job last asked for. An edit or a requeue changes that, task by task, and leaves the submit line as it was."""

from collections import defaultdict
from collections.abc import Callable, Sequence

from slurmtui.errors import BadInput
from slurmtui.model import Job
from slurmtui.resubmit.plan import Choices, Facts, Source
from slurmtui.resubmit.remarks import Remarks
from slurmtui.resubmit.request import Request
from slurmtui.sbatch.options import Option, value_of
from slurmtui.sbatch.script import directives
from slurmtui.units import parse_duration, parse_size, slurm_size, slurm_time, whole_minutes

OTHER_MEMORY = ("mem-per-cpu", "mem-per-gpu")
_NEEDING_NODES = ("ntasks", "gpus", "nodelist", "nodefile")
_OPTION_OF = {"partition": "partition", "account": "account", "qos": "qos", "time_limit": "time"}


def asking_alike(source: Source, jobs: Sequence[Job], facts: Facts) -> list[Source]:
    """Part tasks into those that one sbatch call can serve. The first job of each part speaks for it."""
    partitions = set((value_of(source.request.all_options, "partition") or "").split(","))
    varying_time = value_of(source.request.all_options, "time-min")
    # What accounting does not know yet of one task is taken to be as for the others.
    best_known = sorted(jobs, key=lambda job: (job.requested is None, job.start is None))
    usual = best_known[0]
    parts = defaultdict(list)
    for job in best_known:
        request = (
            "" if partitions.issuperset(job.partition.split(",")) else job.partition,
            job.account,
            job.qos,
            len(job.nodes or usual.nodes),
            None if varying_time else job.time_limit or usual.time_limit,
            job.requested or usual.requested,
            _set_by_requeues(source, job, facts).get("MinMemoryNode"),
        )
        parts[request].append(job)
    return [source._replace(jobs=tuple(part)) for part in parts.values()]


def changed_since(source: Source, script: bytes, choices: Choices, facts: Facts, say: Remarks) -> dict[str, str]:
    """The options that must be given anew for the rerun to ask for what the job last did."""
    job, stated = source.jobs[0], source.request.all_options
    requeued = _set_by_requeues(source, job, facts)
    changes = {}
    time = _parsed(parse_duration, stated, "time")
    if job.time_limit and ("TimeLimit" in requeued or (time and 60 * whole_minutes(time) != job.time_limit)):
        changes["time"] = slurm_time(job.time_limit)
    for_a_node = None if any(each.name in OTHER_MEMORY for each in stated) else _parsed(parse_size, stated, "mem")
    if job.requested and job.requested.memory:
        edited = for_a_node and not could_be(job.requested.memory, for_a_node, job.requested.nodes)
    else:
        edited = for_a_node and job.queued and job.queued.min_memory not in (None, for_a_node)
    if (edited or "MinMemoryNode" in requeued) and (memory := _memory_for_a_node(job)):
        changes["mem"] = slurm_size(memory)
    count = value_of(stated, "nodes") or ("" if any(each.name in _NEEDING_NODES for each in stated) else "1")
    if count.isdecimal() and len(job.nodes) > int(count):
        changes["nodes"] = str(len(job.nodes))
    # A site may route jobs to a partition that cannot be asked for, so it is named only where that is needed.
    partition = value_of(stated, "partition")
    if "Partition" in requeued or not _holds_nodes(partition, job, facts):
        changes["partition"] = job.partition
    elif partition and not set(job.partition.split(",")) <= set(partition.split(",")) and not choices.partition:
        say.note(f"It last ran in partition {job.partition}, so the held job is moved there.")
    on_purpose = _changed_on_purpose(source.request, script, choices)
    return {name: value for name, value in changes.items() if name not in on_purpose}


def expected(source: Source, script: bytes, choices: Choices) -> dict[str, object]:
    """What the held job must read back as. Edits, SBATCH_* variables and a site's defaults all hide from sbatch."""
    request, job = source.request, source.jobs[0]
    on_purpose = _changed_on_purpose(request, script, choices)
    if not on_purpose.isdisjoint({"partition", "qos"}):  # Each brings defaults of its own.
        return {}
    had: dict[str, object] = {
        field: getattr(job, field)
        for field, name in _OPTION_OF.items()
        if getattr(job, field) and name not in on_purpose
    }
    if job.requested and on_purpose <= {"time", "mem", "cpus-per-task"}:
        resized = {"cpus": "cpus-per-task" in on_purpose, "gpus": choices.gpus is not None}
        had["chosen"] = [name for name in resized if resized[name]]
        had["requested"] = list(job.requested)
        had["memory_for_a_node"] = None if "mem" in on_purpose else _memory_for_a_node(job)
    return had


def could_be(total: int, for_a_node: float, nodes: int) -> bool:
    """A pin can raise the count of nodes, and accounting then keeps the totals that fewer nodes had."""
    return any(total == round(for_a_node * count) for count in range(1, max(1, nodes) + 1))


def _memory_for_a_node(job: Job) -> int:
    return job.requested.memory if job.requested and job.requested.nodes == 1 else job.memory_per_node


def _changed_on_purpose(request: Request, script: bytes, choices: Choices) -> set[str]:
    before = {*directives(request.ran or script), *request.options}
    now = {*directives(script), *(request.options if choices.options is None else choices.options)}
    names = {option.name for option in before ^ now}
    if request.ran is None and request.edited:  # What it said before is not known.
        names |= {"script", *(option.name for option in directives(script))}
    chosen = {
        "time": choices.time or value_of(request.all_options, "time-min"),
        "mem": choices.memory or not names.isdisjoint(OTHER_MEMORY),
        "cpus-per-task": choices.cpus,
        "partition": choices.partition,
    }
    return names | {name for name, value in chosen.items() if value}


def _set_by_requeues(source: Source, job: Job, facts: Facts) -> dict[str, str]:
    reruns = filter(None, map(facts.picture.notes.rerun_of, source.row.attempts(job)[:-1]))
    return {name: value for rerun in reruns for name, value in rerun.steps.get("fields", {}).items()}


def _parsed(parse: Callable[[str], float], options: Sequence[Option], name: str) -> float | None:
    try:
        return parse(value_of(options, name) or "")
    except BadInput:  # Absent, or a word such as UNLIMITED.
        return None


def _holds_nodes(partition: str | None, job: Job, facts: Facts) -> bool:
    """Whether sbatch would accept the job's nodes in the partition that it names, or else in the default one."""
    partition = partition or next((name for name, each in facts.partitions.items() if each.default), job.partition)
    nodes = facts.picture.snapshot.nodes
    return all(nodes[name].is_in(partition) for name in job.nodes if name in nodes)
