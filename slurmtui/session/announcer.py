"""What a dashboard does with news: ring, run `on_end`, and send messages. The last two happen once among all."""

import os
import subprocess
import sys
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from math import inf
from typing import TYPE_CHECKING

from slurmtui.model.dependency import parse_dependency
from slurmtui.model.job import FINAL, Job
from slurmtui.rows.guards import lost_job
from slurmtui.rows.picture import Picture
from slurmtui.rows.row import Row
from slurmtui.session.alerts import Alerts, ending_of
from slurmtui.session.publisher import Publisher
from slurmtui.session.run_reader import RunReader
from slurmtui.settings.values import Settings
from slurmtui.store.guards import is_guard_job
from slurmtui.store.healers import being_healed
from slurmtui.store.once import Once
from slurmtui.store.records import Attempts
from slurmtui.store.store import Store
from slurmtui.system.errors import NotAnswering, SlurmUnavailable
from slurmtui.system.workers import Routine

if TYPE_CHECKING:
    from slurmtui.notify.news import News
    from slurmtui.notify.teller import Teller

_MOST_HOOKS = 8
_GUARD_TELLS_WITHIN = 5  # Leaves time to send within 10 s.
_FILES_ARE_READ_WITHIN = 3
_SEND_AGAIN_AFTER = 120


class Announcer:
    def __init__(
        self,
        settings: Settings,
        publisher: Publisher,
        store: Callable[[], Store],
        started: float,
        runs: RunReader,
    ) -> None:
        self._publisher = publisher
        self._alerts = Alerts(started)
        self._hook = EndHook(settings.on_end, publisher, store)
        self._messages = Messages(settings.notify, publisher, store, runs)

    def follow(self, picture: Picture, causes_pending: bool) -> None:
        """Call it with each new picture. It touches no file."""
        failures, ended = self._alerts.news(picture, causes_pending)
        warned = self._alerts.new_warnings(picture)
        if failures or warned:
            for subscriber in self._publisher.subscribers:
                subscriber.on_failures([*failures, *warned])
        self._messages.add(failures, warned, picture)
        self._hook.add(ended, causes_pending)

    def stop(self) -> None:
        self._hook.routine.stop()
        self._messages.routine.stop()


class Messages:
    """Tells of failures and warnings, unless a guard or a `wait --heal` is about to and can say what was done."""

    def __init__(self, urls: Sequence[str], publisher: Publisher, store: Callable[[], Store], runs: RunReader) -> None:
        self._urls, self._publisher, self._store, self._runs = urls, publisher, store, runs
        self.routine = Routine(self._tell)
        self._teller: Teller | None = None
        self._failed: deque[tuple[float, Job]] = deque()  # Each with the time at which it was seen.
        self._warned: deque[Job] = deque()
        self._stranded: list[News] = []
        self._sent_at = -inf

    def add(self, failures: Sequence[Job], warned: Sequence[Job], picture: Picture) -> None:
        if not self._urls:
            return
        self._failed.extend((time.monotonic(), job) for job in failures)
        self._warned.extend(warned)
        self._runs.ask(failures, every=inf, first=True)  # For their parameters.
        before, self._stranded = self._stranded, _guarded_and_stranded(picture)
        has_news = failures or warned or self._stranded != before
        self.routine.wake(0 if has_news or not self._teller else _SEND_AGAIN_AFTER)

    def _tell(self) -> float:
        from slurmtui.notify import news
        from slurmtui.notify.sender import NO_APPRISE, has_apprise
        from slurmtui.notify.teller import Teller

        with suppress(SlurmUnavailable, NotAnswering):
            if self._teller is None:
                self._teller = Teller(self._store(), self._urls)
                if not has_apprise():
                    self._publisher.say(NO_APPRISE)
            picture = self._publisher.picture
            failures = self._take_failures(picture)
            warned = [self._warned.popleft() for _ in range(len(self._warned))]
            posted = self._teller.post([*failures, *self._stranded, *news.warnings(warned, picture)], picture)
            # A guard may have posted the failure from a node that has no internet.
            if posted or failures or time.monotonic() - self._sent_at >= _SEND_AGAIN_AFTER:
                self._sent_at = time.monotonic()
                self._teller.send()
        if not self._failed:
            return _SEND_AGAIN_AFTER
        is_recent = any(time.monotonic() - seen <= _GUARD_TELLS_WITHIN for seen, _ in self._failed.copy())
        return 0.5 if is_recent else 5

    def _take_failures(self, picture: Picture) -> "list[News]":
        from slurmtui.notify import news

        healed = being_healed(self._store().folder) if self._failed else set()
        ours: list[Job] = []
        for _ in range(len(self._failed)):
            seen, job = self._failed.popleft()
            needed = _failures_it_needs(job, picture)
            if needed and all(map(picture.saved.rerun_of, needed)):
                continue  # It has been pointed at their reruns.
            may_be_freed = any(each.base in healed or _is_guarded(each, picture) for each in needed)
            if may_be_freed or job.base in healed or _is_too_soon(job, picture, time.monotonic() - seen):
                self._failed.append((seen, job))
            elif not is_guard_job(job) or picture.row_of(job).flagged:
                ours += _with_those_alike(job, picture)
        return [_with_what_next(each, picture) for each in news.failures(ours, picture)]


def _guarded_and_stranded(picture: Picture) -> "list[News]":
    from slurmtui.notify import news

    rows = filter(None, (picture.by_key.get(str(base)) for base in picture.saved.guards.by_base))
    return news.stranded((job for row in rows for job in row.jobs), picture)


