"""`slurmtui resubmit`."""

import sys
from contextlib import ExitStack
from typing import TYPE_CHECKING

from slurmtui.causes.finding import CAUSES
from slurmtui.cli.arguments import JOB_HELP, Parser, checked
from slurmtui.rerun.request import typed_values as typed
from slurmtui.system.errors import BadInput, Refused
from slurmtui.system.notices import say, user_agrees
from slurmtui.system.text import clean

if TYPE_CHECKING:
    from argparse import Namespace
    from collections.abc import Callable

    from slurmtui.model.job import Job
    from slurmtui.rerun.apply.send import Outcome
    from slurmtui.rerun.plan.plan import ConcernKind, Plan
    from slurmtui.rerun.request.facts import Choices, Facts
    from slurmtui.session.session import Session

_NEEDS_MORE_THAN_YES = {"guess": "state it with --options, --arguments or --wrap", "script": "choose with --script"}
_YES_ACCEPTS: "tuple[ConcernKind, ...]" = ("environment", "variables", "differs", "folder")
_MOST_TRIALS = 5
_MOST_LOGS = 100
_WAYS = {
    **_NEEDS_MORE_THAN_YES,
    "variables": "give values with --env NAME=VALUE, or go on without them with --yes",
    "again": "change it with --time, --mem, --set or --nodes, or if you have mended the cause, go on with --yes",
    "node": "choose with --nodes, or accept it with --yes",
}


def parser() -> Parser:
    options = Parser("resubmit", demo=True, clusters=True)
    add = options.add_argument
    add("jobs", nargs="+", metavar="JOB", help=JOB_HELP)
    add("--nodes", choices=("same", "any", "other"), help="where it runs (default: the nodes setting; for a copy, any)")
    add("--cause", choices=CAUSES, metavar="CAUSE", help="only what failed this way, such as gpu-oom")
    add("-t", "--time", type=checked(typed.time_limit), help="a new time limit, such as 90m or 2-0")
    add("--mem", type=checked(typed.memory), help="new memory for each node, such as 16G")
    add("-c", "--cpus", type=checked(typed.positive), metavar="N", help="new CPUs for each task")
    add("--gpus", type=checked(typed.count), metavar="N", help="a new count in the job's own GPU option")
    add("-p", "--partition", help="a new partition")
    add("--script", choices=("original", "current"), help="which script, when the file has been edited")
    add("--options", type=checked(typed.options), metavar="TEXT", help="sbatch's options, as in --options='-t 5'")
    add("--arguments", type=checked(typed.words), metavar="TEXT", help="the script's arguments, quoted as in a shell")
    add("--wrap", type=checked(typed.command), metavar="COMMAND", help="a new command for a --wrap job")
    add("--env", type=checked(typed.variable), action="append", default=[], metavar="NAME=VALUE", help="set a variable")
    add(
        "--set",
        type=checked(typed.parameter),
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="change a parameter wherever it was given; bs/=2 halves each job's own",
    )
    add("--copy", action="store_true", help="a new job beside the old one, which may be in any state")
    add("--downstream", action="store_true", help="also rerun what was cancelled because of it, in order")
    add("--keep-array-id", action="store_true", default=None, help="the script sees the old SLURM_ARRAY_JOB_ID")
    add("--one", action="store_true", help="try only the first task")
    add("--any-state", action="store_true", help="also rerun what ended without failing")
    add("--dry-run", action="store_true", help="print the plan and change nothing")
    add("-y", "--yes", action="store_true", help="do not ask, except about a guess or an edited script")
    add("--json", action="store_true", help="print one JSON array")
    return options


def main(words: list[str], stack: ExitStack) -> int:
    args = parser().parse_intermixed_args(words)
    from slurmtui.cli.clusters import in_turn, open_shares
    from slurmtui.cli.reading import print_json

    answers: list[list[dict[str, object]]] = []
    try:
        shares = open_shares(stack, args, args.jobs)
        status = in_turn(shares, lambda session, named: _resubmit(session, named, args, answers.append))
    except BadInput as error:
        # Not refused beforehand, since a folder of results may be named lr=0.1.
        if args.set and any("=" in word and "/" not in word for word in args.jobs):
            raise BadInput(f"{error}; each change needs a --set of its own") from error
        raise
    if answers:
        print_json([entry for answer in answers for entry in answer])
    return status


def _resubmit(
    session: "Session", named: list[str], args: "Namespace", answer: "Callable[[list[dict[str, object]]], None]"
) -> int:
    from slurmtui.cli.reading import read_named
    from slurmtui.rerun.apply.send import carry_out
    from slurmtui.rerun.plan.planner import make_plan

    rows = read_named(session, named)
    jobs = list(dict.fromkeys(job for row in rows for job in row.jobs))
    facts = _facts(session, jobs, args, just_read=True)
    choices = _choices(args, facts)
    plan = make_plan(facts, choices)
    if not plan.orders:
        raise Refused("; ".join(plan.refusals))
    if args.dry_run:
        plan = _dry_run(session, plan, args.json)
        if args.json:
            answer([entry | {"cluster": session.label} for entry in _planned(plan)])
        return int(bool(plan.blockers or plan.refusals))
    if _confirmed(plan, args.yes) and plan.essence != make_plan(_facts(session, jobs, args), choices).essence:
        raise Refused("the job, its script or its nodes changed while you were asked; nothing was rerun")

    is_long = sum(order.weight for order in plan.orders) > (10 if facts.rations_calls else 100)
    outcome = carry_out(session, plan, say if is_long else lambda _: None, _YES_ACCEPTS if args.yes else ())
    if args.json:
        answer(_sent(outcome, session))
    else:
        _print_sent(outcome, session)
    for sentence in plan.refusals:
        say(sentence)
    if outcome.left or outcome.warnings:
        say(str(outcome))
    return max((error.status for error in outcome.errors), default=int(bool(plan.refusals)))


