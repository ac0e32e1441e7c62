"""Runs every benchmark but the soak, on slurmtui as users install it. Needs root, Slurm and a quiet machine.

python -m benchmarks [PYTHON...]

The first Python runs them all. Each further one repeats those that compare slurmtui with other dashboards.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).parent


def module(name, *arguments):
    return [sys.executable, "-m", f"benchmarks.{name}", *arguments]


def run(python, everything):
    with tempfile.TemporaryDirectory() as venv:
        os.chmod(venv, 0o755)  # The lab's users run it too.
        subprocess.run([python, "-m", "venv", venv], check=True)
        subprocess.run([f"{venv}/bin/pip", "install", "--quiet", HERE.parent], check=True)
        ours = f"{venv}/bin/slurmtui"
        commands = [[HERE / "dashboards", size, ours] for size in ("small", "large")]
        commands.append(module("lookups", ours))
        if everything:
            commands += [module(name, ours) for name in ("features", "commands", "remote")]
            commands += [[sys.executable, HERE / name] for name in ("logs.py", "causes.py")]
            commands += [module("runs"), module("guard")]
        subprocess.run([python, "-V"], check=True)
        for words in commands:
            print("==", *words, flush=True)
            subprocess.run(words, check=True)


for place, python in enumerate(sys.argv[1:] or ["python3"]):
    run(python, everything=place == 0)
