"""Keeping a session's picture current. Each step is a routine of its own, since any one source may hang."""

import time
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from math import inf
from typing import NamedTuple

from slurmtui.model.job import Job
from slurmtui.rows.picture import Picture
from slurmtui.rows.row import Row
from slurmtui.rows.siblings import live_namesakes
from slurmtui.session.announcer import Announcer
from slurmtui.session.cause_reader import MOST_UNASKED, CauseReader
from slurmtui.session.evidence import Evidence
from slurmtui.session.housekeeping import Housekeeping
from slurmtui.session.poller import Poller
from slurmtui.session.publisher import Publisher
from slurmtui.session.run_reader import LOOKS_A_MINUTE, RunReader, newest_completed, running_jobs
from slurmtui.session.saved_flags import save_ends_read
from slurmtui.session.schedule import Schedule
from slurmtui.settings.values import Settings
from slurmtui.store.store import Store
from slurmtui.system.errors import CannotSave, NotAnswering, SlurmUnavailable
from slurmtui.system.workers import Routine, workers

_WAIT_FOR_SAVED_ACTIONS = 0.3  # Dismissed flags should not flash up, but a slow home must not hide the queue.
_FIRST_SCREEN_WITHIN = 1.0
_LOOKS_APART = 10  # So a row changes at most this often, and half as often while no key is pressed.
_FIRST_LOOK_AFTER = 1
_OFF_SCREEN_EVERY, _OFF_SCREEN_EVERY_RESTING = 55, 115
_SCRIPTS_A_MINUTE, _SCRIPTS_A_MINUTE_RESTING = 20, 2


class Parts(NamedTuple):
    poller: Poller
    publisher: Publisher
    evidence: Evidence
    causes: CauseReader
    runs: RunReader
    housekeeping: Housekeeping


