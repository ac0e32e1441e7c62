"""Changing a parameter wherever a job was given it: in its arguments, its variables or its script."""

import os
import re
from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import NamedTuple

from slurmtui.rerun.plan.remarks import Remarks
from slurmtui.rerun.request.typed_values import ParameterChange
from slurmtui.rows.siblings import names_meant
from slurmtui.system.errors import BadInput
from slurmtui.system.privacy import redact
from slurmtui.system.text import listed
from slurmtui.work.branches import one_always_runs
from slurmtui.work.named_values import (
    Written,
    find_values,
    keeps_its_arguments,
    list_items,
    named_values,
    subscripts,
    times_set,
    written_values,
)
from slurmtui.work.variables import variables_read

_LONGEST_CHAIN = 5  # Of variables that are set from one another.
_SAFE_IN_A_SCRIPT = re.compile(r"[\w@%+=:,./-]+")
_NUMBER = re.compile(r"-?(?:[0-9]{1,18}\.?[0-9]{0,18}|\.[0-9]{1,18})(?:[eE][-+]?[0-9]{1,2})?")
_MOST_NAMED = 8


class Inputs(NamedTuple):
    """What a job computes from."""

    script: bytes
    arguments: tuple[str, ...]
    variables: Mapping[str, str | None]  # All that reach it. None is a value that is not known.
    new_variables: Mapping[str, str] = {}
    overridden: frozenset[str] = frozenset()


def with_changes(
    inputs: Inputs, changes: Sequence[ParameterChange], logged: Mapping[str, str], job_id: str, say: Remarks
) -> Inputs:
    for change in changes:
        try:
            changed = _with_change(inputs, change._replace(name=_full_name(change.name, inputs)), say)
        except BadInput as error:
            say.block(f"{change.name} of {job_id} cannot be changed: {error}.")
            continue
        if changed:
            inputs = changed
        elif names_meant(change.name, logged):
            say.block(f"{change.name} of {job_id} is known only from its log, so it cannot be set.")
        else:
            names = _names_given(inputs)
            has = f" It has {listed(names, _MOST_NAMED)}." if names else ""
            say.block_job(job_id, f"has no parameter {change.name} in its arguments, variables or script.{has}")
    return inputs


def _names_given(inputs: Inputs) -> list[str]:
    """In its arguments and its script, and the variables that the script reads."""
    read = sorted(variables_read(inputs.script).intersection(inputs.variables))
    written = (each.name for each in written_values(inputs.script))
    return list(dict.fromkeys([*dict(named_values(inputs.arguments)), *written, *read]))


def _full_name(typed: str, inputs: Inputs) -> str:
    meant = names_meant(typed, [*_names_given(inputs), *variables_read(inputs.script), *inputs.variables])
    if len(meant) > 1:
        raise BadInput(f"it could be {' or '.join(meant)}")
    return meant[0] if meant else typed


def _with_change(inputs: Inputs, change: ParameterChange, say: Remarks) -> Inputs | None:
    """The command line beats a default in the script, so the script is changed only for what is given nowhere else."""
    name = change.name
    written = [each for each in written_values(inputs.script) if each.name == name]
    if name in dict(named_values(inputs.arguments)) and not any(each.beats_arguments for each in written):
        return inputs._replace(arguments=_changed_arguments(inputs.arguments, change, say))
    behind = _variables_behind(written, inputs.script) - {name}
    for variable in sorted(inputs.overridden & {name, *behind}):
        say.ask("differs", f"A file that the script sources may set {variable}, so the change may do nothing.")
    if name in variables_read(inputs.script) or (name in inputs.variables and not written):
        return _with_variable(inputs, change, say)
    if not written:
        return None
    sources = dict.fromkeys(source for place in written for source in _sources(place, inputs, change))
    places = [source for source in sources if isinstance(source, Written)]
    _check_takes_effect(written, say)
    _check_takes_effect([place for place in places if place not in written], say)
    script = _changed_script(inputs.script, places, change, say)
    if list(sources) != written or change.operator != "=":  # Or only its own places change.
        _check_changes_alone(name, behind, inputs.script, say)
    inputs = inputs._replace(script=script)
    for source in sources:
        if isinstance(source, str):
            inputs = _with_variable(inputs, change._replace(name=source), say)
        elif isinstance(source, int):
            arguments = list(inputs.arguments)
            arguments[source] = _new_value(arguments[source], change, say)
            inputs = inputs._replace(arguments=tuple(arguments))
    return inputs


