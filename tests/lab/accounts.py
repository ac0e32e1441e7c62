"""Unix accounts that only this process and its children see, so that the host's /etc is never changed."""

import ctypes
import functools
import itertools
import os
import re
import subprocess
import tempfile
from pathlib import Path

from . import host

CLONE_NEWNS = 0x20000
DEFAULT_CONF = Path("/etc/slurm/slurm.conf")

# Apart for each process, so that the users of two test runs cannot touch each other's files or processes.
_uids = itertools.count(1_000_000 + os.getpid() % 100_000 * 10_000)


@functools.cache
def make_private() -> None:
    """Enter a mount namespace with its own user lists. A daemon must start after this to see the accounts."""
    if ctypes.CDLL(None, use_errno=True).unshare(CLONE_NEWNS) != 0:
        raise OSError(ctypes.get_errno(), "cannot make a mount namespace")
    _mount("--make-rprivate", "/")
    # A job may drop SLURM_CONF, as Snakemake's do. Its clients must then fail, not look for a controller in DNS.
    if DEFAULT_CONF.parent.is_dir():
        _mount("-t", "tmpfs", "-o", "mode=755", "no-cluster", str(DEFAULT_CONF.parent))
        DEFAULT_CONF.touch()
        DEFAULT_CONF.chmod(0o644)
    # On a tmpfs that is then detached, so that nothing is left to clean up.
    folder = Path(tempfile.mkdtemp())
    _mount("-t", "tmpfs", "accounts", str(folder))
    for name in ("passwd", "group"):
        # A host's own user1 would hide the lab's.
        (folder / name).write_bytes(re.sub(rb"(?m)^user[0-9]+:.*\n", b"", Path("/etc", name).read_bytes()))
        (folder / name).chmod(0o644)
        _mount("--bind", str(folder / name), f"/etc/{name}")
    subprocess.run(["umount", str(folder)], env={"PATH": host.PATH}, check=True)
    folder.rmdir()


def add(homes: Path) -> tuple[str, int]:
    """Add a user with a group of its own, and return its name and id."""
    make_private()
    if any(os.stat(f"/etc/{name}").st_dev == os.stat("/etc").st_dev for name in ("passwd", "group")):
        raise RuntimeError("the host's accounts were changed, as by useradd, which took the tests' own lists away")
    uid = next(_uids)
    name = f"user{uid % 10_000}"
    with open("/etc/group", "a") as groups:
        groups.write(f"{name}:x:{uid}:\n")
    with open("/etc/passwd", "a") as users:
        users.write(f"{name}:*:{uid}:{uid}::{homes / name}:/bin/bash\n")
    return name, uid


def _mount(*args: str) -> None:
    subprocess.run(["mount", *args], env={"PATH": host.PATH}, check=True)
