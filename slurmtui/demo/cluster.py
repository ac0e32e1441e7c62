"""The simulated cluster, behind the Cluster interface."""

import os
import threading
import time
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import groupby
from signal import Signals

from slurmtui.demo import story
from slurmtui.demo.runs import SimulatedJob, runs_of
from slurmtui.demo.scheduler import Scheduler
from slurmtui.model.cluster import JobForgotten, Pin, Sbatch, StoredEnvironment
from slurmtui.model.ids import parse_refs
from slurmtui.model.indices import Indices
from slurmtui.model.job import FAILURES, Exit, GpuUse, Job, Step
from slurmtui.model.site import CommandRun, Limits, Neighbour, Node, Partition, Reservation, Site, Trial
from slurmtui.system.errors import BadInput, Refused, SlurmUnavailable

_SIGNALS = {name: each for each in Signals for name in (each.name, each.name.removeprefix("SIG"), str(each.value))}


class DemoCluster:
    """It has no thread of its own: each call first catches up with the clock."""

    user, uid, own = story.USER, story.UID, True

    def __init__(self, folder: str, clock: Callable[[], float] = time.time) -> None:
        self._clock = clock
        self._scheduler = Scheduler(os.path.abspath(folder), int(clock()))
        self._runs = self._scheduler.runs
        self._calls: deque[CommandRun] = deque(maxlen=200)
        self._lock = threading.Lock()
        self._closed = False

    def tick(self) -> None:
        with self._lock:
            if not self._closed:
                self._scheduler.advance(int(self.now()))

    @contextmanager
    def _call(self, *words: str) -> Iterator[None]:
        with self._lock:
            if self._closed:
                raise SlurmUnavailable("slurmtui is closing")
            self._scheduler.advance(int(self.now()))
            self._calls.append(CommandRun(self.now(), words, 0.02))
            try:
                yield
            except Refused as refusal:
                self._calls[-1] = self._calls[-1]._replace(error=str(refusal))
                raise

    def now(self) -> float:
        return self._clock()

    def calls(self) -> Sequence[CommandRun]:
        return self._calls.copy()

    def close(self) -> None:
        with self._lock:
            self._closed = True

    def site(self) -> Site:
        return story.SITE

    def queue(self, base: int | None = None) -> list[Job]:
        with self._call("squeue", f"--user={self.user}" if base is None else f"--jobs={base}"):
            runs = (run for run in self._runs if run.job.in_queue and base in (None, run.job.base))
            return [job._replace(submit_line="", cancelled_by=None, queued=run.queued) for run, job in _records(runs)]

    def exclusions(self, base: int) -> dict[int, str]:
        with self._call("squeue", f"--jobs={base}"):
            return {run.job.raw_id: run.excluded for run in self._runs if run.job.base == base and run.job.in_queue}

    def history(
        self,
        since: float,
        until: float | None = None,
        *,
        failures_only: bool = False,
        names: Collection[str] = (),
        with_live: bool = False,
    ) -> list[Job]:
        with self._call("sacct", f"-Suts{int(since)}"):
            ended = [job for job in self._recorded() if job.end and int(since) <= job.end <= (until or job.end)]
            live = [job for job in self._recorded() if with_live and not job.end]
            wanted = [job for job in ended if job.state in FAILURES or job.state == "CANCELLED" or not failures_only]
            return wanted + live

    def ran_between(self, since: float, until: float) -> list[Job]:
        with self._call("sacct", "--state=R", f"-Suts{int(since)}"):
            return [job for job in self._recorded() if job.start and job.start <= until and (job.end or until) >= since]

    def look_up(self, numbers: Collection[int]) -> list[Job]:
        with self._call("sacct", f"--jobs={','.join(map(str, numbers))}"):
            return [job for job in self._recorded() if job.base in numbers or job.raw_id in numbers]

    def _recorded(self) -> list[Job]:
        latest = [job._replace(requested=job.tres) for _, job in _records(self._runs)]
        return [job._replace(in_queue=False) for job in self._scheduler.earlier_attempts + latest]

    def nodes(self) -> dict[str, Node]:
        with self._call("sinfo", "-N"):
            nodes = {}
            for name, node in story.NODES.items():
                held = self._scheduler.allocated(name)
                busy = "allocated" if held.cpus == node.total.cpus else "mixed"
                gpus = (("a100", node.total.gpus, held.gpus),) if node.total.gpus else ()
                state = busy if held.cpus and node.in_service else node.state
                nodes[name] = node._replace(allocated=held, state=state, gpu_types=gpus)
            return nodes

    def partitions(self) -> dict[str, Partition]:
        with self._call("scontrol", "show", "partition"):
            return dict(story.PARTITIONS)

    def reservations(self) -> list[Reservation]:
        return []

    def limits(self, qos: str) -> Limits:
        return Limits()

    def fair_shares(self) -> dict[str, float]:
        return {story.ACCOUNT: 0.42}

    def neighbours(self, node: str) -> list[Neighbour]:
        with self._call("squeue", f"--nodelist={node}"):
            own = [Neighbour(r.job.id, self.user, r.tres) for r in self._scheduler.running() if node in r.job.nodes]
            return own + story.NEIGHBOURS.get(node, [])

    def steps(self, job_ids: Sequence[str]) -> list[Step]:
        with self._call("sacct", f"--jobs={','.join(job_ids)}"):
            return [step for each in job_ids for run in self._named(each) for step in _steps(run, self.now())]

    def usage(self, job: Job) -> list[Step]:
        with self._call("sstat", f"--jobs={job.raw_id}"):
            return [step for run in self._named(job.id) if run.job.running for step in _steps(run, self.now())]

    def gpu_usage(self, job: Job, node: str) -> list[GpuUse]:
        with self._call("srun", f"--jobid={job.raw_id}", f"--nodelist={node}", "nvidia-smi"):
            for run in self._named(job.id):
                if run.job.running and node in run.job.nodes:
                    use = ("NVIDIA A100-SXM4-80GB", _gpu_percent(run), 61 * story.GB, 80 * story.GB)
                    return [GpuUse(index, *use) for index in range(run.each_node.gpus)]
            raise Refused(f"Slurm job {job.raw_id} has expired")

    def thread_states(self, job: Job, node: str) -> list[str]:
        with self._call("srun", f"--jobid={job.raw_id}", f"--nodelist={node}", "sh"):
            return ["R" * (job.tres.cpus // len(job.nodes))]

    def raw_record(self, job: Job) -> str:
        shown = {"JobID": job.id, "JobName": job.name, "State": job.state, "Partition": job.partition}
        shown |= {"NodeList": job.node_list, "WorkDir": job.work_dir}
        return "\n".join(f"{name}={value}" for name, value in shown.items())

    def throttle(self, job: Job) -> int | None:
        with self._call("scontrol", "show", "job", job.id):
            return next((run.job.throttle for run in self._named(job.id)), None)

    def resizing_fields(self, job: Job, cpus: int | None, gpus: int | None) -> dict[str, str]:
        fields = {"CPUsPerTask": str(cpus)} if cpus else {}
        return fields if gpus is None else fields | {"Gres": f"gpu:{gpus}"}

    def script(self, job: Job) -> bytes | None:
        with self._call("sacct", "--batch-script", f"--jobs={job.id}"):
            return next((run.script for run in self._named(job.base_id)), None)

    def environment(self, job: Job) -> StoredEnvironment | None:
        with self._call("sacct", "--env-vars", f"--jobs={job.id}"):
            for run in self._named(job.base_id):
                return StoredEnvironment(dict(run.environment))
            return None

    def shell_command(self, job: Job, node: str) -> list[str]:
        greeting = f"A demo has no {node}, so this shell is on your own machine. Type exit to go back."
        return ["sh", "-c", 'cd "$1" && echo "$2" && exec sh', "sh", self._scheduler.folder, greeting]

    def submit(self, call: Sbatch) -> int:
        with self._call("sbatch", *call.arguments):
            base = next(self._scheduler.ids)
            self._runs += self._runs_of(call, base)
            self._scheduler.schedule()
            return base

    def try_submit(self, call: Sbatch) -> Trial:
        with self._call("sbatch", "--test-only", *call.arguments):
            run = self._runs_of(call, 0)[0]
            if (run.job.time_limit or 0) > (story.PARTITIONS[run.job.partition].time_limit or 0):
                raise Refused("Requested time limit is invalid (missing or exceeds some limit)")
            return Trial(run.tres.cpus, run.job.partition)

    def _runs_of(self, call: Sbatch, base: int) -> list[SimulatedJob]:
        try:
            return runs_of(call, base, self._scheduler.now)
        except (BadInput, ValueError) as error:
            raise Refused(f"Batch job submission failed: {error}") from None

    def submit_limit(self, account: str, qos: str) -> int | None:
        return None

    def requeue_held(self, ids: Sequence[str]) -> None:
        def requeue(run: SimulatedJob) -> None:
            if run.job.pending:
                raise Refused(f"Job is pending execution for job {run.job.id}")
            if not run.queued.requeueable:
                raise Refused(f"Requested operation is presently disabled for job {run.job.id}")
            self._scheduler.requeue_held(run)

        self._change(("scontrol", "requeuehold"), ids, requeue)

    def update(self, ids: Sequence[str], fields: Mapping[str, str]) -> None:
        def update(run: SimulatedJob) -> None:
            for name, value in fields.items():
                run.update(name, value, self._scheduler.now)

        self._change(("scontrol", "update", *map("=".join, fields.items())), ids, update)

    def pin(self, pins: Sequence[Pin]) -> None:
        refusals = []
        for pin in pins:
            fields = {} if pin.excluded is None else {"ExcNodeList": pin.excluded}
            try:
                self.update([pin.id], fields | {"ReqNodeList": pin.required})
            except Refused as refusal:
                refusals.append(refusal)
        if refusals:
            raise refusals[0]

    def hold(self, ids: Sequence[str]) -> None:
        self._change(("scontrol", "uhold"), ids, lambda run: run.note(held=run.job.pending))

    def release(self, ids: Sequence[str]) -> None:
        self._change(("scontrol", "release"), ids, lambda run: run.note(held=False))

    def cancel(self, ids: Sequence[str], signal: str | None = None) -> None:
        if signal and signal.upper() not in _SIGNALS:
            raise Refused(f"Unknown job signal: {signal}")
        with self._call("scancel", *([f"--signal={signal}"] if signal else []), *ids):
            for run in [run for each in ids for run in self._named(each) if not run.job.ended]:
                if not signal:
                    self._scheduler.cancel(run, self._scheduler.now)
                elif run.job.running:
                    self._signal(run, _SIGNALS[signal.upper()])
            # Tasks cancelled out of a range that lives on leave no record.
            waiting = {run.job.base for run in self._runs if run.in_range and run.job.pending}
            self._runs[:] = [r for r in self._runs if not (r.in_range and r.job.ended and r.job.base in waiting)]
            self._scheduler.schedule()

    def _signal(self, run: SimulatedJob, signal: Signals) -> None:
        if signal in (Signals.SIGINT, Signals.SIGTERM, Signals.SIGKILL):
            self._scheduler.end(run, "FAILED", self._scheduler.now, f"Stopped by {signal.name}\n")
            run.change(exit=Exit(signal=signal.value))
        else:
            run.write_log(self._scheduler.now, f"Got {signal.name}: saving a checkpoint\n")

    def _change(self, words: Sequence[str], ids: Sequence[str], action: Callable[[SimulatedJob], None]) -> None:
        """Go on past a refusal, as Slurm does."""
        with self._call(*words, ",".join(ids)):
            refusals: list[Refused] = []
            for each in ids:
                runs = [run for run in self._named(each) if run.job.in_queue]
                if not runs:
                    refusals.append(JobForgotten(f"Invalid job id specified for job {each}"))
                for run in runs:
                    if "_" in each:
                        self._scheduler.split(run)
                    try:
                        action(run)
                    except Refused as refusal:
                        refusals.append(refusal)
            self._scheduler.schedule()
            if refusals:
                raise refusals[0]

    def _named(self, job_id: str) -> list[SimulatedJob]:
        return [run for ref in parse_refs(job_id) for run in self._runs if ref.pick([run.job])]


def _records(runs: Iterable[SimulatedJob]) -> Iterator[tuple[SimulatedJob, Job]]:
    """Fold the tasks that share a record into one range."""
    ordered = sorted(runs, key=lambda run: (run.job.base, run.in_range))
    for _, group in groupby(ordered, key=lambda run: run.job.base if run.in_range else run):
        first, *others = group
        job = first.job._replace(tres=first.tres)
        if others:
            job = job._replace(task_id=None, task_range=Indices.union(run.job.indices for run in (first, *others)))
        yield first, job


def _gpu_percent(run: SimulatedJob) -> int:
    return 0 if run.program.silent_after else 88 + run.job.raw_id % 11


def _steps(run: SimulatedJob, now: float) -> list[Step]:
    job = run.job
    if job.start is None:
        return []
    state, elapsed = job.state.replace("TIMEOUT", "CANCELLED"), job.used(now)
    memory = run.each_node.memory * (35 + job.raw_id % 40) // 100
    batch = Step("batch", job.id, "batch", state, job.exit, elapsed, 0.4, 2**23, 2**23, node_list=run.queued.batch_host)
    work = Step("0", job.id, "python", "FAILED" if job.step_exit.bad else state, job.step_exit, elapsed)
    work = work._replace(cpu_seconds=0.7 * elapsed * run.tres.cpus, max_rss=memory, total_rss=memory * run.node_count)
    if run.tres.gpus:
        work = work._replace(gpu_percent=_gpu_percent(run), gpu_memory=61 * story.GB)
    steps = [batch, work._replace(node_list=job.node_list)]
    return [step._replace(start=job.start, end=job.end if job.ended else None) for step in steps]
