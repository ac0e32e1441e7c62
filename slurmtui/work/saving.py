"""Saving a job's work, without its secrets."""

import os
import re
from collections.abc import Mapping

from slurmtui.sbatch.options import split_options
from slurmtui.sbatch.script import wrap_script, wrapped_command
from slurmtui.store.submission import Submission
from slurmtui.store.submission_store import SubmissionStore
from slurmtui.system.privacy import Hider, hidden_names
from slurmtui.work.record import Work, with_values


def without_secrets(work: Work, today: Mapping[str, str] = {}, certain: bool = False) -> Work:
    """The work with placeholders in its command line, and with their values in `secrets`.

    `today` helps to name the secrets of a job whose own variables are not known. Script files stay as they are written.
    """
    known = with_values(work.environment)
    hider = Hider({**(today if work.environment is None else known), **work.secrets}, certain)
    options = split_options(hider.words([str(option) for option in work.options]), lambda _: True)[0]
    arguments = hider.words(work.arguments)
    command = work.wrap
    ran = work.ran if command is None else wrap_script(hider.text(command))  # The shell has expanded "$TOKEN" into it.
    environment = work.environment
    if environment is not None:
        hidden = {name for name, value in hider.variables().items() if value is None}
        environment = {name: None if name in hidden else value for name, value in environment.items()}
    secrets = {**work.secrets, **hider.secrets}
    return work._replace(
        options=tuple(options), arguments=tuple(arguments), ran=ran, environment=environment, secrets=secrets
    )


def script_without_secrets(script: bytes, variables: Mapping[str, str]) -> bytes:
    """Only certain ones go, since code is full of keys and tokens of other kinds."""
    return os.fsencode(Hider(variables, certain=True).text(os.fsdecode(script)))


class SecretFree:
    """A work with no secret in any part that is saved. Making one writes nothing."""

    def __init__(self, work: Work, certain: bool = False) -> None:
        known = with_values(work.environment)
        self._work = work = without_secrets(work, certain=certain)
        self._script = work.ran and script_without_secrets(work.ran, {**known, **work.secrets})

    def save(self, store: SubmissionStore) -> Submission:
        """Save the script and the environment, and return the record that names them."""
        work = self._work
        return Submission(
            folder=work.folder,
            options=[str(option) for option in work.options],
            script_path=work.script_path,
            arguments=work.arguments,
            script=None if self._script is None else store.save_blob(self._script),
            environment=None if work.environment is None else store.save_environment(work.environment),
            umask=work.umask,
            set_values=work.set_values,
        )


def submission_of(store: SubmissionStore, work: Work, certain: bool = False) -> Submission:
    return SecretFree(work, certain).save(store)


def script_to_save(script: bytes, today: Mapping[str, str], certain: bool = False) -> bytes:
    """Slurm's copy of a script. That of --wrap has the command line's secrets in it."""
    script = without_secrets(Work("", ran=script), today, certain).ran or script
    return script_without_secrets(script, today)


def as_submitted(saved: bytes, submit_line: str) -> bytes:
    """Fill a saved --wrap script's placeholders in again from the submit line, which Slurm keeps in clear."""
    command = wrapped_command(saved) or ""
    if not 0 < len(hidden_names(command)) < 10:
        return saved
    pieces = map(re.escape, re.split(r"\{secret:[^{}\s]+\}", command))
    found = re.search(r"\S+".join(pieces) + r"(?= |$)", submit_line)
    return wrap_script(found[0]) if found else saved
