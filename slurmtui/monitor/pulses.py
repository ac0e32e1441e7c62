"""Signs of trouble in jobs that still run: a log gone silent, or ending in an error."""

import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import NamedTuple

from slurmtui.causes.finding import Finding
from slurmtui.errors import SlurmtuiError
from slurmtui.model import Attempt, Job
from slurmtui.text import minutes
from slurmtui.watch.survey import Survey

SILENT_AFTER = 1800
_GREW_FOR = 120  # A log that only printed a banner is not one that used to grow.
_FATAL_AFTER = 30  # A job that has just printed its error is merely on its way out.
_MOST_LOGS = 64
_MOST_STALLED = 4


class Vitals(NamedTuple):
    last_line: str = ""
    written: float = 0
    fatal: Finding | None = None

    def warning(self, job: Job, now: float) -> str:
        quiet = now - self.written
        if self.fatal and quiet > _FATAL_AFTER:
            return f"log says {self.fatal.summary}"
        grew = self.written > (job.start or now) + _GREW_FOR
        return f"silent {minutes(quiet)}" if grew and quiet > SILENT_AFTER else ""


class Pulses:
    """Looks only at the running jobs that are on screen."""

    def __init__(self, survey: Survey, publish: Callable[[], None]) -> None:
        self._survey = survey
        self._publish = publish
        self._taken: dict[Attempt, float] = {}
        self._turns = threading.Semaphore(_MOST_STALLED)
        self.vitals: dict[Attempt, Vitals] = {}

    def take(self, jobs: Iterable[Job], every: float) -> None:
        now = time.monotonic()
        running = [job for job in jobs if job.state == "RUNNING" and not job.interactive][:_MOST_LOGS]
        self._taken = {attempt: at for attempt, at in self._taken.items() if now - at < every}
        due = [job for job in running if job.attempt not in self._taken]
        if due and self._turns.acquire(blocking=False):
            self._taken |= {job.attempt: now for job in due}
            threading.Thread(target=self._read, args=(due,), name="pulses", daemon=True).start()

    def _read(self, jobs: list[Job]) -> None:
        vitals = {}
        try:
            for job in jobs:
                vitals[job.attempt] = Vitals()
                with suppress(SlurmtuiError):  # An unreadable log says nothing; the Log pane gives the reason.
                    vitals[job.attempt] = self._vitals(job)
        finally:
            self._turns.release()
        kept = {attempt: each for attempt, each in self.vitals.items() if attempt in self._taken}
        if kept | vitals != self.vitals:
            self.vitals = kept | vitals
            self._publish()

    def _vitals(self, job: Job) -> Vitals:
        found = self._survey.logs(job)
        if found.main is None:
            return Vitals()
        # Progress bars go to stderr, so a job is silent only when all its files are.
        paths = list(dict.fromkeys([found.main.path, *found.telling[:3]]))
        pulses = [self._survey.context.diagnoser.pulse(path) for path in paths]
        latest = max(pulses, key=lambda pulse: (bool(pulse.last_line), pulse.written))
        return Vitals(latest.last_line, latest.written, latest.fatal)
