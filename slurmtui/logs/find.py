"""Finding every log of a job, with few file calls and no Slurm call."""

import os
import re
from collections.abc import Iterator, Sequence

from slurmtui.logs.cloudai import RECORD, read_record
from slurmtui.logs.found import Found, LogFile, labels
from slurmtui.logs.job_ids import job_ids_of, read_ends
from slurmtui.logs.launchers import BRIDGE_FAILED, FOREIGN, OUTPUT, USUAL, Launcher, Logs, Sign, recognise
from slurmtui.logs.listings import Listings, natural
from slurmtui.logs.matches import Match, Writers, describe, distinct, same_job, tidy
from slurmtui.logs.origin import Origin, Origins
from slurmtui.logs.ownership import SKEW
from slurmtui.logs.patterns import (
    ANY,
    NUMBER,
    WILD,
    aside_name,
    escape,
    expand,
    has_id,
    is_unique,
    letters,
    log_patterns,
    other_readings,
    step_wildcard,
)
from slurmtui.logs.places import LogFolders
from slurmtui.model.job import Job
from slurmtui.sbatch.options import value_of
from slurmtui.store.store import Store
from slurmtui.system.files import Files, exists, is_file
from slurmtui.system.recent import Recent
from slurmtui.work.script_file import NEXT_SUBMISSION

MOST_FILES = 256
_EARLIER_ATTEMPTS = 5
_LAST_RUNS = 100
_TORCHRUN_FILES = ("stdout.log", "stderr.log", "error.json")


