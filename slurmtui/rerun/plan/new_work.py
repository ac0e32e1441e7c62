"""What a new submission asks for: the first request, the user's changes, and all that is not known."""

import os
import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress

from slurmtui.model.job import Job
from slurmtui.model.units import parse_duration, rounded_limit, slurm_size, slurm_time
from slurmtui.rerun.plan.array_shape import first_array_id, original_spec
from slurmtui.rerun.plan.last_request import GPU_OPTIONS, OTHER_MEMORY, with_earlier_choices
from slurmtui.rerun.plan.parameters import Inputs, with_changes
from slurmtui.rerun.plan.remarks import Remarks
from slurmtui.rerun.request.facts import Choices, Facts, Source
from slurmtui.sbatch.options import Option, export_items, value_of, without
from slurmtui.sbatch.script import directives, options_in_force, wrap_script, wrapped_command
from slurmtui.system import privacy
from slurmtui.system.errors import BadInput
from slurmtui.system.text import listed
from slurmtui.work import environment
from slurmtui.work.ambient import without_ambient
from slurmtui.work.parameters import are_plain_pairs, fit_to_show, work_parameters
from slurmtui.work.record import Work
from slurmtui.work.set_values import SetValues, not_edited, set_between
from slurmtui.work.sweeps import picked_lists
from slurmtui.work.variables import only_passes_arguments_on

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


def new_request(source: Source, choices: Choices, facts: Facts, say: Remarks) -> Work | None:
    """It is also what a later rerun starts from. Its `secrets` fill every placeholder that can be filled."""
    work = source.work
    script = _choose_script(source, choices, say)
    if script is None:
        return None
    if choices.wrap and work.wrap is None:
        say.block_job(source.jobs[0].base_id, "ran a script, so it has no --wrap command to change.")
    if (command := _new_command(choices)) is not None:
        script, work = wrap_script(command), work._replace(script_path=None)
    _doubt_the_command_line(work, script, choices, say)
    if "folder" in work.doubts:
        say.ask("differs", f"The folder that sbatch ran in is not known; {work.folder} stands in for it.")
    arguments = work.arguments if choices.arguments is None else choices.arguments
    if choices.parameters:
        inputs = _with_parameters(source, script, arguments, choices, facts, say)
        choices = choices._replace(variables={**choices.variables, **inputs.new_variables})
    else:
        inputs = Inputs(script, arguments, {})
    options = _yielding_to_the_edit(source, script, choices, facts, say)
    options = _options(source, options, script, with_earlier_choices(source, script, choices, facts))
    set_values = _set_values(work, script, inputs.script)
    script, arguments = inputs.script, inputs.arguments
    if arguments and work.script_path is None and wrapped_command(script) is not None:
        say.block("A --wrap job takes no arguments. Give its whole command with --wrap.")
    variables = _environment(source, choices, facts, say)

    known = {**variables, **facts.environment, **work.secrets, **choices.variables}
    words = [*map(str, options), *arguments, "" if script == work.current else os.fsdecode(script)]
    return work._replace(
        options=tuple(options),
        arguments=arguments,
        ran=script,
        set_values=set_values,
        environment={**dict.fromkeys(environment.secret_names(work.environment)), **variables},
        secrets=_secrets(work, words, known, say),
        is_copy=work.is_copy or facts.copying,
    )


def _set_values(work: Work, script: bytes, changed: bytes) -> SetValues:
    """All that this rerun and the earlier ones have set in the script."""
    if not work.script_path:
        return {}
    earlier = work.set_values
    if earlier and work.current and script != work.ran:
        earlier = not_edited(earlier, work.current)
    return {**set_between(script, changed), **earlier} if changed != script else earlier


def _new_command(choices: Choices) -> str | None:
    return choices.wrap or value_of(choices.options or (), "wrap")


