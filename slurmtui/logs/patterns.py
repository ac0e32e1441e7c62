"""Slurm's file name patterns: which one a job logs to, and the path that it stands for."""

import os
import re
import time
from collections.abc import Mapping, Sequence

from slurmtui.model.job import Job
from slurmtui.sbatch.options import Option, value_of
from slurmtui.store.records import Sighting

# Wildcards start with the one byte that no path holds, so that a folder named `a*[1]` needs no quoting.
WILD = "\0"
ANY = WILD + "*"
NUMBER = WILD + "0"  # The digit is the width that the number is padded to.

_LETTER = re.compile(r"%%|%([0-9]*)([A-Za-z])")
_NO_TASK = 4294967294
_EARLIER_TAG = re.compile(r"\.try[0-9]+(?:[-_]%[0-9]*[A-Za-z])*(?=(?:\.[^.]*)?$)")


def expand(pattern: str, job: Job, user: str, batch_host: str = "") -> str:
    """The path that a batch job writes to."""
    return _fill(pattern, _values(job, user, batch_host))


def other_readings(pattern: str, job: Job, user: str) -> list[str]:
    """Paths and wildcards to try when `expand` names no file: releases differ, and the record may have changed."""
    values = _values(job, user, host="")
    paths = [_fill(pattern, values).removesuffix("%")]  # 26.05 drops a last, lone sign.
    for unknown in ("r", "rb"):  # They came with 25.11 and 24.11.
        known = {letter: value for letter, value in values.items() if letter not in unknown}
        paths.append(_fill(_without_unknown_widths(pattern, known), known))
    if "\\" in pattern:
        paths.append(pattern.replace("\\", ""))  # 26.05 drops a doubled one too.
    for folder in (job.work_dir, escape(job.work_dir)):
        # squeue puts the folder before the default name too, and then Slurm expands nothing in it.
        if folder and pattern.startswith(folder + "/"):
            paths.append(job.work_dir + _fill(pattern.removeprefix(folder), values))
    if has_id(pattern):
        paths.append(_fill(pattern, values | dict.fromkeys("NSx", ANY)))
    return [path for path in dict.fromkeys(paths) if path != _fill(pattern, values)]


def _without_unknown_widths(pattern: str, known: Mapping[str, int | str]) -> str:
    """On 22.05 and 24.11, %z stays as it is but %3z becomes 3z."""
    return _LETTER.sub(lambda found: found[0][1:] if found[1] and found[2] not in known else found[0], pattern)


def step_wildcard(pattern: str, job: Job, user: str, node: str = ANY) -> str:
    """A wildcard for the files that a pattern gives over all the steps and ranks of a job."""
    varying = dict.fromkeys("stn", NUMBER) | {"J": f"{job.raw_id}.{NUMBER}", "S": ANY}
    return _fill(pattern, _values(job, user, node) | varying)


def _values(job: Job, user: str, host: str) -> dict[str, int | str]:
    task = _NO_TASK if job.task_id is None else job.task_id
    host = host or (job.queued and job.queued.batch_host) or next(iter(job.nodes), "%N")
    ids = {"j": job.raw_id, "J": job.raw_id, "A": job.base if job.in_array else job.raw_id, "a": task, "b": task % 10}
    return {**ids, "x": job.name, "u": user, "N": host, "s": "batch", "n": 0, "t": 0, "r": job.restarts or 0}


def _fill(pattern: str, values: Mapping[str, int | str]) -> str:
    if "\\" in pattern:
        return _without_backslashes(pattern)

    def fill(found: re.Match[str]) -> str:
        if found[0] == "%%":
            return "%"
        value, width = values.get(found[2], found[0]), min(int(found[1][:9] or 0), 10)
        if value == NUMBER:
            return f"{WILD}{min(width, 9)}"
        return str(value).zfill(width) if isinstance(value, int) else value

    return _LETTER.sub(fill, pattern)


def _without_backslashes(pattern: str) -> str:
    """One backslash anywhere turns all expansion off."""
    return re.sub(r"\\(\\?)", r"\1", pattern)


def escape(path: str) -> str:
    """The pattern that stands for exactly this path."""
    return path.replace("\\", "\\\\") if "\\" in path else path.replace("%", "%%")


def letters(pattern: str) -> set[str]:
    """The letters that Slurm fills in."""
    return set() if "\\" in pattern else {letter for _, letter in _LETTER.findall(pattern) if letter}


def has_id(pattern: str) -> bool:
    return not letters(pattern).isdisjoint("jJA")


def is_unique(pattern: str, job: Job) -> bool:
    """Whether each job or task of a new submission gets a file of its own."""
    used = letters(pattern)
    return not pattern or not used.isdisjoint("jJS") or ("A" in used and ("a" in used or not job.in_array))


def log_patterns(job: Job, sighting: Sighting | None, options: Sequence[Option]) -> tuple[str, str]:
    """The absolute patterns of stdout and stderr. The second is empty when the two are merged."""
    if job.stdout is not None:
        stdout, stderr = job.stdout, job.stderr or ""
    elif sighting is not None:
        stdout, stderr = sighting.stdout, sighting.stderr
    else:
        stdout, stderr = value_of(options, "output") or "", value_of(options, "error") or ""
    default = os.path.join(escape(job.work_dir), "slurm-%A_%a.out" if job.in_array else "slurm-%j.out")
    stdout = _absolute(stdout, job.work_dir) if stdout else default
    stderr = stderr and _absolute(stderr, job.work_dir)
    return stdout, "" if stderr == stdout else stderr


def _absolute(pattern: str, folder: str) -> str:
    # Not escaped: Slurm expands the folder along with a name that the user gave.
    return os.devnull if pattern.lower() == "none" else os.path.join(folder, pattern)


def tagged(pattern: str, tag: str) -> str:
    """Put `.tag` before the extension, in place of an earlier `.try2`."""
    if pattern == os.devnull:
        return pattern
    if "\\" in pattern:
        folder, name = os.path.split(_without_backslashes(pattern))
        pattern = escape(os.path.join(folder, name.replace("\\", "")))
    folder, name = os.path.split(pattern)
    stem, extension = os.path.splitext(_EARLIER_TAG.sub("", name))
    return os.path.join(folder, f"{stem}.{tag}{extension}")


def aside_name(path: str, job: Job) -> str:
    """Where a rerun keeps a file of this attempt that it would overwrite."""
    return f"{path}.{time.strftime('%Y%m%d-%H%M%S', time.gmtime(job.submit))}"
