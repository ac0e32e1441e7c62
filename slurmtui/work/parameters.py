"""The named values in a job's work, such as `--lr 0.1`, `--lr=0.1` and `lr=0.1`."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache

from slurmtui.model.job import Job
from slurmtui.sbatch.options import value_of
from slurmtui.work.ambient import is_ambient
from slurmtui.work.branches import Branch, one_always_runs
from slurmtui.work.named_values import OPTION, SET_UP, keeps_its_arguments, named_values, written_values
from slurmtui.work.record import Work
from slurmtui.work.shell import split_commands
from slurmtui.work.variables import own_variables

_VARIABLE = re.compile(r"\$(?:([A-Za-z_]\w*|\d)|\{(\w+)(?::?-[^{}$]*)?\})")
_VARIABLE_NAME = re.compile(r"\$\{?(\w+)")
_LONGEST_VALUE = 500


def are_plain_pairs(words: Sequence[str]) -> bool:
    """Whether the words are only options, each with one value at most, so that no two can have been one."""
    for before, word in zip(["", *words], words, strict=False):
        is_value = OPTION.fullmatch(before) and re.fullmatch(r"[^\s'\"{}\[\]]+", word)
        if not (is_value or OPTION.fullmatch(word) or re.fullmatch(r"[^\s'\"{}\[\]=]+=[^\s'\"{}\[\]]*", word)):
            return False
    return True


@lru_cache(maxsize=64)
def script_parameters(script: bytes) -> frozenset[tuple[str, str]]:
    """The named values that are written in a script itself."""
    values: set[tuple[str, str]] = set()
    for command in split_commands(os.fsdecode(script)):
        if command.words and command.words[0] not in SET_UP:
            # A single letter is mostly a program's own switch, as in `python -u train.py`.
            words = [word for word in command.words if not re.fullmatch(r"-[A-Za-z]", word)]
            values.update((name, value.strip("\"'")) for name, value in named_values(words) if not is_ambient(name))
    return frozenset(values)


def work_parameters(work: Work, job: Job) -> dict[str, str]:
    """All that are known, without secrets: the command line's first, then the variables', then the script's own."""
    script = work.script if work.script_is != "unknown" else None
    parameters = dict(named_values(work.arguments))
    variables = _known_variables(work)
    if variables:
        parameters |= {name: variables[name] for name in _used(variables, work, script) if name not in parameters}
    if script:
        for name in {each.name for each in written_values(script) if each.beats_arguments}:
            parameters.pop(name, None)
        for name, value in _script_values(script, work, job):
            parameters.setdefault(name, value)
    return fit_to_show(parameters)


def _known_variables(work: Work) -> dict[str, str]:
    if not (work.environment or work.script or value_of(work.options, "export")):
        return {}  # Most jobs of a long history. This spares working out which options were in force.
    return {name: value for name, value in work.known_variables.items() if name not in work.overridden}


def _used(variables: Mapping[str, str], work: Work, script: bytes | None) -> list[str]:
    """The variables that the script reads, or that --export gives a value."""
    read = own_variables(script) if script else frozenset()
    exported = work.exported
    return [name for name in variables if name in read or (exported.get(name) is not None and not is_ambient(name))]


def _script_values(script: bytes, work: Work, job: Job) -> Iterator[tuple[str, str]]:
    """The script's own named values, with its variables and arguments filled in."""
    known = {name: value for name, value in work.shell_variables(job.task_id).items() if name not in work.overridden}
    if not keeps_its_arguments(script):
        known = {name: value for name, value in known.items() if not name.isdecimal()}
    for name, written in _set_once(script):
        filled = _filled_in(written, known)
        if filled is not None and name not in work.overridden:
            yield name, filled
    if job.task_id is not None and b"[" in script:
        from slurmtui.work.sweeps import picked_by_task

        yield from (pair for pair in picked_by_task(script, job.task_id).items() if pair[0] not in work.overridden)


def other_variables(work: Work) -> dict[str, str]:
    """The recorded variables that are not ambient. The program may read what the script does not."""
    return fit_to_show({name: value for name, value in _known_variables(work).items() if not is_ambient(name)})


@lru_cache(maxsize=256)
def _set_once(script: bytes) -> list[tuple[str, str]]:
    """A name that a script gives several values, or one on a line that may not run, has none that describes the run."""
    written = [each for each in written_values(script) if not is_ambient(each.name)]
    # In `bs=64; train --bs $bs`, the second only passes the first on.
    given = {each.name for each in written if each.assigns and each.variable != each.name}
    own = [each for each in written if not (each.variable == each.name and each.name in given)]
    branches: dict[tuple[str, str], list[Branch]] = defaultdict(list)
    for each in own:
        branches[each.name, each.value].append(each.branch)
    uses = Counter(name for name, _ in branches)
    # What a variable holds once the script has set it is not worked out.
    assigned = set(re.findall(r"(?<![\w-])(\w+)=(?![\"']?\$\{?\1\b)", os.fsdecode(script)))
    once = [(name, value) for name, value in branches if uses[name] == 1 and one_always_runs(branches[name, value])]
    return [(name, value) for name, value in once if assigned.isdisjoint(_VARIABLE_NAME.findall(value))]


def _filled_in(value: str, variables: Mapping[str, str]) -> str | None:
    """None for a value that only the shell could work out."""
    value = _VARIABLE.sub(lambda found: variables.get(found[1] or found[2]) or found[0], value)
    return None if re.search(r"[$`]|^\(", value) else value


def fit_to_show(parameters: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in parameters.items() if _is_fit_to_show(name, value)}


@lru_cache(maxsize=4096)
def _is_fit_to_show(name: str, value: str) -> bool:
    from slurmtui.system.privacy import is_secret

    return len(value) <= _LONGEST_VALUE and "{secret:" not in value and not is_secret(name.replace(".", "_"), value)
