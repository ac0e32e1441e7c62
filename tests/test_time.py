"""Midnight, daylight saving, a clock that is off, and a dashboard that slept."""

import re
import signal
import time

from tests.faults import GATE, before_slurmtui, row

CLOCK = """
import time
real = time.time
time.time = lambda: real() + int(open({file!r}).read())
"""


def shift_clock(user, seconds):
    """Variables under which slurmtui's clock is off. A later call moves the clock of those that run."""
    file = user.write("clock.new", str(seconds)).replace(user.work / "clock")
    return before_slurmtui(user, CLOCK.format(file=str(file)))


def hms(seconds):
    return time.strftime("%H:%M:%S", time.gmtime(seconds))


def test_a_failure_that_only_accounting_has_is_listed_whatever_the_clock_says(lab, user):
    job = user.sbatch("--wrap", "exit 1")
    user.wait_ended(job)
    lab.forget_ended()
    [expected] = user.json("list")
    assert expected["flagged"]

    turn = expected["end"] + 1  # The clock strikes midnight, or is changed, just after the failure.
    day = time.gmtime(turn).tm_yday - 1
    other_day = (day + 180) % 365
    clocks = {
        "midnight": {"TZ": f"AAA+{hms(turn)}"},
        "an hour forward": {"TZ": f"AAA0BBB,{day}/{hms(turn)},{other_day}"},
        "an hour back": {"TZ": f"AAA1BBB,{other_day},{day}/{hms(turn)}"},
        "another format": {"SLURM_TIME_FORMAT": "relative"},
    }
    for name, env in clocks.items():
        assert user.json("list", "--since", "30m", env=env) == [expected], name
    # Munge refuses a host that is more than five minutes off.
    for seconds in (-280, 280):
        assert user.json("list", "--since", "30m", env=shift_clock(user, seconds)) == [expected], seconds


def test_a_dashboard_that_was_stopped_for_a_day_says_so_and_misses_nothing(lab, user):
    running = user.sbatch("-J", "watched", "--wrap", f"{GATE}; exit 1")
    user.wait_state(running, "RUNNING")
    # Before the start, since slurmtui looks for each command only once.
    user.shim("squeue", f'cd {user.work}; while test -e silent; do sleep 0.2; done; exec $REAL "$@"')
    terminal = user.pty("slurmtui", "--since", "1m", size=(120, 30), env=shift_clock(user, -86400))
    terminal.wait_for(row(running, "RUNNING"))
    terminal.wait_for("Jobs · last 1m")
    silent = user.write("silent", "")
    terminal.signal(signal.SIGSTOP)

    user.write("go", "")
    unseen = user.sbatch("-J", "unseen", "--wrap", "exit 2")
    user.wait_ended(running, unseen)
    lab.forget_ended()
    shift_clock(user, 61)  # Both are now older than the history that it shows.
    terminal.signal(signal.SIGCONT)
    terminal.send("j")
    terminal.wait_for(re.compile(r"stale 24h0\d"))
    silent.unlink()
    terminal.send("\x12")
    terminal.wait_for(row(running, "FAILED"))
    terminal.wait_for(row(unseen, "FAILED"))
    terminal.wait_gone("stale")
    terminal.send("q")
    assert terminal.exit_status() == 0
