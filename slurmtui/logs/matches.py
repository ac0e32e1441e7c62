"""A file that matches one of a job's patterns, and how much of it is the job's own."""

import os
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from slurmtui.logs.found import LogFile
from slurmtui.logs.launchers import USUAL
from slurmtui.logs.ownership import LogShare, share_of
from slurmtui.logs.patterns import aside_name, is_unique
from slurmtui.model.job import Job
from slurmtui.system.files import Files


class Match(NamedTuple):
    path: str
    kind: str
    weight: int = USUAL
    pattern: str = ""  # Given when a rerun writes by the same pattern.
    status: os.stat_result | None = None
    appends: bool = False


# The other jobs whose output goes to a path. It is told whether that path is appended to.
Writers = Callable[[str, bool], Sequence[Job]]


def tidy(path: str) -> str:
    return path if "/../" in path else os.path.normpath(path)  # `..` may follow a link.


def distinct(matches: Iterable[Match]) -> dict[str, Match]:
    first: dict[str, Match] = {}
    for each in matches:
        first.setdefault(each.path, each)
    return first


def same_job(job: Job, attempts: Sequence[Job], later: bool) -> list[Job]:
    others = (each for each in attempts if (each.submit > job.submit if later else each.submit < job.submit))
    return [each for each in others if each.id == job.id and each.start is not None]


def describe(
    files: Files, match: Match, job: Job, attempts: Sequence[Job], writers: Writers, kept_aside: bool
) -> LogFile | None:
    """The label is the whole first path, for `labels` to shorten."""
    path, status = match.path, match.status
    if kept_aside and match.kind != "wrapper" and (copy := files.status(aside_name(path, job))):
        path, status = aside_name(path, job), copy  # It has the time of the file that it was made from.
    status = status or files.status(path)
    if status is None:
        return None
    share: LogShare = "own"
    if match.kind != "wrapper":
        has_its_id = is_unique(match.pattern, job)
        others = [] if path != match.path else same_job(job, attempts, later=True)
        if not has_its_id:
            others += writers(match.path, match.appends)
        share = share_of(job, status, has_its_id, match.appends, others)
        # A requeue can follow a failure within the clocks' slack, and only Slurm's own files are emptied for it.
        survives_a_requeue = match.appends or match.kind == "program"
        if job.restarts and survives_a_requeue and status.st_mtime < (job.start or 0):
            share = "left over"
    return LogFile(path, match.path, match.kind, share, status.st_size, match.weight)
