"""Themes: a colour for each role, from the shipped files or the user's own."""

import os
from typing import NamedTuple

from slurmtui.settings.places import SHIPPED_THEMES, theme_files
from slurmtui.store.location import state_root
from slurmtui.system.errors import BadInput


class Theme(NamedTuple):
    """Colours are `#rrggbb`, or `default` or the name of one of the terminal's own. The defaults are `dark`."""

    dark: bool = True
    background: str = "#14171c"
    text: str = "#d8dee9"
    muted: str = "#939dae"
    border: str = "#454d5c"
    accent: str = "#7ab4ff"
    cursor: str = "#2a3342"  # The background of the selected row. With `default` the row is reversed.
    failed: str = "#ff8080"
    warning: str = "#f0c060"
    running: str = "#6fd68f"
    pending: str = "#b9a3f0"
    done: str = "#86a596"


def chosen_theme(setting: str) -> str:
    """The theme last chosen on screen, unless the settings file has named another since."""
    choice = state_root().read("theme.json") or {}
    if choice.get("setting") == setting and choice.get("name") in list(theme_files()):
        return str(choice["name"])
    return setting or "dark"


def save_choice(name: str, setting: str) -> None:
    state_root().write("theme.json", {"name": name, "setting": setting})


def load_theme(name: str) -> Theme:
    files = theme_files()
    if name not in files:
        raise BadInput(f"there is no theme {name!r}; choose from {', '.join(files)}")
    if not files[name]:
        return Theme()
    if os.path.dirname(files[name]) == SHIPPED_THEMES:
        return _shipped(name)
    from slurmtui.settings.schema import read_theme

    own = read_theme(files[name])
    return (Theme() if own.get("dark", True) else _shipped("light"))._replace(**own)


def _shipped(name: str) -> Theme:
    """The tests validate these, which spares each start pydantic."""
    import tomllib

    with open(f"{SHIPPED_THEMES}/{name}.toml", "rb") as file:
        return Theme(**tomllib.load(file))
