"""Reruns on real Slurm: only what failed, on the nodes it had."""

import pytest

SWEEP = """#!/bin/bash
echo "$SLURMD_NODENAME|$RATE|$#|$1" >> seen.$SLURM_ARRAY_TASK_ID
echo "attempt $(wc -l < seen.$SLURM_ARRAY_TASK_ID)"
sleep 1
test -e fixed || (( SLURM_ARRAY_TASK_ID % 2 == 0 ))
"""


def runs(user, task):
    return (user.work / f"seen.{task}").read_text().splitlines()


@pytest.mark.releases
def test_the_failed_tasks_run_again_on_their_nodes_by_both_routes(lab, user):
    submit = ("-a", "0-3", "--exclusive", user.write("job.sh", SWEEP).name, "two words")
    job = user.sbatch(*submit, env={"RATE": "0.3"})
    user.wait_ended(job)

    requeued = user.json("resubmit", job)
    assert [(each["of"], each["id"]) for each in requeued] == [(f"{job}_{task}",) * 2 for task in (1, 3)]
    user.wait_ended(job)
    assert "attempt 1" in (user.work / f"slurm-{job}_1.out").read_text()
    assert "attempt 2" in user.slurmtui("logs", f"{job}_1").stdout

    lab.forget_ended()
    user.write("fixed", "")
    refused = user.slurmtui("resubmit", job, "--yes", check=False)
    assert refused.returncode == 1
    assert "arguments are a guess" in refused.stderr
    submitted = user.json("resubmit", job, "--yes", "--arguments", "'two words'", "--env", "RATE=0.3")
    user.wait_ended(submitted[0]["id"].partition("_")[0])
    for task, each in zip((1, 3), submitted, strict=True):
        assert runs(user, task) == [f"{each['nodes'][0]}|0.3|1|two words"] * 3
    assert [len(runs(user, task)) for task in (0, 2)] == [1, 1]
    assert "attempt 2" in user.slurmtui("logs", f"{job}_1").stdout
