"""list, logs and why, and what every command shares."""

import subprocess
import sys

import pytest

from slurmtui import __version__
from slurmtui.cli.commands import COMMANDS
from slurmtui.cli.reading import read_all
from slurmtui.demo.cluster import DemoCluster
from slurmtui.model.ids import parse_refs
from slurmtui.session.session import Session
from slurmtui.settings.values import Settings
from slurmtui.store.files import Folder
from slurmtui.store.store import Store
from tests.lab import until


def test_without_slurm_one_sentence_names_the_demo(me):
    result = me.slurmtui(check=False)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (3, "", 1)
    assert "--demo" in result.stderr


def test_help_names_every_command_and_version_needs_no_slurm(me):
    assert all(name in me.slurmtui("--help").stdout for name in COMMANDS)
    assert me.slurmtui("--version").stdout == f"slurmtui {__version__}\n"


def test_the_demo_leaves_the_home_alone_and_is_a_list_without_a_terminal(me):
    before = sorted(me.home.rglob("*"))
    assert "sweep" in me.slurmtui("--demo").stdout
    me.slurmtui("resubmit", "--demo", "4812_4")
    screen = me.tmux("slurmtui --demo")
    screen.wait_for_demo()
    screen.wait_for("DEMO")
    screen.wait_for("3 causes")
    screen.keys("d")
    screen.wait_for("2 to triage")
    screen.keys("q")
    assert screen.exit_status() == 0
    assert sorted(me.home.rglob("*")) == before


@pytest.mark.parametrize("words", ["--help", "list --demo", "why --demo 4812", "logs --demo 4790", "wait --demo 4795"])
def test_commands_import_neither_textual_nor_pydantic(words):
    argv = [sys.executable, "-X", "importtime", "-m", "slurmtui", *words.split()]
    result = subprocess.run(argv, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip().partition(".")[0] for line in result.stderr.splitlines()}
    assert "slurmtui" in imported
    assert imported.isdisjoint({"textual", "rich", "pydantic_core"})


@pytest.mark.parametrize("words", [["list", "99"], ["list", "x1"], ["list", "4812;mars"], ["list", "--since", "soon"]])
def test_wrong_usage_names_what_is_wrong(me, words):
    result = me.slurmtui(*words, "--demo", check=False)
    assert (result.returncode, result.stdout) == (2, "")
    assert words[-1] in result.stderr


def test_a_word_that_is_no_command_is_told_the_commands(me):
    result = me.slurmtui("rerun", "2", check=False)
    assert (result.returncode, "resubmit" in result.stderr) == (2, True)


def test_what_resubmit_prints_names_the_reruns():
    refs = parse_refs("9_2 submitted as 46_2 on cpu[01-02]\n7 requeued on cpu01\n8 submitted as 47\n")
    assert [ref.text for ref in refs] == ["46_2", "7", "47"]


def test_why_reads_a_bare_log_without_slurm(me):
    log = me.write("train.log", "step 1\nTraceback (most recent call last):\n  File \"t.py\", line 1\nKeyError: 'lr'\n")
    answer = me.json("why", "--log", log)
    assert (answer["cause"], answer["evidence"], answer["line"], answer["offset"]) == (
        "exception",
        "KeyError: 'lr'",
        4,
        64,
    )


