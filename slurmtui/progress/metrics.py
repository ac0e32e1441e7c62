"""The named numbers in a line."""

import math
import re

from slurmtui.progress.formats import VALIDATION, compiled

MOST_METRICS = 24
_NUMBER = r"[-+]?(?:(?:\d{1,20}(?:\.\d{0,30})?|\.\d{1,30})(?:e[-+]?\d{1,3})?|nan|inf(?:inity)?)"
_QUALIFIER = r"train|training|val|valid|validation|eval|test|avg\.?|average|total|lm|init|best|grad|learning|loss"
_PAIR = (
    rf"(?<![\w/.@-])(?P<name>(?:(?:{_QUALIFIER}) ){{0,2}}[a-z][\w/.@-]{{0,40}}+)(?: \[[\d-]{{1,20}}\])?"
    rf"(?:['\"]? ?(?P<sign>[:=]) ?['\"]?| )(?:tensor\(|np\.float\d\d\()?(?P<value>{_NUMBER})"
    r"(?![\w/]|:(?! \d+%)|[.-]\d|% ?[|━])"
)
# "loss 0.3" is a metric, and "node 3" is not.
_NEEDS_NO_SIGN = r"loss$|(?:^|_)(?:lr|acc|accuracy|ppl|reward)$|^acc@"
_BOOKKEEPING = (
    r"(?:^|_)(?:steps?|iters?|iterations?|epochs?|batch|eta|time|runtime|second|sec|rank|pid|size|samples|id|idx)$"
    r"|^(?:v_num|s|it|info|train|training|elapsed|progress|remaining|cuda|mps|xpu|device)$|\.(?:py|c|cc|cpp)$"
)
# Other ways to write "loss:".
_LOSS_IS = (
    r"loss(?: is| \(?train(?:ing)?\)?(?: \([a-z]+\))?:?(?= -?\d)"
    r"| \|(?= \S+ \|$)| (?:at|after|for|in) (?:step|epoch|iteration) \d+ ?(?::|=|is))"
)
# The word before "loss" says which one it is, as in "generator loss", unless it is one of these.
_WORD_BEFORE = r"(?<![\w.'-])([a-z][a-z-]{0,19}) $"
_SAYS_NOTHING = r"info|debug|the|with|and|final|last|done|finished|completed?|ms|s|secs?|seconds|min|[mg]i?b|nan"
_VALIDATION_HEADING = VALIDATION + r"(?![_/-]| (?:loss|acc))"
_VALIDATION_FIELD = r"\b(?:split|mode|phase)['\"]?[:=] ?['\"]?(?:val|eval|test|dev)"
# The loss in such a line is of another time, or is the validation's.
_RECALLS = r"new best|best (?:model|checkpoint|epoch)|\b(?:loaded|restored|resum(?:ed|ing)|saved|improved)\b"


def find_metrics(line: str) -> dict[str, float]:
    """Read a line in lower case. What follows a word such as "Test:" gets a name that says so."""
    if "loss" in line:
        if compiled(_RECALLS).search(line, 0, line.index("loss")):
            return {}
        line = compiled(_LOSS_IS).sub("loss:", line)
    found: dict[str, float] = {}
    validation_from = _start_of_validation(line)
    for pair in compiled(_PAIR).finditer(line):
        name = _name(pair)
        if not pair["sign"] and not compiled(_NEEDS_NO_SIGN).search(name):
            continue
        if "loss" not in name and compiled(_BOOKKEEPING).search(name):
            continue
        if validation_from < pair.start() and not name.startswith(("train", "val", "eval", "test")):
            name = f"val_{name}"
        found.setdefault(name, float(pair["value"]))
    # Hugging Face hides a NaN loss by printing 0. Its gradient gives it away.
    if found.get("loss") == 0 and not math.isfinite(found.get("grad_norm", 0)):
        found["loss"] = math.nan
    return found


def _start_of_validation(line: str) -> float:
    heading = compiled(_VALIDATION_HEADING).search(line)
    if heading is None:
        return math.inf
    return -1 if compiled(_VALIDATION_FIELD).search(line) else heading.start()


def _name(pair: re.Match[str]) -> str:
    name = pair["name"]
    if name == "lm loss":  # Megatron's own
        return "loss"
    if name == "loss":
        before = compiled(_WORD_BEFORE).search(pair.string, max(0, pair.start() - 22), pair.start())
        if before and not compiled(_SAYS_NOTHING).fullmatch(before[1]):
            return f"{before[1]}_loss"
    return name.replace(". ", "_").replace(" ", "_")
