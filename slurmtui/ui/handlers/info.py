"""About slurmtui itself: its keys and actions, and the Slurm commands that it ran."""

import re
import time
from collections.abc import Mapping
from itertools import groupby, zip_longest

from slurmtui.model.site import CommandRun
from slurmtui.settings.actions import key_label
from slurmtui.system.privacy import redact, redacted_command
from slurmtui.ui import header
from slurmtui.ui.dashboard import Dashboard
from slurmtui.ui.dialogs.dialog import Chooser, Text
from slurmtui.ui.handlers.report import Block, laid_out, paragraph
from slurmtui.ui.lines import Line, cell, fit, wrapped

_MARKS = (
    "✗ needs you   ! worth a look   ↻ rerun   × dismissed   ★ bookmark   ◆ marked",
    "● running   ○ pending   ✓ completed   ⊘ cancelled   ? end not known yet",
)
_HELP_COLUMN = 66
# The keys that matter, each in a few words, as two columns that fit a small screen.
_BRIEF = (
    {
        "When something failed": {
            "next_flag": "next flag",
            "rerun": "rerun on the same nodes",
            "rerun_form": "rerun with changes",
            "dismiss": "dismiss the flag",
            "undo": "take it back",
            "details": "details and script",
        },
        "While it runs": {
            "compare": "compare runs",
            "copy_form": "submit a variant",
            "guard": "guard it after logout",
            "live_use": "GPU and memory use now",
            "shell": "shell on its node",
            "cancel": "cancel",
            "edit": "edit a pending job",
            "partitions": "what is free",
        },
    },
    {
        "Moving": {
            "down": "down",
            "up": "up",
            "enter": "into the row",
            "back": "back",
            "next_pane": "next pane, or 1 to 4",
            "zoom": "zoom the pane",
            "filter": "filter, or search the log",
            "mark": "mark the row",
            "widen": "more history",
        },
        "More": {
            "next_log": "next log file",
            "page_log": "log in the pager",
            "copy": "copy",
            "palette": "find any action",
            "quit": "quit",
        },
    },
)
# These are always the same, and would hide the rest.
_OUTPUT_OPTION = re.compile(r"-O|--(?:local|noheader|noconvert|parsable2?|(?:format|delimiter)=.*)|\w+:[^,]*~.*", re.S)


def help(ui: Dashboard) -> None:
    columns = [_brief_column(ui, groups) for groups in _BRIEF]

    def lines(width: int) -> list[Line]:
        table = [[*fit(left, width // 2), *right] for left, right in zip_longest(*columns, fillvalue=())]
        return [*table, [], *(line for text in _MARKS for line in wrapped(text, "muted", width))]

    ui.dialog = Text("Keys", lines, {"a": ("all keys", lambda: _all_keys(ui))}, widest=80)


def _brief_column(ui: Dashboard, groups: Mapping[str, Mapping[str, str]]) -> list[Line]:
    lines: list[Line] = []
    for title, actions in groups.items():
        lines.append([(title, "bold accent")])
        for name, words in actions.items():
            if name in ui.actions and (keys := ui.actions[name].keys):
                lines.append(
                    [
                        (f" {cell(key_label(keys[-1] if name == 'palette' else keys[0]), 7)}", "bold text"),
                        (words, "text"),
                    ]
                )
    return lines


def _all_keys(ui: Dashboard) -> None:
    keys: list[Line] = []
    for group, actions in groupby(ui.actions.values(), key=lambda action: action.group):
        keys += [[(group, "bold accent")]]
        for action in actions:
            keys.append([(f" {cell(' '.join(map(key_label, action.keys)), 11)}", "bold text"), (action.help, "text")])
        keys.append([])

    def lines(width: int) -> list[Line]:
        table = keys
        if width >= 2 * _HELP_COLUMN:
            half = keys.index([], len(keys) * 2 // 5) + 1
            pairs = zip_longest(keys[:half], keys[half:], fillvalue=())
            table = [[*fit(left, width // 2), *right] for left, right in pairs]
        marks = [line for text in _MARKS for line in wrapped(text, "text", width)]
        return [*table, [("Marks", "bold accent")], *marks]

    ui.dialog = Text("All keys", lines, widest=2 * _HELP_COLUMN + 4)


def palette(ui: Dashboard) -> None:
    items = {name: (action.help, " ".join(map(key_label, action.keys[:1]))) for name, action in ui.actions.items()}
    ui.dialog = Chooser("Actions", items, ui.run)


def refresh(ui: Dashboard) -> None:
    for cluster in ui.clusters.values():
        cluster.polling.poll_now()
    ui.say("Asking Slurm now.")
    for machine in dict.fromkeys(cluster.session.files.machine for cluster in ui.clusters.values()):
        if machine.needs_login:
            from slurmtui.ui.handlers.outside import log_in_again

            log_in_again(ui, machine)


def calls(ui: Dashboard) -> None:
    snapshot = ui.picture.snapshot
    warning = header.trouble(snapshot, [], ui.session.settings.poll, ui.now)
    troubles = [warning[0]] if warning else []
    blocks = [paragraph(text, "warning") for text in (*troubles, *ui.session.problems)]
    for call in reversed(ui.session.cluster.calls()):
        blocks.append(_command(call))
        if call.error:
            blocks.append(paragraph(f"{'':18}{redact(call.error)}", "failed"))
    ui.dialog = Text("Slurm commands, the latest first", laid_out(blocks), widest=140)


def _command(call: CommandRun) -> Block:
    lead = f"{time.strftime('%H:%M:%S', time.localtime(call.at))} {call.seconds:5.2f} s  "
    command = redacted_command([word for word in call.words if not _OUTPUT_OPTION.fullmatch(word)])
    return lambda width: wrapped(command, "text", width, lead)
