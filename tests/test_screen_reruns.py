"""From a failure on the screen to its rerun, in tmux at 80x24 on real Slurm."""

import re

import pytest

from tests.lab import until

# Tasks 1 and 2 fail until the file `fixed` exists. Each run writes down what it saw.
SWEEP = """#!/bin/bash
echo "$SLURMD_NODENAME|$RATE|$#|$1" >>"seen.$SLURM_ARRAY_TASK_ID"
sleep 2
case $SLURM_ARRAY_TASK_ID in 1 | 2) [[ -e fixed ]] || { echo "ValueError: rate $RATE diverged" >&2; exit 1; } ;; esac
"""
FAILS_ONCE = "#!/bin/bash\necho run >>runs\n[[ -e fixed ]] || { echo 'KeyError: 1'; exit 1; }\n"


def seen(user, task):
    return (user.work / f"seen.{task}").read_text().splitlines()


def runs(user):
    return len((user.work / "runs").read_text().splitlines())


def failed_sweep(user):
    user.write("job.sh", SWEEP)
    job = user.sbatch("-a", "0-3", "--exclusive", "job.sh", "two words", env={"RATE": "0.3"})
    user.wait_ended(job)
    user.write("fixed", "")
    return job


def failed_job(user, *options, script=FAILS_ONCE):
    user.write("job.sh", script)
    job = user.sbatch(*options, "job.sh")
    user.wait_ended(job)
    user.write("fixed", "")
    return job


def assert_reran_only_the_failed_tasks_as_they_were(user):
    until(lambda: len(seen(user, 1)) == len(seen(user, 2)) == 2)
    for task in (1, 2):
        first, second = seen(user, task)
        assert second == first
        assert first.endswith("|0.3|1|two words")
    assert seen(user, 1)[0] != seen(user, 2)[0]
    assert len(seen(user, 0)) == len(seen(user, 3)) == 1


@pytest.mark.releases
def test_r_alone_reruns_the_failed_tasks_on_their_own_nodes(user):
    job = failed_sweep(user)
    screen = user.tmux("slurmtui")
    screen.wait_for("▸ValueError: rate 0.3 diverged")
    screen.wait_for(re.compile(rf"│ {seen(user, 1)[0].split('|')[0]} +idle"))
    screen.wait_for(re.compile(rf"▸✗ {job} +job.sh +2 FAILED .* 4/4"))
    screen.wait_for("1 to triage")

    screen.keys("r", "r")
    screen.wait_for(f"Reran {job}_[1-2]")
    assert_reran_only_the_failed_tasks_as_they_were(user)
    assert "diverged" in (user.work / f"slurm-{job}_1.out").read_text()
    screen.wait_for(re.compile(rf"↻ {job} +job.sh +COMPLETED"))
    screen.wait_for("0 to triage")
    screen.keys("r")
    screen.wait_for("already rerun")


@pytest.mark.releases
def test_the_form_corrects_what_slurm_forgot(user, lab):
    job = failed_sweep(user)
    lab.forget_ended()
    screen = user.tmux("slurmtui")
    screen.wait_for("2 FAILED")
    screen.keys("r")
    screen.wait_for("environment is unknown")
    screen.wait_for("arguments are a guess")
    screen.wait_for(re.compile("▸Arguments +two words"))

    screen.keys("C-u")
    screen.type("'two words'")
    screen.keys("Tab")
    screen.type("RATE=0.3")
    screen.wait_gone("arguments are a guess")
    screen.keys("Enter")
    screen.wait_for(re.compile(rf"Reran {job}_\[1-2\] as \d+"))
    assert_reran_only_the_failed_tasks_as_they_were(user)
    screen.wait_for(re.compile(rf"↻ {job} +job.sh +COMPLETED .* rerun \d+"))


def test_nothing_changes_in_the_first_seconds(user):
    job = failed_job(user)
    calls = user.count_calls()
    for leave in ("u", "q"):
        screen = user.tmux("slurmtui")
        screen.wait_for("KeyError")
        screen.keys("r")
        screen.wait_for(re.compile(rf"Rerun {job} on cpu\d+.* in \d s"))
        screen.keys(leave)
        if leave == "u":
            screen.wait_for("Taken back")
            polls = len(calls.of("squeue"))
            until(lambda: len(calls.of("squeue")) > polls)  # noqa: B023  A poll takes longer than the grace.
            screen.keys("q")
        assert screen.exit_status() == 0
    screen.wait_for(f"{job} was not rerun")
    assert user.states(job) == {str(job): "FAILED"}
    assert not [call for call in calls.of("scontrol") if "requeuehold" in call]


