"""Reading a batch script's #SBATCH lines, and making the small edits that a rerun needs."""

import os
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import pairwise

from slurmtui.sbatch.options import Option, split_options, value_of, without
from slurmtui.system.files import Files
from slurmtui.system.local_files import LOCAL

MAX_SCRIPT = 16 * 1024**2  # Slurm's default limit is 4 MB.
_WRAP_HEADER = b"#!/bin/sh\n# This script was created by sbatch --wrap.\n\n"
_FOREIGN = {
    b"#BSUB": {"-o": "output", "-e": "error", "-J": "job-name", "-cwd": "chdir"},
    b"#PBS": {"-o": "output", "-e": "error", "-N": "job-name", "-t": "array", "-J": "array"},
}
_FOREIGN_WITHIN = 64 * 1024
_NAMED_AS_THEIR_VARIABLES = """account clusters constraint error export gpus gpus-per-node gpus-per-task gres job-name
    mem-per-cpu mem-per-gpu open-mode output partition qos reservation"""
_VARIABLES = (
    ("SLURM_CLUSTERS", "clusters"),
    ("SBATCH_ARRAY_INX", "array"),
    ("SBATCH_MEM_PER_NODE", "mem"),
    ("SBATCH_TIMELIMIT", "time"),
    *((f"SBATCH_{name.upper().replace('-', '_')}", name) for name in _NAMED_AS_THEIR_VARIABLES.split()),
)


def wrap_script(command: str) -> bytes:
    return _WRAP_HEADER + os.fsencode(command) + b"\n"


def wrapped_command(script: bytes) -> str | None:
    """The command, if sbatch --wrap made this script."""
    return os.fsdecode(script[len(_WRAP_HEADER) :].removesuffix(b"\n")) if script.startswith(_WRAP_HEADER) else None


def read_script(path: str, files: Files = LOCAL) -> bytes | None:
    """Return a script file's bytes, or None when there is no such script. Reading a pipe would use it up."""
    if path.startswith(("/dev/", "/proc/")):
        return None
    with suppress(OSError, ValueError), files.open(path) as file:
        if file.read(0, 2) == b"#!":
            return file.read(0, min(MAX_SCRIPT, file.status.st_size))
    return None


def _split_head(script: bytes) -> tuple[list[bytes], bytes]:
    """sbatch reads directives only up to the first command."""
    first_command = re.search(rb"^[ \t]*[^#\s]", script, re.MULTILINE)
    end = first_command.start() if first_command else len(script)
    return script[:end].splitlines(keepends=True), script[end:]


def _line_options(line: bytes) -> list[Option]:
    if not line.startswith(b"#SBATCH"):
        return []
    try:
        return split_options(shlex.split(os.fsdecode(line[len("#SBATCH") :]), comments=True))[0]
    except ValueError:  # An open quote, which sbatch refuses too.
        return []


def directives(script: bytes | None) -> list[Option]:
    """The options in a script, in the order in which sbatch applies them."""
    if not script or script.startswith(_WRAP_HEADER):
        return []
    return list(_directives(script))


@lru_cache(maxsize=16)
def _directives(script: bytes) -> tuple[Option, ...]:
    options = [option for line in _split_head(script)[0] for option in _line_options(line)]
    if value_of(options, "ignore-pbs") is None:
        options += _foreign_directives(script)
    return tuple(options)


def _foreign_directives(script: bytes) -> Iterator[Option]:
    """sbatch also obeys the lines of LSF and PBS, even after the first command, and they beat its own."""
    for prefix, names in _FOREIGN.items():
        for line in re.findall(rb"(?m)^%b[ \t](.*)" % prefix, script[:_FOREIGN_WITHIN]):
            with suppress(ValueError):
                words = shlex.split(os.fsdecode(line), comments=True)
                yield from (Option(names[word], value) for word, value in pairwise(words) if word in names)


def options_in_force(
    script: bytes | None, environment: Mapping[str, str | None], command_line: Sequence[Option]
) -> list[Option]:
    """The command line beats the environment, which beats the script. So the last option of a name counts."""
    in_script = directives(script)
    if script and (environment.get("SBATCH_IGNORE_PBS") or value_of(command_line, "ignore-pbs") is not None):
        in_script = [option for line in _split_head(script)[0] for option in _line_options(line)]
    if not environment:  # As for every job that was not recorded.
        return [*in_script, *command_line]
    in_environment = [Option(name, environment[variable]) for variable, name in _VARIABLES if environment.get(variable)]
    return [*in_script, *in_environment, *command_line]


def without_directives(script: bytes, *names: str) -> bytes:
    """Remove options that the command line has no way to switch off."""
    head, body = _split_head(script)
    for number, line in enumerate(head):
        options = _line_options(line)
        if (kept := without(options, *names)) != options:
            head[number] = os.fsencode(f"#SBATCH {shlex.join(map(str, kept))}\n" if kept else "#\n")
    return b"".join(head) + body


def is_shell(script: bytes) -> bool:
    return bool(re.match(rb"#![^\n]*[/ ](?:ba|z|da|k)?sh(?:\s|$)", script))


def is_csh(script: bytes) -> bool:
    return bool(re.match(rb"#![^\n]*[/ -]t?csh(?:\s|$)", script))


def with_exports(script: bytes, variables: Mapping[str, int]) -> bytes:
    """Set variables ahead of a shell script's first command, on its line, so that line numbers in errors hold."""
    head, body = _split_head(script)
    exports = " ".join(f"{name}={value}" for name, value in variables.items())
    return b"".join(head) + f"export {exports}; ".encode() + body if body else script
