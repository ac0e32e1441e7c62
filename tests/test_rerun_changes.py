"""Reruns with changes, the logs that they must not overwrite, and what they must not store or show."""

import json
import os
from pathlib import Path

import pytest

from tests.lab import until
from tests.reruns import ROUTES, drain_queue, flagged, queued, record, refusal, rerun, script, seen

HAD = "$(squeue -hj $SLURM_JOB_ID -o '%P %l %m') $SLURM_CPUS_PER_TASK $SLURM_GPUS_ON_NODE $(srun -n1 echo step)"


@pytest.mark.releases
def test_time_memory_cpus_gpus_and_partition_change_and_srun_still_works(user):
    gpu = "#SBATCH -p gpu -c 1 --gres=gpu:a100:1"
    cases = {
        "time": ("#SBATCH --mem=100", "--time 9", "batch 9:00 100M"),
        "memory": ("#SBATCH --mem=100", "--mem 300M", "batch 5:00 300M"),
        "per_cpu": ("#SBATCH --mem-per-cpu=100", "--mem 300M", "batch 5:00 300M"),
        "per_gpu": (f"{gpu} --mem-per-gpu=100", "--mem 300M", "gpu 5:00 300M 1 1"),
        "cpus": ("#SBATCH --mem=100 -c 1", "--cpus 3", "batch 5:00 100M 3"),
        "gpus": (f"{gpu} --mem=100", "--gpus 2", "gpu 5:00 100M 1 2"),
        "partition": ("#SBATCH --mem=100 -w cpu01", "--partition gpu --nodes any", "gpu 5:00 100M"),
    }
    jobs = {
        (route, name): record(user, *options, "-t5", script(user, f"{route}-{name}", HAD, head))
        for route, options in ROUTES.items()
        for name, (head, _, _) in cases.items()
    }
    user.wait_ended(*jobs.values())
    assert "allows 48h00 at most" in refusal(user, jobs["requeue", "time"], "--time", "3-0", "--yes")
    assert "of memory a node at most" in refusal(user, jobs["requeue", "time"], "--mem", "1T", "--yes")
    assert "1 or more" in refusal(user, jobs["requeue", "time"], "--cpus", "0", status=2)

    for name, (_, change, _) in cases.items():
        sent = user.json("resubmit", *(jobs[route, name] for route in ROUTES), *change.split())
        assert sum(each["id"] == each["of"] for each in sent) == (name not in ("per_gpu", "cpus", "gpus"))
    had = {key: seen(user, "-".join(key), 2)[1].split() for key in jobs}
    assert had == {(route, name): [*cases[name][2].split(), "step"] for route, name in jobs}


def test_a_change_outlives_the_requeue_that_made_it(lab, user):
    job = record(user, "-t5", "--mem=100", script(user, "job.sh", HAD))
    user.wait_ended(job)
    rerun(user, job, "--time", "9", "--mem", "300M")
    seen(user, "job.sh", 2)
    user.wait_ended(job)
    lab.forget_ended()
    assert "failed the same way" in refusal(user, job)
    assert rerun(user, job, "--yes") != job
    assert seen(user, "job.sh", 3)[2].split() == ["batch", "9:00", "300M", "step"]


@pytest.mark.releases
def test_each_task_keeps_what_its_own_requeue_gave_it(lab, user):
    job = record(user, "-Js", "-a0-2", "-t5", "--mem=100", script(user, "job.sh", HAD))
    user.wait_ended(job)
    rerun(user, f"{job}_1", "--time", "9", "--mem", "300M")
    rerun(user, f"{job}_2", "--partition", "gpu", "--nodes", "any")
    for task in (1, 2):
        seen(user, f"s.{task}", 2)
    user.wait_ended(job)
    lab.forget_ended()
    plan = user.slurmtui("resubmit", job, "--dry-run").stdout
    assert all(option in plan for option in ("--time=0:09:00", "--mem=300M", "--partition=gpu"))
    rerun(user, job, "--yes")
    had = [" ".join(seen(user, f"s.{task}", runs)[-1].split()[:3]) for task, runs in enumerate((2, 3, 3))]
    assert had == ["batch 5:00 100M", "batch 9:00 300M", "gpu 5:00 100M"]


