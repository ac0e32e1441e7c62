"""From Slurm's records to flags and rows."""

import pytest

from slurmtui.causes.finding import Finding
from slurmtui.indices import Indices
from slurmtui.model import Exit, Job, Queued
from slurmtui.polling.poller import Snapshot
from slurmtui.rows.arrange import View, arrange
from slurmtui.rows.board import Board, totals
from slurmtui.rows.notes import Notes, dismissals_for
from slurmtui.rows.outlook import outlook
from slurmtui.rows.wording import row_mark, row_why
from slurmtui.store.files import Folder
from slurmtui.store.records import Rerun, name_attempts
from slurmtui.store.store import Store

NOW, UID = 1_000_000, 1001


def ended(base, state="FAILED", at=NOW - 1000, **fields):
    values = {"submit": at - 600, "start": at - 500, "end": at, "node_list": "n1", "submit_line": "sbatch job.sh"}
    return Job(base, base, name="job", state=state, work_dir="/w", **values)._replace(**fields)


def task(base, index, state="FAILED", **fields):
    return ended(base, state, **{"task_id": index, "raw_id": base * 1000 + index, **fields})


def queued(base, state="PENDING", reason="Priority", dependency="", pin="", **fields):
    facts = Queued(reason, dependency, required_nodes=pin)
    job = Job(base, base, NOW - 10, "job", state, work_dir="/w", submit_line="sbatch job.sh", queued=facts)
    return job._replace(in_queue=True, **fields)


def draw(*jobs, store=None, findings=None, board=None):
    by_base = {}
    for job in jobs:
        by_base[job.base] = (*by_base.get(job.base, ()), job)
    board = board or Board(UID, lambda job: job.queued.dependency if job.queued else "")
    return board.update(Snapshot(by_base), Notes(store), findings or {}, NOW, {})


def why(picture, key):
    return row_why(picture.by_key[str(key)], picture, NOW)[0]


@pytest.fixture
def store(tmp_path):
    return Store(Folder(str(tmp_path)))


@pytest.mark.parametrize(
    "job",
    [
        *(ended(1, state) for state in ("FAILED", "TIMEOUT", "OUT_OF_MEMORY", "NODE_FAIL", "BOOT_FAIL", "DEADLINE")),
        ended(1, "PREEMPTED"),
        ended(1, "CANCELLED", cancelled_by=0),
        ended(1, submit_line="srun python fit.py"),
        queued(1, reason="DependencyNeverSatisfied"),
        queued(1, reason="PartitionTimeLimit"),
    ],
)
def test_what_needs_its_owner_is_flagged(job):
    assert draw(job).rows[0].flagged == (job,)


@pytest.mark.parametrize(
    "job",
    [
        ended(1, "COMPLETED"),
        ended(1, "CANCELLED", cancelled_by=UID),
        ended(1, submit_line="srun --pty bash"),
        ended(1, "TIMEOUT", submit_line="salloc -N1"),
        ended(1, at=NOW - 8 * 86400),
        queued(1, reason="JobHeldUser"),
        queued(1, reason="PartitionDown"),
        queued(1, reason="PartitionTimeLimit", partition="long,short"),
        queued(1, reason="QOSMaxWallDurationPerJobLimit", partition="long,short"),
        queued(1, reason="PartitionNodeLimit", pin="n1"),
        queued(1, reason="ReqNodeNotAvail, UnavailableNodes:n1", pin="n1"),
        queued(1, "SUSPENDED"),
        queued(1, "A_STATE_FROM_THE_FUTURE"),
    ],
)
def test_no_flag_cries_wolf(job):
    assert not draw(job).rows[0].flagged


def test_a_failed_step_gets_the_softer_mark():
    row = draw(ended(1, "COMPLETED", step_exit=Exit(signal=9))).rows[0]
    assert (row.flagged, row_mark(row)[0]) == ((), "!")


def test_flagged_come_first_then_running_pending_and_ended():
    jobs = ended(1, "COMPLETED"), queued(2, name="a"), queued(3, "RUNNING", name="b"), ended(4, name="c")
    picture = draw(*jobs)
    assert [row.id for row in picture.rows] == ["4", "3", "2", "1"]
    assert totals(picture.rows) == (1, 1, 1)


