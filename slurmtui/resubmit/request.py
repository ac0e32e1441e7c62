"""Recovering how a job was submitted, from our own record or else from what Slurm kept."""

import os
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from slurmtui import privacy
from slurmtui.context import Context
from slurmtui.model import Job
from slurmtui.resubmit.environment import as_given_to_sbatch, parse_stored, without_secrets
from slurmtui.sbatch.options import Option, split_options, value_of, without
from slurmtui.sbatch.script import directives, read_script, wrap_script, wrapped_command
from slurmtui.sbatch.submit_line import CommandLine, parse_submit_line
from slurmtui.store.records import Submission
from slurmtui.store.store import Store
from slurmtui.units import slurm_size, slurm_time


class Request(NamedTuple):
    """Secrets in the options and arguments stand as `{secret:NAME}`."""

    folder: str
    options: tuple[Option, ...] = ()
    script_path: str | None = None  # As typed, so relative to the folder.
    arguments: tuple[str, ...] = ()
    ran: bytes | None = None  # The script as it ran.
    current: bytes | None = None  # The file as it is now.
    touched: bool = False  # The file has changed since the job was submitted, by its times.
    environment: Mapping[str, str | None] | None = None  # A secret that was recorded by name has None.
    secrets: Mapping[str, str] = {}  # Values that Slurm's own submit line gave away.
    umask: int | None = None
    folder_exists: bool = True
    doubts: frozenset[str] = frozenset()  # Among options, arguments, wrap, folder and environment.

    @property
    def all_options(self) -> list[Option]:
        """The script's directives, then the command line, which overrides them."""
        return [*directives(self.ran or self.current), *self.options]

    def array_spec(self, script: bytes | None) -> str:
        """The --array in force with this script: the command line beats the environment, which beats the script."""
        in_environment = (self.environment or {}).get("SBATCH_ARRAY_INX")
        spec = value_of(self.options, "array") or in_environment or value_of(directives(script), "array")
        return spec or ""

    @property
    def edited(self) -> bool:
        if self.current is None:
            return False
        return self.touched if self.ran is None else self.ran != self.current


def save_request(store: Store, base: int, submit: int, request: Request, time_is_exact: bool = True) -> None:
    store.save_submission(base, submit, submission_of(store, request)._replace(time_is_exact=time_is_exact))


def submission_of(store: Store, request: Request) -> Submission:
    """Save a request's script and environment, and return the record that names them. No secret is in any of it."""
    known = {name: value for name, value in (request.environment or {}).items() if value is not None}
    options, exported = _without_exported_secrets(request.options)
    secrets = privacy.secrets_in(known) | dict(request.secrets) | exported
    variables = dict.fromkeys(request.environment or ()) | without_secrets(known)
    # A variable can hold another's secret, as a header holds a token.
    long = [value for value in secrets.values() if len(value) >= privacy.SHORTEST]
    variables |= {name: None for name, value in known.items() if any(secret in value for secret in long)}
    script = request.ran
    if script and request.script_path is None and (command := wrapped_command(script)) is not None:
        script = wrap_script(privacy.hide(command, secrets))  # The user's shell has expanded "$TOKEN" into it.
    return Submission(
        request.folder,
        [privacy.hide(str(option), secrets) for option in options],
        request.script_path,
        [privacy.hide(word, secrets) for word in request.arguments],
        None if script is None else store.save_blob(script),
        None if request.environment is None else store.save_environment(variables),
        request.umask,
    )


def _without_exported_secrets(options: Sequence[Option]) -> tuple[tuple[Option, ...], dict[str, str]]:
    hidden: list[Option] = []
    secrets: dict[str, str] = {}
    for option in options:
        if option.name == "export" and option.value and (found := privacy.exported_secrets(option.value)):
            option = option._replace(value=privacy.hide(option.value, found))
            secrets |= found
        hidden.append(option)
    return tuple(hidden), secrets


def recover(context: Context, job: Job, attempts: Sequence[Job]) -> Request:
    """`attempts` are all the known records of the job's submission."""
    store = context.store
    store.shard(job.base, fresh=True)
    if record := store.submission(attempts):
        request = Request(
            record.folder,
            tuple(split_options(record.options, lambda _: True)[0]),
            record.script_path,
            tuple(record.arguments),
            store.blob(record.script),
            environment=store.environment(record.environment),
            umask=record.umask,
        )
    else:
        request = _from_slurm(context, job, attempts)
    if request.script_path is None:
        return request._replace(folder_exists=os.path.isdir(request.folder))
    path = os.path.join(request.folder, request.script_path)
    current = read_script(path)
    # A file that was moved into place keeps its old mtime, but not its ctime.
    changed_at = max(os.stat(path).st_mtime, 0 if context.demo else os.stat(path).st_ctime) if current else 0
    touched = int(changed_at) > min(each.submit for each in attempts)
    return request._replace(current=current, touched=touched, folder_exists=os.path.isdir(request.folder))


