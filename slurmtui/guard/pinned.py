"""Noticing that a pinned job has lost its node.

Slurm requeues such a job to wait for that node, and no dependency fires on a requeue. So the guard turns Slurm's
requeue off, which makes the failure an end. Where that would do harm or is not enough, it sets an alarm.
"""

import os
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress

from slurmtui.model.ids import compact_ids
from slurmtui.model.job import Job
from slurmtui.rerun.plan.placement import asked_for_nodes
from slurmtui.rerun.plan.task_count import is_spoilt_by_edits, stated_tasks
from slurmtui.rerun.request.facts import Source
from slurmtui.rows.healings import ancestors
from slurmtui.rows.saved_actions import SavedActions
from slurmtui.sbatch.options import value_of
from slurmtui.session.session import Session
from slurmtui.store.records import PinRun, base_of
from slurmtui.store.store import Store
from slurmtui.system.errors import Refused

_TIME_TO_END = 300  # Slurm checks time limits twice a minute, and then lets the job clean up.
_IF_UNLIMITED = 86400


def pinned_among(sources: Iterable[Source], store: Store, saved: SavedActions) -> set[int]:
    """The run that chose a named pin's nodes did not name them itself."""
    named, pinned = set(map(base_of, store.records("pin_runs", PinRun))), set()
    for source in sources:
        has_named_pin = not named.isdisjoint(ancestors(source.jobs[0], saved))
        if has_named_pin or asked_for_nodes(source) or (source.launcher and source.launcher.fixed_nodes):
            pinned.add(source.jobs[0].base)
    return pinned


def must_keep_requeue(source: Source, saved: SavedActions) -> bool:
    """Whether it shows any sign of requeueing itself, or would be changed by the edit."""
    options, job = source.work.all_options, source.jobs[0]
    # Lightning and submitit requeue from Python, on the signal that they ask for.
    if any(option.name in ("requeue", "signal") for option in options):
        return True
    if b"requeue" in (source.work.script or os.fsencode(value_of(options, "wrap") or "")).lower():
        return True
    if any(each.restarts for each in source.jobs) and job.base not in saved.reruns:
        return True
    tasks, on_a_node = stated_tasks(options)
    return is_spoilt_by_edits(options) or 0 < tasks < on_a_node * job.tres.nodes


def is_requeueable(job: Job) -> bool:
    return bool(not job.ended and job.queued and job.queued.requeueable)


def forbid_requeue(session: Session, jobs: Sequence[Job]) -> None:
    """A site may refuse, so the queue is read again."""
    if requeueable := list(filter(is_requeueable, jobs)):
        _set_requeue(session, requeueable, "0")
        session.read_queue()


def allow_requeue(session: Session, bases: Collection[int]) -> None:
    if bases:
        live = [job for job in session.read_queue() if job.base in bases and not job.ended]
        _set_requeue(session, [job for job in live if not is_requeueable(job)], "1")


def _set_requeue(session: Session, jobs: Sequence[Job], value: str) -> None:
    plain = ",".join(job.id for job in jobs if not job.in_array)
    arrays = compact_ids(job for job in jobs if job.in_array)
    with suppress(Refused):
        session.cluster.update([plain, *arrays] if plain else arrays, {"Requeue": value})


def may_be_stranded(job: Job) -> bool:
    """Whether the loss of a node would leave it waiting, and wake no guard."""
    is_pinned = bool(job.queued and job.queued.required_nodes)
    return is_pinned and (job.pending or is_requeueable(job))


def may_be_moved(jobs: Iterable[Job], store: Store) -> list[Job]:
    """The runs that choose a named pin's nodes. Slurm takes no node list once a job runs, so a requeue frees them."""
    named = set(map(base_of, store.records("pin_runs", PinRun)))
    free = [job for job in jobs if job.base in named and job.queued and not job.queued.required_nodes]
    return [job for job in free if is_requeueable(job) and not job.in_array]


def alarm_delay(jobs: Iterable[Job], armed: float, now: float) -> int | None:
    """The seconds until the first of the submissions that may be stranded should have ended."""
    delays: dict[int, float] = {}
    for job in filter(may_be_stranded, jobs):
        limit = job.time_limit or _IF_UNLIMITED
        left: float = limit - job.used(now)
        if job.state != "RUNNING" or left <= 0:
            # As long again as it has waited, so that a month in the queue takes only a few alarms.
            left = max(limit, now - max(job.submit, armed))
        delays[job.base] = max(left, delays.get(job.base, 0))
    return int(min(delays.values())) + _TIME_TO_END if delays else None
