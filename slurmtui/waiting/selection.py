"""Which jobs are waited for when no id is given."""

import os
from collections.abc import Callable

from slurmtui.errors import BadInput
from slurmtui.ids import JobRef
from slurmtui.model import Job
from slurmtui.watch.survey import Survey


def select(survey: Survey, matches: Callable[[Job], bool] | None) -> list[JobRef]:
    """Those in the queue, and those that ended since the first of them went in; or else those of the history."""
    context, poller = survey.context, survey.poller
    enclosing = {job.base for job in poller.queued if str(job.raw_id) == os.environ.get("SLURM_JOB_ID")}
    queued = [job for job in filter(matches, poller.queued) if job.base not in enclosing]  # Or it waits for itself.
    if queued or matches:
        since = min((job.submit for job in queued), default=context.cluster.now() - context.settings.history)
        poller.read_namesakes((), since)
    bases = {job.base for row in survey.redraw().rows for job in filter(matches, row.jobs) if not job.is_launch}
    if not (bases := bases - enclosing):
        user = context.cluster.user
        raise BadInput(f"no job of {user}'s matches --name and --account" if matches else f"{user} has no job queued")
    return [JobRef(str(base), base) for base in sorted(bases)]
