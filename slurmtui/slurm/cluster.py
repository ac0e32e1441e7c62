"""The real cluster, behind the Cluster interface."""

import os
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress

from slurmtui.model import hostlist
from slurmtui.model.cluster import JobForgotten, NodesUnavailable, Pin, Sbatch, StoredEnvironment
from slurmtui.model.job import GpuUse, Job, Step
from slurmtui.model.site import CommandRun, Limits, Neighbour, Node, Partition, Reservation, Site, Trial
from slurmtui.slurm import queue, site
from slurmtui.slurm.accounting import Accounting
from slurmtui.slurm.fields import in_batches
from slurmtui.slurm.runner import Extras, Runner
from slurmtui.system.errors import BadInput, Refused, SlurmUnavailable
from slurmtui.system.machine import Machine

_CHANGE = Extras(timeout=60, changes_jobs=True)
_LIST_BYTES = 60_000  # Linux allows one argument 128 KiB.
_SCRIPT = re.compile(r"^#!.*", re.M | re.S)  # A site's wrapper may print a notice first.
_STORED_HEADER = re.compile(r"(?:Batch Script|Environment used) for [0-9].*\n-{20,}\n")
_NEW_ID = re.compile(r"^(?:Submitted batch job )?([0-9]+)(?:;\S+| on cluster \S+)?$", re.M)


def _find_owner(machine: Machine, user: str | None) -> tuple[str, int]:
    """Go by uid, since $USER and even the password file can be wrong inside a container."""
    if user is None or user.isdecimal():
        uid = machine.uid if user is None else int(user)
        return machine.find_user(uid) or (str(uid), uid)
    if found := machine.find_user(user):
        return user, found[1]
    raise BadInput(f"there is no user {user!r} {f'on {machine.host}' if machine.host else 'here'}")


# The job's processes are those that have its id and this node's name in their environment, but for this step's.
_SAMPLE_THREADS = """
files=$(grep -lszx "SLURM_JOB_ID=$SLURM_JOB_ID" /proc/[0-9]*/environ |
    xargs -r grep -lszx "SLURMD_NODENAME=$SLURMD_NODENAME" | xargs -r grep -Lszx "SLURM_STEP_ID=$SLURM_STEP_ID" |
    sed 's|environ$|task/*/stat|')
for sample in 1 2 3 4; do
    echo "states $(cat /dev/null $files 2>/dev/null | sed 's/.*) //' | cut -c1 | tr -d '\\n')"
    sleep 0.25
done
"""
_QUERY_GPUS = "nvidia-smi --query-gpu=index,name,utilization.gpu,memory.used,memory.total --format=csv,noheader"
_START_SHELL = '"$(command -v "$0" || echo bash)"; exit 0'  # Under bash -p, which leaves `module` as it is.
_FAILED_WITH = "failed with status "


