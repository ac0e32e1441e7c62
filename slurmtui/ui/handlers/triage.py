"""Going through the flags, dismissing them, and taking that back."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

from slurmtui.model.ids import brief_ids
from slurmtui.model.job import Job
from slurmtui.rows.saved_actions import dismissals_for
from slurmtui.system.errors import SlurmtuiError
from slurmtui.ui.dashboard import Dashboard


def next_flag(ui: Dashboard) -> None:
    if ui.inside and (later := [at for at in ui.tasks.flagged_items() if at > ui.tasks.cursor]):
        ui.tasks.go_to(later[0])
        return
    flagged = [at for at, row in enumerate(ui.jobs.rows) if row.flagged]
    if not flagged:
        ui.say("Nothing that is shown is flagged.")
        return
    ui.jobs.go_to(next((at for at in flagged if at > ui.jobs.cursor), flagged[0]))
    if ui.inside:
        ui.go_to("jobs")


def dismiss(ui: Dashboard) -> None:
    selection = ui.selection()
    one_task = selection.part and (ui.tasks.marked or ui.tasks.cursor >= len(ui.tasks.groups))
    _dismiss(ui, selection.flagged, whole_causes=not one_task)
    ui.clear_marks()


def dismiss_all(ui: Dashboard) -> None:
    flagged = {cluster: [job for row in cluster.rows for job in row.flagged] for cluster in ui.clusters.values()}
    for cluster in [cluster for cluster, jobs in flagged.items() if jobs] or [ui.cluster]:
        _dismiss(ui.on(cluster), flagged[cluster], whole_causes=True)


def _dismiss(ui: Dashboard, jobs: Sequence[Job], whole_causes: bool) -> None:
    if not jobs:
        ui.say("There is no flag to dismiss.")
        return
    findings = ui.picture.findings
    known = {job: findings[job.attempt] for job in jobs if whole_causes and job.attempt in findings}
    records = dismissals_for(jobs, known)
    names = brief_ids(jobs, suffix=ui.session.id_suffix)

    def restore() -> None:
        _save(ui, lambda: ui.session.store.save("dismissals", dict.fromkeys(records)))
        ui.say(f"{names} is flagged again.")

    # The row sinks among the ended jobs, and the next flag is where the user wants to be.
    ui.jobs.stay_put = not ui.inside
    _save(ui, lambda: ui.session.store.save("dismissals", records))
    ui.undo.append(restore)
    ui.say(f"Dismissed {names}. {ui.key_name('undo')} takes it back.")


def undo(ui: Dashboard) -> None:
    rerun = ui.pending_rerun if ui.pending_rerun and len(ui.undo) <= ui.pending_rerun.undo_depth else None
    if rerun and rerun.waiting:
        rerun.drop()
    elif rerun:
        ui.say("It is on its way to Slurm. Press again in a moment to cancel it.")
    elif ui.undo:
        ui.undo.pop()()
    else:
        ui.say("There is nothing to take back.")


def bookmark(ui: Dashboard) -> None:
    keys = [member.key for row in ui.selection().rows for member in row.submissions]
    wanted = not ui.picture.saved.bookmarks.issuperset(keys)
    _save(ui, lambda: ui.session.store.actions.put("bookmarks", dict.fromkeys(keys, wanted or None)))


def _save(ui: Dashboard, write: Callable[[], None]) -> None:
    """Write off the screen's thread, in the order of the keys. What cannot be saved still holds until slurmtui ends."""

    def work() -> None:
        try:
            write()
        except SlurmtuiError as error:
            ui.later(partial(ui.say_error, error))
        with suppress(SlurmtuiError):
            ui.session.read_saved_actions(from_disk=False)

    ui.saves.submit(work)
