"""From Slurm's records to flags and rows."""

from random import Random

import pytest

from slurmtui.causes.finding import Finding
from slurmtui.model.indices import Indices
from slurmtui.model.job import Exit, Job, Queued
from slurmtui.model.snapshot import Snapshot
from slurmtui.rerun.apply.arrival import marker
from slurmtui.rows.arrange import View, arrange
from slurmtui.rows.builder import RowBuilder
from slurmtui.rows.columns import time_used
from slurmtui.rows.outlook import outlook
from slurmtui.rows.pending import advice_while_waiting
from slurmtui.rows.picture import totals
from slurmtui.rows.saved_actions import SavedActions, dismissals_for
from slurmtui.rows.siblings import Siblings
from slurmtui.rows.wording import row_mark, row_why
from slurmtui.store.files import Folder
from slurmtui.store.records import Rerun, name_attempts
from slurmtui.store.store import Store
from slurmtui.work.record import reported_work
from slurmtui.work.variables import variables_read

NOW, UID = 100_000_000, 1001


def ended(base, state="FAILED", at=NOW - 1000, **fields):
    values = {"submit": at - 600, "start": at - 500, "end": at, "node_list": "n1", "submit_line": "sbatch job.sh"}
    return Job(base, base, name="job", state=state, work_dir="/w", **values)._replace(**fields)


def task(base, index, state="FAILED", **fields):
    return ended(base, state, **{"task_id": index, "raw_id": base * 1000 + index, **fields})


def queued(base, state="PENDING", reason="Priority", dependency="", pin="", **fields):
    facts = Queued(reason, dependency, required_nodes=pin)
    job = Job(base, base, NOW - 10, "job", state, work_dir="/w", submit_line="sbatch job.sh", queued=facts)
    return job._replace(in_queue=True, **fields)


def draw(*jobs, store=None, findings=None, script=b"#!/bin/sh\n./run\n", works=None):
    """Each job's work is what its submit line and the script say, unless `works` has changes for its id."""
    by_base, read = {}, {}
    for job in jobs:
        by_base[job.base] = (*by_base.get(job.base, ()), job)
        work = reported_work(job)._replace(current=script, dependency=f"{job.dependency} {job.submit_line}")
        work = work._replace(**(works or {}).get(job.base, {}))
        read[job.base_id] = work._replace(reads=variables_read(work.script))
    return RowBuilder(UID).update(
        Snapshot(by_base, history_since=0), SavedActions(store), findings or {}, NOW, {}, read
    )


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
        ended(1, at=NOW - 31 * 86400),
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
    assert totals(picture) == (1, 1, 1, 0)


def test_a_range_of_100000_stays_a_range_and_gives_way_to_its_tasks():
    waiting = queued(1, task_range=Indices.parse("0-99999"), submit=NOW - 1600)
    row = draw(waiting, task(1, 0), task(1, 5, "COMPLETED")).rows[0]
    assert len(row.jobs) == 3
    assert (row.state, row.counts) == ("PENDING", {"FAILED": 1, "COMPLETED": 1, "PENDING": 99_998})


def test_a_task_that_accounting_still_lists_in_a_cancelled_range_was_cancelled_with_it():
    waiting = ended(1, "CANCELLED", task_range=Indices.parse("1-5"), cancelled_by=0)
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
        (queued(2, submit_line="sbatch --export=ALL,SEED=2 job.sh"), "failed · a later job looks like it (2)"),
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


READS_LR = b"#!/bin/sh\npython train.py --lr ${LR:-0.01}\n"


def flags(picture):
    return sorted(job.id for row in picture.rows for job in row.flagged)


def recorded(script=READS_LR, **variables):
    return {"ran": script, "environment": variables, "recorded": True}


def test_a_script_that_reads_an_unknown_variable_is_never_shown_to_be_the_same_work():
    assert why(draw(ended(1), queued(2), script=READS_LR), 1) == "failed · a later job looks like it (2)"


def test_look_alikes_that_were_queued_together_are_a_sweep():
    assert flags(draw(ended(1), ended(2, "COMPLETED"), queued(9))) == ["1"]


@pytest.mark.parametrize(
    ("first", "later", "flagged"),
    [
        (recorded(LR="1"), recorded(LR="1"), []),
        (recorded(LR="1"), recorded(LR="0.1"), ["1"]),
        (recorded(LR="1"), recorded(), ["1"]),
        (recorded(LR="1"), {"current": READS_LR}, ["1"]),
        (recorded(LR="1", SEED="1"), recorded(LR="1", SEED="2"), ["1"]),
        (recorded(b"#!/bin/sh\npyton fit.py --bs 8\n"), recorded(b"#!/bin/sh\nset -e\npython -u fit.py --bs 8\n"), []),
        (recorded(b"#!/bin/sh\npython fit.py --bs 8\n"), recorded(b"#!/bin/sh\npython fit.py --bs 16\n"), ["1"]),
        (recorded(b"#!/bin/sh\nN=8\n./fit $N\n"), recorded(b"#!/bin/sh\nN=9\n./fit $N\n"), ["1"]),
        (recorded(b"#!/bin/sh\n#SBATCH --mem=1G\n./fit\n"), recorded(b"#!/bin/sh\n#SBATCH --mem=9G\n./fit\n"), []),
        ({"changed": "has changed"}, {}, []),
    ],
)
def test_a_flag_goes_only_when_the_same_work_ran_again(first, later, flagged):
    assert flags(draw(ended(1), queued(2), works={1: first, 2: later})) == flagged


