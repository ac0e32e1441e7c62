"""Carrying out a plan, once only, in steps that a later start can finish or undo."""

import os
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from slurmtui import hostlist
from slurmtui.errors import Refused, SlurmtuiError, SlurmUnavailable
from slurmtui.ids import compact_ids
from slurmtui.indices import Indices
from slurmtui.model import Job
from slurmtui.resubmit.dependents import repointed
from slurmtui.resubmit.held import find_held, marker, set_up, steps_of
from slurmtui.resubmit.keep_logs import keep_aside
from slurmtui.resubmit.once import claimed
from slurmtui.resubmit.plan import Order, Place, Plan
from slurmtui.resubmit.request import save_request
from slurmtui.store.records import Attempts, Rerun, base_of, name_attempts
from slurmtui.text import listed
from slurmtui.watch.survey import Survey

LOOK_FOR = 45  # Seconds to look for a job whose sbatch timed out.
_MOST_TERMS = 200


class Sent(NamedTuple):
    of: Job
    id: str
    nodes: tuple[str, ...]


class Outcome(NamedTuple):
    sent: list[Sent]
    left: list[Job]  # Still failed, or not known to have gone in.
    errors: list[SlurmtuiError]
    warnings: list[str]

    def __str__(self) -> str:
        done = listed(compact_ids(each.of for each in self.sent))
        bases = list(dict.fromkeys(each.id.partition("_")[0] for each in self.sent if each.id != each.of.id))
        said = [f"Reran {done}" + (f" as {listed(bases)}." if bases else ".")] if self.sent else []
        if self.left:
            said.append(f"Not rerun: {listed(compact_ids(self.left))}: {self.errors[0]}.")
        return " ".join(said + self.warnings)


def carry_out(survey: Survey, plan: Plan, progress: Callable[[str], None] = lambda _: None) -> Outcome:
    outcome = Outcome([], [], [], [])
    total = sum(order.weight for order in plan.orders)
    stopped: set[int] = set()
    previous: list[Sent] = []
    for order in plan.orders:
        base = order.jobs[0].base
        previous = [each for each in previous if each.of.base == base]
        sent: list[Sent] = []
        if base not in stopped and not any(isinstance(error, SlurmUnavailable) for error in outcome.errors):
            progress(f"Rerunning: {len(outcome.sent):,} of {total:,} sent")
            try:
                sent = _send(survey, order, previous, outcome.warnings)
            except SlurmtuiError as error:
                outcome.errors.append(error)
                stopped.add(base)
        gone = {each.of.attempt for each in sent}
        outcome.sent.extend(sent)
        outcome.left.extend(job for job in order.jobs if job.attempt not in gone)
        previous = sent if order.submit else previous + sent
    if outcome.left and not outcome.errors:
        outcome.errors.append(Refused("the controller no longer has it; rerun it again to submit it anew"))
    return outcome


def _send(survey: Survey, order: Order, previous: list[Sent], warnings: list[str]) -> list[Sent]:
    cluster, store = survey.context.cluster, survey.context.store
    key = os.urandom(5).hex()
    state = Counter(job.state for job in order.jobs).most_common(1)[0][0]
    rerun = Rerun(
        name_attempts(order.jobs), not order.submit, "holding", time.time(), state=state, steps=steps_of(order)
    )
    with claimed(survey, key, rerun, order.jobs):
        rerun = rerun._replace(kept_aside=keep_aside(survey, order))
        store.save("reruns", {key: rerun})
        refusal = None
        try:
            if order.submit:
                call = order.submit.call(marker(key), _after(previous) if order.submit.waits_for_previous else "")
                rerun = rerun._replace(id=cluster.submit(call))
            else:
                cluster.requeue_held(compact_ids(order.jobs))
        except Refused as error:
            refusal = error  # Of several tasks, the others were still requeued.
        except SlurmUnavailable as error:
            _look_for(survey, key, rerun, error)
        held = [] if refusal and order.submit else find_held(key, rerun, cluster.queue(_base_if_known(rerun)))
        if not held:
            store.save("reruns", {key: None})
            raise refusal or Refused("Slurm accepted the rerun but does not show it")
        if order.submit:
            save_request(store, held[0].base, held[0].submit, order.submit.record)
        rerun = finish(survey, key, rerun, held, warnings)

    went = Attempts(rerun.of)
    return [
        Sent(
            each, each._replace(base=rerun.id or each.base).id, hostlist.expand(order.places.get(job, Place()).required)
        )
        for job in order.jobs
        if job in went
        for each in job.singly()
    ]


def _base_if_known(rerun: Rerun) -> int | None:
    return base_of(next(iter(rerun.of))) if rerun.requeue else rerun.id


def _after(previous: list[Sent]) -> str:
    ids = [each.id for each in previous]
    if ids and (len(ids) > _MOST_TERMS or previous[0].id != previous[0].of.id):
        ids = [ids[0].partition("_")[0]]
    return ":".join(["afterany", *ids]) if ids else ""


def _look_for(survey: Survey, key: str, rerun: Rerun, error: SlurmUnavailable) -> None:
    """Never send again after a timeout: the first call may yet take effect."""
    deadline, answers = time.monotonic() + LOOK_FOR, 0
    while time.monotonic() < deadline and answers < 3:
        with suppress(SlurmUnavailable):
            if find_held(key, rerun, survey.context.cluster.queue()):
                return
            answers += 1
        time.sleep(1)
    raise SlurmUnavailable(
        f"the outcome is uncertain ({error}). If the job turns up it is held, and slurmtui finishes it when next run"
    )


def finish(survey: Survey, key: str, rerun: Rerun, held: list[Job], warnings: list[str]) -> Rerun:
    cluster, store = survey.context.cluster, survey.context.store
    base = base_of(next(iter(rerun.of)))
    tasks = Indices.union(job.indices for job in held)
    if rerun.stage == "holding":
        if rerun.requeue and tasks:
            went = {name: str(Indices.parse(listed) & tasks) for name, listed in rerun.of.items()}
            rerun = rerun._replace(of={name: listed for name, listed in went.items() if listed})
        elif not rerun.requeue:
            rerun = rerun._replace(id=held[0].base, submit=held[0].submit)
        store.save("reruns", {key: rerun})
        try:
            held = set_up(cluster, key, rerun, held)
        except Refused as error:
            if rerun.requeue:
                store.save("reruns", {key: rerun._replace(stage="done", error=str(error))})
                raise Refused(f"{error}; it was requeued and is left held") from error
            cluster.cancel([str(rerun.id)])
            store.save("reruns", {key: None})
            raise Refused(f"{error}; the held job {rerun.id} was cancelled") from error
        rerun = rerun._replace(stage="releasing")
        store.save("reruns", {key: rerun})

    survey.poller.read_queue()
    survey.read_notes(from_disk=False)
    for dependency, ids in repointed(base, rerun.id or base, tasks, survey.redraw()).items():
        try:
            cluster.update(ids, {"Dependency": dependency})
        except Refused as error:
            warnings.append(f"{listed(ids)} could not be pointed at the rerun: {error}.")
    if still_held := [job for job in held if job.queued and job.queued.held]:
        cluster.release(compact_ids(still_held))
    rerun = rerun._replace(stage="done", steps={"fields": rerun.steps["fields"]})
    store.save("reruns", {key: rerun})
    return rerun
