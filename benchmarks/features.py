"""Times the commands and the screen's features on a large lab, beside the bare Slurm calls. Needs root and Slurm 24.11.

python -m benchmarks.features PATH/TO/slurmtui
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.screen import Terminal, counting_environment
from slurmtui.store.files import Folder
from slurmtui.store.records import Dismissal, Rerun, Sighting, Submission
from slurmtui.store.store import Store

HERE = Path(__file__).parent
LAB = HERE.parent / "tests/lab/slurm-lab"
FIELDS = "JobID,JobIDRaw,JobName,State,ExitCode,DerivedExitCode,Partition,Account,QOS,Submit,Start,End,ElapsedRaw"
FIELDS += ",TimelimitRaw,NodeList,AllocTRES,ReqTRES,WorkDir,SubmitLine,FailedNode,StdOut,StdErr,Restarts"
SACCT = ["sacct", "-XDnp", "--noconvert", "-o", FIELDS]
TRACEBACK = "Traceback (most recent call last):\n  File \"train.py\", line 8\nKeyError: 'lr'\n"
# Every file call in the lab's home takes 2 ms more, as on NFS.
SLOW_FILES = """
import os, sys, time
def slowed(call):
    def slow(path, *args, **kwargs):
        if str(path).startswith(os.environ["HOME"]):
            time.sleep(0.002)
        return call(path, *args, **kwargs)
    return slow
os.stat, os.lstat = slowed(os.stat), slowed(os.lstat)
sys.addaudithook(lambda event, args: event in ("open", "os.listdir", "os.scandir", "os.rename", "os.mkdir")
    and str(args[0]).startswith(os.environ["HOME"]) and time.sleep(0.002))
