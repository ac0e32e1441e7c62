"""A plan in words: for the form, for --dry-run, and for the question before it goes."""

import difflib
import os
import shlex
from collections.abc import Iterator

from slurmtui.model.ids import compact_ids
from slurmtui.rerun.plan.plan import Order, Plan
from slurmtui.rerun.request.facts import Source
from slurmtui.system.privacy import Hider, redact
from slurmtui.system.text import listed

_MOST_PINS_SHOWN = 8


def commands(plan: Plan) -> list[str]:
    """The Slurm commands, fit to show. They are run as lists of words, never through a shell."""
    return [redact(line) for order in plan.orders for line in _commands(order)]


def _commands(order: Order) -> Iterator[str]:
    ids = ",".join(compact_ids(order.jobs))
    prefix = str(order.jobs[0].base)
    after = ",".join(f"{term.kind}:RERUN_OF_{term.id}" for term in order.source.after.terms)
    if submit := order.submit:
        previous = "afterany:PREVIOUS" if submit.waits_for_previous else ""
        call = submit.call(None, ",".join(filter(None, (after, previous))))
        words = shlex.join(Hider({**submit.environment, **submit.record.secrets}).words(call.arguments))
        yield f"cd {shlex.quote(call.folder)} && sbatch {words}" + (" < COPY_OF_SCRIPT" if call.stdin else "")
        if not submit.held:
            return
        ids = prefix = "NEW"
    else:
        yield f"scontrol requeuehold {ids}"
        if after:
            yield f"scontrol update JobId={ids} Dependency={after}"
    edits = list(_edits_of_nodes(order, prefix))
    yield from edits[:_MOST_PINS_SHOWN]
    if len(edits) > _MOST_PINS_SHOWN:
        yield f"# and {len(edits) - _MOST_PINS_SHOWN:,} more like these"
    if order.fields:
        yield f"scontrol update JobId={ids} {shlex.join(map('='.join, order.fields.items()))}"
    yield f"scontrol release {ids}"


def _edits_of_nodes(order: Order, base: str) -> Iterator[str]:
    for job in order.jobs:
        if job not in order.places:
            continue
        required, avoided = order.places[job]
        fields = [f"ReqNodeList={required}"] if required or (job.queued and job.queued.required_nodes) else []
        if required and order.with_count:
            fields.append(f"NumNodes={len(job.nodes)}-{len(job.nodes)}")
        if avoided:
            fields.append(f"ExcNodeList={avoided}")
        if fields:
            yield f"scontrol update JobId={base}{job.id.removeprefix(job.base_id)} {' '.join(fields)}"


def script_diff(source: Source) -> list[str]:
    work, edited = source.work, source.work.script_to_run()
    if not (work.edited and work.ran and edited):
        return []
    ran, current = (os.fsdecode(script).splitlines() for script in (work.ran, edited))
    return list(map(redact, difflib.unified_diff(ran, current, "as it ran", "as it is now", lineterm="", n=1)))


def what_runs(plan: Plan) -> str:
    """One line: the script with its arguments, and under which id."""
    first = plan.orders[0]
    work = first.submit.record if first.submit else first.source.work
    script = os.path.basename(work.script_path or "") or work.program or first.jobs[0].name
    others = len({order.source.row.key for order in plan.orders}) - 1
    routes = {"under a new id" if order.submit else "under the same id" for order in plan.orders}
    command = redact(f"{script} {shlex.join(work.arguments)}".rstrip())
    command = command if len(command) <= 42 else f"{command[:41]}…"
    return (
        f"Runs {command}"
        + (f" and {others:,} more" if others else "")
        + (f", {routes.pop()}" if len(routes) == 1 else "")
    )


def changes_in_words(plan: Plan) -> list[str]:
    return [f"Changed: {listed(list(plan.changes), 12)}."] if plan.changes else []


def describe(plan: Plan) -> list[tuple[str, str]]:
    """Lines, each with its kind: blocker, concern, refusal, change, note, command, added, removed or diff."""
    lines = [("blocker", text) for text in plan.blockers]
    lines += [("concern", concern.text) for concern in plan.concerns]
    lines += [("refusal", f"Left out: {text}.") for text in plan.refusals]
    lines += [("change", text) for text in changes_in_words(plan)]
    if plan.orders:
        kinds = {"+": "added", "-": "removed"}
        lines += [(kinds.get(line[:1], "diff"), line) for line in script_diff(plan.orders[0].source)]
    lines += [("note", text) for text in plan.notes]
    return lines + [("command", line) for line in commands(plan._replace(orders=plan.orders[:20]))]
