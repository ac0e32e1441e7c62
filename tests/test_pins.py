"""Named pins and `--pin JOBID`, on real Slurm."""

import os

import pytest

from slurmtui.session.session import Session
from slurmtui.settings.values import Settings
from slurmtui.slurm.cluster import SlurmCluster
from slurmtui.store.records import NamedPin
from tests.test_sbatch import queued, store_of, submit

TRUE = ("--wrap", "true")


def nodes_of(user, job):
    return user.run("squeue", "-h", "-t", "all", "-j", job, "-o", "%N").stdout.strip()


def refusal(user, *words, status=1, **options):
    before = user.run("squeue", "--me", "-h", "-t", "all", "-o", "%i").stdout
    done = user.slurmtui("sbatch", *words, check=False, **options)
    assert (done.returncode, done.stdout) == (status, ""), done.stderr
    assert sorted(user.run("squeue", "--me", "-h", "-t", "all", "-o", "%i").stdout.split()) == sorted(before.split())
    return done.stderr


@pytest.mark.releases
def test_later_runs_get_exactly_the_nodes_of_the_first(user, lab):
    script = "#!/bin/sh\n#SBATCH -N 1-3\ntrue\n"
    user.write("job.sh", script)
    first = submit(user, "--pin", "bench", "-N2", "-x", "cpu[01-02]", *TRUE)
    later = [
        submit(user, "--pin", "bench", "job.sh"),
        submit(user, "--pin=bench", "-N", "2-4", "--", "job.sh"),
        submit(user, "--pin", "bench", input=script),
        submit(user, "--pin", "bench", "-n", "10", *TRUE),
    ]
    by_id = submit(user, "--pin", first, "-N2", *TRUE)
    user.wait_ended(first, *later, by_id)
    assert {nodes_of(user, job) for job in (first, *later, by_id)} == {"cpu[03-04]"}

    lab.drain("cpu04", "ECC errors")
    done = user.slurmtui("sbatch", "--pin", "bench", "--parsable", "job.sh")
    assert 'cpu04 of pin bench is drained ("ECC errors")' in done.stderr
    waiting = int(done.stdout)
    assert user.run("squeue", "-h", "-j", waiting, "-o", "%T %n").stdout == "PENDING cpu[03-04]\n"

    (pin,) = user.json("pins")
    assert (pin["name"], pin["nodes"]) == ("bench", ["cpu03", "cpu04"])
    assert pin["node_states"]["cpu04"] == {"state": "drained", "reason": "ECC errors"}
    assert [(run["id"], run["state"], run["nodes"]) for run in pin["runs"]] == [
        *((str(job), "COMPLETED", ["cpu03", "cpu04"]) for job in (first, *later)),
        (str(waiting), "PENDING", None),
    ]
    text = user.slurmtui("pins").stdout
    assert "bench  cpu[03-04]  6 runs" in text and 'cpu04  drained  "ECC errors"' in text


def test_what_does_not_fit_a_pin_is_refused_with_the_reason(user):
    first = submit(user, "--pin", "bench", "-w", "cpu[02-03]", *TRUE)
    user.wait_ended(first)
    three = "#!/bin/sh\n#SBATCH --nodes=3\ntrue\n"
    user.write("three.sh", three)
    both_counts = "pin bench has 2 nodes (cpu[02-03]), and this job asks for "
    for words, reason in {
        ("-N1", *TRUE): both_counts + "1\n",
        TRUE: both_counts + "1\n",
        ("three.sh",): both_counts + "3\n",
        ("-N3-4", *TRUE): both_counts + "3-4\n",
        ("-N2", "-n1", *TRUE): both_counts + "1\n",
        ("-n8", "--ntasks-per-node=2", *TRUE): both_counts + "4\n",
        ("-w", "cpu[01-02]", *TRUE): "nodes of its own",
        ("-N2", "-x", "cpu03", *TRUE): "excludes cpu03",
        ("-N2", "-H", "-p", "gpu", *TRUE): "partition gpu does not have",
        ("-N2", "-M", "far", *TRUE): "this job is for far",
        ("-n1", ":", "-n1", "three.sh"): "heterogeneous",
        ("missing.sh",): "missing.sh",
    }.items():
        assert reason in refusal(user, "--pin", "bench", *words), words
    assert both_counts + "3\n" in refusal(user, "--pin", "bench", input=three)
    assert "no job 987654" in refusal(user, "--pin", "987654", *TRUE, status=2)
    assert "a name of up to 64" in refusal(user, "--pin", "../x", *TRUE, status=2)
    assert "cannot save" in refusal(user, "--pin", "new", *TRUE, env={"XDG_STATE_HOME": "/etc/passwd"})

    shim = user.shim("sinfo", '$REAL "$@" | sed s/cpu03/cpu93/g')
    other = user.shim("scontrol", '$REAL "$@" | sed s/cpu03/cpu93/g')
    assert "does not list cpu03" in user.slurmtui("sbatch", "--pin", "bench", "-N2", "--test-only", *TRUE).stderr
    assert user.json("pins")[0]["node_states"]["cpu03"]["state"] == "missing"
    shim.unlink()
    other.unlink()

    assert user.slurmtui("pins", "--forget", "bnch", check=False).returncode == 2
    assert user.slurmtui("pins", "--forget", "bench").stdout == ""
    assert user.json("pins") == []
    anew = submit(user, "--pin", "bench", "-w", "cpu04", *TRUE)
    user.wait_ended(anew)
    assert [(pin["nodes"], len(pin["runs"])) for pin in user.json("pins")] == [(["cpu04"], 1)]


