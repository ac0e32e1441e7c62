"""Following errors that take several lines, to leave one mark for each: the line that says the most."""

from slurmtui.causes.activity import Kind
from slurmtui.causes.forms import CALLER, CAUSED_BY, COMPLAINT, NAMED, OPENING, WARNING
from slurmtui.causes.marks import Mark, RawLine, Scan
from slurmtui.causes.rule import CUSTOM, ECHO, FATAL, FIRM, HINT, SETUP, SOFT, STAGE, SYMPTOM, VAGUE, WRAPPER, compiled
from slurmtui.causes.statements import QUIET, Statement, as_exception
from slurmtui.causes.tracebacks import Traceback, Tracebacks

_MESSAGE_LINES = 8  # How far below its first line an error's message may go on.
_BANNER_LINES = 4  # How far below a banner its message may begin.
_LINES_ABOVE = 4
# An exception of any name, or one that another rank's unfinished line runs into.
_EXCEPTION = r"^(?:\w+\.)*(?:\w+\.\w+|[A-Z]\w+)(?:: |$)|[a-z](?:Error|Exception): "
_SETTING = r"[\w ]{1,30}: [\d.]+$"
_REPORT = r"^[\w /-]{1,30}: |\d\d:\d\d|0x|^[-#=]|Job "
_GLUED = r"\S[A-Z][a-z]\w{0,40}(?:Error|Exception): "


