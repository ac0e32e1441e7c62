"""The one record of a job's work. Exactness, "the same work again", folds and suspect nodes all read it."""

import os
import re
from collections.abc import Mapping
from functools import lru_cache
from typing import TYPE_CHECKING, Literal, NamedTuple

from slurmtui.sbatch.options import Option, export_items, value_of
from slurmtui.sbatch.script import options_in_force, wrap_script, wrapped_command

if TYPE_CHECKING:
    from slurmtui.model.job import Job

# known: recorded, or the controller's own copy. reported: from the submit line, or a file that nothing speaks against.
Certainty = Literal["known", "reported", "unknown"]
Doubt = Literal["options", "arguments", "wrap", "folder", "environment", "characters"]


class Work(NamedTuple):
    """Secrets in the options and arguments stand as `{secret:NAME}`."""

    folder: str  # Where sbatch ran.
    options: tuple[Option, ...] = ()
    script_path: str | None = None  # As typed, so relative to the folder.
    arguments: tuple[str, ...] = ()
    ran: bytes | None = None  # The script as it ran.
    current: bytes | None = None  # The file as it is now.
    set_values: Mapping[str, int] = {}  # What a rerun set in its copy of the file.
    current_as_set: bytes | None = None  # The file with those values.
    changed: str = ""  # What speaks against the file being the one that ran.
    written_at_submit: bool = False  # In the same second, so its times cannot tell which came first.
    environment: Mapping[str, str | None] | None = None  # A secret that was recorded by name has None.
    reads: frozenset[str] | None = None  # The variables that the script takes in, without the ambient ones.
    overridden: frozenset[str] = frozenset()  # The variables on which a file that it sources has the last word.
    secrets: Mapping[str, str] = {}  # Values that Slurm's own submit line gave away.
    umask: int | None = None
    dependency: str = ""  # All that it was ever said to wait for.
    folder_exists: bool = True
    recorded: bool = False
    is_copy: bool = False  # Made beside another job on purpose, so it stands in for none.
    doubts: frozenset[Doubt] = frozenset()  # The reported parts that can be read in more than one way.

    @property
    def script(self) -> bytes | None:
        """The script as it ran, or else the nearest thing to it."""
        return self.ran or self.current

    @property
    def script_is(self) -> Certainty:
        if self.ran is not None:
            return "known"
        return "unknown" if self.current is None or self.changed else "reported"

    @property
    def variables_are(self) -> Certainty:
        if self.environment is None:
            return "unknown"
        return "reported" if "environment" in self.doubts else "known"

    @property
    def edited(self) -> bool:
        """Whether the file has, or may have, changed since the script that ran was taken from it."""
        if self.current is None:
            return False
        return bool(self.changed) if self.ran is None else self.ran != self.script_to_run()

    def script_to_run(self, choice: str | None = None) -> bytes | None:
        """The file as it is now, unless the original is chosen."""
        return self.script if choice == "original" else self.current_as_set or self.current or self.ran

    @property
    def full_path(self) -> str:
        return os.path.normpath(os.path.join(self.folder, self.script_path)) if self.script_path else ""

    @property
    def program(self) -> str:
        """The script's path, or the command of --wrap. Empty for a script that came on standard input."""
        return self.full_path or self.wrap or ""

    @property
    def wrap(self) -> str | None:
        """The command, if it was given with --wrap."""
        return None if self.script_path else wrapped_command(self.ran or b"")

    @property
    def outline(self) -> tuple[str, str, tuple[str, ...]]:
        """Two works that differ in this are not the same, whatever their variables."""
        return self.folder, self.program, self.arguments

    @property
    def family(self) -> str:
        """With the job's name, what siblings share. In a wrapped command, numbers and named values may vary."""
        if self.script_path:
            return self.full_path
        return f"{self.folder} " + re.sub(r"(?<==)\S+|(?<= --)(\S+) [^-\s]\S*|[0-9][\w.+-]*", r"\1", self.program)

    @property
    def all_options(self) -> list[Option]:
        return self.options_with(self.script)

    def options_with(self, script: bytes | None) -> list[Option]:
        return options_in_force(script, self.environment or {}, self.options)

    @property
    def exported(self) -> dict[str, str | None]:
        """What --export names, in its order, with a value where it gives one."""
        pairs = (each.partition("=") for each in export_items(value_of(self.all_options, "export") or "ALL"))
        return {name: value if equals else None for name, equals, value in pairs}

    @property
    def given_variables(self) -> dict[str, str | None]:
        """The variables that are known to have reached the job."""
        inherited = self.environment or {}
        given: dict[str, str | None] = {}
        for name, value in self.exported.items():  # The later one wins, so in `A=1,ALL` the shell's A does.
            if value is not None:
                given[name] = value
            elif name == "ALL":
                given.update(inherited)
            elif name in inherited:
                given[name] = inherited[name]
        return given

    @property
    def known_variables(self) -> dict[str, str]:
        """Those of them whose values are known too."""
        return with_values(self.given_variables)

    def shell_variables(self, task_id: int | None = None) -> dict[str, str]:
        """What the script's shell is known to start with, its arguments included."""
        variables = self.known_variables | {str(number): word for number, word in enumerate(self.arguments, start=1)}
        if task_id is not None:
            variables["SLURM_ARRAY_TASK_ID"] = str(task_id)
        return variables

    @property
    def unknown_variables(self) -> list[str]:
        """Those that the script reads, and that may have had any value."""
        if self.environment is not None or not self.reads:
            return []
        exported = self.exported
        inherited = (name for name in self.reads if "ALL" in exported or name in exported)
        return sorted(name for name in inherited if exported.get(name) is None)


def with_values(variables: Mapping[str, str | None] | None) -> dict[str, str]:
    """Without the secrets that were recorded by name only."""
    return {name: value for name, value in (variables or {}).items() if value is not None}


def reported_work(job: "Job") -> Work:
    """What a job's own record says, with no file read."""
    name = job.name if " " in job.name else ""  # No other bears on how the line is split, so more jobs share one.
    return _reported_work(job.submit_line, name, job.work_dir)


@lru_cache(maxsize=4096)
def _reported_work(submit_line: str, name: str, work_dir: str) -> Work:
    from slurmtui.sbatch.submit_line import parse_submit_line  # `sbatch` has the real words.

    line = parse_submit_line(submit_line, name, work_dir)
    path = None if line.script == "/dev/stdin" else line.script
    return Work(work_dir, line.options, path, line.arguments, None if line.wrap is None else wrap_script(line.wrap))
