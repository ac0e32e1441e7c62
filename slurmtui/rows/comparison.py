"""Several runs side by side: their parameters, time, nodes and last metrics, the best first."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from math import inf, isfinite
from statistics import fmean, stdev
from typing import NamedTuple

from slurmtui.model.job import Job
from slurmtui.rows.picture import Picture
from slurmtui.rows.run_wording import number, percent, task_mark, work_done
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
    state: str  # Or its share done.
    elapsed: int
    parameters: Mapping[str, str]
    metrics: Mapping[str, float]


class Spread(NamedTuple):
    runs: int
    mean: float
    deviation: float
    least: float
    most: float

    def __str__(self) -> str:
        share = f" ({self.deviation / abs(self.mean):.1%})" if self.mean else ""
        extremes = f"{number(self.least, 4)} to {number(self.most, 4)}"
        return f"mean {number(self.mean, 4)} ± {number(self.deviation, 2)}{share}, {extremes}, over {self.runs:,} runs"


class Comparison(NamedTuple):
    entries: Sequence[Entry]
    parameters: Sequence[str]  # Those that differ.
    metrics: Sequence[str]  # The one that it is sorted by comes first.

    @property
    def metric(self) -> str | None:
        return self.metrics[0] if self.metrics else None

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
        metrics = [[name, *(_metric(each, name) for each in entries)] for name in self.metrics]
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
    progress, share = picture.run(job).progress, work_done(job, picture)
    state = "DIED" if job.died else short_state(job.state)
    return Entry(
        job,
        runs.id_suffix,
        task_mark(job, picture.row_of(job), picture),
        state if share is None else percent(share),
        job.used(runs.now),
        siblings.parameters(job),
        dict(progress.metrics) if progress else {},
    )


def _rank(entry: Entry, metric: str) -> float:
    value = entry.metrics.get(metric, inf)
    if not isfinite(value):
        return inf
    return value if _LOWER_IS_BETTER.search(metric) else -value


def _metric(entry: Entry, name: str) -> str:
    return number(entry.metrics[name], 4) if name in entry.metrics else ""


def _clock(seconds: int) -> str:
    """To the second, since a benchmark's runs differ by no more."""
    return f"{seconds // 3600}:{seconds // 60 % 60:02}:{seconds % 60:02}"


def _padded(column: Sequence[str]) -> list[str]:
    cells = [clean(text if len(text) <= _WIDEST_CELL else "…" + text[1 - _WIDEST_CELL :]) for text in column]
    return [text.ljust(max(map(len, cells)) + 2) for text in cells]
