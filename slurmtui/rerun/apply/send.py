"""Carrying out a plan, once only, in steps that a later start can finish or undo."""

import os
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from typing import NamedTuple

from slurmtui.model import hostlist
from slurmtui.model.cluster import Cluster, JobForgotten, NodesUnavailable
from slurmtui.model.ids import abridged, brief_ids, compact_ids
from slurmtui.model.indices import Indices
from slurmtui.model.job import Job
from slurmtui.rerun.apply.arrival import find, marker, records_of
from slurmtui.rerun.apply.fallback import plan_anew
from slurmtui.rerun.apply.finish import EditRefused, finish
from slurmtui.rerun.apply.held import read_back
from slurmtui.rerun.apply.keep_logs import keep_aside, put_back
from slurmtui.rerun.apply.once import claimed
from slurmtui.rerun.plan.dependents import repointed
from slurmtui.rerun.plan.in_order import dependency_now
from slurmtui.rerun.plan.outcome import other_partition
from slurmtui.rerun.plan.plan import ConcernKind, NodeChoice, Order, Plan, also_after
from slurmtui.rerun.request.lineage import Lineage
from slurmtui.rerun.request.steps import Steps, TaskNodes
from slurmtui.rows.picture import Picture
from slurmtui.sbatch.options import value_of
from slurmtui.session.session import Session
from slurmtui.store.records import Attempts, Rerun, name_attempts
from slurmtui.system.errors import LinkDown, Refused, SlurmtuiError, SlurmUnavailable
from slurmtui.system.text import listed
from slurmtui.work.saving import submission_of

LOOK_FOR = 45  # Seconds to look for a job whose sbatch timed out.
_LOOKS = 7  # A second apart. Accounting may take five to have its submit line.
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
    copying: bool = False
    id_suffix: str = ""

    def _ids(self, jobs: Iterable[Job]) -> str:
        return brief_ids(jobs, suffix=self.id_suffix)

    def __str__(self) -> str:
        verb, participle = ("Copied", "copied") if self.copying else ("Reran", "rerun")
        requeued = [each.of for each in self.sent if each.id == each.of.id]
        submitted = [each for each in self.sent if each.id != each.of.id]
        said = [f"{verb} {self._ids(requeued)}."] if requeued else []
        if submitted:
            bases = list(dict.fromkeys(each.id.partition("_")[0] + self.id_suffix for each in submitted))
            said.append(f"{verb} {self._ids(each.of for each in submitted)} as {listed(bases)}.")
        if self.left:
            how = "Not known to be" if isinstance(self.errors[-1], _Uncertain) else "Not"
            reasons = "; ".join(list(dict.fromkeys(map(str, self.errors)))[-2:])
            said.append(f"{how} {participle}: {self._ids(self.left)}: {reasons.removesuffix('.')}.")
        return " ".join(said + self.warnings)


class _Uncertain(SlurmUnavailable):
    """Slurm stopped answering after the rerun was sent."""


def carry_out(
    session: Session,
    plan: Plan,
    progress: Callable[[str], None] = lambda _: None,
    accepted: Collection[ConcernKind] = (),
) -> Outcome:
    """`accepted` are the kinds of concern that need no question, should the work have to go by the other route."""
    outcome = Outcome([], [], [], [], plan.copying, session.id_suffix)
    total = sum(order.weight for order in plan.orders)

    def report(pinned: int = 0) -> None:
        progress(f"{'Copying' if plan.copying else 'Rerunning'}: {len(outcome.sent) + pinned:,} of {total:,}")

    by_base = defaultdict(list)
    for order in plan.orders:
        by_base[order.jobs[0].base].append(order)
    for orders in by_base.values():
        if any(isinstance(error, SlurmUnavailable) for error in outcome.errors):
            outcome.left.extend(job for order in orders for job in order.jobs)
        else:
            _send_all(session, plan, orders, outcome, report, accepted)
    if not plan.copying and (stuck := _still_stuck(outcome.sent, session.picture)):
        stuck = [ids + session.id_suffix for ids in stuck]
        outcome.warnings.append(f"{listed(stuck)} still cannot start: something else it needs failed or is not known.")
    return outcome


