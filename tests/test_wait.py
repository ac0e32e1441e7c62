"""`slurmtui wait` on real Slurm: what it says of jobs that end in each way."""

import os
import re
import shlex

import pytest

from tests.lab import until

GATE = "until test -e go; do sleep 0.2; done"


class Waiting:
    """A wait in the background, with both its outputs in one file as in a pipeline's log."""

    def __init__(self, user, *args, **options):
        self._log = user.write(f"wait-{os.urandom(4).hex()}.log", "")
        with self._log.open("a") as log:
            self.process = user.popen("slurmtui", "wait", *args, stdout=log, stderr=log, **options)

    @property
    def text(self):
        return self._log.read_text()

    def says(self, words):
        """Wait for the words, and check that it is still waiting."""
        until(lambda: words in self.text, message=lambda: f"no {words!r} in:\n{self.text}")
        assert self.process.poll() is None, self.text

    def ends(self, status):
        until(lambda: self.process.poll() is not None, 90, lambda: f"still waiting:\n{self.text}")
        assert self.process.returncode == status, self.text
        return self.text


def wait(user, *args, **options):
    return user.slurmtui("wait", *args, check=False, **options)


@pytest.mark.releases
def test_every_kind_of_job_is_judged_alike_from_the_queue_and_from_accounting(lab, user):
    good = user.sbatch("--wrap", "true")
    array = user.sbatch("-a", "0-2%1", "-J", "sweep", "--wrap", "test $SLURM_ARRAY_TASK_ID != 1")
    whole = user.sbatch("-a", "1-3", "--wrap", "true")
    het = user.sbatch("-n1", ":", "-n1", user.write("het.sh", "#!/bin/sh\ntrue\n"))
    killed = user.sbatch("-J", "try[/]\x1b[2J", "--wrap", "kill -9 $$")
    raising = user.sbatch("--wrap", "python -c '{}[\"lr\"]'")
    cancelled = user.sbatch("--wrap", "sleep 100")
    everything = Waiting(user, good, array, whole, het, killed, raising, cancelled)
    user.wait_state(cancelled, "RUNNING")
    user.run("scancel", cancelled)
    said = everything.ends(1)
    assert said.endswith("\n8 completed, 1 cancelled, 3 failed\n")
    assert f"{array}_1 sweep: FAILED: exit 1\n" in said
    assert f"{killed} try[/]\ufffd[2J: FAILED: killed by signal 9" in said
    assert f"{raising} wrap: FAILED: KeyError: 'lr' (exception)\n" in said
    assert re.search(rf"^{cancelled} wrap: CANCELLED: .*\(cancelled\)$", said, re.M)

    user.wait_ended(good, array, whole, het, killed, cancelled)
    raw_ids = dict(line.split("|") for line in lab.admin("sacct", "-nXP", "-j", array, "-o", "jobid,jobidraw").split())
    expected = {
        f"{good} {whole} {het}": (0, "6 completed"),
        f"{array}_[0,2] {het}+1 {raw_ids[f'{array}_0']}": (0, "3 completed"),
        f"{array}": (1, "2 completed, 1 failed"),
        f"{raw_ids[f'{array}_1']} {array}_1": (1, "1 failed"),
        f"{good} {killed} {cancelled}": (1, "1 completed, 1 cancelled, 1 failed"),
    }
    for forgotten in (False, True):
        if forgotten:
            lab.forget_ended()
        for ids, outcome in expected.items():
            done = wait(user, "-", input=ids)
            assert (done.returncode, done.stdout.splitlines()[-1]) == outcome, ids


@pytest.mark.releases
def test_tasks_cancelled_out_of_a_range_are_missed_by_no_wait(lab, user):
    typed = user.sbatch("-H", "-a", "0-5", "--wrap", "true")
    in_script = user.sbatch("-H", user.write("job.sh", "#!/bin/sh\n#SBATCH --array=0-3\n"))
    by_variable = user.sbatch("-H", "--wrap", "true", env={"SBATCH_ARRAY_INX": "0-3"})
    watching = Waiting(user, by_variable)
    watching.says("4 pending")
    user.run("scancel", f"{typed}_[4-5]", f"{in_script}_2", f"{by_variable}_1")
    user.run("scontrol", "release", f"{typed},{in_script},{by_variable}")
    afterwards, others = Waiting(user, typed, in_script), Waiting(user, f"{typed}_[0-3]")
    assert re.search(rf"^{by_variable}_1\b.*: CANCELLED: ", watching.ends(1), re.M)
    assert afterwards.ends(1).endswith("\n7 completed, 3 cancelled\n")
    others.ends(0)