@pytest.mark.releases
def test_a_pin_that_raised_the_count_of_nodes_is_not_taken_for_an_edit(lab, user):
    cases = {
        "tasks": "-n12 --mem=100",
        "range": "-N1-2 --mem=100",
        "per_cpu": "-N1-2 --ntasks-per-node=2 --mem-per-cpu=100",
        "gpus": "-p gpu -N1-2 --gres=gpu:1 --mem=100",
        "per_gpu": "-p gpu -G8 --mem-per-gpu=100",
        "least": "-N2 --mincpus=4",
    }
    sizes = "$SLURM_JOB_NUM_NODES $SLURM_JOB_CPUS_PER_NODE $SLURM_MEM_PER_NODE/$SLURM_MEM_PER_CPU $SLURM_GPUS_ON_NODE"
    jobs = [record(user, *options.split(), script(user, name, sizes)) for name, options in cases.items()]
    user.wait_ended(*jobs)
    rerun(user, *jobs)
    for name in cases:
        seen(user, name, 2)
    user.wait_ended(*jobs)
    lab.forget_ended()
    rerun(user, *jobs, "--yes")
    for name in cases:
        first, _, third = seen(user, name, 3)
        assert (third, first[0]) == (first, "2"), name


@pytest.mark.releases
def test_an_edit_made_while_it_waited_is_named_and_the_user_chooses(user):
    cases = {
        "stated": ("--mem=100", "MinMemoryNode=300 TimeLimit=3", "batch 3:00 300M"),
        "default": ("-n1", "MinMemoryNode=300", "batch 5:00 300M"),
        "per_cpu": ("--mem-per-cpu=100", "MinMemoryNode=300", "batch 5:00 300M"),
        "moved": ("--mem=100", "Partition=gpu", "gpu 5:00 100M"),
        "unparked": ("--mem=100 -p parked", "Partition=batch", "batch 5:00 100M"),
        "halved": ("-N2 --mem=200", "MinMemoryNode=100", "batch 5:00 100M"),
        "cpus": ("--mem=100 -c1", "CPUsPerTask=3 NumCPUs=3 MinCPUsNode=3", "batch 5:00 100M 3"),
    }
    jobs = {
        name: edited_and_failed(user, edit, "-t5", *options.split(), script(user, name, HAD))
        for name, (options, edit, _) in cases.items()
    }
    answers = {
        "stated": ("It had 300M of memory, and it asks for 100M", "--mem 300M --time 3"),
        "default": ("it ran with 300M of memory in all, and it asks for 500M", "--mem 300M"),
        "per_cpu": ("it ran with 300M of memory in all, and it asks for 100M", "--mem 300M"),
        "moved": ("It ran in partition gpu", "--partition gpu"),
        "unparked": ("it ran in partition batch, and it asks for parked", "--partition batch"),
        "halved": ("It had 100M of memory, and it asks for 200M", "--mem 100M"),
        "cpus": ("it ran with 3 CPUs in all, and it asks for 1", "--cpus 3"),
    }
    for name, (said, answer) in answers.items():
        assert said in refusal(user, jobs[name]), name
        assert str(jobs[name]) in flagged(user, jobs[name])
        rerun(user, jobs[name], *answer.split())
    for name, (_, _, had) in cases.items():
        assert [line.split() for line in seen(user, name, 2)] == [[*had.split(), "step"]] * 2, name


