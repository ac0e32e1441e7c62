"""From news to the outbox: once only, without secrets, and like news as one message."""

import os
import subprocess
import time
import zlib
from collections import ChainMap, defaultdict
from collections.abc import Sequence
from contextlib import suppress

from slurmtui.notify.news import News, entry, shortened, title
from slurmtui.notify.outbox import MOST_ENTRIES, Message, Outbox, start_sender
from slurmtui.rows.picture import Picture
from slurmtui.rows.siblings import Siblings
from slurmtui.store.once import Once
from slurmtui.store.store import Store
from slurmtui.system.errors import CannotSave, NotAnswering, SlurmUnavailable
from slurmtui.system.privacy import Hider, far_environments


class Teller:
    """Not for two threads at once."""

    def __init__(self, store: Store, urls: Sequence[str]) -> None:
        self._urls, self._files = urls, store.files
        self._cluster = os.path.basename(store.folder.path)
        self._once = Once(store.folder / "told")
        self.has_posted = False
        self._unsaved: list[Message] = []
        self._senders: list[subprocess.Popen[bytes]] = []

    def post(self, all_news: Sequence[News], picture: Picture) -> list[News]:
        """Put in the outbox what nobody has told yet, and return that."""
        if not (self._urls and all_news):
            return []
        new = self._once.first(news.event_of(job) for news in all_news for job in news.jobs)
        self._once.first(
            end for news in all_news for job in news.jobs if news.event_of(job) in new for end in news.ends_of(job)
        )
        alike: dict[str, list[News]] = defaultdict(list)
        for news in all_news:
            if jobs := [job for job in news.jobs if news.event_of(job) in new]:
                alike[f"{self._cluster} {news.event} {news.kind}"].append(news._replace(jobs=jobs))
        for kind, own in alike.items():
            self.has_posted = True
            message = self._message(kind, own, picture)
            try:
                Outbox().post(message)
            except CannotSave:  # A full home is just when a job fails.
                self._unsaved.append(message)
        return [news for own in alike.values() for news in own]

    def send(self, everything: bool = False, wait: float = 0) -> None:
        """Start sending. With `everything`, like messages are not held back."""
        self._senders = [sender for sender in self._senders if sender.poll() is None]
        if self._urls and self._files.machine.host:  # Its compute nodes may have no internet.
            with suppress(CannotSave, NotAnswering, SlurmUnavailable):
                Outbox().take_over(Outbox(self._files))
        if not (self._urls and (self._unsaved or Outbox().due(everything))):
            return
        with suppress(OSError, subprocess.TimeoutExpired):  # What was saved is sent by a later slurmtui.
            self._senders.append(start_sender(self._urls, everything, self._unsaved))
            self._unsaved = []
            if wait:
                self._senders[-1].wait(wait)

    def _message(self, kind: str, alike: Sequence[News], picture: Picture) -> Message:
        hider, siblings = Hider(dict(ChainMap(*map(dict, far_environments.values()), os.environ))), Siblings(picture)

        def safe(line: str) -> str:
            for url in self._urls:
                line = line.replace(url, "{secret:notify}")
            return shortened(hider.text(line))  # Cut last, or half a secret would not be known for one.

        entries = [entry(news, siblings.parameters(news.jobs[0])) for news in alike[:MOST_ENTRIES]]
        return Message(
            kind=f"{zlib.crc32(os.fsencode(kind)):08x}",
            title=safe(title(alike[0], self._cluster)),
            entries=["\n".join(map(safe, lines)) for lines in entries],
            jobs=sum(job.weight for news in alike for job in news.jobs),
            left_out=len(alike[MOST_ENTRIES:]),
            at=time.time(),
        )
