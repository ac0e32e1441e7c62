"""A pinned job whose node fails, which Slurm by itself would requeue to wait for that node for ever."""

import time

import pytest

from slurmtui.guard.pinned import alarm_delay
from slurmtui.model.job import Queued
from tests.lab import until
from tests.test_guard import BUG, OUT_OF_MEMORY, all_over, guard, queued, script, with_mail
from tests.test_rows import NOW
from tests.test_rows import queued as in_queue
from tests.test_wait import Waiting
from tests.test_wait_retry import lose, recorded, runs
from tests.webhook import Webhook

HOUR = 3600


def pinned(base, state, started=None, limit=HOUR, submit=NOW, **known):
    facts = Queued(**{"required_nodes": "cpu01"} | known)
    return in_queue(base)._replace(state=state, start=started, time_limit=limit, submit=submit, queued=facts)


@pytest.mark.parametrize(
    ("jobs", "delay"),
    [
        ([pinned(1, "RUNNING", NOW - 600)], HOUR - 600),
        ([pinned(1, "RUNNING", NOW - 600, requeueable=False)], None),
        ([pinned(1, "PENDING", required_nodes="")], None),
        ([pinned(1, "PENDING", requeueable=False)], HOUR),
        ([pinned(1, "PENDING", submit=NOW - 9 * HOUR)], 9 * HOUR),
        ([pinned(1, "PENDING", submit=NOW - 99 * HOUR)], 20 * HOUR),
        ([pinned(1, "RUNNING", NOW - 3 * HOUR, submit=NOW - 3 * HOUR)], 3 * HOUR),
        ([pinned(1, "RUNNING", NOW, limit=None)], 24 * HOUR),
        ([pinned(1, "RUNNING", NOW - 600), pinned(1, "PENDING", submit=NOW - 2 * HOUR)], 2 * HOUR),
        ([pinned(1, "RUNNING", NOW - 600), pinned(2, "PENDING", submit=NOW - 2 * HOUR)], HOUR - 600),
    ],
)
def test_the_alarm_is_for_when_a_job_should_have_ended_and_backs_off(jobs, delay):
    assert alarm_delay(jobs, armed=NOW - 20 * HOUR, now=NOW) == (delay and delay + 300)


def requeue_flags(user, *jobs):
    listing = user.lab.admin("squeue", "-hr", "-u", user.name, "-O", "ArrayJobID,Requeue")
    flags = [line.split() for line in listing.splitlines()]
    return ["".join(flag for base, flag in flags if base == str(job)) for job in jobs]


def alarms(user):
    return [line.split()[0] for line in queued(user) if "slurmtui-guard-alarm" in line]


def is_asleep(user):
    states = [line.split()[2] for line in queued(user) if "slurmtui-guard" in line]
    return set(states) == {"PENDING"} and any(" slurmtui-guard " in line for line in queued(user))


