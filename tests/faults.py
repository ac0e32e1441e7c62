"""What the tests of bad days share: processes, a mount that hangs, and Python code run before slurmtui's."""

import contextlib
import ctypes
import os
import re
import subprocess
from pathlib import Path

from tests.lab import accounts

GATE = "until test -e go; do sleep 0.2; done"
RAISES = "python -c '{}[\"lr\"]'"


def processes(user, *names):
    """The ids of the user's live processes with one of these names."""
    listing = subprocess.run(["/bin/ps", "-u", str(user.uid), "-o", "pid=,stat=,comm="], capture_output=True, text=True)
    rows = (line.split(None, 2) for line in listing.stdout.splitlines())
    return [int(pid) for pid, state, name in rows if name in names and state[0] != "Z"]


def row(job, words):
    """A line of the screen, or of `list`, for the job."""
    return re.compile(rf"^.{{0,2}}\S[ ★]{re.escape(str(job))} .*{words}", re.M)


def before_slurmtui(session, code):
    """Variables under which Python first runs the code."""
    return {"PYTHONPATH": str(session.write(f"{os.urandom(4).hex()}/sitecustomize.py", code).parent)}


def one_sentence(done, status):
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (status, "", 1), done.stderr
    assert done.stderr.startswith("slurmtui: ")
    return done.stderr


@contextlib.contextmanager
def mounted(folder: Path, kind: str, options: str):
    """Seen only by this process and its children."""
    accounts.make_private()
    libc = ctypes.CDLL(None, use_errno=True)
    if libc.mount(b"test", bytes(folder), kind.encode(), 0, options.encode()):
        raise OSError(ctypes.get_errno(), f"cannot mount {kind}")
    try:
        yield
    finally:
        libc.umount2(bytes(folder), 2)  # Detached, since a program may still be in it.


@contextlib.contextmanager
def hung(folder: Path):
    """Every call under the folder waits, as on a dead file server: this is a FUSE mount that nothing serves."""
    with open("/dev/fuse", "r+b", buffering=0) as device:
        options = f"fd={device.fileno()},rootmode=40000,user_id=0,group_id=0,allow_other"
        with mounted(folder, "fuse", options):
            yield
