"""Which run is which: the parameters that tell a job from its siblings, and what sets failures apart."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from itertools import islice
from math import comb, isfinite

from slurmtui.launchers.names import has_wildcards_in_name, wildcards_of
from slurmtui.model.job import Job
from slurmtui.rows.flags import has_failed
from slurmtui.rows.picture import Picture
from slurmtui.rows.row import Row, before_ended
from slurmtui.rows.run import Run, ran_a_script
from slurmtui.work.record import reported_work

MOST_SIBLINGS = 1000  # That are compared: the first in the list.
_MOST_UNREAD = 40
_LONG_VALUE = 12
_CHANCE = 0.05
# Any two jobs differ in these, whatever they compute.
_INCIDENTAL = re.compile(
    r"(?i)(?:^|[_.])(?:host(?:name)?|node(?:s|list|name)?|p?pid|port|addr|ip|date|time(?:stamp)?|start(?:ed)?|job"
    r"|jobid|id|uuid|rank|devices?|tmp(?:dir)?|tty|socket|pane|pwd|oldpwd)$"
)


class Siblings:
    """The tasks of an array, the jobs of a launch, or jobs with one name and script. It keeps what it works out."""

    def __init__(self, picture: Picture, earlier: "Siblings | None" = None, among: Sequence[Job] = ()) -> None:
        """The jobs in `among` are taken for siblings, whatever they are."""
        self.picture, self._among = picture, list(among)
        self._namesakes: dict[Hashable, list[Row]] | None = None
        self._families: dict[Hashable, list[Job]] = {}
        self._differing: dict[Hashable, list[str]] = {}
        self._reported: dict[tuple[int, int], Run] = {}
        self._families_in: dict[tuple[str, str], set[str]] = {}  # By name and folder.
        if earlier and _kinship(earlier.picture) == _kinship(picture):
            self._namesakes, self._families, self._reported = earlier._namesakes, earlier._families, earlier._reported
            if earlier.picture.runs is picture.runs:
                self._differing = earlier._differing

    @classmethod
    def across(cls, groups: Sequence[tuple[Picture, Sequence[Job]]]) -> "list[Siblings]":
        """One for each cluster's jobs, which are taken for siblings of the other clusters' too."""
        parts = [cls(picture, among=jobs) for picture, jobs in groups]
        runs = [part._run(job) for part in parts for job in part._among]
        read = [picture.runs[job.attempt] for picture, jobs in groups for job in jobs if job.attempt in picture.runs]
        differing = _differing(runs, read)
        for part in parts:
            part._differing[None] = differing
        return parts

    def of(self, job: Job) -> list[Job]:
        """The job is among them, unless there are too many."""
        if self._among:
            return self._among
        key = self._family_key(job)
        if key not in self._families:
            rows = self._rows_named_as(job)
            own = [row for row in rows if self._family_key(row.jobs[0]) == key]
            self._families[key] = list(islice((each for row in own for each in row.jobs), MOST_SIBLINGS))
        return self._families[key]

    def parameters(self, job: Job) -> dict[str, str]:
        """All that are known."""
        run = self._run(job)
        if not (run.logged or run.variables):
            return dict(run.given)
        values = _values(run)
        return {**run.given, **{name: values[name] for name in self.differing(job) if name in values}}

    def value(self, job: Job, name: str) -> str | None:
        values = _values(self._run(job))
        meant = names_meant(name, values)
        if len(meant) > 1:  # Then it is the one that the row shows.
            meant = [each for each in meant if each in self.differing(job)]
        return values[meant[0]] if len(meant) == 1 else None

    def telling(self, jobs: Sequence[Job]) -> dict[str, str]:
        """The values that these jobs share and some sibling does not, the shortest first."""
        differing = self.differing(jobs[0])
        first = _values(self._run(jobs[0])) if differing else {}
        shared = {name: first[name] for name in differing if name in first}
        for job in jobs[1:MOST_SIBLINGS]:
            if not shared:
                break
            own = _values(self._run(job))
            shared = {name: value for name, value in shared.items() if own.get(name) == value}
        return shared

    def label(self, jobs: Sequence[Job]) -> str:
        """What follows the name in a row."""
        return "" if len(jobs) == 1 and has_wildcards_in_name(jobs[0]) else briefly(self.telling(jobs))

    def failed_alike(self, job: Job) -> list[Job]:
        """Its siblings that failed as it did."""
        picture, likeness = self.picture, self.picture.finding(job).likeness
        failed = [each for each in self.of(job) if has_failed(each, picture.uid)]
        return [each for each in failed if picture.finding(each).likeness == likeness] or [job]

    def sets_apart(self, failed: Sequence[Job]) -> str:
        """What all these failures have and no completed sibling has, if that is unlikely to be chance."""
        siblings = self.of(failed[0])
        completed = [job for job in siblings if job.state == "COMPLETED" and not job.died]
        compared = [*failed, *completed]
        if len(failed) < 2 or len(siblings) >= MOST_SIBLINGS or not all(map(self.picture.is_read, compared)):
            return ""
        values = [_values(self._run(job)) for job in compared]
        names = [name for name in self.differing(failed[0]) if self._is_known_for_all(name, compared)]
        holders: dict[tuple[str, str | float], set[int]] = defaultdict(set)
        for place, own in enumerate(values):
            for name in own.keys() & names:
                holders[name, as_number(own[name])].add(place)  # 1e-3 is 0.001.
        # Failures that fell at random would match one of the values that just so many jobs have this often.
        rivals = {frozenset(places) for places in holders.values() if len(places) == len(failed)}
        if len(rivals) > _CHANCE * comb(len(compared), len(failed)):
            return ""
        apart = {name for (name, _), places in holders.items() if places == set(range(len(failed)))}
        if not apart:
            return ""
        shown = written({name: values[0][name] for name in names if name in apart})
        return f"all {len(failed):,} have {shown}, and none of the {len(completed):,} that completed"

    def _is_known_for_all(self, name: str, jobs: Sequence[Job]) -> bool:
        runs = [self._run(job) for job in jobs]
        holder = next((run for run in runs if name in _values(run)), None)
        return holder is not None and all(name in _values(run) or _lacks(run, name, holder) for run in runs)

    def _run(self, job: Job) -> Run:
        """Its submit line may tell until it has been read, or if it was read before accounting gave that line."""
        run = self.picture.runs.get(job.attempt)
        if run and (run.given or not job.in_queue):
            return run
        if job.attempt not in self._reported:
            self._reported[job.attempt] = Run(self._reported_parameters(job))
        reported = self._reported[job.attempt]
        return run._replace(given=reported.given) if run else reported

    def _reported_parameters(self, job: Job) -> dict[str, str]:
        if not job.submit_line:
            return {}
        from slurmtui.work.parameters import fit_to_show, work_parameters

        wildcards = wildcards_of(job)
        if wildcards is not None:
            return fit_to_show(wildcards)
        return work_parameters(self.picture.work(job), job) if ran_a_script(job) else {}

    def differing(self, job: Job) -> list[str]:
        """The names of the parameters that differ among its siblings."""
        key = None if self._among else self._family_key(job)
        if key not in self._differing:
            siblings = self._among or self._sample(job)
            read = [self.picture.runs[each.attempt] for each in siblings if each.attempt in self.picture.runs]
            self._differing[key] = _differing([self._run(each) for each in siblings], read)
        return self._differing[key]

    def _sample(self, job: Job) -> list[Job]:
        """The siblings that have been read, and a few others. Parsing every submit line would slow the screen."""
        runs, key = self.picture.runs, self._family_key(job)
        rows = self._rows_named_as(job)
        jobs = list(islice((each for row in rows for each in row.jobs[:MOST_SIBLINGS]), 2 * MOST_SIBLINGS))
        read = [each for each in jobs if each.attempt in runs][:MOST_SIBLINGS]
        unread = [each for each in jobs if each.attempt not in runs]
        unread = unread[:: 1 + len(unread) // _MOST_UNREAD]
        return [each for each in (*read, *unread) if each.base == job.base or self._family_key(each) == key]

    def _rows_named_as(self, job: Job) -> list[Row]:
        return self._rows_by_name().get(self._name_key(job), [self.picture.row_of(job)])[:MOST_SIBLINGS]

    def _rows_by_name(self) -> dict[Hashable, list[Row]]:
        if self._namesakes is None:
            self._namesakes = {}
            picture, has_launches = self.picture, bool(self.picture.saved.launched)
            firsts: dict[Hashable, Row] = {}  # A list for each of 50,000 names would take megabytes.
            for row in (*picture.rows, *picture.older):
                name = self._name_key(row.jobs[0]) if has_launches else row.jobs[0].name
                first = firsts.setdefault(name, row)
                if first is not row:
                    self._namesakes.setdefault(name, [first]).append(row)
        return self._namesakes

    def _name_key(self, job: Job) -> Hashable:
        saved = self.picture.saved
        return (saved.launched and saved.launch_of(job)) or job.name

    def _family_key(self, job: Job) -> Hashable:
        key = self._name_key(job)
        if key != job.name:
            return key
        first = self.picture.row_of(job).jobs[0]
        return key, self._family_without_a_file(first) if _came_on_stdin(first) else self.picture.family(first)

    def _family_without_a_file(self, job: Job) -> str:
        """A rerun or a copy with a changed script names no file. Its original does, or its namesakes if they agree."""
        picture = self.picture
        reruns = picture.saved.reruns_behind(job)
        if reruns and (original := picture.by_key.get(str(reruns[-1].base))) and original.name == job.name:
            return picture.family(original.jobs[0])
        place = job.name, job.work_dir
        if place not in self._families_in:
            namesakes = (row.jobs[0] for row in self._rows_named_as(job))
            found = (each for each in namesakes if each.work_dir == job.work_dir and not _came_on_stdin(each))
            self._families_in[place] = set(map(picture.family, islice(found, _MOST_UNREAD)))
        families = self._families_in[place]
        return min(families) if len(families) == 1 else picture.family(job)


def _came_on_stdin(job: Job) -> bool:
    if job.submit_line:
        return ran_a_script(job) and not reported_work(job).program
    return bool(job.queued and job.queued.batch and not job.queued.command)


def _kinship(picture: Picture) -> tuple[object, ...]:
    """All that says who is whose sibling. Most new pictures leave it as it was."""
    return picture.rows, picture.older, picture.works, picture.saved.launched


def _values(run: Run) -> Mapping[str, str]:
    return {**run.logged, **run.variables, **run.given} if run.logged or run.variables else run.given


def _differing(runs: Sequence[Run], read: Sequence[Run]) -> list[str]:
    """The names whose values differ. One from a log or a variable that only repeats another's is left out."""
    values = [_values(run) for run in runs]
    given = dict.fromkeys(name for run in runs for name in run.given)
    others = _other_names(read, given)
    columns: dict[str, list[str | None]] = {}
    for name in (*given, *others):
        column = [each.get(name) for each in values]
        has_several_values = len(set(column) - {None}) > 1
        if not (has_several_values or _is_in_some(name, read)):
            continue
        if any(_plain_name(each) == _plain_name(name) and shown == column for each, shown in columns.items()):
            continue  # As in `--lr $LR`.
        if name in given or _adds_something(name, column, columns.values()):
            columns[name] = column
    return sorted(columns, key=lambda name: max(len(value or "") for value in columns[name]) > _LONG_VALUE)


