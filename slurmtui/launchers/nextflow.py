"""Whether Nextflow's log shows that a retry did what a failed job did not."""

import re
from collections import Counter
from contextlib import suppress

from slurmtui.logs.files import Unreadable, open_log
from slurmtui.system.files import Files

_SUBMITTED = r"\] (Submitted|Re-submitted) process > (.+)"
_ENDED = r"Task completed > TaskHandler\[jobId: ([0-9]+); id: [0-9]+; name: (.+?); status: \w+; (exit: 0; error: -;)?"
_GIVEN_UP = r"[Pp]rocess `([^`]+)`.* -- Error is ignored|Error executing process > '(.+)'"
_MOST_AT_ONCE = 32 * 1024**2


class RunLog:
    """One run's .nextflow.log. Each look reads only what is new."""

    def __init__(self, files: Files, path: str) -> None:
        self._files, self._path = files, path
        self._identity: tuple[int, int] | None = None
        self._read_to = 0
        self._failed: dict[int, str] = {}  # The names of tasks, by job id.
        self._counts = Counter[tuple[str, str]]()  # By a task's name, and what happened to it.

    def catch_up(self) -> None:
        with suppress(Unreadable), open_log(self._path, self._files) as log:
            if self._identity not in (None, log.identity):
                return  # The next run has taken the name.
            new = log.read(self._read_to, _MOST_AT_ONCE)
            new = new[: new.rfind(b"\n") + 1]
            self._identity, self._read_to = log.identity, self._read_to + len(new)
            self._count(new.decode(errors="replace"))

    def was_made_good(self, job_id: int) -> bool:
        """Tasks with one tag share a name, so all of that name must have ended well."""
        name = self._failed.get(job_id, "")
        tasks, retries, good, bad, given_up = (
            self._counts[name, what] for what in ("Submitted", "Re-submitted", "good", "bad", "given up")
        )
        all_ended = good + bad == tasks + retries
        return bool(name) and all_ended and retries >= bad and good >= max(tasks, 1) and not given_up

    def _count(self, text: str) -> None:
        for how, name in re.findall(_SUBMITTED, text):
            self._counts[name, how] += 1
        for job_id, name, is_good in re.findall(_ENDED, text):
            self._counts[name, "good" if is_good else "bad"] += 1
            if not is_good:
                self._failed[int(job_id)] = name
        for line in text.splitlines():
            if "Error " in line and (said := re.search(_GIVEN_UP, line[:2000])):
                self._counts[said[1] or said[2], "given up"] += 1
