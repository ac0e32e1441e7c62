"""Whose log a file is, on real Slurm."""

import time

import pytest

from tests.reruns import record, refusal, rerun

GPU_ERROR = "echo 'RuntimeError: CUDA out of memory. Tried to allocate 2 GiB' >&2"


def cause(user, job):
    listed = next(each for each in user.json("list", "--tasks") if each["id"] == str(job))
    assert listed["cause"] == user.json("why", job)["cause"]
    return listed["cause"]


def run(user, *args, **options):
    user.wait_ended(job := user.sbatch(*args, **options))
    time.sleep(1.1)
    return job


@pytest.mark.releases
def test_a_later_job_that_takes_the_name_gives_the_first_no_cause_and_takes_none(lab, user):
    unread = run(user, "-J", "a", "-o", "run.log", "--wrap", "echo 'KeyError: 1'; exit 1")
    read = run(user, "-J", "b", "-o", "run.log", "--wrap", "echo \"KeyError: 'lr'\"; exit 1")
    assert user.json("why", read)["cause"] == "exception"
    last = run(user, "-J", "c", "-o", "run.log", "--wrap", f"{GPU_ERROR}; exit 1")
    lab.forget_ended()
    assert "overwritten" in user.json("why", unread)["summary"]
    assert [cause(user, job) for job in (unread, read, last)] == ["none", "exception", "gpu-oom"]
    assert "overwritten" in user.slurmtui("logs", unread).stderr
    (user.work / "run.log").unlink()
    assert cause(user, last) == "gpu-oom"
    assert "CUDA out of memory" in user.slurmtui("why", last).stdout


@pytest.mark.releases
def test_a_log_that_is_named_for_its_host_belongs_to_its_last_writer(lab, user):
    options = ("-w", "cpu01", "-o", "%N.log", "--wrap")
    first = run(user, *options, "echo 'KeyError: 1'; exit 1")
    last = run(user, *options, f"{GPU_ERROR}; exit 1")
    lab.forget_ended()
    assert [cause(user, job) for job in (first, last)] == ["none", "gpu-oom"]
    assert "overwritten" in user.json("why", first)["summary"]


def test_tasks_that_share_a_log_get_only_what_is_shown_to_be_their_own(user):
    body = (
        f"#!/bin/bash\nif [[ $SLURM_ARRAY_TASK_ID == 1 ]]; then sleep $1; exit 7; fi\nsleep $2; {GPU_ERROR}; exit 1\n"
    )
    user.write("job.sh", body)
    together = user.sbatch("-a", "1-2", "-o", "all-%A.out", "job.sh", 4, 1)
    in_turn = user.sbatch("-a", "1-2", "-o", "all-%A.out", "job.sh", 1, 5)
    user.wait_ended(together, in_turn)
    assert [cause(user, f"{job}_{task}") for job in (together, in_turn) for task in (1, 2)] == ["none"] * 3 + [
        "gpu-oom"
    ]
    assert "shared" in user.json("why", f"{together}_1")["summary"]


def test_jobs_of_other_names_that_write_one_file_side_by_side_get_no_cause(lab, user):
    silent = user.sbatch("-J", "a", "-o", "run.log", "--wrap", "sleep 4; exit 7")
    loud = user.sbatch("-J", "b", "--wrap", f"exec >run.log 2>&1; sleep 1; {GPU_ERROR}; exit 1")
    user.wait_ended(silent, loud)
    lab.forget_ended()
    assert user.json("why", silent)["cause"] == cause(user, silent) == "none"


def test_an_appended_log_gives_a_job_only_its_own_end(user):
    options = ("--open-mode=append", "-o", "run.log", "--wrap")
    run(user, *options, f"{GPU_ERROR}; exit 1")
    quiet = run(user, *options, "echo starting; exit 7")
    assert cause(user, quiet) == "none"
    time.sleep(1.1)  # Slurm's times are whole seconds, so jobs of one second may have run side by side.
    assert cause(user, run(user, *options, "echo 'KeyError: 1'; exit 1")) == "exception"


@pytest.mark.parametrize(
    "line",
    [
        "./fit > train_$SLURM_JOB_ID.log 2>&1",
        'exec >"train_${SLURM_JOB_ID}.log" 2>&1\n./fit',
        "./fit &> train_$SLURM_JOB_ID.log",
        "set -o pipefail; ./fit 2>&1 | tee train_$SLURM_JOB_ID.log >/dev/null",
        "name=train_$SLURM_JOB_ID; { ./fit; } 2>$name.log",
    ],
)
def test_output_that_the_script_redirects_is_listed_and_read(user, line):
    user.write("fit", f"#!/bin/bash\n{GPU_ERROR}; exit 1\n")
    user.write("job.sh", f"#!/bin/bash\n{line}\n")
    user.wait_ended(job := user.sbatch("job.sh"))
    assert user.json("why", job)["file"] == f"{user.work}/train_{job}.log"
    assert f"train_{job}.log" in user.slurmtui("logs", "--paths", job).stdout
    assert "CUDA out of memory" in user.slurmtui("logs", job).stdout


def test_a_rerun_keeps_a_redirected_log_and_copies_no_data(user):
    user.write("fit", f"#!/bin/bash\n[[ -e fixed ]] || {{ {GPU_ERROR}; exit 1; }}\n")
    user.write("job.sh", "#!/bin/bash\nhead -c 30M /dev/zero >reads.sam\necho run >>all.log\n./fit >train.log 2>&1\n")
    job = run(user, "--no-requeue", "job.sh")
    user.write("fixed", "")
    user.wait_ended(rerun(user, job, "--yes"))
    kept = [path.name.split(".20")[0] for path in user.work.glob("*.20*")]
    assert kept == ["train.log"] and (user.work / "all.log").read_text() == "run\nrun\n"
    assert "CUDA out of memory" in user.run("cat", user.json("why", job)["file"]).stdout


@pytest.mark.releases
def test_a_log_that_is_named_in_another_way_is_found_and_kept(lab, user):
    heads = {"pbs": "#PBS -o pbs.log\n#SBATCH -o not.log", "lsf": "#BSUB -o lsf.log", "variable": "#SBATCH -o not.log"}
    jobs = {}
    for name, head in heads.items():
        user.write(f"{name}.sh", f"#!/bin/bash\n{head}\n[[ -e fixed ]] || {{ {GPU_ERROR}; exit 1; }}\n")
        jobs[name] = record(user, f"{name}.sh", env={"SBATCH_OUTPUT": "variable.log" if name == "variable" else None})
    user.wait_ended(*jobs.values())
    lab.forget_ended()
    user.write("fixed", "")
    for name, job in jobs.items():
        assert user.json("why", job)["file"] == f"{user.work}/{name}.log"
        user.wait_ended(rerun(user, job))
        assert "CUDA" in (user.work / f"{name}.log").read_text()


@pytest.mark.releases
def test_a_missing_folder_for_the_log_is_named_and_made(lab, user):
    user.write("job.sh", "#!/bin/bash\n#SBATCH -o logs/%j.out\necho ran\n")
    submitted = user.slurmtui("sbatch", "--parsable", "job.sh")
    user.wait_ended(job := int(submitted.stdout))
    if lab.release >= (23, 2):  # Slurm makes the folder.
        assert (submitted.stderr, user.states(job)) == ("", {str(job): "COMPLETED"})
        return
    assert "no folder logs" in submitted.stderr
    assert "no folder logs" in user.json("why", job)["summary"]
    assert f"{user.work}/logs, does not exist" in refusal(user, job)
    rerun(user, job, "--yes")
    user.wait_state(job, "COMPLETED")