@pytest.mark.releases
@pytest.mark.parametrize("array", [[], ["-a0"]], ids=["job", "array"])
def test_tasks_that_do_not_fill_their_nodes_keep_their_number(lab, user, array):
    cases = {
        "uneven": "-n3 --ntasks-per-node=2 --mem=100",
        "spread": "-n4 --tasks-per-node=2 -N3 --mem-per-cpu=100",
        "few": "-n2 --ntasks-per-node=4",
        "overcommitted": "-n20 -O -N2",
    }
    sizes = "$SLURM_NTASKS $(srun hostname | wc -l) $SLURM_JOB_NODELIST $SLURM_MEM_PER_NODE/$SLURM_MEM_PER_CPU"
    jobs = [record(user, *array, "-J", name, *how.split(), script(user, name, sizes)) for name, how in cases.items()]
    for runs in (2, 3, 4):  # A requeue, a new submission, and one of that.
        user.wait_ended(*jobs)
        if runs > 2:
            lab.forget_ended()
        jobs = [rerun(user, job, "--yes") for job in jobs]
        for name in cases:
            assert len(set(seen(user, name + ".0" * len(array), runs))) == 1, name


def test_a_least_number_of_cpus_goes_through_three_generations(user):
    job = record(user, "-Js", "--no-requeue", "-a0-1", "--mincpus=8", script(user, "job.sh", body="sleep 1"))
    for runs in (2, 3):
        user.wait_ended(job)
        until(lambda: user.run("sacct", "-nXj", job, "-o", "State").stdout.count("FAILED") == 2)  # noqa: B023
        job = rerun(user, job, "--yes")
        assert [len(set(seen(user, name, runs))) for name in ("s.0", "s.1")] == [1, 1]


def edited_and_failed(user, edit, *options):
    job = record(user, "-H", "--no-requeue", *options)
    user.run("scontrol", "update", f"JobId={job}", *edit.split())
    user.run("scontrol", "release", job)
    user.wait_ended(job)
    until(lambda: "FAILED" in user.run("sacct", "-nXj", job, "-o", "State").stdout)
    return job


@pytest.mark.releases
def test_an_edit_is_not_lost_in_a_change_of_something_else(user):
    job = edited_and_failed(user, "MinMemoryCPU=2000", "-t5", "--mem-per-cpu=300", script(user, "memory", HAD))
    assert "it ran with 2000M of memory in all, and it asks for 600M" in refusal(user, job, "--cpus", "2")
    job = edited_and_failed(user, "NumNodes=2-2 NumTasks=2", script(user, "nodes", "$SLURM_JOB_NUM_NODES"))
    assert "it ran on 2 nodes, and it asks for 1" in refusal(user, job, "--nodes", "any")
    rerun(user, job)
    assert seen(user, "nodes", 2) == ["2", "2"]
    job = edited_and_failed(user, "ArrayTaskThrottle=1", "-a0-2%3", script(user, "throttle"))
    assert "--array=0-2%1 " in user.slurmtui("resubmit", job, "--dry-run").stdout


@pytest.mark.parametrize("route", ROUTES)
def test_a_later_edit_of_the_script_beats_an_earlier_reruns_change(user, route):
    job = record(user, *ROUTES[route], script(user, "job.sh", HAD, "#SBATCH -t 5 --mem=100"))
    user.wait_ended(job)
    job = rerun(user, job, "--time", "9", "--mem", "200M")
    seen(user, "job.sh", 2)
    user.wait_ended(job)
    script(user, "job.sh", HAD, "#SBATCH -t 5 --mem=800")
    rerun(user, job, "--script", "current")
    assert seen(user, "job.sh", 3)[2].split() == ["batch", "9:00", "800M", "step"]


def test_edited_deleted_and_dos_scripts(user):
    names = ("current", "original", "deleted", "dos")
    jobs = {name: record(user, "--no-requeue", script(user, name, "old $1"), "x") for name in names}
    unrecorded = user.sbatch(script(user, "unrecorded", "old"))
    user.wait_ended(*jobs.values(), unrecorded)
    for name in ("current", "original", "unrecorded"):
        script(user, name, "new $1")
    (user.work / "deleted").unlink()
    user.write("dos", (user.work / "dos").read_bytes().replace(b"\n", b"\r\n"))

    assert "choose with --script" in refusal(user, jobs["current"], "--yes")
    assert "choose with --script" in refusal(user, unrecorded, "--yes")
    assert '+echo "new $1"' in user.slurmtui("resubmit", jobs["current"], "--dry-run").stdout
    assert "DOS line breaks" in refusal(user, jobs["dos"], "--script", "current")
    rerun(user, jobs["current"], "--script", "current")
    rerun(user, jobs["original"], jobs["dos"], unrecorded, "--script", "original")
    rerun(user, jobs["deleted"])
    assert [seen(user, name, 2)[1] for name in names] == ["new x", "old x", "old x", "old x"]
    assert seen(user, "unrecorded", 2) == ["old", "old"]


