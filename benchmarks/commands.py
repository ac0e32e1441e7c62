"""Times the commands on a large lab, beside the bare Slurm calls. Needs root and Slurm 24.11.

python -m benchmarks.commands PATH/TO/slurmtui
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.screen import counting_environment
from benchmarks.workload import HISTORY, age_the_state, loaded_lab, report, seconds

RUNS = 21


def time_commands(ours, work):
    report("list --json", seconds(ours, "list", "--json"), "sacct", seconds(*HISTORY))
    python = seconds(str(Path(ours).with_name("python")), "-c", "pass", runs=RUNS)
    report("--help, over Python's start", seconds(ours, "--help") - python)
    with tempfile.TemporaryDirectory() as folder:
        env = counting_environment(Path(folder))
        for shim in Path(folder).glob("s*"):  # Each call is written down, to be timed bare afterwards.
            record = f"printf '%s\\037' {shim.name} \"$@\" >{folder}/call.$$"
            shim.write_text(shim.read_text().replace(f"echo {shim.name} >>{folder}/calls", record))
        for command in ("list", "why", "logs", "wait"):
            took = seconds(ours, command, "24950", runs=RUNS)
            seconds(ours, command, "24950", runs=1, env=env)
            calls = list(Path(folder).glob("call.*"))
            bare = sum(seconds(*call.read_text().split("\x1f")[:-1], runs=RUNS) for call in calls)
            report(f"{command} ID, over Python and its {len(calls)} Slurm calls", took - python - bare)
            for call in calls:
                call.unlink()
    submit = ("sbatch", "-p", "parked", "train.sh")
    extra = [seconds(ours, *submit, runs=1, cwd=work) - seconds(*submit, runs=1, cwd=work) for _ in range(RUNS)]
    report("sbatch, over the real one", statistics.median(extra))


def time_rerun(ours, work):
    def failed_array():
        script = "#!/bin/sh\nexit 1\n"
        job = subprocess.check_output(
            ["sbatch", "--parsable", "-a", "0-999"], input=script, text=True, cwd=work
        ).strip()
        while subprocess.check_output(["squeue", "-h", "-j", job]):
            time.sleep(1)
        return job

    job = failed_array()
    subprocess.run(["scontrol", "update", "partitionname=batch", "state=down"], check=True)
    listing = subprocess.check_output(["squeue", "-hr", "-t", "all", "-j", job, "-o", "%i %N"], text=True)
    pins = "".join(f"update JobId={line.replace(' ', ' ReqNodeList=')} NumNodes=1-1\n" for line in listing.splitlines())
    started = time.monotonic()
    subprocess.run(["scontrol", "requeuehold", job], check=True)
    subprocess.run(["scontrol", "update", f"JobId={job}", "StartTime=now+5", f"StdOut={work}/%A_%a.2"], check=True)
    subprocess.run(["scontrol"], input=pins, text=True, stdout=subprocess.DEVNULL, check=True)
    subprocess.run(["squeue", "-hr", "-j", job, "-o", "%i %n"], stdout=subprocess.DEVNULL, check=True)
    subprocess.run(["scontrol", "release", job], check=True)
    bare = time.monotonic() - started
    subprocess.run(["scancel", job], check=True)
    subprocess.run(["scontrol", "update", "partitionname=batch", "state=up"], check=True)
    job = failed_array()
    subprocess.run(["scontrol", "update", "partitionname=batch", "state=down"], check=True)
    report("pinned rerun of 1,000 tasks", seconds(ours, "resubmit", "-y", job, runs=1, check=True), "bare calls", bare)


def main():
    ours = os.path.abspath(sys.argv[1])
    with loaded_lab("large") as work:
        slow_home = age_the_state(ours)
        print("A long-time user:")
        time_commands(ours, work)
        time_rerun(ours, work)
        print("With 2 ms on each file call:")
        os.environ.update(slow_home)
        time_commands(ours, work)


if __name__ == "__main__":
    main()
