"""Choosing, among the errors in a log, the one that the others follow from."""

from slurmtui.causes.rule import CUSTOM, ECHO, FATAL, FIRM, HINT, ROOT, SOFT, SYMPTOM, VAGUE, WRAPPER
from slurmtui.causes.scan import Mark, Scan

# Other ranks, and buffered output, can go on for this many lines of work after the error that ends a job.
AFTERMATH = 30
# How many ordinary lines after the last error show that it was not the end.
_CHATTER = {SOFT: 5, FIRM: 25, FATAL: 80}
# A script carries on past these. They are the root only of a later error that they could have led to.
_LEADS_TO = {
    "missing-file": ("missing-file", "missing-software"),
    "missing-software": ("missing-file", "missing-software"),
    "permission": ("missing-file", "missing-software", "permission"),
    "exception": ("exception", "missing-file", "network", "crash"),
}


def root_of(found: Scan, failed: bool) -> Mark | None:
    """`failed` is whether Slurm says that the job failed. Otherwise the log must show it."""
    grip = max((mark.rule.grip for mark in found.marks if mark.work == found.work), default=SOFT)
    standing = [mark for mark in found.marks if not _got_over(mark, found, grip)]
    if not failed and all(mark.rule.rank == HINT for mark in standing) and not _flushed_on_exit(found):
        return None
    best = _first_of_the_highest(standing)
    if best is None or (best.rule.rank < ROOT and best.rule.cause != "cancelled"):
        return _earlier_death(found, best) or _hinted(standing, best)
    if best.rule.cause == "cancelled" and best.rule.rank == WRAPPER:
        # srun cancels a step itself once one of its tasks has failed.
        before = [mark for mark in standing if mark.row < best.row and "Exited with" in mark.text]
        return (_earlier_death(found, before[0]) or before[0]) if before else best
    return best


def fatal_end(found: Scan) -> Mark | None:
    """The root of an error that has surely killed a process, with no work after it."""
    last = [mark for mark in found.marks if mark.work == found.work and mark.rule.rank > HINT]
    if found.chatter >= _CHATTER[FIRM] or not any(mark.rule.grip == FATAL for mark in last):
        return None
    best = _first_of_the_highest(last)
    return best if best and best.rule.cause != "none" else None


def _flushed_on_exit(found: Scan) -> bool:
    """Whether the last lines of work may be only the buffered output of a program that has announced its end."""
    if not found.marks:
        return False
    last = found.marks[-1]
    announced = last.rule.rank == ECHO and last.rule.grip == FATAL
    return announced and last.recoveries == found.recoveries and found.work - last.work <= AFTERMATH


def _got_over(mark: Mark, found: Scan, last_grip: int) -> bool:
    work = found.work - mark.work
    if found.recoveries > mark.recoveries and work >= min(mark.rule.grip, FIRM):
        return True
    return work >= mark.rule.grip or found.chatter >= _CHATTER[max(mark.rule.grip, last_grip)]


def _first_of_the_highest(marks: list[Mark]) -> Mark | None:
    best = None
    for mark in marks:
        if mark.rule.rank > HINT and (best is None or _displaces(mark, best)):
            best = mark
    return best


def _displaces(later: Mark, best: Mark) -> bool:
    if later.rule.rank != best.rule.rank:
        return later.rule.rank > best.rule.rank
    if best.rule.rank == CUSTOM:
        return False
    if best.rule.grip == FATAL:
        # The job went on after one program died, and the next error is not of its making.
        return later.work - best.work >= FIRM and later.rule.grip == FATAL
    if later.work > best.work or later.recoveries > best.recoveries:
        return later.rule.grip >= best.rule.grip
    two_exceptions = best.rule.cause == later.rule.cause == "exception" and best.rule.rank == ROOT
    if two_exceptions or later.rule.cause == "cancelled":
        return best.rule.grip == SOFT
    # An exception that was not traced to its entry point may still have killed its rank.
    survivable = best.rule.grip == SOFT or best.rule.cause != "exception"
    unrelated = later.rule.cause not in _LEADS_TO.get(best.rule.cause, (later.rule.cause,))
    return later.rule.grip == FATAL and survivable and unrelated and not best.traced


def _earlier_death(found: Scan, best: Mark | None) -> Mark | None:
    """A process that died while others worked on, when the end of the log shows nothing but the effects."""
    for mark, following in zip(found.marks, [*found.marks[1:], None], strict=False):
        if mark.rule.rank < ROOT or mark.rule.grip == SOFT or mark.recoveries < found.recoveries:
            continue
        confirmed = following is not None and following.rule.rank == ECHO and following.work == mark.work
        if mark.rule.grip == FIRM and not confirmed and best and best.rule.rank in (VAGUE, SYMPTOM):
            continue
        if confirmed or found.work - mark.work <= (AFTERMATH if mark.rule.grip == FATAL else FATAL):
            return mark
    return None


def _hinted(standing: list[Mark], best: Mark | None) -> Mark | None:
    """A warning just before an end that nothing else explains."""
    if best and best.rule.rank <= WRAPPER:
        return next((mark for mark in reversed(standing) if mark.rule.rank == HINT and mark.row < best.row), best)
    return best
