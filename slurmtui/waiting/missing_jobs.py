"""How long accounting is given to fill a gap, and what the gap means once it has not."""

from collections.abc import Sequence
from typing import NamedTuple

from slurmtui.model.snapshot import Snapshot
from slurmtui.waiting.arrays import Arrays
from slurmtui.waiting.targets import Gap

# Seconds of answers without the record.
_FOR_A_NEW_RECORD = 8  # 22.05 writes them every 5 s.
_FOR_A_LOST_RECORD = 30
_AFTER_AN_OUTAGE = 30  # The controller sends what it has held back only some time after slurmdbd's return.
_ASK_EVERY = 2


class Unfinished(NamedTuple):
    """Why something that was waited for does not count as completed."""

    ids: str
    state: str
    why: str
    status: int = 1
    weight: int = 1

    @property
    def is_only_a_doubt(self) -> bool:
        """About tasks that may never have existed."""
        return self.status == 3 and not self.weight


class Weighed(NamedTuple):
    troubles: list[Unfinished]
    open: list[Gap]
    to_ask: set[int]


class MissingJobTimer:
    def __init__(self, arrays: Arrays, user: str, interval: float) -> None:
        self._arrays = arrays
        self._user = user
        self._interval = max(_ASK_EVERY, interval)
        self._since: dict[Gap, float] = {}
        self._settled: dict[Gap, Unfinished | None] = {}
        self._calm_from = 0.0

    def weigh(self, gaps: Sequence[Gap], snapshot: Snapshot, now: float) -> Weighed:
        self._since = {gap: self._since.get(gap, now) for gap in gaps}
        if snapshot.accounting.error:
            self._calm_from = now + _AFTER_AN_OUTAGE
        weighed = Weighed([], [], set())
        for gap, since in self._since.items():
            if gap not in self._settled:
                asked_at, due = snapshot.looked_up.get(gap.number, 0), self._due(gap, since)
                if self._is_open(gap, since, snapshot, now, asked_at >= due):
                    weighed.open.append(gap)
                    if asked_at < since or now - asked_at >= self._interval or asked_at < due <= now:
                        weighed.to_ask.add(gap.number)
                    continue
                self._settled[gap] = self._meaning(gap, snapshot)
            if trouble := self._settled[gap]:
                weighed.troubles.append(trouble)
        return weighed

    def _due(self, gap: Gap, since: float) -> float:
        """When to take no for an answer."""
        since = max(since, self._calm_from)
        if gap.kind == "missing" and self._arrays.saw_all(gap.number):
            return since + _ASK_EVERY
        return since + (_FOR_A_NEW_RECORD if gap.kind in ("unknown", "unchecked") else _FOR_A_LOST_RECORD)

    def _is_open(self, gap: Gap, since: float, snapshot: Snapshot, now: float, answered: bool) -> bool:
        if gap.kind == "vanished" and (snapshot.controller.read_at or 0) <= since:
            return True  # Accounting may know of a start that the queue has yet to show.
        if answered or not snapshot.has_accounting or gap.number < 0:
            return False
        # An outage of accounting does not hold up an array that the queue has shown whole.
        overdue = gap.kind == "unchecked" and now > since + _FOR_A_NEW_RECORD
        return not (overdue and self._arrays.saw_all(gap.number))

    def _meaning(self, gap: Gap, snapshot: Snapshot) -> Unfinished | None:
        if gap.kind == "unknown":
            unsure = "" if snapshot.has_accounting else ", and without accounting it forgets those that have ended"
            return Unfinished(gap.ids, "UNKNOWN", f"of {self._user}'s{unsure}", 2)
        if gap.kind == "unchecked":
            return self._meaning_for_array(gap) if gap.all_ended else None
        if gap.kind == "missing" and (snapshot.has_accounting or self._arrays.saw_all(gap.number)):
            return Unfinished(gap.ids, "CANCELLED", "cancelled before it started (cancelled)", 1, gap.weight)
        return Unfinished(gap.ids, "UNKNOWN", "left the queue, and Slurm has no record of its end", 3, gap.weight)

    def _meaning_for_array(self, gap: Gap) -> Unfinished | None:
        self._arrays.do_without_line(gap.number)
        if self._arrays.lost_tasks(gap.number):
            return Unfinished(gap.ids, "CANCELLED", "some tasks were cancelled before they started (cancelled)", 1, 0)
        why = self._doubt_about(gap.number)
        return Unfinished(gap.ids, "UNKNOWN", why, 3, 0) if why else None

    def _doubt_about(self, array: int) -> str:
        if self._arrays.may_lack_tasks(array):
            return (
                "tasks may have ended unseen: its --array is not known, and Slurm keeps no record of a task that is "
                f"cancelled while it waits (name the tasks, as in {array}_[0-9], or use --state-only)"
            )
        return "" if self._arrays.saw_all(array) else "tasks may have ended unseen, and Slurm has no record of them"
