"""A SlurmCluster in the test's own process, acting as one of a lab's ordinary users."""

import pytest

from slurmtui.slurm.cluster import SlurmCluster
from tests.lab import User


def connect(user: User, monkeypatch: pytest.MonkeyPatch) -> SlurmCluster:
    monkeypatch.setenv("PATH", user.shim_path())
    with monkeypatch.context() as patch:
        patch.setattr("os.getuid", lambda: user.uid)
        return SlurmCluster()
