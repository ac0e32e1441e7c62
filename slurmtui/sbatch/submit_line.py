"""Recovering a command line from accounting's SubmitLine, which joins the arguments with spaces and no quotes."""

import os
from collections.abc import Callable, Sequence
from typing import NamedTuple

from slurmtui.sbatch.options import Option, is_option, split_options

_MOST_WORDS_IN_A_PATH = 8
_MOST_SPLIT_VALUES = 50
_MOST_WORDS_AFTER_WRAP = 200
_FREE_TEXT = frozenset({"comment", "export", "output", "error", "input", "chdir", "job-name", "extra", "constraint"})


class CommandLine(NamedTuple):
    options: tuple[Option, ...] = ()
    script: str | None = None  # As typed. None for stdin and --wrap.
    arguments: tuple[str, ...] = ()
    wrap: str | None = None
    options_certain: bool = True

    @property
    def arguments_certain(self) -> bool:
        """Two words may have been one argument."""
        return len(self.arguments) < 2


def parse_submit_line(
    line: str,
    name: str = "",
    work_dir: str = "",
    is_script: Callable[[str], bool] = lambda _: False,
    wrap: str | None = None,
) -> CommandLine:
    """Split a submit line. The job's name, folder and wrapped command settle values with spaces in them.

    Of a heterogeneous job it gives the first part's options, and the script that follows the last part.
    """
    words = line.split(" ")[1:]
    options: list[Option] = []
    first_part: list[Option] | None = None
    certain, command = True, None

    def ends_a_value(word: str) -> bool:
        return word.startswith("--wrap") or is_script(word)

    def result(script: str | None = None, arguments: Sequence[str] = ()) -> CommandLine:
        own = options if first_part is None else first_part
        return CommandLine(tuple(own), script, tuple(arguments), command, certain)

    for _ in range(_MOST_SPLIT_VALUES):
        found, rest = split_options(words, is_script)
        if wraps := [at for at, option in enumerate(found) if option.name == "wrap"]:
            # What looked like options after --wrap may belong to its command, so cut the words anew.
            options += found[: wraps[0]]
            command, words, sure = _take_wrap(words, wrap)
            certain &= sure
            continue
        options += found
        if not rest:
            return result()
        last = options[-1] if options else Option("")
        extra = _rest_of_value(last, rest, name, work_dir)
        if not extra and rest[0] == ":" and rest[1:] and (is_option(rest[1]) or is_script(rest[1])):
            first_part, words, certain = options[:] if first_part is None else first_part, rest[1:], False
            continue
        if not extra and command is None and (length := _script_length(rest, is_script)):
            return result(" ".join(rest[:length]), rest[length:])
        if not extra:
            if last.value is None or not (command is not None or any(map(ends_a_value, rest[1:]))):
                # The script is gone. It was this word, unless the word continues the value before it.
                certain &= last.name not in _FREE_TEXT - {"job-name", "chdir"} or os.path.basename(rest[0]) == name
                return result(rest[0], rest[1:])
            stops = (at for at, word in enumerate(rest) if at and (word == ":" or is_option(word) or is_script(word)))
            extra, certain = next(stops, len(rest)), False
        options[-1] = last._replace(value=" ".join([last.value or "", *rest[:extra]]))
        words = rest[extra:]
    certain = False
    return result()


def _take_wrap(words: list[str], known: str | None) -> tuple[str, list[str], bool]:
    """Return --wrap's command, the words after it, and whether that is certain."""
    at = next(at for at, word in enumerate(words) if word.partition("=")[0] in ("--wr", "--wra", "--wrap"))
    tail = [words[at].partition("=")[2], *words[at + 1 :]] if "=" in words[at] else words[at + 1 :]
    if known is not None:
        return known, tail[known.count(" ") + 1 :], True
    for start in range(max(1, len(tail) - _MOST_WORDS_AFTER_WRAP), len(tail)):
        if is_option(tail[start]):
            options, rest = split_options(tail[start:])
            if options and options[0].known and (not rest or options[-1].name in _FREE_TEXT):
                return " ".join(tail), [], False
    return " ".join(tail), [], True


def _rest_of_value(option: Option, rest: list[str], name: str, work_dir: str) -> int:
    """How many more words belong to an option's value, where the job's own record shows it."""
    for count in range(min(len(rest), max(name.count(" "), work_dir.count(" "))), 0, -1):
        value = " ".join([option.value or "", *rest[:count]])
        if (option.name == "job-name" and value == name) or (
            option.name == "chdir" and work_dir.endswith(os.path.normpath(value))
        ):
            return count
    return 0


def _script_length(words: list[str], is_script: Callable[[str], bool]) -> int:
    counts = range(1, min(len(words), _MOST_WORDS_IN_A_PATH) + 1)
    return next((count for count in counts if is_script(" ".join(words[:count]))), 0)
