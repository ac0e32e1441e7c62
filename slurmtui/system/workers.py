"""The one pool of threads. Login nodes limit them, and a call on a hung mount keeps its thread for good."""

import threading
import time
from bisect import insort
from collections import deque
from collections.abc import Callable
from operator import attrgetter
from typing import Generic, TypeVar

from slurmtui.system.errors import LinkDown, SlurmtuiError

MOST_THREADS = 16
_KEPT_FOR_POLLS = 4  # On top of those, so that no file system can stop the job list.
_IDLE_FOR = 20
_FOR_FAR_FILES = 48
_AFTER_A_DROP = 5
_SHORT_FOR = 120  # Seconds for which the pool stays small after the system has refused a thread or a process.

Result = TypeVar("Result")

screen_is_up = threading.Event()
_make_way_until = 0.0


def make_way_for_the_screen(seconds: float) -> None:
    """Have long work pause for so long from now. Python runs one thread at a time, and a key needs three."""
    global _make_way_until
    _make_way_until = time.monotonic() + seconds


def let_keys_through(seconds: float = 0) -> None:
    """Call it every millisecond or so in long work. Under a screen it pauses, for `seconds` at least."""
    if seconds and screen_is_up.is_set():
        time.sleep(seconds)
    while time.monotonic() < _make_way_until:
        time.sleep(0.002)


class Task:
    def __init__(self, work: Callable[[], object], due: float, urgent: bool) -> None:
        self.work, self.due, self.urgent = work, due, urgent


class Workers:
    """Threads start when there is work and end when there is none. Work that gets no thread waits for one."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._tasks: list[Task] = []  # By the time they are due.
        self._threads = self._idle = self._ordinary_at_work = 0
        self._room, self._short_until = 0, 0.0
        self.width = 1  # How many times the usual count of file calls may be under way.

    def submit(self, work: Callable[[], object], delay: float = 0, urgent: bool = False) -> Task:
        """Urgent work must never touch a file."""
        task = Task(work, time.monotonic() + delay, urgent)
        with self._changed:
            insort(self._tasks, task, key=attrgetter("due"))
            self._start_thread_if_needed()
            self._changed.notify()
        return task

    def cancel(self, task: Task) -> None:
        """It does nothing to work that has begun."""
        with self._changed:
            if task in self._tasks:
                self._tasks.remove(task)

    def wait_for(self, done: threading.Event, timeout: float = float("inf"), awaited: object = None) -> bool:
        """Like `done.wait`. While no thread is to be had, the caller does the pool's work itself.

        It does the `awaited` work even in a full pool, whose threads may all be waiting like this.
        """
        deadline = time.monotonic() + timeout
        while not done.wait(min(0.1, max(0, deadline - time.monotonic()))) and time.monotonic() < deadline:
            with self._changed:
                self._start_thread_if_needed()
                task = None if self._idle else self._take(self._takeable())
                if task is None and not self._has_room:
                    task = self._take(next((each for each in self._tasks if each.work == awaited), None))
            if task:
                self._do(task)
        return done.is_set()

    def widen(self) -> None:
        """Calls to a far host spend their time on the way, and the helper there makes only a few at once."""
        self.width = _FOR_FAR_FILES

    def make_room(self) -> None:
        """Give up some threads, since they count against the same limit as Slurm's commands."""
        with self._changed:
            self._room = max(1, min(self._threads, self._most) - 1)
            self._short_until = time.monotonic() + _SHORT_FOR
            self._changed.notify_all()

    @property
    def _most(self) -> int:
        return self._room if time.monotonic() < self._short_until else self.width * MOST_THREADS + _KEPT_FOR_POLLS

    def _start_thread_if_needed(self) -> None:
        if self._idle or not self._tasks or self._threads >= self._most:
            return
        try:
            threading.Thread(target=self._serve, name="worker", daemon=True).start()
        except (RuntimeError, MemoryError):
            self.make_room()
        else:
            self._threads += 1
            self._idle += 1

    @property
    def _has_room(self) -> bool:
        return self._ordinary_at_work < self.width * MOST_THREADS

    def _takeable(self) -> Task | None:
        has_room = self._has_room
        return next((task for task in self._tasks if has_room or task.urgent), None)

    def _take(self, task: Task | None) -> Task | None:
        if task is None or task.due > time.monotonic():
            return None
        self._tasks.remove(task)
        self._ordinary_at_work += not task.urgent
        return task

    def _do(self, task: Task) -> None:
        try:
            task.work()
        except LinkDown:  # Any call to a far host may meet it, and the header says so.
            pass
        finally:
            with self._changed:
                self._ordinary_at_work -= not task.urgent

    def _serve(self) -> None:
        while task := self._next():
            self._do(task)
            del task  # Or an idle thread would keep all that its last work refers to.
            with self._changed:
                self._idle += 1

    def _next(self) -> Task | None:
        give_up_at = time.monotonic() + _IDLE_FOR
        with self._changed:
            while self._threads <= self._most:
                if task := self._take(self._takeable()):
                    self._idle -= 1
                    self._start_thread_if_needed()
                    self._changed.notify()  # Another idle thread now watches for what is due next.
                    return task
                upcoming, now = self._takeable(), time.monotonic()
                if now >= give_up_at and (self._idle > 1 or not self._tasks):
                    break
                self._changed.wait(min(upcoming.due - now, _IDLE_FOR) if upcoming else _IDLE_FOR)
            self._idle -= 1
            self._threads -= 1
            self._changed.notify()
            return None


