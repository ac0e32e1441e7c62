"""One ssh session with a helper at its end, and the requests that are in flight on it."""

import os
import select
import subprocess
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import count
from queue import Empty, SimpleQueue
from typing import IO, Any, cast

from slurmtui.remote.answers import GREETING, error_from, fits
from slurmtui.remote.frames import Packer, Unpacker
from slurmtui.remote.ssh import start_ssh
from slurmtui.system.debug import debug
from slurmtui.system.errors import LinkDown
from slurmtui.system.text import clean

# Seconds of silence while an answer is due. The helper answers a ping at once, however slow Slurm is.
PING_AFTER = 3
DEAD_AFTER = 15
MOST_OUTPUT = 512 * 1024**2  # Of one command.
MESSAGE_COST = 100  # So that empty ones cannot fill the memory.
_MOST_NOISE = 16 * 1024**2


class Call:
    def __init__(self, connection: "Connection", number: int, room: float) -> None:
        self.connection, self.number = connection, number
        self.room = room  # For the bytes of its "more" messages.
        self.messages: SimpleQueue[tuple[str, Any, bytes]] = SimpleQueue()

    def next(self, shape: Any, timeout: float | None = None) -> tuple[bool, Any, bytes]:
        """Whether the call is done, and its value and bytes. Raises what the far side raised, or else Empty."""
        kind, value, data = self.messages.get(timeout=timeout)
        if kind == "more":
            return False, None, data
        if kind == "done" and fits(value, shape):
            return True, value, data
        if kind == "failed" and fits(value, (str, str)):
            raise error_from(value[0], value[1], self.connection.host)
        raise self.connection.refuse()

    def result(self, shape: Any) -> tuple[Any, bytes]:
        done, value, data = self.next(shape)
        if not done:
            raise self.connection.refuse()
        return value, data


