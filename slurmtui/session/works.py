"""Reading the work of the submissions whose verdict depends on it."""

import os
from collections.abc import Iterable
from contextlib import suppress
from fnmatch import fnmatchcase

from slurmtui.model.cluster import Cluster
from slurmtui.model.job import Job, one_per_submit
from slurmtui.rows.row import Row
from slurmtui.sbatch.options import value_of
from slurmtui.store.store import Store
from slurmtui.system.errors import CannotSave, SlurmUnavailable
from slurmtui.work.inputs import Variables
from slurmtui.work.reader import WorkReader
from slurmtui.work.record import Work
from slurmtui.work.saving import script_to_save

_MOST_SCRIPT_CALLS = 20  # For one batch of rows. Each costs Slurm a call.


def read_works(cluster: Cluster, store: Store, rows: Iterable[Row]) -> dict[str, Work]:
    rows = list(rows)
    store.refresh_shards({row.jobs[0].base for row in rows})
    reader, variables = WorkReader(store), Variables(store.folder)
    works, scripts, calls = {}, {}, 0
    for row in rows:
        job, attempts = row.jobs[0], one_per_submit(row.records)
        work = reader.read(job, attempts)
        if work.script_is == "reported" and not work.written_at_submit:
            scripts[job] = work.script  # Or the verdict would change with the file's next edit.
        elif work.script_is != "known" and calls < _MOST_SCRIPT_CALLS and _slurm_has_script(cluster, job):
            calls += 1
            try:
                scripts[job] = cluster.script(job)
                work = work._replace(ran=scripts[job])
            except SlurmUnavailable:
                work = work._replace(current=None)  # The file may have been edited, and Slurm has the true copy.
        works[row.key] = variables.own_only(variables.with_reads(work, job))
    if cluster.own:
        with suppress(CannotSave):  # It is among the store's problems.
            today = store.files.machine.environment()
            store.save_scripts({job: script_to_save(script, today=today) for job, script in scripts.items() if script})
    return works


def _slurm_has_script(cluster: Cluster, job: Job) -> bool:
    if not cluster.own:
        return False
    with suppress(SlurmUnavailable):
        return job.in_queue or cluster.site().stores_scripts
    return False


def lost_characters(store: Store, jobs: Iterable[Job]) -> dict[Job, dict[str, str]]:
    """What was recorded or seen of the fields in which accounting's database has put ? for some characters."""
    corrections: dict[Job, dict[str, str]] = {}
    reader = WorkReader(store)
    for job in jobs:
        known: dict[str, list[str | None]] = {"name": [], "work_dir": [], "stdout": [], "stderr": []}
        if seen := store.saved_sighting(job):
            for field, values in known.items():
                values.append(getattr(seen, field))
        if store.submission([job]):
            work = reader.read(job)
            options = work.all_options
            known["name"] += [value_of(options, "job-name"), os.path.basename(work.script_path or "")]
            known["work_dir"].append(os.path.normpath(os.path.join(work.folder, value_of(options, "chdir") or "")))
            for field, option in (("stdout", "output"), ("stderr", "error")):
                if pattern := value_of(options, option):
                    known[field] += [pattern, os.path.join(known["work_dir"][-1] or "", pattern)]
        for field, values in known.items():
            for value in values:
                if value and _mends(job, field, value):
                    corrections.setdefault(job, {})[field] = value
    return corrections


def _mends(job: Job, field: str, value: str) -> bool:
    garbled = getattr(job, field) or ""
    wildcard = garbled.replace("[", "[[]").replace("*", "[*]").replace("?", "*")
    return "?" in garbled and not value.isascii() and fnmatchcase(value, wildcard)
