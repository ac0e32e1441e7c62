"""`slurmtui why`."""

from argparse import Namespace
from collections.abc import Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

from slurmtui.cli.arguments import JOB_HELP, Parser
from slurmtui.system.errors import BadInput
from slurmtui.system.notices import say
from slurmtui.system.text import clean, listed, minutes_up

if TYPE_CHECKING:
    from slurmtui.causes.finding import Finding
    from slurmtui.model.job import Job
    from slurmtui.rows.groups import Group
    from slurmtui.rows.picture import Picture
    from slurmtui.rows.row import Row
    from slurmtui.session.session import Session

_MOST_FLAGGED = 10  # Of each cluster.
_MOST_COMPLETED = 5
_READ_WITHIN = 3
_NO_FAILURE = "nothing has failed"


def parser() -> Parser:
    options = Parser("why", demo=True, user=True, clusters=True)
    options.add_argument("jobs", nargs="*", metavar="JOB", help=f"{JOB_HELP}. With none, those that are flagged")
    options.add_argument("--log", metavar="FILE", help="read this log instead; needs no Slurm")
    formats = options.add_mutually_exclusive_group()
    formats.add_argument("--json", action="store_true", help="print one JSON object")
    formats.add_argument("--report", action="store_true", help="print Markdown on several jobs, or a folder")
    return options


def _parse(words: list[str]) -> Namespace:
    options = parser()
    args = options.parse_intermixed_args(words)
    if args.log is not None and (args.jobs or args.report):
        options.error("--log takes no JOB and no --report")
    if args.log is not None and (args.host or args.clusters):
        options.error("--log reads a file of this machine, so it takes no -M or --host")
    if args.log is None and not args.jobs and (args.json or args.report):
        options.error("--report needs jobs or a folder" if args.report else "--json needs a JOB or --log FILE")
    return args


def main(words: list[str], stack: ExitStack) -> int:
    args = _parse(words)
    if args.log is not None:
        _print(_of_file(args.log), args.json)
        return 0
    from slurmtui.cli.clusters import on_each, open_shares

    shares = open_shares(stack, args, args.jobs, 0 if args.jobs else None)
    if args.report:
        from slurmtui.cli.report import report

        reports, status = on_each(shares, report)
        print("\n".join(reports), end="")
        return status
    found, status = on_each(shares, _rows_to_explain)
    rows = [pair for of_one in found for pair in of_one]
    if args.json and (len(rows) != 1 or len(shares) > 1):
        raise BadInput(f"why --json takes one job or array, unlike {listed(args.jobs)}; list --json takes any number")
    if not rows and args.jobs:
        raise BadInput("no job was found there")
    if not rows and not status:
        say("no job is flagged")
    _explain(rows, args.json)
    return status


def _explain(rows: "Sequence[tuple[Session, Row]]", as_json: bool) -> None:
    for number, (session, row) in enumerate(rows):
        if number:
            print()
        answer = _of_row(session, row, as_json)
        if not as_json:
            answer |= {"id": answer["id"] + session.id_suffix, "name": row.shown_name}
        _print(answer, as_json)


def _rows_to_explain(session: "Session", words: Sequence[str]) -> "list[tuple[Session, Row]]":
    from slurmtui.cli.reading import read_all, read_named

    if words:
        return [(session, row) for row in read_named(session, words, all_runs=True)]
    flagged = [row for row in read_all(session).rows if row.flagged]
    if len(flagged) > _MOST_FLAGGED:
        say(f"these are {_MOST_FLAGGED} of {len(flagged):,} flagged rows on {session.label}; slurmtui list has all")
    return [(session, row) for row in flagged[:_MOST_FLAGGED]]


def _print(answer: dict[str, Any], as_json: bool) -> None:
    from slurmtui.cli.reading import print_json

    if as_json:
        print_json(answer)
    else:
        print("\n".join(map(clean, _lines(answer))))


def _as_object(finding: "Finding") -> dict[str, Any]:
    frame = finding.frame
    return finding._asdict() | {
        "node": finding.node or None,
        "frame": {"path": frame.path, "line": frame.line} if frame else None,
        "hung_after": finding.hung_after or None,
        "advice": finding.advice,
    }


