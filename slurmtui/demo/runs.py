"""One simulated job or task: what it asks for, and the log that it writes."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from slurmtui.demo import story
from slurmtui.demo.programs import SHORT, Program
from slurmtui.model.cluster import Sbatch
from slurmtui.model.hostlist import compress, expand
from slurmtui.model.indices import Indices, parse_throttle
from slurmtui.model.job import Job, Queued, Tres
from slurmtui.model.units import parse_duration, parse_size
from slurmtui.sbatch.options import Option, split_options
from slurmtui.sbatch.script import options_in_force, read_script, wrap_script
from slurmtui.system.errors import BadInput, Refused

_MAX_ARRAY_SIZE = 1001  # Slurm's default.


@dataclass(eq=False)
class SimulatedJob:
    job: Job
    queued: Queued
    script: bytes
    environment: Mapping[str, str]
    each_node: Tres
    node_count: int
    excluded: str
    eligible: int
    in_range: bool = False  # A task that still shares its array's record.
    program: Program = SHORT
    log: str = ""
    lines: int = 0

    def change(self, **fields: Any) -> None:
        self.job = self.job._replace(**fields)

    def note(self, **fields: Any) -> None:
        self.queued = self.queued._replace(**fields)

    @property
    def tres(self) -> Tres:
        return Tres(*(amount * self.node_count for amount in self.each_node))

    @property
    def due(self) -> int:
        """When a running job will end."""
        return (self.job.start or 0) + min(self.program.seconds, self.job.time_limit or story.DAY)

    def open_log(self, folder: str) -> None:
        job = self.job
        values = {"j": job.raw_id, "A": job.base, "a": job.task_id, "x": job.name, "u": story.USER, "%": "%"}
        pattern = job.stdout or ("slurm-%A_%a.out" if job.in_array else "slurm-%j.out")
        name = re.sub("%(.)", lambda found: str(values.get(found[1], found[0])), pattern)
        self.log, self.lines = os.path.normpath(os.path.join(job.work_dir, name)), 0
        if not self.log.startswith(folder + os.sep):  # Whatever is asked, the demo writes only in its own folder.
            self.log = os.path.join(folder, f"slurm-{job.raw_id}.out")
        story.write(self.log, f"Starting {job.name} on {job.node_list}{self.program.settings}\n", job.start or 0)

    def write_log(self, now: int, ending: str = "") -> None:
        program, start = self.program, self.job.start or 0
        lines = min(now - start, program.silent_after or program.seconds) // program.every
        text = "".join([program.written(n + 1, start) for n in range(self.lines, lines)]) + ending
        if text:
            story.write(self.log, text, now if ending else start + lines * program.every, "a")
        self.lines = max(lines, self.lines)

    def update(self, name: str, value: str, now: int) -> None:
        """Set one field, as `scontrol update` does."""
        try:
            self._update(name.lower(), value, now)
        except (BadInput, ValueError):
            raise Refused(f"Invalid {name} value: {value}") from None

    def _update(self, name: str, value: str, now: int) -> None:
        if self.job.ended:
            raise Refused(f"Job has already finished for job {self.job.id}")
        if not self.job.pending and name not in ("timelimit", "jobname", "name", "comment"):
            raise Refused(f"Job is no longer pending execution for job {self.job.id}")
        match name:
            case "timelimit":
                self._update_time_limit(parse_duration(value))
            case "partition":
                self.change(partition=_partition(value))
            case "jobname" | "name":
                self.change(name=value)
            case "stdout" | "stderr" | "qos" | "account":
                self.change(**{name: value})
            case "comment" | "dependency":
                self.note(**{name: value}, reason="")
            case "starttime":
                self.eligible = now + int(value.removeprefix("now") or 0)
            case "arraytaskthrottle":
                self.change(throttle=int(value) or None)
            case _:
                self._update_resources(name, value)

    def _update_time_limit(self, seconds: float) -> None:
        """Once a job runs, its owner may only lower it."""
        most = story.PARTITIONS[self.job.partition].time_limit if self.job.pending else self.job.time_limit
        if seconds > (most or 0):
            raise Refused(f"Access/permission denied for job {self.job.id}")
        self.change(time_limit=int(seconds))

    def _update_resources(self, name: str, value: str) -> None:
        match name:
            case "minmemorynode":
                self.each_node = self.each_node._replace(memory=parse_size(str(int(value))))
                self.note(min_memory=self.each_node.memory)
            case "reqnodelist":
                self.note(required_nodes=_node_list(value))
                self.node_count = len(expand(value)) or self.node_count
            case "excnodelist":
                self.excluded = _node_list(value)
            case "numnodes":
                self.node_count = int(value.partition("-")[0])
            case "cpuspertask" | "mincpusnode":
                self.each_node = self.each_node._replace(cpus=int(value))
            case "gres" | "trespernode":
                self.each_node = self.each_node._replace(gpus=int(value.replace("=", ":").rpartition(":")[2]))
            case "numcpus":
                pass  # It follows from the CPUs on each node.
            case _:
                raise Refused(f"Update of this parameter is not supported: {name}={value}")


def runs_of(call: Sbatch, base: int, now: int) -> list[SimulatedJob]:
    """The job that a call of sbatch asks for, or each of its tasks."""
    given, rest = split_options(call.arguments)
    path = os.path.join(call.folder, rest[0]) if rest and rest[0] != "/dev/stdin" else ""
    name, script = _script_of(call, given, rest, path)
    asked = {option.name: option.value or "" for option in options_in_force(script, call.environment, given)}
    job = Job(
        base=base,
        raw_id=base,
        submit=now,
        name=asked.get("job-name") or name,
        state="PENDING",
        throttle=parse_throttle(asked.get("array", "")),
        time_limit=int(parse_duration(asked.get("time") or "60")),
        partition=_partition(asked.get("partition") or "cpu"),
        account=story.ACCOUNT,
        qos="normal",
        work_dir=os.path.normpath(os.path.join(call.folder, asked.get("chdir", ""))),
        submit_line=" ".join(("sbatch", *call.arguments)),
        stdout=asked.get("output", ""),
        stderr="",
        restarts=0,
        in_queue=True,
    )
    memory = parse_size(asked.get("mem") or "4G")
    queued = Queued(
        dependency=asked.get("dependency", ""),
        held="hold" in asked,
        command=path,
        comment=asked.get("comment", ""),
        requeueable="no-requeue" not in asked,
        required_nodes=_node_list(asked.get("nodelist", "")),
        min_memory=memory,
    )
    gpus = int(asked.get("gres", "").rpartition(":")[2] or 0)
    each_node = Tres(int(asked.get("cpus-per-task") or 1), memory, gpus, 1)
    count = int(asked.get("nodes", "").partition("-")[0] or len(expand(queued.required_nodes)) or 1)
    tasks = Indices.parse(asked["array"]) if "array" in asked else Indices()
    if tasks and tasks[-1] >= _MAX_ARRAY_SIZE:
        raise Refused("Batch job submission failed: Invalid job array specification")
    excluded = _node_list(asked.get("exclude", ""))
    run = SimulatedJob(job, queued, script, dict(call.environment), each_node, count, excluded, eligible=now + 2)
    return [replace(run, job=job.task(index), in_range=True) for index in tasks] or [run]


def _script_of(call: Sbatch, options: Sequence[Option], rest: Sequence[str], path: str) -> tuple[str, bytes]:
    """The job's default name, and its script."""
    wrap = [option.value or "" for option in options if option.name == "wrap"]
    if wrap:
        return "wrap", wrap_script(wrap[-1])
    script = read_script(path) if path else call.stdin
    if not script:
        raise Refused(f"Unable to open file {path}")
    return os.path.basename(rest[0]) if rest else "sbatch", script


def _partition(name: str) -> str:
    if name not in story.PARTITIONS:
        raise Refused("Invalid partition name specified")
    return name


def _node_list(text: str) -> str:
    if not set(expand(text)) <= story.NODES.keys():
        raise Refused("Invalid node name specified")
    return compress(expand(text))
