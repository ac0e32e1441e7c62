"""Why a pending job waits, in plain words, and whether it can ever start."""

import re
from collections.abc import Mapping, Sequence

from slurmtui.model import hostlist
from slurmtui.model.dependency import parse_dependency
from slurmtui.model.job import Job
from slurmtui.model.site import Node, out_of_service
from slurmtui.system.text import listed, time_or_day

_NEVER = {
    "PartitionTimeLimit": "its time is over the partition's limit",
    "PartitionNodeLimit": "its node count is outside the partition's limits",
    "PartitionConfig": "it asks for more than the partition has",
    "BadConstraints": "no node fits what it asks for",
    "InvalidAccount": "its account is not valid",
    "InvalidQOS": "its QOS is not valid",
    "AccountNotAllowed": "the partition does not take its account",
    "QOSNotAllowed": "the partition does not take its QOS",
    "MaxMemPerLimit": "its memory is over the partition's limit",
}
_HELD_BY_SLURM = {
    "JobHeldAdmin": "held by an administrator",
    "launch failed requeued held": "held after it failed to launch",
    "user env retrieval failed requeued held": "held: its environment did not load",
    "JobHoldMaxRequeue": "held after too many requeues",
}
_WAITS = {
    "": "waits its turn",
    "Priority": "behind other jobs",
    "Resources": "waits for free nodes",
    "BeginTime": "waits for its start time",
    "JobArrayTaskLimit": "waits for its own tasks",
    "PartitionDown": "its partition is down",
    "PartitionInactive": "its partition is inactive",
    "Reservation": "waits for its reservation",
    "Licenses": "waits for licences",
}
# A limit on one job, unlike one on a user or a group, does not ease as other jobs end.
_ONE_JOB_LIMIT = re.compile(r"(?:QOS|Assoc)(?:Max\w*Per(?:Job|Node)|Min)\w*")
_LIMIT = re.compile(r"(QOS|Assoc(?:iation)?)(?:Max|Grp|Min)?(\w*?)(?:Limit)?")


def never_starts(job: Job, uid: int) -> bool:
    if not (job.pending and job.queued):
        return False
    reason = job.queued.reason
    if reason == "JobHeldAdmin":
        return uid != 0  # Root's own holds read so.
    blocked = reason in _HELD_BY_SLURM or reason == "DependencyNeverSatisfied" or job.state == "SPECIAL_EXIT"
    # For a job in several partitions Slurm gives the reason of any one of them.
    return blocked or (bool(_misfit(job)) and ("," not in job.partition or reason.startswith("Invalid")))


def _misfit(job: Job) -> str:
    """What is wrong with the request itself, which no wait can mend."""
    assert job.queued
    reason = job.queued.reason
    if reason == "PartitionNodeLimit" and job.queued.required_nodes:
        return ""  # Slurm also says this of a pinned node that is drained.
    return f"outside {_limit_named(reason)}" if _ONE_JOB_LIMIT.fullmatch(reason) else _NEVER.get(reason, "")


def fix_for(job: Job) -> str:
    """What the owner of a job that can never start may do."""
    reason = job.queued.reason if job.queued else ""
    if job.queued and job.queued.cron_failure:
        return "read its log before the next run replaces it"
    if reason == "DependencyNeverSatisfied" and _is_needless(job):
        return "cancel it"
    if reason == "DependencyNeverSatisfied":
        return f"rerun {_awaited(job, 'failed') or 'what it waits for'}, or edit the dependency"
    if reason == "JobHeldAdmin":
        return "ask the site to release it"
    if reason in _HELD_BY_SLURM or job.state == "SPECIAL_EXIT":
        return "release it"
    if "Account" in reason:
        return "submit it under another account"
    limited_by = "QOS" if "QOS" in reason else "partition"
    if re.search("Time|Wall", reason):
        return f"edit its time, or its {limited_by}"
    return f"edit its {'memory' if 'Mem' in reason else 'request'}, or its {limited_by}"


def advice_while_waiting(job: Job, nodes: Mapping[str, Node]) -> str:
    """For a job that can start, though it may first need someone to act."""
    reason = job.queued.reason if job.queued else ""
    if job.held:
        return "It starts only once it is released."
    if reason in ("PartitionDown", "PartitionInactive"):
        return "It starts only once the site opens its partition. Edit it to choose another."
    if job.queued and out_of_service(hostlist.expand(job.queued.required_nodes), nodes):
        return "It starts only once its nodes are back. Unpin it to run elsewhere."
    return "Nothing needs doing while it waits."


