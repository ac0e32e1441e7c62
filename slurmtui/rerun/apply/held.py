"""Setting up a rerun that Slurm holds, and reading that back.

All of this works from the saved record alone, so that a later start can finish what a killed process began.
"""

import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence

from slurmtui.model import hostlist
from slurmtui.model.cluster import Cluster, Pin
from slurmtui.model.ids import compact_ids
from slurmtui.model.job import Job
from slurmtui.rerun.apply.arrival import records_of
from slurmtui.rerun.request.lineage import task_ids
from slurmtui.rerun.request.steps import Steps, TaskNodes
from slurmtui.store.records import Rerun
from slurmtui.system.errors import Refused

STALE_FOR = 35  # Seconds. A site's wrapper may answer squeue from a cache.


class Distorted(Refused):
    """Slurm took an edit, but this job came out of it wrong."""


def read_back(cluster: Cluster, rerun: Rerun, is_done: Callable[[list[Job]], object] = bool) -> list[Job]:
    """The rerun's records, once they show what Slurm has accepted, or else as they are when time is up."""
    deadline, pause = time.monotonic() + STALE_FOR, 0.5
    while True:
        found = records_of(rerun, cluster.queue(rerun.id or rerun.base))
        if is_done(found) or time.monotonic() >= deadline:
            return found
        time.sleep(pause)
        pause = min(2 * pause, 4)


def is_held(job: Job) -> bool:
    return bool(job.queued and job.queued.held)


def set_up(cluster: Cluster, rerun: Rerun, steps: Steps, held: list[Job], pinned: Callable[[int], None]) -> list[Job]:
    """Return the held records as they read back, or raise Refused with what would not be as planned."""
    merged = not held[0].stderr
    try:
        # Before the fields, since a new partition is refused while the old nodes are required.
        _pin(cluster, steps, held, pinned)
        if steps.fields:
            cluster.update(compact_ids(held), steps.fields)
    except Refused as refusal:
        raise Refused(f"Slurm refused to edit it ({refusal})") from refusal

    def is_set_up(jobs: list[Job]) -> bool:
        is_pinned = bool(jobs) and not wrong_nodes(cluster, steps, jobs)
        return is_pinned and all(_has_new_log(job, steps.fields) for job in jobs)

    held = read_back(cluster, rerun, lambda jobs: is_set_up(jobs) or not all(map(is_held, jobs)))
    if not held:
        raise Refused("Slurm no longer shows the held job")
    if wrong := wrong_nodes(cluster, steps, held):
        raise Refused(f"Slurm did not take the nodes for {wrong[0].id}")
    # A stderr that seemed merged and now shows by itself was given the old log's name, and has stayed with it.
    stayed = merged and "StdOut" in steps.fields and any(job.stderr for job in held)
    if stayed or not all(_has_new_log(job, steps.fields) for job in held):
        raise Distorted("Slurm did not take a new log name, so the rerun would erase the old log")
    return held


def _has_new_log(job: Job, fields: Mapping[str, str]) -> bool:
    shown = {"StdOut": job.stdout, "StdErr": job.stderr or job.stdout}
    return all(fields[name] == shown[name] for name in shown.keys() & fields.keys())


def _pin(cluster: Cluster, steps: Steps, held: list[Job], pinned: Callable[[int], None]) -> None:
    """Send only what changes. Slurm takes exclusions for many tasks at once, and required nodes for one at a time."""
    exclusions = _exclusions(cluster, steps, held)
    pins, by_exclusion = [], defaultdict(list)
    for job, place in _placed(steps, held):
        excluded = _nodes(exclusions.get(job.raw_id, ""))
        unwanted = excluded | _nodes(place.avoided)
        new_exclusion = None if unwanted == excluded else hostlist.compress(unwanted)
        # A job's own list of nodes may be only a part of what it may get, so even a right list needs the count.
        if _required(job) != _nodes(place.required) or (place.required and steps.with_count):
            pins.append(Pin(job.id, place.required, new_exclusion, steps.with_count))
        elif new_exclusion is not None:
            by_exclusion[new_exclusion].append(job)
    for nodes, jobs in by_exclusion.items():
        cluster.update(compact_ids(jobs), {"ExcNodeList": nodes})
    at_once = 5 if cluster.site().rations_calls else 250  # Some seconds' worth, so that progress shows.
    for start in range(0, len(pins), at_once):
        cluster.pin(pins[start : start + at_once])
        pinned(min(start + at_once, len(pins)))


def wrong_nodes(cluster: Cluster, steps: Steps, jobs: Sequence[Job]) -> list[Job]:
    """The tasks that are not bound to their nodes as planned."""
    exclusions = _exclusions(cluster, steps, jobs)
    wrong = []
    for job, place in _placed(steps, jobs):
        wanted = _nodes(place.required)
        # A requeued job shows its last run's count of nodes.
        wrong_count = wanted and not job.restarts and job.tres.nodes != len(wanted)
        avoids_them = _nodes(place.avoided) <= _nodes(exclusions.get(job.raw_id, ""))
        if _required(job) != wanted or wrong_count or not avoids_them:
            wrong.append(job)
    return wrong


def _exclusions(cluster: Cluster, steps: Steps, jobs: Sequence[Job]) -> dict[int, str]:
    """A job that goes back to its nodes has not excluded them, so only other nodes are worth a call."""
    return cluster.exclusions(jobs[0].base) if any(place.avoided for place in steps.places) else {}


def _placed(steps: Steps, jobs: Sequence[Job]) -> list[tuple[Job, TaskNodes]]:
    places = {index: place for place in steps.places for index in task_ids(place.tasks)}
    return [(task, places[task.task_id]) for job in jobs for task in job.singly() if task.task_id in places]


def _required(job: Job) -> set[str]:
    return _nodes(job.queued.required_nodes if job.queued else "")


def _nodes(node_list: str) -> set[str]:
    return set(hostlist.expand(node_list))
