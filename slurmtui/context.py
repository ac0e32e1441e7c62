"""What every command and screen works with: a cluster, the settings, and the saved state."""

import threading
import time
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING

from slurmtui.cluster import Cluster
from slurmtui.errors import BadInput, SlurmUnavailable
from slurmtui.ids import JobRef, parse_refs
from slurmtui.settings.load import Settings
from slurmtui.store.location import cluster_name, open_store
from slurmtui.store.store import Store

if TYPE_CHECKING:
    from slurmtui.causes.diagnose import Diagnoser
    from slurmtui.logs.find import Finder

_ASK_AGAIN_AFTER = 8


class Context:
    """Its parts are made on first use, which may block on Slurm or on the file system."""

    def __init__(
        self, cluster: Cluster, settings: Settings, store: Store | None = None, tick: Callable[[], None] | None = None
    ) -> None:
        self.cluster = cluster
        self.settings = settings
        self.tick = tick  # Only the demo has one: it moves the simulation on.
        self._store = store
        self._lock = threading.Lock()
        self._unanswered = "", 0.0  # Why the cluster's name is not known, and until when that stands.

    @property
    def demo(self) -> bool:
        return self.tick is not None

    @cached_property
    def cluster_name(self) -> str:
        return self.cluster.site().name if self.demo else cluster_name(self.cluster)

    @property
    def store(self) -> Store:
        with self._lock:
            if self._store is None:
                # Every failed job's log needs the store, and each would otherwise ask a controller that is down.
                reason, until = self._unanswered
                if time.monotonic() < until:
                    raise SlurmUnavailable(reason)
                try:
                    self._store = open_store(self.cluster_name)
                except SlurmUnavailable as error:
                    self._unanswered = str(error), time.monotonic() + _ASK_AGAIN_AFTER
                    raise
            return self._store

    def job_refs(self, text: str) -> list[JobRef]:
        """Read job ids, refusing those of another cluster."""
        refs = parse_refs(text)
        if foreign := next((ref for ref in refs if ref.cluster and ref.cluster != self.cluster_name), None):
            raise BadInput(f"{foreign.text} is on cluster {foreign.cluster}, and this is {self.cluster_name}")
        return refs

    def prepare_for_logs(self) -> None:
        """Load the code that reads logs, which takes as long as a Slurm call."""
        _ = self.finder, self.diagnoser

    @cached_property
    def finder(self) -> "Finder":
        from slurmtui.logs.find import Finder

        return Finder(self.store, self.cluster.user, self.settings.log_globs)

    @cached_property
    def diagnoser(self) -> "Diagnoser":
        from slurmtui.causes.diagnose import Diagnoser

        return Diagnoser(self.settings.rules)
