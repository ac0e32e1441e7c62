"""Slurm on a bad day, as the screen and the commands show it."""

import re

import pytest

from tests.faults import GATE, RAISES, one_sentence, processes, row
from tests.lab import until

TIMES_OUT = "echo 'slurm_load_jobs error: Socket timed out on send/recv operation' >&2; exit 1"
WIDE = (120, 30)


def refreshed(screen, wanted):
    """Press Ctrl+R until the screen shows it, instead of waiting for the next poll."""
    until(lambda: screen.keys("C-r") or wanted.search(screen.text()), message=screen.text)


def test_a_frozen_controller_leaves_the_last_picture_and_accounting_goes_on(lab, user):
    running = user.sbatch("-J", "steady", "--wrap", GATE)
    user.wait_state(running, "RUNNING")
    screen, quitter = user.tmux("slurmtui", size=WIDE), user.pty("slurmtui")
    for each in (screen, quitter):
        each.wait_for(row(running, "RUNNING"))

    with lab.frozen("slurmctld"):
        commands = [user.popen("slurmtui", *words) for words in (["list"], ["why", running], ["logs", running])]
        screen.keys(*["C-r"] * 5)
        shown = screen.wait_for(re.compile(r"stale (<1m|\dm): .*(timed out|did not answer)"))
        assert row(running, "RUNNING").search(shown) and "to triage" not in shown.replace("0 to triage", "")
        for command in commands:
            out, error = command.communicate(timeout=60)
            assert (command.returncode, out, error.count("\n")) == (3, "", 1), error
        screen.keys("C-r", "+")
        screen.wait_for(re.compile(r"Jobs · last \d days"))
        assert len(processes(user, "squeue", "sinfo")) <= 2  # One for each dashboard, however often it is asked.
        quitter.send("\x12")
        screen.keys("q")
        assert screen.exit_status() == 0
        until(lambda: processes(user, "squeue"))
        quitter.send("q")
        assert quitter.exit_status() == 0
        until(lambda: not processes(user, "squeue", "sinfo", "sacct", "scontrol"), 3)


def test_opened_while_the_controller_is_down_it_shows_history_and_catches_up(lab, user):
    failed = user.sbatch("-a", "0-11", "-J", "early", "--wrap", RAISES)
    running = user.sbatch("-J", "later", "--wrap", f"{GATE}; exit 7")
    user.wait_ended(failed)
    user.wait_state(running, "RUNNING")
    with lab.stopped("slurmctld"):
        screen = user.tmux("slurmtui", size=WIDE)
        shown = screen.wait_for("Unable to contact slurm controller")
        assert "stale" in shown and row(failed, "12 FAILED").search(shown) and "0 running" not in shown
        user.write("go", "")
    screen.wait_for(row(running, "FAILED .*exit 7"), 120)
    screen.wait_for(row(failed, "KeyError"))
    screen.wait_gone("stale")
    screen.keys("g", "G")
    screen.wait_for("Traceback")


def test_calls_back_off_and_do_not_grow_with_the_jobs_while_the_controller_fails(user):
    user.wait_ended(user.sbatch("-a", "0-19", "--wrap", "false"))
    for command in ("squeue", "scontrol"):
        user.shim(command, TIMES_OUT)
    calls = user.count_calls()
    screen = user.tmux("slurmtui")
    screen.wait_for("20 FAILED")
    screen.keys("Enter", *["j"] * 10)
    until(lambda: len(calls.of("squeue")) >= 3)
    assert len(calls.of("scontrol")) <= 6 and len(calls.of("squeue")) == 3


@pytest.mark.parametrize("fault", ["frozen", "stopped"])
def test_without_the_database_the_queue_goes_on_and_no_job_is_missed(lab, user, fault):
    old = user.sbatch("-J", "old", "--wrap", "exit 3")
    user.wait_ended(old)
    screen = user.tmux("slurmtui", size=WIDE)
    screen.wait_for("Jobs · last day")
    # sacct gives up on a frozen database too, but later than the header has to say so.
    reason = "sacct (did not answer|has not answered)" if fault == "frozen" else "sacct|database"
    with getattr(lab, fault)("slurmdbd"):
        late = user.tmux("slurmtui", size=WIDE)
        listing = user.popen("slurmtui", "list")
        new = user.sbatch("-J", "new", "--wrap", "exit 4")
        screen.keys("C-r")
        for each in (screen, late):
            each.wait_for(row(new, "FAILED"))
            each.wait_for(re.compile(rf"stale( <1m| \dm)? history: .*({reason})"))
        out, error = listing.communicate(timeout=60)
        assert (listing.returncode, out, error.count("\n")) == (3, "", 1), error
        assert user.json("list", new)[0]["state"] == "FAILED"
        late.keys("q")
        assert late.exit_status() == 0
    screen.wait_gone("stale", 120)
    screen.wait_for("2 to triage")


