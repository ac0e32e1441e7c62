"""Joining Slurm's record and a job's logs into one finding."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from slurmtui.causes.finding import Finding
from slurmtui.causes.record import from_record
from slurmtui.logs.files import open_log
from slurmtui.logs.lines import Lines, plain
from slurmtui.model import Job, Step


class Pulse(NamedTuple):
    last_line: str
    written: float
    fatal: Finding | None


class Diagnoser:
    def __init__(self, extra_rules: Sequence[Mapping[str, Any]] = ()) -> None:
        self._extra_rules = extra_rules

    def diagnose(self, job: Job, paths: Sequence[str], steps: Sequence[Step] = ()) -> Finding:
        return from_record(job, steps)

    def diagnose_file(self, path: str) -> Finding:
        with open_log(path):
            return Finding("none", "no cause found")

    def pulse(self, path: str) -> Pulse:
        with open_log(path) as log:
            last = next(Lines(log).backwards(log.size), None)
            return Pulse(plain(last.text.encode())[:300] if last else "", log.mtime, None)
