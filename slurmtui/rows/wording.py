"""What a row or a job says: its mark, its state, and where it is or why. Each comes with a theme role."""

from collections.abc import Sequence

from slurmtui.launchers.verdict import has_bad_step
from slurmtui.model import hostlist
from slurmtui.model.job import FAILURES, UNKNOWN, WAITING, Job
from slurmtui.model.site import out_of_service
from slurmtui.rows.groups import by_cause
from slurmtui.rows.pending import why_waiting
from slurmtui.rows.picture import Picture
from slurmtui.rows.row import Fate, Row
from slurmtui.system.text import listed, minutes

Said = tuple[str, str]

_SHORT_STATES = {"OUT_OF_MEMORY": "OOM", "COMPLETING": "ENDING", "CONFIGURING": "STARTING"}
_FATES = {"rerun": "rerun", "by hand": "probably rerun as", "continued": "continued as"}
_MOST_NODES = 200
_NEAR_LIMIT = 0.9


def state_mark(state: str) -> Said:
    if state == "COMPLETED":
        return "✓", "done"
    if state in FAILURES:
        return "✗", "failed"
    if state in ("CANCELLED", UNKNOWN):
        return "⊘" if state == "CANCELLED" else "?", "muted"
    return ("○", "pending") if state in WAITING else ("●", "running")


def outcome(job: Job) -> str:
    """Its state, as it would have been if its script had passed on its program's death."""
    return "FAILED" if job.died else job.state


def has_failed_step(job: Job) -> bool:
    return job.state == "COMPLETED" and has_bad_step(job) and not job.died


def job_mark(job: Job, row: Row) -> Said:
    fate = row.fate_of(job)
    if fate and fate.id:
        return "↻", state_mark(outcome(fate.job))[1] if fate.job else "muted"
    if fate:
        return "×", "muted"
    if outcome(job) != "COMPLETED" and not job.running and job in row.flagged:
        return "✗", "failed"
    if has_failed_step(job):
        return "!", "warning"
    if job.restarts and not job.ended:
        return "↻", state_mark(job.state)[1]
    return ("×", "muted") if outcome(job) in FAILURES else state_mark(job.state)


def row_mark(row: Row) -> Said:
    if row.flagged:
        return "✗", "failed"
    if row.counts is None:
        return job_mark(row.jobs[0], row)
    if row.pipeline and row.pipeline.done == row.pipeline.total:
        return state_mark("COMPLETED")
    mark, role = state_mark(row.state)
    has_failed = row.state in FAILURES or (row.state == "COMPLETED" and not _all_handled(row))
    if has_failed and not any(fate.id for fate in row.fates.values()):
        return "×", "muted"
    if row.state == "COMPLETED" and any(map(has_failed_step, row.jobs)):
        return "!", "warning"
    return ("↻", role) if row.earlier or any(fate.id for fate in row.fates.values()) else (mark, role)


def _all_handled(row: Row) -> bool:
    return all(job in row.fates and row.fates[job].kind == "handled" for job in row.troubled)


def short_state(state: str) -> str:
    return _SHORT_STATES.get(state, state)


def row_state(row: Row) -> Said:
    """For an array, the count of what matters most: its flagged tasks, else those in its overall state."""
    if row.counts is None:
        role = "muted" if row.fates else state_mark(row.state)[1]
        return short_state(row.state), "failed" if row.flagged else role
    if row.flagged:
        # A pipeline counts its failures, and not the jobs that they keep from starting.
        flagged = [job for job in row.flagged if job.ended or not row.pipeline] or row.flagged
        states = {"DIED" if job.died else job.state for job in flagged}
        state = short_state(states.pop()) if len(states) == 1 else "FAILED"
        return f"{sum(job.weight for job in flagged):,} {state}", "failed"
    if row.pipeline and row.state != "COMPLETED":
        return f"{row.pipeline.done:,} of {row.pipeline.total:,} done", state_mark(row.state)[1]
    count = row.counts.get(row.state)
    role = "muted" if row.state in FAILURES else state_mark(row.state)[1]
    whole = len(row.counts) == 1 and row.state in ("COMPLETED", "CANCELLED")
    return (short_state(row.state) if whole or not count else f"{count:,} {short_state(row.state)}"), role


