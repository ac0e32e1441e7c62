"""Noting which jobs a manager has dealt with, once it has exited 0 under `slurmtui launch`."""

import os
import shutil
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress

from slurmtui.launchers.verdict import (
    HANDLED,
    IF_CANCELLED,
    did_all_work,
    is_manager,
    launcher_of,
    may_use,
    were_replaced,
)
from slurmtui.logs.job_ids import read_ends
from slurmtui.logs.launchers import BY_NAME, LAUNCHERS, Launcher
from slurmtui.model.job import Job
from slurmtui.recording.pinning import read_jobs
from slurmtui.session.session import Session
from slurmtui.store.records import base_of, task_key
from slurmtui.system.errors import CannotSave, NotAnswering, SlurmUnavailable
from slurmtui.system.files import read_start
from slurmtui.system.local_files import LOCAL


def note_handled(
    session: Session, launch: int, command: Sequence[str], ids: Sequence[int], logs: Sequence[str]
) -> None:
    """Only a manager's own jobs count: a Python program may run dask, and also call sbatch and look no further."""
    words = [*_interpreter(command[0]), *command]
    managers = {launcher.name for launcher in LAUNCHERS if is_manager(words, launcher)}
    libraries = {launcher.name for launcher in LAUNCHERS if may_use(words, launcher)} - managers
    if not (managers or libraries):
        return
    store = session.store
    own = {base_of(key) for key, number in store.actions.items("launched").items() if number == launch} & set(ids)
    with suppress(SlurmUnavailable, NotAnswering, CannotSave):  # Its jobs are then judged by their states.
        store.refresh_shards(own)
        handled = {}
        workers: dict[tuple[str, tuple[str, ...]], list[Job]] = defaultdict(list)  # By library, and its reports.
        # Completed jobs too: a worker's log may end in an error that its manager got over.
        for job in read_jobs(session, own):
            launcher = launcher_of(job) or session.logs.finder.launcher(job)
            if launcher and launcher.name in managers:
                handled[task_key(job)] = launcher.name
            elif launcher and launcher.name in libraries:
                workers[launcher.name, _reports(session, launcher, job, logs)].append(job)
        for (name, reports), jobs in workers.items():
            handled |= _of_workers(BY_NAME[name], jobs, reports, session.cluster.uid)
        store.actions.put(HANDLED, handled)


def _reports(session: Session, launcher: Launcher, job: Job, logs: Sequence[str]) -> tuple[str, ...]:
    if not launcher.tally_in:
        return tuple(logs)
    return (os.path.join(os.path.dirname(session.logs.finder.stdout(job)), launcher.tally_in),)


def _of_workers(library: Launcher, jobs: Sequence[Job], reports: Sequence[str], uid: int) -> dict[str, str]:
    """The program may have swallowed the library's error, so its exit status answers only for its cancels."""
    did_all = did_all_work(library, "\n".join(read_ends(LOCAL, path) for path in reports))
    got_over = jobs if did_all else []
    if did_all is None:
        got_over = were_replaced(jobs, uid)
    cancels = {task_key(job): library.name + IF_CANCELLED for job in jobs}
    return cancels | {task_key(job): library.name for job in got_over}


def _interpreter(program: str) -> list[str]:
    """The words that the system puts before a script."""
    try:
        start = read_start(LOCAL, shutil.which(program) or program, 256)
    except OSError:
        return ["sh"]
    first, _, rest = start.partition(b"\n")
    if rest.startswith(b"'''exec' "):  # How pip starts a Python whose path is too long for the first line.
        return ["python"]
    if first.startswith(b"#!"):
        return os.fsdecode(first[2:]).split()
    return [] if start.startswith(b"\x7fELF") else ["sh"]
