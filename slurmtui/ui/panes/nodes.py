"""The Nodes pane: where the selected work ran, how those nodes are now, and how this user's jobs fared there."""

from collections.abc import Sequence

from slurmtui.model import hostlist
from slurmtui.model.job import Job
from slurmtui.model.site import Node
from slurmtui.rows.pending import why_waiting
from slurmtui.rows.picture import Picture
from slurmtui.rows.summary import resources
from slurmtui.system.text import plural, size
from slurmtui.ui.lines import Line, cell, wrapped
from slurmtui.ui.panes.pane import ListPane

_MOST_JOBS = 2000


def node_load(node: Node) -> str:
    used, total = node.allocated, node.total
    gpus = f" {used.gpus}/{total.gpus} GPU" if total.gpus else ""
    return f"{used.cpus}/{total.cpus} CPU{gpus} {size(used.memory)}/{size(total.memory)}"


def _fared(failed: int, fine: int) -> str:
    if failed:
        return f"{failed:,}/{failed + fine:,} failed"
    return f"{fine:,} fine" if fine else ""


def _free(node: Node | None) -> str:
    if node is None or not node.in_service or node.state == "allocated":
        return ""
    if node.total.gpus:
        return f"{plural(node.total.gpus - node.allocated.gpus, 'GPU')} free"
    return f"{plural(node.total.cpus - node.allocated.cpus, 'CPU')} free"


class NodesPane(ListPane):
    names: Sequence[str] = ()
    _jobs: Sequence[Job] = ()
    _picture = Picture()
    _roomy = False
    _may_be_the_node = False

    @property
    def node(self) -> str | None:
        return self.names[self.cursor] if self.names else None

    def set_jobs(self, jobs: Sequence[Job], picture: Picture) -> None:
        """The first job is the one whose log is shown, so its nodes come first, after any that look at fault."""
        same = jobs[:1] and self._jobs[:1] and jobs[0].id == self._jobs[0].id
        # Unless the user chose a node, the top stays in view: a suspect goes there once the logs are read.
        before = self.node if self.active or self.cursor else None
        self._jobs, self._picture = jobs, picture
        lists = dict.fromkeys(
            job.node_list or (job.queued.required_nodes if job.pending and job.queued else "")
            for job in jobs[:_MOST_JOBS]
        )
        nodes, lead = picture.snapshot.nodes, set(hostlist.expand(next(iter(lists), "")))
        names = {name for node_list in lists for name in hostlist.expand(node_list)}
        self.names = sorted(
            names,
            key=lambda name: (
                name not in picture.suspects,
                name not in lead,
                name not in nodes or nodes[name].in_service,
                len(name),
                name,
            ),
        )
        self.count = len(self.names)
        self.cursor = self.names.index(before) if same and before and before in names else 0

    def draw(self, now: float) -> None:
        width, height = self.inner
        job = self._jobs[0] if self._jobs else None
        head: list[Line] = []
        if job and job.pending:
            reason = wrapped(why_waiting(job, self._picture.snapshot.nodes, now), "text", width - 1, " ")
            pin: Line = [(" Pinned to:" if self.names else " It is not pinned.", "muted")]
            # The pane beside it gives the reason too, so the nodes come first.
            has_room = len(reason) + 1 + bool(self.names) <= height
            head = [*reason, pin] if has_room else [pin]
        elif job and not self.names:
            head = [[(" It had no nodes.", "muted")]]
        self._may_be_the_node = bool(job and job.ended and self._picture.finding(job).passing)
        self._roomy = 3 * self.count <= height - len(head) + 1
        scope = [(f"· {self.count:,} ", "muted")] if self.count > 1 else []
        if self._picture.snapshot.node_table.error and self._picture.snapshot.nodes:
            scope.append(("· stale ", "warning"))
        held = resources(job.tres._replace(nodes=0)) if job and job.node_list else ""
        foot = [(f" {'has' if job and job.running else 'had'} {held} ", "muted")] if held else []
        self.frame("Nodes", scope, self.listing(head, self.active), foot)

    def item(self, index: int, width: int) -> list[Line]:
        name, picture = self.names[index], self._picture
        node = picture.snapshot.nodes.get(name)
        known = picture.snapshot.node_table.read_at is not None
        absent = "removed" if known else "?"
        state, in_service = (node.state, node.in_service) if node else (absent, not known)
        suspect = picture.suspects.get(name)
        failed, fine = (picture.outcomes.get((name, bad), 0) for bad in (True, False))
        line = [
            (cell(name, min(width // 2, len(max(self.names[:50], key=len)))), "failed" if suspect else "text"),
            (f" {state:9} ", "muted" if in_service else "warning"),
            (
                _fared(failed, fine) if suspect or self._may_be_the_node else _free(node),
                "failed" if suspect else "muted",
            ),
        ]
        lines: list[Line] = [line]
        if suspect:
            lines.append([(f"! suspect: {suspect}", "failed")])
        if node and node.reason:
            lines += wrapped(f'"{node.reason}"', "warning", width, "  ")[:2]
        if node and (self._roomy or (self.active and index == self.cursor)):
            load = f"  {node_load(node)}"
            lines.append([(f"{load} used" if len(f"{load} used") <= width else load, "muted")])
        return lines
