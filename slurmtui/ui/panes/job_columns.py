"""Which columns the Jobs pane has room for, how wide each is, and their titles."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate

from rich.cells import cell_len

from slurmtui.rows.arrange import View
from slurmtui.rows.columns import COLUMNS
from slurmtui.rows.row import Row
from slurmtui.rows.wording import row_state
from slurmtui.ui.lines import Line, cell

_ORDER = ("job", "name", "state", "progress", "time", "limit", "partition", "gpus", "submitted", "why")
_BY_NEED = ("job", "name", "state", "why", "time", "progress", "partition", "gpus", "limit", "submitted")
_ROOM_FOR_WHY = {"time": 18, "progress": 20}  # What a column must leave; the others leave more.
_MARGIN = "   "  # For the cursor, the mark and the bookmark.
BAR = 5


class ColumnWidths:
    """Widths only ever grow, so that a refresh does not shuffle the columns."""

    def __init__(self) -> None:
        self._widths = {name: column.width for name, column in COLUMNS.items()}

    def measure(self, rows: Iterable[Row]) -> None:
        widths = self._widths
        for row in rows:
            widths["job"] = max(widths["job"], len(row.id))
            widths["name"] = max(widths["name"], min(40, cell_len(row.name[:40])))
            widths["state"] = max(widths["state"], min(16, len(row_state(row)[0])))
            if row.counts:
                widths["progress"] = max(widths["progress"], BAR + 2 + 2 * len(str(sum(row.counts.values()))))

    def fit(self, chosen: Sequence[str], room: int) -> dict[str, int]:
        """The columns to draw and their widths: those that the user chose, or else as many as fit."""
        widest_name = max(6, room // 6 if room < 100 else room // 5)
        widths = {**self._widths, "name": min(self._widths["name"], widest_name)}
        names = chosen or _those_that_fit(widths, room)
        spare = room - sum(widths[name] + len(gap(name)) for name in names)
        if spare < 0 and "name" in names:  # The state and the cause are the last to lose room.
            taken = min(-spare, widths["name"] - 4)
            widths["name"] -= taken
            spare += taken
        stretchy = "why" if "why" in names else names[-1]
        if stretchy == names[-1]:
            spare += len(gap(stretchy))
        widths[stretchy] = max(4, widths[stretchy] + spare)
        return {name: widths[name] for name in names}


def _those_that_fit(widths: Mapping[str, int], room: int) -> list[str]:
    names: set[str] = set()
    for name in _BY_NEED:
        used = sum(widths[each] + len(gap(each)) for each in (*names, name) if each != "why")
        if name in _BY_NEED[:4] or room - used >= _ROOM_FOR_WHY.get(name, 44):
            names.add(name)
    return [name for name in _ORDER if name in names]


def gap(column: str) -> str:
    return "  " if COLUMNS[column].right else " "


def column_at(columns: Mapping[str, int], x: int) -> str | None:
    ends = accumulate(width + len(gap(name)) for name, width in columns.items())
    return next((name for name, end in zip(columns, ends, strict=True) if 0 <= x - len(_MARGIN) < end), None)


def sort_arrow(view: View) -> str:
    return "↓" if view.reverse else "↑"


def titles(columns: Mapping[str, int], view: View) -> Line:
    line = [(_MARGIN, "text")]
    for name, width in columns.items():
        column = COLUMNS[name]
        title = column.title[: width - 1] + sort_arrow(view) if name == view.sort else column.title
        line.append((cell(title, width, column.right) + gap(name), "muted"))
    return line
