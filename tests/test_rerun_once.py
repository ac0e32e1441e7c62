"""A rerun happens once or not at all, whatever else goes on."""

import pytest

from tests.lab import until
from tests.reruns import ROUTES, drain_queue, flagged, let_succeed, queued, record, refusal, rerun, script, seen

# Runs slurmtui as if a call that has not shown up were long overdue.
LATER = """
from slurmtui.cli.main import main
from slurmtui.rerun.apply import recovery
recovery.MAY_STILL_ARRIVE = 0
main()
"""


def test_many_at_once_make_one_rerun(user):
    jobs = [record(user, *options, script(user, route)) for route, options in ROUTES.items()]
    user.wait_ended(*jobs)
    let_succeed(user, *ROUTES)
    calls = user.count_calls()
    # None gets to its claim before all have read the job as failed.
    user.shim("sinfo", 'touch ready.$$; until (($(ls ready.* | wc -l) == 6)); do sleep 0.05; done; exec $REAL "$@"')
    racing = [user.popen("slurmtui", "resubmit", job) for job in jobs for _ in range(3)]
    assert sorted(process.wait() for process in racing) == [0, 0, 1, 1, 1, 1]
    assert len(calls.of("sbatch")) == sum("requeuehold" in call for call in calls.all()) == 1
    drain_queue(user)
    assert [len(seen(user, route)) for route in ROUTES] == [2, 2]


def test_a_rerun_by_hand_is_not_repeated_unasked(user):
    job = user.sbatch(script(user, "job.sh"))
    user.wait_ended(job)
    ended = int(user.run("sacct", "-nXj", job, "-o", "end", env={"SLURM_TIME_FORMAT": "%s"}).stdout)
    until(lambda: int(user.run("date", "+%s").stdout) > ended)
    by_hand = user.sbatch("job.sh")
    user.wait_ended(by_hand)
    assert f"probably rerun by hand as {by_hand}" in refusal(user, job)
    assert queued(user) == []


def test_a_terminal_is_asked_and_a_plan_that_changed_meanwhile_does_not_go(user):
    body = "[[ $SLURM_ARRAY_TASK_ID == 0 ]] || echo 'torch.OutOfMemoryError: CUDA out of memory.'"
    job = user.sbatch("--no-requeue", "-Js", "-a0-1", script(user, "job.sh", body=body))
    user.wait_ended(job)

    def asked():
        terminal = user.pty("slurmtui", "resubmit", job, "--cause", "gpu-oom")
        terminal.wait_for("Go on?")
        return terminal

    terminal = asked()
    script(user, "job.sh", "edited meanwhile")
    terminal.send("y\n")
    terminal.wait_for("changed while you were asked")
    assert queued(user) == []
    asked().send("y\n")
    assert (len(seen(user, "s.1", 2)), len(seen(user, "s.0"))) == (2, 1)


def test_a_task_that_the_controller_forgets_at_the_last_moment_stays_flagged(user):
    job = record(user, "-Js", "-a0-1", script(user, "job.sh"))
    user.wait_ended(job)
    let_succeed(user, "s.0")
    user.shim("scontrol", f'[[ $1 == requeuehold ]] && set -- requeuehold {job}_0,{job}_7; exec $REAL "$@"')
    done = user.slurmtui("resubmit", job, check=False)
    assert (done.returncode, done.stdout.split()[:2]) == (1, [f"{job}_0", "requeued"])
    assert f"Not rerun: {job}_1: the controller has just forgotten it" in done.stderr
    assert flagged(user, job) == {f"{job}_1"}


