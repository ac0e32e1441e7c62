"""Reruns whose process ended between hold and release."""

import time
from contextlib import suppress

from slurmtui.errors import CannotSave, Refused, SlurmUnavailable
from slurmtui.ids import compact_ids
from slurmtui.resubmit.execute import finish
from slurmtui.resubmit.held import find_held
from slurmtui.resubmit.once import claimed
from slurmtui.store.records import Rerun, base_of
from slurmtui.watch.survey import Survey

MAY_STILL_ARRIVE = 120  # A stalled controller can act on a call long after its client has gone.


def finish_interrupted(survey: Survey) -> list[str]:
    """Finish or undo each. Return what was done."""
    cluster, store = survey.context.cluster, survey.context.store
    said: list[str] = []
    for key, rerun in survey.picture.notes.unfinished.items() if cluster.own else ():
        overdue = time.time() - rerun.at > MAY_STILL_ARRIVE
        found = find_held(key, rerun, survey.poller.queued)
        if not found and (rerun.stage == "dropped" or (rerun.stage == "holding" and not overdue)):
            continue
        if rerun.stage == "dropped" and (rerun.requeue or all(job.ended for job in found)):
            continue
        base = base_of(next(iter(rerun.of)))
        with suppress(Refused, CannotSave, SlurmUnavailable), claimed(survey, key, rerun):
            current = store.records("reruns", Rerun).get(key)  # Its own process may have finished it since.
            if current is None or current.stage == "done":
                continue
            held = find_held(key, current, cluster.queue())
            if current.stage == "dropped":
                cluster.cancel(compact_ids(held))
            elif held:
                survey.read_now([base])
                finish(survey, key, current, held, said)
                said.append(f"Finished the interrupted rerun of {base}.")
            else:
                store.save("reruns", {key: current._replace(stage="dropped" if current.stage == "holding" else "done")})
    return said
