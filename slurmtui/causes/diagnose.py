"""Joining Slurm's record and a job's logs into one finding, within a fixed budget of reads."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from slurmtui.causes.death import (
    certain_death,
    death_before_time_limit,
    earlier_death,
    fatal_end,
    is_known_error,
    last_error,
    may_tell_of_death,
)
from slurmtui.causes.finding import AFTER, Finding
from slurmtui.causes.marks import Mark, Scan
from slurmtui.causes.message import message_of
from slurmtui.causes.prefixes import own_words, readable
from slurmtui.causes.record import VERDICTS, from_record
from slurmtui.causes.root import AFTERMATH, first_cause, root_of
from slurmtui.causes.rule import CUSTOM, FATAL, HINT, ROOT, SOFT, SYMPTOM, VAGUE, VERDICT
from slurmtui.causes.scan import scan
from slurmtui.causes.wording import SUMMARY, as_evidence, describe, quoted, shorten
from slurmtui.logs.files import Log, Unreadable, open_log
from slurmtui.logs.lines import line_number
from slurmtui.model.job import Job, Step
from slurmtui.system.files import Files
from slurmtui.system.local_files import LOCAL

MOST_FILES = 64
GLANCE = 16 * 1024  # Every file gets this much of a look, whatever is left of the budget.
_LAST_BYTES = 4 * 1024
_FLUSHED_WITHIN = 2  # Seconds. A dying program writes out what it had buffered.
SEARCH = 96 * 1024
TAILS = (4 * 1024, GLANCE, SEARCH, 512 * 1024)  # Ever more of the end is read, until the start of the trouble shows.
BUDGET = 2 * 1024 * 1024  # For all the files of a job, beyond the glance at each one's end.


class LogEnd(NamedTuple):
    last_line: str
    fatal: Finding | None


class Ending(NamedTuple):
    """How a completed job's log ends: well, in a certain death, or in an error that may have done no harm."""

    death: Finding | None = None
    error: Finding | None = None
    earlier_death: Finding | None = None  # Work followed it.


class _Suspect(NamedTuple):
    mark: Mark
    finding: Finding


class _Reading(NamedTuple):
    root: Mark | None
    end: Scan
    spent: int  # Of the budget.


