"""Which logs are still read once the screen has moved on."""

import threading

import pytest

from slurmtui.model.job import Job
from slurmtui.session.read_queue import ReadQueue

IN_HAND, *JOBS = (Job(number, number, 0, "train", "FAILED") for number in range(7))


def read_after(asks):
    """The ids read, in order, when all the asks come while the one reader is busy."""
    read, began, go_on = [], threading.Event(), threading.Event()

    def read_one(job):
        began.set()
        go_on.wait()
        read.append(job.base)

    queue = ReadQueue(read_one, lambda: None, readers=1)
    queue.add([IN_HAND])
    assert began.wait(30)
    for who, ids in asks:
        add = queue.add_for_screen if who == "screen" else queue.add
        add([job for job in JOBS if job.base in ids])
    go_on.set()
    assert queue.wait([IN_HAND, *JOBS])
    return read[1:]


@pytest.mark.parametrize(
    ("asks", "read"),
    [
        ([("screen", [1, 2]), ("screen", [3, 4]), ("screen", [5, 6])], [5, 6]),
        ([("screen", [1, 2]), ("screen", [2, 3]), ("screen", [3, 4])], [3, 4]),
        ([("screen", [1, 2]), ("screen", [3]), ("screen", [1, 2])], [1, 2]),
        ([("other", [1, 2]), ("screen", [2, 3]), ("screen", [4])], [4, 2, 1]),
        ([("screen", [1, 2]), ("other", [2]), ("screen", [2]), ("screen", [3])], [3, 2]),
    ],
    ids=["passed by", "scrolled", "come back to", "wanted before", "wanted since"],
)
def test_what_has_left_the_screen_is_read_only_if_something_else_wants_it(asks, read):
    assert read_after(asks) == read
