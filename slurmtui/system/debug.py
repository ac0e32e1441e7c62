"""The log that SLURMTUI_DEBUG=FILE asks for. Without that variable, `logging` is not even imported."""

import os
from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from logging import Logger


def debug(message: str, *values: object, command: Sequence[object] = ()) -> None:
    """Takes a format and its values, as `logging` does. Give them whole, or a secret's start may be left in one."""
    if logger := _logger():
        from slurmtui.system.privacy import redacted_command

        logger.debug(f"{message} %s", *values, redacted_command([*map(str, command)]), stacklevel=2)


@cache
def _logger() -> "Logger | None":
    if not (path := os.environ.get("SLURMTUI_DEBUG")):
        return None
    import logging

    from slurmtui.system.notices import say
    from slurmtui.system.privacy import redact
    from slurmtui.system.text import clean

    class WithoutSecrets(logging.Formatter):
        def format(self, record: logging.LogRecord) -> str:
            return clean(redact(super().format(record)))

    try:
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
    except OSError as error:
        say(f"SLURMTUI_DEBUG: cannot write to {path}: {error.strerror}")
        return None
    handler = logging.StreamHandler(os.fdopen(descriptor, "a", encoding="utf-8"))
    handler.setFormatter(WithoutSecrets("%(asctime)s %(process)d %(module)s: %(message)s"))
    logger = logging.getLogger("slurmtui")
    logger.handlers = [handler]  # Two threads may get here at once.
    logger.setLevel(logging.DEBUG)
    logger.propagate = False
    return logger