def _other_names(runs: Sequence[Run], given: Collection[str]) -> list[str]:
    """The names in variables and logs that are not among the given ones."""
    as_printed = {name.replace("-", "_") for name in given}.union(given)  # argparse turns --max-steps into max_steps.
    names = dict.fromkeys(name for run in runs for name in (*run.variables, *run.logged))
    return [name for name in names if name not in as_printed]


def _adds_something(name: str, column: Sequence[str | None], shown: Iterable[Sequence[str | None]]) -> bool:
    return not _INCIDENTAL.search(name) and not any(_repeats(column, each) for each in shown)


def _is_in_some(name: str, runs: Sequence[Run]) -> bool:
    holder = next((run for run in runs if name in run.given or name in run.variables), None)
    return holder is not None and any(_lacks(run, name, holder) for run in runs)


def _lacks(run: Run, name: str, holder: Run) -> bool:
    """Whether it is known not to have a parameter that the holder has. A log or an unknown script may leave one out."""
    if name in run.given or name in run.variables:
        return False
    if name in holder.given and name not in holder.off_the_line:
        return not run.lacks_arguments
    return run.is_recorded and (name in holder.given or name in holder.variables)


def _repeats(column: Sequence[str | None], other: Sequence[str | None]) -> bool:
    return all(
        value is None or as_number(value) == as_number(each or "") for value, each in zip(column, other, strict=True)
    )


