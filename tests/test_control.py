"""Changing jobs through the screen, in tmux at 80x24 on real Slurm. Each test checks the jobs that were not meant."""

import re

import pytest

from tests.lab import until

SLEEP = "#!/bin/sh\nexec sleep 900\n"
TRAP = """#!/bin/bash
trap 'echo USR1 >>"got.$SLURM_JOB_NAME"' USR1
touch "ready.$SLURM_JOB_NAME"
while :; do sleep 900 & wait; done
"""


def submit(user, name, *options):
    return user.sbatch("-J", name, "-t", "30", *options, user.write("sleep.sh", SLEEP))


def parked(user, name, *options):
    return submit(user, name, "-p", "parked", *options)


def queue(user, fields="%T"):
    lines = user.lab.admin("squeue", "-har", "-t", "all", "-u", user.name, "-o", f"%i|{fields}").splitlines()
    return dict(line.split("|", 1) for line in lines)


def live(user):
    return {job for job, state in queue(user).items() if state in ("PENDING", "RUNNING")}


def show_only(screen, text, rows=1):
    screen.keys("/", "C-u")
    screen.type(text)
    screen.keys("Enter", "g")
    screen.wait_for(re.compile(rf"/{re.escape(text)} .*\b1 of {rows} ", re.S))


def confirm(screen, question, outcome, key="y"):
    asked = screen.wait_for(question)
    screen.keys(key)
    screen.wait_for(outcome)
    return asked


def test_cancel_asks_first_and_takes_one_job_marked_jobs_or_a_chain(user):
    one, _, hidden, shown = (parked(user, name) for name in ("one", "spared", "hidden", "shown"))
    chain = [submit(user, "first")]
    for name in ("second", "third"):
        chain.append(submit(user, name, "-d", f"afterany:{chain[-1]}"))
    user.wait_state(chain[0], "RUNNING")
    left, calls = live(user), user.count_calls()
    screen = user.tmux("slurmtui")
    screen.wait_for("spared")

    show_only(screen, "name:one")
    screen.keys("c", "Enter")
    assert f"{one}  one  (pending)" in screen.wait_for("Cancel 1 job?")
    screen.keys("Escape")
    screen.wait_gone("Cancel 1 job?")
    assert live(user) == left
    screen.keys("c")
    confirm(screen, "Cancel 1 job?", f"Cancelled 1 job: {one}.")
    left -= {str(one)}
    assert live(user) == left

    for name in ("hidden", "shown"):
        show_only(screen, name)
        screen.keys("Space")
    calls.clear()
    screen.keys("c")
    assert f"{hidden}  hidden" in confirm(screen, "Cancel 2 jobs?", "Cancelled 2 jobs")
    left -= {str(hidden), str(shown)}
    assert live(user) == left
    assert len(calls.of("scancel")) == 1

    show_only(screen, "second")
    screen.keys("c")
    confirm(screen, "the whole chain, 3 jobs", "Cancelled 3 jobs", key="a")
    assert live(user) == left - set(map(str, chain))

    screen.keys("L")
    logged = re.search(r"\d s  scancel ([0-9 ]+)", screen.wait_for("Slurm commands"))
    assert sorted(map(int, logged[1].split())) == chain


def test_one_task_or_a_range_never_means_the_array(user):
    parked(user, "other", "-a", "0-3")
    array = submit(user, "sweep", "-a", "0-7%2")
    until(lambda: list(user.states(array).values()).count("RUNNING") == 2)
    left = live(user)
    screen = user.tmux("slurmtui", array)
    screen.wait_for("2 at a time")

    screen.keys("Enter", "G", "c")  # The last task, whose raw id is the array's own.
    confirm(screen, "Cancel 1 task?", f"Cancelled 1 task: {array}_7.")
    left -= {f"{array}_7"}
    assert live(user) == left

    screen.keys("G", "Up", "Up", "Up", "Space", "Down", "V", "c")
    confirm(screen, "Cancel 3 tasks?", f"Cancelled 3 tasks: {array}_[3-5].")
    left -= {f"{array}_{task}" for task in (3, 4, 5)}
    assert live(user) == left

    screen.keys("G", "Up", "Up", "Up", "c")
    assert f"{array}_0  sweep  (running)" in confirm(screen, "Cancel 1 task?", f"Cancelled 1 task: {array}_0.")
    assert live(user) == left - {f"{array}_0"}


