"""Who can read the saved state, what it never holds, and that slurmtui itself uses no network."""

import os
import re
import stat

import pytest

from tests.faults import before_slurmtui
from tests.lab import until

SECRETS = {"HF_TOKEN": "by-name-s3cret", "DATABASE": "postgres://ada:by-value-s3cret@db/runs"}
NO_NETWORK = """
import sys
def watch(event, details):
    # asyncio wakes itself through a pair of Unix sockets.
    if event.startswith("socket.") and not (event == "socket.__new__" and details[1] == 1):
        print(event, file=open({file!r}, "a"), flush=True)
sys.addaudithook(watch)
"""


def stored(user):
    return [user.state_dir, *user.state_dir.rglob("*")]


@pytest.mark.parametrize("umask", [0o000, 0o277])
def test_the_state_is_its_owners_alone_under_any_umask(user, umask):
    job = int(user.slurmtui("sbatch", "--pin", "a", "--parsable", "-o/dev/null", "--wrap", "false", umask=umask).stdout)
    user.slurmtui("launch", "--", "sbatch", "-o/dev/null", "--wrap", "true", umask=umask)
    user.wait_ended(job)
    user.slurmtui("resubmit", job, "--yes", umask=umask)
    assert {path.name for path in stored(user)} >= {".names", "actions", "blobs", "claims", "jobs", "wrapper.stdout"}
    modes = {path: stat.S_IMODE(path.stat().st_mode) for path in stored(user)}
    assert {path: mode for path, mode in modes.items() if mode != (0o700 if path.is_dir() else 0o600)} == {}


def test_no_secret_is_stored_or_shown_and_no_socket_is_opened(user):
    sockets = user.write("sockets", "")
    env = SECRETS | before_slurmtui(user, NO_NETWORK.format(file=str(sockets)))
    user.write("job.sh", "#!/bin/sh\nexit 1\n")
    words = ("--no-requeue", "--export=ALL,PASSWORD=exported-s3cret", "job.sh", SECRETS["HF_TOKEN"])
    plain = user.sbatch("-Jplain", *words, env=SECRETS)
    launched = int(user.slurmtui("launch", "--", "sbatch", *words, env=env).stdout.split()[-1])
    user.slurmtui("launch", "--", "false", f"--token={SECRETS['HF_TOKEN']}", env=env, check=False)
    user.wait_ended(plain, launched)

    commands = [["doctor"], ["list"], ["list", "--json"], ["list", "--csv"], ["pins"], ["wait", plain, "--dry-run"]]
    commands += [[*words, job] for words in (["why"], ["resubmit", "--dry-run"]) for job in (plain, launched)]
    for command in commands:
        done = user.slurmtui(*command, env=env, check=False)
        assert "s3cret" not in done.stdout + done.stderr, command

    terminal = user.pty("slurmtui", size=(200, 120), env=env)
    terminal.wait_for("3 to triage")
    for job in (launched, plain):
        terminal.send(f"/\x15id:{job}\r")
        terminal.wait_for(f"Log · {job} ")
        terminal.send("i")
        assert "PASSWORD={secret:PASSWORD}" in terminal.wait_for("Slurm's record")
        terminal.send("q")
        terminal.wait_gone("Slurm's record")
    terminal.send("R")
    terminal.wait_for("Enter rerun")
    terminal.send("\r")
    until(lambda: len(user.run("squeue", "--me", "-ht", "all").stdout.splitlines()) == 3, message=terminal.text)
    terminal.send("L")
    terminal.wait_for(re.compile(r"sbatch.*\{secret", re.S))
    terminal.send("qq")
    assert terminal.exit_status() == 0

    assert b"s3cret" not in terminal.output
    assert [path for path in stored(user) if path.is_file() and "s3cret" in os.fsdecode(path.read_bytes())] == []
    assert sockets.read_text() == ""