def _variables_behind(places: Sequence[Written], script: bytes) -> set[str]:
    """The variables and lists that they take their values from, directly or by way of others."""
    names: set[str] = set()
    for _ in range(_LONGEST_CHAIN):
        names |= {place.taken_from for place in places if place.taken_from}
        places = [each for each in written_values(script) if each.assigns and each.name in names]
    return names


def _sources(place: Written, inputs: Inputs, change: ParameterChange, steps: int = 0) -> list[Written | str | int]:
    """Where a value comes from: a place in the script, a variable's name or an argument's index.

    In `--lr $LR` it is LR that must change, since it may also name the results' folder.
    """
    variable, script = place.variable, inputs.script
    if variable.isdecimal() and 0 < int(variable) <= len(inputs.arguments) and keeps_its_arguments(script):
        return [int(variable) - 1]
    if variable in variables_read(script) and not variable.startswith("SLURM_"):
        return [variable]
    assignments = [each for each in written_values(script) if each.assigns and each.name == variable != each.variable]
    # Of several assignments, it is not worked out which one holds here. But scaling them all scales that one.
    most = 1 if change.operator == "=" or steps else _MOST_NAMED
    passed_on = sum(each.assigns and each.name == variable == each.variable for each in written_values(script))
    is_set_otherwise = times_set(script)[variable] > len(assignments) + passed_on  # As by a loop, or by `read`.
    if not 0 < len(assignments) <= most or is_set_otherwise or steps == _LONGEST_CHAIN:
        return [place]
    return [source for each in assignments for source in _sources(each, inputs, change, steps + 1)]


def _changed_arguments(arguments: Sequence[str], change: ParameterChange, say: Remarks) -> tuple[str, ...]:
    words = list(arguments)
    for name, at, start in find_values(arguments):
        if name == change.name:
            _check_is_whole_value(name, " ".join(arguments[at + 1 : at + 2]), say)
            words[at] = words[at][:start] + _new_value(words[at][start:], change, say)
    return tuple(words)


def _with_variable(inputs: Inputs, change: ParameterChange, say: Remarks) -> Inputs:
    value = inputs.variables.get(change.name)
    if change.name not in inputs.variables:  # It is known not to have been set, so the script's default held.
        defaults = set(re.findall(rf"\$\{{{re.escape(change.name)}:?[-=]([^{{}}]*)\}}", os.fsdecode(inputs.script)))
        value = defaults.pop() if len(defaults) == 1 else None
    new = {change.name: _new_value(value, change, say)}
    return inputs._replace(variables={**inputs.variables, **new}, new_variables={**inputs.new_variables, **new})


def _changed_script(script: bytes, places: Sequence[Written], change: ParameterChange, say: Remarks) -> bytes:
    text, done = os.fsdecode(script), 0
    if len({place.value for place in places}) > 1:
        lines = listed(list(dict.fromkeys(str(text.count("\n", 0, place.start) + 1) for place in places[:100])))
        say.ask("differs", f"The script gives {change.name} several values (line {lines}), and each of them changes.")
    new_values: dict[Written, str] = {}
    for place in places:
        _check_is_whole_value(place.name, text[place.end : place.end + 100].replace("\\\n", " "), say)
        new_values |= _new_values_for(place, script, change._replace(name=place.name), say)
    pieces = []
    for place in sorted(new_values, key=lambda place: place.start):
        if not _SAFE_IN_A_SCRIPT.fullmatch(new_values[place]):
            raise BadInput("it is written in the script, where a value may have only letters, digits and _@%+=:,./-")
        pieces += [text[done : place.start], new_values[place]]
        done = place.end
    return os.fsencode("".join(pieces) + text[done:])


