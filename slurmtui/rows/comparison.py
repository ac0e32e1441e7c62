"""Several runs side by side: their parameters, time, nodes and last metrics, the best first."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from math import inf, isfinite
from statistics import fmean, stdev
from typing import NamedTuple

from slurmtui.model.job import Job
from slurmtui.rows.picture import Picture
from slurmtui.rows.row import Row
from slurmtui.rows.run_wording import digits_to_tell, number, percent, task_mark
from slurmtui.rows.siblings import Siblings
from slurmtui.rows.wording import short_state
from slurmtui.system.errors import BadInput
from slurmtui.system.text import clean, listed

MOST_RUNS = 1000
_LOWER_IS_BETTER = re.compile(r"(?i)loss|err|ppl|perplexity|time|latency|residual|(?:^|[_/])(?:r?mse|mae|[wc]er|fid)$")
_WIDEST_CELL = 24


class Runs(NamedTuple):
    """The jobs of one cluster that are to be compared."""

    picture: Picture
    jobs: Sequence[Job]
    now: float
    id_suffix: str


class Entry(NamedTuple):
    job: Job
    id_suffix: str
    mark: tuple[str, str]
    state: str  # With its share done, unless it completed.
    elapsed: int
    parameters: Mapping[str, str]
    metrics: Mapping[str, float]
    label: str  # What tells it from the others.

    @property
    def stopped_short(self) -> bool:
        """Its last metrics are then not its result."""
        return self.job.died or (self.job.ended and self.job.state != "COMPLETED")


class Spread(NamedTuple):
    runs: int
    mean: float
    deviation: float
    least: float
    most: float

    def __str__(self) -> str:
        share = f" ({self.deviation / abs(self.mean):.1%})" if self.mean else ""
        digits = digits_to_tell((self.least, self.most), 4)
        mean, least, most = (number(value, digits) for value in (self.mean, self.least, self.most))
        return f"mean {mean} ± {number(self.deviation, 2)}{share}, {least} to {most}, over {self.runs:,} runs"


class Comparison(NamedTuple):
    entries: Sequence[Entry]
    parameters: Sequence[str]  # Those that differ.
    metrics: Sequence[str]  # The one that it is sorted by comes first.

    @property
    def metric(self) -> str | None:
        return self.metrics[0] if self.metrics else None

    def labels(self, count: int, widest: int) -> list[str]:
        """For the first runs' curves: the parameters that tell them apart, or else their names, or else their ids."""
        entries = self.entries[:count]
        for labels in ([entry.label for entry in entries], [entry.job.name for entry in entries]):
            fitted = [_first_words(clean(label), widest) for label in labels]
            if all(fitted) and not any(map(str.isdecimal, fitted)) and len(set(fitted)) == len(fitted):
                return fitted
        labels = [clean(f"{entry.job.id}{entry.id_suffix} {entry.label}") for entry in entries]
        return [_first_words(label, widest) for label in labels]

    def spreads(self) -> dict[str, Spread]:
        """Of the time and each metric, over the runs that completed."""
        done = [entry for entry in self.entries if entry.job.state == "COMPLETED" and not entry.job.died]
        columns = {"seconds": [float(entry.elapsed) for entry in done]}
        for name in self.metrics:
            columns[name] = [entry.metrics[name] for entry in done if isfinite(entry.metrics.get(name, inf))]
        return {
            name: Spread(len(values), fmean(values), stdev(values), min(values), max(values))
            for name, values in columns.items()
            if len(values) > 1
        }

    def table(self, width: int) -> list[str]:
        """The titles, and a line for each run. The columns that matter least are the first to be left out."""
        entries = self.entries
        parameters = [[name, *(each.parameters.get(name, "") for each in entries)] for name in self.parameters]
        metrics = [[name, *_metric_cells(entries, name)] for name in self.metrics]
        names = [["NAME", *(each.job.name for each in entries)]] if len({e.job.name for e in entries}) > 1 else []
        ids = ["JOB", *(each.job.id + each.id_suffix for each in entries)]
        states = ["STATE", *(each.state for each in entries)]
        times = ["TIME", *(_clock(each.elapsed) for each in entries)]
        nodes = ["NODES", *(each.job.node_list for each in entries)]
        in_order = [ids, *names, *parameters, *metrics, states, times, nodes]
        by_need = [ids, *metrics[:1], *names, *parameters[:3], times, states, nodes, *parameters[3:], *metrics[1:]]
        kept = []
        for column in by_need:
            column[:] = _padded(column)
            if len(column[0]) <= width + 2:
                kept.append(column)
                width -= len(column[0])
        columns = [column for column in in_order if any(column is each for each in kept)]
        return ["".join(cells).rstrip() for cells in zip(*columns, strict=True)]


