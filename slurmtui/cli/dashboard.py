"""`slurmtui` by itself: the dashboard, or `list` when there is no terminal."""

import os
import sys
from contextlib import ExitStack
from types import ModuleType
from typing import TYPE_CHECKING

from slurmtui import __version__
from slurmtui.cli.arguments import Parser, add_selection
from slurmtui.cli.commands import COMMANDS
from slurmtui.settings.load import load_settings
from slurmtui.system.errors import BadInput

if TYPE_CHECKING:
    from slurmtui.model.ids import JobRef
    from slurmtui.session.session import Session


_GUESSES = {
    **dict.fromkeys(("rerun", "retry", "requeue", "restart"), "slurmtui resubmit"),
    **dict.fromkeys(("status", "ls", "jobs", "queue"), "slurmtui list"),
    **dict.fromkeys(("log", "tail"), "slurmtui logs"),
    **dict.fromkeys(("cancel", "kill"), "scancel, or c on the dashboard"),
    "help": "slurmtui --help",
}


def parser() -> Parser:
    commands = [f"  {name:12}{command.help}" for name, command in COMMANDS.items() if name]
    epilog = "\n".join(["commands (each has its own --help):", *commands, "", "In the dashboard, ? shows the keys."])
    options = Parser("", demo=True, user=True, clusters=True, epilog=epilog)
    add_selection(options)
    options.add_argument("--version", action="version", version=f"slurmtui {__version__}")
    options.set_defaults(tasks=False, json=False, csv=False)
    return options


def main(words: list[str], stack: ExitStack) -> int:
    options = parser()
    args, unknown = options.parse_known_args(words)
    if args.jobs and args.jobs[0].isalpha() and not os.path.isdir(args.jobs[0]):
        if args.jobs[0] in COMMANDS:
            raise BadInput(f"put the command before its options: slurmtui {args.jobs[0]} ...")
        if not (args.host or load_settings().hosts):  # A far host may have such a folder.
            guess, commands = _GUESSES.get(args.jobs[0]), ", ".join(filter(None, COMMANDS))
            way = f"; use {guess}" if guess else f": {commands}"
            raise BadInput(f"{args.jobs[0][:60]!r} is not a job id or a folder, nor a command{way}")
    if unknown:
        options.error(f"unrecognized arguments: {' '.join(unknown)}")
    if not sys.stdout.isatty():
        from slurmtui.cli.listing import list_jobs

        return list_jobs(args, stack)

    from slurmtui.cli.clusters import open_shares

    _leave_out_unused_modules()
    shares = open_shares(stack, args, args.jobs, args.since, to_load="slurmtui.ui.terminal")
    refs = [_named(*share) for share in shares]
    polling = [share.session.start() for share in shares]

    session = shares[0].session
    from slurmtui.rows.arrange import View, arrange
    from slurmtui.settings.theme import chosen_theme, load_theme
    from slurmtui.ui.cluster_view import ClusterView
    from slurmtui.ui.terminal import run_dashboard, take_keyboard

    theme = chosen_theme(session.settings.theme)
    view = View(refs[0], args.filter)
    arrange(session.picture, view, 0)  # A mistake in the filter is an error here, not on the screen.
    if not take_keyboard():
        raise BadInput("the dashboard needs a terminal to read keys from; slurmtui list does not")
    views = [
        ClusterView(each, background, each.label if len(shares) > 1 else "", named)
        for (each, _), background, named in zip(shares, polling, refs, strict=True)
    ]
    return run_dashboard(views, view, theme, load_theme(theme), stack.close)


def _leave_out_unused_modules() -> None:
    """Textual imports these whether or not an app has a use for them. They would take 4 MB and 10 ms of every start."""
    sys.modules.setdefault("ssl", None)  # type: ignore[arg-type]  # asyncio then does without.
    sys.modules.setdefault("textual.command", _NoCommandPalette("textual.command"))


class _NoCommandPalette(ModuleType):
    """Textual's palette is turned off, but importing its classes would bring in a dozen widgets."""

    def __getattr__(self, name: str) -> type:
        if not name[0].isupper():
            raise AttributeError(name)
        return object


def _named(session: "Session", words: list[str]) -> "list[JobRef] | None":
    if not words:
        return None
    from slurmtui.cli.reading import name_jobs
    from slurmtui.rows.arrange import named_rows, require_all

    given, found = name_jobs(session, words)
    refs = given + found
    require_all(named_rows(session.refresh({ref.number for ref in refs}), given), given, session.cluster.user)
    return refs