class Connection:
    """It is of no use once it has ended. `show` gets what ssh says while the user may be prompted."""

    def __init__(
        self, host: str, show: Callable[[str], None] | None, on_end: Callable[["Connection"], None], others_wait: bool
    ) -> None:
        self.host = host
        self.greeting: dict[str, Any] = {}
        self.ended = ""  # Why.
        self.complaints = ""
        self.is_garbled = self._left_to_end = False
        self._show, self._on_end = show, on_end
        self._packer, self._sending = Packer(), threading.Lock()
        self._numbers = count(1)
        self._greeting = Call(self, 0, 0)
        self._calls = {0: self._greeting}
        self._ssh = start_ssh(host, may_prompt=show is not None, others_wait=others_wait)
        self._input = cast(IO[bytes], self._ssh.stdin)
        # Not one of the workers: they all may be waiting for it.
        threading.Thread(target=self._listen, name="link", daemon=True).start()

    def greet(self, timeout: float | None) -> None:
        try:
            with self._sending:
                self._write(b"\n" * 8)  # A start-up file may ask a question. The helper passes over the rest.
            _, self.greeting, _ = self._greeting.next(GREETING, timeout)
        except Empty:
            self.close(f"cannot reach {self.host}: no answer in {timeout:.0f} s")
            raise LinkDown(self.ended) from None
        except BaseException:
            self.close(f"cannot reach {self.host}")
            raise
        self._show, self.complaints = None, ""

    def start(self, name: str, arguments: Sequence[Any], data: bytes = b"", room: float = 0) -> Call:
        call = Call(self, next(self._numbers), room)
        self._calls[call.number] = call
        try:
            if self.ended:
                raise LinkDown(self.ended)
            subject = arguments[0] if arguments else ""  # A path, or the words of a command.
            debug("%s: asks %s", self.host, name, command=subject if isinstance(subject, list) else [subject])
            self._send([call.number, name, list(arguments)], data)
        except BaseException:
            self._calls.pop(call.number, None)
            raise
        return call

    def tell(self, name: str, arguments: Sequence[Any], data: bytes = b"") -> None:
        """Send what needs no answer."""
        self._send([-1, name, list(arguments)], data)

    def refuse(self) -> LinkDown:
        """End the connection over an answer that makes no sense, and return the error to raise."""
        if not self.ended:
            self.is_garbled = True
            self.close(f"{self.host} sent something that is no answer of slurmtui's helper")
        return LinkDown(self.ended)

    def close(self, reason: str, gently: bool = False) -> None:
        """Gently, ssh is left to end with its input. It may be the master that the user's other sessions share."""
        if self.ended:
            return
        self._left_to_end = gently and bool(self.greeting)
        self.ended = reason
        if not self._left_to_end:
            self._ssh.terminate()
        self._on_end(self)
        for call in list(self._calls.values()):
            call.messages.put(("ended", None, b""))

    def _send(self, message: list[Any], data: bytes) -> None:
        with self._sending:
            self._write(b"".join(self._packer.packets(message, data)))

    def _write(self, data: bytes) -> None:
        unsent = memoryview(data)
        with suppress(OSError):  # The listener tells everyone why ssh has ended.
            while unsent and not self._input.closed:
                unsent = unsent[os.write(self._input.fileno(), unsent) :]

    def _listen(self) -> None:
        output, errors = cast(IO[bytes], self._ssh.stdout), cast(IO[bytes], self._ssh.stderr)
        try:
            self._read(output, errors)
        except ValueError:
            self.refuse()
        finally:
            self._clean_up(output, errors)

    def _clean_up(self, output: IO[bytes], errors: IO[bytes]) -> None:
        if not self.ended:
            with suppress(subprocess.TimeoutExpired):  # Its last words say why.
                self._ssh.wait(1)
            if select.select([errors], [], [], 0)[0]:
                self._hear(errors.read(1 << 16))
            self.close(self._why_it_ended())
        if not self._left_to_end:
            with suppress(subprocess.TimeoutExpired):  # At a prompt, it must first turn the echo back on.
                self._ssh.wait(1)
            self._ssh.kill()
        with self._sending:
            for pipe in (self._input, output, errors):
                pipe.close()
        self._ssh.wait()

    def _read(self, output: IO[bytes], errors: IO[bytes]) -> None:
        unpacker, pipes = Unpacker(), [output, errors]
        silence = noise = 0  # Silence is counted, not timed, so that a suspended slurmtui does not blame the link.
        while not self.ended:
            ready = select.select(pipes, [], [], 1)[0]
            if errors in ready and not self._hear(errors.read(1 << 16)):
                pipes.remove(errors)
            if output in ready:
                if not (received := output.read(1 << 18)):
                    return
                silence, noise = 0, noise + len(received)
                for message, data in unpacker.messages(received):
                    self._deliver(message, data)
                    noise = 0
                if noise > _MOST_NOISE and not self.greeting:
                    raise ValueError("no greeting")
            elif not ready and self._calls and self.greeting:
                silence += 1
                self._doubt(silence)

    def _doubt(self, silence: int) -> None:
        if silence >= DEAD_AFTER:
            self.close(f"the link to {self.host} has gone silent")
        # A ping must never block this thread, which alone notices a dead link.
        elif silence == PING_AFTER and self._sending.acquire(blocking=False):
            if select.select([], [self._input], [], 0)[1]:
                self._write(b"".join(self._packer.packets([-1, "ping", []])))
            self._sending.release()

    def _deliver(self, message: Any, data: bytes) -> None:
        if not fits(message, (int, str, object)):
            raise ValueError("not an answer")
        number, kind, value = message
        if call := self._calls.get(number):
            if kind == "more":
                call.room -= len(data) + MESSAGE_COST
                if call.room < 0:
                    raise ValueError("too much output")
            else:
                del self._calls[number]
            call.messages.put((kind, None if kind == "more" else value, data))

    def _hear(self, said: bytes) -> bool:
        text = said.decode(errors="replace")
        self.complaints = (self.complaints + text)[-4096:]
        if show := self._show:
            show(text)
        return bool(said)

    def _why_it_ended(self) -> str:
        if self.greeting:
            return f"the link to {self.host} dropped"
        lines = [line for line in map(str.strip, self.complaints.splitlines()) if line]
        said = clean(lines[-1].removeprefix("ssh: "))[:300] if lines else "ssh ended before slurmtui's helper started"
        return f"cannot reach {self.host}: {said}"
