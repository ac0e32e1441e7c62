"""Sets of array task indices, kept as ranges so that 100,000 waiting tasks cost as little as one."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from itertools import chain

from slurmtui.system.errors import BadInput

MAX_INDEX = 4_000_000  # Slurm's own ceiling for MaxArraySize.
MAX_SPANS = 250_000
_TERM = re.compile(r"([0-9]{1,9})(?:-([0-9]{1,9})(?::([0-9]{1,9}))?)?")


class Indices:
    """An immutable, ascending set of task indices."""

    __slots__ = ("spans",)

    def __init__(self, spans: Iterable[range] = ()) -> None:
        self.spans = tuple(span for span in spans if span)

    @classmethod
    def of(cls, indices: Iterable[int]) -> "Indices":
        return cls(_merged(range(index, index + 1) for index in indices))

    @classmethod
    def parse(cls, text: str) -> "Indices":
        """Read a task list such as `1,4-9:2`. A trailing `%LIMIT` is not part of the set."""
        if text.count(",") >= MAX_SPANS:
            raise BadInput(f"a list of array tasks may have {MAX_SPANS:,} entries at most")
        spans = []
        for term in text.partition("%")[0].split(","):
            found = _TERM.fullmatch(term.strip())
            first, last, step = (int(found[1]), int(found[2] or found[1]), int(found[3] or 1)) if found else (0, 0, 0)
            if not step or last < first:
                raise BadInput(f"{text[:60]!r} is not a list of array tasks, such as 1,4-9")
            if last > MAX_INDEX:
                raise BadInput(f"task index {last:,} is past Slurm's limit of {MAX_INDEX:,}")
            spans.append(range(first, last + 1, step))
        if len(spans) == 1:
            return cls(spans)
        if sum(len(span) for span in spans if span.step > 1) > MAX_SPANS:
            raise BadInput(f"a list of stepped ranges may name {MAX_SPANS:,} tasks at most")
        return cls.union(cls([span]) for span in spans)

    @classmethod
    def union(cls, sets: Iterable["Indices"]) -> "Indices":
        spans = [span for each in sets for span in each.spans]
        if len(spans) == 1:
            return cls(spans)
        return cls(_merged(chain.from_iterable(map(_unstepped, spans))))

    def without(self, indices: Iterable[int]) -> "Indices":
        holes = sorted(set(indices), reverse=True)
        kept = []
        for span in self.spans:
            while span and holes and holes[-1] <= span[-1]:
                if (hole := holes.pop()) in span:
                    kept.append(span[: span.index(hole)])
                    span = span[span.index(hole) + 1 :]
            kept.append(span)
        return Indices(kept)

    def __and__(self, other: "Indices") -> "Indices":
        return Indices(_merged(shared for span in other.spans for shared in self._within(span)))

    def _within(self, span: range) -> Iterator[range]:
        first = bisect_left(self.spans, span[0], key=lambda own: own[-1])
        for own in self.spans[first : bisect_right(self.spans, span[-1], key=lambda own: own[0])]:
            overlap = range(max(own[0], span[0]), min(own[-1], span[-1]) + 1)
            if own.step == span.step == 1:
                yield overlap
            else:
                yield from (range(index, index + 1) for index in overlap if index in own and index in span)

    def __contains__(self, index: object) -> bool:
        if not isinstance(index, int):
            return False
        at = bisect_left(self.spans, index, key=lambda span: span[-1])
        return at < len(self.spans) and index in self.spans[at]

    def __getitem__(self, position: int) -> int:
        if position < 0:
            position += len(self)
        for span in self.spans:
            if 0 <= position < len(span):
                return span[position]
            position -= len(span)
        raise IndexError(position)

    def rank(self, index: int) -> int:
        """How many of the indices are smaller."""
        return sum(bisect_left(span, index) for span in self.spans)

    def __iter__(self) -> Iterator[int]:
        return chain.from_iterable(self.spans)

    def __len__(self) -> int:
        return sum(map(len, self.spans))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Indices) and self.spans == other.spans

    def __hash__(self) -> int:
        return hash(self.spans)

    def __repr__(self) -> str:
        return f"Indices({self})"

    def __str__(self) -> str:
        return ",".join(map(_written, self.spans))

    def pieces(self, most_bytes: int) -> list[str]:
        """Write the set as lists of bounded length, without the steps that scancel and scontrol refuse."""
        pieces = [""]
        for term in map(_written, chain.from_iterable(map(_unstepped, self.spans))):
            if pieces[-1] and len(pieces[-1]) + len(term) >= most_bytes:
                pieces.append("")
            pieces[-1] += f",{term}" if pieces[-1] else term
        return pieces


def parse_throttle(task_list: str) -> int | None:
    """Read the `%LIMIT` that may end a task list. Zero means no limit."""
    limit = task_list.partition("%")[2]
    return int(limit) or None if limit.isdecimal() and len(limit) <= 10 else None


def declared_tasks(array: str, present: Indices) -> Indices | None:
    """The tasks that an --array names, unless it cannot be that of an array in which these are present."""
    try:
        declared = Indices.parse(array.replace("[", "").replace("]", ""))
    except BadInput:
        return None
    return declared if len(declared & present) == len(present) else None


def _written(span: range) -> str:
    if len(span) == 1:
        return str(span[0])
    return f"{span[0]}-{span[-1]}" + (f":{span.step}" if span.step > 1 else "")


def _unstepped(span: range) -> Iterable[range]:
    return [span] if span.step == 1 else (range(index, index + 1) for index in span)


def _merged(spans: Iterable[range]) -> list[range]:
    merged: list[range] = []
    for span in sorted(spans, key=lambda span: span.start):
        if merged and span.start <= merged[-1].stop:
            merged[-1] = range(merged[-1].start, max(merged[-1].stop, span.stop))
        else:
            merged.append(span)
    return merged