class Finder:
    """Safe to share between threads. `attempts` are all the known records of the job."""

    def __init__(self, store: Store, user: str, extra_globs: Sequence[str] = ()) -> None:
        self._store, self._files = store, store.files
        self._user = user
        self._extra_globs = [glob.replace("**", "*").replace("*", ANY) for glob in extra_globs]
        self._listings = Listings(store.files)
        self._origins = Origins(store, user)
        self._submissions = Recent[tuple[Origin, Launcher | None]](1024**2, lambda kept: 4096 + len(kept[0].script))
        self._announced = Recent[set[int]](50_000, lambda ids: 50 + len(ids))

    def find(
        self,
        job: Job,
        attempts: Sequence[Job] = (),
        kept_aside: bool = False,
        wrappers: Sequence[str] = (),
        writers: Writers = lambda *_: (),
    ) -> Found:
        places = self._places(job, attempts)
        job = places.job
        looked, own = self._slurm_logs(places, kept_aside)
        programs = self._programs(places, kept_aside)
        # With submitit, stdout is also rank 0's file.
        first = [each._replace(weight=programs.pop(each.path, each).weight) for each in own]
        rest = sorted(programs.values(), key=lambda each: (each.weight == FOREIGN, natural(each.path)))
        shown = rest[:MOST_FILES] + self._wrappers(places, wrappers)
        matches = distinct(first + sorted(shown, key=lambda each: natural(each.path))).values()
        files = []
        for match in matches:
            file = describe(self._files, match, job, attempts, writers, kept_aside)
            if file and (is_unique(match.pattern, job) or not self._is_anothers(file, places, writers)):
                files.append(file)
        named = zip(files, labels([file.label for file in files]), strict=True)
        missing = next((os.path.dirname(path) for path in looked if _lacks_folder(self._files, path, job, own)), "")
        shown_files = tuple(file._replace(label=label) for file, label in named)
        return Found(shown_files, looked, places.launcher, len(rest[MOST_FILES:]), missing)

    def shared_paths(self, job: Job, attempts: Sequence[Job] = ()) -> list[str]:
        """The paths that a job writes to and that do not have its own id in them. No log is looked at."""
        if job.start is None or job.is_launch or job.interactive:
            return []
        places = self._places(job, attempts)
        patterns = (*self._patterns(job, places.origin), *places.origin.logs.outputs)
        shared = [pattern for pattern in patterns if WILD not in pattern and not is_unique(pattern, job)]
        return [tidy(path) for pattern in shared for path in self._on_either_host(pattern, places.job)]

    def _on_either_host(self, pattern: str, job: Job) -> Iterator[str]:
        """Before 26.05 %N is the host's name. That of a node which is this very machine need not be the node's."""
        yield expand(pattern, job, self._user)
        if "N" in letters(pattern):
            yield expand(pattern, job, self._user, self._host())

    def _host(self) -> str:
        return self._files.machine.node_name.partition(".")[0]

    def _is_anothers(self, file: LogFile, places: LogFolders, writers: Writers) -> bool:
        """A loop may have rewritten the script for its next job, and the log's name with it."""
        job, work = places.job, places.origin.work
        if file.share == "own" or not (work.changed or work.written_at_submit):
            return False
        reported = job.stdout is not None or self._store.sighting(job) or value_of(work.options, "output")
        if reported and file.kind != "program":
            return False
        others = writers(file.label, False)
        return any(each.base > job.base and each.submit <= job.submit + NEXT_SUBMISSION for each in others)

    def launcher(self, job: Job, attempts: Sequence[Job] = ()) -> Launcher | None:
        return self._places(job, attempts).launcher

    def stdout(self, job: Job, attempts: Sequence[Job] = ()) -> str:
        """Where it is, or will be. No file is looked at."""
        places = self._places(job, attempts)
        return os.path.normpath(expand(places.stdout, places.job, self._user))

    def at_risk(self, job: Job, attempts: Sequence[Job], requeue: bool) -> list[str]:
        """The program's files that a rerun would overwrite. Slurm's stdout and stderr are not among them."""
        places = self._places(job, attempts)
        own = {each.path for each in self._slurm_logs(places, kept_aside=False)[1]}
        reused = []
        for each in self._programs(places, kept_aside=False).values():
            if not each.pattern or each.appends or each.path in own:
                continue
            gets_a_new_name = "r" in letters(each.pattern) if requeue else has_id(each.pattern)
            if not gets_a_new_name and is_file(self._files, each.path):
                reused.append(each.path)
        return sorted(reused, key=natural)

    def stale_markers(self, job: Job, attempts: Sequence[Job] = ()) -> list[str]:
        """Files that would mislead the job if it were requeued."""
        places = self._places(job, attempts)
        return _existing(places, places.launcher.stale if places.launcher else ())

    def attach_script(self, job: Job, attempts: Sequence[Job] = ()) -> str | None:
        places = self._places(job, attempts)
        return next(iter(_existing(places, places.launcher.attach if places.launcher else ())), None)

    def recorded_nodes(self, job: Job) -> tuple[str, ...]:
        """The job's nodes according to CloudAI, for a job whose own record has none."""
        places = self._places(job, ())
        paths = places.paths(("{above}/" if places.launcher else "{out}/") + RECORD)
        records = (read_record(self._files, path) for path in paths if self._listings.shared_status(path))
        return next((record.nodes for record in records if record and record.base == job.base), ())

    def _places(self, job: Job, attempts: Sequence[Job]) -> LogFolders:
        if job.het_offset:  # The script runs, and logs, in the first part.
            leaders = (each for each in attempts if each.attempt == (job.base, job.submit))
            job = next(leaders, job._replace(raw_id=job.base, het_offset=0))
        if job.restarts is None:
            job = job._replace(restarts=len({each.submit for each in same_job(job, attempts, later=False)}))
        key = (job.base, job.submit, job.work_dir, job.stdout, job.ended, bool(attempts), bool(job.submit_line))
        origin, launcher = self._submissions.get(key, lambda: self._recognise(job, [job, *attempts]))
        return LogFolders(self._files, job, self._user, origin, self._patterns(job, origin)[0], launcher)

    def _patterns(self, job: Job, origin: Origin) -> tuple[str, str]:
        return log_patterns(job, self._store.sighting(job) if job.stdout is None else None, origin.work.all_options)

    def _recognise(self, job: Job, attempts: Sequence[Job]) -> tuple[Origin, Launcher | None]:
        origin = self._origins.of(job, attempts)
        if job.interactive:
            return origin, None
        places = LogFolders(self._files, job, self._user, origin, self._patterns(job, origin)[0])

        def is_there(glob: str) -> bool:
            return any(map(self._listings.shared_status, places.paths(glob)))

        comment = (job.queued and job.queued.comment) or value_of(origin.work.all_options, "comment") or ""
        launcher = recognise(Sign(job.name, comment, places.stdout, origin.work.full_path, origin.script), is_there)
        if launcher and launcher.hostfile and not is_there(launcher.hostfile):
            launcher = launcher._replace(fixed_nodes="")
        return origin, launcher

    def _slurm_logs(self, places: LogFolders, kept_aside: bool) -> tuple[tuple[str, ...], list[Match]]:
        job = places.job
        if not job.is_launch and (job.interactive or job.start is None):
            return (), []
        looked, matches = [], []
        for kind, pattern in zip(("stdout", "stderr"), self._patterns(job, places.origin), strict=True):
            if not pattern:
                continue
            looked.append(os.path.normpath(expand(pattern, job, self._user)))
            if looked[-1] == os.devnull:
                continue
            if existing := self._first_existing(pattern, job, kept_aside):
                path, status = existing
                appends = (value_of(places.origin.work.all_options, "open-mode") or "").startswith("a")
                matches.append(Match(path, "wrapper" if job.is_launch else kind, USUAL, pattern, status, appends))
        return tuple(looked), matches

    def _first_existing(self, pattern: str, job: Job, kept_aside: bool) -> tuple[str, os.stat_result] | None:
        for path in self._candidates(pattern, job, kept_aside):
            status = self._files.status(path)
            if status is None and kept_aside:
                status = self._files.status(aside_name(path, job))
            if status:
                return tidy(path), status
        return None

    def _candidates(self, pattern: str, job: Job, kept_aside: bool) -> Iterator[str]:
        """Lazily, since the first nearly always exists."""
        yield from self._on_either_host(pattern, job)
        if not job.is_launch and (seen := self._store.saved_sighting(job)):
            yield expand(pattern, job._replace(name=seen.name or job.name), self._user, seen.batch_host)
        for other in other_readings(pattern, job, self._user):
            yield from sorted(self._match(other, job, kept_aside)) if WILD in other else [other]

    def _match(self, wildcard: str, job: Job, kept_aside: bool) -> list[str]:
        paths = self._listings.match(wildcard, job.end)
        if kept_aside:  # The file may have been moved rather than copied.
            ending = aside_name("", job)
            paths += [path.removesuffix(ending) for path in self._listings.match(wildcard + ending, job.end)]
        return [tidy(path) for path in paths]

    def _step_files(self, pattern: str, job: Job, kept_aside: bool) -> list[str]:
        def on(node: str) -> list[str]:
            return self._match(step_wildcard(pattern, job, self._user, node), job, kept_aside)

        if "N" not in letters(pattern):
            return on("")
        by_node = [path for node in job.nodes[:MOST_FILES] for path in on(node)]
        return by_node or on(ANY if has_id(pattern) else self._host())

    def _programs(self, places: LogFolders, kept_aside: bool) -> dict[str, Match]:
        job = places.job
        if job.start is None or job.is_launch:
            return {}
        matches = [*self._named(places, kept_aside), *self._torchrun(places)]
        for glob in self._extra_globs:
            pattern = os.path.join(escape(job.work_dir), re.sub("^~(?=/)", lambda _: escape(self._files.home()), glob))
            weight = _weight_among_tasks(pattern, job, USUAL)
            matches += [Match(path, "program", weight) for path in self._step_files(pattern, job, kept_aside)]
        for count in range(job.restarts or 0)[-_EARLIER_ATTEMPTS:]:
            earlier = LogFolders(
                self._files, job._replace(restarts=count), self._user, places.origin, places.stdout, places.launcher
            )
            matches += [Match(each.path, each.kind, FOREIGN) for each in self._named(earlier, kept_aside=False)]
        return distinct(each for each in matches if each.path != os.devnull)

    def _named(self, places: LogFolders, kept_aside: bool) -> Iterator[Match]:
        """The launcher's table goes first, since it knows better than the script what each file is for."""
        patterns = [(each, logs.weight) for logs in _logs(places, "program") for each in places.patterns(logs.glob)]
        for pattern, weight in (*patterns, *((pattern, OUTPUT) for pattern in places.origin.logs.outputs)):
            for path in self._step_files(pattern, places.job, kept_aside):
                yield Match(path, "program", weight, pattern, appends=pattern in places.origin.logs.appended)

    def _torchrun(self, places: LogFolders) -> Iterator[Match]:
        job = places.job
        for pattern in places.origin.logs.torchrun:
            # A run's folder ends in random letters, so only its time ties it to this attempt.
            for run in self._step_files(pattern, job, kept_aside=False)[: 5 * _LAST_RUNS]:
                status = self._listings.shared_status(run)
                if status and (job.start or 0) - SKEW <= status.st_mtime <= (job.end or status.st_mtime) + SKEW:
                    for name in _TORCHRUN_FILES:
                        for path in self._listings.match(f"{run}/attempt_{NUMBER}/{NUMBER}/{name}", job.end):
                            yield Match(path, "program", _weight_among_tasks(pattern, job, USUAL))

    def _wrappers(self, places: LogFolders, known: Sequence[str]) -> list[Match]:
        job = places.job
        given = [Match(tidy(path), "wrapper", status=self._listings.shared_status(path)) for path in known]
        launcher = [each for logs in _logs(places, "wrapper") for each in self._launcher_logs(places, logs)]
        matches = []
        for group in (launcher, [each for each in given if each.status]):
            own = job.is_launch or self._tell_only_of(job, [each for each in group if each.weight != FOREIGN])
            matches += [each if own else each._replace(weight=FOREIGN) for each in group]
        return matches

    def _launcher_logs(self, places: LogFolders, logs: Logs) -> list[Match]:
        job = places.job
        for pattern in places.patterns(logs.glob):
            wildcard = step_wildcard(pattern, job, self._user)
            if wildcard.endswith(ANY) and not self._listings.shared_status(wildcard.removesuffix(ANY)):
                continue  # Spares a listing of each folder above.
            paths = sorted(self._listings.match(wildcard, job.submit))[-_LAST_RUNS:] if WILD in wildcard else [wildcard]
            found = [(status, path) for path in paths if (status := self._listings.shared_status(path))]
            if logs.one_run:  # The first run to end after the submission is the one that made it.
                since = [each for each in found if each[0].st_mtime >= job.submit - 1]
                found = sorted(since, key=lambda each: each[0].st_mtime)[:1]
            if found:
                return [Match(tidy(path), logs.kind, logs.weight, status=status) for status, path in found]
        return []

    def _tell_only_of(self, job: Job, wrappers: Sequence[Match]) -> bool:
        """Wrapper logs are appended to and shared, so an error in them is this job's only if no other run is there."""
        if job.in_array or job.restarts:
            return False

        def runs_in(wrapper: Match) -> set[int]:
            version = wrapper.status and (wrapper.status.st_size, wrapper.status.st_mtime)
            return self._announced.get((wrapper.path, version), lambda: _runs_in(self._files, wrapper.path))

        return {run for wrapper in wrappers for run in runs_in(wrapper)} == {job.base}


def _runs_in(files: Files, path: str) -> set[int]:
    """The jobs that a wrapper log announces, and 0 for a launch that gave none."""
    text = read_ends(files, path)
    return job_ids_of(text) | ({0} if BRIDGE_FAILED.search(text) else set())


def _logs(places: LogFolders, kind: str) -> list[Logs]:
    return [logs for logs in places.launcher.logs if logs.kind == kind] if places.launcher else []


def _existing(places: LogFolders, globs: Sequence[str]) -> list[str]:
    return [path for glob in globs for path in places.paths(glob) if places.files.status(path)]


def _weight_among_tasks(pattern: str, job: Job, weight: int) -> int:
    """Tasks run side by side, so in an array only the name can tell whose a file is."""
    return weight if not job.in_array or is_unique(pattern, job) or "a" in letters(pattern) else FOREIGN


def _lacks_folder(files: Files, path: str, job: Job, found: Sequence[Match]) -> bool:
    """Before 23.02 Slurm does not make a log's folder, and the job fails at once."""
    died_at_once = job.state == "FAILED" and job.elapsed < 10 and not job.is_launch
    return died_at_once and all(each.path != path for each in found) and not exists(files, os.path.dirname(path))
