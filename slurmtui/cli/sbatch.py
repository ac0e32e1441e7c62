"""`slurmtui sbatch`: the real sbatch, and a record of the call. Little is imported until sbatch has started."""

import os
import sys
from contextlib import ExitStack, suppress
from functools import cache
from typing import TYPE_CHECKING

from slurmtui.recording import stand_in
from slurmtui.recording.call import SbatchCall
from slurmtui.recording.foreground import end_like, find_sbatch
from slurmtui.recording.submit import submit
from slurmtui.sbatch.options import value_of
from slurmtui.system.errors import BadInput, SlurmtuiError
from slurmtui.system.local_files import LOCAL
from slurmtui.system.notices import say

if TYPE_CHECKING:
    from slurmtui.cli.arguments import Parser
    from slurmtui.recording.pinning import Pinning
    from slurmtui.recording.record import Recorder


def parser() -> "Parser":
    """For completion and the manual. `main` does without it, since every other word is sbatch's, --help too."""
    from slurmtui.cli.arguments import Parser

    options = Parser("sbatch")
    options.add_argument(
        "--pin", metavar="NAME", help="run on the nodes of this named pin or job id; it must come first"
    )
    options.add_argument("arguments", nargs="...", metavar="ARGS", help="anything that sbatch takes")
    return options


def main(words: list[str], stack: ExitStack) -> int:
    pin, words = _take_pin(words)
    environment = LOCAL.machine.environment()
    folders = stand_in.folders_in_use(environment)
    if orders := stand_in.read_orders(folders):
        # For our own calls and records only: the job gets what the launcher gave.
        os.environ["PATH"] = os.pathsep.join([environment.get("PATH", os.defpath), orders.path])
        os.environ["XDG_STATE_HOME"] = orders.state_home
    program = find_sbatch(os.environ.get("PATH", os.defpath))
    if environment.get("_") == sys.argv[0]:  # Where a shell names the program that it starts.
        environment["_"] = program
    call = SbatchCall(
        [stand_in.without_traces(word, folders, program) for word in words],
        {name: stand_in.without_traces(value, folders, program) for name, value in environment.items()},
    )
    pinning = None
    wanted_pin = pin or (orders and orders.pin)
    if wanted_pin and not call.has("help", "usage", "version"):
        pinning = _hold_to_pin(call, wanted_pin, stack, for_each_node_count=not pin)

    @cache
    def recorder() -> "Recorder":
        from slurmtui.recording.record import Recorder

        return Recorder(call, pinning, orders.launch if orders else None)

    def meanwhile() -> None:
        with suppress(Exception):  # It fails again in `on_id`, and is reported there.
            recorder().prepare()

    def on_id(number: int, cluster: str) -> None:
        try:
            recorder().record(number, cluster)
        except Exception as error:  # Whatever went wrong, the job is in and its caller must be told only that.
            _warn(error)
            return
        with suppress(Exception):
            _warn_of_missing_folders(call)

    status = submit(program, call, meanwhile, on_id)
    stand_in.keep_if_named(folders, call.script or b"")
    stack.close()
    return end_like(status)


def _take_pin(words: list[str]) -> tuple[str | None, list[str]]:
    option, equals, pin = (words or [""])[0].partition("=")
    if option != "--pin":
        return None, words
    rest = words[1:]
    if not equals and rest:
        pin = rest.pop(0)
    if not pin:
        raise BadInput("--pin needs a name or a job id")
    return pin, rest


def _hold_to_pin(call: SbatchCall, pin: str, stack: ExitStack, for_each_node_count: bool) -> "Pinning":
    """A launcher's jobs differ in size, so under `launch` each other size gets a pin of its own, such as bench.N2."""
    from slurmtui.recording.fitting import OtherNodeCount
    from slurmtui.recording.pinning import Pinning, names_a_job

    pinning = Pinning(pin, stack)
    try:
        pinning.apply(call)
    except OtherNodeCount as misfit:
        if not for_each_node_count or names_a_job(pin):
            raise
        pinning = Pinning(f"{pin}.N{misfit.asked.replace(',', '_')}", stack)
        pinning.apply(call)
    return pinning


def _warn_of_missing_folders(call: SbatchCall) -> None:
    for name in ("output", "error"):
        folder = os.path.dirname(value_of(call.all_options, name) or "")
        path = os.path.join(value_of(call.all_options, "chdir") or "", folder)
        if folder and "%" not in folder and not os.path.lexists(path):
            from slurmtui.slurm.accounting import read_release
            from slurmtui.slurm.runner import Runner

            if read_release(Runner()) < (23, 2):  # Later releases make the folder.
                say(f"warning: there is no folder {folder} for the job's log, so it will fail as it starts")
            return


def _warn(error: Exception) -> None:
    reason = error if isinstance(error, SlurmtuiError | OSError) else type(error).__name__
    with suppress(OSError, ImportError):
        say(f"the job went in, but was not recorded for an exact rerun: {reason}")
