"""Telling what one line of a log is: an error, a part of a stack trace, a sign of work going on, or chatter."""

from enum import Enum, auto
from functools import cache
from typing import NamedTuple

from slurmtui.causes.forms import FORMS
from slurmtui.causes.rule import ECHO, FATAL, FIRM, HINT, ROOT, SOFT, VAGUE, WRAPPER, Index, Rule, compiled, words_of
from slurmtui.causes.topics import TOPICS
from slurmtui.logs.lines import plain

LONGEST = 1000  # No pattern sees more of a line than this.

# What srun --label, torchrun, mpirun, Ray, exception groups and time stamps put before a program's own words.
_PREFIXES = r"(?: *\d+: |\[\w+[\d,]\](?:<\w+>)?:? ?|\(\S+ pid=[^)]*\) | +\| |\[\d{4}-[\d:.,T -]+\] )+"
# Settings, and reports that count no errors.
_DENIAL = r"^(?:export )?[A-Z_]+=|(?i:(?:errors?|ecc|faults|events)\W* 0$|\b(?:no|0) (?:out.of|ecc|uncorr|segm))"
_FRAME_STARTS = ("at ", "#0 ", "#1 ", "#2 ", "@ ", "frame #", "raise ", "Calls: ", "... ")


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_WORK = _words(
    "epoch step steps iter iteration iterations loss batch timestep processed processing progress chunk shard sample "
    "samples round trial fold cycle generation accuracy acc residual rows records it wrote written saved converged"
)
_DONE = _words(
    "done complete completed finished success successful successfully succeeded ok passed converged saved wrote"
)
_RECOVERY = _words(
    "retry retrying retried fallback falling skipping skipped ignoring ignored continuing halving reducing recovered "
    "restarting resuming resumed reconnected reconnecting instead"
)
_ALARM = _words(
    "failed failure signal abort aborted killed exit exited terminated terminating pid nccl srun slurmstepd not cannot "
    "traceback stack backtrace please try consider you wandb"
)
_EPILOGUE = _words("job elapsed at script cleanup cleaning runtime")


class Kind(Enum):
    QUIET = auto()  # Blank, a shell trace or a stack frame.
    CHATTER = auto()
    WORK = auto()
    RECOVERY = auto()
    TRACEBACK = auto()
    FRAME = auto()  # Python's, which a line of source may follow.
    CHAIN = auto()  # What Python prints between an exception and the one that it led to.
    ERROR = auto()


class Statement(NamedTuple):
    kind: Kind
    text: str = ""  # Without prefixes.
    rule: Rule | None = None
    form: Rule | None = None  # None for a line that goes on from an earlier one, or has no form that is known.
    indented: bool = False


@cache
def _indexes() -> tuple[Index, Index]:
    return Index(TOPICS), Index(FORMS)


def readable(raw: bytes) -> str:
    """A line as it was seen, cut to size. Its end is kept too, since Slurm appends its verdict to an open line."""
    if len(raw) > 4 * LONGEST:
        raw = raw[: 2 * LONGEST] + b" " + raw[-2 * LONGEST :]
    text = raw.decode("ascii") if raw.isascii() else "\n"
    if not text.isprintable():
        text = plain(raw + b"\n")
    return text if len(text) <= LONGEST else f"{text[: LONGEST - 303]} … {text[-300:]}"


def classify(line: str) -> Statement:
    if "%|" in line and (bar := compiled(r"(?:it/s|s/it|B/s)[^\]]*\]").search(line)):
        line = line[bar.end() :].strip()
        if not line:
            return Statement(Kind.WORK)
    if line[:1] in "[( 0123456789" and (prefix := compiled(_PREFIXES).match(line)):
        line = line[prefix.end() :]
    text, indented = line.strip(), line.startswith("  ")
    if "Traceback (most recent call" in text:
        return Statement(Kind.TRACEBACK, text)
    if text.startswith('File "'):
        return Statement(Kind.FRAME, text)
    if text.startswith(("During handling of the above", "The above exception was")):
        return Statement(Kind.CHAIN, text)
    if not text.strip("-=*^~_# ") or text.startswith(_FRAME_STARTS) or _is_trace(text):
        return Statement(Kind.QUIET)
    words = words_of(text)
    topics, forms = _indexes()
    form = forms.first(text, words)
    rule = _combine(topics.first(text, words), form)
    if rule and not (form and form.rank == ROOT) and compiled(_DENIAL).search(text):
        rule = None
    if not _RECOVERY.isdisjoint(words) and _recovers(words, rule):
        return Statement(Kind.RECOVERY, text, indented=indented)
    if rule and (rule.rank > HINT or rule.cause != "none"):
        return Statement(Kind.ERROR, text, rule, form, indented)
    return Statement(Kind.WORK if _is_work(text, words) else Kind.CHATTER, text, None, form, indented)


def _is_trace(text: str) -> bool:
    return text[0] == "+" and text.lstrip("+")[:1] == " "


def _combine(topic: Rule | None, form: Rule | None) -> Rule | None:
    """The topic says what a line is about, and the form how seriously it is meant."""
    if topic is None:
        return form
    if topic.rank == HINT:
        return form if form and form.rank == ROOT else topic
    if topic.grip == FATAL and not (form and form.rank == HINT and topic.cause == "crash"):
        return topic
    if form is None or form.rank == ECHO:
        # No program shrugs off a failed write, though a script may go on to say that it is done.
        return topic if topic.cause == "disk-full" else topic._replace(grip=SOFT)
    if form.rank == HINT:
        return topic._replace(rank=HINT, grip=SOFT)
    if form.rank == ROOT and topic.rank == VAGUE:
        return form
    return topic._replace(grip=form.grip)


def _recovers(words: list[str], rule: Rule | None) -> bool:
    """An exception's advice, such as "try reducing the batch size", is no recovery."""
    if rule and rule.rank >= WRAPPER and rule.grip >= FIRM:
        return False
    return (
        not {"not", "no", "try", "consider", "please", "after", "exceeded"}.intersection(words) or "retrying" in words
    )


def _is_work(text: str, words: list[str]) -> bool:
    if not _ALARM.isdisjoint(words) or "0x" in text:
        return False
    if not _DONE.isdisjoint(words) and "error" not in words:
        # A script without set -e signs off in the same way whatever happened.
        return _EPILOGUE.isdisjoint(words) or not _WORK.isdisjoint(words)
    if not any(map(str.isdigit, text)):
        return False
    if not _WORK.isdisjoint(words) or "%" in text:
        return True
    if set(words) <= {"e"}:
        return not text.endswith((":", ",", "]", ")"))  # A row of numbers, and not an array in an error's message.
    return words[0].endswith("ed") or bool(compiled(r" \d+(?:/| of )\d").search(text))


def as_exception(said: Statement) -> Statement:
    """The line that ends a Python traceback, whatever the exception is called."""
    if said.rule and said.form and said.form.rank == ROOT:
        return said
    form = FORMS[0]
    return Statement(Kind.ERROR, said.text, _combine(_indexes()[0].first(said.text, words_of(said.text)), form), form)
