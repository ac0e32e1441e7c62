"""The healing policy, the count of reruns, and what rows say of guards. None of it needs Slurm."""

import pytest

from slurmtui.causes.finding import CAUSES, Finding
from slurmtui.rows.healings import earlier_healings
from slurmtui.rows.remedies import Failure, Remedy, Stop, Terms, most_seconds, remedy_for, terms_of
from slurmtui.rows.saved_actions import SavedActions
from slurmtui.store.files import Folder
from slurmtui.store.guards import Guard, Healing
from slurmtui.store.records import Rerun, name_attempts
from slurmtui.store.store import Store
from tests.test_rows import NOW, UID, draw, ended, queued, task, why

HOUR, GIGABYTE = 3600, 1024**3
RESUME = terms_of(None, resume=True)


def failure(cause, hung_after="", **fields):
    usual = Failure(Finding(cause, "", hung_after=hung_after), time=HOUR, most_time=10 * HOUR, memory=4 * GIGABYTE)
    return usual._replace(**fields)


@pytest.mark.parametrize(
    ("failed", "terms", "nodes", "time", "memory"),
    [
        (failure("node-failure"), Terms(), "other", None, None),
        (failure("gpu-fault", reruns=2), Terms(), "other", None, None),
        (failure("network"), Terms(), "any", None, None),
        (failure("preempted", is_pinned=True), Terms(), "same", None, None),
        (failure("host-oom"), Terms(), "any", None, 8 * GIGABYTE),
        (failure("host-oom", most_memory=5 * GIGABYTE, is_pinned=True), Terms(), "same", None, 5 * GIGABYTE),
        (failure("host-oom"), RESUME, "any", None, 8 * GIGABYTE),
        (failure("time-limit"), Terms(), "any", 2 * HOUR, None),
        (failure("time-limit", time=6 * HOUR), Terms(), "any", 10 * HOUR, None),
        (failure("time-limit", needed=5 * HOUR), Terms(), "any", 6 * HOUR, None),
        (failure("time-limit", needed=HOUR + 1), Terms(), "any", HOUR + 13 * 60, None),
        (failure("time-limit", needed=9.5 * HOUR), Terms(), "any", 10 * HOUR, None),
        (failure("time-limit", needed=11 * HOUR, may_need_less=2 * HOUR), Terms(), "any", 10 * HOUR, None),
        (failure("time-limit", needed=0.9 * HOUR), Terms(), "any", 2 * HOUR, None),
        (failure("time-limit", hung_after="gpu-fault"), Terms(), "other", None, None),
        (failure("time-limit", time=10 * HOUR, reruns=19), RESUME, "any", None, None),
        (failure("time-limit", reached=(1, 5), reached_before=(0, 900)), RESUME, "any", None, None),
        (failure("time-limit", reached_before=(0, 900)), RESUME, "any", None, None),
    ],
)
def test_each_cause_has_its_remedy(failed, terms, nodes, time, memory):
    remedy = remedy_for(failed, terms)
    assert isinstance(remedy, Remedy) and (remedy.nodes, remedy.time, remedy.memory) == (nodes, time, memory)


@pytest.mark.parametrize(
    ("failed", "terms", "reason"),
    [
        (failure("node-failure", is_pinned=True), Terms(), "pinned"),
        (failure("gpu-fault", is_pinned=True), Terms(), "pinned"),
        (failure("network", reruns=3), Terms(), "has had its 3 reruns"),
        (failure("network"), Terms(retry=0), "allows none"),
        (failure("time-limit", reruns=20), RESUME, "has had its 20 reruns"),
        (failure("host-oom", most_memory=4 * GIGABYTE), Terms(), "all that it may have"),
        (failure("host-oom", memory=0), Terms(), "does not say"),
        (failure("time-limit", time=10 * HOUR), Terms(), "all the time"),
        (failure("time-limit", needed=11 * HOUR), Terms(), "needs 11h00, and it may have 10h00"),
        (failure("time-limit", reached=(0, 900), reached_before=(0, 900)), RESUME, "no further"),
        (failure("time-limit", reached=(0.2,), reached_before=(0.3,)), RESUME, "no further"),
    ],
)
def test_it_stops_and_says_why(failed, terms, reason):
    stop = remedy_for(failed, terms)
    assert isinstance(stop, Stop) and reason in stop.reason


