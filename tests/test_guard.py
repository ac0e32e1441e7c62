"""`slurmtui guard`, the A key and `wait --heal`, on real Slurm."""

import re

import pytest

from tests.lab import until
from tests.test_wait import GATE, Waiting
from tests.test_wait_retry import NETWORK, lose, recorded, runs
from tests.webhook import Webhook

OUT_OF_MEMORY = "echo 'slurmstepd: error: Detected 1 oom-kill event(s) in StepId=1.batch.'; exit 1"
GPU_FAULT = "echo 'RuntimeError: CUDA error: uncorrectable ECC error encountered'; exit 1"
BUG = "python -c 'print(1 / 0)'; exit 1"


def script(user, name, failure, times=1):
    """It fails so many times, each once the file `go` is there, and notes what each run had."""
    text = f"""#!/bin/sh
own=runs.{name}$SLURM_ARRAY_TASK_ID
limit=$(squeue -hj $SLURM_JOB_ID -o %l | head -1)
echo "$SLURMD_NODENAME $SLURM_MEM_PER_NODE $limit $RATE" $(printenv CUDA_VISIBLE_DEVICES) >> $own
{GATE}
test $(wc -l < $own) -gt {times} || {{ {failure}; }}
"""
    return "-J", name, "--mem=100M", "-t", "5", user.write(f"{name}.sh", text)


def queued(user):
    """As root, since the strict site rations a user's calls."""
    return user.lab.admin("squeue", "-h", "-u", user.name, "-o", "%i %j %T").splitlines()


def all_over(user, timeout=60):
    """Twice, since the queue is empty for a moment between a job's end and what it starts."""
    logs = user.state_dir / "lab/guards"
    until(
        lambda: not queued(user) and not queued(user),
        timeout,
        lambda: "\n".join([*queued(user), *(path.read_text() for path in logs.glob("*.log"))]),
    )


def guard(user, *args, **options):
    done = user.slurmtui("guard", *args, **options)
    return int(re.search(r"with job (\d+)", done.stdout)[1]), done.stderr


def with_mail(lab):
    """Return the file that gets each mail's subject and address."""
    mail = lab.dir / "mail"
    (lab.dir / "mailer").write_text(f'#!/bin/sh\necho "$*" >> {mail}\n')
    (lab.dir / "mailer").chmod(0o755)
    lab.conf.write_text(lab.conf.read_text().replace("MailProg=/bin/true", f"MailProg={lab.dir}/mailer"))
    lab.restart("slurmctld")
    return mail


def listed(user):
    return {each["id"]: each for each in user.json("list")}


