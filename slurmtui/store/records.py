"""The kinds of record that slurmtui keeps. Their field names are the stored keys, so renaming one is a migration."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, NamedTuple, TypeVar

from slurmtui.model.indices import Indices
from slurmtui.model.job import Job
from slurmtui.store.submission import Submission as Submission

Record = TypeVar("Record", bound=tuple[Any, ...])


def load(kind: type[Record], stored: Any) -> Record:
    """Build a record from its stored keys. Keys that a later release added are passed over."""
    fields: tuple[str, ...] = getattr(kind, "_fields")  # noqa: B009  mypy has no type for "any NamedTuple".
    return kind(**{name: stored[name] for name in fields if name in stored})


def attempt_key(job: Job) -> str:
    """Names the records that share an id and a submit time: a plain job, or the first attempts of an array."""
    return f"{job.base}@{job.submit}"


def task_key(job: Job) -> str:
    """As `attempt_key`, but it also tells the tasks of an array apart."""
    return f"{attempt_key(job)}:{job.raw_id}"


def name_attempts(jobs: Iterable[Job]) -> dict[str, str]:
    """Name attempts compactly, as {"4812@1798840281": "3,7-9"}. A plain job has no list, and a part has `+1`."""
    grouped: dict[str, list[Indices]] = {}
    for job in jobs:
        grouped.setdefault(_key_with_part(job), []).append(job.indices)
    return {key: str(Indices.union(sets)) for key, sets in grouped.items()}


def _key_with_part(job: Job) -> str:
    return attempt_key(job) + ("" if job.het_offset is None else f"+{job.het_offset}")


def base_of(key: str) -> int:
    return int(key.partition("@")[0])


def submit_of(key: str) -> int:
    return int(key.partition("@")[2])


class Attempts:
    """Attempts named by `name_attempts`, ready to be asked about."""

    def __init__(self, named: Mapping[str, str]) -> None:
        self._tasks = {key: Indices.parse(tasks) if tasks else None for key, tasks in named.items()}

    def __contains__(self, job: Job) -> bool:
        tasks = self._tasks.get(_key_with_part(job), Indices())
        if tasks is None or job.task_range is None:
            return tasks is None or job.task_id in tasks
        return len(job.task_range & tasks) == len(job.task_range)

    def shares_submit(self, job: Job) -> bool:
        """Whether a task is of the same array and the same round of attempts as one named here."""
        return attempt_key(job) in self._tasks

    def among(self, job: Job) -> Indices:
        """The tasks of a range that are named here."""
        return job.indices & (self._tasks.get(_key_with_part(job)) or Indices())


class Sighting(NamedTuple):
    """What the controller said of an attempt and accounting does not keep."""

    stdout: str = ""
    stderr: str = ""
    name: str = ""
    batch_host: str = ""
    command: str = ""
    dependency: str = ""
    throttle: int | None = None
    work_dir: str = ""  # Only when it has characters that accounting may lose.


class SavedCause(NamedTuple):
    """A cause that was found in a log, for when the log is gone."""

    cause: str
    summary: str
    evidence: str
    file: str
    node: str = ""
    hung_after: str = ""


class Dismissal(NamedTuple):
    attempts: Mapping[str, str]
    while_pending: bool = False  # It was stuck, so a later failure of the same attempt is news.
    likeness: str = ""  # Also covers the array's later tasks that fail this way.


class JobEdit(NamedTuple):
    """What was changed while some jobs waited."""

    of: Mapping[str, str]
    time: int | None = None
    memory: int | None = None  # Megabytes for each node.
    cpus: int | None = None
    gpus: int | None = None
    partition: str | None = None
    qos: str | None = None


# holding: sent, or about to be. releasing: set up and read back. dropped: it never showed up.
Stage = Literal["holding", "releasing", "done", "dropped"]


class Rerun(NamedTuple):
    """One requeue or one sbatch call, from before its first Slurm command until after its last."""

    of: Mapping[str, str]
    requeue: bool
    stage: Stage
    at: float
    id: int | None = None  # The new array or job.
    submit: int | None = None
    state: str = ""  # How most of the attempts had ended: accounting turns that into REQUEUED.
    error: str = ""  # Why a requeued job was left held.
    kept_aside: bool = False
    steps: Mapping[str, Any] = {}  # Read and written only as the rerun's `Steps`.
    withdrawn: bool = False  # A requeue that could not be set up, and was cancelled again: it ran nothing.

    @property
    def base(self) -> int:
        """The id of the submission that was rerun."""
        return base_of(next(iter(self.of)))


class NamedPin(NamedTuple):
    nodes: Sequence[str] = ()  # Empty until its first run starts.


class PinRun(NamedTuple):
    pin: str
    nodes: Sequence[str] | None = None  # None until it starts or ends; empty if it ended with no allocation.


class Launch(NamedTuple):
    """One run of `slurmtui launch`. Its key is its number."""

    command: Sequence[str]
    folder: str
    started: int
    stdout: str
    stderr: str
    ended: int | None = None
    status: int | None = None
    found_jobs: bool = False