def test_a_range_of_100000_stays_a_range_and_gives_way_to_its_tasks():
    waiting = queued(1, waiting=Indices.parse("0-99999"), submit=NOW - 1600)
    row = draw(waiting, task(1, 0), task(1, 5, "COMPLETED")).rows[0]
    assert len(row.jobs) == 3
    assert (row.state, row.counts) == ("PENDING", {"FAILED": 1, "COMPLETED": 1, "PENDING": 99_998})


def test_a_task_that_accounting_still_lists_in_a_cancelled_range_was_cancelled_with_it():
    waiting = ended(1, "CANCELLED", waiting=Indices.parse("1-5"), cancelled_by=0)
    before, with_it = task(1, 1, "CANCELLED", end=NOW - 1001), task(1, 2, "CANCELLED")
    row = draw(waiting, task(1, 0, "CANCELLED"), before, with_it).rows[0]
    assert [job.id for job in row.flagged] == ["1_2", "1_[3-5]"]


def test_only_the_latest_attempt_of_a_requeued_job_counts():
    row = draw(ended(1, "NODE_FAIL"), ended(1, "COMPLETED", at=NOW - 10)).rows[0]
    assert (row.state, row.flagged, len(row.earlier)) == ("COMPLETED", (), 1)


def test_tasks_with_submit_times_of_their_own_are_one_array_until_its_last_task():
    tasks = [task(1, n, "COMPLETED", at=NOW - 900 + n, restarts=0) for n in range(5)]
    tasks[2] = tasks[2]._replace(raw_id=1)
    assert [sum(row.counts.values()) for row in draw(*tasks).rows] == [2, 3]


def test_a_recycled_id_is_two_jobs():
    picture = draw(ended(1, name="old", restarts=0), ended(1, "COMPLETED", at=NOW - 10, name="new", restarts=0))
    assert [(row.name, bool(row.flagged), row.earlier) for row in picture.rows] == [
        ("old", True, ()),
        ("new", False, ()),
    ]
    assert picture.by_key["1"].name == "new"


@pytest.mark.parametrize(
    ("later", "said"),
    [
        (queued(2), "probably rerun as 2 ○"),
        (queued(2, submit_line="sbatch --time=90 ./job.sh"), "probably rerun as 2 ○"),
        (queued(2, submit_line="sbatch job.sh other-input"), "failed"),
        (queued(2, submit_line="sbatch --export=ALL,SEED=2 job.sh"), "failed"),
        (queued(2, work_dir="/elsewhere"), "failed"),
        (queued(2, submit=NOW - 1200), "failed"),
        (ended(2, "CANCELLED", at=NOW, cancelled_by=UID), "failed"),
    ],
)
def test_the_same_work_submitted_after_a_failure_is_probably_its_rerun(later, said):
    assert why(draw(ended(1), later), 1) == said


@pytest.mark.parametrize(
    ("later", "continued"),
    [
        (queued(2, submit=NOW - 1590, dependency="afterany:1(unfulfilled)"), True),
        (queued(2, submit=NOW - 1590, dependency="singleton(unfulfilled)"), True),
        (ended(2, "COMPLETED", NOW, submit=NOW - 1590, submit_line="sbatch -d afterany:1 job.sh"), True),
        (queued(2, submit=NOW - 1020), True),
        (queued(2, submit=NOW - 1590), False),
        (queued(2, submit=NOW - 1590, dependency="afterany:1", name="tidy", submit_line="sbatch tidy.sh"), False),
    ],
)
def test_a_timeout_with_a_next_link_is_continued(later, continued):
    assert why(draw(ended(1, "TIMEOUT"), later), 1).rstrip("○✓") == ("continued as 2 " if continued else "time limit")


def test_two_ray_jobs_are_never_taken_for_the_same_work():
    assert why(draw(ended(1, submit_line="sbatch ray.sub"), queued(2, submit_line="sbatch ray.sub")), 1) == "failed"


