"""Pointing the jobs that wait for a failure at its rerun. Slurm never does, even after a requeue succeeds."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator

from slurmtui.ids import compact_ids
from slurmtui.indices import Indices
from slurmtui.model import Job
from slurmtui.rows.board import Picture
from slurmtui.rows.row import ENDED, Row
from slurmtui.rows.waiting import DEPENDENCY_TERM

_MOST_TERMS = 5000


def _dependents(bases: Collection[int], picture: Picture) -> Iterator[tuple[Job, str]]:
    for row in picture.rows:
        for job in row.jobs if row.section != ENDED else ():
            dependency = job.queued.dependency if job.pending and job.queued else ""
            terms = DEPENDENCY_TERM.findall(dependency)
            if any(kind in ("afterok", "aftercorr") and int(number) in bases for kind, number, *_ in terms):
                yield job, dependency


def waiting_on(bases: Collection[int], picture: Picture) -> list[str]:
    return list(dict.fromkeys(job.base_id for job, _ in _dependents(bases, picture)))


def repointed(base: int, rerun: int, tasks: Indices, picture: Picture) -> dict[str, list[str]]:
    """Return each new dependency with the jobs that get it. The picture must already show the held rerun."""
    updates = defaultdict(list)
    for job, dependency in _dependents([base], picture):
        if f"aftercorr:{base}_" in dependency or f"aftercorr:{base}(" in dependency:
            dependency = re.sub(rf"aftercorr:{base}(?:_\*)?\(\w+\)", f"aftercorr:{rerun}", dependency)
            job = job._replace(waiting=job.indices & tasks, task_id=None)
            if not job.waiting:
                continue
        if (rewritten := _rewritten(dependency, base, picture)) is not None:
            updates[rewritten].append(job)
    return {dependency: compact_ids(jobs) for dependency, jobs in updates.items()}


def _rewritten(dependency: str, base: int, picture: Picture) -> str | None:
    """None while any failure remains: Slurm 22.05 would take a forgotten job for a success, and start the dependent."""
    separator = "?" if "?" in dependency else ","
    terms = []
    for term in dependency.split(separator):
        found = DEPENDENCY_TERM.fullmatch(term)
        if found and (found[5] == "failed" or (found[1] == "afterok" and int(found[2]) == base)):
            row = picture.by_key.get(found[2])
            awaited = _still_to_succeed(row, found[3] or "", picture) if row and found[1] == "afterok" else None
            if awaited is None or (separator == "?" and len(awaited) != 1):
                return None
            terms += [f"afterok:{each}" for each in awaited]
        else:
            terms.append(re.sub(r"_\*|\(\w+\)", "", term))
    return separator.join(terms)


def _still_to_succeed(row: Row, task: str, picture: Picture) -> list[str] | None:
    """The live jobs whose success now amounts to that of a job, a task or a whole array."""
    jobs = list(row.jobs)
    if task not in ("", "_*"):
        jobs = [job.task(int(task[1:])) if job.waiting else job for job in jobs if int(task[1:]) in job.indices]
    elif row.is_array and (not picture.snapshot.has_accounting or picture.snapshot.accounting.error):
        return None  # A task that failed and was forgotten would go unseen.
    if sum(job.weight for job in jobs if job.state != "COMPLETED") > _MOST_TERMS:
        return None
    awaited = []
    for job in jobs:
        latest = row.latest(job)
        if latest.state != "COMPLETED":
            if not (latest.pending or latest.running):
                return None
            awaited += [latest.task(index).id for index in job.indices] or [latest.id]
    return awaited
