"""A real login node: limits, modules, an enclosing job, and a Slurm that chatters."""

import os
import re
import signal
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from slurmtui.model.ids import parse_refs, without_banner
from slurmtui.system.errors import BadInput
from slurmtui.system.process import own_command
from tests.faults import GATE, one_sentence
from tests.lab import host, until

LIMITED = ("prlimit", f"--as={512 << 20}")
BANNER = "-----\nWelcome to tycho. Your balance is 9000 SUs\n  77\n2027-01-05\nMaintenance on 5 January\n-----\n"


def variables(path):
    return dict(pair.split("=", 1) for pair in os.fsdecode(path.read_bytes()).split("\0") if pair)


def module_load(user):
    """What a Python module sets. Any one of the first three ends a Python that heeds it."""
    for name in ("typing_extensions", "argparse", "json"):
        user.write(f"old/{name}.py", "raise SystemExit('the wrong module')")
    python = {"PYTHONPATH": f"{user.work}/old", "PYTHONHOME": "/apps/python/2.7", "PYTHONIOENCODING": "none"}
    return python | {"PYTHONINSPECT": "1", "BASH_FUNC_module%%": "() { echo   loaded\n}", "odd.name": "\udcff"}


def test_the_dashboard_and_every_command_work_in_512_mb(user):
    script = user.write("job.sh", "#!/bin/sh\nenv >env\necho KeyError: 1; exit 1\n")
    job = int(user.run(*LIMITED, "slurmtui", "sbatch", "--parsable", "--propagate=NONE", "-a0-39", script).stdout)
    user.run(*LIMITED, "slurmtui", "launch", "--", "sh", "-c", "env >launched; sbatch --wrap true")
    assert user.run(*LIMITED, "slurmtui", "wait", job, check=False).returncode == 1
    assert "MALLOC" not in (user.work / "env").read_text() + (user.work / "launched").read_text()
    for words in (["list"], ["why", job], ["logs", f"{job}_1"], ["pins"], ["doctor"], ["resubmit", f"{job}_1", "-y"]):
        assert "crashed" not in user.run(*LIMITED, "slurmtui", *words).stderr
    terminal = user.pty(*LIMITED, "slurmtui")
    terminal.wait_for("KeyError")
    terminal.send("i")
    terminal.wait_for("Request against use")
    # Where malloc has used up the limit, whether the next thread starts is luck.
    peak = re.search(r"VmPeak:\s*(\d+)", Path(f"/proc/{terminal.process.pid}/status").read_text())
    assert int(peak[1]) < 300_000
    terminal.send("qq")
    assert terminal.exit_status() == 0


def test_the_dashboard_and_the_commands_work_with_8_threads_to_spare(user):
    job = user.sbatch("-a0-19", "--wrap", "echo KeyError: 1; exit 1")
    user.wait_ended(job)
    eight_spare = ("prlimit", "--nproc=9", "slurmtui")
    for words in (["list"], ["why", job], ["logs", f"{job}_1"], ["wait", job]):
        assert "KeyError" in user.run(*eight_spare, *words, check=False).stdout
    terminal = user.pty(*eight_spare)
    terminal.wait_for("KeyError")
    terminal.send("i")
    terminal.wait_for("Request against use")
    terminal.send("qq")
    assert terminal.exit_status() == 0
    terminal = user.pty("prlimit", "--nproc=3", "slurmtui")
    terminal.wait_for("too few processes")
    assert terminal.exit_status() == 2


def test_a_modules_variables_reach_the_job_and_not_slurmtui(user):
    env = module_load(user)
    script = user.write("job.sh", '#!/bin/bash\ncat /proc/$$/environ >"$1"; exit 1\n')
    job = int(user.slurmtui("sbatch", "--parsable", "--no-requeue", script, "direct", env=env).stdout)
    launched = user.slurmtui("launch", "--", "sbatch", script, "launched", env=env).stdout
    user.wait_ended(job, int(launched.split()[-1]))
    (user.work / "direct").rename(user.work / "first")
    rerun = user.slurmtui("resubmit", job, "--yes", env=env).stdout
    user.slurmtui("wait", "-", input=rerun, env=env, check=False)
    for name in ("first", "launched", "direct"):
        assert variables(user.work / name).items() >= env.items(), name


