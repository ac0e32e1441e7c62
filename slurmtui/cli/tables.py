"""Rows as plain text, JSON and CSV."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, TextIO

from slurmtui.model.job import Job
from slurmtui.rows.columns import time_used
from slurmtui.rows.groups import by_cause
from slurmtui.rows.pending import why_waiting
from slurmtui.rows.picture import Picture
from slurmtui.rows.row import Row
from slurmtui.rows.run_wording import percent, shown_mark, shown_why, work_done
from slurmtui.rows.siblings import Siblings, written
from slurmtui.rows.wording import has_failed_step
from slurmtui.system.text import clean, minutes

if TYPE_CHECKING:
    from slurmtui.progress.record import Progress

_CSV_FIELDS = (
    *("id", "name", "state", "exit_code", "signal", "nodes", "flagged", "rerun_of", "rerun_as", "cause", "why"),
    *("partition", "account", "gpus", "submit", "start", "end", "elapsed", "tasks"),
    *("cluster", "parameters", "fraction", "finish", "loss", "warnings"),
)
_WIDEST_NAME = 40
_MOST_LABELS = 2000  # Rows whose names are followed by their parameters.


def _id(row: Row) -> str:
    return row.id if row.counts else row.jobs[0].id


def as_object(row: Row, picture: Picture, now: float) -> dict[str, Any]:
    job, cause, why = _job_and_cause(row, picture, now)
    rerun_as = next((fate.id for fate in row.fates.values() if fate.kind == "rerun"), None) if row.fates else None
    rerun_of = picture.saved.original(job) if picture.saved.rerun_by_id else None
    entry: dict[str, Any] = {
        "id": _id(row),
        "name": job.name,
        "state": row.state,
        "exit_code": job.exit.code,
        "signal": job.exit.signal,
        "nodes": job.nodes,
        "flagged": bool(row.flagged),
        "rerun_of": rerun_of or (job.id if row.earlier and not row.counts and _we_requeued(row, picture) else None),
        "rerun_as": rerun_as,
        "cause": cause,
        "why": why,
        "partition": job.partition,
        "account": job.account,
        "gpus": job.tres.gpus,
        "submit": job.submit,
        "start": job.start,
        "end": job.end,
        "elapsed": max(0, time_used(row, now)),
    }
    if row.counts:
        entry |= _array_keys(row, job)
        entry["rerun_of"] = rerun_of and rerun_of.partition("_")[0]
        entry["rerun_as"] = rerun_as and rerun_as.partition("_")[0]
    return entry


def _job_and_cause(row: Row, picture: Picture, now: float) -> tuple[Job, str | None, str | None]:
    """The job that stands for a row, its cause, and why it failed or waits."""
    job = row.jobs[0]
    if row.troubled and (failed := [each for each in row.flagged or row.troubled if each.ended]):
        job = by_cause(failed, picture)[0].jobs[0]
        finding = picture.finding(job)
        return job, finding.cause, finding.summary
    if row.troubled or job.pending:
        return job, None, why_waiting((row.flagged or row.troubled or row.jobs)[0], picture.snapshot.nodes, now)
    if has_failed_step(job):
        return job, None, picture.finding(job).summary
    return job, None, None


def _array_keys(row: Row, job: Job) -> dict[str, Any]:
    """An array's exit is that of a task in its overall state, once all have ended."""
    ended = all(each.ended for each in row.jobs)
    typical = next((each for each in (job, *row.jobs) if each.state == row.state), None) if ended else None
    return {
        "exit_code": typical.exit.code if typical else None,
        "signal": typical.exit.signal if typical else None,
        "nodes": sorted({node for each in row.jobs for node in each.nodes}),
        "submit": min(each.submit for each in row.records),
        "start": min((each.start for each in row.jobs if each.start), default=None),
        "end": max(each.end or 0 for each in row.jobs) if ended else None,
        "tasks": row.counts,
    }


def _we_requeued(row: Row, picture: Picture) -> bool:
    return any(map(picture.saved.rerun_of, row.attempts(row.jobs[0])[-2:-1]))


def run_keys(row: Row, siblings: Siblings, cluster: str) -> dict[str, Any]:
    """For several jobs: the parameters that all share, and the warnings that any has."""
    picture = siblings.picture
    parameters = siblings.parameters(row.jobs[0])
    for job in row.jobs[1:]:
        if not parameters:
            break
        own = siblings.parameters(job)
        parameters = {name: value for name, value in parameters.items() if own.get(name) == value}
    progress = picture.run(row.jobs[0]).progress if len(row.jobs) == 1 else None
    return {
        "cluster": cluster,
        "parameters": parameters,
        "progress": progress_object(progress, row.jobs[0].running) if progress else None,
        "warnings": list(dict.fromkeys(name for job in row.warned for name in picture.run(job).warning_names)),
    }


def progress_object(progress: "Progress", is_running: bool) -> dict[str, object] | None:
    """A run that has stopped has no finish."""
    return (progress if is_running else progress._replace(estimate=None)).as_json()


def write_csv(entries: Sequence[dict[str, Any]], file: TextIO, more_fields: Sequence[str] = ()) -> None:
    import csv

    fields = (*_CSV_FIELDS, *more_fields)
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(fields)
    for entry in entries:
        flat = entry | (entry["progress"] or {}) | (entry.get("use") or {})
        flat["nodes"] = " ".join(entry["nodes"])
        flat["tasks"] = written(entry.get("tasks", {}))
        flat["parameters"] = written(entry["parameters"])
        flat["loss"] = flat.get("metrics", {}).get("loss")
        flat["warnings"] = " ".join(entry["warnings"])
        writer.writerow([csv_cell(flat.get(field)) for field in fields])


def csv_cell(value: object) -> object:
    if not isinstance(value, str):
        return str(value).lower() if isinstance(value, bool) else value
    text = clean(value)
    # A spreadsheet runs a cell that starts so as a formula. Some also split on a semicolon.
    if ";" in text:
        text = ";".join(map(_disarmed, text.split(";")))
    return _disarmed(text)


def _disarmed(text: str) -> str:
    return f"'{text}" if text.lstrip(' "').startswith(("=", "+", "-", "@")) else text


def cells(rows: Sequence[Row], picture: Picture, now: float, id_suffix: str) -> Iterator[tuple[str, ...]]:
    siblings = Siblings(picture)
    for number, row in enumerate(rows):
        used, why = time_used(row, now), shown_why(row, picture, now)[0]
        if not row.counts and (share := work_done(row.jobs[0], picture)) is not None:
            why = f"{percent(share)} · {why}"
        name = f"{row.shown_name} {siblings.label(row.jobs) if number < _MOST_LABELS else ''}".rstrip()
        if row.counts:
            counts = ", ".join(f"{count:,} {state.lower()}" for state, count in sorted(row.counts.items()))
            why = counts if why.endswith(" in all") else f"{why} ({counts})"
        time = minutes(used) if used >= 0 else ""
        yield shown_mark(row, picture)[0], _id(row) + id_suffix, clean(name), clean(row.state), time, clean(why)


def text_lines(rows: Sequence[tuple[str, ...]]) -> Iterator[str]:
    table = [(" ", "JOB", "NAME", "STATE", "TIME", "WHERE / WHY"), *rows]
    ids, names, states = (min(_WIDEST_NAME, max(len(line[column]) for line in table)) for column in (1, 2, 3))
    for mark, id_, name, state, time, why in table:
        yield f"{mark} {id_:{ids}}  {name:{names}}  {state:{states}}  {time:>6}  {why}".rstrip() + "\n"
