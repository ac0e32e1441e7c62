"""Telling that a program has surely died, when Slurm does not say so. A false alarm is worse than a miss here."""

from slurmtui.causes.marks import Mark, Scan
from slurmtui.causes.root import CHATTER, first_cause, root_of
from slurmtui.causes.rule import FATAL, FIRM, HINT, ROOT, SETUP, compiled

# What a script may still say, beyond reports and stack frames, after its program has died.
_LAST_WORDS = 8
_SIGN_OFFS = 4
# These end a process from outside, and may have been meant.
_NO_DEATH = ("none", "cancelled", "time-limit", "preempted")
_FROM_A_TOOL = r"(?!(?:info|note|debug|hint):)[a-z/.][\w./-]*: "
# No death is stated without one of these, so most logs need no closer reading.
_DEATH_WORDS = (
    *(b"error", b"exception", b"fatal", b"abort", b"fail", b"halted", b"panic", b"exit", b"traceback", b"terminat"),
    *(b"segm", b"sig", b"illegal", b"dumped", b"corrupt", b"free", b"severe", b"not found", b"can't open", b"unbound"),
    *(b"no such", b"denied", b"no space", b"quota", b"nonexistent"),
)


def may_tell_of_death(data: bytes) -> bool:
    lower = data.lower()
    return any(word in lower for word in _DEATH_WORDS)


def fatal_end(found: Scan) -> Mark | None:
    """The root of an error that has killed a process of a running job, with no work after it."""
    last = _last_errors(found)
    if not any(mark.rule.grip == FATAL for mark in last) or found.chatter - last[-1].chatter >= CHATTER[FIRM]:
        return None
    best = first_cause(last)
    return best if best and best.rule.cause != "none" else None


def certain_death(found: Scan) -> Mark | None:
    """The root of a death after which there is nothing but the script's and the site's last words."""
    last = _last_errors(found)
    deaths = [mark for mark in last if _is_a_death(mark)]
    if not deaths or not _is_at_the_end(deaths[-1], found):
        return None
    best = root_of(found, failed=False)
    if best is None or best.rule.cause in _NO_DEATH or best.rule.rank <= SETUP:
        return None
    if all(mark.rule.cause in _NO_DEATH for mark in deaths) and not best.stated:
        return None  # Something was stopped, and a passing remark is all that points to an error.
    return best


def last_error(found: Scan) -> Mark | None:
    """An error of a known kind with only last words after it. It may have been a side step, so it is no death."""
    errors = [mark for mark in _last_errors(found) if is_known_error(mark)]
    return first_cause(errors) if errors and _is_at_the_end(errors[-1], found) else None


def earlier_death(found: Scan) -> Mark | None:
    """Of a program after which the script went on, as a loop over runs does."""
    return first_cause([mark for mark in found.marks if is_known_error(mark) and _is_a_death(mark)])


def is_known_error(mark: Mark) -> bool:
    """A program's own error or a tool's complaint, as in `cp: cannot stat`, but no remark in passing."""
    is_meant = mark.form is not None or compiled(_FROM_A_TOOL).match(mark.text) is not None
    return is_meant and mark.rule.rank == ROOT and mark.rule.cause not in _NO_DEATH


def _is_a_death(mark: Mark) -> bool:
    return mark.rule.grip == FATAL and not mark.in_child


def _is_at_the_end(mark: Mark, found: Scan) -> bool:
    return found.chatter - mark.chatter <= _LAST_WORDS and found.sign_offs - mark.sign_offs <= _SIGN_OFFS


def death_before_time_limit(found: Scan) -> Mark | None:
    """A death after which the job did nothing until its time ran out."""
    ends = [place for place, mark in enumerate(found.marks) if mark.rule.cause == "time-limit"]
    if not ends:
        return certain_death(found)
    # What follows the verdict is only how the processes took it. An appended log has earlier attempts' verdicts too.
    verdict = next(found.marks[place] for place in ends if found.marks[place].work == found.marks[ends[-1]].work)
    before = Scan()
    before.marks = [mark for mark in found.marks if mark.row < verdict.row]
    before.work, before.chatter, before.recoveries = verdict.work, verdict.chatter, verdict.recoveries
    before.sign_offs = verdict.sign_offs
    if any(mark.sign_offs < verdict.sign_offs for mark in _last_errors(before)[-1:]):
        return None  # The script went on to its next command.
    # A worker's death is the usual reason for the others to wait for ever.
    before.marks = [mark._replace(in_child=False) for mark in before.marks]
    return certain_death(before)


def _last_errors(found: Scan) -> list[Mark]:
    return [mark for mark in found.marks if mark.work == found.work and mark.rule.rank > HINT]
