"""Finding named values, such as `--lr 0.1`, `--lr=0.1` and `lr=0.1`, in a command's words and in a shell script."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import takewhile
from typing import NamedTuple

from slurmtui.sbatch.script import is_shell
from slurmtui.work.branches import Branch, with_branches
from slurmtui.work.shell import DECLARATIONS, MOST_TEXT, ShellCommand, split_commands
from slurmtui.work.variables import names_set

PAIR = re.compile(r"(?:--?|\+{1,2})?([A-Za-z_][\w./-]*)=(.*)", re.DOTALL)
OPTION = re.compile(r"--?[A-Za-z][\w.-]*")
_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*\+?=.*", re.DOTALL)
_QUOTED = re.compile(r"""(?:[A-Za-z_]\w*\+?=)?(["'])((?>(?:\\.|(?!\1).)*))\1""", re.DOTALL)
_ONE_VARIABLE = re.compile(r"\$([A-Za-z_]\w*|\d)|\$\{(\w+)(?::?-([^{}]*))?\}")
_LIST_ITEM = re.compile(r"\$\{(\w+)\[(?![@*]\])[^\[\]]*\]\}")
_ALL_ARGUMENTS = re.compile(r'"?\$(?:[@*]|\{[@*][^}]*\})"?')
_SHELLS = frozenset({"sh", "bash", "zsh"})
_MOST_BEFORE = 20  # Words that are looked at to tell what a later one is.
_DEEPEST = 3  # Of commands inside strings.
# Their options set a job up or report on it, and say nothing of what it computes.
SET_UP = frozenset(
    {"set", "module", "ml", "conda", "mamba", "source", ".", "mkdir", "ulimit", "pip", "echo", "printf", "cd", "dd"}
)
_MOVES_ARGUMENTS = re.compile(
    r"(?m)\bshift\b|\bset +--"
    r"|^[ \t]*(?:function +[\w:.-]+(?: *\(\))?|[\w:.-]+ *\(\))\s*\{"  # A function whose body has a $1.
    r"(?:(?![ \t;\n]\}).|\n(?![ \t]*\})){0,5000}?\$\{?[1-9]"
)


class Written(NamedTuple):
    """One place where a script gives a name a value."""

    name: str
    value: str  # Without its quotes.
    start: int  # Of the value with its quotes, in the script's text.
    end: int
    assigns: bool  # It sets a shell variable.
    beats_arguments: bool  # It follows "$@", and programs take the last value that they are given.
    branch: Branch = ()

    @property
    def variable(self) -> str:
        """The variable or the argument's number that is the whole value, as in `--lr $LR` and `--lr $1`."""
        found = _ONE_VARIABLE.fullmatch(self.value)
        return (found[1] or found[2]) if found else ""

    @property
    def picked_from(self) -> str:
        """The list of which the whole value is one item, as in `--lr ${RATES[$i]}`."""
        found = _LIST_ITEM.fullmatch(self.value)
        return found[1] if found else ""

    @property
    def taken_from(self) -> str:
        return self.variable or self.picked_from

    @property
    def default(self) -> str | None:
        found = _ONE_VARIABLE.fullmatch(self.value)
        return found[3] if found else None


def named_values(words: Sequence[str]) -> list[tuple[str, str]]:
    """By name without dashes. An option with no value is left out."""
    return [(name, words[at][offset:]) for name, at, offset in find_values(words)]


def find_values(words: Sequence[str]) -> Iterator[tuple[str, int, int]]:
    """Each name, the word that holds its value, and where in that word the value starts."""
    for at, word in enumerate(words):
        following = words[at + 1] if at + 1 < len(words) else ""
        if pair := PAIR.fullmatch(word):
            yield pair[1], at, pair.start(2)
        elif OPTION.fullmatch(word) and following and not (OPTION.fullmatch(following) or PAIR.fullmatch(following)):
            yield word.lstrip("-"), at + 1, 0


@lru_cache(maxsize=64)
def written_values(script: bytes) -> list[Written]:
    """What a shell script gives its programs and variables. Comments, messages and here-documents give nothing."""
    return list(_written_in(_code(script), 0, 0, ())) if is_shell(script) else []


def list_items(script: bytes, name: str) -> list[Written]:
    """Those of `NAME=(1 2 3)`, if nothing else sets the list."""
    commands = list(split_commands(_code(script)))
    setters = [at for at, command in enumerate(commands) if name in names_set(command.words)]
    if len(setters) != 1 or commands[setters[0]].words[-1] != f"{name}=":
        return []
    inside = takewhile(lambda command: command.lead[0] != ")", commands[setters[0] + 1 :])
    words = [pair for command in inside for pair in zip(command.words, command.starts, strict=True)]
    return [Written(name, word.strip("\"'"), start, start + len(word), True, False) for word, start in words]


def subscripts(script: bytes, name: str) -> set[str]:
    """The ways in which single items of a list are picked."""
    words = (word for command in split_commands(_code(script)) for word in command.words)
    return {index for word in words for index in re.findall(rf"\$\{{{name}\[(?![@*]\])([^\]]*)", word)}


@lru_cache(maxsize=64)
def times_set(script: bytes) -> Counter[str]:
    """For each variable, by an assignment, a loop, `read` or the like."""
    return Counter(name for command in split_commands(_code(script)) for name in names_set(command.words))


def _code(script: bytes) -> str:
    """With spaces for what the shell leaves out, so that every other character keeps its place."""
    return os.fsdecode(script)[:MOST_TEXT].replace("\0", " ").replace("\\\n", "  ")


@lru_cache(maxsize=64)
def keeps_its_arguments(script: bytes) -> bool:
    """Whether $1 is the job's first argument all through the script, and not a later one or a function's."""
    return not _MOVES_ARGUMENTS.search(os.fsdecode(script[:MOST_TEXT]))


def _written_in(text: str, offset: int, depth: int, outer: Branch) -> Iterator[Written]:
    for command, own in with_branches(split_commands(text)):
        if command.words[0] in SET_UP:
            continue
        branch = (*outer, *own)
        if text.endswith("((", 0, command.starts[0]):  # Arithmetic, as in `for ((i=1; ...`.
            continue
        words, starts = list(command.words), list(command.starts)
        for at, word in enumerate(command.words):
            quoted = _QUOTED.fullmatch(word)
            if not quoted:
                continue
            inside = []
            if depth < _DEEPEST and " " in quoted[2] and (_assigns(command, at) or _is_run_by_a_shell(command, at)):
                inside = list(_written_in(quoted[2], offset + starts[at] + quoted.start(2), depth + 1, branch))
            if inside:  # As in ARGS="--bs 64 --lr 0.1". Within single quotes, $1 is not the job's.
                yield from (each for each in inside if quoted[1] == '"' or not each.variable.isdecimal())
                words[at] = ""
            elif _is_a_quoted_pair(command, at):
                words[at], starts[at] = quoted[2], starts[at] + 1
        passes_on_at = next((at for at, word in enumerate(words) if _ALL_ARGUMENTS.fullmatch(word)), len(words))
        for name, at, start, end in _value_spans(text, words, starts):
            value, comes_later = text[start:end].strip("\"'"), at > passes_on_at
            yield Written(name, value, offset + start, offset + end, _assigns(command, at), comes_later, branch)


def _value_spans(text: str, words: list[str], starts: list[int]) -> Iterator[tuple[str, int, int, int]]:
    """Each name, the number of the word with its value, and where that value starts and ends in the text."""
    for name, at, within in find_values(words):
        start, end = starts[at] + within, starts[at] + len(words[at])
        # One dash is mostly the shell's or a tool's own, as in `[ $n -gt 9 ]` and `srun -n 4`.
        is_a_switch = within == 0 and not words[at - 1].startswith("--")
        is_an_array = start == end and text[end : end + 1] == "("
        if not (is_a_switch or is_an_array):
            yield name, at, start, end


def _is_a_quoted_pair(command: ShellCommand, at: int) -> bool:
    """As "lr=0.1" is, but not an option's value, as in --out "runs/lr=0.1"."""
    word = command.words[at]
    is_a_value = at > 0 and OPTION.fullmatch(command.words[at - 1]) and not word[1:].startswith("--")
    return word[0] in "\"'" and PAIR.fullmatch(word[1:-1]) is not None and not is_a_value


def _assigns(command: ShellCommand, at: int) -> bool:
    so_far = command.words[: min(at + 1, _MOST_BEFORE)]
    return command.words[0] in DECLARATIONS or all(map(_ASSIGNMENT.fullmatch, so_far))


def _is_run_by_a_shell(command: ShellCommand, at: int) -> bool:
    before = command.words[max(0, at - _MOST_BEFORE) : at]
    if not before or not re.fullmatch(r"-\w*c|eval", before[-1]):
        return False
    return before == ["eval"] or any(os.path.basename(word) in _SHELLS for word in before)
