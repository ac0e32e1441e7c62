"""--host, from an account that has no Slurm and cannot read the cluster's files, through a real sshd."""

import json
import re
import shlex
import time
from contextlib import closing
from pathlib import Path

import pytest

from tests.lab import host, until
from tests.lab.ssh import Laptop

FAILS_ONCE = """#!/bin/sh
echo "$SLURMD_NODENAME $RATE $1 $HF_TOKEN" >>runs
test -e mended || { echo "RuntimeError: CUDA out of memory. Tried to allocate 2 GiB" >&2; exit 1; }
"""
NOISY_PROFILE = """echo Welcome; echo 'quota: 99%' >&2; read answer
export HF_TOKEN=hf_abcdefghijklmnopqrstuvwxyz012345 PAGER='sed -n 1wpaged' EDITOR=./editor
"""
NOISY_RC = "printf 'no newline'; (for n in 1 2 3 4 5 6 7 8; do sleep 0.2; echo late; done) &\n"
TOKEN = {"HF_TOKEN": "hf_abcdefghijklmnopqrstuvwxyz012345"}


@pytest.fixture
def laptop(lab, no_slurm):
    with closing(Laptop(lab, no_slurm)) as laptop:
        yield laptop


def failed_job(user, *options):
    user.write("job.sh", FAILS_ONCE)
    words = ("sbatch", "--parsable", "-J", "train", *options, "job.sh", "two words")
    job = int(user.slurmtui(*words, env={"RATE": "0.3", **TOKEN}).stdout)
    user.wait_ended(job)
    user.write("mended", "")
    return job


def runs(user, count):
    until(lambda: len((user.work / "runs").read_text().splitlines()) >= count)
    return (user.work / "runs").read_text().splitlines()


def helpers(user):
    return user.lab.admin("pgrep", "-u", user.name, "-f", "slurmtui-helper$", check=False).split()


def test_commands_give_what_they_give_on_the_login_node(user, laptop):
    laptop.add_host("tycho", user, profile=NOISY_PROFILE)
    user.write(user.home / ".bashrc", NOISY_RC)
    job = failed_job(user, "--no-requeue", "-w", "cpu03", "-o", "café \udcff-%j.out")
    assert laptop.run("cat", user.work / "job.sh", check=False).returncode != 0

    far = ("--host", "tycho")
    elsewhere = {"TZ": "Asia/Tokyo", "RATE": "9", "HF_TOKEN": "the-laptops-own-token"}
    for words in (("list",), ("why", job), ("pins",), ("compare", job)):
        assert laptop.json(*words, *far, env=elsewhere) == user.json(*words)
    assert laptop.json("usage", *far)["lost"] == user.json("usage")["lost"]
    assert "Tried to allocate 2 GiB\n```" in laptop.slurmtui("why", "--report", job, *far).stdout
    assert laptop.slurmtui("logs", job, *far).stdout == user.slurmtui("logs", job).stdout
    assert laptop.slurmtui("wait", job, *far, check=False).returncode == 1

    sent = laptop.slurmtui("resubmit", job, *far, env=elsewhere).stdout
    assert laptop.slurmtui("wait", "-", *far, input=sent).returncode == 0
    assert runs(user, 2) == [f"cpu03 0.3 two words {TOKEN['HF_TOKEN']}"] * 2
    assert "already rerun" in user.slurmtui("resubmit", job, check=False).stderr
    parked = user.sbatch("-p", "parked", "-t", "5", "job.sh")
    assert f"Guarding {parked}, with job" in laptop.slurmtui("guard", parked, "--yes", *far).stdout
    assert f"{parked}: guarded by job" in user.slurmtui("guard").stdout
    assert "No longer guarding" in laptop.slurmtui("guard", parked, "--off", *far).stdout

    assert laptop.logins() == 12
    assert not laptop.state_dir.exists()
    until(lambda: not helpers(user))

    laptop.write(laptop.config_dir / "settings.toml", 'hosts = ["tycho"]\n')
    become = f"setpriv --reuid={laptop.uid} --regid={laptop.uid} --clear-groups"
    variables = shlex.join(f"{name}={value}" for name, value in laptop.env.items())
    without_proc = f"mount -t tmpfs none /proc && {become} env -i {variables} slurmtui why {job} 2>&1"
    assert user.lab.admin("unshare", "--mount", "sh", "-c", without_proc) == user.slurmtui("why", job).stdout