def _failures_it_needs(job: Job, picture: Picture) -> list[Job]:
    """The failed attempts that keep a pending job from starting, or did when it was read."""
    if not job.pending:
        return []
    bases = {term.base for term in parse_dependency(job.dependency).terms if term.status == "failed"}
    failed: list[Job] = []
    for row in filter(None, (picture.by_key.get(str(base)) for base in bases)):
        failed += row.troubled or [each for each in row.earlier if picture.saved.rerun_of(each)]
    return failed


def _with_those_alike(job: Job, picture: Picture) -> list[Job]:
    """The bell rings for only the first of an array's like failures."""
    likeness = picture.finding(job).likeness
    others = (each for each in picture.row_of(job).flagged if each.id != job.id and each.pending == job.pending)
    return [job, *(each for each in others if picture.finding(each).likeness == likeness)]


def _is_guarded(job: Job, picture: Picture) -> bool:
    guard = picture.saved.guards.by_base.get(job.base)
    return guard is not None and not lost_job(guard, picture.by_key, picture.snapshot)


def _is_too_soon(job: Job, picture: Picture, waited: float) -> bool:
    lacks_parameters = job.ended and not picture.is_read(job)
    # A guard that was turned off elsewhere looks lost until its record has been read.
    if (lacks_parameters or is_guard_job(job)) and waited < _FILES_ARE_READ_WITHIN:
        return True
    guard_may_wake = _is_guarded(job, picture) and (job.pending or picture.row_of(job).state in FINAL)
    return guard_may_wake and waited < _GUARD_TELLS_WITHIN


def _with_what_next(news: "News", picture: Picture) -> "News":
    """Say what was done, or what the guard will do. If it then cannot, its message at the job's end says why."""
    from slurmtui.rows.healings import ancestors, failure_of
    from slurmtui.rows.remedies import Stop, Terms, remedy_for

    job, saved = news.jobs[0], picture.saved
    if saved.rerun_of(job):
        healings = (each for each in saved.guards.healings.get(job.base, ()) if job in Attempts(each.of))
        return news.after_rerun(next((each.words for each in healings), "already"))
    if job.pending or not _is_guarded(job, picture):
        return news._replace(done=f"Nothing was done. {news.advice}".strip())
    guard = saved.guards.by_base[job.base]
    terms, is_pinned = Terms(guard.retry, guard.resume), not set(guard.pinned).isdisjoint(ancestors(job, saved))
    # The site's limits are not known here, and "not rerun" may be said only when it is certain.
    remedy = remedy_for(failure_of(job, picture, terms, is_pinned)._replace(most_time=sys.maxsize), terms)
    if isinstance(remedy, Stop):
        return news.left_alone(remedy.reason)
    when = "" if picture.row_of(job).state in FINAL else ", once the array's last task has ended"
    limits = ", or as much as the site allows" if remedy.time or remedy.memory else ""
    return news.foreseen(f"Its guard will rerun it {remedy.words}{limits}{when}.")


class EndHook:
    """Runs the user's `on_end` command for each row that has ended, a few at a time."""

    def __init__(self, command: Sequence[str], publisher: Publisher, store: Callable[[], Store]) -> None:
        self._command, self._publisher, self._store = command, publisher, store
        self.routine = Routine(self._run_due)
        self._once: Once | None = None
        self._due: deque[str] = deque()
        self._running: list[subprocess.Popen[bytes]] = []
        self._causes_pending = False

    def add(self, ended: Sequence[Row], causes_pending: bool) -> None:
        if self._command:
            self._due.extend(row.key for row in ended)
        self._causes_pending = causes_pending
        if self._due:
            self.routine.wake()

    def _run_due(self) -> float | None:
        self._running = [hook for hook in self._running if hook.poll() is None]
        room = min(len(self._due), _MOST_HOOKS - len(self._running))
        if room and not self._causes_pending:
            with suppress(SlurmUnavailable, NotAnswering):
                self._start([self._due[index] for index in range(room)])
                for _ in range(room):
                    self._due.popleft()
        return 0.2 if self._due else None

    def _start(self, keys: Sequence[str]) -> None:
        self._once = self._once or Once(self._store().folder / "told")
        picture = self._publisher.publish()
        rows = {ending_of(picture.by_key[key]): picture.by_key[key] for key in keys if key in picture.by_key}
        for submit, event in sorted(self._once.first((submit, f"on_end {key}") for key, submit in rows)):
            try:
                self._running.append(run_hook(self._command, rows[event.partition(" ")[2], submit], picture))
            except OSError as error:
                self._publisher.say(f"on_end: cannot run {self._command[0]}: {error.strerror}")


def run_hook(command: Sequence[str], row: Row, picture: Picture) -> "subprocess.Popen[bytes]":
    """Start the user's `on_end` command. The job goes in variables, never into the command's text."""
    job = (row.troubled or row.jobs)[0]
    values = {
        "ID": row.id,
        "NAME": row.name,
        "STATE": row.state,
        "EXIT_CODE": "" if job.exit.code is None else str(job.exit.code),
        "NODES": job.node_list,
        "WORK_DIR": job.work_dir,
        "CAUSE": picture.finding(job).cause if row.troubled else "",
        "SUMMARY": picture.finding(job).summary if row.troubled else "",
    }
    variables = os.environ | {f"SLURMTUI_JOB_{name}": value for name, value in values.items()}
    nothing = subprocess.DEVNULL
    return subprocess.Popen(
        command, env=variables, stdin=nothing, stdout=nothing, stderr=nothing, start_new_session=True
    )
