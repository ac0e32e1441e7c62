"""Checking what is read from the state folder, once, so that no reader of a record has to."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, get_args, get_origin

from slurmtui.errors import BadInput
from slurmtui.indices import Indices
from slurmtui.store.records import Dismissal, Launch, NamedPin, PinRun, Rerun, Sighting, Submission

_LARGEST = 1e11  # Every number is an id, a count or a time, and a larger time has no date.
_ANY_KEY = re.compile(r".*", re.S)
_ATTEMPT = re.compile(r"-?[0-9]{1,10}@[0-9]{1,11}(?:\+[0-9]+)?")
_OF_A_JOB = re.compile(r"-?[0-9]{1,10}@.*")
_TABLES: dict[str, tuple[re.Pattern[str], Any]] = {
    "sightings": (_ATTEMPT, Sighting),
    "submissions": (_ATTEMPT, Submission),
    "scripts": (_ATTEMPT, str),
    "dismissals": (_OF_A_JOB, Dismissal),
    "flagged": (_OF_A_JOB, int),
    "reruns": (_ANY_KEY, Rerun),
    "pins": (_ANY_KEY, NamedPin),
    "pin_runs": (re.compile(r"[0-9]{1,10}@[0-9]{1,11}"), PinRun),
    "launches": (re.compile(r"[0-9]{1,10}"), Launch),
    "launched": (re.compile(r"[0-9]{1,10}@[0-9]{1,11}"), int),
}


def is_entry(table: str, key: str, entry: Any) -> bool:
    """Whether a journal's `[time, value]` is sound. Tables and fields that a later release added are."""
    if not (isinstance(entry, list) and len(entry) == 2 and _fits(entry[0], float)):
        return False
    keys, kind = _TABLES.get(table, (_ANY_KEY, Any))
    value = entry[1]
    if not keys.fullmatch(key) or not (value is None or _fits(value, kind)):
        return False
    named = {"dismissals": "attempts", "reruns": "of"}.get(table)
    return value is None or named is None or bool(value[named] and _names_attempts(value[named]))


def is_claim(claim: Mapping[str, Any]) -> bool:
    holder = claim.get("holder")
    return (
        (holder is None or (isinstance(holder, dict) and holder.keys() >= {"machine", "pid", "started"}))
        and _fits(claim.get("rerun", ""), str)
        and _names_attempts(claim.get("of", {}))
        and (not claim.get("run") or is_entry("pin_runs", str(claim["run"]), [0, None]))
    )


def _names_attempts(named: Any) -> bool:
    if not _fits(named, Mapping[str, str]):
        return False
    try:
        return all(_ATTEMPT.fullmatch(key) and (not tasks or Indices.parse(tasks)) for key, tasks in named.items())
    except BadInput:
        return False


def _fits(value: Any, kind: Any) -> bool:
    """Whether a JSON value has the type that a record's annotation gives."""
    if kind is int or kind is float:
        return type(value) in (int, kind) and abs(value) < _LARGEST
    if kind is Any or type(value) is kind:
        return True
    if hasattr(kind, "_fields"):
        return isinstance(value, dict) and all(
            _fits(value[name], inner) if name in value else name in kind._field_defaults
            for name, inner in kind.__annotations__.items()
        )
    container, inner = get_origin(kind), get_args(kind)
    if container is Sequence:
        return isinstance(value, list) and all(_fits(each, inner[0]) for each in value)
    if container is Mapping:
        return isinstance(value, dict) and all(_fits(each, inner[1]) for each in value.values())
    return any(_fits(value, each) for each in inner)  # A union.
