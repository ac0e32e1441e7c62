"""The poller and its schedule on real Slurm: what a snapshot holds when the two daemons disagree or fail."""

from contextlib import closing, nullcontext

import pytest

from slurmtui.rows.row import rows_of
from slurmtui.session.poller import Poller
from slurmtui.session.schedule import Schedule
from slurmtui.system.errors import SlurmUnavailable
from tests.lab import until
from tests.real_cluster import connect
from tests.test_wait import GATE
from tests.test_wait_outages import NO_DATABASE

TIMES_OUT = "echo 'slurm_load_jobs error: Socket timed out on send/recv operation' >&2; exit 1"


@pytest.fixture
def cluster(user, monkeypatch):
    """A command fails for as long as the user has a file named after it."""
    for command, failure in (("squeue", TIMES_OUT), ("sacct", NO_DATABASE)):
        user.shim(command, f'[[ -e {user.work}/{command} ]] && {{ {failure}; }}; exec $REAL "$@"')
    with closing(connect(user, monkeypatch)) as cluster:
        yield cluster


def states(poller, base):
    return {job.id: job.state for row in rows_of(poller.snapshot.jobs.get(base, ())) for job in row.jobs}


def test_no_task_stays_live_after_accounting_overruled_a_stale_queue(lab, user, cluster):
    array = user.sbatch("-a", "0-1", "--wrap", "until test -e go$SLURM_ARRAY_TASK_ID; do sleep 0.2; done")
    user.wait_state(array, "RUNNING")
    poller = Poller(cluster)
    poller.read_queue()
    outage = user.write("squeue", "")
    with pytest.raises(SlurmUnavailable):
        poller.read_queue()
    assert "timed out" in poller.snapshot.controller.error and set(states(poller, array).values()) == {"RUNNING"}
    user.write("go0", "")
    user.wait_ended(f"{array}_0")
    poller.read_by_id([array])
    assert states(poller, array) == {f"{array}_0": "COMPLETED", f"{array}_1": "RUNNING"}

    user.write("go1", "")
    user.wait_ended(array)
    lab.forget_ended()
    outage.unlink()
    poller.read_queue()
    assert (states(poller, array)[f"{array}_1"], poller.unsettled) == ("UNKNOWN", {array})
    poller.read_by_id()
    assert (states(poller, array)[f"{array}_1"], poller.unsettled) == ("COMPLETED", set())


@pytest.mark.releases
def test_the_history_brings_the_arguments_of_queued_jobs(user, cluster):
    script = user.write("job.sh", f"#!/bin/sh\n{GATE}\n")
    running = user.sbatch(script, "--lr", "1")
    waiting = user.sbatch("-p", "parked", script, "--lr", "2")
    array = user.sbatch("-p", "parked", "-a", "0-9", script, "--lr", "3")
    user.wait_state(running, "RUNNING")
    until(lambda: sum(bool(job.submit_line) for job in cluster.look_up([running, waiting, array])) == 3)
    poller, calls = Poller(cluster, history=3600), user.count_calls()
    poller.read_queue()
    poller.read_history()
    lines = [job.submit_line[-6:] for base in (running, waiting, array) for job in poller.snapshot.jobs[base]]
    assert lines == ["--lr 1", "--lr 2", "--lr 3"] and not poller.unsettled
    poller.read_history()
    assert [",PD,R" in " ".join(call) for call in calls.of("sacct")] == [True, False]


@pytest.mark.parametrize("knows_a_failure", [True, False])
def test_a_query_that_fails_in_the_database_loses_no_job(lab, user, cluster, knows_a_failure):
    job = user.sbatch("--wrap", "false")
    user.wait_ended(job)
    lab.forget_ended()
    lab.backdate(0.1, job)
    poller = Poller(cluster, history=86400)
    if knows_a_failure:
        poller.read_failures()
    lab.sql("rename table lab_resv_table to gone")  # Every query of jobs joins it.
    try:
        with pytest.raises(SlurmUnavailable, match="database") if knows_a_failure else nullcontext():
            poller.read_history()
    finally:
        lab.sql("rename table gone to lab_resv_table")
    assert (job in poller.snapshot.jobs) == knows_a_failure
    poller.read_history()
    assert states(poller, job) == {str(job): "FAILED"} and not poller.snapshot.accounting.error


@pytest.mark.releases
def test_the_schedule_completes_each_failure_and_then_asks_only_the_queue(user, cluster):
    calls = user.count_calls()
    array = user.sbatch("-a", "0-2%2", "--wrap", f"{GATE}; exit $SLURM_ARRAY_TASK_ID")
    het = user.sbatch("-H", "-n1", ":", "-n1", user.write("het.sh", "#!/bin/sh\n"))
    outage = user.write("sacct", "")
    poller = Poller(cluster, history=3600)
    schedule = Schedule(poller, pace=lambda: 0.2)
    schedule.allow_history()
    schedule.start()
    try:
        until(
            lambda: poller.snapshot.accounting.error and len(states(poller, array)) == 3 and poller.snapshot.nodes,
            message=lambda: str(poller.snapshot),
        )
        assert not poller.snapshot.controller.error and poller.snapshot.loading
        outage.unlink()
        schedule.refresh()
        user.write("go", "")
        user.run("scancel", het)
        expected = {f"{array}_0": "COMPLETED", f"{array}_1": "FAILED", f"{array}_2": "FAILED"}
        until(lambda: states(poller, array) == expected and not poller.unsettled, message=lambda: str(poller.snapshot))
        assert states(poller, het) == {f"{het}+0": "CANCELLED", f"{het}+1": "CANCELLED"}
        assert set(poller.snapshot.jobs) == {array, het}
        assert {job.cancelled_by for job in poller.snapshot.jobs[het]} == {user.uid}

        calls.clear()
        until(lambda: len(calls.of("squeue")) >= 3)  # Calls that were under way end.
        calls.clear()
        jobs = poller.snapshot.jobs
        until(lambda: len(calls) >= 5)
        assert {call[0] for call in calls.all()} == {"squeue"} and poller.snapshot.jobs is jobs
    finally:
        schedule.stop()
