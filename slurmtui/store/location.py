"""Which folder holds a cluster's state."""

import os
import re
from contextlib import suppress
from typing import TYPE_CHECKING

from slurmtui.store.files import Folder
from slurmtui.system.errors import CannotSave, SlurmUnavailable
from slurmtui.system.files import Files
from slurmtui.system.local_files import LOCAL

if TYPE_CHECKING:
    from slurmtui.model.cluster import Cluster
    from slurmtui.store.store import Store

_NAME_LASTS = 86400
_PRIME = 2**64 - 59


def state_root(files: Files = LOCAL) -> Folder:
    """One rule for this machine and far hosts, since slurmtui there must find the same folder."""
    chosen = files.machine.environment().get("XDG_STATE_HOME", "").strip()
    return Folder(os.path.join(chosen if os.path.isabs(chosen) else f"{files.home()}/.local/state", "slurmtui"), files)


def cluster_name(cluster: "Cluster", files: Files = LOCAL) -> str:
    """Ask the controller once a day, so that most starts need no call and an outage does not hide the state."""
    names, key = _where_the_name_is(files)
    # The first screen waits for the name, and then for the dismissals that are kept under it.
    root = re.sub(r"[*?[]", r"[\g<0>]", state_root(files).path)
    files.fetch_folders_ahead([f"{root}/.names", f"{root}/*/actions", root, f"{root}/*"])
    is_saved = key in names.names() if files.machine.host else True  # A far host has just sent the listing.
    age, known = (names.age(key), (names.read(key) or {}).get("name")) if is_saved else (0, None)
    if isinstance(known, str) and age < _NAME_LASTS:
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


def name_without_asking() -> str | None:
    """The name that the controller last gave, or else the one in the configuration that SLURM_CONF names."""
    names, key = _where_the_name_is(LOCAL)
    known = (names.read(key) or {}).get("name")
    if isinstance(known, str):
        return known
    with suppress(OSError), open(os.environ.get("SLURM_CONF", ""), errors="replace") as file:
        if found := re.findall(r"(?im)^\s*ClusterName\s*=\s*\"?([\w.-]+)", file.read(1 << 22)):
            return str(found[-1]).lower()
    return None


def _where_the_name_is(files: Files) -> tuple[Folder, str]:
    machine = files.machine
    configuration = map(machine.environment().get, ("SLURM_CONF", "SLURM_CONF_SERVER"))
    setup = [machine.node_name, machine.find_program("squeue"), *configuration]
    checksum = int.from_bytes(ascii(setup).encode()) % _PRIME  # Loading zlib for one costs 24 lookups under conda.
    return state_root(files) / ".names", f"{checksum:016x}.json"


def cluster_folder(name: str, files: Files = LOCAL) -> Folder:
    return state_root(files) / re.sub(r"^\.|[^\w.-]", "_", name)


def open_store(name: str, files: Files = LOCAL) -> "Store":
    from slurmtui.store.store import Store  # A plain `sbatch` does without it.

    return Store(cluster_folder(name, files))
