"""The verdict on real launchers' jobs: Snakemake, Hydra, dask-jobqueue, Parsl, ReFrame and batchtools.

Every server listens on 127.0.0.1, and Parsl's usage tracking is off. The others send nothing.
"""

import re

from tests.lab import until

SNAKEMAKE = (
    *("snakemake", "--executor", "slurm", "--jobs", "4", "--slurm-init-seconds-before-status-checks", "1"),
    *("--seconds-between-status-checks", "1", "--default-resources", "slurm_partition=batch", "slurm_account=root"),
    *("runtime=5", "mem_mb=1000"),
)
FLAKY = """
rule all:
    input: "out/a.txt"
rule count:
    output: temp("out/{sample}.txt")
    shell: "test -e tried || {{ touch tried; exit 3; }}; touch {output}"
"""
BROKEN = """
rule all:
    input: "a.key", "silent.txt"
rule lookup:
    output: "{sample}.key"
    run:
        {}["gene"] if not os.path.exists("key-fixed") else shell("touch {output}")
rule silent:
    output: "silent.txt"
    shell: "touch {output}; test -e silent-fixed"
"""
HYDRA = """
import hydra

@hydra.main(version_base=None)
def main(cfg):
    if (cfg.lr, cfg.bs) == (3, 8):
        raise KeyError("lr")
    if (cfg.lr, cfg.bs) == (1, 512):
        raise RuntimeError("CUDA out of memory. Tried to allocate 2.00 GiB")
    return {"status": "FAILED"}

main()
"""
DASK = """
import os, sys
from dask_jobqueue import SLURMCluster
from distributed import Client

local = {"host": "127.0.0.1", "dashboard": False, "dashboard_address": "127.0.0.1:0"}
worker = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
with SLURMCluster(
    cores=1, memory="1GB", nanny=False, scheduler_options=local, worker_extra_args=worker, job_name=sys.argv[1]
) as cluster, Client(cluster) as client:
    cluster.scale(1)
    assert client.submit(abs, -1).result() == 1
    if sys.argv[1] == "mixed":
        os.system("sbatch --wait -J own --wrap 'exit 7'")
"""
PARSL = """
import parsl
from parsl.executors import HighThroughputExecutor
from parsl.providers import SlurmProvider

@parsl.bash_app
def work():
    return "test -e first || { echo $SLURM_JOB_ID > first; sleep 1000; }"

executor = HighThroughputExecutor(
    label="pool", address="127.0.0.1", max_workers_per_node=1, heartbeat_period=1, heartbeat_threshold=8,
    provider=SlurmProvider(exclusive=False, init_blocks=1, max_blocks=1, walltime="00:05:00", cmd_timeout=60),
)
SlurmProvider.status_polling_interval = 1
with parsl.load(parsl.Config(executors=[executor], retries=2, strategy_period=1, usage_tracking=0)):
    work().result()
"""
REFRAME = """
import reframe as rfm
import reframe.utility.sanity as sn

@rfm.simple_test
class stream(rfm.RunOnlyRegressionTest):
    valid_systems = valid_prog_environs = ["*"]
    executable = "echo 'Triad: 10'"
    reference = {"*": {"triad": (100, -0.1, None, "MB/s")}}

    @sanity_function
    def ran(self):
        return sn.assert_found("Triad", self.stdout)

    @performance_function("MB/s")
    def triad(self):
        return sn.extractsingle(r"Triad: (\\S+)", self.stdout, 1, float)
"""
REFRAME_SITE = """
partition = {"name": "batch", "scheduler": "slurm", "launcher": "local", "environs": ["builtin"]}
site_configuration = {"systems": [{"name": "lab", "hostnames": [".*"], "partitions": [partition]}]}
"""
BATCHTOOLS = """
library(batchtools)
registry <- makeRegistry("registry")
registry$cluster.functions <- makeClusterFunctionsSlurm("slurm-simple", scheduler.latency = 0, fs.latency = 0)
batchMap(function(x) if (x == 2) stop("no such gene") else x, 1:2)
submitJobs(resources = list(walltime = 300, memory = 500, ncpus = 1))
"""
LONG = 240


def launch_and_wait(user, *command, **options):
    """Return the wait, and the ids that it was given."""
    ids = user.slurmtui("launch", "--", *command, timeout=LONG, **options).stdout
    return user.slurmtui("wait", "-", input=ids, check=False), re.findall("[0-9]+", ids)