def test_a_jump_host_a_master_connection_and_tcsh_all_apply(user, laptop):
    gate = laptop.add_host("gate", user)
    inner = laptop.add_host("tycho", user)
    with laptop.ssh_config.open("a") as config:
        config.write(" ProxyJump gate\n ControlMaster auto\n ControlPath ~/master\n ControlPersist 60\n")
        config.write(" RemoteCommand tmux attach\n RequestTTY force\n")
    user.write(user.home / ".login", f"echo Welcome\nsetenv SLURM_CONF {user.lab.conf}\n")
    passwd = Path("/etc/passwd")  # The lab's private copy.
    passwd.write_text(passwd.read_text().replace(f"{user.home}:/bin/bash", f"{user.home}:{host.which('tcsh')}"))
    job = user.sbatch("-p", "parked", "--wrap=true")
    for _ in range(2):
        assert [each["id"] for each in laptop.json("list", "--host", "tycho")] == [str(job)]
    assert inner.connections == 1

    # The jump host now wants a password, and its ssh does not obey BatchMode.
    waiting = laptop.popen("slurmtui", "wait", job, "--host", "tycho")
    assert "1 pending" in waiting.stderr.readline()
    laptop.authorized.write_text("")
    gate.cut()
    assert (waiting.wait(30), "log in again" in waiting.stderr.read()) == (3, True)
    assert (gate.connections, "Failed" in laptop.sshd_log()) == (2, False)


def test_what_keeps_us_out_is_named_and_is_tried_once(user, laptop):
    wire = laptop.add_host("tycho", user)

    def refusal(*words):
        done = laptop.slurmtui(*words, check=False)
        assert (done.stdout, done.stderr.count("\n")) == ("", 1)
        return done.returncode, done.stderr

    assert refusal("list", "--host=-oProxyCommand=x")[0] == 2
    user.write(user.home / ".bash_profile", f"PATH={laptop.env['PATH'].rpartition(':')[2]}\n")
    assert refusal("list", "--host", "tycho") == (
        3,
        "slurmtui: Slurm's squeue is not on the PATH that a login to tycho gives.\n",
    )
    user.write(user.home / ".bash_profile", f"export SLURM_CONF={user.lab.conf}\n")
    assert "install slurmtui on tycho" in refusal("guard", "--host", "tycho")[1]
    laptop.authorized.write_text("")
    with laptop.ssh_config.open("a") as config:
        config.write(" PasswordAuthentication no\n")
    assert re.search("cannot reach tycho: .*Permission denied", refusal("wait", "--host", "tycho")[1])
    (laptop.home / ".ssh/known_hosts").write_text("")
    assert "Host key verification failed" in refusal("list", "--host", "tycho")[1]
    assert wire.connections == 4


def test_a_drop_in_the_middle_of_a_rerun_loses_and_repeats_nothing(user, laptop):
    wire = laptop.add_host("tycho", user, profile=NOISY_PROFILE)
    job = failed_job(user, "--no-requeue")
    hang = f"touch {user.work}/sent; sleep 60"
    shim = user.shim("sbatch", f'$REAL "$@"; [[ $* == *--test-only* ]] || {{ {hang}; }}')
    rerun = laptop.popen("slurmtui", "resubmit", job, "--host", "tycho")
    until((user.work / "sent").exists)
    shim.unlink()
    assert "from another terminal" in user.slurmtui("resubmit", job, env=TOKEN, check=False).stderr
    wire.cut()
    assert (rerun.wait(30), "the link to tycho dropped" in rerun.stderr.read()) == (3, True)
    until(lambda: not helpers(user))

    laptop.slurmtui("list", "--host", "tycho")
    first, second = runs(user, 2)
    assert first == second
    assert "already rerun" in laptop.slurmtui("resubmit", job, "--host", "tycho", check=False).stderr
    assert len(user.json("list")) == 2

    # A dashboard finishes its own, and this time it is a requeue that stops before its pin.
    (user.work / "mended").unlink()
    (user.work / "sent").unlink()
    again = failed_job(user, "-w", "cpu03")
    user.shim("scontrol", f'$REAL "$@" || exit; [[ $1 != requeuehold ]] || {{ {hang}; }}')
    screen = laptop.tmux("slurmtui", "--host", "tycho", again)
    screen.wait_for("Tried to allocate")
    until(lambda: screen.keys("r", "Enter") or time.sleep(0.5) or (user.work / "sent").exists())
    wire.cut()
    assert [line.split()[0] for line in runs(user, 4)[2:]] == ["cpu03"] * 2


