"""The far end of a link. It is sent at the start, needs only Python 3.6, and ends with its input.

A request is [number, name, arguments]. It is answered by any count of [number, "more", null], and then by
[number, "done", value] or [number, "failed", error]. Every message may carry bytes. Number 0 is the greeting.
"""

import errno
import fcntl
import glob
import os
import select
import signal
import struct
import subprocess
import sys
import termios
import threading
import time
import zlib
from collections import deque
from contextlib import closing, suppress
from functools import partial
from typing import TYPE_CHECKING

from slurmtui.remote.frames import Packer, Unpacker
from slurmtui.system import children
from slurmtui.system.errors import NotAnswering
from slurmtui.system.local_files import LOCAL
from slurmtui.system.open_file import Needle, NotAFile

if TYPE_CHECKING:
    from collections.abc import Callable, Mapping
    from typing import Any

BLOCK = 16 * 1024
_SENT_WHOLE = 4 * BLOCK
_MOST_NEW = 16 * BLOCK  # Of a file that has grown by more, only the end is sent unasked.
_FILE_CALLS_AT_ONCE = 6  # As many as a dashboard on this node would make.
_STALLED_AFTER = 0.5
_SCREENS_AHEAD = 16


def status_fields(status: "os.stat_result | None") -> "list[int] | None":
    if status is None:
        return None
    return [*status[:7], status.st_mtime_ns, status.st_ctime_ns]


def look(path: str, stamp: "list[int] | None", spans: "list[list[int]]", checksum: int) -> "tuple[Any, bytes]":
    """Open a file of which the other side may hold some spans, and send the end that it lacks.

    Returns the status, how much of what it holds is still good ("all", "spans" or "none"), and where the bytes start.
    """
    with LOCAL.open(path) as file:
        fields, size = status_fields(file.status), file.status.st_size
        if fields == stamp:
            return [fields, "all", size], b""
        good = bool(spans) and zlib.crc32(b"".join(file.read(*span) for span in spans)) == checksum
        start = max((offset + length for offset, length in spans), default=0)
        if not good or not 0 <= size - start <= _MOST_NEW:
            start = 0 if size <= _SENT_WHOLE else (size - BLOCK) // BLOCK * BLOCK
        return [fields, "spans" if good else "none", start], file.read(start, size - start)


def within(path: str, inode: int, action: str, *arguments: "Any") -> "tuple[Any, bytes]":
    """No file stays open between requests, so each checks that the path still leads to the same one."""
    with LOCAL.open(path) as file:
        if file.status.st_ino != inode:
            raise OSError(errno.ESTALE, "Replaced while it was read")
        if action == "read":
            return None, file.read(*arguments)
        if action == "count_newlines":
            return file.count_newlines(*arguments), b""
        text, spans, backwards = arguments
        return file.find(Needle(bytes.fromhex(text).decode()), spans, backwards), b""


def small_files(patterns: "list[str]") -> "tuple[Any, bytes]":
    """The listings of the folders that match, and of each small file in them its path, status and length.

    A folder that is named outright and does not exist is given as empty.
    """
    listings, files, data = {}, [], bytearray()
    folders = []
    for pattern in patterns:
        folders += [pattern] if glob.escape(pattern) == pattern else glob.glob(pattern)
    for folder in folders[:64]:
        try:
            listings[folder] = LOCAL.entries(folder)
        except FileNotFoundError:
            listings[folder] = []
        except OSError:  # It is met again, and reported, when the folder is asked for.
            pass
    for path in [f"{folder}/{name}" for folder, entries in listings.items() for name, _ in entries][:256]:
        with suppress(OSError), LOCAL.open(path) as file:
            if len(data) + file.status.st_size <= _MOST_NEW:
                content = file.read(0, file.status.st_size)
                files.append([path, status_fields(file.status), len(content)])
                data += content
    return [listings, files], bytes(data)


def answer(name: str, arguments: "list[Any]", data: bytes) -> "tuple[Any, bytes]":
    if name == "look":
        return look(*arguments)
    if name == "small_files":
        return small_files(*arguments)
    if name == "within":
        return within(*arguments)
    if name == "status":
        return status_fields(LOCAL.status(*arguments)), b""
    if name == "write":
        path, mode, replace = arguments
        return LOCAL.write(path, data, mode, replace), b""
    owner, method = name.split(".")
    return getattr(LOCAL if owner == "files" else LOCAL.machine, method)(*arguments), b""


