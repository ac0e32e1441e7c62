"""Choosing, among the errors in a log, the one that the others follow from."""

from slurmtui.causes.forms import COMPLAINT, SHELL, WARNING
from slurmtui.causes.marks import Mark, Scan
from slurmtui.causes.prefixes import own_words, readable
from slurmtui.causes.rule import (
    CUSTOM,
    ECHO,
    FATAL,
    FIRM,
    HINT,
    ROOT,
    SETUP,
    SOFT,
    STAGE,
    SYMPTOM,
    VAGUE,
    VERDICT,
    WRAPPER,
    Rule,
    compiled,
)
from slurmtui.causes.topics import ABORTED, TIDYING

# Other ranks, and buffered output, can go on for this many lines of work after the error that ends a job.
AFTERMATH = 30
# How many ordinary lines after the last error show that it was not the end.
CHATTER = {SOFT: 6, FIRM: 25, FATAL: 80}
_SIGN_OFFS = 3
# A script carries on past these. They are the root only of a later error that they could have led to.
_LEADS_TO = {
    "missing-file": ("missing-file", "missing-software"),
    "missing-software": ("missing-file", "missing-software"),
    "permission": ("missing-file", "missing-software", "permission"),
    "exception": ("exception", "missing-file", "network", "crash"),
}
_FILE_TOOL = r"(?:\S{0,20}/)?(?:cp|mv|rm|ls|cat|grep|sed|awk|tar|gzip|head|tail|ln|rsync|chmod|bash|sh): "
# How a program's last words tell that something is wrong, without calling it an error.
_TROUBLE = (
    r"(?i)\b(?:error(?! is)|fail\w*|cannot|can't|unable|invalid|illegal|unknown|unrecogni[sz]ed|unexpected"
    r"|unsupported|wrong"
    r"|bad|missing|must|too (?:many|few|large|small|big|long|short|close)|out of|exceed\w*|mismatch|inconsistent|nan"
    r"|negative|problem|not|no|(?:is|are) required|before init\w*)\b"
)
_EXPLANATION = Rule("exception", VAGUE, FIRM, "")


def root_of(found: Scan, failed: bool) -> Mark | None:
    """`failed` is whether Slurm says that the job failed. Otherwise the log must show it."""
    standing = _still_standing(found, failed)
    harmless = all(mark.rule.rank == HINT or mark.rule.pattern == TIDYING.pattern for mark in standing)
    if not failed and harmless and not _flushed_on_exit(found):
        return None
    best = first_cause(standing)
    if best is None or (best.rule.rank < ROOT and best.rule.cause != "cancelled"):
        return _earlier_death(found, best) or _explained(standing, best)
    if best.rule.cause == "cancelled" and best.rule.rank == WRAPPER:
        # srun cancels a step itself once one of its tasks has failed.
        before = [mark for mark in standing if mark.row < best.row and "Exited with" in mark.text]
        if before:
            return _earlier_death(found, before[0]) or _explained(standing, before[0])
    return best


def _still_standing(found: Scan, failed: bool) -> list[Mark]:
    """The errors that the program did not get over."""
    last_grip = max((mark.rule.grip for mark in found.marks if mark.work == found.work), default=SOFT)
    least_grip = max(last_grip, FIRM) if failed else last_grip
    return [mark for mark in found.marks if not _got_over(mark, found, least_grip)]


def first_cause(marks: list[Mark]) -> Mark | None:
    """The weightiest of errors that all still stand."""
    best = None
    for mark in marks:
        if mark.rule.rank > HINT and (best is None or _displaces(mark, best)):
            best = mark
    if best is None or best.rule.rank == CUSTOM:
        return best
    return _failed_setup_for(best, marks) or best


def _failed_setup_for(best: Mark, marks: list[Mark]) -> Mark | None:
    """A module that did not load explains a missing command, and a failed `cd` a missing file."""
    for mark in marks:
        if mark.rule.rank == SETUP and mark.rule.cause == best.rule.cause and mark.row < best.row:
            return mark._replace(rule=mark.rule._replace(rank=best.rule.rank, grip=max(best.rule.grip, FIRM)))
    return None


def _flushed_on_exit(found: Scan) -> bool:
    """Whether the last lines of work may be only the buffered output of a program that has announced its end."""
    if not found.marks:
        return False
    last = found.marks[-1]
    announced = last.rule.rank == ECHO and last.rule.grip == FATAL
    return announced and last.recoveries == found.recoveries and found.work - last.work <= AFTERMATH