class ErrorReader:
    def __init__(self) -> None:
        self.found = Scan()
        self.expecting = False  # The next line may be source code or a message, however much it looks like work.
        self._last = QUIET
        self._last_row = -1
        self._tracebacks = Tracebacks()
        self._chain = ""
        self._banner: Mark | None = None  # One that still waits for its message.
        self._above: list[RawLine] = []
        self._work_above = 0
        self._work_at_stage = -1  # The count of work when a workflow manager last named a part that failed.

    def take(self, said: Statement, place: RawLine, row: int) -> None:
        last = self._last if self._last_row == row - 1 else QUIET
        self._last, self._last_row = said, row
        if said.kind is Kind.CHAIN:
            self._chain = said.text
        elif said.kind in (Kind.TRACEBACK, Kind.FRAME):
            self._banner = None
            self._tracebacks.follow(said, place, last)
            self.expecting = True
        elif self._tracebacks.open and self._took_for_traceback(said, place, row):
            self.expecting = True
        elif not (self._banner and self._took_for_banner(self._banner, said, place, row)):
            self._count(said, place, row, last)

    def _took_for_traceback(self, said: Statement, place: RawLine, row: int) -> bool:
        traceback = self._tracebacks.of(place)
        if traceback is None:
            return False
        if said.indented and said.form is not NAMED and not _runs_into_exception(said.text):
            return True  # Source code.
        if said.form is NAMED or compiled(_EXCEPTION).search(said.text):
            self._tracebacks.close(place)
            self._end_traceback(traceback, as_exception(said), place, row)
            return True
        if said.kind is Kind.WORK:
            self._tracebacks.close(place)  # It was only a dump of the stack.
        return False

    def _end_traceback(self, traceback: Traceback, said: Statement, place: RawLine, row: int) -> None:
        if traceback.ignored:
            return
        rule = said.rule or NAMED
        if traceback.spawning and rule.cause == "missing-file":
            rule = rule._replace(cause="missing-software")
        if rule.rank != CUSTOM:
            rule = rule._replace(grip=traceback.grip)
        mark = self._mark(said._replace(rule=rule), place, row)
        self._add(mark._replace(frames=tuple(traceback.frames), in_child=traceback.in_child), said.banner)

    def _took_for_banner(self, banner: Mark, said: Statement, place: RawLine, row: int) -> bool:
        """The first line with words under a banner is its message."""
        if row - banner.row > _BANNER_LINES or (said.kind is Kind.WORK and banner.rule.grip == SOFT):
            self._banner = None
            return False
        if not compiled(r"[A-Za-z]{2}|'").search(said.text):
            return True
        echoes = said.rule is not None and said.rule.rank in (ECHO, WRAPPER, STAGE)
        another = said.banner or said.text.startswith("terminate")
        self._banner = None
        if echoes or another or _is_no_message(said, banner, row):
            return False
        self._put_under(banner, said, place, row)
        return True

    def _put_under(self, banner: Mark, said: Statement, place: RawLine, row: int) -> None:
        self.found.marks.pop()
        known = said.rule is not None and said.rule.cause not in ("none", "exception")
        rule = said.rule if said.rule and known else banner.rule
        rank = rule.rank
        if rank < SYMPTOM and banner.form:
            rank = banner.form.rank
        # R prints the same lines for an error that try() has caught.
        by_r = banner.form is OPENING and compiled(r"Error in (?!routine |user input)|Caused by").match(banner.text)
        rule = rule._replace(rank=rank, grip=SOFT if by_r else max(banner.rule.grip, FIRM))
        heading = RawLine(banner.raw, banner.offset)
        form = NAMED if banner.form is OPENING else banner.form
        mark = self._mark(Statement(Kind.ERROR, said.text, rule, form), place, row)
        self._add(mark._replace(heading=heading, frames=banner.frames or (heading,), in_child=banner.in_child), False)

    def _count(self, said: Statement, place: RawLine, row: int, last: Statement) -> None:
        found = self.found
        self.expecting = self._quotes_output()
        if said.rule is COMPLAINT and (said.indented or last.form is WARNING):
            self._remember(place)  # The rest of a warning.
        elif said.rule:
            self._count_error(said, place, row)
        elif said.kind in (Kind.CHATTER, Kind.ADVICE):
            found.chatter += said.kind is Kind.CHATTER and not said.indented
            self._remember(place)
        elif said.kind in (Kind.QUIET, Kind.SCRIPT) or self._belongs_to_error(said, place, last):
            return
        elif said.kind is Kind.SIGN_OFF:
            found.sign_offs += 1
        else:
            self.expecting = False
            found.work += 1
            found.recoveries += said.kind is Kind.RECOVERY
            found.last_words, found.ends_in_work = place, True

    def _count_error(self, said: Statement, place: RawLine, row: int) -> None:
        mark = self._mark(said, place, row)
        if said.form is CALLER and mark.above and not self._error_is_open():
            raw, offset = mark.above[-1]
            mark = mark._replace(rule=NAMED, form=NAMED, raw=raw, offset=offset)
        self._add(mark, said.banner)

    def _error_is_open(self) -> bool:
        """Whether no work has followed the last error."""
        return bool(self.found.marks) and self.found.marks[-1].work == self.found.work

    def _quotes_output(self) -> bool:
        """A workflow manager shows the output of the part that failed, indented."""
        return self._work_at_stage == self.found.work

    def _belongs_to_error(self, said: Statement, place: RawLine, last: Statement) -> bool:
        """Whether what looks like work is the rest of a message, or a bar that is drawn once more as it closes."""
        if said.kind is Kind.BAR:
            return self._error_is_open() and place.raw.count(b"\r") <= 1 and b"100%" not in place.raw
        if not said.indented:
            return False
        return (last.rule is not None and last.rule.rank >= VAGUE and said.kind is Kind.WORK) or self._quotes_output()

    def _remember(self, place: RawLine) -> None:
        if self._work_above != self.found.work:
            self._above, self._work_above = [], self.found.work
        self._above.append(place)
        self.found.last_words, self.found.ends_in_work = place, False

    def _mark(self, said: Statement, place: RawLine, row: int) -> Mark:
        found = self.found
        above = tuple(self._above[-_LINES_ABOVE:]) if self._work_above == found.work else ()
        counts = found.work, found.chatter, found.sign_offs, found.recoveries
        return Mark(said.rule or NAMED, said.text, *place, row, said.form, *counts, above)

    def _add(self, mark: Mark, banner: bool) -> None:
        marks = self.found.marks
        self.expecting = True
        if mark.rule.rank == STAGE:
            self._work_at_stage = mark.work
        if banner and mark.rule.rank >= VAGUE:
            # Should no message come, any other error says more than one that is about nothing.
            plain = mark.rule.cause == "exception"
            self._banner = mark._replace(rule=mark.rule._replace(rank=WRAPPER)) if plain else mark
            marks.append(self._banner)
            return
        chain = ""
        if mark.traced:
            chain, self._chain = self._chain, ""
        better = _better_of(marks[-1], mark, chain) if self._error_is_open() else None
        if better is None:
            marks.append(mark)
            return
        before = marks[-1]
        other = mark if better.offset == before.offset else before
        rule = better.rule._replace(grip=max(before.rule.grip, mark.rule.grip))
        form = better.form if better.stated else other.form
        marks[-1] = better._replace(rule=rule, form=form, row=mark.row, frames=(other.frames + better.frames)[-200:])


