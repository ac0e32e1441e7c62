"""The A key. It always asks, since A is also the last byte of an arrow key."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from slurmtui.model.ids import brief_ids, compact_ids
from slurmtui.model.job import Job
from slurmtui.rows.picture import are_guarded
from slurmtui.system.errors import Refused, SlurmtuiError
from slurmtui.system.text import listed
from slurmtui.ui.dashboard import Dashboard
from slurmtui.ui.dialogs.dialog import Text
from slurmtui.ui.dialogs.job_lines import job_lines
from slurmtui.ui.handlers.busy import Busy
from slurmtui.ui.lines import Line, wrapped

if TYPE_CHECKING:
    from slurmtui.session.session import Session

_PROMISE = (
    "A small Slurm job waits for yours to end, even after you log out. It reruns yours after a node, GPU or network "
    "fault, a preemption, or a lack of memory or time, each with its remedy."
)


class _Offer(NamedTuple):
    names: str
    statements: Sequence[str]
    warnings: Sequence[str]
    arm: Callable[[], str]  # Returns a sentence for the user.


def guard(ui: Dashboard) -> None:
    jobs, picture = ui.selection().jobs, ui.picture
    if not jobs:
        raise Refused("There is no job to guard")
    live = [later for job in jobs if not (later := picture.row_of(job).latest(job)).ended] or jobs
    bases = sorted({job.base for job in live})
    if are_guarded(bases, picture):
        _ask_to_disarm(ui, live, bases)
    else:
        _prepare(ui, jobs, resume=False)


def _carry_out(ui: Dashboard, change: Callable[[], str]) -> None:
    def work() -> str:
        try:
            return change()
        finally:
            ui.polling.poll_now()

    ui.clear_marks()
    ui.say("Asking Slurm…")
    ui.background(work, ui.say)


def _ask_to_disarm(ui: Dashboard, jobs: Sequence[Job], bases: Sequence[int]) -> None:
    names = listed(list(map(str, bases)))

    def change() -> str:
        from slurmtui.guard.arming import disarm

        disarm(ui.session, bases)
        return f"No longer guarding {names}."

    def content(width: int) -> list[Line]:
        words = "Your work goes on, but is no longer rerun or reported after you log out."
        return [*job_lines([job for job in jobs if not job.ended], width), *wrapped(words, "muted", width)]

    choices = {"y": ("stop guarding", lambda: _carry_out(ui, change))}
    ui.dialog = Text(f"Stop guarding {names}{ui.on_which_cluster}?", content, choices, widest=76)


def _offer_here(session: "Session", jobs: Sequence[Job], resume: bool) -> _Offer:
    from slurmtui.guard.arming import arm, propose
    from slurmtui.rows.remedies import terms_of

    proposal = propose(session, jobs, terms_of(None, resume))
    warnings = [*(doubt.text for doubt in proposal.doubts), *proposal.questions]
    return _Offer(proposal.names, proposal.statements, warnings, lambda: arm(session, proposal, proposal.doubts))


def _offer_there(session: "Session", jobs: Sequence[Job], resume: bool) -> _Offer:
    from slurmtui.session.far_guard import guard_there

    words = ["--yes", *(["--resume"] if resume else []), "--", *compact_ids(jobs)]
    statements = guard_there(session, ["--dry-run", *words])
    return _Offer(brief_ids(jobs), statements, [], lambda: " ".join(guard_there(session, words)))


def _prepare(ui: Dashboard, jobs: Sequence[Job], resume: bool) -> None:
    session = ui.session
    make_offer = _offer_there if session.files.machine.host else _offer_here

    def done(offer: _Offer) -> None:
        if curtain.is_open:
            curtain.give_way(_question(ui, jobs, offer, resume))

    def failed(error: SlurmtuiError) -> None:
        if curtain.is_open:
            ui.dialog = None
            ui.say_error(error)

    curtain = Busy(ui, "Guard", "Reading how it was submitted…")
    curtain.open()
    ui.background(lambda: make_offer(session, jobs, resume), done, failed)


def _question(ui: Dashboard, jobs: Sequence[Job], offer: _Offer, resume: bool) -> Text:
    def content(width: int) -> list[Line]:
        said = [(_PROMISE, "muted"), *((text, "text") for text in offer.statements)]
        if resume:
            said.insert(1, ("After a time limit it is rerun with the same time, to resume.", "text"))
        said += [(text, "warning") for text in offer.warnings]
        return [line for text, role in said for line in (*wrapped(text, role, width), [])][:-1]

    choices = {
        "y": ("guard", lambda: _carry_out(ui, offer.arm)),
        "r": (
            "do not resume" if resume else "resume from checkpoints",
            lambda: _prepare(ui, jobs, not resume),
        ),
    }
    return Text(f"Guard {offer.names}{ui.on_which_cluster}?", content, choices, widest=76)
