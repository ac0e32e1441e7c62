"""Turning snapshots into rows, redoing only what changed."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from operator import attrgetter
from typing import NamedTuple

from slurmtui.causes.finding import Finding
from slurmtui.causes.record import from_record
from slurmtui.model import FAILURES, FINAL, WAITING, Job
from slurmtui.polling.ledger import Records
from slurmtui.polling.poller import Snapshot
from slurmtui.rows.flags import Findings, Judge, is_troubled
from slurmtui.rows.notes import Notes
from slurmtui.rows.row import Row, before_ended, rows_of, summed_up
from slurmtui.rows.successors import Successors
from slurmtui.rows.suspects import find_suspects
from slurmtui.turns import give_way

_ROWS_BETWEEN_PAUSES = 200


class Picture(NamedTuple):
    """Everything that is known at one moment. Nothing in it changes afterwards."""

    snapshot: Snapshot = Snapshot()
    rows: Sequence[Row] = ()  # Flagged first, then running, pending and ended.
    by_key: Mapping[str, Row] = {}
    notes: Notes = Notes()
    findings: Findings = {}
    outcomes: Mapping[tuple[str, bool], int] = {}  # How many jobs failed, or did not, on each node.
    suspects: Mapping[str, str] = {}
    wanted: frozenset[int] = frozenset()  # Ids that accounting should be asked about.

    def finding(self, job: Job) -> Finding:
        """The cause from the logs, or from Slurm's record alone until they have been read."""
        return self.findings.get(job.attempt) or from_record(job)

    def row_of(self, job: Job) -> Row:
        return self.by_key.get(job.base_id) or Row(job.base_id, (job,))


class Totals(NamedTuple):
    flagged: int = 0
    running: int = 0
    pending: int = 0


def totals(rows: Sequence[Row]) -> Totals:
    """Count flagged rows, and live jobs and tasks. The rows must be in the board's order."""
    flagged = running = pending = 0
    for row in before_ended(rows):
        flagged += bool(row.flagged)
        for job in row.jobs if row.state not in FINAL else ():
            if job.in_queue and job.state in WAITING:
                pending += job.weight
            elif job.running:
                running += 1
    return Totals(flagged, running, pending)


class Board:
    def __init__(self, uid: int, dependency: Callable[[Job], str]) -> None:
        self._uid = uid
        self._dependency = dependency
        self._sources: tuple[Mapping[int, Records], Mapping[int, Records]] = {}, {}
        self._plain: dict[str, Row] = {}  # Before anything outside the row's own records is weighed.
        self._troubled: dict[str, Row] = {}
        self._outcomes = Counter[tuple[str, bool]]()
        self._successors: Successors | None = None
        self._picture = Picture()

    def update(
        self, snapshot: Snapshot, notes: Notes, findings: Findings, now: float, extra: Mapping[int, Records]
    ) -> Picture:
        """`extra` holds records from outside Slurm, such as failed launches. Slurm's own come first."""
        for old, new in zip(self._sources, (snapshot.jobs, extra), strict=True):
            if old is not new:
                self._rebuild(old, new, snapshot.jobs, extra)
        self._sources = snapshot.jobs, extra
        if self._successors is None:
            failed = [job for row in self._troubled.values() for job in row.troubled if job.ended]
            self._successors = Successors(self._plain.values(), failed, self._dependency)

        judge = Judge(
            lambda base: self._plain.get(str(base)), snapshot.looked_up, notes, self._successors, findings, now
        )
        rerun = {key: self._plain[key] for key in map(str, notes.reruns) if key in self._plain}
        by_key = dict(self._plain)
        for key, row in (self._troubled | rerun).items():
            judged, before = judge.judged(row), self._picture.by_key.get(key)
            by_key[key] = before if before and before == judged else judged
        rows = sorted(by_key.values(), key=attrgetter("rank"))
        suspects = find_suspects(rows, list(self._troubled.values()), findings, notes, now)
        wanted = frozenset(judge.missing | self._successors.unread)
        self._picture = Picture(snapshot, rows, by_key, notes, findings, dict(self._outcomes), suspects, wanted)
        return self._picture

    def _rebuild(self, old: Mapping[int, Records], new: Mapping[int, Records], *sources: Mapping[int, Records]) -> None:
        changed = [base for base, records in new.items() if old.get(base) is not records]
        for count, base in enumerate([*changed, *(old.keys() - new.keys())], start=1):
            self._successors = None
            for row in rows_of(old[base]) if base in old else ():
                self._remove(row.key)
            records = sources[0].get(base) or sources[1].get(base)
            for row in rows_of(records) if records else ():
                self._remove(row.key)
                self._add(row)
            if count % _ROWS_BETWEEN_PAUSES == 0:
                give_way()

    def _add(self, row: Row) -> None:
        if troubled := tuple([job for job in row.jobs if job.state != "COMPLETED" and is_troubled(job, self._uid)]):
            row = row._replace(troubled=troubled)
        self._plain[row.key] = row = summed_up(row)
        if troubled:
            self._troubled[row.key] = row
        self._count(row, 1)

    def _remove(self, key: str) -> None:
        self._troubled.pop(key, None)
        if row := self._plain.pop(key, None):
            self._count(row, -1)

    def _count(self, row: Row, sign: int) -> None:
        for job in row.records:
            if job.state == "COMPLETED" or job.state in FAILURES or job.exit.bad:
                for node in job.nodes:
                    self._outcomes[node, job.state != "COMPLETED"] += sign
