"""What to ask Slurm, and the immutable snapshots that come of it. `schedule` decides when."""

import threading
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from typing import Any, NamedTuple

from slurmtui.cluster import Cluster
from slurmtui.errors import NoAccounting, RangeTooWide, SlurmUnavailable
from slurmtui.model import Job, Node
from slurmtui.polling.ledger import Ledger, Records

_LONGEST_ANSWER = 60
_OVERLAP = 300  # Records reach accounting late, and keep the time at which their job ended.
_NARROWEST_QUERY = 600
_CLOCK_SLACK = 300  # Munge lets this host be so far behind the controller.
_LONGEST_GAP = 7 * 86400
_OVERDUE = 19


class Health(NamedTuple):
    read_at: float | None = None
    error: str = ""


class Snapshot(NamedTuple):
    jobs: Mapping[int, Records] = {}
    nodes: Mapping[str, Node] = {}
    controller: Health = Health()
    accounting: Health = Health()
    node_table: Health = Health()
    has_accounting: bool = True
    history: float = 0  # Seconds of history that are in.
    history_wanted: float = 0
    looked_up: Mapping[int, float] = {}  # When accounting was last asked about an id, and answered.

    @property
    def loading(self) -> bool:
        return self.has_accounting and self.history < self.history_wanted


class Poller:
    """A `read_` method that fails keeps the last good data, publishes the error and raises it."""

    def __init__(self, cluster: Cluster, history: float = 0, publish: Callable[[], None] = lambda: None) -> None:
        self.cluster = cluster
        self.snapshot = Snapshot(history_wanted=history)
        self.queued: list[Job] = []  # The controller's last answer: the same list until it changes.
        self._publish = publish
        self._ledger = Ledger()
        self._lock = threading.Lock()
        self._queue_turn = threading.Lock()
        self._wanted: set[int] = set()
        self._kept: Collection[int] = ()
        self._looked_up: Mapping[int, float] = {}  # Replaced whole, since snapshots hold it.
        self._span: tuple[float, float] | None = None  # The history that has been read.
        self._widest_query = float("inf")

    def want(self, numbers: Collection[int], again: bool = False) -> bool:
        """Have jobs looked up once, however old, or once more. Return whether any is new."""
        with self._lock:
            new = {each for each in numbers if each > 0 and (again or each not in self._looked_up)} - self._wanted
            self._wanted |= new
        return bool(new)

    def keep(self, bases: Collection[int]) -> None:
        """Spare these jobs when they pass out of the history."""
        self._kept = bases

    def supply_nodes(self, node_lists: Mapping[Job, str]) -> None:
        """Give nodes, from a launcher's files, to attempts whose record has none."""
        with self._lock:
            self._ledger.take_nodes(node_lists)
        self._update()

    def widen(self, history: float) -> None:
        self._update(history_wanted=history)

    @property
    def unsettled(self) -> frozenset[int]:
        with self._lock:
            return frozenset(self._ledger.unsettled if self.snapshot.has_accounting else ())

    @property
    def has_wanted(self) -> bool:
        return bool(self._wanted) and self.snapshot.has_accounting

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
            self._read_span(max(since, min(self._span[1], now) - _OVERLAP) if self._span else since, now)
            self._span = since, now
            with self._lock:
                self._ledger.forget(since, self._kept)
                self._looked_up = {
                    each: at for each, at in self._looked_up.items() if each in self._ledger.jobs or each in self._kept
                }
                cut = self._ledger.arrays_from_before(since)
            self.want(cut)
            self._update(history=wanted)

    def read_namesakes(self, names: Collection[str], since: float) -> None:
        """Read the later jobs that may have rerun or continued a failure, without the whole history."""
        with self._reporting("accounting"):
            self._read_span(since, self.cluster.now(), names=names)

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

    def _read_span(self, since: float, until: float, failures_only: bool = False, names: Collection[str] = ()) -> None:
        until += _CLOCK_SLACK
        while since < until and self.snapshot.has_accounting:
            start = max(since, until - self._widest_query)
            try:
                self._take(self.cluster.history(max(1, start), until + 1, failures_only=failures_only, names=names))
                until = start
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
            self._update(has_accounting=False, accounting=Health())
        except SlurmUnavailable as error:
            self._update(**{source: getattr(self.snapshot, source)._replace(error=str(error))})
            raise
        else:
            # An answer that lay in its pipe while this process was stopped is as old as its question.
            now = self.cluster.now()
            self._update(**{source: Health(now if now - asked_at < _LONGEST_ANSWER else asked_at)})

    @contextmanager
    def _saying_when_overdue(self) -> Iterator[None]:
        """A long history is given minutes, which must not hide a database that has frozen."""
        overdue = self.snapshot.accounting._replace(error="sacct has not answered yet")
        timer = threading.Timer(_OVERDUE, lambda: self._update(accounting=overdue))
        timer.daemon = True
        timer.start()
        try:
            yield
        finally:
            timer.cancel()
            timer.join()

    def _update(self, **changes: Any) -> None:
        with self._lock:
            changes |= {"jobs": self._ledger.published(), "looked_up": self._looked_up}
            self.snapshot = self.snapshot._replace(**changes)
        self._publish()
