"""Sending a plan, and finishing one that was cut short, on the demo cluster. This needs no root."""

import contextlib
import json
import os

import pytest

from slurmtui.model.cluster import Sbatch
from slurmtui.model.site import Limits
from slurmtui.rerun.apply import held, keep_logs, recovery, send
from slurmtui.rerun.apply.recovery import finish_interrupted
from slurmtui.rerun.apply.send import carry_out
from slurmtui.rerun.plan.planner import make_plan
from slurmtui.rerun.request import typed_values as typed
from slurmtui.rerun.request.facts import Choices
from slurmtui.rerun.request.refused_edits import EVERY_EDIT
from slurmtui.store.records import Rerun
from slurmtui.system.errors import Refused, SlurmUnavailable
from tests.demo_site import DemoSite, Killed, raising

ANEW = "--no-requeue"
ROUTES = {"requeue": (), "held array": (ANEW, "-a0-1", "-c40"), "submit": (ANEW,)}
SILENCE = SlurmUnavailable("Socket timed out")


@pytest.fixture
def site(tmp_path, monkeypatch):
    monkeypatch.setattr(held, "STALE_FOR", 0)
    monkeypatch.setattr(send, "_LOOKS", 1)
    monkeypatch.setattr(send.time, "sleep", lambda _: None)
    with contextlib.closing(DemoSite(tmp_path)) as site:
        yield site


def pins_of(site, job):
    return sorted((each.node_list, False) for each in site.jobs(job))


def next_start(site, job):
    session = site.another_terminal()
    session.refresh([job])
    finish_interrupted(session)


def test_the_failed_tasks_go_back_to_their_own_nodes_with_new_logs(site):
    failed = {job.id: (job.node_list, False) for job in site.jobs(4812) if job.state == "FAILED"}
    assert str(site.rerun(4812)).startswith("Reran 4812_[4,12,17-19,27,30-31]")
    assert site.waiting().items() >= failed.items()
    assert site.flagged(4812) == []
    site.wait(600)
    assert "out of memory" in (site.folder / "slurm-4812_4.out").read_text()
    assert (site.folder / "slurm-4812_4.try2.out").exists()


@pytest.mark.parametrize("options", ROUTES.values(), ids=ROUTES)
def test_two_terminals_make_one_rerun(site, options):
    job, other = site.failed(*options), site.another_terminal()
    pins, stale = pins_of(site, job), make_plan(site.facts(job, other), Choices())
    assert site.rerun(job).sent
    assert "already rerun" in str(carry_out(other, stale))
    assert sorted(site.waiting(job).values()) == pins
    assert "already rerun" in site.plan(job).refusals[0]


def test_a_rerun_that_is_under_way_shuts_out_another_terminal(site):
    job, other = site.failed(), site.another_terminal()
    second, said = make_plan(site.facts(job, other), Choices()), []

    def meanwhile(real, ids):
        said.append(str(carry_out(other, second)))
        real(ids)

    site.around("requeue_held", meanwhile)
    assert site.rerun(job).sent
    assert said == [f"Not rerun: {job}: it is being rerun from another terminal."]


def test_arrays_that_share_a_throttle_go_in_turn(site):
    job = site.failed(ANEW, "-a0-1%1", "-c40", script="true")
    facts = site.facts(job)
    first, second = facts.sources[0].jobs
    apart = (first._replace(node_list="cpu01"), second._replace(node_list="cpu02"))
    facts = facts._replace(sources=[facts.sources[0]._replace(jobs=apart)], refused_edits={EVERY_EDIT})
    before, after = (
        int(each.id.partition("_")[0]) for each in carry_out(site.session, make_plan(facts, Choices())).sent
    )
    assert site.cluster.queue(after)[0].dependency == f"afterany:{before}(unfulfilled)"


