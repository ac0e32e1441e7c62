"""A metric's curve from a log of any size, by reading at evenly spread offsets."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from slurmtui.logs.files import Log
from slurmtui.progress.parameters import RunLength
from slurmtui.progress.reader import Reader
from slurmtui.progress.thinning import last_of_each_shape, pieces, split_lines

POINTS = 120
WINDOW = 8 * 1024  # bytes read for a point


class Curve(NamedTuple):
    axis: str  # "step", "epoch", "share" of the run or, failing those, "log": the share of the log's length
    points: tuple[tuple[float, float], ...]  # a value may be NaN or infinite


def curve(
    log: Log, metric: str = "loss", points: int = POINTS, patterns: Sequence[str] = (), totals: RunLength | None = None
) -> Curve:
    """Read at most points times WINDOW bytes. In a larger log, a metric that is seldom printed may be missed."""
    reader = Reader(patterns, totals)
    values = []
    axes: dict[str, list[float | None]] = {"step": [], "epoch": [], "share": [], "log": []}
    for place, lines in _samples(log, points):
        # Without this, a sample that lacks the metric would repeat the one before.
        reader.metrics.pop(metric, None)
        reader.feed(last_of_each_shape(lines))
        if metric in reader.metrics:
            values.append(reader.metrics[metric])
            axes["step"].append(reader.current_step())
            axes["epoch"].append(_epoch(reader))
            axes["share"].append(reader.share().fraction)
            axes["log"].append(place)
    for axis, places in axes.items():
        known = [(x, value) for x, value in zip(places, values, strict=True) if x is not None]
        if known and len(known) >= 0.9 * len(values) and _rises([x for x, _ in known]):
            return Curve(axis, tuple(dict(known).items()))
    return Curve("log", ())


def _samples(log: Log, points: int) -> Iterator[tuple[float, list[bytes]]]:
    """Runs of whole lines, each with its place in the log from 0 to 1."""
    if log.size <= points * WINDOW:
        runs = list(pieces(split_lines(log.read(0, log.size)), points))
        for index, run in enumerate(runs, 1):
            yield index / len(runs), run
        return
    for index in range(points):
        offset = (log.size - WINDOW) * index // max(1, points - 1)
        yield (offset + WINDOW) / log.size, log.read(offset, WINDOW).splitlines()[1:-1]


def _epoch(reader: Reader) -> float | None:
    """Epochs done, with the share of the current one."""
    if reader.epoch is None:
        return None
    part = reader.part or reader.run
    return reader.epochs_before() + (part.share if part and not reader.epoch.ended else 1)


def _rises(places: list[float]) -> bool:
    """A step that starts anew in each epoch, or never moves, is no axis. One fall may be a resumed checkpoint."""
    falls = sum(later < earlier for earlier, later in pairwise(places))
    return falls <= len(places) // 50 and len(set(places)) > len(places) // 4