@pytest.mark.parametrize("strict", [False, pytest.param(True, marks=pytest.mark.releases)], ids=["plain", "strict"])
def test_five_failures_each_get_their_remedy_and_one_message(make_lab, strict):
    lab = make_lab(strict=strict)
    mail = with_mail(lab)
    user = lab.new_user()
    env = {"env": {"RATE": "0.3", "HF_TOKEN": "hf_aB3dE5fG7hI9jK1lM3nO5pQ7"}}
    with Webhook() as hook:
        hook.set_for(user)
        jobs = {
            "node": user.sbatch("--no-requeue", "--exclusive", *script(user, "node", "sleep 600"), **env),
            "gpu": user.sbatch("-p", "gpu", "--gres=gpu:1", *script(user, "gpu", GPU_FAULT), **env),
            "memory": recorded(user, "--no-requeue", *script(user, "memory", OUT_OF_MEMORY), "--lr", "0.1", **env),
            "time": user.sbatch(*script(user, "time", "sleep 600"), **env),
            "bug": user.sbatch(*script(user, "bug", "python -c \"raise KeyError('$HF_TOKEN')\"; exit 1"), **env),
        }
        after = user.sbatch("-d", f"afterok:{jobs['memory']}", "--wrap", "touch after")
        _, said = guard(user, *jobs.values(), "--mail", "ada@localhost", "--yes", **env)
        assert re.search(r"At most 3 reruns each, which can cost [\d,.]+ CPU hours and 72 GPU hours at most", said)
        assert re.search(r"one round costs up to [\d,.]+ CPU hours and [\d.]+ GPU hours", said)
        assert listed(user).keys() == {*map(str, jobs.values()), str(after)}
        assert user.slurmtui("list").stdout.count("guarded") == 5

        user.write("memory.sh", "#!/bin/sh\necho edited >> runs.memory\n")
        user.write("go", "")
        until(lambda: all((user.work / f"runs.{name}").exists() for name in jobs))
        lose(lab, runs(user, "node")[0].split()[0])
        lab.admin("scontrol", "update", f"jobid={jobs['time']}", "timelimit=1")
        all_over(user, timeout=150)

        had = {name: [run.split() for run in runs(user, name)] for name in jobs}
        assert {name: len(each) for name, each in had.items()} == {**dict.fromkeys(jobs, 2), "bug": 1}
        assert all(run[3] == "0.3" for each in had.values() for run in each)
        assert had["node"][0][0] != had["node"][1][0] and had["gpu"][0][0] != had["gpu"][1][0]
        assert {name: each[-1][1] for name, each in had.items()} == {**dict.fromkeys(jobs, "100"), "memory": "200"}
        assert {name: each[-1][2] for name, each in had.items()} == {**dict.fromkeys(jobs, "5:00"), "time": "2:00"}
        assert (user.work / "after").exists()

        remedies = {
            "node": ("node-failure", "rerun on other nodes"),
            "gpu": ("gpu-fault", "rerun on other nodes"),
            "memory": ("host-oom", "rerun with 200M of memory"),
            "time": ("time-limit", "rerun with 2m of time"),
            "bug": ("KeyError", "not rerun"),
        }
        mails = until(lambda: mail.read_text().count("completed") and mail.read_text())
        for name, (cause, remedy) in remedies.items():
            (message,) = hook.about(f"{jobs[name]} {name} failed")
            assert cause in message and remedy.lower() in message.lower()
            assert mails.count(f"{jobs[name]} {cause}, {remedy}") == 1
        assert "lr=0.1" in hook.about("memory failed")[0]
        assert [len(hook.about(f" {name} completed")) for name in jobs] == [1, 1, 1, 1, 0]
        assert all("slurmtui-guard: " in line and "ada@localhost" in line for line in mails.splitlines())
        stored = b"".join(path.read_bytes() for path in user.state_dir.rglob("*") if path.is_file())
        for secret in (env["env"]["HF_TOKEN"], hook.url):
            assert secret not in f"{mails} {hook.messages}" and secret.encode() not in stored
    assert [job["id"] for job in listed(user).values() if job["flagged"]] == [str(jobs["bug"])]
    assert "retried with 200M of memory" in user.slurmtui("list").stdout


def test_it_stops_where_it_must_and_counts_each_task_by_itself(user):
    user.write("go", "")
    hopeless = recorded(user, "-H", "--no-requeue", *script(user, "hopeless", NETWORK, 9))
    array = recorded(user, "-H", "-a", "0-2", "--no-requeue", *script(user, "task", NETWORK, "$SLURM_ARRAY_TASK_ID"))
    named = recorded(user, "-H", "-w", "cpu02", *script(user, "named", GPU_FAULT))
    pinned = int(
        user.slurmtui("sbatch", "--pin", "baseline", "--parsable", "-H", *script(user, "pinned", GPU_FAULT)).stdout
    )
    stuck = recorded(user, "-d", f"afterok:{named}", *script(user, "stuck", BUG))
    cancelled = recorded(user, "-H", *script(user, "cancelled", BUG))
    jobs = (hopeless, array, named, pinned, stuck, cancelled)
    with Webhook() as hook:
        hook.set_for(user)
        guard(user, *jobs, "--retry", "2")
        user.run("scancel", cancelled)
        user.run("scontrol", "release", ",".join(map(str, jobs[:4])))
        hook.wait_for(f"{stuck} stuck never starts")
        user.run("scancel", stuck)
        all_over(user)
        counts = {"hopeless": 3, "task0": 1, "task1": 2, "task2": 3, "named": 1, "pinned": 1}
        assert {name: len(runs(user, name)) for name in counts} == counts
        assert len(hook.about("Not rerun: it has had its 2 reruns")) == len(hook.about(" task completed")) == 1
        assert "\n".join(hook.messages).count("Not rerun: it is pinned to its nodes") == 2
        assert not hook.about(" cancelled")

    # The count holds in another process, which may allow more.
    assert "it has had its 2 reruns" in Waiting(user, hopeless, "--heal", "--retry", "2").ends(1)
    assert "it has had its 3 reruns" in Waiting(user, hopeless, "--heal").ends(1)
    assert len(runs(user, "hopeless")) == 4


