"""A job's name for people, where its launcher gave it one that says nothing. From the record alone."""

import re
from collections.abc import Sequence

from slurmtui.logs.launchers import LAUNCHERS, Naming
from slurmtui.model.job import Job
from slurmtui.system.text import listed

_MOST_COMPARED = 100
_NAMINGS = [launcher.naming for launcher in LAUNCHERS if launcher.naming]
_GENERATED = re.compile("|".join(naming.generated for naming in _NAMINGS))


def own_name(job: Job) -> str:
    """Such as `align sample=a` for Snakemake's UUID. For most jobs it is Slurm's name."""
    naming = _naming_for(job.name)
    if naming is None:
        return job.name
    queued = (job.queued.comment, job.queued.command) if job.queued else ()
    record = "\n".join((job.name, job.submit_line, *queued, job.stdout or ""))
    for expression in naming.better:
        if found := re.search(expression, record):
            return " ".join(filter(None, found.groups()))
    return job.name


def shared_name(jobs: Sequence[Job]) -> str:
    """For jobs that have one name in Slurm."""
    if _naming_for(jobs[0].name) is None:
        return jobs[0].name
    if len(jobs) == 1:
        return own_name(jobs[0])
    return listed(list(dict.fromkeys(map(kind_name, jobs[:_MOST_COMPARED]))), 2)


def kind_name(job: Job) -> str:
    """Without what tells one job of a rule or a test from the next."""
    name = own_name(job)
    return name if name == job.name else re.split("[ /]", name)[0]


def wildcards_of(job: Job) -> dict[str, str] | None:
    """None unless the submit line is Snakemake's."""
    said = re.search(r"snakemake .*--target-jobs '[^:']+:([^']*)' ", job.submit_line)
    return as_wildcards(said[1]) if said else None


def as_wildcards(text: str) -> dict[str, str]:
    pairs = (pair.partition("=") for pair in re.split(r", ?(?=\w+=)", text))
    return {name: value for name, equals, value in pairs if equals}


def has_wildcards_in_name(job: Job) -> bool:
    """Whether its own name has all its parameters, even if they are none."""
    naming = _naming_for(job.name)
    return bool(naming and naming.has_wildcards and own_name(job) != job.name)


def _naming_for(name: str) -> Naming | None:
    if not _GENERATED.search(name):  # One search, since a filter asks this of every row.
        return None
    return next(naming for naming in _NAMINGS if re.search(naming.generated, name))
