"""What a new submission asks for: the first request, the user's changes, and all that is not known."""

import os
import re
from collections.abc import Collection, Mapping, Sequence

from slurmtui import privacy
from slurmtui.resubmit import environment
from slurmtui.resubmit.array_shape import first_array_id, original_spec
from slurmtui.resubmit.last_request import OTHER_MEMORY, changed_since
from slurmtui.resubmit.plan import Choices, Facts, Source
from slurmtui.resubmit.remarks import Remarks
from slurmtui.resubmit.request import Request
from slurmtui.sbatch.options import Option, value_of, without
from slurmtui.sbatch.script import directives, wrap_script, wrapped_command
from slurmtui.text import listed
from slurmtui.units import slurm_size, slurm_time

GPU_OPTIONS = ("gres", "gpus", "gpus-per-node", "gpus-per-task")
_SET_BY_RERUNS = ("time", "mem", "cpus-per-task", "partition", "nodes", *GPU_OPTIONS)
_GPU_COUNT = re.compile(r"(\bgpu(?::(?![0-9]+(?:,|$))[^:,]+)?)(?::([0-9]+))?(?=,|$)")  # A type may be 3090.


def gpu_option(options: Sequence[Option]) -> tuple[Option, int]:
    """The option by which a job asks for GPUs, and the count in it."""
    for option in reversed(options):
        if option.name == "gres" and (found := _GPU_COUNT.search(option.value or "")):
            return option, int(found[2] or 1)
        if option.name in GPU_OPTIONS[1:] and (count := (option.value or "").rpartition(":")[2]).isdecimal():
            return option, int(count)
    return Option("gres", ",".join(filter(None, (value_of(options, "gres"), "gpu:0")))), 0


def new_request(source: Source, choices: Choices, facts: Facts, say: Remarks) -> Request | None:
    """It is also what a later rerun starts from. Its `secrets` fill every placeholder that can be filled."""
    request = source.request
    script = _choose_script(source, choices, say)
    if script is None:
        return None
    if (command := value_of(choices.options or (), "wrap")) is not None:
        script, request = wrap_script(command), request._replace(script_path=None)
    elif "wrap" in request.doubts:
        say.ask("guess", "Where the --wrap command ends is a guess: Slurm keeps no quotes. The options may give it.")
    if "options" in request.doubts and choices.options is None:
        say.ask("guess", "This command line is a guess: Slurm does not keep it with its quotes.")
    if "arguments" in request.doubts and choices.arguments is None:
        say.ask("guess", "The arguments are a guess: Slurm keeps them without their quotes.")
    if "folder" in request.doubts:
        say.ask("differs", f"The folder that sbatch ran in is not known; {request.folder} stands in for it.")
    options = _yielding_to_the_edit(source, script, choices, facts, say)
    options = _options(source, options, script, choices, changed_since(source, script, choices, facts, say))
    arguments = request.arguments if choices.arguments is None else choices.arguments
    if arguments and request.script_path is None and wrapped_command(script) is not None:
        say.block("A --wrap job takes no arguments.")
    variables = _environment(source, choices, facts, say)

    known = {**variables, **facts.environment, **request.secrets, **choices.variables}
    words = [*map(str, options), *arguments, wrapped_command(script) or ""]
    in_words = [name for word in words for name in privacy.hidden_names(word)]
    by_name = environment.secret_names(request.environment)
    needed = [name for name in dict.fromkeys([*by_name, *in_words]) if name in by_name or name not in request.secrets]
    if missing := [name for name in needed if name not in known]:
        say.ask("differs", f"{listed(missing, 20)}: recorded by name only, as a secret, and not set now.")
    if present := [name for name in needed if name in known]:
        say.note(f"{listed(present, 20)}: recorded by name only, as a secret, so today's value is used.")
    return request._replace(
        options=tuple(options),
        arguments=arguments,
        ran=script,
        environment={**dict.fromkeys(by_name), **variables},
        secrets={name: known[name] for name in (*by_name, *in_words) if name in known},
    )


def edited_options(request: Request, choices: Choices) -> list[Option]:
    """All the options in force when the script or the command line has been edited, and otherwise none."""
    edited = request.edited and choices.script != "original"
    if not edited and choices.options in (None, request.options):
        return []
    script = request.current if edited else request.ran or request.current
    return [*directives(script), *(request.options if choices.options is None else choices.options)]


def _choose_script(source: Source, choices: Choices, say: Remarks) -> bytes | None:
    request, job = source.request, source.jobs[0]
    name = os.path.basename(request.script_path or "")
    if not request.folder_exists:
        say.refuse(f"{job.base_id} was submitted from {request.folder}, which is gone")
        return None
    script = (request.ran if choices.script == "original" else request.current) or request.ran or request.current
    if script is None:
        say.refuse(f"{job.base_id} cannot run again: its script is gone, and Slurm kept no copy")
        return None
    if b"\r\n" in script:
        say.block(f"{name} now has DOS line breaks, which sbatch refuses. Convert it, or run the original.")
    if choices.script == "original" and request.ran is None and request.touched:
        say.block(f"{name} has changed since it was submitted, and no copy of the original was kept.")
    if request.edited and choices.script is None:
        known = "has been edited" if request.ran else "may have been edited (Slurm kept no copy)"
        say.ask("script", f"{name} {known} since it ran. The edited script runs.")
    elif request.edited and choices.script == "current":
        say.note(f"Runs {name} as it is now, edited.")
    elif request.ran is None and "folder" in request.doubts and not os.path.isabs(request.script_path or ""):
        if choices.script != "current":
            say.ask("script", f"The {name} in {request.folder} may not be the one that ran.")
    elif request.ran is None:
        say.note(f"Runs {name} as it is now; the file has not changed since it was submitted.")
    elif request.script_path and request.current is None:
        say.note(f"{name} is gone or no longer a script, so the copy of it that ran is sent.")
    return script


