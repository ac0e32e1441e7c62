"""Put 100,000 job changes and a growing log through the dashboard's monitor, and print what the process holds.

    python benchmarks/soak.py [CHANGES]

The cluster is a list in memory whose clock runs fast, so the run covers weeks. No screen is drawn. It exits 1 if
Python's objects or the open files grew between the first third and the end, or if the threads passed the pool's limit.

Two things grow for longer than the run lasts, and then stop: the caches of a fixed size, and the marks of removed
flags, which expire after 90 days of real time. Both are emptied before each count, so that any other growth shows.
"""

import gc
import os
import sys
import tempfile
import threading
import time
from collections import deque
from functools import lru_cache

from slurmtui.model.job import Exit, Job, Queued, Tres
from slurmtui.model.site import Site
from slurmtui.session.publisher import Subscriber
from slurmtui.session.session import Session
from slurmtui.settings.values import Settings
from slurmtui.store.files import Folder
from slurmtui.store.store import Store
from slurmtui.system.workers import MOST_THREADS

DAY = 86400
JOBS_A_ROUND = 50
ROUND = 2 * 3600
ID_STEP = 7  # Other users' jobs take the ids in between.
FAILS_ONE_IN = 25
OBJECTS_SLACK = 1.03
FILES_SLACK = 3  # A reader may be at work during the count.
POLL_AND_MAIN_THREADS = 5
ONE_CPU = Tres(1, 2**30, 0, 1)


class ListCluster:
    """Each round, the pending jobs start, the running ones end, and new ones come."""

    user, uid, own = "ada", os.getuid(), True

    def __init__(self, folder):
        self.folder, self.clock, self.changes = folder, int(time.time()), 0
        self.last_id = 1
        self.steady = self._new(1)._replace(state="RUNNING", start=self.clock, node_list="cpu01")
        self.jobs, self.recorded = [], deque(maxlen=JOBS_A_ROUND * 2 * DAY // ROUND)

    def _new(self, number):
        job = Job(number, number, self.clock, f"run-{number}", "PENDING", tres=ONE_CPU, work_dir=self.folder)
        return job._replace(stdout="", stderr="", queued=Queued(command=f"{self.folder}/job.sh"), in_queue=True)

    def _moved_on(self, job):
        if job.pending:
            return job._replace(state="RUNNING", start=self.clock, node_list=f"cpu{job.base % 64:02}")
        failed = job.base % FAILS_ONE_IN == 0
        if failed:
            with open(f"{self.folder}/slurm-{job.base}.out", "w") as log:
                log.write(f"Traceback (most recent call last):\n  File 'a.py', line 1\nKeyError: {job.base}\n")
        job = job._replace(state="FAILED" if failed else "COMPLETED", end=self.clock, exit=Exit(int(failed)))
        self.recorded.append(job._replace(queued=None, in_queue=False, requested=ONE_CPU))
        return job

    def advance(self):
        self.clock += ROUND
        numbers = range(self.last_id + ID_STEP, self.last_id + ID_STEP * JOBS_A_ROUND + 1, ID_STEP)
        self.last_id = numbers[-1]
        self.jobs = [self._moved_on(job) for job in self.jobs if not job.ended] + list(map(self._new, numbers))
        self.changes += len(self.jobs)
        with open(f"{self.folder}/slurm-1.out", "a") as log:
            log.write(f"step {self.changes} | loss 0.1 | {'.' * 70}\n" * 1000)

    def now(self):
        return self.clock

    def site(self):
        return Site("soak", "25.05")

    def queue(self, base=None):
        return [self.steady, *self.jobs]

    def history(self, since, until=None, *, failures_only=False, names=(), with_live=False):
        return [job for job in self.recorded.copy() if since <= job.end <= until]

    def ran_between(self, since, until):
        return self.history(since, until)

    def look_up(self, numbers):
        return [job for job in self.recorded.copy() if job.base in numbers]

    def nodes(self):
        return {}

    def usage(self, job):
        return []

    def script(self, job):
        return b"#!/bin/sh\npython a.py\n"

    def close(self):
        pass


def drop_what_is_bounded(session):
    actions = session.store.actions
    removed = {(table, key) for table in ("flagged", "witnesses") for key in actions.table(table)}
    removed = {(table, key) for table, key in removed if actions.get(table, key) is None}
    actions.expire(time.time(), lambda table, key: (table, key) not in removed)
    session.read_saved_actions()
    cache_type = type(lru_cache(print))
    for each in gc.get_objects():
        if type(each) is cache_type and each.cache_info().maxsize is not None:
            each.cache_clear()


def held(session):
    """Megabytes, Python's blocks of memory, threads and open files, once the readers that were started have ended."""
    time.sleep(1)
    drop_what_is_bounded(session)
    gc.collect()
    with open("/proc/self/statm") as pages:
        megabytes = int(pages.read().split()[1]) * os.sysconf("SC_PAGESIZE") / 2**20
    return megabytes, sys.getallocatedblocks(), threading.active_count(), len(os.listdir("/proc/self/fd"))


def soak(folder, changes):
    cluster = ListCluster(folder)
    began, drawn = cluster.clock, threading.Event()
    session = Session(cluster, Settings(), DAY, store=Store(Folder(f"{folder}/state")))
    session.subscribe(Subscriber(on_picture=drawn.set))
    background = session.start()
    print("changes   days   rows  flagged  log MB  memory MB   objects  threads  open files")
    for step in range(1, 11):
        while cluster.changes < changes * step / 10:
            cluster.advance()
            background.poll_now()
            while str(cluster.last_id) not in session.picture.by_key:
                if not drawn.wait(60):
                    sys.exit("the monitor has stopped drawing")
                drawn.clear()
            background.attend([cluster.steady, *(row.jobs[0] for row in session.picture.rows[:20])])
            session.read_runs([cluster.steady])
        sample, rows = held(session), session.picture.rows
        flagged, log = sum(bool(row.flagged) for row in rows), os.path.getsize(f"{folder}/slurm-1.out") / 2**20
        days = (cluster.clock - began) / DAY
        print(f"{cluster.changes:7} {days:6.0f} {len(rows):6} {flagged:8} {log:7.0f}", end="")
        print("{:11.1f} {:9} {:8} {:11}".format(*sample), flush=True)
        yield sample
    session.stop()


def main():
    with tempfile.TemporaryDirectory(prefix="soak-", ignore_cleanup_errors=True) as folder:
        samples = list(soak(folder, int(sys.argv[1]) if sys.argv[1:] else 100_000))
    _, objects, threads, files = zip(*samples, strict=True)
    if max(threads) > MOST_THREADS + POLL_AND_MAIN_THREADS:
        sys.exit("too many threads")
    # The count swings by 5% as files of records are loaded and let go, so one high count is no growth.
    if min(objects[-3:]) > max(objects[:3]) * OBJECTS_SLACK or files[-1] > max(files[:3]) + FILES_SLACK:
        sys.exit("not flat")


if __name__ == "__main__":
    main()
