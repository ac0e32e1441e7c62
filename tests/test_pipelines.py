"""Jobs that are joined by dependencies, from Slurm's records to one row."""

import pytest

from slurmtui.model.dependency import parse_dependency
from slurmtui.model.indices import Indices
from slurmtui.rows.arrange import View, arrange
from slurmtui.rows.groups import groups_of
from slurmtui.rows.picture import totals
from slurmtui.rows.run_wording import shown_why
from slurmtui.rows.wording import row_state
from slurmtui.store.files import Folder
from slurmtui.store.records import Rerun, name_attempts
from slurmtui.store.store import Store
from tests.test_rows import NOW, UID, draw, ended, queued, task, why


def after(dependency):
    return {"submit_line": f"sbatch --dependency={dependency} job.sh"}


def killed(base, dependency, **fields):
    """As --kill-on-invalid-dep leaves a job."""
    return ended(base, "CANCELLED", **{"start": None, "node_list": "", **after(dependency), **fields})


def folded(picture):
    return arrange(picture, View(), NOW)


@pytest.mark.parametrize(
    ("text", "meaning"),
    [
        ("afterok:4:5_2", "afterok:4,afterok:5_2"),
        ("afterok:4_*(failed),afterany:5(unfulfilled)", "afterok:4,afterany:5"),
        ("4", "afterany:4"),
        ("after:4+10?afternotok:5", "after:4+10?afternotok:5"),
        ("AFTEROK:4,singleton", "afterok:4,singleton"),
        ("afterok:4(unfulfilled) afterok:4:5", "afterok:4,afterok:5"),
        ("afterok:$JOB", ""),
    ],
)
def test_dependencies_are_read_in_each_form(text, meaning):
    assert str(parse_dependency(text)) == meaning


def test_a_later_link_of_a_broken_chain_says_that_it_never_starts():
    second = queued(2, reason="DependencyNeverSatisfied", dependency="afterok:1(failed)")
    third = queued(3, reason="Dependency", dependency="afterok:2(unfulfilled)")
    assert why(draw(ended(1), second, third), 3) == "never starts: needs 2, which never starts"
    assert why(draw(queued(2), third), 3) == "waits for 2"


def test_a_broken_chain_is_one_row_and_one_flag():
    picture = draw(
        ended(1, "COMPLETED"), ended(2, **after("afterok:1")), killed(3, "afterok:2"), killed(4, "afterok:3")
    )
    (row,) = folded(picture)
    assert [job.base for job in row.flagged] == [2]
    assert row.pipeline[:4] == (1, 4, 2, 4)
    assert shown_why(row, picture, NOW)[0].startswith("stage 2: ")
    assert why(picture, 4) == "cancelled because 2 failed"
    assert "--downstream" in picture.finding(picture.by_key["4"].jobs[0]).advice


def test_what_can_never_start_stays_flagged_but_the_header_counts_its_pipeline_once():
    stuck = queued(2, reason="DependencyNeverSatisfied", dependency="afterok:1(failed)")
    picture = draw(ended(1), stuck, ended(7, name="other"))
    assert picture.by_key["2"].flagged
    assert totals(picture).flagged == 2
    assert row_state(next(row for row in folded(picture) if row.pipeline))[0] == "1 FAILED"


def test_stages_follow_the_dependencies_and_not_the_ids():
    picture = draw(
        queued(1, dependency="afterok:3(unfulfilled),afterok:4(unfulfilled)"),
        queued(2, "RUNNING", start=NOW - 5),
        *(queued(base, dependency="afterany:2(unfulfilled)") for base in (3, 4)),
    )
    (row,) = folded(picture)
    assert [[job.base for job in group.jobs] for group in groups_of(row, picture)] == [[2], [3, 4], [1]]
    assert (row_state(row)[0], row.pipeline.where) == ("0 of 4 done", "stage 1 of 3")


@pytest.mark.parametrize(
    ("first", "dependent", "said"),
    [
        (ended(1, "COMPLETED"), killed(2, "afternotok:1"), "not needed: 1 did not fail"),
        (ended(1, "CANCELLED", cancelled_by=UID), killed(2, "afterok:1"), "cancelled because 1 was cancelled"),
        (ended(1, "TIMEOUT"), killed(2, "afterok:1"), "cancelled because 1 failed"),
        (ended(1), killed(2, "afterany:1"), ""),
        (ended(1, "COMPLETED"), killed(2, "afterok:1"), ""),
        (ended(1, at=NOW - 10), killed(2, "afterok:1", submit=NOW - 610, end=NOW - 500), ""),
        (ended(1), killed(2, "afterok:1?afterok:9"), ""),
        (ended(1), ended(2, "CANCELLED", node_list="", **after("afterok:1")), ""),
    ],
)
def test_a_cancel_is_put_down_to_another_job_only_on_evidence(first, dependent, said):
    assert why(draw(first, dependent), 2) == said


def test_a_handler_that_was_not_needed_leaves_the_pipeline_done():
    (row,) = folded(draw(ended(1, "COMPLETED"), killed(2, "afternotok:1")))
    assert (row.pipeline.done, row.pipeline.total, row.flagged) == (2, 2, ())


def test_each_task_follows_its_own_counterpart():
    second = [killed(2, "aftercorr:1", task_id=index, raw_id=2000 + index) for index in (0, 1)]
    picture = draw(task(1, 0, "COMPLETED"), task(1, 1), *second)
    assert [picture.finding(job).summary for job in second] == ["cancelled", "cancelled because 1_1 failed"]
    whole = killed(2, "afterok:1", task_range=Indices.parse("0-9"))
    assert why(draw(task(1, 0, "COMPLETED"), task(1, 1), whole), 2) == "cancelled because 1_1 failed"


def test_reruns_stand_in_for_their_originals(tmp_path):
    store = Store(Folder(str(tmp_path)))
    first, second = ended(1), killed(2, "afterok:1")
    again = ended(5, "COMPLETED", at=NOW - 100), ended(6, "COMPLETED", at=NOW - 50, **after("afterok:5"))
    for old, new in zip((first, second), again, strict=True):
        rerun = Rerun(name_attempts([old]), False, "done", new.submit, new.base, new.submit)
        store.save("reruns", {str(new.base): rerun})
    (row,) = folded(draw(first, second, *again, store=store))
    assert ([job.base for job in row.jobs], row.state, row.pipeline[:4]) == ([5, 6], "COMPLETED", (2, 2, 0, 2))


def test_a_pipeline_that_waits_for_an_unknown_job_says_that_it_may_be_larger():
    picture = draw(queued(50, dependency="afterok:7(unfulfilled)"), queued(51, dependency="afterok:50(unfulfilled)"))
    assert folded(picture)[0].pipeline.where == "stage 1 of 2 or more"
    assert 7 in picture.wanted


def test_an_id_that_was_given_out_again_joins_no_pipeline():
    assert len(folded(draw(ended(1, at=NOW - 10), ended(2, at=NOW - 5000, **after("afterok:1"))))) == 2


def test_a_pipeline_that_a_filter_has_cut_is_not_folded():
    picture = draw(queued(1), queued(2, dependency="afterok:1"), queued(3, dependency="afterok:2"))
    assert [row.id for row in arrange(picture, View(filter="id:2,3"), NOW)] == ["3", "2"]
    assert [row.pipeline.total for row in arrange(picture, View(filter="state:pending"), NOW)] == [3]
