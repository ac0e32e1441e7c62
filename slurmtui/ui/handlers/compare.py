"""Comparing the marked runs, or the siblings of the one under the cursor."""

from collections.abc import Sequence

from slurmtui.model.job import Job
from slurmtui.progress.curve import Curve
from slurmtui.rows.comparison import Comparison, whole_sweep
from slurmtui.rows.siblings import Siblings
from slurmtui.session.comparing import read_comparison, read_curves
from slurmtui.system.errors import Refused, SlurmtuiError
from slurmtui.ui.dashboard import Dashboard
from slurmtui.ui.dialogs.comparison import ComparisonDialog


def compare(ui: Dashboard) -> None:
    selection = ui.selection()
    if not selection.jobs:
        raise Refused("There is no job to compare")
    jobs: Sequence[Job] = selection.jobs
    if len(jobs) == 1 or not (ui.jobs.marked or ui.tasks.marked):
        row = selection.rows[0]
        jobs = whole_sweep(row, ui.picture) if row.is_array else Siblings(ui.picture).of(jobs[0]) or jobs

    def choose(metric: str | None) -> None:
        def read() -> tuple[Comparison, Sequence[Curve]]:
            comparison = read_comparison({ui.session: jobs}, metric)
            return comparison, read_curves([ui.session], comparison)

        ui.background(read, lambda found: dialog.show(*found), fail)

    def fail(error: SlurmtuiError) -> None:
        dialog.message = f"{error}."

    dialog = ui.dialog = ComparisonDialog(f"Compare {jobs[0].name}", choose)
    choose(None)
