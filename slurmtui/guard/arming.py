"""Arming and disarming. The user is here now and will not be later, so every question is asked first."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from math import ceil
from typing import NamedTuple

from slurmtui.guard import probe
from slurmtui.guard.healer import has_failed_by_itself
from slurmtui.guard.pinned import (
    allow_requeue,
    forbid_requeue,
    is_requeueable,
    may_be_moved,
    may_be_stranded,
    must_keep_requeue,
    pinned_among,
)
from slurmtui.guard.size import ADVICE, MINUTES, Size, asks_for_gpu, least_size
from slurmtui.guard.slurm_job import (
    cancel_own,
    guard_folder,
    later_senders,
    locked,
    read_guard,
    save_environment,
    submit_to_wait,
)
from slurmtui.guard.unattended import checksum, open_doubts, plan_for
from slurmtui.model.ids import JobRef, brief_ids
from slurmtui.model.indices import Indices
from slurmtui.model.job import Job
from slurmtui.notify.sender import NO_APPRISE, has_apprise
from slurmtui.rerun.plan.limits import most_time
from slurmtui.rerun.plan.plan import Concern, Plan
from slurmtui.rerun.request.facts import Choices, Facts
from slurmtui.rerun.request.gather import gather
from slurmtui.rows.picture import Picture
from slurmtui.rows.remedies import LONGEST_TIME, Terms, most_seconds
from slurmtui.session.session import Session
from slurmtui.store.guards import Guard, is_guard_job
from slurmtui.store.records import Rerun
from slurmtui.store.store import Store
from slurmtui.system.errors import BadInput, Refused, SlurmtuiError, SlurmUnavailable
from slurmtui.system.text import listed, minutes, plural
from slurmtui.work.saving import script_to_save

MOST_SUBMISSIONS = 2000  # They must all fit in one --dependency.
_TOLD_LATE = "If a pinned node fails, you hear when the job should have ended."
_MAY_MOVE = "It is the first run of its pin, so a requeue may move it to other nodes. You would hear of it at its end."
_PATIENCE = 30
_FILES_LAST = 30 * 86400


class Proposal(NamedTuple):
    jobs: Sequence[Job]
    tasks: Mapping[str, str]  # As in the guard's record.
    terms: Terms
    mail: str
    size: Size
    facts: Facts
    statements: Sequence[str]
    doubts: Sequence[Concern]  # About the reruns.
    questions: Sequence[str]  # About the guard itself.
    pinned: Collection[int]
    no_requeue: Collection[int]  # The pinned ones for which Slurm's requeue is to be off.

    @property
    def names(self) -> str:
        return listed([f"{base}_[{tasks}]" if tasks else base for base, tasks in self.tasks.items()])


def propose(session: Session, named: Sequence[Job], terms: Terms, mail: str = "") -> Proposal:
    """Find out all that the user must know or decide. It changes nothing."""
    if session.demo or not session.cluster.own:
        raise Refused("A guard is a Slurm job of your own, so it needs a real cluster and your own jobs")
    if session.settings.notify and not has_apprise():
        raise Refused(NO_APPRISE)
    jobs, tasks = _guardable(session, named)
    size = least_size(session, jobs[0])
    facts = gather(session, _one_of_each(jobs), live=True)
    plans = _rehearse(facts)
    doubts, remarks = _what_stands_in_the_way(facts, plans.values()) if terms.retry else ([], [])
    pinned = pinned_among(facts.sources, session.store, facts.picture.saved)
    no_requeue = _to_lose_requeue(facts, pinned, plans)
    statements = [_cost(jobs, terms, facts), *remarks, *_about_pins(jobs, no_requeue)]
    if not (mail or session.settings.notify):
        statements.append("No message will be sent: that needs --mail, or the setting notify.")
    questions = _questions(session, jobs, size)
    for job in may_be_moved((job for job in jobs if job.base not in no_requeue), session.store):
        questions.append(f"Slurm's requeue stays on for {job.id}, which may need it. {_MAY_MOVE}")
    return Proposal(jobs, tasks, terms, mail, size, facts, statements, doubts, questions, pinned, no_requeue)


def _guardable(session: Session, named: Sequence[Job]) -> tuple[list[Job], dict[str, str]]:
    """The jobs that are live or have failed, a rerun in place of what it reran, and their tasks by id."""
    picture = session.picture
    latest = [_latest(job, picture) for job in named if not (job.is_launch or is_guard_job(job))]
    jobs = [job for job in latest if job.pending or job.running or has_failed_by_itself(job, picture)]
    if not jobs:
        raise Refused(f"there is nothing to guard: {brief_ids(named)} is not waiting, running or failed")
    by_base = defaultdict(list)
    for job in latest:
        by_base[job.base].append(job)
    bases = sorted({job.base for job in jobs})
    if len(bases) > MOST_SUBMISSIONS:
        raise BadInput(f"one guard takes {MOST_SUBMISSIONS:,} jobs or arrays at most, and these are {len(bases):,}")
    return jobs, {str(base): _tasks(by_base[base], picture) for base in bases}


def _latest(job: Job, picture: Picture) -> Job:
    later = picture.row_of(job).latest(job)
    return job if later is job else later._replace(task_id=job.task_id, task_range=job.task_range)


def _tasks(jobs: Sequence[Job], picture: Picture) -> str:
    """Empty for a whole submission."""
    named = Indices.union(job.indices for job in jobs)
    return "" if named == Indices.union(job.indices for job in picture.row_of(jobs[0]).jobs) else str(named)


def _one_of_each(jobs: Sequence[Job]) -> list[Job]:
    return list({job.base: job for job in jobs}.values())


def _rehearse(facts: Facts) -> dict[int, Plan]:
    """Plan each rerun as if the job had failed and the controller had forgotten it, which is the harder case."""
    plans = {}
    for source in facts.sources:
        failed = [job._replace(state="FAILED", in_queue=False, start=job.start or job.submit) for job in source.jobs]
        plans[source.jobs[0].base] = plan_for(facts, source, failed, Choices(nodes="any"))
    return plans


def _what_stands_in_the_way(facts: Facts, plans: Iterable[Plan]) -> tuple[list[Concern], list[str]]:
    doubts, obstacles = [], list(facts.refusals)
    for plan in plans:
        doubts += [each for each in open_doubts(plan) if each.kind != "duplicate"]
        obstacles += [*plan.refusals, *plan.blockers]
    remarks = [f"The guard may only be able to report: {each.rstrip('.')}." for each in dict.fromkeys(obstacles)]
    return list(dict.fromkeys(doubts)), remarks[:5]


def _to_lose_requeue(facts: Facts, pinned: Collection[int], plans: Mapping[int, Plan]) -> set[int]:
    """A job cannot be given its requeue back once it has ended, so it must be one that can be submitted anew."""
    saved, found = facts.picture.saved, set()
    for source in facts.sources:
        base = source.jobs[0].base
        plan, guard = plans[base], saved.guards.by_base.get(base)
        can_be_submitted = plan.orders and not plan.blockers and all(each.kind != "guess" for each in plan.concerns)
        has_requeue = any(map(is_requeueable, source.row.jobs)) or (guard and base in guard.no_requeue)
        if base in pinned and has_requeue and can_be_submitted and not must_keep_requeue(source, saved):
            found.add(base)
    return found


def _about_pins(jobs: Sequence[Job], no_requeue: Collection[int]) -> list[str]:
    said = []
    if ending := [job for job in jobs if job.base in no_requeue]:
        said.append(
            f"While guarded, {brief_ids(ending)} cannot be requeued, so that the guard wakes at once if a pinned node "
            "fails. Submit with --requeue to keep that."
        )
    if waiting := [job for job in jobs if job.base not in no_requeue and is_requeueable(job) and may_be_stranded(job)]:
        said.append(f"Slurm's requeue stays on for {brief_ids(waiting)}, which may need it. {_TOLD_LATE}")
    return said


def _cost(jobs: Sequence[Job], terms: Terms, facts: Facts) -> str:
    sources = {source.jobs[0].base: source for source in facts.sources}
    jobs = [job for job in jobs if job.base in sources]
    if not (terms.retry and jobs):
        return "Nothing will be rerun."
    reruns = f"At most {plural(terms.retry, 'rerun')}" + (" each" if sum(job.weight for job in jobs) > 1 else "")
    if not all(job.time_limit for job in jobs):
        return f"{reruns}. With no time limit, there is no bound on what they can cost."
    once, worst, longest = defaultdict[str, float](float), defaultdict[str, float](float), 0
    for job in jobs:
        unit, count = ("GPU", job.tres.gpus) if job.tres.gpus else ("CPU", max(1, job.tres.cpus))
        # As for a job that has grown to any limit, since a site that chose its partition may then choose another.
        most = most_time(sources[job.base], job._replace(time_limit=LONGEST_TIME), facts)
        seconds = most_seconds(job.time_limit or 0, most, terms)
        once[unit] += job.weight * count * (job.time_limit or 0) / 3600
        worst[unit] += job.weight * count * seconds / 3600
        longest = max(longest, seconds // terms.retry)
    return (
        f"{reruns}, which can cost {_hours(worst)} at most, if each needs all the time that it may get "
        f"({minutes(longest)}). At the present time limit, one round costs up to {_hours(once)}."
    )


def _hours(by_unit: Mapping[str, float]) -> str:
    """Rounded up, since these are bounds."""
    tenths = {unit: f"{ceil(round(hours * 10, 6)) / 10:,.1f}".removesuffix(".0") for unit, hours in by_unit.items()}
    return " and ".join(f"{amount} {unit} hours" for unit, amount in tenths.items())


def _questions(session: Session, jobs: Sequence[Job], size: Size) -> list[str]:
    questions, like = [], jobs[0]
    places = 3 if any(map(may_be_stranded, jobs)) else 2  # One is for an alarm.
    if size.excess:
        each_time = f"for up to {MINUTES} minutes each time it wakes"
        questions.append(f"The least that a guard gets in {size.partition} is {size.excess}, {each_time}. {ADVICE}")
    queued = sum(job.weight for job in session.queued if not job.ended)
    with suppress(SlurmUnavailable):  # sbatch has taken the guard's options, so only the warning is lost.
        limit = session.cluster.submit_limit(like.account, like.qos)
        if limit is not None and queued + places >= limit:
            questions.append(
                f"You may have {plural(limit, 'job')} queued, and have {queued:,}. The guard needs {places} "
                "places as it arms the next: without them it stops, and tells you."
            )
    if failure := probe.last_failure(session, size.partition):
        questions.append(f"The last check that a compute node can run a guard failed ({failure}). {ADVICE}")
    return questions


def arm(session: Session, proposal: Proposal, accepted: Collection[Concern]) -> str:
    """Return a sentence for the user."""
    store, terms, key = session.store, proposal.terms, os.urandom(5).hex()
    bases = [int(base) for base in proposal.tasks]
    session.read_queue()
    _save_what_slurm_forgets(session, proposal.facts)
    _remove_old_files(store, session.picture.saved.guards.active)
    save_environment(store, key)
    guard = Guard(
        jobs=proposal.tasks,
        awaited=bases,
        armed=session.cluster.now(),
        retry=terms.retry,
        resume=terms.resume,
        mail=proposal.mail,
        options=proposal.size.options,
        agreed=[checksum(concern) for concern in accepted],
        pinned=sorted(proposal.pinned),
        no_requeue=sorted(proposal.no_requeue),
    )
    with locked(store, key, _PATIENCE):
        guard = _submit_first(session, key, guard)
        if probe_job := probe.start_probe(session, guard, proposal.size.partition):
            store.save("guards", {key: guard._replace(probe=probe_job)})
    disarm(session, bases, but=key)
    said = f"Guarding {proposal.names}, with job {guard.job}."
    if kept := [job for job in _live(session, guard, guard.no_requeue) if is_requeueable(job)]:
        said += f" The site keeps Slurm's requeue on for {brief_ids(kept)}."
        if any(map(may_be_stranded, kept)):
            said += f" {_TOLD_LATE}"
        if free := may_be_moved(kept, store):
            said += f" {brief_ids(free)}: {_MAY_MOVE}"
    return said


def _submit_first(session: Session, key: str, guard: Guard) -> Guard:
    losing = list(filter(is_requeueable, _live(session, guard, guard.no_requeue)))
    try:
        forbid_requeue(session, losing)
        guard = submit_to_wait(session, key, guard, _live(session, guard, guard.awaited))
        _refuse_unasked_gpu(session, key, guard)
    except SlurmtuiError:
        with suppress(SlurmUnavailable):
            allow_requeue(session, {job.base for job in losing})
        raise
    return guard


def _live(session: Session, guard: Guard, bases: Collection[int]) -> list[Job]:
    """The guarded tasks of these ids that have not ended."""
    by_base = defaultdict(list)
    for job in session.queued:
        if not job.ended:
            by_base[job.base].append(job)
    refs = (JobRef("", base, Indices.parse(tasks) if (tasks := guard.jobs[str(base)]) else None) for base in bases)
    return [job for ref in refs for job in ref.pick(by_base[ref.number])]


def _save_what_slurm_forgets(session: Session, facts: Facts) -> None:
    session.store.remember(session.queued)
    unrecorded = (source for source in facts.sources if not source.work.recorded)
    today = session.files.machine.environment()
    scripts = {each.jobs[0]: script_to_save(each.work.ran, today) for each in unrecorded if each.work.ran}
    session.store.save_scripts(scripts)


def _remove_old_files(store: Store, active: Collection[str]) -> None:
    folder = guard_folder(store)
    for name in folder.names():
        if not name.startswith(("probe", *active)) and folder.age(name) > _FILES_LAST:
            folder.remove(name)


def _refuse_unasked_gpu(session: Session, key: str, guard: Guard) -> None:
    """A site's plugin may add one, which shows only once the job is in."""
    if not asks_for_gpu(guard.options) and any(job.tres.gpus for job in session.cluster.queue(guard.job)):
        session.store.save("guards", {key: guard._replace(awaited=())})
        session.cluster.cancel([str(number) for number in (guard.job, guard.alarm) if number])
        raise Refused(f"this site gives the guard a GPU. {ADVICE} With --gres=gpu:1 there, you are asked to accept it.")


