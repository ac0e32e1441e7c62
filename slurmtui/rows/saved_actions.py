"""The user's saved actions, indexed for the rows that they bear on."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from slurmtui.causes.finding import Finding
from slurmtui.model.job import Attempt, Exit, Job
from slurmtui.rows.guards import Guards
from slurmtui.store.files import unique_name
from slurmtui.store.records import Attempts, Dismissal, Launch, Rerun, base_of, name_attempts
from slurmtui.store.store import Store

_TABLES = (
    "reruns",
    "dismissals",
    "launches",
    "launched",
    "handled",
    "bookmarks",
    "flagged",
    "witnesses",
    "checked",
    "guards",
    "healings",
    "deaths",
)
FLAG_LASTS = 7 * 86400  # From when it was first shown.
OLDEST_NEWS = 30 * 86400
_LATE_RECORDS = 300

_Table = Mapping[str, tuple[float, Any]]  # Each value with the time at which it was saved.


class SavedActions:
    """Not changed once made."""

    def __init__(self, store: Store | None = None) -> None:
        self._tables: list[object] = []
        self.reruns: dict[int, list[Rerun]] = defaultdict(list)
        self.rerun_keys: dict[int, list[str]] = defaultdict(list)
        self._rerun_attempts: dict[int, list[tuple[Attempts, Rerun]]] = {}
        self.rerun_by_id: dict[int, Rerun] = {}
        self.unfinished: dict[str, Rerun] = {}
        self.dismissals: dict[int, list[Dismissal]] = defaultdict(list)
        self.launches: dict[str, Launch] = {}
        self.launched: dict[str, int] = {}
        self.handled: dict[str, str] = {}
        self.bookmarks: frozenset[str] = frozenset()
        self.flagged: dict[str, int] = {}  # When each failed.
        self._flagged_at: _Table = {}
        self._dismissed_at: _Table = {}
        self._witnesses: _Table = {}
        self.checked_until: float = 0
        self.ends_read_until: float = 0
        self.deaths: dict[Attempt, int] = {}
        self.guards = Guards(store)
        if store:
            self._read(store)
        self.launched_ids = frozenset(key.partition("@")[0] for key in self.launched)
        self._launch_by_base = {base_of(key): (key, number) for key, number in self.launched.items()}

    def _read(self, store: Store) -> None:
        actions = store.actions
        self._tables = [actions.table(name) for name in _TABLES]
        self.launches = store.records("launches", Launch)
        self.launched = actions.items("launched")
        self.handled = actions.items("handled")
        self.bookmarks = frozenset(actions.items("bookmarks"))
        self.flagged = actions.items("flagged")
        self._flagged_at = actions.table("flagged")
        self._dismissed_at = actions.table("dismissals")
        self._witnesses = actions.table("witnesses")
        self.checked_until = actions.get("checked", "failures") or 0
        self.ends_read_until = actions.get("checked", "ends") or 0
        self.deaths = _deaths(actions.items("deaths"))
        for key, rerun in store.records("reruns", Rerun).items():
            self._add_rerun(key, rerun)
        for key, dismissal in store.records("dismissals", Dismissal).items():
            self.dismissals[base_of(key)].append(dismissal)

    def _add_rerun(self, key: str, rerun: Rerun) -> None:
        if rerun.stage != "done":
            self.unfinished[key] = rerun
        if rerun.stage in ("releasing", "done"):
            self.reruns[rerun.base].append(rerun)
            self.rerun_keys[rerun.base].append(key)
            if rerun.id:
                self.rerun_by_id[rerun.id] = rerun

    def refreshed(self, store: Store) -> "SavedActions":
        current = self._tables and all(store.actions.table(n) is t for n, t in zip(_TABLES, self._tables, strict=True))
        return self if current else SavedActions(store)

    def unseen_since(self, now: float) -> float:
        """A failure that ended after this and has no saved flag is still news."""
        return max(now - OLDEST_NEWS, min(now - FLAG_LASTS, self.checked_until))

    def has_expired(self, base: int, end: int, now: float) -> bool:
        shown_at, last_end = self._flagged_at.get(f"{base}@", (0, None))
        if last_end is not None and end <= last_end:
            return bool(max(shown_at, end) < now - FLAG_LASTS)
        return end < self.unseen_since(now)

    def dismissed_since(self, moment: float) -> list[int]:
        return [base_of(key) for key, (at, dismissal) in self._dismissed_at.items() if dismissal and at > moment]

    def witnesses(self, job: Job) -> tuple[Sequence[int], float]:
        """The jobs that a failure's last verdict rested on, and since when its namesakes are still to be weighed."""
        saved_at, bases = self._witnesses.get(f"{job.base}@", (0, None))
        if bases is None or (job.end or 0) > self.flagged.get(f"{job.base}@", 0):
            return (), job.submit
        return bases, max(saved_at - _LATE_RECORDS, self.checked_until)

    def rerun_of(self, job: Job) -> Rerun | None:
        """The latest rerun that was made of an attempt."""
        if job.base in self.reruns and job.base not in self._rerun_attempts:  # Parsed once, not for each task.
            self._rerun_attempts[job.base] = [(Attempts(rerun.of), rerun) for rerun in reversed(self.reruns[job.base])]
        return next((rerun for attempts, rerun in self._rerun_attempts.get(job.base, ()) if job in attempts), None)

    def as_it_ended(self, job: Job) -> Job:
        """Undo accounting's habit of calling a failed attempt REQUEUED once it has been rerun."""
        rerun = self.rerun_of(job) if job.state == "REQUEUED" else None
        return job._replace(state=rerun.state) if rerun and rerun.state else job

    def original(self, job: Job) -> str | None:
        """The id of the job that this one reruns."""
        rerun = self.rerun_by_id.get(job.base)
        if rerun is None or not is_result(job, rerun):
            return None
        return job._replace(base=rerun.base).id

    def reruns_behind(self, job: Job) -> list[Rerun]:
        """The rerun that made a job, then the one that made its original, and so on."""
        found: list[Rerun] = []
        rerun = self.rerun_by_id.get(job.base) if self.original(job) else None
        while rerun and rerun not in found:
            found.append(rerun)
            rerun = self.rerun_by_id.get(rerun.base)
        return found

    def launch_of(self, job: Job) -> int | None:
        key, number = self._launch_by_base.get(job.base, ("", 0))
        submit = int(key.partition("@")[2] or 0)
        # The id may have been recycled since, while a requeue also moves the submit time.
        return number if key and (abs(job.submit - submit) < 600 or job.restarts) else None

    def failed_launches(self) -> dict[int, tuple[Job, ...]]:
        failed = {
            key: each for key, each in self.launches.items() if each.ended and (each.status or not each.found_jobs)
        }
        return {-int(key): (_launch_record(-int(key), launch),) for key, launch in failed.items()}


