"""Keeping the files that a rerun would overwrite."""

import os
import shutil

from slurmtui.errors import Refused
from slurmtui.logs.patterns import aside_name
from slurmtui.resubmit.plan import Order
from slurmtui.watch.survey import Survey

_MOST_TO_COPY = 256 * 1024**2  # A larger file is renamed: the rerun is about to empty it anyway.


def keep_aside(survey: Survey, order: Order) -> bool:
    """Return whether any file was kept."""
    finder, launcher = survey.context.finder, order.source.launcher
    requeue = order.submit is None
    kinds = {"stdout", "stderr"} if launcher and launcher.keeps_log_names else set()
    if "StdErr" in order.fields and survey.context.cluster.site().version < "24.11":
        kinds.add("stderr")  # The controller may refuse a new name for it.
    kept = False
    for job in order.jobs:
        attempts = order.source.row.attempts(job)
        copied = finder.at_risk(job, attempts, requeue)
        copied += [log.path for log in finder.find(job, attempts).files if log.kind in kinds] if kinds else []
        moved = finder.stale_markers(job, attempts) if requeue else []
        for path in dict.fromkeys(copied + moved):
            try:
                kept |= _keep(path, aside_name(path, job), move=path in moved)
            except OSError as error:
                raise Refused(f"{path} would be overwritten and cannot be kept aside: {error.strerror}") from error
    return kept


def _keep(path: str, aside: str, move: bool) -> bool:
    if os.path.exists(aside) and not move:
        return True
    if not os.path.isfile(path):
        return False
    if move or os.path.getsize(path) > _MOST_TO_COPY:
        os.rename(path, aside)
    else:
        # Under another name first, so that half a copy never passes for the log.
        shutil.copy2(path, f"{aside}.part")
        os.rename(f"{aside}.part", aside)
    return True
