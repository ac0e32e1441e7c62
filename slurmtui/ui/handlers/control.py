"""Cancel, signal, hold, release and unpin. Each names its targets and asks first."""

from collections.abc import Callable, Sequence

from slurmtui.control import changes
from slurmtui.control.chains import other_links
from slurmtui.control.changes import counted
from slurmtui.model.ids import brief_ids
from slurmtui.model.job import Job
from slurmtui.rows.siblings import Siblings
from slurmtui.session.session import Session
from slurmtui.store.guards import is_guard_job
from slurmtui.system.errors import Refused
from slurmtui.ui.dashboard import Dashboard
from slurmtui.ui.dialogs.dialog import Chooser, Text
from slurmtui.ui.dialogs.job_lines import job_lines
from slurmtui.ui.handlers.edit_form import EditForm
from slurmtui.ui.lines import Line, wrapped

Change = Callable[[Session, Sequence[Job]], str]
_SIGNALS = {
    "USR1": "USR1, often: save a checkpoint",
    "USR2": "USR2",
    "TERM": "TERM: end cleanly",
    "INT": "INT, as Ctrl+C",
    "HUP": "HUP",
    "QUIT": "QUIT",
}


def _targets(ui: Dashboard, fits: Callable[[Job], object], what: str) -> list[Job]:
    if jobs := [job for job in ui.selection().jobs if fits(job)]:
        return jobs
    raise Refused(f"Nothing that is {'marked' if ui.jobs.marked or ui.tasks.marked else 'selected'} is {what}")


def _carry_out(ui: Dashboard, change: Change, jobs: Sequence[Job]) -> None:
    def work() -> str:
        try:
            return change(ui.session, jobs)
        finally:
            ui.polling.poll_now()

    ui.clear_marks()
    ui.say("Asking Slurm…")
    ui.background(work, ui.say)


def _ask(
    ui: Dashboard, verb: str, change: Change, jobs: Sequence[Job], remark: str = "", chain: Sequence[Job] = ()
) -> None:
    siblings = Siblings(ui.picture)

    def content(width: int) -> list[Line]:
        lines = [*(wrapped(remark, "warning", width) if remark else []), *job_lines(jobs, width, siblings)]
        if chain:
            lines += [
                [],
                *wrapped(f"It is a link of a chain, with {counted(chain)} more:", "warning", width),
                *job_lines(chain, width),
            ]
        return lines

    choices = {"y": (f"{verb.lower()} {counted(jobs)}", lambda: _carry_out(ui, change, jobs))}
    if chain:
        choices["a"] = (f"the whole chain, {counted([*jobs, *chain])}", lambda: _carry_out(ui, change, [*jobs, *chain]))
    ui.dialog = Text(f"{verb} {counted(jobs)}{ui.on_which_cluster}?", content, choices, widest=72)


def _cancel_with_guards(session: Session, jobs: Sequence[Job]) -> str:
    said = changes.cancel(session, jobs)
    if session.picture.saved.guards.active:
        from slurmtui.guard.arming import disarm_cancelled

        disarm_cancelled(session, jobs)
    return said


def ask_to_cancel(ui: Dashboard, jobs: Sequence[Job], remark: str = "") -> None:
    queue = ui.session.queued
    jobs = changes.with_all_parts(jobs, queue)
    if not remark and any(job.base in ui.picture.saved.guards.by_base for job in jobs):
        remark = "Its guard will not rerun it."
    chain = other_links(jobs, [job for job in queue if not is_guard_job(job)])
    _ask(ui, "Cancel", _cancel_with_guards, jobs, remark, chain)


def cancel(ui: Dashboard) -> None:
    ask_to_cancel(ui, _targets(ui, lambda job: job.running or job.pending, "running or pending"))


def signal(ui: Dashboard) -> None:
    jobs = changes.with_all_parts(_targets(ui, lambda job: job.running, "running"), ui.session.queued)

    def chosen(name: str) -> None:
        remark = f"SIG{name} goes to the script and every step of:"
        _ask(ui, "Signal", lambda session, own: changes.signal(session, own, name), jobs, remark)

    ui.dialog = Chooser(f"Signal {brief_ids(jobs)}", {name: (text, "") for name, text in _SIGNALS.items()}, chosen)


def hold(ui: Dashboard) -> None:
    jobs = _targets(ui, lambda job: job.pending, "pending")
    if all(job.held for job in jobs):
        _ask(ui, "Release", changes.release, jobs)
    else:
        _ask(ui, "Hold", changes.hold, [job for job in jobs if not job.held])


def unpin(ui: Dashboard) -> None:
    jobs = _targets(ui, lambda job: job.pending and job.queued and job.queued.required_nodes, "pending and pinned")
    _ask(ui, "Unpin", changes.unpin, jobs, "Runs on other nodes may not compare with earlier ones.")


def edit(ui: Dashboard) -> None:
    ui.dialog = EditForm(ui, _targets(ui, lambda job: job.pending, "pending"))
