"""Running sbatch, or a launcher, as the user's shell would have: same descriptors, umask and signals."""

import os
import select
import signal
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress

from slurmtui.system.errors import SlurmUnavailable
from slurmtui.system.programs import find_program

_PASSED_ON = (signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2)
_IGNORED_BY_PYTHON = (signal.SIGPIPE, signal.SIGXFSZ)


def find_sbatch(path: str) -> str:
    """The first sbatch on a PATH that does not lead back to slurmtui."""
    if found := find_program("sbatch", path):
        return found
    raise SlurmUnavailable("Slurm's sbatch is not on PATH: run slurmtui on a login node.")


@contextmanager
def signals_held() -> Iterator[None]:
    """Start threads under this, so that they never take a signal that is meant for a Foreground child."""
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, _PASSED_ON)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


class Foreground:
    """A child that gets our signals until it has been waited for. `outputs` replaces descriptors by their number."""

    def __init__(
        self, program: str, words: Sequence[str], environment: Mapping[str, str], outputs: Mapping[int, int]
    ) -> None:
        self._signals = [number for number in _PASSED_ON if signal.getsignal(number) != signal.SIG_IGN]
        self._mask = signal.pthread_sigmask(signal.SIG_BLOCK, self._signals)
        self._ended = False
        try:
            self._pid = os.posix_spawn(
                program,
                list(words),
                environment,
                file_actions=[(os.POSIX_SPAWN_DUP2, ours, theirs) for theirs, ours in outputs.items()],
                setsigmask=self._mask,
                setsigdef=_IGNORED_BY_PYTHON,
            )
        except OSError:
            signal.pthread_sigmask(signal.SIG_SETMASK, self._mask)
            raise
        with suppress(RuntimeError):  # With no thread to spare, the child still gets the terminal's signals.
            threading.Thread(target=self._pass_signals_on, daemon=True).start()

    @property
    def running(self) -> bool:
        return os.waitid(os.P_PID, self._pid, os.WEXITED | os.WNOHANG | os.WNOWAIT) is None

    def wait(self) -> int:
        """Return the exit status, or minus the signal that killed it."""
        os.waitid(os.P_PID, self._pid, os.WEXITED | os.WNOWAIT)  # Its id stays its own until the relay has stopped.
        self._ended = True
        while signal.sigtimedwait(self._signals, 0):  # These were meant for the child.
            pass
        signal.pthread_sigmask(signal.SIG_SETMASK, self._mask)
        return os.waitstatus_to_exitcode(os.waitpid(self._pid, 0)[1])

    def _pass_signals_on(self) -> None:
        while not self._ended:
            received = signal.sigtimedwait(self._signals, 0.2)
            # The terminal sends Ctrl+C to the child too, and many programs take a second one for "stop cleaning up".
            typed = received and received.si_pid == 0 and received.si_code > 0 and received.si_signo != signal.SIGHUP
            if received and not typed and not self._ended:
                with suppress(OSError):
                    os.kill(self._pid, received.si_signo)


def start_sbatch(
    program: str, arguments: Sequence[str], environment: Mapping[str, str], outputs: Mapping[int, int]
) -> Foreground:
    try:
        return Foreground(program, ["sbatch", *arguments], environment, outputs)
    except OSError as error:
        raise SlurmUnavailable(f"cannot start {program}: {error.strerror}") from error


def write_all(descriptor: int, data: bytes) -> None:
    """Write without Python's buffers, also where another program has made the descriptor non-blocking."""
    while data:
        try:
            data = data[os.write(descriptor, data) :]
        except BlockingIOError:
            select.select([], [descriptor], [])


def end_like(status: int) -> int:
    """Die of the signal that killed a child, so that a shell sees what it would have seen."""
    if status < 0:
        with suppress(OSError):  # SIGKILL has no handler.
            signal.signal(-status, signal.SIG_DFL)
        os.kill(os.getpid(), -status)
    return status if status >= 0 else 128 - status