def test_each_later_job_replaces_one_failure_at_most_and_only_its_own():
    works = {base: recorded(LR=rate) for base, rate in {1: "1", 2: "2", 3: "2", 8: "2", 9: "7"}.items()}
    assert flags(draw(ended(1), ended(2), ended(3), queued(8), queued(9), works=works)) == ["1", "3"]


def test_a_job_that_waits_for_a_timeout_to_do_something_else_does_not_continue_it():
    cleanup = queued(2, submit=NOW - 1590, submit_line="sbatch -d afterany:1 job.sh cleanup.py")
    assert flags(draw(ended(1, "TIMEOUT", submit_line="sbatch job.sh train.py"), cleanup)) == ["1"]


def test_a_rerun_that_its_owner_cancels_gives_the_flag_back(store):
    again, requeued = ended(5, "CANCELLED", NOW, cancelled_by=UID), ended(2, "REQUEUED", name="b")
    store.save("reruns", {"new": Rerun(name_attempts([ended(1)]), False, "done", NOW, 5, again.submit)})
    store.save("reruns", {"requeue": Rerun(name_attempts([requeued]), True, "done", NOW, state="FAILED")})
    cancelled = ended(2, "CANCELLED", NOW, name="b", cancelled_by=UID, start=None, restarts=1)
    picture = draw(ended(1), again, requeued, cancelled, store=store)
    assert flags(picture) == ["1", "2"]
    assert why(picture, 1) == "failed · its rerun was cancelled or lost"
    assert picture.failed_attempt(cancelled) == requeued._replace(state="FAILED")
    assert flags(draw(ended(1), again._replace(cancelled_by=0), store=store)) == ["5"]


@pytest.mark.parametrize(
    ("days_ago", "checked_days_ago", "shown_days_ago", "flagged"),
    [
        (6, 0, None, True),
        (8, 9, None, True),
        (8, 2, None, False),
        (12, 1, 6, True),
        (12, 1, 8, False),
        (31, 40, None, False),
    ],
)
def test_a_flags_days_count_from_when_it_was_first_shown(
    store, monkeypatch, days_ago, checked_days_ago, shown_days_ago, flagged
):
    job = ended(1, at=NOW - days_ago * 86400)
    store.actions.put("checked", {"failures": NOW - checked_days_ago * 86400})
    if shown_days_ago:
        monkeypatch.setattr("time.time", lambda: NOW - shown_days_ago * 86400)
        store.actions.put("flagged", {"1@": job.end})
    assert bool(flags(draw(job, store=store))) == flagged


def test_only_siblings_fold():
    others = [ended(n, name=f"experiment{n}") for n in range(1, 7)]
    scripts = [ended(n, submit_line=f"sbatch job{n}.sh") for n in range(11, 17)]
    wrapped = [
        ended(n, name="wrap", submit_line=f"sbatch --wrap python fit.py --lr 0.{n} opt=a{n}") for n in range(21, 27)
    ]
    ids = [row.id for row in arrange(draw(*others, *scripts, *wrapped), View(), NOW)]
    assert (len(ids), ids.count("×6")) == (13, 1)


def test_an_array_counts_each_tasks_latest_attempt_and_a_failed_rerun_is_flagged_anew(store):
    first = [task(1, 0, "COMPLETED"), task(1, 1), task(1, 2)]
    again = [task(2, 1, "COMPLETED", at=NOW), task(2, 2, at=NOW)]
    store.save("reruns", {"k": Rerun(name_attempts(first[1:]), False, "done", NOW, 2, again[0].submit)})
    picture = draw(*first, *again, store=store)
    assert picture.by_key["1"].counts == {"COMPLETED": 2, "FAILED": 1}
    assert [job.id for row in picture.rows for job in row.flagged] == ["2_2"]
    assert picture.saved.original(again[1]) == "1_2"


def test_a_dismissal_names_one_attempt(store):
    stuck = queued(2, reason="PartitionTimeLimit", name="other")
    store.save("dismissals", dismissals_for([ended(1), stuck], {}))
    assert totals(draw(ended(1), stuck, store=store)).flagged == 0
    later = ended(1, "REQUEUED"), ended(1, at=NOW), ended(2, submit=stuck.submit, name="other")
    assert totals(draw(*later, store=store)).flagged == 2


def test_many_like_failures_fold_so_that_live_jobs_stay_in_view():
    picture = draw(*(ended(n, name="fit") for n in range(1, 31)), ended(40, "TIMEOUT"), queued(50, name="x"))
    assert sorted(row.id for row in arrange(picture, View(), NOW)) == ["40", "50", "×30"]


