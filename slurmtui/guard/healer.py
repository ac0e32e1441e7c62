"""Applying the policy to failed jobs, for `wait --heal` and the guard alike."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from slurmtui.guard.pinned import pinned_among
from slurmtui.guard.unattended import agreed_kinds, is_being_rerun, nodes_out, objection, plan_for, repair_downstream
from slurmtui.model.job import Job
from slurmtui.notify.news import News, failures
from slurmtui.rerun.apply.send import Outcome, carry_out
from slurmtui.rerun.plan.limits import most_memory, most_time
from slurmtui.rerun.plan.plan import Plan
from slurmtui.rerun.request.facts import Choices, Facts, Source
from slurmtui.rerun.request.gather import gather
from slurmtui.rows.healings import failure_of, reached_by
from slurmtui.rows.picture import Picture
from slurmtui.rows.remedies import Failure, Remedy, Stop, Terms, cause_to_treat, is_curable, remedy_for
from slurmtui.session.session import Session
from slurmtui.store.files import unique_name
from slurmtui.store.guards import Healing
from slurmtui.store.records import name_attempts
from slurmtui.system.errors import CannotSave, Refused
from slurmtui.system.text import listed

_RULE = "only a rerun that is exact, or was agreed, is made unattended"
_MOST_READ_FOR_PARAMETERS = 200
_CANCEL_SETTLES_WITHIN = 15


class Treatment(NamedTuple):
    """What came of some failures. A job that another slurmtui reran, or is rerunning, has none."""

    news: News
    is_rerun: bool
    reason: str = ""  # Why it was not.


def has_failed_by_itself(job: Job, picture: Picture) -> bool:
    """Not so a rerun that its owner cancelled, though the failure before it is flagged again."""
    return job.ended and picture.failed_attempt(job) == job


def is_unsettled_cancel(job: Job, picture: Picture, now: float) -> bool:
    """Accounting has yet to say who cancelled it, or it is a requeue that another slurmtui may be submitting anew."""
    if job.state != "CANCELLED" or now - (job.end or 0) > _CANCEL_SETTLES_WITHIN or picture.saved.rerun_of(job):
        return False
    return job.cancelled_by is None or picture.failed_attempt(job) not in (None, job)


class Healer:
    """For one round of failures. What was done is in `treatments`, even if Slurm stops answering halfway."""

    def __init__(self, session: Session, terms: Terms) -> None:
        self._session, self._terms = session, terms
        self.treatments: list[Treatment] = []

    def heal(self, failed: Sequence[Job]) -> None:
        session = self._session
        session.read_causes([job for job in failed if job.attempt not in session.picture.findings])
        session.read_failed_steps(failed)
        # For the parameters in a message, and for the time that a job needs.
        session.read_runs([job for job in failed if job.state == "TIMEOUT"] + list(failed[:_MOST_READ_FOR_PARAMETERS]))
        picture = session.read_saved_actions()
        failed = [job for job in failed if not picture.saved.rerun_of(job)]
        self._leave([job for job in failed if not is_curable(picture.finding(job))], "", picture)
        curable = [job for job in failed if is_curable(picture.finding(job))]
        if not curable:
            return
        facts = gather(session, curable)
        accepted = {job.attempt for source in facts.sources for job in source.jobs}
        # A job that has been requeued since it was read is not refused: it is no longer the latest attempt.
        latest = {job.attempt for base in {job.base_id for job in curable} for job in _jobs_of(base, facts.picture)}
        self._leave([job for job in curable if job.attempt in latest - accepted], "; ".join(facts.refusals), picture)
        pinned = pinned_among(facts.sources, session.store, facts.picture.saved)
        for source in facts.sources:
            self._treat(facts, source, source.jobs[0].base in pinned)

    def _treat(self, facts: Facts, source: Source, is_pinned: bool) -> None:
        stopped: dict[str, list[Job]] = defaultdict(list)
        alike: dict[object, dict[Job, Remedy]] = defaultdict(dict)
        for job in source.jobs:
            remedy = remedy_for(self._failure(facts, source, job, is_pinned), self._terms)
            if isinstance(remedy, Stop):
                stopped[remedy.reason].append(job)
            elif remedy.nodes == "same" and (out := nodes_out(job.nodes, facts.picture)):
                stopped[f"it is pinned, and {out}"].append(job)
            elif remedy.time:  # Tasks that need different times go as one rerun, with the longest.
                alike["more time"][job] = remedy
            else:
                alike[remedy][job] = remedy
        for reason, jobs in stopped.items():
            self._leave(jobs, reason, facts.picture)
        for remedies in alike.values():
            self._rerun(facts, source, list(remedies), max(remedies.values(), key=lambda each: each.time or 0))

    def _failure(self, facts: Facts, source: Source, job: Job, is_pinned: bool) -> Failure:
        failure = failure_of(job, facts.picture, self._terms, is_pinned)
        if cause_to_treat(failure.finding) == "host-oom":
            return failure._replace(most_memory=most_memory(source, job, facts))
        if cause_to_treat(failure.finding) == "time-limit":
            return failure._replace(most_time=most_time(source, job, facts))
        return failure

    def _rerun(self, facts: Facts, source: Source, jobs: Sequence[Job], remedy: Remedy) -> None:
        picture = facts.picture
        plan = plan_for(facts, source, jobs, Choices(nodes=remedy.nodes, time=remedy.time, memory=remedy.memory))
        if reason := objection(plan, _RULE, self._terms.agreed):
            self._leave(jobs, reason, picture)
            return
        try:
            outcome = self._carry_out(plan, self._healings(jobs, remedy, picture))
        except CannotSave as error:
            self._leave(jobs, str(error), picture)
            return
        # Not by attempt: where a site lets no job be edited, a requeue is cancelled and that is submitted anew.
        gone = {each.of.id for each in outcome.sent}
        new_ids = list(dict.fromkeys(each.id.partition("_")[0] for each in outcome.sent if each.id != each.of.id))
        words = remedy.words + (f", as {listed(new_ids)}" if new_ids else "")
        rerun = [job for job in jobs if job.singly()[0].id in gone]
        remarks = [*outcome.warnings, *repair_downstream(self._session, rerun, _RULE, self._terms.agreed)]
        for news in failures(rerun, picture):
            self.treatments.append(Treatment(news.after_rerun(words, remarks), is_rerun=True))
        left = [job for job in jobs if job.singly()[0].id not in gone]
        self._leave(left, "; ".join([*plan.refusals, *map(str, outcome.errors)]), picture)

    def _healings(self, jobs: Sequence[Job], remedy: Remedy, picture: Picture) -> dict[str, Healing]:
        by_progress = defaultdict(list)
        for job in jobs:
            by_progress[reached_by(job, picture, self._terms)].append(job)
        return {
            f"{jobs[0].base}@{unique_name()}": Healing(name_attempts(own), remedy.words, reached)
            for reached, own in by_progress.items()
        }

    def _carry_out(self, plan: Plan, healings: Mapping[str, Healing]) -> Outcome:
        """The rerun is counted before it is made, so that no crash can let it go uncounted."""
        store = self._session.store
        store.save("healings", healings)
        outcome = carry_out(self._session, plan, accepted=agreed_kinds(self._terms.agreed))
        may_yet_arrive = any(not isinstance(error, Refused) for error in outcome.errors)
        if not (outcome.sent or may_yet_arrive):
            with suppress(CannotSave):
                store.save("healings", dict.fromkeys(healings))
        return outcome

    def _leave(self, jobs: Sequence[Job], reason: str, picture: Picture) -> None:
        # In this order, since a rerun is saved before its claim is let go.
        busy = {base for base in {job.base for job in jobs} if is_being_rerun(self._session, base)}
        saved = self._session.read_saved_actions().saved if jobs else picture.saved
        left = [job for job in jobs if job.base not in busy and not saved.rerun_of(job)]
        self.treatments += [Treatment(news.left_alone(reason), False, reason) for news in failures(left, picture)]


def _jobs_of(key: str, picture: Picture) -> Sequence[Job]:
    return picture.by_key[key].jobs if key in picture.by_key else ()
