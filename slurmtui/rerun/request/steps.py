"""What a rerun's record holds: enough for a later start to finish it, and for a later rerun to build on it."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from slurmtui.model.job import Tres
from slurmtui.store.files import Json
from slurmtui.store.records import Rerun, Submission, load


class TaskNodes(NamedTuple):
    required: str
    avoided: str
    tasks: str  # Empty for a job that is no array.


class Expected(NamedTuple):
    """What the rerun must read back as. What is left empty is not compared."""

    time_limit: int | None = None
    min_memory: int | None = None  # For each node, when the user has chosen it.
    partition: str = ""
    account: str = ""
    tasks: int | None = None
    sizes: Sequence[Tres] = ()  # What the job asked for and what it got. The rerun may show either.
    chosen: Sequence[str] = ()  # What the user has changed: time, memory, cpus, gpus, nodes or partition.
    stated_partition: str = ""  # Where it asks to go, when it ran elsewhere.
    may_not_fit: bool = False  # It is over the limits that it ran under, and only the site knows where it goes now.

    @property
    def has_changes(self) -> bool:
        return bool(set(self.chosen) - {"nodes"})


class Steps(NamedTuple):
    """Field names are the stored keys."""

    # How to tell the rerun in the queue.
    name: str = ""
    queued_before: Sequence[int] = ()  # The ids of its namesakes.
    restarts: int | None = None  # Before the requeue.
    # What is done to it.
    held: bool = True
    places: Sequence[TaskNodes] = ()
    with_count: bool = True  # Whether a pin also sets the count of nodes.
    fields: Mapping[str, str] = {}
    expected: Expected = Expected()
    submission: Submission | None = None
    is_copy: bool = False
    # For later reruns. Each table goes from a value to the tasks that had it.
    failures: Mapping[str, str] = {}
    failed_on: Mapping[str, str] = {}
    pins: Mapping[str, str] = {}

    def stored(self) -> Json:
        stored = self._asdict() | {"expected": self.expected._asdict()}
        del stored["submission"]
        if self.submission:
            stored["submission"] = self.submission._asdict()
        return stored

    def lasting(self) -> "Steps":
        """What is still needed once the rerun is done."""
        return self._replace(name="", queued_before=(), places=(), submission=None)


def steps_of(rerun: Rerun) -> Steps:
    steps = load(Steps, rerun.steps)
    expected = load(Expected, rerun.steps.get("expected", {}))
    submission = rerun.steps.get("submission")
    return steps._replace(
        places=[TaskNodes(*place) for place in steps.places],
        expected=expected._replace(sizes=[Tres(*size) for size in expected.sizes]),
        submission=load(Submission, submission) if submission else None,
    )
