"""Which jobs' runs are read, and how often. These are shared file systems, so all that nobody named has a budget."""

import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from itertools import islice, takewhile
from math import inf
from operator import attrgetter
from typing import TYPE_CHECKING, NamedTuple

from slurmtui.logs.files import Unreadable
from slurmtui.model.job import Attempt, Job
from slurmtui.rows.picture import Picture
from slurmtui.rows.row import ENDED, before_ended
from slurmtui.rows.run import NOT_READ, Run, ran_a_script
from slurmtui.session.cause_reader import SETTLES_IN
from slurmtui.session.publisher import Publisher
from slurmtui.session.read_queue import ReadQueue

if TYPE_CHECKING:
    from slurmtui.session.run_logs import RunLogs

MOST_COMPLETED = 500  # The newest. Others are read when they come on screen, or are named.
COMPLETED_SINCE = 4 * 86400  # From Friday morning to Monday night.
LOOKS_A_MINUTE = 300  # At running jobs that are not on screen.
_READERS = 4
_MOST_GLANCES, _GLANCES_APART = 7, 0.5


class _LastRead(NamedTuple):
    at: float
    state: str
    known: int  # As `RunLogs.known_of`.
    again_at: float  # For an ended job, on the cluster's clock.


class RunReader:
    def __init__(
        self,
        publisher: Publisher,
        logs: Callable[[], "RunLogs"],
        clock: Callable[[], float],
        on_news: Callable[[], None],
    ) -> None:
        self._publisher, self._logs, self._clock, self._on_news = publisher, logs, clock, on_news
        self._queue = ReadQueue(self._read, lambda: None, _READERS)
        self._last: dict[Attempt, _LastRead] = {}

    @property
    def is_working(self) -> bool:
        return self._queue.is_working

    def ask(self, jobs: Iterable[Job], every: float, first: bool = False, most: int | None = None) -> None:
        """A running job is due once in `every` seconds, the longest unread first. Any other is read once."""
        due = [job for job in jobs if self._is_due(job, every)]
        if most is not None:
            due = sorted(due, key=lambda job: last.at if (last := self._last.get(job.attempt)) else -inf)[:most]
        self._queue.add(due, first)

    def ask_for_screen(self, jobs: Iterable[Job]) -> None:
        self._queue.add_for_screen([job for job in jobs if self._is_due(job, inf)])

    def wait(self, jobs: Sequence[Job]) -> bool:
        return self._queue.wait(jobs)

    def settle_overruns(self, jobs: Sequence[Job]) -> None:
        """Watch those that may overrun until that is known, which takes a few seconds at most."""
        for _ in range(_MOST_GLANCES):
            jobs = [job for job in jobs if self._publisher.runs.get(job.attempt, NOT_READ).may_overrun]
            if not jobs:
                return
            time.sleep(_GLANCES_APART)
            self.ask(jobs, every=0, first=True)
            self.wait(jobs)

    def forget_all_but(self, running: Sequence[Job]) -> None:
        """Drop what is kept for jobs that have left the picture, or have stopped running without being read since."""
        live = {job.attempt for job in running}
        for attempt, last in list(self._last.items()):
            if attempt not in self._publisher.runs or (last.state == "RUNNING" and attempt not in live):
                self._last.pop(attempt, None)
                self._logs().forget(attempt)

    def _is_due(self, job: Job, every: float) -> bool:
        if not ran_a_script(job):
            return False
        last = self._last.get(job.attempt)
        if last is None or last.state != job.state or last.known < self._logs().known_of(job):
            return True
        if job.state == "RUNNING":
            return time.monotonic() - last.at >= every
        return last.again_at < self._clock()

    def _read(self, job: Job) -> None:
        publisher, logs, death = self._publisher, self._logs(), None
        before = publisher.runs.get(job.attempt)
        if before and before.is_final and not job.ended:
            return  # It was asked for with an older record.
        run, known = before or Run(), logs.known_of(job)
        with suppress(Unreadable):  # It then stays as it was, and the Log pane gives the reason.
            if job.ended:
                run, death = logs.of_ended(job)
            else:
                run = logs.of_running(job) if job.state == "RUNNING" else logs.given(job)
        settled_at = (job.end or 0) + SETTLES_IN
        again_at = settled_at if job.ended and settled_at > self._clock() else inf
        is_news = bool(death) or before is None or _is_news(before, run)
        publisher.note_run(job, run, death, is_news)
        self._last[job.attempt] = _LastRead(time.monotonic(), job.state, known, again_at)
        if is_news:
            self._on_news()


def _is_news(before: Run, run: Run) -> bool:
    shown_at_once = attrgetter("is_final", "given", "warning_names", "last_error")
    return bool(shown_at_once(before) != shown_at_once(run))


def running_jobs(picture: Picture) -> list[Job]:
    return [job for row in before_ended(picture.rows) for job in row.jobs if job.state == "RUNNING"]


def newest_completed(picture: Picture, now: float) -> list[Job]:
    """Those that are read for a hidden death without anyone asking."""
    ended = (row for row in picture.rows if row.section == ENDED)
    rows = [*before_ended(picture.rows), *islice(ended, 2 * MOST_COMPLETED)]
    if len(rows) < 2 * MOST_COMPLETED and not picture.flags_since:
        rows += picture.older
    completed = [job for row in rows for job in row.jobs if job.state == "COMPLETED"]
    completed.sort(key=lambda job: job.end or now, reverse=True)
    recent = takewhile(lambda job: (job.end or now) > now - COMPLETED_SINCE, completed)
    return list(islice(filter(ran_a_script, recent), MOST_COMPLETED))
