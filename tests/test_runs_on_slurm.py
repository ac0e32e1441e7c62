"""Hidden deaths, parameters, progress and warnings, on real Slurm."""

import csv
import io
import re

import pytest

from tests.lab import until

HIDES = """#!/bin/bash
echo ran >>"ran.$1"
case $1 in
  dies) [[ -e fixed ]] || python3 fit.py ;;
  recovers) python3 fit.py; echo "retrying with defaults"; seq -f 'step %g loss 0.5' 9 ;;
  diverges) seq -f 'step %g/60 loss 0.5' 30; seq -f 'step %g/60 loss nan' 31 60 ;;
esac
echo done
"""
FIT = "import json\n\n\ndef load():\n    return json.loads('{')\n\n\nload()\n"
TRAIN = """#!/bin/bash
echo "host=$SLURMD_NODENAME seed=$((SLURM_JOB_ID % 1000)) layers=12"
for step in $(seq 1 30); do
  loss=0.$((900 - step * $4 / 100)); [[ $2 == 3 && $step -gt 9 ]] && loss=nan
  echo "step $step/${STEPS:-30} loss $loss"
done
[[ $4 != 512 ]] || { echo "torch.OutOfMemoryError: CUDA out of memory."; exit 1; }
[[ -z $STEPS ]] || sleep 300
"""
NVIDIA_SMI = """#!/bin/bash
echo "0, A100, 99 %, 2048 MiB, 81920 MiB"
echo "1, A100, $([[ $SLURMD_NODENAME == gpu02 ]] && echo 0 || echo 98) %, 2048 MiB, 81920 MiB"
"""


def test_a_death_that_the_script_hid_is_flagged_kept_and_rerun(user):
    user.write("job.sh", HIDES)
    user.write("fit.py", FIT)
    dies, recovers, diverges = (user.sbatch("-J", how, "job.sh", how) for how in ("dies", "recovers", "diverges"))
    user.wait_ended(dies, recovers, diverges)
    listed = {job["name"]: job for job in user.json("list")}
    assert {name: (job["state"], job["flagged"], job["cause"], job["warnings"]) for name, job in listed.items()} == {
        "dies": ("COMPLETED", True, "exception", []),
        "recovers": ("COMPLETED", False, None, []),
        "diverges": ("COMPLETED", False, None, ["nan"]),
    }
    assert listed["diverges"]["progress"] == {"fraction": 1, "finish": None, "metrics": {"loss": None}}
    assert [line[0] for line in user.slurmtui("list", dies, recovers, diverges).stdout.splitlines()[1:]] == list("✗✓!")
    waits = [(dies,), (dies, "--state-only"), (recovers, diverges)]
    assert [user.slurmtui("wait", *words, check=False).returncode for words in waits] == [1, 0, 0]
    went_on = user.json("why", recovers)
    assert (went_on["cause"], went_on["flagged"]) == ("none", False)
    assert "though its log has an error" in went_on["summary"] and "JSONDecodeError" in went_on["evidence"]
    why = user.json("why", dies)
    assert (why["frame"], why["hung_after"]) == ({"path": str(user.work / "fit.py"), "line": 5}, None)
    use = next(csv.DictReader(io.StringIO(user.slurmtui("list", dies, "--csv", "--use").stdout)))
    assert (use["cpus"], use["cluster"]) == ("1", why["cluster"])

    editor = user.write("vi", '#!/bin/sh\necho "$@" >edited\n')
    screen = user.tmux("slurmtui", env={"EDITOR": str(editor)})
    screen.wait_for(re.compile(rf"✗ {dies} +dies +COMPLETED.*Expecting|✗ {dies} +dies +COMPLETED.*JSON"))
    screen.wait_for("line 5, in load")
    screen.keys("E")
    until(lambda: (user.work / "edited").exists() and (user.work / "edited").read_text(), message=screen.text)
    assert (user.work / "edited").read_text() == f"+5 {user.work}/fit.py\n"

    (user.work / f"slurm-{dies}.out").unlink()
    assert [(job["flagged"], job["cause"]) for job in user.json("list", dies)] == [(True, "exception")]
    user.write("fixed", "")
    screen.keys("r", "Enter")
    until(lambda: (user.work / "ran.dies").read_text() == "ran\nran\n", message=screen.text)
    until(lambda: not any(job["flagged"] or job["end"] is None for job in user.json("list")), message=screen.text)


