"""Understanding failures on the screen, in tmux at 80x24 on real Slurm."""

import re

from tests.lab import until

THREE_WAYS = """#!/bin/bash
echo "$SLURMD_NODENAME" >>"ran.$SLURM_ARRAY_TASK_ID"
[[ -e fixed ]] && exit
fail() { printf 'Traceback (most recent call last):\\n  File "fit.py", line 9\\n%s\\n' "$1" >&2; exit 1; }
case $((SLURM_ARRAY_TASK_ID % 50)) in
  7) fail "KeyError: 'lr'" ;;
  9) fail "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate $SLURM_ARRAY_TASK_ID.00 MiB" ;;
esac
[[ $SLURMD_NODENAME != cpu03 ]] || fail "OSError: [Errno 28] No space left on device: '/tmp/part-$SLURM_ARRAY_TASK_ID'"
"""
RAY = """#!/bin/bash
set -x
logs=$SLURM_SUBMIT_DIR/$SLURM_JOB_ID-logs
mkdir "$logs"
check() { : "[ERROR] Background srun 'ray-head' died"; }
check
echo 'Ray runtime started.' >"$logs/ray-head.log"
echo 'step 1 done' >"$logs/ray-driver.log"
echo 'Ray runtime started.' >"$logs/ray-worker-0.log"
{ seq -f 'loading shard %g' 300; printf 'Traceback (most recent call last):\\n  File "w.py", line 3\\n'
  printf 'Module%s\\n' "NotFoundError: No module named 'vllm'"; } >"$logs/ray-worker-1.log" 2>/dev/null
exit 1
"""


def test_200_tasks_open_as_three_causes_with_the_bad_node_marked(user):
    user.write("sweep.sh", THREE_WAYS)
    job = user.sbatch("-a", "0-199", "sweep.sh")
    user.wait_ended(job, timeout=240)
    user.write("fixed", "")
    ran_on = {task: (user.work / f"ran.{task}").read_text().split()[0] for task in range(200)}
    on_bad_node = [task for task, node in ran_on.items() if node == "cpu03" and task % 50 not in (7, 9)]

    screen = user.tmux("slurmtui")
    screen.wait_for("3 causes")
    screen.wait_for(re.compile(r"cpu03 +idle .*\n.*! suspect"))
    screen.keys("Enter")
    text = screen.wait_for("9,59,109")
    assert re.search(rf"✗ +{len(on_bad_node)} .*(No space|disk)", text)
    assert re.search(r"✗ +4 KeyError: 'lr' +7,57,107", text)
    assert re.search(r"✗ +4 GPU out of memory +9,59,109", text)
    why = user.json("why", job)
    assert [group["cause"] for group in why["groups"]] == ["disk-full", "exception", "gpu-oom"]
    assert list(why["suspect_nodes"]) == ["cpu03"]

    screen.keys("r")
    screen.wait_for("[other]")
    screen.keys("Enter")
    screen.wait_for("Reran")
    rerun = [user.work / f"ran.{task}" for task in on_bad_node]
    until(lambda: all(len(ran.read_text().split()) == 2 for ran in rerun), 60, screen.text)
    again = {task: nodes[1] for task in range(200) if (nodes := (user.work / f"ran.{task}").read_text().split())[1:]}
    assert sorted(again) == on_bad_node
    assert "cpu03" not in again.values()
    screen.wait_for("8 FAILED")


def test_a_ray_job_opens_at_the_line_in_the_workers_log(user):
    user.write("ray.sub", RAY)
    user.wait_ended(user.sbatch("ray.sub"))
    screen = user.tmux("slurmtui")
    screen.wait_for("▸ModuleNotFoundError")
    screen.wait_for("line 303")
    screen.wait_for("ray-worker-1.log")

    screen.keys("4", "/")
    screen.type("shard 17\n")
    screen.wait_for("›loading shard 17")
    screen.keys("[")
    screen.wait_for("ray-worker-0.log")
    screen.wait_for("Ray runtime started.")