def _got_over(mark: Mark, found: Scan, least_grip: int) -> bool:
    work, chatter = found.work - mark.work, found.chatter - mark.chatter
    sign_offs = found.sign_offs - mark.sign_offs
    if mark.rule.rank == VERDICT or "*** JOB " in mark.text:
        return work > AFTERMATH or (found.recoveries > mark.recoveries and work >= FIRM) or sign_offs > FATAL
    if mark.rule.rank == SETUP:
        return work > 0 or sign_offs > 1 or chatter >= CHATTER[FIRM]
    # "Done" alone proves nothing: the script would have said it anyway.
    progress = work + sign_offs if work else max(0, sign_offs - _SIGN_OFFS)
    if found.recoveries > mark.recoveries and work + sign_offs >= min(mark.rule.grip, FIRM):
        return True
    if progress >= mark.rule.grip:
        return True
    if mark.rule is COMPLAINT and least_grip == SOFT:
        return chatter + sign_offs > 1
    if mark.rule.grip == SOFT and chatter >= CHATTER[FIRM]:
        return True
    return found.chatter - found.marks[-1].chatter >= CHATTER[max(mark.rule.grip, least_grip)]


def _displaces(later: Mark, best: Mark) -> bool:
    if CUSTOM in (best.rule.rank, later.rule.rank):
        return best.rule.rank != CUSTOM
    if _is_after_effect(later, best):
        return False
    if _was_passed_by(best, later):
        return True
    if later.rule.rank != best.rule.rank:
        return later.rule.rank > best.rule.rank
    if best.rule.grip == FATAL:
        # The job went on after one program died, and the next error is not of its making.
        return later.work - best.work >= FIRM and later.rule.grip == FATAL
    if _is_stray(best) and later.frames and later.rule.grip == FATAL:
        return True
    if later.work > best.work or later.recoveries > best.recoveries:
        return later.rule.grip >= best.rule.grip
    two_exceptions = best.rule.cause == later.rule.cause == "exception" and best.rule.rank == ROOT
    if two_exceptions or later.rule.cause == "cancelled":
        return best.rule.grip == SOFT
    # An exception that was not traced to its entry point may still have killed its rank.
    survivable = best.rule.grip == SOFT or best.rule.cause != "exception"
    unrelated = later.rule.cause not in _LEADS_TO.get(best.rule.cause, (later.rule.cause,))
    return later.rule.grip == FATAL and survivable and unrelated and not best.traced


def _is_stray(mark: Mark) -> bool:
    """Python prints a traceback with an exception that ends it, so one that stands alone was only mentioned."""
    is_pythons = compiled(r"[A-Z]\w+: ").match(mark.text) is not None  # Java's have dots, and their frames below.
    return mark.traced and is_pythons and not mark.frames and mark.rule.cause == "exception"


def _is_after_effect(later: Mark, best: Mark) -> bool:
    """A program states its error and aborts, and the script then stumbles over the rest of its commands."""
    if best.rule.rank < VAGUE or not best.stated or best.form is SHELL or later.work > best.work:
        return False
    if later.rule.phrases == ABORTED.phrases:
        return True
    by_the_script = later.form is SHELL or compiled(_FILE_TOOL).match(later.text)
    return bool(by_the_script) and later.rule.cause in ("missing-file", "missing-software", "exception")


def _was_passed_by(best: Mark, later: Mark) -> bool:
    """Whether the program went on talking after a passing complaint, and then stated an error of its own."""
    if best.rule.grip > SOFT or later.rule.rank < STAGE or not later.stated:
        return False
    if best.rule is COMPLAINT:
        return later.row - best.row > CHATTER[SOFT]
    return later.chatter - best.chatter >= CHATTER[SOFT] and later.text != best.text


def _earlier_death(found: Scan, best: Mark | None) -> Mark | None:
    """Find a process that died while others went on. For a log whose end shows only the effects of that."""
    for mark, following in zip(found.marks, [*found.marks[1:], None], strict=False):
        deadly = mark.rule.rank >= ROOT or (mark.rule.rank == VAGUE and (best is None or best.rule.rank < VAGUE))
        if not deadly or mark.rule.grip == SOFT or mark.recoveries < found.recoveries:
            continue
        if best and _is_after_effect(mark, best):
            continue
        confirmed = following is not None and following.rule.rank == ECHO and following.work == mark.work
        if mark.rule.grip == FIRM and not confirmed and best and best.rule.rank in (VAGUE, SYMPTOM):
            continue
        if confirmed or found.work - mark.work <= (AFTERMATH if mark.rule.grip == FATAL else FATAL):
            return mark
    return None


def _explained(standing: list[Mark], best: Mark | None) -> Mark | None:
    """What was said just before an end that nothing else explains."""
    if best is None or best.rule.rank > WRAPPER or best.rule.rank == SETUP:
        return best
    hints = [mark for mark in standing if mark.rule.rank == HINT and mark.row < best.row]
    if hints:
        return hints[-1]
    if best.rule.summary:
        return best  # It was killed from outside, so its own last words are no reason.
    for raw, offset in reversed(best.above):
        text = own_words(readable(raw))
        if compiled(_TROUBLE).search(text) and not compiled(WARNING.pattern).search(text):
            return best._replace(rule=_EXPLANATION, text=text, raw=raw, offset=offset, form=None)
    return best
