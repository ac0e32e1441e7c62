"""The r key: plan, wait a moment in which nothing changes, plan again, and go if it is still the same."""

import time
from collections.abc import Iterable, Sequence
from itertools import takewhile
from typing import Literal

from slurmtui.model.ids import brief_ids, parse_refs
from slurmtui.model.job import Job
from slurmtui.rerun.apply.send import Outcome, carry_out
from slurmtui.rerun.plan.plan import Plan
from slurmtui.rerun.plan.planner import make_plan
from slurmtui.rerun.plan.proposal import usual_choices
from slurmtui.rerun.request.downstream import downstream_of, is_left_undone
from slurmtui.rerun.request.facts import Choices, Facts
from slurmtui.rerun.request.gather import ACCEPTED, gather, rerun_targets
from slurmtui.rows.arrange import named_rows
from slurmtui.rows.picture import Picture
from slurmtui.system.errors import Refused, SlurmtuiError
from slurmtui.ui.dashboard import Dashboard, PendingRerun
from slurmtui.ui.dialogs.rerun_form import RerunForm, in_form_words
from slurmtui.ui.handlers.busy import Busy
from slurmtui.ui.handlers.control import ask_to_cancel
from slurmtui.ui.key_reader import Pasted
from slurmtui.work.environment import describe

GRACE = 5
_END_OF_TYPING = ("enter", "escape", "/", ":")  # What follows these is no longer for the form.


def rerun(ui: Dashboard) -> None:
    _begin(ui, with_form=False)


def rerun_form(ui: Dashboard) -> None:
    _begin(ui, with_form=True)


def copy_form(ui: Dashboard) -> None:
    if jobs := ui.selection().jobs:
        ui.pending_rerun = RerunInProgress(ui, jobs, True, True, ui.pending_rerun, copying=True)
    else:
        ui.say("There is no job to copy.")


def _begin(ui: Dashboard, with_form: bool) -> None:
    selection = ui.selection()
    jobs = selection.jobs
    if not jobs:
        ui.say("There is no job to rerun.")
        return
    if any(row.pipeline for row in selection.rows):
        jobs = _steps_to_rerun(jobs, selection.flagged, ui.picture)
    # Only the form reruns work that did not fail, and only when nothing that is selected did.
    any_state = with_form and not any(map(ui.picture.failed_attempt, jobs))
    targets = rerun_targets([job for job in jobs if job.ended] if any_state else jobs, ui.picture, any_state)
    earlier = ui.pending_rerun
    if earlier and {job.attempt for job in targets} & {job.attempt for job in earlier.targets}:
        if not (with_form and earlier.waiting):
            return  # Pressed twice.
        earlier.drop()
    ui.pending_rerun = RerunInProgress(ui, targets or jobs, any_state, with_form, ui.pending_rerun)


def _steps_to_rerun(jobs: Sequence[Job], flagged: Iterable[Job], picture: Picture) -> tuple[Job, ...]:
    """Of a pipeline: the flagged jobs that have ended, or else those left undone, or else all."""
    failed = [job for job in flagged if job.ended]
    return tuple(failed or [job for job in jobs if is_left_undone(job, picture)] or jobs)