def test_a_poll_redoes_only_the_rows_that_changed():
    board, steady = RowBuilder(UID), (ended(1, "COMPLETED"),)
    before = board.update(Snapshot({1: steady, 2: (queued(2),)}), SavedActions(), {}, NOW, {}, {})
    after = board.update(Snapshot({1: steady, 2: (queued(2, "RUNNING"),)}), SavedActions(), {}, NOW, {}, {})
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


@pytest.mark.parametrize(
    ("jobs", "script"),
    [
        ([task(1, n, "FAILED" if n > 3 else "COMPLETED", node_list=f"n{n // 4}") for n in range(8)], READS_LR),
        (spread_over_nodes(lambda n: n % 4 == 2), b"#!/bin/sh\n./fit $((SLURM_ARRAY_TASK_ID % 4))\n"),
        (
            [
                ended(n, "FAILED" if n % 4 == 2 else "COMPLETED", node_list=f"n{n % 4}", submit_line=line)
                for n in range(1, 41)
                for line in [f"sbatch job.sh --seed {n} --bs {512 if n % 4 == 2 else 64}"]
            ],
            READS_LR,
        ),
    ],
)
def test_no_node_is_suspect_when_parameters_explain_the_failures_as_well(jobs, script):
    findings = {job.attempt: Finding("exception", "diverged") for job in jobs if job.state == "FAILED"}
    assert draw(*jobs, findings=findings, script=script).suspects == {}


def test_a_gpu_fault_that_follows_the_code_from_node_to_node_blames_none():
    jobs = spread_over_nodes(lambda n: True)
    assert draw(*jobs, findings={job.attempt: Finding("gpu-fault", "it broke") for job in jobs}).suspects == {}


def test_an_array_whose_first_tasks_all_fail_alike_says_so():
    rest = queued(1, task_range=Indices.parse("3-99"), submit=NOW - 1600)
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


@pytest.mark.parametrize(("shown_days_ago", "is_flagged"), [(6, True), (8, False)])
def test_a_flag_lasts_a_week_from_when_it_was_first_shown(store, monkeypatch, shown_days_ago, is_flagged):
    job = ended(1, at=NOW - 20 * 86400)
    with monkeypatch.context() as then:
        then.setattr("time.time", lambda: NOW - shown_days_ago * 86400)
        store.actions.put("flagged", {"1@": job.end})
    assert bool(draw(job, store=store).by_key["1"].flagged) == is_flagged


@pytest.mark.parametrize("seed", range(5))
def test_rows_that_are_kept_up_to_date_are_those_that_a_fresh_start_gives(seed):
    random, builder, jobs = Random(seed), RowBuilder(UID), {}
    for changes in (300, 1, 5, 0, 100, 2):
        jobs = dict(jobs)
        for base in random.sample(range(1, 400), changes):
            state = random.choice(["COMPLETED", "COMPLETED", "FAILED", "RUNNING", "PENDING", "gone"])
            jobs.pop(base, None)
            if state in ("RUNNING", "PENDING"):
                jobs[base] = (queued(base, state, name=f"job{base}"),)
            elif state != "gone":
                jobs[base] = (ended(base, state, at=NOW - random.randrange(20) * 100, name=f"job{base}"),)
        facts = Snapshot(jobs, history_since=0, history_wanted=1500), SavedActions(), {}, NOW, {}, {}
        kept, fresh = builder.update(*facts), RowBuilder(UID).update(*facts)
        assert kept.older and (kept.rows, kept.older) == (fresh.rows, fresh.older)


def test_a_rerun_that_sbatch_refused_is_no_new_failure_and_no_look_alike():
    refused = {"node_list": "", "start": None, "submit": NOW - 100, "at": NOW - 100}
    ours = ended(2, submit_line=f"sbatch --mem=900G {marker('733c')} --begin=now+3 job.sh", **refused)
    picture = draw(ended(1), ours, ended(3, submit_line="sbatch --mem=900G job.sh", **refused))
    assert {row.key for row in picture.rows if row.flagged} == {"1", "3"}
    assert not picture.look_alikes
    assert picture.finding(ours).summary == "a rerun that sbatch refused"


def test_an_arrays_time_stops_while_nothing_in_it_runs():
    [row] = draw(task(1, 0), queued(1, task_id=1)).rows
    assert time_used(row, NOW) == 500


@pytest.mark.parametrize(("reason", "words"), [("PartitionDown", "choose another"), ("Priority", "Nothing needs")])
def test_a_wait_that_someone_must_end_is_not_called_harmless(reason, words):
    assert words in advice_while_waiting(queued(1, reason=reason), {})


def test_a_job_whose_script_came_on_standard_input_is_a_sibling_of_its_namesakes_in_its_folder():
    jobs = ended(1), ended(2, submit_line="sbatch -J job"), ended(3, submit_line="sbatch -J job", work_dir="/other")
    assert {job.base for job in Siblings(draw(*jobs)).of(jobs[0])} == {1, 2}
    assert Siblings(draw(*jobs, ended(4, submit_line="sbatch other.sh"))).of(jobs[1]) == [jobs[1]]
