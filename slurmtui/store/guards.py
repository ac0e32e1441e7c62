"""The records of guards and of what healing has done. Their field names are the stored keys."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from slurmtui.model.job import Job

# Guard jobs are known by their name, so that one never shows as a row before its record has been read.
GUARD_NAME = "slurmtui-guard"


def is_guard_job(job: Job) -> bool:
    return job.name.startswith(GUARD_NAME)


class Guard(NamedTuple):
    """One arming, through all the Slurm jobs that carry it on."""

    jobs: Mapping[str, str]  # From an id to its guarded tasks, empty for all. Reruns are added.
    awaited: Sequence[int]  # The ids that are still looked after. With none, the guard is over.
    armed: float
    retry: int
    resume: bool = False
    mail: str = ""
    options: Sequence[str] = ()  # For sbatch.
    agreed: Sequence[str] = ()  # A checksum of each doubt that the user accepted.
    job: int = 0  # The Slurm job that wakes next.
    submitted: float = 0  # When that was submitted.
    woke: float = 0  # When the last one woke.
    probe: int = 0  # The job that checks whether a guard can run at all.
    told: Mapping[str, str] = {}  # The failed attempts that it has dealt with.
    idle: int = 0  # Wakes in a row that found nothing new.
    news: Sequence[str] = ()  # The last few things that it did.
    pinned: Sequence[int] = ()  # The ids that may not be moved, nor may their reruns.
    no_requeue: Sequence[int] = ()  # The ids for which it has turned Slurm's requeue off.
    alarm: int = 0  # An empty job whose end wakes it, though none of its own has ended.
    alarm_at: float = 0
    stranded: Mapping[str, str] = {}  # The attempts that it has reported as waiting for a lost node.


class Healing(NamedTuple):
    """A remedy that was applied to some attempts of one submission."""

    of: Mapping[str, str]
    words: str  # Such as "on other nodes".
    reached: Sequence[float] = ()  # How far the attempts' logs had got, for --resume.