def test_a_release_that_does_nothing_leaves_no_job_held(site):
    job = site.failed()
    site.around("release", lambda *_: None)
    new = site.rerun(job).sent[0].id
    assert site.waiting(job) == {new: ("cpu02", False)}


def test_other_nodes_avoid_every_earlier_failure(site):
    job = site.failed("-pgpu")
    for choices in ({}, {"variables": {"A": "1"}}):
        job = int(site.rerun(job, nodes="other", **choices).sent[0].id)
        site.fail(job)
    nodes = [each.node_list for each in site.cluster.look_up(range(4830, job + 1)) if each.name == "job.sh"]
    assert len(nodes) == len(set(nodes)) == 3


def test_a_job_that_waits_for_the_failure_is_pointed_at_its_rerun(site):
    new = site.rerun(4790, time=30 * 3600).sent[0].id
    assert site.cluster.queue(int(new))[0].time_limit == 30 * 3600
    assert site.cluster.queue(4791)[0].dependency == f"afterok:{new}(unfulfilled)"


def test_an_earlier_requeues_change_holds_for_a_new_submission(site):
    job = site.failed("-t5")
    site.rerun(job, time=540, memory=2**30)
    site.wait(3)
    site.fail(job)
    assert "failed the same way" in site.plan(job).concerns[0].text
    (new,) = site.cluster.queue(int(site.rerun(job, variables={"A": "1"}).sent[0].id))
    assert (new.time_limit, new.tres.memory) == (540, 2**30)


@pytest.mark.parametrize("answer", [raising(Refused("no edits here")), lambda *_: None], ids=["refused", "ignored"])
@pytest.mark.parametrize("route", ["requeue", "held array"])
def test_a_pin_that_an_edit_cannot_set_is_given_to_sbatch_from_then_on(site, route, answer):
    job, later = site.failed(*ROUTES[route]), site.failed("-Jlater", *ROUTES[route])
    pins = pins_of(site, job)
    site.around("pin", answer)
    outcome = site.rerun(job)
    assert (outcome.errors, site.flagged(job)) == ([], [])
    assert "submitted anew" in outcome.warnings[0]
    assert sorted(site.waiting(job).values()) == pins
    assert not any(order.is_held for order in site.plan(later).orders)


def test_a_fallback_that_is_less_exact_waits_for_the_user(site):
    job = site.failed()
    site.around("environment", lambda *_: None)
    site.around("update", raising(Refused("no edits here")))
    assert "Its environment is unknown" in str(site.rerun(job))
    assert (site.flagged(job), site.waiting(job)) == ([str(job)], {})
    assert site.rerun(job).sent[0].id != str(job)


def test_a_requeue_whose_log_keeps_its_name_does_not_run(site):
    job = site.failed()
    site.around("update", lambda real, ids, fields: real(ids, {k: v for k, v in fields.items() if k != "StdOut"}))
    assert "would erase the old log" in str(site.rerun(job))
    site.wait(60)
    assert "SIGKILL" in (site.folder / f"slurm-{job}.out").read_text()


@pytest.mark.parametrize(
    ("site_does", "nodes", "words"),
    [
        ("--nodelist=cpu01", "same", "did not take the nodes"),
        ("--nodes=2", "same", "did not take the nodes"),
        ("--exclude=", "other", "did not take the nodes"),
        ("--mem=1G", "same", "4G of memory"),
        ("--time=1", "any", "limit of 1h00"),
    ],
)
def test_a_new_job_that_the_site_has_changed_is_cancelled(site, site_does, nodes, words):
    job = site.failed(ANEW)
    site.around("submit", lambda real, call: real(call._replace(arguments=(*call.arguments[:-1], site_does, "job.sh"))))
    assert words in str(site.rerun(job, nodes=nodes))
    assert site.another_terminal().store.submission(site.jobs(job + 1)).is_copy  # So it is no rerun by hand.
    assert (site.flagged(job), site.waiting(job)) == ([str(job)], {})
    site.mend("submit")
    assert site.rerun(job).sent


