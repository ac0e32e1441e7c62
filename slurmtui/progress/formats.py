"""The ways in which programs print their progress, as one table.

A pattern says what it found by the names of its groups:

    done, total, percent    a count of work
    label, rate             what a bar says before and after its count
    epoch, epochs           the current epoch, and how many there are
    step, steps             a step without a total, and a total that is printed apart
    elapsed, left, finish   the count's time so far, its time left, and its end as a date
    pace, pace_ms           the seconds or milliseconds that one step takes

In a user's pattern, any other name is a metric.
"""

import re
from collections.abc import Sequence
from enum import Enum, auto
from functools import cache
from typing import NamedTuple

from slurmtui.system.errors import BadInput

COUNTS = frozenset({"done", "total", "percent"})
GROUPS = COUNTS | {"label", "rate", "epoch", "epochs", "step", "steps", "elapsed", "left", "finish", "pace", "pace_ms"}


class Scope(Enum):
    """What a count covers."""

    RUN = auto()
    EPOCH = auto()
    EITHER = auto()  # the whole run, unless the log shows that it is one loop of many
    UNSURE = auto()  # a bare "3/10", which counts work only if it is seen to rise
    STAGES = auto()  # the whole run, in pieces so unequal that they say nothing of the time left


class Format(NamedTuple):
    hint: str  # the pattern is compiled and tried only for a line that holds this
    pattern: str
    scope: Scope = Scope.EITHER
    from_zero: bool = False  # the first epoch is 0, and a total is the number of the last


_N = r"\d{1,12}"
_BIG = rf"\d{{1,3}}(?:,\d{{3}}){{1,3}}\b|{_N}"  # may have commas between its thousands
_COUNT = rf"(?<![\d./])(?P<done>{_BIG}) ?/ ?(?P<total>{_BIG})(?![\d/]|\.\d)"
_NOT_A_DATE = r"(?!,? \d\d:\d\d:\d\d)"
_COUNT_OR_OF = _COUNT.replace(" ?/ ?", "(?: ?/ ?| of | out of )")
_REAL = r"\d{1,9}(?:\.\d{1,20})?"
_CLOCK = r"(?:\d{1,4} days?, )?\d{1,5}(?::\d\d){1,2}"
_SPAN = rf"{_CLOCK}|(?:{_REAL} ?(?:d|days?|h|hours?|m|min|minutes|s|sec|seconds)(?![a-z]) ?){{1,4}}"
_PERCENT = r"(?<![\d.])(?P<percent>\d{1,3}(?:\.\d{1,9})?) ?%"
_IS = r"[ :=#\[(]{0,4}"
_EPOCH = r"(?<![a-z_/-])(?<!best )(?<!at )(?<!from )(?<!for )(?<!per )ep(?:och)?"
_STEP = r"(?<![a-z_/-])(?<!at )(?<!per )(?<!time )(?:global[_ ]step|step|iter|iteration)"
_IN_EPOCH = rf"\[(?P<epoch>{_N})(?:/(?P<epochs>{_N}))?\] ?\[ ?{_COUNT}"
_TIMES = rf"\[ ?(?P<elapsed>{_CLOCK}) ?< ?(?:(?P<left>{_CLOCK})|\?)(?P<rate>[^,\]]{{0,9}},[^,\]]{{0,30}})?"
_TQDM = rf"{_COUNT} {_TIMES}"
_FIELD = r"['\"]?[ :=]{1,3}"  # between a name and its value, in JSON too
_ALL = r"\b(?:total|max|num)[_ ]"
_OTHER_STEPS = r"(?:time ?steps?|train(?:ing)?_(?:step|iter)s?|itr?|updates?|cycle|sweep)"

