"""What this machine offers the tests: Slurm's commands, free ports, and a PATH that hides Slurm."""

import contextlib
import functools
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

# Read at import, before any test hides Slurm.
PATH = os.environ.get("PATH", os.defpath) + ":/usr/sbin:/sbin"

SLURM_COMMANDS = (
    *("sacct", "sacctmgr", "salloc", "sattach", "sbatch", "sbcast", "scancel", "scontrol", "scrontab", "sdiag"),
    *("sinfo", "sprio", "squeue", "sreport", "srun", "sshare", "sstat", "strigger"),
)
NOBODY = 65534
PORTS_PER_LAB = 40


def which(command: str) -> str | None:
    return shutil.which(command, path=PATH)


@functools.cache
def why_no_lab() -> str | None:
    """The reason that a lab cannot run here, if there is one."""
    needed = ("slurmctld", "slurmd", "slurmdbd", "sbatch", "munged", "mariadbd")
    if missing := [command for command in needed if not which(command)]:
        return f"Slurm is not installed (no {', '.join(missing)}); tests/lab/slurm-lab names the packages"
    if os.geteuid() != 0:
        return "only root can start a Slurm lab"
    if not _succeeds("unshare", "--mount", "true"):
        return "the lab's users need a mount namespace, which is not allowed here"
    as_nobody = ("setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups")
    if not _succeeds(*as_nobody, "env", sys.executable, "-I", "-c", "import pytest"):
        return (
            f"ordinary users cannot run {sys.executable}; "
            "use a system Python and a folder that all can read: make test PYTHON=/usr/bin/python3 VENV=/tmp/venv"
        )
    return None


def _succeeds(*argv: str) -> bool:
    return subprocess.run(argv, env={"PATH": PATH}, capture_output=True).returncode == 0


def link_all_but_slurm(folder: Path) -> None:
    """Make a folder of the system's commands. Slurm's lie among them, so no shorter PATH would hide it."""
    folder.mkdir()
    folder.chmod(0o755)
    for source in (Path("/usr/bin"), Path("/bin"), Path("/usr/local/bin")):
        for command in source.glob("*"):
            if command.name not in SLURM_COMMANDS:
                with contextlib.suppress(FileExistsError):
                    (folder / command.name).symlink_to(command)


def claim_ports() -> tuple[int, socket.socket]:
    """The first of a block of free ports, and a socket that keeps other test runs off the block while it is open."""
    # Below 32768, where the kernel starts to hand out ports by itself.
    for first in range(int(os.environ.get("LAB_PORT", 20000)), 32768 - PORTS_PER_LAB, PORTS_PER_LAB):
        last = first + PORTS_PER_LAB - 1
        with contextlib.ExitStack() as held, contextlib.suppress(OSError):
            claim = held.enter_context(socket.create_server(("127.0.0.1", last)))
            for port in range(first, last):
                socket.create_server(("127.0.0.1", port)).close()
            held.pop_all()
            return first, claim
    raise RuntimeError("no free ports for a lab")
