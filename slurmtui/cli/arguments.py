"""What the commands' parsers share, and the session that their options lead to."""

import argparse
import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING, NoReturn, TypeVar

from slurmtui.cli.commands import COMMANDS
from slurmtui.system.errors import BadInput

if TYPE_CHECKING:
    from slurmtui.model.ids import JobRef
    from slurmtui.session.session import Session
    from slurmtui.settings.values import Settings

Value = TypeVar("Value")
_LONGEST_HISTORY = 3660 * 86400
JOB_HELP = "4812, 4812_[3-9], 4812@cluster or any other id that Slurm prints; - reads them from standard input"


class Parser(argparse.ArgumentParser):
    def __init__(
        self, name: str, demo: bool = False, user: bool = False, epilog: str | None = None, clusters: bool = False
    ) -> None:
        super().__init__(
            prog=f"slurmtui {name}".strip(),
            description=COMMANDS[name].help,
            epilog=epilog,
            # With a width, argparse does not import shutil and its compressors to ask for one.
            formatter_class=lambda prog: argparse.RawDescriptionHelpFormatter(prog, width=100, max_help_position=30),
            allow_abbrev=False,
        )
        self.set_defaults(demo=False, user=None, clusters=None, host=None)
        if demo:
            self.add_argument("--demo", action="store_true", help="use a simulated cluster instead of Slurm")
        if user:
            self.add_argument("-u", "--user", metavar="NAME", help="read a colleague's jobs")
        if clusters:
            self.add_argument("-M", "--clusters", metavar="NAME,...", help="these clusters of the site, or all")
            self.add_argument("--host", metavar="HOST,...", help="the clusters of these login nodes, over SSH")

    def error(self, message: str) -> NoReturn:
        raise BadInput(f"{message}; see {self.prog} --help")


def checked(parse: Callable[[str], Value]) -> Callable[[str], Value]:
    """An argparse type whose error names the option."""

    def convert(text: str) -> Value:
        try:
            return parse(text)
        except BadInput as error:
            raise argparse.ArgumentTypeError(str(error)) from error

    return convert


def span_of_history(text: str) -> float:
    from slurmtui.model.units import parse_duration

    if not 60 <= (seconds := parse_duration(text)) <= _LONGEST_HISTORY:
        raise BadInput("it must be between a minute and ten years")
    return seconds


def add_selection(options: Parser) -> None:
    """The arguments that `list` shares with the dashboard."""
    options.add_argument("jobs", nargs="*", metavar="JOB", help=f"{JOB_HELP}. A results folder gives its jobs")
    options.add_argument(
        "--since",
        type=checked(span_of_history),
        metavar="3d",
        help="only this much history (default: a day, and older flags)",
    )
    options.add_argument("--filter", default="", metavar="TEXT", help="as on screen, such as 'state:failed gpus>0'")


def open_session(stack: ExitStack, demo: bool = False, user: str | None = None, history: float | None = 0) -> "Session":
    """A history of None is the usual one, with the older failures that are still news. Any other is strict."""
    from slurmtui.session.session import Session
    from slurmtui.settings.load import load_settings

    settings = load_settings()
    strict, history = bool(history), settings.history if history is None else history
    if not demo:
        from slurmtui.slurm.cluster import SlurmCluster
        from slurmtui.slurm.runner import locate

        locate("squeue")
        session = Session(SlurmCluster(user), settings, history, strict)
        send_old_messages(settings)
    else:
        session = _demo_session(stack, settings, history, strict)
    return look_after(stack, session)


def look_after(stack: ExitStack, session: "Session") -> "Session":
    stack.callback(session.stop)
    session.add_chore(lambda: _finish_interrupted_reruns(session))
    return session


def send_old_messages(settings: "Settings") -> None:
    if settings.notify:
        from slurmtui.notify.outbox import send_leftovers

        send_leftovers(settings.notify)


def _finish_interrupted_reruns(session: "Session") -> None:
    if session.picture.saved.unfinished:
        from slurmtui.rerun.apply.recovery import finish_interrupted

        finish_interrupted(session)


def _demo_session(stack: ExitStack, settings: "Settings", history: float, strict: bool) -> "Session":
    from tempfile import TemporaryDirectory

    from slurmtui.demo.cluster import DemoCluster
    from slurmtui.session.session import Session
    from slurmtui.store.files import Folder
    from slurmtui.store.store import Store

    folder = stack.enter_context(TemporaryDirectory(prefix="demo-", ignore_cleanup_errors=True))
    simulated = DemoCluster(folder)
    return Session(simulated, settings, history, strict, Store(Folder(f"{folder}/.state")), tick=simulated.tick)


def id_text(words: Sequence[str]) -> str:
    """The ids among a command's words, with those of standard input in place of a dash."""
    from slurmtui.model.ids import MAX_TEXT, without_banner

    text = " ".join(word for word in words if word != "-")
    if "-" in words:
        text += "\n" + without_banner(sys.stdin.buffer.read(MAX_TEXT + 1).decode("utf-8-sig", "replace"))
    return text


def read_refs(words: Sequence[str], session: "Session") -> "list[JobRef]":
    refs = session.job_refs(id_text(words))
    if words and not refs:
        raise BadInput("no job id was given")
    return refs
