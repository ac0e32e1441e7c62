"""A guard is a job that runs slurmtui, so over SSH only the host's own slurmtui can arm one."""

from collections.abc import Sequence

from slurmtui.session.session import Session
from slurmtui.system.children import Command, Ending
from slurmtui.system.errors import Refused
from slurmtui.system.machine import Machine
from slurmtui.system.text import clean

_TIMEOUT = 600


def guard_command(session: Session, words: Sequence[str]) -> list[str] | None:
    """`slurmtui guard WORDS` for a far host to run, or None if the cluster is reached from this machine."""
    machine = session.files.machine
    if not machine.host:
        return None
    if not machine.find_program("slurmtui"):
        raise Refused(f"a guard runs on the cluster, so install slurmtui on {machine.host}, on the PATH of a login")
    # The ids are bare, and the login's SLURM_CLUSTERS may name other clusters.
    return ["slurmtui", "guard", f"--clusters={session.cluster_name}", *words]


def guard_there(session: Session, words: Sequence[str]) -> list[str]:
    """Run `slurmtui guard WORDS` on the session's host, and return the lines that it prints."""
    machine, command = session.files.machine, guard_command(session, words)
    assert command
    try:
        printed, ending = run_to_end(machine, command)
    except OSError as error:
        raise Refused(f"cannot run slurmtui on {machine.host}: {error.strerror or 'no answer'}") from error
    if ending.status:
        last_line = ending.complaints.strip().rpartition("\n")[2].removeprefix("slurmtui: ")
        raise Refused(f"{machine.host}: {clean(last_line) or 'slurmtui guard failed'}")
    return [clean(line) for line in printed.splitlines()]


def run_to_end(machine: Machine, words: Sequence[str]) -> tuple[str, Ending]:
    """What a command prints, and how it ends."""
    output, printed = machine.run(Command(words, machine.environment(), _TIMEOUT)), bytearray()
    try:
        while True:
            printed += next(output)
    except StopIteration as stop:
        return printed.decode(errors="replace"), stop.value
