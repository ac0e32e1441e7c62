"""Reading a stretch of a log line by line, without judging two lines of one shape twice."""

import re
from collections.abc import Iterator, Sequence

from slurmtui.causes.activity import Kind
from slurmtui.causes.forms import NAMED
from slurmtui.causes.marks import RawLine, Scan
from slurmtui.causes.prefixes import readable
from slurmtui.causes.reader import ErrorReader
from slurmtui.causes.rule import CUSTOM, FATAL, Rule, shape
from slurmtui.causes.statements import QUIET, Statement, classify
from slurmtui.logs.files import Log
from slurmtui.system.workers import let_keys_through

_QUOTED_LINES = 200
_MAY_QUOTE = (Kind.QUIET, Kind.SCRIPT)

CustomRules = Sequence[tuple[re.Pattern[str], str, str]]  # Pattern, cause and summary.


def scan(log: Log, start: int, length: int, custom: CustomRules) -> Scan:
    reader = ErrorReader()
    found, last_work = reader.found, None
    for row, (offset, raw, said) in enumerate(_statements(log, start, length, custom)):
        if said.kind is Kind.WORK and not reader.expecting:
            found.work += 1  # Most lines, so they are spared the call.
            last_work = raw, offset
        elif said.kind is not Kind.QUIET or reader.expecting:
            reader.take(said, RawLine(raw, offset), row)
    if last_work and (found.last_words is None or found.last_words.offset < last_work[1]):
        found.last_words, found.ends_in_work = RawLine(*last_work), True
    return found


def _statements(log: Log, start: int, length: int, custom: CustomRules) -> Iterator[tuple[int, bytes, Statement]]:
    data = log.read(start, length)
    let_keys_through()
    cut = data.find(b"\n") + 1
    if start and cut < len(data) // 2:  # Part of a line would mislead, unless it is most of what there is.
        start, data = start + cut, data[cut:]
    shapes, quote = _Shapes(), _Quote()
    for raw, form in zip(data.split(b"\n"), shape(data).split(b"\n"), strict=True):
        said = shapes.known.get(form) or shapes.read(raw, form)
        if quote.lines_left and quote.holds(raw):
            said = QUIET
        else:
            if said.kind in _MAY_QUOTE:
                quote.watch(raw, said)
            if custom:
                said = _by_custom_rule(raw, said, custom)
        yield start, raw, said
        start += len(raw) + 1


class _Shapes:
    """Remembers the reading of each shape of line, and learns the program's routine from those that recur."""

    def __init__(self) -> None:
        self.known: dict[bytes, Statement] = {}
        self._routine: dict[bytes, Statement] = {}  # Printed before anything went wrong. Seen again, it is work.
        self._troubled = False

    def read(self, raw: bytes, form: bytes) -> Statement:
        if form in self._routine:
            self.known[form] = self._routine[form]._replace(kind=Kind.WORK)
            return self.known[form]
        said = classify(readable(raw))
        if said.kind in (Kind.ERROR, Kind.TRACEBACK):
            self._troubled = True
        if form != raw and _numbers_matter(said.text):
            return said
        if not self._troubled and said.kind in (Kind.CHATTER, Kind.SIGN_OFF) and said.form is None and form != raw:
            self._routine[form] = said
        else:
            self.known[form] = said
        return said


class _Quote:
    """Follows a script, or a string in a shell trace, whose lines only quote errors."""

    def __init__(self) -> None:
        self.lines_left = 0
        self._indent: int | None = None  # Of a script's heading.

    def watch(self, raw: bytes, said: Statement) -> None:
        if said.kind is Kind.SCRIPT:
            self.lines_left, self._indent = _QUOTED_LINES, _indent(raw)
        elif said.kind is Kind.QUIET and raw.startswith(b"+") and _unbalanced(raw):
            self.lines_left, self._indent = _QUOTED_LINES, None

    def holds(self, raw: bytes) -> bool:
        self.lines_left -= 1
        if self._indent is None:
            if _unbalanced(raw):
                self.lines_left = 0
        elif raw.strip() and _indent(raw) <= self._indent:
            self.lines_left = 0
            return False
        return True


def _numbers_matter(text: str) -> bool:
    """Whether a number changes the meaning, so that lines of this shape cannot share a reading."""
    exits = "xit" in text or "code" in text or "CODE" in text or "status" in text or "returned" in text
    return exits or "ignal" in text or "rc=" in text or "STOP" in text


def _indent(raw: bytes) -> int:
    return len(raw) - len(raw.lstrip())


def _unbalanced(raw: bytes) -> bool:
    return raw.replace(b"\\'", b"").count(b"'") % 2 == 1


def _by_custom_rule(raw: bytes, said: Statement, custom: CustomRules) -> Statement:
    line = readable(raw)
    for pattern, cause, summary in custom:
        found = pattern.search(line)
        if found is None:
            continue
        if cause == "none":
            return said if said.kind is Kind.WORK else QUIET
        if line.startswith("+") and said.kind is Kind.QUIET:
            break  # A shell trace only quotes the message.
        try:
            summary = found.expand(summary)
        except (re.error, IndexError):
            summary = ""
        return Statement(Kind.ERROR, line.strip(), Rule(cause, CUSTOM, FATAL, "", summary), NAMED)
    return said
