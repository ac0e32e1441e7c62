"""What a row or a task says of its run: its mark once its log has spoken, its progress and its warnings."""

import re
from collections.abc import Iterable, Sequence
from math import inf, isfinite, log10

from slurmtui.model.job import Job
from slurmtui.rows.picture import Picture
from slurmtui.rows.row import Row
from slurmtui.rows.run import Run
from slurmtui.rows.wording import (
    Said,
    guard_words,
    has_lost_guard,
    job_mark,
    job_why,
    row_mark,
    row_why,
    with_guard_words,
)
from slurmtui.system.text import time_or_day

_NOT_READ_MARK: Said = "·", "muted"  # Slurm says that it completed, but its log has not been read.
_SPARKS = "▁▂▃▄▅▆▇"
_SPARKS_SHOWN = 5
_MOST_DIGITS = 12


def as_logs_allow(mark: Said, jobs: Sequence[Job], picture: Picture) -> Said:
    """A tick stays only if every job's log has been read, and none ends in an error."""
    if mark[0] != "✓":
        return mark
    if any(picture.run(job).last_error for job in jobs):
        return "!", "warning"
    are_read = all(picture.is_read(job) and not picture.run(job).is_unreadable for job in jobs)
    return mark if are_read else _NOT_READ_MARK


def shown_mark(row: Row, picture: Picture) -> Said:
    if row.warned and not row.flagged:
        return "!", "warning"
    return as_logs_allow(row_mark(row), row.jobs, picture)


def task_mark(job: Job, row: Row, picture: Picture) -> Said:
    if picture.run(job).warnings and not job.died:
        return "!", "warning"
    return as_logs_allow(job_mark(job, row), [job], picture)


def shown_why(row: Row, picture: Picture, now: float) -> Said:
    if row.counts is None:
        return task_why(row.jobs[0], row, picture, now, with_guard=True)
    text, role = _pipeline_why(row, picture, now) if row.pipeline else row_why(row, picture, now)
    if not row.warned:
        if row.state == "COMPLETED" and not row.flagged and (errors := last_errors(row.jobs, picture)):
            return errors, "warning"
        is_plainly_done = row.state == "COMPLETED" and text.endswith(" in all") and row.members
        return (_loss_range(row, picture) or text) if is_plainly_done else text, role
    first = row.warned[0]
    which = f"_{first.task_id}" if row.is_array else first.id
    more = f" and {len(row.warned) - 1:,} more" if len(row.warned) > 1 else ""
    warning = f"{which}{more}: {warning_words(picture.run(first))}"
    return (f"{text} · {warning}", role) if row.flagged else (warning, "warning")


def last_errors(jobs: Sequence[Job], picture: Picture) -> str:
    """For completed jobs whose logs end in an error."""
    errors = [error for job in jobs if (error := picture.run(job).last_error)]
    if not errors:
        return ""
    if len(jobs) == 1:
        return errors[0]
    return f"{len(errors):,} of {len(jobs):,}: {'e.g. ' if len(set(errors)) > 1 else ''}{errors[0]}"


def _pipeline_why(row: Row, picture: Picture, now: float) -> Said:
    """The stage that holds up the rest, and what is happening in it."""
    assert row.pipeline
    text, role = row_why(row, picture, now)
    if row.flagged:
        return f"stage {row.pipeline.stage}: {text}", role
    stage_of = picture.pipelines.stage_of
    live = [job for job in row.jobs if job.in_queue and not job.ended and stage_of[job.base] == row.pipeline.stage]
    if len(live) == 1 and live[0].running:
        share = work_done(live[0], picture)
        done = f" {percent(share)}" if share is not None else ""
        text = f"{live[0].name}{done} · {task_why(live[0], row, picture, now)[0]}"
        text = " · ".join(filter(None, (guard_words(row, picture), text)))
    return (f"{row.pipeline.where} · {text}" if row.pipeline.stage else row.pipeline.where), role


