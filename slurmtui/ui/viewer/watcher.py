"""The thread that decides when to look at a log, and notices when the file system does not answer."""

import threading
from collections import deque
from collections.abc import Callable

from slurmtui.logs.files import Unreadable, open_log
from slurmtui.logs.stalls import patiently
from slurmtui.ui.viewer.rows import Layout
from slurmtui.ui.viewer.window import Frame, Window

# Seconds between looks. Polling, because NFS has no inotify.
GROWING = 0.125
LIVE = 1.0
RESTING = 10.0
ENDED = 30.0
NOT_ANSWERING_AFTER = 2.0

Command = Callable[[Window], None]


class Watcher:
    """Watches one file, and publishes a frame whenever it differs from the last. No method waits."""

    def __init__(self, path: str, mark: int | None, publish: Callable[["Watcher", Frame], None]) -> None:
        self.path = path
        self.mark = mark
        self._publish = publish
        self._window = Window(mark)
        self._commands: deque[Command] = deque()
        self._wake = threading.Event()
        self._thread = threading.Thread(target=self._run, name="log watcher", daemon=True)
        self._closed = False
        self._trouble: Unreadable | None = None
        self._frame: Frame | None = None

    def configure(self, layout: Layout, live: bool, resting: bool) -> None:
        """Look now, with these settings. The first call starts the watch."""
        self._layout, self._live, self._resting = layout, live, resting
        self._wake.set()
        if self._thread.ident is None:
            self._thread.start()

    def send(self, command: Command) -> None:
        self._commands.append(command)
        self._wake.set()

    def close(self) -> None:
        self._closed = True
        self._wake.set()

    def _run(self) -> None:
        pause = LIVE
        while True:
            self._wake.clear()
            if self._closed:
                return
            for waited in patiently(self.path, self._look):
                if self._closed:
                    return
                if waited >= NOT_ANSWERING_AFTER:
                    self._report("not answering", "The file system is not answering.")
                elif self._frame is None:
                    self._offer(Frame(status="reading…"))
            if self._trouble:
                reason = str(self._trouble)
                self._report(reason, f"Cannot show this log: {reason}.")
            else:
                self._offer(self._window.frame)
            pause = GROWING if self._window.grew and not self._trouble else min(LIVE, pause * 2)
            self._wake.wait(self._interval(pause))

    def _interval(self, pause: float) -> float:
        if not self._trouble and self._window.searching:
            return 0
        if not self._trouble and self._window.uncounted:
            return 2 * GROWING
        if not self._live:
            return ENDED
        return RESTING if self._resting else pause

    def _look(self) -> None:
        commands = [self._commands.popleft() for _ in range(len(self._commands))]
        try:
            with open_log(self.path) as log:
                self._window.look(log, self._layout, commands)
            self._trouble = None
        except Unreadable as error:
            self._trouble = error

    def _report(self, status: str, sentence: str) -> None:
        """Say what is wrong, keeping the last good rows if there are any."""
        self._offer((self._frame or Frame())._replace(status=status, note=[sentence, self.path]))

    def _offer(self, frame: Frame) -> None:
        if frame != self._frame:
            self._frame = frame
            self._publish(self, frame)
