"""The session of a submission that has to ask Slurm something. Most need none."""

from contextlib import suppress

from slurmtui.model.job import Job
from slurmtui.session.session import Session
from slurmtui.settings.values import Settings
from slurmtui.slurm.cluster import SlurmCluster
from slurmtui.slurm.runner import Runner
from slurmtui.system.errors import SlurmUnavailable


def plain_session(cluster: str = "") -> Session:
    """No setting bears on a submission, so a bad settings file must not stop one."""
    return Session(SlurmCluster(runner=Runner(cluster=cluster)), Settings())


def read_new_job(session: Session, number: int) -> list[Job]:
    """The controller's records of a job, or none when it does not answer."""
    with suppress(SlurmUnavailable):
        return [job for job in session.cluster.queue(number) if job.base == number]
    return []


def slurms_copy(session: Session, jobs: list[Job]) -> bytes | None:
    with suppress(SlurmUnavailable):
        return session.cluster.script(jobs[0]) if jobs else None
    return None
