"""Counts the paths looked up in the Python installation, each a round trip on a shared home. Needs root and strace.

python -m benchmarks.lookups PATH/TO/slurmtui
"""

import os
import re
import subprocess
import sys
from pathlib import Path

from benchmarks.screen import JOB_NAME_PREFIX, Terminal
from benchmarks.workload import HERE, loaded_lab

STRACE = ("strace", "-f", "-s", "100000", "-e", "trace=%file,write", "-o")


def count(trace, installation):
    """Up to the first job that is painted, if any is."""
    found = 0
    for line in trace.read_text().splitlines():
        call, first_text = re.match(r'\S* *(\w*)[^"]*"?(.*)', line).groups()
        if call == "write" and "\\33" in first_text and JOB_NAME_PREFIX.decode() in first_text:
            break
        found += call != "write" and first_text.startswith(installation)
    return found


def before_the_first_job(command, trace, installation):
    terminal = Terminal(" ".join([*STRACE, str(trace), command]), os.environ)
    if not terminal.read_for(60, JOB_NAME_PREFIX):
        raise TimeoutError(command)
    terminal.read_for(1)
    terminal.close()
    return count(trace, installation)


def main():
    ours = os.path.abspath(sys.argv[1])
    python = str(Path(ours).with_name("python"))
    folders = "import sys, os; print(sys.prefix, os.path.dirname(os.__file__))"
    installation = tuple(subprocess.check_output([python, "-c", folders], text=True).split())
    with loaded_lab("small") as work:
        trace = work / "trace"
        floor = before_the_first_job(f"{python} {HERE / 'floor.py'}", trace, installation)
        before_the_first_job(ours, trace, installation)  # The first start of all also asks for the cluster's name.
        found = before_the_first_job(ours, trace, installation)
        print(f"before the first job: {found:,} paths, {found / floor:.2f} x the floor ({floor:,})")
        subprocess.run([*STRACE, trace, ours, "sbatch", "-Q", "-p", "parked", "train.sh"], cwd=work, check=True)
        print(f"the recording sbatch: {count(trace, installation):,} paths")


if __name__ == "__main__":
    main()