def test_the_targets_are_fixed_at_the_key_and_what_slurm_did_not_do_is_listed(user):
    gone, stubborn, meant = (parked(user, name) for name in ("gone", "stubborn", "meant"))
    user.shim("scancel", f'for id; do [[ $id == {stubborn} ]] || $REAL "$id"; done')
    screen = user.tmux("slurmtui")
    screen.wait_for("1 of 3")
    screen.keys("a", "c")
    screen.wait_for("Cancel 3 jobs?")
    user.run("scancel", gone)
    newcomers = [parked(user, "newcomer") for _ in range(2)]
    screen.wait_for("4 pending")
    screen.keys("y")
    text = screen.wait_for(f"1 cancelled, but not {stubborn} (Slurm shows no change).")
    assert "1 more had moved on" in text
    assert live(user) == set(map(str, [stubborn, *newcomers]))
    assert queue(user)[str(meant)] == "CANCELLED"


def test_signal_hold_release_and_unpin(user, lab):
    user.write("trap.sh", TRAP)
    lab.drain("cpu04", "new fans")
    running = [user.sbatch("-J", name, "trap.sh") for name in ("told", "quiet")]
    waits, admins = parked(user, "waits"), parked(user, "admins")
    pinned, stays = (submit(user, name, "-w", "cpu04", "-x", "cpu01") for name in ("pinned", "stays"))
    lab.admin("scontrol", "hold", admins)
    until(lambda: len(list(user.work.glob("ready.*"))) == 2)
    screen = user.tmux("slurmtui")
    screen.wait_for("stays")

    def held():
        return {int(job) for job, priority in queue(user, "%Q").items() if priority == "0"}

    show_only(screen, "told")
    screen.keys("K", "Enter")
    confirm(screen, "SIGUSR1 goes to", f"Signalled 1 job: {running[0]}.")
    assert until(lambda: [path.name for path in user.work.glob("got.*")]) == ["got.told"]
    screen.keys("h")
    screen.wait_for("Nothing that is selected is pending")

    show_only(screen, "name:waits")
    screen.keys("h")
    confirm(screen, "Hold 1 job?", f"Held 1 job: {waits}.")
    assert held() == {waits, admins}
    screen.keys("h")
    confirm(screen, "Release 1 job?", f"Released 1 job: {waits}.")
    assert held() == {admins}
    show_only(screen, "admins")
    screen.keys("h")
    confirm(screen, "Release 1 job?", f"Not released: {admins} (Access/permission denied")

    screen.keys("L")
    screen.wait_for(re.compile(rf"scontrol release {admins} .*\n.*Access/permission denied"))
    screen.keys("Escape")

    show_only(screen, "name:pinned")
    screen.keys("U")
    confirm(screen, "Unpin 1 job?", f"Unpinned 1 job: {pinned}.")
    user.wait_state(pinned, "RUNNING")
    places = queue(user, "%T %n %x")
    assert places[str(pinned)] == "RUNNING  cpu01"
    assert places[str(stays)] == "PENDING cpu04 cpu01"
    assert [queue(user)[str(job)] for job in running] == ["RUNNING"] * 2
    assert not (user.work / "got.quiet").exists()


