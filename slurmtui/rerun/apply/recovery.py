"""Reruns whose process ended, or whose controller fell silent, before they were finished."""

from contextlib import suppress

from slurmtui.model.ids import compact_ids
from slurmtui.model.job import Job
from slurmtui.rerun.apply.arrival import find
from slurmtui.rerun.apply.finish import adopt, finish
from slurmtui.rerun.apply.held import is_held
from slurmtui.rerun.apply.once import claimed
from slurmtui.rerun.request.steps import steps_of
from slurmtui.session.session import Session
from slurmtui.store.records import Attempts, Rerun
from slurmtui.system.errors import CannotSave, NoAccounting, Refused, SlurmUnavailable

MAY_STILL_ARRIVE = 120  # A stalled controller can act on a call long after its client has gone.
_WATCHED_FOR = 3600


def finish_interrupted(session: Session) -> None:
    """Finish or undo each, and say what was done."""
    said: list[str] = []
    for key, rerun in session.picture.saved.unfinished.items():
        if not _is_due(session, key, rerun):
            continue
        with suppress(Refused, CannotSave, SlurmUnavailable), claimed(session, key, rerun):
            current = session.store.records("reruns", Rerun).get(key)  # Its own process may have finished it since.
            if current and current.stage != "done":
                _settle(session, key, current, said)
                session.read_saved_actions(from_disk=False)
    for sentence in said:
        session.say(sentence)


def _is_due(session: Session, key: str, rerun: Rerun) -> bool:
    if rerun.stage == "dropped":
        is_recent = session.cluster.now() - rerun.at < _WATCHED_FOR
        if rerun.requeue or rerun.id or not (is_recent or steps_of(rerun).held):
            return False
        return any(not job.ended for job in find(session, key, rerun, session.queued))
    is_overdue = session.cluster.now() - rerun.at > MAY_STILL_ARRIVE
    return bool(is_overdue or rerun.id or rerun.stage == "releasing" or find(session, key, rerun, session.queued))


def _settle(session: Session, key: str, rerun: Rerun, said: list[str]) -> None:
    cluster, store, base = session.cluster, session.store, rerun.base
    found = find(session, key, rerun, cluster.queue()) or _in_accounting(session, key, rerun)
    # A job that was to be held and is not, or that has started, is its owner's business now.
    is_ours = any(map(is_held, found)) if steps_of(rerun).held else bool(found) and all(job.pending for job in found)
    was_cancelled = all(job.state == "CANCELLED" for job in found) and not rerun.requeue
    if rerun.stage == "dropped" and _was_made_again(session, rerun):
        cluster.cancel(compact_ids(job for job in found if not job.ended))
        said.append(f"Cancelled a rerun of {base} that arrived after another had been made.")
    elif rerun.stage == "holding" and (was_cancelled or not found):
        store.save("reruns", {key: rerun._replace(stage="dropped")})
    elif not is_ours:
        adopt(session, key, rerun, found, said)
    else:
        session.refresh([base])
        try:
            finish(session, key, rerun._replace(stage="holding") if rerun.stage == "dropped" else rerun, found, said)
            said.append(f"Finished the interrupted rerun of {base}.")
        except Refused as error:
            said.append(f"The interrupted rerun of {base} could not be finished: {error}.")


def _in_accounting(session: Session, key: str, rerun: Rerun) -> list[Job]:
    """A job that was not held may have run, and been forgotten, with nobody watching."""
    cluster, steps = session.cluster, steps_of(rerun)
    if steps.held:
        return []
    with suppress(NoAccounting):
        records = cluster.look_up([rerun.id]) if rerun.id else cluster.history(rerun.at - 60, names=[steps.name])
        # Slurm may give out the id of a job that it has lost again.
        return find(session, key, rerun, [job for job in records if job.ended and job.name == steps.name])
    return []


def _was_made_again(session: Session, rerun: Rerun) -> bool:
    if steps_of(rerun).is_copy:
        return False
    saved, attempts = session.picture.saved, Attempts(rerun.of)
    row = session.refresh([rerun.base]).by_key.get(str(rerun.base))
    return row is None or any(saved.rerun_of(job) for job in row.records if job in attempts)
