"""Clearing the flags of Snakemake's and Nextflow's jobs once a retry, or a later run, has made their outputs."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from slurmtui.launchers.names import has_wildcards_in_name
from slurmtui.launchers.nextflow import RunLog
from slurmtui.launchers.snakemake import Outputs, outputs_in, unmade_outputs_in
from slurmtui.launchers.verdict import HANDLED, is_manager
from slurmtui.logs.found import Found
from slurmtui.logs.job_ids import read_ends
from slurmtui.logs.launchers import BY_NAME
from slurmtui.model.job import Attempt, Job
from slurmtui.rows.picture import Picture
from slurmtui.store.records import task_key
from slurmtui.store.store import Store
from slurmtui.system.errors import CannotSave, NotAnswering

_SNAKEMAKE, _NEXTFLOW = BY_NAME["Snakemake"], BY_NAME["Nextflow"]
_MOST_JOBS = 5000
_SHORTEST_PAUSE, _PAUSE_FOR_EACH = 5, 0.2  # A look costs two stats for each job.


class _Wanted(NamedTuple):
    outputs: set[str]  # Empty for a job that is not Snakemake's.
    ended: int
    run_log: str = ""  # For a job of Nextflow's.


class MadeOutputs:
    def __init__(self, store: Store, find: Callable[[Job], Found]) -> None:
        self._store, self._find = store, find
        self._outputs = Outputs(store.files)
        self._wanted: dict[Attempt, _Wanted] = {}
        self._run_logs: dict[str, RunLog] = {}
        self._next_look = 0.0
        self._turn = threading.Lock()

    def check(self, picture: Picture) -> bool:
        """Return whether any flag has been cleared."""
        flagged = [job for row in picture.troubled for job in row.flagged if job.ended][:_MOST_JOBS]
        made: dict[str, str] = {}
        with self._turn, suppress(NotAnswering):
            is_due = time.monotonic() >= self._next_look
            due = [job for job in flagged if is_due or job.attempt not in self._wanted]
            for job in due:
                if job.attempt not in self._wanted:
                    self._wanted[job.attempt] = self._read(job, picture)
            self._read_run_logs({self._wanted[job.attempt].run_log for job in due} - {""})
            made = {task_key(job): manager for job in due if (manager := self._made_by(job))}
            if is_due:
                self._wanted = {job.attempt: self._wanted[job.attempt] for job in flagged}
                watched = sum(bool(wanted.outputs) for wanted in self._wanted.values())
                self._next_look = time.monotonic() + max(_SHORTEST_PAUSE, _PAUSE_FOR_EACH * watched)
        with suppress(CannotSave):  # It is among the store's problems, and holds for this process.
            self._store.actions.put(HANDLED, made)
        return bool(made)

    def _read_run_logs(self, paths: set[str]) -> None:
        for path in paths:
            self._run_logs.setdefault(path, RunLog(self._store.files, path)).catch_up()

    def _made_by(self, job: Job) -> str:
        outputs, ended, run_log = self._wanted[job.attempt]
        if run_log:
            return _NEXTFLOW.name if self._run_logs[run_log].was_made_good(job.raw_id) else ""
        return _SNAKEMAKE.name if self._outputs.are_made(outputs, job.work_dir, ended) else ""

    def _read(self, job: Job, picture: Picture) -> _Wanted:
        if job.name.startswith("nf-"):
            wrappers = (file.path for file in self._find(job).files if file.kind == "wrapper")
            return _Wanted(set(), 0, next((path for path in wrappers if "/.nextflow.log" in path), ""))
        files, paths = self._store.files, self._logs(job, picture)
        log = "\n".join(read_ends(files, path) for path in paths)
        outputs = unmade_outputs_in(log) if job.is_launch else outputs_in(log)
        # A job that is killed goes on writing, to its outputs too, after the end that Slurm records.
        last_writes = [int(status.st_mtime) for status in map(files.status, paths) if status]
        return _Wanted(outputs, max([job.end or job.submit, *last_writes]))

    def _logs(self, job: Job, picture: Picture) -> tuple[str, ...]:
        if launch := job.is_launch and picture.saved.launches.get(str(-job.base)):
            return (launch.stdout, launch.stderr) if is_manager(launch.command, _SNAKEMAKE) else ()
        # Only Snakemake's jobs are so named, which is far quicker to tell than their launcher.
        return self._find(job).looked[:1] if has_wildcards_in_name(job) else ()
