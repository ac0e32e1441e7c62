"""Which folder holds a cluster's state."""

import os
import re
import shutil
from contextlib import suppress
from zlib import crc32

import platformdirs

from slurmtui.cluster import Cluster
from slurmtui.errors import CannotSave, SlurmUnavailable
from slurmtui.store.files import Folder
from slurmtui.store.store import Store

_NAME_LASTS = 86400


def state_root() -> Folder:
    return Folder(platformdirs.user_state_dir("slurmtui"))


def cluster_name(cluster: Cluster) -> str:
    """Ask the controller once a day, so that most starts need no call and an outage does not hide the state."""
    names = state_root() / ".names"
    setup = [os.uname().nodename, shutil.which("squeue"), *map(os.getenv, ("SLURM_CONF", "SLURM_CONF_SERVER"))]
    key = f"{crc32(ascii(setup).encode()):08x}.json"
    known = (names.read(key) or {}).get("name")
    if isinstance(known, str) and names.age(key) < _NAME_LASTS:
        return known
    try:
        name = cluster.site().name
    except SlurmUnavailable:
        if isinstance(known, str):
            return known
        raise
    with suppress(CannotSave):
        names.write(key, {"name": name})
    return name


def open_store(name: str) -> Store:
    return Store(state_root() / re.sub(r"^\.|[^\w.-]", "_", name))
