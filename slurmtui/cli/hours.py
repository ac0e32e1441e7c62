"""The CPU and GPU hours that jobs held in a span of time, and those that were lost."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from slurmtui.launchers.names import kind_name
from slurmtui.launchers.verdict import handled_by
from slurmtui.model.job import Job
from slurmtui.rows.flags import is_troubled
from slurmtui.rows.picture import Picture
from slurmtui.rows.row import Row

Outcome = Literal["used", "lost", "cancelled"]


class _Run(NamedTuple):
    job: Job
    hours: float
    outcome: Outcome


class Period(NamedTuple):
    """One cluster's jobs, and the span by its own clock."""

    cluster: str
    picture: Picture
    since: float
    now: float


class _Sum:
    def __init__(self) -> None:
        self.jobs: set[tuple[str, str]] = set()  # A requeued job counts once.
        self.cpu = self.gpu = self.lost_cpu = self.lost_gpu = 0.0

    def add(self, cluster: str, run: _Run) -> None:
        cpu, gpu = run.hours * run.job.tres.cpus, run.hours * run.job.tres.gpus
        self.jobs.add((cluster, run.job.id))
        self.cpu += cpu
        self.gpu += gpu
        if run.outcome == "lost":
            self.lost_cpu += cpu
            self.lost_gpu += gpu

    def held(self) -> dict[str, float]:
        return {"jobs": len(self.jobs), "cpu_hours": round(self.cpu, 6), "gpu_hours": round(self.gpu, 6)}

    def held_and_lost(self) -> dict[str, float]:
        return self.held() | {"lost_cpu_hours": round(self.lost_cpu, 6), "lost_gpu_hours": round(self.lost_gpu, 6)}


def costliest(outcome: Outcome, picture: Picture, since: float, now: float) -> list[Job]:
    """The attempts that have ended with an outcome, the costliest first."""
    runs = [run for run in _runs(picture, since, now) if run.outcome == outcome and run.job.ended]
    runs.sort(key=lambda run: (run.hours * run.job.tres.gpus, run.hours * run.job.tres.cpus), reverse=True)
    return [run.job for run in runs]


def usage(periods: Sequence[Period]) -> dict[str, Any]:
    """As `slurmtui usage --json` prints it."""
    total, cancelled = _Sum(), _Sum()
    clusters = {period.cluster: _Sum() for period in periods}
    accounts, names, causes = (defaultdict[str, _Sum](_Sum) for _ in range(3))
    for cluster, picture, since, now in periods:
        for run in _runs(picture, since, now):
            sums = [total, clusters[cluster], accounts[run.job.account], names[kind_name(run.job)]]
            if run.outcome == "lost":
                sums.append(causes["requeued" if run.job.state == "REQUEUED" else picture.finding(run.job).cause])
            elif run.outcome == "cancelled":
                sums.append(cancelled)
            for each in sums:
                each.add(cluster, run)
    return {
        "since": int(periods[0].since),
        "until": int(periods[0].now),
        "total": total.held_and_lost(),
        "clusters": [{"cluster": key, **each.held_and_lost()} for key, each in _largest_first(clusters)],
        "accounts": [{"account": key, **each.held_and_lost()} for key, each in _largest_first(accounts)],
        "names": [{"name": key, **each.held_and_lost()} for key, each in _largest_first(names)],
        "lost": [{"cause": key, **each.held()} for key, each in _largest_first(causes)],
        "cancelled": cancelled.held(),
    }


def _largest_first(sums: Mapping[str, _Sum]) -> list[tuple[str, _Sum]]:
    return sorted(sums.items(), key=lambda item: (-item[1].gpu, -item[1].cpu, item[0]))


def _runs(picture: Picture, since: float, now: float) -> Iterator[_Run]:
    for row in picture.by_key.values():
        troubled = {job.attempt for job in row.troubled}
        for record in row.records:
            job = picture.saved.as_it_ended(record)
            if job.is_launch or job.start is None or (job.pending and job.state != "REQUEUED"):
                continue
            end = now if job.running or job.end is None else job.end
            if end >= since:
                # Time in suspension is not in `used`, and when it was is not known.
                share = 1.0 if job.start >= since else (end - since) / (end - job.start)
                failed = job.attempt in troubled or is_troubled(job, picture.uid)
                yield _Run(job, share * job.used(now) / 3600, _outcome(job, row, picture, failed))


def _outcome(job: Job, row: Row, picture: Picture, failed: bool) -> Outcome:
    fate = row.fate_of(job)
    if job.state == "TIMEOUT" and fate and fate.kind == "continued":
        return "used"
    if job.state in ("TIMEOUT", "CANCELLED") and _is_spent_worker(job, picture):
        return "used"
    if failed or job.state == "REQUEUED":
        return "lost"
    return "cancelled" if job.state == "CANCELLED" else "used"


def _is_spent_worker(job: Job, picture: Picture) -> bool:
    """A pool's worker does its work until it is cancelled or expires."""
    return handled_by(job, picture.saved.handled, picture.uid) in ("dask-jobqueue", "Parsl")
