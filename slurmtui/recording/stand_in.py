"""The `sbatch` that `slurmtui launch` puts on a launcher's PATH, and the removal of its traces from a job."""

import json
import os
import re
import sys
from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from slurmtui.store.files import Folder

FOLDER = "stand-in"
PACKAGES = os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))  # Where slurmtui lies.
_ORDERS, _KEEP = "orders.json", "keep"
_IS_STAND_IN = re.compile(rf"/.*/launches/[0-9]+/{FOLDER}")
_LONGEST_FIRST_LINE = 127
# Isolated, since the launcher's PYTHONPATH and PYTHONHOME are meant for its jobs.
_SCRIPT = """#!{python} -IS
import sys
sys.path[:] = {path!a}
sys.argv[1:1] = ["sbatch"]
from slurmtui.cli.main import main
main()
"""


class Orders(NamedTuple):
    """What a launch tells the calls of sbatch beneath it. A launcher may change any variable, so this is a file."""

    launch: int
    pin: str | None
    path: str
    state_home: str


def install(folder: "Folder", orders: Orders) -> bool:
    """Return whether the stand-in can run from this folder."""
    script = os.fsencode(_SCRIPT.format(python=sys.executable, path=[*filter(os.path.isabs, sys.path), PACKAGES]))
    folder.write(_ORDERS, {"orders": orders._asdict()})
    folder.write_bytes("sbatch", script, 0o700)
    startable = script.index(b"\n") <= _LONGEST_FIRST_LINE and not re.search(r"\s", sys.executable)
    return startable and os.pathsep not in folder.path and os.access(folder.file("sbatch"), os.X_OK)


def keep_if_named(folders: list[str], script: bytes) -> None:
    """A script may name the stand-in by its full path, to submit a chain's next link after the launch has ended."""
    for folder in folders:
        if os.fsencode(f"{folder}/sbatch") in script:
            with suppress(OSError):
                os.close(os.open(os.path.join(folder, _KEEP), os.O_CREAT, 0o600))


def remove(folder: "Folder") -> None:
    if _KEEP not in folder.names():
        folder.remove("sbatch")
        folder.remove(_ORDERS)
        with suppress(OSError):
            os.rmdir(folder.path)


def folders_in_use(environment: Mapping[str, str]) -> list[str]:
    """The stand-ins of the launches that this process is beneath, the nearest first."""
    places = [os.path.dirname(sys.argv[0]), *environment.get("PATH", "").split(os.pathsep)]
    return list(dict.fromkeys(filter(_IS_STAND_IN.fullmatch, places)))


def read_orders(folders: list[str]) -> Orders | None:
    """The nearest launch's orders, with the pin of an outer launch if it has none."""
    found = []
    for folder in folders:
        with suppress(OSError, ValueError, KeyError, TypeError), open(os.path.join(folder, _ORDERS), "rb") as file:
            found.append(Orders(**json.load(file)["orders"]))
    return found[0]._replace(pin=next((each.pin for each in found if each.pin), None)) if found else None


def without_traces(text: str, folders: list[str], sbatch: str) -> str:
    for folder in folders:
        text = (
            text.replace(f"{folder}/sbatch", sbatch).replace(folder + os.pathsep, "").replace(os.pathsep + folder, "")
        )
    return text