def _from_slurm(context: Context, job: Job, attempts: Sequence[Job]) -> Request:
    ran = context.store.saved_script(attempts) or context.cluster.script(job)
    stored = context.cluster.environment(job) if job.submit_line else None
    variables, certain = parse_stored(stored) if stored else ({}, True)
    sighting = next(filter(None, map(context.store.sighting, attempts)), None)
    command = sighting.command if sighting else ""
    folder = variables.get("SLURM_SUBMIT_DIR", job.work_dir)

    def is_script(word: str) -> bool:
        tail = os.path.normpath(os.path.join("/", word))
        return bool(word) and (f"{tail} " in f"{command} " or read_script(os.path.join(folder, word)) is not None)

    if submit_line := next((each.submit_line for each in attempts if each.submit_line), ""):
        line = parse_submit_line(submit_line, job.name, job.work_dir, is_script, wrapped_command(ran or b""))
    else:
        line = _from_fields(job, command)
    options, script_path = line.options, line.script
    if script_path and script_path.startswith(("/dev/", "/proc/")):
        script_path = None
    doubts = {
        "options": not line.options_certain,
        "arguments": not line.arguments_certain or bool(script_path and not submit_line),
        "wrap": not line.options_certain and line.wrap is not None and ran is None,
        "environment": not certain,
    }
    # The controller names the script by its full path, and on 22.05 the arguments follow.
    full_path = next(filter(read_script, (command, command.removesuffix(" " + " ".join(line.arguments)))), "")
    script = ran or read_script(full_path or os.path.join(folder, script_path or ""))
    if (moved := value_of([*directives(script), *options], "chdir")) is not None:
        found = folder if stored else _submit_folder(command, script_path, moved, job.work_dir)
        folder, doubts["folder"] = found or folder, found is None
        options = (*without(options, "chdir"), Option("chdir", job.work_dir))
        if found is None and ran and script_path and not os.path.isabs(script_path):
            script_path = None  # A file of that name in the wrong folder is another script.
    elif script_path and full_path and read_script(os.path.join(folder, script_path)) is None:
        script_path = full_path  # sbatch found it on PATH.
    options, secrets = _without_exported_secrets(options)
    return Request(
        folder,
        options,
        script_path,
        line.arguments,
        ran or (None if line.wrap is None else wrap_script(line.wrap)),
        environment=as_given_to_sbatch(variables) if stored else None,
        secrets=secrets,
        umask=int(variables["SLURM_UMASK"], 8) if "SLURM_UMASK" in variables else None,
        doubts=frozenset(name for name, doubted in doubts.items() if doubted),
    )


def _submit_folder(command: str, script_path: str | None, chdir: str | None, work_dir: str) -> str | None:
    """With --chdir, the folder that sbatch ran in shows only in the paths that it made absolute."""
    if script_path and not os.path.isabs(script_path):
        for typed in (script_path, os.path.normpath(script_path)):
            folder, found, _ = f"{command} ".partition(f"/{typed} ")
            if found:
                return folder or "/"
    if chdir and not os.path.isabs(chdir) and work_dir.endswith(tail := f"/{os.path.normpath(chdir)}"):
        return work_dir.removesuffix(tail)
    return None


def _from_fields(job: Job, command: str) -> CommandLine:
    """Without accounting there is no submit line, and the job's totals are all there is to go on."""
    nodes = max(1, job.tres.nodes)
    values = {
        "partition": job.partition,
        "time": job.time_limit and slurm_time(job.time_limit),
        "mem": job.tres.memory and slurm_size(job.tres.memory // nodes),
        "gres": job.tres.gpus and f"gpu:{job.tres.gpus // nodes}",
        "output": job.stdout,
        "error": job.stderr,
    }
    script, *arguments = [command] if read_script(command) else command.split(" ")
    options = tuple(Option(name, value) for name, value in values.items() if value)
    return CommandLine(options, script or None, tuple(arguments), options_certain=False)
