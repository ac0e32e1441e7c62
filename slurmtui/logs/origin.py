"""What the tasks of one submission share, as far as logs go. Asks no Slurm."""

import os
from collections.abc import Sequence
from typing import NamedTuple

from slurmtui.logs.script_logs import ScriptLogs, script_logs
from slurmtui.model.job import Job
from slurmtui.sbatch.script import is_csh, is_shell, read_script
from slurmtui.store.store import Store
from slurmtui.system.files import Files
from slurmtui.system.recent import Recent
from slurmtui.work.reader import WorkReader
from slurmtui.work.record import Work
from slurmtui.work.shell import MOST_TEXT


class Origin(NamedTuple):
    work: Work
    script: str = ""
    logs: ScriptLogs = ScriptLogs()


class Origins:
    def __init__(self, store: Store, user: str) -> None:
        self._works = WorkReader(store)
        self._user, self._files = user, store.files
        self._logs = Recent[ScriptLogs](16)

    def of(self, job: Job, attempts: Sequence[Job]) -> Origin:
        work = self._works.read(job, attempts)
        if work.script is None:
            work = work._replace(current=_renamed_by_submitit(self._files, work.full_path, job))
        script = work.script or b""
        text = os.fsdecode(script[:MOST_TEXT])
        if not (is_shell(script) or is_csh(script)) or not any(sign in text for sign in ("srun", "torch", ">", "tee")):
            return Origin(work, text)
        variables = {"HOME": self._files.home(self._user), **work.shell_variables(), "SLURM_SUBMIT_DIR": work.folder}
        key = (text, job.work_dir, *variables.items())
        return Origin(work, text, self._logs.get(key, lambda: script_logs(text, job.work_dir, variables)))


def _renamed_by_submitit(files: Files, path: str, job: Job) -> bytes | None:
    """It renames its script, into a folder of the job's own if it uses those."""
    folder, name = os.path.split(path)
    if "submission_file_" not in name:
        return None
    renamed = f"{job.base}_submission.sh"
    return read_script(f"{folder}/{renamed}", files) or read_script(f"{folder}/{job.base}/{renamed}", files)
