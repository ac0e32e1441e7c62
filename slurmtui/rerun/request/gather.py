"""Gathering all that a plan needs: the only part of planning that asks Slurm or reads files."""

import os
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress

from slurmtui.logs.launchers import Sign, recognise
from slurmtui.logs.patterns import log_patterns
from slurmtui.model.cluster import Cluster
from slurmtui.model.ids import brief_ids
from slurmtui.model.job import Attempt, Job, one_per_submit
from slurmtui.model.site import Limits, Partition, Reservation
from slurmtui.rerun.request.downstream import is_left_undone
from slurmtui.rerun.request.facts import Facts, Source
from slurmtui.rerun.request.lineage import Lineage
from slurmtui.rerun.request.own_edits import edits_by_base
from slurmtui.rerun.request.refused_edits import refused_edits
from slurmtui.rows.arrange import among
from slurmtui.rows.picture import Picture
from slurmtui.rows.row import Row
from slurmtui.rows.wording import has_failed_step
from slurmtui.session.session import Session
from slurmtui.system.errors import NoAccounting, Refused, SlurmUnavailable
from slurmtui.system.workers import Future
from slurmtui.work.environment import describe
from slurmtui.work.files import with_overrides
from slurmtui.work.inputs import Variables, changed_inputs
from slurmtui.work.reader import WorkReader
from slurmtui.work.record import Work
from slurmtui.work.saving import without_secrets
from slurmtui.work.script_file import judged_beside

ACCEPTED = "accepted environment: "
_SUBMIT_LINE_LAGS = 12  # Seconds after a job's end. 22.05 writes to its database every five.
_MOST_TASKS_FOR_INPUTS = 20


def rerun_targets(jobs: Sequence[Job], picture: Picture, any_state: bool = False) -> list[Job]:
    """Of each submission: what is flagged, or else what failed, or else all of it, to be refused with a reason."""
    by_base = defaultdict(list)
    for job in jobs:
        by_base[job.base].append(job)
    targets: list[Job] = []
    for own in by_base.values():
        row = picture.row_of(own[0])
        failed = [job for job in own if picture.failed_attempt(job) or is_left_undone(job, picture)]
        targets += own if any_state else among(failed, row.flagged) or failed or own
    return targets


def gather(
    session: Session,
    targets: Sequence[Job],
    any_state: bool = False,
    just_read: bool = False,
    live: bool = False,
    copying: bool = False,
    downstream: Sequence[Job] = (),
) -> Facts:
    """Read the targets' states afresh, unless they were read a moment ago, then how each was submitted.

    With `live`, jobs that have not ended are taken too. A guard asks its questions about them beforehand.
    With `copying`, so are those that were rerun already. The `downstream` jobs are gathered beside the targets.
    """
    cluster = session.cluster
    if not cluster.own:
        raise Refused(f"these are {cluster.user}'s jobs, which slurmtui only reads")
    follow = {job.base for job in downstream} - {job.base for job in targets}
    targets = [*targets, *downstream]
    if not just_read:
        session.refresh({job.base for job in targets if not job.is_launch})
    picture = _with_submit_lines(session, targets)
    chosen, refused = _choose(targets, picture, any_state, live, copying)
    reruns = picture.saved.rerun_keys
    today = session.files.machine.environment()
    refusals = [_said_of(jobs, reason) for reason, jobs in refused.items()]
    accepted = bool(session.store.actions.get("preferences", ACCEPTED + describe(today)))
    facts = Facts(
        picture, [], refusals, session.settings, today, accepted, copying=copying, id_suffix=session.id_suffix
    )
    if not chosen:
        return facts

    # None of these needs another's answer, and over SSH each takes several round trips.
    site = cluster.site()
    works = Future(lambda: _works(session, picture, chosen, today))
    limits = Future(lambda: _qos_limits(cluster, {jobs[0].qos for jobs in chosen.values()}))
    places = Future(lambda: _places(session))
    _read_causes(session, picture, chosen)
    edits = edits_by_base(session.store)
    sources = []
    for key, work in works.result().items():
        jobs = tuple(chosen[key])
        source = _source(session, picture.by_key[key], jobs, work, frozenset(reruns.get(jobs[0].base, ())))
        own_limits = limits.result().get(jobs[0].qos, Limits())
        sources.append(source._replace(limits=own_limits, edits=edits.get(jobs[0].base, ())))
    partitions, reservations = places.result()
    return facts._replace(
        picture=session.picture,
        sources=[source for source in sources if source.jobs[0].base not in follow],
        downstream=[source._replace(is_downstream=True) for source in sources if source.jobs[0].base in follow],
        partitions=partitions,
        reservations=reservations,
        now=cluster.now(),
        refused_edits=refused_edits(session.store),
        rations_calls=site.rations_calls,
        can_rename_stderr=site.version >= "24.11",
    )


