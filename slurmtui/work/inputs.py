"""What a script takes in from outside: the variables that it reads, and the files that have changed since it ran."""

import os
import stat
import threading
from contextlib import suppress

from slurmtui.model.job import Job
from slurmtui.store.files import Folder
from slurmtui.system.errors import CannotSave
from slurmtui.system.files import Files, read_start
from slurmtui.system.recent import Recent
from slurmtui.work.ambient import is_ambient, login_variables
from slurmtui.work.files import possible_inputs, shell_files
from slurmtui.work.record import Work
from slurmtui.work.shell import MOST_TEXT
from slurmtui.work.variables import own_variables

_LOGIN_FILE = "login.json"
_LOGIN_LASTS = 86400
_PROFILES = (".profile", ".bash_profile", ".bashrc", ".zshenv", ".zprofile", ".zshrc", ".cshrc", ".tcshrc", ".login")


class Variables:
    """Tells a job's own variables from the ambient ones. Threads may share one."""

    def __init__(self, state: Folder) -> None:
        self._state = state
        self._texts = Recent[bytes](1024**2, lambda text: 1024 + len(text))
        self._login: frozenset[str] | None = None
        self._lock = threading.Lock()

    def with_reads(self, work: Work, job: Job) -> Work:
        if work.script is None:
            return work
        included = tuple(self._text(path) for path in shell_files(work, job.work_dir, self._state.files.home()))
        names = own_variables(work.script, included)
        return work._replace(reads=names - self._of_a_login() if names else names)

    def own_only(self, work: Work) -> Work:
        """Without the ambient variables, of which a job has hundreds. Those of sbatch are among its options."""
        if work.environment is None:
            return work
        own = {
            name: value
            for name, value in work.environment.items()
            if name.startswith("SBATCH_") or name in (work.reads or ()) or not is_ambient(name)
        }
        login = self._of_a_login() if own else frozenset()
        return work._replace(environment={name: value for name, value in own.items() if name not in login})

    def _text(self, path: str) -> bytes:
        def read() -> bytes:
            with suppress(OSError):
                return read_start(self._state.files, path, MOST_TEXT)
            return b""

        return self._texts.get(path, read)

    def _of_a_login(self) -> frozenset[str]:
        """Asked once a day, and after an edit of the user's start-up files. Only names are saved."""
        with self._lock:
            if self._login is None:
                saved = (self._state.read(_LOGIN_FILE) or {}).get("names")
                if isinstance(saved, list) and self._is_login_current():
                    self._login = frozenset(map(str, saved))
                else:
                    self._login = login_variables(self._state.files)
                    with suppress(CannotSave):
                        if "HOME" in self._login:  # Or the shell did not get to say.
                            self._state.write(_LOGIN_FILE, {"names": sorted(self._login)})
            return self._login

    def _is_login_current(self) -> bool:
        files = self._state.files
        profiles = [os.path.join(files.home(), name) for name in _PROFILES]
        saved, *edits = files.statuses([self._state.file(_LOGIN_FILE), *profiles])
        stale_before = max([files.machine.now() - _LOGIN_LASTS, *(each.st_mtime for each in edits if each)])
        return saved is not None and saved.st_mtime > stale_before


def changed_inputs(files: Files, work: Work, job: Job) -> list[str]:
    """The files that the script names and that were written after the job ended, relative to its folder."""
    if job.start is None or job.end is None:
        return []
    changed = []
    paths = [path for path in possible_inputs(work, job.work_dir, job.task_id, files.home()) if path != work.full_path]
    for path, status in zip(paths, files.statuses(paths), strict=True):
        # What was written while it ran is as likely its output.
        if status and stat.S_ISREG(status.st_mode) and status.st_mtime >= job.end + 1:
            changed.append(path.removeprefix(job.work_dir + "/"))
    return changed
