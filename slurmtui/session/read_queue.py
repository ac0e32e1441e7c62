"""Reading jobs' logs in the background, the most wanted first, on file systems that may hang."""

import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Sequence

from slurmtui.model.job import Attempt, Job
from slurmtui.system.errors import NotAnswering, SlurmUnavailable
from slurmtui.system.workers import let_keys_through, workers

STALL = 3.0
_STALL_WHEN_FAR = 15.0  # A job's logs can take a dozen round trips to find.
_MOST_STALLED = 7
_LONGEST_TURN = 0.05
_LEFT_ALONE_FOR = 20  # After a file system did not answer.


class ReadQueue:
    """`on_news` is called after each read. The readers mostly wait for the file server."""

    def __init__(self, read: Callable[[Job], None], on_news: Callable[[], None], readers: int) -> None:
        self._read_one, self._on_news, self._most_readers = read, on_news, readers
        self._most_when_warm = readers * workers.width
        self._waiting: OrderedDict[Attempt, Job] = OrderedDict()
        self._only_for_screen: set[Attempt] = set()  # Nothing else has asked for these.
        self._reading: dict[Attempt, float] = {}  # When each read began.
        self._unanswered: dict[Attempt, float] = {}
        self._readers = 0
        self._lock = threading.Lock()
        self._ran_dry = threading.Event()

    @property
    def is_working(self) -> bool:
        """Busy, and not merely stuck on a hung mount."""
        with self._lock:
            stalled = self._stalled()
            return len(self._reading) > stalled or bool(self._waiting and stalled < self._most_readers + _MOST_STALLED)

    def add(self, jobs: Sequence[Job], first: bool = False) -> None:
        with self._lock:
            self._only_for_screen.difference_update(job.attempt for job in jobs)
            self._put(jobs, first)

    def add_for_screen(self, jobs: Sequence[Job]) -> None:
        """They go first, in place of the last screen's. A held key passes thousands that nobody will look at."""
        with self._lock:
            for attempt in self._only_for_screen:
                self._waiting.pop(attempt, None)
            self._only_for_screen = {job.attempt for job in jobs if job.attempt not in self._waiting}
            self._put(jobs, first=True)

    def wait(self, jobs: Sequence[Job]) -> bool:
        """Block until these have been read. Return False if a file system did not answer for some."""
        attempts = {job.attempt for job in jobs}
        while self.is_working and self._has_any(attempts):
            workers.wait_for(self._ran_dry, 0.05)
            with self._lock:
                self._ran_dry.clear()
                self._add_readers()
        return not self._has_any(attempts) and attempts.isdisjoint(self._unanswered)

    def _put(self, jobs: Sequence[Job], first: bool) -> None:
        now = time.monotonic()
        self._unanswered = {attempt: at for attempt, at in self._unanswered.items() if now - at < _LEFT_ALONE_FOR}
        for job in reversed(jobs) if first else jobs:
            if job.attempt in self._reading or job.attempt in self._unanswered:
                continue
            self._waiting[job.attempt] = job
            if first:
                self._waiting.move_to_end(job.attempt, last=False)
        self._add_readers()

    def _has_any(self, attempts: set[Attempt]) -> bool:
        with self._lock:
            return not (attempts.isdisjoint(self._waiting) and attempts.isdisjoint(self._reading))

    def _stalled(self) -> int:
        stall = STALL if workers.width == 1 else _STALL_WHEN_FAR
        return sum(time.monotonic() - began > stall for began in self._reading.values())

    def _add_readers(self) -> None:
        """A read on a hung mount never returns, so another reader takes its place."""
        most = self._most_readers + min(self._stalled(), _MOST_STALLED)
        while self._readers < min(most, len(self._waiting) + len(self._reading)):
            self._readers += 1
            workers.submit(self._read_some)

    def _read_some(self) -> None:
        """A turn is short, so that other work is not held up when threads are few."""
        until = time.monotonic() + _LONGEST_TURN
        while time.monotonic() < until:
            with self._lock:
                if not self._waiting:
                    self._readers -= 1
                    return
                attempt, job = self._waiting.popitem(last=False)
                self._reading[attempt] = time.monotonic()
            self._read(job)
        workers.submit(self._read_some)

    def _read(self, job: Job) -> None:
        began, cpu_before, answered, has_news = time.monotonic(), time.thread_time(), True, False
        try:
            self._read_one(job)
            has_news = True
        except SlurmUnavailable:  # Something that it needs is not known yet. It is asked for again.
            pass
        except NotAnswering:
            answered = False
        with self._lock:
            self._reading.pop(job.attempt, None)
            if has_news and self._most_readers < self._most_when_warm:
                # Only now, or hundreds would all fetch the script and the listings that they share.
                self._most_readers = self._most_when_warm
                self._add_readers()
            if not answered:
                self._unanswered[job.attempt] = time.monotonic()
            if not (self._waiting or self._reading):
                self._ran_dry.set()
        if has_news:
            self._on_news()
        # On a fast disk the readers would never wait, and keys would. Together they get half a core.
        turn = min(_LONGEST_TURN, 2 * self._most_readers * (time.thread_time() - cpu_before))
        let_keys_through(max(0, began + turn - time.monotonic()))
