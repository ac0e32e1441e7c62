"""Which clusters a command works on, and which of them each job id belongs to."""

from __future__ import annotations

import re
from argparse import Namespace
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from slurmtui.cli.arguments import id_text, look_after, open_session, send_old_messages
from slurmtui.model.ids import JobRef, parse_refs
from slurmtui.settings.load import load_settings
from slurmtui.slurm.runner import Runner, locate
from slurmtui.system.errors import BadInput, LinkDown, SlurmtuiError, SlurmUnavailable
from slurmtui.system.files import Files, is_folder
from slurmtui.system.local_files import LOCAL
from slurmtui.system.notices import say
from slurmtui.system.text import listed
from slurmtui.system.workers import Future

if TYPE_CHECKING:
    from slurmtui.session.session import Session

Result = TypeVar("Result")
_NAME = re.compile(r"\w[\w.-]{0,99}", re.ASCII)
_MOST_CLUSTERS = 32


class ClusterShare(NamedTuple):
    """A cluster, and those of a command's ids and folders that are its own. The ids are bare."""

    session: Session
    words: list[str]


def open_shares(
    stack: ExitStack,
    args: Namespace,
    words: Sequence[str] = (),
    history: float | None = 0,
    to_load: str = "slurmtui.session.session",
) -> list[ClusterShare]:
    """With no words, every cluster that was asked for. Otherwise only those that the words name jobs of.

    The module `to_load` is imported while ssh logs in.
    """
    if args.demo:
        if args.clusters or args.host:
            raise BadInput("--demo is one simulated cluster, so it takes no -M or --host")
        return [ClusterShare(open_session(stack, True, args.user, history), list(words))]
    clusters = _Clusters(stack, args, history, to_load)
    shares = _share_out(clusters, words) if words else [ClusterShare(session, []) for session in clusters.asked_for]
    for session in clusters.opened:
        if clusters.needs_naming(session):
            session.id_suffix = f"@{session.label}"
    return shares


def on_each(shares: Sequence[ClusterShare], work: Callable[[Session, list[str]], Result]) -> tuple[list[Result], int]:
    """Work on all side by side. A cluster that fails is named, and gives the status, while the others go on."""
    if len(shares) == 1:
        return [work(*shares[0])], 0
    results, errors = [], []
    for share, future in [(share, Future(partial(work, *share))) for share in shares]:
        try:
            results.append(future.result())
        except SlurmtuiError as error:
            errors.append(type(error)(_about(share.session, error)))
    for each in errors if results else errors[:-1]:
        say(str(each))
    if not results:
        raise errors[-1]
    return results, max((each.status for each in errors), default=0)


def in_turn(shares: Sequence[ClusterShare], work: Callable[[Session, list[str]], int]) -> int:
    """For work that may ask the user, and returns a status. A refusal on one cluster does not stop the next."""
    if len(shares) == 1:
        return work(*shares[0])
    statuses = []
    for share in shares:
        try:
            statuses.append(work(*share))
        except SlurmtuiError as error:
            say(_about(share.session, error))
            statuses.append(error.status)
    return max(statuses)


def _about(session: Session, error: SlurmtuiError) -> str:
    """A link's own errors name its host already."""
    return str(error) if isinstance(error, LinkDown) else f"{_label_of(session)}: {error}"


