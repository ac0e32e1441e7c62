"""Reading what a comparison needs."""

from collections.abc import Iterable, Mapping, Sequence

from slurmtui.model.job import Job
from slurmtui.progress.curve import Curve
from slurmtui.rows.chart import MOST_CURVES
from slurmtui.rows.comparison import MOST_RUNS, Comparison, Runs, compare
from slurmtui.session.session import Session
from slurmtui.system.errors import BadInput


def read_comparison(jobs: Mapping[Session, Iterable[Job]], metric: str | None, sort: bool = True) -> Comparison:
    started = {session: list(filter(_is_a_run, own)) for session, own in jobs.items()}
    count = sum(map(len, started.values()))
    if not count:
        raise BadInput("None of these jobs has started, so there is nothing to compare")
    if count > MOST_RUNS:
        raise BadInput(f"At most {MOST_RUNS:,} runs can be compared, and these are {count:,}")
    return compare([_read(session, own) for session, own in started.items() if own], metric, sort)


def _is_a_run(job: Job) -> bool:
    return job.start is not None and not job.is_launch and not job.het_offset


def _read(session: Session, jobs: Sequence[Job]) -> Runs:
    session.read_runs(jobs)
    session.read_parameters(jobs)
    picture = session.picture
    rows = {job.base: picture.row_of(job) for job in jobs}
    current = {job.attempt: job for row in rows.values() for job in row.jobs}
    return Runs(picture, [current.get(job.attempt, job) for job in jobs], session.cluster.now(), session.id_suffix)


def read_curves(sessions: Iterable[Session], comparison: Comparison) -> Sequence[Curve]:
    """Of the first runs."""
    if not (metric := comparison.metric):
        return []
    logs = {session.id_suffix: session.run_logs for session in sessions}
    return [logs[entry.id_suffix].curve(entry.job, metric) for entry in comparison.entries[:MOST_CURVES]]
