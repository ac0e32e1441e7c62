"""Asking all of a running job's nodes at once what their GPUs or threads are doing, and naming the odd one."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from slurmtui.control.usage import Gauge, gpu_gauge
from slurmtui.model.cluster import Cluster
from slurmtui.model.job import Job
from slurmtui.system.errors import SlurmtuiError
from slurmtui.system.workers import Future

MOST_NODES = 64  # Each gets a step of its own, so that one that hangs does not hide the others' answers.
_IDLE = 0.05


class NodeSample(NamedTuple):
    node: str
    gpus: Sequence[Gauge] = ()
    error: str = ""
    threads: Sequence[str] = ()  # For a job without GPUs: samples of their states.

    @property
    def look(self) -> str:
        """The same for nodes that are doing alike."""
        if self.error:
            return "does not answer"
        if not self.gpus:
            return _look_of_threads(self.threads)
        idle = sum(gpu.fraction is not None and gpu.fraction <= _IDLE for gpu in self.gpus)
        return f"has {idle} of {len(self.gpus)} GPUs idle" if idle else f"has {len(self.gpus)} GPUs busy"


def _look_of_threads(samples: Sequence[str]) -> str:
    if not any(samples):
        return "has no process of the job"
    for state, words in (("T", "has a stopped process"), ("D", "is waiting for a disk or a mount")):
        if all(state in sample for sample in samples):
            return words
    return "is busy" if any("R" in sample for sample in samples) else "is idle"


def probe_nodes(cluster: Cluster, job: Job, nodes: Sequence[str]) -> list[NodeSample]:
    answers = [Future(partial(_probe, cluster, job, node)) for node in nodes[:MOST_NODES]]
    return [answer.result() for answer in answers]


def _probe(cluster: Cluster, job: Job, node: str) -> NodeSample:
    try:
        if not job.tres.gpus:
            return NodeSample(node, threads=cluster.thread_states(job, node))
        return NodeSample(node, [gpu_gauge(line) for line in cluster.gpu_usage(job, node)])
    except SlurmtuiError as error:
        return NodeSample(node, error=str(error))


def odd_ones(probes: Sequence[NodeSample]) -> dict[str, str]:
    """The nodes that differ from most. In a hang, the others spin as they wait, so of two the idle one is odd."""
    looks = [probe.look for probe in probes]
    usual = max(looks, key=lambda look: (looks.count(look), look.endswith("busy")), default="")
    count = looks.count(usual)
    if 2 * count < len(looks):
        return {}
    others = "the other" if count == 1 else f"each of {count} others"
    return {probe.node: f"{probe.node} {probe.look}; {others} {usual}." for probe in probes if probe.look != usual}
