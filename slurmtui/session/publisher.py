"""Making the picture from all that has been read, and telling subscribers. No file is touched under its lock."""

import threading
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from slurmtui.causes.finding import Finding
from slurmtui.model.cluster import Cluster
from slurmtui.model.job import Attempt, Job
from slurmtui.model.snapshot import Records, Snapshot
from slurmtui.rows.builder import RowBuilder
from slurmtui.rows.picture import Picture
from slurmtui.rows.run import Run
from slurmtui.rows.saved_actions import FLAG_LASTS, OLDEST_NEWS, SavedActions
from slurmtui.rows.successors import Works
from slurmtui.session.poller import Poller
from slurmtui.store.records import base_of
from slurmtui.store.store import Store

_REBUILD_EVERY = 60  # Flags also change with time alone.
_UNDO_WITHIN = 86400


class Subscriber(NamedTuple):
    """These are called from any thread, and must not block."""

    on_picture: Callable[[], object] = lambda: None
    on_failures: Callable[[Sequence[Job]], object] = lambda _: None
    on_remark: Callable[[str], object] = lambda _: None


class Publisher:
    def __init__(self, cluster: Cluster, poller: Poller, strict: bool) -> None:
        self.picture = Picture()
        self.subscribers: list[Subscriber] = []
        self.named: set[int] = set()  # Jobs that the user asked for by id.
        self.wrappers: Mapping[int, Sequence[str]] = {}
        # What the readers have found. Each writes its own, and the next picture takes it in.
        self.findings: dict[Attempt, Finding] = {}
        self.works: Works = {}
        self.runs: dict[Attempt, Run] = {}
        self._deaths: dict[Attempt, int] = {}  # Each with its submission's id.
        self._warned: dict[Attempt, Job] = {}
        self._has_new_runs = self._has_new_verdicts = False
        self.cluster, self._poller = cluster, poller
        self._builder = RowBuilder(cluster.uid, strict)
        self._saved: SavedActions | None = None
        self._from_files: Mapping[int, Records] = {}
        self._outside_slurm: Mapping[int, Records] = {}
        self._built_from: tuple[object, ...] = ()
        self._built_at = 0.0
        self._lock = threading.Lock()

    @property
    def has_saved_actions(self) -> bool:
        return self._saved is not None

    def read_saved_actions(self, store: Store, from_disk: bool = True) -> bool:
        """Return whether there is news."""
        if from_disk:
            store.actions.refresh()
        with self._lock:
            before, self._saved = self._saved, (self._saved or SavedActions()).refreshed(store)
            if self._saved is not before:
                self._gather_outside_records()
        return self._saved is not before

    def add_records(self, jobs: Iterable[Job], wrappers: Mapping[int, Sequence[str]]) -> None:
        self.wrappers = wrappers
        with self._lock:
            self._from_files = {job.base: (job,) for job in jobs}
            self._gather_outside_records()

    def is_known_without_accounting(self, number: int) -> bool:
        return number in self._outside_slurm or any(job.in_queue for job in self._poller.snapshot.jobs.get(number, ()))

    def note_run(self, job: Job, run: Run, death: Finding | None, is_news: bool) -> None:
        """It all goes into one picture, so that a job that died is never ticked first."""
        with self._lock:
            before = self.runs.get(job.attempt, Run())
            self.runs[job.attempt] = run
            self._has_new_runs |= is_news
            if death and job.attempt not in self._deaths:
                self.findings[job.attempt] = death
                self._deaths[job.attempt] = job.base
                self._has_new_verdicts = True
            if run.warning_names != before.warning_names or (run.warnings and run.is_final != before.is_final):
                self._warned.pop(job.attempt, None)
                if run.warnings:
                    self._warned[job.attempt] = job
                self._has_new_verdicts = True

    def show_progress(self) -> None:
        """Put the progress read so far into the next picture. It is held back so that rows change together."""
        self._has_new_runs = True

    def say(self, sentence: str) -> None:
        for subscriber in self.subscribers:
            subscriber.on_remark(sentence)

    def publish(self) -> Picture:
        with self._lock:
            snapshot, before = self._poller.snapshot, self.picture
            saved, findings = self._saved or before.saved, dict(self.findings)
            same_records = (snapshot.jobs, saved, self.works, self._outside_slurm)
            is_current = (
                time.monotonic() - self._built_at < _REBUILD_EVERY
                and all(old is new for old, new in zip(self._built_from, same_records, strict=True))
                and _coverage(snapshot) == _coverage(before.snapshot)
                and findings == before.findings
                and not self._has_new_verdicts
            )
            picture = before._replace(snapshot=snapshot) if is_current else self._build(snapshot, saved, findings)
            if not is_current:
                self._built_from, self._built_at = same_records, time.monotonic()
            runs = dict(self.runs) if self._has_new_runs else before.runs
            self._has_new_runs = self._has_new_verdicts = False
            self.picture = picture = picture._replace(runs=runs)
        for subscriber in self.subscribers:
            subscriber.on_picture()
        return picture

    def _build(self, snapshot: Snapshot, saved: SavedActions, findings: Mapping[Attempt, Finding]) -> Picture:
        now = self.cluster.now()
        if snapshot.jobs is not self.picture.snapshot.jobs:
            self._forget(self.picture.snapshot.jobs, snapshot.jobs)
        self._builder.uid = self.cluster.uid  # A host that was down at the start says it only later.
        picture = self._builder.update(
            snapshot, saved, findings, now, self._outside_slurm, self.works, self._deaths, self._warned.values()
        )
        kept = {*self.named, *picture.wanted, *map(base_of, saved.flagged), *saved.dismissed_since(now - _UNDO_WITHIN)}
        kept.update(int(key) for key in saved.bookmarks if key.isdecimal())
        for row in filter(picture.shows, picture.troubled):
            kept.update((row.jobs[0].base, *picture.witnesses.get(row.jobs[0].base, ())))
        self._poller.keep(kept)
        return picture

    def _forget(self, before: Mapping[int, Records], now: Mapping[int, Records]) -> None:
        gone = [base for base in before if base not in now]
        for job in (job for base in gone for job in before[base]):
            for known in (self.findings, self.runs, self._deaths, self._warned):
                known.pop(job.attempt, None)
            self._has_new_runs = True
        if keys := set(map(str, gone)) & self.works.keys():
            self.works = {key: work for key, work in self.works.items() if key not in keys}

    def _gather_outside_records(self) -> None:
        since = self.cluster.now() - max(OLDEST_NEWS + FLAG_LASTS, self._poller.snapshot.history_wanted)
        launches = self._saved.failed_launches() if self._saved and self.cluster.own else {}
        recent = {base: jobs for base, jobs in launches.items() if jobs[0].submit > since or base in self.named}
        if (records := {**self._from_files, **recent}) != self._outside_slurm:
            self._outside_slurm = records


def _coverage(snapshot: Snapshot) -> tuple[object, ...]:
    """How much has been asked. A verdict can change with that, even when no record does."""
    return (
        snapshot.looked_up.keys(),
        snapshot.namesakes_since,
        snapshot.history,
        snapshot.history_wanted,
        snapshot.failures_since,
        snapshot.queue_whole_since,
        snapshot.has_accounting,
        bool(snapshot.accounting.error),
        bool(snapshot.controller.read_at),
    )
