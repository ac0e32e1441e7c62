"""Endings that only a launcher's ways explain, for launchers that need GPUs or containers, and reading pickles."""

import pickle
import random
import re
import sys

import pytest

from slurmtui.launchers.pickles import overrides, raised
from slurmtui.launchers.snakemake import Outputs, unmade_outputs_in
from slurmtui.launchers.verdict import (
    did_all_work,
    handled_by,
    is_manager,
    may_use,
    were_replaced,
    whole_launches,
)
from slurmtui.logs.launchers import BRIDGE_LOGS, BY_NAME
from slurmtui.model.job import Job
from slurmtui.store.records import task_key
from slurmtui.system.local_files import LOCAL

NCCL_NETWORK = "cpu01: Test NCCL failure common.cu:1005 'remote process exited or there was a network error / '"
NCCL_WRONG = "# Out of bounds values : 12 FAILED\n# Avg bus bandwidth    : 41.2\n#"
CLOUDAI = """#!/bin/bash
#SBATCH --job-name=cmd_20261103_091244
#SBATCH --output={run}/stdout.txt
#SBATCH --error={run}/stderr.txt
srun --output={run}/pre_test/nccl/stdout.txt --error={run}/pre_test/nccl/stderr.txt echo "{pre_test}"
SUCCESS_0=$(grep -q "Avg bus bandwidth" {run}/pre_test/nccl/stdout.txt && echo 1 || echo 0)
PRE_TEST_SUCCESS=$( [ $SUCCESS_0 -eq 1 ] && echo 1 || echo 0 )
if [ $PRE_TEST_SUCCESS -eq 1 ]; then
    {workload}
fi
"""
PASSED = "# Avg bus bandwidth    : 41.2"
STOPS_ITS_STEP = """#!/bin/bash
srun sh -c 'touch up.$SLURM_JOB_ID; exec sleep 100' &
until test -e up.$SLURM_JOB_ID; do sleep 0.1; done
scancel --signal=TERM $SLURM_JOB_ID.0
wait
"""


def cloudai_script(user, test, pre_test=PASSED, workload="true"):
    run = user.mkdir(f"results/nccl_2026-11-03_09-12-44/{test}")
    user.mkdir(run / "pre_test/nccl")
    return user.write(run / "cloudai_sbatch_script.sh", CLOUDAI.format(run=run, pre_test=pre_test, workload=workload))


def test_endings_that_slurm_takes_the_wrong_way(lab, user):
    def cloudai(*args, **options):
        return user.sbatch(cloudai_script(user, *args, **options))

    user.write("oom.py", "raise RuntimeError('CUDA out of memory. Tried to allocate 2.00 GiB')")
    jobs = {
        "passed": cloudai("Tests.1/0"),
        "skipped": cloudai("Tests.1/1", pre_test="# nThread 1 nGpus 1"),
        "skipped for the network": cloudai("Tests.2/0/3", pre_test=NCCL_NETWORK),
        "network": cloudai("Tests.3/0", workload=f'echo "{NCCL_NETWORK}"; exit 3'),
        "wrong": cloudai("Tests.4/0", workload=f'echo "{NCCL_WRONG}"; exit 1'),
        "ray": user.sbatch(user.write("ray.sub", STOPS_ITS_STEP)),
        "not ray": user.sbatch(user.write("other.sh", STOPS_ITS_STEP)),
        "two steps": user.sbatch("--wrap", "srun bash -c 'exit 127'; srun python oom.py; true"),
    }
    user.wait_ended(*jobs.values())
    skipped = "pre-test failed, so the workload was skipped"
    for forgotten in (False, True):
        if forgotten:
            lab.forget_ended()
        rows = {row["id"]: row for row in user.json("list")}
        found = {name: rows[str(job)] for name, job in jobs.items()}
        assert {name: row["cause"] for name, row in found.items() if row["flagged"] and name != "two steps"} == {
            "skipped": "exception",
            "skipped for the network": "network",
            "network": "network",
            "wrong": "exception",
        }
        assert found["skipped"]["why"] == skipped and found["skipped for the network"]["why"].startswith(skipped)
        assert found["wrong"]["why"].startswith("check failed")
        listing = user.slurmtui("list").stdout
        assert re.search(rf"✓ {jobs['passed']} +Tests.1/0 ", listing)
        assert re.search(rf"✗ {jobs['skipped for the network']} +Tests.2/0/3 ", listing)
        assert re.search(rf"✓ {jobs['ray']} +ray.sub .*cpu\d+\n", listing)
        assert re.search(rf"! {jobs['not ray']} .*signal 15", listing)
    why = user.json("why", jobs["two steps"])
    assert why["cause"] == "gpu-oom" and "step 0" not in why["summary"]
    assert user.slurmtui("wait", jobs["skipped"], check=False).returncode == 1


