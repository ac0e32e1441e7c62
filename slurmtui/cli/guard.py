"""`slurmtui guard`."""

import os
import re
import shlex
import sys
import time
from argparse import SUPPRESS
from contextlib import ExitStack
from typing import TYPE_CHECKING

from slurmtui.cli.arguments import JOB_HELP, Parser, checked, open_session
from slurmtui.cli.wait import retries
from slurmtui.system.errors import BadInput, Refused
from slurmtui.system.notices import say, user_agrees
from slurmtui.system.text import clean, listed, plural

if TYPE_CHECKING:
    from argparse import Namespace

    from slurmtui.guard.arming import Proposal
    from slurmtui.rerun.plan.plan import Concern
    from slurmtui.session.session import Session
    from slurmtui.store.guards import Guard

_SHOWN_FOR = 2 * 86400  # After a guard's last wake.


def _address(text: str) -> str:
    if not re.fullmatch(r"\w[\w.+%@,'=-]{0,250}", text):
        raise BadInput(f"{text[:60]!r} is not a mail address")
    return text


def parser() -> Parser:
    options = Parser("guard", clusters=True)
    add = options.add_argument
    add("jobs", nargs="*", metavar="JOB", help=f"{JOB_HELP}. With none, list the guards")
    add("--retry", type=checked(retries), metavar="N", help="N reruns at most (default: 3, or 20 with --resume)")
    add("--resume", action="store_true", help="it restarts from a checkpoint, so a time limit needs no more time")
    add("--mail", type=checked(_address), metavar="ADDRESS", help="have Slurm mail the news")
    add("-y", "--yes", action="store_true", help="do not ask; a guessed command line is still not accepted")
    add("--dry-run", action="store_true", help="print what arming would state and ask, and change nothing")
    add("--off", action="store_true", help="stop guarding the jobs")
    add("--wake", help=SUPPRESS)  # These three are what the guard's own jobs run.
    add("--probe", help=SUPPRESS)
    add("--send", action="store_true", help=SUPPRESS)
    return options


def main(words: list[str], stack: ExitStack) -> int:
    options = parser()
    args = options.parse_intermixed_args(words)
    has_terms = args.retry is not None or args.resume or args.mail or args.dry_run
    if not args.jobs and (has_terms or args.off):
        options.error("name the jobs")
    if args.off and has_terms:
        options.error("--off takes no --retry, --resume, --mail or --dry-run")
    if args.wake:
        return _wake(open_session(stack), args.wake)
    if args.send:
        from slurmtui.guard.waking import send_held

        send_held(open_session(stack))
        return 0
    if args.probe:
        from slurmtui.guard.probe import run_probe

        partition, *sbatch_options = shlex.split(args.probe)
        run_probe(open_session(stack), partition, sbatch_options)
        return 0
    from slurmtui.cli.clusters import in_turn, open_shares

    shares = open_shares(stack, args, args.jobs)

    def on_one(session: "Session", jobs: list[str]) -> int:
        if len(shares) > 1:
            print(f"On {session.label}:", flush=True)
        return _on_cluster(session, jobs, args)

    return in_turn(shares, on_one)


def _on_cluster(session: "Session", jobs: list[str], args: "Namespace") -> int:
    from slurmtui.session.far_guard import guard_command

    if far := guard_command(session, _as_words(args, jobs)):
        from slurmtui.cli.run_there import run_there

        return run_there(session.files.machine, far)
    if not jobs:
        return _list(session)
    return _disarm(session, jobs) if args.off else _arm(session, jobs, args)


def _as_words(args: "Namespace", jobs: list[str]) -> list[str]:
    switches = [f"--{name}" for name in ("resume", "yes", "off", "dry-run") if getattr(args, name.replace("-", "_"))]
    values = [f"--{name}={getattr(args, name)}" for name in ("retry", "mail") if getattr(args, name) not in (None, "")]
    return [*switches, *values, "--", *jobs] if jobs else []


