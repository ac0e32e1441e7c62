"""Merging the controller's word and accounting's into one record for each attempt."""

import pytest

from slurmtui.model.job import Job, Queued, Tres
from slurmtui.session.ledger import Ledger


def live(state="RUNNING", base=1, **fields):
    job = Job(base, base, 100, "job", state, work_dir="/w", stdout="seen.out", queued=Queued(), in_queue=True)
    return job._replace(**fields)


def recorded(state="FAILED", base=1, **fields):
    values = {"end": 200, "requested": Tres(1), "work_dir": "/w", "submit_line": "sbatch job.sh"}
    return Job(base, base, 100, "job", state, **values)._replace(**fields)


def after(*answers):
    """A list is an answer of the controller's, and a single record one of accounting's."""
    ledger = Ledger()
    for answer in answers:
        if isinstance(answer, list):
            ledger.take_queue(answer)
        else:
            ledger.take_accounting([answer])
    return ledger


@pytest.mark.parametrize(
    ("answers", "state", "in_queue", "unsettled"),
    [
        pytest.param([[live()]], "RUNNING", True, False, id="running"),
        pytest.param([[live()], []], "UNKNOWN", False, True, id="gone without an end"),
        pytest.param([[live()], [], recorded()], "FAILED", False, False, id="then accounted"),
        pytest.param([[live()], recorded()], "RUNNING", True, False, id="the controller knows best"),
        pytest.param([recorded("RUNNING", end=None)], "UNKNOWN", False, True, id="running only in accounting"),
        pytest.param([[live("FAILED", end=200)]], "FAILED", True, True, id="a failure needs its record"),
        pytest.param([[live("COMPLETED", end=200)]], "COMPLETED", True, False, id="a success does not"),
        pytest.param([[live("FAILED", end=200)], []], "FAILED", False, True, id="an end that was seen stays"),
        pytest.param(
            [[live("FAILED", end=200)], [], recorded("REQUEUED")], "FAILED", False, True, id="even after a requeue"
        ),
        pytest.param([recorded(), recorded("REQUEUED")], "FAILED", False, False, id="as does one that was read"),
        pytest.param([recorded(name="allocation", work_dir="")], "FAILED", False, True, id="a stub is asked for again"),
    ],
)
def test_what_is_known_of_a_job(answers, state, in_queue, unsettled):
    ledger = after(*answers)
    [job] = ledger.jobs[1]
    assert (job.state, job.in_queue, 1 in ledger.unsettled) == (state, in_queue, unsettled)


def test_each_source_keeps_the_facts_that_only_it_has():
    for answers in ([[live()], recorded(), [live()]], [[live()], [], recorded()]):
        [job] = after(*answers).jobs[1]
        assert (job.stdout, job.submit_line) == ("seen.out", "sbatch job.sh")


def test_who_cancelled_a_job_is_not_forgotten():
    assert after(recorded("CANCELLED", cancelled_by=0), recorded("CANCELLED")).jobs[1][0].cancelled_by == 0


def test_accounting_ends_a_job_while_the_controller_is_down():
    ledger = after([live()])
    ledger.take_accounting([recorded()], queue_is_current=False)
    assert [(job.state, job.in_queue) for job in ledger.jobs[1]] == [("FAILED", False)]


def test_a_requeue_is_another_attempt():
    ledger = after([live("FAILED", end=200)], [live("PENDING", submit=300)])
    assert [(job.submit, job.state) for job in ledger.jobs[1]] == [(100, "FAILED"), (300, "PENDING")]


def test_only_a_change_is_news():
    ledger = after([live()])
    before = ledger.published()
    assert not ledger.take_queue([live()])
    assert ledger.published() is before
    assert ledger.take_queue([live("FAILED", end=200)])
    assert (before[1][0].state, ledger.published()[1][0].state) == ("RUNNING", "FAILED")


def test_old_jobs_are_forgotten_unless_kept_live_or_lately_ended():
    ledger = after([live(base=4)], recorded(base=1), recorded(base=2), recorded(base=3, end=2000))
    ledger.forget(1000, keep={2})
    assert sorted(ledger.published()) == [2, 3, 4]


@pytest.mark.parametrize("queue_first", [True, False])
def test_live_records_give_submit_lines_and_add_no_job(queue_first):
    ledger = Ledger()
    if queue_first:
        ledger.take_queue([live()])
        assert ledger.lacks_submit_lines(since=100) and not ledger.lacks_submit_lines(since=101)
    ledger.take_live_records([recorded("RUNNING", end=None), recorded("RUNNING", base=2, end=None)])
    ledger.take_queue([live()])
    assert {base: [(job.state, job.submit_line) for job in jobs] for base, jobs in ledger.jobs.items()} == {
        1: [("RUNNING", "sbatch job.sh")]
    }
    assert not ledger.lacks_submit_lines(since=100) and not ledger.unsettled


def test_what_was_published_never_changes():
    ledger = after([live()])
    published = ledger.published()
    ledger.take_queue([live()])
    assert ledger.published() is published
    ledger.take_queue([live(base=2)])
    assert list(published) == [1] and published[1][0].in_queue and list(ledger.published()) == [1, 2]