def _runs_into_exception(text: str) -> bool:
    """Whether another rank wrote its exception before this line of source was ended."""
    return "r: " in text and "except " not in text and compiled(_GLUED).search(text) is not None


def _is_no_message(said: Statement, banner: Mark, row: int) -> bool:
    """A message may have the words of a job report, but it stands close to its banner and is a sentence."""
    if said.rule or (banner.form is OPENING and row == banner.row + 1):
        return False
    short = len(said.text.split()) < 4
    if said.kind is not Kind.QUIET:
        return (said.kind is Kind.SIGN_OFF and short) or compiled(_SETTING).match(said.text) is not None
    return short or compiled(_REPORT).search(said.text) is not None


def _better_of(first: Mark, second: Mark, chain: str) -> Mark | None:
    """Of two lines that tell of one error, the one that says more. None when they are different errors."""
    if CUSTOM in (first.rule.rank, second.rule.rank) or "none" in (first.rule.cause, second.rule.cause):
        return None
    if first.rule.rank == SETUP:
        # Lmod names the module on the line after its heading.
        return second if second.rule.rank == SETUP and first.text.endswith(":") else None
    if first.rule.rank == WRAPPER and first.traced and second.traced:
        return second
    if second.form is CAUSED_BY:
        known = first.rule.cause != "exception" and second.rule.cause in ("exception", first.rule.cause)
        return first if known else second
    if chain and first.traced:
        return _better_of_chain(first, second, chain)
    if _explains(first, second):
        return second._replace(rule=second.rule._replace(rank=max(first.rule.rank, second.rule.rank)))
    return None


def _better_of_chain(first: Mark, second: Mark, chain: str) -> Mark:
    plain_first, plain_second = first.rule.cause == "exception", second.rule.cause == "exception"
    if plain_first and plain_second and first.rule.rank == second.rule.rank:
        # Python shows an exception that was handled as well as one that was the cause.
        return second if chain.startswith("During") else first
    if plain_first != plain_second:
        return second if plain_first else first
    return second if second.rule.rank > first.rule.rank else first


def _explains(first: Mark, second: Mark) -> bool:
    """Whether a later line of the same message names what a plain error is about."""
    if first.rule.cause != "exception" or second.rule.cause == "exception" or second.row - first.row > _MESSAGE_LINES:
        return False
    goes_on = not second.stated or second.rule.grip == SOFT or second.rule.rank == HINT
    # A tool's name or a logger's bracket starts a new message, and a peer's complaint is no part of an exception.
    own_line = compiled(r"[a-z][\w.-]*: |\[").match(second.text) or (first.traced and second.rule.rank == SYMPTOM)
    return goes_on and second.rule.grip < FATAL and not own_line and first.form is not COMPLAINT
