"""CloudAI's slurm-job.toml, which tells of a job when accounting cannot."""

import os
from typing import Any

from slurmtui.logs.job_ids import read_ends
from slurmtui.logs.launchers import BRIDGE_LOGS
from slurmtui.logs.patterns import escape
from slurmtui.model import hostlist
from slurmtui.model.job import FINAL, UNKNOWN, Exit, Job, Tres
from slurmtui.system.files import Files

RECORD = "slurm-job.toml"


def read_record(files: Files, path: str) -> Job | None:
    """None for a dry run, and for a file that is missing or damaged."""
    import tomllib  # Costs 5 ms, and most runs meet no such file.

    try:
        record = tomllib.loads(read_ends(files, path, 2 * 1024**2))
        return _job(files, record, path) if type(record["job_id"]) is int and record["job_id"] > 0 else None
    except (ValueError, KeyError, TypeError, AttributeError, OverflowError, RecursionError):
        return None


def _job(files: Files, record: dict[str, Any], path: str) -> Job:
    folder, written = os.path.dirname(path), files.status(path)
    listed = record.get("nodes")
    nodes = [node for node in listed if node and node != "None assigned"] if isinstance(listed, list) else []
    state, _, canceller = record.get("state", "").partition(" by ")
    start, end = _moment(files, record.get("start_time")), _moment(files, record.get("end_time"))
    end = end or int(written.st_mtime if written else 0)
    stdout, stderr = ("common.out", "common.err") if record.get("is_single_sbatch") else ("stdout.txt", "stderr.txt")
    if any(files.status(os.path.join(folder, name)) for name in BRIDGE_LOGS):
        stderr = stdout  # Its logs are NeMo-Run's, further down.
    return Job(
        base=record["job_id"],
        raw_id=record["job_id"],
        submit=start or end,  # The file has no submit time.
        name=str(record.get("name", "")),
        state=state if state in FINAL else UNKNOWN,
        start=None if listed == ["None assigned"] else start,
        end=end,
        elapsed=int(record.get("elapsed_time_sec", 0)),
        exit=_exit(record.get("exit_code", ""), state),
        cancelled_by=int(canceller) if canceller.isdecimal() else None,
        node_list=hostlist.compress(nodes),
        tres=Tres(nodes=len(nodes)),
        work_dir=folder,  # Not job_root, since the results may have been moved.
        stdout=escape(os.path.join(folder, stdout)),
        stderr="" if stderr == stdout else escape(os.path.join(folder, stderr)),
    )


def _exit(text: str, state: str) -> Exit:
    code, _, signal = text.partition(":")
    killed = int(signal or 0) if state != "OUT_OF_MEMORY" else 0  # There 125 is no signal.
    exited = bool(code) and state in ("COMPLETED", "FAILED") and not killed
    return Exit(int(code) if exited else None, killed or None)


def _moment(files: Files, text: object) -> int | None:
    from datetime import datetime

    try:
        moment = datetime.fromisoformat(str(text))
        return int(moment.timestamp() if moment.tzinfo else files.machine.moment_of(moment.timetuple()[:6]))
    except ValueError:
        return None
