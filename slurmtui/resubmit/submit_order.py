"""The submit route: a new sbatch call, made as like the first as can be known."""

import os
import re
from collections.abc import Mapping, Sequence

from slurmtui import hostlist, privacy
from slurmtui.indices import Indices
from slurmtui.logs.patterns import is_unique, tagged
from slurmtui.model import Job
from slurmtui.resubmit import environment
from slurmtui.resubmit.array_shape import original_spec, shaped_script
from slurmtui.resubmit.plan import Choices, Facts, Order, Place, Source, Submit
from slurmtui.resubmit.remarks import Remarks
from slurmtui.resubmit.request import Request
from slurmtui.sbatch.options import Option, value_of, without
from slurmtui.sbatch.script import directives, without_directives, wrapped_command
from slurmtui.text import listed
from slurmtui.units import slurm_size, slurm_time

GPU_OPTIONS = ("gres", "gpus", "gpus-per-node", "gpus-per-task")
_ARRAY_BYTES = 4000  # sbatch takes 4,096, the throttle included.
_SET_BY_US = ("parsable", "hold", "array", "comment", "wrap", "quiet", "verbose", "clusters", "cluster")
_NEVER_AGAIN = ("wait", "test-only")
_NEUTRAL = {"dependency": "", "begin": "now", "deadline": "now+52weeks"}
_OTHER_MEMORY = ("mem-per-cpu", "mem-per-gpu")
_GPU_COUNT = re.compile(r"(\bgpu(?::[^:,]*[^:,0-9][^:,]*)?)(?::([0-9]+))?(?=,|$)")


def gpu_option(options: Sequence[Option]) -> tuple[Option, int]:
    """The option by which a job asks for GPUs, and the count in it."""
    for option in reversed(options):
        if option.name == "gres" and (found := _GPU_COUNT.search(option.value or "")):
            return option, int(found[2] or 1)
        if option.name in GPU_OPTIONS[1:] and (count := (option.value or "").rpartition(":")[2]).isdecimal():
            return option, int(count)
    return Option("gres", ",".join(filter(None, (value_of(options, "gres"), "gpu:0")))), 0


def submit_orders(
    source: Source, jobs: Sequence[Job], places: Mapping[Job, Place], choices: Choices, facts: Facts, say: Remarks
) -> list[Order]:
    script = _choose_script(source, choices, say)
    if script is None:
        return []
    record = _edited_request(source, jobs[0], script, choices, facts, say)
    variables = _environment(source, choices, facts, say)
    secrets = {**variables, **facts.environment, **source.request.secrets, **choices.variables}
    words = [*map(str, record.options), *record.arguments]
    if missing := [name for word in words for name in privacy.hidden_names(word) if name not in secrets]:
        say.ask("differs", f"The command line held the secret {listed(missing)}, which is not set now.")
    record = record._replace(environment={**dict.fromkeys(source.request.environment or ()), **variables})

    spec = value_of(record.options, "array") or ""
    throttle = "".join(spec.partition("%")[1:])
    comment = value_of([*directives(script), *record.options], "comment") or ""
    say.note("Submitted anew, so with a new job id.")
    orders = []
    for number, (tasks, part) in enumerate(_in_parts(jobs)):
        sent = without_directives(script, *_NEVER_AGAIN, *(_OTHER_MEMORY if value_of(record.options, "mem") else ()))
        if tasks:
            sent = shaped_script(sent, source, spec, tasks, choices, say)
        options = _sent_options(source, part, record.options, sent, say)
        options = _placed(options, directives(sent), part, {places.get(job) for job in jobs})
        options += [Option("array", tasks + throttle)] * bool(tasks)
        words, stdin = list(record.arguments), b""
        if (command := wrapped_command(sent)) is not None:
            options.append(Option("wrap", command))
        elif sent == source.request.current and record.script_path:
            words.insert(0, record.script_path if record.script_path[0] != "-" else f"./{record.script_path}")
        else:
            words, stdin = ["/dev/stdin", *words] if words else [], sent
            if record.script_path and b"Command=" in sent:
                say.ask(
                    "differs", "The script reads its own path from scontrol, which will not know it: a copy is sent."
                )
        options = [option._replace(value=option.value and privacy.reveal(option.value, secrets)) for option in options]
        revealed = tuple(privacy.reveal(word, secrets) for word in words)
        chained = bool(throttle) and (number > 0 or len(jobs) < len(source.jobs))
        submit = Submit(tuple(options), revealed, stdin, variables, record, comment, chained)
        fields = {"Comment": comment} if comment else {}
        orders.append(Order(source, part, places, submit, fields, _expected(source, jobs[0], record, choices)))
    if throttle and any(not job.ended for job in source.row.jobs):
        say.note(f"The rerun has its own throttle of {throttle[1:]}, beside the tasks of {jobs[0].base} still to end.")
    return orders


