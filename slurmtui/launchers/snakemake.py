"""Whether Snakemake has since made what a failed job, or a failed run of its own, was to make."""

import os
import re
from contextlib import suppress

from slurmtui.logs.job_ids import read_ends
from slurmtui.system.files import Files, exists
from slurmtui.system.recent import Recent

_OUTPUTS = r"(?m)^ +output: (.+)"
_JOB = r"(?m)^( *)(Error in |local)?(?:rule|checkpoint) \w+:\n(?:\1 .*\n)+"
_JOB_NUMBER = r"(?m)^ +jobid: ([0-9]+)"
_FINISHED = r"(?m)^Finished job(?:id:)? ([0-9]+)"
_ALL_DONE = r"(?m)^([0-9]+) of \1 steps \(100%\) done"
_LAST_RUNS = 10
_NAME_LENGTH = 254  # Snakemake cuts the name of a marker into folders of this length.


def outputs_in(log: str) -> set[str]:
    # Some are followed by a remark, such as (send to storage).
    lists = re.findall(_OUTPUTS, log)
    return {re.sub(r" \([a-z :-]+\)$", "", path) for paths in lists for path in paths.split(", ")}


def unmade_outputs_in(log: str) -> set[str]:
    """Those of a run's jobs that failed for good. If it was stopped before any did, of all that were under way."""
    finished = set(re.findall(_FINISHED, log))
    unfinished = [job for job in re.finditer(_JOB, log) if finished.isdisjoint(re.findall(_JOB_NUMBER, job[0]))]
    failed = [job for job in unfinished if job[2] == "Error in "]
    return outputs_in("".join(job[0] for job in failed or unfinished))


class Outputs:
    def __init__(self, files: Files) -> None:
        self._files = files
        self._runs = Recent[list[tuple[float, set[str]]]](16)

    def are_made(self, outputs: set[str], folder: str, ended: int) -> bool:
        """Whether all were made after the second in which something ended."""
        return bool(outputs) and all(self._made_at(path, folder) >= ended + 1 for path in sorted(outputs))

    def _made_at(self, path: str, folder: str) -> float:
        """0 if it has not been made, or only in part."""
        if exists(self._files, _incomplete_marker(path, folder)):
            return 0
        if status := self._files.status(os.path.join(folder, path), follow_links=False):
            return status.st_mtime
        # A temporary file is gone by the end of the run that made it.
        runs = self._runs.get(folder, lambda: self._whole_runs(folder))
        return max((at for at, outputs in runs if path in outputs), default=0)

    def _whole_runs(self, folder: str) -> list[tuple[float, set[str]]]:
        """When each of the last runs that did all its steps ended, and what it made."""
        logs, runs = os.path.join(folder, ".snakemake/log"), []
        with suppress(OSError, ValueError):
            for name, _ in sorted(self._files.entries(logs, 20_000))[-_LAST_RUNS:]:
                path = os.path.join(logs, name)
                status, text = self._files.status(path), read_ends(self._files, path)
                if status and re.search(_ALL_DONE, text):
                    runs.append((status.st_mtime, outputs_in(text)))
        return runs


def _incomplete_marker(path: str, folder: str) -> str:
    from base64 import urlsafe_b64encode

    name = urlsafe_b64encode(os.fsencode(path)).decode()
    *folders, last = (name[at : at + _NAME_LENGTH] for at in range(0, len(name) or 1, _NAME_LENGTH))
    return os.path.join(folder, ".snakemake/incomplete", *(f"@{each}" for each in folders), last)