def _yielding_to_the_edit(source: Source, script: bytes, choices: Choices, facts: Facts, say: Remarks) -> list[Option]:
    """The command line beats the script, but what an earlier rerun put there must not beat a later edit."""
    request = source.request
    options = without(request.options if choices.options is None else choices.options, "wrap")
    edits = [each for each in directives(script) if request.ran and each not in directives(request.ran)]
    for edit in edits:
        rivals = ("mem", *OTHER_MEMORY) if edit.name in ("mem", *OTHER_MEMORY) else (edit.name,)
        for rival in [each for each in options if each.name in rivals and each != edit]:
            ours = rival.name in _SET_BY_RERUNS and rival in request.options
            if ours and facts.picture.notes.original(source.jobs[0]):
                options.remove(rival)
                say.note(f"The script's new {edit} takes the place of {rival}.")
            else:
                say.note(f"The script's new --{edit.name} is overridden by --{rival.name} on its command line.")
    return options


def _options(
    source: Source, options: list[Option], script: bytes, choices: Choices, kept: Mapping[str, str]
) -> list[Option]:
    request, job = source.request, source.jobs[0]
    in_force = [*directives(script), *options]
    changes = {
        "time": slurm_time(choices.time) if choices.time else kept.get("time"),
        "mem": slurm_size(choices.memory) if choices.memory else kept.get("mem"),
        "cpus-per-task": choices.cpus and str(choices.cpus),
        "partition": choices.partition or kept.get("partition"),
        "nodes": kept.get("nodes"),
        "array": job.in_array and original_spec(source),
        "export": choices.variables and _exporting(value_of(in_force, "export"), choices.variables),
    }
    if choices.gpus is not None:
        option, _ = gpu_option(in_force)
        value = option.value or ""
        counted = _GPU_COUNT.sub(rf"\1:{choices.gpus}", value)
        changes[option.name] = counted if option.name == "gres" else re.sub("[0-9]+$", str(choices.gpus), value)
    # A copy on stdin would be named after sbatch, and the job may have been renamed.
    renamed_in_edit = request.edited and script == request.current and value_of(directives(script), "job-name")
    if not renamed_in_edit and (choices.options in (None, request.options) or not value_of(in_force, "job-name")):
        changes["job-name"] = job.name
    for name, changed in changes.items():
        if changed:
            options = [*without(options, name, *(OTHER_MEMORY if name == "mem" else ())), Option(name, changed)]
    return options


def _exporting(exported: str | None, names: Collection[str]) -> str:
    """An --export under which these variables reach the job with the values that sbatch is given."""
    if exported is None:
        return ""
    kept = [each for each in exported.split(",") if each.partition("=")[0] not in (*names, "NONE", "NIL")]
    return ",".join(kept if "ALL" in kept else [*kept, *names])


def _environment(source: Source, choices: Choices, facts: Facts, say: Remarks) -> dict[str, str]:
    request, today = source.request, facts.environment
    variables = environment.for_rerun(request.environment, today, request.folder) | dict(choices.variables)
    variables.pop("SLURM_ARRAY_JOB_ID", None)
    if choices.keep_array_id and source.jobs[0].in_array:
        variables["SLURM_ARRAY_JOB_ID"] = str(first_array_id(source))  # For the record: Slurm overwrites it.
    exported = value_of(request.all_options, "export") or "ALL"
    if request.environment is None:
        if exported.upper() in ("NONE", "NIL"):
            say.note(f"Its environment is unknown, but --export={exported} lets only today's SLURM_ variables in.")
        elif facts.environment_accepted:
            say.note(f"Runs with today's environment, as you accepted: {environment.describe(today)}.")
        else:
            say.ask("environment", f"Its environment is unknown. Today's is used: {environment.describe(today)}.")
    if request.umask is None:
        say.note("Its umask is unknown, so today's is used.")
    if dropped := [name for name in ("SLURM_HOSTFILE", "SLURM_JOB_ID") if name in (request.environment or ())]:
        say.note(f"Left out of its environment: {listed(dropped)}, and any variables of an enclosing job.")
    if "environment" in request.doubts:
        say.ask("differs", "A variable that accounting stored spans several lines, so its value is a guess.")
    file = value_of(request.all_options if choices.options is None else choices.options, "export-file")
    if file and file.isdecimal():
        say.block(f"Its environment came from file descriptor {file}, which is gone. Change its options.")
    elif file:
        say.note(f"Its environment is read again from {file}, as that is now.")
    needs = source.launcher.needs if source.launcher else ()
    lacking = [name for name in needs if not variables.get(name) and f"{name}=" not in exported]
    if source.launcher and lacking:
        say.block(f"{source.launcher.name} needs {', '.join(lacking)}, which it would not have. Set them first.")
    return variables
