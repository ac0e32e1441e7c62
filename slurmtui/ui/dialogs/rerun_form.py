"""The form for a rerun: what will run and what differs, then what may be changed. A key shows the commands."""

import re
import shlex
from collections.abc import Callable

from slurmtui.model.units import slurm_size, slurm_time
from slurmtui.rerun.plan.last_request import asked_for
from slurmtui.rerun.plan.new_work import gpu_option
from slurmtui.rerun.plan.plan import Order, Plan
from slurmtui.rerun.plan.planner import make_plan
from slurmtui.rerun.plan.preview import changes_in_words, describe, what_runs
from slurmtui.rerun.plan.proposal import propose, usual_choices
from slurmtui.rerun.request import typed_values as typed
from slurmtui.rerun.request.facts import Choices, Facts
from slurmtui.sbatch.options import value_of
from slurmtui.system.errors import BadInput
from slurmtui.system.privacy import redact
from slurmtui.ui.dialogs.form import Field, Form
from slurmtui.ui.lines import Line, wrapped
from slurmtui.work.parameters import work_parameters

_ON_TOP = {"blocker": ("✗ ", "failed"), "concern": ("! ", "warning"), "refusal": ("! ", "warning")}
_BELOW = {"note": ("· ", "muted"), "command": ("$ ", "text"), "added": ("", "running"), "removed": ("", "failed")}
_MOST_REMARKS = 5
_MOST_COMPARED = 50
_AS_IT_WAS = "as it was"
_FIELD_FOR = {
    "time": "Time",
    "mem": "Mem/node",
    "cpus": "CPUs/task",
    "gpus": "GPUs",
    "partition": "Partition",
    "nodes": "Nodes",
}