def test_a_release_that_loses_tasks_is_taken_back(site):
    job = site.failed()

    def counted(real, base=None):
        tasks = 1 if "scontrol release" in site.changes() else 4
        return [each._replace(queued=each.queued._replace(tasks=tasks)) for each in real(base)]

    site.around("queue", counted)
    assert "it had 4 tasks, and after an update Slurm gives it 1" in str(site.rerun(job))
    assert str(job) not in site.waiting()


def test_a_job_that_would_never_start_is_cancelled(site):
    job = site.failed()
    assert "over the time limit of partition cpu" in str(site.rerun(job, time=99 * 3600))
    site.around("limits", lambda *_: Limits(time=2 * 3600))
    assert "it would never start" in str(site.rerun(job, time=3 * 3600))
    assert (site.flagged(job), site.waiting(job)) == ([str(job)], {})


def test_a_cached_answer_is_waited_out(site, monkeypatch):
    monkeypatch.setattr(held, "STALE_FOR", 30)
    job, answers = site.failed(), []

    def late(real, base=None):
        answers.append(real(base))
        return answers[max(0, len(answers) - 3)]

    plan = site.plan(job)
    site.around("queue", late)
    assert carry_out(site.session, plan).sent[0].id == str(job)
    site.mend("queue")
    assert site.waiting(job) == {str(job): ("cpu02", False)}


def test_a_file_that_the_rerun_would_overwrite_is_kept(site):
    job = site.failed(ANEW, script="python train.py > train.log 2>&1")
    log = site.folder / "train.log"
    log.write_text("Traceback\n")
    os.utime(log, (site.jobs(job)[0].end,) * 2)
    site.rerun(job)
    assert [file.read_text() for file in site.folder.glob("train*log*") if file != log] == ["Traceback\n"]


def test_a_large_log_that_was_moved_aside_is_back_after_a_refusal(site, monkeypatch):
    monkeypatch.setattr(keep_logs, "_MOST_TO_COPY", 1)
    job = site.failed(ANEW, script="python train.py > train.log 2>&1")
    log = site.folder / "train.log"
    log.write_text("Traceback\n")
    os.utime(log, (site.jobs(job)[0].end,) * 2)

    def refuse(real, call):
        raise Refused(f"the log is {'there' if log.exists() else 'aside'}")

    site.around("submit", refuse)
    assert "the log is aside" in str(site.rerun(job))
    assert log.read_text() == "Traceback\n"


def test_no_secret_is_saved_with_a_rerun(site):
    site.rerun(site.failed(), variables={"HF_TOKEN": "value-4812"}, arguments=("--key", "value-4812"))
    stored = "".join(file.read_text() for file in (site.folder / ".state").rglob("*") if file.is_file())
    assert ("HF_TOKEN" in stored, "value-4812" in stored) == (True, False)


def test_an_sbatch_that_timed_out_is_found_and_never_sent_again(site):
    job = site.failed(ANEW)
    site.around("submit", raising(SILENCE, after=True))
    assert site.rerun(job).sent[0].id == str(job + 1)
    assert list(site.waiting(job)) == [str(job + 1)]


def test_a_namesake_is_not_taken_for_a_rerun_that_was_lost(site, monkeypatch):
    job = site.failed(ANEW)

    def lost(real, call):
        real(Sbatch(("-wcpu02", "job.sh", "other"), call.folder, {}))
        raise SILENCE

    site.around("submit", lost)
    assert "outcome is uncertain" in str(site.rerun(job))
    site.mend("submit")
    assert "may yet turn up" in str(site.rerun(job))
    monkeypatch.setattr(recovery, "MAY_STILL_ARRIVE", 0)
    next_start(site, job)
    assert site.flagged(job) == [str(job)]
    assert site.rerun(job).sent


