"""Dropping records that are 90 days old or over the budget, unless a pin, a bookmark or a queued job needs them."""

import os
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import cache

from slurmtui.store.files import Folder
from slurmtui.store.journal import Journal
from slurmtui.store.records import Launch, PinRun, Rerun, base_of
from slurmtui.store.store import Store
from slurmtui.store.submission_store import MOST_BYTES, MOST_FILES
from slurmtui.system.errors import CannotSave, SlurmUnavailable

KEEP_FOR = 90 * 86400
_LASTING_TABLES = ("pins", "pin_runs", "preferences", "bookmarks", "checked")
SCRUBBED = "scrubbed.json"
_ROOM_TO_SPARE = 0.8

Live = Callable[[], Collection[int]]  # The ids in a queue that was just read.


def is_scrubbed(store: Store) -> bool:
    """Whether work/migration.py has nothing to do."""
    return store.folder.has(SCRUBBED) or not store.folder.names()


def expire_if_due(store: Store, live: Live) -> None:
    if store.expiry_is_due():
        with suppress(CannotSave, SlurmUnavailable):
            store.note_expiry()
            expire(store, live)


def expire(store: Store, live: Live) -> None:
    store.actions.refresh()
    if store.problems:  # What could not be read may be a pin.
        return
    store.folder.sweep(86400)
    now = store.files.machine.now()
    before = max(now - KEEP_FOR, _over_budget_before(store))

    @cache
    def spared() -> set[int]:
        bookmarked = map(int, filter(str.isdecimal, store.actions.items("bookmarks")))
        return {*live(), *bookmarked, *map(base_of, store.records("pin_runs", PinRun))}

    if store.actions.oldest() < now - KEEP_FOR:
        _expire_actions(store, now - KEEP_FOR, spared())
    in_use = set()
    for kind in ("jobs", "causes"):
        for name in (store.folder / kind).names():
            journal = Journal(store.folder / kind / name)  # One at a time, or months of records would be in memory.
            journal.expire(before, lambda _, key: base_of(key) in spared())
            in_use |= set(journal.items("scripts").values())
            for submission in journal.items("submissions").values():
                in_use |= {submission.get("script"), submission.get("environment")}
    if not store.problems:  # A record that could not be read may still need its blobs.
        for name in set(store.blobs.names()) - in_use:
            if store.blobs.age(name) > store.files.machine.now() - before:
                store.blobs.remove(name)
    _expire_claims(store.folder / "claims", max(3600, now - before), spared)


def _over_budget_before(store: Store) -> float:
    """The time before which records must go for the rest to fit the budget. 0 when all fit."""
    folders = [store.blobs, store.folder / "claims"]
    folders += [store.folder / kind / name for kind in ("jobs", "causes") for name in (store.folder / kind).names()]
    files = []
    for folder in folders:
        for name in folder.names():
            if status := store.files.status(folder.file(name)):
                files.append((status.st_mtime, status.st_size))
    if len(files) <= MOST_FILES and sum(size for _, size in files) <= MOST_BYTES:
        return 0
    total = 0
    for count, (written, size) in enumerate(sorted(files, reverse=True)):
        total += size
        if count >= _ROOM_TO_SPARE * MOST_FILES or total > _ROOM_TO_SPARE * MOST_BYTES:
            return written
    return 0


def _expire_claims(claims: Folder, older_than: float, spared: Callable[[], set[int]]) -> None:
    subjects: dict[str, list[str]] = {}
    for name in claims.names():
        subjects.setdefault(name.rsplit(".", 2)[0], []).append(name)
    for subject, names in subjects.items():
        if all(claims.age(name) > older_than for name in names) and subject not in map(str, spared()):
            for name in names:
                claims.remove(name)


def _expire_actions(store: Store, before: float, spared: set[int]) -> None:
    reruns, launches = store.records("reruns", Rerun), store.records("launches", Launch)
    launched = store.actions.items("launched")
    in_use = {("launches", str(number)) for key, number in launched.items() if base_of(key) in spared}
    in_use |= {("launched", key) for key in launched if base_of(key) in spared}
    in_use |= {("reruns", key) for key, rerun in reruns.items() if spared & {rerun.id, *map(base_of, rerun.of)}}
    for table in ("dismissals", "edits"):
        in_use |= {(table, key) for key in store.actions.table(table) if base_of(key) in spared}
    store.actions.expire(before, lambda table, key: table in _LASTING_TABLES or (table, key) in in_use)
    for key in launches.keys() - store.actions.table("launches").keys():
        # These wrapper logs are slurmtui's own copies, inside its own folder.
        (store.folder / "launches").remove(os.path.basename(key))