class RerunInProgress:
    """One press of the key, from then until Slurm has the rerun or it is dropped."""

    def __init__(
        self,
        ui: Dashboard,
        targets: Sequence[Job],
        any_state: bool,
        with_form: bool,
        earlier: PendingRerun | None,
        copying: bool = False,
    ) -> None:
        self._ui, self.targets, self._any_state, self._with_form = ui, targets, any_state, with_form
        self._copying = copying
        self.earlier = earlier  # Still counting down, while the user has moved on to the next failure.
        self.notice = "" if with_form else "Getting ready…"
        self._stage: Literal["waiting", "going", "over"] = "waiting"
        self._hurried = False
        self._plan: Plan | None = None
        self._due = 0.0
        self.undo_depth = len(ui.undo)  # What is done after this is taken back before it.
        # What is typed for the form before it is there must not run as commands.
        self._curtain = Busy(ui, "Copy" if copying else "Rerun", "Reading how it was submitted…", self.drop)
        if with_form:
            self._curtain.open()
        else:
            self._curtain.open_quietly()
        ui.background(self._gather, self._planned, self._failed)

    @property
    def waiting(self) -> bool:
        """Whether it can still be taken back."""
        return self._stage == "waiting"

    @property
    def is_over(self) -> bool:
        return self._stage == "over"

    def _gather(self, choices: Choices | None = None) -> tuple[Facts, Plan]:
        session = self._ui.session
        downstream = [] if self._copying else downstream_of(self.targets, session.picture)
        facts = gather(session, self.targets, self._any_state, copying=self._copying, downstream=downstream)
        return facts, make_plan(facts, choices or usual_choices(facts))

    def _planned(self, result: tuple[Facts, Plan]) -> None:
        facts, plan = result
        if not self.waiting:
            return
        if not plan.orders and not (self._wants_form and facts.sources):
            self._failed(Refused("; ".join(plan.refusals)))
        elif self._wants_form or plan.concerns or plan.blockers or facts.downstream:
            self._open_form(facts)
        else:
            self._plan, self._due = plan, time.monotonic() + GRACE
            self._tick()
            self._curtain.give_way()

    @property
    def _wants_form(self) -> bool:
        """A user who expected r to ask may have typed for the form already, and that must not run as commands."""
        typed = list(takewhile(lambda key: key not in _END_OF_TYPING, self._curtain.typed))
        is_text = any(isinstance(key, Pasted) or not self._ui.has_action(key) for key in typed)
        return self._with_form or typed[:1] in (["tab"], ["shift+tab"]) or is_text

    def _open_form(self, facts: Facts, remark: str = "") -> None:
        self._end()
        if self._ui.dialog or self._ui.prompt:  # Keys meant for something else must not land in it.
            self._ui.say(f"Not rerun yet: it needs a look first. Press {self._ui.key_name('rerun')} again.", "warning")
            return
        self._curtain.give_way(RerunForm(facts, self._form_sent))
        if remark:
            self._ui.say(remark, "warning")

    def _tick(self) -> None:
        if not self.waiting or self._plan is None:
            return
        left = self._due - time.monotonic()
        if self._hurried or left <= 0.05:
            self._go(self._plan)
        else:
            keys = f"Enter now · {self._ui.key_name('undo')} undo"
            self.notice = f"Rerun {self._plan.summary} in {round(left)} s · {keys}"
            self.notice += "".join(f" · {remark}" for remark in self._plan.remarks)
            self._ui.app.set_timer(min(1, left), self._tick)
        self._ui.draw_footer()

    @property
    def last_words(self) -> str:
        """What to print if the user quits now."""
        names = brief_ids(self.targets, suffix=self._ui.session.id_suffix)
        if self.waiting:
            return f"{names} was not rerun: quitting within {GRACE} s of the key takes it back"
        return f"the rerun of {names} was under way; if it reached Slurm, the next start finishes it"

    def hurry(self) -> None:
        self._hurried = True
        self._tick()

    def drop(self) -> None:
        self._end()
        self._ui.say("Taken back: nothing was rerun.")

    def _form_sent(self, form: RerunForm) -> None:
        form.dismiss()
        self.earlier, self._ui.pending_rerun = self._ui.pending_rerun, self
        self._go(form.plan, form)

    def _go(self, plan: Plan, form: RerunForm | None = None) -> None:
        ui = self._ui
        self._stage, self.notice = "going", f"{'Copying' if plan.copying else 'Rerunning'} {plan.summary}…"

        def progress(text: str) -> None:
            self.notice = text
            ui.later(ui.draw_footer)

        def work() -> Outcome | Facts:
            facts, fresh = self._gather(plan.choices)
            if not fresh.orders:
                raise Refused("; ".join(fresh.refusals))
            if fresh.essence != plan.essence:
                return facts
            outcome = carry_out(ui.session, fresh, progress)
            if form and outcome.sent and form.accepts_environment not in (None, facts.environment_accepted):
                name = ACCEPTED + describe(facts.environment)
                ui.session.store.actions.put("preferences", {name: form.accepts_environment or None})
            return outcome

        ui.background(work, lambda result: self._done(result, plan, form), self._failed)

    def _done(self, result: Outcome | Facts, plan: Plan, form: RerunForm | None) -> None:
        """`result` is the fresh facts when they no longer lead to the plan that the user saw."""
        if isinstance(result, Outcome):
            if not result.sent and isinstance(result.errors[0], Refused):
                self._back_to(form, str(result))
            else:
                self._report(result, plan)
        elif form:
            form.facts = result
            self._back_to(form, "Things changed, so nothing was rerun yet.")
        else:
            self._open_form(result, "Things changed while it waited, so nothing was rerun yet.")

    def _back_to(self, form: RerunForm | None, remark: str) -> None:
        """Nothing was rerun. A form comes back with what was typed in it."""
        ui = self._ui
        self._end()
        if form and not (ui.dialog or ui.prompt):
            form.come_back()
            self._curtain.give_way(form)
        ui.say(in_form_words(remark) if form else remark, "warning")

    def _report(self, outcome: Outcome, plan: Plan) -> None:
        ui = self._ui
        self._end()
        ui.polling.poll_now()
        ui.clear_marks()
        if outcome.sent:
            ui.undo.append(lambda: _offer_to_cancel(ui, outcome))
        left_out = "".join(f" Left out: {refusal}." for refusal in plan.refusals)
        ui.say(f"{outcome}{left_out}", "warning" if outcome.left or outcome.warnings or left_out else "text")

    def _failed(self, error: SlurmtuiError) -> None:
        if self._stage == "over":
            return
        has_keys_for_the_list = self._curtain.is_open and not self._wants_form
        self._end()
        if has_keys_for_the_list:
            self._curtain.give_way()
        self._ui.say_error(error)

    def _end(self) -> None:
        self._stage = "over"
        if self._curtain.is_open:
            self._ui.dialog = None
        pending = self._ui.pending_rerun
        while pending and pending.is_over:
            pending = pending.earlier
        self._ui.pending_rerun = pending


def _offer_to_cancel(ui: Dashboard, outcome: Outcome) -> None:
    rows = named_rows(ui.picture, parse_refs(" ".join(each.id for each in outcome.sent)))
    live = [job for row in rows.values() for job in row.jobs if job.running or job.pending]
    if live:
        ask_to_cancel(ui, live, "The rerun has gone to Slurm, so it can only be cancelled.")
    else:
        ui.say("The rerun has already ended.")