def test_a_slow_start_is_no_overrun_and_a_slow_run_is(user):
    steps = 'sleep {}; for i in $(seq 900); do echo "step $i/{} loss 0.5"; sleep 0.2; done'
    late, slow = (user.sbatch("-t", "1", "--wrap", steps.format(*each)) for each in ((14, 100), (0, 900)))
    until(lambda: (log := user.work / f"slurm-{late}.out").exists() and "step 5/" in log.read_text())
    assert [job["warnings"] for job in user.json("list", late, slow)] == [[], ["overrun"]]


@pytest.mark.releases
def test_a_sweep_shows_which_run_is_which_and_how_each_is_going(user):
    user.write("train.sh", TRAIN)

    def train(rate, batch, *options):
        return user.sbatch("-J", "train", *options, "train.sh", "--lr", rate, "--bs", batch, "--api-key", "hunter2")

    ended = [train(rate, batch) for batch in (512, 32, 64) for rate in (0.1, 0.2, 0.3, 0.4, 0.5)]
    user.wait_ended(*ended)
    healthy, diverged = (train(rate, 128, "--export=ALL,STEPS=100") for rate in (0.1, 3))
    until(lambda: [job["warnings"] for job in user.json("list", healthy, diverged)] == [[], ["nan"]])
    # Its submit line takes some seconds to reach accounting.
    job = until(lambda: next((job for job in user.json("list", healthy) if "STEPS" in job["parameters"]), None), 20)
    assert job["parameters"] == {"lr": "0.1", "bs": "128", "STEPS": "100", "seed": str(healthy % 1000)}
    assert (job["progress"]["fraction"], job["progress"]["metrics"]) == (0.3, {"loss": 0.862})
    assert {int(job["id"]) for job in user.json("list", "--filter", "bs=512")} == set(ended[:5])
    assert user.json("why", ended[0])["sets_apart"] == "all 5 have bs=512, and none of the 10 that completed"
    refused = user.slurmtui("resubmit", healthy, "--copy", "--set", "seed=1", "--yes", check=False)
    assert "known only from its log" in refused.stderr
    compared = user.json("compare", *ended[5:])
    assert [run["parameters"]["bs"] for run in compared["runs"]] == ["64"] * 5 + ["32"] * 5

    screen = user.tmux("slurmtui")
    screen.wait_for(re.compile(rf"! {diverged} +train lr=3 bs=128.* 30% loss is NaN.*\n.*● {healthy} +train lr=0.1"))
    screen.wait_for(re.compile(r"✗ ×5 +train bs=512 .*GPU out of memory"))
    screen.wait_for(re.compile(r"✓ ×10 +train +COMPLETED"))
    screen.wait_for("! 1 in trouble")
    screen.wait_for("all 5 have bs=512")
    screen.keys("m")
    screen.wait_for(re.compile(rf"1 ● {healthy} +0.1 +128 .*0.862(.*\n)+.*[⠁-⣿]1  1: lr=0.1 bs=128"))
    assert "hunter2" not in screen.text()


def test_v_names_the_node_whose_rank_has_stopped_working(user):
    user.write(
        "rank.sh", '#!/bin/bash\necho $$ >"up.$SLURM_PROCID"\n((SLURM_PROCID != 1)) || kill -STOP $$\nsleep 300\n'
    )
    user.sbatch("-w", "cpu[01-03]", "-N3", "--wrap", "srun ./rank.sh")
    until(lambda: len(list(user.work.glob("up.*"))) == 3)
    screen = user.tmux("slurmtui")
    screen.wait_for("RUNNING")
    screen.keys("v")
    screen.wait_for("cpu02 has a stopped process; each of 2 others is idle.")
    user.run("bash", "-c", "kill -CONT $(cat up.1)")  # Or the cancelled job can stay on its node for minutes.


def test_a_warning_rings_once_and_v_names_the_node_whose_gpus_are_idle(user):
    user.shim("nvidia-smi", NVIDIA_SMI)
    job = user.sbatch("-p", "gpu", "-N2", "--gres=gpu:2", "--wrap", "seq -f 'step %g/100 loss 0.5' 10; sleep 300")
    screen = user.tmux("slurmtui")
    screen.command("pipe-pane", f"cat >{user.work}/raw")

    def bells():
        return re.sub(rb"\x1b\][^\x07]*\x07", b"", (user.work / "raw").read_bytes()).count(b"\x07")

    def diverge(first, last):
        user.run("bash", "-c", f"seq -f 'step %g/100 loss nan' {first} {last} >>slurm-{job}.out")
        screen.wait_for(re.compile(f"{last}% .*loss is NaN since step 11"))

    screen.wait_for("10% done, loss 0.5")
    assert bells() == 0
    diverge(11, 20)
    until(lambda: bells() == 1)
    screen.keys("v")
    screen.wait_for("gpu02 has 1 of 2 GPUs idle; the other has 2 GPUs busy.")
    screen.keys("Escape")
    diverge(21, 30)
    assert bells() == 1


