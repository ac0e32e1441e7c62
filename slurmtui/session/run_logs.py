"""Reading one job's run from its work and its logs."""

import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from math import inf

from slurmtui.causes.finding import Finding
from slurmtui.launchers.parameters import own_parameters
from slurmtui.logs.files import Log, Unreadable, open_log
from slurmtui.logs.found import Found
from slurmtui.model.cluster import Cluster
from slurmtui.model.job import Attempt, Job
from slurmtui.progress.curve import Curve, curve
from slurmtui.progress.follower import Follower
from slurmtui.progress.parameters import totals_in
from slurmtui.progress.record import Progress
from slurmtui.progress.trouble import nan_words, trouble
from slurmtui.rows.run import Run
from slurmtui.session.job_logs import JobLogs
from slurmtui.settings.values import Settings
from slurmtui.store.store import Store
from slurmtui.system.recent import Recent
from slurmtui.work.files import with_overrides
from slurmtui.work.named_values import named_values
from slurmtui.work.parameters import fit_to_show, other_variables, work_parameters
from slurmtui.work.reader import WorkReader
from slurmtui.work.record import Work
from slurmtui.work.script_file import judged_beside

_MOST_LOGS = 3  # Of one job. Progress bars go to stderr, and some programs keep a log of their own.
_FIND_AGAIN_AFTER = 600
_GLANCE = 3
_FATAL_AFTER = 30  # A job that has just printed its error is merely on its way out.


class _Followed:
    """What is kept of a running job from one look to the next."""

    def __init__(self, follower: Follower) -> None:
        self.follower = follower
        self.began = time.monotonic()
        self.run = Run()
        self.known = 0  # As `RunLogs.known_of` when its work was read.
        self.paths: Sequence[str] = ()
        self.find_at = -inf
        self.sizes: Sequence[int] = ()
        self.fatal: Finding | None = None