@pytest.mark.releases
def test_an_array_whose_size_is_not_known_is_no_success_if_it_may_have_lost_tasks(lab, user):
    def by_variable(*options):
        return user.sbatch(*options, "--wrap", "true", env={"SBATCH_ARRAY_INX": "0-3"})

    def in_script(name):
        return user.sbatch("-H", user.write(name, "#!/bin/sh\n#SBATCH --array=0-1\n"))

    cut, gone, edited, whole = by_variable("-H"), in_script("gone.sh"), in_script("edited.sh"), by_variable()
    cut_at_once = user.sbatch("--wrap", GATE, env={"SBATCH_ARRAY_INX": "0-3%1"})
    user.run("scancel", f"{cut_at_once}_[2-3]")
    from_the_start, just_after = Waiting(user, whole), Waiting(user, cut_at_once)
    user.write("go", "")
    many = [user.sbatch("-H", "-a", "0", "--wrap", "true")]
    user.write("many.sh", "#!/bin/sh\n#SBATCH --array=0\n")
    many += [user.sbatch("-H", "many.sh") for _ in range(20)] + [last := in_script("last.sh")]
    user.run("scancel", f"{cut}_3", f"{gone}_1", f"{last}_1")
    user.run("scontrol", "release", ",".join(map(str, [cut, gone, edited, *many])))
    from_the_start.ends(0)
    assert f"{cut_at_once}: CANCELLED: some tasks were cancelled before they started" in just_after.ends(1)
    assert {job["name"] for job in user.json("list")} == {"wrap", "gone.sh", "edited.sh", "many.sh", "last.sh"}
    user.wait_ended(cut, gone, edited, *many)
    lab.forget_ended()
    (user.work / "gone.sh").unlink()
    user.write("edited.sh", "#!/bin/sh\n#SBATCH --array=0-1\necho more\n")
    unsure, ordinary, by_state = Waiting(user, cut, gone), Waiting(user, edited), Waiting(user, cut, "--state-only")
    assert f"{last}_1: CANCELLED" in Waiting(user, *many).ends(1)
    assert re.findall(r"(\d+): UNKNOWN: .* --array is not known", unsure.ends(3)) == [str(cut), str(gone)]
    ordinary.ends(0)
    by_state.ends(0)


@pytest.mark.releases
def test_it_waits_through_suspension_and_requeues(lab, user):
    job = user.sbatch("-a", "0-1", "--wrap", GATE)
    user.wait_state(job, "RUNNING")
    waiting = Waiting(user, job, "--interval", "0.2", "--fail-fast")
    waiting.says("2 running")
    lab.admin("scontrol", "suspend", f"{job}_0")
    waiting.says("1 suspended")
    lab.admin("scontrol", "resume", f"{job}_0")
    node = lab.admin("squeue", "-h", "-j", f"{job}_1", "-o", "%N").strip()
    lab.admin("scontrol", "update", f"nodename={node}", "state=down", "reason=fire")
    waiting.says("pending")
    until(lambda: "NODE_FAIL" in lab.admin("sacct", "-DnX", "-j", job, "-o", "state"))
    late = Waiting(user, job, "--fail-fast")
    late.says("pending")
    user.write("go", "")
    lab.admin("scontrol", "update", f"jobid={job}", "StartTime=now+5", check=False)
    assert waiting.ends(0).endswith("\n2 completed\n")
    late.ends(0)


@pytest.mark.releases
def test_it_does_not_hang_on_what_can_never_start(user):
    failed = user.sbatch("--wrap", "false")
    second = user.sbatch("-d", f"afterok:{failed}", "--wrap", "true")
    third = user.sbatch("-d", f"afterany:{second}", "-a", "0-3", "--wrap", "true")
    too_long = user.sbatch("-t", "9-0", "--wrap", "true")
    held = user.sbatch("-H", "--wrap", "true")
    either = user.sbatch("-d", f"afterok:{second}?afterok:{held}", "--wrap", "true")
    patient = Waiting(user, held, either)
    said = Waiting(user, second, third, too_long).ends(1)
    assert f"{second} wrap: PENDING: never starts: needs {failed}\n" in said
    assert f"{third}_[0-3] wrap: PENDING: never starts: needs {second}, which never starts\n" in said
    assert f"{too_long} wrap: PENDING: never starts: its time is over" in said
    patient.says("2 pending")
    user.run("scontrol", "release", held)
    patient.ends(0)


