"""Things to read: the keys, the partitions, a node's other jobs, and the Slurm commands that were run."""

import re
import shlex
import time
from collections.abc import Callable, Sequence
from functools import cache
from itertools import groupby, zip_longest

from slurmtui import hostlist
from slurmtui.actions import key_label
from slurmtui.errors import Refused, SlurmtuiError
from slurmtui.model import Node, Partition
from slurmtui.privacy import redact
from slurmtui.rows.summary import resources
from slurmtui.text import minutes, size
from slurmtui.ui import header
from slurmtui.ui.dashboard import Dashboard
from slurmtui.ui.dialogs.dialog import Chooser, Text
from slurmtui.ui.lines import Line, cell, fit, wrapped
from slurmtui.ui.panes.nodes import node_load

Block = Callable[[int], Sequence[Line]]  # Lines for a width.

_MARKS = (
    "✗ needs you   ! worth a look   ↻ rerun   × dismissed   ✓ completed   ⊘ cancelled   ● running   ○ pending   "
    "? end not known yet   ★ bookmark   ◆ marked"
)
_HELP_COLUMN = 58
_PARTITIONS_EVERY = 60
# These are always the same, and would hide the rest.
_OUTPUT_OPTION = re.compile(r"-O|--(?:local|noheader|noconvert|parsable2?|(?:format|delimiter)=.*)|\w+:[^,]*~.*", re.S)


def paragraph(text: str, role: str) -> Block:
    indent = len(text) - len(text.lstrip(" "))
    return lambda width: wrapped(text[indent:], role, width, " " * min(indent, width // 2))


def heading(text: str) -> Block:
    return lambda _: [[], [(text, "bold accent")]]


def _laid_out(blocks: Sequence[Block]) -> Block:
    def lines(width: int) -> list[Line]:
        found = [line for block in blocks for line in block(width)]
        return found[1:] if found and not found[0] else found

    return lines


def report(ui: Dashboard, title: str, read: Callable[[], Sequence[Block]], every: float | None = None) -> None:
    """Open at once, fill in when Slurm answers, and with `every` ask again for as long as it is looked at."""
    dialog = ui.dialog = Text(title, paragraph("Asking Slurm…", "muted"))

    def show(blocks: Sequence[Block]) -> None:
        dialog.set_content(_laid_out(blocks))
        if every:
            ui.app.set_timer(max(every, ui.context.settings.poll), ask)

    def ask() -> None:
        if dialog.closed:
            return
        if every and ui.monitor.schedule.resting:
            ui.app.set_timer(every, ask)
        else:
            ui.background(read, show, lambda error: show([paragraph(str(error), "warning")]))

    ask()


def help(ui: Dashboard) -> None:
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
        return [*table, [("Marks", "bold accent")], *wrapped(_MARKS, "text", width, " ")]

    ui.dialog = Text("Keys", lines, widest=2 * _HELP_COLUMN + 12)


def palette(ui: Dashboard) -> None:
    items = {name: (action.help, " ".join(map(key_label, action.keys[:1]))) for name, action in ui.actions.items()}
    ui.dialog = Chooser("Actions", items, ui.run)


def refresh(ui: Dashboard) -> None:
    ui.monitor.changed()
    ui.say("Asking Slurm now.")


def calls(ui: Dashboard) -> None:
    snapshot = ui.picture.snapshot
    warning = header.trouble(snapshot, [], ui.context.settings.poll, ui.now)
    blocks = [paragraph(text, "warning") for text in (*(warning[:1] if warning else ()), *ui.monitor.problems)]
    for call in reversed(ui.context.cluster.calls()):
        words = [word for word in call.words if not _OUTPUT_OPTION.fullmatch(word)]
        lead = f"{time.strftime('%H:%M:%S', time.localtime(call.at))} {call.seconds:5.2f} s  "
        command = redact(shlex.join(words))
        blocks.append(lambda width, lead=lead, command=command: wrapped(command, "text", width, lead))  # type: ignore[misc]
        blocks += [paragraph(f"{'':18}{redact(call.error)}", "failed")] if call.error else []
    ui.dialog = Text("Slurm commands, the latest first", _laid_out(blocks), widest=140)


def partitions(ui: Dashboard) -> None:
    cluster = ui.context.cluster
    fair_shares = cache(cluster.fair_shares)  # They move over hours.

    def read() -> list[Block]:
        found = cluster.partitions()
        ui.survey.poller.read_nodes()
        nodes = list(ui.survey.poller.snapshot.nodes.values())
        room = max(9, *(len(name) + 1 for name in found)) if found else 9
        title = f"{'':{room}} {'STATE':6}{'NODES':>10}{'CPUS':>14}{'GPUS':>10}  LIMITS"
        table: list[Line] = [[(title, "muted")], *(_partition(each, nodes, room) for each in found.values())]
        blocks: list[Block] = [heading("Free / total"), lambda _: table]
        out = sorted((node for node in nodes if not node.in_service), key=lambda node: (node.state, node.reason))
        blocks += [heading("Out of service")] * bool(out)
        for (state, reason), alike in groupby(out, key=lambda node: (node.state, node.reason)):
            names = hostlist.compress(node.name for node in alike)
            blocks.append(paragraph(f"{names} {state}" + (f': "{reason}"' if reason else ""), "warning"))
        try:
            shares = [f"{share:.2f} in {account}" for account, share in fair_shares().items()]
        except SlurmtuiError as error:
            shares = [str(error)]
        return [*blocks, heading("Fair share, from 0 to 1"), paragraph("; ".join(shares) or "not used here", "text")]

    report(ui, "Partitions", read, _PARTITIONS_EVERY)


def _partition(partition: Partition, nodes: Sequence[Node], room: int) -> Line:
    members = [node for node in nodes if partition.name in node.partitions]
    usable = [node for node in members if node.in_service and partition.state == "up"]
    idle = f"{sum(not node.allocated.cpus for node in usable)}/{len(members)}"
    cpus, gpus = (
        f"{sum(getattr(node.total, name) - getattr(node.allocated, name) for node in usable)}"
        f"/{sum(getattr(node.total, name) for node in members)}"
        for name in ("cpus", "gpus")
    )
    limits = (
        partition.time_limit and minutes(partition.time_limit),
        partition.node_limit and f"{partition.node_limit:,} nodes",
        partition.memory_limit and f"{size(partition.memory_limit)} a node",
    )
    return [
        (f"{partition.name + '*' * partition.default:{room}} ", "text"),
        (f"{partition.state:6}", "muted" if partition.state == "up" else "warning"),
        (f"{idle:>10}{cpus:>14}{'' if gpus == '0/0' else gpus:>10}  ", "text"),
        (", ".join(each for each in limits if each) or "none", "muted"),
    ]


def neighbours(ui: Dashboard) -> None:
    name = ui.nodes.node
    if name is None:
        raise Refused("There is no node to look at")

    def read() -> list[Block]:
        node = ui.survey.with_nodes().snapshot.nodes.get(name)
        jobs = ui.context.cluster.neighbours(name)
        lines = [f"{job.id:14} {job.user:12} {resources(job.tres)}" for job in jobs] or [
            "No job that you may see runs here."
        ]
        blocks = [paragraph(f"{node.state}  {node_load(node)}  {node.reason}", "muted")] if node else []
        return blocks + [paragraph(line, "text") for line in lines]

    report(ui, f"Jobs on {name}", read)
