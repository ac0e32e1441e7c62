"""Changing a parameter wherever a job was given it: in its arguments, its variables or its script."""

import os
import re
from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import NamedTuple

from slurmtui.rerun.plan.remarks import Remarks
from slurmtui.rerun.request.typed_values import ParameterChange
from slurmtui.sbatch.script import is_shell
from slurmtui.system.errors import BadInput
from slurmtui.system.privacy import redact
from slurmtui.work.parameters import named_values, script_parameters
from slurmtui.work.variables import variables_read

_WORD = r"""(?:"[^"\n]*"|'[^'\n]*'|\$\(\([^\n]*?\)\)|\$\([^()\n]*\)|[^\s;&|()<>"'\\])"""
_ONE_VARIABLE = re.compile(r"\$(\w+)|\$\{(\w+)(?::?-[^{}]*)?\}")
_SAFE_IN_A_SCRIPT = re.compile(r"[\w@%+=:,./-]+")
_NUMBER = re.compile(r"-?(?:[0-9]{1,18}\.?[0-9]{0,18}|\.[0-9]{1,18})(?:[eE][-+]?[0-9]{1,2})?")


class Inputs(NamedTuple):
    """What a job computes from."""

    script: bytes
    arguments: tuple[str, ...]
    variables: Mapping[str, str | None]  # All that reach it. None is a value that is not known.
    new_variables: Mapping[str, str] = {}


def with_changes(
    inputs: Inputs, changes: Sequence[ParameterChange], logged: Mapping[str, str], job_id: str, say: Remarks
) -> Inputs:
    for change in changes:
        try:
            changed = _with_change(inputs, change, say)
        except BadInput as error:
            say.block(f"{change.name} of {job_id} cannot be changed: {error}.")
            continue
        if changed:
            inputs = changed
        elif change.name in logged:
            say.block(f"{change.name} of {job_id} is known only from its log, so it cannot be set.")
        else:
            say.block(f"{job_id} has no parameter {change.name} in its arguments, variables or script.")
    return inputs


def _with_change(inputs: Inputs, change: ParameterChange, say: Remarks) -> Inputs | None:
    """The command line beats a default in the script, so the script is changed only for what is given nowhere else."""
    name = change.name
    if name in dict(named_values(inputs.arguments)):
        return inputs._replace(arguments=_changed_arguments(inputs.arguments, change, say))
    written = (
        {value for each, value in script_parameters(inputs.script) if each == name}
        if is_shell(inputs.script)
        else set()
    )
    if name in variables_read(inputs.script) or (name in inputs.variables and not written):
        return _with_variable(inputs, change, say)
    if not written:
        return None
    # In `--lr $LR` the variable is the parameter, and it may also name the results' folder.
    found = _ONE_VARIABLE.fullmatch(min(written)) if len(written) == 1 else None
    source = (found[1] or found[2]) if found else ""
    if source.isdecimal() and 0 < int(source) <= len(inputs.arguments) and b"shift" not in inputs.script:
        arguments = list(inputs.arguments)
        arguments[int(source) - 1] = _new_value(arguments[int(source) - 1], change, say)
        return inputs._replace(arguments=tuple(arguments))
    if source in variables_read(inputs.script) and not source.startswith("SLURM_"):
        return _with_variable(inputs, change._replace(name=source), say)
    if source in dict(script_parameters(inputs.script)):
        change = change._replace(name=source)
    return inputs._replace(script=_changed_script(inputs.script, change, say))


def _changed_arguments(arguments: Sequence[str], change: ParameterChange, say: Remarks) -> tuple[str, ...]:
    words = list(arguments)
    for at, word in enumerate(arguments):
        if change.name in dict(named_values([word])):
            before, _, value = word.partition("=")
            words[at] = f"{before}={_new_value(value, change, say)}"
        elif word.lstrip("-") == change.name != word and change.name in dict(named_values(arguments[at : at + 2])):
            words[at + 1] = _new_value(arguments[at + 1], change, say)
    return tuple(words)


def _with_variable(inputs: Inputs, change: ParameterChange, say: Remarks) -> Inputs:
    value = inputs.variables.get(change.name)
    if change.name not in inputs.variables:  # It is known not to have been set, so the script's default held.
        defaults = set(re.findall(rf"\$\{{{re.escape(change.name)}:?[-=]([^{{}}]*)\}}", os.fsdecode(inputs.script)))
        value = defaults.pop() if len(defaults) == 1 else None
    new = {change.name: _new_value(value, change, say)}
    return inputs._replace(variables={**inputs.variables, **new}, new_variables={**inputs.new_variables, **new})


def _changed_script(script: bytes, change: ParameterChange, say: Remarks) -> bytes:
    name = re.escape(change.name)
    # A quote that is not closed within the word ends a longer string, as in ARGS="--bs 32".
    given = re.compile(
        rf"(?<![\w./$-])((?:--?{name}(?:=|[ \t]+)|\+{{0,2}}{name}=))((?!-[-A-Za-z])(?:{_WORD})+?(?=[\s;&|)<>\"']|$))"
    )

    def changed(found: re.Match[str]) -> str:
        value = _new_value(found[2].strip("\"'"), change, say)
        if not _SAFE_IN_A_SCRIPT.fullmatch(value):
            raise BadInput("it is written in the script, where a value may have only letters, digits and _@%+=:,./-")
        return found[1] + value

    lines = os.fsdecode(script).split("\n")
    code = [line for line in lines if not line.lstrip().startswith("#")]
    if not any(map(given.search, code)):
        raise BadInput("the script does not give it a plain value")
    return os.fsencode("\n".join(line if line.lstrip().startswith("#") else given.sub(changed, line) for line in lines))


def _new_value(old: str | None, change: ParameterChange, say: Remarks) -> str:
    new = change.value if change.operator == "=" else _scaled(old, change)
    if redact(f"{change.name}={old} {change.name}={new}") == f"{change.name}={old} {change.name}={new}":
        _check_still_a_number(change.name, old, new, say)
        say.change(change.name, old, new)
    else:
        say.change(change.name, None, "(a secret)")
    return new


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