def as_number(value: str) -> str | float:
    """The text itself if it is no number. A program prints 1e-3 as 0.001."""
    try:
        return float(value) if isfinite(float(value)) else value
    except ValueError:
        return value


def names_meant(typed: str, names: Collection[str]) -> list[str]:
    """A row shows optim.lr as lr, and a program prints --batch-size as batch_size. Users type what they see."""
    if typed in names:
        return [typed]
    wanted = _plain_name(typed)
    whole = {name for name in names if _plain_name(name) == wanted}
    return sorted(whole or {name for name in names if _plain_name(name).endswith(f".{wanted}")})


def _plain_name(name: str) -> str:
    return name.lower().replace("-", "_")


def written(parameters: Mapping[str, str]) -> str:
    return " ".join(f"{name}={value}" for name, value in parameters.items())


def briefly(parameters: Mapping[str, str]) -> str:
    """For a row: the last part of each name and of each path, where that is still clear."""
    ends = Counter(name.rpartition(".")[2] for name in parameters)
    brief = {}
    for name, value in parameters.items():
        end = name.rpartition(".")[2]
        is_long_path = len(value) > _LONG_VALUE and "/" in value.strip("/")
        brief[end if ends[end] == 1 else name] = "…/" + value.rstrip("/").rpartition("/")[2] if is_long_path else value
    return written(brief)


def live_namesakes(picture: Picture) -> Iterable[Job]:
    """One job of each live submission that has the name of another."""
    rows = list(before_ended(picture.rows))
    uses = Counter(row.name for row in rows)
    return [row.jobs[0] for row in rows if uses[row.name] > 1 and row.jobs[0].in_queue]