def test_a_script_edited_in_those_seconds_opens_the_form_with_the_diff(user):
    failed_job(user)
    screen = user.tmux("slurmtui")
    screen.wait_for("KeyError")
    screen.keys("r")
    screen.wait_for("in 5 s")
    user.write("job.sh", FAILS_ONCE + "echo mended\n")
    screen.wait_for("has been edited")
    screen.wait_for("+echo mended")
    assert runs(user) == 1


def test_what_is_typed_before_the_form_is_there_goes_into_it(user):
    failed_job(user)
    user.shim("squeue", 'while [[ -e ~/slow ]]; do sleep 0.1; done; exec $REAL "$@"')
    screen = user.tmux("slurmtui")
    screen.wait_for("KeyError")
    slow = user.write(user.home / "slow", "")
    screen.keys("R", "Tab", "9", "m", "BTab", "d", "q", "a", "Enter")
    screen.wait_for("Reading how it was submitted")
    slow.unlink()
    screen.wait_for("[same]")
    screen.wait_for("1 to triage")
    screen.wait_for(re.compile("Time +9m .*▸Set +dqa", re.S))


def test_u_takes_back_the_latest_first(me):
    screen = me.tmux("slurmtui --demo")
    screen.wait_for_demo()
    screen.wait_for("3 causes")
    screen.keys("Enter", "r", "Escape", "j", "d", "u")
    screen.wait_for("flagged again")
    screen.keys("u")
    screen.wait_for(re.compile("Taken back|Cancel 3 tasks"))


def test_u_offers_to_cancel_a_rerun_that_has_gone(user):
    job = failed_job(user, script=FAILS_ONCE + "sleep 300\n")
    screen = user.tmux("slurmtui")
    screen.wait_for("KeyError")
    screen.keys("r", "Enter")
    screen.wait_for(f"Reran {job}.")
    screen.wait_for(re.compile(rf"↻ {job} +job.sh +(PENDING|RUNNING)"))
    screen.keys("u")
    screen.wait_for("Cancel 1 job?")
    screen.keys("y")
    user.wait_state(job, "CANCELLED")


def test_once_todays_environment_is_accepted_an_overnight_failure_takes_r_alone(user, lab):
    user.write("job.sh", FAILS_ONCE)
    first, second = (user.sbatch("-J", name, "job.sh") for name in ("first", "second"))
    user.wait_ended(first, second)
    user.write("fixed", "")
    lab.forget_ended()
    today = {"CONDA_DEFAULT_ENV": "torch"}

    screen = user.tmux("slurmtui", first, env=today)
    screen.wait_for("KeyError")
    screen.keys("r")
    screen.wait_for("conda torch")
    screen.keys("Up", "Right", "Enter")
    screen.wait_for(f"Reran {first} as")
    screen.keys("q")

    screen = user.tmux("slurmtui", second, env={"CONDA_DEFAULT_ENV": "jax"})
    screen.wait_for("KeyError")
    screen.keys("r")
    screen.wait_for("conda jax")  # Another environment was not accepted.

    screen = user.tmux("slurmtui", second, env=today)
    screen.wait_for("KeyError")
    screen.keys("r")
    screen.wait_for(f"Reran {second} as")
    until(lambda: runs(user) == 4)


def test_a_drained_node_is_named_first_and_the_waiting_rerun_can_be_unpinned(user, lab):
    job = failed_job(user)
    node = user.json("list", job)[0]["nodes"][0]
    lab.drain(node, "bad fan")
    screen = user.tmux("slurmtui")
    screen.wait_for('"bad fan"')
    screen.keys("r")
    screen.wait_for(f'{node} is drained ("bad fan")')
    screen.wait_for("[same]")
    screen.keys("Enter")
    screen.wait_for(f"pinned to {node}, drained")
    screen.wait_for("0 to triage")
    screen.keys("U")
    screen.wait_for("Unpin 1 job?")
    screen.keys("y")
    user.wait_state(job, "COMPLETED")
    assert user.json("list", job)[0]["nodes"] != [node]


