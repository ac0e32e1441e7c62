"""The current picture of the user's jobs, and the blocking reads that bring it up to date."""

import threading
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from slurmtui import hostlist
from slurmtui.causes.finding import Finding
from slurmtui.context import Context
from slurmtui.errors import CannotSave, SlurmUnavailable
from slurmtui.model import Attempt, Job, Step
from slurmtui.polling.ledger import Records
from slurmtui.polling.poller import Poller
from slurmtui.rows.board import Board, Picture
from slurmtui.rows.flags import FLAG_LASTS
from slurmtui.rows.notes import Notes
from slurmtui.store.records import attempt_key, base_of
from slurmtui.watch.meanwhile import Meanwhile

if TYPE_CHECKING:
    from slurmtui.logs.found import Found

_MOST_ROUNDS = 8
_MOST_STEP_JOBS = 50


class Survey:
    def __init__(self, context: Context, history: float = 0, publish: Callable[[], None] = lambda: None) -> None:
        self.context = context
        self.poller = Poller(context.cluster, history, publish)
        self.picture = Picture()
        self.findings: dict[Attempt, Finding] = {}
        self.named: set[int] = set()  # Jobs that the user asked for by id.
        self._board = Board(context.cluster.uid, self._dependency)
        self._notes: Notes | None = None
        self._from_files: Mapping[int, Records] = {}
        self._wrappers: Mapping[int, Sequence[str]] = {}
        self._extra: Mapping[int, Records] = {}
        self._remembered: Sequence[Job] = ()
        self._lock = threading.Lock()

    @property
    def has_notes(self) -> bool:
        return self._notes is not None

    def read_notes(self, from_disk: bool = True) -> bool:
        """Take in the saved actions, those of other instances too. Return whether there is news."""
        store = self.context.store
        if from_disk:
            store.actions.refresh()
        with self._lock:
            before, self._notes = self._notes, (self._notes or Notes()).refreshed(store)
            if self._notes is not before:
                self._set_extra()
        return self._notes is not before

    def add_records(self, jobs: Iterable[Job], wrappers: Mapping[int, Sequence[str]]) -> None:
        """Add what is known from a launcher's files alone."""
        self._wrappers = wrappers
        with self._lock:
            self._from_files = {job.base: (job,) for job in jobs}
            self._set_extra()

    def _set_extra(self) -> None:
        since = self.context.cluster.now() - max(FLAG_LASTS, self.poller.snapshot.history_wanted)
        launches = self._notes.failed_launches() if self._notes and self.context.cluster.own else {}
        recent = {base: jobs for base, jobs in launches.items() if jobs[0].submit > since or base in self.named}
        if (extra := {**self._from_files, **recent}) != self._extra:
            self._extra = extra

    def redraw(self, only_if_new: bool = False) -> Picture:
        """Make the picture from what has been read so far."""
        with self._lock:
            snapshot, notes, last = self.poller.snapshot, self._notes or self.picture.notes, self.picture
            findings = dict(self.findings)
            if (
                only_if_new
                and snapshot.jobs is last.snapshot.jobs
                and snapshot.looked_up.keys() == last.snapshot.looked_up.keys()
                and notes is last.notes
                and findings == last.findings
            ):
                self.picture = last._replace(snapshot=snapshot)
                return self.picture
            if snapshot.jobs is not last.snapshot.jobs:
                self._forget_findings(last.snapshot.jobs, snapshot.jobs)
            self.picture = self._board.update(snapshot, notes, findings, self.context.cluster.now(), self._extra)
            bookmarked = map(int, filter(str.isdecimal, notes.bookmarks))
            self.poller.keep({*self.named, *map(base_of, notes.flagged), *self.picture.wanted, *bookmarked})
            return self.picture

    def _forget_findings(self, before: Mapping[int, Records], now: Mapping[int, Records]) -> None:
        for base in before.keys() - now.keys():
            for job in before[base]:
                self.findings.pop(job.attempt, None)

    def wishes(self) -> set[int]:
        """Ids to look up: those named, those that the picture lacks, and flags from before the history."""
        snapshot = self.picture.snapshot
        since = self.context.cluster.now() - snapshot.history_wanted
        flagged = self.picture.notes.flagged if snapshot.history_wanted and self.context.cluster.own else {}
        bookmarked = filter(str.isdecimal, self.picture.notes.bookmarks if snapshot.history_wanted else ())
        return {
            *self.named,
            *self.picture.wanted,
            *(int(key) for key in bookmarked if key not in self.picture.by_key),
            *(base_of(key) for key, end in flagged.items() if end < since + 600),
        }

    def read_now(self, numbers: Collection[int] = ()) -> Picture:
        """Read the queue, and all that bears on the given jobs. Accounting may fail if others tell of them all."""
        accounting = Meanwhile(lambda: self.poller.read_by_id(numbers))
        self.poller.read_queue()
        self.read_notes()
        try:
            accounting.finish()
            return self.complete(numbers)
        except SlurmUnavailable:
            jobs, unread = self.poller.snapshot.jobs, set(numbers) - self._extra.keys()
            if not all(any(job.in_queue for job in jobs.get(each, ())) for each in unread):
                raise
            return self.redraw()

    def complete(self, numbers: Collection[int] = ()) -> Picture:
        """Follow up what the picture points to: reruns, and later jobs that may have taken a failure's place."""
        picture = self.redraw()
        named = [picture.by_key.get(str(number)) for number in numbers]
        picture = self._with_recorded_nodes([row.jobs[0] for row in named if row and not row.counts])
        failed = [job for row in named if row for job in row.flagged if job.end]
        covered = self.context.cluster.now() - picture.snapshot.history
        if failed and (since := min(job.end or 0 for job in failed)) < covered:
            namesakes = Meanwhile(lambda: self.poller.read_namesakes({job.name for job in failed}, since))
            self.context.prepare_for_logs()
            namesakes.finish()
            picture = self.redraw()
        for _ in range(_MOST_ROUNDS):
            self.poller.want(self.wishes())
            if not self.poller.has_wanted:
                break
            self.poller.read_by_id()
            picture = self.redraw()
        return picture

    def _with_recorded_nodes(self, jobs: Sequence[Job]) -> Picture:
        """CloudAI's record has the nodes of a job that ran, where Slurm's lacks them."""
        bare = [job for job in jobs if job.ended and not job.node_list and (job.elapsed or job.state != "CANCELLED")]
        found = {job: nodes for job in bare if (nodes := self.context.finder.recorded_nodes(job))}
        if not found:
            return self.picture
        self.poller.supply_nodes({job: hostlist.compress(nodes) for job, nodes in found.items()})
        return self.redraw()

    def remember(self) -> None:
        """Save what the controller will forget, and which jobs are flagged, so that they outlast the history."""
        picture, store = self.picture, self.context.store
        if (queued := self.poller.queued) is not self._remembered:
            store.remember(queued)
            self._remembered = queued
        if not self.context.cluster.own or not self.has_notes or picture.snapshot.loading:
            return
        known, oldest = picture.notes.flagged, self.context.cluster.now() - FLAG_LASTS
        flagged = {}
        for row in picture.rows:
            if not row.flagged:
                break
            if (end := max(job.end or 0 for job in row.flagged)) and not row.jobs[0].is_launch:
                flagged[f"{row.jobs[0].base}@"] = end
        gone = [key for key, end in known.items() if end < oldest or str(base_of(key)) in picture.by_key]
        changes = dict.fromkeys(gone) | flagged
        with suppress(CannotSave):  # It is among the store's problems.
            store.actions.put("flagged", {key: end for key, end in changes.items() if known.get(key) != end})

    def logs(self, job: Job) -> "Found":
        picture = self.picture
        rerun = picture.notes.rerun_of(job)
        launch = picture.notes.launches.get(str(picture.notes.launch_of(job)))
        wrappers = (launch.stdout, launch.stderr) if launch else self._wrappers.get(job.base, ())
        attempts = picture.row_of(job).attempts(job)
        return self.context.finder.find(job, attempts, bool(rerun and rerun.kept_aside), wrappers)

    def diagnose(self, job: Job, steps: Sequence[Step] = ()) -> Finding:
        finding = self.context.diagnoser.diagnose(job, self.logs(job).telling, steps)
        if job.ended:
            self.findings[job.attempt] = finding
        return finding

    def name_failed_steps(self, jobs: Sequence[Job]) -> None:
        """Ask for the steps of the few jobs whose own record and logs leave the cause open."""
        unclear = [job for job in jobs if job.ended and job.step_exit.bad and job.waiting is None][:_MOST_STEP_JOBS]
        unclear = [job for job in unclear if job.state == "COMPLETED" or self.picture.finding(job).cause == "none"]
        with suppress(SlurmUnavailable):  # The cause is then only less exact.
            steps = self.context.cluster.steps([job.id for job in unclear]) if unclear else []
            for job in unclear:
                self.diagnose(job, [step for step in steps if step.job_id == job.id])

    def with_nodes(self) -> Picture:
        with suppress(SlurmUnavailable):  # A site may hide its nodes.
            self.poller.read_nodes()
        return self.redraw(only_if_new=True)

    def _dependency(self, job: Job) -> str:
        """The controller drops a dependency once it is met, so the first sighting has the most."""
        stored = self.context.store.shard(job.base).get("sightings", attempt_key(job)) if self.has_notes else None
        return f"{(stored or {}).get('dependency', '')} {job.dependency}"
