"""Saving what an exact rerun needs, once sbatch has taken a job."""

import os
from contextlib import suppress

from slurmtui.context import Context
from slurmtui.errors import SlurmUnavailable
from slurmtui.model import Job
from slurmtui.recording.call import Call
from slurmtui.resubmit.request import Request, save_request
from slurmtui.sbatch.options import without
from slurmtui.sbatch.script import read_script
from slurmtui.settings.load import Settings
from slurmtui.slurm.cluster import SlurmCluster


def plain_context() -> Context:
    """No setting bears on a submission, so a bad settings file must not stop one."""
    return Context(SlurmCluster(), Settings())


def read_new_job(context: Context, number: int) -> tuple[int, list[Job]]:
    """The submit time and the records. When the controller does not answer: our own clock, and none."""
    now, jobs = int(context.cluster.now()), []
    with suppress(SlurmUnavailable):
        jobs = [job for job in context.cluster.queue(number) if job.base == number]
    return min((job.submit for job in jobs), default=now), jobs


def save_call(context: Context, call: Call, number: int, submit: int, jobs: list[Job]) -> None:
    if not call.heterogeneous:  # Those are never rerun.
        request = Request(
            os.getcwd(),
            tuple(without(call.options, "wrap")),
            call.script_path,
            tuple(call.rest[1:]),
            _script_that_went(context, call, jobs),
            environment=call.environment,
            umask=_umask(),
        )
        save_request(context.store, number, submit, request, time_is_exact=bool(jobs))
    context.store.remember(jobs)


def _script_that_went(context: Context, call: Call, jobs: list[Job]) -> bytes | None:
    """Our own reading holds unless there was none, or the file changed while sbatch ran."""
    if call.script is not None and (call.script_path is None or read_script(call.script_path) == call.script):
        return call.script
    with suppress(SlurmUnavailable):
        return context.cluster.script(jobs[0]) if jobs else None
    return None


def _umask() -> int:
    umask = os.umask(0o077)
    os.umask(umask)
    return umask
