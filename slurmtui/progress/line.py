"""What one line of a log says, taken alone."""

import math
import time
from collections.abc import Sequence
from typing import NamedTuple

from slurmtui.logs.escapes import make_safe
from slurmtui.model.units import parse_duration
from slurmtui.progress import formats
from slurmtui.progress.formats import COUNTS, FORMATS, GROUPS, Scope, compiled
from slurmtui.progress.metrics import find_metrics
from slurmtui.system.errors import BadInput

LONGEST_LINE = 2000
_CURSOR_UP = b"[A"  # tqdm ends every state of a nested bar with this, after an escape
_STAMP = r"(\d{4})[-/](\d\d)[-/](\d\d)[ t_](\d\d):(\d\d):(\d\d)"


class Count(NamedTuple):
    done: float
    total: float
    scope: Scope
    label: str  # a bar's words, without numbers
    elapsed: float | None  # only bars have it
    left: float | None
    has_loss: bool

    @property
    def share(self) -> float:
        return self.done / self.total

    @property
    def duration(self) -> float:
        if self.left is None:
            return 0
        if self.elapsed is not None:
            return self.elapsed + self.left
        return self.left / (1 - self.share) if self.share < 1 else 0


class Epoch(NamedTuple):
    number: int
    total: int | None
    from_zero: bool
    ended: bool  # the line reports on the epoch, and does not announce it


class Repeat(NamedTuple):
    word: str  # such as "fold"
    number: int
    total: int | None


class Line:
    def __init__(self, text: str) -> None:  # Not a dataclass: that module takes 4 ms to load.
        self.text = text
        self.count: Count | None = None
        self.epoch: Epoch | None = None
        self.repeat: Repeat | None = None
        self.step: int | None = None
        self.steps: int | None = None
        self.left: float | None = None  # of the whole run
        self.finish: float | None = None
        self.metrics: dict[str, float] = {}
        self.aside = False  # it is about something other than the job's work: loading, validating or saving
        self.nested = False
        self.own = False  # a pattern of the user's matched


def read_line(raw: bytes, patterns: Sequence[str] = ()) -> Line:
    """Read a line, or one state of a bar. The user's patterns come before the table."""
    written = make_safe(raw[:LONGEST_LINE].decode(errors="replace"), colour=False)
    text = " ".join(written.lower().split())
    own = _match_users(written, patterns)
    found, scope, from_zero = _match_table(text, own)
    line = Line(text)
    line.own = bool(own)
    line.count = _count(found, scope, "loss" in text) if found else _any_count(text)
    line.aside = not own and _is_aside(text, found, counts=bool(found or line.count))
    line.step, line.steps = _whole(found.get("step")), _whole(found.get("steps"))

    if "loss" in text or "acc" in text or (found and not (line.aside or own or "error" in text)):
        line.metrics = find_metrics(text)
    for name in own.keys() - GROUPS:
        if (value := _number(own[name])) is not None:
            line.metrics[name] = value

    number = _whole(found.get("epoch"))
    if number is not None:
        ended = line.count is None and line.step is None and bool(line.metrics)
        line.epoch = Epoch(number, _whole(found.get("epochs")), from_zero, ended)
    line.repeat = _repeat(text)
    line.left, line.finish = _left_of_run(text, found, line.count), _date(found.get("finish"))
    line.nested = raw.rstrip().endswith(_CURSOR_UP) or b"\x1b" + _CURSOR_UP in raw
    return line


def timestamp(text: str) -> float | None:
    """The time that a line is stamped with, in an unknown zone: good only for differences."""
    found = compiled(_STAMP).search(text)
    if not found:
        return None
    from datetime import UTC, datetime

    year, month, day, hour, minute, second = map(int, found.groups())
    try:
        return datetime(year, month, day, hour, minute, second, tzinfo=UTC).timestamp()
    except ValueError:
        return None


def _match_users(written: str, patterns: Sequence[str]) -> dict[str, str]:
    found = {}
    for pattern in patterns:
        if match := compiled(pattern).search(written):
            found.update({name: value for name, value in match.groupdict().items() if value})
    return found


def _match_table(text: str, own: dict[str, str]) -> tuple[dict[str, str], Scope, bool]:
    found = dict(own)
    scope, from_zero = Scope.RUN, False
    for hint, pattern, its_scope, its_from_zero in FORMATS:
        if hint not in text:
            continue
        regex = compiled(pattern)
        names = regex.groupindex.keys()
        counts = not COUNTS.isdisjoint(names)
        known = not COUNTS.isdisjoint(found) if counts else not names.isdisjoint(found)
        if known or not (match := regex.search(text)):
            continue
        found = {name: value for name, value in match.groupdict().items() if value} | found
        from_zero |= its_from_zero
        if counts:
            scope = its_scope
    # An epoch after a bar's count is only a remark. One before it names the loop.
    is_remark = "elapsed" in found and "epochs" not in found and "epoch" not in found.get("label", "")
    if is_remark and "epoch" not in own:
        found.pop("epoch", None)
    return found, scope, from_zero


