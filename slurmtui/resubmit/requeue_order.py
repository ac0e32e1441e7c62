"""The requeue route: the controller runs its own copy of the job again, under the same id."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from slurmtui.logs.patterns import is_unique, tagged
from slurmtui.model import Job
from slurmtui.resubmit.plan import Choices, Order, Place, Source
from slurmtui.resubmit.remarks import Remarks
from slurmtui.units import megabytes, slurm_time


def can_requeue(job: Job, source: Source, choices: Choices) -> bool:
    request = source.request
    as_it_was = (
        (choices.script == "original" or not request.edited)
        and choices.options in (None, request.options)
        and choices.arguments in (None, request.arguments)
        and choices.cpus is choices.gpus is None
        and not choices.variables
    )
    # Tasks that never started share one record, and requeueing one revives them all.
    started = job.in_queue and job.start is not None and job.waiting is None
    return bool(as_it_was and started and job.queued and job.queued.requeueable and not job.queued.deadline)


def requeue_orders(
    source: Source, jobs: Sequence[Job], places: Mapping[Job, Place], choices: Choices, say: Remarks
) -> list[Order]:
    # Left alone a requeued job waits two minutes, and with `now` its launch can be refused.
    fields = {"StartTime": "now+5"}
    expected: dict[str, object] = {}
    if choices.time:
        fields["TimeLimit"], expected["time_limit"] = slurm_time(choices.time), -(-choices.time // 60) * 60
    if choices.memory:
        fields["MinMemoryNode"] = str(megabytes(choices.memory))
    if choices.partition:
        fields["Partition"] = expected["partition"] = choices.partition

    by_log_names = defaultdict(list)
    for job in jobs:
        by_log_names[tuple(_log_fields(job, source).items())].append(job)
    say.note("Requeued: the same id, script, arguments and environment. The failed attempt's log is kept.")
    return [
        Order(source, tuple(alike), places, fields=fields | dict(names), expected=expected)
        for names, alike in by_log_names.items()
    ]


def _log_fields(job: Job, source: Source) -> dict[str, str]:
    """A requeue empties the log, so the rerun gets names of its own."""
    if source.launcher and source.launcher.keeps_log_names:
        return {}
    fields = {}
    for name, pattern in zip(("StdOut", "StdErr"), source.log_patterns[job.submit], strict=True):
        if pattern and not pattern.startswith("/dev/"):
            attempt = f"try{(job.restarts or 0) + 2}"
            fields[name] = tagged(pattern, attempt if is_unique(pattern, job) else f"%A.{attempt}")
    return fields
