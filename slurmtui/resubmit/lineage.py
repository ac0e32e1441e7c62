"""What a rerun's record keeps of the attempts before it, whose own records and logs may be gone when it fails."""

import os
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import lru_cache

from slurmtui import hostlist
from slurmtui.indices import Indices
from slurmtui.model import Job
from slurmtui.resubmit.plan import Order, Place
from slurmtui.rows.board import Picture
from slurmtui.store.records import Rerun

KEPT_STEPS = ("fields", "failures", "failed_on", "pins")

_parse = lru_cache(maxsize=4096)(Indices.parse)


def lineage_of(order: Order, picture: Picture) -> dict[str, dict[str, str]]:
    """For the rerun's record: tables from a value to the tasks that had it."""
    return {
        "failures": _tasks_by(order.jobs, lambda job: _fingerprint(job, picture)),
        "failed_on": _tasks_by(order.jobs, lambda job: hostlist.compress(failed_on(job, picture))),
        "pins": _tasks_by(order.jobs, lambda job: order.places.get(job, Place()).required),
    }


def failed_as_before(job: Job, picture: Picture) -> bool:
    return _value_for(job, _made_by(job, picture), "failures") == _fingerprint(job, picture)


def failed_on(job: Job, picture: Picture) -> set[str]:
    """The nodes of this attempt and of all before it, under whatever id."""
    own = {node for attempt in picture.row_of(job).attempts(job) for node in attempt.nodes}
    return own.union(hostlist.expand(_value_for(job, _submitted_by(job, picture), "failed_on")))


def with_its_pin(job: Job, picture: Picture) -> Job:
    """A rerun that was cancelled as it waited had no nodes, but it had been promised some."""
    return job if job.node_list else job._replace(node_list=_value_for(job, _made_by(job, picture), "pins"))


def _fingerprint(job: Job, picture: Picture) -> str:
    """A checksum, so that no text from a log is stored."""
    return f"{zlib.crc32(os.fsencode(picture.finding(job).likeness)):x}"


def _made_by(job: Job, picture: Picture) -> Rerun | None:
    if job.restarts != 0 and (earlier := picture.row_of(job).attempts(job)[:-1]):
        return picture.notes.rerun_of(earlier[-1])
    return _submitted_by(job, picture)


def _submitted_by(job: Job, picture: Picture) -> Rerun | None:
    return picture.notes.rerun_by_id[job.base] if picture.notes.original(job) else None


def _tasks_by(jobs: Iterable[Job], value_of: Callable[[Job], str]) -> dict[str, str]:
    alike = defaultdict(list)
    for job in jobs:
        alike[value_of(job)].append(job.indices)
    return {value: str(Indices.union(tasks)) for value, tasks in alike.items() if value}


def _value_for(job: Job, rerun: Rerun | None, table: str) -> str:
    """Empty unless one value holds for all the record's tasks."""

    def holds(tasks: str) -> bool:
        if job.waiting:
            return len(job.waiting & _parse(tasks)) == job.weight
        return not tasks or job.task_id in _parse(tasks)

    return next((value for value, tasks in (rerun.steps.get(table, {}) if rerun else {}).items() if holds(tasks)), "")