def test_an_array_counts_each_tasks_latest_attempt_and_a_failed_rerun_is_flagged_anew(store):
    first = [task(1, 0, "COMPLETED"), task(1, 1), task(1, 2)]
    again = [task(2, 1, "COMPLETED", at=NOW), task(2, 2, at=NOW)]
    store.save("reruns", {"k": Rerun(name_attempts(first[1:]), False, "done", NOW, 2, again[0].submit)})
    picture = draw(*first, *again, store=store)
    assert picture.by_key["1"].counts == {"COMPLETED": 2, "FAILED": 1}
    assert [job.id for row in picture.rows for job in row.flagged] == ["2_2"]
    assert picture.notes.original(again[1]) == "1_2"


def test_a_dismissal_names_one_attempt(store):
    stuck = queued(2, reason="PartitionTimeLimit", name="other")
    store.save("dismissals", dismissals_for([ended(1), stuck], {}))
    assert totals(draw(ended(1), stuck, store=store).rows).flagged == 0
    later = ended(1, "REQUEUED"), ended(1, at=NOW), ended(2, submit=stuck.submit, name="other")
    assert totals(draw(*later, store=store).rows).flagged == 2


def test_many_like_failures_fold_so_that_live_jobs_stay_in_view():
    picture = draw(*(ended(n, name=f"fit{n}") for n in range(1, 31)), ended(40, "TIMEOUT"), queued(50, name="x"))
    assert sorted(row.id for row in arrange(picture, View(), NOW)) == ["40", "50", "×30"]


def test_a_poll_redoes_only_the_rows_that_changed():
    board, steady = Board(UID, lambda _: ""), (ended(1, "COMPLETED"),)
    before = board.update(Snapshot({1: steady, 2: (queued(2),)}), Notes(), {}, NOW, {})
    after = board.update(Snapshot({1: steady, 2: (queued(2, "RUNNING"),)}), Notes(), {}, NOW, {})
    assert after.by_key["1"] is before.by_key["1"]
    assert after.by_key["2"].state == "RUNNING"


def spread_over_nodes(fails):
    return [task(1, n, "FAILED" if fails(n) else "COMPLETED", node_list=f"n{n % 4}") for n in range(40)]


@pytest.mark.parametrize(
    ("jobs", "cause", "suspects"),
    [
        (spread_over_nodes(lambda n: n % 4 == 2), "exception", ["n2"]),
        (spread_over_nodes(lambda n: n % 8 == 2), "exception", ["n2"]),
        (spread_over_nodes(lambda n: n == 2), "gpu-fault", ["n2"]),
        (spread_over_nodes(lambda n: n in (2, 6, 10)), "exception", []),
        (spread_over_nodes(lambda n: n < 9), "exception", []),
        ([task(1, n) for n in range(9)], "exception", []),
    ],
)
def test_a_node_is_suspect_only_on_evidence(jobs, cause, suspects):
    findings = {job.attempt: Finding(cause, "it broke") for job in jobs if job.state == "FAILED"}
    assert list(draw(*jobs, findings=findings).suspects) == suspects


def test_an_array_whose_first_tasks_all_fail_alike_says_so():
    rest = queued(1, waiting=Indices.parse("3-99"), submit=NOW - 1600)
    assert why(draw(*(task(1, n) for n in range(3)), rest), 1) == "all fail so far: failed"
    assert why(draw(*(task(1, n) for n in range(2)), task(1, 2, "COMPLETED"), rest), 1) == "failed"


def test_a_running_array_has_a_rate_and_stragglers():
    done = [task(1, n, "COMPLETED", submit=1, start=NOW - 3600 + n, end=NOW - 3000, elapsed=600) for n in range(10)]
    running = [
        queued(1, "RUNNING", task_id=n, raw_id=n, submit=1, start=NOW - age) for n, age in ((10, 3000), (11, 60))
    ]
    said = outlook(draw(*done, *running).rows[0], NOW)
    assert said.startswith("10/h, ends ~")
    assert said.endswith(", 1 slow")
