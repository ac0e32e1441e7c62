"""What a job waits for, as sbatch takes it (`afterok:4:5`) or as squeue prints it (`afterok:4(failed),afterok:5`)."""

import re
from functools import lru_cache
from typing import NamedTuple

NEEDS_SUCCESS = ("afterok", "aftercorr")

_JOB = r"([0-9]{1,10})(?:_\*|_([0-9]{1,10}))?(?:\+([0-9]{1,10}))?(?:\((\w+)\))?"


class Term(NamedTuple):
    kind: str  # after, afterany, afterok, afternotok, aftercorr or afterburstbuffer
    base: int
    task: int | None = None
    delay: int = 0  # Minutes.
    status: str = ""  # Only the controller gives one: unfulfilled or failed.

    @property
    def id(self) -> str:
        return str(self.base) if self.task is None else f"{self.base}_{self.task}"

    def __str__(self) -> str:
        return f"{self.kind}:{self.id}" + (f"+{self.delay}" if self.delay else "")


class Dependency(NamedTuple):
    terms: tuple[Term, ...] = ()
    either: bool = False  # One term is enough.
    singleton: bool = False

    def __str__(self) -> str:
        words = [str(term) for term in self.terms]
        if self.singleton:
            words.append("singleton")
        return ("?" if self.either else ",").join(words)


def plain_dependency(printed: str) -> str:
    """From `afterok:4_*(failed)`, as squeue prints it, to what scontrol takes."""
    return str(parse_dependency(printed))


@lru_cache(maxsize=4096)
def parse_dependency(text: str) -> Dependency:
    """Several dependencies may be joined by spaces. A term that comes twice counts as it first did."""
    terms: dict[Term, Term] = {}
    parts = re.split(r"[,? ]", text.lower())
    for part in parts:
        kind, *jobs = part.split(":")
        if not jobs:
            kind, jobs = "afterany", [kind]  # A bare id.
        for job in jobs:
            if kind.startswith("after") and (found := re.fullmatch(_JOB, job)):
                term = Term(kind, int(found[1]), int(found[2]) if found[2] else None, int(found[3] or 0))
                terms.setdefault(term, term._replace(status=found[4] or ""))
    return Dependency(tuple(terms.values()), "?" in text, any(part.startswith("singleton") for part in parts))
