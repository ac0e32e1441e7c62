"""What a plan is made from."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from slurmtui.logs.launchers import Launcher
from slurmtui.model.dependency import Dependency
from slurmtui.model.job import Attempt, Job
from slurmtui.model.site import Limits, Partition, Reservation
from slurmtui.rerun.request.typed_values import ParameterChange
from slurmtui.rows.picture import Picture
from slurmtui.rows.row import Row
from slurmtui.sbatch.options import Option
from slurmtui.settings.values import Settings
from slurmtui.store.records import JobEdit
from slurmtui.work.record import Work


class Choices(NamedTuple):
    """What the user changes. None leaves a thing as it was."""

    nodes: str = "same"  # same, any or other
    time: int | None = None
    memory: int | None = None  # For each node.
    cpus: int | None = None  # For each task.
    gpus: int | None = None
    partition: str | None = None
    script: str | None = None  # original or current
    options: tuple[Option, ...] | None = None
    arguments: tuple[str, ...] | None = None
    wrap: str | None = None  # A command in the place of the script.
    variables: Mapping[str, str] = {}
    keep_array_id: bool | None = None
    one_first: bool = False
    parameters: tuple[ParameterChange, ...] = ()
    downstream: bool = False
    qos: str | None = None  # Only ever from an edit of the waiting job.


class Source(NamedTuple):
    """One submission, and those of its jobs that are to run again."""

    row: Row
    jobs: tuple[Job, ...]
    work: Work
    log_patterns: Mapping[Attempt, tuple[str, str]]  # Stdout and stderr, by attempt.
    launcher: Launcher | None = None
    throttle: int | None = None
    # The keys of the reruns that were known when these jobs were found still to need one.
    earlier_reruns: frozenset[str] = frozenset()
    changed_inputs: tuple[str, ...] = ()
    missing_folder: str = ""  # Of its log.
    edits: Sequence[JobEdit] = ()  # Made with slurmtui while it waited, oldest first.
    limits: Limits = Limits()  # Of the QOS that it ran in.
    is_downstream: bool = False  # It was cancelled because of a job that is to run again.
    after: Dependency = Dependency()  # What its rerun waits for, by the old ids.


class Facts(NamedTuple):
    picture: Picture
    sources: Sequence[Source]
    refusals: Sequence[str]
    settings: Settings
    environment: Mapping[str, str]  # Today's.
    environment_accepted: bool
    partitions: Mapping[str, Partition] = {}
    reservations: Sequence[Reservation] = ()
    now: float = 0
    downstream: Sequence[Source] = ()  # They are rerun only if that is chosen.
    copying: bool = False  # The new jobs go beside the old ones, and are no reruns.
    refused_edits: frozenset[str] = frozenset()
    rations_calls: bool = False
    can_rename_stderr: bool = True  # Not on 22.05.
    id_suffix: str = ""  # As the session's.