@pytest.mark.releases
def test_a_requeued_job_has_a_failed_step_only_if_its_own_attempt_does(user):
    script = '[ -e mended ] || { srun false; exit 1; }; srun test "$SLURM_ARRAY_TASK_ID" = 1; true'
    array = user.sbatch("-a", "1-2", "--wrap", script)
    user.wait_ended(array)
    user.write("mended", "")
    screen = user.tmux("slurmtui")
    user.slurmtui("resubmit", array, "--yes")
    user.slurmtui("wait", array)
    screen.wait_for("a step failed in 1")
    assert [line[0] for line in user.slurmtui("list", "--tasks", array).stdout.splitlines()[1:]] == ["✓", "!"]


def test_tasks_with_a_failed_step_can_be_chosen_by_its_cause(user):
    user.write("1", "")
    array = user.sbatch("-a", "1-2", "--wrap", "srun cat $SLURM_ARRAY_TASK_ID; echo done")
    user.wait_ended(array)
    by_cause = ("resubmit", array, "--cause", user.json("why", array)["cause"], "--dry-run")
    assert "in spite of a failed step" in user.slurmtui(*by_cause, check=False).stderr
    assert [each["of"] for each in user.json(*by_cause, "--any-state")] == [f"{array}_2"]


def test_why_follows_a_broken_chain_past_its_first_link(user):
    first = user.sbatch("--wrap", "false")
    second = user.sbatch("-d", f"afterok:{first}", "--wrap", "true")
    third = user.sbatch("-d", f"afterok:{second}", "--wrap", "true")
    until(lambda: user.json("why", third)["summary"] == f"never starts: needs {second}, which never starts")


def test_close_results_are_compared_with_enough_digits(user):
    script = 'for i in 1 2 3 4 5 6; do echo "Step $i of 6  energy = -232.24{}$i"; done'
    jobs = [user.sbatch("--wrap", script.format(digit)) for digit in (1, 9)]
    user.wait_ended(*jobs)
    table, _, drawn = user.slurmtui("compare", *jobs).stdout.partition("│")
    assert "-232.242 " in table and "-232.25 " in table and "-232.2411" not in table
    assert re.search("[\u2801-\u28ff]", drawn.splitlines()[0])


def test_an_array_and_its_reruns_are_compared_as_one_sweep(user):
    script = 'echo "step 1/1 loss 0.$SLURM_ARRAY_TASK_ID"; [ $SLURM_ARRAY_TASK_ID != 2 -o -e mended ]'
    user.write("sweep.sh", f"#!/bin/sh\n{script}\n")
    array = int(user.slurmtui("sbatch", "--parsable", "--no-requeue", "-a", "1-3", "sweep.sh").stdout)
    user.wait_ended(array)
    between = int(user.json("resubmit", array, "--yes")[0]["id"].partition("_")[0])
    user.wait_ended(between)
    user.write("mended", "")
    last = int(user.json("resubmit", between, "--yes")[0]["id"].partition("_")[0])
    user.wait_ended(last)
    for named in (array, between, last):
        compared = [run["id"] for run in user.json("compare", named)["runs"]]
        assert compared == [f"{array}_1", f"{last}_2", f"{array}_3", f"{array}_2", f"{between}_2"]
    assert len(user.json("compare", f"{array}_[1,3]")["runs"]) == 2


def test_a_pins_runs_are_compared_in_order_with_their_spread(user):
    user.write("bench.sh", '#!/bin/bash\necho "step 1/1 throughput=$1"\n')
    jobs = []
    for figure in (90, 110, 100):
        jobs.append(user.slurmtui("sbatch", "--pin", "bench", "--parsable", "bench.sh", figure).stdout.strip())
        user.wait_ended(jobs[-1])
    compared = user.json("compare", "--pin", "bench")
    assert [run["id"] for run in compared["runs"]] == jobs
    assert compared["spread"]["throughput"] == {"runs": 3, "mean": 100, "deviation": 10, "least": 90, "most": 110}
    assert "throughput: mean 100 ± 10 (10.0%), 90 to 110" in user.slurmtui("compare", "--pin", "bench").stdout
    table = user.slurmtui("compare", "--pin", "bench", "--metric", "throughput", "--csv").stdout
    assert [row["throughput"] for row in csv.DictReader(io.StringIO(table))] == ["110.0", "100.0", "90.0"]