def describe(error: Exception) -> "list[Any]":
    """Errors go by name, since their numbers differ between systems."""
    if isinstance(error, NotAFile):
        return ["NotAFile", str(error.mode)]
    if isinstance(error, OSError):
        return [errno.errorcode.get(error.errno or 0, "EIO"), error.strerror or str(error)]
    if isinstance(error, NotAnswering):
        return ["NotAnswering", str(error)]
    if isinstance(error, (ValueError, OverflowError)):
        return ["ValueError", str(error)]
    return ["bug", repr(error)]


class Terminal:
    """A program on a pseudo-terminal of its own."""

    def __init__(self, words: "list[str]", variables: "Mapping[str, str]", size: "list[int]") -> None:
        self.room = threading.Semaphore(_SCREENS_AHEAD)  # Or Ctrl+C would wait behind a flood of output.
        self.descriptor, theirs = os.openpty()
        try:
            self.resize(size)
            self.child = subprocess.Popen(
                words,
                env=variables,
                stdin=theirs,
                stdout=theirs,
                stderr=theirs,
                start_new_session=True,
                preexec_fn=partial(fcntl.ioctl, 0, termios.TIOCSCTTY, 0),
            )
        except BaseException:
            os.close(self.descriptor)
            raise
        finally:
            os.close(theirs)
        self.keys: deque[bytes] = deque()

    def resize(self, size: "list[int]") -> None:
        fcntl.ioctl(self.descriptor, termios.TIOCSWINSZ, struct.pack("HHHH", size[1], size[0], 0, 0))

    def relay(self, show: "Callable[[bytes], None]") -> int:
        os.set_blocking(self.descriptor, False)
        with suppress(OSError):  # Its last user has closed it.
            while True:
                self.type(b"")
                if select.select([self.descriptor], [], [], 0.1)[0]:
                    self.room.acquire()
                    show(os.read(self.descriptor, 1 << 16))
                elif self.child.poll() is not None:
                    break
        status = self.child.wait()
        os.close(self.descriptor)
        return status

    def type(self, keys: bytes) -> None:
        """What the program has no room for waits, so that it holds up nothing else."""
        with _typing, suppress(OSError):
            if keys:
                self.keys.append(keys)
            while self.keys:
                self.keys[0] = self.keys[0][os.write(self.descriptor, self.keys[0]) :]
                if not self.keys[0]:
                    self.keys.popleft()


_typing = threading.Lock()


