"""When a run will end: by the pace that was seen, by its own word, or by its mean pace."""

from typing import NamedTuple

_SHORTEST_WATCH = 20
_LONGEST_START = 15 * 60  # allowed for the time before the first step, where that is not known


class Waypoint(NamedTuple):
    time: float
    fraction: float


class Estimate(NamedTuple):
    finish: float
    earliest: float  # what a warning goes by, so that a wobble raises none
    rough: bool = False  # only from the time since the job's start, of which much may have gone on starting
    unchecked: bool = False  # no step was timed, so a slow start looks like a slow run, and nothing rests on it


class Pace:
    """Goes by differences between waypoints, so neither a slow start nor a resumed checkpoint counts as pace."""

    def __init__(self) -> None:
        self._waypoints: list[Waypoint] = []  # the first, two that move up as the run goes on, and the last
        self._advances = 0

    def add(self, waypoint: Waypoint) -> None:
        if waypoint.fraction == 0:
            return  # The first step is slow, or is a jump to the checkpoint.
        if (
            not self._waypoints
            or waypoint.fraction < self._waypoints[1].fraction
            or waypoint.time < self._waypoints[3].time
        ):
            self._waypoints, self._advances = [waypoint] * 4, 0
            return
        first, older, newer, last = self._waypoints
        if waypoint.fraction <= last.fraction:
            return
        if waypoint.time - newer.time >= max(60, (waypoint.time - first.time) / 3):
            older, newer = newer, waypoint
        self._waypoints = [first, older, newer, waypoint]
        self._advances += 1

    def estimate(self, stated: float | None) -> Estimate | None:
        """Weigh what was seen against the finish that the program states."""
        if self._advances < 2 or self._waypoints[3].time - self._waypoints[0].time < _SHORTEST_WATCH:
            return None
        first, older, _, last = self._waypoints
        recent, overall = _left(older, last), _left(first, last)
        least = min(recent, overall)
        # A program's own estimate leaves out validation. Ours includes it only once we have watched for long.
        if last.fraction - first.fraction >= 0.05 or last.time - first.time >= 1800:
            return Estimate(last.time + recent, last.time + 0.97 * least)
        if stated is not None:
            return Estimate(stated, last.time + 0.9 * min(least, stated - last.time))
        return Estimate(last.time + recent, last.time + 0.7 * least)

    def checked(self, by_mean: Estimate | None) -> Estimate | None:
        """A watch too short for an estimate of its own can still show that the start was slow, and the run is not."""
        if by_mean is None or not self._advances or self._waypoints[3].time - self._waypoints[0].time < 1.5:
            return by_mean
        first, *_, last = self._waypoints
        finish = last.time + _left(first, last)
        return Estimate(min(by_mean.finish, finish), min(by_mean.earliest, finish), by_mean.rough)


def by_own_word(at: float, finish: float, warm: bool) -> Estimate:
    """A program's first estimates are too slow, as they include compiling and filling caches."""
    return Estimate(finish, at + 0.9 * (finish - at) if warm else at)


def by_mean_pace(start: Waypoint, last: Waypoint) -> Estimate | None:
    """For one look at a log that has no clock. The start's fraction is above 0 for a resumed run."""
    spent = last.time - start.time
    if spent <= 0 or last.fraction - start.fraction < 0.01:
        return None
    starting = min(_LONGEST_START, spent / 2)
    least = _left(Waypoint(start.time + starting, start.fraction), last)
    is_rough = last.fraction - start.fraction < 0.1
    return Estimate(last.time + _left(start, last), last.time + least, is_rough, unchecked=True)


def _left(earlier: Waypoint, last: Waypoint) -> float:
    return (1 - last.fraction) * (last.time - earlier.time) / (last.fraction - earlier.fraction)
