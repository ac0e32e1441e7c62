"""Saving what an exact rerun needs, once sbatch has taken a job."""

import os
import time
from contextlib import suppress
from typing import TYPE_CHECKING

from slurmtui.recording.call import SbatchCall
from slurmtui.sbatch.options import without
from slurmtui.sbatch.script import read_script
from slurmtui.store.location import cluster_folder, name_without_asking
from slurmtui.store.submission_store import SubmissionStore
from slurmtui.work.record import Work
from slurmtui.work.saving import SecretFree

if TYPE_CHECKING:
    from slurmtui.recording.pinning import Pinning
    from slurmtui.session.session import Session
    from slurmtui.store.store import Store


class Recorder:
    def __init__(self, call: SbatchCall, pinning: "Pinning | None", launch: int | None) -> None:
        self._call, self._pinning, self._launch = call, pinning, launch
        self._work: SecretFree | None = None

    def prepare(self) -> None:
        """Look for secrets while sbatch still waits for the controller."""
        self._work = _work_of(self._call, self._call.script)

    def record(self, number: int, cluster: str) -> None:
        """`cluster` is the one that sbatch named, if any."""
        name = name_without_asking() or _session().cluster_name
        other = "" if cluster == name else cluster  # It went there by -M or SLURM_CLUSTERS.
        if other and (self._pinning or self._launch):
            return
        store = SubmissionStore(cluster_folder(other or name))
        is_new = store.is_new()
        self._save(store, number, other)
        if not other:  # Expiry asks this cluster's queue.
            with suppress(Exception):
                _expire(store, is_new)

    def _save(self, store: SubmissionStore, number: int, other_cluster: str) -> None:
        work, script = self._work, self._call.script
        submit, jobs = int(time.time()), []
        script_is_lost = _needs_slurms_copy(self._call)
        if self._pinning or script_is_lost:
            from slurmtui.recording.session import read_new_job, slurms_copy

            session = self._pinning.session if self._pinning else _session(other_cluster)
            jobs = read_new_job(session, number)
            submit = min((job.submit for job in jobs), default=submit)
            _whole(store).remember(jobs)
            if script_is_lost:
                work, script = None, slurms_copy(session, jobs)
        if self._pinning:
            self._pinning.add_run(f"{number}@{submit}", jobs)
        if self._launch:
            store.actions.add("launched", {f"{number}@{submit}": self._launch})
        if not self._call.heterogeneous:  # Those are never rerun.
            submission = (work or _work_of(self._call, script)).save(store)
            store.save_submission(number, submit, submission._replace(time_is_exact=bool(jobs)))


def _work_of(call: SbatchCall, script: bytes | None) -> SecretFree:
    work = Work(
        folder=os.getcwd(),
        options=tuple(without(call.options, "wrap")),
        script_path=call.script_path,
        arguments=tuple(call.rest[1:]),
        ran=script,
        environment=call.environment,
        umask=_umask(),
    )
    return SecretFree(work)


def _needs_slurms_copy(call: SbatchCall) -> bool:
    """Our own reading of the script holds unless there was none, or the file changed while sbatch ran."""
    return call.script is None or (call.script_path is not None and read_script(call.script_path) != call.script)


def _expire(store: SubmissionStore, is_new: bool) -> None:
    """Someone who only ever submits must not fill their home. The queue is read only if something is to go."""
    if is_new:
        store.note_expiry()
    elif store.expiry_is_due():
        from slurmtui.store.expiry import expire_if_due

        expire_if_due(_whole(store), lambda: {job.base for job in _session().cluster.queue()})


def _session(cluster: str = "") -> "Session":
    from slurmtui.recording.session import plain_session

    return plain_session(cluster)


def _whole(store: SubmissionStore) -> "Store":
    from slurmtui.store.store import Store

    return Store(store.folder)


def _umask() -> int:
    umask = os.umask(0o077)
    os.umask(umask)
    return umask