class _Clusters:
    """The sessions of one command. An id may add a cluster that no option asked for."""

    def __init__(self, stack: ExitStack, args: Namespace, history: float | None, to_load: str) -> None:
        self._stack, self._user, self._history = stack, args.user, history
        self._settings = load_settings()
        self._own: dict[Files, Session] = {}
        self._sites: dict[Files, dict[str, bool]] = {}
        self.opened: list[Session] = []
        hosts = _split(args.host, "--host") if args.host is not None else []
        if not hosts and self._settings.hosts and not LOCAL.machine.find_program("squeue"):
            hosts = list(dict.fromkeys(self._settings.hosts))
        names = None if args.clusters is None else _split(args.clusters, "-M")
        self._names = names
        if len(hosts) > 1 and names and names != ["all"]:
            raise BadInput("-M names clusters of one site, so with several hosts it can only be -M all")
        self._places: list[Files] = self._connect(hosts, to_load) if hosts else [LOCAL]
        self.asked_for = [session for files in self._places for session in self._open_at(files)]
        self._label()
        send_old_messages(self._settings)

    def needs_naming(self, session: Session) -> bool:
        """Whether its bare ids would mean other jobs, to a reader or to the next command in a pipe."""
        if len(self.opened) > 1:
            return True
        variable = session.files.machine.environment().get("SLURM_CLUSTERS", "").strip().lower()
        return variable != _name_of(session).lower() if variable else session.is_sibling

    def named(self, ref: JobRef) -> Session:
        """The cluster that an id's suffix names: by its label, its host or its own name."""
        for name_of in (_label_of, _host_of, _short_host, _name_of):
            found = [session for session in self.opened if name_of(session) == ref.cluster]
            if found and name_of is _name_of:
                found += [session for session in self.opened if not _name_of(session)]  # It may have that name too.
            if len(found) == 1:
                return found[0]
            if found:
                raise BadInput(f"{ref.text} may be {_choices(ref, found)}: say which")
        if len(self._places) > 1:
            raise BadInput(f"{ref.text} is on none of {listed([session.label for session in self.opened])}")
        try:
            return self._open_named(self._places[0], ref.cluster)
        except BadInput as error:
            raise BadInput(f"{ref.text} is on cluster {ref.cluster}, and {error}") from error

    def _connect(self, hosts: Sequence[str], to_load: str) -> list[Files]:
        from slurmtui.remote.hosts import open_hosts

        def load() -> None:
            import_module("slurmtui.slurm.cluster")
            import_module(to_load)

        return list(open_hosts(self._stack, hosts, load))

    def _open_at(self, files: Files) -> list[Session]:
        try:
            return self._open_asked_for(files)
        except SlurmUnavailable:
            if len(self._places) == 1:
                raise
            return [self._add(self._own_session(files))]  # Its calls say what is wrong, while the other hosts work.

    def _open_asked_for(self, files: Files) -> list[Session]:
        names, variable = self._names, files.machine.environment().get("SLURM_CLUSTERS")
        locate("squeue", files.machine)
        if names is None and variable:
            names = _split(variable, "SLURM_CLUSTERS")
        if names is None:
            return [self._add(self._own_session(files))]
        if "all" in map(str.lower, names):
            from slurmtui.slurm.site_clusters import in_use

            names = in_use(Runner(files.machine), self._site_clusters(files)) or [self._own_session(files).cluster_name]
        return list(dict.fromkeys(self._open_named(files, name) for name in names))

    def _open_named(self, files: Files, name: str) -> Session:
        name = name.lower()  # Slurm's own names are.
        own = self._own_session(files)
        if _name_of(own).lower() == name:
            return self._add(own)  # It needs no accounting to be found.
        for session in self.opened:
            if session.files is files and _name_of(session) == name:
                return session
        if not _NAME.fullmatch(name):
            raise BadInput(f"{name[:60]!r} is not the name of a cluster")
        with suppress(SlurmUnavailable):  # Its own calls then say what is wrong.
            if name not in (known := list(self._site_clusters(files))):
                others = f"this site has {listed(known)}" if known else f"this is {_name_of(own) or 'the only one'}"
                raise BadInput(f"there is no cluster {name} here: {others}")
        session = self._session(files, name)
        session.cluster_name, session.is_sibling = name, True
        return self._add(session)

    def _site_clusters(self, files: Files) -> dict[str, bool]:
        if files not in self._sites:
            from slurmtui.slurm.site_clusters import read_clusters

            self._sites[files] = read_clusters(Runner(files.machine))
        return self._sites[files]

    def _own_session(self, files: Files) -> Session:
        if files not in self._own:
            self._own[files] = self._session(files, "")
        return self._own[files]

    def _session(self, files: Files, name: str) -> Session:
        from slurmtui.session.session import Session
        from slurmtui.slurm.cluster import SlurmCluster

        def make() -> SlurmCluster:
            return SlurmCluster(self._user, Runner(files.machine, name))

        def wants_others() -> bool:
            return bool(self._names or files.machine.environment().get("SLURM_CLUSTERS"))

        history = self._settings.history if self._history is None else self._history
        if not files.machine.host:
            session = Session(make(), self._settings, history, bool(self._history))
        else:
            from slurmtui.remote.hosts import as_soon_as_reached, poll_on_change

            cluster = as_soon_as_reached(files, make, wants_others)
            session = Session(cluster, self._settings, history, bool(self._history), files=files)
            poll_on_change(files, session.poll_now)
        return look_after(self._stack, session)

    def _add(self, session: Session) -> Session:
        if session not in self.opened:
            self.opened.append(session)
        if len(self.opened) > _MOST_CLUSTERS:
            raise BadInput(f"at most {_MOST_CLUSTERS} clusters can be open at once")
        return session

    def _label(self) -> None:
        """Several hosts name their clusters, so that a name is the same whichever of them is down."""
        if len(self._places) == 1:
            return
        labels = {}
        for session in self.opened:
            is_alone = sum(each.files is session.files for each in self.opened) == 1
            by_host = is_alone and not session.is_sibling
            labels[session] = (not by_host and _name_of(session)) or _short_host(session)
        uses = Counter(labels.values())
        for session, label in labels.items():
            host = session.files.machine.host
            if uses[label] == 1:
                session.label = label
            else:
                session.label = host if label == _short_host(session) else f"{label}.{host}"


