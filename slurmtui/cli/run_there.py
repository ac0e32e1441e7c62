"""Running a command on a session's login node as if it had been typed there."""

import sys
from collections.abc import Sequence

from slurmtui.session.far_guard import run_to_end
from slurmtui.system.errors import Refused
from slurmtui.system.machine import Machine
from slurmtui.system.text import clean


def run_there(machine: Machine, words: Sequence[str]) -> int:
    """It can ask questions only where we could."""
    try:
        if all(stream.isatty() for stream in (sys.stdin, sys.stdout, sys.stderr)):
            return machine.run_in_terminal(words)
        printed, ending = run_to_end(machine, words)
    except OSError as error:
        raise Refused(f"cannot run {words[0]} on {machine.host}: {error.strerror}") from error
    for text, stream in ((ending.complaints, sys.stderr), (printed, sys.stdout)):
        stream.writelines(f"{clean(line)}\n" for line in text.splitlines())
    return ending.status
