"""Choosing a theme, with each shown as the cursor rests on it."""

from typing import TYPE_CHECKING, cast

from slurmtui.settings.places import theme_files
from slurmtui.settings.theme import Theme, load_theme, save_choice
from slurmtui.system.errors import BadInput
from slurmtui.ui.dashboard import Dashboard
from slurmtui.ui.dialogs.dialog import Chooser
from slurmtui.ui.handlers.busy import Busy

if TYPE_CHECKING:
    from slurmtui.ui.app import SlurmtuiApp


def theme(ui: Dashboard) -> None:
    app, before = cast("SlurmtuiApp", ui.app), ui.palette.theme

    def read() -> dict[str, Theme | BadInput]:
        found: dict[str, Theme | BadInput] = {}
        for name in theme_files():
            try:
                found[name] = load_theme(name)
            except BadInput as error:
                found[name] = error
        return found

    def offer(themes: dict[str, Theme | BadInput]) -> None:
        def preview(name: str | None) -> bool:
            chosen = before if name is None else themes[name]
            if isinstance(chosen, BadInput):
                ui.say_error(chosen)
            app.use_theme(before if isinstance(chosen, BadInput) else chosen)
            return isinstance(chosen, Theme)

        def choose(name: str) -> None:
            if preview(name):
                ui.theme_name = name
                if not ui.session.demo:
                    ui.background(lambda: save_choice(name, ui.session.settings.theme))

        if curtain.is_open:
            items = {name: (name, "") for name in themes}
            curtain.give_way(Chooser("Theme", items, choose, preview, ui.theme_name))

    curtain = Busy(ui, "Theme", "Reading the themes…")
    curtain.open()
    ui.background(read, offer)