def test_the_pin_never_silently_overrides_an_edit(user):
    edits = {"count": "-N 2", "list": "-w cpu03", "exclusion": "-x cpu01", "partition": "-p gpu"}
    jobs = {name: record(user, script(user, name, head="#SBATCH -w cpu01" * (name == "list"))) for name in edits}
    user.wait_ended(*jobs.values())
    for name, edit in edits.items():
        script(user, name, head=f"#SBATCH {edit}".replace("cpu01", seen(user, name)[0]))
        assert "Choose any" in refusal(user, jobs[name], "--script", "current", "--yes")
    rerun(user, *jobs.values(), "--script", "current", "--nodes", "any")
    count, listed, excluded, partition = (seen(user, name, 2) for name in edits)
    assert (count[1][:4], listed[1], partition[1][:3]) == ("cpu[", "cpu03", "gpu")
    assert excluded[0] != excluded[1]


@pytest.mark.releases
def test_todays_shell_does_not_change_what_the_job_asks_for(user):
    job = user.sbatch("--no-requeue", script(user, "job.sh", HAD, "#SBATCH -t 5 --mem=100"))
    user.wait_ended(job)
    inside_a_job = {"SLURM_JOB_ID": "1", "SLURM_MEM_PER_CPU": "50", "SBATCH_ARRAY_INX": "1-9", "SBATCH_WAIT": "1"}
    rerun(user, job, "--yes", env=inside_a_job | {"SBATCH_PARTITION": "parked", "SBATCH_TIMELIMIT": "1"})
    assert [line.split() for line in seen(user, "job.sh", 2)] == [["batch", "5:00", "100M", "step"]] * 2


def test_a_variable_that_is_set_for_the_rerun_gets_past_export(user):
    exports = {"all": "ALL,RATE=1", "some": "RATE=1,SLURM_CONF", "other": "SLURM_CONF"}
    jobs = [record(user, f"--export={value}", script(user, name, "$RATE")) for name, value in exports.items()]
    user.wait_ended(*jobs)
    rerun(user, *jobs, "--env", "RATE=2")
    assert [seen(user, name, 2)[1] for name in exports] == ["2", "2", "2"]


@pytest.mark.releases
def test_no_log_is_overwritten(lab, user):
    logs = {
        "default": "",
        "fixed": "-o NAME.log",
        "separate": "-o NAME.out -e NAME.err",
        "separate_by_id": "-o NAME-%j.out -e NAME-%j.err",
        "both_in_one": "-o NAME.log -e NAME.log",
        "step": "",
    }
    jobs = {}
    for route, options in ROUTES.items():
        for kind, names in logs.items():
            name = f"{route}-{kind}"
            body = f'run="{name} $(wc -l < seen.$me)"; echo "out $run"; echo "err $run" >&2'
            body += f'\nsrun -o {name}.step echo "step $run"' * (kind == "step")
            jobs[name] = user.sbatch(*options, *names.replace("NAME", name).split(), script(user, name, body=body))
    user.wait_ended(*jobs.values())
    later = {int(each["of"]): each["id"] for each in user.json("resubmit", *jobs.values(), "--yes")}
    drain_queue(user)
    user.wait_ended(*later.values())
    lab.forget_ended()

    written = "".join(path.read_text() for path in user.work.iterdir())
    for name, job in jobs.items():
        for stream in ("out", "err", "step") if name.endswith("step") else ("out", "err"):
            assert f"{stream} {name} 1\n" in written
            assert f"{stream} {name} 2\n" in written
        assert user.slurmtui("logs", later[job]).stdout.split("\n")[:-1] == [f"out {name} 2", f"err {name} 2"]
        if name.startswith("submit"):
            assert user.slurmtui("logs", job).stdout.split("\n")[:-1] == [f"out {name} 1", f"err {name} 1"]
    paths = user.slurmtui("logs", jobs["submit-step"], "--paths").stdout.split()
    assert "step submit-step 1\n" in [Path(path).read_text() for path in paths]