def _choose(
    targets: Sequence[Job], picture: Picture, any_state: bool, live: bool, copying: bool
) -> tuple[dict[str, list[Job]], dict[str, list[Job]]]:
    """Return the fresh records of what may run again, by its row's key, and the other targets, by the reason."""
    chosen: dict[str, list[Job]] = defaultdict(list)
    refused: dict[str, list[Job]] = defaultdict(list)
    current, lineage = _current(picture), Lineage(picture)
    for target in targets:
        row, job = picture.row_of(target), current(target)
        judged = job._replace(state="FAILED") if job and live else job
        if job and copying:
            reason = _why_not_a_batch_job(job)
        else:
            reason = _refusal(target, judged, row, picture, any_state or live)
        if reason:
            refused[reason].append(target)
        elif job:
            chosen[row.key].append(lineage.with_its_pin(job))
    return chosen, refused


def _read_causes(session: Session, picture: Picture, chosen: Mapping[str, list[Job]]) -> None:
    """The causes decide whether a node looks at fault, and whether a rerun failed as before."""
    session.read_causes(job for key in chosen for job in picture.by_key[key].troubled)
    timed_out = [job for jobs in chosen.values() for job in jobs if job.state == "TIMEOUT"]
    if timed_out:  # Their logs may show how long they need.
        session.read_runs(timed_out[:_MOST_TASKS_FOR_INPUTS])
    session.read_suspects({picture.by_key[key].name for key in chosen})


def _works(
    session: Session, picture: Picture, chosen: Mapping[str, list[Job]], today: Mapping[str, str]
) -> dict[str, Work]:
    """How each row's chosen jobs were submitted."""
    session.store.refresh_shards(jobs[0].base for jobs in chosen.values())
    reader, variables = WorkReader(session.store), Variables(session.store.folder)
    works = {}
    for key, jobs in chosen.items():
        work = variables.with_reads(_work(session, reader, picture.by_key[key], jobs), jobs[0])
        work = with_overrides(work, jobs[0].work_dir, session.files)
        if not work.recorded:  # The form must not show them.
            work = without_secrets(work, today)._replace(environment=work.environment)
        works[key] = work
    return works


def _qos_limits(cluster: Cluster, names: Iterable[str]) -> dict[str, Limits]:
    """A site may hide any of its limits. Slurm then judges the rerun alone."""
    with suppress(SlurmUnavailable):
        return {qos: cluster.limits(qos) for qos in names}
    return {}


def _places(session: Session) -> tuple[dict[str, Partition], list[Reservation]]:
    """It also reads the nodes into the picture."""
    partitions: dict[str, Partition] = {}
    reservations: list[Reservation] = []
    with suppress(SlurmUnavailable):
        partitions = session.cluster.partitions()
        reservations = session.cluster.reservations()
    session.read_nodes()
    return partitions, reservations


def _current(picture: Picture) -> Callable[[Job], Job | None]:
    """Return a function that gives a target's fresh record, or None when it is no longer the latest attempt."""
    indexed: dict[int, dict[Attempt, list[Job]]] = {}

    def current(target: Job) -> Job | None:
        if target.base not in indexed:
            indexed[target.base] = defaultdict(list)
            for job in picture.row_of(target).jobs:
                indexed[target.base][job.attempt].append(job)
        for job in indexed[target.base].get(target.attempt, ()):
            if job.task_range is None:
                return job
            if shared := job.task_range & target.indices:
                return job._replace(task_range=shared)
        return None

    return current


def _said_of(jobs: Sequence[Job], reason: str) -> str:
    each = "each of " if sum(job.weight for job in jobs) > 1 else ""
    return f"{each}{brief_ids(jobs)} {reason}"


