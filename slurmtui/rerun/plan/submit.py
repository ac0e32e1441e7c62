"""The submit route: a new sbatch call, made as like the first as can be known."""

from collections.abc import Mapping, Sequence

from slurmtui.logs.patterns import has_id, tagged
from slurmtui.model import hostlist
from slurmtui.model.indices import parse_throttle
from slurmtui.model.job import Job
from slurmtui.rerun.plan.array_shape import shaped_script
from slurmtui.rerun.plan.arrays import Batch, batches
from slurmtui.rerun.plan.last_request import OTHER_MEMORY, asking_alike, expected_of_submission, with_earlier_choices
from slurmtui.rerun.plan.limits import limits_passed
from slurmtui.rerun.plan.new_work import new_request
from slurmtui.rerun.plan.plan import START_SOON, NodeChoice, Order, Submit, also_after
from slurmtui.rerun.plan.remarks import Remarks
from slurmtui.rerun.plan.task_count import is_spoilt_by_edits, keeping_tasks
from slurmtui.rerun.request.facts import Choices, Facts, Source
from slurmtui.rerun.request.refused_edits import would_be_refused
from slurmtui.sbatch.options import Option, value_of, without
from slurmtui.sbatch.script import directives, is_shell, without_directives, wrapped_command
from slurmtui.system import privacy
from slurmtui.system.text import listed
from slurmtui.work.record import Work, with_values
from slurmtui.work.script_secrets import script_with_secrets

_SET_BY_US = ("parsable", "array", "begin", "wrap", "quiet", "verbose")
# On another cluster the rerun would go unchecked, and its id would name some other job here.
_NEVER_AGAIN = ("wait", "test-only", "hold", "clusters", "cluster")
_NEUTRAL = {"dependency": "", "deadline": "now+52weeks"}


def submit_orders(
    source: Source, jobs: Sequence[Job], places: Mapping[Job, NodeChoice], choices: Choices, facts: Facts, say: Remarks
) -> list[Order]:
    orders: list[Order] = []
    for part in asking_alike(source, jobs, facts):
        follows_others = bool(orders) or len(jobs) < len(source.jobs)
        orders += _orders(part, places, follows_others, len(part.jobs) == len(source.jobs), choices, facts, say)
    if len(orders) > 1 and orders[1].submit and orders[1].submit.waits_for_previous:
        say.note(f"It takes {len(orders)} arrays. Each waits for the one before, which keeps the throttle.")
    elif len(orders) > 1:
        say.note(f"It takes {len(orders)} arrays, since one sbatch call gives all its tasks the same nodes and sizes.")
    return orders


def _orders(
    source: Source,
    places: Mapping[Job, NodeChoice],
    follows_others: bool,
    alone: bool,
    choices: Choices,
    facts: Facts,
    say: Remarks,
) -> list[Order]:
    jobs, record = source.jobs, new_request(source, choices, facts, say)
    if record is None or record.ran is None:
        return []
    choices = with_earlier_choices(source, record.ran, choices, facts)
    script = without_directives(record.ran, *_NEVER_AGAIN, *(OTHER_MEMORY if value_of(record.options, "mem") else ()))
    spec = value_of(record.options, "array") or ""
    throttle = parse_throttle(spec)
    reused = frozenset({"stdout", "stderr"} if source.launcher and source.launcher.keeps_log_names else ())
    say.note("Submitted anew, so with a new job id.")
    options = _without_spent_options(record, bool(source.after.terms), say)
    if not reused:
        options = _with_new_log_names(options, source, record, say)
    awaited = _awaited_for_the_throttle(source, throttle, facts, say) if throttle else []
    expected = expected_of_submission(source, record.ran, choices, facts, say)
    expected = expected._replace(may_not_fit=bool(limits_passed(source, jobs, choices, facts)))
    hints = _hints(source, choices, facts, say)

    orders = []
    for batch in _batches(source, record, places, alone, facts):
        placed = {piece: places[job] for piece, job in batch.jobs.items() if job in places}
        own, sent, held = _placed(options, script, record, list(batch.jobs), placed, facts)
        if batch.tasks:
            sent = shaped_script(sent, source, spec, batch.tasks, choices, say)
            own.append(Option("array", batch.tasks + (f"%{batch.throttle}" if batch.throttle else "")))
        if awaited and not batch.waits_for_previous:
            own.append(also_after(options, ":".join(["afterany", *awaited])))
        waits = batch.waits_for_previous or bool(throttle and follows_others)
        submit = _submit(own, sent, record, say)._replace(held=held, waits_for_previous=waits)
        fields = START_SOON if held else {}
        orders.append(Order(source, tuple(batch.jobs), placed, submit, fields, expected, reused, hints=hints))
    return orders


