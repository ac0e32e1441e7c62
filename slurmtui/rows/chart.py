"""Several runs' curves on one chart, as text. Import it only to draw one."""

from collections.abc import Mapping, Sequence
from itertools import groupby, pairwise
from math import isfinite

import plotille

from slurmtui.progress.curve import Curve
from slurmtui.rows.run_wording import digits_to_tell, number

MOST_CURVES = 8
_BLANK = "\u2800"  # Braille with no dots.
_LEAST_MARGIN = 9
_OUTLIER = 3  # Times the height that the other values take.

Points = Sequence[tuple[float, float]]
Piece = tuple[str, int | None]  # Text, and the place of the curve that it is part of.


def chart(curves: Sequence[Curve], labels: Sequence[str], width: int, height: int) -> list[list[Piece]]:
    """Each curve ends in its number, which has its label beside the chart. With nothing to draw, there are no lines."""
    axis, lines = _on_one_axis(curves)
    xs, ys = [x for line in lines for x, _ in line], [y for line in lines for _, y in line]
    keys = [f"  {place + 1}: {label}" for place, label in enumerate(labels)]
    if len(set(xs)) < 2:
        return []
    left, right = min(xs), max(xs)
    bottom, top = min(ys), _top(lines)
    digits, rows = digits_to_tell((bottom, top), 3), height - 1
    ticks = {0: number(top, digits), rows - 1: number(bottom, digits)}
    margin = max(_LEAST_MARGIN, *(len(tick) + 1 for tick in ticks.values()))
    columns = width - margin - 1 - max(map(len, keys), default=0)
    if columns < 20 or rows < 3:
        return []
    scaled = {
        place: [((x - left) / (right - left), min(1, (y - bottom) / ((top - bottom) or 1))) for x, y in line]
        for place, line in enumerate(lines)
        if line
    }
    cells: list[list[Piece]] = [[(" ", None)] * columns for _ in range(rows)]
    for place in reversed(scaled):
        _draw(cells, scaled[place], place)
    for place, points in scaled.items():
        _number_end(cells, points[-1], place)
    for place, row in _rows_of_labels({place: points[-1][1] for place, points in scaled.items()}, rows).items():
        cells[row].append((keys[place], place))
    body = [[(f"{ticks.get(row, ''):>{margin - 1}} │", None), *_joined(cells[row])] for row in range(rows)]
    first, last = number(left), number(right)
    return [*body, [(f"{'':{margin + 1}}{first}{axis:^{max(1, columns - len(first) - len(last))}}{last}", None)]]


def _row_at(y: float, rows: int) -> int:
    return int((1 - y) * (rows - 1) + 0.5)


def _number_end(cells: list[list[Piece]], end: tuple[float, float], place: int) -> None:
    row = cells[_row_at(end[1], len(cells))]
    column = int(end[0] * (len(row) - 1))
    while column and row[column][0].isdigit():
        column -= 1
    row[column] = str(place + 1), place


def _rows_of_labels(ends: Mapping[int, float], rows: int) -> dict[int, int]:
    """A row for each label, in the order of the curves' ends, and as near to its own as the others allow."""
    lowest_first = sorted(list(ends)[:rows], key=ends.__getitem__)
    taken, row = {}, rows
    for below, place in enumerate(lowest_first):
        above = len(lowest_first) - below - 1
        row = max(above, min(row - 1, _row_at(ends[place], rows)))
        taken[place] = row
    return taken


def _on_one_axis(curves: Sequence[Curve]) -> tuple[str, list[Points]]:
    """Runs that count in different ways are each stretched over the whole width."""
    lines: list[Points] = [[(x, y) for x, y in curve.points if isfinite(y)] for curve in curves]
    axes = {curve.axis for curve in curves if curve.points}
    if len(axes) == 1 and axes != {"log"}:
        return axes.pop(), lines
    longest = [max((x for x, _ in curve.points), default=0) or 1 for curve in curves]
    return "share of each log", [[(x / end, y) for x, y in line] for line, end in zip(lines, longest, strict=True)]


def _top(lines: Sequence[Points]) -> float:
    """A run that blows up must not flatten the others, but some of each run must show."""
    peaks = sorted(max(y for _, y in line) for line in lines if line)
    bottom, usual = min(y for line in lines for _, y in line), peaks[(len(peaks) - 1) // 2]
    if usual <= bottom:
        return peaks[-1]
    highest_low = max(min(y for _, y in line) for line in lines if line)
    return max(highest_low, min(peaks[-1], bottom + _OUTLIER * (usual - bottom)))


def _draw(cells: list[list[Piece]], points: Points, place: int) -> None:
    columns, rows = len(cells[0]), len(cells)
    # A cell has 2 by 4 dots, and the canvas leaves out what lies past its last one.
    canvas = plotille.Canvas(columns, rows, xmax=1 + 1 / (2 * columns - 1), ymax=1 + 1 / (4 * rows - 1))
    for (x0, y0), (x1, y1) in pairwise(points):
        canvas.line(x0, y0, x1, y1)
    for row, text in zip(cells, canvas.plot(linesep="\n").split("\n"), strict=True):
        for column, dots in enumerate(text):
            if dots != _BLANK:
                row[column] = dots, place


def _joined(cells: Sequence[Piece]) -> list[Piece]:
    return [("".join(text for text, _ in run), place) for place, run in groupby(cells, key=lambda cell: cell[1])]
