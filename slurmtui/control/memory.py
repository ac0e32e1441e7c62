"""How near a job came to its memory limit, which holds for each node and for all the steps on it together."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from slurmtui.model import hostlist
from slurmtui.model.job import Job, Step

_NEAR_LIMIT = 0.9
# Times are whole seconds. Within one, steps end, then those too short to measure come and go, then steps start.
_ENDS, _COMES, _GOES, _STARTS = range(4)


class Peak(NamedTuple):
    amount: int = 0
    steps: int = 0  # Slurm keeps each step's peak but not its course, so a sum of several is an upper bound.


def peak_of(amounts: Sequence[tuple[Step, int]]) -> Peak:
    """The most that steps which ran at the same time add up to."""
    changes = []
    for step, amount in amounts:
        # A step that only sstat knows is running now.
        start = math.inf if step.start is None else step.start
        end = math.inf if step.end is None else step.end
        if end == math.inf:
            changes.append((start, _STARTS, amount, 1))
        elif start < end:
            changes += [(start, _STARTS, amount, 1), (end, _ENDS, -amount, -1)]
        else:
            changes += [(end, _COMES, amount, 1), (end, _GOES, -amount, -1)]
    peak = now = Peak()
    for _, _, amount, steps in sorted(changes):
        now = Peak(now.amount + amount, now.steps + steps)
        if now.amount > peak.amount:
            peak = now
    return peak


def peak_memory(job: Job, steps: Sequence[Step]) -> Peak:
    """On the fullest node. A step's share of one is its largest task, or its tasks spread evenly if that is more."""
    by_node = defaultdict(list)
    for step in steps:
        nodes = hostlist.expand(step.node_list or job.node_list)
        share = max(step.max_rss or 0, (step.total_rss or 0) // max(1, len(nodes) or job.tres.nodes))
        if share:
            for node in nodes or [""]:
                by_node[node].append((step, share))
    return max(map(peak_of, by_node.values()), default=Peak())


def memory_warning(job: Job, steps: Sequence[Step]) -> str:
    peak, limit = peak_memory(job, steps).amount, job.memory_per_node
    if not (job.running and limit and peak >= _NEAR_LIMIT * limit):
        return ""
    if any(peak_memory(job, [step]).amount >= _NEAR_LIMIT * limit for step in steps):
        return f"memory {peak / limit:.0%}"
    return f"memory up to {peak / limit:.0%}"  # Its steps may have peaked at different times.
