"""A job's cause, from only those bytes that the job itself wrote."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import count

from slurmtui.causes.diagnose import Diagnoser, Ending, with_node
from slurmtui.causes.finding import Finding
from slurmtui.logs.files import Unreadable
from slurmtui.logs.found import Found
from slurmtui.logs.ownership import is_at_the_end, next_line
from slurmtui.model.job import Job, Step
from slurmtui.system.text import clean

_MOST_ERRORS_PASSED = 8
_MOST_ENDS_READ = 4
_DOUBTS = {"overwritten": "overwritten", "shared": "shared", "end": "shared"}


def own_cause(diagnoser: Diagnoser, job: Job, found: Found, steps: Sequence[Step]) -> Finding:
    if found.missing_folder:
        return Finding(
            "launch", f"no folder {clean(found.missing_folder.removeprefix(job.work_dir + '/'))}/ for its log"
        )
    paths = found.telling
    shared = {file.path for file in found.files if file.share == "end"}
    starts: dict[str, int] = {}
    finding = diagnoser.diagnose(job, paths, steps)
    for round_ in count():
        if finding.file not in shared or is_at_the_end(diagnoser.files, finding.file, finding.offset or 0):
            break
        # That error may be another job's. One that follows it may still be this job's last word.
        starts[finding.file] = next_line(diagnoser.files, finding.file, finding.offset or 0)
        if round_ >= _MOST_ERRORS_PASSED:
            paths = [path for path in paths if path != finding.file]
        finding = diagnoser.diagnose(job, paths, steps, starts)
    doubted = [file.share for file in found.files if file.kind in ("stdout", "stderr") and file.share in _DOUBTS]
    if doubted and finding.cause == "none" and finding.file is None:
        return finding._replace(summary=f"{finding.summary}; its log is {_DOUBTS[doubted[0]]}")
    return finding


def own_error(diagnoser: Diagnoser, found: Found) -> Finding | None:
    """An error in the log of a job that completed. It is no reason for a flag."""
    own = {file.path for file in found.files if file.size and file.share == "own" and file.kind != "wrapper"}
    for path in [path for path in found.telling if path in own][:_MOST_ENDS_READ]:
        with suppress(Unreadable):
            if finding := diagnoser.any_error(path):
                return finding
    return None


def own_ending(diagnoser: Diagnoser, job: Job, found: Found) -> Ending:
    """The worst that one of a completed job's logs ends in, unless another shows the job working on after it."""
    files = {file.path: file for file in found.files if file.size and file.kind != "wrapper"}
    paths = [path for path in found.telling if path in files][:_MOST_ENDS_READ]
    first_error = first_earlier = None
    for path in paths:
        with suppress(Unreadable):
            death, error, earlier = diagnoser.ending(path)
            if files[path].share == "own":
                first_earlier = first_earlier or earlier or death
            last = death or error
            if last is None:
                continue
            if files[path].share != "own" and not is_at_the_end(diagnoser.files, path, last.offset or 0):
                continue
            if diagnoser.worked_after(path, [other for other in paths if other != path]):
                continue
            if death:
                return Ending(death=with_node(job, death))
            first_error = first_error or error
    return Ending(error=first_error, earlier_death=first_earlier)
