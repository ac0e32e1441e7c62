"""What the saved state says of a job's earlier attempts. Every process reads the same, so the count holds for all."""

from collections.abc import Collection, Iterator, Mapping
from functools import lru_cache

from slurmtui.model.indices import Indices
from slurmtui.model.job import Job
from slurmtui.rows.picture import Picture
from slurmtui.rows.pipelines import line_of_reruns
from slurmtui.rows.remedies import Failure, Terms
from slurmtui.rows.saved_actions import SavedActions
from slurmtui.store.guards import Healing

_parsed = lru_cache(maxsize=256)(Indices.parse)


def failure_of(job: Job, picture: Picture, terms: Terms, is_pinned: bool) -> Failure:
    """All that the policy needs but the site's limits."""
    earlier, progress = earlier_healings(job, picture.saved), picture.run(job).progress
    estimate = progress.estimate if progress else None
    return Failure(
        finding=picture.finding(job),
        state=job.state,
        reruns=len(earlier),
        is_pinned=is_pinned,
        time=job.time_limit,
        memory=job.memory_per_node,
        needed=progress.needed if progress else None,
        may_need_less=estimate.finish - estimate.earliest if estimate and estimate.unchecked else 0,
        reached=reached_by(job, picture, terms),
        reached_before=next((each.reached for each in earlier if each.reached), ()),
    )


def reached_by(job: Job, picture: Picture, terms: Terms) -> tuple[float, ...]:
    """How far the log of a job that is to resume shows that it got."""
    progress = picture.run(job).progress
    if not (terms.resume and progress and job.state == "TIMEOUT"):
        return ()
    return progress.position or (() if progress.fraction is None else (progress.fraction,))


def ancestors(job: Job, saved: SavedActions) -> list[int]:
    """Its id, and then those of the jobs that it is a rerun of."""
    return line_of_reruns(job.base, saved.rerun_by_id) if saved.original(job) else [job.base]


def earlier_healings(job: Job, saved: SavedActions) -> list[Healing]:
    """The latest first, back to the last rerun that was made by hand: after that the count starts anew."""
    found: list[Healing] = []
    for base in ancestors(job, saved):
        for rerun in reversed(saved.reruns.get(base, ())):
            attempts = set(_attempts_of(job, rerun.of))
            if not attempts:
                continue
            healing = _healing_of(job, attempts, saved.guards.healings.get(base, ()))
            if healing is None:
                return found
            if healing not in found:  # A requeue that had to be submitted anew has two records.
                found.append(healing)
    return found


def _healing_of(job: Job, attempts: set[str], healings: Collection[Healing]) -> Healing | None:
    return next((each for each in healings if not attempts.isdisjoint(_attempts_of(job, each.of))), None)


def _attempts_of(job: Job, named: Mapping[str, str]) -> Iterator[str]:
    """Those of the named attempts that were of this job's task."""
    for key, tasks in named.items():
        if not tasks or (job.indices and job.indices[0] in _parsed(tasks)):
            yield key
