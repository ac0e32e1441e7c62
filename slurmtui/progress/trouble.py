"""The warnings that a run's progress calls for."""

from typing import NamedTuple

from slurmtui.progress.reader import BadLoss
from slurmtui.progress.record import Progress
from slurmtui.progress.rhythm import Rhythm
from slurmtui.system.text import minutes, minutes_up

SILENT_AFTER = 30 * 60
REMARK_AFTER = 5 * 60
_SILENT_MID_STEP = 10 * 60


class Trouble(NamedTuple):
    warnings: tuple[tuple[str, str], ...] = ()  # each a name and its words, the gravest first
    remark: str | None = None
    may_overrun: bool = False  # It would, if its start was quick. Only timing a step can tell.


def trouble(
    progress: Progress, started: float, time_limit: float | None, now: float, silent_after: float = SILENT_AFTER
) -> Trouble:
    """Judge a running job. For one that has completed, only nan_words applies."""
    warnings = []
    remark = None
    if progress.bad_loss:
        warnings.append(("nan", nan_words(progress.bad_loss)))
    rhythm = progress.rhythm
    age = now - rhythm.last_output if rhythm.last_output is not None else 0
    if rhythm.regular and age >= _silence_allowed(rhythm, silent_after):
        warnings.append(("silent", f"silent for {minutes(age)}"))
    elif rhythm.chatty and age >= REMARK_AFTER:
        remark = f"last output {minutes(age)} ago"
    overrun = _overrun(progress, started, time_limit, now)
    if overrun and progress.estimate and progress.estimate.unchecked:
        return Trouble(tuple(warnings), remark or f"may need {overrun}", may_overrun=True)
    if overrun:
        warnings.append(("overrun", f"needs {overrun}"))
    return Trouble(tuple(warnings), remark)


def _overrun(progress: Progress, started: float, time_limit: float | None, now: float) -> str:
    """Such as `5h10, has 4h02`. Empty if it may end in time."""
    estimate = progress.estimate
    if not time_limit or estimate is None or progress.fraction == 1:
        return ""
    too_early = estimate.rough and now - started < time_limit / 5
    if too_early or estimate.earliest <= started + time_limit:
        return ""
    return f"{minutes_up(estimate.finish - started)}, has {minutes(time_limit)}"


def nan_words(bad: BadLoss) -> str:
    if bad.epoch is not None:
        return f"loss is {bad.kind} since epoch {bad.epoch:,}"
    if bad.step is not None:
        return f"loss is {bad.kind} since step {bad.step:,}"
    return f"loss is {bad.kind}"


def _silence_allowed(rhythm: Rhythm, silent_after: float) -> float:
    if rhythm.paused is False:
        silent_after = min(silent_after, _SILENT_MID_STEP)
    return max(silent_after, 3 * rhythm.longest_gap)