def test_cloudai_answers_for_its_cancels_and_not_for_its_failures(user):
    endless, failing = cloudai_script(user, "a/0", workload="sleep 100"), cloudai_script(user, "b/0", workload="exit 1")
    cloudai = user.write(
        "cloudai",
        "#!/usr/bin/env python\nimport os, sys\n"
        f"os.system('scancel $(sbatch --parsable {endless})')\n"
        f"if sys.argv[1] == 'fail': os.system('sbatch --wait {failing}')\n",
    )
    for word, status in (("pass", 0), ("fail", 1)):
        ids = user.slurmtui("launch", "--", cloudai, word).stdout
        waited = user.slurmtui("wait", "-", input=ids, check=False)
        assert waited.returncode == status and waited.stdout.endswith("1 handled by the launcher\n")


def test_nextflows_log_clears_a_failure_only_when_its_retry_ended_well(user):
    """The log is invented, in the form that Nextflow writes."""

    def ended(job, name, status):
        handler = f"jobId: {job}; id: 1; name: {name}; status: COMPLETED; exit: {status}; error: -; workDir: /w"
        return f"DEBUG n.processor.TaskPollingMonitor - Task completed > TaskHandler[{handler} started: 1; ]\n"

    def submitted(name, how="Submitted"):
        return f"INFO  nextflow.Session - [ab/cdef01] {how} process > {name}\n"

    def retried(name, status):
        return submitted(name, "Re-submitted") + ended(999999, name, status)

    sequels = {
        "good (1)": retried("good (1)", 137) + retried("good (1)", 0),
        "bad (1)": retried("bad (1)", 1),
        "running (1)": submitted("running (1)", "Re-submitted"),
        "twin (a)": submitted("twin (a)") + ended(999998, "twin (a)", 0),
        "empty (1)": retried("empty (1)", 0)
        + "Missing output file(s) `x` expected by process `empty (1)` -- Error is ignored\n",
    }
    jobs = {}
    for number, name in enumerate(sequels):
        task = user.mkdir(f"flow/work/ab/{number}")
        script = user.write(task / ".command.run", f"#!/bin/sh\n#SBATCH -o {task}/.command.log\nexit 1\n")
        jobs[name] = user.sbatch("-J", "nf-task", script, cwd=task)
    user.wait_ended(*jobs.values())
    log = "".join(submitted(name) + ended(jobs[name], name, 1) + sequel for name, sequel in sequels.items())
    user.write("flow/.nextflow.log", log)
    assert [row["id"] for row in user.json("list") if not row["flagged"]] == [str(jobs["good (1)"])]
    assert "Nextflow has dealt with it" in user.json("why", jobs["good (1)"])["advice"]


def test_a_worker_of_toil_is_not_rerun(user):
    job = user.sbatch("-J", "toil_job_3_align", "--wrap=exec _toil_worker align file:store kind-align/instance-1")
    user.wait_ended(job)
    refused = user.slurmtui("resubmit", job, "--yes", check=False)
    assert refused.returncode == 1 and "run the workflow again with `--restart`" in refused.stderr


