"""Recovering how a job was submitted, from our own record or else from what Slurm kept."""

import os
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from slurmtui import privacy
from slurmtui.context import Context
from slurmtui.model import Job
from slurmtui.resubmit.environment import parse_stored, without_job, without_secrets
from slurmtui.sbatch.options import Option, split_options, value_of, without
from slurmtui.sbatch.script import read_script, wrap_script, wrapped_command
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
    doubts: frozenset[str] = frozenset()  # Among options, arguments, folder and environment.

    @property
    def edited(self) -> bool:
        if self.current is None:
            return False
        return self.touched if self.ran is None else self.ran != self.current


def save_request(store: Store, base: int, submit: int, request: Request, time_is_exact: bool = True) -> None:
    known = {name: value for name, value in (request.environment or {}).items() if value is not None}
    secrets = privacy.secrets_in(known) | dict(request.secrets)

    def hidden(word: str) -> str:
        word = privacy.hide(word, secrets)
        return privacy.hide(word, privacy.assigned_secrets(word)) if word.startswith("--export=") else word

    variables = dict.fromkeys(request.environment or ()) | without_secrets(known)
    # A variable can hold another's secret, as a header holds a token.
    long = [value for value in secrets.values() if len(value) >= privacy.SHORTEST]
    variables |= {name: None for name, value in known.items() if any(secret in value for secret in long)}
    submission = Submission(
        request.folder,
        [hidden(str(option)) for option in request.options],
        request.script_path,
        [hidden(word) for word in request.arguments],
        None if request.ran is None else store.save_blob(request.ran),
        None if request.environment is None else store.save_environment(variables),
        request.umask,
        time_is_exact,
    )
    store.save_submission(base, submit, submission)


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
    doubts = {"options": not line.options_certain, "arguments": not line.arguments_certain, "environment": not certain}
    options, script_path = line.options, line.script
    if script_path and script_path.startswith(("/dev/", "/proc/")):
        script_path = None
    if (moved := value_of(options, "chdir")) is not None or (command and not stored):
        found = folder if stored else _submit_folder(command, script_path, moved, job.work_dir)
        doubts["folder"] = found is None and moved is not None
        folder = found or folder
    if moved is not None:
        options = (*without(options, "chdir"), Option("chdir", job.work_dir))
    secrets = privacy.assigned_secrets(" ".join(map(str, options)))
    return Request(
        folder,
        tuple(option._replace(value=option.value and privacy.hide(option.value, secrets)) for option in options),
        script_path,
        line.arguments,
        ran or (None if line.wrap is None else wrap_script(line.wrap)),
        environment=without_job(variables) if stored else None,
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
