"""What a session needs besides Slurm's lists. The first screen does without it, and so is drawn before it loads."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from slurmtui.model.job import Job
from slurmtui.session.cause_reader import CauseReader
from slurmtui.session.evidence import Evidence
from slurmtui.session.housekeeping import Housekeeping
from slurmtui.session.poller import Poller
from slurmtui.session.publisher import Publisher
from slurmtui.session.run_reader import RunReader, newest_completed
from slurmtui.session.saved_flags import save_ends_read
from slurmtui.store.store import Store
from slurmtui.system.errors import CannotSave, SlurmUnavailable

if TYPE_CHECKING:
    from slurmtui.session.run_logs import RunLogs


class Readers:
    def __init__(
        self,
        poller: Poller,
        publisher: Publisher,
        strict: bool,
        diagnose: Callable[[Job], None],
        run_logs: Callable[[], "RunLogs"],
        chores: Sequence[Callable[[], None]],
        on_news: Callable[[], None],
    ) -> None:
        cluster = poller.cluster
        self._cluster, self._publisher = cluster, publisher
        self.evidence = Evidence(cluster, poller, publisher, strict)
        self.causes = CauseReader(publisher.findings, diagnose, cluster.now, on_news)
        self.runs = RunReader(publisher, run_logs, cluster.now, on_news)
        self.housekeeping = Housekeeping(cluster, poller, publisher, self.evidence, chores)

    @property
    def are_working(self) -> bool:
        return self.causes.is_working or self.runs.is_working

    def catch_up(self, store: Store, read: Callable[[Sequence[Job]], bool]) -> bool:
        """Give `read` the newest completed jobs, also from before the history. If it reads them all, note how far."""
        with suppress(SlurmUnavailable):  # The snapshot then says so.
            self.evidence.read_weekend()
        picture = self._publisher.publish()
        answered = read(newest_completed(picture, self._cluster.now()))
        if answered and self.evidence.catches_up and self._cluster.own and not picture.snapshot.accounting.error:
            self._publisher.publish()
            self.housekeeping.save_causes(store)  # First, or a death that was found could be passed over for good.
            with suppress(CannotSave):
                save_ends_read(store, picture)
        return answered
