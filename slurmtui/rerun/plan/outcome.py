"""The one check of a rerun as Slurm shows it: is there any difference that the user did not choose?"""

from collections.abc import Mapping
from typing import NamedTuple

from slurmtui.model.job import Job, Tres
from slurmtui.model.site import Limits, Partition
from slurmtui.model.units import slurm_size, slurm_time
from slurmtui.rerun.request.steps import Expected
from slurmtui.rows.pending import never_starts, why_waiting
from slurmtui.system.text import minutes, size

_WORDS = {"gpus": ("GPUs", "--gpus"), "cpus": ("CPUs", "--cpus or --options"), "memory": ("of memory", "--mem")}


class Difference(NamedTuple):
    text: str
    stops_it: bool = True  # Otherwise it follows from what the user chose, and is only told.


def differences(expected: Expected, job: Job) -> list[Difference]:
    found = [*_of_settings(expected, job), *_of_placing(expected, job)]
    tasks = job.queued.tasks if job.queued else None
    if expected.tasks and tasks and tasks != expected.tasks:
        found.append(Difference(f"it had {expected.tasks} tasks, and Slurm now gives it {tasks}"))
    if expected.sizes:
        # Another partition has other defaults.
        stops_it = "partition" not in expected.chosen
        for text, option in _of_size(expected, job):
            found.append(Difference(f"{text}; choose with {option}" if stops_it else text, stops_it))
    return found


def _of_settings(expected: Expected, job: Job) -> list[Difference]:
    found = []
    wanted, has = expected.time_limit, job.time_limit
    if wanted and "time" in expected.chosen and has != wanted:
        found.append(Difference(f"Slurm would not set a time limit of {minutes(wanted)}"))
    elif wanted and has and has != wanted and "," not in job.partition:  # With several, the default is still open.
        text = f"it ran with a limit of {minutes(wanted)}, and it now gets {minutes(has)}"
        stops_it = has < wanted and "partition" not in expected.chosen
        if stops_it:
            text += f"; choose with --time, as in --time {slurm_time(wanted)}"
        found.append(Difference(text, stops_it))
    if expected.min_memory and job.queued and job.queued.min_memory != expected.min_memory:
        found.append(Difference(f"Slurm would not set {size(expected.min_memory)} of memory"))
    return found


def _of_placing(expected: Expected, job: Job) -> list[Difference]:
    found = []
    if expected.account and job.account and expected.account != job.account:
        text = f"it ran under account {expected.account}, and it would now be charged to {job.account}"
        found.append(Difference(f"{text}; choose with --env SBATCH_ACCOUNT=NAME"))
    if other := other_partition(expected, job.partition):
        found.append(other)
    return found


def other_partition(expected: Expected, partition: str) -> Difference | None:
    given = set(partition.split(","))
    if not expected.partition or not given.isdisjoint(expected.partition.split(",")):
        return None
    if given <= set(expected.stated_partition.split(",")):  # So it was not the site that moved the first one.
        text = f"it ran in partition {expected.partition}, and it asks for {partition}"
        return Difference(f"{text}; choose with --partition")
    return Difference(f"Slurm put it in partition {partition}, not {expected.partition}", False)


def _of_size(expected: Expected, job: Job) -> list[tuple[str, str]]:
    """Each difference, with the option that settles it."""
    chosen, asked = set(expected.chosen), expected.sizes[0]
    if any(getattr(job.tres, name) < getattr(asked, name) for name in chosen & {"cpus", "gpus"}):
        return []  # The rest may shrink along with it.
    # More of one thing can bring more of another, and so can whole cores once the job has started.
    may_grow = bool(chosen & _WORDS.keys() or job.node_list)
    found = []
    for name, (words, option) in _WORDS.items():
        # For a job that takes whole nodes' memory, the figure is that of whichever node Slurm looked at.
        is_open = name in chosen or (name == "memory" and not (job.queued and job.queued.min_memory))
        if not is_open and not any(_matches(name, had, job.tres, may_grow) for had in expected.sizes):
            had, has = (getattr(each, name) for each in (asked, job.tres))
            amounts = (slurm_size(had), slurm_size(has)) if name == "memory" else (had, has)
            found.append((f"it ran with {amounts[0]} {words} in all, and it asks for {amounts[1]}", option))
    if "nodes" not in chosen and job.tres.nodes < min(each.nodes for each in expected.sizes):
        found.append((f"it ran on {asked.nodes} nodes, and it asks for {job.tres.nodes}", "--options"))
    return found


def _matches(name: str, before: Tres, now: Tres, may_grow: bool) -> bool:
    """A pin can change the count of nodes, and a request may be for each node or for all."""
    had, has = getattr(before, name), getattr(now, name)
    return bool(has == had or had * now.nodes == has * before.nodes or (may_grow and has > had))


def never_to_start(expected: Expected, job: Job) -> list[Difference]:
    """Unless the site enforces its limits at once, sbatch takes a job that is over them. Its reason then tells."""
    is_about_limits = job.queued and not job.queued.held and not job.queued.reason.startswith("Dependency")
    if expected.has_changes and is_about_limits and never_starts(job, uid=0):
        return [Difference(f"Slurm took it, but says: {why_waiting(job, {}, job.submit)}")]
    return []


def over_its_limits(job: Job, qos: Limits, partitions: Mapping[str, Partition]) -> list[Difference]:
    """In the QOS and partitions that the site has now given it. Not even --test-only finds these."""
    found, time = [], job.time_limit or 0
    if qos.time and time > qos.time:
        found.append(f"QOS {job.qos} allows {minutes(qos.time)} at most")
    for most, has in ((qos.memory, job.tres.memory), (qos.memory_per_node, job.memory_per_node)):
        if most and has > most:
            found.append(f"QOS {job.qos} allows {size(most)} of memory at most")
    allowed = [partitions[name].time_limit if name in partitions else None for name in job.partition.split(",")]
    if not qos.lifts_partition_time and all(most and time > most for most in allowed):
        found.append(f"it is over the time limit of partition {job.partition}")
    return [Difference(f"{text}, so it would never start") for text in found]