def test_a_guard_two_dashboards_and_two_waits_make_one_rerun_and_one_message(user):
    job = recorded(user, "--no-requeue", *script(user, "job", OUT_OF_MEMORY))
    with Webhook() as hook:
        hook.set_for(user, "on_end = 'echo $SLURMTUI_JOB_ID >> ~/ended'")
        guard(user, job)
        screens = [user.tmux("slurmtui") for _ in range(2)]
        waits = [Waiting(user, job, "--heal", "--interval", "0.5"), Waiting(user, "--heal", "--interval", "0.5")]
        for screen, waiting in zip(screens, waits, strict=True):
            screen.wait_for("guarded")
            waiting.says("1 running")
        user.write("go", "")
        assert all(waiting.ends(0).endswith("\n1 completed\n") for waiting in waits)
        all_over(user)
        for screen in screens:
            screen.keys("C-r")
            screen.wait_for("COMPLETED")
            assert "slurmtui-guard" not in screen.text()
        assert [run.split()[1] for run in runs(user, "job")] == ["100", "200"]
        assert "It was rerun with 200M of memory" in hook.wait_for("job failed")
        assert len(hook.about("job failed")) == len(hook.about("job completed")) == 1
        ended = user.home / "ended"
        until(lambda: ended.exists() and len(set(ended.read_text().split())) == 2)
        assert len(ended.read_text().split()) == 2


def test_the_key_asks_and_turning_off_or_cancelling_leaves_nothing_queued(user):
    job = recorded(user, *script(user, "job", BUG))
    screen = user.tmux("slurmtui")
    screen.wait_for("RUNNING")

    def arm():
        screen.keys("A")
        screen.wait_for("144 CPU hours")
        assert len(queued(user)) == 1
        screen.keys("y")
        screen.wait_for("guarded")

    arm()
    screen.keys("A")
    screen.wait_for(f"Stop guarding {job}?")
    screen.keys("y")
    screen.wait_gone("guarded")
    until(lambda: len(queued(user)) == 1)
    guard(user, job)
    guard(user, job, "--resume")
    assert re.fullmatch(rf"{job}: guarded by job \d+ \(up to 20 reruns, resumes\)\n", user.slurmtui("guard").stdout)
    assert sum(line.split()[1] == "slurmtui-guard" for line in queued(user)) == 1
    user.slurmtui("guard", "--off", job)
    until(lambda: len(queued(user)) == 1)
    screen.keys("C-r")
    screen.wait_gone("guarded")

    arm()
    own = next(line.split()[0] for line in queued(user) if line.split()[1] == "slurmtui-guard")
    user.run("scontrol", "hold", own)  # So that it cannot end by waking.
    screen.keys("c")
    screen.wait_for("Cancel 1 job?")
    screen.keys("y")
    all_over(user)
    assert not any(each["flagged"] for each in listed(user).values())


