"""Making file calls that may never return, in a bounded number of threads."""

import os
import threading
import time
from collections.abc import Callable, Iterator

# A call on a hung mount cannot be interrupted. Limits by file and by folder leave threads for the logs that work.
MOST_FOR_A_FILE = 2
MOST_FOR_A_FOLDER = 16
MOST = 128
TICK = 0.2

_busy: list[str] = []
_lock = threading.Lock()


def patiently(path: str, work: Callable[[], None]) -> Iterator[float]:
    """Do work on path in a daemon thread, yielding the seconds waited now and then. Stop iterating to give up."""

    def run() -> None:
        try:
            work()
        finally:
            with _lock:
                _busy.remove(path)

    began = time.monotonic()
    while not _admit(path):
        time.sleep(TICK)
        yield time.monotonic() - began
    thread = threading.Thread(target=run, name="log call", daemon=True)
    thread.start()
    thread.join(TICK)
    while thread.is_alive():
        yield time.monotonic() - began
        thread.join(TICK)


def _admit(path: str) -> bool:
    with _lock:
        neighbours = sum(os.path.dirname(other) == os.path.dirname(path) for other in _busy)
        if _busy.count(path) >= MOST_FOR_A_FILE or neighbours >= MOST_FOR_A_FOLDER or len(_busy) >= MOST:
            return False
        _busy.append(path)
        return True
