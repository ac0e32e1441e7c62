"""The choices that the form opens with: other nodes than one at fault, and more of what ran out."""

import math

from slurmtui.model.job import Job
from slurmtui.rerun.plan.limits import most_memory, most_time
from slurmtui.rerun.plan.placement import asked_for_nodes
from slurmtui.rerun.request.facts import Choices, Facts, Source
from slurmtui.rows.run_wording import time_needed

_MARGIN = 1.15


def usual_choices(facts: Facts) -> Choices:
    return Choices(nodes="any" if facts.copying else facts.settings.nodes)


def propose(facts: Facts) -> Choices:
    picture = facts.picture
    jobs = [(source, job) for source in facts.sources for job in source.jobs]
    choices = usual_choices(facts)._replace(downstream=bool(facts.downstream))
    at_fault = any(node in picture.suspects for _, job in jobs for node in job.nodes)
    if at_fault and not any(map(asked_for_nodes, facts.sources)):
        choices = choices._replace(nodes="other")
    if any(source.work.edited for source in facts.sources):
        return choices  # The edit may be the fix, and an option would override it.
    return choices._replace(time=_more_time(jobs, facts), memory=_more_memory(jobs, facts))


def _more_time(jobs: list[tuple[Source, Job]], facts: Facts) -> int | None:
    """A longer limit, if one of the jobs ran out of time without hanging and the site allows more."""
    picture = facts.picture
    late = [(source, job) for source, job in jobs if job.state == "TIMEOUT" and not picture.finding(job).hung_after]
    if not late:
        return None
    had = max(job.time_limit or 0 for _, job in jobs)
    needed = [seconds for _, job in late if (seconds := time_needed(job, picture))]
    wanted = _rounded_up(max(needed) * _MARGIN) if needed else 2 * had
    ceilings = [most_time(source, job, facts) for source, job in late]
    time = min([wanted, *filter(None, ceilings)])
    return time if time > had else None


def _more_memory(jobs: list[tuple[Source, Job]], facts: Facts) -> int | None:
    """Up to twice the memory, if one of the jobs ran out of it and the site allows more."""
    picture = facts.picture
    starved = [(source, job) for source, job in jobs if picture.finding(job).cause == "host-oom" and job.tres.memory]
    if not starved:
        return None
    had = max(job.memory_per_node for _, job in jobs)
    ceilings = [most_memory(source, job, facts) for source, job in starved]
    memory = min([2 * had, *filter(None, ceilings)])
    return memory if memory > had else None


def _rounded_up(seconds: float) -> int:
    step = 900 if seconds > 3600 else 60
    return step * math.ceil(seconds / step)