def _of_file(path: str) -> dict[str, Any]:
    from slurmtui.causes.diagnose import Diagnoser
    from slurmtui.logs.files import Unreadable, open_log
    from slurmtui.progress.follower import Follower
    from slurmtui.settings.load import load_settings

    settings = load_settings()
    try:
        answer = _as_object(Diagnoser(settings.rules).diagnose_file(path))
        with open_log(path) as log:
            progress = Follower(None, settings.metrics).look({path: log}, log.mtime)
    except Unreadable as error:
        raise BadInput(f"cannot read {path}: {error}") from error
    return answer | {"progress": progress.as_json(), "warnings": ["nan"] if progress.bad_loss else []}


def _of_row(session: "Session", row: "Row", as_json: bool) -> dict[str, Any]:
    from slurmtui.cli.tables import run_keys
    from slurmtui.model.ids import compact_ids
    from slurmtui.rows.arrange import cut_down
    from slurmtui.rows.groups import by_cause
    from slurmtui.rows.run_wording import warning_words
    from slurmtui.rows.siblings import Siblings

    cluster = session.cluster
    failed = _read_failures(session, row)
    picture, first = session.picture, row.jobs[0]
    siblings = Siblings(picture)
    row = cut_down(picture.row_of(first), row.jobs)
    whole = row.counts is not None and (len(row.jobs) > 1 or not row.partial)
    answer: dict[str, Any] = {
        "id": ",".join(compact_ids(row.jobs)) if row.partial else row.id,
        "name": row.name,
        "state": row.state if whole else first.state,
        "flagged": bool(row.flagged),
        "sets_apart": None,
    }
    groups = by_cause(failed, picture)
    if as_json:  # Programs get the first job's own summary, with no "e.g.".
        groups = [group._replace(finding=picture.finding(group.jobs[0])) for group in groups]
    waiting = next((job for job in (*row.troubled, *row.jobs) if job.pending), None)
    if groups:
        answer |= _of_group(groups[0], picture, cluster.uid)
        alike = groups[0].jobs if whole else siblings.failed_alike(groups[0].jobs[0])
        answer["sets_apart"] = siblings.sets_apart(alike) or None
    elif waiting:
        answer |= _of_waiting(session, waiting, bool(row.troubled))
    else:
        answer |= _of_run(session, row)
    if whole:
        answer["groups"] = [
            _of_group(group, picture, cluster.uid)
            | {"tasks": group.ids, "count": group.weight, "sets_apart": siblings.sets_apart(group.jobs) or None}
            for group in groups
        ]
    answer |= run_keys(row, siblings, session.label)
    answer["trouble"] = {job.id: warning_words(picture.run(job)) for job in row.warned}
    return answer | {"suspect_nodes": _suspect_nodes(failed, picture)}


def _read_failures(session: "Session", row: "Row") -> "list[Job]":
    """Return the jobs that need explaining, having read all that explains them."""
    from slurmtui.cli.reading import with_siblings
    from slurmtui.rows.wording import has_failed_step

    failed = [job for job in row.jobs if session.picture.failed_attempt(job)]
    failed = failed or [job for job in row.jobs if has_failed_step(job) or job.state == "CANCELLED"]
    if not session.read_causes(failed):
        say("the file system with its logs is not answering, so this is from Slurm's record alone")
    session.read_failed_steps(failed)
    session.read_suspects({row.name})
    session.read_parameters(with_siblings(session.picture, [row]))
    return failed


def _suspect_nodes(failed: "list[Job]", picture: "Picture") -> dict[str, str]:
    nodes = {node for job in failed for node in job.nodes}
    return {node: evidence for node, evidence in picture.suspects.items() if node in nodes}


def _of_waiting(session: "Session", job: "Job", is_stuck: bool) -> dict[str, Any]:
    from slurmtui.causes.finding import Finding
    from slurmtui.rows.pending import advice_while_waiting, fix_for, why_waiting
    from slurmtui.rows.stuck import find_stuck

    nodes = session.read_nodes().snapshot.nodes
    summary = why_waiting(job, nodes, session.cluster.now())
    advice = f"{fix_for(job).capitalize()}." if is_stuck else advice_while_waiting(job, nodes)
    if not is_stuck and (behind := find_stuck(session.queued, session.cluster.uid).get(job.attempt)):
        summary, advice = behind, "Ask why of that job. This one goes on once that is mended."
    return _as_object(Finding("none", summary)) | {"advice": advice}


