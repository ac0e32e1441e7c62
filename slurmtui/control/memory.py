"""How near a job came to its memory limit, which holds for each node."""

from collections.abc import Sequence

from slurmtui.model import Job, Step

_NEAR_LIMIT = 0.9


def peak_memory(job: Job, steps: Sequence[Step]) -> int:
    """On one node: the largest task, or a step's tasks spread evenly. 0 when not measured."""
    nodes = max(1, job.tres.nodes)
    return max((max(step.max_rss or 0, (step.total_rss or 0) // nodes) for step in steps), default=0)


def memory_warning(job: Job, steps: Sequence[Step]) -> str:
    peak, limit = peak_memory(job, steps), job.memory_per_node
    return f"memory {peak / limit:.0%}" if job.running and limit and peak >= _NEAR_LIMIT * limit else ""
