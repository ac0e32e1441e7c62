"""A session's logs: which files are a job's, and what they say."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from math import inf

from slurmtui.causes.diagnose import Diagnoser, Ending
from slurmtui.causes.finding import Finding
from slurmtui.launchers.failures import recorded_failure
from slurmtui.logs.find import Finder
from slurmtui.logs.found import Found, LogFile
from slurmtui.logs.launchers import FOREIGN
from slurmtui.logs.ownership import SKEW
from slurmtui.model import hostlist
from slurmtui.model.cluster import Cluster
from slurmtui.model.job import Job, Step
from slurmtui.rows.saved_actions import OLDEST_NEWS
from slurmtui.session.log_writers import LogWriters
from slurmtui.session.own_cause import own_cause, own_ending
from slurmtui.session.poller import Poller
from slurmtui.session.publisher import Publisher
from slurmtui.session.saved_causes import found_or_saved
from slurmtui.settings.values import Settings
from slurmtui.store.store import Store
from slurmtui.system.debug import debug
from slurmtui.system.errors import SlurmUnavailable

_IDS_A_SECOND = 200
_MOST_ATTEMPTS = 10
_LATEST_WRITE = 70


class JobLogs:
    """Threads may share one."""

    def __init__(
        self, cluster: Cluster, store: Store, settings: Settings, poller: Poller, publisher: Publisher
    ) -> None:
        self.finder = Finder(store, cluster.user, settings.log_globs)
        self._cluster, self._store, self._poller, self._publisher = cluster, store, poller, publisher
        self.diagnoser = Diagnoser(settings.rules, store.files)
        self._writers = LogWriters(self.finder.shared_paths, store.files)

    def find(self, job: Job) -> Found:
        """While the history is on its way, a file that other jobs share may not yet be known as such."""
        picture = self._publisher.picture
        rerun = picture.saved.rerun_of(job)
        launch = picture.saved.launches.get(str(picture.saved.launch_of(job)))
        wrappers = (launch.stdout, launch.stderr) if launch else self._publisher.wrappers.get(job.base, ())
        attempts = picture.row_of(job).attempts(job)
        writers = partial(self._other_writers, job)
        return self.finder.find(job, attempts, bool(rerun and rerun.kept_aside), wrappers, writers)

    def to_show(self, job: Job) -> tuple[list[LogFile], int, list[str]]:
        """The files, of its other attempts too; how many more there are; and what to say if there are none."""
        found, row = self.find(job), self._publisher.picture.row_of(job)
        files = {file.path: file for file in found.files}
        others = [(f"attempt {number}", each) for number, each in enumerate(row.attempts(job)[:-1], start=1)]
        if (rerun := row.latest(job)) is not job:
            others.append(("rerun", rerun))
        for label, other in reversed(others[-_MOST_ATTEMPTS:]):
            for file in self.find(other).files:
                files.setdefault(file.path, file._replace(label=f"{label}: {file.label}", weight=FOREIGN))
        return list(files.values()), found.more, why_no_log(job, found)

    def first_attempts(self, job: Job) -> list[Job]:
        """What was saved of a requeued job is under the time of its first submission."""
        return self._publisher.picture.row_of(job).attempts(job)[:1]

    def submitted_next(self, job: Job) -> list[Job]:
        by_key = self._publisher.picture.by_key
        rows = (by_key.get(str(base)) for base in range(job.base + 1, job.base + _IDS_A_SECOND))
        return [row.jobs[0] for row in rows if row]

    def find_for_verdict(self, job: Job) -> Found:
        """Raises SlurmUnavailable while it is too soon to tell whose its logs are."""
        found = self.find(job)
        snapshot = self._poller.snapshot
        # The controller still has every job that can have written after one that it has.
        is_too_soon = not job.in_queue if snapshot.accounting.error else snapshot.loading
        if is_too_soon and self.finder.shared_paths(job, self._publisher.picture.row_of(job).attempts(job)):
            raise SlurmUnavailable("accounting has not said which other jobs wrote to its log")
        return found

    def diagnose(self, job: Job, steps: Sequence[Step] = ()) -> Finding:
        """Raises SlurmUnavailable while it is too soon to tell whose its logs are."""
        failed = self._publisher.picture.failed_attempt(job) or job
        if self._store.files.machine.host and failed.state == "FAILED":
            # Its log is nearly always read, so one trip both finds it and brings its end.
            attempts = self._publisher.picture.row_of(failed).attempts(failed)
            self._store.files.fetch_ahead([self.finder.stdout(failed, attempts)])
        found = self.find_for_verdict(failed)
        if failed.died:
            finding = self.ending(failed, found).death or Finding("none", "its program died")
        else:
            finding = own_cause(self.diagnoser, failed, found, steps)
        debug("%s: %s, from %s", job.id, finding.cause, [(file.path, file.share) for file in found.files[:8]])
        if job.is_launch or not self._cluster.own:
            return finding
        return found_or_saved(self._store, failed, finding, found.telling)

    def ending(self, job: Job, found: Found) -> Ending:
        """Of a job that Slurm calls completed."""
        failure = recorded_failure(self._store.files, found)
        return Ending(death=failure) if failure else own_ending(self.diagnoser, job, found)

    def supply_recorded_nodes(self, jobs: Sequence[Job]) -> None:
        """CloudAI's record has the nodes of a job that ran, where Slurm's lacks them."""
        corrections = {}
        for job in jobs:
            if nodes := self.finder.recorded_nodes(job):
                corrections[job] = {
                    "node_list": hostlist.compress(nodes),
                    "start": job.start or (job.end and job.end - job.elapsed),
                    "tres": job.tres._replace(nodes=len(nodes)),
                }
        self._poller.correct(corrections)

    def _other_writers(self, job: Job, path: str, appends: bool) -> list[Job]:
        start, end = (job.start or 0) - SKEW, (job.end or self._cluster.now()) + _LATEST_WRITE
        earliest = start - OLDEST_NEWS if appends else start
        snapshot = self._poller.snapshot
        if job.ended and not (snapshot.loading or snapshot.accounting.error):
            with suppress(SlurmUnavailable):  # The snapshot then says so.
                self._poller.read_around(start, end)
                if appends:
                    self._poller.read_around(earliest, start, failures_only=True)
        writers = self._writers.of(path, self._poller.snapshot.jobs, earliest, end)
        return [each for each in writers if each.attempt != job.attempt and (each.end or inf) >= earliest]


def why_no_log(job: Job, found: Found) -> list[str]:
    if job.interactive:
        return [f"{job.id} is interactive, so its output went to a terminal."]
    if job.start is None:
        return [f"{job.id} {'never started' if job.ended else 'has not started'}, so it has no log."]
    return [f"{job.id} has no log{'' if job.ended else ' yet'}. Looked for:", *found.looked]