def _new_values_for(place: Written, script: bytes, change: ParameterChange, say: Remarks) -> dict[Written, str]:
    """Each task of a sweep picks its own value from a list, so to scale it is to scale the whole list."""
    items = list_items(script, place.picked_from) if place.picked_from and change.operator != "=" else []
    if items and len(subscripts(script, place.picked_from)) > 1:
        raise BadInput(f"it is one of several items that the script picks from {place.picked_from}, so give a value")
    if items:
        scaled = {item: _scaled(item.value, change) for item in items}
        before, after = (listed(values, _MOST_NAMED) for values in ([each.value for each in items], [*scaled.values()]))
        say.change(place.picked_from, f"({before})", f"({after})")
        return scaled
    was_left_out = place.variable.isdecimal() and keeps_its_arguments(script)  # As in ${1:-64}.
    return {place: _new_value(place.default if was_left_out else place.value, change, say)}


def _new_value(old: str | None, change: ParameterChange, say: Remarks) -> str:
    new = change.value if change.operator == "=" else _scaled(old, change)
    if redact(f"{change.name}={old} {change.name}={new}") == f"{change.name}={old} {change.name}={new}":
        _check_still_a_number(change.name, old, new, say)
        say.change(change.name, old, new)
    else:
        say.change(change.name, None, "(a secret)")
    return new


def _check_takes_effect(places: Sequence[Written], say: Remarks) -> None:
    if places and not one_always_runs(place.branch for place in places):
        say.ask("differs", f"The script gives {places[0].name} only under a condition, so the change may do nothing.")


def _check_changes_alone(name: str, behind: set[str], script: bytes, say: Remarks) -> None:
    takers = [each for each in written_values(script) if each.taken_from in behind]
    if others := sorted({each.name for each in takers} - {name, *behind}):
        say.ask(
            "differs", f"The script gives the value of {name} to {listed(others)} too, where it may change as well."
        )


def _check_is_whole_value(name: str, what_follows: str, say: Remarks) -> None:
    """In `--sizes 1 2 3` only the program knows whether 2 and 3 belong to the option."""
    if re.match(rf"[ \t]*(?:{_NUMBER.pattern})(?:[\s;]|$)", what_follows):
        say.ask("differs", f"More numbers follow the value of {name}, and they stay as they are.")


def _check_still_a_number(name: str, old: str | None, new: str, say: Remarks) -> None:
    """It may be meant, as in precision=bf16 or gpus=0,1. If it is a slip, the job waits its turn and then fails."""
    if old is None or not _NUMBER.fullmatch(old) or _NUMBER.fullmatch(new):
        return
    with_point = new.replace(",", ".")
    has_decimal_comma = _NUMBER.fullmatch(with_point) is not None
    if has_decimal_comma and not old.lstrip("-").isdecimal():
        raise BadInput(f"{new} is not a number; write {name}={with_point}, with a point")
    advice = f" For a decimal, write {name}={with_point}." if has_decimal_comma else ""
    say.ask("differs", f"{name} was a number, and {new[:40]!r} is not one.{advice}")


def _scaled(old: str | None, change: ParameterChange) -> str:
    if old is None or not _NUMBER.fullmatch(old):
        raise BadInput(f"its value is not a known number, so give one, as in {change.name}=32")
    value, by = Decimal(old), Decimal(change.value)
    result = value * by if change.operator == "*=" else value / by
    if not old.lstrip("-").isdecimal():
        return repr(float(f"{result:.6g}"))
    if value and not int(result):
        raise BadInput(f"{old} is a whole number, and it would become 0")
    return str(int(result))  # Half a batch of 25 is 12.
