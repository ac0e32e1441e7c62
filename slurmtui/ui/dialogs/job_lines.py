"""Naming the jobs that a dialog is about to change, a line for each submission."""

from collections.abc import Sequence

from slurmtui.model.ids import compact_ids
from slurmtui.model.job import Job
from slurmtui.rows.siblings import Siblings
from slurmtui.ui.lines import Line, wrapped

_MOST_LABELS = 50


def job_lines(jobs: Sequence[Job], width: int, siblings: Siblings | None = None) -> list[Line]:
    """With `siblings`, the first names are followed by the parameters that tell them from their namesakes."""
    by_base: dict[int, list[Job]] = {}
    for job in jobs:
        by_base.setdefault(job.base, []).append(job)
    lines = []
    for number, own in enumerate(by_base.values()):
        pending = sum(job.weight for job in own if job.pending)
        running = sum(job.weight for job in own) - pending
        states = ", ".join(f"{count:,} {word}" for count, word in ((running, "running"), (pending, "pending")) if count)
        states = states if running + pending > 1 else own[0].state.lower()
        label = siblings.label(own)[:width] if siblings and number < _MOST_LABELS else ""
        name = f"{own[0].name} {label}".rstrip()
        lines += wrapped(f"{','.join(compact_ids(own))}  {name}  ({states})", "text", width, "  ")
    return lines
