"""The logs that only a batch script names: srun's -o and -e, and torchrun's --log-dir. No shell is ever run."""

import os
import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from slurmtui.logs.patterns import ANY, escape, has_id

_MOST_LINES, _LONGEST, _MOST_PATTERNS = 5000, 8192, 64
_WORD = re.compile(r"""(?:\$\([^()]*\)|"(?:\\.|[^"\\])*"|'[^']*'|\\.|[^\s;&|()"'\\])+|[;&|()]""")
_EXPANSION = r"\$(?P<plain>\w+)|\$\{(?P<braced>\w+)(?::?[-=](?P<default>[^{}]*))?\}|\$\{[^}]*\}|\$\([^()]*\)|`[^`]*`"
_IN_QUOTES = re.compile(_EXPANSION)
_PIECE = re.compile(rf"""{_EXPANSION}|"(?P<double>(?:\\.|[^"\\])*)"|'(?P<single>[^']*)'|\\(?P<escaped>.)""")
_MORE_OPTIONS = re.compile(r'(?i)"?\$\{?\w*(?:arg|opt|flag|param)\w*(?:\[@\])?\}?"?')
_AS_LETTERS = {
    "SLURM_JOB_ID": "%j",
    "SLURM_JOBID": "%j",
    "SLURM_ARRAY_JOB_ID": "%A",
    "SLURM_ARRAY_TASK_ID": "%a",
    "SLURM_JOB_NAME": "%x",
    "SLURM_RESTART_COUNT": "%r",
    "SLURM_JOB_USER": "%u",
    "USER": "%u",
}
# srun's options that take no separate value. Past the first word that is no option, a -o is the program's own.
_SRUN_FLAG = re.compile(
    r"-[EHIkKlOQsuvVXZ]+|--(?:no-.*|container-(?:writable|readonly|remap-root|mount-home|entrypoint(?:-log)?)|compress"
    r"|contiguous|disable-status|exact|exclusive|hold|immediate|interactive|kill-on-bad-exit|label|multi-prog|nice"
    r"|overcommit|overlap|oversubscribe|preserve-env|propagate|pty|quiet|quit-on-interrupt|resv-ports|spread-job"
    r"|unbuffered|use-min-nodes|verbose|whole|x11|bcast)"
)


class ScriptLogs(NamedTuple):
    """Absolute Slurm patterns, with a wildcard where a variable is not known."""

    steps: tuple[str, ...] = ()
    torchrun: tuple[str, ...] = ()  # The folders of its runs.


def script_logs(script: str, folder: str, environment: Mapping[str, str]) -> ScriptLogs:
    variables = {"SLURM_SUBMIT_DIR": folder, **environment, **_AS_LETTERS, "PWD": escape(folder)}
    steps: list[str] = []
    runs: list[str] = []
    for command in _commands(script):
        words = [word for raw in command for word in _expand_word(raw, variables)]
        for word in words[1:] if words[:1] in (["export"], ["readonly"], ["local"]) else words:
            name, equals, value = word.partition("=")
            if not equals or not name.isidentifier():
                break
            variables[name] = value
        if words[:1] == ["cd"] and ANY not in words[-1]:
            variables["PWD"] = os.path.join(variables["PWD"], words[-1])
        for names, found in ((steps, _srun_files(words)), (runs, _torchrun_folders(" ".join(words)))):
            names += [os.path.join(variables["PWD"], name) for name in found if not name.startswith(ANY)]
    # Without the job's id, a wildcard would take in the files of other jobs.
    steps = [pattern for pattern in steps if ANY not in pattern or has_id(pattern)]
    return ScriptLogs(*(tuple(dict.fromkeys(names))[:_MOST_PATTERNS] for names in (steps, runs)))


def _commands(script: str) -> Iterator[list[str]]:
    for line in script.replace("\0", "").replace("\\\n", "").split("\n", _MOST_LINES)[:_MOST_LINES]:
        command: list[str] = []
        for word in _WORD.findall(line[:_LONGEST]):
            if word.startswith("#"):
                break
            if word in ";&|()":
                yield command
                command = []
            elif command or word not in ("then", "do", "else", "{"):
                command.append(word)
        yield command


def _expand_word(word: str, variables: Mapping[str, str]) -> list[str]:
    def fill(piece: re.Match[str]) -> str:
        part = piece.groupdict()
        if part.get("double") is not None:
            return _IN_QUOTES.sub(fill, part["double"])
        if piece[0][0] in "'\\":
            return part["single"] or part["escaped"] or ""
        if piece[0] in ("$(pwd)", "`pwd`"):
            return variables["PWD"]
        default = ANY if part["default"] is None else _PIECE.sub(fill, part["default"])
        return variables.get(part["plain"] or part["braced"] or "", default)

    text = _PIECE.sub(fill, re.sub(r"^(\w+=)?~(?=/)", r"\1$HOME", word))
    if len(text) > _LONGEST:
        return [ANY]
    if text == ANY and _MORE_OPTIONS.fullmatch(word):
        return []
    return text.split() if _IN_QUOTES.fullmatch(word) else [text]


def _srun_files(words: list[str]) -> Iterator[str]:
    rest = iter(words)
    if not any(os.path.basename(word) == "srun" for word in rest):
        return
    for word in rest:
        if not word.startswith("-"):
            return
        if _SRUN_FLAG.fullmatch(word):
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