class Diagnoser:
    """Keeps nothing between calls, so threads may share one."""

    def __init__(self, extra_rules: Sequence[Mapping[str, Any]] = (), files: Files = LOCAL) -> None:
        self.files = files
        self._custom = [(re.compile(rule["pattern"]), rule["cause"], rule.get("summary") or "") for rule in extra_rules]

    def diagnose(
        self, job: Job, paths: Sequence[str], steps: Sequence[Step] = (), starts: Mapping[str, int] = {}
    ) -> Finding:
        """Paths come most promising first, and `starts` has offsets up to which some are not the job's own."""
        record = from_record(job, steps)
        paths = list(dict.fromkeys(paths))[:MOST_FILES]
        if job.state == "TIMEOUT":
            return self._death_before_time_limit(job, paths) or self._illustrate(record, paths)
        if job.state in VERDICTS or record.cause in ("host-oom", "node-failure"):
            return self._illustrate(record, paths)
        step_failed = job.step_exit.bad or any(step.exit.bad for step in steps if step.id != "extern")
        if job.state == "FAILED" or job.is_launch or step_failed:
            return self._from_logs(job, record, paths, steps, starts)
        return record

    def _from_logs(
        self, job: Job, record: Finding, paths: Sequence[str], steps: Sequence[Step], starts: Mapping[str, int]
    ) -> Finding:
        """For a failure that Slurm's record does not explain."""
        best, last_words = self._weightiest(paths, starts)
        if best and job.state == "COMPLETED" and sum(step.exit.bad for step in steps) > 1:
            record = from_record(job)  # The log does not say which of the steps wrote its error.
        found = _join(job, record, best.finding, best.mark) if best else record
        only_an_exit = found.cause == "none" and found.summary == record.summary and job.state == "FAILED"
        if only_an_exit and last_words and (last_words.summary or not found.file):
            summary = record.summary + AFTER + last_words.summary if last_words.summary else record.summary
            return last_words._replace(summary=shorten(summary, SUMMARY))
        return with_node(job, found)

    def diagnose_file(self, path: str) -> Finding:
        """The cause that a log shows by itself. Raises Unreadable."""
        with open_log(path, self.files) as log:
            mark, end, _ = self._root(log, failed=False, allowance=BUDGET)
            if mark and "DUE TO TIME LIMIT" in mark.text:
                death = death_before_time_limit(end)
                if death:
                    return _hung(_describe(death, log, path))
            if mark:
                return _describe(mark, log, path)
            return (_last_words(end, log, path) or Finding("none", ""))._replace(summary="no cause found")

    def ending(self, path: str) -> Ending:
        """Raises Unreadable."""
        with open_log(path, self.files) as log:
            if not self._custom and not may_tell_of_death(log.read(max(0, log.size - GLANCE), GLANCE)):
                return Ending()
            end = self._tail(log, GLANCE)
            if death := certain_death(end):
                if death.rule.rank < ROOT and log.size > GLANCE:
                    death = certain_death(self._tail(log, SEARCH)) or death
                return Ending(death=_describe(death, log, path))
            if error := last_error(end):
                return Ending(error=_describe(error, log, path))
            earlier = earlier_death(end)
            return Ending(earlier_death=_describe(earlier, log, path) if earlier else None)

    def any_error(self, path: str) -> Finding | None:
        """The weightiest stated error near a log's end, whatever came after it. Raises Unreadable."""
        with open_log(path, self.files) as log:
            marks = self._tail(log, GLANCE).marks
            # Slurm's verdicts in it are on earlier attempts.
            errors = [mark for mark in marks if mark.stated and mark.rule.rank >= VAGUE and mark.rule.rank != VERDICT]
            mark = first_cause(errors or list(filter(is_known_error, marks)))
            return _describe(mark, log, path) if mark else None

    def worked_after(self, path: str, others: Sequence[str]) -> bool:
        """Whether another log ends in work that was written well after this one's last line. Raises Unreadable."""
        if not others:
            return False
        with open_log(path, self.files) as log:
            last_written = log.mtime
        for other in others:
            with suppress(Unreadable), open_log(other, self.files) as log:
                if log.mtime > last_written + _FLUSHED_WITHIN and self._tail(log, _LAST_BYTES).work:
                    return True
        return False

    def log_end(self, log: Log, path: str) -> LogEnd:
        """How a running job's log ends. Raises Unreadable."""
        end = log.read(max(0, log.size - _LAST_BYTES), _LAST_BYTES)
        lines = (readable(raw).strip() for raw in reversed(end.split(b"\n")))
        mark = fatal_end(self._tail(log, GLANCE)) if self._custom or may_tell_of_death(end) else None
        return LogEnd(shorten(next(filter(None, lines), ""), 300), _describe(mark, log, path) if mark else None)

    def _tail(self, log: Log, length: int) -> Scan:
        return scan(log, max(log.start, log.size - length), length, self._custom)

    def _weightiest(self, paths: Sequence[str], starts: Mapping[str, int]) -> tuple[_Suspect | None, Finding | None]:
        """The root of the errors in all the logs, and the last words of the first log that names no cause."""
        best, last_words, budget = None, None, BUDGET
        for path in paths:
            with suppress(Unreadable), open_log(path, self.files) as log:
                mark, end, spent = self._root(log._replace(start=starts.get(path, 0)), failed=True, allowance=budget)
                budget -= spent
                if mark and (best is None or _weight(mark) > _weight(best.mark)):
                    best = _Suspect(mark, _describe(mark, log, path))
                if last_words is None and (mark is None or mark.rule.cause == "none"):
                    last_words = _last_words(end, log, path)
        return best, last_words

    def _root(self, log: Log, failed: bool, allowance: int) -> _Reading:
        """The root of a log's errors, read from ever more of its end."""
        spent = 0
        for length in TAILS:
            if length > GLANCE:
                if spent + length + GLANCE > allowance:
                    break
                spent += min(length, log.size)
            found = self._tail(log, length)
            mark = _root_of_attempt(found, failed)
            if log.size <= length or (mark and _shows_the_start(found, mark)):
                return _Reading(mark, found, spent)
            if not mark and length >= GLANCE and found.calm > AFTERMATH:
                if failed and allowance - spent >= 2 * SEARCH:
                    return self._early_task(log, _Reading(None, found, spent))
                return _Reading(None, found, spent)
        if mark and mark.rule.rank < ROOT and not found.work and spent + GLANCE <= allowance:
            # All that was read is the effects of some earlier error, so look at the start of the log too.
            first = root_of(scan(log, 0, GLANCE, self._custom), failed=True)
            return _Reading(first if first and first.rule.rank >= ROOT else mark, found, spent + GLANCE)
        return _Reading(mark, found, spent)

    def _early_task(self, log: Log, calm: _Reading) -> _Reading:
        """A log's end is calm, but one task of many may have died long before the others were done."""
        if b"srun: error" not in log.read(max(0, log.size - SEARCH), SEARCH):
            return calm._replace(spent=calm.spent + SEARCH)
        return _Reading(_root_of_attempt(self._tail(log, SEARCH), failed=True), calm.end, calm.spent + 2 * SEARCH)

    def _death_before_time_limit(self, job: Job, paths: Sequence[str]) -> Finding | None:
        found = None
        for path in paths:
            with suppress(Unreadable), open_log(path, self.files) as log:
                end = self._tail(log, GLANCE)
                death = death_before_time_limit(end)
                if death:
                    found = found or _hung(_describe(death, log, path))
                elif end.work and _written_to_the_last(job, log):
                    return None
        return found

    def _illustrate(self, record: Finding, paths: Sequence[str]) -> Finding:
        """Slurm's verdict, with a line that shows it if there is one."""
        for path in paths:
            try:
                with open_log(path, self.files) as log:
                    found = self._tail(log, GLANCE)
                    marks = [mark for mark in found.marks if mark.rule.cause == record.cause and mark.rule.rank > HINT]
                    # An appended log holds the verdicts on earlier attempts too.
                    marks = [mark for mark in marks if mark.work == marks[-1].work and mark.rule.grip > SOFT]
                    if marks and found.work - marks[0].work <= AFTERMATH:
                        mark = max(marks, key=_weight)
                        shown = _describe(mark, log, path)
                        return shown._replace(summary=record.summary, node=record.node or shown.node)
            except Unreadable:
                continue
        return record


