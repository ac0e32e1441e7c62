"""Asking the controller whether all of an array worked. It remembers a cancelled task, but only for dependencies."""

from collections.abc import Sequence

from slurmtui.guard.size import least_size
from slurmtui.guard.slurm_job import sbatch_call
from slurmtui.model.job import Job
from slurmtui.session.session import Session
from slurmtui.system.errors import Refused, SlurmUnavailable


def would_satisfy_afterok(session: Session, array: Job) -> bool | None:
    """For an array that the controller has shown as ended. None when Slurm cannot say. No job is submitted."""
    try:
        options = least_size(session, array).options  # sbatch takes these, so only the dependency can be refused.
        answer = _is_taken(session, [*options, f"--dependency=afterok:{array.base}", "--kill-on-invalid-dep=yes"])
        # A dependency on a job that has been forgotten or requeued meanwhile says nothing.
        return answer if has_ended(session.cluster.queue(array.base)) else None
    except (Refused, SlurmUnavailable):
        return None


def has_ended(queued: Sequence[Job]) -> bool:
    return bool(queued) and all(job.ended for job in queued)


def _is_taken(session: Session, options: Sequence[str]) -> bool:
    try:
        session.cluster.try_submit(sbatch_call("/", options, []))
    except Refused:
        return False
    return True
