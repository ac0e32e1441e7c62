"""Checking what is read from the state folder, once, so that no reader of a record has to."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any, Literal, get_args, get_origin

from slurmtui.model.indices import Indices
from slurmtui.store.guards import Guard, Healing
from slurmtui.store.records import Dismissal, JobEdit, Launch, NamedPin, PinRun, Rerun, SavedCause, Sighting, Submission
from slurmtui.system.errors import BadInput

_LARGEST = 1e11  # Every number is an id, a count or a time, and a larger time has no date.
_ANY_KEY = re.compile(r".*", re.S)
_ATTEMPT = re.compile(r"-?[0-9]{1,10}@[0-9]{1,11}(?:\+[0-9]+)?")
_OF_A_JOB = re.compile(r"-?[0-9]{1,10}@.*")
_TABLES: dict[str, tuple[re.Pattern[str], Any]] = {
    "sightings": (_ATTEMPT, Sighting),
    "submissions": (_ATTEMPT, Submission),
    "scripts": (_ATTEMPT, str),
    "dismissals": (_OF_A_JOB, Dismissal),
    "edits": (_OF_A_JOB, JobEdit),
    "deaths": (_OF_A_JOB, int),
    "flagged": (_OF_A_JOB, int),
    "witnesses": (_OF_A_JOB, Sequence[int]),
    "handled": (_OF_A_JOB, str),
    "folders": (_OF_A_JOB, str),
    "checked": (_ANY_KEY, float),
    "causes": (_OF_A_JOB, SavedCause),
    "guards": (re.compile(r"[0-9a-f]{1,32}"), Guard),
    "healings": (_OF_A_JOB, Healing),
    "reruns": (_ANY_KEY, Rerun),
    "pins": (_ANY_KEY, NamedPin),
    "pin_runs": (re.compile(r"[0-9]{1,10}@[0-9]{1,11}"), PinRun),
    "launches": (re.compile(r"[0-9]{1,10}"), Launch),
    "launched": (re.compile(r"[0-9]{1,10}@[0-9]{1,11}"), int),
}


def is_entry(table: str, key: str, entry: Any) -> bool:
    """Whether a journal's `[time, value]` is sound. Tables and fields that a later release added are."""
    if not (isinstance(entry, list) and len(entry) == 2 and fits(entry[0], float)):
        return False
    keys, kind = _TABLES.get(table, (_ANY_KEY, Any))
    value = entry[1]
    if not keys.fullmatch(key) or not (value is None or fits(value, kind)):
        return False
    named = {"dismissals": "attempts", "edits": "of", "reruns": "of", "healings": "of"}.get(table)
    return value is None or named is None or bool(value[named] and _names_attempts(value[named]))


def is_claim(claim: Mapping[str, Any]) -> bool:
    holder = claim.get("holder")
    return (
        (holder is None or (isinstance(holder, dict) and holder.keys() >= {"machine", "pid", "started"}))
        and fits(claim.get("rerun", ""), str)
        and _names_attempts(claim.get("of", {}))
        and (not claim.get("run") or is_entry("pin_runs", str(claim["run"]), [0, None]))
    )


def _names_attempts(named: Any) -> bool:
    if not fits(named, Mapping[str, str]):
        return False
    try:
        return all(_ATTEMPT.fullmatch(key) and (not tasks or Indices.parse(tasks)) for key, tasks in named.items())
    except BadInput:
        return False


def fits(value: Any, kind: Any) -> bool:
    return _check_for(kind)(value)


@cache
def _check_for(kind: Any) -> Callable[[Any], bool]:
    """A test that a JSON value has the type of an annotation. Reading the annotation is slow, so that is done once."""
    if kind is Any:
        return lambda _: True
    if kind is int or kind is float:
        return lambda value: type(value) in (int, kind) and abs(value) < _LARGEST
    if hasattr(kind, "_fields"):
        return _check_for_record(kind)
    if get_origin(kind) is Literal:
        return lambda value: value in get_args(kind)
    container, inner = get_origin(kind), [_check_for(each) for each in get_args(kind)]
    if container is Sequence:
        return lambda value: type(value) is list and all(map(inner[0], value))
    if container is Mapping:
        return lambda value: type(value) is dict and all(map(inner[1], value.values()))
    if inner:  # Every union in a record is of one type and None.
        return lambda value: value is None or inner[0](value)
    return lambda value: type(value) is kind


def _check_for_record(kind: Any) -> Callable[[Any], bool]:
    checks = {name: _check_for(inner) for name, inner in kind.__annotations__.items()}
    required = checks.keys() - kind._field_defaults.keys()

    def check(value: Any) -> bool:
        if type(value) is not dict or not required <= value.keys():
            return False
        return all([checks[name](field) for name, field in value.items() if name in checks])  # noqa: C419  Quicker.

    return check
