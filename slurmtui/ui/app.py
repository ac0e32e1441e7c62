"""The Textual app: it wires the terminal's events and the session's news to the dashboard."""

import gc
import os
import sys
from collections.abc import Sequence

from rich.style import Style
from textual import events
from textual.app import App, ComposeResult

from slurmtui.rows.arrange import View
from slurmtui.session.publisher import Subscriber
from slurmtui.settings.actions import key_label
from slurmtui.settings.theme import Theme, load_theme
from slurmtui.system.workers import make_way_for_the_screen, screen_is_up
from slurmtui.ui.canvas import WHEEL_ROWS, Canvas
from slurmtui.ui.cluster_view import ClusterView
from slurmtui.ui.dashboard import Dashboard
from slurmtui.ui.key_reader import WITH_ALT, EscapeBefore, KeyWithEscape
from slurmtui.ui.palette import AsciiGlyphs, Palette, terminal_is_utf8
from slurmtui.ui.viewer.rows import LogStyles
from slurmtui.ui.viewer.view import LogView

_CLOCK_TICK = _COLLECT_WITHIN = 30
_TURN = 0.0005  # A key passes through three threads, and each would wait 5 ms for one that reads the history.
_LONGEST_DRAWING, _TO_PAINT = 0.05, 0.004
_ASK_NOTHING = ("rerun", "shell", "live_use")  # Every other action on jobs starts with a question or a form.


def _start_collecting() -> None:
    """Only once the history is in. A pass over 50,000 records stops the keys for 30 ms, and finds nothing."""
    if not gc.isenabled():
        gc.freeze()
        gc.enable()


