"""Keeping passwords and tokens out of what is stored or shown."""

import os
import re
from collections.abc import Mapping
from itertools import islice

_SECRET_NAME = re.compile(
    r"SECRET|PASSW(?:OR)?D|PASSPHRASE|CREDENTIALS?$|COOKIE|WEBHOOK|(?:API|ACCESS|PRIVATE|LICENSE)_?KEY"
    r"|TOKEN(?:$|_)|(?:^|_)(?:KEY|PASS|PW|PAT|JWT|AUTH|DSN)$|._PWD$|AUTHORIZATION",
    re.IGNORECASE,
)
_NAMES_A_PLACE = re.compile(r"_(?:FILE|PATH|DIR)$", re.IGNORECASE)
_TOKEN = (
    r"\b(?:hf_[A-Za-z0-9]{30}|gh[pousr]_\w{20}|github_pat_\w{20}|glpat-[\w-]{20}|sk-[\w-]{20}|nvapi-[\w-]{20}"
    r"|xox[abprs]-[\w-]{10}|AKIA[A-Z0-9]{16}|AIza[\w-]{30}|eyJ[\w-]{10,}\.[\w-]{10,}\.|Bearer \S{12})"
)
_SECRET_VALUE = re.compile(
    r"://[^/\s:@]*:[^/\s@]+@|://[\w-]{20,}@|[?&;\s](?i:password|pwd|token|secret|sig|api_?key)=[^&;\s]"
    rf"|PRIVATE KEY-----|{_TOKEN}"
)
_BARE_SECRET = re.compile(rf"(?<=://)(?:[^/\s:@]*:[^/\s@]+|[\w-]{{20,}})(?=@)|{_TOKEN}[\w.-]*")
_AFTER_AN_OPTION = re.compile(r"(?<!\S)--?([A-Za-z][\w-]{0,99}) +(?=([^\s-]\S*))")
_ASSIGNED_NAME = re.compile(r"(?<![\w{:])([A-Za-z_][\w-]{0,99})=")
_MOST_NESTED = 8  # As in --export=OPTS=--token=x.
_PLACEHOLDER = re.compile(r"\{secret:([^{}\s]+)\}")
SHORTEST = 8  # A shorter value, such as "1" or "true", also turns up by chance in other text.


def is_secret(name: str, value: str) -> bool:
    name = name.replace("-", "_")  # As in --api-key.
    by_name = _SECRET_NAME.search(name) and not _NAMES_A_PLACE.search(name)
    return bool(value and (by_name or _SECRET_VALUE.search(value)))


def secrets_in(environment: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in environment.items() if is_secret(name, value)}


def assigned_secrets(text: str) -> dict[str, str]:
    """Find the secrets among the NAME=value pairs in any text."""
    found = {}
    for piece in re.findall(r"[^,\s]+", text):
        # Last first, so that `export=TOKEN=x` is put down to TOKEN.
        for name in reversed(list(islice(_ASSIGNED_NAME.finditer(piece), _MOST_NESTED))):
            value = piece[name.end() :]
            if name[1] != "export" and is_secret(name[1], value) and not _PLACEHOLDER.match(value):
                found[name[1]] = value
    return found


def exported_secrets(exported: str) -> dict[str, str]:
    """Find the secrets in the value of --export, where only a comma outside quotes ends a variable."""
    pairs = re.findall(r"""(?:^|,)([^=,]+)=("[^"]*"(?=,|$)|'[^']*'(?=,|$)|[^,]*)""", exported)
    return {name: value for name, value in pairs if is_secret(name, value) and not _PLACEHOLDER.fullmatch(value)}


def hide(text: str, secrets: Mapping[str, str]) -> str:
    """Put `{secret:NAME}` in place of each secret."""
    for name, value in sorted(secrets.items(), key=lambda pair: -len(pair[1])):
        text = text.replace(f"{name}={value}", f"{name}={{secret:{name}}}")
        if len(value) >= SHORTEST:
            text = text.replace(value, f"{{secret:{name}}}")
    return text


def reveal(text: str, secrets: Mapping[str, str]) -> str:
    return _PLACEHOLDER.sub(lambda found: secrets.get(found[1], ""), text)


def hidden_names(text: str) -> list[str]:
    return _PLACEHOLDER.findall(text)


def redact(text: str) -> str:
    """Make a command line or one of Slurm's records fit to show."""
    text = hide(text, secrets_in(os.environ))
    text = hide(text, assigned_secrets(text))
    passed = {name: value for name, value in _AFTER_AN_OPTION.findall(text) if is_secret(name, value)}
    text = hide(text, {name: value for name, value in passed.items() if "{secret:" not in value})
    return _BARE_SECRET.sub("{secret}", text)
