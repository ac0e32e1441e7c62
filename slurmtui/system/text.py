"""Making untrusted text safe to show, and writing numbers for people."""

import re
import time
from collections.abc import Iterable

# C0, DEL and C1 controls, bidirectional overrides, line separators, and the surrogates that stand for bad bytes.
_UNSAFE = "[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"
_LEAST_START = 3  # Of a name that is cut in the middle.


def clean(text: str) -> str:
    """Return text as one printable line that cannot steer a terminal."""
    if text.isascii() and text.isprintable():
        return text
    return re.sub(_UNSAFE, lambda found: " " if found[0] in "\t\n\r" else "\ufffd", text)


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def minutes(seconds: float) -> str:
    """Write a duration in whole minutes, so that a still screen changes once a minute at most."""
    hours, rest = divmod(int(seconds) // 60, 60)
    if hours >= 100:
        return f"{hours // 24}d{hours % 24:02}h"
    if hours:
        return f"{hours}h{rest:02}"
    return f"{rest}m" if rest else "<1m"


def minutes_up(seconds: float) -> str:
    """For a time that something needs, of which less would not do."""
    return minutes(-(-seconds // 60) * 60)


def span(seconds: float) -> str:
    """Write a length of history: `day`, `3 days`, `6h00`."""
    days, rest = divmod(int(seconds), 86400)
    if rest or not days:
        return minutes(seconds)
    return "day" if days == 1 else f"{days} days"


def time_or_day(moment: float, now: float) -> str:
    """Write a moment ahead: its time of day while that is not ambiguous, and else its date."""
    return time.strftime("%H:%M" if moment < now + 20 * 3600 else "%d %b", time.localtime(moment))


def size(count: float) -> str:
    """Write bytes as Slurm does, in powers of 1024."""
    for unit in "BKMGT":
        if count < 1024 or unit == "T":
            break
        count /= 1024
    return f"{count:.1f}".removesuffix(".0") + unit


def cut_apart(name: str, others: Iterable[str], room: int) -> str:
    """A long name that would look like another once cut loses the part that they share, rather than its end."""
    if len(name) <= room:
        return name
    differ_at = {_shared_length(name, other) for other in others if other != name}
    if hidden := [at for at in differ_at if at >= room - 1]:
        # The start must still tell it from the names that a plain cut would.
        start = max([_LEAST_START, *(at + 1 for at in differ_at if at < room - 2)])
        word_at = len(re.sub(r"[^\W_]{1,6}$", "", name[: min(hidden)]))
        word_fits = start + 1 + min(hidden) - word_at < room - 1
        rest = name[word_at if word_fits else min(hidden) :]
        name = f"{name[: max(start, room - 1 - len(rest))]}…{rest}"
    return name if len(name) <= room else name[: room - 1] + "…"


def _shared_length(one: str, other: str) -> int:
    differences = (at for at, (own, theirs) in enumerate(zip(one, other, strict=False)) if own != theirs)
    return next(differences, min(len(one), len(other)))


def listed(words: list[str], most: int = 4) -> str:
    more = f" and {len(words) - most:,} more" if len(words) > most else ""
    return ", ".join(words[:most]) + more
