"""Finder on the jobs of real submitit."""

from contextlib import closing
from pathlib import Path

import pytest

from slurmtui.logs.find import Finder
from slurmtui.logs.results import scan_results
from slurmtui.slurm.cluster import SlurmCluster
from slurmtui.store.files import Folder
from slurmtui.store.store import Store


def test_each_task_leads_to_its_traceback_live_and_from_accounting(lab, user, monkeypatch, tmp_path):
    pytest.importorskip("submitit")
    user.run("python", "-c", "import submitit; submitit.SlurmExecutor('runs/%j').map_array(int, ['x', 'y'])")
    (base,) = scan_results(str(user.work)).ids
    user.wait_ended(base)
    monkeypatch.setenv("PATH", user.shim_path())
    with closing(SlurmCluster(str(user.uid))) as cluster:
        jobs = cluster.queue() + cluster.look_up([base])
    assert len(jobs) == 4
    for job in jobs:
        found = Finder(Store(Folder(str(tmp_path))), user.name).find(job)
        assert (found.launcher.name, found.main.label) == ("submitit", f"{job.id}_0_log.out")
        assert f"base 10: '{'xy'[job.task_id]}'" in Path(found.telling[0]).read_text()
