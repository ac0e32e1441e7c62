"""Turning snapshots into rows, redoing only what changed."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from itertools import groupby
from typing import NamedTuple

from slurmtui.model.job import FAILURES, UNKNOWN, Attempt, Job
from slurmtui.model.snapshot import Records, Snapshot
from slurmtui.rows.flags import Findings, Judge, is_troubled, with_fates
from slurmtui.rows.picture import Picture
from slurmtui.rows.pipeline_builder import PipelineBuilder
from slurmtui.rows.row import Row, before_ended, merged_in, rows_of, summed_up
from slurmtui.rows.saved_actions import SavedActions
from slurmtui.rows.stuck import find_stuck
from slurmtui.rows.successors import Successors, Works
from slurmtui.rows.suspects import find_suspects
from slurmtui.store.guards import is_guard_job
from slurmtui.system.workers import let_keys_through
from slurmtui.work.record import Work

_MOST_WORKS_FOR_SUSPECTS = 500


class RowBuilder:
    def __init__(self, uid: int, strict: bool = False) -> None:
        self.uid = uid
        self._strict = strict
        self._opened = 0.0
        self._sources: tuple[Mapping[int, Records], Mapping[int, Records]] = {}, {}
        self._deaths: Mapping[Attempt, int] = {}
        self._plain: dict[str, Row] = {}  # From their own records alone: no reruns or dismissals.
        self._troubled: dict[str, Row] = {}
        self._outcomes = Counter[tuple[str, bool]]()
        self._successors = Successors((), (), {}, bool)
        self._pipelines = PipelineBuilder()
        self._weighed: object = None  # What the successors were worked out from.
        self._picture = Picture()
        self._ordered: list[Row] = []

    def update(
        self,
        snapshot: Snapshot,
        saved: SavedActions,
        findings: Findings,
        now: float,
        extra: Mapping[int, Records],
        works: Works,
        deaths: Mapping[Attempt, int] = {},
        warned: Collection[Job] = (),
    ) -> Picture:
        """`extra` holds records from outside Slurm, such as failed launches. Slurm's own come first.

        `deaths` has the attempts whose scripts hid a death, each with its submission's id.
        `warned` has the jobs whose logs gave a warning, as they were when they were read.
        """
        self._take_records(snapshot.jobs, extra, {**saved.deaths, **deaths})
        self._opened = self._opened or now
        self._pipelines.update(self._plain, saved, works)

        judge = Judge(lambda base: self._plain.get(str(base)), snapshot, saved, self.uid, findings, now)
        rerun = {key: self._plain[key] for key in map(str, saved.reruns) if key in self._plain}
        troubled = saved.guards.troubled(self._troubled, self._plain, snapshot)
        judged = {key: judge.judged(row) for key, row in (troubled | rerun).items()}
        evidence = _missing_evidence(judged.values(), snapshot, saved)
        successors = self._find_successors(judged.values(), evidence.unchecked, saved, works)
        judged = {key: self._with_successors(row, successors) for key, row in judged.items()}
        by_key = self._plain | judged

        _note_warnings(by_key, warned)
        if snapshot.queue_whole_since:
            _doubt_whole_arrays(by_key, snapshot)

        rows = self._ordered = self._in_order(by_key)
        unread = {row.name for row in successors.unread_works.values()}
        wanted = judge.missing | successors.unread_jobs | evidence.ids | saved.guards.unread(self._plain)
        wanted |= self._pipelines.wanted_ids(self._plain, snapshot.looked_up)
        picture = Picture(
            snapshot=snapshot,
            by_key=by_key,
            saved=saved,
            findings=findings,
            outcomes=dict(self._outcomes),
            wanted=frozenset(wanted),
            pipelines=self._pipelines.pipelines,
            skipped=self._pipelines.skipped,
            stuck=find_stuck([job for row in before_ended(rows) for job in row.jobs if job.in_queue], self.uid),
            uid=self.uid,
            troubled=[row for row in judged.values() if row.troubled],
            works=works,
            look_alikes=successors.look_alikes,
            witnesses=successors.witnesses,
            unchecked=evidence.unchecked | {row.jobs[0].base for row in judged.values() if row.name in unread},
            wanted_names=evidence.names,
            since=now - snapshot.history_wanted if snapshot.history_wanted else 0,
            flags_since=self._opened - snapshot.history_wanted if self._strict else 0,
        )
        unread_works = self._pipelines.wanted_works(works) | successors.unread_works
        suspects = _find_suspects(rows, picture, unread_works, now)
        shown, older = _shown_and_older(rows, picture)
        self._picture = picture._replace(
            rows=shown, older=older, suspects=suspects, wanted_works=list(unread_works.values())
        )
        return self._picture

    def _in_order(self, by_key: Mapping[str, Row]) -> list[Row]:
        before = self._picture.by_key
        unchanged = [row for row in self._ordered if by_key.get(row.key) is row]
        changed = [row for key, row in by_key.items() if before.get(key) is not row]
        return merged_in(unchanged, [row for row in changed if row.flagged or not is_guard_job(row.jobs[0])])

    def _with_successors(self, row: Row, successors: Successors) -> Row:
        replaced = {job: successors.fates[job] for job in row.troubled if job in successors.fates}
        if replaced:
            row = with_fates(row, {**row.fates, **replaced})
        # The same object as last time tells the screen that the row has not changed.
        before = self._picture.by_key.get(row.key)
        return before if before and before == row else row

    def _find_successors(
        self, judged: Iterable[Row], unchecked: set[int], saved: SavedActions, works: Works
    ) -> Successors:
        failed = [
            (row, job)
            for row in judged
            if row.jobs[0].base not in unchecked
            for job in row.troubled
            if job.end and not job.is_launch and not (row.fate_of(job) and row.fates[job].id)
        ]
        weighed = [job for _, job in failed], saved.rerun_by_id, works
        if weighed != self._weighed:
            self._successors = Successors(self._plain.values(), failed, works, lambda job: bool(saved.original(job)))
            self._weighed = weighed
        return self._successors

    def _take_records(
        self, jobs: Mapping[int, Records], extra: Mapping[int, Records], deaths: Mapping[Attempt, int]
    ) -> None:
        changed = [base for _, base in deaths.items() ^ self._deaths.items()]
        for old, new in zip(self._sources, (jobs, extra), strict=True):
            if old is not new:
                changed += [base for base, records in new.items() if old.get(base) is not records]
                changed += [base for base in old if base not in new]
        old_jobs, old_extra = self._sources
        self._sources, self._deaths = (jobs, extra), deaths
        with_deaths = set(deaths.values())
        for base, _ in groupby(sorted(changed)):
            self._weighed = None
            if before := old_jobs.get(base) or old_extra.get(base):
                for row in rows_of(before):
                    self._remove(row.key)
            if records := jobs.get(base) or extra.get(base):
                if base in with_deaths:
                    records = tuple(_with_death(job, deaths) for job in records)
                for row in rows_of(records):
                    self._add(row)
            let_keys_through()

    def _add(self, row: Row) -> None:
        unsure = [job for job in row.jobs if job.state != "COMPLETED" or job.died]
        if troubled := tuple([job for job in unsure if is_troubled(job, self.uid)]):
            row = row._replace(troubled=troubled)
        self._plain[row.key] = row = summed_up(row)
        if troubled:
            self._troubled[row.key] = row
        self._count(row, 1)
        self._pipelines.add(row)

    def _remove(self, key: str) -> None:
        self._troubled.pop(key, None)
        self._pipelines.remove(key)
        if row := self._plain.pop(key, None):
            self._count(row, -1)

    def _count(self, row: Row, sign: int) -> None:
        for job in row.records:
            if job.state == "COMPLETED" or job.state in FAILURES or job.exit.bad:
                for node in job.nodes:
                    self._outcomes[node, job.state != "COMPLETED" or job.died] += sign


def _shown_and_older(rows: list[Row], picture: Picture) -> tuple[list[Row], list[Row]]:
    shown, older, since = [], [], picture.since
    for row in rows:
        if row.ended_at >= since or picture.shows(row):
            shown.append(row)
        else:
            older.append(row)
    return shown, older


def _find_suspects(rows: list[Row], picture: Picture, unread_works: dict[str, Row], now: float) -> dict[str, str]:
    """Adds to `unread_works` the rows whose work is needed and has not been read."""

    def work_of(job: Job) -> Work:
        is_unread = job.base_id not in picture.works and job.base_id in picture.by_key
        if is_unread and len(unread_works) < _MOST_WORKS_FOR_SUSPECTS:
            unread_works[job.base_id] = picture.by_key[job.base_id]
        return picture.work(job)

    return find_suspects(rows, picture.troubled, picture.findings, picture.saved, picture.family, work_of, now)


def _with_death(job: Job, deaths: Mapping[Attempt, int]) -> Job:
    """Accounting calls an attempt REQUEUED once it has been rerun."""
    return job._replace(died=True) if job.attempt in deaths and job.state in ("COMPLETED", "REQUEUED") else job


def _note_warnings(by_key: dict[str, Row], warned: Collection[Job]) -> None:
    as_read = {(job.attempt, job.state) for job in warned}
    for key in by_key.keys() & {job.base_id for job in warned}:
        jobs = tuple(job for job in by_key[key].jobs if (job.attempt, job.state) in as_read and not job.died)
        by_key[key] = summed_up(by_key[key]._replace(warned=jobs))


def _doubt_whole_arrays(by_key: dict[str, Row], snapshot: Snapshot) -> None:
    completed = [row for row in by_key.values() if row.counts and row.state == "COMPLETED"]
    for row in completed:
        if snapshot.may_lack_tasks(row.records):
            by_key[row.key] = row._replace(state=UNKNOWN)


class _Evidence(NamedTuple):
    unchecked: set[int]
    names: dict[str, float]
    ids: set[int]


def _missing_evidence(judged: Iterable[Row], snapshot: Snapshot, saved: SavedActions) -> _Evidence:
    """What accounting must still be asked, to tell whether a later job with the same name replaced a failure."""
    missing = _Evidence(set(), {}, set())
    for row in judged:
        failed = [job for job in row.flagged if job.end and not job.is_launch]
        if not failed or not snapshot.has_accounting:
            continue
        witnesses, since = saved.witnesses(max(failed, key=lambda job: job.end or 0))
        unread = {base for base in witnesses if base not in snapshot.jobs and base not in snapshot.looked_up}
        has_namesakes = snapshot.has_namesakes(row.name, since)
        missing.ids.update(unread)
        if not has_namesakes:
            missing.names[row.name] = min(since, missing.names.get(row.name, since))
        if unread or not has_namesakes:
            missing.unchecked.add(row.jobs[0].base)
    return missing
