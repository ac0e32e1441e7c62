"""The widget that shows one log. It paints the frames of a watcher, and never touches a file itself."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import zip_longest
from typing import TYPE_CHECKING

from rich.segment import Segment
from textual import events
from textual.geometry import Region
from textual.message import Message
from textual.reactive import var
from textual.strip import Strip
from textual.widget import Widget

from slurmtui.system.files import Files
from slurmtui.system.local_files import LOCAL
from slurmtui.system.text import clean
from slurmtui.ui.canvas import WHEEL_ROWS, ready_to_paint
from slurmtui.ui.viewer.rows import FOLLOWING, Frame, Layout, LogStyles

if TYPE_CHECKING:  # The first screen has no log yet, so these are loaded when they are used.
    from slurmtui.logs.search import Pattern
    from slurmtui.ui.viewer.dragging import Drag
    from slurmtui.ui.viewer.watcher import Watcher, WindowChange

_BLANK = Strip([], 0)


class LogView(Widget, can_focus=True):
    """A log of any size. It has no keys of its own: the app calls its methods."""

    ALLOW_SELECT = False

    live = var(False, init=False)  # whether the job may still write
    log_styles = var(LogStyles(), init=False)

    _watcher: "Watcher | None" = None
    _log_layout: Layout | None = None  # None until mounted
    _frame = Frame()
    _strips: Sequence[Strip] = ()
    _painted: Sequence[Strip] = ()  # The same in the theme's colours, once they have been asked for.
    _pattern: "Pattern | None" = None
    _wrap = True
    _resting = _unhurried = False
    _status = ""
    _drag: "Drag | None" = None

    class Selected(Message):
        def __init__(self, text: str) -> None:
            super().__init__()
            self.text = text

    class Status(Message):
        """The few words that say where the view is, or what is wrong, have changed."""

        def __init__(self, text: str) -> None:
            super().__init__()
            self.text = text

    def __init__(self, files: Files = LOCAL) -> None:
        super().__init__()
        self._files = files

    @property
    def path(self) -> str | None:
        return self._watcher.path if self._watcher else None

    @property
    def top_line_number(self) -> int | None:
        return self._frame.top_line_number

    def use_files(self, files: Files) -> None:
        """Another cluster may have another file under the same path."""
        self.show_message([])
        self._files = files

    def show(self, path: str, mark: int | None = None, context: int | None = None) -> None:
        """Follow a file's end, or open it at the line that holds the byte offset mark, with context in view."""
        from slurmtui.ui.viewer.watcher import Watcher

        if self._watcher and (self._watcher.path, self._watcher.mark) == (path, mark):
            return
        self._close_watcher()
        # The old rows stay until the new ones come, which saves a flash and half the bytes.
        self._frame = self._frame._replace(top_line_number=None)
        self._watcher = Watcher(self._files, path, mark, self._publish, context)
        self._configure()

    def show_message(self, lines: list[str]) -> None:
        """Show an explanation in place of a file."""
        self._close_watcher()
        self._paint(Frame(note=lines))

    def move(self, lines: int) -> None:
        self._send(lambda window: window.move(lines))

    def home(self) -> None:
        self._send(lambda window: window.home())

    def end(self) -> None:
        self._send(lambda window: window.end())

    def pan(self, columns: int) -> None:
        self._send(lambda window: window.pan(columns))

    def toggle_wrap(self) -> None:
        self._wrap = not self._wrap
        self._configure()

    def search(self, text: str) -> None:
        """Go to the first match from the top of the view. Raises BadInput for text that is far too long."""
        from slurmtui.logs.search import Pattern

        self._pattern = Pattern(text) if text else None
        self._send(lambda window: window.clear_search())
        self._configure()
        self.search_next()

    def search_next(self, backwards: bool = False) -> None:
        if pattern := self._pattern:
            self._send(lambda window: window.search(pattern, backwards))

    def clear_search(self) -> None:
        self.search("")

    def rest(self, resting: bool) -> None:
        """Look less often while the user is away."""
        if resting != self._resting:
            self._resting = resting
            self._configure()

    def slow_down(self, unhurried: bool) -> None:
        """A log that scrolls every second would cost a slow link more than all the rows do."""
        if unhurried != self._unhurried:
            self._unhurried = unhurried
            self._configure()

    def watch_live(self) -> None:
        self._configure()

    def watch_log_styles(self) -> None:
        self._configure()

    def on_mount(self) -> None:
        self._log_layout = Layout(self.app.console, 80, 1, self._wrap, self._pattern, self.log_styles)
        self._configure()

    def on_resize(self) -> None:
        self._configure()

    def on_unmount(self) -> None:
        self._close_watcher()

    def on_mouse_scroll_up(self, event: events.MouseScrollUp) -> None:
        event.stop()
        self.move(-WHEEL_ROWS)

    def on_mouse_scroll_down(self, event: events.MouseScrollDown) -> None:
        event.stop()
        self.move(WHEEL_ROWS)

    def on_mouse_down(self, event: events.MouseDown) -> None:
        from slurmtui.ui.viewer.dragging import Drag

        self._drag = Drag(event.offset, event.offset)
        self.capture_mouse()

    def on_mouse_move(self, event: events.MouseMove) -> None:
        if self._drag:
            self._drag = self._drag._replace(end=event.offset)
            self.repaint()

    def on_mouse_up(self, event: events.MouseUp) -> None:
        drag, self._drag = self._drag, None
        self.release_mouse()
        if drag and (text := drag._replace(end=event.offset).text(self._strips, self.size.width, self._frame.wrapped)):
            self.post_message(self.Selected(text))
        self.repaint()

    def render_lines(self, crop: Region) -> list[Strip]:
        """Textual asks for them whenever anything on the screen changes."""
        width, height = self.size
        painted_width = self._painted[0].cell_length if self._painted else width
        if (painted_width, len(self._painted)) != (width, height):
            style = self.rich_style
            lines = (Segment.apply_style(self.render_line(y), style) for y in range(height))
            self._painted = [ready_to_paint(self, line, width, style) for line in lines]
        return [strip.crop(crop.x, crop.right) for strip in self._painted[crop.y : crop.bottom]]

    def repaint(self) -> None:
        self._painted = ()
        self.refresh()

    def render_line(self, y: int) -> Strip:
        strip = self._strips[y] if y < len(self._strips) else _BLANK
        return self._drag.painted(strip, y) if self._drag else strip

    def _send(self, command: "WindowChange") -> None:
        if self._watcher:
            self._watcher.send(command)

    def _close_watcher(self) -> None:
        if self._watcher:
            self._watcher.close()
        self._watcher = None

    def _configure(self) -> None:
        if self._log_layout is None:
            return
        layout = self._log_layout._replace(wrap=self._wrap, pattern=self._pattern, styles=self.log_styles)
        if self.size:  # a hidden pane has none, and keeps its place
            layout = layout._replace(width=max(2, self.size.width - 1), height=self.size.height)
        self._log_layout = layout
        if self._watcher:
            self._watcher.configure(layout, self.live, self._resting, self._unhurried)
        self._paint(self._frame)

    def _publish(self, watcher: "Watcher", frame: Frame) -> None:
        """Called on the watcher's thread."""
        with suppress(RuntimeError):  # the app has just quit
            self.call_later(lambda: self._paint(frame) if watcher is self._watcher else None)

    def _paint(self, frame: Frame) -> None:
        self._frame = frame
        if self._log_layout is None:
            return
        strips = frame.rows or self._log_layout.note([clean(line) for line in frame.note])
        pairs = enumerate(zip_longest(self._strips, strips, fillvalue=_BLANK))
        changed = [Region(0, y, self.size.width, 1) for y, (old, new) in pairs if old != new]
        self._strips = strips
        if changed:
            self._painted = ()  # Also while it is hidden, and has no line to refresh.
        if in_view := [region for region in changed if region.y < self.size.height]:
            self.refresh(*in_view)
        status = "end" if frame.status == FOLLOWING and not self.live else frame.status
        if status != self._status:
            self._status = status
            self.post_message(self.Status(status))
