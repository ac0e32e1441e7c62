"""Jobs that wait for a failure follow its rerun, and never start while anything that they need has failed."""

import pytest

from tests.lab import until
from tests.reruns import ROUTES, drain_queue, let_succeed, queued, record, rerun, script, seen

pytestmark = pytest.mark.releases


def stuck(user, *jobs):
    def is_stuck(job):
        return set(queued(user, "%r", job)) == {"DependencyNeverSatisfied"}

    until(lambda: all(map(is_stuck, jobs)), message=lambda: str(queued(user, "%i %r %E")))


@pytest.mark.parametrize("route", ROUTES)
def test_each_kind_of_dependent_starts_once_all_that_it_needs_has_succeeded(user, route):
    def submit(name, *options):
        return record(user, *ROUTES[route], "-J", name, *options, script(user, "job.sh"))

    let_succeed(user, "a.0", "b.0", "b.2")
    one, two, a, b = submit("one"), submit("two"), submit("a", "-a0-2"), submit("b", "-a0-2")
    waits = {
        "single": f"afterok:{one}",
        "either": f"afterok:{one}?afterok:{two}",
        "mixed": f"afterok:{one},afterany:{two},singleton",
        "task": f"afterok:{a}_1",
        "both": f"afterok:{one}:{two}",
        "array": f"afterok:{a}",
    }
    jobs = {name: submit(name, "-d", dependency) for name, dependency in waits.items()}
    submit("each", "-a0-2", "-d", f"aftercorr:{a}")
    submit("pairs", "-a0-2", "-d", f"aftercorr:{a}:{b}")
    user.wait_ended(one, two, a, b)
    stuck(user, *jobs.values())

    let_succeed(user, "one", "a.1")
    said = user.slurmtui("resubmit", one, f"{a}_1").stderr
    stuck_line = next(line for line in said.splitlines() if "still cannot start" in line)
    assert f"{jobs['both']}, " in stuck_line
    for name in ("single", "either", "mixed", "task", "each.0", "each.1", "pairs.0"):
        assert len(seen(user, name, 1)) == 1
    assert [name for name in ("both", "array", "each.2", "pairs.1", "pairs.2") if seen(user, name)] == []

    let_succeed(user, "two", "a.2", "b.1")
    assert "cannot start" not in user.slurmtui("resubmit", two, a, b).stderr
    drain_queue(user)
    assert all(seen(user, name) for name in ("both", "array", "each.2", "pairs.1", "pairs.2"))


def test_a_second_failure_that_slurm_never_noticed_and_has_forgotten_still_blocks(lab, user):
    job = script(user, "job.sh")
    first, second, fine = (record(user, "-H", "-J", name, job) for name in ("first", "second", "fine"))
    dependent = record(user, "-Jdependent", "-d", f"afterok:{first}:{second}:{fine}", job)
    user.run("scontrol", "release", first)
    stuck(user, dependent)
    let_succeed(user, "fine")
    user.run("scontrol", "release", f"{second},{fine}")
    user.wait_ended(first, second, fine)
    lab.forget_ended()

    # The rerun of the first fails too, so the dependent still names the job before it.
    failed_again = rerun(user, first)
    assert str(failed_again) not in queued(user, "%E", dependent)[0]
    user.wait_ended(failed_again)
    let_succeed(user, "first", "second")
    user.wait_ended(rerun(user, second))
    stuck(user, dependent)
    rerun(user, failed_again, "--yes", "--cpus", "1")
    seen(user, "dependent", 1)
    assert len(seen(user, "first")) == 3


def test_why_gives_the_reason_for_an_array_that_is_partly_done_and_partly_stuck(user):
    let_succeed(user, "first.0", "second.0")
    first = record(user, "-a0-1", script(user, "first"))
    second = record(user, "-a0-1", f"--dependency=aftercorr:{first}", script(user, "second"))
    user.wait_ended(first, f"{second}_0")
    until(lambda: "never starts" in user.json("why", second)["summary"])
    assert "never starts" in user.json("list", second)[0]["why"]
