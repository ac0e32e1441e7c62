"""The form for editing pending jobs."""

from collections.abc import Sequence
from functools import partial

from slurmtui.control.changes import counted
from slurmtui.control.edits import Edit, edit
from slurmtui.model import hostlist
from slurmtui.model.dependency import plain_dependency
from slurmtui.model.job import Job
from slurmtui.model.units import slurm_time
from slurmtui.rerun.request import typed_values as typed
from slurmtui.rows.pending import why_waiting
from slurmtui.rows.summary import resources
from slurmtui.system.errors import BadInput, SlurmtuiError
from slurmtui.ui.dashboard import Dashboard
from slurmtui.ui.dialogs.form import Field, Form
from slurmtui.ui.dialogs.job_lines import job_lines
from slurmtui.ui.handlers.busy import Busy
from slurmtui.ui.lines import Line, wrapped

_MOST_NAMED = 4


class EditForm(Form):
    accept = "change"

    def __init__(self, ui: Dashboard, jobs: Sequence[Job]) -> None:
        self._ui, self._jobs = ui, jobs

        def field(label: str, *values: object, wide: bool = False) -> Field:
            """A value is shown only if all the jobs share it."""
            shared = set(values).pop() if len(set(values)) == 1 else None
            return Field(
                label, str(shared or ""), wide=wide, blank="none" if wide and shared is not None else "as it is"
            )

        queued = [job.queued for job in jobs if job.queued]
        self._by_name = {
            "time": field("Time", *(job.time_limit and slurm_time(job.time_limit) for job in jobs)),
            "memory": field("Mem/node"),
            "cpus": field("CPUs/task"),
            "gpus": field("GPUs"),
            "partition": field("Partition", *(job.partition for job in jobs)),
            "qos": field("QOS", *(job.qos for job in jobs)),
            "throttle": field("At a time", *(job.throttle for job in jobs if job.task_range)),
            "dependency": field("Dependency", *(plain_dependency(each.dependency) for each in queued), wide=True),
            "pin": field("Pin", *(each.required_nodes for each in queued), wide=True),
        }
        shown = [
            each for name, each in self._by_name.items() if name != "throttle" or any(job.in_array for job in jobs)
        ]
        super().__init__(f"Edit {counted(jobs)}", shown)

    def remarks(self, width: int) -> list[Line]:
        job, ui = self._jobs[0], self._ui
        waits = f"{why_waiting(job, ui.picture.snapshot.nodes, ui.now)}; asks for {resources(job.tres)}"
        return [*job_lines(self._jobs, width)[:_MOST_NAMED], *wrapped(waits, "muted", width, "  ")]

    def details(self, width: int) -> list[Line]:
        note = "GPUs count as the job asked for them: for each node, or in all."
        return [*wrapped(note, "muted", width, " "), *job_lines(self._jobs, width)[_MOST_NAMED:]]

    def _read(self) -> Edit:
        field = self._by_name
        dependency, pin = (
            field[name].text.strip() if field[name].text != field[name].initial else None
            for name in ("dependency", "pin")
        )
        field["pin"].read(hostlist.expand)
        return Edit(
            time=field["time"].changed(typed.time_limit),
            memory=field["memory"].changed(typed.memory),
            cpus=field["cpus"].changed(typed.positive),
            gpus=field["gpus"].changed(typed.count),
            partition=field["partition"].changed(str.strip),
            qos=field["qos"].changed(str.strip),
            throttle=field["throttle"].changed(typed.count),
            dependency=dependency,
            pin=pin and hostlist.compress(hostlist.expand(pin)),
        )

    def submit(self) -> None:
        try:
            wanted = self._read()
        except BadInput as error:
            self.error = str(error)
            return
        if wanted == Edit():
            self.error = "Nothing has been changed."
            return
        curtain = Busy(self._ui, self.title, "Asking Slurm…")
        curtain.open_quietly()
        self._ui.say("Asking Slurm…")
        self._ui.background(
            lambda: edit(self._ui.session, self._jobs, wanted),
            partial(self._done, curtain),
            partial(self._refused, curtain),
        )

    def _done(self, curtain: Busy, sentence: str) -> None:
        if curtain.is_open:
            curtain.give_way()
        self._ui.say(sentence)

    def _refused(self, curtain: Busy, error: SlurmtuiError) -> None:
        """What was typed after Enter counted on the change, so it is dropped."""
        if curtain.is_open:
            self.error, self._ui.dialog, self._ui.footer.message = str(error), self, None
        else:
            self._ui.say_error(error)
