"""The verdict on a launch and its jobs, for the screen, `list`, `why` and `wait` alike. Nothing here does I/O.

A job is *handled* when its manager has dealt with its end, as by a retry that succeeded. That is saved in the table
`handled`, with the manager's name, since the evidence for it does not last.
"""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

from slurmtui.logs.launchers import BY_NAME, LAUNCHERS, Launcher, Sign, recognise
from slurmtui.model.job import Job
from slurmtui.store.records import base_of, task_key
from slurmtui.work.record import reported_work

HANDLED = "handled"
IF_CANCELLED = " if cancelled"  # After the manager's name, where nothing shows that it got over a failure.
_PYTHON = r"^(i?python[0-9.]*|.*\.py)$"
_ENDED_FROM_OUTSIDE = ("TIMEOUT", "PREEMPTED", "NODE_FAIL", "CANCELLED")
# Their exit status is that of their last command, or of none.
_SHELLS = frozenset({"sh", "bash", "dash", "ash", "ksh", "zsh", "csh", "tcsh", "fish"})
_NORMAL_FOR_SOME = {ending for launcher in LAUNCHERS for ending in launcher.normal_step_ends}
_DOES_NOT_WAIT = "--immediate-submit"  # Snakemake's.


def launcher_of(job: Job) -> Launcher | None:
    """As far as the job's record tells. `Finder` also knows its script and files."""
    comment, command = (job.queued.comment, job.queued.command.partition(" ")[0]) if job.queued else ("", "")
    command = reported_work(job).full_path or command
    return recognise(Sign(job.name, comment, job.stdout or "", command, job.submit_line))


def is_manager(command: Sequence[str], launcher: Launcher) -> bool:
    """Whether a command's exit status is the launcher's own. A script's interpreter is among the words."""
    return bool(launcher.manager) and _runs(command, launcher.manager)


def may_use(command: Sequence[str], launcher: Launcher) -> bool:
    """Whether a command is a program that may have the launcher for a library."""
    return launcher.is_library and _runs(command, _PYTHON)


def _runs(command: Sequence[str], program: str) -> bool:
    names = [os.path.basename(word) for word in command]
    if _DOES_NOT_WAIT in names or not _SHELLS.isdisjoint(names):
        return False
    return any(re.search(program, name) for name in names)


def did_all_work(launcher: Launcher, report: str) -> bool | None:
    """By the launcher's own count, or None if it gave none."""
    counts = re.findall(launcher.tally, report) if launcher.tally else []
    return all(count in ("", "0") for count in counts) if counts else None


def were_replaced(workers: Sequence[Job], uid: int) -> list[Job]:
    """Those that did not end by their work's doing, and that a sound worker outlived."""
    sound = [job for job in workers if not job.ended or job.state == "COMPLETED" or _is_own_cancel(job, uid)]
    last_end = max((job.end or float("inf") for job in sound if job.start), default=0)
    lost = [job for job in workers if job.state in _ENDED_FROM_OUTSIDE and (job.end or last_end) < last_end]
    return lost + [job for job in workers if job.state == "COMPLETED"]


def _is_own_cancel(job: Job, uid: int) -> bool:
    return job.state == "CANCELLED" and job.cancelled_by in (None, uid)


def handled_by(job: Job, handled: Mapping[str, str], uid: int) -> str:
    """The name of the manager that has dealt with the job's end, or nothing."""
    if not handled or not job.ended or (job.state == "COMPLETED" and not job.died):
        return ""
    entry = handled.get(task_key(job), "")
    launcher = BY_NAME.get(entry.removesuffix(IF_CANCELLED))
    if launcher is None:
        return ""
    covers_failures = launcher.handles == "failures" and not entry.endswith(IF_CANCELLED)
    return launcher.name if covers_failures or _is_own_cancel(job, uid) else ""


def has_bad_step(job: Job) -> bool:
    """Whether a step ended badly, and not merely as its launcher always stops it."""
    if job.step_exit not in _NORMAL_FOR_SOME:
        return job.step_exit.bad
    launcher = launcher_of(job)
    return launcher is None or job.step_exit not in launcher.normal_step_ends


def whole_launches(launched: Mapping[str, int], bases: Collection[int]) -> set[int]:
    """The launches that have all their jobs among these. Of two with one job id, it is the later's."""
    jobs = defaultdict(set)
    for key, number in launched.items():
        jobs[number].add(base_of(key))
    latest = {base_of(key): number for key, number in launched.items()}
    return {number for number, own in jobs.items() if all(base in bases and latest[base] == number for base in own)}
