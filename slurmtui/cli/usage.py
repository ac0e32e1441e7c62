"""`slurmtui usage`."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

from slurmtui.cli.arguments import Parser, checked, span_of_history
from slurmtui.system.notices import say
from slurmtui.system.text import clean, cut_apart, plural, span

if TYPE_CHECKING:
    from slurmtui.cli.hours import Period
    from slurmtui.session.session import Session

_DAY = 86400
_MOST_LOGS, _MOST_COMPLETED = 2000, 500
_MOST_NAMES = 15
_WIDEST_NAME = 29
_HEADINGS = {
    "jobs": "JOBS",
    "cpu_hours": "CPU HOURS",
    "lost_cpu_hours": "LOST",
    "gpu_hours": "GPU HOURS",
    "lost_gpu_hours": "LOST",
}


def parser() -> Parser:
    options = Parser("usage", demo=True, user=True, clusters=True)
    options.add_argument(
        "--since",
        type=checked(span_of_history),
        default=30 * _DAY,
        metavar="30d",
        help="how far back (default: 30 days)",
    )
    options.add_argument("--json", action="store_true", help="print one JSON object")
    return options


def main(words: list[str], stack: ExitStack) -> int:
    args = parser().parse_args(words)
    from slurmtui.cli.clusters import on_each, open_shares
    from slurmtui.cli.hours import usage
    from slurmtui.cli.reading import print_json

    shares = open_shares(stack, args, history=args.since)
    periods, status = on_each(shares, lambda session, _: _read(session, args.since))
    used = usage(periods)
    if args.json:
        print_json(used)
    else:
        print("\n".join(map(clean, _lines(used, span(args.since), by_cluster=len(shares) > 1))))
    return status


def _read(session: "Session", seconds: float) -> "Period":
    from slurmtui.cli.hours import Period, costliest
    from slurmtui.cli.reading import tidy

    now = session.cluster.now()
    since = now - seconds
    # A completed job is lost too if its script hid its program's death.
    answered = session.read_runs(costliest("used", session.refresh(), since, now)[:_MOST_COMPLETED])
    failures = costliest("lost", session.picture, since, now)
    if not (answered and session.read_causes(failures[:_MOST_LOGS])):
        say("a file system with logs is not answering, so some causes are from Slurm's record alone")
    if len(failures) > _MOST_LOGS:
        say(f"only the logs of the {_MOST_LOGS:,} costliest failures were read; the rest go by Slurm's record")
    tidy(session)
    return Period(session.label, session.picture, since, now)


def _lines(used: Mapping[str, Any], period: str, by_cluster: bool) -> Iterator[str]:
    total = used["total"]
    if not total["jobs"]:
        yield f"No job ran in the last {period}."
        return
    yield f"In the last {period}, {plural(total['jobs'], 'job')} used:"
    for kind in ("cpu", "gpu"):
        if hours := total[f"{kind}_hours"]:
            lost = total[f"lost_{kind}_hours"]
            yield f"  {_hours(hours)} {kind.upper()} hours, of which {_hours(lost)} ({lost / hours:.0%}) were lost"
    columns = [key for key in _HEADINGS if "gpu" not in key or total["gpu_hours"]]
    if by_cluster:
        yield from _table("CLUSTER", [(each["cluster"], each) for each in used["clusters"]], columns)
    yield from _table("ACCOUNT", [(each["account"] or "-", each) for each in used["accounts"]], columns)
    yield from _table("NAME", [(each["name"], each) for each in used["names"][:_MOST_NAMES]], columns)
    if more := len(used["names"][_MOST_NAMES:]):
        yield f"and {more:,} more; --json has all"
    causes = [("no cause found" if each["cause"] == "none" else each["cause"], each) for each in used["lost"]]
    yield from _table("LOST TO", causes, [key for key in columns if "lost" not in key])
    if (cancelled := used["cancelled"])["jobs"]:
        gpus = f" and {_hours(cancelled['gpu_hours'])} GPU" if cancelled["gpu_hours"] else ""
        yield ""
        yield f"Not counted as lost: {_hours(cancelled['cpu_hours'])} CPU{gpus} hours in cancelled jobs."


def _table(heading: str, rows: Sequence[tuple[str, Mapping[str, Any]]], columns: Sequence[str]) -> Iterator[str]:
    if rows:
        yield ""
        yield f"{heading:{_WIDEST_NAME}}" + "".join(f" {_HEADINGS[key]:>9}" for key in columns)
    for name, figures in rows:
        shown = cut_apart(name, (other for other, _ in rows), _WIDEST_NAME)
        cells = (f"{figures[key]:,}" if key == "jobs" else _hours(figures[key]) for key in columns)
        yield f"{shown:{_WIDEST_NAME}}" + "".join(f" {cell:>9}" for cell in cells)


def _hours(hours: float) -> str:
    if 0 < hours < 0.05:
        return "<0.1"
    return f"{hours:,.1f}" if 0 < hours < 100 else f"{hours:,.0f}"
