"""Editing pending jobs."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from slurmtui.control.changes import counted, set_nodes, still_fitting, unchanged
from slurmtui.model import hostlist
from slurmtui.model.ids import brief_ids, compact_ids
from slurmtui.model.job import Job
from slurmtui.model.units import megabytes, rounded_limit, slurm_time
from slurmtui.session.session import Session
from slurmtui.store.records import JobEdit, name_attempts
from slurmtui.system.errors import BadInput, CannotSave, Refused


class Edit(NamedTuple):
    """None leaves a thing as it is. An empty dependency or pin removes it."""

    time: int | None = None
    memory: int | None = None  # For each node.
    cpus: int | None = None  # For each task.
    gpus: int | None = None  # For each node or the whole job: as it asked for them.
    partition: str | None = None
    qos: str | None = None
    throttle: int | None = None
    dependency: str | None = None
    pin: str | None = None


def edit(session: Session, targets: Sequence[Job], wanted: Edit) -> str:
    if wanted.pin or wanted.partition:
        _check_pins(session, targets, wanted)
    jobs, moved_on = still_fitting(session, targets, "edited", lambda job: job.pending)
    try:
        _send(session, jobs, wanted)
    except Refused as error:  # Slurm does not print every field, so no reading back can overrule it.
        raise Refused(f"Slurm refused: {error}") from error
    if lacking := unchanged(session, jobs, lambda job: not _ignored(job, wanted)):
        names = " and ".join(sorted({name for job in lacking for name in _ignored(job, wanted)}))
        raise Refused(f"Slurm took the edit, but {brief_ids(lacking, 12)} kept the old {names}.{moved_on}")
    return f"Edited {counted(jobs)}: {brief_ids(jobs)}.{moved_on}"


def _send(session: Session, jobs: list[Job], wanted: Edit) -> None:
    cluster = session.cluster
    fields = {
        "TimeLimit": wanted.time and slurm_time(wanted.time),
        "MinMemoryNode": wanted.memory and megabytes(wanted.memory),
        "Partition": wanted.partition,
        "QOS": wanted.qos,
        "Dependency": wanted.dependency,
    }
    given = {name: str(value) for name, value in fields.items() if value is not None}
    if wanted.cpus or wanted.gpus is not None:
        for base, first in {job.base: job for job in reversed(jobs)}.items():
            counts = cluster.resizing_fields(first, wanted.cpus, wanted.gpus)
            cluster.update(compact_ids(job for job in jobs if job.base == base), given | counts)
    elif given:
        cluster.update(compact_ids(jobs), given)
    _remember(session, jobs, wanted)
    if wanted.throttle is not None:
        arrays = sorted({str(job.base) for job in jobs if job.in_array})
        cluster.update(arrays, {"ArrayTaskThrottle": str(wanted.throttle)})
    if wanted.pin is not None:
        set_nodes(session, jobs, wanted.pin)


def _remember(session: Session, jobs: Sequence[Job], wanted: Edit) -> None:
    """So that a rerun asks for the same. If that cannot be saved, the rerun's own check finds the difference."""
    memory = megabytes(wanted.memory) if wanted.memory else None
    record = JobEdit(name_attempts(jobs), wanted.time, memory, wanted.cpus, wanted.gpus, wanted.partition, wanted.qos)
    if record != JobEdit(record.of):
        with suppress(CannotSave):
            session.store.save("edits", {f"{jobs[0].base}@{os.urandom(4).hex()}": record})


def _check_pins(session: Session, jobs: Sequence[Job], wanted: Edit) -> None:
    """Slurm accepts a node outside the partition, and the job then waits for ever."""
    places = {
        (name, wanted.partition or job.partition)
        for job in jobs
        if job.queued
        for name in hostlist.expand(job.queued.required_nodes if wanted.pin is None else wanted.pin)
    }
    nodes = session.read_nodes().snapshot.nodes if places else {}
    for name, partition in sorted(places):
        if not re.fullmatch(r"[\w.-]+", name) or (nodes and name not in nodes):
            raise BadInput(f"there is no node {name!r}")
        if nodes and not nodes[name].is_in(partition):
            raise BadInput(f"the pinned node {name} is not in partition {partition}")


def _ignored(job: Job, wanted: Edit) -> list[str]:
    """The fields that do not read back as they were asked for."""
    if not (job.pending and job.queued):
        return []  # The edit let it start.
    pairs = {
        "time": (wanted.time and rounded_limit(wanted.time), job.time_limit),
        "memory": (wanted.memory and megabytes(wanted.memory), megabytes(job.queued.min_memory or 0)),
        "partition": (wanted.partition and set(wanted.partition.split(",")), set(job.partition.split(","))),
        "QOS": (wanted.qos and wanted.qos.lower(), job.qos.lower()),
        "pin": (
            None if wanted.pin is None else set(hostlist.expand(wanted.pin)),
            set(hostlist.expand(job.queued.required_nodes)),
        ),
    }
    return [name for name, (asked, shown) in pairs.items() if asked is not None and asked != shown]
