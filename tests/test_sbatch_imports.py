"""What a plain `slurmtui sbatch` loads. Each module is four round trips on a shared home, and each package thirteen."""

import subprocess
import sys

import pytest

from slurmtui.store.files import Folder
from slurmtui.store.store import Store

MOST_OF_OURS = 35  # With one more, Python 3.15 under conda looks up over 400 paths.
PYTHONS = "argparse bisect dataclasses hashlib importlib math pathlib platformdirs shutil subprocess tempfile zlib"
OURS = "model rows session settings slurm store.records store.store system.workers"
NOT_NEEDED = {*PYTHONS.split(), *(f"slurmtui.{name}" for name in OURS.split())}
# It runs without site, since a .pth file may load anything.
PROGRAM = """
import sys
sys.path[:] = {path!r}
from slurmtui.cli.main import run
status = run(sys.argv[1:])
print(*sys.modules, file=sys.stderr)
sys.exit(status)
"""


@pytest.mark.parametrize("words", [["job.sh", "data"], ["-Q", "job.sh"], ["--parsable", "--wrap", "true"]])
def test_a_plain_submission_loads_little(tmp_path, words):
    (tmp_path / "sbatch").write_text("#!/bin/sh\necho Submitted batch job 7\n")
    (tmp_path / "sbatch").chmod(0o755)
    (tmp_path / "slurm.conf").write_text("ClusterName=mock\n")
    (tmp_path / "job.sh").write_text("#!/bin/sh\n#SBATCH --time=5\ntrue\n")
    variables = {"PATH": str(tmp_path), "HOME": str(tmp_path), "SLURM_CONF": str(tmp_path / "slurm.conf")}
    command = [sys.executable, "-IS", "-c", PROGRAM.format(path=sys.path), "sbatch", *words]
    for _ in ("the first of all", "a later one"):
        done = subprocess.run(command, env=variables, cwd=tmp_path, capture_output=True, text=True, check=True)
        loaded = set(done.stderr.split())
        assert not loaded & NOT_NEEDED
        assert sum(name.startswith("slurmtui") for name in loaded) <= MOST_OF_OURS
    assert Store(Folder(f"{tmp_path}/.local/state/slurmtui/mock")).shard(7).items("submissions")
