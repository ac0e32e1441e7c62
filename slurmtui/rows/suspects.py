"""Nodes that look at fault. It takes evidence, since a rerun elsewhere spoils a comparison."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import groupby

from slurmtui.model.job import Job
from slurmtui.rows.flags import Findings
from slurmtui.rows.row import Row
from slurmtui.rows.saved_actions import SavedActions
from slurmtui.work.record import Work

_SEVERAL = 3
_CHANCE = 0.005
_HARDWARE_COUNTS_FOR = 86400
_LONGEST_PERIOD = 16

WorkOf = Callable[[Job], Work]


def find_suspects(
    rows: Sequence[Row],
    troubled: Sequence[Row],
    findings: Findings,
    saved: SavedActions,
    family_of: Callable[[Job], str],
    work_of: WorkOf,
    now: float,
) -> dict[str, str]:
    """Return each suspect node with the evidence against it."""
    suspects: dict[str, str] = {}
    confined = []  # Groups of failures that all happened on one node.
    for jobs in _alike_failures(troubled, findings):
        if findings[jobs[0].attempt].hardware:
            suspects |= _hardware_faults(jobs, findings, now)
            continue
        # A pinned job had no chance to fail anywhere else.
        free = [job for job in jobs if not _was_pinned(job, saved)]
        if len(free) >= _SEVERAL and len(jobs[0].nodes) == 1 and len({job.node_list for job in jobs}) == 1:
            confined.append(free)

    namesakes = _ended_by_name(rows, {jobs[0].name for jobs in confined})
    for jobs in confined:
        family = family_of(jobs[0])
        siblings = [job for job in namesakes[jobs[0].name] if family_of(job) == family]
        if evidence := _evidence([job for job in jobs if family_of(job) == family], siblings, work_of):
            suspects.setdefault(jobs[0].nodes[0], evidence)
    return suspects


def _alike_failures(troubled: Sequence[Row], findings: Findings) -> list[list[Job]]:
    """The failures, grouped by their name and their error."""
    alike: dict[tuple[str, str], list[Job]] = defaultdict(list)
    for row in troubled:
        for job in row.troubled:
            finding = findings.get(job.attempt)
            if finding and job.node_list and job.state != "CANCELLED":
                alike[job.name, finding.likeness].append(job)
    return list(alike.values())


def _ended_by_name(rows: Sequence[Row], names: set[str]) -> dict[str, list[Job]]:
    if not names:
        return {}
    ended: dict[str, list[Job]] = {name: [] for name in names}
    for row in rows:
        if row.jobs[0].name in names:
            ended[row.jobs[0].name] += [job for job in row.jobs if job.ended and job.node_list]
    return ended


def _worked(job: Job) -> bool:
    return job.state == "COMPLETED" and not job.died


def _was_pinned(job: Job, saved: SavedActions) -> bool:
    return bool(saved.original(job) or (job.queued and job.queued.required_nodes and job.restarts))


def _hardware_faults(jobs: Sequence[Job], findings: Findings, now: float) -> dict[str, str]:
    faults = {}
    for job in jobs:
        finding = findings[job.attempt]
        only_node = job.nodes[0] if len(job.nodes) == 1 else ""
        node = finding.node if finding.node in job.nodes else only_node
        if node and (job.end or now) > now - _HARDWARE_COUNTS_FOR:
            faults[node] = "a GPU fault" if finding.cause == "gpu-fault" else "a node failure"
    # Code that gets the same error from the GPUs of several nodes is more likely at fault than all of them.
    follows_the_code = findings[jobs[0].attempt].cause == "gpu-fault" and len(faults) >= _SEVERAL
    return {} if follows_the_code else faults


def _evidence(failed: list[Job], siblings: list[Job], work_of: WorkOf) -> str:
    node_list = failed[0].node_list
    here = [job for job in siblings if job.node_list == node_list]
    completed_elsewhere = [job for job in siblings if _worked(job) and job.node_list != node_list]
    if len(completed_elsewhere) < _SEVERAL or _parameters_explain(failed, siblings, work_of):
        return ""
    if _independent_failures(failed, siblings, completed_elsewhere, work_of) < _SEVERAL:
        return ""
    if not any(map(_worked, here)):
        return f"{len(here)} of {len(here)} failed here"
    # The first failure had to land somewhere. The chance is that of all the others landing with it.
    if (len(here) / len(siblings)) ** (len(failed) - 1) < _CHANCE:
        return f"{len(failed)} failed alike, only here"
    return ""


def _independent_failures(failed: list[Job], siblings: list[Job], completed: list[Job], work_of: WorkOf) -> int:
    """Jobs with consecutive ids tend to share their parameters and code, so a run of failures counts as one."""
    if not failed[0].in_array and _same_work_completed_meanwhile(failed, completed, work_of):
        return len(failed)
    attempts = {job.attempt for job in failed}
    in_order = sorted(siblings, key=lambda job: (job.base, job.task_id or 0))
    return sum(failing for failing, _ in groupby(in_order, key=lambda job: job.attempt in attempts))


def _same_work_completed_meanwhile(failed: list[Job], completed: list[Job], work_of: WorkOf) -> bool:
    def whole(job: Job) -> object:
        work = work_of(job)
        return work.outline, work.script, sorted(work.given_variables.items())

    work = work_of(failed[0])
    if work.reads is None or work.unknown_variables or work.script_is == "unknown":
        return False
    first, last = min(job.submit for job in failed), max(job.end or 0 for job in failed)
    meanwhile = [job for job in completed if job.submit <= last and (job.end or 0) >= first]
    return any(whole(job) == whole(failed[0]) for job in meanwhile[:100])


def _parameters_explain(failed: list[Job], siblings: list[Job], work_of: WorkOf) -> bool:
    """Whether the failures have a value, or a range of values, that no completed sibling has."""
    completed = [job for job in siblings if _worked(job)]
    bad, good = ([_values(job, work_of(job)) for job in jobs] for jobs in (failed, completed))
    for name in bad[0]:
        failing, working = ({values.get(name, "") for values in each} for each in (bad, good))
        if failing.isdisjoint(working) and (len(failing) == 1 or _lie_apart(failing, working)):
            return True
    return False


def _values(job: Job, work: Work) -> dict[str, str]:
    from slurmtui.work.named_values import named_values

    values = {f"argument {at}": word for at, word in enumerate(work.arguments)}
    values |= dict(named_values([*work.arguments, *work.program.split()]))
    values |= {name: value or "" for name, value in work.given_variables.items()}
    if job.task_id is not None and b"SLURM_ARRAY_TASK_ID" in (work.script or b""):
        # A grid's innermost parameter repeats every few tasks, and so can the nodes.
        values |= {f"index mod {period}": f"{job.task_id % period}th" for period in range(2, _LONGEST_PERIOD + 1)}
    return values


def _lie_apart(failing: set[str], working: set[str]) -> bool:
    try:
        bad, good = (sorted(map(float, values)) for values in (failing, working))
    except ValueError:
        return False
    return bad[0] > good[-1] or bad[-1] < good[0]