def _host_of(session: Session) -> str:
    return session.files.machine.host


def _short_host(session: Session) -> str:
    """Such as tycho for ada@login2.tycho.example.org."""
    host = session.files.machine.host
    name = host.rpartition("@")[2]
    parts = [part for part in name.split(".") if not re.fullmatch(r"login[-\d]*", part)]
    return parts[0] if parts and _NAME.fullmatch(name) and not parts[0].isdecimal() else host


def _split(text: str, source: str) -> list[str]:
    names = list(dict.fromkeys(filter(None, map(str.strip, text.split(",")))))
    if not 0 < len(names) <= _MOST_CLUSTERS:
        raise BadInput(f"{source} needs from 1 to {_MOST_CLUSTERS} names, parted by commas")
    return names


def _name_of(session: Session) -> str:
    """Empty for a cluster that has never answered."""
    with suppress(SlurmUnavailable):
        return session.cluster_name
    return ""


def _label_of(session: Session) -> str:
    with suppress(SlurmUnavailable):
        return session.label
    return ""


def _choices(ref: JobRef, sessions: Sequence[Session]) -> str:
    return " or ".join(f"{ref.bare}@{session.label}" for session in sessions)


def _share_out(clusters: _Clusters, words: Sequence[str]) -> list[ClusterShare]:
    asked_for = clusters.asked_for
    folders = [word for word in words if _names_a_folder(word, asked_for)]
    refs = parse_refs(id_text([word for word in words if word not in folders]))
    if not (refs or folders):
        raise BadInput("no job id was given")
    homes = _homes(asked_for, [ref for ref in refs if not ref.cluster])
    by_suffix = {suffix: clusters.named(ref) for suffix, ref in {ref.cluster: ref for ref in refs}.items() if suffix}
    shares: dict[Session, list[str]] = {}
    for folder in folders:
        shares.setdefault(_home_of_folder(folder, asked_for), []).append(folder)
    for ref in refs:
        shares.setdefault(by_suffix[ref.cluster] if ref.cluster else homes[ref], []).append(ref.bare)
    return [ClusterShare(*each) for each in shares.items()]


def _names_a_folder(word: str, sessions: Sequence[Session]) -> bool:
    if word == "-" or word.isdecimal():
        return False
    for session in sessions:
        with suppress(LinkDown):
            if is_folder(session.files, word):
                return True
    return False


def _home_of_folder(folder: str, sessions: Sequence[Session]) -> Session:
    """The one cluster that has it. Those of one site see the same folders, and a host that is down may have it too."""
    found = sessions if len(sessions) == 1 else [each for each in sessions if is_folder(each.files, folder)]
    if len(found) != 1:
        raise BadInput(f"{folder} does not say which cluster its jobs ran on: name one with -M or --host")
    return found[0]


def _homes(sessions: Sequence[Session], refs: Sequence[JobRef]) -> dict[JobRef, Session]:
    """A bare id belongs to the one cluster on which the user has such a job. It is never guessed."""
    if len(sessions) == 1 or not refs:
        return dict.fromkeys(refs, sessions[0])
    owners: dict[JobRef, list[Session]] = {ref: [] for ref in refs}
    for session, future in [(session, Future(partial(_has, session, refs))) for session in sessions]:
        try:
            for ref in future.result():
                owners[ref].append(session)
        except SlurmUnavailable as error:
            doubt = f"cannot tell whether {session.label} has job {refs[0].text} ({error})"
            raise SlurmUnavailable(f"{doubt}; write it as {refs[0].text}@CLUSTER") from error
    for ref, found in owners.items():
        if not found:
            raise BadInput(f"Slurm knows no job {ref.text} on {listed([each.label for each in sessions])}")
        if len(found) > 1:
            raise BadInput(f"{ref.text} may be {_choices(ref, found)}: say which")
    return {ref: found[0] for ref, found in owners.items()}


def _has(session: Session, refs: Sequence[JobRef]) -> list[JobRef]:
    from slurmtui.rows.arrange import named_rows

    numbers = {ref.number for ref in refs}
    session.name_jobs(numbers)
    return list(named_rows(session.refresh(numbers), refs))
