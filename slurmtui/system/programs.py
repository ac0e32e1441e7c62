"""Finding a program on a PATH. Also sent to far hosts, so it keeps to Python 3.6."""

import os
import re
from contextlib import suppress

_CALLS_US = rb"(?m)^[^#\n]*(?:slurmtui\W{1,4}sbatch\b|from slurmtui\.)"


def find_program(name: str, path: str) -> "str | None":
    """The first on a PATH. An sbatch that leads back to slurmtui is passed over, since we make our own record."""
    for folder in path.split(os.pathsep):
        file = os.path.abspath(os.path.join(folder, name))
        if os.path.isfile(file) and os.access(file, os.X_OK) and not (name == "sbatch" and _is_ours(file)):
            return file
    return None


def _is_ours(path: str) -> bool:
    with suppress(OSError), open(path, "rb") as file:
        return file.read(2) == b"#!" and bool(re.search(_CALLS_US, file.read(1 << 16)))
    return False
