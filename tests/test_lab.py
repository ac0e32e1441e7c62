"""The test harness itself works."""

import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from PIL import Image

from tests.lab import until


def test_tests_reach_neither_slurm_nor_the_real_home(home, me):
    assert Path.home() == home
    assert shutil.which("squeue") is None
    assert me.run("sh", "-c", "command -v squeue", check=False).stdout == ""


@pytest.mark.releases
def test_an_ordinary_user_runs_jobs_and_can_import_the_product(user):
    script = user.write("job.sh", '#!/bin/sh\npython -c "import slurmtui" && echo $(id -un) $RATE "$1"\nexit $2\n')
    job = user.sbatch("-a", "0-1", script, "two words", 1, env={"RATE": "0.3"})
    user.wait_ended(job)
    assert user.states(job) == {f"{job}_0": "FAILED", f"{job}_1": "FAILED"}
    assert (user.work / f"slurm-{job}_1.out").read_text() == f"{user.name} 0.3 two words\n"
    assert f":{user.uid}:" not in Path(f"/proc/{os.getppid()}/root/etc/passwd").read_text()


@pytest.mark.releases
def test_the_controller_forgets_ended_jobs_and_keeps_the_rest(lab, user):
    ended, running = user.sbatch("--wrap", "exit 1"), user.sbatch("--wrap", "sleep 600")
    user.wait_ended(ended)
    user.wait_state(running, "RUNNING")
    lab.drain("cpu04", "a reason")
    lab.forget_ended()
    assert user.run("squeue", "--me", "-h", "-t", "all", "-o", "%i %T").stdout == f"{running} RUNNING\n"
    assert user.states(ended) == {str(ended): "FAILED"}
    assert lab.admin("sinfo", "-hR", "-o", "%N %E") == "cpu04 a reason\n"
    lab.admin("scontrol", "update", "nodename=cpu03", "state=down", "reason=fire")
    lab.reset()
    assert lab.admin("sinfo", "-h", "-p", "batch", "-o", "%N %T") == "cpu[01-04] idle\n"


@pytest.mark.releases
@pytest.mark.parametrize(("daemon", "client"), [("slurmctld", "squeue"), ("slurmdbd", "sacct")])
def test_a_daemon_freezes_stops_and_comes_back(lab, user, daemon, client):
    with lab.frozen(daemon), pytest.raises(subprocess.TimeoutExpired):
        user.run(client, timeout=1)
    with lab.stopped(daemon):
        assert user.run("timeout", 1, client, check=False).returncode != 0
    user.wait_ended(user.sbatch("--wrap", "true"))


def test_shims_and_counts_apply_to_the_user_and_to_this_process(user, monkeypatch):
    calls = user.count_calls()
    user.shim("sinfo", 'id -un; exec $REAL "$@"')
    assert user.run("sinfo", "-h", "-p", "gpu", "-o", "%R %D").stdout == f"{user.name}\ngpu 2\n"
    monkeypatch.setenv("PATH", user.shim_path())
    assert subprocess.check_output(["sinfo", "-V"], text=True).startswith(user.name)
    assert calls.all() == [["sinfo", "-h", "-p", "gpu", "-o", "%R %D"], ["sinfo", "-V"]]


@pytest.mark.releases
def test_a_private_lab_has_its_own_settings(make_lab):
    user = make_lab("FirstJobId=500", accounting=False).new_user()
    assert user.sbatch("--wrap", "true") == 500
    user.wait_state(500, "COMPLETED")
    assert "disabled" in user.run("sacct", check=False).stderr


@pytest.mark.releases
def test_tmux_shows_what_a_person_sees(user, tmp_path):
    script = r'printf "\e[48;2;1;2;3m ✗ $USER\e[m\n"; read line; echo "got $line at $(stty size)"; read; exit 3'
    screen = user.tmux("bash", "-c", script)
    screen.wait_for(f"✗ {user.name}")
    screen.png(tmp_path / "screen.png")
    assert Image.open(tmp_path / "screen.png").getpixel((2, 2)) == (1, 2, 3)
    screen.resize(100, 30)
    until(lambda: user.run("stty", "-F", f"/proc/{screen.pid}/fd/0", "size").stdout == "30 100\n")
    screen.type("é;")
    screen.keys(";", "Enter")
    screen.wait_for("got é;; at 30 100")
    screen.keys("Enter")
    assert screen.exit_status() == 3


def test_tmux_needs_no_lab(me):
    screen = me.tmux("stty size; kill $$")
    assert screen.exit_status() == -signal.SIGTERM
    screen.wait_for("24 80")


def test_a_pseudo_terminal_gives_bytes_and_hangs_up(me):
    terminal = me.pty("sh", "-c", 'read line; echo "got $line"; exec sleep 600')
    terminal.send("é\r")
    terminal.wait_for("got é")
    assert "got é".encode() in terminal.output
    terminal.hang_up()
    assert terminal.exit_status() == -signal.SIGHUP
