"""Taking a rerun that has reached Slurm to its end: it is released and checked, or it is taken back."""

from collections.abc import Callable, Sequence
from contextlib import suppress

from slurmtui.model.cluster import Cluster
from slurmtui.model.ids import abridged, compact_ids
from slurmtui.model.indices import Indices
from slurmtui.model.job import Job
from slurmtui.rerun.apply.held import Distorted, is_held, read_back, set_up, wrong_nodes
from slurmtui.rerun.plan.dependents import awaited_ids, repointed
from slurmtui.rerun.plan.outcome import Difference, differences, never_to_start, over_its_limits
from slurmtui.rerun.request.refused_edits import EVERY_EDIT, NODE_COUNT, of_jobs_named, remember_refusal
from slurmtui.rerun.request.steps import Steps, steps_of
from slurmtui.session.session import Session
from slurmtui.store.records import Rerun
from slurmtui.store.store import Store
from slurmtui.system.errors import Refused, SlurmUnavailable
from slurmtui.system.text import listed


class EditRefused(Refused):
    """The held job could not be set up, and was cancelled. A submission that needs no edit may still go."""


def finish(
    session: Session,
    key: str,
    rerun: Rerun,
    found: list[Job],
    warnings: list[str],
    pinned: Callable[[int], None] = lambda _: None,
) -> Rerun:
    """Go on from whatever stage it has reached."""
    cluster, store, steps = session.cluster, session.store, steps_of(rerun)
    if rerun.stage == "holding":
        rerun = note_arrival(store, key, rerun, found)
    if steps.held:
        try:
            found = _edit_and_release(session, rerun, found, pinned)
        except Refused as error:
            raise _take_back(session, key, rerun, str(error), _refused_edit(error, steps, found)) from error
    else:
        store.remember(found)

    found_wrong = _check(cluster, steps, found)
    if reasons := [each.text for each in found_wrong if each.stops_it]:
        raise _take_back(
            session, key, rerun, "; ".join(reasons[:2]), of_jobs_named(found[0].name) if rerun.requeue else ""
        )
    warnings += [f"{found[0].base}{session.id_suffix}: {each.text}." for each in found_wrong]
    if not steps.is_copy:
        rerun = rerun._replace(stage="releasing")  # From here on it stands for the job.
        store.save("reruns", {key: rerun})
        _repoint(session, rerun.base, Indices.union(job.indices for job in found), warnings)
    return close(store, key, rerun)


def adopt(session: Session, key: str, rerun: Rerun, found: list[Job], warnings: list[str]) -> None:
    """A rerun that got away before it was checked is left to run, and what is wrong with it is told."""
    steps = steps_of(rerun)
    close(session.store, key, note_arrival(session.store, key, rerun, found) if found else rerun)
    if live := [job for job in found if job.in_queue]:
        wrong = _check(session.cluster, steps, live)
        warnings += [f"{live[0].base} went on before it could be checked: {each.text}." for each in wrong]
    if not steps.is_copy:
        _repoint(session, rerun.base, Indices.union(job.indices for job in found), warnings)


def _edit_and_release(session: Session, rerun: Rerun, found: list[Job], pinned: Callable[[int], None]) -> list[Job]:
    cluster, steps = session.cluster, steps_of(rerun)
    counted = {job.id: _tasks(job) for job in found}
    if rerun.stage == "holding":
        found = set_up(cluster, rerun, steps, found, pinned)
        # On 22.05 nothing else may ever see its new log names. One that reads COMPLETING is still the old attempt.
        session.store.remember([job for job in found if job.pending])
        _check_task_counts(counted, found)
    if held := [job for job in found if is_held(job)]:
        cluster.release(compact_ids(held))
        found = read_back(cluster, rerun, lambda jobs: jobs and not any(map(is_held, jobs)))
        if not found or any(map(is_held, found)):
            raise Refused("Slurm would not release it")
        _check_task_counts(counted, found)
    return found


def _tasks(job: Job) -> int:
    return (job.queued.tasks or 0) if job.queued else 0