def test_a_timed_out_sbatch_is_looked_for_and_an_odd_answer_is_read(make_lab):
    lab = make_lab("MessageTimeout=2")
    user = lab.new_user()
    late, lost, odd = (record(user, "--no-requeue", script(user, name)) for name in ("late", "lost", "odd"))
    user.wait_ended(late, lost, odd)
    calls = user.count_calls()

    user.shim(
        "sbatch", 'touch called; until test -e frozen; do sleep 0.05; done; $REAL "$@" || { touch gave-up; false; }'
    )
    process = user.popen("slurmtui", "resubmit", late)
    until((user.work / "called").exists)
    with lab.frozen("slurmctld"):
        user.write("frozen", "")
        until((user.work / "gave-up").exists)
    assert process.wait() == 0, process.communicate()
    assert len(seen(user, "late", 2)) == 2

    user.shim("sbatch", "echo 'sbatch: error: Socket timed out on send/recv operation' >&2; exit 1")
    assert "outcome is uncertain" in refusal(user, lost, status=3)
    assert "may yet turn up" in refusal(user, lost)
    assert len(calls.of("sbatch")) == 2

    user.shim("sbatch", 'echo "sbatch: 7 days until the outage" >&2; echo "$($REAL "$@");alpha"')
    again = rerun(user, odd)
    assert user.json("list", again)[0]["rerun_of"] == str(odd)
    assert len(seen(user, "odd", 2)) == 2


KILL = """
KILL=$(cat ~/work/kill)
step="${0##*/} $1"; [[ $step == sbatch* ]] && step=sbatch; [[ $step == "scontrol " ]] && step=pin
[[ $KILL == "before $step" ]] && { kill -9 $PPID; exit; }
$REAL "$@"; status=$?
[[ $KILL == "after $step" ]] && kill -9 $PPID
exit $status
"""


@pytest.mark.parametrize(("route", "first_call"), [("submit", "sbatch"), ("requeue", "scontrol requeuehold")])
def test_the_next_start_finishes_or_undoes_a_rerun_that_was_killed(user, route, first_call):
    calls = (first_call, "pin", "scontrol update", "scontrol release")
    moments = [f"{when} {call}" for call in calls for when in ("before", "after")]
    job = script(user, "job.sh", "$SLURM_JOB_NODELIST $RATE", head="#SBATCH -a 0-1 --exclusive --comment=mine")
    jobs = [record(user, *ROUTES[route], f"-J{at}", job, env={"RATE": "1"}) for at in range(len(moments))]
    user.wait_ended(*jobs)
    for command in ("sbatch", "scontrol"):
        user.shim(command, KILL)

    later = []
    for job, moment in zip(jobs, moments, strict=True):
        user.write("kill", moment)
        assert user.slurmtui("resubmit", job, check=False).returncode == -9, moment
        user.write("kill", "never")
        said = user.run("python", "-c", LATER, "list", job).stderr
        assert ("Finished the interrupted rerun" in said) == (moment not in (moments[0], moments[-1])), moment
        if moment == moments[0]:
            assert len(flagged(user, job)) == 2
            rerun(user, job)
        later.append(refusal(user, job))
    drain_queue(user)
    for at in range(len(moments)):
        for task in (0, 1):
            first, second = seen(user, f"{at}.{task}")
            assert first == second
    if route == "submit":  # Its record is there too, although the process died as sbatch returned.
        assert "unknown" not in user.slurmtui("resubmit", later[1].split()[-1], "--dry-run").stdout


def test_a_killed_rerun_that_its_owner_released_is_left_to_run(user):
    excluded = user.write("excluded", "cpu04")  # With a file of nodes, only an edit can add to them.
    job = record(user, "--no-requeue", "-x", excluded, script(user, "job.sh", body="test -e ok.$me && sleep 600"))
    user.wait_ended(job)
    let_succeed(user, "job.sh")
    user.shim("sbatch", KILL)
    user.write("kill", "after sbatch")
    assert user.slurmtui("resubmit", job, "--nodes", "other", check=False).returncode == -9
    (held,) = queued(user)
    user.run("scontrol", "release", held)
    user.wait_state(held, "RUNNING")
    until(lambda: f"already rerun, as {held}" in refusal(user, job))  # Once accounting has its submit line.
    assert queued(user, "%T") == ["RUNNING"]


