"""What the user changed with slurmtui while a job waited. Its command line knows nothing of that."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from slurmtui.model.job import Job
from slurmtui.model.units import megabytes, rounded_limit
from slurmtui.rows.row import Row
from slurmtui.store.records import Attempts, JobEdit, base_of
from slurmtui.store.store import Store


def edits_by_base(store: Store) -> dict[int, list[JobEdit]]:
    found = defaultdict(list)
    for edit in store.records("edits", JobEdit).values():
        for base in set(map(base_of, edit.of)):
            found[base].append(edit)
    return found


def edited_to(edits: Sequence[JobEdit], row: Row, job: Job) -> JobEdit:
    """All the edits of a job as one, the later ones on top. `edits` come oldest first."""
    values: dict[str, Any] = {}
    for edit in edits:
        targets = Attempts(edit.of)
        if any(attempt in targets for attempt in row.attempts(job)):
            values |= {name: value for name, value in edit._asdict().items() if value is not None and name != "of"}
    return _still_held(JobEdit({})._replace(**values), job)


def _still_held(edit: JobEdit, job: Job) -> JobEdit:
    """Without what the job's record contradicts, since scontrol or a requeue may have changed it again."""
    if edit.time and rounded_limit(edit.time) != job.time_limit:
        edit = edit._replace(time=None)
    if edit.memory and edit.memory != megabytes(job.memory_per_node):
        edit = edit._replace(memory=None)
    if edit.cpus and job.requested and job.requested.cpus % edit.cpus:
        edit = edit._replace(cpus=None)
    if edit.gpus is not None and job.tres.gpus not in (edit.gpus, edit.gpus * job.tres.nodes):
        edit = edit._replace(gpus=None)
    if edit.partition and not set(job.partition.split(",")) <= set(edit.partition.split(",")):
        edit = edit._replace(partition=None)
    if edit.qos and edit.qos.lower() != job.qos.lower():
        edit = edit._replace(qos=None)
    return edit
