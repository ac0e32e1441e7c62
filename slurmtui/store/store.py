"""One cluster's saved state: the user's actions, what is known of each submission, and scripts by hash."""

import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

from slurmtui.model.job import Job
from slurmtui.store.claims import Claims
from slurmtui.store.files import Folder
from slurmtui.store.journal import Journal
from slurmtui.store.records import Record, Sighting, Submission, attempt_key, load, submit_of
from slurmtui.store.submission_store import IDS_A_SHARD, SubmissionStore
from slurmtui.system.errors import CannotSave
from slurmtui.system.files import Files, is_file

_CLOCK_SLACK = 600


class Store(SubmissionStore):
    def __init__(self, folder: Folder) -> None:
        super().__init__(folder)
        self.claims = Claims(folder / "claims")
        self._causes: dict[str, Journal] = {}

    @property
    def problems(self) -> list[str]:
        return list(self.folder.problems.values())

    def records(self, table: str, kind: type[Record]) -> dict[str, Record]:
        """A table of actions as of the last `actions.refresh()`, oldest first."""
        return {key: load(kind, stored) for key, stored in self.actions.items(table).items()}

    def save(self, table: str, records: Mapping[str, Any]) -> None:
        """Save action records by key. None removes one."""
        self.actions.put(table, {key: record and record._asdict() for key, record in records.items()})

    def shard(self, base: int, fresh: bool = False) -> Journal:
        """What is known of jobs lies in one journal for each run of ids, read only when a job in it is asked about."""
        return self.shard_named(str(base // IDS_A_SHARD), fresh)

    def shard_named(self, name: str, fresh: bool = False) -> Journal:
        journal = self._shards.get(name)
        if journal is None or fresh:
            journal = journal or Journal(self.folder / "jobs" / name)
            journal.refresh()
        return self._shards.setdefault(name, journal)

    def refresh_shards(self, bases: Iterable[int]) -> None:
        for number in {base // IDS_A_SHARD for base in bases}:
            self.shard_named(str(number), fresh=True)

    def unload_shards(self, needed: Iterable[int]) -> None:
        """Keep in memory only the journals of these ids, or weeks of watching would gather all there are."""
        names = {str(number) for number in {base // IDS_A_SHARD for base in needed}}
        for journals in (self._shards, self._causes):
            for name in journals.copy().keys() - names:
                journals.pop(name, None)

    def causes(self, base: int) -> Journal:
        """The causes that were found. They lie apart from the rest, which is read far more often."""
        name = str(base // IDS_A_SHARD)
        journal = self._causes.get(name)
        if journal is None:
            journal = Journal(self.folder / "causes" / name)
            journal.refresh()
        return self._causes.setdefault(name, journal)

    def sighting(self, job: Job) -> Sighting | None:
        if job.queued:
            return _sighting_of(job)
        return self.saved_sighting(job)

    def saved_sighting(self, job: Job) -> Sighting | None:
        stored = self.shard(job.base).get("sightings", attempt_key(job))
        return None if stored is None else load(Sighting, stored)

    def remember(self, jobs: Iterable[Job]) -> None:
        """Keep what only the controller knows, once for each submission and again if it changes."""
        news: dict[int, dict[str, Any]] = {}
        # Of an array's records the range speaks for all, since it has the throttle.
        for key, job in {attempt_key(job): job for job in sorted(jobs, key=lambda job: bool(job.task_range))}.items():
            if not job.queued or job.interactive:
                continue
            stored = self.shard(job.base).get("sightings", key) or {}
            seen = {name: value for name, value in _sighting_of(job)._asdict().items() if value}
            if " " in job.queued.command and "command" not in stored:
                seen["command"] = _without_arguments(self.files, job.queued.command)
            # The dependency and the name that the log was opened under are both lost later.
            seen |= {name: stored[name] for name in ("command", "dependency", "name") if name in stored}
            if stored | seen != stored:
                news.setdefault(job.base // IDS_A_SHARD, {})[key] = stored | seen
        with suppress(CannotSave):  # It is among the problems, and watching goes on.
            for number, entries in news.items():
                self.shard_named(str(number)).put("sightings", entries)

    def submission(self, attempts: Iterable[Job]) -> Submission | None:
        """The record for a job, given its known attempts: a requeue changes the submit time but not the record."""
        ordered = sorted(attempts, key=lambda job: job.submit)
        first = ordered[0]
        shard = self.shard(first.base)
        keys = [attempt_key(job) for job in reversed(ordered) if shard.get("submissions", attempt_key(job))]
        if not keys:
            keys = [key for key in shard.keys_of("submissions", first.base) if _fits(shard, key, first)]
            keys.sort(key=lambda key: abs(submit_of(key) - first.submit))
        return load(Submission, shard.get("submissions", keys[0])) if keys else None

    def saved_script_name(self, attempts: Iterable[Job]) -> str | None:
        """The blob with the controller's copy of a script, as saved when the job failed."""
        return next(filter(None, (self.shard(job.base).get("scripts", attempt_key(job)) for job in attempts)), None)

    def save_scripts(self, scripts: Mapping[Job, bytes]) -> None:
        names = {script: self.save_blob(script) for script in set(scripts.values())}
        by_shard: dict[Journal, dict[str, str]] = {}
        for job, script in scripts.items():
            by_shard.setdefault(self.shard(job.base), {})[attempt_key(job)] = names[script]
        for shard, entries in by_shard.items():
            shard.put("scripts", entries)


def _sighting_of(job: Job) -> Sighting:
    assert job.queued
    return Sighting(
        job.stdout or "",
        job.stderr or "",
        job.name if job.start or not job.name.isascii() else "",
        "" if job.in_array else job.queued.batch_host,
        job.queued.command,
        job.queued.dependency,
        job.throttle,
        "" if job.work_dir.isascii() else job.work_dir,
    )


def _without_arguments(files: Files, command: str) -> str:
    """On 22.05 the script's arguments follow its path, and they may hold secrets."""
    words = command.split(" ")
    paths = (" ".join(words[:count]) for count in range(1, min(len(words), 8) + 1))
    return next((path for path in paths if is_file(files, path)), words[0])


def _fits(shard: Journal, key: str, job: Job) -> bool:
    """Whether a record under another submit time is this job's, and not that of an older job with its id."""
    stored, submit = shard.get("submissions", key), submit_of(key)
    if not stored:
        return False
    if not stored.get("time_is_exact", True) and abs(submit - job.submit) < _CLOCK_SLACK:
        return True
    # Without accounting, a requeued job's first submit time is lost, and only its script ties it to the record.
    if not (job.restarts and job.queued and submit < job.submit):
        return False
    recorded = os.path.normpath(os.path.join(stored["folder"], stored.get("script_path") or ""))
    if not job.queued.command:
        return not stored.get("script_path") and recorded == job.work_dir
    return f"{os.path.normpath(job.queued.command)} ".startswith(f"{recorded} ")