def test_a_lost_guard_and_nodes_that_cannot_run_one_are_flagged(user):
    job = recorded(user, "-p", "parked", *script(user, "job", BUG))
    in_a_job = "grep -qz ^SLURM_JOB_ID= /proc/$PPID/environ"
    shim = user.shim("sbatch", f'{in_a_job} && echo "sbatch: error: not on this node" >&2 && exit 1; exec $REAL "$@"')
    guard(user, job)
    until(lambda: "guard lost" in user.slurmtui("list").stdout)
    assert [each["name"] for each in listed(user).values() if each["flagged"]] == ["slurmtui-guard-probe"]
    refused = user.slurmtui("guard", job, check=False)
    assert refused.returncode == 1 and "The last check that a compute node can run a guard failed" in refused.stderr

    shim.unlink()
    own, _ = guard(user, job, "--yes")
    until(lambda: len(queued(user)) == 2)
    assert list(listed(user)) == [str(job)] and user.slurmtui("guard").returncode == 0
    user.run("scancel", own)
    assert listed(user)[str(own)]["flagged"]
    listing = user.slurmtui("guard", check=False)
    assert listing.returncode == 1 and "GUARD LOST" in listing.stdout
    user.slurmtui("guard", "--off", job)
    assert list(listed(user)) == [str(job)]


@pytest.mark.releases
def test_it_asks_before_a_costly_guard_and_reruns_only_what_was_agreed(make_lab):
    lab = make_lab("PartitionName=whole Nodes=cpu[03-04] OverSubscribe=EXCLUSIVE", strict=True)
    mail = with_mail(lab)
    user = lab.new_user()
    job = user.sbatch("--no-requeue", *script(user, "job", NETWORK), env={"RATE": "0.3"})

    def refusal(*args):
        done = user.slurmtui("guard", job, *args, check=False)
        assert done.returncode == 1 and len(queued(user)) == 1, done.stderr
        return done.stderr

    assert "Its environment is unknown" in refusal()
    settings = user.write(user.config_dir / "settings.toml", 'guard_options = "-p whole"')
    assert "The least that a guard gets in whole is a whole node" in refusal("--retry", "0")
    settings.write_text('guard_options = "-p nowhere"')
    assert "Slurm takes no job for the guard" in refusal("--yes")
    settings.unlink()
    lab.admin("sacctmgr", "-iQ", "modify", "user", user.name, "set", "MaxSubmitJobs=3")
    assert "You may have 3 jobs queued, and have 1" in refusal("--retry", "0")
    lab.admin("sacctmgr", "-iQ", "modify", "user", user.name, "set", "MaxSubmitJobs=20")

    guessed = user.sbatch("--no-requeue", *script(user, "guessed", NETWORK), "two words")
    # The rerun must not inherit the guard's GPU, and the mail must go though the guard cannot be renamed.
    user.write(settings, 'guard_options = "-p gpu --gres=gpu:1"')
    user.shim("scontrol", '[[ $* == *JobName=* ]] && echo "Access/permission denied" >&2 && exit 1; exec $REAL "$@"')
    _, said = guard(user, job, guessed, "--yes", "--mail", "ada", env={"RATE": "0.5"})
    assert "RATE=0.5" in said and "--yes accepts no guess" in said and "in gpu is a GPU" in said
    user.write("go", "")
    all_over(user)
    assert [run.split()[3:] for run in runs(user, "job")] == [["0.3"], ["0.5"]]
    until(lambda: mail.exists() and f"{job} network, rerun as it was" in mail.read_text())
    assert len(runs(user, "guessed")) == 1 and "The arguments are a guess" in user.slurmtui("guard").stdout


def test_a_site_that_lets_no_job_be_edited_changes_neither_the_count_nor_the_messages(strict_user):
    user = strict_user
    job = user.sbatch(*script(user, "frozen", OUT_OF_MEMORY, 9))
    with Webhook() as hook:
        hook.set_for(user)
        guard(user, job, "--yes", "--retry", "2")
        user.write("go", "")
        all_over(user)
        assert [run.split()[1] for run in runs(user, "frozen")] == ["100", "200", "400"]
        assert len(hook.messages) == 3 and len(hook.about("It was rerun with")) == 2


