"""`wait --heal`: retries by the healing policy, and messages about them."""

import time
from collections.abc import Callable, Sequence

from slurmtui.guard.healer import Healer, Treatment, has_failed_by_itself, is_unsettled_cancel
from slurmtui.guard.unattended import nodes_out
from slurmtui.model import hostlist
from slurmtui.model.ids import brief_ids
from slurmtui.model.job import Attempt, Job
from slurmtui.notify import news
from slurmtui.notify.teller import Teller
from slurmtui.rows.guards import lost_job
from slurmtui.rows.remedies import Terms, is_curable
from slurmtui.session.session import Session
from slurmtui.store.healers import HealerNote
from slurmtui.store.records import Attempts
from slurmtui.waiting.retry import Retries

_READ_LOGS_EVERY = 30


class HealingRetries(Retries):
    def __init__(self, session: Session, terms: Terms, say: Callable[[str], None]) -> None:
        super().__init__(session, say)
        self._terms = terms
        self._messages = _Messages(session)
        self._left_to_guard: set[Attempt] = set()

    def is_due(self, job: Job) -> bool:
        picture = self._session.picture
        if picture.saved.rerun_of(job) or is_unsettled_cancel(job, picture, self._session.cluster.now()):
            return True
        if job.attempt in self._left_to_guard:
            return self._guard_may_rerun(job)
        return job.attempt not in self.declined and has_failed_by_itself(job, picture)

    def watch(self, jobs: Sequence[Job], stuck: Sequence[Job]) -> None:
        self._messages.watch(jobs, stuck)

    def stranded(self, job: Job) -> str:
        why = super().stranded(job)
        if why or not (job.restarts and job.queued):
            return why
        out = nodes_out(hostlist.expand(job.queued.required_nodes), self._session.picture)
        return out and f"Slurm has requeued it, and it is pinned to its nodes: {out}"

    def close(self) -> None:
        self._messages.close()

    def _send(self, failed: Sequence[Job]) -> None:
        picture = self._session.picture
        if jobs := [job for job in failed if job.attempt not in self.declined and has_failed_by_itself(job, picture)]:
            healer = Healer(self._session, self._terms)
            try:
                healer.heal(jobs)
            finally:
                self._messages.tell([each.news for each in healer.treatments if self._take(each)])

    def _take(self, treatment: Treatment) -> bool:
        """Note what was done, and return whether that is the last word."""
        jobs = treatment.news.jobs
        if treatment.is_rerun:
            self._tries.update(job.id for job in jobs)
            self._say(f"{brief_ids(jobs)} {treatment.news.headline}. {treatment.news.done}")
            return True
        self._decline(jobs, treatment.reason or "--heal has no remedy for this")
        # Its owner may have allowed the guard more than this wait.
        if is_curable(self._session.picture.finding(jobs[0])) and self._guard_may_rerun(jobs[0]):
            self._left_to_guard.update(job.attempt for job in jobs)
            return False
        return True

    def _guard_may_rerun(self, job: Job) -> bool:
        picture = self._session.picture
        guard = picture.saved.guards.by_base.get(job.base)
        if guard is None or lost_job(guard, picture.by_key, picture.snapshot):
            return False
        return job not in Attempts(guard.told)


class _Messages:
    """It does nothing without the setting `notify`."""

    def __init__(self, session: Session) -> None:
        self._session, self._urls = session, () if session.demo else session.settings.notify
        self._parts: tuple[Teller, HealerNote] | None = None
        self._logs_due = 0.0

    def _started(self) -> tuple[Teller, HealerNote]:
        """Not before the first use: finding the store may ask Slurm."""
        store = self._session.store
        self._parts = self._parts or (Teller(store, self._urls), HealerNote(store.folder))
        return self._parts

    def watch(self, jobs: Sequence[Job], stuck: Sequence[Job]) -> None:
        if not self._urls:
            return
        session = self._session
        teller, note = self._started()
        note.list_jobs({job.base for job in jobs})
        found = news.stranded(jobs, session.picture)
        explained = {job for each in found for job in each.jobs}
        found += news.failures([job for job in stuck if job not in explained], session.picture)
        if time.monotonic() >= self._logs_due:
            self._logs_due = time.monotonic() + _READ_LOGS_EVERY
            session.read_runs([job for job in jobs if job.running])
            teller.send()  # What was held back, or did not get through.
        self.tell([*found, *news.warnings(jobs, session.picture)])

    def tell(self, all_news: Sequence[news.News]) -> None:
        if self._urls and self._started()[0].post(all_news, self._session.picture):
            self._started()[0].send()

    def close(self) -> None:
        if self._parts:
            teller, note = self._parts
            note.remove()
            teller.send(everything=teller.has_posted)
