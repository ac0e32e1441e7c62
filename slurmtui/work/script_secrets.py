"""Secrets in a script's own text: typed into its file, or filled in by the shell in `sbatch <<EOF`."""

import os
import re
from collections.abc import Mapping

from slurmtui.system.privacy import reveal

_PLACEHOLDER = rb"\{secret:\w+\}"
_SECRET = re.compile(rb"""[^\s'";&|]++""")


def script_with_secrets(saved: bytes, secrets: Mapping[str, str]) -> bytes:
    return os.fsencode(reveal(os.fsdecode(saved), secrets))


def is_saved_copy_of(saved: bytes, script: bytes) -> bool:
    """Whether the two differ only where the copy has a secret left out."""
    first, *others = re.split(_PLACEHOLDER, saved)
    if not script.startswith(first):
        return False
    position = len(first)
    for piece in others:
        secret = _SECRET.match(script, position)
        if secret is None:
            return False
        # The text that follows may be part of the same word, as in a URL.
        start = script.find(piece, position + 1, secret.end() + len(piece)) if piece else secret.end()
        if start < 0:
            return False
        position = start + len(piece)
    return position == len(script)
