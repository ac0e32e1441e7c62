"""The logs to offer for a job, those of its other attempts included, or why there are none."""

from slurmtui.logs.found import Found, LogFile
from slurmtui.logs.launchers import FOREIGN
from slurmtui.model import Job
from slurmtui.watch.survey import Survey

_MOST_ATTEMPTS = 10


def why_no_log(job: Job, found: Found) -> list[str]:
    if job.interactive:
        return [f"{job.id} is interactive, so its output went to a terminal."]
    if job.start is None:
        return [f"{job.id} {'never started' if job.ended else 'has not started'}, so it has no log."]
    return [f"{job.id} has no log{'' if job.ended else ' yet'}. Looked for:", *found.looked]


def shown_logs(survey: Survey, job: Job) -> tuple[list[LogFile], int, list[str]]:
    """Return the files, how many more there are, and what to say if there are none."""
    found, row = survey.logs(job), survey.picture.row_of(job)
    files = {file.path: file for file in found.files}
    others = [(f"attempt {number}", each) for number, each in enumerate(row.attempts(job)[:-1], start=1)]
    if (rerun := row.latest(job)) is not job:
        others.append(("rerun", rerun))
    for label, other in reversed(others[-_MOST_ATTEMPTS:]):
        for file in survey.logs(other).files:
            files.setdefault(file.path, file._replace(label=f"{label}: {file.label}", weight=FOREIGN))
    return list(files.values()), found.more, why_no_log(job, found)