class RerunForm(Form):
    def __init__(self, facts: Facts, send: Callable[["RerunForm"], None]) -> None:
        self.facts, self._send = facts, send
        proposed = propose(facts)
        self._by_name = _fields(facts, proposed)
        names = list(self._by_name)
        doubts = facts.sources[0].work.doubts
        first = next((name for name in ("options", "arguments", "wrap") if name in doubts and name in names), "nodes")
        self.accept = "copy" if facts.copying else "rerun"
        super().__init__(self.accept.capitalize(), list(self._by_name.values()))
        self._shows_commands = False
        self.takes_stray_text = self._by_name["set"]
        # The reasons for what is proposed, which the proposal itself removes from the plan.
        unchanged = make_plan(facts, usual_choices(facts))
        self._as_it_was = [each for each in unchanged.concerns if each.kind in ("again", "node")]
        self.choices, self.plan = Choices(), Plan()
        self._described: list[tuple[str, str]] = []
        self.edited()
        self._asks = bool(unchanged.concerns or self.plan.concerns) or proposed != usual_choices(facts)
        if any(concern.kind == "guess" for concern in self.plan.concerns):
            self._focus = names.index(first)
        elif any(concern.kind == "variables" for concern in self.plan.concerns):
            self._focus = names.index("variables")
        elif facts.copying:
            self._focus = names.index("set")

    @property
    def accepts_environment(self) -> bool | None:
        return {"this once": False, "from now on": True}.get(self._chosen("accept"))

    def _chosen(self, name: str) -> str:
        return self._by_name[name].text if name in self._by_name else ""

    def edited(self) -> None:
        try:
            self.choices = self._read()
        except BadInput as error:
            self.error = str(error)
            return
        self.error, self.plan = "", make_plan(self.facts, self.choices)
        self._described = [
            (kind, in_form_words(text) if kind in _ON_TOP else text) for kind, text in describe(self.plan)
        ]
        self._show_what_is_asked_for()
        self.title = self.plan.title if self.plan.orders else self.accept.capitalize()

    def _show_what_is_asked_for(self) -> None:
        """That need not be what the job had, as after an edit of the script or of the waiting job."""
        each = [_resources_of(order) for order in self.plan.orders[:_MOST_COMPARED] if not order.source.is_downstream]
        for name, value in (each[0] if each else {}).items():
            is_for_all = len(self.plan.orders) <= _MOST_COMPARED and all(other[name] == value for other in each)
            self._by_name[name].blank = str(value) if value and is_for_all else _AS_IT_WAS

    def _read(self) -> Choices:
        field = self._by_name
        # A field that was emptied means "none", which is a change too.
        retyped = {
            name for name in ("options", "arguments") if name in field and field[name].text != field[name].initial
        }
        return Choices(
            nodes=field["nodes"].text,
            time=field["time"].if_filled(typed.time_limit),
            memory=field["memory"].if_filled(typed.memory),
            cpus=field["cpus"].if_filled(typed.positive),
            gpus=field["gpus"].if_filled(typed.count),
            partition=field["partition"].if_filled(str.strip),
            script="original" if self._chosen("script") == "as it ran" else None,
            options=field["options"].read(typed.options) if "options" in retyped else None,
            arguments=field["arguments"].read(typed.words) if "arguments" in retyped else None,
            wrap=field["wrap"].changed(typed.command) if "wrap" in field else None,
            variables=field["variables"].read(typed.variables),
            keep_array_id=self._chosen("array id") == "keep old" or None,
            one_first=self._chosen("tasks") == "one first",
            downstream=self._chosen("downstream") == "rerun too",
            parameters=field["set"].read(typed.parameters),
        )

    def remarks(self, width: int) -> list[Line]:
        said = [(kind, text) for kind, text in self._described if kind in _ON_TOP]
        if len(said) > _MOST_REMARKS + 1:
            said[_MOST_REMARKS:] = [("concern", f"And {len(said) - _MOST_REMARKS:,} more, listed below.")]
        lines: list[Line] = [[(what_runs(self.plan), "bold text")]] if self.plan.orders else []
        lines += [line for text in changes_in_words(self.plan) for line in wrapped(text, "accent", width)]
        open_now = {text for _, text in said}
        reasons = [concern.text for concern in self._as_it_was if concern.text not in open_now]
        if reasons:
            lines += wrapped(" ".join(map(_as_a_reason, reasons[:3])), "muted", width, "Why: ")
        lines += [line for kind, text in said for line in wrapped(text, _ON_TOP[kind][1], width, _ON_TOP[kind][0])]
        if not said and not self.plan.exact:
            lines.append([("With today's environment, as you accepted.", "text")])
        elif not said and (moved := [each.expected for each in self.plan.orders if each.expected.stated_partition]):
            ran_in = f"It ran in {moved[0].partition}, and goes only if the site moves it again, or you give Partition."
            lines += wrapped(ran_in, "warning", width, "! ")
        elif not said:
            lines.append([("✓ Exact in all else." if self.plan.changes else "✓ Exact.", "running")])
        return lines

    def details(self, width: int) -> list[Line]:
        if self._shows_commands:
            rest = [entry for entry in self._described if entry[0] == "command"]
        else:
            on_top = [entry for entry in self._described if entry[0] in _ON_TOP]
            rest = on_top[_MOST_REMARKS:] if len(on_top) > _MOST_REMARKS + 1 else []
            rest += [entry for entry in self._described if entry[0] not in (*_ON_TOP, "command", "change")]
        looks = {**_ON_TOP, **_BELOW, "diff": ("", "muted")}
        return [
            line for kind, text in rest[:500] for line in wrapped(text[:2000], looks[kind][1], width, looks[kind][0])
        ]

    def more_hints(self) -> list[tuple[str, str]]:
        return [("^O", "notes" if self._shows_commands else "commands")]

    def come_back(self) -> None:
        """Open again after Enter, since what the user agreed to could not be done."""
        self.closed, self._asks = False, True
        self.edited()

    def is_answer(self, key: str) -> bool:
        """Enter on a form that warns of nothing and proposes nothing sends only what the user typed."""
        return key == "enter" and bool(self._asks or self.plan.concerns or self.plan.refusals)

    def key(self, key: str) -> None:
        if key == "ctrl+o":
            self._shows_commands = not self._shows_commands
        else:
            super().key(key)

    def submit(self) -> None:
        if self.plan.orders and not self.plan.blockers and not self.error:
            self._send(self)


def in_form_words(text: str) -> str:
    """A plan names the options of `resubmit`, and the form has fields for these."""
    options = "|".join(_FIELD_FOR)
    text = re.sub(rf"ive --({options}) ", lambda found: f"ive {_FIELD_FOR[found[1]]} as ", text)
    return re.sub(rf"(with|as in) --({options})\b", lambda found: f"{found[1]} {_FIELD_FOR[found[2]]}", text)