def test_it_tells_of_an_admins_cancel_of_slurms_own_requeue_and_of_its_own_failure(lab, user):
    lost, cancelled = (recorded(user, "--exclusive", *script(user, name, BUG, 0)) for name in ("lost", "cancelled"))
    parked = recorded(user, "-p", "parked", *script(user, "parked", BUG))
    until(lambda: all((user.work / f"runs.{name}").exists() for name in ("lost", "cancelled")))
    with Webhook() as hook:
        hook.set_for(user)
        guard(user, lost, cancelled, parked)
        lab.admin("scancel", cancelled)
        assert "Not rerun" in hook.wait_for(f"{cancelled} cancelled failed: cancelled by")
        until(lambda: [line.split()[2] for line in queued(user) if "guard" in line] == ["PENDING"])

        user.shim("sbatch", 'echo "sbatch: error: AssocMaxSubmitJobLimit" >&2; exit 1')
        lose(lab, runs(user, "lost")[0].split()[0])
        user.wait_state(lost, "PENDING")
        user.write("go", "")
        lab.admin("scontrol", "update", f"jobid={lost}", "starttime=now+3")
        assert "AssocMaxSubmitJobLimit" in hook.wait_for(f"{parked} parked is no longer guarded")
        assert "It was rerun by Slurm itself" in hook.wait_for(f"{lost} lost failed: node failure")
        hook.wait_for(f"{lost} lost completed")
        until(lambda: "guard lost" in user.slurmtui("list").stdout)


@pytest.mark.releases
def test_it_tells_when_an_unguarded_failure_blocks_its_job_but_not_when_another_guard_mends_that(user):
    good, bad = recorded(user, "--wrap", "true", "-H"), recorded(user, *script(user, "bad", BUG))
    mended = recorded(user, "--no-requeue", *script(user, "mended", NETWORK))
    between = recorded(user, "-d", f"afterok:{good}:{bad}", "--wrap", "true")
    blocked = recorded(user, "-J", "blocked", "-d", f"afterany:{between}", "--wrap", "true")
    freed = recorded(user, "-J", "freed", "-d", f"afterok:{mended}", "--wrap", "true")
    with Webhook() as hook:
        hook.set_for(user)
        own, _ = guard(user, blocked)
        guard(user, freed)
        guard(user, mended)
        user.run("scontrol", "release", good)
        user.wait_ended(good)
        assert f"{own} slurmtui-guard PENDING" in queued(user)
        user.write("go", "")
        hook.wait_for(f"{blocked} blocked never starts: needs {between}")
        hook.wait_for(f"{freed} freed completed")
        assert len(hook.about("never starts")) == 1


def test_many_like_failures_are_shared_among_wakes_and_make_few_messages(user):
    user.write("go", "")
    jobs = [user.sbatch(*script(user, f"job{number}", NETWORK)) for number in range(23)]
    user.wait_ended(*jobs)
    with Webhook() as hook:
        hook.set_for(user)
        guard(user, *jobs, "--yes")
        all_over(user, timeout=120)
        assert [len(runs(user, f"job{number}")) for number in range(23)] == [2] * 23
        assert "(20 jobs in all)" in hook.messages[0]
        assert len(hook.about("failed")) == 2 and len(hook.messages) <= 6


