"""What a job's work and logs tell of its run: which it is, how far it has got, and whether it is going wrong."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

from slurmtui.model.job import Job

if TYPE_CHECKING:
    from slurmtui.progress.record import Progress

ADVICE = {
    "error": "Its log ends in an error, yet it holds its nodes. Cancel it if it has stopped working.",
    "nan": "The run has diverged. Check its input, and try a smaller learning rate.",
    "silent": "It may have hung. Look at its nodes with v on the dashboard.",
    "overrun": "It will not finish in time. Ask for a longer limit, or see that it saves a checkpoint.",
}
WARNINGS = tuple(ADVICE)


class Run(NamedTuple):
    """No value in it is a secret."""

    given: Mapping[str, str] = {}  # The parameters in its work.
    variables: Mapping[str, str] = {}  # Its other recorded variables, which count only if they differ among siblings.
    logged: Mapping[str, str] = {}  # The named values at the head of its log. Likewise.
    progress: "Progress | None" = None
    warnings: tuple[tuple[str, str], ...] = ()  # Each a name and its words, the gravest first.
    remark: str = ""
    last_line: str = ""
    last_error: str = ""  # What a completed job's log ends in, if that is an error but no certain death.
    lacks_arguments: bool = False  # Nothing has told them yet.
    is_recorded: bool = False  # Its script and its variables are known in full.
    off_the_line: tuple[str, ...] = ()  # The given names that come from the script or the shell's variables.
    may_overrun: bool = False  # Its log must be watched for a moment, to tell a slow start from a slow run.
    is_final: bool = False  # It was read after the job's end.
    is_unreadable: bool = False  # A log of it could not be opened, and so may end in anything.

    @property
    def warning_names(self) -> list[str]:
        return [name for name, _ in self.warnings]


NOT_READ = Run()


def ran_a_script(job: Job) -> bool:
    """Or is to run one. A heterogeneous job's script runs in its first part."""
    return not (job.interactive or job.is_launch or job.het_offset)
