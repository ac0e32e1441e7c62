"""File systems on a bad day: odd logs, dead mounts, and homes that are full, damaged or shared."""

import contextlib
import re
import shutil

import pytest

from tests.faults import GATE, RAISES, before_slurmtui, hung, mounted, one_sentence, row
from tests.lab import until

WIDE = (120, 30)


def test_a_log_that_is_no_readable_file_is_named_and_never_waited_for(user):
    ways = {
        "permission denied": "chmod 0 $0",
        "a pipe": "rm $0; mkfifo $0",
        "a device": "ln -sf /dev/zero $0",
        "a folder": "rm $0; mkdir $0",
    }
    jobs = {reason: user.sbatch("-J", f"job{at}", "--wrap", f"exit {at + 1}") for at, reason in enumerate(ways)}
    user.wait_ended(*jobs.values())
    for reason, job in jobs.items():
        user.run("sh", "-c", ways[reason], f"slurm-{job}.out")
    assert [each["state"] for each in user.json("list")] == ["FAILED"] * 4
    screen = user.tmux("slurmtui", size=WIDE)
    screen.wait_for("4 to triage")
    for reason, job in jobs.items():
        assert reason in one_sentence(user.slurmtui("logs", job, check=False), 1)
        assert user.json("why", job)["cause"] == "none"
        assert reason in one_sentence(user.slurmtui("why", "--log", f"slurm-{job}.out", check=False), 2)
        screen.keys("/", "C-u", *f"id:{job}", "Enter")
        screen.wait_for(reason)


def test_a_mount_that_hangs_costs_only_its_own_logs(user):
    folder = user.mkdir("dead")
    good = user.sbatch("-J", "good", "--wrap", RAISES)
    lost = user.sbatch("-J", "lost", "-a", "0-7", "--wrap", "exit 3", cwd=folder)
    user.wait_ended(good, lost)
    with hung(folder):
        # One at a time: the kernel does not let a process end while it waits behind another's look-up of a name.
        listed, why = user.slurmtui("list").stdout, user.slurmtui("why", lost)
        assert row(good, "KeyError").search(listed) and row(lost, "FAILED").search(listed)
        assert "exit 3" in why.stdout and "not answering" in why.stderr
        assert "not answering" in one_sentence(user.slurmtui("logs", f"{lost}_1", check=False), 1)
        screen = user.tmux("slurmtui", size=WIDE)
        screen.wait_for(row(good, "KeyError"))
        screen.keys("/", *"lost", "Enter")
        screen.wait_for("not answering")
        screen.keys("o", "i", "q", "/", "C-u", *"good", "Enter")
        screen.wait_for("Traceback")
        screen.keys("q")
        assert screen.exit_status() == 0


@pytest.mark.parametrize("reason", ["No space left", "Read-only file system", "Permission denied"])
def test_with_a_full_read_only_or_missing_home_it_watches_and_says_what_it_cannot_save(user, reason):
    job, folder = user.sbatch("--wrap", RAISES), user.mkdir("home")
    user.wait_ended(job)
    env = {"HOME": "/no/such/home" if reason == "Permission denied" else str(folder)}
    with mounted(folder, "tmpfs", "size=4k,mode=777" + ",ro" * reason.startswith("Read-only")):
        with contextlib.suppress(OSError):
            (folder / "filler").write_bytes(bytes(8192))
        done = user.slurmtui("list", env=env)
        assert row(job, "KeyError").search(done.stdout) and re.search(f"cannot save .*{reason}", done.stderr)
        assert reason in user.slurmtui("resubmit", job, "--yes", env=env, check=False).stderr
        assert user.states(job) == {str(job): "FAILED"}  # A rerun that cannot be recorded could be made twice.

        screen = user.tmux("slurmtui", env=env)
        screen.wait_for("Traceback")
        screen.wait_for(re.compile(r"\s+".join(reason.split())))
        screen.keys("d")
        screen.wait_for(f"× {job} ")
        assert "cannot save" in screen.text().splitlines()[0]
        screen.keys("q")
        assert screen.exit_status() == 0


# Once there is a file named slow, a write lasts until just after the screen has closed.
SLOW_HOME = """
import os, termios, time
def fsync(_):
    if os.path.exists("slow"):
        while not termios.tcgetattr(0)[3] & termios.ECHO:
            time.sleep(0.01)
        time.sleep(0.15)
os.fsync = fsync
"""


def test_dashboards_share_their_dismissals_and_outlive_damaged_state(user):
    first, second = user.sbatch("-J", "a", "--wrap", "exit 1"), user.sbatch("-J", "b", "--wrap", "exit 2")
    user.wait_ended(first, second)
    one, other = user.pty("slurmtui", env=before_slurmtui(user, SLOW_HOME)), user.tmux("slurmtui", size=WIDE)
    for screen in (one, other):
        screen.wait_for("2 to triage")
    actions = user.state_dir / "lab/actions"
    until(lambda: list(actions.glob("*.json")))
    user.write("slow", "")
    one.send("dq")
    assert one.exit_status() == 0
    other.wait_for("1 to triage")

    user.write(actions / "torn.json", '{"format":1,"tab')
    user.write(actions / "odd.json", '{"format":1,"tables":{"reruns":{"r":[1,{"of":{}}]},"flagged":{"x":[1,1]}}}')
    other.wait_for("set aside")
    assert "1 to triage" in other.text() or "✗1" in other.text()
    until(lambda: len(list(actions.glob(".unreadable-*"))) == 2)
    user.write(actions / "newer.json", '{"format":2}')
    assert "newer slurmtui" in user.slurmtui("list").stderr

    shutil.rmtree(user.state_dir)
    other.keys("D")
    until(lambda: list(actions.glob("*.json")))


def test_a_home_that_hangs_stops_neither_the_queue_nor_q(user):
    job = user.sbatch("--wrap", f"{GATE}; exit 1")
    user.wait_state(job, "RUNNING")
    screen = user.tmux("slurmtui", size=WIDE)
    screen.wait_for(row(job, "RUNNING"))
    until(lambda: list(user.state_dir.glob("lab/jobs/*/*.json")))
    with hung(user.state_dir):
        user.write("go", "")
        screen.wait_for(row(job, "FAILED"))
        screen.keys("d", "q")
        assert screen.exit_status() == 0


def test_two_clusters_with_one_home_and_the_same_ids_are_kept_apart(make_lab):
    here, there = (make_lab(f"ClusterName={name}", accounting=False).new_user() for name in ("tycho", "kepler"))
    shared = here.mkdir("shared")
    shared.chmod(0o777)
    # The labs' users differ, so the home is handed from one to the other.
    env = {"XDG_STATE_HOME": str(shared)}
    jobs = [user.sbatch("--wrap", "exit 1") for user in (here, there)]
    assert jobs[0] == jobs[1]
    here.wait_ended(jobs[0])
    there.wait_ended(jobs[1])
    here.slurmtui("sbatch", "--pin", "bench", "--wrap", "true", env=env)
    screen = here.tmux("slurmtui", env=env, size=WIDE)
    screen.wait_for("@tycho")
    screen.wait_for("1 to triage")
    screen.keys("D")
    until(lambda: not here.json("list", jobs[0], env=env)[0]["flagged"])
    screen.keys("q")
    screen.exit_status()

    there.lab.admin("chown", "-R", there.uid, shared)
    assert there.json("list", jobs[1], env=env)[0]["flagged"] and there.json("pins", env=env) == []
    assert "on cluster tycho" in one_sentence(there.slurmtui("list", f"{jobs[0]};tycho", env=env, check=False), 2)