def test_what_cannot_be_rerun_gets_one_line(lab, user):
    job = script(user, "job.sh")
    user.run("srun", "-Jshell", "false", check=False)
    shell = user.run("squeue", "--me", "-ht", "all", "-o", "%i").stdout.strip()
    parts, done = user.sbatch("-n1", ":", "-n1", job), user.sbatch("--wrap", "true")
    running, theirs = user.sbatch("--wrap", "sleep 600"), lab.new_user().sbatch("--wrap", "false")
    user.wait_ended(shell, parts, done)
    user.wait_state(running, "RUNNING")
    reasons = {
        shell: "was interactive",
        parts: "heterogeneous",
        done: "did not fail: run it again",
        running: "has not ended",
    }
    calls = user.count_calls()
    for job, reason in (*reasons.items(), (theirs, f"no job {theirs} of {user.name}'s")):
        (line,) = refusal(user, job, "--yes", status=1 if job in reasons else 2).splitlines()
        assert reason in line
    assert "has not ended" in refusal(user, running, "--yes", "--any-state")
    assert not [call for call in calls.all() if call[0] == "sbatch" or "requeuehold" in call]


@pytest.mark.releases
def test_without_accounting_a_job_is_rerun_while_the_controller_has_it(make_lab):
    user = make_lab(accounting=False).new_user()
    requeued = user.sbatch("-o", "x.log", "-e", "x.log", script(user, "requeued", "$1", body="cat seen.$me"), "a b")
    recorded = record(user, "--no-requeue", script(user, "recorded", "$1"), "a b")
    guessed = user.sbatch("--no-requeue", script(user, "guessed", "$1"), "a b")
    user.wait_ended(requeued, recorded, guessed)
    rerun(user, requeued, recorded)
    assert "is a guess" in refusal(user, guessed, "--yes")
    assert "arguments are a guess" in refusal(user, guessed, "--yes", "--options=")
    rerun(user, guessed, "--yes", "--options=", "--arguments='a b'")
    assert [seen(user, name, 2) for name in ("requeued", "recorded", "guessed")] == [["a b", "a b"]] * 3
    drain_queue(user)
    assert sorted(path.read_text() for path in user.work.glob("x*log*")) == ["a b\n", "a b\na b\n"]


def test_a_rerun_that_its_owner_cancelled_leaves_the_failure_and_its_log(user):
    jobs = {route: record(user, *options, script(user, route, body="echo first")) for route, options in ROUTES.items()}
    user.wait_ended(*jobs.values())
    later = {route: rerun(user, job, "--partition", "parked", "--nodes", "any") for route, job in jobs.items()}
    user.run("scancel", *later.values())
    user.wait_ended(*later.values())
    until(lambda: flagged(user) == set(map(str, jobs.values())))
    assert "Its rerun was cancelled" in user.slurmtui("why", jobs["requeue"]).stdout
    assert user.slurmtui("logs", jobs["requeue"]).stdout == "first\n"


def test_the_output_of_resubmit_can_be_piped_to_wait(user):
    jobs = [record(user, *options, "-a0-1", script(user, route)) for route, options in ROUTES.items()]
    user.wait_ended(*jobs)
    let_succeed(user, *(f"{route}.{task}" for route in ROUTES for task in (0, 1)))
    assert user.run("sh", "-c", "slurmtui resubmit {} {} | slurmtui wait -".format(*jobs)).stdout == "4 completed\n"


def test_tasks_that_accounting_has_not_caught_up_with_are_not_taken_for_cancelled(lab, user):
    hangs = "test -e ok.$me -a $SLURM_ARRAY_TASK_ID = 2 && sleep 600"
    job = record(user, "-Js", "--no-requeue", "-a0-2", script(user, "job.sh", body=hangs))
    user.wait_ended(job)
    let_succeed(user, "s.0", "s.1", "s.2")
    later = rerun(user, job)
    user.wait_ended(f"{later}_0", f"{later}_1")
    lab.forget_ended()
    user.shim("sacct", f'$REAL "$@" | grep -v "^{later}_"; true')
    assert flagged(user, job) == set()
    assert "already rerun" in refusal(user, job, "--yes")
