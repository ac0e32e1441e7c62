"""What jobs used, against what they asked for."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from slurmtui.control.memory import peak_memory, peak_of
from slurmtui.model.cluster import Cluster
from slurmtui.model.job import GpuUse, Job, Step
from slurmtui.model.units import MEGABYTE, slurm_size, slurm_time
from slurmtui.system.text import minutes, size

_HEADROOM = 1.25


class Gauge(NamedTuple):
    label: str
    fraction: float | None  # None when Slurm has no figure, or there is no limit.
    text: str


def read_steps(cluster: Cluster, job: Job, accounting: bool) -> list[Step]:
    """Accounting knows the steps that have ended, and sstat those that run."""
    steps = {step.id: step for step in cluster.steps([job.id]) if step.job_id == job.id} if accounting else {}
    if job.state == "RUNNING":
        for live in cluster.usage(job):
            known = steps.get(live.id, live)
            steps[live.id] = live._replace(
                name=known.name, elapsed=known.elapsed, node_list=known.node_list, start=known.start
            )
    return list(steps.values())


def gauges(job: Job, steps: Sequence[Step], now: float) -> list[Gauge]:
    used, tres = job.used(now), job.tres
    limit = f"of {minutes(job.time_limit)}" if job.time_limit else "with no limit"
    found = [Gauge("Time", used / job.time_limit if job.time_limit else None, f"{minutes(used)} {limit}")]
    cpu = [step.cpu_seconds for step in steps if step.cpu_seconds is not None]
    if cpu and used and tres.cpus:
        found.append(
            Gauge("CPU", sum(cpu) / used / tres.cpus, f"{sum(cpu) / used:.1f} of {tres.cpus:,} busy on average")
        )
    else:
        found.append(Gauge("CPU", None, f"{tres.cpus:,}; use was not measured"))
    found.append(_memory_gauge(job, steps))
    if tres.gpus:
        found.append(_all_gpus_gauge(job, steps))
    return found


def _memory_gauge(job: Job, steps: Sequence[Step]) -> Gauge:
    peak, limit = peak_memory(job, steps), job.memory_per_node
    if not peak.amount or not limit:
        return Gauge("Memory", None, f"{size(job.tres.memory)}; use was not measured")
    text = f"{size(peak.amount)} of {size(limit)} at the peak"
    if job.tres.nodes > 1:
        text += " on one node"
    if peak.steps > 1:
        text += f", as the sum of {peak.steps:,} steps"
    return Gauge("Memory", peak.amount / limit, text)


def _all_gpus_gauge(job: Job, steps: Sequence[Step]) -> Gauge:
    """Slurm has no average of GPU use: it keeps each task's peak, and of a running step it tells the last sample."""
    gpus = job.tres.gpus
    measured = [step for step in steps if step.gpu_percent is not None]
    if not measured:
        return Gauge("GPU", None, f"{gpus:,}; this site does not account their use")
    running = [step for step in measured if step.state == "RUNNING"]
    shown = running or measured
    busy = min(gpus, peak_of([(step, step.gpu_percent or 0) for step in shown]).amount / 100)
    text = f"{busy:.1f} of {gpus:,} busy"
    if memory := peak_of([(step, step.gpu_memory or 0) for step in shown]).amount:
        text += f", {size(memory)} of memory,"
    return Gauge("GPU", busy / gpus, f"{text} {'at the last sample' if running else 'at the peak'}")


def gpu_gauge(gpu: GpuUse) -> Gauge:
    if gpu.percent is None:
        return Gauge("GPU", None, gpu.name)
    text = f"{size(gpu.memory or 0)} of {size(gpu.total_memory or 0)}, {gpu.name}"
    return Gauge(f"GPU {gpu.number}", gpu.percent / 100, text)


def spread(jobs: Sequence[Job], steps: Sequence[Step]) -> tuple[list[Gauge], str]:
    """Time and memory over an array's completed tasks, and what to ask for next time."""
    done = [job for job in jobs if job.state == "COMPLETED"]
    if not done:
        return [], ""
    by_job = defaultdict(list)
    for step in steps:
        by_job[step.job_id].append(step)
    times = sorted(job.elapsed for job in done)
    peaks = sorted(filter(None, (peak_memory(job, by_job[job.id]).amount for job in done)))
    limit, memory = done[0].time_limit, done[0].memory_per_node
    found, advice = [], []
    low, middle, high = (minutes(times[at]) for at in (0, len(times) // 2, -1))
    text = f"{low} to {high}, median {middle}" + (f", of {minutes(limit)}" if limit else "")
    found.append(Gauge("Time", times[-1] / limit if limit else None, text))
    # Tasks that ran out needed more than any that completed can show.
    states = {job.state for job in jobs}
    longest = 2 * limit if "TIMEOUT" in states and limit else times[-1] * _HEADROOM
    advice.append(f"--time={slurm_time(max(60, longest))}")
    if peaks:
        low, middle, high = (size(peaks[at]) for at in (0, len(peaks) // 2, -1))
        text = f"{low} to {high}, median {middle}, of {size(memory)} at the peak"
        found.append(Gauge("Memory", peaks[-1] / memory if memory else None, text))
        needed = 2 * memory if "OUT_OF_MEMORY" in states else peaks[-1] * _HEADROOM
        unit = MEGABYTE * (1024 if needed > 2048 * MEGABYTE else 100)
        advice.append(f"--mem={slurm_size(math.ceil(needed / unit) * unit)}")
    return found, " ".join(advice)
