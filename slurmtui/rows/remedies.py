"""The one healing policy: from how a job failed to what is done about it. It is pure."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from slurmtui.causes.finding import Finding
from slurmtui.model.units import rounded_limit
from slurmtui.system.text import minutes, minutes_up, plural, size

RERUNS, RERUNS_TO_RESUME = 3, 20
LONGEST_TIME = 7 * 86400  # Where the site sets no limit, so that the retries still have a greatest cost.
_SPARE_TIME = 1.2  # The log's estimate leaves out the saving of results, and the next node may be slower.
_CURABLE = ("node-failure", "gpu-fault", "network", "preempted", "host-oom", "time-limit")


class Terms(NamedTuple):
    """What the user allows."""

    retry: int = RERUNS
    resume: bool = False
    agreed: Collection[str] = ()  # A checksum of each doubt about a rerun that was accepted.


def terms_of(retry: int | None, resume: bool) -> Terms:
    usual = RERUNS_TO_RESUME if resume else RERUNS
    return Terms(usual if retry is None else retry, resume)


class Failure(NamedTuple):
    """Of one job, or one task."""

    finding: Finding
    state: str = "FAILED"
    reruns: int = 0  # The remedies that it has had.
    is_pinned: bool = False
    time: int | None = None
    most_time: int | None = None
    memory: int = 0  # For each node.
    most_memory: int | None = None
    needed: float | None = None  # The time that its log shows the whole run to need.
    may_need_less: float = 0  # By so much, where no step was timed and the job may have been slow to start.
    reached: Sequence[float] = ()  # How far its log shows that it got.
    reached_before: Sequence[float] = ()


class Remedy(NamedTuple):
    words: str  # They follow "rerun", and are fit for anyone to read.
    nodes: str  # same, any or other
    time: int | None = None
    memory: int | None = None


class Stop(NamedTuple):
    reason: str = ""  # Empty when no rerun could help.


def cause_to_treat(finding: Finding) -> str:
    """A job that died and then hung until its time ran out is treated for what it died of."""
    return finding.hung_after or finding.cause


def is_curable(finding: Finding) -> bool:
    return cause_to_treat(finding) in _CURABLE


def remedy_for(failure: Failure, terms: Terms) -> Remedy | Stop:
    cause = cause_to_treat(failure.finding)
    if not is_curable(failure.finding) or failure.state in ("CANCELLED", "DEADLINE"):
        return Stop()
    if failure.reruns >= terms.retry:
        return Stop(f"it has had its {plural(terms.retry, 'rerun')}" if terms.retry else "--retry 0 allows none")
    # A job that chose no nodes is not held to its last ones: if one went down, it would wait unseen.
    nodes = "same" if failure.is_pinned else "any"
    if cause in ("node-failure", "gpu-fault"):
        if failure.is_pinned:
            return Stop("it is pinned to its nodes, and is never moved unasked")
        return Remedy("on other nodes", "other")
    if cause == "host-oom":
        return _more_memory(failure, nodes)
    if cause == "time-limit":
        return _resumed(failure, nodes) if terms.resume else _more_time(failure, nodes)
    return Remedy("as it was", nodes)


def _more_memory(failure: Failure, nodes: str) -> Remedy | Stop:
    if not failure.memory:
        return Stop("Slurm does not say how much memory it had")
    memory = min(2 * failure.memory, failure.most_memory or 2 * failure.memory)
    if memory <= failure.memory:
        return Stop(f"its {size(failure.memory)} of memory is all that it may have")
    return Remedy(f"with {size(memory)} of memory", nodes, memory=memory)


def _more_time(failure: Failure, nodes: str) -> Remedy | Stop:
    had, most = failure.time, failure.most_time or LONGEST_TIME
    if not had:
        return Stop("Slurm does not say how much time it had")
    if had >= most:
        return Stop(f"its {minutes(had)} is all the time that it may have")
    wanted: float = 2 * had
    if failure.needed and failure.needed > had:  # A smaller estimate has just been proved wrong.
        if failure.needed - failure.may_need_less > most:
            return Stop(f"its log shows that it needs {minutes_up(failure.needed)}, and it may have {minutes(most)}")
        wanted = failure.needed * _SPARE_TIME
    time = min(rounded_limit(wanted), most)
    return Remedy(f"with {minutes(time)} of time", nodes, time=time)


def _resumed(failure: Failure, nodes: str) -> Remedy | Stop:
    now, before = tuple(failure.reached), tuple(failure.reached_before)
    if now and len(now) == len(before) and now <= before:
        return Stop("its log shows that it got no further than the attempt before")
    return Remedy("to resume", nodes)


def most_seconds(time: int, most_time: int | None, terms: Terms) -> int:
    """The longest that the reruns of one job can run in all. A log may call for the greatest time at once."""
    longest = time if terms.resume else max(time, most_time or LONGEST_TIME)
    return terms.retry * longest
