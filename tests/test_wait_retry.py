"""`slurmtui wait --retry` on real Slurm."""

import re

from tests.test_wait import GATE, Waiting

NETWORK = "echo 'ConnectionResetError: [Errno 104] Connection reset by peer'; exit 1"
# Fails as often as its argument says, and notes each run.
FLAKY = f"""#!/bin/sh
echo "$RATE $SLURMD_NODENAME" >> runs.$SLURM_JOB_NAME
test $(wc -l < runs.$SLURM_JOB_NAME) -gt $1 || {{ {NETWORK}; }}
"""


def runs(user, name):
    return (user.work / f"runs.{name}").read_text().splitlines()


def lose(lab, node):
    lab.drain(node, "fire")  # Or it would be back in service as soon as its daemon is heard from.
    lab.admin("scontrol", "update", f"nodename={node}", "state=down", "reason=fire")


def recorded(user, *args, **options):
    return int(user.slurmtui("sbatch", "--parsable", *args, **options).stdout)


def test_only_passing_failures_are_rerun_only_exactly_and_only_so_often(user):
    script = user.write("flaky.sh", FLAKY)
    rate = {"env": {"RATE": "0.3"}}
    requeued = user.sbatch("-J", "requeued", script, "1", **rate)
    after = user.sbatch("-d", f"afterok:{requeued}", "--wrap", "true")
    submitted = recorded(user, "-J", "submitted", "--no-requeue", script, "2", **rate)
    hopeless = recorded(user, "-J", "hopeless", "--no-requeue", script, "9")
    unknown = user.sbatch("-J", "unknown", "--no-requeue", script, "1", **rate)
    bug = user.sbatch("-J", "bug", "--wrap", "echo >> runs.bug; python -c 1/0")
    user.write("flaky.sh", "#!/bin/sh\necho edited >> runs.$SLURM_JOB_NAME\n")

    healed = Waiting(user, requeued, after, submitted, "--retry", "2", "--fail-fast")
    said = Waiting(user, hopeless, unknown, bug, "--retry", "2").ends(1)
    assert healed.ends(0).endswith("\n3 completed\n")
    assert "(network). Not rerun: --retry 2 is used up" in said
    assert f"{unknown} unknown: FAILED" in said and "Not rerun: --retry makes only exact reruns" in said
    assert f"{bug} bug: FAILED: ZeroDivisionError: division by zero (exception)\n" in said
    counts = {"requeued": 2, "submitted": 3, "hopeless": 3, "unknown": 1, "bug": 1}
    assert {name: len(runs(user, name)) for name in counts} == counts
    for name in ("requeued", "submitted"):
        assert len(set(runs(user, name))) == 1 and runs(user, name)[0].startswith("0.3 cpu")

    # A later wait follows the reruns that were made, and makes none.
    Waiting(user, submitted, "--retry", "1").ends(0)
    Waiting(user, submitted).ends(1)
    assert len(runs(user, "submitted")) == 3


def test_a_pinned_node_that_is_out_of_service_is_never_swapped_unasked(lab, user):
    job = recorded(user, "-J", "job", "--no-requeue", "--wrap", f"echo $SLURMD_NODENAME >> runs.job; {GATE}")
    user.wait_state(job, "RUNNING")
    waiting = Waiting(user, job, "--retry", "1")
    waiting.says("1 running")
    (node,) = runs(user, "job")
    lose(lab, node)
    assert re.search(rf"\(node-failure\). Not rerun: {node} is \w+; --nodes other", waiting.ends(1))
    user.write("go", "")
    # Two pipelines that wait for one job rerun it once.
    for each in [Waiting(user, job, "--retry", "1", "--nodes", "other") for _ in range(2)]:
        each.ends(0)
    assert len(set(runs(user, "job"))) == len(runs(user, "job")) == 2


def test_a_rerun_whose_node_goes_down_is_not_waited_for_in_vain(lab, user):
    job = user.sbatch("-J", "job", user.write("job.sh", f"{FLAKY}{GATE}\n"), "1")
    waiting = Waiting(user, job, "--retry", "3")
    waiting.says("Reran")
    user.wait_state(job, "RUNNING")
    node = runs(user, "job")[0].strip()
    lose(lab, node)
    assert re.search(rf"its rerun is left pending: {node} is \w+; --nodes other", waiting.ends(1))
