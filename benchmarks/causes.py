"""Score the rules on the labelled logs, and time them: python benchmarks/causes.py [--misses] [CORPUS...]"""

import argparse
import hashlib
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parent.parent
sys.path.insert(0, str(ROOT))

from slurmtui.causes.diagnose import Diagnoser  # noqa: E402
from slurmtui.causes.finding import Finding  # noqa: E402
from slurmtui.logs.files import open_log  # noqa: E402
from slurmtui.model.job import Exit, Job  # noqa: E402

JOB = Job(1, 1, 0, "train", "FAILED", exit=Exit(1))
WORK = "".join(f"epoch {step // 90} step {step} loss {1 / (step + 1):.4f} lr 3.0e-04\n" for step in range(2000))
NAMES = "".join(f"copying /data/set/{hashlib.md5(bytes(number)).hexdigest()}.png\n" for number in range(2000))
TRACEBACK = "Traceback (most recent call last):\n  File \"a.py\", line 3, in <module>\n    cfg['lr']\nKeyError: 'lr'\n"
COLD = """
import sys, time, re, slurmtui.model.job, slurmtui.system.errors
job = slurmtui.model.job.Job(1, 1, 0, "train", "FAILED")
start = time.process_time()
from slurmtui.causes.diagnose import Diagnoser
Diagnoser().diagnose(job, sys.argv[1:])
print(time.process_time() - start)
"""


class Result(NamedTuple):
    case: dict[str, str]
    found: Finding
    right_cause: bool
    right_line: bool


def judge(corpus: Path, folder: Path) -> list[Result]:
    """A line is right when it holds the evidence. For a healthy log, no line is the right one."""
    results = []
    for case in map(json.loads, corpus.read_text().splitlines()):
        data = case["log"].encode()
        (path := folder / "job.out").write_bytes(data)
        found = Diagnoser().diagnose_file(str(path))
        line = b"" if found.offset is None else data[found.offset :].partition(b"\n")[0]
        right_line = case["evidence"].encode() in line if case["evidence"] else found.cause == "none"
        results.append(Result(case, found, found.cause == case["cause"], right_line))
    return results


def report(corpus: Path, folder: Path, misses: bool) -> None:
    results = judge(corpus, folder)
    for origin in ("all", "real", "written"):
        if some := [result for result in results if origin in ("all", result.case.get("origin"))]:
            causes, lines = sum(result.right_cause for result in some), sum(result.right_line for result in some)
            scores = f"cause {causes} ({causes / len(some):.1%}), line {lines} ({lines / len(some):.1%})"
            print(f"{corpus.stem}, {origin}, {len(some)} logs: {scores}")
    for case, found, right_cause, right_line in results:
        if misses and not (right_cause and right_line):
            print(f"  {case['id']}: {case['cause']} {case['evidence']!r}, not {found.cause} {found.evidence!r}")


def cpu(action: Callable[[], object], times: int = 1000) -> float:
    start = time.process_time()
    for _ in range(times):
        action()
    return time.process_time() - start


def timings(folder: Path) -> None:
    diagnoser, path = Diagnoser(), folder / "job.out"
    for name, text, size in (
        ("85 KB, ending in an exception", WORK + TRACEBACK, 0),
        ("85 KB, with no cause", WORK, 0),
        ("lines that all differ, ending in an exception", NAMES + TRACEBACK, 0),
        ("lines that all differ, with no cause", NAMES, 0),
        ("10 KB", WORK[-10_000:] + TRACEBACK, 0),
        ("10 GB", WORK + TRACEBACK, 10 * 1024**3),
    ):
        with path.open("w") as file:
            file.seek(size)
            file.write(text)
        print(f"1,000 logs of {name}: {cpu(lambda: diagnoser.diagnose(JOB, [str(path)])):.2f} s of CPU")
    with open_log(str(path)) as log:
        print(f"1,000 log ends: {cpu(lambda: diagnoser.log_end(log, str(path))):.2f} s of CPU")
    path.write_text(WORK)
    print(f"1,000 clean logs of completed jobs: {cpu(lambda: diagnoser.ending(str(path))):.2f} s of CPU")
    path.write_text(WORK + TRACEBACK)
    cold = min(float(subprocess.check_output([sys.executable, "-c", COLD, path], cwd=ROOT)) for _ in range(5))
    print(f"import and first diagnosis: {cold * 1000:.1f} ms of CPU")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", nargs="*", type=Path, help="score only these, and time nothing")
    parser.add_argument("--misses", action="store_true", help="list the logs that were misjudged")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for corpus in options.corpus or sorted((ROOT / "tests/corpus").glob("*.jsonl")):
            report(corpus, Path(scratch), options.misses)
        if not options.corpus:
            timings(Path(scratch))