class SlurmCluster:
    def __init__(self, user: str | None = None, runner: Runner | None = None) -> None:
        self._runner = runner or Runner()
        self._machine = self._runner.machine
        self.user, self.uid = _find_owner(self._machine, user)
        self.own = self.uid == self._machine.uid
        self._queue = queue.Queue(self._runner, self.uid)
        self._accounting = Accounting(self._runner, self.uid)
        self._site: Site | None = None

    def now(self) -> float:
        return self._machine.now()

    def calls(self) -> Sequence[CommandRun]:
        return self._runner.calls.copy()

    def close(self) -> None:
        self._runner.close()

    def site(self) -> Site:
        self._site = self._site or site.read_site(self._runner)
        return self._site

    def queue(self, base: int | None = None) -> list[Job]:
        return self._queue.read(base)

    def exclusions(self, base: int) -> dict[int, str]:
        return queue.read_exclusions(self._runner, base)

    def history(
        self,
        since: float,
        until: float | None = None,
        *,
        failures_only: bool = False,
        names: Collection[str] = (),
        with_live: bool = False,
    ) -> list[Job]:
        return self._accounting.history(since, until or self.now() + 1, failures_only, names, with_live)

    def ran_between(self, since: float, until: float) -> list[Job]:
        return self._accounting.ran_between(since, until)

    def look_up(self, numbers: Collection[int]) -> list[Job]:
        return self._accounting.look_up(numbers)

    def nodes(self) -> dict[str, Node]:
        return site.read_nodes(self._runner)

    def partitions(self) -> dict[str, Partition]:
        return site.read_partitions(self._runner)

    def reservations(self) -> list[Reservation]:
        return site.read_reservations(self._runner)

    def limits(self, qos: str) -> Limits:
        return site.read_limits(self._runner, qos) if qos and self.site().accounting else Limits()

    def fair_shares(self) -> dict[str, float]:
        return site.read_fair_shares(self._runner, self.user) if self.site().accounting else {}

    def neighbours(self, node: str) -> list[Neighbour]:
        return queue.read_neighbours(self._runner, node)

    def steps(self, job_ids: Sequence[str]) -> list[Step]:
        from slurmtui.slurm.steps import read_steps

        return read_steps(self._runner, self.uid, job_ids)

    def usage(self, job: Job) -> list[Step]:
        from slurmtui.slurm.steps import read_usage

        return read_usage(self._runner, job)

    def gpu_usage(self, job: Job, node: str) -> list[GpuUse]:
        from slurmtui.slurm.job_details import parse_gpu_use

        lines = self._run_beside(job, node, _QUERY_GPUS)
        return [parse_gpu_use(line) for line in lines]

    def thread_states(self, job: Job, node: str) -> list[str]:
        lines = self._run_beside(job, node, _SAMPLE_THREADS)
        return [line.removeprefix("states ") for line in lines if line.startswith("states ")]

    def _run_beside(self, job: Job, node: str, script: str) -> list[str]:
        # Its complaints are printed only if it fails, and the step succeeds either way.
        run = f"said=$({{ {script.strip()}; }} 2>&1 >&3)"
        shell = ("sh", "-c", f'exec 3>&1; {run} || printf "%s\\n{_FAILED_WITH}%s\\n" "$said" "$?"')
        lines = self._runner.text((*_step_on(job, node), *shell), Extras(changes_jobs=True)).splitlines()
        if lines and lines[-1].startswith(_FAILED_WITH):
            reason = next(filter(None, lines))
            raise Refused(f"{script.split()[0]} is not on its PATH" if reason.endswith("not found") else reason)
        return lines

    def raw_record(self, job: Job) -> str:
        if job.in_queue:
            words = ("scontrol", "--local", "-d", "show", "job", _single_id(job))
            return self._runner.text(words, Extras(epoch_times=False))
        return self._accounting.raw_record(job)

    def throttle(self, job: Job) -> int | None:
        from slurmtui.slurm.job_details import parse_throttle

        return parse_throttle(self.raw_record(job))

    def resizing_fields(self, job: Job, cpus: int | None, gpus: int | None) -> dict[str, str]:
        from slurmtui.slurm.job_details import cpu_fields, gpu_fields

        record = self.raw_record(job)
        return cpu_fields(record, cpus) | gpu_fields(record, gpus)

    def script(self, job: Job) -> bytes | None:
        # The later parts of a heterogeneous job have only a stand-in script.
        owner = job.raw_id if job.het_offset is None else job.base
        output = ""
        if job.in_queue:
            with suppress(Refused):  # The controller has just forgotten it.
                output = self._runner.text(("scontrol", "write", "batch_script", str(owner), "-"), _CHANGE)
        found = _SCRIPT.search(output)
        if not found and self.site().stores_scripts:
            added = "\n" if self.site().version < "23" else ""  # 22.05 ends it with a newline of its own.
            found = _SCRIPT.search(self._stored(job, "--batch-script").removesuffix(added))
        return os.fsencode(found[0]) if found else None

    def environment(self, job: Job) -> StoredEnvironment | None:
        from slurmtui.slurm.job_details import parse_environment

        stored = self._stored(job, "--env-vars") if self.site().stores_environments else ""
        return parse_environment(stored) if "=" in stored else None

    def _stored(self, job: Job, option: str) -> str:
        # The bare id of an array or a heterogeneous job gives a record for each part. A script may quote a header.
        # A task that never started has no record of its own, and is found only under the array's id.
        single = job.het_offset is None and not (job.in_array and job.start is None)
        output = self._runner.text(("sacct", "--local", option, f"--jobs={job.id if single else job.base}"))
        return [*_STORED_HEADER.split(output, maxsplit=1 if single else 2), ""][1]

    def shell_command(self, job: Job, node: str) -> list[str]:
        shell = self._machine.environment().get("SHELL") or "bash"
        return self._runner.aimed([*_step_on(job, node), "--pty", "bash", "-pc", _START_SHELL, shell])

    def submit(self, call: Sbatch) -> int:
        self._check_owner()
        extras = _CHANGE._replace(stdin=call.stdin, environment=call.environment, folder=call.folder, umask=call.umask)
        self._queue.expect_changes()
        found = _NEW_ID.findall(self._runner.text(("sbatch", *call.arguments), extras))
        if not found:
            raise SlurmUnavailable("sbatch printed no job id")
        return int(found[-1])

    def try_submit(self, call: Sbatch) -> Trial:
        self._check_owner()
        extras = _CHANGE._replace(stdin=call.stdin, environment=call.environment, folder=call.folder, with_stderr=True)
        try:
            said = self._runner.text(("sbatch", "--test-only", *call.arguments), extras)
        except Refused as refusal:
            if re.search("node configuration is not available|nodes are busy|node not available", str(refusal)):
                raise NodesUnavailable(str(refusal)) from refusal
            raise
        found = re.search(r" using ([0-9]+) processors on nodes \S+ in partition (\S+)", said)
        if not found:
            raise SlurmUnavailable("sbatch --test-only did not say what the job would get")
        return Trial(int(found[1]), found[2])

    def submit_limit(self, account: str, qos: str) -> int | None:
        return site.read_submit_limit(self._runner, self.user, account, qos) if self.site().accounting else None

    def requeue_held(self, ids: Sequence[str]) -> None:
        self._change([("scontrol", "requeuehold", joined) for joined in _joined(ids)])

    def update(self, ids: Sequence[str], fields: Mapping[str, str]) -> None:
        settings = [f"{name}={value}" for name, value in fields.items()]
        self._change([("scontrol", "update", f"JobId={each}", *settings) for each in ids])

    def pin(self, pins: Sequence[Pin]) -> None:
        # Slurm takes nodes for one task at a time, and scontrol reads many commands from stdin, going on past errors.
        lines = []
        for pin in pins:
            line = f"update JobId={pin.id} ReqNodeList={pin.required}"
            if pin.excluded is not None:
                line += f" ExcNodeList={pin.excluded}"
            if pin.with_count and (count := len(hostlist.expand(pin.required))):
                line += f" NumNodes={count}-{count}"
            lines.append(f"{line}\n")
        if lines:
            self._change([("scontrol",)], "".join(lines).encode())

    def hold(self, ids: Sequence[str]) -> None:
        self._change([("scontrol", "uhold", joined) for joined in _joined(ids)])

    def release(self, ids: Sequence[str]) -> None:
        self._change([("scontrol", "release", joined) for joined in _joined(ids)])

    def cancel(self, ids: Sequence[str], signal: str | None = None) -> None:
        how = ("--full", f"--signal={signal}") if signal else ()
        self._change([("scancel", *how, *batch) for batch in in_batches(ids, 2000)])

    def _change(self, commands: Sequence[Sequence[str]], stdin: bytes = b"") -> None:
        """Run every command even after a refusal, as Slurm itself goes on past one bad id."""
        self._check_owner()
        refusals = []
        timeout = _CHANGE.timeout + stdin.count(b"\n") * 0.2  # scontrol is silent until its last line is done.
        for words in commands:
            try:
                self._runner.text(words, _CHANGE._replace(stdin=stdin, timeout=timeout))
            except Refused as refusal:
                refusals.append(refusal)
        self._queue.expect_changes()
        if refusals and "Invalid job id" in str(refusals[0]):
            raise JobForgotten(str(refusals[0]))
        if refusals:
            raise refusals[0]

    def _check_owner(self) -> None:
        if not self.own:
            raise Refused(f"these are {self.user}'s jobs, which slurmtui only reads")


def _single_id(job: Job) -> str:
    return job.id if job.task_range is None else f"{job.base}_{job.task_range[0]}"


def _step_on(job: Job, node: str) -> tuple[str, ...]:
    """What it runs must exit 0, or Slurm records the job as one with a failed step."""
    return ("srun", f"--jobid={job.raw_id}", "--overlap", "--nodes=1", "--ntasks=1", f"--nodelist={node}")


def _joined(ids: Sequence[str]) -> Iterator[str]:
    batch: list[str] = []
    length = 0
    for each in ids:
        if batch and length + len(each) > _LIST_BYTES:
            yield ",".join(batch)
            batch, length = [], 0
        batch.append(each)
        length += len(each) + 1
    if batch:
        yield ",".join(batch)
