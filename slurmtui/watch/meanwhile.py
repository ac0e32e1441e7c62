"""Asking the controller and accounting at the same time."""

import threading
from collections.abc import Callable

from slurmtui.errors import SlurmUnavailable


class Meanwhile:
    """Starts a read in a thread of its own. Unlike an executor's, that thread cannot hold up an exit."""

    def __init__(self, read: Callable[[], object]) -> None:
        self._failure: SlurmUnavailable | None = None
        self._thread = threading.Thread(target=self._run, args=(read,), daemon=True)
        self._thread.start()

    def _run(self, read: Callable[[], object]) -> None:
        try:
            read()
        except SlurmUnavailable as error:
            self._failure = error

    def ends_within(self, seconds: float) -> bool:
        self._thread.join(seconds)
        return not self._thread.is_alive()

    def finish(self) -> None:
        """Wait for the read, and raise what it raised."""
        self._thread.join()
        if self._failure:
            raise self._failure
