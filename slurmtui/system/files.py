"""The interface to a cluster's file systems. Every log, script and saved record is read and written through it."""

import os
import stat
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Protocol

from slurmtui.system.open_file import NotAFile as NotAFile
from slurmtui.system.open_file import OpenFile as OpenFile

if TYPE_CHECKING:
    from slurmtui.system.machine import Machine


class Files(Protocol):
    """Any call may block, and may raise NotAnswering. Otherwise they raise OSError, as the system's own do."""

    @property
    def machine(self) -> "Machine":
        """The login node from which they are seen."""

    def home(self, user: str = "") -> str: ...

    def present_folder(self) -> str: ...

    def status(self, path: str, follow_links: bool = True) -> os.stat_result | None:
        """None when there is nothing to be seen at the path."""

    def statuses(self, paths: Sequence[str], follow_links: bool = True) -> list[os.stat_result | None]:
        """A far host gives them all in one trip."""

    def link_target(self, path: str) -> str: ...

    def real_path(self, path: str) -> str: ...

    def entries(self, folder: str, most: int | None = None) -> list[tuple[str, bool]]:
        """Each name, and whether it is a folder and no link."""

    def open(self, path: str) -> AbstractContextManager[OpenFile]:
        """Open a regular file. Open it anew for each look: that is what makes NFS show its current size."""

    def reuse(self, path: str) -> None:
        """Let the next `open` give the file as it was last seen, if that spares a trip to a far host."""

    def fetch_ahead(self, paths: Sequence[str]) -> None:
        """These files, which no longer change, are about to be opened. A far host sends them all in one trip."""

    def fetch_folders_ahead(self, patterns: Sequence[str]) -> None:
        """Likewise for the folders that match these globs, which are about to be listed once and read."""

    def write(self, path: str, data: bytes, mode: int, replace: bool = True) -> bool:
        """Write whole or not at all, making private folders. Without `replace`, one of all who race for a name wins."""

    def make_folders(self, path: str) -> None:
        """For the user's own folders, which follow their umask."""

    def copy(self, path: str, to: str) -> None:
        """With its times. Half a copy never has the new name."""

    def rename(self, path: str, to: str) -> None: ...

    def touch(self, path: str) -> None: ...

    def remove(self, path: str) -> None:
        """A folder goes with all that is in it."""

    def remove_all(self, paths: Sequence[str]) -> None:
        """Those that can be removed. A far host does it in one trip."""


def is_file(files: Files, path: str) -> bool:
    status = files.status(path)
    return status is not None and stat.S_ISREG(status.st_mode)


def is_folder(files: Files, path: str) -> bool:
    status = files.status(path)
    return status is not None and stat.S_ISDIR(status.st_mode)


def exists(files: Files, path: str) -> bool:
    """A link counts, wherever it leads."""
    return files.status(path, follow_links=False) is not None


def way_to(path: str) -> list[str]:
    """The path and the folders above it, without the root."""
    way = []
    while path != os.path.dirname(path):
        way.append(path)
        path = os.path.dirname(path)
    return way


def read_start(files: Files, path: str, most: int) -> bytes:
    with files.open(path) as file:
        return file.read(0, min(most, file.status.st_size))
