"""A session is one cluster. The screen and the commands read its picture, and ask it for what they lack."""

import threading
import time
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING

from slurmtui.model.cluster import Cluster
from slurmtui.model.ids import JobRef, parse_refs
from slurmtui.model.job import Job, Step
from slurmtui.rows.picture import Picture
from slurmtui.session.poller import Poller
from slurmtui.session.publisher import Publisher, Subscriber
from slurmtui.settings.values import Settings
from slurmtui.store.location import cluster_name, open_store
from slurmtui.store.store import Store
from slurmtui.system.errors import BadInput, LinkDown, SlurmUnavailable
from slurmtui.system.files import Files
from slurmtui.system.local_files import LOCAL
from slurmtui.system.workers import Future

if TYPE_CHECKING:
    from slurmtui.session.background import Background
    from slurmtui.session.job_logs import JobLogs
    from slurmtui.session.made_outputs import MadeOutputs
    from slurmtui.session.readers import Readers
    from slurmtui.session.run_logs import RunLogs

_ASK_AGAIN_AFTER = 8
_MOST_ROUNDS = 12
_MOST_STEP_JOBS = 50
_MOST_RUNNING = 1000
_MOST_NAMESAKES = 200


class Session:
    """Methods that read block, and publish a new picture before they return. After `start`, it also reads by itself.

    With a history, older failures that are still news are read too, unless it is `strict`.
    """

    def __init__(
        self,
        cluster: Cluster,
        settings: Settings,
        history: float = 0,
        strict: bool = False,
        store: Store | None = None,
        files: Files = LOCAL,
        tick: Callable[[], None] | None = None,
    ) -> None:
        self.cluster, self.settings, self.files = cluster, settings, files
        self.tick = tick  # Only the demo has one: it moves the simulation on.
        self.is_sibling = False  # Another cluster of the login node's site, reached as with Slurm's -M.
        self.id_suffix = ""  # Such as "@tycho", where people must be told which cluster an id is on.
        self._store = store
        self._store_lock = threading.Lock()
        self._unanswered = "", 0.0  # Why the cluster's name is not known, and until when that stands.
        self._background: Background | None = None
        self._poller = Poller(cluster, history, self._note_news)
        self._publisher = Publisher(cluster, self._poller, strict)
        self._strict = strict
        self._chores: list[Callable[[], None]] = [self.read_made_outputs]
        self._made_readers: Readers | None = None
        self._readers_lock = threading.Lock()

    # What it is

    @property
    def demo(self) -> bool:
        return self.tick is not None

    @cached_property
    def cluster_name(self) -> str:
        return self.cluster.site().name if self.demo else cluster_name(self.cluster, self.files)

    @cached_property
    def label(self) -> str:
        """Its name, or its host's if another open cluster has that name too."""
        return self.cluster_name

    @property
    def knows_its_name(self) -> bool:
        """Whether `cluster_name` and `store` answer without asking Slurm."""
        return self._publisher.has_saved_actions

    @property
    def store(self) -> Store:
        """It is found by the cluster's name, so the first use may ask Slurm."""
        with self._store_lock:
            if self._store is None:
                # Every failed job's log needs the store, and each would otherwise ask a controller that is down.
                reason, until = self._unanswered
                if time.monotonic() < until:
                    raise SlurmUnavailable(reason)
                try:
                    self._store = open_store(self.cluster_name, self.files)
                except LinkDown:  # Asking again costs nothing.
                    raise
                except SlurmUnavailable as error:
                    self._unanswered = str(error), time.monotonic() + _ASK_AGAIN_AFTER
                    raise
            return self._store

    @property
    def _readers(self) -> "Readers":
        with self._readers_lock:
            if self._made_readers is None:
                from slurmtui.session.readers import Readers

                self._made_readers = Readers(
                    self._poller,
                    self._publisher,
                    self._strict,
                    self._diagnose,
                    lambda: self.run_logs,
                    self._chores,
                    self._note_news,
                )
            return self._made_readers

    @cached_property
    def logs(self) -> "JobLogs":
        """Loading the code that reads logs takes as long as a Slurm call, and many commands need none of it."""
        from slurmtui.session.job_logs import JobLogs

        return JobLogs(self.cluster, self.store, self.settings, self._poller, self._publisher)

    @cached_property
    def run_logs(self) -> "RunLogs":
        from slurmtui.session.run_logs import RunLogs

        return RunLogs(self.cluster, self.store, self.settings, self.logs)

    def job_refs(self, text: str) -> list[JobRef]:
        """Read job ids, refusing those of another cluster."""
        refs = parse_refs(text)
        for ref in refs:
            if ref.cluster and ref.cluster != self.cluster_name:
                raise BadInput(f"{ref.text} is on cluster {ref.cluster}, and this is {self.cluster_name}")
        return refs

    # What it knows

    @property
    def picture(self) -> Picture:
        return self._publisher.picture

    @property
    def queued(self) -> list[Job]:
        """The controller's last answer."""
        return self._poller.queued

    @property
    def problems(self) -> list[str]:
        return self.store.problems if self.knows_its_name else []

    def subscribe(self, subscriber: Subscriber) -> None:
        self._publisher.subscribers.append(subscriber)

    def name_jobs(self, numbers: Iterable[int]) -> None:
        """Have these jobs read and kept, however old they are."""
        self._publisher.named.update(numbers)

    def add_records(self, jobs: Iterable[Job], wrappers: Mapping[int, Sequence[str]]) -> None:
        """Add what is known from a launcher's files alone."""
        self._publisher.add_records(jobs, wrappers)

    # Reading

    def refresh(self, numbers: Collection[int] = (), logs_follow: bool = False) -> Picture:
        """Read the queue, the given jobs or else the history, and then all that their verdicts rest on.

        Accounting may fail if the queue has all the given jobs. The picture's snapshot then says so.
        """
        wants_history = not numbers and self._poller.snapshot.history_wanted > 0
        accounting = Future(self._poller.read_history if wants_history else lambda: self._poller.read_by_id(numbers))
        self._poller.read_queue()
        self._publisher.read_saved_actions(self.store)
        if wants_history and not accounting.ends_within(0.2):
            # Their causes are then read while accounting works. This call also finds an outage far sooner.
            self._poller.read_failures()
            self._readers.causes.ask(job for row in self._publisher.publish().rows for job in row.flagged)
        if logs_follow and not accounting.ends_within(0):
            _ = self.run_logs  # Its code is loaded while accounting works.
        try:
            accounting.result()
            return self._with_evidence(numbers)
        except SlurmUnavailable:
            if wants_history or not all(map(self._publisher.is_known_without_accounting, numbers)):
                raise
            return self._publisher.publish()

    def _with_evidence(self, numbers: Collection[int]) -> Picture:
        self._readers.evidence.read_works(self.store)  # It may mend a job's name, by which its namesakes are sought.
        picture = self._publisher.publish()
        if bare := self._readers.evidence.without_nodes(numbers):
            self.logs.supply_recorded_nodes(bare)
            picture = self._publisher.publish()
        for _ in range(_MOST_ROUNDS):
            self._readers.evidence.ask_accounting()
            if self._poller.has_wanted:
                accounting = Future(self._poller.read_wanted)
                if picture.troubled:
                    _ = self.logs  # Loaded while accounting works.
                accounting.result()
            elif not self._readers.evidence.read_works(self.store):
                break
            picture = self._publisher.publish()
        return picture

    def read_queue(self) -> list[Job]:
        self._poller.read_queue()
        self._publisher.publish()
        return self.queued

    def read_accounting(self, numbers: Collection[int]) -> Picture:
        self._poller.read_by_id(numbers)
        return self._publisher.publish()

    def read_history_since(self, since: float, failures_only: bool = False) -> Picture:
        self._poller.read_since(since, failures_only)
        return self._publisher.publish()

    def read_nodes(self) -> Picture:
        """A site may hide its nodes, so a failure shows only in the snapshot."""
        with suppress(SlurmUnavailable):
            self._poller.read_nodes()
        return self._publisher.publish()

    def read_saved_actions(self, from_disk: bool = True) -> Picture:
        """Take in dismissals, reruns and the like: those of other instances too, or only this one's."""
        self._publisher.read_saved_actions(self.store, from_disk)
        return self._publisher.publish()

    def read_causes(self, jobs: Iterable[Job]) -> bool:
        """Return False if a file system did not answer for some."""
        jobs = list(jobs)
        self._readers.causes.ask(jobs, first=True)
        answered = self._readers.causes.wait(jobs)
        if answered and jobs:
            self.read_made_outputs()
        self._publisher.publish()
        self._readers.housekeeping.save_causes(self.store)
        return answered

    def read_made_outputs(self) -> None:
        """Clear the flags of the Snakemake jobs whose outputs have been made since."""
        if any(row.flagged for row in self.picture.troubled) and self._made_outputs.check(self.picture):
            self.read_saved_actions(from_disk=False)

    @cached_property
    def _made_outputs(self) -> "MadeOutputs":
        from slurmtui.session.made_outputs import MadeOutputs

        return MadeOutputs(self.store, lambda job: self.logs.find(job))

    def read_runs(self, jobs: Iterable[Job]) -> bool:
        """Read these jobs' parameters, progress and warnings, and whether those that completed had in fact died.

        Take their rows from the new picture. Return False if a file system did not answer for some.
        """
        jobs, before = list(jobs), self.picture
        self._readers.runs.ask(jobs, every=0, first=True)
        answered = self._readers.runs.wait(jobs)
        self._readers.runs.settle_overruns(jobs)
        self._publisher.show_progress()
        if self._publisher.publish().troubled != before.troubled:
            self._readers.housekeeping.save_causes(self.store)
            if not self._background:
                with suppress(SlurmUnavailable):  # The snapshot then says so.
                    self._with_evidence(())
        return answered

    def read_recent_runs(self) -> bool:
        """As `read_runs`, for the live jobs and the newest completed ones, within the budget."""
        from slurmtui.session.run_reader import running_jobs

        running = running_jobs(self.picture)[:_MOST_RUNNING]
        return self._readers.catch_up(self.store, lambda completed: self.read_runs([*running, *completed]))

    def read_parameters(self, jobs: Iterable[Job]) -> None:
        """As `read_runs` for those not yet read, and with one call for the arguments that only accounting has."""
        jobs = list(jobs)
        self.read_runs(job for job in jobs if job.attempt not in self.picture.runs)
        picture = self.picture
        lacking = {job.base for job in jobs if picture.run(job).lacks_arguments} - picture.snapshot.looked_up.keys()
        if lacking:
            with suppress(SlurmUnavailable):
                by_key, attempts = self.read_accounting(lacking).by_key, {job.attempt for job in jobs}
                rows = [by_key[key] for key in map(str, lacking) if key in by_key]
                self.read_runs(job for row in rows for job in row.jobs if job.attempt in attempts)

    def read_suspects(self, names: Collection[str]) -> Picture:
        """Read what a node's blame turns on: how the other jobs of these names failed, and their parameters."""
        namesakes = [row for row in self.picture.troubled if row.name in names][:_MOST_NAMESAKES]
        self.read_causes(job for row in namesakes for job in row.troubled)
        self._readers.evidence.read_works(self.store)
        return self._publisher.publish()

    def read_failed_steps(self, jobs: Iterable[Job], steps: Sequence[Step] | None = None) -> Picture:
        """Diagnose jobs again with their steps. Unless `steps` are given, only a few whose cause is unclear."""
        unclear = [job for job in jobs if job.ended and job.task_range is None and not job.died]
        if steps is None:
            unclear = [job for job in unclear if job.step_exit.bad][:_MOST_STEP_JOBS]
            unclear = [job for job in unclear if job.state == "COMPLETED" or self.picture.finding(job).cause == "none"]
        with suppress(SlurmUnavailable):  # The cause is then only less exact.
            if unclear and steps is None:
                steps = self.cluster.steps([job.id for job in unclear])
            for job in unclear:
                self._diagnose(job, [step for step in steps or () if step.job_id == job.id])
        return self._publisher.publish()

    def _diagnose(self, job: Job, steps: Sequence[Step] = ()) -> None:
        self._publisher.findings[job.attempt] = self.logs.diagnose(job, steps)

    # Looking after the saved state

    def add_chore(self, chore: Callable[[], None]) -> None:
        """Have something done whenever the session tidies up."""
        self._chores.append(chore)

    def tidy(self) -> None:
        """Save what the controller will forget and which flags were shown, do the chores, and expire old records."""
        self._readers.housekeeping.tidy(self.store)

    def say(self, sentence: str) -> None:
        self._publisher.say(sentence)

    # Reading by itself

    def start(self, pace: Callable[[], float] | None = None, nodes: bool = True) -> "Background":
        """Keep the picture current until `stop`. A pace gives the seconds between polls."""
        from slurmtui.session.background import Background
        from slurmtui.session.schedule import Schedule

        schedule = Schedule(self._poller, self.settings.poll, pace, nodes)
        self._background = Background(
            self._poller, self._publisher, lambda: self._readers, self.settings, lambda: self.store, self.tick, schedule
        )
        self._background.start()
        return self._background

    def poll_now(self) -> None:
        if self._background:
            self._background.poll_now()

    def stop(self) -> None:
        if self._background:
            self._background.stop()
        self.cluster.close()

    def _note_news(self) -> None:
        if self._background:
            self._background.note_news()
