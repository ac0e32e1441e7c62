"""Which bytes of a file a job wrote. A file is not a job's own merely because it has the right name."""

import os
import re
import stat
from collections.abc import Sequence
from typing import Literal

from slurmtui.logs.files import Unreadable, open_log
from slurmtui.model.job import Job
from slurmtui.system.files import Files

# own: all of it. end: other jobs wrote to it too, and this one last. shared: its bytes cannot be told from theirs.
# overwritten: it was written after the job. left over: it was last written before the job.
LogShare = Literal["own", "end", "shared", "overwritten", "left over"]

SKEW = 60  # Seconds between Slurm's clock and the file server's.
_LATE_WITH_ITS_ID = 300  # No other job has this name, so a late write is a straggler's of its own.
_LATE_AFTER_AN_EXIT = 10
_LATE_AFTER_A_KILL = 70  # Slurm records the end as it sends the first signal.
_CLOSING_BYTES = 4096
_LONGEST_LINE = 65536
_SLURMS_LINE = re.compile(rb"(?:\[[^\]]*\] )?(?:srun|slurmstepd\S*|error): ")


def last_own_write(job: Job, has_its_id: bool) -> float:
    """The latest time at which the job can have written."""
    if job.end is None:
        return float("inf")
    if has_its_id:
        return job.end + _LATE_WITH_ITS_ID
    return job.end + (_LATE_AFTER_AN_EXIT if job.state in ("COMPLETED", "FAILED") else _LATE_AFTER_A_KILL)


def share_of(job: Job, status: os.stat_result, has_its_id: bool, appends: bool, writers: Sequence[Job]) -> LogShare:
    """`writers` are the other jobs, tasks and attempts that have started and whose output goes to the same path."""
    if not stat.S_ISREG(status.st_mode):
        return "own"
    written = status.st_mtime
    if written < (job.start or 0) - SKEW:
        return "left over"
    later = [each for each in writers if _came_after(each, job)]
    if written >= last_own_write(job, has_its_id) or _may_be_written_by(later, written, after=job):
        return "shared" if appends else "overwritten"
    others = [each for each in writers if each not in later and each.id != job.id]
    return _share_among(others, job, written, appends)


def _came_after(writer: Job, job: Job) -> bool:
    if writer.id == job.id and writer.submit > job.submit:
        return True
    # Slurm's times are whole seconds, so a job that starts in the second of another's end may have run beside it.
    return (writer.start or 0) > (job.end or float("inf"))


def _may_be_written_by(later: Sequence[Job], written: float, after: Job) -> bool:
    end = after.end or float("inf")
    return any(written >= max(each.start or 0, end + 1) for each in later)


def _share_among(others: Sequence[Job], job: Job, written: float, appends: bool) -> LogShare:
    """`others` wrote to the same path before the job, or beside it."""
    start = job.start or 0
    beside = [each for each in others if each.end is None or each.end >= start]
    if any(each.end is None or written < each.end + 1 for each in beside):
        return "shared"
    if any(written < (each.end or 0) + 1 for each in others):
        return "left over"  # By a job just before it. This one may have ended before the line that writes the file.
    if beside or (appends and others):
        return "end" if written >= start else "left over"
    return "own"


def is_at_the_end(files: Files, path: str, offset: int) -> bool:
    """Whether the line at an offset is a file's last, but for Slurm's own report of one exit."""
    try:
        with open_log(path, files) as log:
            rest = log.read(offset, _CLOSING_BYTES + 1)
    except Unreadable:
        return False
    after = [line for line in rest.split(b"\n")[1:] if line.strip()]
    kinds = {re.sub(rb"\S*[0-9]\S*", b"", line) for line in after}
    return len(rest) <= _CLOSING_BYTES and all(map(_SLURMS_LINE.match, after)) and len(kinds) == len(after)


def next_line(files: Files, path: str, offset: int) -> int:
    """Where the line after the one at an offset starts."""
    try:
        with open_log(path, files) as log:
            line, newline, _ = log.read(offset, _LONGEST_LINE).partition(b"\n")
    except Unreadable:
        return offset + 1
    return offset + max(1, len(line + newline))
