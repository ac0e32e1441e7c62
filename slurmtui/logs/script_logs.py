"""The logs that only a batch script names: its redirections, srun's -o and -e, and torchrun's --log-dir."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from slurmtui.logs.patterns import ANY, has_id
from slurmtui.work.shell import ShellCommand, filled_commands

_MOST_PATTERNS = 64
_LETTER = "\1"  # Stands for the % of a pattern, since only srun fills in a % that the script has.
_AS_LETTERS = {
    "SLURM_JOB_ID": f"{_LETTER}j",
    "SLURM_JOBID": f"{_LETTER}j",
    "SLURM_ARRAY_JOB_ID": f"{_LETTER}A",
    "SLURM_ARRAY_TASK_ID": f"{_LETTER}a",
    "SLURM_JOB_NAME": f"{_LETTER}x",
    "SLURM_RESTART_COUNT": f"{_LETTER}r",
    "SLURM_JOB_USER": f"{_LETTER}u",
    "USER": f"{_LETTER}u",
}
# srun's options that take no separate value. Past the first word that is no option, a -o is the program's own.
_SRUN_FLAG = (
    r"-[EHIkKlOQsuvVXZ]+|--(?:no-.*|container-(?:writable|readonly|remap-root|mount-home|entrypoint(?:-log)?)|compress"
    r"|contiguous|disable-status|exact|exclusive|hold|immediate|interactive|kill-on-bad-exit|label|multi-prog|nice"
    r"|overcommit|overlap|oversubscribe|preserve-env|propagate|pty|quiet|quit-on-interrupt|resv-ports|spread-job"
    r"|unbuffered|use-min-nodes|verbose|whole|x11|bcast)"
)
_NAMED_LIKE_A_LOG = r"(?i)(?:^|[^a-z])(?:logs?|std(?:out|err)|err|errors?|out|output)(?:[^a-z/]|$)|\blogs?/"
_NAMED_LIKE_DATA = r"(?i)\.(?:[ct]sv|jsonl?|[bs]am|vcf|bed|f[aq]|fast[aq]|gz|zst|bz2|tar|dat|npy|xyz|sh|py)$"


class ScriptLogs(NamedTuple):
    """Absolute Slurm patterns, with a wildcard where a variable is not known."""

    outputs: tuple[str, ...] = ()
    appended: tuple[str, ...] = ()  # Those of the outputs that a new run adds to.
    torchrun: tuple[str, ...] = ()  # The folders of its runs.


def script_logs(script: str, folder: str, environment: Mapping[str, str]) -> ScriptLogs:
    outputs: list[str] = []
    appended: list[str] = []
    runs: list[str] = []
    for command in filled_commands(script, folder, {"SLURM_SUBMIT_DIR": folder, **environment, **_AS_LETTERS}):
        outputs += _patterns(command, _srun_files(command.words))
        runs += _patterns(command, _torchrun_folders(" ".join(command.words)))
        for name, appends in _redirected(command):
            found = _patterns(command, [name.replace("%", "%%")])
            outputs += found
            if appends:
                appended += found
    # Without the job's id, a wildcard would take in the files of other jobs.
    outputs = [pattern for pattern in outputs if ANY not in pattern or has_id(pattern)]
    return ScriptLogs(*(tuple(dict.fromkeys(names))[:_MOST_PATTERNS] for names in (outputs, appended, runs)))


def _patterns(command: ShellCommand, names: Iterable[str]) -> list[str]:
    paths = (os.path.join(command.folder.replace("%", "%%"), name) for name in names if not name.startswith(ANY))
    return [path.replace(_LETTER, "%") for path in paths]


def _redirected(command: ShellCommand) -> Iterator[tuple[str, bool]]:
    """The logs that a command's output is sent to, each with whether it is appended to. Data files are left out."""
    targets = [(operator, name) for operator, name in command.redirects if ">" in operator]
    program = os.path.basename(command.words[0]) if command.words else ""
    errors_follow = ("2>&", "1") in targets or program == "exec"
    if program == "tee":
        how = ">>" if {"-a", "--append"}.intersection(command.words) else ">"
        targets += [(how, word) for word in command.words[1:] if not word.startswith("-")]
    for operator, name in targets:
        if re.fullmatch(r"[0-9]*-?|/dev/.*", name):
            continue
        takes_errors = errors_follow or operator.startswith(("2", "&", ">&"))
        with_its_folder = "/".join(name.split("/")[-2:])
        named_so = re.search(_NAMED_LIKE_A_LOG, with_its_folder) and not re.search(_NAMED_LIKE_DATA, name)
        if takes_errors or named_so or (program == "tee" and name.endswith(".txt")):
            yield name, ">>" in operator


def _srun_files(words: list[str]) -> Iterator[str]:
    rest = iter(words)
    if not any(os.path.basename(word) == "srun" for word in rest):
        return
    for word in rest:
        if not word.startswith("-"):
            return
        if re.fullmatch(_SRUN_FLAG, word):
            continue
        name, attached, value = word.partition("=") if word.startswith("--") else (word[:2], word[2:], word[2:])
        value = value if attached else next(rest, "")
        # The other values say whose output goes to stdout.
        if name in ("-o", "-e", "--output", "--error") and not re.fullmatch("all|none|[0-9]*", value):
            yield value


def _torchrun_folders(command: str) -> Iterator[str]:
    """By search, since torchrun often stands inside the quotes of `bash -c`."""
    options = re.search(r"(?:\btorchrun|torch\.distributed\.run)\s(.*?)(?:\.py\b|\s-m\s|$)", command)
    folder = options and re.search(r"--log[-_]dir[= ]+(\S+)", options[1])
    if options and folder:
        run = re.search(r"--rdzv[-_]id[= ]+(\S+)", options[1])
        yield os.path.join(folder[1], f"{run[1] if run else ANY}_{ANY}")