class Background:
    """A session with a history watches all the user's jobs. One without only follows those that it is asked about."""

    def __init__(
        self,
        parts: Parts,
        settings: Settings,
        store: Callable[[], Store],
        tick: Callable[[], None] | None,
        pace: Callable[[], float] | None,
        nodes: bool,
    ) -> None:
        self._poller, self._publisher, self._evidence, self._causes, self._runs, self._housekeeping = parts
        self._settings, self._store, self._tick = settings, store, tick
        self._watches_all = self._poller.snapshot.history_wanted > 0
        self.schedule = Schedule(self._poller, settings.poll, pace, nodes)
        if tick:  # The demo sends no alerts.
            settings = settings._replace(on_end=(), notify=())
        elif not self._poller.cluster.own:
            settings = settings._replace(notify=())
        self._announcer = Announcer(settings, self._publisher, store, self._poller.cluster.now(), self._runs)
        self._publishing = Routine(self._publish, urgent=True)
        self._tidying = Routine(self._tidy)
        self._simulating = Routine(self._simulate)
        self._looking = Routine(self._look)
        self._catching_up = Routine(self._catch_up)
        self._has_caught_up = self._has_stopped = False
        self._looks = 0
        self._ends_asked_for: Sequence[Row] = ()
        self._followed = Picture()  # Others publish too, so it may be older than the last one.
        self._completed: Sequence[Job] = ()
        self._on_screen: Sequence[Job] = ()
        self._told: set[str] = set()
        self._started = time.monotonic()
        self._publish_from = 0.0
        self.has_first_screen = False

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
        self._announcer.stop()
        self._has_stopped = True
        self.schedule.stop()
        for routine in (self._publishing, self._tidying, self._simulating, self._looking, self._catching_up):
            routine.stop()

    @property
    def is_reading_causes(self) -> bool:
        return self._causes.is_working or self._runs.is_working

    def note_news(self) -> None:
        self._publishing.wake()

    def attend(self, jobs: Sequence[Job]) -> None:
        """Say which jobs are on screen. Their logs are read first."""
        self._after_first_screen()
        self._on_screen = jobs
        self._causes.ask((job for job in jobs if job.state != "COMPLETED" or _has_cause(job)), first=True)
        self._runs.ask(jobs, every=inf, first=True)

    def poll_now(self) -> None:
        """The user has asked for it, or has changed jobs or saved state."""
        self._tidying.wake()
        self.schedule.refresh()

    def widen(self, history: float) -> None:
        self._poller.widen(history)
        self.schedule.refresh()

    def look_up_again(self, numbers: Collection[int]) -> None:
        if self._poller.want(numbers, again=True):
            self.schedule.note_wishes()

    def _after_first_screen(self) -> None:
        """Until then no log is read, and the whole history is not asked for."""
        if not self.has_first_screen:
            self.has_first_screen = True
            self.schedule.allow_history()
            self._publishing.wake()
            self._tidying.wake()
            if self._watches_all:
                self._looking.wake(_FIRST_LOOK_AFTER)

    def _look(self) -> float:
        """Look at the running jobs that are due, and then show what all the looks found in one picture."""
        picture, resting = self._publisher.picture, self.schedule.resting
        running = running_jobs(picture)
        self._runs.forget_all_but(running)
        self._looks += 1
        shows_progress = not resting and (not self.schedule.idle or self._looks % 2 == 0)
        if shows_progress:
            self._runs.ask(self._on_screen, every=_LOOKS_APART / 2, first=True)
        every = max(self._settings.poll, _OFF_SCREEN_EVERY_RESTING if resting else _OFF_SCREEN_EVERY)
        self._runs.ask(running, every, most=LOOKS_A_MINUTE * _LOOKS_APART // 60)
        self._runs.ask(self._completed, every=inf)  # Some are due for their second reading.
        self._runs.wait([*self._on_screen, *running])
        if running and shows_progress:
            self._publisher.show_progress()
            self._publishing.wake()
        return _LOOKS_APART

    def _catch_up(self) -> None:
        """Read the completed jobs that ended since the last visit, and note how far that has got."""
        with suppress(SlurmUnavailable, NotAnswering, CannotSave):
            self._evidence.read_weekend()
            picture = self._publisher.publish()
            completed = newest_completed(picture, self._poller.cluster.now())
            self._runs.ask(completed, every=inf)
            self._has_caught_up = True
            if (
                self._runs.wait(completed)
                and not self._has_stopped
                and self._evidence.catches_up
                and self._poller.cluster.own
            ):
                self._publisher.publish()
                self._housekeeping.save_causes(self._store())
                save_ends_read(self._store(), picture)

    def _read_new_runs(self, picture: Picture) -> None:
        if picture.rows is not self._ends_asked_for:
            self._ends_asked_for = picture.rows
            self._completed = newest_completed(picture, self._poller.cluster.now())
            self._runs.ask(self._completed, every=inf)
        snapshot = picture.snapshot
        if snapshot.loading or snapshot.accounting.error:
            return
        if not self._has_caught_up and self._publisher.has_saved_actions:
            self._catching_up.wake()
        if not self.schedule.resting and self._evidence.ask_submit_lines(live_namesakes(picture)):
            self.schedule.note_wishes()

    def _publish(self) -> float | None:
        started = time.monotonic()
        not_before = self._publish_from
        if not self._publisher.has_saved_actions:
            not_before = self._started + _WAIT_FOR_SAVED_ACTIONS
        if started < not_before:
            return not_before - started
        before, picture = self._followed, self._publisher.publish()
        self._followed = picture
        if self._watches_all:
            self._follow_up(picture)
        if picture.snapshot is not before.snapshot or picture.rows is not before.rows:
            self._tidying.wake(1 if self._causes.is_working and not picture.wanted_works else 0)
        if not (self._causes.is_working or self._runs.is_working):
            return None
        # Causes come in by the hundred. Most of the time is left to reading them and to the screen.
        self._publish_from = time.monotonic() + min(0.5, 0.02 + 3 * (time.monotonic() - started))
        return 1  # To replace any reader that has stalled.

    def _follow_up(self, picture: Picture) -> None:
        if self.has_first_screen:
            self._causes.ask(_first_flagged(picture))
            self._read_new_runs(picture)
            if not picture.snapshot.loading and self._evidence.ask_accounting():
                self.schedule.note_wishes()
        self._announcer.follow(picture, self._causes.is_working)

    def _tidy(self) -> float | None:
        try:
            store = self._store()
            problems = store.problems
            has_news = self._publisher.read_saved_actions(store)
            if has_news:
                self._publishing.wake()
            if self.has_first_screen and self._watches_all:
                has_news |= self._evidence.read_works(store)
                self._housekeeping.tidy(
                    store, _SCRIPTS_A_MINUTE_RESTING if self.schedule.resting else _SCRIPTS_A_MINUTE
                )
            elif self.has_first_screen:
                self._housekeeping.tidy(store)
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


def _has_cause(job: Job) -> bool:
    return job.died or job.step_exit.bad


def _first_flagged(picture: Picture) -> list[Job]:
    jobs: list[Job] = []
    for row in picture.rows:
        if not row.flagged or len(jobs) > MOST_UNASKED:
            break
        jobs += row.flagged
    return jobs[:MOST_UNASKED]