def test_a_requeue_that_would_erase_its_log_is_taken_back(user):
    hidden = {"SBATCH_OUTPUT": "one.log", "SBATCH_ERROR": "one.log"}
    job = user.sbatch(script(user, "job.sh", body="echo first"), env=hidden)
    user.wait_ended(job)
    assert "would erase the old log" in refusal(user, job)
    assert (queued(user), flagged(user)) == ([], {str(job)})
    user.wait_ended(rerun(user, job, "--yes"))
    assert (user.work / "one.log").read_text() == "first\n"


def test_secrets_are_neither_stored_nor_shown(user):
    secrets = {"HF_TOKEN": "by-name-4812", "DATABASE": "postgres://ada:by-value-4812@db/runs"}
    job = script(user, "job.sh", "$HF_TOKEN $DATABASE $PASSWORD $1")
    export = "--export=ALL,PASSWORD=in export-4812"
    recorded = record(user, "--no-requeue", export, job, secrets["HF_TOKEN"], env=secrets)
    wrapped = record(user, "--no-requeue", "--wrap", f"echo {secrets['HF_TOKEN']} >> seen.wrap; false", env=secrets)
    plain = user.sbatch("--no-requeue", "-Jplain", "--export=ALL,PASSWORD=plain-4812", job, env=secrets)
    user.wait_ended(recorded, wrapped, plain)

    said = refusal(user, recorded)
    assert all(name in said for name in ("HF_TOKEN", "PASSWORD", "was not stored"))
    today = secrets | {"PASSWORD": "in export-4812"}
    shown = [
        user.slurmtui("resubmit", recorded, wrapped, plain, "--dry-run", env=each, check=False).stdout
        for each in ({}, today)
    ]
    sent = [
        user.slurmtui("resubmit", recorded, wrapped, env=today),
        user.slurmtui("resubmit", plain, "-y", env=secrets),
    ]
    for name in ("job.sh", "wrap", "plain"):
        first, second = seen(user, name, 2)
        assert first == second
    stored = [os.fsdecode(path.read_bytes()) for path in user.state_dir.rglob("*") if path.is_file()]
    assert any("HF_TOKEN" in text for text in stored)
    assert [text for text in (said, *shown, *(done.stderr for done in sent), *stored) if "-4812" in text] == []


def test_hostile_text_stays_text(user):
    text = "-x $(touch pwned) `touch pwned`;\nrelease 1 \x1b[2J'\""
    folder = user.mkdir("a b;$(touch pwned)")
    user.write(folder / "-job.sh", '#!/bin/bash\nprintf "%s\\0" "$SLURM_JOB_NAME" "$@" >> $1; false\n')
    options = (f"--job-name={text}", f"--comment={text}", "--output=-$(touch pwned) x.log", "--", "-job.sh")
    jobs = [record(user, *more, *options, route, text, "--hold", cwd=folder) for route, more in ROUTES.items()]
    user.wait_ended(*jobs)

    assert "\x1b" not in user.slurmtui("resubmit", *jobs, "--dry-run").stdout
    later = [each["id"] for each in user.json("resubmit", *jobs, "--yes")]
    assert "\n".join(queued(user, "%k", later[1])) == text
    drain_queue(user)
    for route, job in zip(ROUTES, later, strict=True):
        assert (folder / route).read_text().split("\0")[:-1] == [text, route, text, "--hold"] * 2
        assert user.run("squeue", "-ht", "all", "-j", job, "-o", "%k").stdout == f"{text}\n"
    assert not list(user.home.rglob("pwned"))


