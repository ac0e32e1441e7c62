"""`slurmtui sbatch`: the real sbatch, and a record of the call. Little is imported until sbatch has started."""

import os
import sys
from contextlib import ExitStack, suppress
from importlib import import_module
from typing import TYPE_CHECKING

from slurmtui.errors import BadInput, SlurmtuiError
from slurmtui.notices import say
from slurmtui.recording import stand_in
from slurmtui.recording.call import Call
from slurmtui.recording.submit import submit
from slurmtui.resubmit.environment import own_environment
from slurmtui.slurm.foreground import end_like, find_sbatch

if TYPE_CHECKING:
    from slurmtui.cli.arguments import Parser
    from slurmtui.recording.pinning import Pinning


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
    environment = own_environment()
    folders = stand_in.folders_in_use(environment)
    if orders := stand_in.read_orders(folders):
        # For our own calls and records only: the job gets what the launcher gave.
        os.environ["PATH"] = os.pathsep.join([environment.get("PATH", os.defpath), orders.path])
        os.environ["XDG_STATE_HOME"] = orders.state_home
        pin = pin or orders.pin
    program = find_sbatch(os.environ.get("PATH", os.defpath))
    if environment.get("_") == sys.argv[0]:  # Where a shell names the program that it starts.
        environment["_"] = program
    call = Call(
        [stand_in.without_traces(word, folders, program) for word in words],
        {name: stand_in.without_traces(value, folders, program) for name, value in environment.items()},
    )
    pinning = None
    if pin and not call.has("help", "usage", "version"):
        from slurmtui.recording.pinning import Pinning

        pinning = Pinning(pin, stack)
        pinning.apply(call)

    def on_id(number: int, cluster: str) -> None:
        try:
            _record(call, number, cluster, pinning, orders.launch if orders else None)
        except Exception as error:  # Whatever went wrong, the job is in and its caller must be told only that.
            _warn(error)

    status = submit(program, call, _load_recorder, on_id)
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


def _load_recorder() -> None:
    with suppress(Exception):  # It fails again in `_record`, and is reported there.
        import_module("slurmtui.recording.record")


def _record(call: Call, number: int, cluster: str, pinning: "Pinning | None", launch: int | None) -> None:
    from slurmtui.recording.record import plain_context, read_new_job, save_call

    context = pinning.context if pinning else plain_context()
    if cluster and cluster != context.cluster_name:
        return
    submit_time, jobs = read_new_job(context, number)
    key = f"{number}@{submit_time}"
    if pinning:
        pinning.add_run(key, jobs)
    if launch:
        context.store.actions.put("launched", {key: launch})
    save_call(context, call, number, submit_time, jobs)


def _warn(error: Exception) -> None:
    reason = error if isinstance(error, SlurmtuiError | OSError) else type(error).__name__
    with suppress(OSError):
        say(f"the job went in, but was not recorded for an exact rerun: {reason}")
