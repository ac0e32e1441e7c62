"""Whether an array of unknown size has lost tasks, for each thing that the controller may say of it."""

import pytest

from slurmtui.model.job import Queued
from slurmtui.model.site import Trial
from slurmtui.system.errors import Refused
from slurmtui.waiting.arrays import Arrays
from tests.test_runs import Site


@pytest.mark.parametrize(
    ("refused", "last_task", "in_doubt", "is_cut"),
    [
        ("nothing", {}, False, False),
        ("nothing", {"restarts": 1}, False, False),
        ("--dependency", {}, True, True),
        ("--dependency", {"restarts": 1}, True, False),
        ("--dependency", {"state": "FAILED"}, True, False),
        ("--time", {}, True, False),
        ("nothing", {"in_queue": False, "queued": None}, True, False),
    ],
)
@pytest.mark.parametrize("seen_at_once", [False, True])
def test_slurms_word_settles_it_or_else_a_look_at_its_submission(
    tmp_path, refused, last_task, in_doubt, is_cut, seen_at_once
):
    site = Site(tmp_path)
    site.add("", ago=0, ran=0, task_id=0, **{"in_queue": True, "queued": Queued()} | last_task)

    def try_submit(call):
        if any(word.startswith(refused) for word in call.arguments):
            raise Refused("no")
        return Trial(1, "cpu")

    site.try_submit = try_submit
    session = site.open()
    arrays = Arrays(session, state_only=False)
    arrays.note_reading(session.picture.rows[0].jobs[0].submit + (1 if seen_at_once else 60))
    assert not arrays.missing(session.picture.rows[0], has_accounting=True)
    assert (arrays.may_lack_tasks(1), arrays.lost_tasks(1)) == (is_cut if seen_at_once else in_doubt, is_cut)