# Lines come in lower case, with single spaces. Where two rows find the same thing, the upper one counts.
FORMATS = (
    # NeMo has one long epoch, and its iteration starts anew on resuming.
    Format("reduced_train", rf"iteration {_N}/(?P<total>{_N}) .{{0,200}}?global_step: (?P<done>{_N})", Scope.RUN),
    Format("reduced_train", rf"^(?P<label>.{{0,200}}?){_TQDM}", Scope.RUN),
    Format("train_step_timing", rf"train_step_timing in s[:=] ?(?P<pace>{_REAL})"),
    # Megatron
    Format("per iteration", rf"iteration {_COUNT} .{{0,200}}?per iteration \(ms\): (?P<pace_ms>{_REAL})", Scope.RUN),
    # Lightning: its tqdm bar, and its Rich bar
    Format("v_num", rf"epoch (?P<epoch>{_N})(?:/(?P<epochs>{_N}))?", from_zero=True),
    Format("•", rf"epoch (?P<epoch>{_N})/(?P<epochs>{_N}) ", from_zero=True),
    Format("•", rf"^(?P<label>.{{0,200}}?){_COUNT} (?P<elapsed>{_CLOCK}) • (?P<left>{_CLOCK})?"),
    # Ultralytics
    Format("g ", rf"^(?P<epoch>{_N})/(?P<epochs>{_N}) {_REAL}g .{{0,100}}?: {_PERCENT}", Scope.EPOCH),
    # tqdm, and so Hugging Face
    Format("<", rf"^(?P<label>.{{0,300}}?){_TQDM}"),
    Format("%|", rf"^(?P<label>.{{0,300}}?){_PERCENT}\|[^|]{{0,200}}\| [\d.]{{1,20}}[km]?/[\d.]{{1,20}}[km]? {_TIMES}"),
    # Keras
    Format("/step", rf"^{_COUNT} [\[━-].{{0,60}}? (?P<pace_ms>{_N})ms/step", Scope.EPOCH),
    Format("/step", rf"^{_COUNT} [\[━-].{{0,60}}? (?P<pace>{_N})s/step", Scope.EPOCH),
    Format("/", rf"^{_COUNT} (?:\[[=>.]{{10,60}}\]|━{{10,60}} \d|- {_N}s -)", Scope.EPOCH),
    # Snakemake
    Format("%) done", rf"(?P<done>{_N}) of (?P<total>{_N}) steps \(", Scope.STAGES),
    # GROMACS, NAMD and GATK
    Format("will finish", rf"step (?P<step>{_N}), will finish (?P<finish>\w{{3}} \w{{3}} \d\d? [\d:]{{8}} \d{{4}})"),
    Format("wall clock", rf"step (?P<step>{_N}), remaining wall clock time: (?P<left>{_N} s)"),
    Format(" ps.", rf"^(?P<steps>{_N}) steps, {_REAL} ps\."),
    Format("timing:", rf"timing: (?P<step>{_N}) cpu.{{0,100}}, (?P<left>{_REAL} hours) remaining"),
    Format("progressmeter", rf"{_PERCENT} {_REAL} [smhd] (?P<left>{_REAL} [smhd])$", Scope.RUN),
    # Composer
    Format("[batch=", rf"^\[batch={_COUNT}\]", Scope.RUN),
    # ESPnet
    Format("total [", rf"\btotal \[[#.]{{10,99}}\] {_PERCENT}", Scope.RUN),
    Format("epoch started", rf"(?P<epoch>{_N})/(?P<epochs>{_N})epoch started"),
    # CTest, and the counters of build tools and shell scripts
    Format(" test ", rf"^{_COUNT} test #", Scope.STAGES),
    Format("loss", rf"^\[ ?{_COUNT}\] [a-z]"),
    Format("] ", rf"^\[ ?{_COUNT}\] [a-z]", Scope.STAGES),
    Format("%] ", rf"^\[ ?{_PERCENT}\] ", Scope.STAGES),
    # OpenMMLab's time left is the run's, though its count is the epoch's.
    Format("data_time", rf"eta: (?P<left>{_CLOCK}),? time: "),
    # Loops that people write themselves
    Format("ep", rf"{_EPOCH}s?{_IS}(?P<epoch>{_N})\]?(?: ?/ ?| \(?of | out of )\[?(?P<epochs>{_N})"),
    Format("|", rf"{_EPOCH}:? ?\[(?P<epoch>{_N}) ?\| ?(?P<epochs>{_N})\]"),
    Format(
        "epochs", rf"\b(?:current_)?epoch{_FIELD}(?P<epoch>{_N})(?![\d.]).{{0,60}}?{_ALL}epochs{_FIELD}(?P<epochs>{_N})"
    ),
    Format("ep", rf"{_EPOCH}(?:\(train\))?{_IS}(?P<epoch>{_N})(?![\d%]|\.\d)"),
    Format("ep", rf"{_EPOCH}(?:\(train\))?{_IS}{_N}(?:/{_N})?[\]:,| -]{{1,4}}[\[(]? ?{_COUNT}", Scope.EPOCH),
    Format("][", _IN_EPOCH, Scope.EPOCH),
    Format("] [", _IN_EPOCH, Scope.EPOCH),
    Format("global", rf"global[_ ]step{_IS}{_COUNT_OR_OF}", Scope.RUN),
    *(Format(word, rf"\b{word}{_IS}{_COUNT_OR_OF}", Scope.RUN) for word in ("episode", "round", "generation")),
    Format("batch", rf"\bbatch{_IS}{_COUNT_OR_OF}", Scope.EPOCH),
    Format("step", rf"{_STEP}s?{_IS}{_COUNT_OR_OF}"),
    Format("iter", rf"{_STEP}s?(?:\(train\))?{_IS}{_COUNT_OR_OF}"),
    Format("/", rf"\b{_OTHER_STEPS}{_IS}{_COUNT}"),
    Format(" of ", rf"\b{_OTHER_STEPS}{_IS}{_COUNT_OR_OF}"),
    Format("steps", rf"steps?{_FIELD}(?P<done>{_N})\W{{1,4}}{_ALL}steps{_FIELD}(?P<total>{_N})", Scope.RUN),
    Format("%", rf"{_STEP}{_IS}(?P<step>{_BIG}) ?[(\[] ?{_PERCENT}[)\]]"),
    Format("percent complete", rf"percent complete{_IS}{_PERCENT}"),
    # Up to 1, it might be a fraction.
    Format('"progress"', rf'"progress": ?(?![01]\b)(?P<percent>{_REAL}).*"(?:loss|eta)"'),
    Format("progress", rf"\bprogress{_IS}(?:{_COUNT_OR_OF}|{_PERCENT})"),
    Format("eta", rf"{_COUNT_OR_OF}{_NOT_A_DATE}.{{0,100}}\beta\b"),
    Format("step", rf"{_STEP}{_IS}(?P<step>{_BIG})(?![\d%]|\.\d)"),
    Format("iter", rf"{_STEP}{_IS}(?P<step>{_BIG})(?![\d%]|\.\d)"),
)
# A line in no known format counts work only if its words say so, and do not speak of a score or an inner loop.
ANY_COUNT = rf"(?<![a-z:-]){_COUNT_OR_OF}{_NOT_A_DATE}"
WORK = (
    r"\b(?:process(?:ed|ing)|completed?|done|finished|wrote|(?:generat|simulat|comput|analy[sz]|render)(?:ed|ing)"
    r"|(?:frame|sample|image|item|replication|simulation|example|prompt|day|year|gen)s?)\b"
)
MEASURED = r"\b(?:remaining|left|elapsed)\b|^(?:[a-z]+ )?[(\[] ?[\d.]+ ?%[)\]]"  # after the count
ANY_PERCENT = rf"{_PERCENT} (?:completed?|done|finished)\b(?! for)|^{_PERCENT.replace('percent', 'first')}[ ,=]+-?\d"
ENDS_SOON = r"\b0+:0+:\d+\b.{0,30}\b(?:remaining|left)"
NOT_WORK = (
    r"acc|correct|score|pass|success|mem|[cg]pu|retr|attempt|train|batch|chunk|block|shard|layer|worker|thread"
    r"|(?<![\d:,.])\d+\]?:? ?[\[(] ?$|loss"
)
REPEAT_WORD = "fold|trial|round|seed|run|repeat|stage"
REPEAT = (
    rf"(?<!best )\b(?P<word>{REPEAT_WORD})[ :=#\[]{{0,3}}(?P<number>{_N})"
    rf"(?:(?: ?/ ?| of )(?P<total>{_N}))?\b"
)
# Alone, this may be the time left of anything. It counts only beside a step or a count of the run.
TIME_LEFT = (
    rf"\b(?:eta|time[_ ]left|time[_ ]remaining|remaining[_ ]time|remaining)['\"]?[:= ]{{1,3}}['\"]?(?P<left>{_SPAN})"
    rf"|(?P<before>{_CLOCK})(?:\.\d+)? (?:remaining|left)\b"
)

