"""`slurmtui wait` when Slurm is down, late, forgetful or without accounting."""

import signal

from tests.lab import until
from tests.test_wait import GATE, Waiting, wait

NO_DATABASE = "echo 'sacct: error: Problem talking to the database: Connection refused' >&2; exit 1"


def test_a_job_in_a_hidden_partition_is_followed_through_an_outage_of_the_controller(make_lab):
    lab = make_lab("MessageTimeout=2\nPartitionName=hidden Nodes=cpu01 Hidden=YES")
    user = lab.new_user()
    done, job = user.sbatch("--wrap", "true"), user.sbatch("-p", "hidden", "--wrap", GATE)
    user.wait_ended(done)
    before = Waiting(user, job)
    before.says("1 running")
    with lab.stopped("slurmctld"):
        during = Waiting(user, done, job)
        before.says("1 running: stale, ")
        during.says("stale, ")
        user.write("go", "")
    before.ends(0)
    during.ends(0)


def test_the_queue_is_enough_while_accounting_lags_and_a_vanished_job_is_no_success(lab, user):
    user.shim("sacct", '[[ $1 == -V || -e ~/work/caught-up ]] && exec $REAL "$@"; exit 0')
    plain, array = user.sbatch("--wrap", "true"), user.sbatch("-a", "1-2", "--wrap", "true")
    lost = user.sbatch("--wrap", GATE)
    seen, vanishing = Waiting(user, plain, array), Waiting(user, lost)
    vanishing.says("1 running")
    vanishing.process.send_signal(signal.SIGSTOP)
    seen.ends(0)
    user.write("go", "")
    user.wait_ended(lost)
    lab.forget_ended()
    vanishing.process.send_signal(signal.SIGCONT)
    vanishing.says("1 not yet known")
    assert f"{lost}: UNKNOWN: left the queue, and Slurm has no record" in vanishing.ends(3)

    calls = user.count_calls()
    late = Waiting(user, plain)
    until(lambda: len(calls.of("sacct")) > 2)
    user.write("caught-up", "")
    late.ends(0)


def test_tasks_that_the_controller_forgot_are_found_in_accounting(make_lab):
    lab = make_lab(min_job_age=2)
    user = lab.new_user()
    user.shim("sacct", f'[[ -e ~/work/down ]] && {{ {NO_DATABASE}; }}; exec $REAL "$@"')
    early = user.sbatch("-a", "0-1", "--wrap", f"test $SLURM_ARRAY_TASK_ID = 1 || exit 4; {GATE}")
    good = user.sbatch("-a", "0-3%1", "--wrap", GATE)
    bad = user.sbatch("-a", "0-3%1", "--wrap", f"{GATE}; test $SLURM_ARRAY_TASK_ID != 2")
    until(lambda: f"{early}_0" not in lab.admin("squeue", "-t", "all"))
    assert f"{early}_0 wrap: FAILED: exit 4" in Waiting(user, early, "--fail-fast").ends(1)

    waits = [Waiting(user, good), Waiting(user, bad)]
    for each in waits:
        each.says("3 pending")
        each.process.send_signal(signal.SIGSTOP)
    user.write("go", "")
    user.wait_ended(good, bad)
    until(lambda: not lab.admin("squeue", "-h", "-t", "all"))
    down = user.write("down", "")
    for each in waits:
        each.process.send_signal(signal.SIGCONT)
        each.says("waits for accounting")
    down.unlink()
    assert waits[0].ends(0).endswith("\n4 completed\n")
    assert f"{bad}_2 wrap: FAILED" in waits[1].ends(1)


def test_without_accounting_only_what_was_seen_is_vouched_for(make_lab):
    lab = make_lab(accounting=False, min_job_age=6)
    user = lab.new_user()
    early = user.sbatch("-a", "0-2", "--wrap", f"test $SLURM_ARRAY_TASK_ID != 0 || exit 4; {GATE}")
    seen = user.sbatch("-a", "1-2", "--wrap", GATE)
    from_the_start = Waiting(user, seen, "--interval", "0.5")
    from_zero = user.sbatch("-a", "0-1", "--wrap", GATE)
    in_script = user.sbatch(user.write("job.sh", f"#!/bin/sh\n#SBATCH -a 5-6\n{GATE}\n"))
    lost, trimmed = user.sbatch("--wrap", GATE), user.sbatch("-a", "1-4%1", "--wrap", GATE)
    cut = user.sbatch("-a", "0-3%1", "job.sh")
    user.run("scancel", f"{cut}_[2-3]")
    just_after = Waiting(user, cut, "--interval", "0.5")
    vanishing, cancelled = Waiting(user, lost), Waiting(user, trimmed, "--interval", "0.5")
    vanishing.says("1 running")
    vanishing.process.send_signal(signal.SIGSTOP)
    cancelled.says("3 pending")
    user.run("scancel", f"{trimmed}_3")
    until(lambda: f"{early}_0" not in lab.admin("squeue", "-t", "all"))
    too_late, in_time = Waiting(user, early), Waiting(user, from_zero, in_script)
    too_late.says("2 running")
    in_time.says("4 running")
    user.write("go", "")
    assert from_the_start.ends(0).count("keeps no accounting") == 1
    in_time.ends(0)
    assert "tasks were cancelled before they started" in just_after.ends(1)
    assert f"{trimmed}_3: CANCELLED" in cancelled.ends(1)
    assert f"{early}: UNKNOWN: tasks may have ended unseen" in too_late.ends(3)
    until(lambda: not user.states(lost))
    vanishing.process.send_signal(signal.SIGCONT)
    vanishing.ends(3)
    forgotten = wait(user, lost)
    assert forgotten.returncode == 2 and "without accounting it forgets" in forgotten.stderr


def test_only_the_newest_job_with_a_recycled_id_counts(make_lab):
    lab = make_lab("FirstJobId=1\nMaxJobId=5\nMaxJobCount=5\nMaxArraySize=2", min_job_age=2)
    user = lab.new_user()
    old = [user.sbatch("--wrap", command) for command in ("true", "false")]
    array = user.sbatch("-a", "0-1", "--wrap", "true")
    user.wait_ended(*old, array)
    until(lambda: not lab.admin("squeue", "-h", "-t", "all"))
    script = user.write("job.sh", f"#!/bin/sh\n{GATE}\ntest $SLURM_JOB_ID != {old[0]}\n")
    assert sorted(user.sbatch(script) for _ in old) == old
    assert user.sbatch("-H", "-a", "0-1", "--wrap", "true") == array
    held = Waiting(user, array, "--timeout", "3")
    waits = [Waiting(user, id_) for id_ in old]
    for each in waits:
        each.says("1 running")
    user.write("go", "")
    waits[0].ends(1)
    waits[1].ends(0)
    assert "2 pending" in held.ends(124)
    user.run("scancel", array)
    until(lambda: not lab.admin("squeue", "-h", "-t", "all"))
    assert [wait(user, id_).returncode for id_ in (*old, array)] == [1, 0, 1]
