"""Whether a script as it is today can stand for the one that a job ran."""

import os
import stat
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from slurmtui.model.job import Job
from slurmtui.sbatch.options import value_of
from slurmtui.sbatch.script import directives, read_script
from slurmtui.system.files import Files, way_to
from slurmtui.work.record import Work, reported_work

NEXT_SUBMISSION = 2  # Seconds in which a loop that rewrites a script submits it again.
_MOST_LINKS = 8
_ONE_CALL = 0.01  # Seconds between the times that one system call sets.

_Way = dict[str, os.stat_result | None]  # A path and the folders above it.


class ScriptFile(NamedTuple):
    text: bytes | None = None
    changed_at: float = 0  # Of the file, or of any link on the way to it.


def look_at_script(files: Files, path: str) -> ScriptFile:
    text = read_script(path, files) if path else None
    way = _statuses_on_the_way(files, path) if text else {}
    status = way.get(path)
    if status and stat.S_ISLNK(status.st_mode):
        status = files.status(path)
    if status is None:
        return ScriptFile()
    # A file that was moved into place keeps its old mtime, but not its ctime.
    return ScriptFile(text, max(status.st_mtime, status.st_ctime, _links_changed_at(files, way, status.st_uid)))


def _statuses_on_the_way(files: Files, path: str) -> _Way:
    way = way_to(path)
    return dict(zip(way, files.statuses(way, follow_links=False), strict=True))


def _links_changed_at(files: Files, way: _Way, owner: int, depth: int = 0) -> float:
    """Pointing a link elsewhere makes a new link. A folder that was moved into place counts as one."""
    if depth >= _MOST_LINKS:
        return 0
    latest = 0.0
    for path, status in way.items():
        # An automounter makes its links anew, and those are root's.
        if status and stat.S_ISLNK(status.st_mode) and (status.st_uid != 0 or owner == 0):
            with suppress(OSError):
                target = _statuses_on_the_way(files, os.path.join(os.path.dirname(path), files.link_target(path)))
                latest = max(latest, status.st_ctime, _links_changed_at(files, target, owner, depth + 1))
        elif status and status.st_uid == owner and _was_moved_here(files, path, status):
            latest = max(latest, status.st_ctime)
    return latest


def _was_moved_here(files: Files, path: str, status: os.stat_result) -> bool:
    """A move changes a folder's ctime alone, and writes to its parent. chmod and rsync do only the first."""
    if not stat.S_ISDIR(status.st_mode) or status.st_ctime <= status.st_mtime:
        return False
    parent = files.status(os.path.dirname(path))
    return parent is not None and parent.st_mtime >= status.st_ctime - _ONE_CALL


def speaks_against(file: ScriptFile, work: Work, job: Job, submitted: int) -> str:
    """Why the file may not be what ran. Empty when nothing says so."""
    if int(file.changed_at) > submitted:
        return "has changed since it was submitted"
    # Only in the same second, since SBATCH_JOB_NAME or scontrol may also have named the job.
    named = value_of(directives(file.text), "job-name") if value_of(work.options, "job-name") is None else None
    if int(file.changed_at) == submitted and named not in (None, job.name):
        return f"now names its job {named}"
    return ""


def judged_beside(work: Work, job: Job, others: Iterable[Job]) -> Work:
    """Allow for a loop that wrote the file again, in the second of this submission, for a later job."""
    if not work.written_at_submit or work.changed:
        return work
    for other in others:
        soon_after = other.base > job.base and job.submit <= other.submit <= job.submit + NEXT_SUBMISSION
        if soon_after and _may_have_run(other, work.full_path):
            return work._replace(
                changed=f"was written in the second that it was submitted, and {other.base} ran it too"
            )
    return work


def _may_have_run(job: Job, path: str) -> bool:
    if job.queued and job.queued.command:
        return f"{os.path.normpath(job.queued.command)} ".startswith(f"{path} ")
    return reported_work(job).full_path == path