"""


def seconds(*words, runs=5, **options):
    times = []
    for _ in range(runs):
        started = time.monotonic()
        subprocess.run(words, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, **options)
        times.append(time.monotonic() - started)
    return statistics.median(times)


def report(what, took, against="", base=0.0):
    beside = f"  {took / base:.2f} x {against} ({base * 1000:,.0f} ms)" if base else ""
    print(f"{what:48}{took * 1000:8,.0f} ms{beside}", flush=True)


def until(terminal, text, keys=b""):
    started = time.monotonic() if keys else terminal.started
    os.write(terminal.fd, keys)
    if not terminal.read_for(30, text):
        raise TimeoutError(text)
    return terminal.chunks[-1][0] - started


def time_screen(ours, env, floor, history):
    runs = []
    for _ in range(3):
        terminal = Terminal(ours, env)
        times = [until(terminal, b"trn-")]
        seen = b"".join(data for _, data in terminal.chunks)
        times.append(times[0] if b"FAILED" in seen else until(terminal, b"FAILED"))
        terminal.read_for(0.2)
        times.append(until(terminal, b"last day"))  # Painted anew when the word "reading" before it goes.
        terminal.read_for(2)
        os.write(terminal.fd, b"/")
        terminal.read_for(0.3)
        times.append(until(terminal, b"/w", b"w"))
        os.write(terminal.fd, b"\x15\rSnam")
        terminal.read_for(0.5)
        times.append(until(terminal, "↑".encode(), b"\r"))
        os.write(terminal.fd, b"/trn-swee")
        terminal.read_for(1)
        os.write(terminal.fd, b"\r")
        terminal.read_for(0.3)
        times.append(until(terminal, b"PENDING", b"2G"))
        runs.append([*times, terminal.peak_megabytes()])
        terminal.close()
    first, flagged, whole, typed, ordered, opened, peak = map(statistics.median, zip(*runs, strict=True))
    report("first job on screen", first, "the floor", floor)
    report("failures flagged", flagged, "the floor", floor)
    report("whole history on screen", whole, "sacct", history)
    report("filter keystroke", typed)
    report("sort by name", ordered)
    report("into a 20,000-task array, and to its end", opened)
    print(f"{'peak memory':48}{peak:8,.0f} MB")


def time_commands(ours, history, work):
    report("list --json", seconds(ours, "list", "--json", runs=3), "sacct", history)
    python = seconds(str(Path(ours).with_name("python")), "-c", "pass")
    report("--help, over Python's start", seconds(ours, "--help") - python)
    with tempfile.TemporaryDirectory() as folder:
        env = counting_environment(Path(folder))
        for shim in Path(folder).glob("s*"):  # Each call is written down, to be timed bare afterwards.
            record = f"printf '%s\\037' {shim.name} \"$@\" >{folder}/call.$$"
            shim.write_text(shim.read_text().replace(f"echo {shim.name} >>{folder}/calls", record))
        for command in ("list", "why", "logs", "wait"):
            took = seconds(ours, command, "24950")
            seconds(ours, command, "24950", runs=1, env=env)
            calls = list(Path(folder).glob("call.*"))
            bare = sum(seconds(*call.read_text().split("\x1f")[:-1]) for call in calls)
            report(f"{command} ID, over Python and its {len(calls)} Slurm calls", took - python - bare)
            for call in calls:
                call.unlink()
    submit = ("sbatch", "-p", "parked", "train.sh")
    report("sbatch, over the real one", seconds(ours, *submit, cwd=work) - seconds(*submit, cwd=work))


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


def age_the_state(home):
    """5,000 submissions, 500 dismissals and 500 reruns, of older jobs."""
    store, now = Store(Folder(f"{home}/.local/state/slurmtui/lab")), int(time.time())
    submission = Submission("/w", ["--time=10", "--mem=4G"], "job.sh", ["data"], "0" * 32, "1" * 32, 18)._asdict()
    for shard in range(5):
        keys = [f"{960_000 + shard * 10_000 + number}@{now}" for number in range(1000)]
        store.shard(int(keys[0].partition("@")[0])).put("submissions", dict.fromkeys(keys, submission))
        store.shard(int(keys[0].partition("@")[0])).put("sightings", dict.fromkeys(keys, Sighting()._asdict()))
    old = [f"{900_000 + number}@{now}" for number in range(1000)]
    store.save("dismissals", {key: Dismissal({key: ""}) for key in old[:500]})
    store.save("reruns", {key: Rerun({key: ""}, True, "done", now) for key in old[500:]})


def main():
    ours = os.path.abspath(sys.argv[1])
    with tempfile.TemporaryDirectory() as home:
        for name in [name for name in os.environ if name.startswith("XDG_")]:
            del os.environ[name]
        lab, work = f"{home}/lab", Path(home, "lab/work")
        os.environ.update(
            HOME=home, SLURM_CONF=f"{lab}/slurm.conf", LAB_CONF="FirstJobId=1000000", LAB_MIN_JOB_AGE="600"
        )
        try:
            subprocess.run([LAB, "up", lab], check=True)
            subprocess.run([HERE / "slurm-load", lab, "large"], check=True)
            for number in range(50, 50_001, 50):  # The failures, each with a log of its own.
                name = number if number <= 25_000 else f"{(number - 1) // 100 * 100 + 100}_{(number - 1) % 100}"
                (work / f"slurm-{name}.out").write_text(f"job {number} step 1 loss 0.25\n" * 2000 + TRACEBACK)
                os.utime(work / f"slurm-{name}.out", (0, time.time() - 86400))
            env = os.environ | {"TERM": "xterm-256color", "COLORTERM": "truecolor"}
            floors = []
            for _ in range(5):
                terminal = Terminal(f"{Path(ours).with_name('python')} {HERE / 'floor.py'}", env)
                floors.append(until(terminal, b"trn-"))
                terminal.close()
            history = seconds(*SACCT, "-s", "CD,F", "-S", "now-1days", "-E", "now", runs=3)
            time_screen(ours, env, statistics.median(floors), history)
            print("With 5,000 records, 500 dismissals, 500 reruns, and 2 ms on each file call:")
            age_the_state(home)
            Path(home, "slow").mkdir()
            Path(home, "slow/sitecustomize.py").write_text(SLOW_FILES)
            time_screen(ours, env | {"PYTHONPATH": f"{home}/slow"}, statistics.median(floors), history)
            print("The commands, with that state:")
            time_commands(ours, history, work)
            time_rerun(ours, work)
        finally:
            subprocess.run([LAB, "down", lab])


if __name__ == "__main__":
    main()