def test_each_field_of_the_edit_form_and_a_refusal(user, lab):
    lab.admin("sacctmgr", "-iQ", "add", "qos", "urgent", check=False)
    awaited = parked(user, "awaited")
    array, twin = (submit(user, name, "-H", "-a", "0-3%1") for name in ("sweep", "twin"))
    fields = "%l %m %C %b %P %q %E %n"
    before = queue(user, fields)
    screen = user.tmux("slurmtui", array)
    screen.wait_for("sweep")

    def fill(*values):
        for value in values:
            screen.keys("C-u", value, "Tab")

    screen.keys("e")
    screen.wait_for("Edit 4 tasks")
    fill("soon", "2gb", "3", "2", "nowhere", "urgent", "2", f"afterok:{awaited}")
    screen.keys("Enter")
    screen.wait_for("Time: 'soon' is not a duration")
    screen.keys("Tab")
    fill("1h30m")
    screen.keys("Enter")
    text = screen.wait_for(re.compile("Slurm refused: .*Invalid partition name"))
    assert all(typed in text for typed in ("1h30m", "2gb", "nowhere", "urgent", f"afterok:{awaited}"))

    screen.keys("Tab", "Tab", "Tab")
    fill("gpu")
    screen.keys("Tab", "Tab", "Tab", "cpu02", "Enter")
    screen.wait_for("cpu02 is not in partition gpu")
    screen.keys("C-u", "gpu02", "Enter")
    screen.wait_for("Edited 4 tasks")

    after = queue(user, fields)
    for task in range(4):
        assert re.fullmatch(
            rf"1:30:00 2G 3 gres.gpu:2 gpu urgent afterok:{awaited}\(unfulfilled\) gpu02", after.pop(f"{array}_{task}")
        )
    assert after == {job: shown for job, shown in before.items() if not job.startswith(f"{array}_")}
    assert "CPUs/Task=3" in lab.admin("scontrol", "show", "job", array)
    assert "ArrayTaskThrottle=2" in lab.admin("scontrol", "show", "job", array)
    assert "ArrayTaskThrottle=1" in lab.admin("scontrol", "show", "job", twin)


def test_a_colleagues_jobs_are_only_read(user, lab):
    colleague = lab.new_user()
    running, _ = submit(colleague, "theirs"), parked(colleague, "waiting")
    colleague.wait_state(running, "RUNNING")
    calls = user.count_calls()
    screen = user.tmux("slurmtui", "--user", colleague.name)
    text = screen.wait_for("theirs")
    assert "READ-ONLY" in text
    assert "c cancel" not in text
    for key in "cKheUsvrR":
        screen.keys("g")
        screen.wait_gone("only reads")
        screen.keys(key)
        screen.wait_for(f"These are {colleague.name}'s jobs, which slurmtui only reads.")
    screen.keys("i")
    screen.wait_for("Slurm's record")
    assert not calls.of("scancel") + calls.of("srun") + calls.of("sbatch")
    assert len(live(colleague)) == 2


@pytest.mark.releases
def test_a_part_of_a_heterogeneous_job_takes_the_others_with_it_and_says_so(user):
    spared = submit(user, "spared")
    job = user.sbatch("-Jparts", "-n1", ":", "-n1", user.write("trap.sh", TRAP))
    until((user.work / "ready.parts").exists)
    screen = user.tmux("slurmtui", job)
    screen.wait_for("2 RUNNING")
    screen.keys("Enter", "G", "K", "Enter")
    confirm(screen, "Signal 2 jobs?", f"Signalled 2 jobs: {job}+0, {job}+1.")
    until((user.work / "got.parts").exists)
    screen.keys("c")
    confirm(screen, "Cancel 2 jobs?", f"Cancelled 2 jobs: {job}+0, {job}+1.")
    until(lambda: live(user) == {str(spared)})
    assert (user.work / "got.parts").read_text() == "USR1\n"


def test_a_dashboard_opened_on_some_tasks_acts_on_those_alone(user):
    job = parked(user, "sweep", "-a", "1-9")
    screen = user.tmux("slurmtui", f"{job}_[4-5]", f"{job}_[5-6]")
    screen.wait_for("3 PENDING")
    screen.keys("h")
    confirm(screen, "Hold 3 tasks?", f"Held 3 tasks: {job}_[4-6].")
    screen.keys("Space", "c")
    confirm(screen, "Cancel 3 tasks?", f"Cancelled 3 tasks: {job}_[4-6].")
    assert live(user) == {f"{job}_{task}" for task in (1, 2, 3, 7, 8, 9)}