def _secrets(work: Work, words: Sequence[str], known: Mapping[str, str], say: Remarks) -> dict[str, str]:
    """The known values of the secrets in its environment and in these words. It remarks on those not stored."""
    in_words = [name for word in words for name in privacy.hidden_names(word)]
    by_name = environment.secret_names(work.environment)
    needed = [name for name in dict.fromkeys([*by_name, *in_words]) if name in by_name or name not in work.secrets]
    if lost := [name for name in dict.fromkeys(in_words) if name not in known]:
        say.block(f"It had a secret that was not stored. Give {listed(lost, 20)} as a variable, or with --env.")
    if missing := [name for name in needed if name not in known]:
        say.ask("differs", f"{listed(missing, 20)}: recorded by name only, as a secret, and not set now.")
    if present := [name for name in needed if name in known]:
        say.note(f"{listed(present, 20)}: recorded by name only, as a secret, so today's value is used.")
    return {name: known[name] for name in (*by_name, *in_words) if name in known}


def _with_parameters(
    source: Source, script: bytes, arguments: tuple[str, ...], choices: Choices, facts: Facts, say: Remarks
) -> Inputs:
    work, job = source.work, source.jobs[0]
    variables = {**dict.fromkeys(work.unknown_variables), **without_ambient(work.given_variables), **choices.variables}
    logged = dict(facts.picture.run(job).logged)
    inputs = Inputs(script, arguments, variables, overridden=work.overridden)
    return with_changes(inputs, choices.parameters, logged, job.base_id, say)


def _doubt_the_command_line(work: Work, script: bytes, choices: Choices, say: Remarks) -> None:
    lost = "characters" in work.doubts
    why = "accounting may have put ? for other characters" if lost else "Slurm keeps no quotes"
    if "wrap" in work.doubts and _new_command(choices) is None:
        say.ask("guess", f"The --wrap command is a guess: {why}.")
    if "options" in work.doubts and choices.options is None:
        say.ask("guess", f"This command line is a guess: {why}.")
    if "arguments" not in work.doubts or choices.arguments is not None:
        return
    if lost or "options" in work.doubts or not (are_plain_pairs(work.arguments) and only_passes_arguments_on(script)):
        say.ask("guess", f"The arguments are a guess: {why}.")
    else:
        shown = privacy.redact(" ".join(work.arguments))
        say.note(f"Its arguments, as accounting reports them: {shown}", briefly=shown)


def edited_options(work: Work, choices: Choices) -> list[Option]:
    """All the options in force when the script or the command line has been edited, and otherwise none."""
    edited = work.edited and choices.script != "original"
    if not edited and choices.options in (None, work.options):
        return []
    script = work.script_to_run(choices.script)
    return options_in_force(
        script, work.environment or {}, work.options if choices.options is None else choices.options
    )


def _choose_script(source: Source, choices: Choices, say: Remarks) -> bytes | None:
    work, job = source.work, source.jobs[0]
    name = os.path.basename(work.script_path or "")
    if not work.folder_exists:
        lost = " or has characters that accounting lost; if so, rerun it from there" if "?" in work.folder else ""
        say.refuse(f"{job.base_id} was submitted from {work.folder}, which is gone{lost}")
        return None
    script = work.script_to_run(choices.script)
    if script is None:
        say.refuse(f"{job.base_id} cannot run again: {_why_no_script(work)}")
        return None
    if b"\r\n" in script:
        say.block(f"{name} now has DOS line breaks, which sbatch refuses. Convert it, or run the original.")
    if choices.script == "original" and work.ran is None and work.changed:
        say.block(f"{name} {work.changed}, and no copy of the original was kept.")
    _describe_script(work, name, choices, say)
    if work.current_as_set not in (None, work.current):
        say.note(f"The values that an earlier rerun set in its copy of {name} are kept.")
    if work.ran and script != work.ran:
        _note_edits(work, script, job, say)
    return script


def _note_edits(work: Work, script: bytes, job: Job, say: Remarks) -> None:
    had, has = _in_brief(work, job), _in_brief(work._replace(ran=script), job)
    for name in had:
        if name in has:
            say.change(name, had[name], has[name])