def _describe(mark: Mark, log: Log, path: str) -> Finding:
    return describe(mark, path, line_number(log, mark.offset))


def _last_words(end: Scan, log: Log, path: str) -> Finding | None:
    """The last line that says something. A line of progress is shown, but is no summary."""
    if end.last_words is None:
        return None
    raw, offset = end.last_words
    line = quoted(raw)
    summary = "" if end.ends_in_work else " ".join((message_of(own_words(line)) or line).split())
    return Finding("none", summary, as_evidence(line), path, offset, line_number(log, offset))


def _hung(death: Finding) -> Finding:
    summary = shorten(f"hung after {death.summary}", SUMMARY)
    return death._replace(cause="time-limit", summary=summary, hung_after=death.cause)


def _written_to_the_last(job: Job, log: Log) -> bool:
    """Whether a log shows that the job was still working in the last tenth of its time."""
    return job.end is not None and log.mtime >= job.end - job.elapsed / 10


def with_node(job: Job, found: Finding) -> Finding:
    if found.hardware and not found.node and len(job.nodes) == 1:
        return found._replace(node=shorten(job.nodes[0], SUMMARY))
    return found


def _root_of_attempt(found: Scan, failed: bool) -> Mark | None:
    if failed:
        # Slurm says that this attempt was not cancelled, so such a line ends an earlier one.
        ends = [place for place, mark in enumerate(found.marks[:-1]) if b"*** JOB " in mark.raw]
        if ends and any(mark.rule.rank >= ROOT and b"***" not in mark.raw for mark in found.marks[ends[-1] + 1 :]):
            del found.marks[: ends[-1] + 1]
    return root_of(found, failed)


def _shows_the_start(found: Scan, mark: Mark) -> bool:
    """Whether enough ordinary output comes before the errors to trust that no earlier one led to them."""
    if mark.rule.rank >= ROOT or (mark.rule.rank == VAGUE and mark.rule.grip == FATAL):
        return mark.work >= FATAL or found.calm > AFTERMATH
    return mark.work > AFTERMATH or found.calm > 200


def _weight(mark: Mark) -> tuple[int, int]:
    """For comparing files. A complaint in passing at the end of one must not hide a death in another."""
    rank = mark.rule.rank
    return (VAGUE if rank == ROOT and mark.rule.grip == SOFT else rank), mark.rule.grip


def _join(job: Job, record: Finding, logged: Finding, mark: Mark) -> Finding:
    if logged.cause == "none" or (logged.cause == "cancelled" and mark.rule.rank < CUSTOM):
        # The line says only that something ended, but it is still where the log should open.
        summary = mark.rule.summary if logged.cause == record.cause and job.state == "FAILED" else ""
        return logged._replace(cause=record.cause, summary=summary or record.summary)
    if job.is_launch:
        return logged if mark.rule.rank >= SYMPTOM else logged._replace(cause="launch")
    if record.cause not in ("none", logged.cause) and _weight(mark)[0] < SYMPTOM:
        return record
    if job.state == "COMPLETED":
        return logged._replace(summary=shorten(f"{record.summary.rpartition(': ')[0]}: {logged.summary}", SUMMARY))
    return logged
