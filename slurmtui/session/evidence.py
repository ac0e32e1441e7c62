"""Getting what a picture's verdicts still wait for: other jobs from accounting, and works from files."""

import time
from collections import Counter
from collections.abc import Collection, Iterable
from math import inf

from slurmtui.model.cluster import Cluster
from slurmtui.model.job import Job
from slurmtui.rows.saved_actions import FLAG_LASTS, OLDEST_NEWS
from slurmtui.session.poller import Poller
from slurmtui.session.publisher import Publisher
from slurmtui.session.run_reader import COMPLETED_SINCE, MOST_COMPLETED, newest_completed
from slurmtui.store.records import base_of
from slurmtui.store.store import Store

_LINES_APART = 30
_NEARLY_OUT = 600  # A flag is looked up by id a little before it passes out of the history.


class Evidence:
    def __init__(self, cluster: Cluster, poller: Poller, publisher: Publisher, strict: bool) -> None:
        # Whether failures from before the history are sought.
        self.catches_up = poller.snapshot.history_wanted > 0 and not strict
        self._cluster, self._poller, self._publisher = cluster, poller, publisher
        self._lines_asked = Counter[int]()
        self._ask_lines_at = 0.0

    def ask_accounting(self) -> bool:
        """Tell the poller what the picture lacks. Return whether any of that is new to it."""
        picture, now = self._publisher.picture, self._cluster.now()
        saved = picture.saved
        ids = {*self._publisher.named, *picture.wanted}
        failures_since = inf
        if picture.snapshot.history_wanted:
            ids.update(int(key) for key in saved.bookmarks if key.isdecimal() and key not in picture.by_key)
        if self.catches_up and not self._cluster.own:
            failures_since = now - FLAG_LASTS  # Nothing is saved of a colleague's jobs.
        elif self.catches_up and self._publisher.has_saved_actions:
            ids.update(base_of(key) for key, end in saved.flagged.items() if end < picture.since + _NEARLY_OUT)
            failures_since = max(now - OLDEST_NEWS, saved.checked_until)
        new_ids = self._poller.want(ids)
        return self._poller.want_older(failures_since, picture.wanted_names) or new_ids

    def read_weekend(self) -> None:
        """Ask for the jobs that completed before the history and since the last visit, if the budget has room."""
        picture, now = self._publisher.picture, self._cluster.now()
        since = max(now - COMPLETED_SINCE, picture.saved.ends_read_until)
        is_wanted = self.catches_up and self._cluster.own and since < picture.since
        if is_wanted and len(newest_completed(picture, now)) < MOST_COMPLETED:
            self._poller.read_around(since, picture.since)

    def ask_submit_lines(self, jobs: Iterable[Job]) -> bool:
        """The history brings most, but not those of jobs that are held or wait for others. Return whether it asks."""
        now, picture = time.monotonic(), self._publisher.picture
        if now < self._ask_lines_at:
            return False
        missed = [job for job in jobs if not job.submit_line and job.submit < picture.snapshot.history_until]
        lacking = {job.base for job in missed if picture.run(job).lacks_arguments}
        self._lines_asked = Counter({base: count for base, count in self._lines_asked.items() if base in lacking})
        # A job takes some seconds to reach accounting, so it gets a second chance.
        wanted = {base for base in lacking if self._lines_asked[base] < 2}
        if wanted:
            self._lines_asked.update(wanted)
            self._ask_lines_at = now + _LINES_APART
            # Those that are about to be read go in the same call, or their rows would wait for the next.
            wanted |= {job.base for job in missed if job.attempt not in picture.runs}
        return self._poller.want(wanted, again=True)

    def read_works(self, store: Store) -> bool:
        """Return whether there was anything to read."""
        garbled, rows = self._poller.take_garbled(), self._publisher.picture.wanted_works
        if not (garbled or rows):
            return False
        from slurmtui.session.works import lost_characters, read_works

        if corrections := lost_characters(store, garbled):
            self._poller.correct(corrections)
            for job in corrections:
                self._publisher.findings.pop(job.attempt, None)
            return True
        if rows:
            self._publisher.works = {**self._publisher.works, **read_works(self._cluster, store, rows)}
        return bool(rows)

    def without_nodes(self, numbers: Collection[int]) -> list[Job]:
        """Those of the given jobs that ran, and whose record has no nodes."""
        rows = (self._publisher.picture.by_key.get(str(number)) for number in numbers)
        jobs = (row.jobs[0] for row in rows if row and not row.counts)
        return [job for job in jobs if job.ended and not job.node_list and (job.elapsed or job.state != "CANCELLED")]