def _check_task_counts(before: dict[str, int], jobs: Sequence[Job]) -> None:
    """Slurm counts a job's tasks anew at every update, a release too, and does not always get it right."""
    for job in jobs:
        had = before.get(job.id, min(before.values()))
        if 0 < _tasks(job) < had:
            raise Distorted(f"it had {had} tasks, and after an update Slurm gives it {_tasks(job)}")


def _check(cluster: Cluster, steps: Steps, jobs: Sequence[Job]) -> list[Difference]:
    found = [each for job in jobs for each in differences(steps.expected, job)]
    if wrong := wrong_nodes(cluster, steps, jobs):
        found.insert(0, Difference(f"Slurm did not take the nodes for {wrong[0].id}"))
    if steps.expected.may_not_fit and jobs[0].pending:
        with suppress(SlurmUnavailable):
            found += over_its_limits(jobs[0], cluster.limits(jobs[0].qos), cluster.partitions())
    found += never_to_start(steps.expected, jobs[0])
    return list(dict.fromkeys(found))


def _refused_edit(error: Refused, steps: Steps, found: Sequence[Job]) -> str:
    """The narrowest lesson that keeps this rerun from being tried in the same way again."""
    if isinstance(error, Distorted) or steps.expected.chosen or steps.fields.keys() - {"StartTime", "StdOut"}:
        return of_jobs_named(found[0].name)
    return NODE_COUNT if steps.with_count and any(place.required for place in steps.places) else EVERY_EDIT


def _take_back(session: Session, key: str, rerun: Rerun, reason: str, lesson: str) -> Refused:
    """Cancel the rerun, which leaves the failure flagged and its log as it was. Return the error to raise."""
    cluster, store = session.cluster, session.store
    live = [job for job in read_back(cluster, rerun, lambda _: True) if not job.ended]
    with suppress(Refused):  # It shows below.
        cluster.cancel(compact_ids(live) if rerun.requeue else [str(rerun.id)])
    remaining = read_back(cluster, rerun, lambda jobs: not any(job.pending for job in jobs))
    if any(job.pending for job in remaining):
        close(store, key, rerun._replace(error=reason))
        return Refused(f"{reason}; Slurm would not cancel it either, so it is still queued")
    if rerun.requeue:
        close(store, key, rerun._replace(withdrawn=True))
    else:
        store.save("reruns", {key: None})
        if submission := steps_of(rerun).submission:  # Or it would pass for a rerun by hand, and clear the flag.
            disowned = {f"{rerun.id}@{rerun.submit}": submission._replace(is_copy=True)._asdict()}
            store.shard(rerun.id or 0).put("submissions", disowned)
    said = f"{reason}; {'its requeue' if rerun.requeue else f'the new job {rerun.id}{session.id_suffix}'} was cancelled"
    if not lesson or not live:  # With nothing live, its owner has cancelled it meanwhile.
        return Refused(said)
    remember_refusal(store, lesson)
    return EditRefused(said)


def note_arrival(store: Store, key: str, rerun: Rerun, found: list[Job]) -> Rerun:
    """Save what went in: the tasks that were requeued, or the new job and how it was submitted."""
    if submission := steps_of(rerun).submission:
        rerun = rerun._replace(id=found[0].base, submit=found[0].submit)
        store.save_submission(found[0].base, found[0].submit, submission)
    elif tasks := Indices.union(job.indices for job in found):
        went = {name: str(Indices.parse(listed) & tasks) for name, listed in rerun.of.items()}
        rerun = rerun._replace(of={name: listed for name, listed in went.items() if listed})
    store.save("reruns", {key: rerun})
    return rerun


def close(store: Store, key: str, rerun: Rerun) -> Rerun:
    steps = steps_of(rerun)
    rerun = rerun._replace(stage="done", steps=steps.lasting().stored())
    store.save("reruns", {key: None if steps.is_copy else rerun})
    return rerun


def _repoint(session: Session, base: int, tasks: Indices, warnings: list[str]) -> None:
    if not (awaited := awaited_ids(base, session.picture)):
        return
    updates, _ = repointed(base, tasks, session.refresh(awaited))
    for dependency, ids in updates.items():
        try:
            session.cluster.update(ids, {"Dependency": dependency})
        except Refused as error:
            warnings.append(f"{listed([*map(abridged, ids)])} could not be pointed at the rerun: {error}.")
