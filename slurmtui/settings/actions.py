"""The action table: it feeds the keys, the hints, the help, the command palette and docs/keys.md."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

Keys = Mapping[str, Sequence[str]]  # By action.


class Action(NamedTuple):
    name: str
    keys: Sequence[str]
    help: str
    group: str
    handlers: str  # The module in ui/handlers/ that has a function of this name.
    changes_jobs: bool = False


def _group(group: str, handlers: str, *rows: tuple[str, str, str], changes_jobs: bool = False) -> list[Action]:
    return [Action(name, tuple(keys.split()), text, group, handlers, changes_jobs) for name, keys, text in rows]


ACTIONS = (
    *_group(
        "Triage",
        "rerun",
        ("rerun", "r", "Rerun (resubmit) what failed, on its nodes"),
        ("rerun_form", "R", "Rerun with changes"),
        ("copy_form", "C", "Submit a copy of any job, with changes"),
        changes_jobs=True,
    ),
    *_group(
        "Triage",
        "triage",
        ("undo", "u", "Take back the last rerun or dismissal"),
        ("next_flag", "f", "Go to the next flagged job or task"),
        ("dismiss", "d", "Dismiss the flag"),
        ("dismiss_all", "D", "Dismiss all flags that are shown"),
        ("bookmark", "b", "Keep the job on top"),
    ),
    *_group("Triage", "details", ("details", "i", "Show parameters, use, steps, attempts and the script")),
    *_group("Triage", "compare", ("compare", "m", "Compare the marked runs, or the siblings")),
    *_group(
        "Move",
        "moving",
        ("up", "up k", "Move up"),
        ("down", "down j", "Move down"),
        ("page_up", "pageup", "Move up a page"),
        ("page_down", "pagedown", "Move down a page"),
        ("top", "g home", "Go to the top"),
        ("bottom", "G end", "Go to the end, and follow the log"),
        ("enter", "enter", "Go into the row, or send a rerun now"),
        ("back", "escape", "Go back, or clear the filter or the marks"),
        ("jobs_pane", "1", "Go to the jobs"),
        ("tasks_pane", "2", "Go to the tasks"),
        ("nodes_pane", "3", "Go to the nodes"),
        ("log_pane", "4", "Go to the log"),
        ("next_pane", "tab", "Go to the next pane"),
        ("previous_pane", "shift+tab", "Go to the previous pane"),
        ("zoom", "z", "Zoom the pane"),
    ),
    *_group(
        "Choose jobs",
        "choosing",
        ("filter", "/", "Filter the jobs, or search the log"),
        ("mark", "space", "Mark the row"),
        ("mark_range", "V", "Mark from the last mark to here"),
        ("mark_all", "a", "Mark all rows that are shown, or none"),
        ("sort", "S", "Sort by a column"),
        ("reverse", "I", "Reverse the sort"),
        ("widen", "+", "Show more history"),
    ),
    *_group(
        "Live jobs",
        "control",
        ("cancel", "c", "Cancel"),
        ("signal", "K", "Send a signal"),
        ("hold", "h", "Hold or release"),
        ("edit", "e", "Edit a pending job"),
        ("unpin", "U", "Let a pending job run on any node"),
        changes_jobs=True,
    ),
    *_group("Live jobs", "guard", ("guard", "A", "Guard the job after you log out, or stop"), changes_jobs=True),
    *_group("Live jobs", "outside", ("shell", "s", "Open a shell on the job's node"), changes_jobs=True),
    *_group(
        "Live jobs", "details", ("live_use", "v", "Read GPU and memory use now, on all its nodes"), changes_jobs=True
    ),
    *_group(
        "Logs",
        "logs",
        ("previous_log", "[", "Show the previous log file"),
        ("next_log", "]", "Show the next log file"),
        ("next_match", "n", "Go to the next match"),
        ("previous_match", "N", "Go to the previous match"),
        ("wrap", "w", "Wrap long lines, or not"),
    ),
    *_group("Logs", "moving", ("left", "left", "Scroll the log left"), ("right", "right", "Scroll the log right")),
    *_group(
        "Logs",
        "outside",
        ("page_log", "o", "Open the log in the pager"),
        ("edit_log", "O", "Open the log in the editor"),
        ("edit_source", "E", "Open your line of the traceback in the editor"),
        ("copy", "y", "Copy the id, indices, cause, node or path"),
        ("copy_cause", "Y", "Copy the line that shows the cause"),
    ),
    *_group(
        "More",
        "cluster",
        ("partitions", "p", "Show the partitions and fair share"),
        ("neighbours", "W", "Show who shares the node"),
    ),
    *_group(
        "More",
        "info",
        ("calls", "L", "Show the Slurm commands that were run"),
        ("palette", "ctrl+p :", "Find an action by name"),
        ("refresh", "ctrl+r", "Ask Slurm now"),
        ("help", "?", "Show the keys"),
    ),
    *_group("More", "themes", ("theme", "T", "Choose a theme")),
    *_group("More", "outside", ("suspend", "ctrl+z", "Suspend to the shell"), ("quit", "q ctrl+c", "Quit")),
)
KEY_NAMES = {
    "up": "↑",
    "down": "↓",
    "left": "←",
    "right": "→",
    "pageup": "PgUp",
    "pagedown": "PgDn",
    "escape": "Esc",
    **{name: name.title() for name in ("space", "enter", "tab", "home", "end", "delete", "insert", "backspace")},
    **{f"f{number}": f"F{number}" for number in range(1, 13)},
}


def rebound(before: Keys, chosen: Keys) -> Keys:
    """A key that was chosen for one action leaves its old one."""
    taken = {key for keys in chosen.values() for key in keys}
    return {**{name: [key for key in keys if key not in taken] for name, keys in before.items()}, **chosen}


def with_keys(chosen: Keys) -> dict[str, Action]:
    """The table by name, with the user's keys in place of the defaults."""
    keys = rebound({action.name: action.keys for action in ACTIONS}, chosen)
    return {action.name: action._replace(keys=keys[action.name]) for action in ACTIONS}


def key_label(key: str) -> str:
    if key in KEY_NAMES or len(key) == 1:
        return KEY_NAMES.get(key, key)
    return key.title()


def key_named(label: str) -> str:
    """Undo `key_label`."""
    by_label = {shown: key for key, shown in KEY_NAMES.items()}
    if len(label) == 2 and label[0] == "^":  # Where room is short.
        return f"ctrl+{label[1].lower()}"
    return by_label.get(label, label if len(label) == 1 else label.lower())
