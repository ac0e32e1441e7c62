"""From facts and choices to a plan. Nothing here asks Slurm or touches a file."""

from collections.abc import Sequence

from slurmtui.model.ids import JobRef, brief_ids, compact_ids
from slurmtui.model.job import Job
from slurmtui.model.units import rounded_limit
from slurmtui.rerun.plan.arrays import FEW_TASKS
from slurmtui.rerun.plan.dependents import waiting_on
from slurmtui.rerun.plan.in_order import in_order, with_dependency
from slurmtui.rerun.plan.limits import limits_passed
from slurmtui.rerun.plan.new_work import gpu_option
from slurmtui.rerun.plan.placement import asked_for_nodes, describe_places, place
from slurmtui.rerun.plan.plan import Order, Plan
from slurmtui.rerun.plan.proposal import usual_choices
from slurmtui.rerun.plan.remarks import Remarks
from slurmtui.rerun.plan.requeue import can_requeue, requeue_can_give, requeue_orders
from slurmtui.rerun.plan.submit import submit_orders
from slurmtui.rerun.request.downstream import downstream_of, unexplained_cancels
from slurmtui.rerun.request.facts import Choices, Facts, Source
from slurmtui.rerun.request.lineage import Lineage
from slurmtui.rows.picture import Picture
from slurmtui.rows.run_wording import time_needed
from slurmtui.rows.saved_actions import is_result
from slurmtui.sbatch.options import value_of
from slurmtui.store.records import Rerun
from slurmtui.system.text import listed, minutes, minutes_up, plural, size

_FEW_REQUEUES = 3  # Each takes nine calls, where a new submission takes two.
_SLOW_ANYWHERE = 100  # Tasks. Each pin is three calls to the controller.


def make_plan(facts: Facts, choices: Choices) -> Plan:
    say = Remarks()
    sources = facts.sources
    if choices.one_first and sources:
        first = sources[0].jobs[0]
        sources = [sources[0]._replace(jobs=(first.task(first.task_range[0]) if first.task_range else first,))]
    if facts.copying:
        orders = [order for source in sources for order in _orders(source, choices, facts, say)]
    else:
        orders = _orders_in_order([*sources, *_downstream(sources, choices, facts, say)], choices, facts, say)
    refusals = [*facts.refusals, *say.refusals]
    if not orders:
        return Plan(refusals=refusals)

    jobs = [job for order in orders for job in order.jobs]
    count, nodes = sum(job.weight for job in jobs), {node for job in jobs for node in job.nodes}
    if count > facts.settings.ask_over_tasks or len(nodes) > facts.settings.ask_over_nodes:
        had = f" that had {plural(len(nodes), 'node')}" if nodes else ""
        say.ask("large", f"This is a large {'copy' if facts.copying else 'rerun'}: {plural(count, 'job')}{had}.")
    waiting = [] if facts.copying else waiting_on({job.base for job in jobs}, facts.picture)
    if waiting:
        say.note(f"What waits for it ({listed(waiting)}) will wait for the rerun, once nothing else has failed.")
    summary = _summary(orders, facts.picture, facts.id_suffix)
    return Plan(
        orders=orders,
        summary=summary,
        concerns=list(say.concerns),
        notes=list(say.notes),
        refusals=refusals,
        blockers=list(say.blockers),
        remarks=list(say.briefly)[:4],
        todays_environment=say.todays_environment,
        choices=choices,
        copying=facts.copying,
        changes=list(say.changes),
    )


def _summary(orders: Sequence[Order], picture: Picture, id_suffix: str) -> str:
    own = [order for order in orders if not order.source.is_downstream] or orders
    jobs = [job for order in own for job in order.jobs]
    places = {job: order.places[job] for order in own for job in order.jobs if job in order.places}
    count = sum(job.weight for job in jobs)
    following = sum(order.weight for order in orders) - count
    then = f", then {following:,} downstream" if following else ""
    keeps_own_choice = not places and any(asked_for_nodes(order.source) for order in own)
    where = "on the nodes that it asked for" if keeps_own_choice else describe_places(places, picture)
    return f"{_what(jobs, count, id_suffix)} {where}{then}"