def test_a_dismissed_cause_covers_later_tasks_and_outlasts_a_restart(user):
    script = """#!/bin/bash
    while ((SLURM_ARRAY_TASK_ID > 0)) && [[ ! -e go ]]; do sleep 0.2; done
    ((SLURM_ARRAY_TASK_ID < 2)) && echo "KeyError: 'lr$SLURM_ARRAY_TASK_ID'" || echo 'ZeroDivisionError: by 0'
    exit 1"""
    job = user.sbatch("-a", "0-2", user.write("job.sh", script))
    screen = user.tmux("slurmtui")
    screen.wait_for(re.compile(r"✗ 1 KeyError"))
    screen.keys("d")
    screen.wait_for("0 to triage")
    screen.keys("u")
    screen.wait_for("1 to triage")
    screen.keys("d")
    screen.wait_for("0 to triage")
    screen.keys("q")
    assert screen.exit_status() == 0

    user.write("go", "")
    user.wait_ended(job)
    screen = user.tmux("slurmtui")
    screen.wait_for(re.compile(r"1 FAILED .* ZeroDivisionError"))
    assert [task["flagged"] for task in user.json("list", "--tasks", job)] == [False, False, True]


def test_a_running_job_is_followed_and_moving_over_known_jobs_asks_slurm_nothing(user):
    user.wait_ended(*(user.sbatch("-J", f"done{n}", "--wrap", f"echo result {n}") for n in range(3)))
    user.sbatch("-J", "live", "--wrap", "echo first; until [ -e go ]; do sleep 0.2; done; echo second; sleep 300")
    calls = user.count_calls()
    screen = user.tmux("slurmtui")
    screen.wait_for("│ first")
    user.write("go", "")
    screen.wait_for("│ second")
    screen.wait_for("done0")

    calls.clear()
    for _ in range(3):
        before = re.search(r"4 Log · (\d+)", screen.text())[1]
        screen.keys("j")
        screen.wait_gone(f"4 Log · {before} ")
        screen.wait_for(re.compile(r"│ result \d"))
    # Only the timed polls, none of which names a job.
    assert not [call for call in calls.all() if call[0] not in ("squeue", "sacct", "sinfo") or "--jobs" in str(call)]


def test_the_jobs_of_a_launch_fold_under_its_name_and_a_failed_launcher_is_flagged(user):
    good = user.write("good.sh", "#!/bin/sh\nfor n in 1 2 3; do sbatch -J part$n --wrap true; done\necho all sent\n")
    user.wait_ended(*re.findall(r"batch job (\d+)", user.slurmtui("launch", "--", good).stdout))
    user.slurmtui("launch", "--", user.write("bad.sh", "#!/bin/sh\necho no such cluster >&2; exit 4\n"), check=False)
    screen = user.tmux("slurmtui")
    screen.wait_for(re.compile(r"✗ launch-\d+ +bad.sh +FAILED"))
    screen.wait_for("no such cluster")
    screen.type("/good\r")
    screen.wait_for(re.compile(r"▸✓ ×3 +good.sh +COMPLETED"))
    screen.wait_for(" part1 ")
    screen.wait_for(re.compile(r"4 Log · \d+ .*slurm-"))


def test_with_no_log_the_pane_says_where_it_looked(user):
    job = user.sbatch("-o", "gone.txt", "--wrap", "rm gone.txt; exit 2")
    user.wait_ended(job)
    screen = user.tmux("slurmtui")
    screen.wait_for("Looked for")
    assert "gone.txt" in screen.text().replace("│\n│", "")
    screen.wait_for("exit 2")


def test_an_array_whose_first_tasks_all_fail_alike_says_so_while_the_rest_wait(user):
    user.write("job.sh", "#!/bin/bash\n((SLURM_ARRAY_TASK_ID < 3)) || sleep 600\necho \"KeyError: 'lr'\"\nexit 1\n")
    job = user.sbatch("-a", "0-49%1", "job.sh")
    user.wait_state(f"{job}_3", "RUNNING")
    screen = user.tmux("slurmtui")
    screen.wait_for("all fail so far")
    screen.wait_for(re.compile(r"[\d,]+/h, ends ~\d\d:\d\d"))


def test_the_logs_that_a_wrap_command_names_are_read_once_accounting_gives_it(user):
    user.shim("sacct", f'while test -e {user.work}/slow; do sleep 0.1; done; exec $REAL "$@"')
    # The controller's copy of the script would name them too.
    user.shim("scontrol", '[[ $* == *batch_script* ]] || exec $REAL "$@"')
    slow = user.write("slow", "")
    user.wait_ended(user.sbatch("--wrap", "srun -o rank-%j-%t.log sh -c 'echo ValueError: r; exit 1'"))
    screen = user.tmux("slurmtui")
    screen.wait_for("srun: error")
    assert "ValueError" not in screen.text()
    slow.unlink()
    screen.wait_for(re.compile("FAILED .* ValueError: r"))
