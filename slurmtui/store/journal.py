"""Tables that many hosts can write without locks, and that a few file reads load however much they hold.

Each write adds one new file. Readers merge the files, and the latest value of a key wins. When the files grow many, a
writer folds them into one; two that do so at once only repeat each other.
"""

import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from slurmtui.store.files import Folder, Json, unique_name
from slurmtui.system.errors import CannotSave

_MOST_FILES = 8
_FAR_LISTING_LASTS = 3


class Journal:
    def __init__(self, folder: Folder) -> None:
        self._folder, self._now = folder, folder.files.machine.now
        # Each value is [time, value], and a removed key's value is None. Tables are replaced, never changed.
        self._tables: dict[str, Json] = {}
        self._merged: set[str] = set()
        self._by_job: dict[str, tuple[object, dict[str, list[str]]]] = {}
        self._listed_at: float | None = None
        self._lock = threading.RLock()

    def table(self, name: str) -> Mapping[str, Any]:
        """The stamped entries of a table: the same object until it changes."""
        return self._tables.get(name) or _EMPTY

    def get(self, table: str, key: str) -> Any:
        return self.table(table).get(key, (0, None))[1]

    def items(self, table: str) -> dict[str, Any]:
        """The keys that have a value, oldest first."""
        entries = sorted(self.table(table).items(), key=lambda entry: entry[1][0])
        return {key: value for key, (_, value) in entries if value is not None}

    def oldest(self) -> float:
        """When the oldest entry was written."""
        return float(
            min((entry[0] for table in self._tables.values() for entry in table.values()), default=self._now())
        )

    def keys_of(self, table: str, base: int) -> list[str]:
        """The keys that start with a job's id."""
        entries = self.table(table)
        indexed, keys = self._by_job.get(table, (None, {}))
        if indexed is not entries:
            keys = {}
            for key in entries:
                keys.setdefault(key.partition("@")[0], []).append(key)
            self._by_job[table] = entries, keys
        return keys.get(str(base), [])

    def refresh(self) -> None:
        with self._lock:
            tried, self._listed_at = set(self._merged), time.monotonic()
            # A file that is gone when read was folded into a new one, so list until nothing new shows.
            while fresh := [name for name in self._folder.names() if name.endswith(".json") and name not in tried]:
                tried.update(fresh)
                self._folder.files.fetch_ahead([self._folder.file(name) for name in fresh])
                if all([self._load(name) for name in fresh]):  # noqa: C419  Every file is loaded.
                    break

    def put(self, table: str, entries: Mapping[str, Any]) -> None:
        """Save values, None to remove a key. They hold for this process even when this raises CannotSave."""
        if not entries:
            return
        with self._lock:
            if not self._was_just_listed_far_away():
                self.refresh()
            known, now = self.table(table), self._now()
            # A later write must win even from a host whose clock is behind.
            stamped = {key: [max(now, known.get(key, (0,))[0] + 0.001), value] for key, value in entries.items()}
            self._merge({table: stamped})
            self._add_file({table: stamped})
            if len(self._merged) > _MOST_FILES:
                with suppress(CannotSave):
                    self._fold()

    def add(self, table: str, entries: Mapping[str, Any]) -> None:
        """Save values under new keys. Unlike `put`, it reads the journal only when that is due to be folded."""
        with self._lock:
            stamped = {key: [self._now(), value] for key, value in entries.items()}
            self._merge({table: stamped})
            self._add_file({table: stamped})
            if len(self._folder.names()) > 2 * _MOST_FILES:
                self.refresh()
                with suppress(CannotSave):
                    self._fold()

    def expire(self, before: float, keep: Callable[[str, str], bool]) -> None:
        """Drop entries older than a time, except those for which keep(table, key) holds."""
        with self._lock:
            self.refresh()
            kept = {
                name: {key: entry for key, entry in table.items() if entry[0] >= before or keep(name, key)}
                for name, table in self._tables.items()
            }
            if kept != self._tables:
                self._tables = kept
                self._fold()

    def rewrite(self, change: Callable[[str, Any], Any]) -> None:
        """Put change(table, value) in place of each value, and leave no file with the old ones."""
        with self._lock:
            self.refresh()
            changed: dict[str, Json] = {}
            for name, table in self._tables.items():
                for key, (at, value) in table.items():
                    if value is not None and (new := change(name, value)) != value:
                        changed.setdefault(name, {})[key] = [at + 0.001, new]
            if changed:
                self._merge(changed)
                self._fold()

    def _was_just_listed_far_away(self) -> bool:
        """A rerun writes several times in a row, and a listing before each would double its trips to a far host."""
        if self._listed_at is None or not self._folder.files.machine.host:
            return False
        return time.monotonic() - self._listed_at < _FAR_LISTING_LASTS

    def _load(self, name: str) -> bool:
        from slurmtui.store.shapes import is_entry  # It loads every kind of record, and `sbatch` seldom reads any.

        record = self._folder.read(name)
        if record is None:
            return False
        try:
            sound = {
                table: {key: entry for key, entry in entries.items() if is_entry(table, key, entry)}
                for table, entries in record["tables"].items()
            }
        except (KeyError, AttributeError):
            self._folder.set_aside(name)
            return False
        self._merge(sound)
        if sound == record["tables"]:
            self._merged.add(name)
        else:
            # One file may hold all that there is, so its sound entries are saved before it goes.
            with suppress(CannotSave):
                self._add_file(sound)
                self._folder.set_aside(name)
        return True

    def _merge(self, tables: dict[str, Json]) -> None:
        changed = {}
        for name, entries in tables.items():
            known = self._tables.get(name, {})
            if newer := {key: [at, value] for key, (at, value) in entries.items() if at > known.get(key, (0,))[0]}:
                changed[name] = known | newer
        self._tables = self._tables | changed

    def _add_file(self, tables: dict[str, Json]) -> None:
        name = f"{unique_name()}.json"
        self._folder.write(name, {"tables": tables})
        self._merged.add(name)

    def _fold(self) -> None:
        folded = set(self._merged)
        if any(self._tables.values()):
            self._add_file(self._tables)
        self._folder.files.remove_all([self._folder.file(name) for name in folded])
        self._merged -= folded


_EMPTY: Json = {}