def test_they_reach_the_pager_the_editor_the_shell_and_the_hook(user):
    dump = user.write("dump", '#!/bin/bash\ncat /proc/$$/environ >new-"${1:-shell}"; mv {new-,}"${1:-shell}"\n')
    user.write(user.config_dir / "settings.toml", f'on_end = ["{dump}", "hook"]\n')
    job = user.sbatch("--wrap", f"echo started; {GATE}")
    user.wait_state(job, "RUNNING")
    env = module_load(user)
    terminal = user.pty(
        "slurmtui", env=env | {"PAGER": f"{dump} pager", "EDITOR": f"{dump} editor", "SHELL": str(dump)}
    )
    terminal.wait_for(re.compile("Log.*started", re.S))
    for key, name in (("o", "pager"), ("O", "editor"), ("s", "shell")):
        resumed = terminal.output.count(b"\x1b[?2004h")
        terminal.send(key)
        until(lambda resumed=resumed: terminal.output.count(b"\x1b[?2004h") > resumed)
        assert variables(user.work / name).items() >= env.items(), name
    user.write("go", "")
    user.wait_ended(job)
    terminal.send("\x12")
    until((user.work / "hook").exists)
    assert variables(user.work / "hook").items() >= env.items()


def test_the_command_changes_no_variable_even_through_a_link(me, product_path):
    link = me.mkdir("a b") / "slurmtui"
    link.symlink_to(product_path.split(":")[0] + "/slurmtui")
    me.write("a b/sbatch", f"#!{own_command()[0]} -I\nprint(open('/proc/self/environ', errors='replace').read())")
    env = module_load(me) | {"PS1": "> ", "OLDPWD": "/gone", "SHLVL": "7", "IFS": ":", "POSIXLY_CORRECT": "1"}
    env |= {"BASH_ENV": str(me.write("noisy", "echo noise")), "SHELLOPTS": "xtrace", "LANG": "C"}
    env |= {"PATH": f"{link.parent}:{me.env['PATH']}"}
    ours, plain = me.run(link, "sbatch", "--version", env=env), me.run(link.with_name("sbatch"), env=env)
    assert (sorted(ours.stdout.split("\0")), ours.stderr) == (sorted(plain.stdout.split("\0")), "")
    assert me.run(*own_command(), "--version", env=env).stdout.startswith("slurmtui ")


def test_the_wheel_installs_the_launcher_as_the_command(tmp_path):
    root = Path(__file__).parents[1]
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=root, check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        (command,) = (
            name for name in wheel.namelist() if name.endswith((".data/scripts/slurmtui", "entry_points.txt"))
        )
        assert wheel.read(command) == (root / "bin/slurmtui").read_bytes()


def test_a_shell_and_the_gpus_from_inside_another_job(user):
    user.shim("nvidia-smi", '#!/bin/sh\necho "0, A100 in $SLURM_JOB_ID, 88 %, 2048 MiB, 81920 MiB"')
    user.wait_ended(user.sbatch("-N2", "-n4", "-c3", "--mem=3G", "--wrap", "srun -N1 -n1 env -0 >outer"))
    outer = {name: value for name, value in variables(user.work / "outer").items() if name.startswith("S")}
    job = user.sbatch("-pgpu", "--gres=gpu:1", "--mem=100M", "--wrap", GATE)
    user.wait_state(job, "RUNNING")
    screen = user.tmux("slurmtui", job, env=outer)
    screen.wait_for("RUNNING")
    screen.keys("v")
    screen.wait_for(f"A100 in {job}", 20)
    screen.keys("q", "s")
    screen.wait_for(re.compile(r"Exit it to go back.*\$ ?$", re.S | re.M), 20)
    screen.type("echo in-$SLURM_JOB_ID\n")
    screen.wait_for(f"in-{job}")