def test_two_labs_are_one_list_and_a_failure_on_each_is_rerun(make_lab, no_slurm):
    users = {"tycho": make_lab().new_user(), "kepler": make_lab().new_user()}
    nodes = {"tycho": "cpu02", "kepler": "cpu04"}
    with closing(Laptop(users["tycho"].lab, no_slurm)) as laptop:
        wires = {name: laptop.add_host(name, user) for name, user in users.items()}
        assert [failed_job(user, "-w", nodes[name]) for name, user in users.items()] == [1, 1]
        far = ("--host", "tycho,kepler")
        assert "1 may be 1@tycho or 1@kepler" in laptop.slurmtui("resubmit", 1, *far, check=False).stderr

        wires["kepler"].is_down = True
        partly = laptop.slurmtui("list", "--json", *far, check=False)
        assert (partly.returncode, len(json.loads(partly.stdout)), "kepler" in partly.stderr) == (3, 1, True)
        assert "cannot tell whether kepler" in laptop.slurmtui("why", 1, *far, check=False).stderr
        assert json.loads(partly.stdout)[0]["cluster"] == "tycho"
        assert "1@lab may be 1@tycho or 1@kepler" in laptop.slurmtui("resubmit", "1@lab", *far, check=False).stderr
        screen = laptop.tmux("slurmtui", *far)
        screen.wait_for("GPU out of memory")
        wires["kepler"].is_down = False
        screen.wait_for("1@kepler")

        screen.keys("/", "cluster:kepler", "Enter")
        screen.wait_for("Tried to allocate")
        screen.keys("r")
        screen.wait_for("cpu04")
        screen.wait_for("1@kepler on cpu04")
        until(lambda: screen.keys("Enter") or len(runs(users["kepler"], 1)) == 2)
        assert [len(runs(user, 1)) for user in users.values()] == [1, 2]
        assert laptop.json("resubmit", "1@tycho", "--dry-run", *far)[0]["cluster"] == "tycho"
        screen.keys("1", "/", "C-a", "!", "Enter")
        screen.wait_gone("1@kepler")
        screen.wait_for("Tried to allocate")
        screen.keys("r")
        until(lambda: screen.keys("Enter") or len(runs(users["tycho"], 1)) == 2)
        for name, user in users.items():
            assert [line.split()[0] for line in runs(user, 2)] == [nodes[name]] * 2


def test_a_host_that_comes_back_with_slurm_clusters_never_answers_for_its_own_cluster(user, laptop):
    job = user.sbatch("--wrap=true")
    laptop.add_host("tycho", user.lab.new_user())
    wire = laptop.add_host("login2.kepler.example", user, profile="export SLURM_CLUSTERS=lab,other\n")
    wire.is_down = True
    waiting = laptop.popen("slurmtui", "wait", f"{job}@kepler", "--host", "tycho,login2.kepler.example")
    assert "stale, cannot reach" in waiting.stderr.readline()
    wire.is_down = False
    assert (waiting.wait(30), "start slurmtui again" in waiting.stderr.read()) == (3, True)

    # Nor does a login that finds no Slurm hide the other host.
    user.write(user.home / ".bash_profile", f"PATH={laptop.env['PATH'].rpartition(':')[2]}\n")
    partly = laptop.slurmtui("list", "--json", "--host", "tycho,login2.kepler.example", check=False)
    assert (partly.returncode, partly.stdout, "squeue is not on the PATH" in partly.stderr) == (3, "[]\n", True)


def test_the_dashboard_searches_lends_its_terminal_and_outlives_a_drop(user, laptop):
    wire = laptop.add_host("tycho", user, profile=NOISY_PROFILE)
    user.write(user.home / "editor", '#!/bin/sh\necho "editing $(head -c 6 "$1") at $(stty size)"; read key\n')
    noise = "od -An -tx4 -w64 -N8000000 /dev/urandom"
    user.sbatch("-J", "long", "-o", "long.out", f"--wrap=echo begins; echo a needle; {noise}; echo ready; sleep 600")
    screen = laptop.tmux("slurmtui", "--host", "tycho")
    screen.wait_for("ready")
    screen.keys("4", "/", "needle", "Enter")
    screen.wait_for("a needle")
    assert wire.bytes < 500_000 < (user.work / "long.out").stat().st_size / 30

    screen.keys("O")
    screen.wait_for("editing begins at 24 80")
    screen.keys("Enter")
    screen.wait_for("a needle")
    screen.keys("o")
    until(lambda: (user.home / "paged").exists() and (user.home / "paged").read_text() == "begins\n")
    screen.wait_for("a needle")
    screen.keys("1", "m")
    screen.wait_for("Compare long")
    screen.wait_for("NODES")
    screen.keys("Escape")
    screen.wait_gone("Compare long")
    screen.keys("s")
    screen.wait_for("A shell in")
    screen.wait_for(":~$")
    screen.keys('echo "on $SLURMD_NODENAME"', "Enter")
    screen.wait_for("on cpu0")
    screen.keys("exit", "Enter")
    screen.wait_for("RUNNING")
    assert laptop.logins() == 1

    wire.is_down = True
    wire.cut()
    screen.wait_for("stale")
    wire.is_down = False
    screen.wait_gone("stale")
    assert laptop.logins() == 2

    # Now ssh must prompt, so it is tried once unattended and then waits for the key.
    laptop.run("ssh-keygen", "-q", "-p", "-N", "open sesame", "-f", laptop.key)
    before = wire.connections
    wire.cut()
    screen.wait_for("log in again")
    assert (wire.connections, "Failed password" in laptop.sshd_log()) == (before + 1, False)
    screen.keys("C-r")
    screen.wait_for("Enter passphrase")
    screen.keys("open sesame", "Enter")
    screen.wait_for("RUNNING")
    screen.wait_gone("stale")
    screen.keys("q")
    assert screen.exit_status() == 0
    until(lambda: not helpers(user))
