"""What is kept of a stretch of a log: its errors, each with how much went on before it."""

from typing import NamedTuple

from slurmtui.causes.forms import COMPLAINT, NAMED
from slurmtui.causes.rule import Rule


class RawLine(NamedTuple):
    raw: bytes
    offset: int


class Mark(NamedTuple):
    """A line that tells of an error."""

    rule: Rule
    text: str  # Without prefixes. Its numbers may be those of an earlier line of the same shape.
    raw: bytes
    offset: int
    row: int
    form: Rule | None
    # Lines of each kind before it.
    work: int
    chatter: int
    sign_offs: int
    recoveries: int
    above: tuple[RawLine, ...] = ()  # The last few lines of chatter, since the last work.
    heading: RawLine | None = None  # The banner that it stands under.
    frames: tuple[RawLine, ...] = ()  # Of its Python traceback, innermost last.
    in_child: bool = False  # Raised in a worker process, which the program may have outlived.

    @property
    def traced(self) -> bool:
        """Whether it is an exception, and not a message that a tool printed."""
        return self.form is NAMED

    @property
    def stated(self) -> bool:
        """Whether the program itself calls it an error."""
        return self.form is not None and self.form is not COMPLAINT


class Scan:
    def __init__(self) -> None:  # Not a dataclass: importing that module costs more than a diagnosis.
        self.marks: list[Mark] = []
        self.work = 0
        self.chatter = 0
        self.sign_offs = 0
        self.recoveries = 0
        self.last_words: RawLine | None = None  # The last line of work or chatter.
        self.ends_in_work = False

    @property
    def calm(self) -> int:
        """How many ordinary lines come before the first error."""
        if self.marks:
            return self.marks[0].work + self.marks[0].chatter
        return self.work + self.chatter
