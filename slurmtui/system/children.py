"""Running a program with a timeout, and ending all that it starts. Also sent to far hosts, so it keeps to 3.6."""

import errno
import os
import select
import signal
import subprocess
import time
from contextlib import closing, suppress
from functools import partial
from typing import IO, TYPE_CHECKING, NamedTuple, cast

from slurmtui.system.programs import find_program

if TYPE_CHECKING:
    from collections.abc import Generator, Iterator, Mapping, Sequence

_LOGIN_TIMEOUT = 15
_MOST_PRINTED_BY_A_LOGIN = 1 << 24
_START, _END = b"slurmtui-variables\n", b"\0slurmtui-end\n"
_TELL = "echo slurmtui-variables; umask; /usr/bin/env -0; echo slurmtui-end"

_running: "dict[subprocess.Popen[bytes], int]" = {}  # With their owners.
_programs: "dict[tuple[str, str], str]" = {}  # A search of PATH is dear on a shared file system.


class Command(NamedTuple):
    words: "Sequence[str]"
    environment: "Mapping[str, str]"
    timeout: float  # Seconds of silence.
    stdin: bytes = b""
    folder: "str | None" = None
    umask: "int | None" = None
    owner: int = 0


class Ending(NamedTuple):
    status: int
    complaints: str


class Login(NamedTuple):
    variables: "dict[str, str]"
    umask: "int | None"


def run(command: Command) -> "Generator[bytes, None, Ending]":
    """The program is found on our own PATH, whatever environment it is given."""
    child = subprocess.Popen(
        command.words,
        executable=_locate(command.words[0]),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        env=command.environment,
        cwd=command.folder,
        preexec_fn=None if command.umask is None else partial(os.umask, command.umask),
        start_new_session=True,  # A site's wrapper script may have children, and they must end with it.
    )
    _running[child] = command.owner
    complaints = bytearray()
    try:
        yield from _exchange(child, command, complaints)
        return Ending(child.wait(), complaints.decode(errors="replace"))
    finally:
        kill(child)
        del _running[child]
        for pipe in (child.stdin, child.stdout, child.stderr):
            cast(IO[bytes], pipe).close()
        child.wait()


def end_commands(owner: "int | None" = None) -> None:
    for child, its_owner in list(_running.items()):
        if owner in (None, its_owner):
            kill(child)


def kill(child: "subprocess.Popen[bytes]") -> None:
    if child.returncode is None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(child.pid, signal.SIGKILL)


def log_in_shell(given: "Mapping[str, str]", folder: "str | None", interactive: bool = False) -> Login:
    """What the user's shell has once it has read its start-up files. No variables, if it does not get that far."""
    shell = given.get("SHELL") or "/bin/sh"
    # tcsh takes no other option with -l. The command is on stdin too, for a profile that starts another shell.
    if shell.endswith("csh"):
        words = [shell, "-l"]
    else:
        # A trap that sets the window's title would print between the commands.
        script = f"trap - DEBUG; {_TELL}" if shell.endswith("bash") else _TELL
        words = [shell, "-l", *(["-i"] if interactive else []), "-c", script]
    printed = bytearray()
    command = Command(words, given, _LOGIN_TIMEOUT, f"\n\n\n{_TELL}\n".encode(), folder)
    with suppress(OSError), closing(run(command)) as output:
        for data in output:
            printed += data
            if _END in printed or len(printed) > _MOST_PRINTED_BY_A_LOGIN:  # An agent may keep the pipe open.
                break
    told, ended, _ = bytes(printed).partition(_START)[2].partition(_END)
    umask, _, pairs = os.fsdecode(told).partition("\n")
    if not ended:
        return Login({}, None)
    variables = dict(pair.partition("=")[::2] for pair in pairs.split("\0") if "=" in pair[1:])
    return Login(variables, int(umask, 8) if umask.isdecimal() else None)


def _locate(name: str) -> str:
    key = name, os.environ.get("PATH", os.defpath)
    if key not in _programs:
        found = find_program(*key)
        if found is None:
            raise FileNotFoundError(errno.ENOENT, "it is not on PATH")
        _programs[key] = found
    return _programs[key]


def _exchange(child: "subprocess.Popen[bytes]", command: Command, complaints: bytearray) -> "Iterator[bytes]":
    """Feed stdin and drain both outputs, giving up when the command falls silent for its timeout."""
    stdin, stdout, stderr = (cast(IO[bytes], pipe) for pipe in (child.stdin, child.stdout, child.stderr))
    unsent = memoryview(command.stdin)
    reading = {stdout.fileno(), stderr.fileno()}
    pipes = select.poll()
    pipes.register(stdin, select.POLLOUT)
    for descriptor in reading:
        pipes.register(descriptor, select.POLLIN)
    deadline = time.monotonic() + command.timeout
    while reading:
        ready = pipes.poll(max(0, deadline - time.monotonic()) * 1000)
        if not ready:
            raise TimeoutError(errno.ETIMEDOUT, "it did not answer")
        for descriptor, _ in ready:
            if descriptor not in reading:
                unsent = _feed(descriptor, unsent)
                if not unsent:
                    pipes.unregister(descriptor)
                    stdin.close()
                continue
            data = os.read(descriptor, 1 << 16)
            if not data:
                pipes.unregister(descriptor)
                reading.remove(descriptor)
            elif descriptor == stdout.fileno():
                yield data
                deadline = time.monotonic() + command.timeout
            else:
                complaints += data
                del complaints[:-8192]


def _feed(descriptor: int, unsent: memoryview) -> memoryview:
    try:
        return unsent[os.write(descriptor, unsent[: select.PIPE_BUF]) :]
    except BrokenPipeError:
        return unsent[:0]