def test_jobs_are_chosen_by_name_account_and_owner(lab, user):
    colleague = lab.new_user()
    lab.admin("sacctmgr", "-iQ", "add", "account", f"lab{user.uid}")
    lab.admin("sacctmgr", "-iQ", "add", "user", user.name, f"account=lab{user.uid}")
    good = user.sbatch("-J", "fit-1", "-A", f"lab{user.uid}", "--wrap", "true")
    bad = user.sbatch("-J", "plot", "--wrap", "false")
    user.wait_ended(good, bad)
    unknown = [Waiting(colleague, good), Waiting(user, good, 999_999), Waiting(user, f"{good}_3")]
    for args, status in {
        "": 1,
        "--name ^fit": 0,
        "--name lo": 1,
        f"{good} {bad} --name ^fit": 0,
        f"{good} {bad} --account ^lab": 0,
        "--name fit --account root": 2,
        f"{good} --name plot": 2,
    }.items():
        assert wait(user, *args.split(), env={"USER": "nobody", "LOGNAME": "nobody"}).returncode == status, args
    assert wait(colleague, "--user", user.name, good).returncode == 0
    assert wait(colleague, "--user", user.name, "--name", "plot").returncode == 1
    assert "only reads" in wait(colleague, "--user", user.name, "--retry", "1", bad).stderr
    assert wait(colleague).returncode == 2
    from_inside = user.sbatch("-J", "fit-all", "--wrap", "slurmtui wait --name ^fit >&- 2>&-")
    user.wait_state(from_inside, "COMPLETED")
    for waiting, id_ in zip(unknown, (good, 999_999, f"{good}_3"), strict=True):
        assert f"Slurm knows no job {id_} of" in waiting.ends(2)


def test_many_ids_cost_one_call_a_poll_and_the_last_failure_is_seen(lab, user):
    array = user.sbatch("-p", "parked", "-a", "0-9999", "--wrap", "true")
    plain = user.run("sh", "-c", "for i in $(seq 30); do sbatch --parsable -p parked --wrap true; done").stdout.split()
    ids = user.write("ids", "\n".join([*(f"{array}_{index}" for index in range(10_000)), *plain]))
    calls = user.count_calls()
    with ids.open() as stdin:
        waiting = Waiting(user, "-", "--fail-fast", "--interval", "0.3", stdin=stdin)
    waiting.says("10,030 pending")
    calls.clear()
    until(lambda: len(calls) >= 5)
    assert len({tuple(call) for call in calls.all()}) == 1 and not calls.of("sacct")
    assert waiting.text.count("\n") == 1
    user.run("scancel", plain[-1])
    assert f"{plain[-1]} wrap: CANCELLED" in waiting.ends(1)


def test_a_terminal_gets_a_bar_and_no_way_of_leaving_early_passes_for_success(user):
    done, job = user.sbatch("--wrap", "true"), user.sbatch("--wrap", f"{GATE}; exit 3")
    terminal = user.pty("env", "--default-signal=INT", "slurmtui", "wait", done, job)
    terminal.wait_for("1 completed, 1 running")
    assert re.fullmatch(r"█{10}░{10} 1/2  \d:\d\d  1 completed, 1 running", terminal.text().strip())
    terminal.send("\x03")
    assert terminal.exit_status() == 130
    assert terminal.text().strip() in ("", "^C")

    late = wait(user, job, "--timeout", "3")
    assert (late.returncode, late.stdout) == (124, "") and "--timeout has passed: 1 running" in late.stderr
    calls = user.count_calls()
    assert wait(user, done, "--initial-delay", "1h", "--timeout", "0.5").returncode == 124
    assert not calls.of("squeue")
    ended = Waiting(user, job)
    ended.says("1 running")
    ended.process.terminate()
    ended.ends(143)

    unread = user.popen("slurmtui", "wait", job)
    unread.stdout.close()
    unread.stderr.close()
    user.write("go", "")
    assert unread.wait(60) == 1


def test_a_dry_run_prints_the_queries_that_a_wait_makes(user):
    array = user.sbatch("-a", "0-1", "--wrap", "true")
    user.wait_ended(array)
    calls = user.count_calls()
    printed = [shlex.split(line, comments=True) for line in wait(user, array, "--dry-run").stdout.splitlines()]
    assert calls.all() == [["sacct", "-V"]]
    assert wait(user, array).returncode == 0

    def without_token(words):
        return [re.sub(r"~\w+~", "", word) for word in words]

    queries = [without_token(words) for words in printed if words]
    assert [words[0] for words in queries] == ["squeue", "sacct"]
    assert all(query in map(without_token, calls.all()) for query in queries)
    assert wait(user, "-", "--dry-run", input=" ".join(map(str, range(1, 10_001)))).stdout.count("\nsacct ") == 20


@pytest.mark.parametrize(
    ("args", "status", "words"),
    [
        ("1 --interval 0", 2, "--interval: it must be between"),
        ("1 --timeout soon", 2, "--timeout: 'soon' is not a duration"),
        ("--name (", 2, "--name: '(' is not a regular expression"),
        ("1 --retry 1.5", 2, "--retry: '1.5' is not a whole number"),
        ("1 --nodes other", 2, "there is no --retry"),
        ("--demo -", 2, "no job id was given"),
        ("--demo 12;elsewhere", 2, "is on cluster elsewhere"),
        ("1", 3, "squeue is not on PATH"),
        ("--demo 4790", 1, "4790 pretrain: TIMEOUT: time limit (time-limit)"),
    ],
)
def test_mistakes_are_named_and_the_demo_needs_no_slurm(me, args, status, words):
    done = wait(me, *args.split())
    assert done.returncode == status and words in done.stdout + done.stderr
