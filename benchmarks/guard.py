"""What a guard costs the cluster: its jobs, Slurm calls and messages, and how soon the first is sent. Needs root.

python -m benchmarks.guard
"""

import re
import tempfile
import time
from collections import Counter
from contextlib import closing
from pathlib import Path

from tests.lab import Lab, product, until
from tests.test_wait import Waiting
from tests.webhook import Webhook

FAILS_ONCE = """#!/bin/sh
test -e ran.$SLURM_JOB_NAME.$SLURM_ARRAY_TASK_ID && exit
touch ran.$SLURM_JOB_NAME.$SLURM_ARRAY_TASK_ID
echo 'ConnectionResetError: [Errno 104] Connection reset by peer'; exit 1
"""


def measure(lab, tasks):
    user = lab.new_user()
    calls = user.count_calls()
    shape = ("--array", f"1-{tasks}") if tasks > 1 else ()
    submit = ("sbatch", "--parsable", "--hold", "--mem=10M", "-t", "5", *shape, user.write("job.sh", FAILS_ONCE))
    job = int(user.slurmtui(*submit).stdout)
    with Webhook() as hook:
        hook.set_for(user)
        calls.clear()
        user.slurmtui("guard", job)
        print(f"{tasks} failing: arming made {len(calls)} Slurm calls")
        until(lambda: list(user.state_dir.glob("*/guards/probe-passed.json")))
        calls.clear()
        lab.admin("scontrol", "release", job)
        until(lambda: hook.about("completed") and not lab.admin("squeue", "-hu", user.name), timeout=900)
    counts = dict(Counter(call[0] for call in calls.all()))
    listing = lab.admin("sacct", "-nXP", "-u", user.name, "--name=slurmtui-guard", "-o", "elapsedraw")
    seconds = re.findall(r"\d+", listing)
    print(
        f"  {len(seconds)} wakes of {', '.join(seconds)} s; {len(calls)} calls {counts}; {len(hook.messages)} messages"
    )


def first_message(lab, watcher):
    """The seconds from the job's end to the message's arrival, which is more than from its being seen."""
    user = lab.new_user()
    script = user.write("job.sh", FAILS_ONCE.replace("\n", "\nuntil test -e go; do sleep 0.1; done\n", 1))
    job = int(user.slurmtui("sbatch", "--parsable", "--mem=10M", "-t", "5", script).stdout)
    with Webhook() as hook:
        hook.set_for(user)
        if "guard" in watcher:
            own = re.search(r"with job (\d+)", user.slurmtui("guard", job).stdout)[1]
            until(lambda: list(user.state_dir.glob("*/guards/probe-passed.json")))
        if "late" in watcher:
            user.run("scontrol", "hold", own)
        if "dashboard" in watcher:
            screen = user.tmux("slurmtui")
            screen.wait_for("RUNNING")
        if "wait" in watcher:
            Waiting(user, job, "--heal", "--interval", "0.5").says("1 running")
        user.write("go", "")
        started = time.monotonic()
        if "dashboard" in watcher:
            user.wait_ended(job)
            screen.keys("C-r")
        hook.wait_for("failed")
        seconds = time.monotonic() - started
    lab.reset()
    return seconds


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        Path(folder).chmod(0o755)
        with closing(Lab(product.install(Path(folder, "product")))) as lab:
            for tasks in (1, 200):
                measure(lab, tasks)
            for watcher in ("guard", "wait --heal", "dashboard", "dashboard and guard", "dashboard and late guard"):
                times = sorted(first_message(lab, watcher) for _ in range(3))
                print(f"first message, {watcher}: {', '.join(f'{each:.1f}' for each in times)} s")
