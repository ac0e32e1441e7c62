"""What only `scontrol show job`, `sacct --env-vars` and nvidia-smi tell of a job."""

import re

from slurmtui.model.cluster import StoredEnvironment
from slurmtui.model.job import GpuUse
from slurmtui.model.units import MEGABYTE
from slurmtui.system.errors import BadInput

_ASKED = r"(?m)^ +(TresPer(?:Job|Node|Socket|Task))=(\S+)$"
_GPUS = r"(gres[:/]gpu(?::(?![0-9]+(?:,|$))[^:=,]+)?)(?:[:=][0-9]+)?(?=,|$)"
_VARIABLE = r"(?m)^([A-Za-z_][\w.%():+-]*)="


def parse_throttle(record: str) -> int | None:
    found = re.search(r"\bArrayTaskThrottle=([0-9]+)", record)
    return int(found[1]) if found else None


def cpu_fields(record: str, cpus: int | None) -> dict[str, str]:
    """With CPUsPerTask alone the job keeps its old CPUs, or never starts."""
    if not cpus:
        return {}
    tasks, nodes, on_a_node = (
        int(found[1]) if (found := re.search(rf"\s{name}=([1-9][0-9]*)", record)) else 1
        for name in ("NumTasks", "NumNodes", "NtasksPerN:B:S:C")
    )
    total = cpus * max(tasks, nodes * on_a_node)
    return {"CPUsPerTask": str(cpus), "NumCPUs": str(total), "MinCPUsNode": str(cpus * on_a_node)}


def gpu_fields(record: str, gpus: int | None) -> dict[str, str]:
    """Change only the count. Slurm refuses a second way of asking, and a new list would drop the type and the rest."""
    if gpus is None:
        return {}
    asked = dict(re.findall(_ASKED, record))
    for name, request in asked.items():
        changed, found = re.subn(_GPUS, rf"\1:{gpus}", request)
        if found > 1:
            raise BadInput("it asks for several types of GPU, so one count is not enough")
        if found and name == "TresPerTask":  # Some releases accept it, and then give the old number.
            raise BadInput("Slurm cannot change the GPUs of a job that asked with --gpus-per-task")
        if found:
            return {name: changed}
    others = re.sub("gres[:/]", "", asked.get("TresPerNode", ""))
    return {"Gres": f"{others},gpu:{gpus}".lstrip(",")}


def parse_environment(text: str) -> StoredEnvironment:
    pieces = re.split(_VARIABLE, text.rstrip("\n") + "\n")
    variables = {name: value.removesuffix("\n") for name, value in zip(pieces[1::2], pieces[2::2], strict=True)}
    several_lines = any("\n" in value and not name.startswith("BASH_FUNC_") for name, value in variables.items())
    return StoredEnvironment(variables, certain=not several_lines)


def parse_gpu_use(line: str) -> GpuUse:
    found = re.fullmatch(r"([0-9]+), (.*), ([0-9]+) %, ([0-9]+) MiB, ([0-9]+) MiB", line.strip())
    if not found:
        return GpuUse(None, line)
    return GpuUse(int(found[1]), found[2], int(found[3]), int(found[4]) * MEGABYTE, int(found[5]) * MEGABYTE)
