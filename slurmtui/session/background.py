"""Keeping a session's picture current. Each step is a routine of its own, since any one source may hang."""

import threading
import time
from collections.abc import Callable, Collection, Sequence
from typing import TYPE_CHECKING

from slurmtui.model.job import Job
from slurmtui.rows.picture import Picture
from slurmtui.session.poller import Poller
from slurmtui.session.publisher import Publisher
from slurmtui.session.schedule import Schedule
from slurmtui.settings.values import Settings
from slurmtui.store.store import Store
from slurmtui.system.errors import NotAnswering, SlurmUnavailable
from slurmtui.system.workers import Routine, let_keys_through, workers

if TYPE_CHECKING:
    from slurmtui.session.readers import Readers
    from slurmtui.session.watch import Watch

_WAIT_FOR_SAVED_ACTIONS = 0.3  # Dismissed flags should not flash up, but a slow home must not hide the queue.
_FIRST_SCREEN_WITHIN = 1.0


class Background:
    """A session with a history watches all the user's jobs. One without only follows those that it is asked about."""

    def __init__(
        self,
        poller: Poller,
        publisher: Publisher,
        readers: Callable[[], "Readers"],
        settings: Settings,
        store: Callable[[], Store],
        tick: Callable[[], None] | None,
        schedule: Schedule,
    ) -> None:
        self._poller, self._publisher, self._readers, self.schedule = poller, publisher, readers, schedule
        if tick:  # The demo sends no alerts.
            settings = settings._replace(on_end=(), notify=())
        elif not poller.cluster.own:
            settings = settings._replace(notify=())
        self._settings, self._store, self._tick = settings, store, tick
        self._watches_all = poller.snapshot.history_wanted > 0
        self._watch: Watch | None = None
        self._publishing = Routine(self._publish, urgent=True)
        self._tidying = Routine(self._tidy)
        self._simulating = Routine(self._simulate)
        self._followed = Picture()  # Others publish too, so it may be older than the last one.
        self._told: set[str] = set()
        self._started, self._started_at = time.monotonic(), poller.cluster.now()
        self._publish_from = 0.0
        self._lock = threading.Lock()
        self.has_first_screen = self._has_stopped = False

    def start(self) -> None:
        """Call it before importing Textual: Slurm then answers while the import runs."""
        if self._watches_all:
            self._poller.want(self._publisher.named)
        self.schedule.start()
        self._tidying.wake()
        if self._tick:
            self._simulating.wake()
        workers.submit(self._after_first_screen, _FIRST_SCREEN_WITHIN if self._watches_all else 0, urgent=True)

    def stop(self) -> None:
        with self._lock:
            self._has_stopped = True
        if self._watch:
            self._watch.stop()
        self.schedule.stop()
        for routine in (self._publishing, self._tidying, self._simulating):
            routine.stop()

    @property
    def is_reading_causes(self) -> bool:
        return self.has_first_screen and self._readers().are_working

    def note_news(self) -> None:
        self._publishing.wake()

    def attend(self, jobs: Sequence[Job]) -> None:
        """Say which jobs are on screen. Their logs are read first."""
        self._after_first_screen()
        if self._watch:
            self._watch.attend(jobs)

    def poll_now(self) -> None:
        """The user has asked for it, or has changed jobs or saved state."""
        self._tidying.wake()
        self.schedule.refresh()

    @property
    def history_wanted(self) -> float:
        """The picture may not show it yet."""
        return self._poller.snapshot.history_wanted

    def widen(self, history: float) -> None:
        self._poller.widen(history)
        self.schedule.refresh()

    def look_up_again(self, numbers: Collection[int]) -> None:
        if self._poller.want(numbers, again=True):
            self.schedule.note_wishes()

    def _after_first_screen(self) -> None:
        """Until then no log is read, and the whole history is not asked for."""
        with self._lock:
            if self.has_first_screen or self._has_stopped:
                return
            self.schedule.allow_history()
            if self._watches_all:
                self._watch = self._start_watching()
            self.has_first_screen = True
        self._publishing.wake()
        self._tidying.wake()

    def _start_watching(self) -> "Watch":
        from slurmtui.session.watch import Watch

        return Watch(
            self._publisher,
            self._readers(),
            self.schedule,
            self._settings,
            self._store,
            self._started_at,
            self.note_news,
        )

    def _publish(self) -> float | None:
        started = time.monotonic()
        not_before = self._publish_from
        if not self._publisher.has_saved_actions:
            not_before = self._started + _WAIT_FOR_SAVED_ACTIONS
        if started < not_before:
            return not_before - started
        before, picture = self._followed, self._publisher.publish()
        self._followed = picture
        let_keys_through(0.001)  # The screen takes the picture first.
        if self._watch:
            self._watch.follow(picture)
        if picture.snapshot is not before.snapshot or picture.rows is not before.rows:
            is_finding_causes = self.has_first_screen and self._readers().causes.is_working
            self._tidying.wake(1 if is_finding_causes and not picture.wanted_works else 0)
        if not self.is_reading_causes:
            return None
        # Causes come in by the hundred. Most of the time is left to reading them and to the screen.
        self._publish_from = time.monotonic() + min(0.5, 0.02 + 10 * (time.monotonic() - started))
        return 1  # To replace any reader that has stalled.

    def _tidy(self) -> float | None:
        try:
            store = self._store()
            problems = store.problems
            has_news = self._publisher.read_saved_actions(store)
            if has_news:
                self._publishing.wake()
            if self._watch:
                has_news |= self._watch.tidy(store)
            elif self.has_first_screen:
                self._readers().housekeeping.tidy(store)
        except (SlurmUnavailable, NotAnswering):  # The state is found by the cluster's name.
            return None
        if self.has_first_screen and (untold := [problem for problem in store.problems if problem not in self._told]):
            self._told.update(untold)
            self._publisher.say(untold[0])  # The header has room only for its start.
        if self._publisher.read_saved_actions(store, from_disk=False) or has_news or problems != store.problems:
            self._publishing.wake()
        return None

    def _simulate(self) -> float:
        assert self._tick
        self._tick()
        return 1
