"""What rows say about guards. A guard's own job is a row only once it has failed or is lost."""

from collections.abc import Mapping

from slurmtui.model.job import UNKNOWN, Job
from slurmtui.model.snapshot import Snapshot
from slurmtui.rows.row import Row, summed_up
from slurmtui.store.guards import GUARD_NAME, Guard, Healing, is_guard_job
from slurmtui.store.records import attempt_key, base_of
from slurmtui.store.store import Store

_SHOWS_WITHIN = 60  # Allows for clocks that differ.


class Guards:
    """The saved guards and healings, by job. Not changed once made."""

    def __init__(self, store: Store | None = None) -> None:
        saved = store.records("guards", Guard) if store else {}
        self.active = {key: guard for key, guard in saved.items() if guard.awaited}
        self.by_base = {base: guard for guard in self.active.values() for base in guard.awaited}
        self.healings: dict[int, list[Healing]] = {}  # Oldest first.
        healings = store.records("healings", Healing) if store else {}
        for key, healing in healings.items():
            self.healings.setdefault(base_of(key), []).append(healing)

    def unread(self, rows: Mapping[str, Row]) -> set[int]:
        """The guard jobs that accounting must be asked about."""
        return {guard.job for guard in self.active.values() if str(guard.job) not in rows}

    def troubled(self, troubled: Mapping[str, Row], rows: Mapping[str, Row], snapshot: Snapshot) -> dict[str, Row]:
        """The troubled rows, with those guard jobs alone that have left their jobs unguarded."""
        kept = {key: row for key, row in troubled.items() if not is_guard_job(row.jobs[0])}
        for guard in self.active.values():
            if lost := lost_job(guard, rows, snapshot):
                kept[lost.key] = lost._replace(troubled=lost.jobs)
        return kept

    def is_lost(self, row: Row, rows: Mapping[str, Row], snapshot: Snapshot) -> bool:
        guard = self.by_base.get(row.jobs[0].base)
        return guard is not None and lost_job(guard, rows, snapshot) is not None

    def words(self, row: Row, rows: Mapping[str, Row], snapshot: Snapshot, original: int | None = None) -> str:
        """`original` is the id that the row is a rerun of."""
        base, said = row.jobs[0].base, []
        if row.members or not (self.active or self.healings):
            return ""
        is_lost = self.is_lost(row, rows, snapshot)
        # A narrow row drops the later parts.
        if is_lost:
            said.append("guard lost")
        healings = self.healings.get(base) or self.healings.get(original or 0, [])
        if healings and (original or _is_of(healings[-1], row)):
            said.append(f"retried {healings[-1].words}")
        if base in self.by_base and not is_lost:
            said.append("guarded")
        return " · ".join(said)


def _is_of(healing: Healing, row: Row) -> bool:
    """Slurm may since have given the id to another job. The attempt before a requeue may not have been read."""
    return any(job.restarts or attempt_key(job) in healing.of for job in row.records)


def lost_job(guard: Guard, rows: Mapping[str, Row], snapshot: Snapshot) -> Row | None:
    """The row of the job that shows that a guard will not wake, if there is one."""
    own, probe = rows.get(str(guard.job)), rows.get(str(guard.probe))
    if probe and probe.troubled:
        return probe
    if own is None:
        return _vanished(guard, snapshot)
    if own.troubled or own.state == UNKNOWN:
        return own
    if own.state == "CANCELLED" and any(_needs_a_guard(rows.get(str(base))) for base in guard.awaited):
        return own
    return None


def _needs_a_guard(row: Row | None) -> bool:
    """Not after `scancel --me`, which ends the jobs along with their guard."""
    return row is not None and (bool(row.troubled) or row.state not in ("COMPLETED", "CANCELLED"))


def _vanished(guard: Guard, snapshot: Snapshot) -> Row | None:
    is_overdue = (snapshot.controller.read_at or 0) > guard.submitted + _SHOWS_WITHIN
    was_sought = guard.job in snapshot.looked_up or not snapshot.has_accounting
    if not (is_overdue and was_sought):
        return None
    job = Job(guard.job, guard.job, int(guard.submitted), GUARD_NAME, UNKNOWN)
    return summed_up(Row(job.base_id, (job,)))
