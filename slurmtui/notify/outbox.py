"""Messages that wait to be sent, one file each. Any slurmtui that shares the folder may send them."""

import json
import subprocess
import time
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from slurmtui.store.files import unique_name
from slurmtui.store.location import state_root
from slurmtui.store.records import load
from slurmtui.store.shapes import fits
from slurmtui.system.errors import NotAnswering
from slurmtui.system.files import Files
from slurmtui.system.local_files import LOCAL
from slurmtui.system.process import own_command

MOST_ENTRIES = 10
LONGEST_SENDING = 300  # A hook that never finishes its answer must not leave a process on the login node.
# After so many like messages, the seconds until the next. What comes in between is gathered into it.
_PAUSES = (0, 0, 0, 600, 3600, 4 * 3600)
_CALM_AFTER = 3600


class Message(NamedTuple):
    kind: str  # A checksum. Messages of one kind are merged.
    title: str
    entries: Sequence[str]
    jobs: int  # How many it is about.
    left_out: int  # The entries that did not fit.
    at: float
    sealed: bool = False  # Its sending has begun, so nothing more is merged into it.
    delivered: Sequence[str] = ()  # A digest of each URL that has it.


class SendingRate(NamedTuple):
    """Of one kind of message."""

    sent: int = 0
    at: float = 0

    def seen_from(self, message: Message) -> "SendingRate":
        return SendingRate() if message.at > self.at + _CALM_AFTER else self

    @property
    def pause(self) -> int:
        return _PAUSES[min(self.sent, len(_PAUSES) - 1)]


def merged(messages: Sequence[Message]) -> Message:
    entries = [entry for message in messages for entry in message.entries]
    return messages[0]._replace(
        entries=entries[:MOST_ENTRIES],
        jobs=sum(message.jobs for message in messages),
        left_out=sum(message.left_out for message in messages) + len(entries[MOST_ENTRIES:]),
    )


class Outbox:
    """Each machine has one, whichever cluster the news came from."""

    def __init__(self, files: Files = LOCAL) -> None:
        self.folder = state_root(files) / ".outbox"
        self.messages, self.paces = self.folder / "messages", self.folder / "paces"

    def post(self, message: Message) -> None:
        self.messages.write(f"{unique_name()}.json", message._asdict())

    def read(self, name: str) -> Message | None:
        stored = self.messages.read(name)
        if stored is not None and not (fits(stored, Message) and stored["kind"].isalnum()):
            self.messages.set_aside(name)
            return None
        return None if stored is None else load(Message, stored)

    def take_over(self, other: "Outbox") -> None:
        """Take what another machine has failed to send. Of several takers, the one whose rename succeeds has it."""
        for name in other.messages.names():
            message = other.read(name)
            if message and message.sealed and other.messages.age(name) > LONGEST_SENDING:
                taken = f".taken-{unique_name()}"
                with suppress(OSError):
                    other.folder.files.rename(other.messages.file(name), other.messages.file(taken))
                    self.post(message)
                    other.messages.remove(taken)

    def pace(self, message: Message) -> SendingRate:
        stored = self.paces.read(f"{message.kind}.json")
        return load(SendingRate, stored).seen_from(message) if fits(stored, SendingRate) else SendingRate()

    def due(self, everything: bool = False) -> list[dict[str, Message]]:
        """The groups of messages that may go now, each as one, by name and oldest first."""
        groups: dict[str, dict[str, Message]] = defaultdict(dict)
        for name in self.messages.names():
            if message := self.read(name):
                groups[name if message.sealed else message.kind][name] = message
        return [group for group in groups.values() if everything or not self._wait_of(next(iter(group.values())))]

    def held_for(self) -> float:
        """The seconds until the first message that is being held back may go, or 0 if there is none."""
        waits = (self._wait_of(next(iter(group.values()))) for group in self.due(everything=True))
        return min(filter(None, waits), default=0)

    def _wait_of(self, message: Message) -> float:
        pace = self.pace(message)
        return max(0, pace.at + pace.pause - time.time()) if pace.pause and not message.sealed else 0


def start_sender(
    urls: Sequence[str], everything: bool = False, unsaved: Sequence[Message] = ()
) -> "subprocess.Popen[bytes]":
    """Send from a process of its own, which a slow hook may hold up, and which alone pays for loading Apprise."""
    command = [*own_command()[:-1], "slurmtui.notify"]
    nothing = subprocess.DEVNULL
    sender = subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=nothing, stderr=nothing, cwd="/", start_new_session=True
    )
    assert sender.stdin
    # Not as arguments, which anyone can read.
    order = {"urls": list(urls), "everything": everything, "unsaved": [each._asdict() for each in unsaved]}
    with suppress(BrokenPipeError), sender.stdin:
        sender.stdin.write(json.dumps(order).encode())
    return sender


def send_leftovers(urls: Sequence[str]) -> "subprocess.Popen[bytes] | None":
    """Start on what an earlier slurmtui could not send, or had to hold back."""
    with suppress(OSError, NotAnswering):
        if urls and Outbox().due():
            return start_sender(urls)
    return None