def _in_brief(work: Work, job: Job) -> dict[str, str]:
    """The parameters that all its tasks share, the lists that they pick from, and its resources."""
    lists = picked_lists(work.script or b"")
    values = {name: f"({', '.join(item.value for item in items)})" for name, items in lists.items() if items}
    values |= {f"--{name}": value for name in _SET_BY_RERUNS if (value := value_of(work.all_options, name))}
    return work_parameters(work, job._replace(task_id=None)) | fit_to_show(values)


def _describe_script(work: Work, name: str, choices: Choices, say: Remarks) -> None:
    if work.edited and choices.script is None:
        if work.ran:
            say.ask("script", f"{name} has been edited since it ran. A rerun takes the edited script.")
        else:
            say.ask(
                "script", f"The script that ran is not known: {work.full_path} {work.changed}. It runs as it is now."
            )
    elif work.edited and choices.script == "current":
        say.note(f"Runs {name} as it is now{', edited' if work.ran else ''}.")
    elif work.ran is None:
        say.note(f"Runs {name} as it is now; nothing shows that it has changed.")
    elif work.script_path and work.current is None:
        say.note(f"{name} is gone or no longer a script, so the copy of it that ran is sent.")


def _why_no_script(work: Work) -> str:
    if work.script_path and not os.path.isabs(work.script_path):
        elsewhere = "if sbatch ran in another folder, rerun it from there"
        return f"Slurm kept no copy of its script, and there is no {work.script_path} in {work.folder}; {elsewhere}"
    return "its script is gone, and Slurm kept no copy"


def _yielding_to_the_edit(source: Source, script: bytes, choices: Choices, facts: Facts, say: Remarks) -> list[Option]:
    """The command line beats the script, but what an earlier rerun put there must not beat a later edit."""
    work = source.work
    options = without(work.options if choices.options is None else choices.options, "wrap")
    edits = [each for each in directives(script) if work.ran and each not in directives(work.ran)]
    for edit in edits:
        rivals = ("mem", *OTHER_MEMORY) if edit.name in ("mem", *OTHER_MEMORY) else (edit.name,)
        for rival in [each for each in options if each.name in rivals and each != edit]:
            ours = rival.name in _SET_BY_RERUNS and rival in work.options
            if ours and facts.picture.saved.original(source.jobs[0]):
                options.remove(rival)
                say.note(f"The script's new {edit} takes the place of {rival}.")
            else:
                say.note(f"The script's new --{edit.name} is overridden by --{rival.name} on its command line.")
    return options


def _options(source: Source, options: list[Option], script: bytes, choices: Choices) -> list[Option]:
    work, job = source.work, source.jobs[0]
    in_force = options_in_force(script, work.environment or {}, options)
    changes = {
        "time": choices.time and slurm_time(choices.time),
        "mem": choices.memory and slurm_size(choices.memory),
        "cpus-per-task": choices.cpus and str(choices.cpus),
        "partition": choices.partition,
        "qos": choices.qos,
        "array": job.in_array and original_spec(source),
        "export": choices.variables and _exporting(value_of(in_force, "export"), choices.variables),
    }
    if choices.gpus is not None:
        option, _ = gpu_option(in_force)
        value = option.value or ""
        counted = _GPU_COUNT.sub(rf"\1:{choices.gpus}", value)
        changes[option.name] = counted if option.name == "gres" else re.sub("[0-9]+$", str(choices.gpus), value)
    # A copy on stdin would be named after sbatch, and the job may have been renamed.
    renamed_in_edit = work.edited and script != work.ran and value_of(directives(script), "job-name")
    if not renamed_in_edit and (choices.options in (None, work.options) or not value_of(in_force, "job-name")):
        changes["job-name"] = job.name
    for name, changed in changes.items():
        if changed:
            options = [*without(options, name, *(OTHER_MEMORY if name == "mem" else ())), Option(name, changed)]
    return options


def _exporting(exported: str | None, names: Collection[str]) -> str:
    """An --export under which these variables reach the job with the values that sbatch is given."""
    if exported is None:
        return ""
    kept = [each for each in export_items(exported) if each.partition("=")[0] not in (*names, "NONE", "NIL")]
    return ",".join(kept if "ALL" in kept else [*kept, *names])


