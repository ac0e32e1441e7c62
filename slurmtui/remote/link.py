"""Keeping a connection to a host, without ever logging in again and again."""

import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from slurmtui.remote.connection import Connection
from slurmtui.remote.ssh import never_reached_a_login
from slurmtui.system.errors import LinkDown
from slurmtui.system.text import clean
from slurmtui.system.workers import Routine

_FIRST_PAUSE, _LONGEST_PAUSE = 1.0, 30.0
_UNATTENDED_TIMEOUT = 45
LEASE = 60  # Seconds. A claim's heartbeat renews it every 15.
# Logins that nobody asked for. More than these would mean that the host throws us out.
_MOST_LOGINS, _LOGINS_WITHIN = 5, 600


class Link:
    """After a drop it tries again for as long as the host is out of reach. One refused login ends that."""

    def __init__(self, host: str, others_wait: bool = False) -> None:
        self.host = host
        self._others_wait = others_wait  # Other hosts are opened too, and a dead one must not hold them up for long.
        self.needs_login = False
        self._clock_ahead = 0.0
        self.on_change: list[Callable[[], None]] = []  # When it has dropped, and when it is up.
        self._connection: Connection | None = None  # The last that was greeted.
        self._attempt: Connection | None = None
        self._trouble = f"{host} has not been reached"
        self._connecting, self._pinning = threading.Lock(), threading.Lock()
        self._pins = 0
        self._closed = False
        self._pause = _FIRST_PAUSE
        self._logins: deque[float] = deque(maxlen=_MOST_LOGINS)
        self._recovering = Routine(self._recover)

    @property
    def was_reached(self) -> bool:
        return self._connection is not None

    @property
    def last(self) -> Connection:
        """The connection, even if it has ended."""
        if self._connection is None:
            raise self._down()
        return self._connection

    @property
    def live(self) -> Connection:
        if self.last.ended:
            raise self._down()
        return self.last

    def now(self) -> float:
        """By the host's clock."""
        return time.time() + self._clock_ahead

    def log_in(self) -> None:
        """Connect at the user's wish, letting ssh prompt."""
        with self._connecting:
            if self._connection and not self._connection.ended:
                return
            if self._pins:
                raise self._down()
            self._logins.clear()
            try:
                self._connect(_show, None)
            except LinkDown:
                self._recovering.wake(self._pause)
                raise

    def close(self) -> None:
        self._closed = True
        self._recovering.stop()
        if self._attempt:
            self._attempt.close("slurmtui is closing", gently=True)

    @contextmanager
    def pinned(self) -> Iterator[None]:
        """No new connection is made within it, and the helper ends if it stops hearing from us."""
        with self._pinning:
            connection = self.live
            self._pins += 1
            connection.tell("lease", [LEASE])
        try:
            yield
        finally:
            with self._pinning:
                self._pins -= 1
                connection.tell("lease", [LEASE if self._pins else 0])

    def _down(self) -> LinkDown:
        return LinkDown(f"log in again: {self._trouble}" if self.needs_login and self.was_reached else self._trouble)

    def _connect(self, show: Callable[[str], None] | None, timeout: float | None) -> None:
        try:
            attempt = self._attempt = Connection(self.host, show, self._note_end, self._others_wait)
        except LinkDown as error:
            self._trouble, self.needs_login = str(error), True
            raise
        try:
            attempt.greet(timeout)
        except LinkDown as error:
            self._trouble = str(error)
            self.needs_login = not never_reached_a_login(attempt.complaints)
            raise
        self._clock_ahead = attempt.greeting["now"] - time.time()
        self._connection, self.needs_login, self._pause = attempt, False, _FIRST_PAUSE
        if attempt.ended:
            self._note_end(attempt)
        self._tell()

    def _tell(self) -> None:
        for listener in self.on_change:
            listener()

    def _note_end(self, connection: Connection) -> None:
        if connection is self._connection and not self._closed:
            self._trouble, self.needs_login = connection.ended, connection.is_garbled
            self._recovering.wake(self._pause)
            self._tell()

    def _recover(self) -> float | None:
        with self._connecting:
            if self.needs_login or (self._connection and not self._connection.ended):
                return None
            if self._pins:
                return _FIRST_PAUSE
            if len(self._logins) == _MOST_LOGINS and time.monotonic() - self._logins[0] < _LOGINS_WITHIN:
                self._trouble, self.needs_login = f"the link to {self.host} keeps dropping", True
                self._tell()
                return None
            try:
                self._connect(None, _UNATTENDED_TIMEOUT)
            except LinkDown:
                if self.needs_login and self.was_reached:
                    self._tell()
                self._pause = min(_LONGEST_PAUSE, self._pause * 2)
                return self._pause
            self._logins.append(time.monotonic())
            return None


def _show(said: str) -> None:
    """A second factor's instructions come this way. A script gets only the error, if there is one."""
    if sys.__stderr__ and sys.__stderr__.isatty():
        sys.__stderr__.write("\n".join(map(clean, said.replace("\r", "").split("\n"))))
        sys.__stderr__.flush()
