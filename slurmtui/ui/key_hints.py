"""The keys that work now, for the bottom line."""

from collections.abc import Iterator, Mapping, Sequence

from slurmtui.model.job import Job
from slurmtui.rows.flags import has_failed
from slurmtui.rows.picture import Picture, are_guarded
from slurmtui.settings.actions import Action, key_label
from slurmtui.system.text import plural
from slurmtui.ui.lines import Line, hints, spread, width_of
from slurmtui.ui.selection import Selection

Hint = tuple[str, str]  # An action, and a few words for it.
_ROOMY = 100  # A screen this wide has room for longer hints.


def key_hints(
    actions: Mapping[str, Action], pane: str, selection: Selection, picture: Picture, own: bool, width: int
) -> Line:
    def labelled(pairs: list[Hint]) -> Line:
        return hints((key_label(actions[name].keys[0]), words) for name, words in pairs if actions[name].keys)

    wanted = [hint for hint in _hints(pane, selection, picture) if own or not actions[hint[0]].changes_jobs]
    always = labelled([("help", "help"), ("quit", "quit")] if width >= _ROOMY else [("help", "help")])
    while wanted and width_of([*labelled(wanted), *always]) > width + 2:
        wanted.pop()
    if always:  # One space is enough at the screen's edge.
        words, role = always[-1]
        always = [*always[:-1], (words[:-1], role)]
    return spread(labelled(wanted), always, width)


def _hints(pane: str, selection: Selection, picture: Picture) -> Iterator[Hint]:
    if pane == "log":
        yield from (
            ("filter", "search"),
            ("next_match", "next match"),
            ("next_log", "next file"),
            ("wrap", "wrap"),
            ("page_log", "pager"),
        )
        yield from (("copy", "copy"), ("zoom", "zoom"), ("back", "back"))
        return
    yield from _for_failures(selection, picture.uid)
    if pane == "jobs" and len(selection.rows) == 1 and not selection.jobs[0].is_launch:
        if selection.rows[0].counts:
            yield "enter", "tasks"
        elif not selection.jobs[0].pending:
            yield "enter", "steps"
    yield from _for_live_jobs(selection.jobs[:200] + selection.jobs[-1:], picture)
    if selection.jobs:
        yield "details", "details"
    yield ("filter", "filter") if pane == "jobs" else ("back", "back")
    yield from (("next_flag", "next flag"), ("partitions", "partitions"))


def _for_failures(selection: Selection, uid: int) -> Iterator[Hint]:
    flagged = selection.flagged
    failed = [job for job in flagged if job.ended] or _not_rerun(selection, uid)
    if failed and not failed[0].is_launch:
        count = sum(job.weight for job in failed)
        what = plural(count, "task" if failed[0].in_array else "job")
        yield "rerun", f"rerun {what}" if count > 1 else "rerun"
        yield "rerun_form", "with changes"
    if flagged:
        yield "dismiss", "dismiss"


def _for_live_jobs(jobs: Sequence[Job], picture: Picture) -> Iterator[Hint]:
    pending = [job.queued for job in jobs if job.pending and job.queued]
    is_running = any(job.running for job in jobs)
    if pending:
        yield "edit", "edit"
        if any(queued.required_nodes for queued in pending):
            yield "unpin", "unpin"
        yield "hold", "release" if all(queued.held for queued in pending) else "hold"
    if pending or is_running:
        yield "cancel", "cancel"
    if is_running:
        yield from (("shell", "shell"), ("compare", "compare"))
        yield "guard", "unguard" if are_guarded({job.base for job in jobs if not job.ended}, picture) else "guard"


def _not_rerun(selection: Selection, uid: int) -> list[Job]:
    """The failures in whole rows that no job has taken the place of, dismissed or not."""
    if selection.part:
        return []
    return [
        job
        for row in selection.rows
        for job in row.troubled
        if (has_failed(job, uid) or (job.ended and job in row.flagged)) and not (job in row.fates and row.fates[job].id)
    ]