def test_a_failed_launch_does_not_pass_when_it_cannot_be_saved(user):
    user.write("fails", "#!/bin/sh\nsbatch --wait --wrap true\nexit 1\n")
    line = "slurmtui launch -- ./fails | slurmtui wait -"
    done = user.run("sh", "-c", line, env={"XDG_STATE_HOME": "/usr/no-such-folder"}, check=False)
    assert done.returncode == 2 and "no job launch-" in done.stderr


def test_every_id_that_a_folder_gives_is_accepted_later(user):
    user.write(f"results/a/0/{BRIDGE_LOGS[1]}", "ValueError: no such recipe\nFailed to retrieve job ID.\n")
    record = 'job_id = 99999\nname = "old"\nstate = "TIMEOUT"\nend_time = "2020-01-01T00:00:00"\nnodes = ["n1"]\n'
    user.write("results/b/0/slurm-job.toml", record)
    old, launch = sorted(row["id"] for row in user.json("list", "results"))
    assert user.json("why", launch, cwd="/")["summary"] == "ValueError: no such recipe"
    assert user.json("why", old, cwd="/")["cause"] == "time-limit"
    assert "no such recipe" in user.slurmtui("logs", launch).stdout
    assert user.slurmtui("wait", launch, check=False).returncode == 1


def test_a_launch_has_one_pin_for_each_node_count(lab, user):
    scenario = user.write("scenario", "#!/bin/sh\nset -e\nfor n in 1 2 1 2; do sbatch -N $n --wrap true; done\n")
    lab.drain("cpu[01-02]", "busy")
    user.slurmtui("wait", "-", input=user.slurmtui("launch", "--pin", "bench", "--", scenario).stdout)
    lab.resume("cpu[01-02]")
    user.slurmtui("wait", "-", input=user.slurmtui("launch", "--pin", "bench", "--", scenario).stdout)
    pins = {pin["name"]: pin for pin in user.json("pins")}
    assert {name: pin["nodes"] for name, pin in pins.items()} == {"bench": ["cpu03"], "bench.N2": ["cpu03", "cpu04"]}
    assert all([run["nodes"] for run in pin["runs"]] == [pin["nodes"]] * 4 for pin in pins.values())
    refused = user.slurmtui("sbatch", "--pin", "bench", "-N2", "--wrap", "true", check=False)
    assert refused.returncode == 1 and "this job asks for 2" in refused.stderr
    assert user.json("pins", "--forget", "bench") == []


@pytest.mark.parametrize(
    ("command", "name", "expected"),
    [
        ("uv run snakemake -j4", "Snakemake", True),
        ("/opt/bin/python3.12 -m snakemake", "Snakemake", True),
        ("snakemake --immediate-submit", "Snakemake", False),
        ("python loop.py", "Snakemake", False),
        ("/bin/bash ./snakemake", "Snakemake", False),
        ("/usr/bin/env bash run.py", "Parsl", False),
        ("make all", "dask-jobqueue", False),
        ("nextflow run main.nf", "Nextflow", False),
        ("python app.py -m", "Hydra", False),
    ],
)
def test_only_a_managers_own_exit_status_counts(command, name, expected):
    assert is_manager(command.split(), BY_NAME[name]) == expected
    assert not may_use(command.split(), BY_NAME[name])


def test_a_library_gets_over_a_failure_by_its_own_count_or_by_a_sound_worker():
    toil, well = BY_NAME["Toil"], "Finished toil run successfully.\n"
    assert may_use(["python", "flow.py"], toil) and not is_manager(["python", "flow.py"], toil)
    reports = (well, f"Finished toil run with 2 failed jobs.\n{well}", "")
    assert [did_all_work(toil, report) for report in reports] == [True, False, None]

    def worker(number, state, end, start=1):
        return Job(number, number, 1, "dask-worker", state, start=start, end=end)

    expired, killed, unused = worker(1, "TIMEOUT", 10), worker(2, "OUT_OF_MEMORY", 10), worker(3, "CANCELLED", 20, None)
    assert were_replaced([expired, killed, unused], 1000) == []
    assert were_replaced([expired, killed, worker(4, "CANCELLED", 20)], 1000) == [expired]


