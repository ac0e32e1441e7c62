"""Deciding when to look at a log, and noticing when the file system does not answer."""

from collections import deque
from collections.abc import Callable
from functools import partial

from slurmtui.logs.files import Unreadable, open_log
from slurmtui.system.errors import NotAnswering
from slurmtui.system.files import Files
from slurmtui.system.workers import Routine, workers
from slurmtui.ui.viewer.rows import Frame, Layout
from slurmtui.ui.viewer.window import Window

# Seconds between looks. Polling, because NFS has no inotify.
GROWING = 0.125
LIVE = 1.0
UNHURRIED = 5.0
RESTING = 10.0
ENDED = 30.0
NOT_ANSWERING_AFTER = 2.0
_READING_AFTER = 0.2

WindowChange = Callable[[Window], None]


class Watcher:
    """Watches one file, and publishes a frame whenever it differs from the last. No method waits."""

    def __init__(
        self,
        files: Files,
        path: str,
        mark: int | None,
        publish: Callable[["Watcher", Frame], None],
        context: int | None = None,
    ) -> None:
        self.path = path
        self.mark = mark
        self._publish = publish
        self._window = Window(mark, context)
        self._commands: deque[WindowChange] = deque()
        self._files = files
        self._looking = Routine(self._step)
        self._pause = LIVE
        self._trouble: Unreadable | None = None
        self._frame: Frame | None = None

    def configure(self, layout: Layout, live: bool, resting: bool, unhurried: bool = False) -> None:
        """Look now, with these settings. The first call starts the watch."""
        self._layout, self._live, self._resting, self._unhurried = layout, live, resting, unhurried
        self._looking.wake()

    def send(self, command: WindowChange) -> None:
        self._commands.append(command)
        self._looking.wake()

    def close(self) -> None:
        self._looking.stop()

    def _step(self) -> float:
        stalled = partial(self._report, "not answering", "The file system is not answering.")
        warnings = [workers.submit(stalled, NOT_ANSWERING_AFTER, urgent=True)]
        if self._frame is None:
            warnings.append(workers.submit(self._say_reading, _READING_AFTER, urgent=True))
        self._look()
        for warning in warnings:
            workers.cancel(warning)
        if self._trouble:
            self._report(str(self._trouble), f"Cannot show this log: {self._trouble}.")
        else:
            self._offer(self._window.frame)
        self._pause = GROWING if self._window.grew and not self._trouble else min(LIVE, self._pause * 2)
        return self._interval(self._pause)

    def _say_reading(self) -> None:
        if self._frame is None:
            self._offer(Frame(status="reading…"))

    def _interval(self, pause: float) -> float:
        if not self._trouble and self._window.searching:
            return 0
        if not self._trouble and self._window.uncounted:
            return 2 * GROWING
        if not self._live:
            return ENDED
        if self._resting:
            return RESTING
        return UNHURRIED if self._unhurried else pause

    def _look(self) -> None:
        commands = [self._commands.popleft() for _ in range(len(self._commands))]
        if commands:  # A key does not wait for a far host. The next look catches up.
            self._files.reuse(self.path)
        try:
            with open_log(self.path, self._files) as log:
                self._window.look(log, self._layout, commands)
            self._trouble = None
        except Unreadable as error:
            self._trouble = error
        except NotAnswering:
            self._trouble = Unreadable("not answering")

    def _report(self, status: str, sentence: str) -> None:
        """Say what is wrong, keeping the last good rows if there are any."""
        self._offer((self._frame or Frame())._replace(status=status, note=[sentence, self.path]))

    def _offer(self, frame: Frame) -> None:
        if frame != self._frame:
            self._frame = frame
            self._publish(self, frame)