def _sent(outcome: "Outcome", session: "Session") -> list[dict[str, object]]:
    return [{"of": sent.of.id, "id": sent.id, "nodes": sent.nodes, "cluster": session.label} for sent in outcome.sent]


def _print_sent(outcome: "Outcome", session: "Session") -> None:
    for sent in outcome.sent:
        how = "requeued" if sent.id == sent.of.id else f"submitted as {sent.id}{session.id_suffix}"
        where = f" on {clean(sent.of.node_list)}" if sent.nodes else ""
        print(f"{sent.of.id}{session.id_suffix} {how}{where}")


def _choices(args: "Namespace", facts: "Facts") -> "Choices":
    from slurmtui.rerun.plan.proposal import usual_choices
    from slurmtui.rerun.request.facts import Choices

    return Choices(
        nodes=args.nodes or usual_choices(facts).nodes,
        time=args.time,
        memory=args.mem,
        cpus=args.cpus,
        gpus=args.gpus,
        partition=args.partition,
        script=args.script,
        options=args.options,
        arguments=args.arguments,
        wrap=args.wrap,
        variables=dict(args.env),
        keep_array_id=args.keep_array_id,
        one_first=args.one,
        parameters=tuple(args.set),
        downstream=args.downstream,
    )


def _preview(plan: "Plan") -> str:
    from slurmtui.rerun.plan.preview import describe

    lines = (f"{'$' if kind == 'command' else ' '} {text}" for kind, text in describe(plan))
    return "\n".join(map(clean, [f"{plan.title}.", *lines]))


def _dry_run(session: "Session", plan: "Plan", as_json: bool) -> "Plan":
    """Print the plan, and return it with what sbatch has against it."""
    from slurmtui.rerun.apply.send import ask_sbatch

    if not plan.blockers:
        try:
            for order in plan.orders[:_MOST_TRIALS]:
                ask_sbatch(session.cluster, order)
        except Refused as refusal:
            plan = plan._replace(blockers=[f"sbatch would refuse it: {refusal}"])
    print(_preview(plan), file=sys.stderr if as_json else sys.stdout)
    return plan


def _facts(session: "Session", jobs: "list[Job]", args: "Namespace", just_read: bool = False) -> "Facts":
    facts = _gather(session, jobs, args, just_read)
    if not args.set:
        return facts
    # To tell a parameter that only a log shows from one that does not exist.
    session.read_runs(source.jobs[0] for source in facts.sources[:_MOST_LOGS])
    return facts._replace(picture=facts.picture._replace(runs=session.picture.runs))


def _gather(session: "Session", jobs: "list[Job]", args: "Namespace", just_read: bool) -> "Facts":
    from slurmtui.rerun.request.downstream import downstream_of, read_downstream
    from slurmtui.rerun.request.gather import gather, rerun_targets

    if args.cause:
        failed = [job for job in jobs if job.ended and (job.state != "COMPLETED" or job.died or job.step_exit.bad)]
        session.read_causes(failed)
        picture = session.picture
        if not (jobs := [job for job in failed if picture.finding(job).cause == args.cause]):
            raise Refused(f"nothing there failed with the cause {args.cause}")
    if args.copy:
        return gather(session, jobs, just_read=just_read, copying=True)
    targets = rerun_targets(jobs, session.picture, args.any_state)
    downstream = downstream_of(targets, read_downstream(session, targets)) if args.downstream else []
    if downstream:  # Those that were rerun without it are no mistake.
        targets = [job for job in targets if not session.picture.saved.rerun_of(job)]
    if not targets:
        targets, downstream = downstream, []
    return gather(session, targets, args.any_state, just_read, downstream=downstream)


def _confirmed(plan: "Plan", yes: bool) -> bool:
    """Raise Refused unless the plan may go. Return whether the user was asked, which takes time."""
    from slurmtui.rerun.plan.preview import changes_in_words

    if plan.blockers:
        raise Refused(" ".join(plan.blockers))
    open_concerns = [concern for concern in plan.concerns if not yes or concern.kind in _NEEDS_MORE_THAN_YES]
    if not open_concerns:
        for sentence in (*(concern.text for concern in plan.concerns), *changes_in_words(plan), *plan.notes):
            say(sentence)
        return False
    if not (sys.stdin.isatty() and sys.stderr.isatty()):
        ways = dict.fromkeys(_WAYS.get(each.kind, "accept it with --yes") for each in open_concerns)
        raise Refused(f"{' '.join(each.text for each in open_concerns)} Nothing was rerun: {'; '.join(ways)}.")
    if not user_agrees(f"{_preview(plan)}\nGo on?"):
        raise Refused("nothing was rerun")
    return True


def _planned(plan: "Plan") -> list[dict[str, object]]:
    """As the result, but a job that would be submitted has no id yet."""
    return [
        {
            "of": each.id,
            "id": None if order.submit else each.id,
            "nodes": job.nodes if job in order.places and order.places[job].required else [],
            "exact": plan.exact,
            "concerns": [concern.text for concern in plan.concerns],
            "notes": plan.notes,
        }
        for order in plan.orders
        for job in order.jobs
        for each in job.singly()
    ]
