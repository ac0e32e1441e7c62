"""Keeping the saved state up to date. The dashboard, `wait` and every command that reads jobs do it in this order."""

import threading
import time
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress

from slurmtui.model.cluster import Cluster
from slurmtui.model.job import FAILURES, Attempt, Job, one_per_submit
from slurmtui.rows.picture import Picture
from slurmtui.session.evidence import Evidence
from slurmtui.session.poller import Poller
from slurmtui.session.publisher import Publisher
from slurmtui.session.saved_causes import CauseSaver
from slurmtui.session.saved_flags import save_deaths, save_flags, save_progress
from slurmtui.store.expiry import expire_if_due, is_scrubbed
from slurmtui.store.store import Store
from slurmtui.system.errors import CannotSave, NotAnswering, SlurmUnavailable
from slurmtui.system.workers import workers

_EXPIRY_CHECKS_APART = 600


class Housekeeping:
    def __init__(
        self,
        cluster: Cluster,
        poller: Poller,
        publisher: Publisher,
        evidence: Evidence,
        chores: Sequence[Callable[[], None]],
    ) -> None:
        self._chores = chores
        self._cluster, self._poller, self._publisher, self._evidence = cluster, poller, publisher, evidence
        self._causes = CauseSaver()
        self._remembered_queue: Sequence[Job] = ()
        self._remembered_rows: object = None
        self._scripts_asked: set[int] = set()
        self._script_calls: list[float] = []
        self._expiry_due = 0.0
        self._turn = threading.Lock()

    def tidy(self, store: Store, scripts_a_minute: int = 0) -> None:
        controller = self._poller.snapshot.controller
        if controller.read_at is None or controller.error:
            return
        with self._turn, suppress(CannotSave, SlurmUnavailable):  # Both are reported elsewhere.
            if (queued := self._poller.queued) is not self._remembered_queue:
                store.remember(queued)
                self._remembered_queue = queued
            if not (self._cluster.own and self._publisher.has_saved_actions):
                return
            for chore in self._chores:
                chore()
            self.save_causes(store)
            self._save_flags(store, self._publisher.picture)
            self._save_scripts(store, scripts_a_minute)
            self._save_pins(store)
            if not store.files.machine.host:
                self._expire(store)
            elif scripts_a_minute:  # It costs a round trip for each file, so only a dashboard does it, on the side.
                workers.submit(lambda: self._expire_on_the_side(store))

    def save_causes(self, store: Store) -> None:
        if self._cluster.own:
            with suppress(CannotSave):
                save_deaths(store, self._publisher.picture)
                self._causes.save(store, self._publisher.picture)

    def _save_flags(self, store: Store, picture: Picture) -> None:
        if picture.snapshot.loading or picture.rows is self._remembered_rows:
            return
        save_flags(store, picture, self._cluster.now())
        if self._evidence.catches_up:
            self._evidence.ask_accounting()
            is_current = picture.snapshot.jobs is self._poller.snapshot.jobs and not picture.snapshot.accounting.error
            if is_current and not picture.unchecked and not self._poller.has_wanted:
                save_progress(store, picture)
        store.unload_shards(picture.snapshot.jobs)
        self._remembered_rows = picture.rows

    def _save_scripts(self, store: Store, most_a_minute: int) -> None:
        """Once for each failed submission, before the controller forgets it."""
        if not most_a_minute:
            return
        deaths = self._publisher.picture.saved.deaths
        failed = {job.base: job for job in self._poller.queued if _has_failed(job, deaths)}
        self._scripts_asked &= failed.keys()
        self._script_calls = [at for at in self._script_calls if time.monotonic() - at < 60]
        for base in sorted(failed.keys() - self._scripts_asked):
            job = failed[base]
            store.refresh_shards([base])
            rounds = one_per_submit(self._publisher.picture.row_of(job).records)
            if store.submission(rounds) is None and store.saved_script_name(rounds) is None:
                if len(self._script_calls) >= most_a_minute:
                    return
                self._script_calls.append(time.monotonic())
                if script := self._cluster.script(job):
                    from slurmtui.work.saving import script_to_save

                    store.save_scripts({job: script_to_save(script, today=store.files.machine.environment())})
            self._scripts_asked.add(base)

    def _save_pins(self, store: Store) -> None:
        """The nodes that a pin's runs got, before the controller forgets them."""
        if store.actions.table("pin_runs"):
            from slurmtui.store.pins import save_nodes

            jobs = self._poller.snapshot.jobs
            save_nodes(store, lambda base: jobs.get(base, ()))

    def _expire_on_the_side(self, store: Store) -> None:
        with suppress(CannotSave, SlurmUnavailable, NotAnswering):
            self._expire(store)

    def _expire(self, store: Store) -> None:
        if time.monotonic() < self._expiry_due:
            return
        self._expiry_due = time.monotonic() + _EXPIRY_CHECKS_APART
        if not is_scrubbed(store):
            from slurmtui.work.migration import scrub

            scrub(store)
        expire_if_due(store, lambda: {job.base for job in self._poller.queued})


def _has_failed(job: Job, deaths: Collection[Attempt]) -> bool:
    return (job.state in FAILURES or job.attempt in deaths) and not job.interactive