def _as_a_reason(concern: str) -> str:
    """The concern no longer holds, so its forecast goes and its facts stay."""
    return concern.replace(", and would again", "").partition(": the rerun waits")[0].removesuffix(".") + "."


def _parameters_to_set(facts: Facts) -> str:
    """Those that all the jobs have, with the first one's values."""
    each = [work_parameters(source.work, source.jobs[0]) for source in facts.sources[:_MOST_COMPARED]]
    shared = [f"{name}={value}" for name, value in each[0].items() if all(name in other for other in each)]
    return f"{' '.join(shared[:4])[:38]} (NAME/=2 halves)" if shared else "NAME=value, or NAME/=2 to halve it"


def _fields(facts: Facts, proposed: Choices) -> dict[str, Field]:
    """By name, in the order in which they are shown."""
    fields = {"nodes": Field("Nodes", proposed.nodes, ("same", "any", "other"))}
    if facts.downstream:
        fields["downstream"] = Field("Downstream", "rerun too", ("rerun too", "leave"), wide=True)
    fields |= _resource_fields(proposed)
    fields |= _choice_fields(facts)
    fields |= _input_fields(facts)
    unaccepted = make_plan(facts._replace(environment_accepted=False), proposed)
    if any(concern.kind == "environment" for concern in unaccepted.concerns):
        choices = ("this once", "from now on")
        fields["accept"] = Field("Accept env", choices[facts.environment_accepted], choices, wide=True)
    return fields


def _resource_fields(proposed: Choices) -> dict[str, Field]:
    """Only what is typed or proposed is sent. An empty field shows what the rerun gets without that."""
    return {
        "time": Field("Time", slurm_time(proposed.time) if proposed.time else "", blank=_AS_IT_WAS),
        "memory": Field("Mem/node", slurm_size(proposed.memory) if proposed.memory else "", blank=_AS_IT_WAS),
        "cpus": Field("CPUs/task", blank=_AS_IT_WAS),
        "gpus": Field("GPUs", blank=_AS_IT_WAS),
        "partition": Field("Partition", blank=_AS_IT_WAS),
    }


def _resources_of(order: Order) -> dict[str, object]:
    time, memory, partition = asked_for(order)
    options = (order.submit.record if order.submit else order.source.work).all_options
    return {
        "time": time and slurm_time(time),
        "memory": memory and slurm_size(memory),
        "cpus": value_of(options, "cpus-per-task"),
        "gpus": gpu_option(options)[1],
        "partition": partition,
    }


def _choice_fields(facts: Facts) -> dict[str, Field]:
    """The choices that only some reruns have."""
    fields = {}
    if sum(job.weight for each in facts.sources for job in each.jobs) > 1:
        fields["tasks"] = Field("Tasks", "all", ("all", "one first"))
    if any(each.work.edited and each.work.ran for each in (*facts.sources, *facts.downstream)):
        fields["script"] = Field("Script", "edited", ("edited", "as it ran"))
    if any(
        each.jobs[0].in_array and b"SLURM_ARRAY_JOB_ID" in (each.work.script_to_run() or b"") for each in facts.sources
    ):
        fields["array id"] = Field("Array id", "new", ("new", "keep old"))
    return fields


def _input_fields(facts: Facts) -> dict[str, Field]:
    """What the script is given. Only a single submission has one command line to show."""
    work, alone = facts.sources[0].work, len(facts.sources) == 1
    fields = {"set": Field("Set", wide=True, blank=_parameters_to_set(facts))}
    if alone and work.wrap is not None:
        # A field has one line, and a command that is cut short must not be edited and sent.
        shown = "" if "\n" in work.wrap else redact(work.wrap)
        fields["wrap"] = Field("Command", shown, wide=True, blank=_AS_IT_WAS)
    elif alone:
        fields["arguments"] = Field("Arguments", redact(shlex.join(work.arguments)), wide=True, blank="none")
    if alone and "options" in work.doubts:
        fields["options"] = Field("Options", redact(shlex.join(map(str, work.options))), wide=True, blank="none")
    fields["variables"] = Field(
        "Variables", wide=True, blank=" ".join(f"{name}=…" for name in work.unknown_variables) or "NAME=value to add"
    )
    return fields