PROPOSE = """
import json, sys
from contextlib import ExitStack
from slurmtui.cli.arguments import open_session
from slurmtui.cli.reading import read_named
from slurmtui.rerun.request.gather import gather
from slurmtui.rerun.plan.proposal import propose
with ExitStack() as stack:
    session = open_session(stack)
    rows = read_named(session, sys.argv[1:])
    proposed = [propose(gather(session, row.jobs)) for row in rows]
print(json.dumps([[each.time and each.time // 60, each.memory and each.memory >> 20] for each in proposed]))
"""


def test_what_ran_out_asks_first_and_more_is_proposed_within_the_limits(make_lab):
    lab = make_lab("PartitionName=small Nodes=cpu[01-04] MaxTime=1 MaxMemPerNode=300")
    user = lab.new_user()
    lab.admin("sacctmgr", "-iQ", "add", "qos", "tight", "MaxWall=1", "MaxTRESPerJob=mem=250")
    lab.admin("sacctmgr", "-iQ", "modify", "user", user.name, "set", "qos+=tight")
    slow = script(user, "slow.sh", body="sleep 600")
    greedy = script(user, "greedy.sh", body="echo 'slurmstepd: error: Detected 1 oom-kill event(s) in StepId=1.batch.'")
    places = ([], ["-p", "small"], ["--qos", "tight"])
    late = [record(user, f"-Jlate{at}", "-t1", "--mem=200", *place, slow) for at, place in enumerate(places)]
    starved = [record(user, f"-Jfull{at}", "-t1", "--mem=200", *place, greedy) for at, place in enumerate(places)]
    link = record(user, "-t1", slow)
    next_link = record(user, "-H", "-d", f"afterany:{link}", slow)
    for job in (*late, link):
        user.wait_state(job, "RUNNING")
        lab.admin("scontrol", "update", f"JobId={job}", "EndTime=now+2")
    user.wait_ended(*late, *starved, link)

    assert "and would again" in refusal(user, late[0])
    assert "200M of memory, and would again" in refusal(user, starved[0])
    assert f"continued as {next_link}" in refusal(user, link, "--time", "5")
    proposed = json.loads(user.run("python", "-c", PROPOSE, *late, *starved).stdout)
    assert proposed == [[2, None], [None, None], [None, None], [None, 400], [None, 300], [None, 250]]


def test_a_parameter_is_set_in_many_jobs_and_a_running_job_is_copied(user):
    in_script = user.write("own.sh", "#!/bin/bash\n/bin/echo --bs 48 >> sizes.script\nfalse\n")
    jobs = [
        record(user, "-Jargument", script(user, "argument.sh", body='echo "$@" >> sizes.argument'), "--bs", "64"),
        record(
            user,
            "-Jvariable",
            script(user, "variable.sh", body="/bin/echo --bs $BS >> sizes.variable"),
            env={"BS": "8"},
        ),
        record(user, "-Jscript", in_script),
        record(user, "--wrap", "/bin/echo --bs 2 >> sizes.wrap; false"),
    ]
    running = record(user, "-Jlive", "-o", "live.log", script(user, "live.sh", "$*", body="echo $*; sleep 600"), "lr=1")
    user.wait_ended(*jobs)
    assert "no parameter depth" in refusal(user, *jobs, "--set", "depth=2")
    rerun(user, *jobs, "--set", "bs/=2")
    copies = [rerun(user, running, "--copy", "--set", f"lr={rate}") for rate in (2, 3)]
    assert sorted(seen(user, "live", 3)) == ["lr=1", "lr=2", "lr=3"]
    until(lambda: sorted(queued(user)) == sorted(map(str, (running, *copies))))
    sizes = {file.suffix[1:]: file.read_text().split()[1::2] for file in user.work.glob("sizes.*")}
    assert sizes == {"argument": ["64", "32"], "variable": ["8", "4"], "script": ["48", "24"], "wrap": ["2", "1"]}
    assert (user.work / "live.log").read_text() == "lr=1\n"
