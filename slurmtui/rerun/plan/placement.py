"""Where a rerun goes, and what stands in the way on those nodes."""

import re
from collections.abc import Mapping, Sequence

from slurmtui.model import hostlist
from slurmtui.model.job import Job
from slurmtui.rerun.plan.new_work import edited_options
from slurmtui.rerun.plan.plan import NodeChoice
from slurmtui.rerun.plan.remarks import Remarks
from slurmtui.rerun.plan.task_count import stated_tasks
from slurmtui.rerun.request.facts import Choices, Facts, Source
from slurmtui.rerun.request.lineage import Lineage
from slurmtui.rows.picture import Picture
from slurmtui.sbatch.options import Option, value_of
from slurmtui.system.text import time_or_day


def asked_for_nodes(source: Source) -> bool:
    if any(option.name in ("nodelist", "nodefile") for option in source.work.all_options):
        return True
    if "options" not in source.work.doubts:
        return False
    return any(job.queued and job.queued.required_nodes and not job.restarts for job in source.jobs)


def place(source: Source, jobs: Sequence[Job], choices: Choices, facts: Facts, say: Remarks) -> dict[Job, NodeChoice]:
    picture = facts.picture
    edited = edited_options(source.work, choices)
    if choices.nodes == "same":
        _check_edit(edited, jobs, say)
        _check_size(source, jobs, choices, picture, say)
    named = value_of(edited, "partition")
    if not choices.partition and named and any(job.partition not in named.split(",") for job in jobs):
        choices = choices._replace(partition=named)
    if choices.nodes != "same":
        _warn_about_moving(source, say)
    if choices.nodes == "any":
        # Nodes that an edit has just asked for are the user's choice too.
        before, now = (value_of(each, "nodelist") for each in (source.work.all_options, edited))
        return {} if now and now != before else dict.fromkeys(jobs, NodeChoice())
    if choices.nodes == "other":
        return _other_nodes(source, jobs, edited, choices, picture, say)
    return _same_nodes(source, jobs, choices, facts, say)


def _warn_about_moving(source: Source, say: Remarks) -> None:
    if source.launcher and source.launcher.fixed_nodes:
        say.ask("again", source.launcher.fixed_nodes)
    if asked_for_nodes(source):
        say.note("The nodes that it first asked for by name no longer apply.")


def _same_nodes(
    source: Source, jobs: Sequence[Job], choices: Choices, facts: Facts, say: Remarks
) -> dict[Job, NodeChoice]:
    if any(not job.node_list for job in jobs):
        say.note("What never started has no nodes to go back to, and runs wherever it asked to.")
    for name in sorted({node for job in jobs for node in job.nodes}):
        _check_node(name, choices.partition or "", facts.picture, say)
    _check_reservations(source, jobs, choices, facts, say)
    return {job: NodeChoice(job.node_list) for job in jobs if job.node_list}


def _other_nodes(
    source: Source, jobs: Sequence[Job], edited: Sequence[Option], choices: Choices, picture: Picture, say: Remarks
) -> dict[Job, NodeChoice]:
    suspect, lineage = set(picture.suspects), Lineage(picture)
    places = {job: NodeChoice(avoided=hostlist.compress(lineage.failed_on(job) | suspect)) for job in jobs}
    excluded = value_of(source.work.all_options, "exclude") or ""
    one_job_for_each = {choice: job for job, choice in places.items()}
    for choice, job in one_job_for_each.items():
        avoided = hostlist.expand(choice.avoided + ("" if "/" in excluded else f",{excluded}"))  # Not a file's name.
        partitions, count = _room_needed(job, edited or source.work.all_options, choices)
        _check_room(partitions, count, set(avoided), picture, say)
    return places


def _check_size(source: Source, jobs: Sequence[Job], choices: Choices, picture: Picture, say: Remarks) -> None:
    """Slurm accepts more CPUs than the pinned nodes have, and the job then waits for ever."""
    if not choices.cpus:
        return
    tasks, on_a_node = stated_tasks(source.work.all_options)
    nodes = picture.snapshot.nodes
    for job in jobs:
        wanted = (tasks or (on_a_node or 1) * len(job.nodes)) * choices.cpus
        if job.nodes and nodes.keys() >= set(job.nodes) and wanted > sum(nodes[name].total.cpus for name in job.nodes):
            say.block(f"{wanted} CPUs do not fit on {job.node_list}. Choose any nodes.")