def _loss_range(row: Row, picture: Picture) -> str:
    progresses = [picture.run(job).progress for job in row.jobs]
    losses = [each.loss for each in progresses if each and each.loss is not None and isfinite(each.loss)]
    return f"loss {number(min(losses))} to {number(max(losses))}" if len(losses) == len(row.jobs) else ""


def task_why(job: Job, row: Row, picture: Picture, now: float, with_guard: bool = False) -> Said:
    """What comes last is the first to be left out, and how a run is going matters more than that it is guarded."""
    text, role = job_why(job, row, picture, now)
    run = picture.run(job)
    has_run_words = not job.died and job.state in ("RUNNING", "COMPLETED") and not row.fate_of(job)
    if has_run_words and run.warnings:
        text, role = f"{warning_words(run)} · {text}", "warning"
    elif has_run_words and role != "warning" and run.last_error:
        text, role = f"{run.last_error} · {text}", "warning"
    elif has_run_words and role != "warning":  # Or it is near its time limit, or a step failed.
        news = (run.remark, progress_words(run, now)) if job.running else (run.remark, metric_words(run))
        if with_guard and job.running and any(news) and not has_lost_guard(row, picture):
            return " · ".join(filter(None, (*news, guard_words(row, picture), text))), role
        text = " · ".join(filter(None, (*news, text)))
    return with_guard_words((text, role), row, picture) if with_guard else (text, role)


def whole_parts(text: str, width: int) -> str:
    """Leave out what follows the first part, rather than cut it in the middle of a word."""
    while len(text) > width and " · " in text:
        text = text.rpartition(" · ")[0]
    if len(text) > width:
        text = re.sub(f" [{_SPARKS}]+| since (?:step|epoch) [0-9,]+", "", text)
    return text if len(text) <= width else text.partition("  ")[0]


def warning_words(run: Run) -> str:
    return "; ".join(words for _, words in run.warnings)


def progress_words(run: Run, now: float) -> str:
    if run.progress is None:
        return ""
    metric = " ".join(filter(None, (metric_words(run), sparkline(run.progress.losses))))
    finish = run.progress.finish
    ends = f"ends ~{time_or_day(finish, now)}" if finish and finish > now - 60 and run.progress.fraction != 1 else ""
    return "  ".join(filter(None, (metric, ends)))


def metric_words(run: Run) -> str:
    """The loss, or else the first metric."""
    if run.progress is None or not run.progress.metrics:
        return ""
    name, value = run.progress.metrics[0]
    return f"{name} {number(value)}"


def number(value: float, digits: int = 3) -> str:
    if not isfinite(value):
        return "NaN" if value != value else str(value)
    return f"{value:,.0f}" if 10**digits <= abs(value) < 1e9 else f"{value:.{digits}g}"


def digits_to_tell(values: Iterable[float], least: int) -> int:
    """Enough to show how they differ, as -232.2416 and -232.2496 do."""
    finite = [value for value in values if isfinite(value)]
    spread = max(finite) - min(finite) if finite else 0
    if not 0 < spread < inf:
        return least
    return min(_MOST_DIGITS, max(least, 2 + int(log10(max(map(abs, finite)) / spread))))


def percent(fraction: float) -> str:
    """Rounded down, so that 100% means done."""
    return f"{int(fraction * 100 + 1e-9)}%"


def sparkline(values: Sequence[float]) -> str:
    if len(values) < _SPARKS_SHOWN or not all(map(isfinite, values)):
        return ""
    picked = [values[place * (len(values) - 1) // (_SPARKS_SHOWN - 1)] for place in range(_SPARKS_SHOWN)]
    low, spread = min(picked), (max(picked) - min(picked)) or 1
    return "".join(_SPARKS[round((value - low) / spread * (len(_SPARKS) - 1))] for value in picked)


def work_done(job: Job, picture: Picture) -> float | None:
    """The share of a running job's work that its log shows to be done."""
    progress = picture.run(job).progress
    return progress.fraction if progress and job.running else None


def time_needed(job: Job, picture: Picture) -> float | None:
    """For the whole run, if the log shows that it needed more than it had."""
    progress = picture.run(job).progress
    needed = progress.needed if progress else None
    return needed if needed and needed > (job.time_limit or 0) else None
