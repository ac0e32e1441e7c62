"""Everything that is known of a cluster's jobs at one moment. The screen and every command read this."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from slurmtui.causes.finding import Finding
from slurmtui.causes.record import from_record
from slurmtui.model.job import FINAL, WAITING, Attempt, Job
from slurmtui.model.snapshot import Snapshot
from slurmtui.rows.flags import Findings, failed_attempt
from slurmtui.rows.guards import lost_job
from slurmtui.rows.pipelines import Pipelines
from slurmtui.rows.row import Row, before_ended
from slurmtui.rows.run import NOT_READ, Run, ran_a_script
from slurmtui.rows.saved_actions import SavedActions
from slurmtui.rows.skipped import Skip
from slurmtui.rows.successors import Works
from slurmtui.work.record import Work, reported_work


class Picture(NamedTuple):
    """Everything that is known at one moment. Nothing in it changes afterwards."""

    snapshot: Snapshot = Snapshot()
    rows: Sequence[Row] = ()  # Flagged first, then running, pending and ended.
    older: Sequence[Row] = ()  # Those from before the history, which are kept as evidence.
    by_key: Mapping[str, Row] = {}
    saved: SavedActions = SavedActions()
    findings: Findings = {}
    outcomes: Mapping[tuple[str, bool], int] = {}  # How many jobs failed, or did not, on each node.
    suspects: Mapping[str, str] = {}
    wanted: frozenset[int] = frozenset()  # Ids that accounting should be asked about.
    uid: int = 0
    troubled: Sequence[Row] = ()  # Shown or not.
    works: Works = {}
    look_alikes: Mapping[Job, Job] = {}  # For a flagged job, a later one that is not shown to be the same work.
    witnesses: Mapping[int, Collection[int]] = {}  # The other jobs that each verdict rests on.
    unchecked: Collection[int] = ()  # The failures whose evidence is not all in.
    wanted_names: Mapping[str, float] = {}  # The namesakes to ask accounting for, each since a time.
    wanted_works: Sequence[Row] = ()
    cluster: str = ""  # Its name, once that is known.
    pipelines: Pipelines = Pipelines()
    skipped: Mapping[Attempt, Skip] = {}
    stuck: Mapping[Attempt, str] = {}  # Why each of these can never start, the later links of a broken chain too.
    runs: Mapping[Attempt, Run] = {}
    since: float = 0  # What ended before this is shown only while it needs its owner.
    flags_since: float = 0  # With a strict history, not even then if it ended before this.

    def shows(self, row: Row) -> bool:
        if not 0 < row.ended_at < self.since or row.key in self.saved.bookmarks or row.jobs[-1].in_queue:
            return True
        if row.ended_at < self.flags_since:
            return False
        # Hide a new flag until we know whether a later job replaced it, or it would show and then vanish.
        base = row.jobs[0].base
        if base in self.unchecked and f"{base}@" not in self.saved.flagged:
            return False
        return bool(row.flagged) or any(fate.job and not fate.job.ended for fate in row.fates.values())

    def work(self, job: Job) -> Work:
        """As it was read, or else as far as the job's record tells."""
        return self.works.get(job.base_id) or reported_work(job)

    def family(self, job: Job) -> str:
        """From the job's record alone, so that rows do not regroup as files are read."""
        if job.submit_line or job.queued is None:
            return reported_work(job).family
        return job.queued.command.partition(" ")[0]

    def failed_attempt(self, job: Job) -> Job | None:
        return failed_attempt(job, self.row_of(job), self.saved, self.uid)

    def finding(self, job: Job) -> Finding:
        """The cause from the logs, or from Slurm's record alone until they have been read."""
        if job.start is None and (skip := self.skipped.get(job.attempt)):
            return skip.finding
        return self.findings.get(job.attempt) or from_record(job)

    def run(self, job: Job) -> Run:
        run = self.runs.get(job.attempt, NOT_READ)
        is_outdated = (run.warnings or run.remark) and not run.is_final and job.state != "RUNNING"
        return run._replace(warnings=(), remark="") if is_outdated else run

    def is_read(self, job: Job) -> bool:
        """Whether an ended job's log has been read since, if it has one."""
        return self.run(job).is_final or not ran_a_script(job)

    def row_of(self, job: Job) -> Row:
        return self.by_key.get(job.base_id) or Row(job.base_id, (job,))


def are_guarded(bases: Collection[int], picture: Picture) -> bool:
    """Whether each has a guard that will wake."""
    guards = [picture.saved.guards.by_base.get(base) for base in bases]
    return all(guard and not lost_job(guard, picture.by_key, picture.snapshot) for guard in guards)


class Totals(NamedTuple):
    flagged: int = 0
    running: int = 0
    pending: int = 0
    in_trouble: int = 0


def totals(picture: Picture) -> Totals:
    """Count flagged rows, with a pipeline as one, and live jobs and tasks."""
    flagged: set[int | str] = set()
    running = pending = in_trouble = 0
    for row in before_ended(picture.rows):
        if row.flagged:
            flagged.add(picture.pipelines.key_of.get(row.jobs[0].base, row.key))
        in_trouble += sum(job.running for job in row.warned)
        if row.state in FINAL:
            continue
        for job in row.jobs:
            if job.in_queue and job.state in WAITING:
                pending += job.weight
            elif job.running:
                running += 1
    return Totals(len(flagged), running, pending, in_trouble)
