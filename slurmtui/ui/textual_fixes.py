"""Changes to Textual's private parts. tests/test_terminal.py and test_keys.py show when one stops working."""

import codecs
from functools import partial

from rich.color import ColorSystem
from rich.console import COLOR_SYSTEMS, Console
from textual import screen
from textual._compositor import ChopsUpdate, LayoutUpdate
from textual.drivers import linux_driver
from textual.strip import Strip

from slurmtui.ui.key_reader import KeyReader
from slurmtui.ui.painter import Painter

_FRAME = 0.002  # After painting, Textual sleeps for up to two frames, and at its 60 a second a key would wait 33 ms.
_painter = Painter()


def apply() -> None:
    # One key byte that is not UTF-8, such as a Latin-1 é, would crash the input thread.
    lenient = partial(codecs.getincrementaldecoder("utf-8"), errors="replace")
    setattr(linux_driver, "getincrementaldecoder", lambda _: lenient)  # noqa: B010
    setattr(ChopsUpdate, "render_segments", _paint_changes)  # noqa: B010
    setattr(LayoutUpdate, "render_segments", _paint_all)  # noqa: B010
    setattr(linux_driver.LinuxDriver, "_sigcont_application", _continued)  # noqa: B010
    setattr(linux_driver, "XTermParser", KeyReader)  # noqa: B010
    setattr(screen, "UPDATE_PERIOD", _FRAME)  # noqa: B010


def _continued(driver: linux_driver.LinuxDriver, *_: object) -> None:
    """After `kill -STOP` Textual would start a second reader of keys, and take raw mode for the one to restore."""
    if driver._auto_restart:
        if not driver._must_signal_resume:
            driver.suspend_application_mode()
            driver._must_signal_resume = True
        driver.resume_application_mode()


def _paint_all(update: LayoutUpdate, console: Console) -> str:
    """After a resize or another program, nothing is known of what the terminal shows."""
    _painter.forget()
    rows = enumerate(update.strips, update.region.y)
    return _painter.paint(((update.region.x, y, Strip.join(row)) for y, row in rows), _colours(console))


def _paint_changes(update: ChopsUpdate, console: Console) -> str:
    strips = []
    for y, left, right in update.spans:
        for end, (x, strip) in zip(update.chop_ends[y], update.chops[y].items(), strict=False):
            if strip is not None and x < right and end > left:
                strips.append((x, y, strip))
    return _painter.paint(strips, _colours(console))


def _colours(console: Console) -> ColorSystem:
    return COLOR_SYSTEMS[console.color_system or "standard"]