def _choose_script(source: Source, choices: Choices, say: Remarks) -> bytes | None:
    request, job = source.request, source.jobs[0]
    name = os.path.basename(request.script_path or "")
    if not request.folder_exists:
        say.refuse(f"{job.base_id} was submitted from {request.folder}, which is gone")
        return None
    if request.ran is None and request.current is None:
        say.refuse(f"{job.base_id} cannot run again: its script is gone, and Slurm kept no copy")
        return None
    if choices.script == "original" and request.ran is None and request.touched:
        say.block(f"{name} has changed since it was submitted, and no copy of the original was kept.")
    if request.edited and choices.script is None:
        known = "has been edited" if request.ran else "may have been edited (Slurm kept no copy)"
        say.ask("script", f"{name} {known} since it ran. The edited script runs.")
    elif request.edited and choices.script == "current":
        say.note(f"Runs {name} as it is now, edited.")
    elif request.ran is None:
        say.note(f"Runs {name} as it is now; the file has not changed since it was submitted.")
    elif request.script_path and request.current is None:
        say.note(f"{name} is gone, so the copy of it that ran is sent.")
    return (request.ran if choices.script == "original" else request.current) or request.ran or request.current


def _edited_request(source: Source, job: Job, script: bytes, choices: Choices, facts: Facts, say: Remarks) -> Request:
    """The first request with the user's changes, which is also what a later rerun starts from."""
    request = source.request
    if "options" in request.doubts and choices.options is None:
        say.ask("guess", "This command line is a guess: Slurm does not keep it with its quotes.")
    if "arguments" in request.doubts and choices.arguments is None:
        say.ask("guess", "The arguments are a guess: Slurm keeps them without their quotes.")
    if "folder" in request.doubts:
        say.ask("differs", f"The folder that sbatch ran in is not known; {request.folder} stands in for it.")
    options = list(request.options if choices.options is None else choices.options)
    changes = {
        "time": choices.time and slurm_time(choices.time),
        "mem": (memory := choices.memory or _requeued_memory(source, facts)) and slurm_size(memory),
        "cpus-per-task": choices.cpus and str(choices.cpus),
        "partition": choices.partition,
        "array": job.in_array and original_spec(source),
    }
    if choices.gpus is not None:
        option, _ = gpu_option([*directives(script), *options])
        value = option.value or ""
        counted = _GPU_COUNT.sub(rf"\1:{choices.gpus}", value)
        changes[option.name] = counted if option.name == "gres" else re.sub("[0-9]+$", str(choices.gpus), value)
    for name, changed in changes.items():
        if changed:
            options = [*without(options, name, *(_OTHER_MEMORY if name == "mem" else ())), Option(name, changed)]
    # A copy on stdin would be named after sbatch, and the job may have been renamed.
    renamed_in_edit = request.edited and script == request.current and value_of(directives(script), "job-name")
    if not renamed_in_edit and choices.options in (None, request.options):
        options = [*without(options, "job-name"), Option("job-name", job.name)]
    arguments = request.arguments if choices.arguments is None else choices.arguments
    return request._replace(options=tuple(without(options, "wrap")), arguments=arguments, ran=script)


def _requeued_memory(source: Source, facts: Facts) -> int | None:
    """Memory that an earlier requeue gave the job, which its submit line does not show."""
    reruns = map(facts.picture.notes.rerun_of, reversed(source.row.attempts(source.jobs[0])[:-1]))
    sizes = (rerun.steps.get("fields", {}).get("MinMemoryNode") for rerun in reruns if rerun)
    return next((int(size) * 1024**2 for size in sizes if size), None)


def _environment(source: Source, choices: Choices, facts: Facts, say: Remarks) -> dict[str, str]:
    request, today = source.request, facts.environment
    variables = environment.for_rerun(request.environment, today, request.folder) | dict(choices.variables)
    exported = value_of([*directives(request.ran or request.current), *request.options], "export") or "ALL"
    if request.environment is None and exported.upper() not in ("NONE", "NIL"):
        if facts.environment_accepted:
            say.note(f"Runs with today's environment, as you accepted: {environment.describe(today)}.")
        else:
            say.ask("environment", f"Its environment is unknown. Today's is used: {environment.describe(today)}.")
    kept = request.environment or {}
    if missing := [name for name in environment.missing_secrets(kept, today) if name not in variables]:
        say.ask("differs", f"{listed(missing)}: recorded by name only, as a secret, and not set now.")
    if dropped := [name for name in ("SLURM_HOSTFILE", "SLURM_JOB_ID") if name in kept]:
        say.note(f"Left out of its environment: {listed(dropped)}, and any variables of an enclosing job.")
    if "environment" in request.doubts:
        say.ask("differs", "A variable that accounting stored spans several lines, so its value is a guess.")
    needs = source.launcher.needs if source.launcher else ()
    lacking = [name for name in needs if not variables.get(name) and f"{name}=" not in exported]
    if source.launcher and lacking:
        say.block(f"{source.launcher.name} needs {', '.join(lacking)}, which it would not have. Set them first.")
    return variables


