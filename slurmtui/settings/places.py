"""Where the settings and the themes lie."""

import os
from glob import glob

import platformdirs

_PACKAGE = os.path.dirname(os.path.dirname(__file__))
# A wheel carries the themes inside the package; a checkout has them beside it.
SHIPPED_THEMES = next(filter(os.path.isdir, (f"{_PACKAGE}/themes", f"{os.path.dirname(_PACKAGE)}/themes")))


def config_folders() -> list[str]:
    """The site's folders, then the user's, which wins."""
    site = platformdirs.site_config_dir("slurmtui", multipath=True).split(os.pathsep)
    return [*reversed(site), platformdirs.user_config_dir("slurmtui")]


def settings_files() -> list[str]:
    return [os.path.join(folder, "settings.toml") for folder in config_folders()]


def theme_files() -> dict[str, str]:
    """By name. The default needs no file."""
    folders = [SHIPPED_THEMES, *(os.path.join(folder, "themes") for folder in config_folders())]
    return {"dark": ""} | {
        name.removesuffix(".toml"): os.path.join(folder, name)
        for folder in folders
        for name in sorted(glob("*.toml", root_dir=folder))
    }
