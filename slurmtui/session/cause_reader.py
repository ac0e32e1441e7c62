"""Which ended jobs' logs are due to be read for their causes."""

import threading
from collections.abc import Callable, Iterable, Mapping, Sequence

from slurmtui.causes.finding import Finding
from slurmtui.model.job import Attempt, Job
from slurmtui.session.read_queue import ReadQueue

MOST_UNASKED = 5000  # More are read only when they come on screen: these are shared file systems.
SETTLES_IN = 90  # NFS can hide a job's last lines for a minute.
_READERS = 6


class CauseReader:
    """`diagnose` puts a job's cause into `findings`."""

    def __init__(
        self,
        findings: Mapping[Attempt, Finding],
        diagnose: Callable[[Job], None],
        clock: Callable[[], float],
        on_news: Callable[[], None],
    ) -> None:
        self._findings, self._diagnose, self._clock = findings, diagnose, clock
        self._queue = ReadQueue(self._read, on_news, _READERS)
        self._again: dict[Attempt, Job] = {}  # Their logs may still be on their way.
        self._read_early: set[Attempt] = set()  # Before accounting gave the --wrap command, which may name logs.
        self._lock = threading.Lock()

    @property
    def is_working(self) -> bool:
        return self._queue.is_working

    def ask(self, jobs: Iterable[Job], first: bool = False) -> None:
        self._ask_for_settled()
        self._queue.add(self._due(jobs), first)

    def ask_for_screen(self, jobs: Iterable[Job]) -> None:
        self._ask_for_settled()
        self._queue.add_for_screen(self._due(jobs))

    def wait(self, jobs: Sequence[Job]) -> bool:
        """Block until these have been read. Return False if a file system did not answer for some."""
        return self._queue.wait(jobs)

    def _ask_for_settled(self) -> None:
        now = self._clock()
        with self._lock:
            settled = [job for job in self._again.values() if (job.end or 0) + SETTLES_IN < now]
            for job in settled:
                del self._again[job.attempt]
        self._queue.add(settled)

    def _due(self, jobs: Iterable[Job]) -> list[Job]:
        with self._lock:
            self._read_early = {attempt for attempt in self._read_early if attempt in self._findings}
            return list(filter(self._is_due, jobs))[:MOST_UNASKED]

    def _is_due(self, job: Job) -> bool:
        if not job.ended:
            return False
        return job.attempt not in self._findings or bool(job.submit_line and job.attempt in self._read_early)

    def _read(self, job: Job) -> None:
        with self._lock:
            self._read_early.discard(job.attempt)
            self._again.pop(job.attempt, None)
        self._diagnose(job)
        finding = self._findings.get(job.attempt)
        with self._lock:
            if job.queued and not (job.queued.command or job.submit_line):
                self._read_early.add(job.attempt)
            if finding and finding.cause == "none" and (job.end or 0) + SETTLES_IN > self._clock():
                self._again[job.attempt] = job
