"""Finding out a job's work: from our own record, or else from what Slurm kept and the files as they are now."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase

from slurmtui.model.cluster import Cluster
from slurmtui.model.job import Job
from slurmtui.model.units import slurm_size, slurm_time
from slurmtui.sbatch.options import Option, split_options, value_of, without
from slurmtui.sbatch.script import wrap_script, wrapped_command
from slurmtui.sbatch.submit_line import CommandLine, parse_submit_line
from slurmtui.store.records import Sighting, Submission
from slurmtui.store.store import Store
from slurmtui.system.files import is_folder
from slurmtui.system.recent import Recent
from slurmtui.work.environment import as_given_to_sbatch
from slurmtui.work.record import Doubt, Work
from slurmtui.work.saving import as_submitted
from slurmtui.work.script_file import ScriptFile, look_at_script, speaks_against
from slurmtui.work.script_secrets import is_saved_copy_of
from slurmtui.work.set_values import with_set_values

_FOLDER_UNKNOWN = "may not be the one that ran, as its folder is not known"


def recorded_work(record: Submission, script: bytes | None, environment: Mapping[str, str | None] | None) -> Work:
    return Work(
        folder=record.folder,
        options=tuple(split_options(record.options, lambda _: True)[0]),
        script_path=record.script_path,
        arguments=tuple(record.arguments),
        ran=script,
        set_values=record.set_values,
        environment=environment,
        umask=record.umask,
        recorded=True,
        is_copy=record.is_copy,
    )


class WorkReader:
    """Threads may share one. It keeps what it saw of a file for some seconds, so a rerun makes its own."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._scripts = Recent[ScriptFile](4 * 1024**2, lambda file: 4096 + len(file.text or b""))
        self._blobs = Recent[bytes | None](4 * 1024**2, lambda blob: 4096 + len(blob or b""))

    def read(self, job: Job, attempts: Sequence[Job] = (), cluster: Cluster | None = None) -> Work:
        """`attempts` are other records of its submission. With a cluster, Slurm is asked for its own copies."""
        attempts = [job, *attempts]
        if job.is_launch or job.interactive:
            return Work(job.work_dir)
        # The controller drops a dependency once it is met, so the first sighting has the most.
        sighting = next(filter(None, map(self._store.saved_sighting, attempts)), None) or Sighting()
        if submission := self._store.submission(attempts):
            blobs = filter(None, (submission.script, submission.environment))
            self._store.files.fetch_ahead([self._store.blobs.file(os.path.basename(name)) for name in blobs])
            work = recorded_work(
                submission, self._blob(submission.script), self._store.environment(submission.environment)
            )
        else:
            work = self._from_slurm(job, attempts, job.queued.command if job.queued else sighting.command, cluster)
        if work.script_path:
            work = self._with_file(work, job, min(each.submit for each in attempts))
        dependencies = (value_of(work.all_options, "dependency"), sighting.dependency, job.dependency)
        exists = is_folder(self._store.files, work.folder) if cluster else True  # Only a rerun needs to know.
        return work._replace(dependency=" ".join(filter(None, dependencies)), folder_exists=exists)

    def _file(self, path: str) -> ScriptFile:
        return self._scripts.get(path, lambda: look_at_script(self._store.files, path))

    def _blob(self, name: str | None) -> bytes | None:
        return self._blobs.get(name, lambda: self._store.blob(name))

    def _with_file(self, work: Work, job: Job, submitted: int) -> Work:
        file = self._file(os.path.join(work.folder, work.script_path or ""))
        work = work._replace(current=file.text)
        if work.ran and file.text and work.set_values:
            work = work._replace(current_as_set=with_set_values(file.text, work.ran, work.set_values))
        today = work.current_as_set or file.text
        if work.ran and today and is_saved_copy_of(work.ran, today):
            return work._replace(ran=today)
        if file.text is None or work.ran is not None:
            return work
        changed = work.changed or speaks_against(file, work, job, submitted)
        return work._replace(changed=changed, written_at_submit=int(file.changed_at) == submitted)

    def _from_slurm(self, job: Job, attempts: Sequence[Job], command: str, cluster: Cluster | None) -> Work:
        ran = self._blob(self._store.saved_script_name(attempts)) or (cluster.script(job) if cluster else None)
        stored = cluster.environment(job) if cluster and job.submit_line else None
        variables, variables_certain = stored or ({}, True)
        folder = variables.get("SLURM_SUBMIT_DIR", job.work_dir)

        def is_script(word: str) -> bool:
            tail = os.path.normpath(os.path.join("/", word))
            return bool(word) and (f"{tail} " in f"{command} " or bool(self._file(os.path.join(folder, word)).text))

        if submit_line := next((each.submit_line for each in attempts if each.submit_line), ""):
            ran = ran and as_submitted(ran, submit_line)
            line = parse_submit_line(submit_line, job.name, job.work_dir, is_script, wrapped_command(ran or b""))
        else:
            line = self._from_fields(job, command)
        doubts = _doubts(line, has_submit_line=bool(submit_line), has_script=ran is not None)
        work = Work(
            folder,
            line.options,
            None if (line.script or "").startswith(("/dev/", "/proc/")) else line.script,
            line.arguments,
            ran or (None if line.wrap is None else wrap_script(line.wrap)),
            environment=as_given_to_sbatch(variables) if stored else None,
            umask=int(variables["SLURM_UMASK"], 8) if "SLURM_UMASK" in variables else None,
            doubts=doubts if variables_certain else doubts | {"environment"},
        )
        return self._located(work, job, command, folder_is_known=bool(stored))

    def _located(self, work: Work, job: Job, command: str, folder_is_known: bool) -> Work:
        """Settle where sbatch ran and where it found the script, which the job's own folder does not always tell."""
        typed = work.script_path
        # The controller names the script by its full path, and on 22.05 the arguments follow.
        paths = (command, command.removesuffix(" " + " ".join(work.arguments)))
        full_path = next((path for path in paths if path and self._file(path).text), "")
        in_folder = self._file(os.path.join(work.folder, typed)).text if typed else None
        script = work.ran or self._file(full_path).text or in_folder
        moved = value_of(work.options_with(script), "chdir")
        if moved is None and typed and in_folder is None:
            # sbatch found it on PATH, or ran in another folder.
            return work._replace(script_path=full_path) if full_path else self._from_here(work, job)
        if moved is None:
            return work
        work = work._replace(options=(*without(work.options, "chdir"), Option("chdir", job.work_dir)))
        folder = work.folder if folder_is_known else _submit_folder(command, typed, moved, job.work_dir)
        if folder:
            return work._replace(folder=folder)
        work = work._replace(doubts=work.doubts | {"folder"})
        if typed is None or os.path.isabs(typed):
            return work
        if work.ran:
            return work._replace(script_path=None)  # A file of that name in the wrong folder is another script.
        return self._from_here(work._replace(changed=_FOLDER_UNKNOWN), job)

    def _from_here(self, work: Work, job: Job) -> Work:
        """Offer the script in the user's present folder, if that fits what is known of the job."""
        with suppress(OSError):
            here = self._store.files.present_folder()
            script = self._file(os.path.join(here, work.script_path or "")).text
            moved = value_of(work.options_with(script), "chdir") or ""
            # Accounting may have put ? for some characters.
            fits = fnmatchcase(os.path.normpath(os.path.join(here, moved)), job.work_dir.replace("[", "[[]"))
            if script and fits and work.ran in (None, script):
                return work._replace(folder=here, changed=_FOLDER_UNKNOWN, doubts=work.doubts | {"folder"})
        return work

    def _from_fields(self, job: Job, command: str) -> CommandLine:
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
        script, *arguments = [command] if self._file(command).text else command.split(" ")
        options = tuple(Option(name, value) for name, value in values.items() if value)
        return CommandLine(options, script or None, tuple(arguments), options_certain=False)


