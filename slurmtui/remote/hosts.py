"""Opening the hosts that a command was given."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any, cast

from slurmtui.model.cluster import Cluster
from slurmtui.remote.files import RemoteFiles
from slurmtui.remote.link import Link
from slurmtui.remote.ssh import check_host, helper_program
from slurmtui.system import privacy
from slurmtui.system.errors import LinkDown
from slurmtui.system.files import Files
from slurmtui.system.notices import say
from slurmtui.system.workers import Future, workers


def open_hosts(stack: ExitStack, hosts: Sequence[str], meanwhile: Callable[[], object]) -> list[RemoteFiles]:
    """One after another, since ssh may prompt for each. A host that is down stays in the list, unless all are."""
    links = [Link(check_host(host), others_wait=len(hosts) > 1) for host in hosts]
    workers.widen()
    helper_program()  # Before the other work competes with it.
    other_work, errors = Future(meanwhile), []
    for link in links:
        stack.callback(link.close)
        link.on_change.append(partial(_hide_its_secrets, link))
        try:
            link.log_in()
        except LinkDown as error:
            errors.append(error)
    other_work.result()
    if len(errors) == len(links):
        for earlier in errors[:-1]:
            say(str(earlier))
        raise errors[-1]
    return [RemoteFiles(link) for link in links]


def _hide_its_secrets(link: Link) -> None:
    privacy.far_environments[link.host] = link.last.greeting["environment"]


def poll_on_change(files: Files, poll: Callable[[], None]) -> None:
    cast(RemoteFiles, files).link.on_change.append(poll)


def as_soon_as_reached(files: Files, make: Callable[[], Cluster], wants_others: Callable[[], bool]) -> Cluster:
    """`wants_others` says, once the host has answered, whether other clusters than its own were asked for."""
    link = cast(RemoteFiles, files).link
    return make() if link.was_reached else cast(Cluster, _Unreached(link, make, wants_others))


class _Unreached:
    """Stands in for the cluster of a host that was down at the start, when it could not say who the user is."""

    def __init__(self, link: Link, make: Callable[[], Cluster], wants_others: Callable[[], bool]) -> None:
        self._link, self._make, self._wants_others = link, make, wants_others
        self._cluster: Cluster | None = None

    def __getattr__(self, name: str) -> Any:
        if self._link.was_reached and not self._wants_others():
            self._cluster = self._cluster or self._make()
            return getattr(self._cluster, name)
        for_now = {"user": "", "uid": -1, "own": True, "now": self._link.now, "calls": list, "close": lambda: None}
        return for_now.get(name, lambda *words, **options: self._call(name, *words, **options))

    def _call(self, name: str, *words: Any, **options: Any) -> Any:
        _ = self._link.live  # It raises LinkDown.
        if self._wants_others():  # Its own cluster has other jobs under the same ids.
            self._link.needs_login = True  # So that `wait` gives up.
            raise LinkDown(f"{self._link.host} is back: start slurmtui again to open its clusters")
        return getattr(self, name)(*words, **options)