def test_the_dashboard_saves_a_failed_script_and_its_log_path_before_the_controller_forgets(user, lab):
    script = "#!/bin/bash\n#SBATCH -o odd-name.%j.txt\n" + FAILS_ONCE.partition("\n")[2]
    job = failed_job(user, script=script)
    calls = user.count_calls()
    screen = user.tmux("slurmtui")
    screen.wait_for("KeyError")
    until(lambda: list(user.state_dir.glob("*/blobs/[0-9a-f]*")))
    until(lambda: any("scripts" in path.read_text() for path in user.state_dir.glob("*/jobs/*/[0-9a-f]*.json")))
    screen.keys("q")
    assert len([call for call in calls.of("scontrol") if "batch_script" in call]) == 1

    (user.work / "job.sh").unlink()
    lab.forget_ended()
    assert user.slurmtui("logs", job).stdout == "KeyError: 1\n"
    user.slurmtui("resubmit", "--yes", job)
    until(lambda: runs(user) == 2)


def test_the_form_tries_one_task_first_under_the_old_array_id(user):
    user.write("job.sh", '#!/bin/bash\necho "$SLURM_ARRAY_JOB_ID" >>"seen.$SLURM_ARRAY_TASK_ID"\n[[ -e fixed ]]\n')
    job = int(user.slurmtui("sbatch", "--parsable", "--no-requeue", "-a", "0-2", "job.sh").stdout)
    user.wait_ended(job)
    user.write("fixed", "")
    screen = user.tmux("slurmtui")
    screen.wait_for("3 FAILED")
    screen.keys("r")
    screen.wait_for("SLURM_ARRAY_JOB_ID")
    screen.keys(*["Tab"] * 6, "Right", "Tab", "Right")
    screen.wait_for(re.compile(rf"Rerun {job}_0\b"))
    screen.wait_gone("will no longer be")
    screen.keys("Enter")
    screen.wait_for(re.compile(rf"✗ {job} +job.sh +2 FAILED"))
    until(lambda: len(seen(user, 0)) == 2)
    assert [seen(user, task) for task in range(3)] == [[str(job)] * runs for runs in (2, 1, 1)]


@pytest.mark.parametrize("setting", ["ask_over_tasks = 1", "ask_over_nodes = 1"])
def test_r_asks_before_a_rerun_that_the_settings_call_large(user, setting):
    failed_sweep(user)
    user.write(user.home / ".config/slurmtui/settings.toml", setting)
    screen = user.tmux("slurmtui")
    screen.wait_for("2 FAILED")
    screen.keys("r")
    screen.wait_for("large rerun")


def test_5000_scattered_tasks_show_their_progress(user, lab):
    user.write("job.sh", FAILS_ONCE)
    job = int(user.slurmtui("sbatch", "--parsable", "-p", "parked", "-a", "0-9999:2", "job.sh").stdout)
    lab.admin("scancel", job)
    # Only the first piece goes in at once.
    user.shim("sbatch", 'while test -e one-in -a ! -e go-on; do sleep 0.1; done; touch one-in; exec $REAL "$@"')
    screen = user.tmux("slurmtui")
    screen.wait_for("1 to triage")
    screen.keys("r")
    screen.wait_for("large rerun")
    screen.keys("Enter")
    screen.wait_for(re.compile(r"Rerunning: [1-9][\d,]* of 5,000"))
    user.write("go-on", "")
    screen.wait_for(f"Reran {job}_[0,2,4,6,8,10,...,9996,9998] as ")
    screen.wait_for(re.compile(r"5,000 rerun \d+ and 6 more"))


def failed_on_a_node_now_busy(user):
    job = failed_job(user)
    node = user.run("sacct", "-nXP", "-j", job, "-o", "nodelist").stdout.strip()
    user.wait_state(user.sbatch("-w", node, "--exclusive", "--wrap", "sleep 600"), "RUNNING")
    return job, node


def test_a_rerun_that_waits_for_its_busy_node_names_a_free_one(user):
    job, node = failed_on_a_node_now_busy(user)
    screen = user.tmux("slurmtui")
    screen.wait_for("KeyError")
    screen.keys("r")
    screen.wait_for(f"on {node} (busy)")
    screen.keys("Enter")
    screen.wait_for(re.compile(rf"↻ {job} .*PENDING .*cpu\d+ is free"))
    screen.wait_for(re.compile(rf"Pinned to: .*\n.*│ {node} +allocated"))
    screen.keys("U", "y")
    until(lambda: runs(user) == 2)