def flagged(user, *words):
    return {row["id"]: row for row in user.json("list", *words) if row["flagged"]}


def refusal(user, job):
    done = user.slurmtui("resubmit", job, "--any-state", "--yes", check=False)
    assert (done.returncode, done.stdout) == (1, ""), done.stderr
    return done.stderr


def keep_the_lab_in_snakemakes_jobs(user):
    """They drop SLURM_CONF before they call srun."""
    user.shim("srun", f'export SLURM_CONF={user.lab.conf}; exec $REAL "$@"')


def test_reframe_fails_a_slow_result_whose_job_completed(user):
    user.write("stream.py", REFRAME)
    user.write("site.py", REFRAME_SITE)
    waited, (job,) = launch_and_wait(user, "reframe", "-C", "site.py", "-c", "stream.py", "-r")
    assert user.states(job) == {job: "COMPLETED"}
    assert waited.returncode == 1
    assert re.search(r"^launch-\d+ reframe.*failed to meet reference.*triad=10", waited.stdout, re.M)
    ((launch, row),) = flagged(user).items()
    assert "failed to meet reference" in row["why"] and user.json("why", launch)["summary"] == row["why"]
    assert user.slurmtui("wait", "--state-only", job).stdout == "1 completed\n"


def test_a_retry_by_snakemake_is_a_success(user):
    keep_the_lab_in_snakemakes_jobs(user)
    user.write("Snakefile", FLAKY)
    waited, (first, second) = launch_and_wait(user, *SNAKEMAKE, "--retries", "1")
    assert user.states(first) | user.states(second) == {first: "FAILED", second: "COMPLETED"}
    assert (waited.returncode, waited.stdout) == (0, "1 completed, 1 handled by the launcher\n")
    assert not flagged(user)
    assert user.slurmtui("wait", "--state-only", first, second, check=False).returncode == 1
    assert user.slurmtui("wait", first, check=False).returncode == 1  # Not all of the launch.
    screen = user.tmux("slurmtui")
    screen.wait_for("✓ ×2")

    # Without the record of the launch, Snakemake's own log shows it, though the output was only temporary.
    elsewhere = {"XDG_STATE_HOME": str(user.mkdir("other-state"))}
    why = user.json("why", first, env=elsewhere)
    assert (why["flagged"], why["parameters"]) == (False, {"sample": "a"})
    assert why["advice"] == "Nothing needs doing: Snakemake has dealt with it."


def test_snakemakes_flags_name_the_rule_and_go_once_the_output_is_made(lab, user):
    keep_the_lab_in_snakemakes_jobs(user)
    user.write("Snakefile", BROKEN)
    waited, ids = launch_and_wait(user, *SNAKEMAKE, "--keep-going", "--keep-incomplete")
    assert waited.returncode == 1
    listing = user.slurmtui("list").stdout
    rows = {(name, why): job for job, name, why in re.findall(r"✗ (\d+) +(.*?) +FAILED +\S+ +(.*)", listing)}
    assert rows.keys() == {("lookup sample=a", "KeyError: 'gene'"), ("silent", "rule silent failed")}
    lookup, silent = (rows[key] for key in sorted(rows))
    (launch,) = flagged(user).keys() - ids
    assert list(flagged(user, "--filter", "name:lookup")) == [lookup]

    lab.forget_ended()
    screen = user.tmux("slurmtui")
    screen.wait_for("3 to triage")
    user.write("key-fixed", "")
    user.run("snakemake", "--cores", "1", "--rerun-incomplete", "a.key")
    assert flagged(user).keys() == {silent, launch}
    user.write("silent-fixed", "")
    user.run("snakemake", "--cores", "1", "--rerun-incomplete", "--forcerun", "silent")
    screen.wait_for("0 to triage")
    (user.work / "a.key").unlink()
    assert not flagged(user)


