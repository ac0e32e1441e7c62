"""`slurmtui setup`."""

import sys
from collections.abc import Mapping
from contextlib import ExitStack, suppress

from slurmtui.cli.arguments import Parser
from slurmtui.system.errors import Refused, SlurmUnavailable
from slurmtui.system.notices import say, user_agrees
from slurmtui.system.text import clean

_EPILOG = """It puts an sbatch of its own first on your PATH, which runs `slurmtui sbatch`, so that scripts and
launchers record too. If slurmtui is broken or gone, that sbatch still submits."""


def parser() -> Parser:
    options = Parser("setup", epilog=_EPILOG)
    options.add_argument("-y", "--yes", action="store_true", help="do not ask")
    options.add_argument("--undo", action="store_true", help="remove all that it wrote")
    return options


def main(words: list[str], stack: ExitStack) -> int:
    args = parser().parse_args(words)
    from slurmtui.cli.completion import SHELLS, completion_script
    from slurmtui.recording.shell_setup import read_text, undone_files, wanted_files, write_files

    files = undone_files() if args.undo else wanted_files({shell: completion_script(shell) for shell in SHELLS})
    changes = {path: text for path, text in files.items() if read_text(path) != text}
    if not changes:
        say("there is nothing to undo" if args.undo else "everything is set up already")
        return 0
    print("\n".join(map(clean, _described(changes, args.undo))), flush=True)
    if not args.yes:
        _confirm()
    write_files(changes)
    if not args.undo:
        _learn_the_clusters_name()
    say(f"done; in a new shell, sbatch {'no longer records' if args.undo else 'records each submission'}")
    return 0


def _described(changes: Mapping[str, str | None], undo: bool) -> list[str]:
    from slurmtui.recording.shell_setup import data_folder, source_line

    lines = []
    for path, text in changes.items():
        if text is None:
            lines.append(f"Remove {path}")
        elif undo:
            lines.append(f"Take slurmtui's lines out of {path}")
        elif path.startswith(data_folder() + "/"):
            lines.append(f"Write {path}")
        else:
            lines += [f"Add to {path}, between two comments:", f"    {source_line(path)}"]
    return lines


def _confirm() -> None:
    if not sys.stdin.isatty():
        raise Refused("nothing was changed: accept this with --yes")
    if not user_agrees("Go on?"):
        raise Refused("nothing was changed")


def _learn_the_clusters_name() -> None:
    """So that not even the first submission has to ask for it."""
    from slurmtui.recording.session import plain_session

    with suppress(SlurmUnavailable):
        _ = plain_session().cluster_name
