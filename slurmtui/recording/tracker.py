"""Finding out which of the numbers that a launcher prints are the user's jobs, while it runs and after."""

import re
import threading
from contextlib import suppress

from slurmtui.logs.job_ids import job_ids_in
from slurmtui.model.job import Job
from slurmtui.recording.foreground import signals_held
from slurmtui.session.session import Session
from slurmtui.store.records import base_of, submit_of
from slurmtui.system.errors import CannotSave, NoAccounting, NotAnswering, SlurmUnavailable
from slurmtui.system.workers import Routine

_MOST_BARE, _MOST_SPELLED = 10_000, 100_000
_SHORTEST_PAUSE, _LONGEST_PAUSE = 2.0, 60.0
_CLOCK_SLACK = 5
_MAY_HOLD_AN_ID = re.compile(r"job|app|^[\s\x1b]*[\[0-9]", re.IGNORECASE)
_CLUSTER = re.compile(r"[0-9](?: on cluster |;)([\w.-]+)\s*$")


class Tracker:
    def __init__(self, session: Session, launch: int, started: int) -> None:
        self.unchecked = ""  # Why Slurm could not be asked about some ids.
        self.elsewhere: dict[int, str] = {}  # Jobs sent to other clusters.
        self.printed: dict[int, Job] = {}  # The jobs known from the output, and not from the stand-in.
        self._session = session
        self._launch = launch
        self._started = started
        self._spelled: dict[int, None] = {}
        self._bare: dict[int, None] = {}
        self._asked: set[int] = set()
        self._ended = threading.Event()
        self._turn = threading.Lock()
        self._watching = Routine(self._watch)
        self._pause = 0.0

    def read(self, line: str) -> None:
        if not _MAY_HOLD_AN_ID.search(line) or not (numbers := job_ids_in(line)):
            return
        spelled = bool(job_ids_in(line, bare=False))
        if (cluster := _CLUSTER.search(line)) and cluster[1] != self._session.cluster_name:
            if spelled:
                self.elsewhere |= dict.fromkeys(numbers, cluster[1])
            return
        seen, most = (self._spelled, _MOST_SPELLED) if spelled else (self._bare, _MOST_BARE)
        seen.update(dict.fromkeys(numbers))
        while len(seen) > most:
            del seen[next(iter(seen))]
        if not self._pause:
            self._pause = _SHORTEST_PAUSE
            with signals_held():
                self._watching.wake(self._pause)

    def finish(self) -> list[int]:
        """The ids of the launch's jobs, in the order of their submission."""
        self._ended.set()
        self._watching.stop()
        with self._turn:
            try:
                self._ask_controller()
                if rest := self._open():
                    with suppress(NoAccounting):
                        self._take(self._session.cluster.look_up(rest), rest)
            except SlurmUnavailable as error:
                # Only Slurm's word rules an id out. A bare number is too often something else.
                if unsure := self._open() & self._spelled.keys():
                    self.unchecked = str(error)
                    self._link({f"{number}@{int(self._session.cluster.now())}" for number in unsure})
        submits = {base_of(key): submit_of(key) for key in self._linked()}
        submits |= {base: job.submit for base, job in self.printed.items()}
        return sorted(submits, key=lambda base: (submits[base], base))

    def _watch(self) -> float:
        """Link jobs to the logs while the launcher runs. One that prints many other numbers is asked about less."""
        with self._turn, suppress(SlurmUnavailable, NotAnswering):
            before = len(self.printed), len(self._asked)
            self._ask_controller()
            if len(self.printed) > before[0]:
                self._pause = _SHORTEST_PAUSE
            elif len(self._asked) > before[1]:
                self._pause = min(2 * self._pause, _LONGEST_PAUSE)
        return self._pause

    def _linked(self) -> list[str]:
        actions = self._session.store.actions
        actions.refresh()
        return [key for key, launch in actions.items("launched").items() if launch == self._launch]

    def _open(self) -> set[int]:
        numbers = {*self._spelled.copy(), *self._bare.copy()} - self.printed.keys()
        return numbers - set(map(base_of, self._linked()))

    def _ask_controller(self) -> None:
        # A number may be printed before it is an id, as a counter is, so the last round asks about all again.
        if numbers := self._open() - (set() if self._ended.is_set() else self._asked):
            self._asked |= numbers
            self._take(self._session.cluster.queue(min(numbers) if len(numbers) == 1 else None), numbers)

    def _take(self, jobs: list[Job], numbers: set[int]) -> None:
        found: dict[int, Job] = {}
        for job in sorted(jobs, key=lambda job: job.submit):
            # Any program may print a number, so a bare one counts only if its job is as new as the launch.
            new = job.submit >= self._started - _CLOCK_SLACK
            if any(each in numbers and (new or each in self._spelled) for each in (job.base, job.raw_id)):
                found[job.base] = found[job.base] if job.base in found and job.restarts else job
        self.printed |= found
        self._session.store.remember(job for job in jobs if job.base in found)
        keys = {f"{base}@{job.submit}" for base, job in found.items()}
        # An older job that is only mentioned keeps the logs of the launch that made it.
        self._link(keys - self._session.store.actions.items("launched").keys())

    def _link(self, keys: set[str]) -> None:
        with suppress(CannotSave):  # It is among the store's problems, and holds for this process.
            self._session.store.actions.put("launched", dict.fromkeys(keys, self._launch))