def _deaths(keys: Iterable[str]) -> dict[Attempt, int]:
    """The completed attempts whose logs ended in a death, each with its submission's id."""
    deaths = {}
    for key in keys:
        submit, _, raw_id = key.partition("@")[2].partition(":")
        if submit.isdecimal() and raw_id.isdecimal():
            deaths[int(raw_id), int(submit)] = base_of(key)
    return deaths


def is_result(job: Job, rerun: Rerun) -> bool:
    """Whether a job with a rerun's id is that rerun, and not a stranger that has the id before or after it."""
    return job.submit == rerun.submit or (job.submit > (rerun.submit or 0) and bool(job.restarts))


def launch_title(launch: Launch) -> str:
    return " ".join(word.rpartition("/")[2] for word in launch.command[:3])


def _launch_record(number: int, launch: Launch) -> Job:
    from slurmtui.logs.patterns import escape

    status = launch.status or 0
    return Job(
        base=number,
        raw_id=number,
        submit=launch.started,
        name=launch_title(launch),
        state="FAILED",
        start=launch.started,
        end=launch.ended,
        elapsed=(launch.ended or launch.started) - launch.started,
        exit=Exit(signal=-status) if status < 0 else Exit(status),
        work_dir=launch.folder,
        submit_line=" ".join(launch.command),
        stdout=escape(launch.stdout),
        stderr=escape(launch.stderr),
    )


def dismissals_for(jobs: Iterable[Job], findings: Mapping[Job, Finding]) -> dict[str, Dismissal]:
    """Records that dismiss these attempts. For the jobs in `findings`, later tasks that fail alike are covered too."""
    grouped = defaultdict(list)
    for job in jobs:
        grouped[job.base, job.pending, findings[job].likeness if job in findings and job.in_array else ""].append(job)
    return {
        f"{base}@{unique_name()}": Dismissal(name_attempts(alike), pending, likeness)
        for (base, pending, likeness), alike in grouped.items()
    }
