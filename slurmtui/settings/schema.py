"""Validating the settings file and the user's themes.

It uses pydantic's validator without its models, whose loading would add 50 ms to every command.
"""

import re
import shlex
import tomllib
from collections.abc import Callable, Collection, Mapping
from typing import Any

from pydantic_core import CoreSchema, SchemaValidator, ValidationError, core_schema

from slurmtui.causes.finding import CAUSES
from slurmtui.model.units import parse_duration
from slurmtui.settings.actions import ACTIONS, KEY_NAMES
from slurmtui.settings.places import theme_files
from slurmtui.settings.values import COLUMNS
from slurmtui.system.errors import BadInput

MAX_FILE = 1024**2
_BASIC_COLOURS = ("black", "red", "green", "yellow", "blue", "magenta", "cyan", "white")
_COLOURS = ("default", *_BASIC_COLOURS, *(f"bright_{name}" for name in _BASIC_COLOURS))
_ROLES = (
    *("background", "text", "muted", "border", "accent", "cursor"),
    *("failed", "warning", "running", "pending", "done"),
)
_KEY_ALIASES = {"esc": "escape", "pgup": "pageup", "pgdn": "pagedown", "return": "enter", " ": "space"}
_TEXT = core_schema.str_schema()
_before = core_schema.no_info_before_validator_function
_after = core_schema.no_info_after_validator_function


def _one_of(allowed: Collection[str]) -> CoreSchema:
    def check(value: str) -> str:
        if (word := value.strip().lower()) not in allowed:
            raise ValueError(f"{value[:40]!r} is not one of {', '.join(allowed)}")
        return word

    return _after(check, _TEXT)


def _one_or_more(each: CoreSchema) -> CoreSchema:
    return _before(lambda value: [value] if isinstance(value, str) else value, core_schema.list_schema(each))


def _words(split: Callable[[str], list[str]]) -> CoreSchema:
    return _before(lambda value: split(value) if isinstance(value, str) else value, core_schema.list_schema(_TEXT))


def _duration(bare: int, least: float | None = None, most: float | None = None) -> CoreSchema:
    def parse(value: object) -> float:
        try:
            return parse_duration(str(value), bare)
        except BadInput as error:
            raise ValueError(str(error)) from error

    return _before(parse, core_schema.float_schema(ge=least, le=most))


def _table(fields: Mapping[str, CoreSchema], required: Collection[str] = ()) -> CoreSchema:
    keys = {key: core_schema.typed_dict_field(schema, required=key in required) for key, schema in fields.items()}
    return core_schema.typed_dict_schema(keys, extra_behavior="forbid")


def _key(value: str) -> str:
    if len(value) == 1 and value != " ":
        return value
    key = _KEY_ALIASES.get(value.lower(), value.lower().replace(" ", "").replace("ctrl-", "ctrl+"))
    if key not in KEY_NAMES and not re.fullmatch(r"ctrl\+[a-z]|shift\+tab", key):
        raise ValueError(f"{value[:40]!r} is not one character, ctrl+LETTER or one of {', '.join(KEY_NAMES)}")
    return key


def _distinct_keys(keys: dict[str, list[str]]) -> dict[str, list[str]]:
    owners: dict[str, str] = {}
    for action, own in keys.items():
        for key in own:
            if owners.setdefault(key, action) != action:
                raise ValueError(f"{key!r} is given to both {owners[key]} and {action}")
    return keys


def _pattern(value: str) -> str:
    try:
        re.compile(value)
    except (re.error, OverflowError, RecursionError) as error:
        raise ValueError(f"not a regular expression: {error}") from error
    return value


def _colour(value: str) -> str:
    colour = value.strip().lower()
    if not re.fullmatch("#[0-9a-f]{6}", colour) and colour not in _COLOURS:
        raise ValueError(f"{value[:40]!r} is not #rrggbb or one of {', '.join(_COLOURS)}")
    return colour


def _theme(value: str) -> str:
    names = {name.lower(): name for name in theme_files()}
    if value.strip().lower() not in ("", *names):
        raise ValueError(f"{value[:40]!r} is not one of {', '.join(names.values())}")
    return names.get(value.strip().lower(), "")


def _command(line: str) -> list[str]:
    """As in make, a shell runs only a line that needs one, so that a missing program is still reported."""
    words = shlex.split(line)
    return ["/bin/sh", "-c", line] if re.search(r"[$`~*?|&;<>=\n]", line) else words


def _metric_patterns(patterns: list[str]) -> list[str]:
    from slurmtui.progress.formats import check_patterns

    try:
        check_patterns(patterns)
    except BadInput as error:
        raise ValueError(str(error)) from error
    return patterns


_RULE = {
    "cause": _one_of(CAUSES),
    "pattern": _after(_pattern, core_schema.str_schema(min_length=1, max_length=1000)),
    "summary": _TEXT,
}
_KEYS = core_schema.dict_schema(_one_of([action.name for action in ACTIONS]), _one_or_more(_after(_key, _TEXT)))
_SETTINGS = {
    "poll": _duration(bare=1, most=86400),
    "history": _duration(bare=60, least=60, most=3660 * 86400),
    "columns": _one_or_more(_one_of(COLUMNS)),
    "keys": _after(_distinct_keys, _KEYS),
    "theme": _after(_theme, _TEXT),
    "log_globs": _one_or_more(_TEXT),
    "rules": core_schema.list_schema(_table(_RULE, required=("cause", "pattern"))),
    "bell": core_schema.bool_schema(),
    "on_end": _words(_command),
    "shell": _one_of(("srun", "ssh")),
    "ask_over_tasks": core_schema.int_schema(ge=0),
    "ask_over_nodes": core_schema.int_schema(ge=0),
    "nodes": _one_of(("same", "any")),
    "silent_after": _duration(bare=60, least=60),
    "metrics": _after(_metric_patterns, _one_or_more(_TEXT)),
    "notify": _one_or_more(_TEXT),
    "guard_options": _words(shlex.split),
    "hosts": _one_or_more(_TEXT),
}
_THEME = {"dark": core_schema.bool_schema()} | dict.fromkeys(_ROLES, _after(_colour, _TEXT))


def read_settings(path: str) -> dict[str, Any]:
    return _read(path, _SETTINGS)


def read_theme(path: str) -> dict[str, Any]:
    return _read(path, _THEME)


def _read(path: str, fields: Mapping[str, CoreSchema]) -> dict[str, Any]:
    """Only the keys that the file sets."""
    try:
        with open(path, encoding="utf-8-sig") as file:
            text = file.read(MAX_FILE + 1)
        if len(text) > MAX_FILE:
            raise BadInput(f"{path} is larger than the limit of 1 MB")
        table = {key.lower().replace("-", "_"): value for key, value in tomllib.loads(text).items()}
        return dict(SchemaValidator(_table(fields)).validate_python(table))
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise BadInput(f"{path} is not UTF-8 text: save it as UTF-8") from error
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise BadInput(f"{path} is not valid TOML: {error}") from error
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join(str(part) for part in first["loc"] if part != "[key]")
        allowed = _RULE if len(first["loc"]) > 1 else fields
        unknown = f"unknown key; the keys are {', '.join(allowed)}"
        message = unknown if first["type"] == "extra_forbidden" else first["msg"].removeprefix("Value error, ")
        raise BadInput(f"{path}: {key}: {message}") from error
