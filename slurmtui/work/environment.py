"""The environment that a job is submitted with: today's, a recorded one, or the one that accounting stored."""

import re
from collections.abc import Mapping

from slurmtui.system.local_files import LOCAL

# How to reach Slurm belongs to today, whatever the job had.
_CONNECTION = ("SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_JWT")
# What Slurm sets inside a job or a step. The user's own, such as SLURM_MPI_TYPE, are not among them.
_SET_BY_A_JOB = (
    r"SLURMD_|SRUN_DEBUG|SLURM_(?:JOB|STEP|ARRAY_|SUBMIT_|SRUN_|HET_|PACK_|PTY_|PMI|TOPOLOGY_|RLIMIT_|PRIO_|UMASK|NODE"
    r"|NNODES|NPROCS|NTASKS|TASK|PROCID|LOCALID|GTIDS|LAUNCH_|CPU|GPU|SHARDS_|MEM_|TRES_|THREADS_|DISTRIBUTION|DIST_"
    r"|OVERCOMMIT|EXPORT_ENV|GET_USER_ENV|OPEN_MODE|RESTART_|CLUSTER_NAME|WORKING_CLUSTER|SCRIPT_CONTEXT|OOM_|ACCTG_"
    r"|NETWORK|PROFILE|CONTAINER|SPANK_)"
)
# sbatch sets these anew from its options, and a stale one would undo a change of size.
_SET_BY_SBATCH = (
    r"SLURM_(?:JOB_|SUBMIT_|ARRAY_|MEM_PER_|CPUS_PER_|TRES_|GPUS|NTASKS|NPROCS|NNODES|RLIMIT_|PRIO_|UMASK)|SRUN_DEBUG"
)


def own_environment() -> dict[str, str]:
    """The environment that this process was given. A session's is `files.machine.environment()`."""
    return LOCAL.machine.environment()


def _without_job(variables: Mapping[str, str]) -> dict[str, str]:
    """Drop what Slurm set for another job. An inherited SLURM_MEM_PER_CPU kills every srun in a --mem job."""
    return {name: value for name, value in variables.items() if not re.match(_SET_BY_A_JOB, name)}


def as_given_to_sbatch(stored: Mapping[str, str]) -> dict[str, str]:
    """A stored environment without sbatch's additions. The user's own, such as SLURM_MPI_TYPE, stay."""
    return {
        name: value for name, value in stored.items() if name == "SLURM_JOB_ID" or not re.match(_SET_BY_SBATCH, name)
    }


def for_rerun(kept: Mapping[str, str | None] | None, today: Mapping[str, str], folder: str) -> dict[str, str]:
    """The kept variables with their secrets filled in from today's, or today's alone when none were kept."""
    if kept is None:
        variables = {**today, "PWD": folder}
        variables.pop("SBATCH_ARRAY_INX", None)
    else:
        variables = {}
        for name, value in kept.items():
            if value is not None:
                variables[name] = value
            elif name in today:
                variables[name] = today[name]
    if "SLURM_JOB_ID" in variables:
        variables = _without_job(variables)
    for name in (*_CONNECTION, "SBATCH_WAIT", "SLURM_HOSTFILE", "SLURM_CLUSTERS", "SBATCH_CLUSTERS"):
        variables.pop(name, None)
    return variables | {name: today[name] for name in _CONNECTION if name in today}


def secret_names(kept: Mapping[str, str | None] | None) -> list[str]:
    return [name for name, value in (kept or {}).items() if value is None and name not in _CONNECTION]


def describe(variables: Mapping[str, str]) -> str:
    """Name an environment as its user would."""
    parts = [
        f"{label} {variables[name].replace(':', ', ')}"
        for label, name in (("conda", "CONDA_DEFAULT_ENV"), ("venv", "VIRTUAL_ENV"), ("modules", "LOADEDMODULES"))
        if variables.get(name)
    ]
    return "; ".join(parts) or "this shell's, which has no conda, venv or modules"
