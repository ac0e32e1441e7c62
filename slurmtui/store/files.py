"""Private, versioned JSON files, written whole and renamed, which is all that is safe on an NFS home."""

import json
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from slurmtui.errors import CannotSave

FORMAT = 1
_MAX_RECORD = 256 * 1024**2

Json = dict[str, Any]


def unique_name() -> str:
    return f"{time.time_ns():x}-{os.urandom(4).hex()}"


class Folder:
    """A folder of records. Trouble in reading goes to `problems`; trouble in writing also raises CannotSave."""

    def __init__(self, path: str, problems: dict[str, str] | None = None) -> None:
        self.path = path
        self.problems = {} if problems is None else problems

    def __truediv__(self, name: str) -> "Folder":
        return Folder(self.file(name), self.problems)

    def file(self, name: str) -> str:
        return os.path.join(self.path, name)

    def names(self) -> list[str]:
        try:
            return sorted(name for name in os.listdir(self.path) if not name.startswith("."))
        except (FileNotFoundError, NotADirectoryError):
            return []
        except OSError as error:
            self.problems[self.path] = f"cannot read {self.path}: {error.strerror}"
            return []

    def read(self, name: str) -> Json | None:
        """Return a record, or None when it is absent, torn, foreign or from a newer slurmtui."""
        data = self.read_bytes(name)
        if data is None:
            return None
        try:
            record: Json = json.loads(data)
            if record["format"] > FORMAT:
                self.problems["newer"] = f"left alone, as a newer slurmtui wrote it: {self.file(name)}"
                return None
        except (ValueError, KeyError, TypeError, RecursionError):
            self.set_aside(name)
            return None
        return record

    def read_bytes(self, name: str) -> bytes | None:
        try:
            with open(self.file(name), "rb", opener=lambda path, flags: os.open(path, flags | os.O_NONBLOCK)) as file:
                return file.read(min(os.fstat(file.fileno()).st_size, _MAX_RECORD)) or b""
        except (FileNotFoundError, NotADirectoryError):
            return None
        except OSError as error:
            self.problems[self.file(name)] = f"cannot read {self.file(name)}: {error.strerror}"
            return None

    def set_aside(self, name: str) -> None:
        aside = self.file(f".unreadable-{name}-{unique_name()}")
        try:
            os.rename(self.file(name), aside)
            self.problems[self.file(name)] = f"a record could not be read and was set aside as {aside}"
        except OSError:
            self.problems[self.file(name)] = f"a record could not be read and was passed over: {self.file(name)}"

    def write(self, name: str, record: Json) -> None:
        self.write_bytes(name, _encoded(record))

    def write_bytes(self, name: str, data: bytes, mode: int = 0o600) -> None:
        with self._staged(data, mode) as staged:
            os.replace(staged, self.file(name))

    def create(self, name: str, record: Json) -> bool:
        """Write a record unless the name is taken. Of any number of racing processes and hosts, one wins."""
        with self._staged(_encoded(record), 0o600) as staged:
            # NFS can report a link as failed after making it, so the count of links decides.
            with suppress(FileExistsError):
                os.link(staged, self.file(name))
            return os.stat(staged).st_nlink == 2

    def remove(self, name: str) -> None:
        with suppress(OSError):
            os.unlink(self.file(name))

    def sweep(self, older_than: float) -> None:
        """Remove the half-written files of processes that were killed, here and below."""
        for path, _, names in os.walk(self.path):
            folder = Folder(path)
            for name in names:
                if name.startswith(".new-") and folder.age(name) > older_than:
                    folder.remove(name)

    def touch(self, name: str) -> bool:
        try:
            os.utime(self.file(name))
        except OSError:
            return False
        return True

    def age(self, name: str) -> float:
        """Seconds since a file was written or touched; none for a file that is not there."""
        try:
            return time.time() - os.stat(self.file(name)).st_mtime
        except OSError:
            return 0

    @contextmanager
    def _staged(self, data: bytes, mode: int) -> Iterator[str]:
        staged = self.file(f".new-{unique_name()}")
        try:
            _make_private_folders(self.path)
            with open(staged, "xb", opener=lambda path, flags: os.open(path, flags, mode)) as file:
                os.fchmod(file.fileno(), mode)
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            yield staged
            self.problems.pop("save", None)
        except OSError as error:
            self.problems["save"] = f"cannot save to {self.path}: {error.strerror}"
            raise CannotSave(self.problems["save"]) from error
        finally:
            with suppress(OSError):
                os.unlink(staged)


def _encoded(record: Json) -> bytes:
    return json.dumps({**record, "format": FORMAT}, separators=(",", ":")).encode()


def _make_private_folders(path: str) -> None:
    """os.makedirs leaves the mode of the parents to the umask."""
    if not os.path.isdir(path):
        _make_private_folders(os.path.dirname(os.path.abspath(path)))
        with suppress(FileExistsError):
            os.mkdir(path, 0o700)
            os.chmod(path, 0o700)