def _in_parts(jobs: Sequence[Job]) -> list[tuple[str, tuple[Job, ...]]]:
    """Split tasks into lists that sbatch can take."""
    if not jobs[0].in_array:
        return [("", tuple(jobs))]
    parts = []
    for tasks in Indices.union(job.indices for job in jobs).pieces(_ARRAY_BYTES):
        wanted = Indices.parse(tasks)
        inside = (job._replace(waiting=job.waiting & wanted) if job.waiting else job for job in jobs)
        parts.append((tasks, tuple(job for job in inside if job.waiting or job.task_id in wanted)))
    return parts


def _sent_options(
    source: Source, jobs: Sequence[Job], recorded: Sequence[Option], script: bytes, say: Remarks
) -> list[Option]:
    in_script = directives(script)
    options = without(recorded, *_SET_BY_US, *_NEVER_AGAIN, *_NEUTRAL)
    for name, neutral in _NEUTRAL.items():
        value = value_of([*in_script, *recorded], name)
        if name == "dependency" and "singleton" in (value or ""):
            neutral = "singleton"  # It keeps two runs off one checkpoint.
        if neutral == "singleton" or value_of(in_script, name) is not None:
            options.append(Option(name, neutral))
        if value and value != neutral:
            say.note(f"Dropped: --{name}={value}.")
            if name == "dependency" and any(job.start is None for job in jobs):
                say.ask("differs", f"It never started, so its dependency ({value}) may never have been met.")

    if not (source.launcher and source.launcher.keeps_log_names):
        for name in ("output", "error"):
            variable = (source.request.environment or {}).get(f"SBATCH_{name.upper()}")
            pattern = value_of(recorded, name) or variable or value_of(in_script, name)
            if pattern and not pattern.startswith("/dev/") and not is_unique(pattern, jobs[0]):
                options = [*without(options, name), Option(name, tagged(pattern, "%A"))]
                say.note(f"{pattern} would be overwritten, so the rerun writes to {tagged(pattern, '%A')}.")
    return [*options, Option("parsable"), Option("hold")]


def _placed(
    options: list[Option], in_script: list[Option], jobs: Sequence[Job], places: set[Place | None]
) -> list[Option]:
    """Put the nodes on the command line where Slurm allows it. The rest is done to the held job."""
    if places == {None}:
        return options
    count = Option("nodes", f"{len(jobs[0].nodes)}-{len(jobs[0].nodes)}")
    kept = without(options, "nodelist", "nodefile")
    if kept != options and jobs[0].nodes:  # The list was also its node count.
        kept = [*without(kept, "nodes"), count]
    where = next(iter(places))
    if where is None or len(places) > 1:
        return kept
    excluded = value_of([*in_script, *kept], "exclude") or ""
    if where.required and not excluded:
        return [*without(kept, "nodes"), Option("nodelist", where.required), count]
    if where.avoided and "/" not in excluded and not any(each.name in ("nodelist", "nodefile") for each in in_script):
        union = hostlist.compress(hostlist.expand(f"{excluded},{where.avoided}"))
        return [*without(kept, "exclude"), Option("exclude", union)]
    return kept


def _expected(source: Source, job: Job, record: Request, choices: Choices) -> dict[str, object]:
    """What the first job had, where nothing was changed on purpose. SBATCH_* variables and edits hide from sbatch."""
    request = source.request
    if choices.partition or choices.options not in (None, request.options):
        return {}
    changed = {"time"} if choices.time or value_of([*directives(record.ran), *record.options], "time-min") else set()
    if request.edited and record.ran == request.current:
        changed |= {option.name for option in set(directives(request.ran)) ^ set(directives(request.current))}
    expected: dict[str, object] = {
        field: getattr(job, field)
        for field, option in {
            "partition": "partition",
            "account": "account",
            "qos": "qos",
            "time_limit": "time",
        }.items()
        if getattr(job, field) and changed.isdisjoint({option, "partition", "qos"})
    }
    same_size = not changed and not request.edited and choices.cpus is choices.gpus is choices.memory is None
    if request.environment is None and job.requested and same_size and not job.restarts:
        expected["requested"] = list(job.requested)
    return expected
