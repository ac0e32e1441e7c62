"""A job's log files, and which of them to read first."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from slurmtui.logs.launchers import BRIDGE, FOREIGN, OUTPUT, USUAL, Launcher
from slurmtui.logs.ownership import LogShare

_ERROR_STREAM = re.compile(r"(?:\b|_|std)err(?:or)?(?:\b|_)[^/]*$")
_CAUTIONS = {
    "end": "shared with other jobs; this one wrote its end",
    "shared": "shared with other jobs",
    "overwritten": "overwritten after the job ended",
    "left over": "last written before the job started",
}


class LogFile(NamedTuple):
    path: str
    label: str
    kind: str  # stdout, stderr, program or wrapper
    share: LogShare = "own"
    size: int = 0
    weight: int = USUAL

    @property
    def caution(self) -> str:
        """What a reader should know before taking its text for the job's."""
        return _CAUTIONS.get(self.share, "")

    @property
    def holds_errors(self) -> bool:
        return self.kind == "stderr" or (self.kind != "stdout" and bool(_ERROR_STREAM.search(self.path)))


class Found(NamedTuple):
    files: tuple[LogFile, ...] = ()
    looked: tuple[str, ...] = ()  # Where Slurm's own logs were expected.
    launcher: Launcher | None = None
    more: int = 0  # Files left out past the cap.
    missing_folder: str = ""  # In which Slurm was to open a log.

    @property
    def telling(self) -> list[str]:
        """The paths to search for a cause, most promising first."""
        own = [file for file in self.files if file.weight != FOREIGN and file.share in ("own", "end")]
        own.sort(key=lambda file: (not file.size, file.kind == "wrapper", -file.weight, not file.holds_errors))
        return [file.path for file in own]

    @property
    def main(self) -> LogFile | None:
        """The file to show for a running or healthy job: the program's output rather than a shell trace."""

        def order(file: LogFile) -> tuple[bool, ...]:
            is_output = file.weight == OUTPUT
            aside = file.weight == FOREIGN or not (is_output or file.kind in ("stdout", "stderr"))
            return aside, file.share in ("overwritten", "left over"), not file.size, not is_output, file.holds_errors

        return min(self.files, key=order, default=None)


def labels(paths: Sequence[str]) -> list[str]:
    """Each file's name, with as many of its folders as tell it from the others."""
    names = [os.path.basename(path).removeprefix(BRIDGE) or path for path in paths]
    for depth in range(2, 6):
        uses = Counter(names)
        names = [
            name if uses[name] == 1 else "/".join(path.split("/")[-depth:])
            for name, path in zip(names, paths, strict=True)
        ]
    return names