def _send_all(
    session: Session,
    plan: Plan,
    orders: list[Order],
    outcome: Outcome,
    report: Callable[[int], None],
    accepted: Collection[ConcernKind],
) -> None:
    """The orders of one submission. After a refusal the rest stay, since they may rely on the one before."""
    previous: list[Sent] = []
    has_fallen_back = False
    while orders:
        order = orders[0]
        report(0)
        try:
            try:
                sent = _send(session, order, previous, outcome, report)
            except EditRefused as refusal:
                if has_fallen_back:
                    raise
                orders, has_fallen_back = plan_anew(session, plan, orders, refusal, accepted, outcome.warnings), True
                continue
        except SlurmtuiError as error:
            outcome.errors.append(error)
            outcome.left.extend(job for each in orders for job in each.jobs)
            return
        gone = {each.of.attempt for each in sent}
        outcome.sent.extend(sent)
        outcome.left.extend(job for job in order.jobs if job.attempt not in gone)
        previous = sent if order.submit else previous + sent
        orders = orders[1:]


def ask_sbatch(cluster: Cluster, order: Order) -> None:
    """Raise Refused if it would not take the user's changes, or would put the job in another partition."""
    if not (order.submit and (order.expected.has_changes or order.expected.stated_partition)):
        return
    try:
        trial = cluster.try_submit(order.submit.call())
    except NodesUnavailable:
        return  # The pin may be drained. The real call refuses what can never run.
    except Refused as refusal:
        raise _with_hints(refusal, order) from refusal
    except SlurmUnavailable:
        return  # A site's wrapper may have no such answer.
    if (other := other_partition(order.expected, trial.partition)) and other.stops_it:
        raise Refused(other.text)


def _with_hints(refusal: Refused, order: Order) -> Refused:
    return type(refusal)(" ".join([f"{refusal}.", *order.hints])) if order.hints else refusal


def _still_stuck(sent: list[Sent], picture: Picture) -> list[str]:
    """Judged last, since a later rerun of the same plan may be what a dependent lacked."""
    tasks = defaultdict(list)
    for each in sent:
        tasks[each.of.base].append(each.of.indices)
    stuck = (ids for base, own in tasks.items() for ids in repointed(base, Indices.union(own), picture)[1])
    return [abridged(ids) for ids in dict.fromkeys(stuck)]


def _send(
    session: Session, order: Order, previous: list[Sent], outcome: Outcome, pinned: Callable[[int], None]
) -> list[Sent]:
    store, key = session.store, os.urandom(5).hex()
    # sbatch checks less of a job that it is to hold. And asking first spares submitting one only to cancel it.
    if order.is_held or order.expected.stated_partition:
        ask_sbatch(session.cluster, order)
    order = _waiting_its_turn(session, order)
    rerun = _new_record(session, order, outcome.copying)
    with claimed(session, key, rerun, () if outcome.copying else order.jobs, order.source.earlier_reruns):
        kept = keep_aside(session, order)
        rerun = rerun._replace(kept_aside=bool(kept))
        store.save("reruns", {key: rerun})
        try:
            rerun, found, refusal = _call_slurm(session, key, rerun, order, previous)
            if not found:
                store.save("reruns", {key: None})
                raise refusal
            rerun = finish(session, key, rerun, found, outcome.warnings, pinned)
        except Refused as error:
            put_back(session.files, kept)
            raise _with_hints(error, order) from None
        except SlurmUnavailable as error:
            later = "If it went in, slurmtui finds and finishes it when next run"
            raise _Uncertain(f"the outcome is uncertain ({error}). {later}") from error

    went = Attempts(rerun.of)
    if not all(job in went for job in order.jobs):
        outcome.errors.append(refusal)
    sent = []
    for job in order.jobs:
        if job in went:
            nodes = hostlist.expand(order.places.get(job, NodeChoice()).required)
            sent += [Sent(task, task._replace(base=rerun.id or task.base).id, nodes) for task in job.singly()]
    return sent