def _doubts(line: CommandLine, has_submit_line: bool, has_script: bool) -> frozenset[Doubt]:
    # Accounting's database may store ? in place of any character outside its character set.
    lost_in_options = any("?" in str(option) for option in without(line.options, "dependency"))
    lost_in_arguments = any("?" in word for word in line.arguments)
    lost_in_wrap = "?" in (line.wrap or "") and not has_script
    doubts: dict[Doubt, bool] = {
        "options": not line.options_certain or lost_in_options,
        "arguments": not line.arguments_certain or lost_in_arguments or bool(line.script and not has_submit_line),
        "wrap": (not line.options_certain and line.wrap is not None and not has_script) or lost_in_wrap,
        "characters": lost_in_options or lost_in_arguments or lost_in_wrap,
    }
    return frozenset(name for name, doubted in doubts.items() if doubted)


def _submit_folder(command: str, script_path: str | None, chdir: str, work_dir: str) -> str | None:
    """With --chdir, the folder that sbatch ran in shows only in the paths that it made absolute."""
    if script_path and not os.path.isabs(script_path):
        for typed in (script_path, os.path.normpath(script_path)):
            folder, found, _ = f"{command} ".partition(f"/{typed} ")
            if found:
                return folder or "/"
    if chdir and not os.path.isabs(chdir) and work_dir.endswith(tail := f"/{os.path.normpath(chdir)}"):
        return work_dir.removesuffix(tail)
    return None
