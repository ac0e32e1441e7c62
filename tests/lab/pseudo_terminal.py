"""A program on a plain pseudo-terminal, for what tmux hides: the bytes it writes, signals and hang-ups.

terminal = user.pty("slurmtui")
terminal.wait_for("FAILED")
terminal.send("r")
terminal.hang_up()
terminal.exit_status()
"""

import os
import select
import termios
import threading
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import pyte

from .screen import Screen
from .waiting import TIMEOUT, until

if TYPE_CHECKING:
    from .session import Argument, Session


class Pty(Screen):
    def __init__(
        self,
        session: "Session",
        argv: Sequence["Argument"],
        size: tuple[int, int],
        env: Mapping[str, str | None] | None = None,
        **options: Any,
    ) -> None:
        self.output = bytearray()  # All that the program has written.
        self._screen = pyte.Screen(*size)
        self._stream = pyte.ByteStream(self._screen)
        self._shown = 0
        self._master, slave = os.openpty()
        self.resize(*size)
        env = {"TERM": "xterm-256color", "COLORTERM": "truecolor", **(env or {})}
        # setsid makes it the controlling terminal, without which there is no Ctrl+C and no hang-up.
        options = {"stdin": slave, "stdout": slave, "stderr": slave, "start_new_session": False, **options}
        self.process = session.popen("setsid", "--ctty", *argv, env=env, **options)
        os.close(slave)
        self._closed = threading.Event()
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def text(self) -> str:
        fresh = bytes(self.output[self._shown :])
        self._shown += len(fresh)
        self._stream.feed(fresh)
        return "".join(line.rstrip() + "\n" for line in self._screen.display)

    def send(self, data: str | bytes) -> None:
        os.write(self._master, data.encode() if isinstance(data, str) else data)

    def signal(self, number: int) -> None:
        self.process.send_signal(number)

    def resize(self, columns: int, rows: int) -> None:
        self.text()
        self._screen.resize(rows, columns)
        termios.tcsetwinsize(self._master, (rows, columns))

    def modes(self) -> list[Any]:
        """The terminal's settings, as termios.tcgetattr gives them."""
        return termios.tcgetattr(self._master)

    def hang_up(self) -> None:
        """Close the terminal, as a dropped SSH link does."""
        if not self._closed.is_set():
            self._closed.set()
            self._reader.join()
            os.close(self._master)

    close = hang_up

    def exit_status(self, timeout: float = TIMEOUT) -> int:
        """Wait for the program's end and its last output. A signal gives its negative number."""
        __tracebackhide__ = True
        until(lambda: self.process.poll() is not None, timeout, lambda: f"still running:\n{self.text()}")
        self._reader.join(2)  # Bounded, since a child of the program may keep the terminal open.
        return self.process.returncode

    def _read(self) -> None:
        while not self._closed.is_set():
            if select.select([self._master], [], [], 0.05)[0]:
                try:
                    self.output += os.read(self._master, 65536)
                except OSError:  # Linux's way to say that the other side is closed.
                    return
