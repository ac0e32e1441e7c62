"""The files that a script names: those that it runs, and those that it may read."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress

from slurmtui.sbatch.options import value_of
from slurmtui.sbatch.script import is_shell
from slurmtui.system.files import Files, read_start
from slurmtui.work.record import Work
from slurmtui.work.shell import DECLARATIONS, MOST_TEXT, UNKNOWN, ShellCommand, filled_commands, split_commands

_MOST_FILES = 64
_MOST_SHELL_FILES = 8
_SOURCES = re.compile(rb"(?:^|[\s;&|])(?:source|\.)\s")
_LOOKS_LIKE_A_FILE = re.compile(r"[^\s*?\0=]*(?:/[^\s*?\0/]+|\.[A-Za-z]\w{0,7})")
_NAMES_AN_OUTPUT = re.compile(r"(?i)-+(?:o|e|\S*(?:out|log|save|result|err)\S*)")
_ONLY_WRITES = frozenset({"tee", "touch", "rm", "mkdir", "mv", "test", "[", "[["})
# What these set is the software's, and they are long.
_SOFTWARE = re.compile(r"^/(?:etc|usr|opt)/|/(?:activate|conda\.sh|mamba\.sh|setup-env\.sh|setvars\.sh)$|/\.\w+$")


def _commands(work: Work, work_dir: str, home: str, task_id: int | None = None) -> Iterator[ShellCommand]:
    variables = work.shell_variables(task_id)
    variables |= {"SLURM_SUBMIT_DIR": work.folder, "HOME": variables.get("HOME") or home}
    if work.script and is_shell(work.script):
        yield from filled_commands(os.fsdecode(work.script), work_dir, variables)


def shell_files(work: Work, work_dir: str, home: str) -> list[str]:
    """The user's own shell files that the script sources or runs."""
    paths = []
    for command in _commands(work, work_dir, home):
        sourced = command.words[1:2] if command.words[:1] in (["source"], ["."]) else []
        for word in (*sourced, *(word for word in command.words if word.endswith((".sh", ".bash")))):
            if UNKNOWN not in word and command.words[0] != "sbatch":
                paths.append(os.path.normpath(os.path.join(command.folder, word)))
    return list(filter(_is_users_own, dict.fromkeys(paths)))[:_MOST_SHELL_FILES]


def _is_users_own(path: str) -> bool:
    return not _SOFTWARE.search(path) or path.endswith("/.env")


def with_overrides(work: Work, work_dir: str, files: Files) -> Work:
    """As in `K=21; source conf.sh`, where conf.sh sets K too."""
    if not (work.script and is_shell(work.script) and _SOURCES.search(work.script)):
        return work
    names: set[str] = set()
    files_read = 0
    as_written = split_commands(os.fsdecode(work.script))
    for written, command in zip(as_written, _commands(work, work_dir, files.home()), strict=True):
        names.difference_update(_names_assigned(written))
        if command.words[:1] not in (["source"], ["."]) or len(command.words) < 2 or UNKNOWN in command.words[1]:
            continue
        path = os.path.normpath(os.path.join(command.folder, command.words[1]))
        if _is_users_own(path) and files_read < _MOST_SHELL_FILES:
            files_read += 1
            with suppress(OSError):
                for each in split_commands(os.fsdecode(read_start(files, path, MOST_TEXT))):
                    names.update(_names_assigned(each))
    return work._replace(overridden=frozenset(names))


def _names_assigned(command: ShellCommand) -> Iterator[str]:
    """Not those that keep a value that they have, as in K=${K:-21}, nor those set for one command or function."""
    if command.words[:1] == ["local"]:
        return
    is_declaration = bool(command.words) and command.words[0] in DECLARATIONS
    if not (is_declaration or all("=" in word for word in command.words)):
        return
    for word in command.words:
        name, equals, value = word.partition("=")
        if equals and not re.search(rf"\$\{{?{re.escape(name)}\b", value):
            yield name


def possible_inputs(work: Work, work_dir: str, task_id: int | None, home: str) -> list[str]:
    """The paths in the script and its arguments, without those that it plainly writes."""
    named, written = [], set()
    for command in (*_commands(work, work_dir, home, task_id), ShellCommand(["", *work.arguments], [], [], work_dir)):
        for operator, target in command.redirects:
            path = os.path.normpath(os.path.join(command.folder, target))
            if operator == "<":
                named.append(path)
            elif ">" in operator:
                written.add(path)
        for before, word in zip(["", *command.words], command.words, strict=False):
            option, _, value = word.rpartition("=")
            if _LOOKS_LIKE_A_FILE.fullmatch(value) and command.words[0] not in _ONLY_WRITES:
                path = os.path.normpath(os.path.join(command.folder, value))
                if _NAMES_AN_OUTPUT.fullmatch(option or before):
                    written.add(path)
                named.append(path)
    named += _in_substitutions(work, work_dir)
    if standard_input := value_of(work.all_options, "input"):
        named.append(os.path.normpath(os.path.join(work_dir, standard_input)))
    return [path for path in dict.fromkeys(named) if path not in written and UNKNOWN not in path][:_MOST_FILES]


def _in_substitutions(work: Work, work_dir: str) -> list[str]:
    """As in `line=$(sed -n "${SLURM_ARRAY_TASK_ID}p" params.txt)`."""
    inner = re.findall(r"\$\(([^()]*)\)|`([^`]*)`", os.fsdecode(work.script or b""))
    words = (word.strip("\"'<") for texts in inner for word in "".join(texts).split())
    return [os.path.normpath(os.path.join(work_dir, word)) for word in words if _LOOKS_LIKE_A_FILE.fullmatch(word)]
