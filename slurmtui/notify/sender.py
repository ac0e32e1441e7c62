"""Sending the outbox through Apprise."""

import hashlib
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from importlib.util import find_spec

from slurmtui.notify.outbox import Message, Outbox, SendingRate, merged
from slurmtui.store.claims import Claims
from slurmtui.system.errors import CannotSave, Refused
from slurmtui.system.text import plural

NO_APPRISE = "the setting notify needs Apprise: install slurmtui with its extra, as slurmtui[notify]"
_GIVE_UP_AFTER = 7 * 86400

Deliver = Callable[[str, str, str], str]  # Takes a URL, a title and a body. Returns why it failed, if it did.


def has_apprise() -> bool:
    return find_spec("apprise") is not None


def through_apprise(url: str, title: str, body: str) -> str:
    """Apprise's own words on a failure are dropped, since they may quote the URL."""
    import apprise

    service = apprise.Apprise()
    if not service.add(url):
        return "Apprise cannot read this URL"
    if not service.notify(body, title, body_format=apprise.NotifyFormat.TEXT):
        return "the service could not be reached, or refused the message"
    return ""


def wording(message: Message) -> tuple[str, str]:
    """The title and the body."""
    is_merged = len(message.entries) > 1
    more = [f"And {message.left_out:,} more like these."] if message.left_out else []
    title = message.title + (f" ({plural(message.jobs, 'job')} in all)" if is_merged else "")
    return title, "\n\n".join([*message.entries, *more])


class Sender:
    def __init__(self, outbox: Outbox, urls: Sequence[str], deliver: Deliver = through_apprise) -> None:
        self._outbox, self._deliver = outbox, deliver
        self._urls = {hashlib.sha256(url.encode(errors="replace")).hexdigest()[:8]: url for url in urls}
        self._locks = outbox.folder / "claims"
        self._claims = Claims(self._locks)

    def send_due(self, everything: bool = False) -> None:
        # Look again after each round: a sender that finds its message's group claimed leaves the message to us.
        tried: set[str] = set()
        while groups := [group for group in self._outbox.due(everything) if next(iter(group)) not in tried]:
            for group in groups:
                tried.add(next(iter(group)))
                with suppress(CannotSave, Refused):
                    self._send_once(group)
        for name in self._outbox.paces.names():
            if self._outbox.paces.age(name) > _GIVE_UP_AFTER:
                self._outbox.paces.remove(name)

    def _send_once(self, group: Mapping[str, Message]) -> None:
        """Whoever claims a group's oldest message sends the group."""
        oldest = next(iter(group))
        claims = self._claims.read(oldest)
        if any(self._claims.is_held(oldest, claim) for claim in claims):
            return
        if not self._claims.add(oldest, len(claims), {}):
            return
        try:
            with self._claims.kept_alive(oldest, len(claims)):
                if message := self._seal(oldest, list(group)):
                    self._send(oldest, message)
        finally:
            for number in range(len(claims) + 1):
                self._locks.remove(f"{oldest}.{number}.json")

    def _seal(self, oldest: str, names: Sequence[str]) -> Message | None:
        """Merge the group into its oldest file. All is read again, since another sender may have come first."""
        outbox = self._outbox
        first = outbox.read(oldest)
        if first is None or first.sealed:
            return first
        others = {name: each for name in names[1:] if (each := outbox.read(name)) and not each.sealed}
        message = merged([first, *others.values()])._replace(sealed=True)
        outbox.paces.write(f"{message.kind}.json", SendingRate(outbox.pace(first).sent + 1, time.time())._asdict())
        for name in others:
            outbox.messages.remove(name)
        outbox.messages.write(oldest, message._asdict())
        return message

    def _send(self, name: str, message: Message) -> None:
        for digest, url in self._urls.items():
            if digest not in message.delivered and not self._deliver(url, *wording(message)):
                message = message._replace(delivered=[*message.delivered, digest])
                self._outbox.messages.write(name, message._asdict())
        if self._urls.keys() <= set(message.delivered) or message.at < time.time() - _GIVE_UP_AFTER:
            self._outbox.messages.remove(name)
