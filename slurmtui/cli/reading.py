"""Reading the jobs that a command was given, once."""

import json
import os
from collections.abc import Mapping, Sequence

from slurmtui.cli.arguments import read_refs
from slurmtui.cli.folders import add_results
from slurmtui.model.ids import JobRef
from slurmtui.model.job import Job
from slurmtui.rows.arrange import named_rows, one_for_each, require_all
from slurmtui.rows.picture import Picture
from slurmtui.rows.row import Row
from slurmtui.rows.siblings import Siblings
from slurmtui.session.publisher import Subscriber
from slurmtui.session.session import Session
from slurmtui.system.errors import SlurmUnavailable
from slurmtui.system.files import is_folder
from slurmtui.system.notices import say

NOT_ANSWERING = "a file system with logs is not answering, so some jobs are shown by Slurm's record alone"


def name_jobs(session: Session, words: Sequence[str]) -> tuple[list[JobRef], list[JobRef]]:
    """Return the ids that were given, and those found in the results folders that were given."""
    folders = [word for word in words if not word.isdecimal() and is_folder(session.files, word)]
    refs = read_refs([word for word in words if word not in folders], session)
    numbers = add_results(session, folders, {ref.number for ref in refs})
    if folders:
        numbers |= _logging_to(session, folders)
    found = [JobRef(str(number), number) for number in sorted(numbers)]
    session.name_jobs(ref.number for ref in (*refs, *found))
    return refs, found


def _logging_to(session: Session, folders: Sequence[str]) -> set[int]:
    """Queued jobs whose stdout is in the folders. CloudAI's files name a job only after its end."""
    whole = [os.path.join(session.files.present_folder(), folder) for folder in folders]
    ways = (os.path.normpath, session.files.real_path)
    tops = tuple({os.path.join(way(folder), "") for folder in whole for way in ways})
    batch = (job for job in session.read_queue() if not job.interactive)
    return {
        job.base for job in batch if os.path.normpath(os.path.join(job.work_dir, job.stdout or "-")).startswith(tops)
    }


def read_named(session: Session, words: Sequence[str], all_runs: bool = False) -> list[Row]:
    """Each named job's row, however old, cut down to what was named. Completed jobs are read for a hidden death."""
    refs, found = name_jobs(session, words)
    numbers = {ref.number for ref in (*refs, *found)}
    rows = named_rows(session.refresh(numbers, logs_follow=True), [*refs, *found])
    # A task that was named by its raw id has an array, and perhaps a rerun.
    if bases := {row.jobs[0].base for row in rows.values()} - numbers:
        session.name_jobs(bases)
        rows = named_rows(session.refresh(bases), [*refs, *found])
    _require_whole_arrays(session, rows)
    if not session.read_runs(job for row in rows.values() for job in row.jobs if all_runs or job.state == "COMPLETED"):
        say(NOT_ANSWERING)
    rows = named_rows(session.picture, [*refs, *found])
    require_all(rows, refs, session.cluster.user)
    distinct = list(one_for_each(rows.values(), session.picture).values())
    tidy(session)
    return distinct


def _require_whole_arrays(session: Session, rows: Mapping[JobRef, Row]) -> None:
    """The controller forgets an array's tasks one by one, so without accounting those that it has may not be all."""
    snapshot = session.picture.snapshot
    for ref, row in rows.items():
        has_all_named = ref.tasks is not None and len(ref.tasks) == sum(job.weight for job in row.jobs)
        if snapshot.accounting.error and not has_all_named and snapshot.may_lack_tasks(row.records):
            raise SlurmUnavailable(f"some tasks of {row.id} may be missing: {snapshot.accounting.error}")


def with_siblings(picture: Picture, rows: Sequence[Row]) -> list[Job]:
    """Their jobs, and those of their siblings that are known: a value in a log counts only if it differs among them."""
    siblings = Siblings(picture)
    jobs = {job.attempt: job for row in rows for job in siblings.of(row.jobs[0])}
    return list((jobs | {job.attempt: job for row in rows for job in row.jobs}).values())


def read_all(session: Session) -> Picture:
    """The queue and the history, with the causes of what failed and the newest runs."""
    session.refresh()
    if not session.read_recent_runs():
        say(NOT_ANSWERING)
    session.read_causes(job for row in session.picture.rows for job in row.troubled)
    tidy(session)
    return session.picture


def tidy(session: Session) -> None:
    """What the dashboard does as it goes and shows in its header, a command does once and says."""
    session.subscribe(Subscriber(on_remark=say))
    session.tidy()
    if not session.picture.snapshot.has_accounting:
        say("this cluster keeps no accounting, so history is unavailable")
    for problem in session.problems:
        say(problem)


def print_json(value: object) -> None:
    """Bytes that are not UTF-8 become the replacement character, since half a surrogate pair is not valid text."""
    text = json.dumps(value, check_circular=False)
    if "\\udc" in text:
        text = json.dumps(json.loads(os.fsencode(json.dumps(value, ensure_ascii=False)).decode(errors="replace")))
    print(text)
