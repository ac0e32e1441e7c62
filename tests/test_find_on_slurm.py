"""Finder names the file that a job really wrote, under every file name pattern."""

import glob
import os
from pathlib import Path

import pytest

from slurmtui.logs.find import Finder
from slurmtui.logs.patterns import escape, tagged
from slurmtui.slurm.cluster import SlurmCluster
from slurmtui.store.files import Folder
from slurmtui.store.store import Store
from tests.lab import until

pytestmark = pytest.mark.releases

SCRIPT = """#!/bin/sh
{directives}
echo out $SLURM_JOB_ID
echo err $SLURM_JOB_ID >&2
"""
OPTIONS = [
    [],
    ["-a", "1,12"],
    ["-e", "only-%j.err"],
    ["-o", "%x-%u-%j.out", "-e", "%J.err", "-J", "fit"],
    ["-o", "%x.out", "-J", "a%jb"],
    ["-o", "plain-%A-%a-%b.out"],
    ["-o", "task-%A_%4a-%b-%j.out", "-a", "7,13"],
    ["-o", "%N-%s-%n-%t-%j.out"],
    ["-o", "pad-%12j-%4x-%3t-%3n-%8s-%9u.out", "-J", "n"],
    ["-o", "odd-%%-%%j-%z-%3z-%j-%"],
    ["-o", "new-%r-%S-%j.out"],
    ["-o", r"c\%j_%j.log"],
    ["-o", r"d\\%j.log"],
    ["-o", "../work/logs/up-%j.out"],
    ["-o", tagged(r"e\%j.log", "try2-%j")],
    ["-o", escape("100%j%%.log")],
    ["-D", "50%x [a]*"],
    ["-D", "a%%b", "-o", "in-%j.out"],
    ["-D", "a%%b"],
    ["-D", "back\\slash"],
    ["-n1", "-o", "het-%j.out", ":", "-n1"],
]


@pytest.fixture
def cluster(user, monkeypatch):
    monkeypatch.setenv("PATH", user.shim_path())
    cluster = SlurmCluster(str(user.uid))
    yield cluster
    cluster.close()


def misses(jobs, store, user):
    finder = Finder(store, user.name)
    wrong = []
    for job in jobs:
        found = finder.find(job, [each for each in jobs if each.base == job.base])
        writer = job.base if job.het_offset else job.raw_id
        if "".join(Path(file.path).read_text() for file in found.files) != f"out {writer}\nerr {writer}\n":
            wrong.append((job.id, job.stdout, job.submit_line, found.looked))
    return wrong


def test_every_pattern_leads_to_the_file_that_the_job_wrote(lab, user, cluster, tmp_path):
    for folder in ("logs", "50%x [a]*", "a%%b", "a%b", "back\\slash"):
        user.mkdir(folder)
    script = user.write("job.sh", SCRIPT.format(directives=""))
    ids = [user.sbatch(*options, script) for options in OPTIONS]
    user.write("header.sh", SCRIPT.format(directives="#SBATCH -o logs/header-%j.out -e 'logs/a b-%j.err'"))
    ids += [user.sbatch("header.sh"), user.sbatch("-o", "line-%j.out", "header.sh")]
    user.wait_ended(*ids)
    watched, unseen = (Store(Folder(str(tmp_path / name))) for name in ("watched", "unseen"))

    live = cluster.queue()
    assert {job.base for job in live} == set(ids)
    watched.remember(live)
    wrong = {"live": misses(live, watched, user)}

    lab.forget_ended()
    recorded = cluster.look_up(ids)
    assert {job.base for job in recorded} == set(ids)
    wrong |= {"seen": misses(recorded, watched, user), "never seen": misses(recorded, unseen, user)}
    assert not any(wrong.values()), "\n".join(map(str, [*wrong.items(), sorted(os.listdir(user.work))]))


def test_the_files_of_every_rank_are_found(user, cluster, tmp_path):
    user.mkdir("ranks")
    script = """#!/bin/bash
LOGS=ranks
srun -l -o "$LOGS/a-%J-%2t.out" -e $LOGS/b-${SLURM_JOB_ID}-%N.err hostname
srun --output=$LOGS/c-%x-%A-%a-%s-%n.out hostname
"""
    base = user.sbatch("-N2", "-n2", "-a", "3", user.write("job.sh", script))
    user.wait_ended(base)
    (job,) = cluster.queue()
    found = Finder(Store(Folder(str(tmp_path))), user.name).find(job)
    assert {file.path for file in found.files[1:]} == set(glob.glob(f"{user.work}/ranks/*"))
    assert len(found.files) >= 6


def test_a_job_renamed_while_it_runs_keeps_its_log(user, cluster, tmp_path):
    base = user.sbatch("-J", "before", "-o", "%x.out", "--wrap", "echo started; sleep 600")
    store = Store(Folder(str(tmp_path)))
    user.wait_state(base, "RUNNING")
    until((user.work / "before.out").exists)
    store.remember(cluster.queue())
    user.run("scontrol", "update", f"JobId={base}", "JobName=after")
    assert Finder(store, user.name).find(cluster.queue()[0]).main.label == "before.out"