def _downstream(sources: Sequence[Source], choices: Choices, facts: Facts, say: Remarks) -> list[Source]:
    failed = [job for source in sources for job in source.jobs]
    cancelled = downstream_of(failed, facts.picture)
    if cancelled and not choices.downstream:
        say.note(f"Cancelled because of it, and rerun only with --downstream: {brief_ids(cancelled)}.")
    if not choices.downstream:
        return []
    if unexplained := unexplained_cancels(failed, facts.picture):
        say.note(f"There may be more downstream: it is not known what {brief_ids(unexplained)} waited for.")
    wanted = {job.attempt for job in cancelled}
    parts = [(source, tuple(job for job in source.jobs if job.attempt in wanted)) for source in facts.downstream]
    return [source._replace(jobs=jobs) for source, jobs in parts if jobs]


def _orders_in_order(sources: Sequence[Source], choices: Choices, facts: Facts, say: Remarks) -> list[Order]:
    orders: list[Order] = []
    going: set[int] = set()
    for source in in_order(sources, facts.picture):
        waiting = with_dependency(source, going, facts.picture, say)
        if waiting is None:
            continue
        # The user's changes are for the job that failed.
        own = Choices(script=choices.script) if source.is_downstream else choices
        if made := _orders(waiting, own, facts, say):
            orders += made
            going.add(facts.picture.pipelines.origin(source.jobs[0].base))
    return orders


def _what(jobs: Sequence[Job], count: int, id_suffix: str) -> str:
    if count == 1:
        return compact_ids(jobs)[0] + id_suffix
    if len({job.base for job in jobs}) == 1:
        return f"{plural(count, 'task')} of {jobs[0].base}{id_suffix}"
    return plural(count, "job")


def _orders(source: Source, choices: Choices, facts: Facts, say: Remarks) -> list[Order]:
    launcher, base = source.launcher, source.jobs[0].base
    if launcher and launcher.refusal:
        say.refuse(f"{base} is not rerun: {launcher.refusal}")
        return []
    requeued = _to_requeue(source, choices, facts)
    by_requeue = set(requeued)
    submitted = [job for job in source.jobs if job not in by_requeue]
    if submitted and launcher and launcher.requeue_only:
        say.refuse(f"{brief_ids(submitted)} is not rerun: {launcher.requeue_only}")
        submitted = []
    jobs = requeued + submitted
    places = place(source, jobs, choices, facts, say)
    if launcher and launcher.warning:
        say.note(launcher.warning)
    if source.changed_inputs:
        names = listed(list(source.changed_inputs))
        say.note(f"Changed since it ran: {names}.", briefly=f"{names} changed since")
    if source.missing_folder:
        say.ask("folder", f"The folder for its log, {source.missing_folder}, does not exist. A rerun makes it.")
    _note_changes(source, choices, say)
    _doubt_the_outcome(source, jobs, choices, facts, say)
    orders = requeue_orders(source, requeued, places, choices, facts, say) if requeued else []
    return orders + (submit_orders(source, submitted, places, choices, facts, say) if submitted else [])


def _to_requeue(source: Source, choices: Choices, facts: Facts) -> list[Job]:
    """A requeue is exact. But it cannot be undone, it keeps the job's partition and QOS, and it pins task by task."""
    jobs = [job for job in source.jobs if can_requeue(job)]
    if not jobs or not requeue_can_give(source, choices, facts):
        return []
    if source.launcher and source.launcher.requeue_only:
        return jobs
    if limits_passed(source, jobs, choices, facts):
        return []
    is_slow = choices.nodes == "same" and len(jobs) > (FEW_TASKS if facts.rations_calls else _SLOW_ANYWHERE)
    if facts.rations_calls and len(facts.sources) > _FEW_REQUEUES:
        is_slow = True
    return [] if is_slow and _is_as_exact_with_no_edit(source, choices, facts) else jobs


def _is_as_exact_with_no_edit(source: Source, choices: Choices, facts: Facts) -> bool:
    trial = Remarks()
    places = place(source, source.jobs, choices, facts, Remarks())
    orders = submit_orders(source, source.jobs, places, choices, facts, trial)
    is_exact = not (trial.concerns or trial.blockers or trial.refusals or trial.todays_environment)
    return is_exact and not any(order.is_held for order in orders)