def _announce_todays(facts: Facts, say: Remarks) -> None:
    say.todays_environment = True
    software = environment.describe(facts.environment)
    if facts.environment_accepted:
        say.note(f"Runs with today's environment, as you accepted: {software}.", briefly="with today's environment")
    else:
        say.ask("environment", f"Its environment is unknown. Today's is used: {software}.")
    say.note("After `slurmtui setup`, sbatch records each job's environment.")


def _ask_for_variables(work: Work, choices: Choices, today: Mapping[str, str], say: Remarks) -> None:
    """Accepting today's software does not cover these: they are the job's parameters."""
    names = [name for name in work.unknown_variables if name not in choices.variables]
    if unset := [name for name in names if name not in today]:
        say.ask("variables", f"Its script reads {listed(unset, 20)}, which may have been set then and is not now.")
    # Cut only after hiding, since a secret that has lost its end is no longer recognised.
    if present := [privacy.redact(f"{name}={today[name]}")[:80] for name in names if name in today]:
        say.ask(
            "variables", f"Its script reads {listed(present, 20)}: that is today's value, and the job's is unknown."
        )


def _environment(source: Source, choices: Choices, facts: Facts, say: Remarks) -> dict[str, str]:
    work, today = source.work, facts.environment
    variables = environment.for_rerun(work.environment, today, work.folder)
    if work.environment is None:
        variables = {
            name: value for name, value in variables.items() if _may_have_been_set(name, value, source.jobs[0])
        }
    variables |= choices.variables
    variables.pop("SLURM_ARRAY_JOB_ID", None)
    if choices.keep_array_id and source.jobs[0].in_array:
        variables["SLURM_ARRAY_JOB_ID"] = str(first_array_id(source))  # For the record: Slurm overwrites it.
    exported = value_of(work.all_options, "export") or "ALL"
    if work.environment is None:
        if exported.upper() in ("NONE", "NIL"):
            say.note(f"Its environment is unknown, but --export={exported} lets only today's SLURM_ variables in.")
        else:
            _announce_todays(facts, say)
        _ask_for_variables(work, choices, today, say)
    if work.umask is None:
        say.note("Its files get your usual permissions, since its own were not recorded.")
    if dropped := [name for name in ("SLURM_HOSTFILE", "SLURM_JOB_ID") if name in (work.environment or ())]:
        say.note(f"Left out of its environment: {listed(dropped)}, and what Slurm set for an enclosing job.")
    if "environment" in work.doubts:
        say.ask("differs", "A variable that accounting stored spans several lines, so its value is a guess.")
    _check_what_it_needs(source, choices, variables, exported, say)
    return variables


def _may_have_been_set(name: str, value: str, job: Job) -> bool:
    """Today's shell must not send the job elsewhere. But a site may set these for every login."""
    if name == "SBATCH_TIMELIMIT":
        with suppress(BadInput):
            return rounded_limit(parse_duration(value)) == job.time_limit
    had = {"SBATCH_PARTITION": job.partition, "SBATCH_ACCOUNT": job.account, "SBATCH_QOS": job.qos}.get(name)
    return not had or not set(had.lower().split(",")).isdisjoint(value.lower().split(","))


def _check_what_it_needs(
    source: Source, choices: Choices, variables: Mapping[str, str], exported: str, say: Remarks
) -> None:
    work = source.work
    file = value_of(work.all_options if choices.options is None else choices.options, "export-file")
    if file and file.isdecimal():
        say.block(f"Its environment came from file descriptor {file}, which is gone. Change its options.")
    elif file:
        say.todays_environment = True
        say.note(f"Its environment is read again from {file}, as that is now.")
    needs = source.launcher.needs if source.launcher else ()
    lacking = [name for name in needs if not variables.get(name) and f"{name}=" not in exported]
    if source.launcher and lacking:
        say.block(f"{source.launcher.name} needs {', '.join(lacking)}, which it would not have. Set them first.")
