"""Saving which failures have been shown, and how far the search for others has got."""

from slurmtui.rows.picture import Picture
from slurmtui.rows.row import Row
from slurmtui.store.records import base_of, task_key
from slurmtui.store.store import Store

_WORTH_SAVING = 3600
_LATE_RECORDS = 300


def save_flags(store: Store, picture: Picture, now: float) -> None:
    """Later starts look these jobs up by id, along with the jobs that their verdicts rest on."""
    saved = picture.saved
    flags: dict[str, int | None] = {}
    witnesses: dict[str, list[int] | None] = {}
    for key, end in saved.flagged.items():
        row = picture.by_key.get(key.removesuffix("@").replace("-", "launch-"))
        has_expired = end < saved.unseen_since(now) and saved.has_expired(base_of(key), end, now)
        if has_expired or (row and not _open_until(row) and _is_known_whole(row, picture)):
            flags[key] = witnesses[key] = None
    for row in picture.troubled:
        base = row.jobs[0].base
        if (end := _open_until(row)) and (base not in picture.unchecked or picture.shows(row)):
            flags[f"{base}@"] = max(end, saved.flagged.get(f"{base}@", 0))
        if end and base not in picture.unchecked:
            witnesses[f"{base}@"] = sorted(picture.witnesses.get(base, ()))
    for table, wanted in (("flagged", flags), ("witnesses", witnesses)):
        store.actions.put(
            table, {key: value for key, value in wanted.items() if store.actions.get(table, key) != value}
        )


def save_deaths(store: Store, picture: Picture) -> None:
    """So that a job stays flagged when its log has gone, or is past the budget of reads."""
    died = [job for row in picture.troubled for job in row.troubled if job.died]
    store.actions.put(
        "deaths", {task_key(job): job.end or 0 for job in died if job.attempt not in picture.saved.deaths}
    )


def save_ends_read(store: Store, picture: Picture) -> None:
    """Call it once the completed jobs have been read, up to the last reading of the history."""
    until = picture.snapshot.history_until - _LATE_RECORDS
    if until > picture.saved.ends_read_until + _WORTH_SAVING:
        store.actions.put("checked", {"ends": until})


def _is_known_whole(row: Row, picture: Picture) -> bool:
    snapshot, first = picture.snapshot, row.records[0]
    if first.base in picture.unchecked or snapshot.accounting.error:
        return False
    was_read = first.base in snapshot.looked_up or first.submit >= snapshot.history_since
    return was_read or not (first.in_array and snapshot.has_accounting)


def _open_until(row: Row) -> int:
    """The end of the row's last failure that is flagged, or would be again if its successor were cancelled."""
    ends = [job.end or 0 for job in row.flagged]
    ends += [job.end or 0 for job, fate in row.fates.items() if fate.id and not (fate.job and fate.job.ended)]
    return max(ends, default=0)


def save_progress(store: Store, picture: Picture) -> None:
    """Call it once every failure up to the last reading of the history has been judged and saved."""
    until = picture.snapshot.history_until - _LATE_RECORDS
    if until > picture.saved.checked_until + _WORTH_SAVING:
        store.actions.put("checked", {"failures": until})
