"""Which variables a script takes from its environment, and what it does with its arguments."""

import os
import re
from collections.abc import Sequence
from functools import lru_cache

from slurmtui.sbatch.script import is_csh, is_shell
from slurmtui.work.ambient import is_ambient
from slurmtui.work.shell import DECLARATIONS, DOUBLE_QUOTED, MOST_TEXT, SUBSTITUTION, ShellCommand, split_commands

_DEEPEST = 4  # Of commands inside commands.
_NAME = r"[A-Za-z_]\w*"
# Before the name: bash's ${#A} and ${!A}, csh's $?A, and zsh's $+A, ${=A} and ${(U)A}.
_BEFORE_NAME = r"(?:\{(?:\([^()\s]{1,20}\))?[#!?+=~^]?|[#?+=])?"
_IN_TEXT = rf"\\.|(?P<command>{SUBSTITUTION})|\${_BEFORE_NAME}(?P<name>{_NAME})(?:\[(?P<index>{_NAME})\])?"
_READ_IN_TEXT = f"(?s){_IN_TEXT}"
_READ_IN_WORD = rf"(?s)'[^']*'|(?P<text>{DOUBLE_QUOTED})|{_IN_TEXT}"
_ASSIGNMENT = rf"(?s)({_NAME})(?:\[[^\]]*\])?(?:[-+*/]?=|\+\+|--)(.*)"
# The commands that name, without a $, the variables that they set. The last four are csh's.
_SETTERS = frozenset({"read", "mapfile", "readarray", "getopts", "unset", "let", "set", "setenv", "foreach", "@"})
_SHELLS = frozenset({"sh", "bash", "zsh"})
_SET_BY_CSH = frozenset({"status", "argv", "cwd", "home", "path", "user", "shell", "prompt"})
# Python, R, MATLAB, Perl, Julia, Ruby and awk, also where they stand inside a shell script.
_READ_IN_A_PROGRAM = (
    r"(?:environ\[|environ\.get\(|getenv\(|ENV(?:IRON)?[\[{]|get\(ENV,)"
    rf"""\s*\\?["']?({_NAME})\\?["'}}](?!\]\s*=[^=])"""
)
_ARITHMETIC_COMMAND = r"(?m)(?:^|[;&|]|\b(?:if|elif|while|for))[ \t]*\(\(([^()\n]*)\)\)"
_FUNCTION = r"(?m)^([ \t]*)(?:function +[\w:.-]+(?: *\(\))?|[\w:.-]+ *\(\))\s*\{(?:[^\n]*\}|(?:[^\n]*\n){1,500}?\1\})"
_GIVEN_A_DEFAULT = rf'\b({_NAME})="?\$\{{\1:?-'  # LR=${LR:-1}
_PICKS_ARGUMENTS = r"\$\{?(?:[1-9]|#(?!\w)|[@*]:)|\b(?:shift|getopts?)\b|\bfor \w+ (?:in \"?\$\{?[@*]|do)|\$argv"

# A shell, a site or a library may set these, but a script that reads one mostly means a parameter: TEMP=300, HF_MODEL.
_ALSO_A_PARAMETER = (
    r"(?:TEMP|ENV|GROUP|WINDOW|LANGUAGE|LINES|RANK|HOST|PROJECT|CLUSTER|STORE|ARCHIVE|FC|CC|[a-z]+)$"
    r"|(?:HF|WANDB|TORCH|TF|R|LD|LS|FI|MPI|GIT|PYTHON|JULIA|MAMBA|MODULE|HIST|TERM)_"
)
_SAYS_WHERE_SOFTWARE_IS = (
    r"(?:HOME|PATH|DIR|ROOT|PREFIX|CACHE|LIBS?|LIBS_USER|EXE|PRELOAD|THREADS|TOKEN|KEY|OFFLINE|DEBUG|VERSION)$"
)
_SAYS_WHERE_SPACE_IS = r"^SCRATCH|[A-Z]HOME$|CACHE_(?:DIR|ROOT|HOME)$"


@lru_cache(maxsize=64)
def own_variables(script: bytes, included: tuple[bytes, ...] = ()) -> frozenset[str]:
    """Those that it reads and whose names do not show them to be ambient. A fresh login may still set some."""
    return frozenset(name for name in variables_read(script, included) if not _is_ambient_when_read(name))


def _is_ambient_when_read(name: str) -> bool:
    if re.match(_ALSO_A_PARAMETER, name) and not re.search(_SAYS_WHERE_SOFTWARE_IS, name):
        return False
    return is_ambient(name) or bool(re.search(_SAYS_WHERE_SPACE_IS, name))


@lru_cache(maxsize=64)
def variables_read(script: bytes, included: tuple[bytes, ...] = ()) -> frozenset[str]:
    """The names that a script reads without having set them. `included` are the shell files that it runs."""
    if not is_shell(script) and not is_csh(script):
        return frozenset(re.findall(_READ_IN_A_PROGRAM, os.fsdecode(script[:MOST_TEXT])))
    files = [_Uses(os.fsdecode(text[:MOST_TEXT])) for text in (script, *included)]
    names: set[str] = set()
    for file in files:
        # Which of the files runs first is not worked out.
        names |= file.taken_in.difference(*(other.set for other in files if other is not file))
    if is_csh(script):
        names -= _SET_BY_CSH
    modules = {module for file in files for module in file.modules}
    return frozenset(name for name in names if not _comes_with_a_module(name, modules))