def _refusal(target: Job, job: Job | None, row: Row, picture: Picture, any_state: bool) -> str:
    if target.is_launch:
        return _why_not_a_batch_job(target)
    if job is None:
        return "has not ended" if not target.ended else f"was already rerun, as {target.base}"
    fate = row.fate_of(job)
    if (rerun := picture.saved.rerun_of(job)) and fate and fate.kind == "rerun":
        return f"was already rerun, as {rerun.id or job.base}"
    if not (job.ended and (any_state or picture.failed_attempt(job) or is_left_undone(job, picture))):
        if job.state == "CANCELLED":
            return "was cancelled, which is no failure: rerun it with R, or --any-state"
        if any(map(picture.saved.rerun_of, row.attempts(job)[:-1])):
            return f"was already rerun, as {job.base}"
        if has_failed_step(job):
            return "completed in spite of a failed step: rerun it with R, or --any-state"
        return "did not fail: run it again with R, --copy or --any-state" if job.ended else "has not ended"
    return _why_not_a_batch_job(job)


def _why_not_a_batch_job(job: Job) -> str:
    if job.is_launch:
        return "is a launcher, not a job: run its command again"
    if job.interactive:
        return "was interactive, so it has no script to run again"
    if job.het_offset is not None:
        return "is part of a heterogeneous job, which Slurm cannot pin: submit it again by hand"
    return ""


def _with_submit_lines(session: Session, targets: Sequence[Job]) -> Picture:
    """A job that failed at once can end before accounting has its submit line, and a rerun would then be a guess."""
    store, cluster = session.store, session.cluster
    while True:
        picture = session.picture
        if not picture.snapshot.has_accounting or picture.snapshot.accounting.error:
            return picture
        recent = {job.base: job for job in targets if cluster.now() - (job.end or job.submit) < _SUBMIT_LINE_LAGS}
        rows = [picture.row_of(job) for job in recent.values() if not job.is_launch]
        lacking = [row for row in rows if not any(job.submit_line for job in row.records)]
        if not (bases := {row.jobs[0].base for row in lacking if not store.submission(one_per_submit(row.records))}):
            return picture
        time.sleep(0.7)
        with suppress(SlurmUnavailable):
            session.read_accounting(bases)


def _best_known(jobs: Sequence[Job]) -> Job:
    return max(jobs, key=lambda job: (job.in_queue, job.task_range is None))


def _work(session: Session, reader: WorkReader, row: Row, jobs: Sequence[Job]) -> Work:
    rounds = sorted(one_per_submit(row.records), key=lambda job: job.submit)
    work = reader.read(_best_known(jobs), rounds, session.cluster)
    if not work.written_at_submit or work.changed:
        return work
    first = rounds[0]
    try:
        next_ids = session.cluster.look_up(range(first.base + 1, first.base + 200))
    except NoAccounting:
        next_ids = []
    return judged_beside(work, first, [*next_ids, *session.queued])


def _source(session: Session, row: Row, jobs: tuple[Job, ...], work: Work, reruns: frozenset[str]) -> Source:
    store, sample, options = session.store, _best_known(jobs), work.all_options
    found = session.logs.find(row.last_started(sample))
    changed = (
        path
        for job in jobs[:_MOST_TASKS_FOR_INPUTS]
        for path in changed_inputs(session.files, work, row.last_started(job))
    )
    return Source(
        row=row,
        jobs=jobs,
        work=work,
        log_patterns={job.attempt: log_patterns(job, store.sighting(job), options) for job in jobs},
        # Slurm may have the only copy of the script.
        launcher=found.launcher or recognise(Sign(script=os.fsdecode(work.script or b""))),
        throttle=_throttle(session, row, sample),
        earlier_reruns=reruns,
        changed_inputs=tuple(dict.fromkeys(changed)),
        missing_folder=found.missing_folder,
    )


def _throttle(session: Session, row: Row, sample: Job) -> int | None:
    """It can be edited, so the latest word on it counts: the controller's, then what was seen, then accounting's."""
    if sample.in_array and sample.in_queue:
        with suppress(SlurmUnavailable, Refused):
            if (throttle := session.cluster.throttle(sample)) is not None:
                return throttle
    sightings = (session.store.saved_sighting(job) for job in one_per_submit(row.records))
    seen = [*(each.throttle for each in sightings if each), *(job.throttle for job in row.records)]
    return next(filter(None, seen), None)
