"""Ordinary habits that make other work look the same, another job's log look like one's own, or store a secret."""

import time

import pytest

from slurmtui.system.privacy import Hider
from slurmtui.work.saving import script_to_save
from tests.reruns import record, refusal, rerun, seen

GPU_ERROR = "echo 'RuntimeError: CUDA out of memory. Tried to allocate 2 GiB' >&2; exit 1"
TOKEN = "hf_q7Zk2Lw9Xr4Tb8Nc1Vm6Hs3Jd5Fg0PyAex"  # Made up.


def ended(user, jobs):
    user.wait_ended(*jobs.values())
    time.sleep(1.1)  # Slurm's times are whole seconds.
    return jobs


def test_other_values_by_any_route_clear_no_flag(user):
    habits = {  # What the script does, and how sbatch gives it the value N.
        "temperature": ("echo $TEMP", "TEMP=N sbatch --no-requeue"),
        "model": ("echo $HF_MODEL", "HF_MODEL=N slurmtui sbatch"),
        "empty": ('if [ "$LR" = "" ]; then LR=1; fi', "LR=N sbatch"),
        "inline": ("python3 - <<'E'\nimport os; os.environ['LR']\nE", "LR=N sbatch"),
        "input": ("cat", "slurmtui sbatch -i N.in"),
        "file": ("true", "echo A=N >variables; slurmtui sbatch --no-requeue --export-file variables"),
        "same": ("echo $HF_HOME", "HF_HOME=N sbatch"),
    }
    for name, (body, _) in habits.items():
        user.write(f"{name}.sh", f"#!/bin/bash\n{body}\ntest -e ok\n")

    def submit_all(value):
        user.write(f"{value}.in", value)
        lines = {name: f"{start.replace('N', value)} --parsable {name}.sh" for name, (_, start) in habits.items()}
        return ended(user, {name: user.run("bash", "-c", line).stdout.strip() for name, line in lines.items()})

    failed = submit_all("1")
    user.write("ok", "")
    submit_all("2")
    flagged = {job["id"] for job in user.json("list") if job["flagged"]}
    assert [name for name, job in failed.items() if job not in flagged] == ["same"]
    assert "TEMP" in refusal(user, failed["temperature"])
    assert not user.json("resubmit", failed["file"], "--dry-run")[0]["exact"]


def test_no_cause_comes_from_a_file_that_another_job_wrote(user):
    user.mkdir("real")
    user.run("ln", "-s", "real", "link")
    user.write("early.sh", f"#!/bin/bash\n[ $1 = loud ] || exit 3\n({GPU_ERROR}) >early.log 2>&1\n")
    user.write("tcsh.sh", f'#!/bin/tcsh\nsh -c "{GPU_ERROR}" >& tcsh.log\n')
    first = {
        "loud early": user.sbatch("early.sh", "loud"),
        "loud tcsh": user.sbatch("tcsh.sh"),
        "quiet link": user.sbatch("-J", "a", "-o", "real/x.log", "--wrap", "exit 3"),
        "quiet dots": user.sbatch("-J", "b", "-o", "real/../y.log", "--wrap", "exit 3"),
    }
    ended(user, first)
    second = {
        "quiet early": user.sbatch("early.sh", "quiet"),
        "loud link": user.sbatch("-J", "c", "-o", "link/x.log", "--wrap", GPU_ERROR),
        "loud dots": user.sbatch("-J", "d", "-o", "y.log", "--wrap", GPU_ERROR),
    }
    jobs = first | ended(user, second)
    causes = {int(job["id"]): job["cause"] for job in user.json("list", "--tasks")}
    expected = {name: "gpu-oom" if name.startswith("loud") else "none" for name in jobs}
    assert {name: causes[job] for name, job in jobs.items()} == expected


def test_a_secret_in_a_scripts_text_is_not_stored_and_reaches_the_rerun(user):
    text = f"#!/bin/bash\necho {TOKEN} ${{secret:-x}} >>seen.$SLURM_JOB_NAME\nexit 1\n"
    user.write("typed.sh", text)
    env = {"HF_TOKEN": TOKEN}
    typed = record(user, "--no-requeue", "-J", "typed", "typed.sh")
    piped = record(user, "--no-requeue", "-J", "piped", input=text, env=env)
    user.wait_ended(typed, piped)
    assert user.json("resubmit", typed, "--dry-run")[0]["exact"]
    assert "HF_TOKEN" in refusal(user, piped, "--yes")
    rerun(user, typed)
    rerun(user, piped, env=env)
    assert seen(user, "typed", 2) == seen(user, "piped", 2) == [f"{TOKEN} x"] * 2

    assert TOKEN.encode() not in script_to_save(text.encode(), {})  # As Slurm's copy is saved.
    stored = [file.read_bytes() for file in (user.home / ".local").rglob("*") if file.is_file()]
    assert any(b"seen.$SLURM_JOB_NAME" in each for each in stored)
    assert not any(TOKEN.encode() in each for each in stored)


@pytest.mark.parametrize(
    "line",
    [
        "sqlplus -S ada/Xk29fjw8Qz1p@db",
        "mc alias set store https://s3.example.org ada Xk29fjw8Qz1p",
        "setenv DB_PASSWORD Xk29fjw8Qz1p",
        "BW_SESSION=Xk29fjw8Qz1p bw sync",
    ],
)
def test_a_password_is_known_by_its_place(line):
    assert Hider({}).text(line).count("{secret:") == 1
    assert "Xk29" not in Hider({}).text(line)


def test_a_token_in_an_error_line_is_not_passed_on(me):
    token = "hf_" + "aB3" * 12
    me.write("job.out", f"Traceback (most recent call last):\nValueError: Invalid token {token}\n")
    said = me.slurmtui("why", "--log", "job.out", "--json").stdout
    assert "Invalid token" in said and token[:8] not in said
