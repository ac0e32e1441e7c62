"""Following one job's logs from look to look, within a fixed budget of bytes."""

import math
from collections import deque
from collections.abc import Mapping, Sequence

from slurmtui.logs.files import Log, Position
from slurmtui.progress.formats import Scope
from slurmtui.progress.line import LONGEST_LINE, timestamp
from slurmtui.progress.nan import first_bad_loss, may_hold_bad_loss
from slurmtui.progress.pace import Estimate, Pace, Waypoint, by_mean_pace, by_own_word
from slurmtui.progress.parameters import HEAD, MOST_PARAMETERS, RunLength, head_parameters, totals_in
from slurmtui.progress.reader import Reader, Share
from slurmtui.progress.record import Progress, frozen
from slurmtui.progress.rhythm import Gaps
from slurmtui.progress.thinning import ends_in_a_loop, last_of_each_shape, pieces, split_lines

TAIL = 32 * 1024  # the most that a look reads of a file, but for the first
LONG_TAIL = 512 * 1024  # on a first look, if an inner bar has pushed the epoch out of the tail
HISTORY = 16
PIECES = 32
_CLOCK_SKEW = 120
_SHORT_START = 300
_NEVER = 365 * 86400  # a total that is meant not to be reached
_SMALLEST_BUFFER = 4096


