"""The settings, their defaults, and where their files lie."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import platformdirs

COLUMNS = (
    *("job", "name", "state", "progress", "time", "limit", "partition", "account", "qos", "nodes", "cpus", "gpus"),
    *("memory", "restarts", "submitted", "ended", "why", "log"),
)


class Settings(NamedTuple):
    poll: float = 0  # The least time between timed calls. At 0 slurmtui sets its own pace.
    history: float = 86400
    columns: Sequence[str] = ()  # With none, as many as fit.
    keys: Mapping[str, Sequence[str]] = {}
    theme: str = ""
    log_globs: Sequence[str] = ()
    rules: Sequence[Mapping[str, Any]] = ()
    bell: bool = True
    on_end: Sequence[str] = ()
    shell: str = "srun"
    ask_over_tasks: int = 100
    ask_over_nodes: int = 16


def config_folders() -> list[str]:
    """The site's folders, then the user's, which wins."""
    site = platformdirs.site_config_dir("slurmtui", multipath=True).split(os.pathsep)
    return [*reversed(site), platformdirs.user_config_dir("slurmtui")]


def settings_files() -> list[str]:
    return [os.path.join(folder, "settings.toml") for folder in config_folders()]


def load_settings() -> Settings:
    settings = Settings()
    *site_files, own_file = settings_files()
    for path in filter(os.path.exists, [*site_files, own_file]):
        from slurmtui.actions import rebound
        from slurmtui.settings.schema import read_settings

        values = read_settings(path)
        # Files add to these, and a site's least poll interval binds its users.
        values["poll"] = max(values.get("poll", 0), settings.poll)
        values["keys"] = rebound(settings.keys, values.get("keys", {}))
        for name in ("log_globs", "rules"):
            values[name] = (*values.get(name, ()), *getattr(settings, name))
        settings = settings._replace(**values)
    return settings