def test_the_next_run_waits_for_the_first_and_chooses_if_that_got_no_nodes(user):
    assert user.slurmtui("sbatch", "--pin", "bench", "--nonsense", *TRUE, check=False).returncode != 0
    assert user.json("pins") == []
    first = submit(user, "--pin", "bench", "--hold", *TRUE)
    second = user.popen("slurmtui", "sbatch", "--pin", "bench", "--parsable", "--hold", "-w", "cpu03", *TRUE)
    assert f"waiting for job {first}, the first run of pin bench" in second.stderr.readline()
    assert queued(user) == [first]

    user.run("scancel", first)
    printed, said = second.communicate(timeout=60)
    assert "still unset" in said
    assert "has none to pin" in refusal(user, "--pin", first, *TRUE)
    third = user.popen("slurmtui", "sbatch", "--pin", "bench", "--parsable", *TRUE)
    assert f"waiting for job {int(printed)}" in third.stderr.readline()
    user.run("scontrol", "release", int(printed))
    user.wait_ended(int(third.communicate(timeout=60)[0]))
    assert [run["nodes"] for run in user.json("pins")[0]["runs"]] == [[], ["cpu03"], ["cpu03"]]
    assert f"job {first}  CANCELLED  no allocation" in user.slurmtui("pins").stdout


def test_simultaneous_first_runs_share_one_node(user):
    # Left to itself, Slurm gives each of these a node of its own.
    words = ("slurmtui", "sbatch", "--pin", "race", "--parsable", "--exclusive", "--wrap", "sleep 600")
    racing = [user.popen(*words) for _ in range(4)]
    jobs = [int(each.communicate(timeout=90)[0]) for each in racing]
    (node,) = user.json("pins")[0]["nodes"]
    assert nodes_of(user, min(jobs)) == node
    assert sorted(user.run("squeue", "--me", "-h", "-o", "[%n]").stdout.split()) == ["[]", *[f"[{node}]"] * 3]


def test_an_array_is_pinned_by_one_task(user):
    done = user.slurmtui("sbatch", "--pin", "sweep", "--parsable", "-a", "0-1", "--exclusive", "--wrap", "sleep 600")
    assert "first to start" in done.stderr
    array = int(done.stdout)
    user.wait_state(array, "RUNNING")
    (pin,) = user.json("pins")
    assert (pin["nodes"], len(pin["runs"][0]["nodes"])) == ([nodes_of(user, f"{array}_0")], 2)
    assert "had different nodes" in refusal(user, "--pin", array, *TRUE)
    job = submit(user, "--pin", f"{array}_1", *TRUE)
    assert user.run("squeue", "-h", "-j", job, "-o", "%n").stdout.strip() == nodes_of(user, f"{array}_1")


def test_without_accounting_a_pin_is_kept_by_watching_and_never_guessed(make_lab, monkeypatch):
    lab = make_lab(accounting=False)
    user = lab.new_user()
    watched = submit(user, "--pin", "watched", "-H", "-w", "cpu03", *TRUE)
    unseen = submit(user, "--pin", "unseen", "-H", *TRUE)
    user.run("scontrol", "release", watched)
    user.wait_ended(watched)

    monkeypatch.setenv("PATH", user.shim_path())
    cluster = SlurmCluster(str(user.uid))
    cluster.own = True
    session = Session(cluster, Settings(), store=store_of(user))
    session.refresh()
    calls = len(cluster.calls())
    session.tidy()
    files = set(user.state_dir.rglob("*"))
    session.tidy()
    assert (len(cluster.calls()), set(user.state_dir.rglob("*"))) == (calls, files)
    assert session.store.records("pins", NamedPin)["watched"].nodes == ("cpu03",)
    for file in files:
        os.chown(file, user.uid, user.uid)

    user.run("scontrol", "release", unseen)
    user.wait_ended(unseen)
    lab.forget_ended()
    assert "slurmtui pins --forget unseen" in refusal(user, "--pin", "unseen", *TRUE)
    job = submit(user, "--pin", "watched", "-H", *TRUE)
    assert user.run("squeue", "-h", "-j", job, "-o", "%n").stdout == "cpu03\n"


@pytest.mark.releases
def test_a_pin_keeps_only_the_partitions_that_have_its_nodes(strict_user):
    def run():
        done = strict_user.slurmtui("sbatch", "--pin", "bench", "--parsable", "-p", "gpu,batch", "--wrap", "true")
        strict_user.wait_ended(int(done.stdout))

    run()
    run()
    (pin,) = strict_user.json("pins")
    assert [(each["state"], each["nodes"]) for each in pin["runs"]] == [("COMPLETED", pin["nodes"])] * 2
