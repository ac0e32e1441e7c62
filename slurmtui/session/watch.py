"""What a dashboard does about each new picture: it reads logs, asks for missing evidence, and announces news."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from math import inf

from slurmtui.model.job import Job
from slurmtui.rows.picture import Picture
from slurmtui.rows.row import Row
from slurmtui.rows.siblings import live_namesakes
from slurmtui.session.announcer import Announcer
from slurmtui.session.cause_reader import MOST_UNASKED
from slurmtui.session.publisher import Publisher
from slurmtui.session.readers import Readers
from slurmtui.session.run_reader import LOOKS_A_MINUTE, newest_completed, running_jobs
from slurmtui.session.schedule import Schedule
from slurmtui.settings.values import Settings
from slurmtui.store.store import Store
from slurmtui.system.errors import NotAnswering, SlurmUnavailable
from slurmtui.system.workers import Routine

_LOOKS_APART = 10  # So a row changes at most this often, and half as often while no key is pressed.
_FIRST_LOOK_AFTER = 1
_OFF_SCREEN_EVERY, _OFF_SCREEN_EVERY_RESTING = 55, 115
_SCRIPTS_A_MINUTE, _SCRIPTS_A_MINUTE_RESTING = 20, 2


class Watch:
    def __init__(
        self,
        publisher: Publisher,
        readers: Readers,
        schedule: Schedule,
        settings: Settings,
        store: Callable[[], Store],
        started: float,
        on_news: Callable[[], None],
    ) -> None:
        self._publisher, self._readers, self._schedule, self._cluster = publisher, readers, schedule, publisher.cluster
        self._settings, self._store, self._on_news = settings, store, on_news
        self._announcer = Announcer(settings, publisher, store, started, readers.runs)
        self._looking = Routine(self._look)
        self._catching_up = Routine(self._catch_up)
        self._has_caught_up = self._has_stopped = False
        self._looks = 0
        self._ends_asked_for: Sequence[Row] = ()
        self._completed: Sequence[Job] = ()
        self._on_screen: Sequence[Job] = ()
        self._looking.wake(_FIRST_LOOK_AFTER)

    def stop(self) -> None:
        self._has_stopped = True
        self._announcer.stop()
        self._looking.stop()
        self._catching_up.stop()

    def attend(self, jobs: Sequence[Job]) -> None:
        self._on_screen = jobs
        self._readers.causes.ask_for_screen(job for job in jobs if job.state != "COMPLETED" or _has_cause(job))
        self._readers.runs.ask_for_screen(jobs)

    def follow(self, picture: Picture) -> None:
        """Call it with each new picture. It touches no file."""
        self._readers.causes.ask(_first_flagged(picture))
        self._read_new_runs(picture)
        if not picture.snapshot.loading and self._readers.evidence.ask_accounting():
            self._schedule.note_wishes()
        self._announcer.follow(picture, self._readers.causes.is_working)

    def tidy(self, store: Store) -> bool:
        """Return whether it has read anything that the next picture needs."""
        has_news = self._readers.evidence.read_works(store)
        scripts = _SCRIPTS_A_MINUTE_RESTING if self._schedule.resting else _SCRIPTS_A_MINUTE
        self._readers.housekeeping.tidy(store, scripts)
        return has_news

    def _read_new_runs(self, picture: Picture) -> None:
        if picture.rows is not self._ends_asked_for:
            self._ends_asked_for = picture.rows
            self._completed = newest_completed(picture, self._cluster.now())
            self._readers.runs.ask(self._completed, every=inf)
        snapshot = picture.snapshot
        if snapshot.loading or snapshot.accounting.error:
            return
        if not self._has_caught_up and self._publisher.has_saved_actions:
            self._catching_up.wake()
        if not self._schedule.resting and self._readers.evidence.ask_submit_lines(live_namesakes(picture)):
            self._schedule.note_wishes()

    def _look(self) -> float:
        """Look at the running jobs that are due, and then show what all the looks found in one picture."""
        runs, resting = self._readers.runs, self._schedule.resting
        running = running_jobs(self._publisher.picture)
        runs.forget_all_but(running)
        self._looks += 1
        shows_progress = not resting and (not self._schedule.idle or self._looks % 2 == 0)
        if shows_progress:
            runs.ask(self._on_screen, every=_LOOKS_APART / 2, first=True)
        every = max(self._settings.poll, _OFF_SCREEN_EVERY_RESTING if resting else _OFF_SCREEN_EVERY)
        runs.ask(running, every, most=LOOKS_A_MINUTE * _LOOKS_APART // 60)
        runs.ask(self._completed, every=inf)  # Some are due for their second reading.
        runs.wait([*self._on_screen, *running])
        runs.settle_overruns(running)
        if running and shows_progress:
            self._publisher.show_progress()
            self._on_news()
        return _LOOKS_APART

    def _catch_up(self) -> None:
        def read(completed: Sequence[Job]) -> bool:
            self._readers.runs.ask(completed, every=inf)
            self._has_caught_up = not self._publisher.picture.snapshot.accounting.error
            return self._readers.runs.wait(completed) and not self._has_stopped

        with suppress(SlurmUnavailable, NotAnswering):
            self._readers.catch_up(self._store(), read)


def _has_cause(job: Job) -> bool:
    return job.died or job.step_exit.bad


def _first_flagged(picture: Picture) -> list[Job]:
    jobs: list[Job] = []
    for row in picture.rows:
        if not row.flagged or len(jobs) > MOST_UNASKED:
            break
        jobs += row.flagged
    return jobs[:MOST_UNASKED]
