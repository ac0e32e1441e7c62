"""What the dashboard costs with 200 running jobs that each print a line a second: python -m benchmarks.runs [SECONDS]

The cluster is a list in memory, the logs are real files, and the screen is a pseudo-terminal of 80x24. It is measured
twice: with no key pressed lately, and with a key every 20 seconds.
"""

import fcntl
import os
import pty
import select
import struct
import sys
import tempfile
import termios
import time

from slurmtui.demo.cluster import DemoCluster
from slurmtui.model.job import Job, Queued, Tres
from slurmtui.rows.arrange import View
from slurmtui.session.session import Session
from slurmtui.settings.theme import load_theme
from slurmtui.settings.values import Settings
from slurmtui.store.files import Folder
from slurmtui.store.store import Store
from slurmtui.ui.cluster_view import ClusterView
from slurmtui.ui.terminal import run_dashboard

JOBS, HEAD_START, WARM_UP, KEYS_APART = 200, 600, 45, 20
HOME = b"\x1b[H"  # The cursor is there already, so the key itself draws nothing.


class Busy(DemoCluster):
    def __init__(self, folder):
        super().__init__(f"{folder}/demo")
        start = int(time.time()) - HEAD_START
        job = Job(0, 0, start, "train", "RUNNING", start=start, time_limit=86400, node_list="gpu01", tres=Tres(1))
        job = job._replace(work_dir=folder, stdout="%j.out", stderr="", queued=Queued(), in_queue=True)
        self.jobs = [job._replace(base=n, raw_id=n, submit_line=f"sbatch t.sh --seed {n}") for n in range(1, JOBS + 1)]

    def now(self):
        return time.time()

    def queue(self, base=None):
        return self.jobs

    def history(self, *_, **__):
        return []

    ran_between = look_up = history


def dashboard(folder):
    session = Session(Busy(folder), Settings(), 86400, store=Store(Folder(f"{folder}/state")), tick=lambda: None)
    run_dashboard([ClusterView(session, session.start())], View(), "dark", load_theme("dark"), lambda: None)


def write(folder, steps):
    for job in range(1, JOBS + 1):
        with open(f"{folder}/{job}.out", "a") as log:
            log.writelines(f"step {step}/5000 loss {100 / (step + job):.4f}\n" for step in steps)


def cpu_seconds(pid):
    with open(f"/proc/{pid}/stat") as stat:
        return sum(map(int, stat.read().rpartition(")")[2].split()[11:13])) / os.sysconf("SC_CLK_TCK")


def measure(folder, pid, terminal, steps, with_keys):
    """Returns the share of a core and the KB a minute, over one second for each step."""
    began, sent, cpu_before = time.monotonic(), 0, cpu_seconds(pid)
    for second, step in enumerate(steps):
        write(folder, [step])
        if with_keys and second % KEYS_APART == 0:
            os.write(terminal, HOME)
        while select.select([terminal], [], [], max(0, began + second + 1 - time.monotonic()))[0]:
            sent += len(os.read(terminal, 65536))
    return (cpu_seconds(pid) - cpu_before) / len(steps), sent / len(steps) * 60 / 1000


def main():
    seconds = int(sys.argv[1]) if sys.argv[1:] else 120
    with tempfile.TemporaryDirectory(prefix="runs-") as folder:
        write(folder, range(1, HEAD_START))
        pid, terminal = pty.fork()
        if pid == 0:
            fcntl.ioctl(0, termios.TIOCSWINSZ, struct.pack("4H", 24, 80, 0, 0))
            os.environ.update(TERM="xterm-256color", COLORTERM="truecolor", LANG="C.UTF-8")
            dashboard(folder)
            os._exit(0)
        step = HEAD_START + WARM_UP
        measure(folder, pid, terminal, range(HEAD_START, step), with_keys=False)
        for phase, with_keys in (("idle", False), ("after a key", True)):
            cpu, kilobytes = measure(folder, pid, terminal, range(step, step + seconds), with_keys)
            print(f"{phase}: {cpu:.2%} of a core, {kilobytes:.1f} KB a minute")
            step += seconds
        os.kill(pid, 9)
        os.waitpid(pid, 0)


if __name__ == "__main__":
    main()
