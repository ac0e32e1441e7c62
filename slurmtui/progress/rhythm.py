"""How often a job writes, which is what tells whether its silence means anything."""

from itertools import pairwise
from typing import NamedTuple

_CHATTY = 60  # seconds from one output to the next
_ENOUGH_WRITES = 10
_BUFFER = 8192


class Rhythm(NamedTuple):
    last_output: float | None = None
    longest_gap: float = 0
    regular: bool = False  # it writes as it works, and not only on starting
    chatty: bool = False
    paused: bool | None = None  # whether it stopped in a validation or a checkpoint; None if the log does not show


class Gaps:
    """The gaps between a job's outputs: those seen, and those that a first look suggests."""

    def __init__(self) -> None:
        self._first_output: float | None = None
        self._last_output: float | None = None
        self._last_look = 0.0
        self._writes = 0
        self._longest = 0.0
        self._mean_before: float | None = None
        self._buffered = 0.0

    def look(self, now: float, last_output: float | None) -> None:
        if last_output is not None and self._last_output is not None and last_output > self._last_output:
            # The log is known to have been silent only up to the previous look, so the gap is counted to there.
            self._longest = max(self._longest, self._last_look - self._last_output)
            self._writes += 1
        if last_output is not None:
            self._last_output = last_output
            self._first_output = self._first_output or last_output
        self._last_look = now

    def guess(self, seconds: float, size: int, lines: float, flushed: bool) -> None:
        """Take in a log that grew to this size and number of lines before anybody looked."""
        mean = seconds / lines
        self._mean_before = min(mean, self._mean_before or mean)
        # Buffered output comes a block at a time, however often the program prints.
        self._buffered = 0 if flushed or size < _BUFFER else seconds * _BUFFER / size

    def stamps(self, times: list[float]) -> None:
        """Take in the log's own times for evenly spread lines. What exceeds their usual distance was a gap."""
        distances = [later - earlier for earlier, later in pairwise(times)]
        if distances:
            from statistics import median  # It loads decimal, fractions and random.

            self._longest = max(self._longest, max(distances) - median(distances))

    def rhythm(self, working: bool, paused: bool | None) -> Rhythm:
        if self._last_output is None or self._first_output is None:
            return Rhythm()
        seen = (self._last_output - self._first_output) / self._writes if self._writes else None
        if self._writes >= _ENOUGH_WRITES and seen is not None:
            # Looks that are far apart see few of the writes.
            chatty = seen <= _CHATTY or self._longest <= _CHATTY
            return Rhythm(self._last_output, self._longest, True, chatty, paused)
        mean = self._mean_before if self._mean_before is not None else seen
        longest = max(self._longest, self._buffered, mean or 0)
        chatty = working and mean is not None and mean <= _CHATTY
        return Rhythm(self._last_output, longest, working, chatty, paused)