class Follower:
    """Follows one attempt of one job. Not for two threads at once."""

    def __init__(self, started: float | None, patterns: Sequence[str] = ()) -> None:
        self.started = started
        self.parameters: dict[str, str] = {}  # from the heads of the logs
        self._patterns = patterns
        self._asked = RunLength()
        self._gaps = Gaps()
        self._forget()

    def expect(self, parameters: Mapping[str, str]) -> None:
        """Take the run's length from the job's own parameters: Lightning, for one, does not print max_epochs."""
        self._asked = totals_in(parameters)
        self._reader.totals = self._asked.or_else(self._reader.totals)

    def look(self, logs: Mapping[str, Log], now: float) -> Progress:
        """Read what is new in the job's logs, given by path with standard output first.

        For a job that has ended, now is its end. If reading fails, the follower is still good for the next look.
        """
        if any(path in self._bookmarks and not log.continues(self._bookmarks[path]) for path, log in logs.items()):
            self._forget()
        # A file that was last written before the job began is an earlier job's.
        oldest = -math.inf if self.started is None else self.started - _CLOCK_SKEW
        logs = {path: log for path, log in logs.items() if log.size and log.mtime >= oldest}
        for path, log in logs.items():
            self._read(path, log)
        self._gaps.look(now, max((log.mtime for log in logs.values()), default=None))
        return self._record(now)

    def _forget(self) -> None:
        self.parameters = {}
        self._reader = Reader(self._patterns, self._asked)
        self._pace = Pace()
        self._bookmarks: dict[str, Position] = {}
        self._unfinished: dict[str, bytes] = {}  # each file's last line, which may go on
        self._losses: deque[tuple[int, float]] = deque(maxlen=HISTORY)  # Each after so many lines.
        self._lines_fed = 0
        self._first_fraction: float | None = None
        self._worked_at = 0.0
        self._loops = False  # It writes as it works, though in no known format.

    def _read(self, path: str, log: Log) -> None:
        reader = self._reader
        offset = self._bookmarks[path].offset if path in self._bookmarks else 0
        if offset == log.size:
            return
        bookmark = log.position(log.size)
        last_work, reader.file = reader.last_work, path
        if offset == 0:
            self._read_head(log)
            self._read_first(path, log)
            self._date_bad_loss(log)
        else:
            lines = self._new_lines(path, log, offset, TAIL)
            if offset < HEAD and reader.work_lines < 3:
                self._take_parameters(b"\n".join(lines))
            self._feed(lines)
        self._bookmarks[path] = bookmark
        if reader.last_work is not last_work:
            self._worked_at = max(self._worked_at, log.mtime)
            fraction = reader.share().fraction
            if fraction is not None:
                self._pace.add(Waypoint(self._worked_at, fraction))

    def _take_parameters(self, text: bytes) -> None:
        new = {name: value for name, value in head_parameters(text).items() if name not in self.parameters}
        if new and len(self.parameters) < MOST_PARAMETERS:
            self.parameters = self.parameters | new
            self._reader.totals = self._reader.totals.or_else(totals_in(self.parameters))

    def _read_head(self, log: Log) -> None:
        """Learn the run's length, how it numbers its epochs, and where this attempt began."""
        head = log.read(0, HEAD)
        head = head[: max(head.rfind(b"\n"), head.rfind(b"\r")) + 1]
        self._take_parameters(head)
        reader = Reader(self._patterns, self._reader.totals)
        fractions: list[float] = []
        for piece in pieces(split_lines(head), 2 * PIECES):
            reader.feed(last_of_each_shape(piece))
            fraction = reader.share().fraction
            if fraction is not None and fraction < 1 and fraction not in fractions:
                fractions.append(fraction)
            if len(fractions) == 2 or reader.work_lines > 20:
                break
        if len(fractions) == 2:
            # The attempt began about one line before its first.
            self._first_fraction = max(0, min(fractions[0], 2 * fractions[0] - fractions[1]))
        self._reader.totals = self._reader.totals.or_else(reader.totals)
        self._reader.from_zero |= reader.from_zero

    def _read_first(self, path: str, log: Log) -> None:
        """Read the tail piece by piece, as if it had been watched, and take the pace from the log's own clock."""
        reader = self._reader
        length = TAIL
        if log.size > TAIL and self._lacks_epoch(log):
            length = LONG_TAIL
        lines = self._new_lines(path, log, 0, length)
        marks = []
        work_lines = reader.work_lines
        for piece in pieces(lines, PIECES):
            last_work = reader.last_work
            self._feed(piece)
            if reader.last_work is not last_work and (mark := self._own_mark()):
                marks.append(mark)
        for mark in marks:
            self._pace.add(Waypoint(log.mtime - (marks[-1].time - mark.time), mark.fraction))
        self._gaps.stamps([mark.time for mark in marks])
        ran_long = self.started is not None and log.mtime > self.started + _SHORT_START
        loops = ran_long and ends_in_a_loop(lines)
        self._loops |= loops
        if self.started is not None and (loops or reader.work_lines - work_lines >= 3):
            all_lines = len(lines) * max(1, log.size / length)
            is_bar = any(count and count.elapsed is not None for count in (reader.run, reader.part))
            self._gaps.guess(max(0, log.mtime - self.started), log.size, all_lines, flushed=is_bar)

    def _date_bad_loss(self, log: Log) -> None:
        """The loss may have gone bad long before the tail."""
        bad = self._reader.bad_loss
        if bad and bad.step is None and bad.epoch is None and (first := first_bad_loss(log, self._patterns)):
            self._reader.bad_loss = bad._replace(step=first.step, epoch=first.epoch)

    def _lacks_epoch(self, log: Log) -> bool:
        reader = Reader(self._patterns)
        reader.feed(last_of_each_shape(split_lines(log.read(log.size - 4096, 4096))[1:]))
        return reader.part is not None and reader.epoch is None and reader.run is None

    def _own_mark(self) -> Waypoint | None:
        line, share = self._reader.last_work, self._reader.share()
        if line is None or share.fraction is None:
            return None
        clock = timestamp(line.text)
        if share.source and share.source.elapsed is not None:
            clock = None if self._reader.part else share.source.elapsed
        return None if clock is None else Waypoint(clock, share.fraction)

    def _new_lines(self, path: str, log: Log, offset: int, most: int) -> list[bytes]:
        start = max(offset, log.size - most)
        data = log.read(start, most)
        before = self._unfinished.get(path, b"") if start == offset else b""
        data = before + data
        cut = max(data.rfind(b"\n"), data.rfind(b"\r"))
        self._unfinished[path] = data[max(cut, 0) :][:LONGEST_LINE]
        if data[cut : cut + 1] != b"\r" and log.size >= _SMALLEST_BUFFER:
            # A buffer may end in the middle of a number. A bar is written whole.
            data = data.rstrip(b"0123456789.+-eE/")
        lines = split_lines(data)
        is_cut = start > offset
        is_repeat = bool(lines) and lines[0] == before.lstrip(b"\r\n") and before.startswith(b"\r")
        return lines[1:] if is_cut or is_repeat else lines

    def _feed(self, lines: list[bytes]) -> None:
        reader = self._reader
        kept = last_of_each_shape(lines)
        if not reader.stays_bad() and may_hold_bad_loss(kept):
            kept = lines[-200:]  # Each line counts now, to tell at which step it began.
        loss_lines = reader.loss_lines
        reader.feed(kept)
        self._lines_fed += len(lines)
        if reader.loss_lines > loss_lines and reader.bad_loss is None:
            self._losses.append((self._lines_fed, reader.metrics["loss"]))

    def _record(self, now: float) -> Progress:
        reader = self._reader
        share = reader.share()
        if self._is_one_loop_of_many(share, now):
            share = Share()
        estimate = self._estimate(share)
        if estimate and estimate.finish > now + _NEVER:
            estimate = None
        return Progress(
            fraction=share.fraction,
            estimate=estimate,
            needed=estimate.finish - self.started if estimate and self.started is not None else None,
            epoch=reader.epoch.number if reader.epoch else None,
            step=reader.current_step(),
            metrics=frozen(reader.last_metrics()),
            losses=_evenly_spaced(self._losses) if reader.has_one_loss() else (),
            bad_loss=reader.bad_loss if reader.stays_bad() else None,
            rhythm=self._gaps.rhythm((reader.work_lines >= 3 or self._loops) and share.fraction != 1, reader.paused),
        )

    def _is_one_loop_of_many(self, share: Share, now: float) -> bool:
        """A bar is not the whole run if the job has spent longer outside it than the bar takes."""
        bar = share.source
        if self.started is None or bar is None or bar.scope is not Scope.EITHER or bar.elapsed is None:
            return False
        outside = (now if bar.share == 1 else self._worked_at) - self.started - bar.elapsed
        return self._reader.part is None and outside > max(_SHORT_START, bar.duration)

    def _estimate(self, share: Share) -> Estimate | None:
        if share.source and share.source.scope is Scope.STAGES:
            return None
        at = self._worked_at
        stated = self._reader.finish if share.left is None else at + share.left
        if share.fraction is not None and (seen := self._pace.estimate(stated)):
            return seen
        if stated is not None:
            return by_own_word(at, stated, warm=self._reader.work_lines >= 10)
        if share.fraction is None or self.started is None or self._first_fraction is None:
            return None
        start = Waypoint(self.started, self._first_fraction)
        return self._pace.checked(by_mean_pace(start, Waypoint(at, share.fraction)))


def _evenly_spaced(samples: Sequence[tuple[int, float]]) -> tuple[float, ...]:
    """One look may find a line and the next a thousand, which would bend a smooth curve."""
    if len(samples) < 2:
        return tuple(loss for _, loss in samples)
    first, span = samples[0][0], samples[-1][0] - samples[0][0]
    places = (first + span * number / (len(samples) - 1) for number in range(len(samples)))
    return tuple(min(samples, key=lambda sample: abs(sample[0] - place))[1] for place in places)
