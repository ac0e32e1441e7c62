"""Telling a rerun among the user's jobs, even when its sbatch never answered."""

from collections.abc import Sequence
from contextlib import suppress

from slurmtui.causes.record import was_refused
from slurmtui.model import hostlist
from slurmtui.model.indices import Indices
from slurmtui.model.job import Job
from slurmtui.rerun.request.steps import Steps, steps_of
from slurmtui.sbatch.options import Option
from slurmtui.session.session import Session
from slurmtui.store.records import Rerun, submit_of
from slurmtui.system.errors import SlurmUnavailable

_CLOCKS_DIFFER = 60
_ARRIVES_WITHIN = 600  # A call's credential has expired by then.


def marker(key: str) -> Option:
    """A later --begin overrides this one, so a site's rules never see it. Accounting's submit line keeps it."""
    return Option("begin", f"now+{1000 + int(key, 16) % 10**7}")


def records_of(rerun: Rerun, jobs: Sequence[Job]) -> list[Job]:
    """Of a requeue, or of a new job whose id is known."""
    if not rerun.requeue:
        return [job for job in jobs if job.base == rerun.id and job.submit == (rerun.submit or job.submit)]
    restarts = steps_of(rerun).restarts
    rounds = [(submit_of(name), Indices.parse(tasks) if tasks else None) for name, tasks in rerun.of.items()]

    def is_later(job: Job) -> bool:
        # While it still reads COMPLETING, only its count of restarts has changed.
        counted = restarts is not None and (job.restarts or 0) > restarts
        return any((counted or job.submit > at) and (tasks is None or job.task_id in tasks) for at, tasks in rounds)

    return [job for job in jobs if job.base == rerun.base and job.restarts and is_later(job)]


def find(session: Session, key: str, rerun: Rerun, jobs: Sequence[Job]) -> list[Job]:
    """The records of the rerun, as far as it went in."""
    if rerun.requeue or rerun.id:
        return records_of(rerun, jobs)
    steps = steps_of(rerun)
    if not steps.name:  # Begun by a release that put its mark in the comment.
        return [job for job in jobs if job.queued and job.queued.comment.endswith(f"slurmtui:{key}")]
    alike = _candidates(session, rerun, steps, jobs)
    lines = _submit_lines(session, alike)
    ours = {base for base, line in lines.items() if f" {marker(key)} " in line}
    # Without accounting's word, only a job that waits as ours would, or has our pin, can be it.
    if not ours and rerun.stage != "dropped":
        ours = {job.base for job in alike if job.base not in lines and _looks_like_ours(session, job, rerun, steps)}
    return [job for job in alike if job.base in ours] if len(ours) == 1 else []


def _candidates(session: Session, rerun: Rerun, steps: Steps, jobs: Sequence[Job]) -> list[Job]:
    """The jobs with the rerun's name that arrived at about its time, and are not known to be something else."""
    others = {*steps.queued_before, *session.picture.saved.rerun_by_id, rerun.base}
    earliest, latest = rerun.at - _CLOCKS_DIFFER, rerun.at + _ARRIVES_WITHIN
    namesakes = (job for job in jobs if job.name == steps.name and job.base not in others)
    return [job for job in namesakes if earliest < job.submit < latest and not was_refused(job)]


def _submit_lines(session: Session, jobs: Sequence[Job]) -> dict[int, str]:
    with suppress(SlurmUnavailable):
        if lacking := {job.base for job in jobs if not job.submit_line}:
            jobs = [*jobs, *session.cluster.look_up(lacking)]
    return {job.base: job.submit_line for job in jobs if job.submit_line}


def _looks_like_ours(session: Session, job: Job, rerun: Rerun, steps: Steps) -> bool:
    if job.queued is None or session.store.submission([job]):
        return False
    tasks = Indices.union(Indices.parse(each) for each in rerun.of.values() if each)
    if job.in_array != bool(tasks) or len(job.indices & tasks) != len(job.indices):
        return False
    if steps.held:
        return job.held
    pins = [set(hostlist.expand(place.required)) for place in steps.places if place.required]
    if pins:
        return set(hostlist.expand(job.queued.required_nodes)) in pins
    return job.queued.reason == "BeginTime"
