"""Reading, in what a launcher printed, the ids of the jobs that it submitted."""

import re

from slurmtui.logs.escapes import make_safe
from slurmtui.logs.files import Unreadable, open_log
from slurmtui.system.files import Files

_SPELLINGS = (
    r"submitted\s+batch\s+job",
    r"\bjob\s*id\s*:",
    r"launched\s+app\s*:\s*\S+/",
    r"submitted\s+with\s+(?:slurm\s+)?job\s*id",
    r"submitted\s+slurm\s+job\s*:",
    r"after\s+submitting\s+job",
)
_SPELLED = rf"(?i)(?:{'|'.join(_SPELLINGS)})\s*([1-9][0-9]{{0,9}})(?![0-9a-z]|[-.][0-9a-f])"
_PARSABLE = r"\s*([1-9][0-9]{0,9})(?:;[\w.-]+)?\s*"
# CloudAI's health check, and Snakemake's numbering of its own.
_NOT_THE_JOB = r"(?i:pre-hook\s+(?:batch\s+)?job)|^\s+jobid: [0-9]+\s*$|Finished jobid: "
_EACH_END = 256 * 1024


def job_ids_in(line: str, bare: bool = True) -> list[int]:
    """The ids that one line announces. `bare` counts a number alone on the line, as `sbatch --parsable` prints it."""
    line = make_safe(line, colour=False)
    if bare and (alone := re.fullmatch(_PARSABLE, line)):
        return [int(alone[1])]
    return [] if re.search(_NOT_THE_JOB, line) else list(dict.fromkeys(map(int, re.findall(_SPELLED, line))))


def job_ids_of(text: str) -> set[int]:
    """The ids in a whole log. Any program may print a number, so bare ones count only when nothing else is there."""
    lines = text.split("\n")
    spelled = {each for line in lines if re.search("(?i)job|app", line) for each in job_ids_in(line, bare=False)}
    return spelled or {int(alone[1]) for line in lines if (alone := re.fullmatch(_PARSABLE, line))}


def read_ends(files: Files, path: str, each: int = _EACH_END) -> str:
    """The start and the end of a file, in whole lines; nothing if it cannot be read."""
    try:
        with open_log(path, files) as log:
            if log.size <= 2 * each:
                data = log.read(0, log.size)
            else:
                head, tail = log.read(0, each), log.read(log.size - each, each)
                data = head[: head.rfind(b"\n") + 1] + tail.partition(b"\n")[2]
    except Unreadable:
        return ""
    return data.decode(errors="surrogateescape")
