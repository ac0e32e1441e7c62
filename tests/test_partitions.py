"""Why jobs wait, and what the cluster has free, on real Slurm."""

import re

import pytest

from tests.lab import until
from tests.test_control import parked, show_only, submit


@pytest.mark.releases
def test_real_reasons_in_plain_words(make_lab):
    lab = make_lab("AccountingStorageEnforce=limits,qos")
    lab.admin("sacctmgr", "-iQ", "modify", "qos", "normal", "set", "MaxJobsPerUser=1", "MaxTRESPerJob=cpu=4")
    lab.drain("cpu04", "new fans")
    user, colleague, unlucky = (lab.new_user() for _ in range(3))
    failed = user.sbatch("-H", "--wrap", "exit 1")
    doomed = submit(user, "doomed", "-d", f"afterok:{failed}")
    user.run("scontrol", "release", failed)
    user.wait_ended(failed)
    running = submit(user, "running")
    user.wait_state(running, "RUNNING")
    expected = {
        doomed: (f"never starts: needs {failed}", True),
        submit(user, "next", "-d", f"afterok:{running}"): (f"waits for {running}", False),
        submit(user, "second"): ("at the QOS limit on jobs per user", False),
        submit(user, "held", "-H"): ("held", False),
        parked(colleague, "parked"): ("its partition is down", False),
        submit(colleague, "long", "-t", "3-0"): ("never starts: its time is over the partition's limit", True),
        submit(colleague, "big", "-c", "6"): ("never starts: outside the QOS limit on cpu per job", True),
        submit(unlucky, "pinned", "-w", "cpu04"): ("pinned to cpu04, drained", False),
    }

    def shown():
        lines = "".join(each.slurmtui("list").stdout for each in (user, colleague, unlucky))
        found = re.findall(r"^(.) (\d+) +\S+ +PENDING +(?:starts ~[^,]*, )?(.*)", lines, re.M)
        return {int(job): (why, mark == "✗") for mark, job, why in found}

    until(lambda: shown() == expected, message=lambda: f"{shown()}\n{lab.admin('squeue')}")
    screen = colleague.tmux("slurmtui", "--filter", "long")
    screen.wait_for("To fix: edit its time, or its partition.")


def test_partitions_and_neighbours_are_asked_for_on_the_key(user, lab):
    colleague = lab.new_user()
    lab.drain("cpu04", "new fans")
    mine = submit(user, "mine", "-p", "gpu", "-w", "gpu01", "-c2", "--gres=gpu:1")
    theirs = submit(colleague, "theirs", "-p", "gpu", "-w", "gpu01", "-c3", "--gres=gpu:2")
    user.wait_state(mine, "RUNNING")
    colleague.wait_state(theirs, "RUNNING")
    calls = user.count_calls()
    screen = user.tmux("slurmtui")
    screen.wait_for("gpu01")
    show_only(screen, "mine")
    assert not calls.of("sshare")
    screen.keys("p")
    text = screen.wait_for("Fair share")
    assert re.search(r"batch\* +up +3/4 +24/32 +48h00", text)
    assert re.search(r"gpu +up +1/2 +11/16 +5/8 +24h00", text)
    assert re.search(r"parked +down +0/4 +0/32", text)
    assert 'cpu04 drained: "new fans"' in text
    assert re.search(r"[01]\.\d\d in root", text)
    screen.keys("Escape", "W")
    screen.wait_for(re.compile(rf"{theirs} +{colleague.name} +3 CPUs, 2 GPUs"))