@pytest.mark.releases
def test_its_owner_hears_once_and_it_is_never_moved(make_lab):
    lab = make_lab(strict=True)
    mail = with_mail(lab)
    user = lab.new_user()
    user.write("go", "")
    sleeps, both = "sleep 600", ("-N2", "-w", "cpu[03-04]")
    named = int(user.slurmtui("sbatch", "--pin", "base", "--parsable", *script(user, "named", sleeps)).stdout)
    node = until(lambda: (user.work / "runs.named").exists() and runs(user, "named"))[0].split()[0]
    listed = user.sbatch("-N2", "-w", node, "-x", "cpu[03-04]", *script(user, "listed", sleeps))
    array = user.sbatch("-w", node, "-a", "0-1", *script(user, "task", sleeps))
    frozen = user.sbatch(*both, *script(user, "frozen", sleeps))
    itself = user.sbatch(*both, *script(user, "itself", f"{sleeps}; scontrol requeue $SLURM_JOB_ID"))
    free = user.sbatch("-p", "parked", *script(user, "free", BUG))
    jobs = (named, listed, array, frozen, itself, free)
    until(lambda: sum("RUNNING" in line for line in queued(user)) == 6)
    with Webhook() as hook:
        hook.set_for(user)
        guard(user, *jobs, "--yes")
        done = user.slurmtui("guard", *jobs, "--yes", "--mail", "ada")
        assert f"stays on for {itself}," in done.stderr and f"requeue on for {frozen}." in done.stdout
        assert requeue_flags(user, *jobs) == ["0", "0", "00", "1", "1", "1"]
        user.slurmtui("guard", "--off", array, listed)
        assert requeue_flags(user, *jobs) == ["0", "1", "11", "1", "1", "1"]
        guard(user, array, listed, "--yes")

        (alarm,) = alarms(user)
        rings_at = int(lab.admin("env", "SLURM_TIME_FORMAT=%s", "squeue", "-hj", alarm, "-o", "%S"))
        assert 300 < rings_at - time.time() <= 600
        lose(lab, "cpu04")
        user.wait_state(itself, "PENDING")
        until(lambda: is_asleep(user))  # The probe, or a guard that was replaced, may still be on its way out.
        assert not hook.messages
        lab.admin("scontrol", "update", f"jobid={alarm}", "starttime=now")
        for name, job in (("frozen", frozen), ("itself", itself)):
            assert "never moved" in hook.wait_for(f"{job} {name} was requeued, and waits for cpu04")

        until(lambda: is_asleep(user))
        lose(lab, node)
        for job in (f"{named} named", f"{listed} listed", f"{array}_[0-1] task"):
            assert "Not rerun: it is pinned" in hook.wait_for(f"{job} failed: node failure")
        until(lambda: is_asleep(user))
        assert len(alarms(user)) == 1
        until(lambda: f"{named} node-failure, not rerun" in mail.read_text())
        assert mail.read_text().count("waits for a node that is out of service") == 1
        assert "Slurm has requeued it, and it is pinned" in Waiting(user, itself, "--heal").ends(1)
        told = "".join(hook.messages)
        assert told.count("never moved") == 5 and " ended" not in told
    assert [len(runs(user, name)) for name in ("named", "listed", "task0", "frozen", "itself")] == [1] * 5
    user.slurmtui("guard", "--off", *jobs)
    until(lambda: {line.split()[1] for line in queued(user)} == {"frozen", "itself", "free"})


def test_a_pinned_rerun_is_watched_like_its_original(lab, user):
    job = recorded(user, "-w", "cpu03", *script(user, "job", f"test -e again || {{ {OUT_OF_MEMORY}; }}; sleep 600", 2))
    user.wait_state(job, "RUNNING")
    with Webhook() as hook:
        hook.set_for(user)
        guard(user, job)
        until(lambda: len(queued(user)) == 2)
        own = next(line.split()[0] for line in queued(user) if "slurmtui-guard" in line)
        user.run("scontrol", "hold", own)
        user.write("go", "")
        user.wait_ended(job)
        user.write("again", "")
        user.run("scontrol", "release", own)
        hook.wait_for("It was rerun with 200M of memory")
        until(lambda: len(runs(user, "job")) == 2 and is_asleep(user))
        lose(lab, "cpu03")
        assert "Not rerun: it is pinned" in hook.wait_for("job failed: node failure")
        all_over(user)
        assert len(hook.messages) == 2


def test_a_pins_first_run_is_not_moved_in_silence(lab, user):
    body = '#!/bin/sh\necho $SLURMD_NODENAME >>nodes\ntest -n "$SLURM_RESTART_COUNT" || sleep 600\n'
    job = int(user.slurmtui("sbatch", "--pin", "bench", "--parsable", "--requeue", user.write("job.sh", body)).stdout)
    (first,) = until(lambda: (user.work / "nodes").exists() and (user.work / "nodes").read_text().split())
    refused = user.slurmtui("guard", job, check=False)
    assert refused.returncode == 1 and "a requeue may move it to other nodes" in refused.stderr
    with Webhook() as hook:
        hook.set_for(user)
        guard(user, job, "--yes")
        lab.admin("scontrol", "requeue", str(job))
        user.wait_state(job, "PENDING")
        lab.admin("scontrol", "update", f"jobid={job}", f"ExcNodeList={first}", "StartTime=now+2")
        hook.wait_for("not on the nodes of pin bench")
        all_over(user)
    moved = f"{job} ran on {(user.work / 'nodes').read_text().split()[1]}, not on the nodes of pin bench"
    assert moved in user.slurmtui("wait", job).stderr
    assert "(not only the pin's nodes)" in user.slurmtui("pins").stdout
    assert f"left out: {moved}" in user.slurmtui("compare", "--pin", "bench", check=False).stderr
