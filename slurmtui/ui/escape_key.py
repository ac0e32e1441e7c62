"""Keeping an Esc that a slow link delivers together with the next key.

Textual reads the pair as Alt, so Esc and then `y` would confirm the question that the user had just left.
"""

from collections.abc import Iterator

from textual._xterm_parser import XTermParser
from textual.events import Key

_keys_of = XTermParser._sequence_to_key_events


def keep_escapes() -> None:
    setattr(XTermParser, "_sequence_to_key_events", _escape_then_key)  # noqa: B010


def _escape_then_key(parser: XTermParser, sequence: str, alt: bool = False) -> Iterator[Key]:
    if alt and sequence != "[":  # That begins a sequence that Textual does not know.
        yield Key("escape", "\x1b")
    yield from _keys_of(parser, sequence)