def test_hydras_caught_exceptions_are_flagged_with_their_overrides(lab, user):
    user.write("app.py", HYDRA)
    sweep = ("python", "app.py", "-m", "hydra/launcher=submitit_slurm", "+lr=1,2,3", "+bs=8,512", "+api_key=hush1234")
    user.run(*sweep, check=False, timeout=LONG)
    (array,) = (row["id"] for row in user.json("list"))
    user.wait_ended(array)
    assert set(user.states(array).values()) == {"COMPLETED"}
    found = [(row["parameters"], row["cause"], row["why"]) for row in flagged(user, array, "--tasks").values()]
    assert found == [
        ({"lr": "1", "bs": "512"}, "gpu-oom", "GPU out of memory"),
        ({"lr": "3", "bs": "8"}, "exception", "KeyError: 'lr'"),
    ]
    assert re.search(r"✓ \d+_0 +app lr=1 bs=8 ", user.slurmtui("list", array, "--tasks").stdout)
    waited = user.slurmtui("wait", array, check=False)
    assert waited.returncode == 1 and waited.stdout.endswith("4 completed, 2 failed\n")
    assert "```text\nKeyError: 'lr'\n```" in user.slurmtui("why", array, "--report").stdout

    # A task that has no result yet is known from what was submitted.
    next(user.work.glob(f"multirun/*/*/.submitit/{array}_2/*result.pkl")).unlink()
    assert user.json("why", f"{array}_2")["parameters"] == {"lr": "2", "bs": "8"}


def test_dask_cancels_its_own_workers_and_vouches_for_no_other_job(user):
    user.write("driver.py", DASK)
    waited, (worker,) = launch_and_wait(user, "python", "driver.py", "dask-worker")
    assert (waited.returncode, waited.stdout) == (0, "1 handled by the launcher\n")
    assert user.states(worker) == {worker: "CANCELLED"}

    waited, (_, own) = launch_and_wait(user, "python", "driver.py", "mixed")
    assert waited.returncode == 1 and waited.stdout.endswith("1 failed, 1 handled by the launcher\n")
    assert list(flagged(user)) == [own]

    waited, _ = launch_and_wait(user, user.write("loop", "#!/bin/sh\nfor n in a; do python driver.py $n; done; true\n"))
    assert waited.returncode == 1 and waited.stdout.endswith("1 cancelled\n")

    user.run("python", "driver.py", "unrecorded")
    (unrecorded,) = user.json("list", "--filter", "name:unrecorded")
    for job in (worker, unrecorded["id"]):
        user.wait_ended(job)
        assert "a dask worker is of no use without the program that started it" in refusal(user, job)


def test_a_parsl_block_that_is_lost_and_replaced_is_a_success(lab, user):
    user.write("driver.py", PARSL)
    launch = user.popen("slurmtui", "launch", "--", "python", "driver.py")
    first = until(lambda: (user.work / "first").exists() and (user.work / "first").read_text().strip(), LONG)
    lab.admin("scontrol", "update", f"jobid={first}", "endtime=now+1")
    ids, errors = launch.communicate(timeout=LONG)
    assert user.states(first) == {first: "TIMEOUT"}, errors
    waited = user.slurmtui("wait", "-", input=ids)
    assert re.fullmatch(r"(\d completed, )?\d handled by the launcher\n", waited.stdout) and ids.count("\n") > 1
    assert not flagged(user)
    assert re.search(rf"{first} +parsl.pool.block-0 ", user.slurmtui("list").stdout)
    assert "a Parsl block is of no use" in refusal(user, first)
    assert user.json("usage")["lost"] == []


def test_a_program_that_swallows_the_death_of_its_worker_does_not_vouch_for_it(lab, user):
    dies = "client.submit(os._exit, 3); os.system('while squeue -h --me | grep -q .; do sleep 0.2; done')"
    user.write("dies.py", DASK.replace('if sys.argv[1] == "mixed":', f"{dies}\n    if False:"))
    user.write("driver.py", PARSL.replace("retries=2", "retries=0").replace("work().result()", "work().exception()"))
    launch = user.popen("slurmtui", "launch", "--", "python", "driver.py")
    first = until(lambda: (user.work / "first").exists() and (user.work / "first").read_text().strip(), LONG)
    lab.admin("scontrol", "update", f"jobid={first}", "endtime=now+1")
    assert user.slurmtui("wait", "-", input=launch.communicate(timeout=LONG)[0], check=False).returncode == 1
    waited, (worker,) = launch_and_wait(user, "python", "dies.py", "dask-worker")
    assert waited.returncode == 1 and set(flagged(user)) == {first, worker}


def test_an_exception_that_batchtools_caught_is_flagged(user):
    waited, (passed, failed) = launch_and_wait(user, "Rscript", user.write("map.R", BATCHTOOLS))
    assert user.states(passed) | user.states(failed) == {passed: "COMPLETED", failed: "COMPLETED"}
    assert waited.returncode == 1
    assert {job: row["why"] for job, row in flagged(user).items()} == {failed: "no such gene"}
    assert "submitJobs(findErrors())" in refusal(user, failed)