def whole_sweep(array: Row, picture: Picture) -> list[Job]:
    """An array's tasks, with their originals and their reruns, unless that makes too many."""
    rows = [array]
    for rerun in picture.saved.reruns_behind(array.jobs[0]):
        original = picture.by_key.get(str(rerun.base))
        if original is None or not any(picture.saved.rerun_of(job) == rerun for job in original.jobs):
            break  # It was not read, or its id is another job's now.
        rows.insert(0, original)
    latest = [row.latest(job) for row in rows for job in row.jobs]
    for last in {job.base: job for job in latest}.values():
        between = [rerun.base for rerun in picture.saved.reruns_behind(last) if rerun.base > array.jobs[0].base]
        rows += [picture.by_key[str(base)] for base in reversed(between) if str(base) in picture.by_key]
    jobs = [job for row in rows for job in row.jobs] + latest
    distinct = {job.attempt: job for job in jobs}
    return list(distinct.values() if len(distinct) <= MOST_RUNS else array.jobs)


def compare(clusters: Sequence[Runs], metric: str | None, sort: bool = True) -> Comparison:
    siblings = Siblings.across([(runs.picture, runs.jobs) for runs in clusters])
    entries = [_entry(job, runs, own) for runs, own in zip(clusters, siblings, strict=True) for job in runs.jobs]
    uses = Counter(name for entry in entries for name in entry.metrics)
    if metric is not None and metric not in uses:
        known = f"; they have {listed(list(uses), 12)}" if uses else ""
        raise BadInput(f"no log of these jobs has a metric called {metric!r}{known}")
    metrics = sorted(uses, key=lambda name: (name != metric, name != "loss", -uses[name]))
    if metrics and sort:
        entries.sort(key=lambda entry: _rank(entry, metrics[0]))
    return Comparison(entries, siblings[0].differing(clusters[0].jobs[0]), metrics)


def _entry(job: Job, runs: Runs, siblings: Siblings) -> Entry:
    picture = runs.picture
    progress = picture.run(job).progress
    return Entry(
        job,
        runs.id_suffix,
        task_mark(job, picture.row_of(job), picture),
        _state(job, progress.fraction if progress else None),
        job.used(runs.now),
        siblings.parameters(job),
        dict(progress.metrics) if progress else {},
        siblings.label([job]),
    )


def _state(job: Job, share: float | None) -> str:
    state = "DIED" if job.died else short_state(job.state)
    if share is None or state == short_state("COMPLETED"):
        return state
    return percent(share) if job.running else f"{state} at {percent(share)}"


def _rank(entry: Entry, metric: str) -> tuple[int, float]:
    """A lucky batch before a crash must not win, so runs that stopped short follow the others."""
    value = entry.metrics.get(metric, inf)
    if not isfinite(value):
        return 2, 0
    return int(entry.stopped_short), value if _LOWER_IS_BETTER.search(metric) else -value


def _first_words(text: str, widest: int) -> str:
    while len(text) > widest and " " in text:
        text = text.rpartition(" ")[0]
    return text.strip() if len(text) <= widest else ""


def _metric_cells(entries: Sequence[Entry], name: str) -> list[str]:
    digits = digits_to_tell((entry.metrics.get(name, inf) for entry in entries), 4)
    return [number(entry.metrics[name], digits) if name in entry.metrics else "" for entry in entries]


def _clock(seconds: int) -> str:
    """To the second, since a benchmark's runs differ by no more."""
    return f"{seconds // 3600}:{seconds // 60 % 60:02}:{seconds % 60:02}"


def _padded(column: Sequence[str]) -> list[str]:
    cells = [clean(text if len(text) <= _WIDEST_CELL else "…" + text[1 - _WIDEST_CELL :]) for text in column]
    return [text.ljust(max(map(len, cells)) + 2) for text in cells]
