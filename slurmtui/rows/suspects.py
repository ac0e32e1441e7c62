"""Nodes that look at fault. It takes evidence, since a rerun elsewhere spoils a comparison."""

from collections import defaultdict
from collections.abc import Sequence

from slurmtui.model import Job
from slurmtui.rows.flags import Findings
from slurmtui.rows.notes import Notes
from slurmtui.rows.row import Row

_SEVERAL = 3
_CHANCE = 0.005
_HARDWARE_COUNTS_FOR = 86400


def find_suspects(
    rows: Sequence[Row], troubled: Sequence[Row], findings: Findings, notes: Notes, now: float
) -> dict[str, str]:
    """Return each suspect node with the evidence against it."""
    suspects = {}
    alike: dict[tuple[str, str], list[Job]] = defaultdict(list)
    for row in troubled:
        for job in row.troubled:
            finding = findings.get(job.attempt)
            if finding is None or not job.node_list or job.state == "CANCELLED":
                continue
            only_node = job.nodes[0] if len(job.nodes) == 1 else ""
            node = finding.node if finding.node in job.nodes else only_node
            if finding.hardware and node and (job.end or now) > now - _HARDWARE_COUNTS_FOR:
                suspects[node] = "a GPU fault" if finding.cause == "gpu-fault" else "a node failure"
            # A pinned job had no chance to fail anywhere else.
            elif not notes.original(job) and not (job.queued and job.queued.required_nodes and job.restarts):
                alike[job.name, finding.likeness].append(job)

    confined = [jobs for jobs in alike.values() if len(jobs) >= _SEVERAL and len({j.node_list for j in jobs}) == 1]
    names = {jobs[0].name for jobs in confined}
    peers: dict[str, list[Job]] = defaultdict(list)
    for row in rows if names else ():
        if row.jobs[0].name in names:
            peers[row.jobs[0].name] += [job for job in row.jobs if job.ended and job.node_list]
    for jobs in confined:
        if len(jobs[0].nodes) == 1 and (evidence := _evidence(jobs, peers[jobs[0].name])):
            suspects.setdefault(jobs[0].nodes[0], evidence)
    return suspects


def _evidence(failed: list[Job], peers: list[Job]) -> str:
    here = [job for job in peers if job.node_list == failed[0].node_list]
    if sum(job.state == "COMPLETED" for job in peers if job.node_list != failed[0].node_list) < _SEVERAL:
        return ""
    if not any(job.state == "COMPLETED" for job in here):
        return f"{len(here)} of {len(here)} failed here"
    # The first failure had to land somewhere. The chance is that of all the others landing with it.
    if (len(here) / len(peers)) ** (len(failed) - 1) < _CHANCE:
        return f"{len(failed)} failed alike, only here"
    return ""
