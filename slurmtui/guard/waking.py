"""What a guard does when it wakes: heal what has ended, arm the next guard, and tell."""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress

from slurmtui.guard.healer import Healer, has_failed_by_itself, is_unsettled_cancel
from slurmtui.guard.pinned import allow_requeue, forbid_requeue, may_be_stranded
from slurmtui.guard.slurm_job import (
    cancel_own,
    guard_folder,
    later_senders,
    locked,
    mail_options,
    read_guard,
    send_later,
    submit_empty,
    submit_guard,
    submit_to_wait,
)
from slurmtui.model.ids import JobRef, brief_ids
from slurmtui.model.indices import Indices
from slurmtui.model.job import UNKNOWN, Attempt, Job
from slurmtui.notify.news import News, ending, failures, public_summary, stranded
from slurmtui.notify.outbox import Outbox
from slurmtui.notify.teller import Teller
from slurmtui.rows.remedies import Terms
from slurmtui.rows.stuck import find_stuck, upstream_of
from slurmtui.session.session import Session
from slurmtui.store.guards import GUARD_NAME, Guard
from slurmtui.store.healers import being_healed
from slurmtui.store.pins import off_pin_words, off_their_pin
from slurmtui.store.records import Attempts, name_attempts
from slurmtui.system.errors import Refused, SlurmtuiError, SlurmUnavailable
from slurmtui.system.privacy import redact

MOST_IDLE_WAKES = 5
_PATIENCE = 200  # Outlasts the lock of a guard whose node has died, and a restart of the controller.
_RECORD_SHOWS_WITHIN = 70  # NFS may list a folder as it was a minute ago.
_LOOK_AGAIN_AFTER = 60
_SENDING_TAKES = 45
_LONGEST_NAME = 600
_MOST_NEWS_KEPT = 5
_MOST_HEALED_A_WAKE = 20


def wake(session: Session, key: str, own_job: int, restore_environment: Callable[[], None]) -> list[str]:
    """Return what was done. An error fails the guard's job, which flags it."""
    if not _await_record(session, key, own_job):
        return []
    teller = Teller(session.store, session.settings.notify)
    with locked(session.store, key, _PATIENCE):
        guard = read_guard(session.store, key)
        if not (guard and guard.awaited):
            return []
        restore_environment()
        this_wake = _Wake(session, guard, teller)
        error = this_wake.run(key)
    is_last = not session.read_saved_actions().saved.guards.active
    try:
        if guard.mail and this_wake.public:
            _mail(session, guard, own_job, public_summary(this_wake.public, _LONGEST_NAME))
    finally:
        teller.send(everything=is_last, wait=_SENDING_TAKES)
    with suppress(Refused, SlurmUnavailable):  # The next slurmtui sends what is left.
        if is_last:
            cancel_own(session, later_senders(session))
        elif session.settings.notify and (delay := Outbox().held_for()):
            send_later(session, guard, delay)
    if error:
        raise error
    return this_wake.lines


def send_held(session: Session) -> None:
    Teller(session.store, session.settings.notify).send(everything=True, wait=_SENDING_TAKES)


def _await_record(session: Session, key: str, own_job: int) -> bool:
    """Return whether it is this job's turn. It is also when the job that the record names has been lost."""
    deadline = time.monotonic() + _RECORD_SHOWS_WITHIN
    while True:
        guard = read_guard(session.store, key)
        if guard and (guard.job == own_job or not guard.awaited):
            return bool(guard.awaited)
        if time.monotonic() > deadline:
            break
        time.sleep(1)
    if guard is None:
        raise Refused(f"this node does not see the guard's record in {session.store.folder.path}")
    return not any(job.base == guard.job and not job.ended for job in session.read_queue())


def _mail(session: Session, guard: Guard, own_job: int, summary: str) -> None:
    """Slurm's mail has no body, but its subject holds the job's name."""
    name = f"{GUARD_NAME}: {summary}"
    try:
        session.cluster.update([str(own_job)], {"JobName": name, "MailType": "END,FAIL"})
    except Refused:  # The site lets no job be edited.
        submit_empty(session, guard, name, mail_options(guard.mail, "END,FAIL"))


def _add_attempts(named: dict[str, str], jobs: Sequence[Job]) -> None:
    for attempt, tasks in name_attempts(jobs).items():
        named[attempt] = str(Indices.parse(f"{tasks},{named[attempt]}")) if named.get(attempt) else tasks