def _comes_with_a_module(name: str, modules: set[str]) -> bool:
    """As $PICARD, $GAUSS_EXEDIR and $g16root do, but not $START with star, or $BWA_INDEX with bwa."""
    if not modules:
        return False
    if name.lower() in modules or re.search(r"[a-z0-9]root$|_(?:HOME|JAR|LIB|EXE)$", name):
        return True
    place = re.fullmatch(r"([a-z0-9]{3,}?)_?(?:\w*_)?(?:exe|scr|bin)?(?:dir|path|root|home|base|bin)", name.lower())
    return place is not None and any(module.startswith(place[1]) or place[1].startswith(module) for module in modules)


class _Uses:
    """What one shell file does with variables, in the order of its lines."""

    def __init__(self, text: str) -> None:
        self.set: set[str] = set()
        self.modules: set[str] = set()
        self._read: set[str] = set()
        self._read_before_set: set[str] = set()
        self._in_order = False
        given_a_default: set[str] = set()
        # A function's lines run when it is called, so their place in the file says nothing.
        for function in re.finditer(_FUNCTION, text):
            self._take_script(function[0])
            given_a_default.update(re.findall(_GIVEN_A_DEFAULT, function[0]))
        self.set -= given_a_default  # They count as set only if the main part sets them.
        self._in_order = True
        self._take_script(re.sub(_FUNCTION, "", text))
        self._in_order = False
        code = re.sub(r"(?m)^[ \t]*#.*", "", text)
        for arithmetic in re.findall(_ARITHMETIC_COMMAND, re.sub(r"'[^']*'", "", code)):  # awk has (( too.
            self._take_arithmetic(arithmetic)
        self._read.update(re.findall(_READ_IN_A_PROGRAM, code))

    @property
    def taken_in(self) -> "set[str]":
        return (self._read - self.set) | self._read_before_set

    def _take_script(self, text: str, depth: int = 0) -> None:
        if depth > _DEEPEST:
            return
        for command in split_commands(text):
            self._take_reads(command, depth)
            self.set.update(names_set(command.words))
            if command.words[:1] in (["module"], ["ml"], ["spack"]):
                names = (re.split(r"[/@]", word.lower()) for word in command.words[1:])
                self.modules.update(part for parts in names for part in parts if _is_module_name(part))

    def _take_reads(self, command: ShellCommand, depth: int) -> None:
        words = [*command.words, *(target for _, target in command.redirects)]
        for before, word in zip(["", *words], words, strict=False):
            if re.fullmatch(r"-\w*c|eval", before) and word.startswith("'"):  # bash -c '...'
                self._take_script(word.strip("'"), depth + 1)
                continue
            self._take_text(_READ_IN_WORD, _without_own_list(word), depth)
            if before == "printenv" or (before == "-v" and words[0] in ("[[", "[", "test")):
                self._take_name(word.strip("\"'"))
        for document in command.documents:
            self._take_text(_READ_IN_TEXT, document, depth)
        if any(os.path.basename(word) in _SHELLS for word in command.words):  # srun bash <<'EOF'
            for document in command.quoted_documents:
                self._take_script(document, depth + 1)

    def _take_text(self, pattern: str, text: str, depth: int) -> None:
        for found in re.finditer(pattern, text):
            inner = found["command"] or ""
            if found.groupdict().get("text"):
                self._take_text(_READ_IN_TEXT, found["text"], depth)
            elif found["name"]:
                self._take_name(found["name"])
                if found["index"] and found["index"].isupper():  # A word in small letters is as likely a key.
                    self._take_name(found["index"])
            elif inner.startswith("$(("):
                self._take_arithmetic(inner[3:-2])
            elif inner:
                self._take_script(inner.removeprefix("$")[1:-1], depth + 1)

    def _take_arithmetic(self, text: str) -> None:
        """It needs no $. A counter is often never given a first value, so the order does not count."""
        self._read.update(re.findall(rf"(?<![\w#]){_NAME}", re.sub(SUBSTITUTION, "", text)))
        self.set.update(re.findall(rf"({_NAME}) *(?:[-+*/]?=(?!=)|\+\+|--)", text))
        self.set.update(re.findall(rf"(?:\+\+|--)({_NAME})", text))

    def _take_name(self, name: str) -> None:
        if not name.isidentifier():
            return
        self._read.add(name)
        if self._in_order and name not in self.set:
            self._read_before_set.add(name)


def _without_own_list(word: str) -> str:
    """`ARGS="$ARGS --x"` builds a list that is meant to start empty."""
    return re.sub(rf'^({_NAME})=("?)\$\{{?\1\}}?(?=[ ,]|:[^-=?+])', r"\1=\2", word)


def _is_module_name(word: str) -> bool:
    return len(word) > 2 and word[0].isalpha() and word not in ("load", "add", "purge", "list", "use", "unload")


def names_set(words: Sequence[str]) -> list[str]:
    names = []
    for at, word in enumerate(words):
        assigned = re.fullmatch(_ASSIGNMENT, word)
        if assigned:
            names.append(assigned[1])
        elif word in ("for", "select"):
            return [*names, *words[at + 1 : at + 2]]
        elif word == "printf" and words[at + 1 : at + 2] == ["-v"]:
            return [*names, *words[at + 2 : at + 3]]
        elif word in _SETTERS or word in DECLARATIONS:
            # A bare `export LR` passes on what came in.
            rest = [each for each in words[at + 1 :] if "=" in each or word != "export"]
            return names + [re.split(r"[^\w]", each.strip("\"'"))[0] for each in rest]
        else:
            return [*names, word] if words[at + 1 : at + 2] == ["="] else names  # (( i = 0 ))
    return names


def only_passes_arguments_on(script: bytes) -> bool:
    """Whether a script hands its arguments to a program whole, as with "$@", or has no use for them."""
    if not is_shell(script):
        return not is_csh(script)
    code = re.sub(r"(?m)^\s*#.*|'[^'\n]*'", "", os.fsdecode(script[:MOST_TEXT]))
    return not re.search(_PICKS_ARGUMENTS, code)
