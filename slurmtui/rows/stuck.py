"""Jobs that can never start, and those that wait for one."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from slurmtui.model.dependency import Term, parse_dependency
from slurmtui.model.job import Attempt, Job
from slurmtui.rows.pending import never_starts, why_waiting

_OPPOSITES = {"afterok": "afternotok", "aftercorr": "afternotok", "afternotok": "afterok"}


def find_stuck(queued: Sequence[Job], uid: int) -> dict[Attempt, str]:
    """Return the reason for each attempt. Slurm marks only the first link of a broken chain."""
    found = {job: why_waiting(job, {}, 0) for job in queued if never_starts(job, uid)}
    if not found:
        return {}
    live: dict[int, set[Job]] = defaultdict(set)
    dependents: dict[int, list[Job]] = defaultdict(list)
    for job in queued:
        if not job.ended:
            live[job.base].add(job)
        if job.pending:
            for term in parse_dependency(job.dependency).terms:
                dependents[term.base].append(job)

    doomed: set[int] = set()
    news = list(found)
    while news:
        job = news.pop()
        live[job.base].discard(job)
        if not live[job.base]:
            doomed.add(job.base)
            for dependent in dependents[job.base]:
                if dependent not in found and _needs(dependent, doomed):
                    found[dependent] = f"never starts: needs {job.base}, which never starts"
                    news.append(dependent)
    return {job.attempt: why for job, why in found.items()}


def _needs(job: Job, doomed: set[int]) -> bool:
    dependency = parse_dependency(job.dependency)
    lost = [
        term.status == "failed" or (term.status == "unfulfilled" and term.base in doomed) for term in dependency.terms
    ]
    return all(lost) and not dependency.singleton if dependency.either else any(lost)


def upstream_of(jobs: Iterable[Job], queued: Sequence[Job]) -> set[Term]:
    """What the jobs wait for, and what those wait for in turn."""
    waiting: dict[int, list[Job]] = defaultdict(list)
    for job in queued:
        if job.pending:
            waiting[job.base].append(job)
    found: set[Term] = set()
    unread = [job for job in jobs if job.pending]
    while unread:
        for term in parse_dependency(unread.pop().dependency).terms:
            found.add(term)
            unread += waiting.pop(term.base, ())
    return found


def bad_ends(jobs: Sequence[Job], queued: Sequence[Job]) -> list[str]:
    """As dependencies, the ends of other live jobs that would keep these from ever starting."""
    others = {job.base for job in queued if not job.ended} - {job.base for job in jobs}
    terms = (term for term in upstream_of(jobs, queued) if term.base in others and term.status == "unfulfilled")
    return sorted({f"{_OPPOSITES[term.kind]}:{term.base}" for term in terms if term.kind in _OPPOSITES})
