"""Keeping the files that a rerun would overwrite."""

import stat
from collections.abc import Mapping
from contextlib import suppress

from slurmtui.logs.patterns import aside_name
from slurmtui.rerun.plan.plan import Order
from slurmtui.session.session import Session
from slurmtui.system.errors import Refused
from slurmtui.system.files import Files, exists

_MOST_TO_COPY = 16 * 1024**2  # A larger file is renamed: the rerun is about to empty it anyway.


def keep_aside(session: Session, order: Order) -> dict[str, str]:
    """Return the files that were kept, each with where it now is."""
    finder, files, requeue = session.logs.finder, session.files, order.submit is None
    kept = {}
    if folder := order.source.missing_folder:
        try:
            files.make_folders(folder)
        except OSError as error:
            raise Refused(f"the folder for its log, {folder}, cannot be made: {error.strerror}") from error
    for job in order.jobs:
        job = order.source.row.last_started(job)
        attempts = order.source.row.attempts(job)
        copied = finder.at_risk(job, attempts, requeue)
        if order.reused_logs:
            copied += [log.path for log in finder.find(job, attempts).files if log.kind in order.reused_logs]
        moved = finder.stale_markers(job, attempts) if requeue else []
        if job.running:  # It goes on writing to the file under its new name, and its copy gets the old one.
            moved = copied
        for path in dict.fromkeys(copied + moved):
            aside = aside_name(path, job)
            try:
                if _keep(files, path, aside, move=path in moved):
                    kept[path] = aside
            except OSError as error:
                put_back(files, kept)
                raise Refused(f"{path} would be overwritten and cannot be kept aside: {error.strerror}") from error
    return kept


def put_back(files: Files, kept: Mapping[str, str]) -> None:
    """Undo the moves, when nothing is rerun after all."""
    for path, aside in kept.items():
        if not exists(files, path):
            with suppress(OSError):
                files.rename(aside, path)


def _keep(files: Files, path: str, aside: str, move: bool) -> bool:
    if exists(files, aside) and not move:
        return True
    status = files.status(path)
    if status is None or not stat.S_ISREG(status.st_mode):
        return False
    if move or status.st_size > _MOST_TO_COPY:
        files.rename(path, aside)
    else:
        files.copy(path, aside)
    return True