# Loops that are not the job's work, by the words before their count or by their unit.
CHORE = (
    r"load(?!er)|fetch|\bmap\b|\bfilter\b|tokeniz|generating \S+ split|resolving|captur|cach(?:e|ing)|scanning|casting"
    r"|preprocess|prepar|compil|saving|writing|extracting data|unzip|pars(?:e|ing)|grouping|packing|skipping"
    r"|\bmap(?:50|@)|\breading|copying|initial|warm.?up(?!\))|(?:train|eval) dataset"
)
BYTE_RATE = r"\d ?[kmg]i?b?/s\b"
CHORE_RATE = r"\d ?[kmg]?i?b/s|examples/s|\bba/s|\dba/s"
VALIDATION = (
    r"(?<![a-z])(?:val|valid|validat[a-z]+|eval|evaluat[a-z]+|test|testing|sanity|predicting|dev(?=:| set| loss))"
    r"(?![a-z])"
)
EVALUATION = r"\b(?:eval|evaluat[a-z]+|testing|predicting)\b"  # may be all that a job does
CHECKPOINT = r"\bsaving\b|checkpointing"
# Words before a bar that say that it spans the run, or that it is one of many.
WHOLE_RUN = r"\b(?:epochs?|steps|overall|total)\b[ :]*(?:\d+%|$)"
ONE_OF_MANY = (
    r"\bbatch(?:es)?\b[ :]*\d+%|(?:^|[\[(])\d+/\d+[\]):]|^\d+\|\d+\|"
    r"|(?<!best )\b(?:e|ep\.|fold|trial|round|chunk|shard|seed|run|train|training|task|layer|episode)"
    r"[ _:#\[]*\d+\b(?![%.])"
)


@cache
def compiled(pattern: str) -> re.Pattern[str]:
    """Compile on first use: most logs need few of the patterns, and most commands none."""
    return re.compile(pattern)


def check_patterns(patterns: Sequence[str]) -> None:
    """Refuse a user's pattern that could never report anything."""
    for pattern in patterns:
        try:
            names = compiled(pattern).groupindex
        except (re.error, OverflowError, RecursionError) as error:
            raise BadInput(f"{pattern[:60]!r} is not a regular expression: {error}") from error
        if not names:
            raise BadInput(f"{pattern[:60]!r} has no named group, such as (?P<loss>[0-9.]+)")
