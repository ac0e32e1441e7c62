"""The jobs that were cancelled because of a failure, and so belong to its rerun."""

from collections import defaultdict
from collections.abc import Sequence

from slurmtui.model.dependency import NEEDS_SUCCESS, Dependency, Term
from slurmtui.model.indices import Indices
from slurmtui.model.job import Job
from slurmtui.rows.picture import Picture
from slurmtui.rows.skipped import never_started
from slurmtui.session.session import Session


def read_downstream(session: Session, failed: Sequence[Job]) -> Picture:
    """No job says what waited for it, so read all that has been cancelled since its submission."""
    since = min((session.picture.row_of(job).records[0].submit for job in failed), default=None)
    if since is None or not session.picture.snapshot.has_accounting:
        return session.picture
    picture = session.read_history_since(since - 1, failures_only=True)
    cancelled = {row.jobs[0].base for row in picture.by_key.values() if _cancelled_since(row.jobs, since)}
    session.name_jobs(cancelled)
    return session.refresh(cancelled) if cancelled else picture


def _cancelled_since(jobs: Sequence[Job], since: int) -> bool:
    return any(never_started(job) and (job.end or 0) >= since for job in jobs)


def downstream_of(failed: Sequence[Job], picture: Picture, owners_cancels: bool = True) -> list[Job]:
    """In the order of their stages. With `owners_cancels`, also those that the user cancelled once they were stuck."""
    pipelines = picture.pipelines
    keys = {pipelines.key_of.get(job.base) for job in failed}
    going: dict[int, list[Job]] = defaultdict(list)
    for job in failed:
        going[pipelines.origin(job.base)].append(job)
    named = {job.attempt for job in failed}
    found: list[Job] = []
    members = [base for base, key in pipelines.key_of.items() if key in keys and str(base) in picture.by_key]
    for base in sorted(members, key=lambda base: (pipelines.stage_of[base], base)):
        terms = pipelines.waits.get(base, Dependency()).terms
        awaited = [(term, going.get(pipelines.origin(term.base), [])) for term in terms if term.kind in NEEDS_SUCCESS]
        tasks = [(term, Indices.union(job.indices for job in jobs)) for term, jobs in awaited if jobs]
        for job in picture.by_key[str(base)].jobs:
            if job.attempt in named or not is_left_undone(job, picture):
                continue
            if (owners_cancels or job.cancelled_by is None) and any(_follows(job, *each) for each in tasks):
                found.append(job)
                going[pipelines.origin(base)].append(job)
    return found


def is_left_undone(job: Job, picture: Picture) -> bool:
    """Of a line of reruns that were all cancelled, only the last."""
    skip = picture.skipped.get(job.attempt)
    rerun = picture.saved.rerun_of(job)
    return bool(skip and skip.needed) and not (rerun and str(rerun.id) in picture.by_key)


def _follows(job: Job, term: Term, tasks: Indices) -> bool:
    if not tasks:
        return True
    if term.kind == "aftercorr" and job.in_array:
        return bool(job.indices & tasks)
    return term.task is None or term.task in tasks


def unexplained_cancels(failed: Sequence[Job], picture: Picture) -> list[Job]:
    """What Slurm cancelled since, unstarted, with no dependency that is known. Accounting keeps none."""
    since = min((job.end or job.submit for job in failed), default=0)
    rows = (row for row in picture.by_key.values() if row.state == "CANCELLED")
    cancelled = (row.jobs[-1] for row in rows if _cancelled_since(row.jobs[-1:], since))
    return [job for job in cancelled if job.cancelled_by is None and job.base not in picture.pipelines.waits]