class SlurmtuiApp(App[None]):
    ENABLE_COMMAND_PALETTE = False
    AUTO_FOCUS = None

    def __init__(self, clusters: Sequence[ClusterView], view: View, theme_name: str, theme: Theme) -> None:
        no_colour = bool(os.environ.get("NO_COLOR"))
        super().__init__(ansi_color=no_colour or None)  # Or NO_COLOR gives shades of grey.
        if not terminal_is_utf8():
            self._filters.append(AsciiGlyphs())
        self.animation_level = "none"
        self._disable_tooltips = self._disable_notifications = True  # Or Textual mounts and styles a widget for each.
        # Sixteen colours turn the other themes' yellow red and their red magenta.
        few_colours = no_colour or self.console.color_system in (None, "standard")
        if few_colours and theme.background.startswith("#"):
            theme_name, theme = "terminal", load_theme("terminal")
        self.dashboard = Dashboard(self, clusters, view, Palette(theme))
        self.dashboard.theme_name = theme_name
        self._title_shown = ""
        self._picture_due = False
        self._shows_cursor = False
        self._pressed: Canvas | None = None  # Where the mouse's button last went down.

    def compose(self) -> ComposeResult:
        ui = self.dashboard
        # Of two widgets in one place, the later is on top.
        yield from (ui.header, *ui.panes.values(), ui.log.viewer, ui.footer, ui.overlay)

    def on_mount(self) -> None:
        ui = self.dashboard
        self.screen.styles.overflow_y = "hidden"
        screen_is_up.set()
        sys.setswitchinterval(_TURN)
        self.use_theme(ui.palette.theme)
        subscriber = Subscriber(
            on_picture=self._announce_picture,
            on_failures=lambda _: ui.later(self._ring),
            on_remark=lambda sentence: ui.later(lambda: ui.say(sentence, "warning")),
        )
        for cluster in ui.clusters.values():
            cluster.session.subscribe(subscriber)
        ui.size = self.size
        self._take_picture()
        self.app_resume_signal.subscribe(self, self._resumed)
        self.set_interval(_CLOCK_TICK, ui.draw)
        self.set_timer(_COLLECT_WITHIN, _start_collecting)

    def _resumed(self, _: object) -> None:
        """`fg` finds the screen empty and the cursor hidden."""
        self._shows_cursor = False
        self.refresh(layout=True)

    def post_display_hook(self) -> None:
        """Textual has put the terminal's cursor at the caret, but always hides it."""
        is_typing = self.dashboard.caret is not None
        if is_typing != self._shows_cursor and self._driver and self.is_running and not self.is_headless:
            self._shows_cursor = is_typing
            self._driver.write("\x1b[?25h" if is_typing else "\x1b[?25l")

    def use_theme(self, theme: Theme) -> None:
        ui = self.dashboard
        ui.palette = palette = Palette(theme)
        # Textual's own theme decides only what becomes of the colours in logs.
        if palette.is_terminals_own:
            self.theme = "ansi-dark"
        else:
            self.theme = "textual-dark" if theme.dark else "textual-light"
        viewer = ui.log.viewer
        viewer.styles.background, viewer.styles.color = (
            colour if colour.startswith("#") else f"ansi_{colour}" for colour in (theme.background, theme.text)
        )
        viewer.log_styles = LogStyles(
            Style(color=theme.failed, bold=True), Style(reverse=True), Style(color=theme.muted)
        )
        viewer.repaint()
        for canvas in self.query(Canvas):
            canvas.use_palette(palette)

    async def on_event(self, event: events.Event) -> None:
        # Keys go straight to the action table, in order, whatever has Textual's focus.
        if isinstance(event, EscapeBefore) and self.dashboard.edits_with_alt(event.following):
            self.dashboard.key(WITH_ALT[event.following])
        elif isinstance(event, KeyWithEscape) and self.dashboard.edits_with_alt(event.character):
            pass  # Done with its Esc.
        elif isinstance(event, events.Key):
            printable = event.character if event.is_printable and event.key != "space" else None
            key = printable or event.key
            if isinstance(event, KeyWithEscape) and self._acts_at_once(key):
                self.dashboard.say(f"{key_label(key)} came with Esc or Alt, so nothing was done. Press it again.")
            else:
                self.dashboard.key(key)
        elif isinstance(event, events.Paste):
            self.dashboard.paste(event.text)
        elif isinstance(event, events.MouseMove) and not self.mouse_captured:
            pass  # It would restyle, as would a change of the terminal's focus.
        elif not isinstance(event, events.AppBlur | events.AppFocus):
            if isinstance(event, events.MouseEvent) and not event.is_forwarded:
                self._use_mouse(event)
            await super().on_event(event)

    def _use_mouse(self, event: events.MouseEvent) -> None:
        """Textual would queue it for the widget, and a key that came with it would overtake it."""
        ui = self.dashboard
        for canvas in (ui.overlay, ui.footer, *ui.panes.values()):
            if canvas.area and canvas.area.contains_point(event.screen_offset):
                if isinstance(event, events.MouseDown):
                    self._pressed = canvas
                elif isinstance(event, events.MouseUp) and canvas is self._pressed:
                    canvas.click(*(event.screen_offset - canvas.area.offset))
                elif isinstance(event, events.MouseScrollUp | events.MouseScrollDown):
                    canvas.wheel(WHEEL_ROWS if isinstance(event, events.MouseScrollDown) else -WHEEL_ROWS)
                return

    def _acts_at_once(self, key: str) -> bool:
        ui = self.dashboard
        names = (*_ASK_NOTHING, "enter") if ui.pending_rerun else _ASK_NOTHING
        return any(key in ui.actions[name].keys for name in names)

    def on_resize(self, event: events.Resize) -> None:
        if event.size != self.dashboard.size:
            self.dashboard.size = event.size
            self.dashboard.draw()

    def on_log_view_status(self, message: LogView.Status) -> None:
        self.dashboard.log.status = message.text
        self.dashboard.log.draw()

    def on_log_view_selected(self, message: LogView.Selected) -> None:
        from slurmtui.ui.clipboard import to_clipboard

        to_clipboard(self.dashboard, message.text)

    def _announce_picture(self) -> None:
        if not self._picture_due:
            self._picture_due = True
            self.dashboard.later(self._take_picture)

    def _take_picture(self) -> None:
        self._picture_due = False
        make_way_for_the_screen(_LONGEST_DRAWING)
        self.dashboard.take_picture()
        make_way_for_the_screen(_TO_PAINT)
        if all(cluster.picture.snapshot.history for cluster in self.dashboard.clusters.values()):
            _start_collecting()
        flagged = self.dashboard.totals.flagged
        title = f"({flagged:,}) slurmtui" if flagged else "slurmtui"
        if title != self._title_shown and self._driver and not self.is_headless:
            self._title_shown = title
            self._driver.write(f"\x1b]2;{title}\x07")

    def _ring(self) -> None:
        if self.dashboard.session.settings.bell:
            self.bell()

    def _fatal_error(self) -> None:
        """Textual's own report prints local variables, and so environments with their secrets."""
        self._close_messages_no_wait()
