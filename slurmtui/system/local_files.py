"""The file systems of this machine. Also sent to far hosts, so it keeps to Python 3.6."""

import os
import threading
import time
from contextlib import contextmanager, suppress
from functools import lru_cache
from itertools import islice
from typing import TYPE_CHECKING

from slurmtui.system.errors import NotAnswering
from slurmtui.system.local_machine import LocalMachine
from slurmtui.system.open_file import OpenFile, require_file

if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence

STUCK_AFTER = 2.0
# A call on a hung mount cannot be interrupted. No more are made where so many are stuck, which spares the threads.
_MOST_STUCK_IN_A_FOLDER = 2
_MOST_STUCK_IN_A_MOUNT = 6
# A held arrow key asks for a new log 30 times a second, and would use up the threads before any counted as stuck.
_SLOW_AFTER = 0.02
MOST_SLOW = 10


class LocalFiles:
    def __init__(self) -> None:
        self.machine = LocalMachine()
        self._calls: dict[int, tuple[str, float]] = {}  # Each thread's path, and when it asked.

    def home(self, user: str = "") -> str:
        return os.path.expanduser(f"~{user}")

    def present_folder(self) -> str:
        return os.getcwd()

    def status(self, path: str, follow_links: bool = True) -> "os.stat_result | None":
        try:
            with self._calling(path):
                return os.stat(path, follow_symlinks=follow_links)
        except (OSError, ValueError):
            return None

    def statuses(self, paths: "Sequence[str]", follow_links: bool = True) -> "list[os.stat_result | None]":
        return [self.status(path, follow_links) for path in paths]

    def link_target(self, path: str) -> str:
        with self._calling(path):
            return os.readlink(path)

    def real_path(self, path: str) -> str:
        with self._calling(path):
            return os.path.realpath(path)

    def entries(self, folder: str, most: "int | None" = None) -> "list[tuple[str, bool]]":
        with self._calling(f"{folder}/"), os.scandir(folder) as listing:
            return [(entry.name, entry.is_dir(follow_symlinks=False)) for entry in islice(listing, most)]

    @contextmanager
    def open(self, path: str) -> "Iterator[OpenFile]":
        def read(offset: int, length: int) -> bytes:
            # Not mmap: touching a mapping after the file is truncated kills the process.
            with self._calling(path):
                return os.pread(descriptor, length, offset)

        with self._calling(path):
            require_file(os.stat(path))
            descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY)
        try:
            yield OpenFile(require_file(os.fstat(descriptor)), read)
        finally:
            os.close(descriptor)

    def reuse(self, path: str) -> None:
        """Nothing is kept here."""

    def fetch_ahead(self, paths: "Sequence[str]") -> None:
        """Nothing is far here."""

    def fetch_folders_ahead(self, patterns: "Sequence[str]") -> None:
        """Nothing is far here."""

    def write(self, path: str, data: bytes, mode: int, replace: bool = True) -> bool:
        folder = os.path.dirname(path)
        draft = os.path.join(folder, f".new-{int(time.time() * 1e9):x}-{os.urandom(4).hex()}")
        with self._calling(path):
            try:
                _make_private_folders(folder)
                with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
                    os.fchmod(file.fileno(), mode)
                    file.write(data)
                    file.flush()
                    os.fsync(file.fileno())
                if replace:
                    os.replace(draft, path)
                    return True
                # NFS can report a link as failed after making it, so the count of links decides.
                with suppress(FileExistsError):
                    os.link(draft, path)
                return os.stat(draft).st_nlink == 2
            finally:
                with suppress(OSError):
                    os.unlink(draft)

    def make_folders(self, path: str) -> None:
        with self._calling(path):
            os.makedirs(path, exist_ok=True)

    def copy(self, path: str, to: str) -> None:
        import shutil  # It loads three compressors.

        with self._calling(to):
            shutil.copy2(path, f"{to}.part")
            os.rename(f"{to}.part", to)

    def rename(self, path: str, to: str) -> None:
        with self._calling(path):
            os.rename(path, to)

    def touch(self, path: str) -> None:
        with self._calling(path):
            os.utime(path)

    def remove(self, path: str) -> None:
        with self._calling(path):
            try:
                os.unlink(path)
            except IsADirectoryError:
                import shutil

                shutil.rmtree(path)

    def remove_all(self, paths: "Sequence[str]") -> None:
        for path in paths:
            with suppress(OSError):
                self.remove(path)

    @contextmanager
    def _calling(self, path: str) -> "Iterator[None]":
        now, thread = time.monotonic(), threading.get_ident()
        calls = list(self._calls.values())
        stuck = [other for other, since in calls if now - since > STUCK_AFTER]
        slow = [other for other, since in calls if now - since > _SLOW_AFTER]
        if slow and _would_hang(path, stuck, slow):
            raise NotAnswering(f"{os.path.dirname(path)} is not answering")
        self._calls[thread] = path, now
        try:
            yield
        finally:
            del self._calls[thread]


LOCAL = LocalFiles()


def _would_hang(path: str, stuck: "list[str]", slow: "list[str]") -> bool:
    def in_folder(other: str) -> bool:
        return os.path.dirname(other) == os.path.dirname(path)

    def in_mount(other: str) -> bool:
        return _mount_of(other) == _mount_of(path) != "/"

    if path in stuck or sum(map(in_folder, stuck)) >= _MOST_STUCK_IN_A_FOLDER:
        return True
    if sum(map(in_mount, stuck)) >= _MOST_STUCK_IN_A_MOUNT:
        return True
    return len(slow) >= MOST_SLOW and sum(in_folder(other) or in_mount(other) for other in slow) >= MOST_SLOW


def _mount_of(path: str) -> str:
    mounts = _mounts(int(time.monotonic() // 10))
    return max((mount for mount in mounts if f"{path}/".startswith(f"{mount}/")), key=len, default="/")


@lru_cache(maxsize=1)
def _mounts(_period: int) -> "list[str]":
    with suppress(OSError), open("/proc/self/mounts", errors="surrogateescape") as table:
        return [line.split(" ")[1].replace("\\040", " ") for line in table]
    return []


def _make_private_folders(path: str) -> None:
    """os.makedirs leaves the mode of the parents to the umask."""
    if not os.path.isdir(path):
        _make_private_folders(os.path.dirname(os.path.abspath(path)))
        with suppress(FileExistsError):
            os.mkdir(path, 0o700)
            os.chmod(path, 0o700)