workers = Workers()


class Future(Generic[Result]):
    """Work that goes on while its caller does something else."""

    def __init__(self, work: Callable[[], Result]) -> None:
        self._work = work
        self._done = threading.Event()
        self._error: SlurmtuiError | None = None
        workers.submit(self._run)

    def _run(self) -> None:
        try:
            self._result = self._work()
        except SlurmtuiError as error:
            self._error = error
        self._done.set()

    def ends_within(self, seconds: float) -> bool:
        return workers.wait_for(self._done, seconds)

    def result(self) -> Result:
        """Wait for the work, and raise what it raised."""
        workers.wait_for(self._done, awaited=self._run)
        if self._error:
            raise self._error
        return self._result


class Routine:
    """A step that runs again and again, never beside itself. It returns the pause before its next run, or None."""

    def __init__(self, step: Callable[[], float | None], urgent: bool = False) -> None:
        self._step, self._urgent = step, urgent
        self._lock = threading.Lock()
        self._task: Task | None = None
        self._running = self._woken = self._stopped = False

    def wake(self, delay: float = 0) -> None:
        """Have it run within so many seconds, or as soon as its present run is over."""
        with self._lock:
            if self._running:
                self._woken = True
            elif not self._stopped and (self._task is None or self._task.due > time.monotonic() + delay):
                self._cancel()
                self._task = workers.submit(self._run, delay, self._urgent)

    def stop(self) -> None:
        with self._lock:
            self._stopped = True
            self._step = lambda: None  # Its owner refers to it too, and would stay in memory until a collection.
            self._cancel()

    def _cancel(self) -> None:
        if self._task:
            workers.cancel(self._task)
        self._task = None

    def _run(self) -> None:
        with self._lock:
            if self._running or self._stopped:
                return
            self._cancel()
            self._running, self._woken = True, False
        try:
            pause = self._step()
        except LinkDown:
            pause = _AFTER_A_DROP
        with self._lock:
            self._running, pause = False, 0 if self._woken else pause
        if pause is not None:
            self.wake(pause)


class InOrder:
    """Work that is done one piece after another, on one thread at most."""

    def __init__(self) -> None:
        self._waiting: deque[Callable[[], object]] = deque()
        self._routine = Routine(self._do_all)

    def submit(self, work: Callable[[], object]) -> None:
        self._waiting.append(work)
        self._routine.wake()

    def wait(self, seconds: float) -> None:
        done = threading.Event()
        self.submit(done.set)
        done.wait(seconds)

    def _do_all(self) -> None:
        while self._waiting:
            self._waiting.popleft()()
