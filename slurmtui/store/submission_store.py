"""Saving submissions, and their scripts and environments by hash. A plain `sbatch` loads no more of the store."""

import json
import os
from collections.abc import Mapping
from contextlib import suppress

from slurmtui.store.files import Folder
from slurmtui.store.journal import Journal
from slurmtui.store.submission import Submission
from slurmtui.system.files import is_folder

IDS_A_SHARD = 10_000
MOST_BYTES, MOST_FILES = 200 * 1024**2, 10_000  # For one cluster, without the logs of launchers.
_EXPIRED = "expired.json"


class SubmissionStore:
    def __init__(self, folder: Folder) -> None:
        self.folder, self.files = folder, folder.files
        self.actions = Journal(folder / "actions")
        self.blobs = folder / "blobs"
        self._shards: dict[str, Journal] = {}

    def save_submission(self, base: int, submit: int, submission: Submission) -> None:
        name = str(base // IDS_A_SHARD)
        journal = self._shards.get(name) or Journal(self.folder / "jobs" / name)
        journal.add("submissions", {f"{base}@{submit}": submission._asdict()})

    def save_blob(self, data: bytes) -> str:
        name = _digest(data)
        if not self.blobs.touch(name):
            self.blobs.write_bytes(name, data)
        return name

    def blob(self, name: str | None) -> bytes | None:
        data = self.blobs.read_bytes(os.path.basename(name)) if name else None
        if name and data is not None and _digest(data) != name:
            self.blobs.set_aside(name)
            return None
        return data

    def save_environment(self, variables: Mapping[str, str | None]) -> str:
        return self.save_blob(json.dumps(variables, sort_keys=True).encode())

    def environment(self, name: str | None) -> dict[str, str | None] | None:
        data = self.blob(name)
        with suppress(ValueError, TypeError):  # A damaged record may name a script instead.
            return None if data is None else dict(json.loads(data))
        return None

    def is_new(self) -> bool:
        return not is_folder(self.files, self.folder.path)

    def expiry_is_due(self) -> bool:
        """Once a day, and sooner when there are more scripts and environments than the budget allows."""
        age = self.folder.age(_EXPIRED)
        if not age:
            return not self.is_new()
        is_growing = age > 3600 and self.folder.age("blobs") < 60
        return age > 86400 or (is_growing and len(self.blobs.names()) > MOST_FILES)

    def note_expiry(self) -> None:
        self.folder.write(_EXPIRED, {})


def _digest(data: bytes) -> str:
    from _blake2 import blake2b  # The one that hashlib gives, after loading OpenSSL for 3 MB and 2 ms.

    return blake2b(data, digest_size=16).hexdigest()
