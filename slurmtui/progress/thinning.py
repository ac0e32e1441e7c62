"""Choosing the few lines of a log that are worth reading closely."""

import re
from collections import Counter
from collections.abc import Iterator

MOST_SHAPES = 40
_LAST_LINES, _REPEATS = 40, 10
# Digits, signs, and what bars are drawn with. The bytes above ASCII hold tqdm's blocks.
_VARYING = b"0123456789 \t\b.,+-#=>" + bytes(range(128, 256))
# A bar ends in no newline, so what is printed next goes on its line. So does its next state, if a filter drops \r.
_GLUED_BAR = re.compile(
    rb"(?:it/s|s/it)(?:[^][\r\n]{0,400}+\[[^][\r\n]{0,40}\])?[^][\r\n]{0,400}+\](?! *(?:\x1b?\[A|[\r\n]|$))"
)


def split_lines(data: bytes) -> list[bytes]:
    """Lines, and each state of a bar as a line."""
    data = data.replace(b"\b", b"\r")  # Keras rubs its bar out.
    if b"it/s" in data or b"s/it" in data:
        data = _GLUED_BAR.sub(rb"\g<0>\n", data)
    return [line for line in data.splitlines() if line.strip()]


def last_of_each_shape(lines: list[bytes]) -> list[bytes]:
    """Of lines that differ only in their numbers, keep the last. This is what makes a chatty log cheap."""
    latest: dict[bytes, bytes] = {}
    for line in lines:
        shape = line.translate(None, _VARYING)
        latest.pop(shape, None)
        latest[shape] = line
    kept = list(latest.values())
    if len(kept) <= MOST_SHAPES:
        return kept
    # A flood of other text, such as a traceback on every rank, must not hide the last step.
    likely = [line for line in kept[:-1] if _may_count(line.lower())]
    return [*likely[-MOST_SHAPES:], kept[-1]]


def ends_in_a_loop(lines: list[bytes]) -> bool:
    """Whether the last lines repeat but for their numbers, as those of a program that writes as it works do."""
    shapes = Counter(line.translate(None, _VARYING) for line in set(lines[-_LAST_LINES:]))
    return any(count >= _REPEATS and shape for shape, count in shapes.items())


def pieces(lines: list[bytes], most: int) -> Iterator[list[bytes]]:
    """Cut lines into at most so many runs of equal length."""
    length = max(1, -(-len(lines) // most))
    for start in range(0, len(lines), length):
        yield lines[start : start + length]


def _may_count(line: bytes) -> bool:
    return b"loss" in line or b"%" in line or b"step" in line or b"epoch" in line or b"iter" in line
