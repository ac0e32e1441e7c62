"""Changes to Textual's private parts. tests/test_terminal.py and test_keys.py show when one stops working."""

import codecs
from collections.abc import Iterator
from functools import partial

from rich.console import Console
from textual._compositor import ChopsUpdate
from textual._xterm_parser import BRACKETED_PASTE_END, BRACKETED_PASTE_START, XTermParser
from textual.drivers import linux_driver
from textual.events import Key
from textual.message import Message

from slurmtui.ui.line_edit import MAX_TEXT


def apply() -> None:
    # One key byte that is not UTF-8, such as a Latin-1 é, would crash the input thread.
    lenient = partial(codecs.getincrementaldecoder("utf-8"), errors="replace")
    setattr(linux_driver, "getincrementaldecoder", lambda _: lenient)  # noqa: B010
    setattr(ChopsUpdate, "render_segments", _only_changed_cells)  # noqa: B010
    setattr(linux_driver.LinuxDriver, "_sigcont_application", _continued)  # noqa: B010
    setattr(linux_driver, "XTermParser", _WholePastes)  # noqa: B010


class _KeptEscapes(XTermParser):
    """A slow link delivers Esc and the next key together, which Textual reads as Alt. Esc, then `y`, would confirm."""

    def _sequence_to_key_events(self, sequence: str, alt: bool = False) -> Iterator[Key]:
        if alt and sequence != "[":  # That begins a sequence that Textual does not know.
            yield Key("escape", "\x1b")
        yield from super()._sequence_to_key_events(sequence)


class _WholePastes(_KeptEscapes):
    """Textual takes what follows an escape character for keys, even in a paste, such as one from a coloured log."""

    _before = ""  # Either mark may come in two reads.
    _pasted: str | None = None

    def feed(self, data: str) -> Iterator[Message]:
        if not data:
            yield from super().feed(data)
        while data:
            if self._pasted is None:
                keys, mark, data = (self._before + data).partition(BRACKETED_PASTE_START)
                yield from super().feed((keys + mark)[len(self._before) :])
                self._before, self._pasted = ("", "") if mark else (keys[-5:], None)
            else:
                text, mark, data = (self._pasted + data).partition(BRACKETED_PASTE_END)
                self._pasted = None if mark else text[:MAX_TEXT] + text[MAX_TEXT:][-5:]
                if mark:
                    yield from super().feed(text.replace("\x1b", "") + mark)


def _continued(driver: linux_driver.LinuxDriver, *_: object) -> None:
    """After `kill -STOP` Textual would start a second reader of keys, and take raw mode for the one to restore."""
    if driver._auto_restart:
        if not driver._must_signal_resume:
            driver.suspend_application_mode()
            driver._must_signal_resume = True
        driver.resume_application_mode()


def _only_changed_cells(update: ChopsUpdate, console: Console) -> str:
    """Textual sends each changed row from its widget's left edge, which is 300 bytes for one changed minute."""
    sequences = []
    for y, left, right in update.spans:
        for end, (x, strip) in zip(update.chop_ends[y], update.chops[y].items(), strict=False):
            if strip is not None and x < right and end > left:
                start = max(x, left) if len(strip.text) == strip.cell_length else x
                sequences.append(
                    f"\x1b[{y + 1};{start + 1}H{strip.crop(start - x, min(end, right) - x).render(console)}"
                )
    return "".join(sequences)
