"""Two clusters on one slurmdbd, with the same job ids."""

import json
import re
from contextlib import closing

import pytest

from tests.lab.second_cluster import SecondCluster

pytestmark = pytest.mark.releases
FAILS_ONCE = """#!/bin/sh
echo "$SLURM_CLUSTER_NAME $SLURMD_NODENAME $RATE" >>runs
test -e mended || { echo "ValueError: broken on $SLURM_CLUSTER_NAME" >&2; exit 1; }
"""


@pytest.fixture
def site(make_lab):
    lab = make_lab()
    with closing(SecondCluster(lab)) as other:
        yield lab.new_user(), other


def listed(user, *words, **options):
    return sorted((job["cluster"], job["id"], job["name"]) for job in user.json("list", *words, **options))


def test_every_command_finds_a_job_on_its_own_cluster(site):
    user, other = site
    user.write("job.sh", FAILS_ONCE)
    user.sbatch("-J", "here", "--wrap=true")
    there = ("-M", "other", "-J", "there", "--no-requeue", "-w", "far02", "-o", "there-%j.out", "job.sh")
    assert user.slurmtui("sbatch", *there, env={"RATE": "0.3"}).stdout == "Submitted batch job 1 on cluster other\n"
    user.sbatch("-M", "other", "-J", "only", "--wrap=true")
    user.wait_ended(1)
    other.wait_ended(user)

    at_home, away = [("lab", "1", "here")], [("other", "1", "there"), ("other", "2", "only")]
    assert listed(user) == listed(user, "-M", "lab") == at_home
    assert listed(user, "-M", "other") == listed(user, env={"SLURM_CLUSTERS": "other"}) == away
    assert listed(user, "-M", "all") == listed(user, env={"SLURM_CLUSTERS": "other,lab"}) == at_home + away
    assert listed(user, "-M", "lab", env={"SLURM_CLUSTERS": "other"}) == at_home
    assert listed(user, "-M", "all", "--filter", "cluster:lab") == at_home
    assert listed(user, "1", "2@other") == [*at_home, away[1]]
    assert listed(user, "-M", "all", "2") == away[1:]
    assert user.slurmtui("list", "-M", "all").stdout.splitlines()[1].split()[1:3] == ["1@other", "there"]
    for words, reason in {
        ("why", "-M", "all", "1"): "1 may be 1@lab or 1@other",
        ("resubmit", "-M", "all", "1"): "1 may be 1@lab or 1@other",
        ("list", "-M", "all", "9"): "no job 9",
        ("list", "-M", "nowhere"): "no cluster nowhere here: this site has lab",
        ("wait", "1@nowhere"): "no cluster nowhere",
        ("list", "-M", ","): "-M needs",
    }.items():
        refused = user.slurmtui(*words, check=False)
        assert (refused.returncode, reason in refused.stderr) == (2, True), refused.stderr

    def waited(*words, **options):
        return user.slurmtui("wait", *words, check=False, **options).returncode

    assert (waited(1), waited(1, env={"SLURM_CLUSTERS": "other"}), waited("1@lab", "2@other")) == (0, 1, 0)
    assert waited("-", input="Submitted batch job 1 on cluster other\n") == waited("-", input="1\n1;other\n") == 1
    assert "broken on other" in user.slurmtui("logs", "1@other").stdout
    assert "broken on other" in user.json("why", "-M", "other", 1)["summary"]

    both = ("1@lab", "1@other")
    assert re.findall(r"(?m)^1@\w+ \w+", user.slurmtui("why", *both).stdout) == ["1@lab here", "1@other there"]
    assert user.slurmtui("why", "-M", "all").stdout == user.slurmtui("why", "-M", "all", "1@other").stdout
    assert re.findall(r"(\d) of 1 job failed", user.slurmtui("why", "--report", *both).stdout) == ["0", "1"]
    for options in ((), ("-f",)):
        assert "there-1.out on other <==\nValueError: broken" in user.slurmtui("logs", *options, *both).stdout
    used = user.json("usage", env={"SLURM_CLUSTERS": "lab,other"})
    assert {each["cluster"]: each["jobs"] for each in used["clusters"]} == {"lab": 1, "other": 2}
    assert used["total"]["jobs"] == 3
    runs = user.json("compare", *both)["runs"]
    assert [(run["cluster"], run["name"]) for run in runs] == [("lab", "here"), ("other", "there")]
    assert user.slurmtui("guard", "-M", "all").stdout == "On lab:\nOn other:\n"

    user.write("mended", "")
    assert json.loads(user.slurmtui("resubmit", "1@other", "--dry-run", "--json").stdout)[0]["exact"]
    sent = user.slurmtui("resubmit", "-M", "other", 1).stdout
    assert sent == "1@other submitted as 3@other on far02\n"
    assert waited("-", input=sent) == 0
    assert (user.work / "runs").read_text() == "other far02 0.3\n" * 2

    (user.work / "mended").unlink()
    assert user.sbatch("-M", "other", "-x", "far01", "job.sh") == 4
    other.wait_ended(user)
    user.write("mended", "")
    assert user.slurmtui("resubmit", 4, "--yes", env={"SLURM_CLUSTERS": "other"}).stdout == "4 requeued on far02\n"
    assert waited("4@other") == 0
    assert listed(user) == at_home

    with user.lab.stopped("slurmctld"):
        partly = user.slurmtui("list", "-M", "all", "--json", check=False)
    assert (partly.returncode, {job["cluster"] for job in json.loads(partly.stdout)}) == (3, {"other"})
    assert partly.stderr.startswith("slurmtui: lab: ")