def _any_count(text: str) -> Count | None:
    """A line's only count, such as "processed 1200/2590 rows" or "12% done"."""
    counts = list(compiled(formats.ANY_COUNT).finditer(text, 0, 300)) if "/" in text or " of " in text else []
    if not counts and "%" in text and not compiled(formats.ENDS_SOON).search(text):
        counts = list(compiled(formats.ANY_PERCENT).finditer(text, 0, 300))
    if len(counts) != 1:
        return None
    found = {name.replace("first", "percent"): value for name, value in counts[0].groupdict().items() if value}
    label, after = text[: counts[0].start()], text[counts[0].end() :].lstrip()
    if compiled(formats.NOT_WORK).search(label) or compiled(formats.NOT_WORK).match(after):
        return None
    count = _count({**found, "label": label}, Scope.UNSURE, "loss" in text)
    if count is None or "percent" in found or compiled(formats.MEASURED).search(after):
        return count
    # People choose round numbers of steps, and an epoch's batches seldom come to one.
    is_training = count.has_loss and count.total % 500 == 0
    return count if is_training or compiled(formats.WORK).search(" ".join([label, *after.split()[:2]])) else None


def _repeat(text: str) -> Repeat | None:
    """Without a total, "seed 3" may be a rank's and "run 3" a name."""
    if not compiled(formats.REPEAT_WORD).search(text):
        return None
    for found in compiled(formats.REPEAT).finditer(text):
        if found["total"] or found["word"] in ("fold", "trial", "round"):
            return Repeat(found["word"], int(found["number"]), _whole(found["total"]))
    return None


def _count(found: dict[str, str], scope: Scope, has_loss: bool) -> Count | None:
    done, total = _number(found.get("done")), _number(found.get("total"))
    if "percent" in found:
        done, total = _number(found["percent"]), 100
    if done is None or not total or not 0 <= done <= total < math.inf:
        return None
    left = _seconds(found.get("left")) if "elapsed" in found else None
    pace = _number(found.get("pace")) or (_number(found.get("pace_ms")) or 0) / 1000
    if left is None and 0 < pace < math.inf:
        left = (total - done) * pace
    label = found.get("label", "")
    if scope is Scope.EITHER:
        scope = _scope_by_words(label, "epoch" in found)
    words = compiled(r"[^a-z]+").sub("", label)[-40:]
    return Count(done, total, scope, words, _seconds(found.get("elapsed")), left, has_loss)


def _scope_by_words(label: str, has_epoch: bool) -> Scope:
    if not label:
        return Scope.EITHER
    if has_epoch or compiled(formats.ONE_OF_MANY).search(label):
        return Scope.EPOCH
    return Scope.RUN if compiled(formats.WHOLE_RUN).search(label) else Scope.EITHER


def _is_aside(text: str, found: dict[str, str], counts: bool) -> bool:
    if "elapsed" in found:
        # A bar's metrics, such as val_loss, say nothing of what the bar is.
        words = found.get("label", "").partition("=")[0]
        if compiled(formats.CHORE_RATE).search(found.get("rate", "")):
            return True
    else:
        words = text[:200].partition("loss")[0]
        if total := found.get("total") or found.get("epochs"):
            # What follows the count, as in "epoch 3/10 val_acc 0.9", is its result and not its name.
            words = words.rpartition(total)[0] or words
        if "loss" in text and ("train" in words or found.keys() & {"epochs", "total"}) and not _validates(words):
            return False
    if compiled(formats.VALIDATION).search(words) or compiled(formats.CHECKPOINT).search(words):
        return "test #" not in words
    if not counts or "loss" in text:
        return False
    return bool(compiled(formats.CHORE).search(words) or compiled(formats.BYTE_RATE).search(text))


def _validates(words: str) -> bool:
    """Whether the words before a loss head a validation's line, and are not just the start of "val loss"."""
    return compiled(formats.VALIDATION + r"(?![_/-]| ?$| acc)").search(words) is not None


def _left_of_run(text: str, found: dict[str, str], count: Count | None) -> float | None:
    if "elapsed" in found:
        return None
    if "left" in found:
        return _seconds(found["left"])
    of_run = count.scope is not Scope.EPOCH if count else "step" in found or "epochs" in found
    if count and "epoch" in found:
        of_run = False
    if of_run and ("eta" in text or "left" in text or "remaining" in text):
        match = compiled(formats.TIME_LEFT).search(text)
        return _seconds(match["left"] or match["before"]) if match else None
    return None


def _number(text: str | None) -> float | None:
    if text is None:
        return None
    try:
        return float(text.replace(",", ""))
    except ValueError:
        return None


def _whole(text: str | None) -> int | None:
    number = _number(text)
    return int(number) if number is not None and math.isfinite(number) else None


def _seconds(text: str | None) -> float | None:
    if text is None:
        return None
    try:
        return parse_duration(text.replace(" days, ", "-").replace(" day, ", "-"), bare=1)
    except BadInput:
        return None


def _date(text: str | None) -> float | None:
    if text is None:
        return None
    try:
        return time.mktime(time.strptime(text, "%a %b %d %H:%M:%S %Y"))
    except (ValueError, OverflowError):
        return None
