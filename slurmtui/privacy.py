"""Keeping passwords and tokens out of what is stored or shown."""

import os
import re
from collections.abc import Mapping

_SECRET_NAME = re.compile(
    r"SECRET|PASSW(?:OR)?D|PASSPHRASE|CREDENTIALS?$|COOKIE|WEBHOOK|(?:API|ACCESS|PRIVATE|LICENSE)_?KEY"
    r"|TOKEN(?:$|_)|(?:^|_)(?:KEY|PASS|PW|PAT|JWT|AUTH|DSN)$|._PWD$|AUTHORIZATION",
    re.IGNORECASE,
)
_NAMES_A_PLACE = re.compile(r"_(?:FILE|PATH|DIR)$", re.IGNORECASE)
_SECRET_VALUE = re.compile(
    r"://[^/\s:@]*:[^/\s@]+@|://[\w-]{20,}@|[?&;\s](?i:password|pwd|token|secret|sig|api_?key)=[^&;\s]|PRIVATE KEY-----"
    r"|\b(?:hf_[A-Za-z0-9]{30}|gh[pousr]_\w{20}|github_pat_\w{20}|glpat-[\w-]{20}|sk-[\w-]{20}|nvapi-[\w-]{20}"
    r"|xox[abprs]-[\w-]{10}|AKIA[A-Z0-9]{16}|AIza[\w-]{30}|eyJ[\w-]{10,}\.[\w-]{10,}\.|Bearer \S{12})"
)
_ASSIGNMENT = re.compile(r"(?<![\w{:])(?=([A-Za-z_][\w-]{0,99})=([^,\s]+))")
_PLACEHOLDER = re.compile(r"\{secret:([^{}\s]+)\}")
SHORTEST = 8  # A shorter value, such as "1" or "true", also turns up by chance in other text.


def is_secret(name: str, value: str) -> bool:
    by_name = _SECRET_NAME.search(name) and not _NAMES_A_PLACE.search(name)
    return bool(value and (by_name or _SECRET_VALUE.search(value)))


def secrets_in(environment: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in environment.items() if is_secret(name, value)}


def assigned_secrets(text: str) -> dict[str, str]:
    """Find the secrets among NAME=value pairs, as --export takes them."""
    found = {}
    # Last first, so that `export=ALL,TOKEN=x` is put down to TOKEN.
    for name, value in reversed(_ASSIGNMENT.findall(text)):
        if name != "export" and is_secret(name, value) and not _PLACEHOLDER.match(value):
            found[name] = value
    return found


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
    return hide(hide(text, secrets_in(os.environ)), assigned_secrets(text))
