"""The record of a submission. It lies apart from the others, which `sbatch` need not load."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple


class Submission(NamedTuple):
    """How a job was submitted. Secrets in the options and arguments stand as `{secret:NAME}`."""

    folder: str
    options: Sequence[str] = ()
    script_path: str | None = None  # As typed. None for stdin and --wrap.
    arguments: Sequence[str] = ()
    script: str | None = None  # The hash of its bytes.
    environment: str | None = None  # The hash of the variables, the secret ones without their values.
    umask: int | None = None
    time_is_exact: bool = True  # False when the key holds our own clock, since Slurm was not asked.
    is_copy: bool = False  # Made by `resubmit --copy`, so it clears no other job's flag.
    set_values: Mapping[str, int] = {}  # What a rerun set in its copy of the file: see work/set_values.py.
