"""Pointing the jobs that wait for a failure at its rerun. Slurm never does, even after a requeue succeeds."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from functools import cache

from slurmtui.model.dependency import NEEDS_SUCCESS, Dependency, Term, parse_dependency
from slurmtui.model.ids import compact_ids
from slurmtui.model.indices import Indices
from slurmtui.model.job import Job
from slurmtui.rows.picture import Picture
from slurmtui.rows.pipelines import line_of_reruns
from slurmtui.rows.row import Row, before_ended

_MOST_TERMS = 5000

Terms = list[str] | None  # What is still to be waited for, or None when it has failed or cannot be known.


def _lineage(bases: Collection[int], picture: Picture) -> set[int]:
    """The jobs and those that they reran, since a dependent may still name the first."""
    return {each for base in bases for each in line_of_reruns(base, picture.saved.rerun_by_id)}


def _dependents(bases: Collection[int], picture: Picture) -> Iterator[tuple[Job, Dependency]]:
    lineage = _lineage(bases, picture)
    for row in before_ended(picture.rows):
        for job in row.jobs:
            dependency = parse_dependency(job.dependency)
            if job.pending and any(term.kind in NEEDS_SUCCESS and term.base in lineage for term in dependency.terms):
                yield job, dependency


def waiting_on(bases: Collection[int], picture: Picture) -> list[str]:
    return list(dict.fromkeys(job.base_id for job, _ in _dependents(bases, picture)))


def awaited_ids(base: int, picture: Picture) -> set[int]:
    """Every job that the dependents of this one wait for."""
    return {term.base for _, dependency in _dependents([base], picture) for term in dependency.terms}


def repointed(base: int, tasks: Indices, picture: Picture) -> tuple[dict[str, list[str]], list[str]]:
    """Return each new dependency with the jobs that get it, and the jobs that have to stay as they are.

    The picture must show the held rerun and all of `awaited_ids`. Each term is judged from it, not by Slurm's word:
    Slurm stops looking once one term has failed, and 22.05 takes a forgotten job for a success.
    """
    judge, lineage = _Judge(picture), _lineage([base], picture)
    updates: dict[str, list[Job]] = defaultdict(list)
    stuck: list[Job] = []
    for job, dependency in _dependents([base], picture):
        for part in _parts_to_judge(job, dependency, tasks, lineage):
            rewritten = judge.rewritten(dependency, part.task_id)
            if rewritten is None:
                stuck.append(part)
            else:
                updates[rewritten].append(part)
    return {dependency: compact_ids(jobs) for dependency, jobs in updates.items()}, compact_ids(stuck)


def _parts_to_judge(dependent: Job, dependency: Dependency, tasks: Indices, lineage: set[int]) -> list[Job]:
    """With aftercorr each task waits for its own counterpart, so only those of the rerun's tasks are affected."""
    if not (dependent.in_array and any(term.kind == "aftercorr" for term in dependency.terms)):
        return [dependent]
    needs_all = any(term.kind == "afterok" and term.base in lineage for term in dependency.terms)
    indices = dependent.indices if needs_all or not tasks else dependent.indices & tasks
    return [dependent.task(index) for index in indices]


def still_awaited(dependency: Dependency, tasks: Sequence[int], picture: Picture) -> str | None:
    """What is left of a dependency, by today's ids, for these tasks of a dependent. None if it cannot be met."""
    judge = _Judge(picture)
    judged = [judge.rewritten(dependency, index) for index in tasks] or [judge.rewritten(dependency, None)]
    if None in judged:
        return None
    if dependency.either:
        return judged[0]
    return ",".join(dict.fromkeys(term for each in judged if each for term in each.split(",")))


def _still_to_happen(term: Term, row: Row, jobs: list[Job]) -> Terms:
    """What is left of a term that needs no success, such as afterany or afternotok."""
    if term.status == "failed" or not jobs:
        return None
    awaited = []
    for job in jobs:
        latest = row.latest(job)
        if latest is not job and not latest.ended:
            awaited.append(str(term._replace(base=latest.base)))
    if any(job.in_queue and not job.ended for job in jobs):
        awaited.append(str(term))
    if awaited:
        return list(dict.fromkeys(awaited))
    if term.kind == "afternotok" and all(job.state == "COMPLETED" for job in jobs):
        return None
    return [] if all(job.ended for job in jobs) else None


class _Judge:
    def __init__(self, picture: Picture) -> None:
        self._picture = picture
        self._terms = cache(self._terms_for)
        self._single = cache(lambda key: {job.task_id: job for job in picture.by_key[key].jobs if not job.task_range})

    def rewritten(self, dependency: Dependency, index: int | None) -> str | None:
        """`index` is the dependent's own, which aftercorr goes by."""
        either = dependency.either
        judged = [self._terms(term, index if term.kind == "aftercorr" else None) for term in dependency.terms]
        if dependency.singleton:
            judged.append(["singleton"])
        possible = [each for each in judged if each is not None]
        if not possible or (not either and len(possible) < len(judged)):
            return None
        if either and len(possible) > 1:  # Slurm cannot mix "and" with "or".
            return "?".join(each[0] for each in possible) if all(len(each) == 1 for each in possible) else None
        return ",".join(dict.fromkeys(term for each in possible for term in each))

    def _terms_for(self, term: Term, index: int | None) -> Terms:
        row = self._picture.by_key.get(str(term.base))
        if row is None:
            return None
        if term.kind == "aftercorr" and index is not None and row.is_array:
            waits = self._still_to_succeed(row, self._task(row, index))
            return waits and [f"aftercorr:{each.partition('_')[0]}" for each in waits]
        jobs = list(row.jobs) if term.task is None else self._task(row, term.task)
        if term.kind not in NEEDS_SUCCESS:
            return _still_to_happen(term, row, jobs)
        snapshot = self._picture.snapshot
        if row.is_array and term.task is None and (not snapshot.has_accounting or snapshot.accounting.error):
            return None  # A task that failed and was forgotten would go unseen.
        waits = self._still_to_succeed(row, jobs)
        return waits and [f"afterok:{each}" for each in waits]

    def _task(self, row: Row, index: int) -> list[Job]:
        if job := self._single(row.key).get(index):
            return [job]
        return [job.task(index) for job in row.jobs if job.task_range and index in job.task_range]

    def _still_to_succeed(self, row: Row, jobs: list[Job]) -> Terms:
        """The ids of the live jobs whose success now amounts to that of these."""
        if not jobs or sum(job.weight for job in jobs if job.state != "COMPLETED") > _MOST_TERMS:
            return None
        awaited = []
        for job in jobs:
            latest = row.latest(job)
            if job.task_range and (rerun := self._picture.saved.rerun_of(job)):
                # A range's fate speaks only for its first task.
                later = self._picture.by_key.get(str(rerun.id))
                each = [
                    self._still_to_succeed(later, self._task(later, at)) if later else None for at in job.task_range
                ]
                if None in each:
                    return None
                awaited += [term for terms in each for term in terms or ()]
            elif latest.pending or latest.running:
                awaited += [latest.task(index).id for index in job.indices] or [latest.id]
            elif latest.state != "COMPLETED" or latest.died:
                return None
        return awaited
