"""Reading the changes that a user types, in the form or as options."""

import re
import shlex
from typing import Literal, NamedTuple

from slurmtui.model.units import parse_duration, parse_size
from slurmtui.sbatch.options import Option, split_options
from slurmtui.system.errors import BadInput


class ParameterChange(NamedTuple):
    """`bs=32` sets a value. `bs/=2` and `lr*=0.1` work it out from each job's own."""

    name: str
    value: str
    operator: Literal["=", "*=", "/="] = "="

    def __str__(self) -> str:
        return f"{self.name}{self.operator}{self.value}"


def time_limit(text: str) -> int:
    if (seconds := parse_duration(text)) < 1:
        raise BadInput("a time limit of zero would mean none at all")
    return int(seconds)


def memory(text: str) -> int:
    if (count := parse_size(text)) < 1:
        raise BadInput("a memory of zero would mean the whole node's")
    return count


def count(text: str) -> int:
    if not (text.strip().isascii() and text.strip().isdecimal() and len(text) < 9):
        raise BadInput(f"{text[:40]!r} is not a whole number")
    return int(text)


def positive(text: str) -> int:
    if (number := count(text)) < 1:
        raise BadInput("it must be 1 or more")
    return number


def words(text: str) -> tuple[str, ...]:
    """Quotes group words as in a shell, but nothing is expanded or run."""
    try:
        return tuple(shlex.split(text))
    except ValueError as error:
        raise BadInput(str(error).lower()) from error


def command(text: str) -> str:
    if not text.strip():
        raise BadInput("the command is empty")
    return text


def options(text: str) -> tuple[Option, ...]:
    found, rest = split_options(words(text))
    if rest:
        raise BadInput(f"{rest[0][:40]!r} is not an option; put quotes round a value with spaces")
    return tuple(found)


def variables(text: str) -> dict[str, str]:
    return dict(map(variable, words(text)))


def variable(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not (equals and name.isidentifier()):
        raise BadInput(f"{name[:40]!r} is not NAME=value")
    return name, value


def parameters(text: str) -> tuple[ParameterChange, ...]:
    return tuple(map(parameter, words(text)))


def parameter(text: str) -> ParameterChange:
    found = re.fullmatch(r"-{0,2}([A-Za-z_][\w./-]*?)([*/]?)=(.*)", text, re.DOTALL)
    if not found:
        raise BadInput(f"{text[:40]!r} is not NAME=value, NAME/=number or NAME*=number")
    name, sign, value = found.groups()
    if not sign:
        return ParameterChange(name, value)
    if not re.fullmatch(r"[0-9]{0,9}\.?[0-9]{1,9}", value) or float(value) == 0:
        raise BadInput(f"{name}{sign}= takes a number above zero, as in {name}{sign}=2")
    return ParameterChange(name, value, "*=" if sign == "*" else "/=")
