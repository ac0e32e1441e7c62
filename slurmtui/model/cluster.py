"""The interface that real Slurm and the demo both fulfil."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple, Protocol

from slurmtui.model.job import GpuUse, Job, Step
from slurmtui.model.site import CommandRun, Limits, Neighbour, Node, Partition, Reservation, Site, Trial
from slurmtui.system.errors import Refused


class Sbatch(NamedTuple):
    """One call of sbatch."""

    arguments: tuple[str, ...]
    folder: str
    environment: Mapping[str, str]
    umask: int | None = None
    stdin: bytes = b""


class Pin(NamedTuple):
    """Where one pending job or task may run. A list replaces what it had, and None leaves that alone."""

    id: str
    required: str
    excluded: str | None = None
    with_count: bool = True  # Without its count, a job may get other nodes besides.


class StoredEnvironment(NamedTuple):
    variables: dict[str, str]
    certain: bool = True  # Accounting does not escape newlines, so a value with one can be read in several ways.


class JobForgotten(Refused):
    """The controller does not have the job."""


class NodesUnavailable(Refused):
    """No nodes can take the job now. Slurm does not say whether that will pass."""


class Cluster(Protocol):
    """One user's view of one cluster.

    Any call may block and may raise SlurmUnavailable. Those that change jobs raise Refused with Slurm's words.
    """

    @property
    def user(self) -> str: ...

    @property
    def uid(self) -> int: ...

    @property
    def own(self) -> bool:
        """False when these are a colleague's jobs, which are only ever read."""

    def now(self) -> float: ...

    def calls(self) -> Sequence[CommandRun]:
        """The latest commands, oldest first."""

    def close(self) -> None:
        """End the calls that are under way, and start no more."""

    def site(self) -> Site: ...

    def queue(self, base: int | None = None) -> list[Job]:
        """What the controller has, recently ended jobs included: all of it, or one submission."""

    def exclusions(self, base: int) -> dict[int, str]:
        """The nodes that each record of a queued submission must avoid, by raw id."""

    def history(
        self,
        since: float,
        until: float | None = None,
        *,
        failures_only: bool = False,
        names: Collection[str] = (),
        with_live: bool = False,
    ) -> list[Job]:
        """Attempts that ended in a span of time. Failures include cancels. `names` is only a hint.

        `with_live` adds those that ran or were free to start in that time, and have not ended.
        """

    def ran_between(self, since: float, until: float) -> list[Job]:
        """Attempts that ran at any moment in a span of time."""

    def look_up(self, numbers: Collection[int]) -> list[Job]:
        """Every attempt that accounting has under these ids, ended or not. An array's id gives all its tasks."""

    def nodes(self) -> dict[str, Node]: ...

    def partitions(self) -> dict[str, Partition]: ...

    def reservations(self) -> list[Reservation]: ...

    def limits(self, qos: str) -> Limits: ...

    def fair_shares(self) -> dict[str, float]:
        """The user's fair-share factor in each account."""

    def neighbours(self, node: str) -> list[Neighbour]:
        """Everyone's jobs on a node. The controller sends its whole queue for this."""

    def steps(self, job_ids: Sequence[str]) -> list[Step]:
        """The steps of the latest attempts, from accounting. An array's id gives those of all its tasks."""

    def usage(self, job: Job) -> list[Step]:
        """What the running steps of a job have used so far."""

    def gpu_usage(self, job: Job, node: str) -> list[GpuUse]:
        """Each of the job's GPUs on a node, read there now."""

    def thread_states(self, job: Job, node: str) -> list[str]:
        """A few samples of the job's threads on a node, each a letter of ps(1) for every thread. It starts a step."""

    def raw_record(self, job: Job) -> str:
        """For people to read."""

    def throttle(self, job: Job) -> int | None:
        """Of an array that the controller has. 0 is none, and None is not known."""

    def resizing_fields(self, job: Job, cpus: int | None, gpus: int | None) -> dict[str, str]:
        """The fields for `update` that give a pending job so many CPUs for each task, or so many GPUs."""

    def script(self, job: Job) -> bytes | None:
        """Slurm's own copy of the batch script, if it still has one."""

    def environment(self, job: Job) -> StoredEnvironment | None:
        """The job's environment, if the site stores it."""

    def shell_command(self, job: Job, node: str) -> list[str]:
        """A command that opens a shell inside the job's allocation."""

    def submit(self, call: Sbatch) -> int:
        """Run sbatch once. After SlurmUnavailable the job may still have gone in."""

    def try_submit(self, call: Sbatch) -> Trial:
        """Ask what sbatch would do, and submit nothing. Raises Refused as `submit` does."""

    def submit_limit(self, account: str, qos: str) -> int | None:
        """How many jobs the user may have queued at once."""

    def requeue_held(self, ids: Sequence[str]) -> None: ...

    def update(self, ids: Sequence[str], fields: Mapping[str, str]) -> None:
        """Set fields, by the names of `scontrol update`."""

    def pin(self, pins: Sequence[Pin]) -> None:
        """Set nodes. Slurm does not report each outcome, so read them back."""

    def hold(self, ids: Sequence[str]) -> None: ...

    def release(self, ids: Sequence[str]) -> None: ...

    def cancel(self, ids: Sequence[str], signal: str | None = None) -> None:
        """Cancel jobs, or only send a signal to their scripts and steps."""