def test_a_long_history_that_is_overdue_says_so_and_is_still_waited_for(user):
    user.shim("sacct", f'cd {user.work}; [[ $* == *,CD,* ]] && {GATE}; exec $REAL "$@"')
    screen = user.tmux("slurmtui", size=WIDE)
    screen.wait_for(re.compile("stale.* history: sacct has not answered yet"))
    user.write("go", "")
    assert "stale" not in screen.wait_for("Jobs · last day")


def test_a_site_without_accounting_has_one_notice(make_lab):
    user = make_lab(accounting=False).new_user()
    job = user.sbatch("--wrap", RAISES)
    user.wait_ended(job)
    done = user.slurmtui("list")
    assert row(job, "FAILED").search(done.stdout) and done.stderr.count("history is unavailable") == 1
    assert "KeyError" in user.slurmtui("logs", job).stdout and user.json("why", job)["cause"] == "exception"
    screen = user.tmux("slurmtui", size=WIDE)
    screen.wait_for("Traceback")
    assert "stale" not in screen.wait_for("history is unavailable")


@pytest.mark.releases
def test_a_site_that_hides_all_it_can_and_caps_the_history(make_lab):
    lab = make_lab(
        "PrivateData=jobs,nodes,partitions,usage,users,accounts,reservations\n"
        "PartitionName=unseen Nodes=cpu[01-04] Hidden=YES"
    )
    with (lab.dir / "slurmdbd.conf").open("a") as conf:
        conf.write("PrivateData=jobs,usage,users,accounts\nMaxQueryTimeRange=02:00:00\n")
    lab.restart("slurmdbd")
    user = lab.new_user()
    failed, hidden = user.sbatch("--wrap", RAISES), user.sbatch("-p", "unseen", "--wrap", GATE)
    user.wait_ended(failed, timeout=120)
    user.wait_state(hidden, "RUNNING")
    assert "Too wide" in user.run("sacct", "-S", "now-1days", check=False).stderr

    assert {each["id"]: each["state"] for each in user.json("list")} == {f"{failed}": "FAILED", f"{hidden}": "RUNNING"}
    screen = user.tmux("slurmtui", size=WIDE)
    screen.wait_for("Jobs · last day")
    screen.wait_for(row(hidden, "RUNNING"))
    assert "stale" not in screen.wait_for(row(failed, "KeyError"))
    screen.keys("p")
    screen.wait_for("denied")


def test_odd_answers_never_end_a_job(user):
    job = user.sbatch("--wrap", GATE)
    user.wait_state(job, "RUNNING")
    notice = "echo 'NOTICE: maintenance on Friday' >&2"
    user.shim("sacct", f'{notice}; exec $REAL "$@"')
    user.shim("squeue", f'{notice}; $REAL "$@" | sed s/RUNNING/HIBERNATING/')
    assert [(each["state"], each["flagged"]) for each in user.json("list")] == [("HIBERNATING", False)]
    screen = user.tmux("slurmtui", size=WIDE)
    shown = screen.wait_for(row(job, "HIBERNATING"))
    assert "1 running" in shown and "stale" not in shown

    answers = {
        "cut short": '$REAL "$@" | head -c 100',
        "timed out": TIMES_OUT,
        "ended with status": "kill -9 $$",
        "cannot be read": '$REAL "$@" | sed s/^[0-9]/x/',
    }
    for reason, script in answers.items():
        user.shim("squeue", script)
        refreshed(screen, re.compile(f"stale .*{reason}"))
        screen.wait_for(row(job, "HIBERNATING"))
        assert reason in one_sentence(user.slurmtui("list", check=False), 3)
    user.shim("squeue", 'exec $REAL "$@"')
    refreshed(screen, row(job, "RUNNING"))
    assert "stale" not in screen.text()