class RunLogs:
    """Threads may share one, each for another job."""

    def __init__(self, cluster: Cluster, store: Store, settings: Settings, logs: JobLogs) -> None:
        self._cluster, self._store, self._settings, self._logs = cluster, store, settings, logs
        self._reader = WorkReader(store)
        self._works = Recent[Work](32)
        self._followed: dict[Attempt, _Followed] = {}

    def work(self, job: Job) -> Work:
        """From files alone. An array's tasks share it."""

        def read() -> Work:
            if not self._store.submission([job]) and job.in_queue:
                self._store.refresh_shards([job.base])
            work = self._reader.read(job, self._logs.first_attempts(job))
            if work.written_at_submit:
                work = judged_beside(work, job, self._logs.submitted_next(job))
            return with_overrides(work, job.work_dir, self._store.files)

        return self._works.get((job.base, job.submit, bool(job.submit_line), self.known_of(job)), read)

    def known_of(self, job: Job) -> int:
        """It grows as a job's submit line, record and script come in, any of which may be after the first look."""
        shard = self._store.shard(job.base)
        return bool(job.submit_line) + sum(len(shard.keys_of(table, job.base)) for table in ("submissions", "scripts"))

    def given(self, job: Job) -> Run:
        """A run with only what the job's work tells."""
        work = self.work(job)
        lacks_arguments = not (work.recorded or job.submit_line or work.arguments)
        own = own_parameters(self._store.files, job, self._logs.finder, self._logs.first_attempts(job))
        given = work_parameters(work, job) if own is None else fit_to_show(own)
        run = Run(given, other_variables(work), lacks_arguments=lacks_arguments, is_recorded=work.recorded)
        if own is not None or not given:
            return run
        on_the_line = {name for name, _ in named_values(work.arguments)}
        on_the_line.update(name for name, value in work.exported.items() if value is not None)
        return run._replace(off_the_line=tuple(name for name in given if name not in on_the_line))

    def of_running(self, job: Job) -> Run:
        followed = self._followed.setdefault(job.attempt, _Followed(Follower(job.start, self._settings.metrics)))
        now = self._cluster.now()
        if time.monotonic() >= followed.find_at or followed.known != self.known_of(job):
            self._find(job, followed, now)
        with ExitStack() as stack:
            logs = self._open(followed.paths, stack)
            progress = followed.follower.look(logs, now)
            if (sizes := [log.size for log in logs.values()]) != followed.sizes:
                followed.sizes = sizes
                self._read_ends(followed, logs)
        # A suspended job's time stands still, so its start is taken from the time that it has used.
        found = trouble(progress, now - job.used(now), job.time_limit, now, self._settings.silent_after)
        warnings = found.warnings
        if followed.fatal and all(now - log.mtime > _FATAL_AFTER for log in logs.values()):
            warnings = (("error", f"log says {followed.fatal.summary}"), *warnings)
        if any(name in ("silent", "error") for name, _ in warnings):
            progress = progress._replace(estimate=None)  # Its pace so far says nothing of a run that has stopped.
        return _with_logged(followed.run, followed.follower.parameters, job)._replace(
            progress=progress,
            warnings=warnings,
            remark=found.remark or "",
            may_overrun=found.may_overrun and _is_worth_a_glance(progress, followed, now),
        )

    def of_ended(self, job: Job) -> tuple[Run, Finding | None]:
        """With the death that its script hid, if it did."""
        followed = self._followed.pop(job.attempt, None)
        run = self.given(job)._replace(is_final=True)
        if job.start is None:
            return run, None
        found = self._logs.find_for_verdict(job)
        follower = followed.follower if followed else Follower(job.start, self._settings.metrics)
        follower.expect(run.given)
        paths = _own_paths(found)
        with ExitStack() as stack:
            logs = self._open(paths, stack)
            progress = follower.look(logs, job.end or self._cluster.now())
        is_unreadable = any(file.size and file.path in paths and file.path not in logs for file in found.files)
        run = _with_logged(run, follower.parameters, job)._replace(progress=progress, is_unreadable=is_unreadable)
        if job.state != "COMPLETED":
            return run, None
        if progress.bad_loss:
            run = run._replace(warnings=(("nan", nan_words(progress.bad_loss)),))
        death, error, earlier = self._logs.ending(job, found)
        remark = f"went on after {earlier.summary}" if earlier and not (death or error) else ""
        return run._replace(last_error=error.summary if error else "", remark=remark), death

    def curve(self, job: Job, metric: str) -> Curve:
        """From the log that has the most of it."""
        totals = totals_in(self.given(job).given)
        with ExitStack() as stack:
            logs = self._open(_own_paths(self._logs.find(job)), stack).values()
            curves = [curve(log, metric, patterns=self._settings.metrics, totals=totals) for log in logs]
        return max(curves, key=lambda each: len(each.points), default=Curve("log", ()))

    def forget(self, attempt: Attempt) -> None:
        self._followed.pop(attempt, None)

    def _find(self, job: Job, followed: _Followed, now: float) -> None:
        """A young job's files come and go, so they are sought more often."""
        followed.known = self.known_of(job)
        followed.run = self.given(job)._replace(last_line=followed.run.last_line)
        followed.follower.expect(followed.run.given)
        followed.paths = _own_paths(self._logs.find(job))
        followed.find_at = time.monotonic() + min(_FIND_AGAIN_AFTER, job.used(now) if followed.paths else 0)

    def _open(self, paths: Sequence[str], stack: ExitStack) -> dict[str, Log]:
        logs = {}
        for path in paths:
            with suppress(Unreadable):  # The Log pane gives the reason.
                logs[path] = stack.enter_context(open_log(path, self._store.files))
        return logs

    def _read_ends(self, followed: _Followed, logs: dict[str, Log]) -> None:
        written = [(path, log) for path, log in logs.items() if log.size]
        if written:
            path, log = max(written, key=lambda pair: pair[1].mtime)
            log_end = self._logs.diagnoser.log_end(log, path)
            followed.run, followed.fatal = followed.run._replace(last_line=log_end.last_line), log_end.fatal


def _with_logged(run: Run, logged: Mapping[str, str], job: Job) -> Run:
    """A submit line has lost its quotes, so `--tag first try` reads as "first". The log may have the whole value."""
    whole = {}
    for name, value in () if run.is_recorded else run.given.items():
        printed = logged.get(name) or logged.get(name.replace("-", "_"), "")
        if printed.startswith(f"{value} ") and printed in job.submit_line:
            whole[name] = printed
    return run._replace(logged=logged, given={**run.given, **whole} if whole else run.given)


def _is_worth_a_glance(progress: Progress, followed: _Followed, now: float) -> bool:
    """Whether the log is being written, so that its pace will soon show."""
    is_busy = (progress.rhythm.last_output or 0) > now - _GLANCE
    is_new = time.monotonic() < followed.began + _GLANCE
    return is_busy and is_new


def _own_paths(found: Found) -> list[str]:
    """The main log first. One that other jobs write to says nothing of this one."""
    own = {file.path for file in found.files if file.share == "own" and file.kind != "wrapper"}
    paths = dict.fromkeys([*([found.main.path] if found.main else []), *found.telling])
    return [path for path in paths if path in own][:_MOST_LOGS]