def _awaited_for_the_throttle(source: Source, throttle: int, facts: Facts, say: Remarks) -> list[str]:
    """The earlier reruns that this one must wait for, so that no more tasks run at once than the array allowed."""
    awaited = [] if facts.copying else _live_reruns(source, throttle)
    if awaited:
        say.note(f"It waits for the earlier rerun {listed(awaited)}, which keeps the throttle.")
    elif any(not source.row.latest(job).ended for job in source.row.jobs):
        say.note(f"It has its own throttle of {throttle}, beside the tasks of {source.jobs[0].base} still to end.")
    return awaited


def _batches(source: Source, record: Work, places: Mapping[Job, NodeChoice], alone: bool, facts: Facts) -> list[Batch]:
    jobs, options = source.jobs, record.all_options
    is_recounted = is_spoilt_by_edits(options) or bool(keeping_tasks(options, jobs, Remarks()))
    is_refused = would_be_refused(facts.refused_edits, jobs[0].name, with_count=True)
    # Only a shell script can be told the whole array's size, and tasks may meet in a folder named after its id.
    may_split = is_shell(record.ran or b"") and b"SLURM_ARRAY_JOB_ID" not in (record.ran or b"")
    throttle = parse_throttle(value_of(options, "array") or "")
    return batches(jobs, places, throttle, alone, is_recounted or is_refused, may_split)


def _hints(source: Source, choices: Choices, facts: Facts, say: Remarks) -> tuple[str, ...]:
    hints = limits_passed(source, source.jobs, choices, facts)
    for hint in hints:
        say.note(f"{hint} sbatch will say whether it can go.")
    nodes, job = facts.picture.snapshot.nodes, source.jobs[0]
    if choices.nodes != "same" or not nodes:
        return tuple(hints)
    if gone := {name for each in source.jobs for name in each.nodes} - nodes.keys():
        hints.append(f"If {hostlist.compress(gone)} is no longer in the cluster, choose any or other nodes.")
    default = next((name for name, each in facts.partitions.items() if each.default), "")
    asked = choices.partition or value_of(source.work.all_options, "partition") or default
    if asked and not all(nodes[name].is_in(asked) for name in job.nodes if name in nodes):
        hints.append(f"It ran in partition {job.partition}: give --partition {job.partition}, or choose any nodes.")
    return tuple(hints)


def _submit(options: list[Option], script: bytes, record: Work, say: Remarks) -> Submit:
    wrap, words, stdin = _delivery(script, record, say)
    options = [
        each._replace(value=each.value and privacy.reveal(each.value, record.secrets)) for each in options + wrap
    ]
    words = [privacy.reveal(word, record.secrets) for word in words]
    return Submit(tuple(options), tuple(words), stdin, with_values(record.environment), record)


def _live_reruns(source: Source, throttle: int) -> list[str]:
    """The arrays of earlier reruns, if they still hold a whole throttle's worth of tasks."""
    latest = [(source.row.latest(job), job) for job in source.row.jobs]
    live = [
        (later.base, job.weight) for later, job in latest if later.base != job.base and (later.pending or later.running)
    ]
    return sorted({str(base) for base, _ in live}) if sum(weight for _, weight in live) >= throttle else []