def why_waiting(job: Job, nodes: Mapping[str, Node], now: float) -> str:
    if job.queued is None:
        return ""
    reason = job.queued.reason
    if job.queued.cron_failure:
        return f"its last scrontab run failed: {job.queued.cron_failure}"
    if reason == "DependencyNeverSatisfied":
        return f"never starts: {_broken_dependency(job)}"
    if misfit := _misfit(job):
        return f"{'never starts' if never_starts(job, uid=-1) else 'in one of its partitions'}: {misfit}"
    if reason in _HELD_BY_SLURM:
        return _HELD_BY_SLURM[reason]
    if job.queued.held:
        return "held"
    if reason == "Dependency":
        return f"waits for {_awaited(job, 'unfulfilled') or 'its namesake'}"
    return _why_not_scheduled(job, nodes, now)


def _broken_dependency(job: Job) -> str:
    failed = _awaited(job, "failed")
    return f"{failed} did not fail" if _is_needless(job) else f"needs {failed or 'a job that failed'}"


def _why_not_scheduled(job: Job, nodes: Mapping[str, Node], now: float) -> str:
    """For a job that is free to start."""
    assert job.queued
    reason = job.queued.reason
    pin_trouble, free_node = _pin_trouble(job, nodes)
    if _is_just_requeued(job) and not pin_trouble:
        return "about to start again"
    if reason == "JobArrayTaskLimit" and job.throttle:
        return f"throttled to {job.throttle:,} at a time"
    words = pin_trouble or _WAITS.get(reason) or _limit(reason)
    if out_of_service(hostlist.expand(job.queued.required_nodes), nodes):
        return words  # Its estimate would be only the earliest time that it may start.
    start = job.queued.estimated_start
    starts = f"starts ~{time_or_day(start, now)}" if start and now + 60 < start < now + 60 * 86400 else ""
    # A narrow row cuts off the end, so the time comes first unless there is a way round the wait.
    parts = (f"{free_node} is free (U unpins); {words}", starts) if free_node else (starts, words)
    return ", ".join(filter(None, parts))


def _is_just_requeued(job: Job) -> bool:
    return bool(job.restarts and job.queued and job.queued.reason in ("", "BeginTime"))


def _awaited(job: Job, status: str) -> str:
    return listed([term.id for term in parse_dependency(job.dependency).terms if term.status == status], 2)


def _is_needless(job: Job) -> bool:
    """It waits for a failure that did not come."""
    return {term.kind for term in parse_dependency(job.dependency).terms if term.status == "failed"} == {"afternotok"}


def _pin_trouble(job: Job, nodes: Mapping[str, Node]) -> tuple[str, str]:
    """How its pin keeps it waiting, and a node that is free for it instead. Either may be empty."""
    assert job.queued
    pinned = hostlist.expand(job.queued.required_nodes)
    if out := out_of_service(pinned, nodes):
        return f"pinned to {out[0].name}, {out[0].state}", ""
    waits_for_nodes = job.queued.reason.startswith(("Resources", "Priority", "ReqNodeNotAvail", "Nodes required"))
    if not pinned or not (waits_for_nodes or _is_just_requeued(job)):
        return "", ""
    if all(name in nodes and nodes[name].has_room_for(job.tres) for name in pinned):
        return "", ""
    free = _others_with_room(job, pinned, nodes)
    return f"pinned to {job.queued.required_nodes}, busy", free[0] if len(free) >= max(1, job.tres.nodes) else ""


def _others_with_room(job: Job, pinned: Sequence[str], nodes: Mapping[str, Node]) -> list[str]:
    """Those with the same kind of GPUs as the pinned ones, since the job may ask for that kind."""
    kinds = {kind for name in pinned if name in nodes for kind, _, _ in nodes[name].gpu_types}
    found = []
    for node in nodes.values():
        is_alike = not job.tres.gpus or any(kind in kinds for kind, _, _ in node.gpu_types)
        if is_alike and node.name not in pinned and node.is_in(job.partition) and node.has_room_for(job.tres):
            found.append(node.name)
            if len(found) >= job.tres.nodes:
                break
    return found


def _limit(reason: str) -> str:
    if reason.startswith(("ReqNodeNotAvail", "Nodes required")):
        return "its nodes are reserved" if "eserved for maintenance" in reason else "its nodes are not available"
    return f"at {_limit_named(reason)}" if _LIMIT.fullmatch(reason) else reason


def _limit_named(reason: str) -> str:
    found = _LIMIT.fullmatch(reason)
    assert found
    what = re.sub(r"(?<=[a-zA-Z])(?=[A-Z][a-z])", " ", found[2]).lower().replace("wall duration", "time")
    return f"the {'QOS' if found[1] == 'QOS' else 'account'} limit on {what}"
