"""One cluster's part of the dashboard."""

from collections.abc import Mapping, Sequence

from slurmtui.model.ids import JobRef
from slurmtui.model.job import Attempt
from slurmtui.rows.arrange import View, arrange, in_view_order
from slurmtui.rows.picture import Picture, Totals, totals
from slurmtui.rows.row import Row, in_list_order
from slurmtui.rows.siblings import Siblings
from slurmtui.session.background import Background
from slurmtui.session.session import Session


class ClusterView:
    """`name` is empty while it is the only cluster. `refs` are the jobs that were named, if any were."""

    def __init__(
        self, session: Session, polling: Background, name: str = "", refs: Sequence[JobRef] | None = None
    ) -> None:
        self.session, self.polling, self.name, self.refs = session, polling, name, refs
        self.picture, self.totals = Picture(), Totals()
        self.rows: Sequence[Row] = ()
        self.memory_warnings: dict[Attempt, str] = {}
        self.siblings = Siblings(self.picture)
        self._labels: dict[str, str] = {}  # By row.

    def take_picture(self, view: View) -> bool:
        """Return whether its rows have changed."""
        before, self.picture = self.picture, self.session.picture
        has_new_rows = self.picture.rows is not before.rows
        has_new_runs = self.picture.runs is not before.runs
        if has_new_rows:
            self.totals = totals(self.picture)
        if has_new_rows or has_new_runs:
            self.siblings, self._labels = Siblings(self.picture, self.siblings), {}
        if has_new_rows or (has_new_runs and (view.filter or view.sort == "progress")):
            self.arrange(view)
            return True
        return False

    def arrange(self, view: View) -> None:
        """Raises BadInput for a bad filter, and then nothing changes."""
        name = self.name or (self.session.cluster_name if self.session.knows_its_name else "")
        picture = self.picture._replace(cluster=name)
        rows = arrange(picture, self.own(view), self.session.cluster.now())
        self.rows = [row._replace(cluster=self.name) for row in rows] if self.name else rows
        self._labels = {}

    def own(self, view: View) -> View:
        return view._replace(refs=self.refs)

    def label(self, row: Row) -> str:
        """The parameters that tell a row from its siblings. For several jobs, those that they share."""
        if row.key not in self._labels:
            self._labels[row.key] = self.siblings.label(row.jobs)
        return self._labels[row.key]


def merged_rows(clusters: Mapping[str, ClusterView], view: View, now: float) -> Sequence[Row]:
    """Flags come first, whichever cluster they are on."""
    if len(clusters) == 1:
        return next(iter(clusters.values())).rows
    rows = in_list_order(row for cluster in clusters.values() for row in cluster.rows)
    return in_view_order(rows, view, {name: cluster.picture for name, cluster in clusters.items()}, now)
