"""Telling that a rerun failed just as the attempt before it did, whose record and log may be gone by then."""

import os
import zlib
from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache

from slurmtui.indices import Indices
from slurmtui.model import Job
from slurmtui.rows.board import Picture

_parse = lru_cache(maxsize=16)(Indices.parse)


def _fingerprint(job: Job, picture: Picture) -> str:
    """A checksum, so that no text from a log is stored."""
    return f"{zlib.crc32(os.fsencode(picture.finding(job).likeness)):x}"


def failures_of(jobs: Iterable[Job], picture: Picture) -> dict[str, str]:
    """The tasks that failed in each way, for the rerun's record."""
    alike = defaultdict(list)
    for job in jobs:
        alike[_fingerprint(job, picture)].append(job.indices)
    return {fingerprint: str(Indices.union(tasks)) for fingerprint, tasks in alike.items()}


def failed_as_before(job: Job, picture: Picture) -> bool:
    notes = picture.notes
    if job.restarts != 0 and (earlier := picture.row_of(job).attempts(job)[:-1]):
        rerun = notes.rerun_of(earlier[-1])
    else:
        rerun = notes.rerun_by_id[job.base] if notes.original(job) else None
    tasks = rerun.steps.get("failures", {}).get(_fingerprint(job, picture)) if rerun else None
    return tasks is not None and (not tasks or job.task_id in _parse(tasks))