def fate_words(fate: Fate, of_array: bool = False) -> str:
    if not fate.id:
        return {"dismissed": "dismissed", "handled": "its launcher has dealt with it"}.get(fate.kind, "")
    name = fate.id.partition("_")[0] if of_array else fate.id
    return f"{_FATES[fate.kind]} {name}" + (f" {state_mark(outcome(fate.job))[0]}" if fate.job and not of_array else "")


def job_why(job: Job, row: Row, picture: Picture, now: float) -> Said:
    fate = row.fate_of(job)
    if fate and fate.id:
        return fate_words(fate), "muted"
    if fate and fate.kind == "handled":
        return f"{fate_words(fate)} · {picture.finding(job).summary}", "muted"
    if job.pending:
        return _why_pending(job, row, picture, now)
    if job.state == UNKNOWN:
        lost = "accounting has no end for it yet" if picture.snapshot.has_accounting else "its end was not seen"
        return f"left the queue; {lost}", "muted"
    if has_failed_step(job):
        return picture.finding(job).summary, "warning"
    if job.attempt in picture.skipped:
        return picture.finding(job).summary, "muted"
    if outcome(job) in FAILURES or (job.state == "CANCELLED" and (fate or job in row.flagged)):
        if job not in row.flagged:
            return picture.finding(job).summary, "muted"
        return picture.finding(job).summary + remark([job], picture), "text"
    return _where(job, picture, now)


def _why_pending(job: Job, row: Row, picture: Picture, now: float) -> Said:
    why = why_waiting(job, picture.snapshot.nodes, now)
    if job in row.flagged:
        errors = [rerun.error for rerun in picture.saved.reruns.get(job.base, ()) if rerun.error]
        return f"held: {errors[-1]}" if errors and why == "held" else why, "failed"
    if job.attempt in picture.stuck:
        return picture.stuck[job.attempt], "muted"
    is_rerun = job.restarts or picture.saved.original(job)
    if is_rerun and not why.endswith("again") and "U unpins" not in why:  # That hint needs the room.
        return f"rerun, {why}", "muted"
    return why, "muted"


def _where(job: Job, picture: Picture, now: float) -> Said:
    """For a job with nothing wrong: its nodes, and what it is a rerun of."""
    if near := _near_time_limit(job, now):
        return f"{near} · {job.node_list}", "warning"
    original = picture.saved.original(job)
    attempt = f"attempt {job.restarts + 1}" if job.restarts else ""
    history = f"rerun of {original}" if original else attempt
    return " · ".join(filter(None, (job.node_list, history))), "text" if job.running else "muted"


def remark(flagged: Sequence[Job], picture: Picture) -> str:
    """What may bear on a flag, but is no reason to clear it."""
    job = flagged[0]
    if picture.saved.rerun_of(job) or (job.state == "CANCELLED" and picture.failed_attempt(job) not in (None, job)):
        return " · its rerun was cancelled or lost"
    if later := picture.look_alikes.get(job):
        return f" · a later job looks like it ({later.base})"
    return ""


def _pinned_out_of_service(job: Job, picture: Picture) -> bool:
    pinned = hostlist.expand(job.queued.required_nodes if job.queued else "")
    return bool(out_of_service(pinned, picture.snapshot.nodes))


def pending_why(jobs: Sequence[Job], row: Row, picture: Picture, now: float) -> Said:
    """For tasks that wait together, though each may have a pin of its own."""
    job = next((job for job in jobs if _pinned_out_of_service(job, picture)), jobs[0])
    why, role = job_why(job, row, picture, now)
    pins = {each.queued.required_nodes for each in jobs if each.queued}
    if len(pins) > 1 and job.queued:
        why = why.replace(f"pinned to {job.queued.required_nodes}, busy", "pinned to busy nodes")
    return why, role


