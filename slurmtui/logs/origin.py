"""What the tasks of one submission share, as far as logs go: its script, options and environment. Asks no Slurm."""

import os
import stat
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from slurmtui.logs.listings import Listings, Recent
from slurmtui.logs.script_logs import ScriptLogs, script_logs
from slurmtui.model import Job
from slurmtui.sbatch.options import Option, split_options
from slurmtui.sbatch.script import directives, read_script, wrap_script
from slurmtui.sbatch.submit_line import parse_submit_line
from slurmtui.store.store import Store

_SCRIPT_START = 256 * 1024  # What follows is data that the script carries.


class Origin(NamedTuple):
    folder: str  # Where it was submitted.
    command: str = ""
    script: str = ""
    options: Sequence[Option] = ()  # The directives, then the command line.
    environment: Mapping[str, str] = {}
    logs: ScriptLogs = ScriptLogs()


class Origins:
    def __init__(self, store: Store, user: str, listings: Listings) -> None:
        self._store = store
        self._user = user
        self._listings = listings
        self._files = Recent[bytes | None](4 * 1024**2, lambda script: 4096 + len(script or b""))
        self._logs = Recent[ScriptLogs](16)

    def of(self, job: Job, attempts: Sequence[Job]) -> Origin:
        if job.is_launch or job.interactive:
            return Origin(job.work_dir)
        submission, sighting = self._store.submission(attempts), self._store.sighting(job)
        folder = submission.folder if submission else job.work_dir

        def is_script(name: str) -> bool:
            status = self._listings.shared_status(os.path.join(folder, name))
            return status is not None and stat.S_ISREG(status.st_mode)

        if submission:
            options, path, wrap = split_options(submission.options)[0], submission.script_path, None
        else:
            text = job.submit_line or next((each.submit_line for each in attempts if each.submit_line), "")
            line = parse_submit_line(text, job.name, job.work_dir, is_script)
            options, path, wrap = list(line.options), line.script, line.wrap
        if sighting and sighting.command:  # On 22.05 the arguments follow.
            path = parse_submit_line(f"sbatch {sighting.command}", is_script=is_script).script
        command = os.path.join(folder, path) if path else ""

        script = (submission and self._store.blob(submission.script)) or self._store.saved_script(attempts)
        script = script or (wrap_script(wrap) if wrap else self._read(command, job)) or b""
        recorded = self._store.environment(submission and submission.environment) or {}
        environment = {name: value for name, value in recorded.items() if value is not None}
        text = os.fsdecode(script[:_SCRIPT_START])
        logs = ScriptLogs()
        if "srun" in text or "torch" in text:
            known = {"HOME": os.path.expanduser(f"~{self._user}"), **environment, "SLURM_SUBMIT_DIR": folder}
            key = (text, job.work_dir, folder, submission and submission.environment)
            logs = self._logs.get(key, lambda: script_logs(text, job.work_dir, known))
        return Origin(folder, command, text, directives(script) + options, environment, logs)

    def _read(self, command: str, job: Job) -> bytes | None:
        folder, name = os.path.split(command)
        if "submission_file_" in name:  # submitit renames it, into a folder of the job's own if it uses those.
            renamed = f"{job.base}_submission.sh"
            return read_script(f"{folder}/{renamed}") or read_script(f"{folder}/{job.base}/{renamed}")
        return self._files.get(command, lambda: read_script(command)) if command else None
