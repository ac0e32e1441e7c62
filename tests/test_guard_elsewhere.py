"""The A key on a job of another cluster, and of a host that is reached over SSH."""

from contextlib import closing

from tests.lab import until
from tests.lab.second_cluster import SecondCluster
from tests.lab.ssh import Laptop
from tests.test_guard import OUT_OF_MEMORY, script
from tests.test_wait_retry import runs


def arm(screen):
    screen.keys("A")
    screen.wait_for("CPU hours")
    screen.keys("y")
    screen.wait_for("guarded")


def test_the_key_guards_a_job_on_its_own_cluster(make_lab, no_slurm):
    lab = make_lab()
    with closing(SecondCluster(lab)) as other, closing(Laptop(lab, no_slurm)) as laptop:
        user = lab.new_user()
        laptop.add_host("tycho", user)
        user.slurmtui("sbatch", "-M", "other", *script(user, "job", OUT_OF_MEMORY))
        near, far = user.tmux("slurmtui", "-M", "other"), laptop.tmux("slurmtui", "--host", "tycho", "-M", "other")
        far.wait_for("RUNNING")
        arm(far)
        until(lambda: list(user.state_dir.glob("other/guards/probe-passed.json")))
        far.keys("A")
        far.wait_for("Stop guarding 1 on other?")
        far.keys("y")
        far.wait_for("No longer guarding")
        until(lambda: other.admin("squeue", "-ho", "%j").split() == ["job"])

        near.keys("C-r")
        near.wait_gone("guarded")
        arm(near)
        assert "slurmtui-guard" in other.admin("squeue", "-ho", "%j") and not lab.admin("squeue", "-h")
        user.write("go", "")
        until(lambda: not other.admin("squeue", "-h") and "1 completed" in user.slurmtui("guard", "-M", "other").stdout)
        assert [run.split()[1] for run in runs(user, "job")] == ["100", "200"]
        near.keys("C-r")
        near.wait_for("retried with 200M")
