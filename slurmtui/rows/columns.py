"""The columns of the job list: what each shows and how it sorts."""

import time
from collections.abc import Callable
from typing import Any, NamedTuple

from slurmtui.model.job import FINAL
from slurmtui.rows.picture import Picture
from slurmtui.rows.row import Row
from slurmtui.system.text import minutes, size


class Column(NamedTuple):
    title: str
    width: int
    value: Callable[[Row, float], Any]  # From a row and the time. It is also the sort key.
    write: Callable[[Any], str] = str
    right: bool = False


def time_used(row: Row, now: float) -> int:
    """For several jobs, from the first start to the last end. -1 when nothing has started."""
    if len(row.jobs) == 1:
        return row.jobs[0].used(now) if row.jobs[0].start else -1
    first = min((job.start for job in row.jobs if job.start), default=None)
    if first is None:
        return -1
    return max(0, (int(now) if row.state == "RUNNING" else max(job.end or 0 for job in row.jobs)) - first)


def fraction_done(row: Row, _: float, picture: Picture | None = None) -> float:
    """Of its jobs, or of one job's work as its log shows it."""
    if row.counts:
        return sum(count for state, count in row.counts.items() if state in FINAL) / sum(row.counts.values())
    job = row.jobs[0]
    progress = picture.run(job).progress if picture and job.running else None
    return (progress.fraction or 0) if progress else float(job.ended)


def clock(moment: int) -> str:
    return time.strftime("%d %b %H:%M", time.localtime(moment)) if moment else ""


def _count(number: int) -> str:
    return f"{number:,}" if number else ""


def _restarts(row: Row, _: float) -> int:
    return max(len(row.earlier), sum(job.restarts or 0 for job in row.jobs))


def _ended(row: Row, _: float) -> int:
    return max(job.end or 0 for job in row.jobs) if row.state in FINAL else 0


def _duration(seconds: int) -> str:
    return minutes(seconds) if seconds >= 0 else ""


# The state, the progress, the why and the log are drawn from more than one value, so theirs only sorts.
COLUMNS = {
    "job": Column("JOB", 4, lambda row, _: row.jobs[0].base),
    "name": Column("NAME", 8, lambda row, _: row.shown_name),
    "state": Column("STATE", 9, lambda row, _: row.state),
    "progress": Column("DONE", 6, fraction_done),
    "time": Column("TIME", 5, time_used, _duration, right=True),
    "limit": Column("LIMIT", 6, lambda row, _: row.jobs[0].time_limit or -1, _duration, right=True),
    "partition": Column("PARTITION", 9, lambda row, _: row.jobs[0].partition),
    "account": Column("ACCOUNT", 9, lambda row, _: row.jobs[0].account),
    "qos": Column("QOS", 8, lambda row, _: row.jobs[0].qos),
    "nodes": Column("NODES", 5, lambda row, _: row.jobs[0].tres.nodes, _count, right=True),
    "cpus": Column("CPUS", 5, lambda row, _: row.jobs[0].tres.cpus, _count, right=True),
    "gpus": Column("GPUS", 4, lambda row, _: row.jobs[0].tres.gpus, _count, right=True),
    "memory": Column("MEM", 6, lambda row, _: row.jobs[0].tres.memory, lambda n: size(n) if n else "", right=True),
    "restarts": Column("RESTARTS", 8, _restarts, _count, right=True),
    "submitted": Column("SUBMITTED", 12, lambda row, _: (row.earlier or row.jobs)[0].submit, clock),
    "ended": Column("ENDED", 12, _ended, clock),
    "why": Column("WHERE / WHY", 16, lambda row, _: row.jobs[0].node_list),
    "log": Column("LAST LINE", 24, lambda row, _: row.state == "RUNNING"),
}
