"""Saying why a job has no log to show."""

from slurmtui.logs.found import Found
from slurmtui.model import Job


def why_no_log(job: Job, found: Found) -> list[str]:
    if job.interactive:
        return [f"{job.id} is interactive, so its output went to a terminal."]
    if job.start is None:
        return [f"{job.id} {'never started' if job.ended else 'has not started'}, so it has no log."]
    return [f"{job.id} has no log{'' if job.ended else ' yet'}. Looked for:", *found.looked]
