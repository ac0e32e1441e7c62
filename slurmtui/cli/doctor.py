"""`slurmtui doctor`."""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from typing import TYPE_CHECKING

from slurmtui import __version__
from slurmtui.cli.arguments import Parser, open_session
from slurmtui.system.errors import BadInput, NoAccounting, Refused, SlurmtuiError, SlurmUnavailable
from slurmtui.system.text import clean

if TYPE_CHECKING:
    from slurmtui.model.cluster import Cluster
    from slurmtui.model.site import Site
    from slurmtui.session.session import Session

Fact = tuple[str, str]  # A label, or none to say what the line before means.

_PRIVATE = {
    "jobs": "Other users' jobs are hidden: --user and the other jobs on a node show nothing.",
    "nodes": "Nodes are hidden: a rerun cannot be warned of a node that is out of service.",
    "partitions": "Partitions are hidden, and their nodes with them: limits and node states are not known.",
    "usage": "Other users' usage is hidden.",
}


def parser() -> Parser:
    options = Parser(
        "doctor", demo=True, epilog="It names no job, and writes your home as ~, so it can go in a report."
    )
    options.add_argument("--notify", action="store_true", help="send a test message to each URL of the setting notify")
    return options


def main(words: list[str], stack: ExitStack) -> int:
    args = parser().parse_args(words)
    from slurmtui.system.privacy import redact

    if args.notify:
        return _test_messages()
    examination = _Examination(stack, args.demo)
    for label, text in examination.lines():
        print(f"{label:14}{clean(redact(_without_home(text)))}", flush=True)
    return examination.status


def _test_messages() -> int:
    """A URL is a secret, so it is named by its place and its scheme."""
    from slurmtui.notify.outbox import send_leftovers
    from slurmtui.notify.sender import NO_APPRISE, has_apprise, through_apprise
    from slurmtui.settings.load import load_settings

    urls = load_settings().notify
    if not urls:
        raise BadInput("the setting notify has no URL to send to")
    if not has_apprise():
        raise Refused(NO_APPRISE)
    status = 0
    for number, url in enumerate(urls, start=1):
        scheme = re.match(r"[a-zA-Z0-9]{1,20}://", url)
        failure = through_apprise(url, "slurmtui: a test", "Messages about your jobs will arrive like this one.")
        said = f"PROBLEM: {failure}" if failure else "sent"
        print(f"{f'notify {number}':14}{f'{scheme[0]} ' if scheme else ''}{said}", flush=True)
        status = status or int(bool(failure))
    send_leftovers(urls)
    return status


def _without_home(text: str) -> str:
    home = os.path.expanduser("~").rstrip("/")
    return text.replace(f"{home}/", "~/") if home else text


def _recording() -> str:
    from shutil import which

    from slurmtui.recording.shell_setup import recording_sbatch

    if which("sbatch") == recording_sbatch():
        return "on: sbatch records each submission"
    if os.path.exists(recording_sbatch()):
        return f"set up, but not in effect: {which('sbatch') or 'no sbatch'} is first on this shell's PATH"
    return "off: slurmtui setup makes sbatch record what an exact rerun needs"


class _Examination:
    """Goes on past whatever is broken, since that is when it is run."""

    def __init__(self, stack: ExitStack, demo: bool) -> None:
        self._stack = stack
        self._demo = demo
        self.status = 0

    def lines(self) -> Iterator[Fact]:
        from importlib.metadata import version

        from slurmtui.store.location import state_root

        python = ".".join(map(str, sys.version_info[:3]))
        system = f"{os.uname().sysname} {os.uname().machine}"
        yield "slurmtui", f"{__version__}, Python {python}, Textual {version('textual')}, {system}"
        yield "terminal", ", ".join(f"{name}={os.environ.get(name, '')}" for name in ("TERM", "COLORTERM", "LANG"))
        yield from self._settings()
        yield "recording", _recording()
        try:
            session = self._session()
            site = session.cluster.site()
        except SlurmUnavailable as error:
            yield "state", state_root().path
            yield self._problem("Slurm", error)
            return
        yield from self._state(session)
        yield "Slurm", f"{site.version}, cluster {site.name}"
        yield from self._accounting(session.cluster, site)
        yield from _offers(site)

    def _session(self) -> "Session":
        from slurmtui.session.session import Session
        from slurmtui.settings.values import Settings
        from slurmtui.slurm.cluster import SlurmCluster

        if self._demo:
            return open_session(self._stack, demo=True)
        cluster = SlurmCluster()
        self._stack.callback(cluster.close)
        return Session(cluster, Settings())

    def _settings(self) -> Iterator[Fact]:
        from slurmtui.settings.load import load_settings
        from slurmtui.settings.places import settings_files

        *site_files, own = settings_files()
        for path in (*filter(os.path.exists, site_files), own):
            yield "settings", path if os.path.exists(path) else f"{path} (not there, and not needed)"
        try:
            load_settings()
        except SlurmtuiError as error:
            yield self._problem("", error)

    def _state(self, session: "Session") -> Iterator[Fact]:
        path = nearest = session.store.folder.path
        yield "state", path
        while not os.path.lexists(nearest):
            nearest = os.path.dirname(os.path.abspath(nearest))
        if not (os.path.isdir(nearest) and os.access(nearest, os.W_OK | os.X_OK)):
            yield self._problem("", SlurmtuiError(f"{nearest} cannot be written, so nothing is remembered or rerun"))

    def _accounting(self, cluster: "Cluster", site: "Site") -> Iterator[Fact]:
        try:
            if not site.accounting:
                raise NoAccounting
            cluster.history(cluster.now() - 60)
        except NoAccounting:
            yield "accounting", "no"
            yield "", "There is no history: a job is known only while the controller has it."
        except SlurmUnavailable as error:
            yield "accounting", "yes, but it does not answer"
            yield self._problem("", error)
        else:
            yield "accounting", "yes"
            yield "", "An ended job is found by its id, however old."

    def _problem(self, label: str, error: SlurmtuiError) -> Fact:
        self.status = max(self.status, error.status)
        return label, f"PROBLEM: {error}"


def _offers(site: "Site") -> Iterator[Fact]:
    if site.accounting and site.version >= "24.05":
        yield "log paths", "stored"
        yield "", "An old job's logs are found from its record."
    else:
        yield "log paths", "not stored"
        yield "", "For a job that slurmtui never saw queued, they come from its submit line and script."
    if site.accounting and site.stores_scripts:
        yield "scripts", "stored"
        yield "", "Any job can be rerun with its script as it ran."
    else:
        yield "scripts", "not stored"
        yield "", "A later rerun takes slurmtui's copy if it has one, or else the file as it is now."
    if site.accounting and site.stores_environments:
        yield "environments", "stored"
        yield "", "Any job can be rerun with the environment it had."
    else:
        yield "environments", "not stored"
        yield "", "A later rerun is exact only for a job that was recorded."
    yield "MinJobAge", "not known" if site.min_job_age is None else f"{site.min_job_age} s"
    how_long = "For ever" if site.min_job_age == 0 else "For that long"
    yield "", f"{how_long} after a job ends, a rerun is a requeue and so exact, unless the job forbids one."
    yield "PrivateData", ", ".join(site.private_data) or "none"
    yield from (("", _PRIVATE[name]) for name in site.private_data if name in _PRIVATE)