@pytest.mark.releases
def test_list_and_logs_say_the_same_from_the_queue_and_from_accounting(user, lab):
    script = user.write(
        "job.sh", '#!/bin/sh\necho "out $SLURM_ARRAY_TASK_ID"; echo err >&2\nexit $SLURM_ARRAY_TASK_ID\n'
    )
    array = user.sbatch("-a", "0,3", "-w", "cpu02", "-o", "%x-%A_%a.out", "-e", "%j.err", script)
    killed = user.sbatch("-w", "cpu03", "--wrap", "kill -9 $$")
    held = user.sbatch("-H", "-a", "1-100000%5", script)
    user.wait_ended(array, killed)
    fixed = ("id", "name", "state", "exit_code", "signal", "nodes", "flagged", "rerun_of")

    for source in ("queue", "accounting"):
        jobs = {job["id"]: job for job in user.json("list")}
        assert jobs[str(array)]["tasks"] == {"COMPLETED": 1, "FAILED": 1}
        assert (jobs[str(held)]["state"], jobs[str(held)]["tasks"]) == ("PENDING", {"PENDING": 100_000})
        assert [[job[key] for key in fixed] for job in user.json("list", "--tasks", array, killed)] == [
            [f"{array}_0", "job.sh", "COMPLETED", 0, None, ["cpu02"], False, None],
            [f"{array}_3", "job.sh", "FAILED", 3, None, ["cpu02"], True, None],
            [str(killed), "wrap", "FAILED", None, 9, ["cpu03"], True, None],
        ]
        assert user.slurmtui("logs", f"{array}_3").stdout == "out 3\nerr\n"
        assert user.slurmtui("logs", "--paths", f"{array}_0").stdout.startswith(f"{user.work}/job.sh-{array}_0.out\n")
        if source == "queue":
            lab.forget_ended()


def test_logs_can_start_near_the_end_but_give_all_of_a_job_that_starts_later(user):
    early = user.sbatch("--wrap", "seq 100")
    user.wait_ended(early)
    assert user.slurmtui("logs", "-n", "2", early).stdout == "99\n100\n"
    assert "number of lines" in user.slurmtui("logs", "-n", "-2", early, check=False).stderr
    late = user.sbatch("--hold", "--wrap", "seq 3")
    follower = user.popen("slurmtui", "logs", "-f", "-n", "1", early, late, stdout=subprocess.PIPE)
    assert [follower.stdout.readline() for _ in range(2)][1] == "100\n"
    user.run("scontrol", "release", late)
    assert follower.stdout.read().splitlines()[1:] == ["1", "2", "3"]


def test_logs_follow_ends_with_the_job(user):
    job = user.sbatch("--wrap", "echo first; until [ -e go ]; do sleep 0.2; done; printf last")
    follower = user.popen("slurmtui", "logs", "--follow", job, stdout=subprocess.PIPE)
    assert follower.stdout.readline() == "first\n"
    user.write("go", "")
    assert (follower.stdout.read(), follower.wait(60)) == ("last\n", 0)


def test_older_failures_are_listed_unless_the_history_is_strict(tmp_path):
    cluster = DemoCluster(str(tmp_path))

    def shown(strict):
        session = Session(cluster, Settings(), 600, strict, Store(Folder(str(tmp_path / "state"))), tick=cluster.tick)
        return {row.key for row in read_all(session).rows}

    assert "4790" not in shown(strict=True)
    assert "4790" in shown(strict=False)
    assert "4790" in shown(strict=False)
    assert {"4790", "4702"}.isdisjoint(shown(strict=True))


def test_ids_that_overlap_name_each_job_once(user):
    job = user.sbatch("-a", "0-3", "--wrap", "test $SLURM_ARRAY_TASK_ID != 1")
    user.wait_ended(job)
    for words, tasks in (([job, f"{job}_1"], [0, 1, 2, 3]), ([f"{job}_[0-1]", f"{job}_[1-2]"], [0, 1, 2])):
        assert [each["id"] for each in user.json("list", "--tasks", *words)] == [f"{job}_{task}" for task in tasks]
    answer = user.json("why", f"{job}_[0,2]")
    assert (answer["id"], answer["state"]) == (f"{job}_[0,2]", "COMPLETED")


@pytest.mark.releases
def test_a_job_that_slurm_refused_to_start_has_no_exit_status(lab, user):
    assert user.run("sbatch", "--gpus=3", "--wrap", "true", check=False).returncode
    for forgotten in (False, True):
        if forgotten:
            lab.forget_ended()
        (job,) = until(lambda: user.json("list"))
        assert (job["state"], job["exit_code"], job["signal"]) == ("FAILED", None, None)
        assert job["why"].startswith("never started")
