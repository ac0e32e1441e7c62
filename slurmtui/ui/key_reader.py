"""Cutting the terminal's bytes into keys, so that how they were joined or split on the way cannot change them.

Textual only names each whole sequence. Left to itself it loses an Esc that arrives with other keys, and takes the rest
of a sequence that is late or unknown for typing: Esc, y would confirm, and the arrows end in A, B, C and D.
"""

import re
from collections.abc import Iterator
from time import monotonic

from textual._xterm_parser import XTermParser
from textual.events import Key, Paste
from textual.message import Message

from slurmtui.system.workers import make_way_for_the_screen

MAX_TEXT = 100_000
# Alt with a key, as a shell reads it, and as macOS sends Option with an arrow.
WITH_ALT = {"b": "ctrl+left", "f": "ctrl+right", "d": "ctrl+delete", "\x7f": "ctrl+w"}
ESC = "\x1b"
_PASTE_START, _PASTE_END = "\x1b[200~", "\x1b[201~"
_MOUSE = "\x1b[<"
_TO_ANSWER = 0.01
_ESCAPE_AFTER = 0.1
_FORGET_AFTER = 2.0
_LONGEST = 32  # Textual types out any longer sequence.
_ENDINGS = "ABCDEFGHILOPQRSZabcd"  # Of the sequences that have only `[` before them.
_UNFINISHED = re.compile(
    r"""\x1b(?:
        O[0-9;]*
        | \[\[              # The Linux console's F1 to F5.
        | \[M.{0,2}         # A mouse report of the old kind, with three characters of any value.
        | \[\?[0-9;]*\$     # A report of a mode, which ends in y.
        | \[[0-9;:<=>?-]*
    )""",
    re.VERBOSE | re.DOTALL,
)


class Pasted(str):
    """Text among keys, which is never to be taken for one."""


class KeyWithEscape(Key):
    """A key that came right after Esc, which is also how a terminal sends it with Alt."""


class EscapeBefore(Key):
    """The Esc that such a key came after."""

    def __init__(self, following: str) -> None:
        super().__init__("escape", ESC)
        self.following = following


class KeyReader:
    """Takes the place of Textual's parser."""

    def __init__(self, debug: bool = False) -> None:
        self._parser = XTermParser()
        self._sequence = ""  # Begun, and not finished.
        self._typed = 0  # How much of it was passed on as keys, since no more came in time.
        self._heard = 0.0
        self._pasted: str | None = None

    def feed(self, data: str) -> Iterator[Message]:
        if not data.startswith(_MOUSE):  # It can report all the time, and then nothing would be read.
            make_way_for_the_screen(_TO_ANSWER)
        self._heard = monotonic()
        at = 0
        while at < len(data):
            if self._pasted is None:
                yield from self._take(data[at])
                at += 1
            else:
                text, ended, data = (self._pasted + data[at:]).partition(_PASTE_END)
                at = 0
                # The closing mark may come in two reads.
                self._pasted = None if ended else text[:MAX_TEXT] + text[MAX_TEXT:][-len(_PASTE_END) :]
                if ended:
                    yield Paste(text.replace(ESC, "").replace("\0", ""))

    def tick(self) -> Iterator[Message]:
        """Called between reads. What has waited is passed on, but still remembered, since its rest may only be late."""
        quiet = monotonic() - self._heard
        if quiet < _ESCAPE_AFTER or not self._sequence:
            return
        if not self._typed:
            if len(self._sequence) <= 2:
                self._typed = len(self._sequence)
                yield Key("escape", ESC)
        elif self._typed == 1 and len(self._sequence) == 2:  # Esc, and later `[` or `O`, which are keys too.
            self._typed = 2
            yield from self._parser.feed(self._sequence[1])
        if len(self._sequence) == 2 and quiet > _FORGET_AFTER:
            self._sequence, self._typed = "", 0

    def _take(self, character: str) -> Iterator[Message]:
        begun, typed = self._sequence, self._typed
        if begun and character != ESC and _UNFINISHED.fullmatch(begun + character):
            self._sequence = (begun + character)[: _LONGEST + 1]
            return
        self._sequence, self._typed = (ESC if character == ESC else ""), 0
        was_typed = begun == "\x1b[" and typed == 2 and character not in _ENDINGS
        if len(begun) > 1 and character >= " " and not was_typed:
            yield from self._finished(begun + character, escaped=typed > 0)
            return
        with_escape = begun and not typed
        if with_escape:
            yield EscapeBefore(character)
        if character != ESC:
            for key in self._parser.feed(character):
                yield KeyWithEscape(key.key, key.character) if with_escape and isinstance(key, Key) else key

    def _finished(self, sequence: str, escaped: bool) -> Iterator[Message]:
        if sequence == _PASTE_START:
            self._pasted = ""
            return
        if len(sequence) > _LONGEST or sequence.startswith("\x1b[M"):
            return
        messages = list(self._parser.feed(sequence))
        if self._parser._timeout_time is None:
            yield from messages
            return
        # Textual does not know it, and waits for more. It may have been Esc and two keys, so it is taken for Esc.
        self._parser._timeout_time = 0
        list(self._parser.tick())
        if not escaped:
            yield Key("escape", ESC)