@pytest.mark.releases
def test_chatter_is_no_outage_and_an_outage_is_no_chatter(user, lab):
    env = {"SLURM_CONF": str(user.write("slurm.conf", lab.conf.read_text() + "\nControlMachine=localhost\n"))}
    assert "Ignoring ControlMachine" in user.run("sacct", env=env).stderr
    assert user.json("list", env=env) == []
    job = user.sbatch("--wrap", "true")
    user.wait_ended(job)
    lab.forget_ended()
    user.slurmtui("wait", job, env=env)
    user.shim("sacct", 'echo "sacct: error: a plugin has something to say" >&2; exec $REAL "$@"')
    user.slurmtui("wait", job, env=env)
    user.shim("sacct", '$REAL "$@"; exit 0')  # sacct itself exits 1 here, but a site's wrapper may lose that.
    with lab.stopped("slurmdbd"):
        done = user.slurmtui("why", job, env=env, check=False)
    assert done.returncode == 3 and "Connection refused" in done.stderr


@pytest.mark.releases
def test_a_slurmdbd_that_dies_during_a_query_is_an_outage(make_lab):
    lab = make_lab()
    user = lab.new_user()
    job = user.sbatch("--wrap", "true")
    user.wait_ended(job)
    lab.forget_ended()
    mariadb = ("mariadb", "--no-defaults", f"--socket={lab.dir}/run/mariadb.sock", "slurm_acct_db", "-e")
    with subprocess.Popen(
        [host.which("mariadb"), *mariadb[1:], "lock tables lab_job_table write; do sleep(60)"]
    ) as lock:
        until(lambda: "User sleep" in lab.admin(*mariadb, "show processlist"))
        why = user.popen("slurmtui", "why", job)
        until(lambda: "Waiting for table" in lab.admin(*mariadb, "show processlist"))
        os.kill(lab.pid("slurmdbd"), signal.SIGKILL)
        lock.kill()
    assert why.wait(30) == 3


@pytest.mark.parametrize("option", ["--parsable", ""])
def test_wait_reads_past_a_sites_banner(user, option):
    user.shim("sbatch", f'printf -- "{BANNER}"; $REAL "$@"; echo Goodbye')
    user.run("sh", "-c", f"sbatch {option} --wrap 'sleep 1; touch done' | slurmtui wait -")
    assert (user.work / "done").exists()
    assert "is not a job id" in one_sentence(user.slurmtui("wait", "-", input=BANNER, check=False), 2)
    assert "is not a job id" in one_sentence(user.slurmtui("wait", "1", "Welcome", check=False), 2)


def test_only_a_banner_is_passed_over():
    def numbers(output):
        return [ref.number for ref in parse_refs(without_banner(output))]

    assert numbers(f"{BANNER}9000\nSubmitted batch job 12\n{BANNER}Submitted batch job 13\n") == [12, 13]
    assert numbers(f"{BANNER}12;tycho\n7 submitted as 13 on cpu01\n") == [12, 13]
    assert numbers(" 11 12\nSubmitted batch job 13\n") == [11, 12, 13]
    for mistyped in ("12\n1e3\n", f"{BANNER}12\n1e3\n", "12 l3\n", "no SUs left in 2027\n"):
        with pytest.raises(BadInput):
            numbers(mistyped)


@pytest.mark.releases
def test_the_memory_of_steps_side_by_side_adds_up(user):
    hold = "python -c 'import time; held = b\"x\" * (200 << 20); time.sleep(6)'"
    script = f"#!/bin/bash\nfor n in 1 2 3 4; do srun --exact -n1 --mem=250M {hold} & done; wait\n"
    job = user.sbatch("-a0-1", "-N1", "-n4", "--mem=1000M", "--acctg-freq=task=1", user.write("job.sh", script))
    user.wait_ended(job)
    screen = user.tmux("slurmtui", size=(100, 40))
    screen.wait_for("COMPLETED")
    screen.keys("i")
    text = screen.wait_for("sum of 5 steps")
    assert 800 < float(re.search(r"([\d.]+)M of 1000M at the peak, as the sum of 5 steps", text)[1]) < 900
    assert re.search("--mem=1[12]00M", text)