@pytest.mark.parametrize("after", [False, True])
@pytest.mark.parametrize(
    ("route", "call"),
    [
        *(("requeue", call) for call in ("requeue_held", "pin", "update", "release")),
        *(("held array", call) for call in ("submit", "pin", "release")),
        ("submit", "submit"),
    ],
)
def test_the_next_start_finishes_or_undoes_what_was_killed(site, monkeypatch, route, call, after):
    monkeypatch.setattr(recovery, "MAY_STILL_ARRIVE", 0)
    job = site.failed(*ROUTES[route])
    pins = pins_of(site, job)
    site.around(call, raising(Killed(), after))
    with pytest.raises(Killed):
        site.rerun(job)
    site.mend(call)
    next_start(site, job)
    if call in ("submit", "requeue_held") and not after:
        assert site.rerun(job).sent
    assert (sorted(site.waiting(job).values()), site.flagged(job)) == (pins, [])


def test_a_rerun_that_ran_and_was_forgotten_with_nobody_watching_still_counts(site, monkeypatch):
    monkeypatch.setattr(recovery, "MAY_STILL_ARRIVE", 0)
    job = site.failed(ANEW)
    site.around("submit", raising(Killed(), after=True))
    with pytest.raises(Killed):
        site.rerun(job)
    site.wait(60)
    site.around("queue", lambda real, base=None: [each for each in real(base) if each.base <= job])
    next_start(site, job)
    assert site.plan(job).refusals == [f"{job} was already rerun, as {job + 1}"]


def test_a_rerun_that_started_with_nobody_watching_takes_its_dependents_along(site):
    site.around("submit", raising(Killed(), after=True))
    with pytest.raises(Killed):
        site.rerun(4790)
    site.wait(4)
    (new,) = (job for job in site.cluster.queue() if job.name == "pretrain" and job.running)
    next_start(site, 4790)
    assert site.cluster.queue(4791)[0].dependency == f"afterok:{new.id}(unfulfilled)"


def test_a_rerun_that_the_last_release_left_held_is_finished(site):
    job = site.failed(ANEW)
    held_job = site.cluster.submit(Sbatch(("--hold", "--comment=mine slurmtui:9c1e", "job.sh"), str(site.folder), {}))
    steps = """{"places": [["cpu02", "", ""]], "fields": {"Comment": "mine"}, "submission": {"folder": "/"},
        "expected": {"partition": "cpu", "account": "nlp", "qos": "normal", "time_limit": 3600, "size": null}}"""
    of = {f"{job}@{site.jobs(job)[0].submit}": ""}
    site.session.store.save("reruns", {"9c1e": Rerun(of, False, "holding", 1.0, steps=json.loads(steps))})
    next_start(site, job)
    assert site.waiting(job) == {str(held_job): ("cpu02", False)}
    assert site.cluster.queue(held_job)[0].queued.comment == "mine"


def test_a_copy_is_no_rerun_and_can_be_made_again(site):
    failed = site.failed()
    site.wait(5)
    for job in (failed, failed, 4813, 4804):
        outcome = carry_out(site.session, make_plan(site.facts(job, copying=True), Choices(nodes="any")))
        assert str(outcome).startswith(f"Copied {job} as ")
    copies = [job for job in site.cluster.queue() if job.base > failed]  # Some may have started.
    assert [(job.queued.required_nodes, job.held) for job in copies] == [("", False)] * 4
    site.wait(600)
    site.session.refresh(range(failed, failed + 5))
    assert site.flagged(failed) == [str(failed)]
    assert site.rerun(failed).sent


def test_each_job_gets_half_of_its_own_batch(site):
    jobs = [site.failed("job.sh", "--bs", size) for size in ("64", "512")]
    new = [int(site.rerun(job, parameters=typed.parameters("bs/=2")).sent[0].id) for job in jobs]
    assert [job.submit_line.split()[-1] for job in site.cluster.look_up(new)] == ["32", "256"]
