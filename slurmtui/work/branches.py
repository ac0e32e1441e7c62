"""Which commands of a shell script run only under a condition. The conditions themselves are not worked out."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import count
from typing import NamedTuple

from slurmtui.work.shell import ShellCommand

# A condition, by its number or as the name of a function that must be called, and whether it must hold or fail.
Condition = tuple[int | str, bool]
Branch = tuple[Condition, ...]  # All that a command depends on, the outermost first.

# After any other command, && only says to stop at an error.
_TESTS = frozenset({"[", "[[", "test", "grep", "command", "which", "type"})
_SWITCH = re.compile(r'"?\$\{?\w+\}?"?')  # As in `$DEBUG && ...`.
_DEEPEST = 20  # Of conditions inside conditions.
_DEEPEST_CALL = 4
_NUMBERS = count()  # Shared, so that a script inside a string has conditions of its own.


def with_branches(commands: Iterable[ShellCommand]) -> list[tuple[ShellCommand, Branch]]:
    """Without the empty commands and the first lines of functions."""
    blocks, listed = _Blocks(), list(commands)
    found = []
    for at, command in enumerate(listed):
        for token in command.lead:
            blocks.take_token(token)
        if name := _function_defined(command, listed[at + 1 : at + 3]):
            blocks.start_function(name, has_opened="{" in command.words)
        elif command.words:
            found.append((command, blocks.take_command(command.words)))

    called: set[Condition] = set()
    for _ in range(_DEEPEST_CALL if blocks.functions else 0):
        calls = defaultdict(list)
        for command, branch in found:
            for name in blocks.functions.intersection(command.words):
                calls[name].append(_without(called, branch))
        called = {(name, True) for name, branches in calls.items() if one_always_runs(branches)}
    return [(command, _without(called, branch)) for command, branch in found]


def _without(met: set[Condition], branch: Branch) -> Branch:
    return tuple(each for each in branch if each not in met)


def one_always_runs(branches: Iterable[Branch]) -> bool:
    """As one does of an `if` and its `else`."""
    covered = set(branches)
    for depth in range(_DEEPEST, 0, -1):
        for branch in [each for each in covered if len(each) == depth]:
            condition, holds = branch[-1]
            if (*branch[:-1], (condition, not holds)) in covered:
                covered.add(branch[:-1])
    return () in covered


def _function_defined(command: ShellCommand, following: list[ShellCommand]) -> str:
    """As by `train() {` or `function train {`."""
    words = command.words
    if len(words) > 1 and words[0] == "function":
        return words[1]
    has_brackets = [each.lead[0] for each in following] == ["(", ")"] and not following[0].words
    return words[0] if has_brackets and len(words) == 1 and "=" not in words[0] else ""


class _Block(NamedTuple):
    end: str  # The word that closes it.
    inside: Branch
    chain_outside: Branch = ()


class _Blocks:
    """The blocks that are open at each command."""

    def __init__(self) -> None:
        self.functions: set[str] = set()
        self._open = [_Block("", ())]
        self._chain: Branch = ()  # What && and || add, until the end of the line.
        self._after_a_test = False
        self._last_token = ""  # Empty after a command.
        self._function = ""  # Whose body comes next.

    def take_token(self, token: str) -> None:
        """An operator or a keyword."""
        if token == "\n" and self._last_token in ("&&", "||", "|"):
            return
        if token == "||" or (token == "&&" and self._after_a_test):
            self._chain = self._new_condition()
        elif token in (";", "&", "\n"):
            self._end_chain()
        elif token == "(":
            self._enter(")")
            self._after_a_test = self._last_token == "("
        elif token == "{":
            self._enter("}", ((self._function, True),) if self._function else ())
            self._function = ""
        else:
            self._take_keyword(token)
        self._last_token = token

    def _take_keyword(self, token: str) -> None:
        end, inside, _ = self._open[-1]
        if token == end:
            self._leave()
        elif token in ("if", "while", "until"):
            self._enter("fi" if token == "if" else "done")
        elif token == "then" and end == "fi":
            self._go_on_under((*inside, *self._new_condition())[:_DEEPEST])
        elif token in ("elif", "else") and end == "fi" and inside:
            self._go_on_under((*inside[:-1], (inside[-1][0], False)))

    def take_command(self, words: Sequence[str]) -> Branch:
        name, self._last_token = words[0], ""
        if name in _TESTS or (len(words) == 1 and _SWITCH.fullmatch(name)):
            self._after_a_test = True
        elif name == "case":
            self._enter("esac", self._new_condition())
        elif name in ("for", "select"):
            self._enter("done")
        elif name == self._open[-1].end:
            self._leave()
        branch = self._branch()
        if name == "exit" and not branch:  # Old commands are often kept below it.
            self._go_on_under(self._new_condition())
        return branch

    def start_function(self, name: str, has_opened: bool) -> None:
        self.functions.add(name)
        self._function = name
        if has_opened:
            self.take_token("{")

    def _branch(self) -> Branch:
        return (*self._open[-1].inside, *self._chain)[:_DEEPEST]

    def _new_condition(self) -> Branch:
        return ((next(_NUMBERS), True),)

    def _enter(self, end: str, conditions: Branch = ()) -> None:
        self._open.append(_Block(end, (*self._branch(), *conditions), self._chain))
        self._end_chain()

    def _go_on_under(self, branch: Branch) -> None:
        self._open[-1] = self._open[-1]._replace(inside=branch)

    def _leave(self) -> None:
        self._chain = self._open.pop().chain_outside

    def _end_chain(self) -> None:
        self._chain, self._after_a_test = (), False
