"""What to ask Slurm, and the immutable snapshots that come of it. `schedule` decides when."""

import threading
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from functools import partial
from math import inf
from typing import Any

from slurmtui.model.cluster import Cluster
from slurmtui.model.job import Exit, Job, Step
from slurmtui.model.snapshot import Health, Snapshot
from slurmtui.session.ledger import Ledger
from slurmtui.system.errors import NoAccounting, RangeTooWide, SlurmUnavailable
from slurmtui.system.workers import workers

_LONGEST_ANSWER = 60
_OVERLAP = 300  # Records reach accounting late, and keep the time at which their job ended.
_MOST_WINDOWS_UNASKED = 8  # A month in a site's windows of two hours would be 360 calls.
_NARROWEST_QUERY = 600
_CLOCK_SLACK = 300  # Munge lets this host be so far behind the controller.
_LONGEST_GAP = 7 * 86400
_OVERDUE = 19
_SPARED_FOR = 600  # Time enough to judge the older jobs, and to say which of them to keep.
_HOUR = 3600


class Poller:
    """A `read_` method that fails keeps the last good data, publishes the error and raises it."""

    def __init__(self, cluster: Cluster, history: float = 0, publish: Callable[[], None] = lambda: None) -> None:
        self.cluster = cluster
        self.snapshot = Snapshot(history_wanted=history)
        self.queued: list[Job] = []  # The controller's last answer: the same list until it changes.
        self._publish = publish
        self._started = cluster.now()
        self._ledger = Ledger()
        self._lock = threading.Lock()
        self._queue_turn = threading.Lock()
        self._wanted: set[int] = set()
        self._kept: Collection[int] = ()
        self._looked_up: Mapping[int, float] = {}  # Replaced whole, since snapshots hold it.
        self._span: tuple[float, float] | None = None  # The history that has been read.
        self._doubted = inf  # Where the last read of it began, if that gave no job.
        self._widest_query = inf
        self._wanted_names: dict[str, float] = {}
        self._wanted_failures = inf
        self._spared = 0.0, inf  # Until the first time, nothing that ended after the second is forgotten.
        self._read_around: list[tuple[float, float]] = []
        self._around_turn = threading.Lock()

    def want(self, numbers: Collection[int], again: bool = False) -> bool:
        """Have jobs looked up once, however old, or once more. Return whether any is new."""
        with self._lock:
            new = {each for each in numbers if each > 0 and (again or each not in self._looked_up)} - self._wanted
            self._wanted |= new
        return bool(new)

    def want_older(self, failures_since: float, names: Mapping[str, float]) -> bool:
        """Have failures, and the jobs of some names, read from before the history. Return whether that is news."""
        with self._lock:
            before = self._wanted_failures, self._wanted_names
            if failures_since < min(self.snapshot.failures_since, self.snapshot.history_since):
                self._wanted_failures = min(self._wanted_failures, failures_since)
            self._wanted_names = {name: at for name, at in names.items() if not self.snapshot.has_namesakes(name, at)}
            return self.has_wanted and before != (self._wanted_failures, self._wanted_names)

    def keep(self, bases: Collection[int]) -> None:
        """Spare these jobs when they pass out of the history."""
        self._kept = bases

    def correct(self, corrections: Mapping[Job, Mapping[str, Any]]) -> None:
        """Set fields that Slurm's records have lost and that are known from elsewhere."""
        with self._lock:
            self._ledger.correct(corrections)
        self._update()

    def take_garbled(self) -> list[Job]:
        """The records in which accounting may have lost characters, each once."""
        with self._lock:
            bases, self._ledger.garbled = self._ledger.garbled, set()
            return [job for base in bases for job in self._ledger.jobs.get(base, ())]

    def widen(self, history: float) -> None:
        self._update(history_wanted=history)

    @property
    def unsettled(self) -> frozenset[int]:
        with self._lock:
            return frozenset(self._ledger.unsettled if self.snapshot.has_accounting else ())

    @property
    def has_wanted(self) -> bool:
        wants_older = self._wanted_names or self._wanted_failures < self.snapshot.failures_since
        return bool(self._wanted or wants_older or self._ledger.inheriting) and self.snapshot.has_accounting

    def read_queue(self) -> bool:
        """Return whether any job has come, gone or changed its state."""
        # One at a time, or an older answer could land after a newer one.
        with self._queue_turn, self._reporting("controller"):
            jobs = self.cluster.queue()
            with self._lock:
                moved = self._ledger.take_queue(jobs)
            self.queued = self.queued if jobs == self.queued else jobs
        return moved

    def read_nodes(self) -> None:
        with self._reporting("node_table"):
            nodes = self.cluster.nodes()
            self._update(nodes=self.snapshot.nodes if nodes == self.snapshot.nodes else nodes)

    def read_failures(self) -> None:
        """Accounting gives these 50 times sooner than the whole history."""
        with self._reporting("accounting"):
            now = self.cluster.now()
            self._read_span(now - self.snapshot.history_wanted, now, failures_only=True)

    def read_history(self) -> None:
        """Read what has ended since the last call, and any older history that has been asked for."""
        wanted, now = self.snapshot.history_wanted, self.cluster.now()
        since = now - wanted
        if self._span and self._span[1] < since:  # After an outage or a stop, what failed meanwhile is still news.
            since = min(since, max(self._span[1] - _OVERLAP, now - _LONGEST_GAP))
        with self._reporting("accounting"):
            if self._span and since < self._span[0]:
                self._read_span(since, self._span[0])
            self._read_newest(max(since, min(self._span[1], now) - _OVERLAP) if self._span else since, now)
            self._span = since, now
            with self._lock:
                until, ended_after = self._spared
                self._ledger.forget(min(since, ended_after) if now < until else since, self._kept)
                self._looked_up = {
                    each: at for each, at in self._looked_up.items() if each in self._ledger.jobs or each in self._kept
                }
                cut = self._ledger.arrays_from_before(since)
            self.want(cut)
            self._update(history=wanted, history_since=since, history_until=now)

    def _read_newest(self, since: float, now: float) -> None:
        """Only accounting has a queued job's arguments. They come with the history, and so cost no call."""
        with self._lock:
            with_live = self._span is None or self._ledger.lacks_submit_lines(since)
        live: list[Job] = []
        has_jobs = False

        def read_ended(since: float, until: float) -> list[Job]:
            nonlocal has_jobs
            jobs = self.cluster.history(since, until, with_live=with_live)
            has_jobs |= bool(jobs)
            live.extend(job for job in jobs if not (job.end or job.ended))
            return [job for job in jobs if job.end or job.ended]

        # A query that fails in Slurm's database gives no jobs and no error, so an empty span is read twice.
        self._in_windows(min(since, self._doubted), now + _CLOCK_SLACK, read_ended)
        self._doubted = inf if has_jobs else since
        with self._lock:
            self._ledger.take_live_records(live)
            if not has_jobs and self._span is None and self._ledger.has_accounted_end(since, now - _OVERLAP):
                raise SlurmUnavailable("sacct left out jobs that it has, so its query failed in Slurm's database")

    def read_since(self, since: float, failures_only: bool = False) -> None:
        with self._reporting("accounting"):
            self._read_span(since, self.cluster.now(), failures_only)

    def read_wanted(self) -> None:
        """Read what `want_older` and `want` asked for, and the jobs that have no final record."""
        failures_since, names = self._wanted_failures, self._wanted_names
        until = min(self.snapshot.history_since, self.cluster.now())
        if failures_since < self.snapshot.failures_since:
            with self._reporting("accounting"):
                self._spare(failures_since)
                self._read_span(failures_since, until, failures_only=True, most=_MOST_WINDOWS_UNASKED)
                self._update(failures_since=failures_since)
        if names:
            with self._reporting("accounting"):
                self._spare(since := min(names.values()))
                self._read_span(since, until, names=names.keys())
                self._wanted_names = {}
                self._update(namesakes_since={**self.snapshot.namesakes_since, **dict.fromkeys(names, since)})
        self.read_by_id()

    def read_around(self, since: float, until: float, failures_only: bool = False) -> None:
        """Make sure of the jobs that ran in a span of time, or else of those that failed in it."""
        with self._around_turn:
            in_history = since >= min(
                self.snapshot.history_since, self.snapshot.failures_since if failures_only else inf
            )
            if in_history or any(first <= since and until <= last for first, last in self._read_around):
                return
            # In whole hours, so that many jobs of one sweep cost one call.
            since, until = since // _HOUR * _HOUR, min((until // _HOUR + 1) * _HOUR, self.cluster.now() + _CLOCK_SLACK)
            with self._reporting("accounting"):
                self._spare(since)
                if failures_only:
                    self._read_span(since, until, failures_only=True)
                else:
                    self._in_windows(since, until, self.cluster.ran_between)
            self._read_around = [*self._read_around[-100:], (since, until)]

    def _spare(self, since: float) -> None:
        until, ended_after = self._spared
        now = self.cluster.now()
        self._spared = now + _SPARED_FOR, min(since, ended_after) if now < until else since

    def read_by_id(self, numbers: Collection[int] | None = None) -> None:
        """Look up the given ids; by default those that are wanted or have no final record."""
        with self._lock:
            asked = self._wanted | self._ledger.unsettled if numbers is None else set(numbers)
        if asked and self.snapshot.has_accounting:
            with self._reporting("accounting"):
                asked_at = self.cluster.now()
                self._take(self.cluster.look_up(asked))
                with self._lock:
                    self._looked_up = {**self._looked_up, **dict.fromkeys(asked, asked_at)}
                    self._wanted -= asked
        self._read_own_step_exits()

    def _read_own_step_exits(self) -> None:
        with self._lock:
            jobs = list(self._ledger.inheriting.values())
        if not (jobs and self.snapshot.has_accounting):
            return
        with self._reporting("accounting"):
            steps: dict[str, list[Step]] = {}
            for step in self.cluster.steps(list(dict.fromkeys(job.id for job in jobs))):
                steps.setdefault(step.job_id, []).append(step)
            self.correct({job: {"step_exit": _own_step_exit(job, steps.get(job.id, []))} for job in jobs})

    def _read_span(
        self, since: float, until: float, failures_only: bool = False, names: Collection[str] = (), most: float = inf
    ) -> None:
        history = partial(self.cluster.history, failures_only=failures_only, names=names)
        self._in_windows(since, until + _CLOCK_SLACK, history, most)

    def _in_windows(
        self, since: float, until: float, read: Callable[[float, float], list[Job]], most: float = inf
    ) -> None:
        """Newest first, in spans as wide as the site's MaxQueryTimeRange allows, and in `most` calls."""
        while since < until and most > 0 and self.snapshot.has_accounting:
            start = max(since, until - self._widest_query)
            try:
                self._take(read(max(1, start), until + 1))
                until, most = start, most - 1
            except RangeTooWide:
                if until - start <= _NARROWEST_QUERY:
                    raise
                self._widest_query = (until - start) / 2

    def _take(self, jobs: list[Job]) -> None:
        with self._lock:
            # In slices, since grouping 50,000 at once leaves 3 MB that no other thread can reuse.
            for start in range(0, len(jobs), 2000):
                self._ledger.take_accounting(jobs[start : start + 2000], not self.snapshot.controller.error)

    @contextmanager
    def _reporting(self, source: str) -> Iterator[None]:
        asked_at = self.cluster.now()
        try:
            with self._saying_when_overdue() if source == "accounting" else nullcontext():
                yield
        except NoAccounting:
            self._update(has_accounting=False, accounting=Health(), queue_whole_since=self._queue_whole_since())
        except SlurmUnavailable as error:
            self._update(**{source: getattr(self.snapshot, source)._replace(error=str(error))})
            if source == "accounting":
                self._update(queue_whole_since=self._queue_whole_since())
            raise
        else:
            # An answer that lay in its pipe while this process was stopped is as old as its question.
            now = self.cluster.now()
            self._update(**{source: Health(now if now - asked_at < _LONGEST_ANSWER else asked_at)})

    def _queue_whole_since(self) -> float:
        try:
            kept_for = self.cluster.site().min_job_age
        except SlurmUnavailable:
            kept_for = None
        return 0 if kept_for == 0 else self._started - (kept_for or 0)

    @contextmanager
    def _saying_when_overdue(self) -> Iterator[None]:
        """A long history is given minutes, which must not hide a database that has frozen."""
        overdue = self.snapshot.accounting._replace(error="sacct has not answered yet")
        warning = workers.submit(lambda: self._update(accounting=overdue), _OVERDUE, urgent=True)
        try:
            yield
        finally:
            workers.cancel(warning)

    def _update(self, **changes: Any) -> None:
        with self._lock:
            changes |= {"jobs": self._ledger.published(), "looked_up": self._looked_up}
            self.snapshot = self.snapshot._replace(**changes)
        self._publish()


def _own_step_exit(job: Job, steps: Sequence[Step]) -> Exit:
    """From the steps of this attempt. A site may keep none."""
    own = [step for step in steps if step.is_of(job)]
    bad = [step.exit for step in own if step.exit.bad and step.id not in ("batch", "extern")]
    if not own or job.step_exit in bad:
        return job.step_exit
    return bad[0] if bad else Exit(0)