def _arm(session: "Session", words: list[str], args: "Namespace") -> int:
    from slurmtui.cli.reading import read_named
    from slurmtui.guard.arming import arm, propose
    from slurmtui.rows.remedies import terms_of

    jobs = [job for row in read_named(session, words) for job in row.jobs]
    proposal = propose(session, jobs, terms_of(args.retry, args.resume), args.mail or "")
    sentences = [*proposal.statements, *(doubt.text for doubt in proposal.doubts), *proposal.questions]
    if args.yes and any(doubt.kind == "guess" for doubt in proposal.doubts):
        sentences.append("--yes accepts no guess, so such a job is rerun only if Slurm can still requeue it as it was.")
    if args.dry_run:
        print(*map(clean, sentences), sep="\n")
        return 0
    for sentence in sentences:
        say(sentence)
    print(arm(session, proposal, _accepted(proposal, args.yes)))
    return 0


def _accepted(proposal: "Proposal", yes: bool) -> "list[Concern]":
    """The doubts that the user accepts. Raises Refused unless the guard may be armed."""
    if yes or not (proposal.doubts or proposal.questions):
        return [doubt for doubt in proposal.doubts if doubt.kind != "guess"]
    if not (sys.stdin.isatty() and sys.stderr.isatty()):
        raise Refused("nothing is guarded: accept that with --yes")
    if not user_agrees(f"Guard {proposal.names}?"):
        raise Refused("nothing is guarded")
    return list(proposal.doubts)


def _disarm(session: "Session", words: list[str]) -> int:
    from slurmtui.cli.arguments import read_refs
    from slurmtui.guard.arming import disarm

    refs = read_refs(words, session)
    if part := next((ref for ref in refs if ref.tasks), None):
        raise BadInput(f"--off takes a whole array, such as {part.number}. Guard the tasks that you want after that")
    if freed := disarm(session, {ref.number for ref in refs}):
        print(f"No longer guarding {listed(list(map(str, freed)))}.")
    else:
        say(f"no guard was looking after {listed([ref.text for ref in refs])}")
    return 0


def _list(session: "Session") -> int:
    """The status is 1 if any guard is lost."""
    from slurmtui.rows.guards import lost_job
    from slurmtui.store.guards import Guard

    session.read_saved_actions()
    since = session.cluster.now() - _SHOWN_FOR
    guards = [each for each in session.store.records("guards", Guard).values() if each.awaited or each.news]
    guards = [each for each in guards if each.awaited or each.woke > since]
    if not guards:
        say("no job is guarded")
        return 0
    numbers = {number for each in guards if each.awaited for number in (each.job, each.probe, *each.awaited) if number}
    session.name_jobs(numbers)
    picture, status = session.refresh(numbers), 0
    for guard in guards:
        state = f"guarded by job {guard.job}" if guard.awaited else "no longer guarded"
        if guard.awaited and (lost := lost_job(guard, picture.by_key, picture.snapshot)):
            state, status = f"GUARD LOST: job {lost.id} is {lost.state}, see slurmtui why {lost.id}", 1
        _print_guard(guard, state)
    return status


def _print_guard(guard: "Guard", state: str) -> None:
    reruns = f"up to {plural(guard.retry, 'rerun')}" if guard.retry else "no reruns"
    terms = [reruns, "resumes" if guard.resume else "", guard.mail and f"mails {guard.mail}"]
    names = listed([str(base) for base in guard.awaited or guard.jobs], 8)
    print(clean(f"{names}: {state} ({', '.join(filter(None, terms))})"))
    for line in guard.news:
        print(f"  {clean(line)}")


def _wake(session: "Session", key: str) -> int:
    from slurmtui.guard.slurm_job import environment_at_arming
    from slurmtui.guard.waking import wake

    own_job = os.environ.get("SLURM_JOB_ID", "")
    if not (own_job.isdecimal() and key.isalnum()):
        raise BadInput("only a guard's own job runs --wake")

    def restore_environment() -> None:
        variables = environment_at_arming(session.store, key, os.environ)
        os.environ.clear()
        os.environ.update(variables)

    for line in wake(session, key, int(own_job), restore_environment):
        print(time.strftime("%F %T"), clean(line))
    return 0
