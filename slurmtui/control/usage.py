"""What jobs used, against what they asked for."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from slurmtui.cluster import Cluster
from slurmtui.model import Job, Step
from slurmtui.text import minutes, size
from slurmtui.units import MEGABYTE, slurm_size, slurm_time

_NEAR_LIMIT = 0.9
_HEADROOM = 1.25


class Gauge(NamedTuple):
    label: str
    fraction: float | None  # None when Slurm has no figure, or there is no limit.
    text: str


def read_steps(cluster: Cluster, job: Job, accounting: bool) -> list[Step]:
    """Accounting knows the steps that have ended, and sstat those that run."""
    steps = {step.id: step for step in cluster.steps([job.id]) if step.job_id == job.id} if accounting else {}
    for live in cluster.usage(job) if job.state == "RUNNING" else ():
        known = steps.get(live.id, live)
        steps[live.id] = live._replace(name=known.name, elapsed=known.elapsed, node_list=known.node_list)
    return list(steps.values())


def peak_memory(steps: Sequence[Step]) -> int | None:
    """Of the step that took most. Tasks need not peak together, so for a step of several this is an upper bound."""
    return max((max(step.max_rss or 0, step.total_rss or 0) for step in steps), default=0) or None


def memory_warning(job: Job, steps: Sequence[Step]) -> str:
    peak = peak_memory(steps) or 0
    near = job.running and job.tres.memory and peak >= _NEAR_LIMIT * job.tres.memory
    return f"memory {peak / job.tres.memory:.0%}" if near else ""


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
    if (peak := peak_memory(steps)) and tres.memory:
        found.append(Gauge("Memory", peak / tres.memory, f"{size(peak)} of {size(tres.memory)} at the peak"))
    else:
        found.append(Gauge("Memory", None, f"{size(tres.memory)}; use was not measured"))
    percents = [step.gpu_percent for step in steps if step.gpu_percent is not None]
    if tres.gpus and percents:
        memory = max(step.gpu_memory or 0 for step in steps)
        text = f"{max(percents) / 100:.1f} of {tres.gpus:,} busy" + (
            f", {size(memory)} of GPU memory" if memory else ""
        )
        found.append(Gauge("GPU", max(percents) / 100 / tres.gpus, text))
    elif tres.gpus:
        found.append(Gauge("GPU", None, f"{tres.gpus:,}; this site does not account their use"))
    return found


def spread(jobs: Sequence[Job], steps: Sequence[Step]) -> tuple[list[Gauge], str]:
    """Time and memory over an array's completed tasks, and what to ask for next time."""
    done = [job for job in jobs if job.state == "COMPLETED"]
    if not done:
        return [], ""
    by_job = defaultdict(list)
    for step in steps:
        by_job[step.job_id].append(step)
    times = sorted(job.elapsed for job in done)
    peaks = sorted(filter(None, (peak_memory(by_job[job.id]) for job in done)))
    limit, memory = done[0].time_limit, done[0].tres.memory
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
        found.append(
            Gauge(
                "Memory", peaks[-1] / memory if memory else None, f"{low} to {high}, median {middle}, of {size(memory)}"
            )
        )
        needed = (2 * memory if "OUT_OF_MEMORY" in states else peaks[-1] * _HEADROOM) / max(1, done[0].tres.nodes)
        unit = MEGABYTE * (1024 if needed > 2048 * MEGABYTE else 100)
        advice.append(f"--mem={slurm_size(-int(-needed // unit) * unit)}")
    return found, " ".join(advice)
