"""`slurmtui compare`."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from math import isfinite
from typing import TYPE_CHECKING, Any

from slurmtui.cli.arguments import JOB_HELP, Parser
from slurmtui.system.errors import BadInput, CannotSave
from slurmtui.system.text import clean

if TYPE_CHECKING:
    from slurmtui.model.job import Job
    from slurmtui.progress.curve import Curve
    from slurmtui.rows.comparison import Comparison
    from slurmtui.session.session import Session

_CHART_WIDTH, _CHART_HEIGHT = 80, 14
_WIDEST_TABLE = 200


def parser() -> Parser:
    options = Parser(
        "compare",
        demo=True,
        user=True,
        clusters=True,
        epilog="One job alone is compared with its siblings, and one array with its reruns and originals.",
    )
    options.add_argument("jobs", nargs="*", metavar="JOB", help=JOB_HELP)
    options.add_argument("--pin", metavar="NAME", help="the runs of this pin, in order, with their spread")
    options.add_argument("--metric", metavar="NAME", help="sort by this and draw it (default: the loss)")
    formats = options.add_mutually_exclusive_group()
    formats.add_argument("--json", action="store_true", help="print one JSON object")
    formats.add_argument("--csv", action="store_true", help="print CSV that is safe to open in a spreadsheet")
    return options


def main(words: list[str], stack: ExitStack) -> int:
    args = parser().parse_intermixed_args(words)
    if not args.jobs and args.pin is None:
        raise BadInput("compare needs jobs or --pin; see slurmtui compare --help")
    from slurmtui.cli.clusters import on_each, open_shares
    from slurmtui.cli.pins import find_pin
    from slurmtui.cli.reading import print_json
    from slurmtui.session.comparing import read_comparison, read_curves

    shares = open_shares(stack, args, args.jobs)
    pins = {} if args.pin is None else find_pin([share.session for share in shares], args.pin)

    def jobs_on(session: "Session", words: list[str]) -> "tuple[Session, list[Job]]":
        named = _named(session, words, alone=not pins and len(shares) == 1) if words else []
        pinned = _of_pin(session, pins[session]) if session in pins else []
        return session, list({job.attempt: job for job in (*pinned, *named)}.values())

    found, status = on_each(shares, jobs_on)
    jobs = dict(found)
    comparison = read_comparison(jobs, args.metric, sort=args.pin is None or args.metric is not None)
    clusters = {session.id_suffix: session.label for session in jobs}
    if args.json:
        print_json(_as_object(comparison, clusters))
    elif args.csv:
        _write_csv(comparison, clusters)
    else:
        print("\n".join(_lines(comparison, read_curves(jobs, comparison), with_spread=args.pin is not None)))
    return status


def _named(session: "Session", words: Sequence[str], alone: bool) -> "list[Job]":
    from slurmtui.cli.reading import read_named
    from slurmtui.rows.comparison import whole_sweep
    from slurmtui.rows.siblings import Siblings

    rows = read_named(session, words)
    if alone and len(rows) == 1 and rows[0].is_array and not rows[0].partial:
        if originals := {rerun.base for rerun in session.picture.saved.reruns_behind(rows[0].jobs[0])}:
            session.name_jobs(originals)
            session.refresh(originals)
        return whole_sweep(rows[0], session.picture)
    jobs = [job for row in rows for job in row.jobs]
    if len(jobs) != 1 or not alone:
        return jobs
    picture = session.read_history_since(jobs[0].submit - session.settings.history)
    return Siblings(picture).of(jobs[0]) or jobs


def _of_pin(session: "Session", name: str) -> "list[Job]":
    from slurmtui.model.ids import brief_ids
    from slurmtui.store.pins import attempts_of, off_pin_words, off_their_pin, runs_of, save_nodes
    from slurmtui.store.records import base_of
    from slurmtui.system.notices import say

    keys = runs_of(session.store, name)
    session.name_jobs(map(base_of, keys))
    by_key = session.refresh(set(map(base_of, keys))).by_key if keys else {}
    known = [key for key in keys if str(base_of(key)) in by_key]
    jobs = [job for key in known for job in attempts_of(key, by_key[str(base_of(key))].jobs)]
    with suppress(CannotSave):  # It holds for this process all the same.
        save_nodes(session.store, lambda base: session.picture.snapshot.jobs.get(base, ()))
    if moved := off_their_pin(session.store, jobs).get(name, []):
        say(f"left out: {brief_ids(moved, suffix=session.id_suffix)} {off_pin_words(name, moved)}")
    return [job for job in jobs if job not in moved]


def _as_object(comparison: "Comparison", clusters: Mapping[str, str]) -> dict[str, Any]:
    """`clusters` has the name for each suffix of an id."""
    runs = [
        {
            "id": entry.job.id,
            "cluster": clusters[entry.id_suffix],
            "name": entry.job.name,
            "state": entry.job.state,
            "died": entry.job.died,
            "elapsed": entry.elapsed,
            "nodes": entry.job.nodes,
            "parameters": entry.parameters,
            "metrics": {name: value if isfinite(value) else None for name, value in entry.metrics.items()},
        }
        for entry in comparison.entries
    ]
    spreads = {name: spread._asdict() for name, spread in comparison.spreads().items()}
    return {"metric": comparison.metric, "runs": runs, "spread": spreads}


def _write_csv(comparison: "Comparison", clusters: Mapping[str, str]) -> None:
    import csv

    from slurmtui.cli.tables import csv_cell

    fields = ("id", "cluster", "name", "state", "died", "elapsed")
    parameters = list(dict.fromkeys(name for entry in comparison.entries for name in entry.parameters))
    taken = {*fields, "nodes", *comparison.metrics}
    titles = [f"parameter.{name}" if name in taken else name for name in parameters]
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(map(csv_cell, (*fields, "nodes", *titles, *comparison.metrics)))
    for run in _as_object(comparison, clusters)["runs"]:
        cells = [*(run[field] for field in fields), " ".join(run["nodes"])]
        cells += [run["parameters"].get(name) for name in parameters]
        writer.writerow(map(csv_cell, (*cells, *map(run["metrics"].get, comparison.metrics))))


def _lines(comparison: "Comparison", curves: "Sequence[Curve]", with_spread: bool) -> Iterator[str]:
    from slurmtui.rows.chart import chart

    titles, *lines = comparison.table(_WIDEST_TABLE)
    drawn = chart(curves, comparison.labels(len(curves), _CHART_WIDTH // 3), _CHART_WIDTH, _CHART_HEIGHT)
    yield f"    {titles}"
    for place, (entry, line) in enumerate(zip(comparison.entries, lines, strict=True), start=1):
        yield f"{place if drawn and place <= len(curves) else ' '} {entry.mark[0]} {line}"
    if with_spread:
        yield ""
        yield from (clean(f"{name}: {spread}") for name, spread in comparison.spreads().items())
    if drawn:
        yield from ("", clean(comparison.metric or ""))
        yield from ("".join(text for text, _ in line).rstrip() for line in drawn)
