"""Handing things to other programs: the pager, the editor, a shell, the clipboard."""

import os
import shlex
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

from textual.app import SuspendNotSupported

from slurmtui.logs.files import Unreadable, open_log
from slurmtui.model.ids import compact_ids
from slurmtui.model.job import Job
from slurmtui.system.errors import LinkDown, Refused, SlurmtuiError
from slurmtui.system.machine import Machine
from slurmtui.system.process import outside_any_job
from slurmtui.system.text import clean
from slurmtui.ui.clipboard import to_clipboard
from slurmtui.ui.dashboard import Dashboard
from slurmtui.ui.handlers.busy import Busy

_TAKE_A_LINE_NUMBER = ("less", "more", "vi", "vim", "nvim", "view", "nano", "emacs", "micro", "kak")


def lend_terminal(
    ui: Dashboard, words: Sequence[str], banner: str = "", variables: Mapping[str, str] | None = None
) -> None:
    machine, error, status = ui.session.files.machine, "", 0
    ui.lent_terminal = True
    try:
        with ui.app.suspend():
            # An exception that left this block would skip the resume.
            try:
                if banner:
                    print(clean(banner), flush=True)
                status = machine.run_in_terminal(words, variables)
            except OSError as failure:
                error = f"Cannot run {words[0]}{machine.host and f' on {machine.host}'}: {failure.strerror}."
            except LinkDown as failure:
                error = f"Cannot run {words[0]}: {failure}."
    except SuspendNotSupported:
        error = "This terminal cannot be handed over."
    # A Ctrl+C that was meant for the other program reaches us once the loop runs again.
    ui.app.set_timer(0.2, lambda: setattr(ui, "lent_terminal", False))
    if error or status:
        ui.say(error or f"{os.path.basename(words[0])} ended with status {status}.", "warning")


def _lend_when_ready(
    ui: Dashboard, command: Callable[[], Sequence[str]], banner: str = "", variables: Mapping[str, str] | None = None
) -> None:
    """What is typed meanwhile was meant for the other program, so it must not act on jobs."""
    curtain = Busy(ui, "One moment", "Getting ready…")

    def ready(words: Sequence[str]) -> None:
        if curtain.is_open:
            ui.dialog = None
            lend_terminal(ui, words, banner, variables)

    def failed(error: SlurmtuiError) -> None:
        curtain.dismiss()
        ui.say_error(error)

    curtain.open_quietly()
    ui.background(command, ready, failed)


def _open_file(ui: Dashboard, setting: str, path: str, line: int | None) -> None:
    try:
        words = shlex.split(setting)
    except ValueError as error:
        raise Refused(f"Cannot read {setting!r} as a command: {error}") from error
    if line and os.path.basename(words[0]) in _TAKE_A_LINE_NUMBER:
        words.append(f"+{line}")

    files = ui.session.files

    def command() -> list[str]:
        try:
            with open_log(path, files):  # A pipe would hang the pager, and so would a dead mount.
                pass
        except Unreadable as error:
            raise Refused(f"Cannot open {path}: {error}") from error
        return [*words, os.path.join(files.present_folder(), path)]

    _lend_when_ready(ui, command)


def _open_log(ui: Dashboard, setting: str) -> None:
    if ui.log.viewer.path is None:
        raise Refused("There is no log to open")
    _open_file(ui, setting, ui.log.viewer.path, ui.log.viewer.top_line_number)


def _editor(ui: Dashboard) -> str:
    variables = ui.session.files.machine.environment()
    return variables.get("VISUAL", "").strip() or variables.get("EDITOR", "").strip() or "vi"


def page_log(ui: Dashboard) -> None:
    _open_log(ui, ui.session.files.machine.environment().get("PAGER", "").strip() or "less -R")


def edit_log(ui: Dashboard) -> None:
    _open_log(ui, _editor(ui))


def edit_source(ui: Dashboard) -> None:
    job = ui.lead
    frame = ui.picture.finding(job).frame if job else None
    if job is None or frame is None:
        raise Refused("Its log has no traceback that names your own code")
    _open_file(ui, _editor(ui), os.path.join(job.work_dir, frame.path), frame.line)


def running_on_node(ui: Dashboard) -> tuple[Job, str]:
    """The selected running job, and the node that is chosen for it."""
    running = [job for job in ui.selection(marks=False).jobs if job.state == "RUNNING"]
    if not running:
        raise Refused("That needs a running job")
    node = ui.nodes.node or ""
    if job := next((job for job in running if node in job.nodes), None):
        return job, node
    if ui.focus == "nodes":
        raise Refused(f"Nothing of it runs on {node} now")
    return running[0], running[0].nodes[0]


def shell(ui: Dashboard) -> None:
    job, node = running_on_node(ui)
    session = ui.session

    def command() -> list[str]:
        if script := session.logs.finder.attach_script(job, ui.picture.row_of(job).attempts(job)):
            worker = job.nodes.index(node)
            return ["bash", script, str(worker)] if worker else ["bash", script]
        if session.settings.shell == "ssh" and not session.demo:
            return ["ssh", "--", node]
        return session.cluster.shell_command(job, node)

    banner = f"A shell in {job.id} on {node}. Exit it to go back."
    variables = outside_any_job(session.files.machine.environment())
    _lend_when_ready(ui, command, banner, variables)


def copy(ui: Dashboard) -> None:
    selection, job = ui.selection(), ui.lead
    if job is None:
        raise Refused("There is nothing to copy")
    if ui.focus == "log":
        text = ui.log.viewer.path or ""
    elif ui.focus == "nodes":
        text = ui.nodes.node or ""
    elif ui.focus == "tasks" and not ui.tasks.marked and ui.tasks.cursor < len(ui.tasks.groups):
        text = ui.tasks.groups[ui.tasks.cursor].ids
    elif ui.focus == "tasks" and not ui.tasks.lists_tasks and selection.rows[0].troubled and job.ended:
        text = _cause(ui, job)
    elif selection.part:
        text = " ".join(compact_ids(selection.jobs))
    else:
        text = " ".join(member.id for row in selection.rows for member in row.submissions)
    to_clipboard(ui, clean(text))


def copy_cause(ui: Dashboard) -> None:
    job = ui.lead
    if job is None or not job.ended:
        raise Refused("There is no cause to copy")
    to_clipboard(ui, clean(_cause(ui, job)))


def _cause(ui: Dashboard, job: Job) -> str:
    finding = ui.picture.finding(job)
    return finding.evidence or finding.summary


def log_in_again(ui: Dashboard, machine: Machine) -> None:
    """ssh does its own prompting, so it gets the terminal."""
    error = ""
    ui.lent_terminal = True
    with suppress(SuspendNotSupported), ui.app.suspend():
        try:
            print(f"Logging in to {machine.host}.", flush=True)
            machine.log_in()
        except LinkDown as failure:
            error = f"Not logged in: {failure}."
    ui.app.set_timer(0.2, lambda: setattr(ui, "lent_terminal", False))
    if error:
        ui.say(error, "warning")


def suspend(ui: Dashboard) -> None:
    ui.app.action_suspend_process()


def quit(ui: Dashboard) -> None:
    ui.app.exit()
