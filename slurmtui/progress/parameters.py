"""The named values at the head of a log, and the length of the run that they state."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from slurmtui.logs.escapes import make_safe
from slurmtui.progress.formats import compiled
from slurmtui.system.privacy import is_secret

HEAD = 32 * 1024
MOST_PARAMETERS = 200
_LONGEST_VALUE = 100
_NAME = r"[A-Za-z_][\w.-]{0,59}+"
_VALUE = r"""'[^']{0,200}'|"[^"]{0,200}"|\[[^\[\]]{0,200}\]|\([^()]{0,200}\)|[^\s,;'"()\[\]{}<]++(?![(\[])"""
_ASSIGNED = rf"(?<![\w./?&-])(?:--)?({_NAME})(?:=| = )({_VALUE})"
_IN_DICT = rf"""['"]({_NAME})['"]: ?({_VALUE})"""
_AFTER_COLON = rf"(?:^|[,|] ) *({_NAME}) *: +({_VALUE}) *(?=$|[,|])"
_DOTTED = rf"^ *({_NAME}) \.{{3,}} ({_VALUE}) *$"  # Megatron
_LOGGER = r"^.{0,120}?\b(?:INFO|DEBUG)\b\]?(?: - | ?[:|] ?| )"
_SECTION = rf"^( *)({_NAME}):$"
# The first line of training ends the head: what follows are results.
_WORK = (
    r"(?i)(?<![\w.-])(?:train[_/])?loss['\"]?[ :=]+'?(?:-?\d+\.\d|nan)"
    r"|^\W{0,3}(?:epoch|step|iter(?:ation)?)[ :\[]+\d+ ?(?:/|: )"
    r"|(?<![\w.-])(?:epoch|step|iter(?:ation)?|cycle) +\d+(?:(?: ?/ ?| of )\d|[ ,|]+\w+ ?[=:])"
)
_FROM_SLURM = r"^(?: *\d+: )?(?:(?:slurmstepd|srun)[\w.-]*: |\[[\dT:.-]+\] error: )"  # They name the job's own step.
_NOT_A_NAME = frozenset({"info", "debug", "warning", "error", "note", "wandb"})
_EPOCHS = r"(?:train(?:er|ing)?\.)?(?:(?:max|num|n|total|train|num_train)_?)?epochs"
_STEPS = r"(?:train(?:er|ing)?\.)?(?:max|num|n|total|train|max_train|num_train)_?(?:steps|iters?|iterations)"

_FOLD = r"(?i)(?:\w+\.)?fold(?:[_-]?(?:id|idx|index))?"


class RunLength(NamedTuple):
    """How long the run is, for a log that counts without saying up to what."""

    epochs: int | None = None
    steps: int | None = None
    one_fold: bool = False  # The job was told which fold to do.

    def or_else(self, other: "RunLength") -> "RunLength":
        return RunLength(self.epochs or other.epochs, self.steps or other.steps, self.one_fold or other.one_fold)


def head_parameters(head: bytes) -> dict[str, str]:
    """The name=value pairs before the first step, without secrets. A name keeps its first value."""
    if len(head) >= HEAD:
        head = head[:HEAD].rpartition(b"\n")[0]
    found: dict[str, str] = {}
    for name, value in _pairs(make_safe(head.decode(errors="replace"), colour=False)):
        if value[0] in "'\"":
            value = value[1:-1]
        fit = 0 < len(value) <= _LONGEST_VALUE and name.lower() not in _NOT_A_NAME
        if fit and not is_secret(name.replace(".", "_"), value):
            found.setdefault(name, value)
        if len(found) == MOST_PARAMETERS:
            break
    return found


def totals_in(parameters: Mapping[str, str]) -> RunLength:
    """The epochs and steps that a job was asked for. Parameters that disagree state nothing."""
    epochs, steps = set(), set()
    for name, value in parameters.items():
        if not value.isdecimal() or len(value) > 12 or int(value) == 0:
            continue
        name = name.lower().replace("-", "_")
        if compiled(_EPOCHS).fullmatch(name):
            epochs.add(int(value))
        elif compiled(_STEPS).fullmatch(name) or name == "training.steps":
            steps.add(int(value))
    one_fold = any(compiled(_FOLD).fullmatch(name) and "/" not in value for name, value in parameters.items())
    return RunLength(epochs.pop() if len(epochs) == 1 else None, steps.pop() if len(steps) == 1 else None, one_fold)


def _pairs(text: str) -> Iterator[tuple[str, str]]:
    sections: list[tuple[int, str]] = []  # of a YAML dump, each with its indent
    for line in text.expandtabs().splitlines():
        if compiled(_WORK).search(line):
            return
        if "%|" in line or "it/s" in line or compiled(_FROM_SLURM).match(line):
            continue
        indent = len(line) - len(line.lstrip())
        sections = [section for section in sections if section[0] < indent]
        if section := compiled(_SECTION).match(line):
            sections.append((indent, section[2]))
            continue
        line = " ".join(compiled(_LOGGER).sub("", line).split())
        for pattern in (_ASSIGNED, _IN_DICT, _DOTTED):
            yield from compiled(pattern).findall(line)
        prefix = "".join(f"{name}." for _, name in sections[-3:])
        for name, value in compiled(_AFTER_COLON).findall(line):
            yield prefix + name, value
