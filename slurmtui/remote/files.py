"""The file systems of a far login node. What has come over the link is kept, so that only new bytes need to."""

import errno
import os
import threading
import time
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from slurmtui.remote.answers import STATUS, Maybe
from slurmtui.remote.connection import Call
from slurmtui.remote.far_file import FarFile, status_from
from slurmtui.remote.link import Link
from slurmtui.remote.machine import RemoteMachine
from slurmtui.system.files import way_to
from slurmtui.system.open_file import OpenFile

_ENTRIES = [(str, bool)]
_MOST_KEPT = 64 * 1024**2
_MOST_FILES_KEPT = 2048
_MOST_FETCHED_AHEAD = 64
_FETCHED_AHEAD_LASTS = 2.0


class RemoteFiles:
    def __init__(self, link: Link) -> None:
        self.machine, self.link = RemoteMachine(link), link
        self._seen: OrderedDict[str, FarFile] = OrderedDict()
        self._fetched_ahead: dict[str, float] = {}
        self._listed_ahead: dict[str, tuple[float, list[list[Any]]]] = {}
        self._homes: dict[str, str] = {}
        self._looks = 0
        self._lock = threading.Lock()

    def home(self, user: str = "") -> str:
        greeting = self.link.last.greeting
        if user in ("", greeting["user"]):
            return str(greeting["home"])
        if user not in self._homes:
            self._homes[user] = self._ask("home", str, user)
        return self._homes[user]

    def present_folder(self) -> str:
        return str(self.link.last.greeting["folder"])

    def status(self, path: str, follow_links: bool = True) -> os.stat_result | None:
        if self._fetched_ahead.get(path, 0) > time.monotonic() and (known := self._seen.get(path)):
            return known.status
        return self.statuses([path], follow_links)[0]

    def statuses(self, paths: Sequence[str], follow_links: bool = True) -> list[os.stat_result | None]:
        try:
            calls = [self.link.live.start("status", [path, follow_links]) for path in paths]
        except ValueError:  # No file has such a name.
            return [None] * len(paths)
        answers = [call.result(Maybe(STATUS))[0] for call in calls]
        return [status_from(fields) if fields else None for fields in answers]

    def link_target(self, path: str) -> str:
        return str(self._ask("link_target", str, path))

    def real_path(self, path: str) -> str:
        return str(self._ask("real_path", str, path))

    def entries(self, folder: str, most: int | None = None) -> list[tuple[str, bool]]:
        lasts_until, entries = self._listed_ahead.pop(folder, (0, []))
        if lasts_until < time.monotonic():
            if self._was_missing(folder):
                raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT))
            entries = self._ask("entries", _ENTRIES, folder, most)
        return [(name, is_folder) for name, is_folder in entries[:most]]

    @contextmanager
    def open(self, path: str) -> Iterator[OpenFile]:
        is_fresh = self._fetched_ahead.pop(path, 0) > time.monotonic()
        known = self._seen.get(path)
        yield known if known and is_fresh else self._take(path, known, self._look(path, known))

    def reuse(self, path: str) -> None:
        self._fetched_ahead[path] = time.monotonic() + _FETCHED_AHEAD_LASTS

    def fetch_ahead(self, paths: Sequence[str]) -> None:
        wanted = [path for path in paths if self._fetched_ahead.get(path, 0) < time.monotonic()]
        known = {path: self._seen.get(path) for path in wanted[:_MOST_FETCHED_AHEAD]}
        calls = {path: self._look(path, file) for path, file in known.items()}
        for path, call in calls.items():
            with suppress(OSError):  # `open` meets it again.
                self._take(path, known[path], call)
                self.reuse(path)

    def fetch_folders_ahead(self, patterns: Sequence[str]) -> None:
        shape = {str: _ENTRIES}, [(str, STATUS, int)]
        (listings, files), data = self.link.live.start("small_files", [patterns]).result(shape)
        lasts_until, start = time.monotonic() + _FETCHED_AHEAD_LASTS, 0
        self._listed_ahead = {folder: (lasts_until, entries) for folder, entries in listings.items()}
        for path, fields, length in files[:256]:
            file = FarFile(self.link, path, fields, {})
            file.add(0, data[start : start + length])
            start += length
            self._keep(path, file)
            self.reuse(path)

    def write(self, path: str, data: bytes, mode: int, replace: bool = True) -> bool:
        self._fetched_ahead.pop(path, None)
        for folder in way_to(path):
            self._listed_ahead.pop(folder, None)
        return bool(self.link.live.start("write", [path, mode, replace], data).result(bool)[0])

    def make_folders(self, path: str) -> None:
        self._ask("make_folders", object, path)

    def copy(self, path: str, to: str) -> None:
        self._ask("copy", object, path, to)

    def rename(self, path: str, to: str) -> None:
        self._ask("rename", object, path, to)

    def touch(self, path: str) -> None:
        self._ask("touch", object, path)

    def remove(self, path: str) -> None:
        self._ask("remove", object, path)

    def remove_all(self, paths: Sequence[str]) -> None:
        for call in [self.link.live.start("files.remove", [path]) for path in paths]:
            with suppress(OSError):
                call.result(object)

    def _was_missing(self, path: str) -> bool:
        """Whether a listing that was fetched ahead, of a folder above, lacks it. Each listing is used only once."""
        for below in way_to(path):
            folder, name = os.path.split(below)
            if listed := self._listed_ahead.pop(folder, None):
                lasts_until, entries = listed
                return lasts_until > time.monotonic() and all(each != name for each, _ in entries)
        return False

    def _ask(self, method: str, shape: Any, *arguments: Any) -> Any:
        return self.link.live.start(f"files.{method}", arguments).result(shape)[0]

    def _look(self, path: str, known: FarFile | None) -> tuple[Call, dict[int, bytes]]:
        stamp, vouched, spans, checksum = known.for_checking() if known else (None, {}, [], 0)
        return self.link.live.start("look", [path, stamp, spans, checksum]), vouched

    def _take(self, path: str, known: FarFile | None, look: tuple[Call, dict[int, bytes]]) -> FarFile:
        call, vouched = look
        try:
            (fields, still_good, start), data = call.result((STATUS, str, int))
        except OSError:
            with self._lock:
                self._seen.pop(path, None)
            raise
        if known and still_good == "all":
            file = known
        else:
            file = FarFile(self.link, path, fields, vouched if still_good == "spans" else {})
            file.add(start, data)
        self._keep(path, file)
        return file

    def _keep(self, path: str, file: FarFile) -> None:
        with self._lock:
            self._seen[path] = file
            self._seen.move_to_end(path)
            self._looks += 1
            if self._looks % 16:  # Weighing them all is slow.
                return
            weight = sum(each.weight for each in self._seen.values())
            while weight > _MOST_KEPT or len(self._seen) > _MOST_FILES_KEPT:
                weight -= self._seen.popitem(last=False)[1].weight