def test_with_any_nodes_as_the_default_a_rerun_does_not_wait_for_its_busy_one(user):
    user.write(user.config_dir / "settings.toml", 'nodes = "any"')
    failed_on_a_node_now_busy(user)
    screen = user.tmux("slurmtui")
    screen.wait_for("KeyError")
    screen.keys("r")
    screen.wait_for("on any node")
    screen.keys("Enter")
    until(lambda: runs(user) == 2)


def test_the_form_mends_a_wrapped_command(user):
    job = user.sbatch("--wrap", "ehco run >>runs")
    user.wait_ended(job)
    screen = user.tmux("slurmtui")
    screen.wait_for("ehco: command not found")
    screen.keys("R")
    screen.wait_for(re.compile("Command +ehco run >>runs"))
    screen.keys(*["Tab"] * 7)
    screen.wait_for("▸Command")
    screen.keys("C-u")
    screen.type("echo run >>runs")
    screen.wait_for("Changed: another command")
    screen.keys("Enter")
    until(lambda: runs(user) == 1)


def test_a_job_that_was_moved_as_it_waited_is_copied_to_where_the_form_says(user):
    user.write("job.sh", "#!/bin/bash\necho $SLURM_JOB_PARTITION >>runs\n")
    job = int(user.slurmtui("sbatch", "--parsable", "-p", "parked", "job.sh").stdout)
    user.run("scontrol", "update", f"JobId={job}", "Partition=batch")
    user.wait_ended(job)
    dry_run = user.slurmtui("resubmit", job, "--copy", "--dry-run", check=False)
    assert (dry_run.returncode, "ran in partition batch" in dry_run.stdout) == (1, True)
    screen = user.tmux("slurmtui")
    screen.wait_for("COMPLETED")
    screen.keys("C")
    shown = screen.wait_for(re.compile("Partition +parked"))
    assert "It ran in batch" in shown and "Exact" not in shown
    screen.keys("Enter")
    screen.wait_for(re.compile(r"choose\s+with\s+Partition"))
    screen.keys("BTab")
    screen.type("batch")
    screen.wait_for(re.compile("▸Partition +batch"))
    screen.keys("Enter")
    until(lambda: runs(user) == 2)
    assert (user.work / "runs").read_text() == "batch\nbatch\n"
    assert [each["state"] for each in user.json("list")].count("CANCELLED") == 0


@pytest.mark.releases
def test_what_was_edited_with_e_holds_for_a_new_submission(user):
    had = "$(squeue -hj $SLURM_JOB_ID -o '%P %l %m') $SLURM_CPUS_PER_TASK $SLURM_GPUS_ON_NODE"
    user.write("job.sh", f"#!/bin/bash\n#SBATCH -p gpu -t 9 --mem=100 -c1 --gres=gpu:1\necho {had} >>runs\nfalse\n")
    job = int(user.slurmtui("sbatch", "--parsable", "--hold", "--no-requeue", "job.sh").stdout)
    screen = user.tmux("slurmtui")
    screen.wait_for("held")
    screen.keys("e")
    screen.wait_for("▸Time")
    screen.keys("4", "Tab", "300M", "Tab", "3", "Tab", "2", "Enter")
    screen.wait_for("Edited 1 job")
    user.run("scontrol", "release", job)
    user.wait_ended(job)
    user.slurmtui("resubmit", job)
    until(lambda: runs(user) == 2)
    assert (user.work / "runs").read_text() == "gpu 4:00 300M 3 2\n" * 2


@pytest.mark.releases
def test_a_qos_that_was_chosen_with_e_holds_for_a_new_submission(strict_user):
    user = strict_user
    user.write("job.sh", "#!/bin/bash\n#SBATCH -t 9\necho $SLURM_JOB_QOS >>runs\nfalse\n")
    job = int(user.slurmtui("sbatch", "--parsable", "--hold", "--no-requeue", "job.sh").stdout)
    screen = user.tmux("slurmtui")
    screen.wait_for("held")
    screen.keys("e")
    screen.wait_for("▸Time")
    screen.keys(*["Tab"] * 5, "qlong", "Enter")
    screen.wait_for("Edited 1 job")
    user.run("scontrol", "release", job)
    user.wait_ended(job)
    user.slurmtui("resubmit", job)
    until(lambda: runs(user) == 2)
    assert (user.work / "runs").read_text() == "qlong\nqlong\n"
