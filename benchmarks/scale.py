"""How the rows' time and memory grow from 50,000 to 500,000 jobs, with no Slurm and no screen."""

import subprocess
import sys
import time

from slurmtui.model import Exit, Job
from slurmtui.polling.ledger import Ledger
from slurmtui.polling.poller import Snapshot
from slurmtui.rows.arrange import View, arrange
from slurmtui.rows.board import Board
from slurmtui.rows.notes import Notes

NOW = 2_000_000


def job(number, count):
    """Half are tasks of arrays of 100, and one in 50 failed."""
    base, task = (number // 100 * 100, number % 100) if number >= count // 2 else (number, None)
    state, code = ("COMPLETED", 0) if number % 50 else ("FAILED", 1)
    end = NOW - 80_000 + number * 70_000 // count
    record = Job(base + 1, number + 1, NOW - 81_000, sys.intern(f"fit-{base}"), state, task, start=end - 300, end=end)
    return record._replace(exit=Exit(code), node_list="cpu01", work_dir="/w", submit_line="sbatch fit.sh")


def measure(count):
    jobs, ledger, board, notes = [job(number, count) for number in range(count)], Ledger(), Board(0, str), Notes()

    def timed(what, work):
        started = time.perf_counter()
        result = work()
        print(f"  {what} {1000 * (time.perf_counter() - started):,.0f} ms", end="")
        return result

    print(f"{count:8,} jobs:", end="")
    ledger.take_accounting(jobs)
    picture = timed("rows", lambda: board.update(Snapshot(ledger.published()), notes, {}, NOW, {}))
    timed("unchanged poll", lambda: (ledger.take_queue([]), ledger.published()))
    ledger.take_accounting([job(count + 1, count * 4)])
    timed("one change", lambda: board.update(Snapshot(ledger.published()), notes, {}, NOW, {}))
    timed("filter", lambda: arrange(picture, View(filter="fit-12"), NOW))
    timed("sort", lambda: arrange(picture, View(sort="name"), NOW))
    with open("/proc/self/status") as status:
        print(f"  peak {int(status.read().partition('VmHWM:')[2].split()[0]) // 1024:,} MB")


if __name__ == "__main__":
    if sys.argv[1:]:
        measure(int(sys.argv[1]))
    else:
        for size in ("50000", "500000"):
            subprocess.run([sys.executable, __file__, size], check=True)
