"""`slurmtui list`."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

from slurmtui.cli.arguments import Parser, add_selection
from slurmtui.system.errors import BadInput

if TYPE_CHECKING:
    from argparse import Namespace

    from slurmtui.rows.row import Row
    from slurmtui.session.session import Session

_MOST_READ = 1000  # Jobs that have not completed, for their parameters.


def parser() -> Parser:
    options = Parser("list", demo=True, user=True, clusters=True)
    add_selection(options)
    options.add_argument("--tasks", action="store_true", help="a row for each array task")
    options.add_argument("--use", action="store_true", help="with --json or --csv: what each used of its request")
    formats = options.add_mutually_exclusive_group()
    formats.add_argument("--json", action="store_true", help="print one JSON array")
    formats.add_argument("--csv", action="store_true", help="print CSV that is safe to open in a spreadsheet")
    return options


def main(words: list[str], stack: ExitStack) -> int:
    args = parser().parse_intermixed_args(words)
    if args.use and not (args.json or args.csv):
        raise BadInput("--use needs --json or --csv")
    return list_jobs(args, stack, args.use)


def list_jobs(args: "Namespace", stack: ExitStack, with_use: bool = False) -> int:
    from slurmtui.cli import tables
    from slurmtui.cli.clusters import on_each, open_shares
    from slurmtui.cli.reading import print_json
    from slurmtui.rows.filters import filtered
    from slurmtui.rows.picture import Picture

    filtered((), args.filter, Picture(), 0)  # A mistake in it should not cost Slurm a call.
    shares = open_shares(stack, args, args.jobs, 0 if args.jobs else args.since)
    listings, status = on_each(shares, lambda session, named: _read(session, named, args, with_use))
    listed = [pair for listing in listings for pair in listing]
    if len(listings) > 1:
        listed.sort(key=lambda pair: (not pair[0].flagged, all(job.ended for job in pair[0].jobs)))
    entries = [entry for _, entry in listed]
    if args.json:
        print_json(entries)
    elif args.csv:
        from slurmtui.cli.use import FIELDS

        tables.write_csv(entries, sys.stdout, FIELDS if with_use else ())
    else:
        sys.stdout.writelines(tables.text_lines(entries))
    return status


def _read(session: "Session", named: Sequence[str], args: "Namespace", with_use: bool) -> "list[tuple[Row, Any]]":
    """One cluster's rows, each with its cells or its object."""
    from slurmtui.cli import tables
    from slurmtui.rows.filters import filtered, reads_runs

    is_text = not (args.json or args.csv)
    needs_parameters = not is_text or reads_runs(args.filter)
    rows = _named(session, named, needs_parameters) if named else _recent(session, needs_parameters)
    if is_text and any(job.queued and job.queued.required_nodes for job in session.queued):
        session.read_nodes()

    picture, now = session.picture, session.cluster.now()
    named_picture = picture._replace(cluster=session.label) if args.filter else picture
    rows = filtered(list(_entries(rows, args.tasks)), args.filter, named_picture, now)
    entries = tables.cells(rows, picture, now, session.id_suffix) if is_text else _objects(session, rows, with_use)
    return list(zip(rows, entries, strict=True))


def _named(session: "Session", words: Sequence[str], needs_parameters: bool) -> "Sequence[Row]":
    from slurmtui.cli.reading import read_named, with_siblings
    from slurmtui.rows.arrange import cut_down

    rows = read_named(session, words, all_runs=True)
    session.read_causes(job for row in rows for job in row.troubled)
    session.read_failed_steps(job for row in rows for job in row.jobs)
    if needs_parameters:
        session.read_parameters(with_siblings(session.picture, rows))
    # A dismissed cause may cover some of them, now that their causes are known.
    return [cut_down(session.picture.by_key[row.key], row.jobs) if row.flagged else row for row in rows]


def _recent(session: "Session", needs_parameters: bool) -> "Sequence[Row]":
    from slurmtui.cli.reading import read_all
    from slurmtui.rows.row import before_ended
    from slurmtui.rows.siblings import live_namesakes

    picture = read_all(session)
    if needs_parameters:
        jobs = [job for row in before_ended(picture.rows) for job in row.jobs]
        jobs += [job for row in picture.rows[:_MOST_READ] for job in row.jobs if job.state != "COMPLETED"]
    else:
        jobs = list(live_namesakes(picture))
    session.read_parameters(jobs[:_MOST_READ])
    return session.picture.rows


def _objects(session: "Session", rows: "Sequence[Row]", with_use: bool) -> list[dict[str, Any]]:
    from slurmtui.cli import tables
    from slurmtui.rows.siblings import Siblings

    picture, now = session.picture, session.cluster.now()
    siblings, cluster = Siblings(picture), session.label
    entries = [tables.as_object(row, picture, now) | tables.run_keys(row, siblings, cluster) for row in rows]
    if with_use:
        from slurmtui.cli.use import read_use

        for entry, use in zip(entries, read_use(session, rows, now), strict=True):
            entry["use"] = use
    return entries


def _entries(rows: "Sequence[Row]", tasks: bool) -> "Iterator[Row]":
    """An array is one entry unless its tasks were asked for. A heterogeneous job is one for each part."""
    from slurmtui.rows.arrange import single_rows

    for row in rows:
        if row.counts is None or (row.is_array and not tasks and not row.partial):
            yield row
        else:
            yield from single_rows(row)