def _near_time_limit(job: Job, now: float) -> str:
    if job.state == "RUNNING" and job.time_limit and (used := job.used(now)) >= _NEAR_LIMIT * job.time_limit:
        return f"{minutes(max(0, job.time_limit - used))} left"
    return ""


def has_lost_guard(row: Row, picture: Picture) -> bool:
    return picture.saved.guards.is_lost(row, picture.by_key, picture.snapshot)


def guard_words(row: Row, picture: Picture) -> str:
    if row.pipeline:
        said = [(has_lost_guard(member, picture), guard_words(member, picture)) for member in row.members]
        return max(said, key=lambda each: (each[0], len(each[1])))[1]  # The most telling.
    rerun = picture.saved.rerun_by_id.get(row.jobs[0].base)
    return picture.saved.guards.words(row, picture.by_key, picture.snapshot, rerun.base if rerun else None)


def row_why(row: Row, picture: Picture, now: float) -> Said:
    return with_guard_words(_own_why(row, picture, now), row, picture)


def with_guard_words(said: Said, row: Row, picture: Picture) -> Said:
    why, role = said
    guard = guard_words(row, picture)
    parts = (why, guard) if row.troubled or row.flagged or row.warned else (guard, why)
    return " · ".join(filter(None, parts)), role


def _own_why(row: Row, picture: Picture, now: float) -> Said:
    if row.counts is None:
        return job_why(row.jobs[0], row, picture, now)
    if failed := [job for job in row.flagged if job.ended]:
        return _causes(failed, row, picture) + remark(failed, picture), "text"
    if row.flagged:
        return job_why(row.flagged[0], row, picture, now)
    running = [job for job in row.jobs if job.running]
    fates = list(dict.fromkeys(fate_words(fate, of_array=True) for fate in row.fates.values() if fate.id))
    pending = [job for job in row.jobs if job.pending]
    if running and not any(_pinned_out_of_service(job, picture) for job in pending):
        return " · ".join([*fates[:1], _nodes_of(running)]), "text"
    if pending:
        return pending_why(pending, row, picture, now)
    if row.state == UNKNOWN and UNKNOWN not in row.counts:
        return "some of its tasks may have ended unseen", "muted"
    if fates:
        return listed(fates, 2), "muted"
    return _why_ended(row, picture, now)


def _nodes_of(running: Sequence[Job]) -> str:
    nodes = hostlist.compress({node for job in running[:_MOST_NODES] for node in job.nodes[:_MOST_NODES]})
    return f"{nodes}…" if len(running) > _MOST_NODES else nodes


def _why_ended(row: Row, picture: Picture, now: float) -> Said:
    """For a row of several that have all ended, with no flag and no rerun."""
    assert row.counts is not None
    if skipped := next((job for job in row.jobs if job.attempt in picture.skipped), None):
        return job_why(skipped, row, picture, now)
    if row.troubled:
        before = "its launcher has dealt with " if _all_handled(row) else ""
        return before + _causes(list(row.troubled), row, picture), "muted"
    if steps := sum(map(has_failed_step, row.jobs)):
        return f"a step failed in {steps:,}", "warning"
    is_one_submission = row.jobs[0].base == row.jobs[-1].base  # A fold's jobs each have a history of their own.
    original = picture.saved.original(row.jobs[0]) if is_one_submission else None
    return f"rerun of {original.partition('_')[0]}" if original else f"{sum(row.counts.values()):,} in all", "muted"


def _causes(failed: list[Job], row: Row, picture: Picture) -> str:
    groups = by_cause(failed, picture)
    assert groups[0].finding
    if len(groups) > 1:
        return f"{len(groups):,} causes: " + "; ".join(group.finding.summary for group in groups[:5] if group.finding)
    # The first tasks to end all failed alike, so the rest probably will.
    doomed = (
        len(failed) >= 3 and row.is_array and row.counts and "COMPLETED" not in row.counts and row.counts.get("PENDING")
    )
    return f"all fail so far: {groups[0].finding.summary}" if doomed else groups[0].finding.summary