def test_like_messages_that_are_held_back_do_not_wait_for_a_sleeping_guard(user):
    user.write("go", "")
    parked = recorded(user, "-p", "parked", "--wrap", "true")
    jobs = [recorded(user, *script(user, f"bug{number}", BUG)) for number in range(5)]
    user.wait_ended(*jobs)
    with Webhook() as hook:
        hook.set_for(user)
        guard(user, parked)
        for job in jobs:
            user.wait_ended(guard(user, job)[0])
        (sender,) = (line.split()[0] for line in queued(user) if "slurmtui-guard-sender PENDING" in line)
        assert len(hook.messages) == 3
        user.run("scontrol", "update", f"jobid={sender}", "starttime=now")
        assert f"{jobs[4]} bug4 failed" in hook.wait_for("(2 jobs in all)")


def test_it_works_without_accounting(make_lab):
    user = make_lab(accounting=False).new_user()
    array = recorded(user, "-a", "0-1", *script(user, "task", OUT_OF_MEMORY, "$SLURM_ARRAY_TASK_ID"))
    guard(user, array)
    user.write("go", "")
    all_over(user)
    assert [[run.split()[1] for run in runs(user, f"task{index}")] for index in (0, 1)] == [["100"], ["100", "200"]]
    assert f"{array}_[0-1] completed" in user.slurmtui("guard").stdout


def test_wait_fails_a_job_whose_script_hid_a_death_unless_told_to_judge_by_state(user):
    job = user.sbatch("--wrap", "python -c 'print(1 / 0)'; true")
    said = Waiting(user, job).ends(1)
    assert f"{job} wrap: COMPLETED: ZeroDivisionError" in said and said.endswith("\n1 failed\n")
    assert Waiting(user, job, "--state-only").ends(0).endswith("1 completed\n")


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("guard --off", "name the jobs"),
        ("guard 1 --off --resume", "--off takes no"),
        ("guard 1 --mail=-x", "is not a mail address"),
        ("guard 1 --retry 101", "from 0 to 100"),
        ("wait 1 --resume", "there is no --heal"),
        ("wait 1 --heal --nodes other", "takes no --nodes"),
    ],
)
def test_wrong_usage_is_named(me, words, said):
    done = me.slurmtui(*words.split(), check=False)
    assert done.returncode == 2 and said in done.stderr


def test_a_dashboard_says_what_a_late_guard_will_do_and_the_guard_adds_only_what_is_new(user):
    failures = {"memory": OUT_OF_MEMORY, "bug": BUG}
    jobs = [recorded(user, *script(user, name, failure)) for name, failure in failures.items()]
    jobs.append(recorded(user, "-w", "cpu02", *script(user, "pinned", GPU_FAULT)))
    jobs.append(recorded(user, *script(user, "whole", OUT_OF_MEMORY)[:-1], "--mem=16000M", "-w", "cpu04", "whole.sh"))
    freed, doomed = (user.sbatch("-d", f"afterok:{job}", "--wrap", "true") for job in jobs[:2])
    with Webhook() as hook:
        hook.set_for(user)
        own, _ = guard(user, *jobs)
        user.run("scontrol", "hold", own)
        screen = user.tmux("slurmtui")
        screen.wait_for("guarded")
        user.write("go", "")
        user.wait_ended(*jobs)
        until(lambda: user.lab.admin("squeue", "-hj", f"{freed},{doomed}", "-o", "%r").count("Never") == 2)
        screen.keys("C-r")
        until(lambda: all(hook.about(f"{name} failed") for name in ("memory", "bug", "pinned", "whole")))
        assert "Its guard will rerun it with 200M of memory" in hook.about("memory failed")[0]
        assert "Not rerun. Advice" in hook.about("bug failed")[0]
        assert "Not rerun: it is pinned" in hook.about("pinned failed")[0]
        assert not hook.about("never starts")
        hook.messages.clear()
        user.run("scontrol", "release", own)
        user.wait_ended(freed)
        screen.keys("C-r")
        hook.wait_for(f"{doomed} wrap never starts")
        user.run("scancel", doomed)
        all_over(user)
        assert "is all that it may have" in hook.wait_for("whole ended")
        assert hook.wait_for("memory completed") and len(hook.messages) == 3
        assert f"{freed} wrap" not in "".join(hook.messages)
