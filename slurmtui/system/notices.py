"""Remarks and questions for people, on standard error."""

import sys


def say(sentence: str) -> None:
    """A remark for people. Standard output holds only the result."""
    from slurmtui.system.text import clean  # Most submissions have nothing to say.

    print(f"slurmtui: {clean(sentence)}", file=sys.stderr, flush=True)


def user_agrees(question: str) -> bool:
    print(f"{question} [y/N] ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")
