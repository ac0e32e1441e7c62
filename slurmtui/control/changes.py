"""Cancelling, signalling, holding, releasing and unpinning, on exactly the jobs that are given."""

import time
from collections import defaultdict
from collections.abc import Callable, Sequence

from slurmtui.model import hostlist
from slurmtui.model.cluster import Pin
from slurmtui.model.ids import brief_ids, compact_ids
from slurmtui.model.indices import Indices
from slurmtui.model.job import Job
from slurmtui.session.session import Session
from slurmtui.system.errors import Refused
from slurmtui.system.text import plural

_READ_BACK_PAUSES = (0, 0.5, 1.5)
_ENDING = ("COMPLETING", "STAGE_OUT", "CANCELLED")


def counted(jobs: Sequence[Job]) -> str:
    return plural(sum(job.weight for job in jobs), "task" if all(job.in_array for job in jobs) else "job")


def as_now(targets: Sequence[Job], queue: Sequence[Job]) -> list[Job]:
    """The queue's records of these very attempts, cut down to the targets. A later attempt is another job."""
    rounds = defaultdict(list)
    for job in targets:
        rounds[job.base, job.submit, job.het_offset].append(job.indices)
    wanted = {key: Indices.union(sets) for key, sets in rounds.items()}
    found = []
    for job in queue:
        tasks = wanted.get((job.base, job.submit, job.het_offset))
        if tasks is None:
            continue
        if job.task_range and (shared := job.task_range & tasks):
            found.append(job._replace(task_range=shared))
        elif not job.in_array or job.task_id in tasks:
            found.append(job)
    return found


def still_fitting(
    session: Session, targets: Sequence[Job], verb: str, fits: Callable[[Job], bool]
) -> tuple[list[Job], str]:
    """The targets as they are now, and a remark on any that have moved on. Raise Refused if all have."""
    jobs = [job for job in as_now(targets, session.read_queue()) if fits(job)]
    if not jobs:
        raise Refused(f"Nothing was {verb}: {brief_ids(targets)} moved on in the meantime")
    missed = sum(job.weight for job in targets) - sum(job.weight for job in jobs)
    return jobs, f" {missed:,} more had moved on in the meantime." if missed else ""


def apply(
    session: Session,
    targets: Sequence[Job],
    verb: str,
    act: Callable[[list[Job]], None],
    took_effect: Callable[[Job], object] | None,
    fits: Callable[[Job], bool] = lambda job: not job.ended,
) -> str:
    """Act on the targets that still fit, and return a sentence. Raise Refused, naming them, if any was left out."""
    jobs, moved_on = still_fitting(session, targets, verb, fits)
    reason = ""
    try:
        act(jobs)
    except Refused as error:
        reason = str(error)
    failed = jobs if reason else []
    if took_effect:
        failed = unchanged(session, jobs, took_effect, was_refused=bool(reason))
    if failed:
        done = sum(job.weight for job in jobs) - sum(job.weight for job in failed)
        names = brief_ids(failed, 12)
        lead = f"{done:,} {verb}, but not {names}" if done else f"Not {verb}: {names}"
        raise Refused(f"{lead} ({reason or 'Slurm shows no change'}).{moved_on}")
    return f"{verb.capitalize()} {counted(jobs)}: {brief_ids(jobs)}.{moved_on}"


def unchanged(
    session: Session, jobs: Sequence[Job], took_effect: Callable[[Job], object], was_refused: bool = False
) -> list[Job]:
    """The jobs that the queue shows no change in. Slurm gets a moment to catch up, unless it refused."""
    left = list(jobs)
    for pause in _READ_BACK_PAUSES:
        time.sleep(pause)
        left = [job for job in as_now(jobs, session.read_queue()) if not took_effect(job)]
        if not left or was_refused:
            break
    return left


def with_all_parts(jobs: Sequence[Job], queue: Sequence[Job]) -> list[Job]:
    """A cancel or a signal for one part of a heterogeneous job can reach every part, so all are targets."""
    bases = {job.base for job in jobs if job.het_offset is not None}
    parts = sorted((job for job in queue if job.base in bases and not job.ended), key=lambda job: job.raw_id)
    return [job for job in jobs if job.base not in bases] + parts


def _once_each(jobs: Sequence[Job]) -> list[str]:
    return list(dict.fromkeys(word.partition("+")[0] for word in compact_ids(jobs)))


def cancel(session: Session, jobs: Sequence[Job]) -> str:
    cluster = session.cluster
    return apply(
        session,
        jobs,
        "cancelled",
        lambda now: cluster.cancel(_once_each(now)),
        lambda job: job.ended or job.state in _ENDING,
    )


def signal(session: Session, jobs: Sequence[Job], name: str) -> str:
    """A signal leaves no trace in Slurm to read back. To a pending job, KILL would be a cancel."""
    cluster = session.cluster
    return apply(
        session, jobs, "signalled", lambda now: cluster.cancel(_once_each(now), name), None, lambda job: job.running
    )


def _is_pending(job: Job) -> bool:
    return job.pending


def hold(session: Session, jobs: Sequence[Job]) -> str:
    cluster = session.cluster
    return apply(session, jobs, "held", lambda now: cluster.hold(compact_ids(now)), lambda job: job.held, _is_pending)


def release(session: Session, jobs: Sequence[Job]) -> str:
    cluster = session.cluster
    return apply(
        session, jobs, "released", lambda now: cluster.release(compact_ids(now)), lambda job: not job.held, _is_pending
    )


def set_nodes(session: Session, jobs: Sequence[Job], nodes: str) -> None:
    """Pin pending jobs, or with no nodes unpin them. What they exclude stays, apart from the pinned nodes."""
    cluster, pinned = session.cluster, set(hostlist.expand(nodes))
    exclusions = {base: cluster.exclusions(base) for base in {job.base for job in jobs}}
    pins = []
    for job in jobs:
        excluded = hostlist.compress(set(hostlist.expand(exclusions[job.base].get(job.raw_id, ""))) - pinned)
        pins += [Pin(each.id, nodes, excluded) for each in job.singly()]
    cluster.pin(pins)


def unpin(session: Session, jobs: Sequence[Job]) -> str:
    def free(job: Job) -> bool:
        return not (job.pending and job.queued and job.queued.required_nodes)

    return apply(session, jobs, "unpinned", lambda now: set_nodes(session, now, ""), free, _is_pending)
