"""What the two terminal drivers share: waiting for text."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable

from .waiting import TIMEOUT, until


class Screen(ABC):
    @abstractmethod
    def text(self) -> str:
        """The screen now, one line a row."""

    def wait_for(self, wanted: str | re.Pattern[str], timeout: float = TIMEOUT) -> str:
        """Wait until the screen shows the text or pattern, and return that screen."""
        __tracebackhide__ = True
        first = until(
            lambda: _shows(text := self.text(), wanted) and text, timeout, lambda: f"no {wanted!r} in\n{self.text()}"
        )
        # A frame can reach the terminal in pieces, and callers go on to read the rest of it.
        second = self.text()
        return second if _shows(second, wanted) else first

    def wait_for_demo(self) -> None:
        """Until its logs have been read, the demo's rows fold and change places."""
        __tracebackhide__ = True
        self.wait_for(re.compile(r"(3 in trouble|!3).*\b1 of 13\b", re.S))

    def wait_until(self, read: Callable[["Screen"], object], expected: object) -> None:
        """Wait until what `read` finds on the screen is as expected."""
        __tracebackhide__ = True
        until(lambda: read(self) == expected, TIMEOUT, lambda: f"{read(self)!r} is not {expected!r} in\n{self.text()}")

    def wait_gone(self, unwanted: str | re.Pattern[str], timeout: float = TIMEOUT) -> None:
        __tracebackhide__ = True
        until(lambda: not _shows(self.text(), unwanted), timeout, lambda: f"still {unwanted!r} in\n{self.text()}")


def _shows(text: str, wanted: str | re.Pattern[str]) -> bool:
    return wanted in text if isinstance(wanted, str) else wanted.search(text) is not None
