"""Dropping records 90 days after they were written, unless they belong to a pin, a bookmark or a job in the queue."""

import os
import shutil
import time
from collections.abc import Collection

from slurmtui.store.records import Launch, PinRun, Rerun, base_of
from slurmtui.store.store import Store

KEEP_FOR = 90 * 86400
_LASTING_TABLES = ("pins", "pin_runs", "preferences", "bookmarks")


def expire(store: Store, live: Collection[int]) -> None:
    """Does its work once a day at most. `live` must come from a queue that was just read."""
    if store.folder.read("expired.json") and store.folder.age("expired.json") < 86400:
        return
    store.folder.write("expired.json", {})
    before = time.time() - KEEP_FOR
    store.actions.refresh()
    if store.problems:  # What could not be read may be a pin.
        return
    store.folder.sweep(86400)
    bookmarked = map(int, filter(str.isdecimal, store.actions.items("bookmarks")))
    spared = {*live, *bookmarked, *map(base_of, store.records("pin_runs", PinRun))}
    _expire_actions(store, before, spared)

    in_use = set()
    for name in (store.folder / "jobs").names():
        shard = store.shard_named(name)
        shard.expire(before, lambda _, key: base_of(key) in spared)
        in_use |= set(shard.items("scripts").values())
        for submission in shard.items("submissions").values():
            in_use |= {submission.get("script"), submission.get("environment")}
        store.unload_shards(spared)  # Or three months of records would be in memory at once.
    # A record that could not be read may still need its blobs.
    for name in [] if store.problems else store.blobs.names():
        if name not in in_use and store.blobs.age(name) > KEEP_FOR:
            store.blobs.remove(name)

    claims = store.folder / "claims"
    subjects: dict[str, list[str]] = {}
    for name in claims.names():
        subjects.setdefault(name.rsplit(".", 2)[0], []).append(name)
    for subject, names in subjects.items():
        if subject not in map(str, spared) and all(claims.age(name) > KEEP_FOR for name in names):
            for name in names:
                claims.remove(name)


def _expire_actions(store: Store, before: float, spared: set[int]) -> None:
    reruns, launches = store.records("reruns", Rerun), store.records("launches", Launch)
    launched = store.actions.items("launched")
    in_use = {("launches", str(number)) for key, number in launched.items() if base_of(key) in spared}
    in_use |= {("launched", key) for key in launched if base_of(key) in spared}
    in_use |= {("reruns", key) for key, rerun in reruns.items() if spared & {rerun.id, *map(base_of, rerun.of)}}
    in_use |= {("dismissals", key) for key in store.actions.table("dismissals") if base_of(key) in spared}
    store.actions.expire(before, lambda table, key: table in _LASTING_TABLES or (table, key) in in_use)
    for key in launches.keys() - store.actions.table("launches").keys():
        # These wrapper logs are slurmtui's own copies, inside its own folder.
        shutil.rmtree((store.folder / "launches").file(os.path.basename(key)), ignore_errors=True)