def _check_edit(edited: Sequence[Option], jobs: Sequence[Job], say: Remarks) -> None:
    """The pin overrides whatever an edit says about nodes."""
    counts = re.fullmatch(r"([0-9]{1,9})(?:-([0-9]{1,9}))?", value_of(edited, "nodes") or "")
    lists = (value_of(edited, name) or "" for name in ("nodelist", "exclude"))
    required, excluded = (set() if "/" in text else set(hostlist.expand(text)) for text in lists)
    for nodes in {job.nodes for job in jobs if job.node_list}:
        clashes = {
            "nodes": counts and not int(counts[1]) <= len(nodes) <= int(counts[2] or counts[1]),
            "nodelist": required and not (required <= set(nodes) or required >= set(nodes)),
            "exclude": not excluded.isdisjoint(nodes),
        }
        for name in filter(clashes.get, clashes):
            say.block(
                f"It now has --{name}={value_of(edited, name)}, which its old nodes do not fit. Choose any nodes."
            )


def _check_node(name: str, partition: str, picture: Picture, say: Remarks) -> None:
    snapshot = picture.snapshot
    node = snapshot.nodes.get(name)
    if name in picture.suspects:
        say.ask("node", f"{name} looks at fault: {picture.suspects[name]}.")
    if snapshot.node_table.error or not snapshot.nodes:
        say.note(f"The nodes' states are not known ({snapshot.node_table.error or 'the site hides them'}).")
    elif node is None:
        say.note(f"sinfo does not list {name}: it is powered down, or no longer in the cluster.")
    elif partition and not node.is_in(partition):
        say.block(f"{name} is not in partition {partition}. Choose any or other nodes, with --nodes.")
    elif not node.in_service:
        reason = f' ("{node.reason}")' if node.reason else ""
        say.ask("node", f"{name} is {node.state}{reason}: the rerun waits until it is back.")


def _check_reservations(source: Source, jobs: Sequence[Job], choices: Choices, facts: Facts, say: Remarks) -> None:
    own = (value_of(source.work.all_options, "reservation") or "").split(",")
    pinned = {node for job in jobs for node in job.nodes}
    would_end = facts.now + (choices.time or max((job.time_limit or 0 for job in jobs), default=0))
    for reservation in facts.reservations:
        taken = pinned.intersection(hostlist.expand(reservation.node_list))
        if taken and reservation.name not in own and reservation.start <= would_end and facts.now < reservation.end:
            until = f"until {time_or_day(reservation.end, facts.now)}"
            say.ask(
                "node",
                f"{hostlist.compress(taken)} is reserved ({reservation.name}) {until}: the rerun waits for that.",
            )


def _room_needed(job: Job, stated: Sequence[Option], choices: Choices) -> tuple[str, int]:
    """The partitions that it may go to and the fewest nodes that will do, which are not just those that it got."""
    partitions = value_of(stated, "partition") or ""
    counts = re.fullmatch("([0-9]{1,9})-[0-9]+", value_of(stated, "nodes") or "")
    return (
        choices.partition or (partitions if job.partition in partitions.split(",") else job.partition),
        int(counts[1]) if counts and not job.restarts else len(job.nodes),
    )


def _check_room(partition: str, count: int, avoided: set[str], picture: Picture, say: Remarks) -> None:
    members = [node for node in picture.snapshot.nodes.values() if node.is_in(partition)]
    left = [node for node in members if node.name not in avoided]
    if members and len(left) < max(1, count):
        say.block(f"Partition {partition} has too few nodes besides {hostlist.compress(avoided)}.")
    elif members and sum(node.in_service for node in left) < max(1, count):
        say.ask("node", f"Too few of the other nodes in {partition} are in service: the rerun waits for them.")


def describe_places(places: Mapping[Job, NodeChoice], picture: Picture) -> str:
    """A node is busy if the job that is pinned to it does not fit there now."""
    pinned = {node for each in places.values() for node in hostlist.expand(each.required)}
    avoided = {each.avoided for each in places.values()}
    if any(avoided):
        return f"on any node but {avoided.pop()}" if len(avoided) == 1 else "on other nodes than they failed on"
    if not pinned:
        return "on any nodes"
    busy = set()
    for required, tres in {(each.required, job.tres) for job, each in places.items()}:
        for name in hostlist.expand(required):
            node = picture.snapshot.nodes.get(name)
            if node and node.in_service and not node.has_room_for(tres):
                busy.add(name)
    remark = " (busy)" if busy == pinned else f" ({len(busy)} busy)"
    return f"on {hostlist.compress(pinned)}{remark if busy else ''}"