def _of_run(session: "Session", row: "Row") -> dict[str, Any]:
    """For a job that has not failed."""
    from slurmtui.causes.finding import Finding
    from slurmtui.rows.run import ADVICE

    names = [name for job in row.warned for name in session.picture.run(job).warning_names]
    if not names and (error := _error_passed_over(session, row)):
        return _as_object(error) | {"advice": "Its script exited 0 all the same, so check its results."}
    advice = ADVICE[names[0]] if names else "Nothing needs doing."
    return _as_object(Finding("none", _NO_FAILURE)) | {"advice": advice}


def _error_passed_over(session: "Session", row: "Row") -> "Finding | None":
    """In the first few of its jobs that completed."""
    from slurmtui.session.own_cause import own_error
    from slurmtui.system.workers import Future

    def read() -> "Finding | None":
        for job in [job for job in row.jobs if job.state == "COMPLETED"][:_MOST_COMPLETED]:
            if error := own_error(session.logs.diagnoser, session.logs.find(job)):
                summary = f"{job.id} completed, though its log has an error: {error.summary}"
                return error._replace(cause="none", summary=summary)
        return None

    reading = Future(read)
    return reading.result() if reading.ends_within(_READ_WITHIN) else None


def _of_group(group: "Group", picture: "Picture", uid: int) -> dict[str, Any]:
    """The advice allows for what the user has already done."""
    from slurmtui.launchers.verdict import handled_by
    from slurmtui.model.ids import brief_ids
    from slurmtui.rows.run_wording import time_needed
    from slurmtui.rows.wording import fate_words, remark

    assert group.finding
    answer = _as_object(group.finding)
    latest = [(job, picture.row_of(job).latest(job)) for job in group.jobs]
    if reruns := [later for job, later in latest if later is not job]:
        states = ", ".join(sorted({later.state for later in reruns}))
        advice = f" {answer['advice']}" if len(reruns) < len(latest) else ""
        return answer | {"advice": f"Already rerun as {brief_ids(reruns)} ({states}).{advice}"}
    row, job = picture.row_of(group.jobs[0]), group.jobs[0]
    if (fate := row.fate_of(job)) and fate.id:
        return answer | {"advice": f"It was {fate_words(fate._replace(job=None))}."}
    if manager := handled_by(job, picture.saved.handled, uid):
        return answer | {"advice": f"Nothing needs doing: {manager} has dealt with it."}
    if job in row.flagged and (said := remark([job], picture).removeprefix(" · ")):
        return answer | {"advice": f"{answer['advice']} {said.capitalize()}.".strip()}
    if all(job.cancelled_by == uid for job in group.jobs):
        summary = answer["summary"].removesuffix(f" by uid {uid}")
        return answer | {"summary": summary, "advice": "It was cancelled by its owner."}
    if job.state == "TIMEOUT" and not group.finding.hung_after and (needed := time_needed(job, picture)):
        return answer | {"advice": f"{answer['advice']} Its log shows that it needs about {minutes_up(needed)}."}
    return answer


def _lines(answer: dict[str, Any]) -> list[str]:
    lines = [f"{answer['id']} {answer['name']}: {answer['state']}"] if "id" in answer else []
    trouble = _trouble_lines(answer)
    if trouble and answer["summary"] == _NO_FAILURE:
        return [*lines, *trouble, f"  {answer['advice']}"]
    for each in answer.get("groups") or [answer]:
        tasks = f" in {each['count']:,}: {each['tasks']}" if "tasks" in each else ""
        lines.append(each["summary"] + ("" if each["cause"] == "none" else f" ({each['cause']})") + tasks)
        if each["file"]:
            where = f":{each['line']}" if each["line"] else f", byte {each['offset']:,}"
            lines += [f"  {each['file']}{where}", f"  > {each['evidence']}"]
        elif each["evidence"]:
            lines += ["  Its log has been overwritten or removed since. It said:", f"  > {each['evidence']}"]
        if frame := each["frame"]:
            lines.append(f"  Raised in {frame['path']}:{frame['line']}")
        if apart := each.get("sets_apart"):
            lines.append(f"  {apart[0].upper()}{apart[1:]}.")
        lines.append(f"  {each['advice']}")
    lines += trouble
    return lines + [f"{node} looks at fault: {why}" for node, why in answer.get("suspect_nodes", {}).items()]


def _trouble_lines(answer: dict[str, Any]) -> list[str]:
    if "trouble" not in answer:  # It is of a file.
        return ["The loss has become NaN or infinite."] if answer["warnings"] else []
    return [f"{job_id} is in trouble: {words}" for job_id, words in answer["trouble"].items()]
