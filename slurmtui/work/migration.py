"""Taking out of old records the secrets that version 0.1 did not recognise. Only certain ones go."""

import os
from contextlib import suppress
from typing import Any

from slurmtui.store.expiry import SCRUBBED
from slurmtui.store.journal import Journal
from slurmtui.store.records import Launch, Submission, load
from slurmtui.store.store import Store
from slurmtui.system.errors import CannotSave
from slurmtui.system.privacy import Hider
from slurmtui.work.reader import recorded_work
from slurmtui.work.saving import script_to_save, submission_of, without_secrets


def scrub(store: Store) -> None:
    with suppress(CannotSave):  # It is among the store's problems, and is tried again.
        scrubber = _Scrubber(store)
        for name in (store.folder / "jobs").names():
            Journal(store.folder / "jobs" / name).rewrite(scrubber.scrubbed)
        store.actions.rewrite(scrubber.scrubbed)
        store.unload_shards(())
        _scrub_launch_logs(store)
        # Only now, so that a process that is killed half-way leaves no record without its blobs.
        for blob in scrubber.replaced - scrubber.in_use:
            store.blobs.remove(blob or "")
        store.folder.write(SCRUBBED, {})


def _scrub_launch_logs(store: Store) -> None:
    for number, launch in store.records("launches", Launch).items():
        if launch.ended is None:
            continue  # It may still be writing, to the file that would be replaced.
        folder = store.folder / "launches" / os.path.basename(number)
        for name in map(os.path.basename, (launch.stdout, launch.stderr)):
            log = folder.read_bytes(name) or b""
            clean = Hider({}, certain=True).output(log)
            status = store.files.status(folder.file(name))
            if clean != log and status and status.st_size == len(log):  # A huge one is not read whole.
                folder.write_bytes(name, clean)


class _Scrubber:
    def __init__(self, store: Store) -> None:
        self._store, self._today = store, store.files.machine.environment()
        self.replaced: set[str | None] = set()
        self.in_use: set[str | None] = {None}

    def scrubbed(self, table: str, value: Any) -> Any:
        if table == "submissions":
            return self._submission(value)
        if table == "scripts":
            script = self._store.blob(value)
            clean = script and script_to_save(script, self._today, certain=True)
            return self._note(value, self._store.save_blob(clean) if clean and clean != script else value)
        if table == "sightings" and value.get("command"):
            return value | {"command": Hider({}, certain=True).text(value["command"])}
        if table == "launches":
            return value | {"command": Hider({}, certain=True).words(value["command"])}
        if table == "reruns" and "submission" in value.get("steps", {}):
            return value | {"steps": value["steps"] | {"submission": self._submission(value["steps"]["submission"])}}
        return value

    def _submission(self, stored: dict[str, Any]) -> dict[str, Any]:
        old = load(Submission, stored)
        work = recorded_work(old, self._store.blob(old.script), self._store.environment(old.environment))
        script_is_clean = not work.ran or script_to_save(work.ran, self._today, certain=True) == work.ran
        if script_is_clean and without_secrets(work, certain=True)._replace(secrets={}) == work:
            self.in_use |= {old.script, old.environment}
            return stored
        new = submission_of(self._store, work, certain=True)
        return stored | {
            "options": list(new.options),
            "arguments": list(new.arguments),
            "script": self._note(old.script, new.script or old.script),
            "environment": self._note(old.environment, new.environment or old.environment),
        }

    def _note(self, old: str | None, new: str | None) -> str | None:
        self.replaced.add(old)
        self.in_use.add(new)
        return new
