"""The lab that the feature benchmarks share, a long-time user's state for it, and timing commands."""

import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from slurmtui.store.files import Folder
from slurmtui.store.records import Dismissal, Rerun, Sighting, Submission
from slurmtui.store.store import Store

HERE = Path(__file__).parent
LAB = HERE.parent / "tests/lab/slurm-lab"
FIELDS = "JobID,JobIDRaw,JobName,State,ExitCode,DerivedExitCode,Partition,Account,QOS,Submit,Start,End,ElapsedRaw"
FIELDS += ",TimelimitRaw,NodeList,AllocTRES,ReqTRES,WorkDir,SubmitLine,FailedNode,StdOut,StdErr,Restarts"
HISTORY = ["sacct", "-XDnp", "--noconvert", "-o", FIELDS, "-s", "CD,F", "-S", "now-1days", "-E", "now"]
ENDED = {"small": 200, "large": 50_000, "huge": 500_000}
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
CALLS = {"open", "os.listdir", "os.scandir", "os.rename", "os.mkdir", "os.remove", "os.link", "os.utime"}
def audit(event, args):
    if event in CALLS and str(args[0]).startswith(os.environ["HOME"]):
        if sys._getframe(1).f_code.co_name != "<lambda>":  # An opener, whose open() has been charged.
            time.sleep(0.002)
sys.addaudithook(audit)
"""


@contextmanager
def loaded_lab(size: str) -> Iterator[Path]:
    """Point this process at a new home with a lab in it, and yield the jobs' folder."""
    with tempfile.TemporaryDirectory() as home:
        for name in [name for name in os.environ if name.startswith("XDG_")]:
            del os.environ[name]
        lab = Path(home, "lab")
        os.environ.update(HOME=home, TERM="xterm-256color", COLORTERM="truecolor", SLURM_CONF=f"{lab}/slurm.conf")
        os.environ.update(LAB_CONF="FirstJobId=1000000", LAB_MIN_JOB_AGE="600")
        try:
            subprocess.run([LAB, "up", lab], check=True)
            subprocess.run([HERE / "slurm-load", lab, size], check=True)
            write_logs(lab / "work", ENDED[size])
            yield lab / "work"
        finally:
            subprocess.run([LAB, "down", lab])


def write_logs(work: Path, jobs: int) -> None:
    """One job in 50 failed. Those and the last 50,000 each have a log of their own."""
    ended = ["sacct", "-XnP", "-o", "JobIDRaw,End", "-s", "CD,F", "-S", "now-1days", "-E", "now"]
    for row in subprocess.check_output(ended, env=os.environ | {"SLURM_TIME_FORMAT": "%s"}, text=True).split():
        number, end = map(int, row.split("|"))
        if number <= jobs and (number % 50 == 0 or number > jobs - 50_000):
            line, log = f"job {number} step 1 loss 0.25\n", work / f"slurm-{number}.out"
            log.write_text(line if number % 50 else line * 2000 + TRACEBACK)
            os.utime(log, (0, end))  # An older file would be taken for another job's.


def age_the_state(ours: str) -> dict[str, str]:
    """Store 5,000 submissions, 500 dismissals and 500 reruns. Return the variables that make the home slow."""
    store, now = Store(Folder(f"{Path.home()}/.local/state/slurmtui/lab")), int(time.time())
    submission = Submission("/w", ["--time=10", "--mem=4G"], "job.sh", ["data"], "0" * 32, "1" * 32, 18)._asdict()
    for first in range(960_000, 1_010_000, 10_000):
        keys = [f"{first + number}@{now}" for number in range(1000)]
        store.shard(first).put("submissions", dict.fromkeys(keys, submission))
        store.shard(first).put("sightings", dict.fromkeys(keys, Sighting()._asdict()))
    old = [f"{900_000 + number}@{now}" for number in range(1000)]
    store.save("dismissals", {key: Dismissal({key: ""}) for key in old[:500]})
    store.save("reruns", {key: Rerun({key: ""}, True, "done", now) for key in old[500:]})
    # In the environment that is measured, since slurmtui does not look at PYTHONPATH.
    packages = next(Path(ours).parents[1].glob("lib/python3*/site-packages"))
    (packages / "slow_home.py").write_text(SLOW_FILES)
    (packages / "slow_home.pth").write_text("import os; 'SLOW_HOME' in os.environ and __import__('slow_home')\n")
    return {"SLOW_HOME": "1"}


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
