"""What Slurm says about jobs and nodes, as immutable records. Time is seconds, memory bytes, unknown None."""

from collections.abc import Iterable
from typing import NamedTuple

from slurmtui.model import hostlist
from slurmtui.model.indices import Indices

FAILURES = frozenset({"FAILED", "TIMEOUT", "OUT_OF_MEMORY", "NODE_FAIL", "BOOT_FAIL", "DEADLINE", "PREEMPTED"})
FINAL = FAILURES | {"COMPLETED", "CANCELLED"}
WAITING = frozenset(
    {"PENDING", "REQUEUED", "REQUEUE_HOLD", "REQUEUE_FED", "RESV_DEL_HOLD", "SPECIAL_EXIT", "EXPEDITING"}
)
# Ours, not Slurm's: the job has left the queue and accounting has not said how it ended.
UNKNOWN = "UNKNOWN"

Attempt = tuple[int, int]  # A raw id and a submit time.


class Exit(NamedTuple):
    """How a process ended: with a status or by a signal, never both."""

    code: int | None = None
    signal: int | None = None

    @property
    def bad(self) -> bool:
        return bool(self.code or self.signal)

    def __str__(self) -> str:
        if self.signal:
            return f"signal {self.signal}"
        return "" if self.code is None else f"exit {self.code}"


class Tres(NamedTuple):
    """Trackable resources, as totals over a job's nodes."""

    cpus: int = 0
    memory: int = 0
    gpus: int = 0
    nodes: int = 0


class Queued(NamedTuple):
    """What only the controller knows of a job."""

    reason: str = ""
    dependency: str = ""  # As squeue prints it: afterok:4(failed)
    held: bool = False
    batch: bool = True
    batch_host: str = ""
    command: str = ""  # The script's path. On 22.05 its arguments follow.
    comment: str = ""
    requeueable: bool = True
    deadline: int | None = None
    required_nodes: str = ""
    min_memory: int | None = None  # For each node or each CPU: squeue does not say which.
    estimated_start: int | None = None
    expected_end: int | None = None
    tasks: int | None = None
    cron_failure: Exit | None = None  # How the last run of a scrontab entry failed, while it waits for its next.


class Job(NamedTuple):
    """One attempt of a job, of an array task, of a heterogeneous part, or of a range of tasks that never started.

    A launcher that failed has a record too, with a negative id, so that it is flagged and read like a job.
    """

    base: int  # The id that sbatch printed.
    raw_id: int
    submit: int  # A requeue resets it, so raw_id and submit name one attempt.
    name: str
    state: str
    task_id: int | None = None
    task_range: Indices | None = None  # Tasks that have not started, and so still share one record.
    throttle: int | None = None
    het_offset: int | None = None
    start: int | None = None
    end: int | None = None
    elapsed: int = 0  # Not kept up while running: see `used`.
    time_limit: int | None = None
    exit: Exit = Exit()
    step_exit: Exit = Exit()  # The worst of its srun steps.
    cancelled_by: int | None = None
    node_list: str = ""
    failed_node: str = ""
    partition: str = ""
    account: str = ""
    qos: str = ""
    tres: Tres = Tres()  # Held, or asked for while it waits.
    requested: Tres | None = None
    work_dir: str = ""
    submit_line: str = ""
    stdout: str | None = None  # A file name pattern: empty for Slurm's default, None when not known.
    stderr: str | None = None  # Empty when it goes to stdout.
    restarts: int | None = None
    queued: Queued | None = None  # Kept after the controller forgets the job.
    in_queue: bool = False
    died: bool = False  # Slurm says COMPLETED, but its log ends in its program's death.

    @property
    def id(self) -> str:
        """The job as Slurm accepts it."""
        if self.task_id is not None:
            return f"{self.base}_{self.task_id}"
        if self.task_range is not None:
            return f"{self.base}_[{self.task_range}]"
        if self.het_offset is not None:
            return f"{self.base}+{self.het_offset}"
        return self.base_id

    @property
    def base_id(self) -> str:
        return str(self.base) if self.base > 0 else f"launch{self.base}"

    @property
    def attempt(self) -> Attempt:
        return self.raw_id, self.submit

    @property
    def is_launch(self) -> bool:
        return self.base < 0

    @property
    def in_array(self) -> bool:
        return self.task_id is not None or self.task_range is not None

    @property
    def indices(self) -> Indices:
        if self.task_range is not None:
            return self.task_range
        return Indices() if self.task_id is None else Indices([range(self.task_id, self.task_id + 1)])

    @property
    def weight(self) -> int:
        """How many jobs or tasks the record stands for."""
        return 1 if self.task_range is None else len(self.task_range)

    @property
    def ended(self) -> bool:
        return self.state in FINAL

    @property
    def pending(self) -> bool:
        return self.in_queue and self.state in WAITING

    @property
    def running(self) -> bool:
        """Holds its nodes. States that slurmtui has never heard of count, since they are not known to be an end."""
        return self.in_queue and self.state not in FINAL and self.state not in WAITING

    @property
    def held(self) -> bool:
        return bool(self.pending and self.queued and self.queued.held)

    @property
    def dependency(self) -> str:
        return self.queued.dependency if self.queued else ""

    @property
    def memory_per_node(self) -> int:
        return self.tres.memory // max(1, self.tres.nodes)

    @property
    def interactive(self) -> bool:
        if self.queued:
            return not self.queued.batch
        return self.submit_line.partition(" ")[0].rpartition("/")[2] in ("srun", "salloc")

    @property
    def nodes(self) -> tuple[str, ...]:
        return hostlist.expand(self.node_list)

    def task(self, index: int) -> "Job":
        """One task out of a range."""
        return self._replace(task_id=index, task_range=None)

    def singly(self) -> "list[Job]":
        """A record for each task of a range."""
        return [self] if self.task_range is None else [self.task(index) for index in self.task_range]

    def used(self, now: float) -> int:
        """Seconds run so far."""
        if self.state != "RUNNING" or self.start is None:
            return self.elapsed
        if self.queued and self.queued.expected_end and self.time_limit:
            # The expected end moves with each suspension, and the start does not.
            return max(0, int(now) - self.queued.expected_end + self.time_limit)
        return max(0, int(now) - self.start)


def one_per_submit(records: Iterable[Job]) -> list[Job]:
    """The last record with each submit time: enough to find what was saved of a submission, however large."""
    return list({job.submit: job for job in records}.values())


class Step(NamedTuple):
    id: str  # batch, extern, 0, 1...
    job_id: str
    name: str = ""
    state: str = "RUNNING"
    exit: Exit = Exit()
    elapsed: int | None = None
    cpu_seconds: float | None = None
    max_rss: int | None = None  # Of its largest single task.
    total_rss: int | None = None  # Its tasks added up.
    gpu_percent: int | None = None
    gpu_memory: int | None = None
    node_list: str = ""
    start: int | None = None
    end: int | None = None

    def is_of(self, job: Job) -> bool:
        """An earlier attempt's steps have the same ids."""
        return self.start is None or self.start >= (job.start or 0)


class GpuUse(NamedTuple):
    """A part of a GPU, as with MIG, has no figures."""

    number: int | None
    name: str
    percent: int | None = None
    memory: int | None = None
    total_memory: int | None = None
