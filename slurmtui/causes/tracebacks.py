"""Following Python's tracebacks, of which several ranks may be writing one each at the same time."""

import re

from slurmtui.causes.activity import Kind
from slurmtui.causes.finding import SourceLine
from slurmtui.causes.marks import RawLine
from slurmtui.causes.prefixes import readable
from slurmtui.causes.rule import FATAL, FIRM, HINT, SOFT, VAGUE, compiled
from slurmtui.causes.statements import Statement
from slurmtui.system.text import clean

# The outermost frame of an exception that killed a worker process, and of one that Python prints and ignores.
_CHILD_ENTRIES = ("_bootstrap", "_wrap")
_CLEAN_UPS = ("_run_finalizers", "_exitfunc", "__del__")
_RANK = re.compile(rb"(?: *\d+: |\[\w{1,20}[\d,]\]:? ?){0,3}")
# Python's own, Snakemake's and Rich's.
_FRAME = r'[Ff]ile "?([^",]{1,500})"?, line (\d{1,9})|│ (\S{1,500}):(\d{1,9}) in '
_NOT_THE_USERS = (
    r"(?:site|dist)-packages/|/lib(?:64)?/(?:python|pypy)\d|^<|\.(?:pyx|pxd|pxi)$|/bin/[\w-]+$|^/tmp/torchinductor"
)


class Traceback:
    """One that has begun, and has not yet come to its exception."""

    def __init__(self, above: Statement) -> None:
        # A logger prints its own line first, for an exception that the program has caught.
        from_logger = above.form is not None and above.form.rank in (HINT, VAGUE) and above.form.grip == SOFT
        logged = from_logger and compiled(r"(?i)error|fail|exception|could not").search(above.text)
        self.ignored = above.text.startswith(("Exception ignored", "--- Logging error", "Error in atexit"))
        self.grip = FIRM if logged else FATAL
        self.in_child = False
        self.spawning = False  # It was starting another program.
        self.frames: list[RawLine] = []

    def add(self, said: Statement, place: RawLine) -> None:
        text = said.text.rstrip(" │")
        if not self.frames:
            self.in_child = text.endswith(_CHILD_ENTRIES)
            self.ignored = self.ignored or text.endswith(_CLEAN_UPS)
            if text.endswith("_run_module_as_main"):
                self.grip = FATAL  # No code of the program's is outside this frame to catch anything.
            elif not self.in_child and not text.endswith("<module>"):
                self.grip = FIRM
        self.spawning = text.endswith("_execute_child")
        self.frames.append(place)


class Tracebacks:
    """The open tracebacks, by the rank that is writing each."""

    def __init__(self) -> None:
        self.open: dict[bytes, Traceback] = {}

    def follow(self, said: Statement, place: RawLine, above: Statement) -> None:
        rank = _rank(place)
        if said.kind is Kind.TRACEBACK:
            self.open[rank] = Traceback(above)
            return
        if rank not in self.open:
            # A syntax error has no heading. It is as fatal as a traceback, unless this is the middle of one.
            self.open[rank] = Traceback(above)
            if ", in " not in said.text:
                self.open[rank].frames.append(place)
                return
        self.open[rank].add(said, place)

    def of(self, place: RawLine) -> Traceback | None:
        return self.open.get(_rank(place))

    def close(self, place: RawLine) -> None:
        self.open.pop(_rank(place), None)


def _rank(place: RawLine) -> bytes:
    if place.raw[:1] not in b"[ 0123456789":
        return b""
    found = _RANK.match(place.raw)
    return found[0].strip() if found else b""


def users_frame(frames: tuple[RawLine, ...]) -> SourceLine | None:
    """The innermost frame that is in neither an installed package nor the standard library."""
    for raw, offset in reversed(frames):
        found = compiled(_FRAME).search(readable(raw))
        if found is None:
            continue
        path, line = found[1] or found[3], found[2] or found[4]
        if not compiled(_NOT_THE_USERS).search(path):
            return SourceLine(clean(path), int(line), offset)
    return None