def _delivery(script: bytes, record: Work, say: Remarks) -> tuple[list[Option], list[str], bytes]:
    """How the script gets to sbatch: as --wrap, by its path, or on stdin. Return options, last words and stdin."""
    path, arguments = record.script_path, list(record.arguments)
    if not path and (command := wrapped_command(script)) is not None:
        return [Option("wrap", command)], [], b""
    if path and script == record.current:
        return [], [f"./{path}" if path.startswith("-") else path, *arguments], b""
    if path and b"Command=" in script:
        say.ask("differs", "The script reads its own path from scontrol, which will not know it: a copy is sent.")
    return [], ["/dev/stdin", *arguments] if arguments else [], script_with_secrets(script, record.secrets)


def _without_spent_options(record: Work, waits: bool, say: Remarks) -> list[Option]:
    in_script = directives(record.ran)
    options = without(record.options, *_SET_BY_US, *_NEVER_AGAIN, *_NEUTRAL)
    for name, neutral in _NEUTRAL.items():
        value = value_of(record.all_options, name)
        if name == "dependency" and "singleton" in (value or ""):
            neutral = "singleton"  # It keeps two runs off one checkpoint.
        if neutral == "singleton" or value_of(in_script, name) is not None:
            options.append(Option(name, neutral))
        if value and value != neutral and not (name == "dependency" and waits):
            say.note(f"Dropped: --{name}={value}.")
    if (begin := value_of(record.all_options, "begin")) and begin != "now":
        say.note(f"Dropped: --begin={begin}.")
    return options


def _with_new_log_names(options: list[Option], source: Source, record: Work, say: Remarks) -> list[Option]:
    reported = source.log_patterns[source.jobs[0].attempt]
    for name, as_it_ran in zip(("output", "error"), reported, strict=True):
        # A variable, a plugin or an edit may have named the log, and would name the rerun's too.
        pattern = value_of(record.all_options, name) or as_it_ran or "none"
        if pattern.lower() != "none" and not pattern.startswith("/dev/") and not has_id(pattern):
            options = [*without(options, name), Option(name, tagged(pattern, "%A"))]
            say.note(f"{pattern} would be overwritten, so the rerun writes to {tagged(pattern, '%A')}.")
    return options


def _placed(
    options: list[Option],
    script: bytes,
    record: Work,
    jobs: Sequence[Job],
    placed: Mapping[Job, NodeChoice],
    facts: Facts,
) -> tuple[list[Option], bytes, bool]:
    """Give sbatch the nodes. Return the options, the script, and whether the job must be held to get them."""
    if len(placed) < len(jobs):  # What never started still needs the nodes that it asked for.
        return list(options), script, bool(placed)
    places, count = set(placed.values()), len(jobs[0].nodes)
    named_nodes = any(option.name in ("nodelist", "nodefile") for option in record.all_options)
    options = without(options, "nodelist", "nodefile")
    # A list of nodes is also a count, and without a count a pinned job may be given more.
    if count and (named_nodes or any(each.required for each in places)):
        options = [*without(options, "nodes"), Option("nodes", f"{count}-{count}")]
    pinned = {node for each in places for node in hostlist.expand(each.required)}
    options += _partitions_that_hold(pinned, record, facts)
    where, excluded = next(iter(places)), value_of(record.all_options, "exclude") or ""
    if len(places) > 1 or (where.avoided and "/" in excluded):  # With a slash, it names a file.
        return options, script, True
    if where.required:
        # The command line can replace a script's list of nodes, but cannot take it away.
        return [*options, Option("nodelist", where.required)], without_directives(script, "nodefile"), False
    if where.avoided:
        union = hostlist.compress(hostlist.expand(f"{excluded},{where.avoided}"))
        options = [*without(options, "exclude"), Option("exclude", union)]
    return options, without_directives(script, "nodelist", "nodefile"), False


def _partitions_that_hold(pinned: set[str], record: Work, facts: Facts) -> list[Option]:
    """With EnforcePartLimits=ALL, sbatch wants a pin to lie in each partition of a list."""
    stated, nodes = (value_of(record.all_options, "partition") or "").split(","), facts.picture.snapshot.nodes
    holding = [name for name in stated if any(nodes[node].is_in(name) for node in pinned & nodes.keys())]
    return [Option("partition", ",".join(holding))] if 0 < len(holding) < len(stated) else []
