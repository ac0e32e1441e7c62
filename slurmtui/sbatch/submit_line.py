"""Recovering a command line from accounting's SubmitLine, which joins the arguments with spaces and no quotes."""

import os
from collections.abc import Callable
from typing import NamedTuple

from slurmtui.sbatch.options import Option, is_option, split_options

_MOST_WORDS_IN_A_PATH = 8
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
    """Split a submit line. The job's name, folder and wrapped command settle values with spaces in them."""
    words = line.split(" ")[1:]
    options: list[Option] = []
    certain, command = True, None
    while True:
        found, rest = split_options(words, is_script)
        if wraps := [at for at, option in enumerate(found) if option.name == "wrap"]:
            # What looked like options after --wrap may belong to its command, so cut the words anew.
            options += found[: wraps[0]]
            command, words, sure = _take_wrap(words, wrap)
            certain &= sure
            continue
        options += found
        if not rest:
            return CommandLine(tuple(options), wrap=command, options_certain=certain)
        last = options[-1] if options else Option("")
        extra = _rest_of_value(last, rest, name, work_dir)
        if not extra and command is None and (length := _script_length(rest, is_script)):
            return CommandLine(tuple(options), " ".join(rest[:length]), tuple(rest[length:]), None, certain)
        if not extra:
            later_script = any(is_script(word) or word.startswith("--wrap") for word in rest[1:])
            if last.value is None or not (later_script or command is not None):
                # The script is gone. It was this word, unless the word continues the value before it.
                certain &= last.name not in _FREE_TEXT - {"job-name", "chdir"} or os.path.basename(rest[0]) == name
                return CommandLine(tuple(options), rest[0], tuple(rest[1:]), command, certain)
            extra, certain = 1, False
        options[-1] = last._replace(value=" ".join([last.value or "", *rest[:extra]]))
        words = rest[extra:]


def _take_wrap(words: list[str], known: str | None) -> tuple[str, list[str], bool]:
    """Return --wrap's command, the words after it, and whether that is certain."""
    at = next(at for at, word in enumerate(words) if word.partition("=")[0] in ("--wr", "--wra", "--wrap"))
    tail = [words[at].partition("=")[2], *words[at + 1 :]] if "=" in words[at] else words[at + 1 :]
    if known is not None:
        return known, tail[known.count(" ") + 1 :], True
    for start in range(1, len(tail)):
        if is_option(tail[start]):
            options, rest = split_options(tail[start:])
            if all(option.known for option in options[:1]) and (not rest or options[-1].name in _FREE_TEXT):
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