class _Wake:
    """One wake of one guard."""

    def __init__(self, session: Session, guard: Guard, teller: Teller) -> None:
        self._session, self._guard, self._teller = session, guard, teller
        self._tasks = {int(base): Indices.parse(tasks) if tasks else None for base, tasks in guard.jobs.items()}
        self._awaited = set(guard.awaited)
        self._told, self._stranded = dict(guard.told), dict(guard.stranded)
        self._no_requeue = set(guard.no_requeue)
        self._left: dict[int, str] = {}  # Why each id's failure was not rerun, where a dashboard was first to tell.
        self._reported: set[int] = set()  # The ids whose failure this wake has told the user of.
        self._treated: set[int] = set()  # The ids that had ended when this wake last looked.
        self._taken_on: set[int] = set()  # The ids whose failures this wake deals with.
        self._has_rerun = False
        self.public: list[News] = []
        self.lines: list[str] = []

    def run(self, key: str) -> SlurmtuiError | None:
        """Return what kept it from guarding on, if anything."""
        try:
            self._treat_patiently()
            self._arm_next(key)
        except SlurmtuiError as error:
            self._tell([self._about_guard(base, f"its guard has failed: {error}") for base in sorted(self._awaited)])
            with suppress(SlurmtuiError):
                self._session.store.save("guards", {key: self._record()})
            return error
        return None

    def _treat_patiently(self) -> None:
        """Wait out a silent controller, a late record, and a rerun that another slurmtui has begun."""
        deadline, pause = time.monotonic() + _PATIENCE, 1
        while True:
            try:
                if self._treat() or time.monotonic() > deadline:
                    return
            except SlurmUnavailable:
                if time.monotonic() > deadline:
                    raise
            time.sleep(pause)
            pause = min(2 * pause, 20)

    def _treat(self) -> bool:
        """Return whether all that has ended is settled."""
        self._read()
        stuck = find_stuck(self._session.queued, self._session.cluster.uid)
        over = [base for base in self._awaited if all(job.attempt in stuck for job in self._live(base))]
        self._session.read_runs([job for base in over for job in self._jobs(base) if job.ended])
        over = self._share_of(over)
        self._tell_of_requeues(over)
        self._treated, attempts = set(over), {base: self._attempts(base) for base in over}
        if untreated := self._untreated(over):
            healer = Healer(self._session, Terms(self._guard.retry, self._guard.resume, self._guard.agreed))
            try:
                healer.heal(untreated)
            finally:
                self._has_rerun |= any(each.is_rerun for each in healer.treatments)
                self._tell([each.news for each in healer.treatments])
            self._read()
            self._treated -= {base for base in over if self._attempts(base) != attempts[base]}
        picture, now = self._session.picture, self._session.cluster.now()
        is_unsettled = any(is_unsettled_cancel(job, picture, now) for base in over for job in self._jobs(base))
        return not (is_unsettled or self._untreated(over))

    def _share_of(self, over: Sequence[int]) -> list[int]:
        """A site that rations Slurm's calls makes each rerun take seconds, so the rest are left to the next wake."""
        failed = sorted(base for base in over if base not in self._taken_on and self._untreated([base]))
        self._taken_on.update(failed[: _MOST_HEALED_A_WAKE - len(self._taken_on)])
        return sorted(set(over) - (set(failed) - self._taken_on))

    def _read(self) -> None:
        """Read the jobs, and take in their reruns, whoever made them."""
        session, unread = self._session, set(self._awaited)
        while unread:
            session.name_jobs(self._awaited)
            session.refresh(self._awaited)
            session.tidy()  # It finishes a rerun that was cut short.
            saved = session.read_saved_actions().saved
            reruns: dict[int, list[Job]] = {}
            for job in [job for base in self._awaited for job in self._jobs(base) if job.ended]:
                rerun = saved.rerun_of(job)
                if rerun and rerun.id and rerun.id not in self._tasks:
                    reruns.setdefault(rerun.id, []).append(job)
            self._tasks |= {new: Indices.union(job.indices for job in jobs) or None for new, jobs in reruns.items()}
            unread = set(reruns)
            self._awaited |= unread

    def _jobs(self, base: int) -> list[Job]:
        row = self._session.picture.by_key.get(str(base))
        return JobRef("", base, self._tasks.get(base)).pick(row.jobs) if row else []

    def _attempts(self, base: int) -> set[Attempt]:
        return {job.attempt for job in self._jobs(base)}

    def _live(self, base: int) -> list[Job]:
        return [job for job in self._jobs(base) if job.pending or job.running]

    def _all_live(self) -> list[Job]:
        return [job for base in self._awaited for job in self._live(base)]

    def _is_unclear(self, base: int) -> bool:
        """Whether Slurm has yet to say how some of it ended."""
        picture = self._session.picture
        row = picture.by_key.get(str(base))
        if row is None or row.state == UNKNOWN:
            return True
        return row.is_array and bool(picture.snapshot.accounting.error)

    def _untreated(self, bases: Sequence[int]) -> list[Job]:
        picture, told = self._session.picture, Attempts(self._told)
        failed = [job for base in bases for job in self._jobs(base) if has_failed_by_itself(job, picture)]
        return [job for job in failed if job not in told and not picture.saved.rerun_of(job)]

    def _tell_of_requeues(self, bases: Sequence[int]) -> None:
        """Slurm itself requeues most jobs whose node fails, and no guard wakes for that."""
        picture, told = self._session.picture, Attempts(self._told)
        for base in bases:
            untold = [job for job in self._requeued(base) if job not in told and not picture.saved.rerun_of(job)]
            self._tell([news.after_rerun("by Slurm itself") for news in failures(untold, picture)])

    def _requeued(self, base: int) -> list[Job]:
        row = self._session.picture.by_key.get(str(base))
        earlier = JobRef("", base, self._tasks.get(base)).pick(row.earlier) if row else []
        return [
            job for job in earlier if job.state in ("NODE_FAIL", "PREEMPTED") and (job.end or 0) >= self._guard.armed
        ]

    def _tell_of_stranded(self) -> None:
        """They stay guarded, since their node may come back."""
        told = Attempts(self._stranded)
        waiting = [job for job in self._all_live() if job.pending and may_be_stranded(job) and job not in told]
        if not waiting:
            return
        all_news = stranded(waiting, self._session.read_nodes())
        self._tell(all_news)
        for news in all_news:
            _add_attempts(self._stranded, news.jobs)
            _add_attempts(self._told, self._requeued(news.jobs[0].base))

    def _follow_with_requeue_off(self) -> None:
        """Turn Slurm's requeue off for a pinned rerun as for its original, and back on for what is let go."""
        session, new = self._session, []
        for base, rerun in session.picture.saved.rerun_by_id.items():
            # A job that gets preempted is better served by Slurm, which requeues it any number of times.
            if rerun.base not in self._no_requeue or base in self._no_requeue or rerun.state == "PREEMPTED":
                continue
            if pinned := [job for job in self._live(base) if may_be_stranded(job)]:
                self._no_requeue.add(base)
                new += pinned
        forbid_requeue(session, new)
        allow_requeue(session, [base for base in self._no_requeue - self._awaited if self._live(base)])
        self._no_requeue &= self._awaited

    def _arm_next(self, key: str) -> None:
        session = self._session
        cancel_own(session, [self._guard.alarm])
        self._drop_stuck()
        self._tell_of_stranded()
        # What has ended since this wake began is left to the next, which then starts at once.
        over = {base for base in self._awaited & self._treated if not self._live(base)}
        unclear = {base for base in over if self._is_unclear(base) or self._untreated([base])}
        self._tell_of_moves(sorted(over - unclear))
        self._tell_of_ends(sorted(over - unclear))
        self._awaited -= over - unclear

        idle = 0 if self._found_news() else self._guard.idle + 1
        if idle >= MOST_IDLE_WAKES or (unclear and not session.picture.snapshot.has_accounting):
            self._give_up(unclear)
            unclear, idle = set(), 0
        self._follow_with_requeue_off()
        record = self._record()._replace(idle=idle, alarm=0, alarm_at=0)
        if not self._awaited:
            session.store.save("guards", {key: record})
            guard_folder(session.store).remove(f"{key}.json")
        elif unclear:
            submit_guard(session, key, record, [f"--begin=now+{_LOOK_AGAIN_AFTER * 2**idle}"])
        else:
            submit_to_wait(session, key, record, self._all_live())

    def _found_news(self) -> bool:
        jobs = (job for base in self._awaited for job in self._jobs(base))
        was_requeued = any(job.submit > self._guard.submitted for job in jobs)
        is_alarm_due = 0 < self._guard.alarm_at <= self._session.cluster.now()
        return self._has_rerun or was_requeued or is_alarm_due or self._awaited != set(self._guard.awaited)

    def _give_up(self, unclear: set[int]) -> None:
        why = "Slurm does not say how it ended" if unclear else "its guard keeps waking for nothing"
        bases = sorted(unclear or self._awaited)
        self._tell([self._about_guard(base, why) for base in bases])
        self._awaited.difference_update(bases)

    def _drop_stuck(self) -> None:
        """Not just after a rerun: what waits for it is pointed at it, but keeps its old reason for a moment."""
        if self._has_rerun:
            return
        stuck = find_stuck(self._session.queued, self._session.cluster.uid)
        for base in sorted(self._awaited):
            live = self._live(base)
            if live and all(job.attempt in stuck for job in live) and not self._may_be_freed(live):
                why = stuck[live[0].attempt]
                self._tell([news._replace(headline=why) for news in failures(live, self._session.picture)])
                self._awaited.remove(base)

    def _may_be_freed(self, stuck: Sequence[Job]) -> bool:
        """Whether another guard or a `wait --heal` has the failure that they wait behind, and will tell of it."""
        session = self._session
        saved = session.read_saved_actions().saved
        failed = {term.base for term in upstream_of(stuck, session.queued) if term.status == "failed"}
        cared_for = (saved.guards.by_base.keys() | being_healed(session.store.folder)) - self._tasks.keys()
        is_rerun = any(each.at >= self._guard.submitted for base in failed for each in saved.reruns.get(base, ()))
        return is_rerun or not failed.isdisjoint(cared_for)

    def _tell_of_moves(self, bases: Sequence[int]) -> None:
        for base in bases:
            for pin, jobs in off_their_pin(self._session.store, self._jobs(base)).items():
                self._tell([News("moved", jobs, off_pin_words(pin, jobs), "moved", "ran off its pin")])

    def _tell_of_ends(self, bases: Sequence[int]) -> None:
        picture, ends = self._session.picture, []
        for base in bases:
            jobs = self._jobs(base)
            goes_on = any(picture.saved.rerun_of(job) for job in jobs)
            by_owner = max(jobs, key=lambda job: job.end or 0).cancelled_by == picture.uid if jobs else False
            if jobs and not (goes_on or by_owner or base in self._reported):
                end = ending(jobs, picture)
                ends.append(end._replace(done=self._left.get(base, end.done)))
        # Where a dashboard told of a failure first, the end is still news to it, but not to those who had the mail.
        mailed = {news.jobs[0].base for news in self.public if news.event == "failed" and news.is_final}
        self._teller.post(ends, picture)
        self._note([news for news in ends if news.jobs[0].base not in mailed])

    def _about_guard(self, base: int, why: str) -> News:
        jobs = self._jobs(base) or [Job(base, base, int(self._guard.armed), "", UNKNOWN)]
        event = f"unguarded by {self._guard.job}"
        return News(event, jobs, f"is no longer guarded: {why}", "unguarded", "no longer guarded")

    def _tell(self, all_news: Sequence[News]) -> None:
        posted = self._teller.post(all_news, self._session.picture)
        self._reported.update(news.jobs[0].base for news in posted if news.is_final)
        self._note(all_news)
        self._left |= {news.jobs[0].base: news.done for news in all_news if news.is_final}
        _add_attempts(self._told, [job for news in all_news if news.event == "failed" for job in news.jobs])

    def _note(self, all_news: Sequence[News]) -> None:
        self.public += all_news
        self.lines += [redact(f"{brief_ids(news.jobs)} {news.headline}. {news.done}".strip()) for news in all_news]

    def _record(self) -> Guard:
        return self._guard._replace(
            jobs={str(base): str(tasks or "") for base, tasks in self._tasks.items()},
            awaited=sorted(self._awaited),
            probe=0,  # This wake has shown more than a probe can.
            woke=self._session.cluster.now(),
            told=self._told,
            stranded=self._stranded,
            no_requeue=sorted(self._no_requeue),
            news=[*self._guard.news, *self.lines][-_MOST_NEWS_KEPT:],
        )
