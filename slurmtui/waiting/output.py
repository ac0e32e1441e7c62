"""What a wait prints: a bar on a terminal, a line for each change in a log, and the outcome on standard output."""

import os
import sys
import time
from collections.abc import Mapping
from typing import TextIO

from slurmtui.model.job import FINAL, UNKNOWN
from slurmtui.system.text import clean

_BAR = 20


class WaitOutput:
    def __init__(self, cluster: str = "") -> None:
        """With a cluster's name, it is one of several, and every line says which."""
        self._cluster = cluster
        self._live = not cluster and sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
        self._marks = "█░" if "utf" in (sys.stderr.encoding or "").lower() else "#-"
        self._started = time.monotonic()
        self._shown = ""
        self._last: tuple[Mapping[str, int], str] = {}, ""

    def tick(self) -> None:
        self.show(*self._last)

    def show(self, counts: Mapping[str, int], note: str = "") -> None:
        self._last = counts, note
        words = clean(": ".join(filter(None, (counted(counts), note))))
        words = words and self._named(words)
        if self._live:
            total = sum(counts.values())
            ended = sum(count for state, count in counts.items() if state in FINAL)
            filled = _BAR * ended // max(1, total)
            bar = self._marks[0] * filled + self._marks[1] * (_BAR - filled)
            words = f"{bar} {ended:,}/{total:,}  {self._elapsed()}  {words}"[: _columns() - 1]
        if words != self._shown and self._live:
            # Wrapping is off, since wide characters can outrun the count of columns.
            _write(sys.stderr, f"\r\x1b[?7l{words}\x1b[K\x1b[?7h")
        elif words != self._shown and words:
            _write(sys.stderr, f"{time.strftime('%H:%M:%S')} {words}\n")
        self._shown = words

    def say(self, sentence: str) -> None:
        self.clear()
        _write(sys.stderr, f"slurmtui: {self._named(clean(sentence))}\n")

    def result(self, line: str) -> None:
        self.clear()
        _write(sys.stdout, f"{self._named(clean(line))}\n")

    def _named(self, text: str) -> str:
        return f"{clean(self._cluster)}: {text}" if self._cluster else text

    def clear(self) -> None:
        if self._live and self._shown:
            _write(sys.stderr, "\r\x1b[K")
            self._shown = ""

    def _elapsed(self) -> str:
        minutes, seconds = divmod(int(time.monotonic() - self._started), 60)
        return f"{minutes // 60}h{minutes % 60:02}" if minutes >= 60 else f"{minutes}:{seconds:02}"


def counted(counts: Mapping[str, int]) -> str:
    def order(state: str) -> tuple[bool, bool, str]:
        return state != "COMPLETED", state not in FINAL, "~" if state == UNKNOWN else state

    states = sorted((state for state, count in counts.items() if count), key=order)
    return ", ".join(f"{counts[state]:,} {state.lower().replace('_', ' ')}" for state in states)


def _columns() -> int:
    try:
        return os.get_terminal_size(sys.stderr.fileno()).columns or 80
    except OSError:
        return 80


def _write(stream: TextIO, text: str) -> None:
    """The exit status is the result, so a reader that has gone, or a full disk, must not end the wait."""
    try:
        stream.write(text)
        stream.flush()
    except OSError:
        with open(os.devnull, "w") as nowhere:
            os.dup2(nowhere.fileno(), stream.fileno())