def test_a_manager_answers_for_one_attempt_and_cloudai_for_no_one_elses_cancel():
    job = Job(7, 7, 100, "x", "CANCELLED", cancelled_by=0)
    assert handled_by(job, {task_key(job): "Toil"}, 1000) == "Toil"
    assert not handled_by(job._replace(submit=200), {task_key(job): "Toil"}, 1000)
    assert not handled_by(job, {task_key(job): "CloudAI"}, 1000)
    assert whole_launches({"1@5": 10, "2@5": 10, "3@6": 11, "4@1": 12, "4@9": 13}, {1, 3, 4}) == {11, 13}


def test_an_output_counts_only_when_it_is_newer_and_whole(tmp_path):
    made = (tmp_path / "a.txt").write_text("") or (tmp_path / "a.txt").stat().st_mtime

    def are_made(outputs, ended):
        return Outputs(LOCAL).are_made(outputs, str(tmp_path), int(ended))

    assert are_made({"a.txt"}, made - 2)
    assert not are_made({"a.txt"}, made) and not are_made({"a.txt", "b.txt"}, made - 2) and not are_made(set(), 0)
    (tmp_path / ".snakemake/incomplete").mkdir(parents=True)
    (tmp_path / ".snakemake/incomplete/YS50eHQ=").touch()
    assert not are_made({"a.txt"}, made - 2)


def test_a_failed_run_lacks_only_what_it_never_finished():
    def block(head, number):
        return f"{head} r{number}:\n    output: {number}.txt, b {number}.txt\n    jobid: {number}\n"

    stopped = block("rule", 1) + block("rule", 2) + block("Error in rule", 1) + "Finished jobid: 1 (Rule: r1)\n"
    assert unmade_outputs_in(stopped) == {"2.txt", "b 2.txt"}
    assert unmade_outputs_in(stopped + block("Error in rule", 3)) == {"3.txt", "b 3.txt"}


class Bomb(Exception):
    def __reduce__(self):
        return sys.exit, ("unpickled",)


@pytest.fixture
def result():
    from hydra.core.utils import JobReturn, JobStatus

    def pickled(value, words=("lr=1",), status=JobStatus.FAILED):
        return pickle.dumps(("success", JobReturn(list(words), None, None, "gene", None, status, value)), 5)

    return pickled


def test_an_exception_is_read_from_a_pickle_without_running_it(result):
    from hydra.core.utils import JobStatus

    assert raised(result(KeyError("gene"))).line == "KeyError: 'gene'"  # The pickle only refers to this text.
    assert raised(result(AssertionError())).line == "AssertionError"
    missing = FileNotFoundError(2, "No such file or directory", "a.csv")
    assert raised(result(missing)).line == f"FileNotFoundError: {missing}"
    assert raised(result(Bomb())).line == "exit: unpickled"
    assert raised(result(JobStatus.FAILED, status=JobStatus.COMPLETED)) is None
    for words in ([], ["a=1"], ["layers=[1,2]", "cfg", "~b", "name='é x'"]):
        assert overrides(result(None, words)) == words


@pytest.mark.parametrize("pickled_as", [lambda it: (type(it), (it.value,)), lambda it: (getattr, (type(it), it.name))])
def test_a_status_is_known_however_python_pickles_an_enum(result, monkeypatch, pickled_as):
    monkeypatch.setattr("hydra.core.utils.JobStatus.__reduce_ex__", lambda status, _: pickled_as(status))
    assert raised(result(ValueError("bad"))).line == "ValueError: bad"


def test_a_damaged_pickle_raises_nothing(result):
    whole, chance = result(ValueError("bad")), random.Random(1)
    assert all(raised(whole[:end]) is None for end in range(whole.index(b"JobStatus")))
    for _ in range(2000):
        damaged = bytearray(whole[: chance.randrange(len(whole) // 2, len(whole) + 1)])
        damaged[chance.randrange(len(damaged))] = chance.randrange(256)
        overrides(bytes(damaged))
        raised(bytes(damaged))