def _waiting_its_turn(session: Session, order: Order) -> Order:
    awaited = order.source.after.terms
    if not awaited:
        return order
    dependency = dependency_now(order.source, order.jobs, session.refresh({term.base for term in awaited}))
    if dependency is None:
        raise Refused(f"it needs {listed([term.id for term in awaited])}, which was not rerun or has failed again")
    if not dependency:
        return order
    if order.submit is None:
        return order._replace(fields={**order.fields, "Dependency": dependency})
    options = (*order.submit.options, also_after(order.submit.options, dependency))
    return order._replace(submit=order.submit._replace(options=options))


def _new_record(session: Session, order: Order, copying: bool) -> Rerun:
    picture, first = session.picture, order.jobs[0]
    by_place = defaultdict(list)
    for job in order.jobs:
        if job in order.places:
            by_place[order.places[job]].append(job.indices)
    steps = Steps(
        held=order.is_held,
        places=[TaskNodes(*choice, str(Indices.union(tasks))) for choice, tasks in by_place.items()],
        with_count=order.with_count,
        fields=dict(order.fields),
        expected=order.expected,
        is_copy=copying,
    )
    pins = {job: choice.required for job, choice in order.places.items()}
    steps = Lineage(picture).with_tables(steps, order.jobs, pins)
    failures = [picture.failed_attempt(job) or job for job in order.jobs]
    state = Counter(job.state for job in failures).most_common(1)[0][0]
    if order.submit is None:
        steps = steps._replace(restarts=first.restarts or 0)
        return Rerun(
            name_attempts(order.jobs), True, "holding", session.cluster.now(), state=state, steps=steps.stored()
        )
    record = order.submit.record
    name = value_of(record.all_options, "job-name") or first.name
    steps = steps._replace(
        name=name,
        queued_before=sorted({job.base for job in session.queued if job.name == name}),
        submission=submission_of(session.store, record)._replace(is_copy=record.is_copy),
    )
    # After a requeue that was cancelled, the new job also stands for the failure before it.
    of = name_attempts([*order.jobs, *failures])
    return Rerun(of, False, "holding", session.cluster.now(), state=state, steps=steps.stored())


def _call_slurm(
    session: Session, key: str, rerun: Rerun, order: Order, previous: list[Sent]
) -> tuple[Rerun, list[Job], Refused]:
    """Requeue or submit. Return what went in, and why anything did not."""
    cluster = session.cluster
    try:
        if order.submit:
            call = order.submit.call(marker(key), _after(previous) if order.submit.waits_for_previous else "")
            rerun = rerun._replace(id=cluster.submit(call))
        else:
            cluster.requeue_held(compact_ids(order.jobs))
    except Refused as error:
        if order.submit:
            return rerun, [], error
        forgotten = Refused("the controller has just forgotten it; rerun it again to submit it anew")
        others = records_of(rerun, cluster.queue(rerun.base))  # Slurm goes on past a task that it refuses.
        return rerun, others, forgotten if isinstance(error, JobForgotten) else error
    except LinkDown:  # The claim has ended with the link, so whoever comes next finishes it.
        raise
    except SlurmUnavailable as error:
        return rerun, _look_for(session, key, rerun, error), Refused("Slurm stopped answering")
    if not (found := read_back(cluster, rerun)):
        raise SlurmUnavailable("Slurm accepted the rerun but does not show it")
    return rerun, found, Refused("Slurm accepted the rerun but does not show all of it")


def _after(previous: list[Sent]) -> str:
    ids = [each.id for each in previous]
    if ids and (len(ids) > _MOST_TERMS or previous[0].id != previous[0].of.id):
        ids = [ids[0].partition("_")[0]]
    return ":".join(["afterany", *ids]) if ids else ""


def _look_for(session: Session, key: str, rerun: Rerun, error: SlurmUnavailable) -> list[Job]:
    """Never send again after a timeout: the first call may yet take effect."""
    deadline, answers = time.monotonic() + LOOK_FOR, 0
    while time.monotonic() < deadline and answers < _LOOKS:
        with suppress(SlurmUnavailable):
            if found := find(session, key, rerun, session.cluster.queue()):
                return found
            answers += 1
        time.sleep(1)
    raise error