class Helper:
    def __init__(self, variables: "Mapping[str, str]") -> None:
        self._variables = variables
        self._packer, self._sending = Packer(), threading.Lock()
        self._changed = threading.Condition()
        self._waiting: deque[Callable[[], None]] = deque()
        self._began: dict[object, float] = {}  # The file calls that are under way.
        self._terminals: dict[int, Terminal] = {}
        self._lease = 0

    def send(self, message: "list[Any]", data: bytes = b"") -> None:
        with self._sending:
            for packet in self._packer.packets(message, data):
                while packet:
                    packet = packet[os.write(1, packet) :]

    def serve(self) -> None:
        threading.Thread(target=self._start_file_calls, daemon=True).start()
        unpacker = Unpacker()
        for received in iter(partial(sys.stdin.buffer.read1, 1 << 16), b""):  # type: ignore[union-attr]
            for (number, name, arguments), data in unpacker.messages(received):
                self._take(number, name, arguments, data)
            # While we hold a claim, a silent link must end us, or nobody could finish the work.
            signal.alarm(self._lease)

    def _take(self, number: int, name: str, arguments: "list[Any]", data: bytes) -> None:
        if name == "ping":
            self.send([number, "done", None])
        elif name == "lease":
            self._lease = arguments[0]
        elif name == "stop":
            children.end_commands(arguments[0])
        elif name in ("keys", "resize", "shown"):
            self._tell_terminal(name, arguments, data)
        elif name in ("run", "terminal"):
            work = partial(self._run if name == "run" else self._run_in_terminal, number, data, *arguments)
            try:
                threading.Thread(target=self._reply, args=(number, work), daemon=True).start()
            except RuntimeError:
                self.send([number, "failed", ["EAGAIN", os.strerror(errno.EAGAIN)]])
        else:
            with self._changed:
                self._waiting.append(partial(self._reply, number, partial(answer, name, arguments, data)))
                self._changed.notify()

    def _reply(self, number: int, work: "Callable[[], tuple[Any, bytes]]") -> None:
        try:
            value, data = work()
            self.send([number, "done", value], data)
        except Exception as error:
            with suppress(OSError):
                self.send([number, "failed", describe(error)])

    def _start_file_calls(self) -> None:
        """A few run at a time. One that is stuck on a hung mount soon stops counting."""
        with self._changed:
            while True:
                if not self._can_begin():
                    self._changed.wait(0.1 if self._waiting else None)
                    continue
                call = self._waiting[0]
                try:
                    threading.Thread(target=self._make_file_calls, args=(call,), daemon=True).start()
                except RuntimeError:  # Login nodes limit threads.
                    self._changed.wait(0.1)
                else:
                    self._began[self._waiting.popleft()] = time.monotonic()

    def _can_begin(self) -> bool:
        at_work = sum(time.monotonic() - began < _STALLED_AFTER for began in self._began.values())
        return bool(self._waiting) and at_work < _FILE_CALLS_AT_ONCE

    def _make_file_calls(self, call: "Callable[[], None]") -> None:
        """It goes on while calls wait, since on a busy node a new thread takes longer than a call."""
        while True:
            call()
            with self._changed:
                del self._began[call]
                if not self._can_begin():
                    return
                call = self._waiting.popleft()
                self._began[call] = time.monotonic()

    def _with(self, changes: "Mapping[str, str | None]") -> "dict[str, str]":
        variables = {**self._variables, **changes}
        return {name: value for name, value in variables.items() if value is not None}

    def _run(self, number: int, stdin: bytes, words: "list[str]", *rest: "Any") -> "tuple[Any, bytes]":
        changes, timeout, folder, umask = rest
        command = children.Command(words, self._with(changes), timeout, stdin, folder, umask, number)
        with closing(children.run(command)) as output:
            try:
                while True:
                    self.send([number, "more", None], next(output))
            except StopIteration as stop:
                return [stop.value.status], stop.value.complaints.encode()

    def _run_in_terminal(self, number: int, _: bytes, words: "list[str]", *rest: "Any") -> "tuple[Any, bytes]":
        changes, size = rest
        terminal = self._terminals[number] = Terminal(words, self._with(changes), size)
        try:
            self.send([number, "more", None])  # It now takes keys.
            return terminal.relay(partial(self.send, [number, "more", None])), b""
        finally:
            del self._terminals[number]

    def _tell_terminal(self, name: str, arguments: "list[Any]", data: bytes) -> None:
        terminal = self._terminals.get(arguments[0])
        if terminal is None:
            return
        if name == "keys":
            terminal.type(data)
        elif name == "shown":
            terminal.room.release()
        else:
            with suppress(OSError):
                terminal.resize(arguments[1])


def take_login() -> "dict[str, str]":
    """The variables that the user has at the prompt. They may say where Slurm is, and where the saved state is.

    sshd has run us through a shell that is neither a login shell nor interactive.
    """
    login = children.log_in_shell(os.environ, None, interactive=True)
    if not login.variables:  # A start-up file has run something that needs a terminal, such as tmux.
        login = children.log_in_shell(os.environ, None)
    if not login.variables:
        return LOCAL.machine.environment()
    os.environ.clear()
    os.environ.update(login.variables)
    time.tzset()
    if login.umask is not None:
        os.umask(login.umask)
    return login.variables


def end(*_: object) -> None:
    """No command may act after we have gone, since our claims are then free."""
    children.end_commands()
    os._exit(0)


def main() -> None:
    for number in (signal.SIGALRM, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, end)
    threading.stack_size(2 << 20)
    variables, machine = take_login(), LOCAL.machine
    greeting = {
        "node_name": machine.node_name,
        "uid": machine.uid,
        "user": (machine.find_user(machine.uid) or [str(machine.uid)])[0],
        "home": LOCAL.home(),
        "folder": LOCAL.present_folder(),
        "environment": variables,
        "squeue": machine.find_program("squeue") or "",
        "process": machine.process(),
        "now": machine.now(),
    }
    helper = Helper(variables)
    try:
        helper.send([0, "done", greeting])
        helper.serve()
    finally:
        end()