@pytest.mark.parametrize("terms", [Terms(), RESUME])
def test_nothing_else_is_rerun(terms):
    healed = {cause for cause in CAUSES if isinstance(remedy_for(failure(cause), terms), Remedy)}
    assert healed == {"node-failure", "gpu-fault", "network", "preempted", "host-oom", "time-limit"}
    assert remedy_for(failure("time-limit", hung_after="exception"), terms) == Stop()
    assert remedy_for(failure("time-limit", state="DEADLINE"), terms) == Stop()
    assert remedy_for(failure("network", state="CANCELLED"), terms) == Stop()


@pytest.mark.parametrize("most", [None, HOUR, 10 * HOUR])
@pytest.mark.parametrize("needs", [0, 1.1, 3, 9])
@pytest.mark.parametrize("terms", [Terms(), Terms(retry=100), RESUME])
def test_the_reruns_end_and_cost_no_more_than_was_stated(most, needs, terms):
    failed, spent = failure("time-limit", most_time=most), 0
    while isinstance(remedy := remedy_for(failed._replace(needed=needs * failed.time), terms), Remedy):
        failed = failed._replace(time=remedy.time or failed.time, reruns=failed.reruns + 1)
        spent += failed.time
    assert failed.reruns <= terms.retry and spent <= most_seconds(HOUR, most, terms)


@pytest.fixture
def store(tmp_path):
    return Store(Folder(str(tmp_path)))


def reran(store, jobs, new=None, healed=True):
    of = name_attempts(jobs)
    key = f"{jobs[0].base}@{len(store.actions.table('reruns'))}"
    store.save("reruns", {key: Rerun(of, new is None, "done", 0, new and new.base, new and new.submit)})
    if healed:
        store.save("healings", {key: Healing(of, "on other nodes")})


def test_each_task_is_counted_by_itself_through_requeues_and_new_ids(store):
    first = [task(1, index) for index in range(3)]
    requeued = [job._replace(submit=job.submit + 10, restarts=1) for job in first]
    third = task(5, 2, submit=NOW)
    reran(store, first[1:])
    reran(store, requeued[2:], third)

    def counts(*jobs):
        return [len(earlier_healings(job, SavedActions(store))) for job in jobs]

    assert counts(first[0], requeued[1], third) == [0, 1, 2]
    by_hand = task(8, 2, submit=NOW + 50)
    reran(store, [third], by_hand, healed=False)
    assert counts(by_hand) == [0]


def guard_job(state, **fields):
    if state == "PENDING":
        return queued(9, name="slurmtui-guard", **fields)
    return ended(9, state, name="slurmtui-guard", **fields)


@pytest.mark.parametrize(
    ("job", "own", "is_lost"),
    [
        (queued(1), guard_job("PENDING"), False),
        (queued(1), guard_job("COMPLETED"), False),
        (queued(1), guard_job("PENDING", reason="JobHeldAdmin"), True),
        (queued(1), guard_job("FAILED"), True),
        (queued(1), guard_job("CANCELLED", cancelled_by=UID), True),
        (ended(1, "COMPLETED"), guard_job("TIMEOUT"), True),
        (ended(1, "CANCELLED", cancelled_by=UID), guard_job("CANCELLED", cancelled_by=UID), False),
    ],
)
def test_a_guard_is_a_row_only_once_it_is_lost(store, job, own, is_lost):
    store.save("guards", {"ab": Guard({"1": ""}, [1], NOW - 50, 3, job=9, submitted=NOW - 50)})
    picture = draw(job, own, store=store)
    assert {row.key: bool(row.flagged) for row in picture.rows} == {"1": False} | ({"9": True} if is_lost else {})
    assert ("guard lost" if is_lost else "guarded") in why(picture, 1)


def test_a_guard_that_was_replaced_leaves_no_flag(store):
    assert [row.key for row in draw(queued(1), guard_job("FAILED"), store=store).rows] == ["1"]
