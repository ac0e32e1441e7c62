"""`slurmtui wait`."""

import gc
import re
from collections.abc import Callable
from contextlib import ExitStack
from typing import TYPE_CHECKING

from slurmtui.cli.arguments import JOB_HELP, Parser, checked, read_refs
from slurmtui.model.units import parse_duration
from slurmtui.system.errors import BadInput
from slurmtui.system.notices import say

if TYPE_CHECKING:
    from argparse import Namespace

    from slurmtui.model.job import Job
    from slurmtui.session.session import Session
    from slurmtui.waiting.waiter import Waiter

_LONGEST = 366 * 86400
_MOST_RETRIES = 100
_STATUSES = """exit status:
  0    every job completed
  1    one failed, hid its program's death, was cancelled or can never start
  2    wrong usage, no such job, or no match
  3    one vanished with no record, or Slurm is missing
  124  --timeout passed"""


def _seconds(least: float) -> Callable[[str], float]:
    def parse(text: str) -> float:
        if not least <= (seconds := parse_duration(text, bare=1)) <= _LONGEST:
            raise BadInput(f"it must be between {least:g} s and a year")
        return seconds

    return checked(parse)


def _pattern(text: str) -> re.Pattern[str]:
    try:
        return re.compile(text)
    except (re.error, OverflowError, RecursionError) as error:
        raise BadInput(f"{text[:60]!r} is not a regular expression: {error}") from error


def retries(text: str) -> int:
    if not re.fullmatch("[0-9]{1,3}", text) or int(text) > _MOST_RETRIES:
        raise BadInput(f"{text[:40]!r} is not a whole number from 0 to {_MOST_RETRIES}")
    return int(text)


def parser() -> Parser:
    options = Parser("wait", demo=True, user=True, clusters=True, epilog=_STATUSES)
    add = options.add_argument
    add("jobs", nargs="*", metavar="JOB", help=f"{JOB_HELP}. With none, all that are queued")
    add("--fail-fast", action="store_true", help="stop at the first failure; the other jobs go on")
    add("--name", type=checked(_pattern), metavar="REGEX", help="only jobs whose name has a match")
    add("--account", type=checked(_pattern), metavar="REGEX", help="only jobs whose account has a match")
    add("--interval", type=_seconds(0.1), metavar="S", help="seconds between polls (default: 1, growing to 30)")
    add("--initial-delay", type=_seconds(0), default=0, metavar="S", help="seconds before the first poll")
    add("--timeout", type=_seconds(0.1), metavar="S", help="give up after so many seconds, or a time such as 2h")
    add("--retry", type=checked(retries), metavar="N", help="rerun passing failures, N times at most")
    add("--heal", action="store_true", help="rerun each failure with the remedy for its cause, 3 times by default")
    add("--resume", action="store_true", help="with --heal: it restarts from a checkpoint, so needs no more time")
    add("--nodes", choices=("same", "any", "other"), help="where --retry reruns a job (default: same)")
    add("--state-only", action="store_true", help="judge by Slurm's state alone, whatever a log shows")
    add("--dry-run", action="store_true", help="print the queries and wait for nothing")
    return options


def main(words: list[str], stack: ExitStack) -> int:
    options = parser()
    args = options.parse_intermixed_args(words)
    if args.resume and not args.heal:
        options.error("--resume says how --heal treats a time limit, and there is no --heal")
    if args.nodes and args.heal:
        options.error("--heal chooses the nodes by the cause, so it takes no --nodes")
    if args.nodes and not args.retry:
        options.error("--nodes says where --retry reruns a job, and there is no --retry")
    from slurmtui.cli.clusters import open_shares

    shares = open_shares(stack, args, args.jobs)
    waiters = [waiter for share in shares if (waiter := _waiter(*share, args, alone=len(shares) == 1))]
    if not waiters:
        return 0
    from slurmtui.cli.several_waits import wait_for_all

    gc.freeze()  # So that the first collection does not go through all that was imported.
    gc.enable()
    return wait_for_all(waiters, args.fail_fast, bool(args.jobs))


def _waiter(session: "Session", named: list[str], args: "Namespace", alone: bool) -> "Waiter | None":
    """None for a dry run."""
    if (args.retry or args.heal) and not session.cluster.own:
        option = "--heal" if args.heal else "--retry"
        raise BadInput(f"{option} cannot rerun {session.cluster.user}'s jobs, which slurmtui only reads")
    if args.heal and session.settings.notify:
        from slurmtui.notify.sender import NO_APPRISE, has_apprise

        if not has_apprise():
            say(NO_APPRISE)
    refs = read_refs(named, session)
    if args.dry_run:
        from slurmtui.waiting.queries import queries

        now = session.cluster.now()
        numbers = {ref.number for ref in refs}
        print("\n".join(queries(session.cluster.uid, numbers, (now - session.settings.history, now))))
        return None

    from slurmtui.cli.folders import add_results
    from slurmtui.waiting.waiter import Waiter, WaitOptions

    add_results(session, (), {ref.number for ref in refs if ref.number < 0})

    options = WaitOptions(
        refs,
        matches=_matcher(args),
        fail_fast=args.fail_fast,
        interval=args.interval,
        initial_delay=args.initial_delay,
        timeout=args.timeout or float("inf"),
        retry=args.retry,
        heal=args.heal,
        resume=args.resume,
        nodes=args.nodes or "same",
        state_only=args.state_only,
    )
    return Waiter(session, options, alone)


def _matcher(args: "Namespace") -> "Callable[[Job], bool] | None":
    name, account = args.name, args.account
    if not (name or account):
        return None
    return lambda job: bool((not name or name.search(job.name)) and (not account or account.search(job.account)))
