"""What a session needs besides Slurm's lists. The first screen does without it, and so is drawn before it loads."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from slurmtui.model.job import Job
from slurmtui.session.cause_reader import CauseReader
from slurmtui.session.evidence import Evidence
from slurmtui.session.housekeeping import Housekeeping
from slurmtui.session.poller import Poller
from slurmtui.session.publisher import Publisher
from slurmtui.session.run_reader import RunReader

if TYPE_CHECKING:
    from slurmtui.session.run_logs import RunLogs


class Readers:
    def __init__(
        self,
        poller: Poller,
        publisher: Publisher,
        catches_up: bool,
        diagnose: Callable[[Job], None],
        run_logs: Callable[[], "RunLogs"],
        chores: Sequence[Callable[[], None]],
        on_news: Callable[[], None],
    ) -> None:
        cluster = poller.cluster
        self.evidence = Evidence(cluster, poller, publisher, catches_up)
        self.causes = CauseReader(publisher.findings, diagnose, cluster.now, on_news)
        self.runs = RunReader(publisher, run_logs, cluster.now, on_news)
        self.housekeeping = Housekeeping(cluster, poller, publisher, self.evidence, chores)

    @property
    def are_working(self) -> bool:
        return self.causes.is_working or self.runs.is_working
