"""The comparison of runs: a table, and under it one metric's curves."""

from collections.abc import Callable, Sequence

from slurmtui.progress.curve import Curve
from slurmtui.rows.chart import chart
from slurmtui.rows.comparison import Comparison
from slurmtui.ui.dialogs.dialog import SCROLL, Dialog, Scroll
from slurmtui.ui.lines import Line, hints, wrapped

_CURVE_ROLES = ("accent", "running", "warning", "pending", "failed", "text", "done", "muted")
_TALLEST_CHART = 16
_TURNS = {"right": 1, "tab": 1, "m": 1, "left": -1, "shift+tab": -1}


class ComparisonDialog(Dialog):
    """`choose` is called with another metric, and is to `show` the comparison by that one."""

    widest = 140

    def __init__(self, title: str, choose: Callable[[str], None]) -> None:
        self.title, self._choose = title, choose
        self.message = "Reading the logs…"
        self.metric: str | None = None  # The last that was chosen.
        self._metrics: Sequence[str] = ()
        self._comparison: Comparison | None = None
        self._curves: Sequence[Curve] = ()
        self._scroll = Scroll()
        self._early_turns: list[str] = []  # Pressed before the metrics were known.
        self._laid_out: tuple[tuple[int, int], list[Line], list[Line]] | None = None

    def show(self, comparison: Comparison, curves: Sequence[Curve]) -> None:
        if self.metric in (None, comparison.metric):
            self._comparison, self._curves, self._laid_out = comparison, curves, None
            self.metric, self._metrics = comparison.metric, self._metrics or comparison.metrics
        while self._early_turns:
            self.key(self._early_turns.pop(0))

    def lines(self, width: int, height: int) -> Sequence[Line]:
        if self._comparison is None:
            return wrapped(self.message, "muted", width)
        if self._laid_out is None or self._laid_out[0] != (width, height):
            drawn = self._chart(self._comparison, width, height)
            self._laid_out = (width, height), self._table(self._comparison, width, bool(drawn)), drawn
        _, (titles, *runs), drawn = self._laid_out
        return [titles, *self._scroll.window(runs, height - len(drawn) - 1), *drawn]

    def _table(self, comparison: Comparison, width: int, is_numbered: bool) -> list[Line]:
        titles, *texts = comparison.table(width - 4)
        lines: list[Line] = [[(f"    {titles}", "muted")]]
        for place, (entry, text) in enumerate(zip(comparison.entries, texts, strict=True)):
            has_curve = is_numbered and place < len(self._curves)
            number = (f"{place + 1} ", f"bold {_CURVE_ROLES[place]}") if has_curve else ("  ", "text")
            lines.append([number, entry.mark, (f" {text}", "text")])
        return lines

    def _chart(self, comparison: Comparison, width: int, height: int) -> list[Line]:
        room = min(_TALLEST_CHART, max(height // 2, height - len(comparison.entries) - 2))
        labels = comparison.labels(len(self._curves), width // 3)
        lines: list[Line] = [
            [(text, "muted" if place is None else _CURVE_ROLES[place]) for text, place in line]
            for line in chart(self._curves, labels, width, room)
        ]
        return [[(comparison.metric or "", "bold accent")], *lines] if lines else []

    def foot(self) -> Line:
        metrics = [("←→", "metric")] if len(self._metrics) > 1 else []
        more = [("↓", self._scroll.note)] if self._scroll.note else []
        return hints([*metrics, *more, ("Esc", "back")])

    def key(self, key: str) -> None:
        if key in ("escape", "q", "enter"):
            self.dismiss()
        elif key in _TURNS and self._comparison is None:
            self._early_turns.append(key)
        elif key in _TURNS and self.metric and len(self._metrics) > 1:
            self.metric = self._metrics[(self._metrics.index(self.metric) + _TURNS[key]) % len(self._metrics)]
            self._choose(self.metric)
        else:
            self._scroll.top += SCROLL.get(key, 0)