def disarm(session: Session, bases: Collection[int], but: str = "") -> list[int]:
    """Stop guarding these jobs, and return those that were guarded. A guard with no job left leaves the queue."""
    store, freed = session.store, []
    active = session.read_saved_actions().saved.guards.active
    taken_over = set(active[but].no_requeue if but in active else ())
    for key, known in active.items():
        if key == but or set(map(int, known.jobs)).isdisjoint(bases):
            continue
        with locked(store, key, _PATIENCE):
            guard = read_guard(store, key) or known
            named = _with_reruns(bases, session.read_saved_actions().saved.rerun_by_id)
            freed += [base for base in guard.awaited if base in named]
            allow_requeue(session, named.intersection(guard.no_requeue) - taken_over)
            guard = guard._replace(
                awaited=[base for base in guard.awaited if base not in named],
                no_requeue=[base for base in guard.no_requeue if base not in named],
                idle=0,
            )
            store.save("guards", {key: guard})
            if not guard.awaited:
                _cancel_own_jobs(session, guard)
    session.read_saved_actions(from_disk=False)
    return freed


def _with_reruns(bases: Collection[int], reruns: Mapping[int, Rerun]) -> set[int]:
    """The reruns must be oldest first."""
    found = set(bases)
    for new, rerun in reruns.items():
        if rerun.base in found:
            found.add(new)
    return found


def _cancel_own_jobs(session: Session, guard: Guard) -> None:
    others = session.read_saved_actions(from_disk=False).saved.guards.active.values()
    session.read_queue()
    own = {guard.job, guard.probe, guard.alarm} - {other.probe for other in others}
    cancel_own(session, own if others else own.union(later_senders(session)))


def disarm_cancelled(session: Session, cancelled: Sequence[Job]) -> None:
    """After a cancel through slurmtui. A submission stays guarded while any of it is live or has failed."""
    guarded = {job.base for job in cancelled} & session.picture.saved.guards.by_base.keys()
    picture = session.picture
    gone = {job.id for job in cancelled}

    def is_left(job: Job) -> bool:
        is_ending = job.id in gone or job.state == "COMPLETING"
        return not is_ending and (not job.ended or has_failed_by_itself(job, picture))

    rows = [picture.by_key[str(base)] for base in guarded if str(base) in picture.by_key]
    disarm(session, [row.jobs[0].base for row in rows if not any(map(is_left, row.jobs))])
