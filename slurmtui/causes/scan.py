"""Reading a stretch of a log into its errors, each with how much work came before it."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from slurmtui.causes.forms import CAUSED_BY, NAMED, OPENING
from slurmtui.causes.rule import CUSTOM, FATAL, FIRM, HINT, ROOT, SOFT, SYMPTOM, VAGUE, WRAPPER, Rule, compiled, shape
from slurmtui.causes.statements import Kind, Statement, as_exception, classify, readable
from slurmtui.logs.files import Log

# The outermost frame of an exception that nothing caught.
_ENTRIES = ("<module>", "_run_module_as_main", "_bootstrap", "_wrap")
# In lines with these a number changes the meaning, so lines of one shape cannot share a reading.
_NUMBERS_MATTER = ("xit", "ignal", "code", "status", "returned", "rc=", "STOP")
_MESSAGE_LINES = 6  # How far below its first line an error's message may go on.
_QUOTED_LINES = 200
_HARMLESS = Statement(Kind.QUIET)

CustomRules = Sequence[tuple[re.Pattern[str], str, str]]  # Pattern, cause and summary.


class Mark(NamedTuple):
    """A line that tells of an error."""

    rule: Rule
    text: str  # Without prefixes.
    raw: bytes
    offset: int
    row: int
    work: int  # Lines of work before it.
    recoveries: int  # Lines before it that tell of getting over an error.
    form: Rule | None

    @property
    def traced(self) -> bool:
        """Whether it is an exception, and not a message that a tool printed."""
        return self.form is NAMED


class Scan:
    def __init__(self) -> None:  # Not a dataclass: importing that module costs more than a diagnosis.
        self.marks: list[Mark] = []
        self.work = 0
        self.recoveries = 0
        self.chatter = 0  # Other lines since the last error.
        self.calm = 0  # Ordinary lines of any kind before the first error.


def scan(log: Log, start: int, length: int, custom: CustomRules) -> Scan:
    reader = _Reader()
    for row, (offset, raw, said) in enumerate(_statements(log, start, length, custom)):
        if said.kind is Kind.WORK and not reader.expecting:
            reader.found.work += 1  # Most lines, so they are spared the call.
        else:
            reader.take(said, raw, offset, row)
    found = reader.found
    if not found.marks:
        found.calm = found.work + found.chatter
    return found


def _statements(log: Log, start: int, length: int, custom: CustomRules) -> Iterator[tuple[int, bytes, Statement]]:
    data = log.read(start, length)
    cut = data.find(b"\n") + 1
    if start and cut < len(data) // 2:  # Part of a line would mislead, unless it is most of what there is.
        start, data = start + cut, data[cut:]
    known: dict[bytes, Statement] = {}
    routine: set[bytes] = set()  # What the program printed before anything went wrong.
    troubled = False
    quoted = 0  # How many more lines a string that a shell trace has opened may take.
    for raw, form in zip(data.split(b"\n"), shape(data).split(b"\n"), strict=True):
        said = known.get(form)
        if said is None:
            said = classify(readable(raw))
            if not any(word in said.text for word in _NUMBERS_MATTER):
                known[form] = said
            troubled = troubled or said.kind in (Kind.ERROR, Kind.TRACEBACK)
            if not troubled and said.kind is Kind.CHATTER and said.form is None and form != raw:
                routine.add(form)
        elif said.kind is Kind.CHATTER and form in routine:
            said = known[form] = said._replace(kind=Kind.WORK)
        if quoted:
            quoted = 0 if _unbalanced(raw) else quoted - 1
            said = _HARMLESS
        elif said.kind is Kind.QUIET and raw.startswith(b"+") and _unbalanced(raw):
            quoted = _QUOTED_LINES
        yield start, raw, (_by_custom_rule(raw, said, custom) if custom and said is not _HARMLESS else said)
        start += len(raw) + 1


def _unbalanced(raw: bytes) -> bool:
    return raw.replace(b"\\'", b"").count(b"'") % 2 == 1


def _by_custom_rule(raw: bytes, said: Statement, custom: CustomRules) -> Statement:
    line = readable(raw)
    for pattern, cause, summary in custom:
        if found := pattern.search(line):
            if cause == "none":
                return said if said.kind is Kind.WORK else _HARMLESS
            if line.lstrip("+") != line and said.kind is Kind.QUIET:
                break  # A shell trace only quotes the message.
            try:
                summary = found.expand(summary)
            except (re.error, IndexError):
                summary = ""
            return Statement(Kind.ERROR, line.strip(), Rule(cause, CUSTOM, FATAL, "", summary), NAMED)
    return said


class _Reader:
    """Follows errors that take several lines, and leaves one mark for each: the line that says the most."""

    def __init__(self) -> None:
        self.found = Scan()
        self.expecting = False  # The next line may be source code or a message, however much it looks like work.
        self._last = _HARMLESS
        self._last_row = -1
        self._traceback: Rule | None = None  # The rank and grip of the exception that will end the open traceback.
        self._outermost = False
        self._spawning = False
        self._chain = ""

    def take(self, said: Statement, raw: bytes, offset: int, row: int) -> None:
        last = self._last if self._last_row == row - 1 else _HARMLESS
        self._last, self._last_row, self.expecting = said, row, False
        if said.kind in (Kind.TRACEBACK, Kind.FRAME, Kind.CHAIN):
            self._follow_traceback(said, last)
            return
        if said.kind is Kind.QUIET or (last.kind is Kind.FRAME and said.indented and said.form is not NAMED):
            self.expecting = self._traceback is not None and said.indented
            return
        if self._traceback and said.indented and said.form is not NAMED:
            self.expecting = True  # More of a statement that takes several lines.
            return
        if self._traceback and (
            said.form is NAMED or compiled(r"(?:\w+\.)*(?:\w+\.\w+|[A-Z]\w+)(?:: |$)").match(said.text)
        ):
            said = self._end_traceback(as_exception(said), self._traceback)
        elif last.form is OPENING and last.rule and said.text and not said.text.startswith("terminate"):
            said = self._end_opening(said, last.rule, by_r=last.text.startswith(("Error in", "Caused by")))
        self._count(said, raw, offset, row)

    def _count(self, said: Statement, raw: bytes, offset: int, row: int) -> None:
        found = self.found
        if said.rule:
            self._add(Mark(said.rule, said.text, raw, offset, row, found.work, found.recoveries, said.form))
            self.expecting = said.form is OPENING
        elif said.kind is Kind.CHATTER:
            found.chatter += not said.indented
        else:
            found.work += 1
            found.recoveries += said.kind is Kind.RECOVERY

    def _follow_traceback(self, said: Statement, last: Statement) -> None:
        self.expecting = said.kind is Kind.FRAME
        if said.kind is Kind.CHAIN:
            self._chain = said.text
        elif said.kind is Kind.TRACEBACK:
            # A logger prints its own line first, for an exception that the program has caught.
            from_logger = last.form is not None and last.form.rank in (HINT, VAGUE) and last.form.grip == SOFT
            logged = from_logger and compiled(r"(?i)error|fail|exception|could not").search(last.text)
            ignored = last.text.startswith("Exception ignored")
            self._traceback = NAMED._replace(rank=HINT if ignored else ROOT, grip=FIRM if logged else FATAL)
            self._outermost, self._spawning = True, False
        elif self._traceback:
            if self._outermost and not said.text.endswith(_ENTRIES):
                self._traceback = self._traceback._replace(grip=FIRM)
            self._outermost, self._spawning = False, said.text.endswith("_execute_child")

    def _end_traceback(self, said: Statement, traceback: Rule) -> Statement:
        self._traceback = None
        rule = said.rule or NAMED
        if traceback.rank == HINT:
            return _HARMLESS
        if self._spawning and rule.cause == "missing-file":
            rule = rule._replace(cause="missing-software")
        return said._replace(rule=rule._replace(grip=traceback.grip))

    def _end_opening(self, said: Statement, opening: Rule, by_r: bool) -> Statement:
        if opening.cause != "exception" or (said.rule and said.rule.cause == "none" and said.rule.rank > HINT):
            return said
        marks = self.found.marks
        if marks and marks[-1].form is OPENING:
            marks.pop()
        rule = said.rule if said.rule and said.rule.rank > VAGUE else opening
        # R prints the same lines for an error that try() has caught.
        grip = SOFT if by_r else FATAL
        return Statement(Kind.ERROR, said.text, rule._replace(grip=grip), NAMED)

    def _add(self, mark: Mark) -> None:
        marks = self.found.marks
        before = marks[-1] if marks and marks[-1].work == mark.work else None
        if not marks:
            self.found.calm = mark.work + self.found.chatter
        chain = ""
        if mark.form is NAMED:
            chain, self._chain = self._chain, ""
        if mark.rule.rank > HINT:
            self.found.chatter = 0
        if before and (better := _better_of(before, mark, chain)):
            rule = better.rule._replace(grip=max(before.rule.grip, mark.rule.grip))
            marks[-1] = better._replace(rule=rule, row=mark.row)
        else:
            marks.append(mark)


def _better_of(first: Mark, second: Mark, chain: str) -> Mark | None:
    """Of two lines that tell of one error, the one that says more. None when they are different errors."""
    plain_first, plain_second = first.rule.cause == "exception", second.rule.cause == "exception"
    if CUSTOM in (first.rule.rank, second.rule.rank) or "none" in (first.rule.cause, second.rule.cause):
        return None
    if first.rule.rank == WRAPPER and first.traced and second.traced:
        return second
    if second.form is CAUSED_BY:
        return first if not plain_first and second.rule.cause in ("exception", first.rule.cause) else second
    if chain and first.form is NAMED:
        if plain_first and plain_second and first.rule.rank == second.rule.rank:
            # Python shows an exception that was handled as well as one that was the cause.
            return second if chain.startswith("During") else first
        if plain_first != plain_second:
            return second if plain_first else first
        return second if second.rule.rank > first.rule.rank else first
    goes_on = (second.form is None or second.rule.rank == HINT) and second.rule.grip < FATAL
    # A tool's name or a logger's bracket starts a new message, and a peer's complaint is no part of an exception.
    own_line = compiled(r"[a-z][\w.-]*: |\[").match(second.text) or (first.traced and second.rule.rank == SYMPTOM)
    if plain_first and not plain_second and goes_on and not own_line and second.row - first.row <= _MESSAGE_LINES:
        return second._replace(rule=second.rule._replace(rank=max(first.rule.rank, second.rule.rank)))
    return None
