"""The bottom line: what is being typed, else the latest message, else the keys that work now."""

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from slurmtui.actions import Action, key_label
from slurmtui.model import Job
from slurmtui.rows.flags import has_failed
from slurmtui.rows.row import Row
from slurmtui.text import plural
from slurmtui.ui.line_edit import LineEdit
from slurmtui.ui.lines import Line, hints, spread, width_of

Hint = tuple[str, str]


class Prompt:
    """`typed` is called on each change and returns what is wrong with the text; `done` learns if Enter ended it."""

    def __init__(self, label: str, text: str, typed: Callable[[str], str], done: Callable[[str | None], None]) -> None:
        self._label, self._typed, self._done = label, typed, done
        self._edit = LineEdit(text)
        self._error = ""
        self.closed = False

    def key(self, key: str) -> None:
        if key == "escape" or (key == "enter" and not self._error):
            self.closed = True
            self._done(self._edit.text if key == "enter" else None)
        elif key != "enter":
            self._edit.key(key)
            self._error = self._typed(self._edit.text)

    def paste(self, text: str) -> None:
        self._edit.insert(text)
        self._error = self._typed(self._edit.text)

    def line(self, width: int, example: str) -> Line:
        note = (f"  {self._error}", "warning") if self._error else (f"  {example}" * (not self._edit.text), "muted")
        return [(f" {self._label} ", "bold accent"), *self._edit.spans(width * 2 // 3), note]


class Selection(NamedTuple):
    """What a key would act on. It is fixed when the key is pressed."""

    rows: tuple[Row, ...] = ()
    jobs: tuple[Job, ...] = ()
    part: bool = False  # A group or a task, and not whole rows.

    @property
    def flagged(self) -> list[Job]:
        if not self.part:
            return [job for row in self.rows for job in row.flagged]
        flagged = {job.attempt for row in self.rows for job in row.flagged}
        return [job for job in self.jobs if job.attempt in flagged]


def key_hints(actions: Mapping[str, Action], pane: str, selection: Selection, uid: int, own: bool, width: int) -> Line:
    def labelled(pairs: list[Hint]) -> Line:
        return hints((key_label(actions[name].keys[0]), words) for name, words in pairs if actions[name].keys)

    wanted = [hint for hint in _hints(pane, selection, uid, width) if own or not actions[hint[0]].changes_jobs]
    always = labelled([("help", "help"), ("quit", "quit")] if width >= 100 else [("help", "help")])
    while wanted and width_of([*labelled(wanted), *always]) > width + 2:
        wanted.pop()
    return spread(labelled(wanted), [*always[:-1], (always[-1][0][:-1], always[-1][1])] if always else [], width)


def _hints(pane: str, selection: Selection, uid: int, width: int) -> Iterator[Hint]:
    if pane == "log":
        yield from (("filter", "search"), ("next_log", "next file"), ("wrap", "wrap"), ("page_log", "pager"))
        yield from (("copy", "copy"), ("zoom", "zoom"), ("back", "back"))
        return
    flagged = selection.flagged
    failed = [job for job in flagged if job.ended] or [
        job
        for row in selection.rows
        for job in row.troubled
        if not selection.part and has_failed(job, uid) and not (row.fates.get(job) and row.fates[job].id)
    ]
    if failed and not failed[0].is_launch:
        count = sum(job.weight for job in failed)
        what = plural(count, "task" if failed[0].in_array else "job")
        where = (" on their nodes" if count > 1 else " on its nodes") if width >= 100 else ""
        yield "rerun", f"rerun {what}{where}" if count > 1 else f"rerun{where}"
        yield "rerun_form", "with changes"
    if flagged:
        yield "dismiss", "dismiss"
    sample = selection.jobs[:200] + selection.jobs[-1:]
    if pane == "jobs" and len(selection.rows) == 1 and not selection.jobs[0].is_launch:
        yield "enter", "tasks" if selection.rows[0].counts else "steps"
    if pending := [job for job in sample if job.pending and job.queued]:
        yield "edit", "edit"
        if any(job.queued and job.queued.required_nodes for job in pending):
            yield "unpin", "unpin"
        yield "hold", "release" if all(job.queued and job.queued.held for job in pending) else "hold"
    if any(job.running or job.pending for job in sample):
        yield "cancel", "cancel"
    if any(job.running for job in sample):
        yield "shell", "shell"
    if selection.jobs:
        yield "details", "details"
    yield ("filter", "filter") if pane == "jobs" else ("back", "back")
    yield from (("next_flag", "next flag"), ("partitions", "partitions"))
