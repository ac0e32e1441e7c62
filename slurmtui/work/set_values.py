"""Keeping the values that a rerun set in its copy of a script, when the file is run again."""

import os
import zlib
from collections import defaultdict
from collections.abc import Mapping

from slurmtui.work.named_values import Written, written_values
from slurmtui.work.sweeps import picked_lists

# By name, a checksum of what the file had. That tells a later edit of the value, and stores no secret.
SetValues = Mapping[str, int]


def set_between(script: bytes, changed: bytes) -> SetValues:
    """The names that have other values in a changed copy."""
    before, after = _places(script), _places(changed)
    return {name: _checksum(own) for name, own in before.items() if _checksum(own) != _checksum(after.get(name, []))}


def not_edited(set_values: SetValues, file: bytes) -> SetValues:
    """Those that the file still has as they were. Where the user has written another value, that one holds."""
    places = _places(file)
    return {name: checksum for name, checksum in set_values.items() if _checksum(places.get(name, [])) == checksum}


def with_set_values(file: bytes, ran: bytes, set_values: SetValues) -> bytes:
    """The file, with the values that were set in the copy that ran."""
    text, ran_text = os.fsdecode(file), os.fsdecode(ran)
    in_file, in_copy = _places(file), _places(ran)
    pairs = [pair for name in not_edited(set_values, file) for pair in zip(in_file[name], in_copy[name], strict=False)]
    pieces, done = [], 0
    for place, as_set in sorted(pairs, key=lambda pair: pair[0].start):
        if place.start >= done:  # In a list such as (lr=1 lr=2), an item has a named value within it.
            pieces += [text[done : place.start], ran_text[as_set.start : as_set.end]]
            done = place.end
    return os.fsencode("".join(pieces) + text[done:])


def _places(script: bytes) -> dict[str, list[Written]]:
    places = defaultdict(list)
    for place in written_values(script):
        places[place.name].append(place)
    for name, items in picked_lists(script).items():
        places[f"{name}[]"] = items
    return places


def _checksum(places: list[Written]) -> int:
    return zlib.crc32(os.fsencode("\n".join(place.value for place in places)))
