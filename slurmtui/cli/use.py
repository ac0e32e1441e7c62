"""Each job's use against its request, for `list --use`."""

from collections import defaultdict
from collections.abc import Sequence

from slurmtui.control.memory import peak_memory
from slurmtui.control.usage import gauges
from slurmtui.model.job import Job, Step
from slurmtui.rows.row import Row
from slurmtui.session.session import Session

# Each share is of what the job asked for. Memory is that of one node, in bytes.
FIELDS = (
    *("time_limit", "time_share", "cpus", "cpu_share"),
    *("memory", "peak_memory", "peak_is_sum", "memory_share", "gpu_share"),
)

Use = dict[str, float | None]


def read_use(session: Session, rows: Sequence[Row], now: float) -> list[Use | None]:
    """From accounting, in a few calls for all the rows. An array has the greatest figures of its tasks."""
    ended = [job for row in rows for job in row.jobs if job.ended and job.start and not job.is_launch]
    steps: dict[str, list[Step]] = defaultdict(list)
    if ended and session.picture.snapshot.has_accounting:
        for step in session.cluster.steps(list(dict.fromkeys(job.base_id for job in ended))):
            steps[step.job_id].append(step)
    return [_greatest([use_of(job, steps[job.id], now) for job in row.jobs if job.start]) for row in rows]


def use_of(job: Job, steps: Sequence[Step], now: float) -> Use:
    own = [step for step in steps if job.ended and step.is_of(job)]  # A running job's are not yet accounted.
    shares = {gauge.label: round(gauge.fraction, 4) for gauge in gauges(job, own, now) if gauge.fraction is not None}
    peak = peak_memory(job, own)
    return {
        "time_limit": job.time_limit,
        "time_share": shares.get("Time"),
        "cpus": job.tres.cpus,
        "cpu_share": shares.get("CPU"),
        "memory": job.memory_per_node or None,
        "peak_memory": peak.amount or None,
        "peak_is_sum": peak.steps > 1,
        "memory_share": shares.get("Memory"),
        "gpu_share": shares.get("GPU"),
    }


def _greatest(uses: Sequence[Use]) -> Use | None:
    if not uses:
        return None
    greatest = {name: max((value for use in uses if (value := use[name]) is not None), default=None) for name in FIELDS}
    return greatest | {"peak_is_sum": max(uses, key=lambda use: use["peak_memory"] or 0)["peak_is_sum"]}