def _note_changes(source: Source, choices: Choices, say: Remarks) -> None:
    job = source.jobs[0]
    if choices.time and rounded_limit(choices.time) != job.time_limit:
        say.change("time", job.time_limit and minutes(job.time_limit), minutes(rounded_limit(choices.time)))
    if choices.memory:
        say.change("memory", job.memory_per_node and size(job.memory_per_node), size(choices.memory))
    if choices.cpus:
        say.change("CPUs for a task", value_of(source.work.all_options, "cpus-per-task"), choices.cpus)
    if choices.gpus is not None:
        say.change("GPUs", gpu_option(source.work.all_options)[1], choices.gpus)
    if choices.partition:
        say.change("partition", job.partition, choices.partition)
    for name in choices.variables:
        say.change("variable", None, name)
    if choices.wrap and choices.wrap != source.work.wrap:
        say.change("another", None, "command")
    for name in ("arguments", "options"):
        if getattr(choices, name) not in (None, getattr(source.work, name)):
            say.change("other", None, name)


def _doubt_the_outcome(source: Source, jobs: Sequence[Job], choices: Choices, facts: Facts, say: Remarks) -> None:
    picture, lineage = facts.picture, Lineage(facts.picture)
    fixed = source.work.edited and choices.script != "original"
    for job in jobs:
        fate = source.row.fates.get(job)
        if not facts.copying and fate and fate.kind in ("by hand", "continued"):
            how = "continued" if fate.kind == "continued" else "was probably rerun by hand"
            later = fate.job.base if fate.job else fate.id
            say.ask("duplicate", f"{job.base} {how} as {later}. Two runs may write the same files.")
        lost = None if facts.copying else picture.saved.rerun_of(job)
        if lost and not _was_cancelled(job, lost, picture):
            say.ask(
                "duplicate",
                "Slurm has no record of its last rerun: that was cancelled or lost, unless accounting lags.",
            )
        if fixed or source.missing_folder or choices.parameters or not job.ended:
            continue
        if job.died or job.state not in ("COMPLETED", "CANCELLED"):
            _doubt_a_repeat(job, choices, lineage, facts, say)


def _doubt_a_repeat(job: Job, choices: Choices, lineage: Lineage, facts: Facts, say: Remarks) -> None:
    finding = facts.picture.finding(job)
    ran_out_of_time = job.state == "TIMEOUT" or (finding.cause == "time-limit" and job.state != "DEADLINE")
    if ran_out_of_time and finding.hung_after:
        say.note(f"{job.base} hung before its time ran out, so more time would not help.")
    needed = time_needed(job, facts.picture) if ran_out_of_time and not finding.hung_after else None
    shown = f" Its log shows that it needs about {minutes_up(needed)}." if needed else ""
    if needed and choices.time and rounded_limit(choices.time) < needed:
        # No question, since it may resume from a checkpoint.
        say.note(f"{minutes(rounded_limit(choices.time))} may be too little.{shown}", f"may need {minutes_up(needed)}")
    if finding.cause == "time-limit" and ran_out_of_time and not finding.hung_after and not choices.time:
        say.ask("again", f"{job.base} ran out of its {minutes(job.time_limit or job.elapsed)}, and would again.{shown}")
    elif finding.cause == "host-oom" and not choices.memory:
        say.ask("again", f"{job.base} ran out of its {size(job.memory_per_node)} of memory, and would again.")
    elif choices in (Choices(), usual_choices(facts)) and lineage.failed_as_before(job):
        say.ask("again", f"{job.base} was a rerun already, and it failed the same way: {finding.summary}.")
    elif finding.cause == "gpu-oom" and choices in (Choices(), usual_choices(facts)):
        # No question, since another job may have taken the memory.
        say.note("It ran out of GPU memory, and nothing is changed.", "may lack GPU memory again")


def _was_cancelled(job: Job, rerun: Rerun, picture: Picture) -> bool:
    row = picture.by_key.get(str(rerun.id))
    own = JobRef("", rerun.id or 0, job.indices or None).pick(row.jobs) if row else []
    return bool(own) and all(each.state == "CANCELLED" and is_result(each, rerun) for each in own)
