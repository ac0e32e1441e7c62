"""`slurmtui logs`."""

import gc
import os
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from itertools import zip_longest
from typing import TYPE_CHECKING

from slurmtui.cli.arguments import JOB_HELP, Parser
from slurmtui.system.errors import BadInput, LinkDown, Refused
from slurmtui.system.notices import say
from slurmtui.system.text import clean

if TYPE_CHECKING:
    from slurmtui.logs.found import Found, LogFile
    from slurmtui.logs.stream import LogStream
    from slurmtui.model.job import Attempt, Job
    from slurmtui.session.session import Session

_LOOK_EVERY = 0.3
_MOST_FOLLOWED = 200
_GIVE_UP_AFTER = 15


def parser() -> Parser:
    options = Parser("logs", demo=True, user=True, clusters=True)
    options.add_argument("jobs", nargs="+", metavar="JOB", help=f"{JOB_HELP}. Several logs come under their names")
    options.add_argument("-n", "--lines", type=int, metavar="N", help="only the last N lines of each log")
    how = options.add_mutually_exclusive_group()
    how.add_argument("-f", "--follow", action="store_true", help="go on printing until the job ends")
    how.add_argument("--paths", action="store_true", help="list all its log files instead, one a line")
    return options


def main(words: list[str], stack: ExitStack) -> int:
    args = parser().parse_intermixed_args(words)
    if not 0 <= (args.lines or 0) <= sys.maxsize:
        raise BadInput("--lines takes a number of lines, such as 20")
    from slurmtui.cli.clusters import on_each, open_shares

    shares, output = open_shares(stack, args, args.jobs), _Output()
    printers, status = on_each(shares, lambda session, named: _Printer(session, named, output, args.lines))
    output.headed = len(shares) > 1 or sum(job.weight for job in printers[0].jobs) > 1
    if args.follow:
        gc.enable()
        for _ in zip_longest(*map(_follow, printers)):
            time.sleep(_LOOK_EVERY)
    for printer in printers:
        if args.paths:
            printer.print_paths()
        elif not args.follow:
            printer.print([row.last_started(job) for row in printer.rows for job in row.jobs])
        if not (printer.found or printer.unreadable):
            say(printer.why_not_found())
        if printer.unreadable or not printer.found:
            status = status or 1
    return status


def _printed(found: "Found", job: "Job") -> "list[LogFile]":
    """Slurm's own logs. When those are empty, the script has sent its output elsewhere."""
    own = [file for file in found.files if file.kind in ("stdout", "stderr") or job.is_launch]
    if found.main and found.main not in own and not any(file.size for file in own):
        return [*own, found.main]
    return own


class _Output:
    """Standard output, with a heading wherever it turns to another file."""

    def __init__(self) -> None:
        self.headed = False
        self._last_name = ""

    def write(self, name: str, data: bytes) -> None:
        if self.headed and name != self._last_name:
            sys.stdout.buffer.write(f"==> {clean(name)} <==\n".encode())
        self._last_name = name
        sys.stdout.buffer.write(data)


class _Printer:
    """The logs of the jobs that were named on one cluster."""

    def __init__(self, session: "Session", words: Sequence[str], output: _Output, last_lines: int | None) -> None:
        from slurmtui.cli.reading import read_named
        from slurmtui.system.workers import Future

        self.session, self._output, self._last_lines = session, output, last_lines
        self.rows = read_named(session, words)
        self.jobs = [job for row in self.rows for job in row.jobs]
        self._begun = {job.attempt for row in self.rows for job in row.records if job.start is not None}
        self.found = False
        self.unreadable: set[str] = set()
        self._streams: dict[str, LogStream] = {}
        self._done: set[Attempt] = set()
        if not self.jobs:
            raise BadInput("no job was found there")
        # On a dead mount the main thread could not even be interrupted, so another tries first.
        if not Future(lambda: session.logs.find(self.jobs[0])).ends_within(_GIVE_UP_AFTER):
            raise Refused(f"the file system with the logs of {self.jobs[0].id} is not answering")

    def why_not_found(self) -> str:
        from slurmtui.session.job_logs import why_no_log

        where = f"{self.session.label}: " if self.session.id_suffix else ""
        return where + " ".join(why_no_log(self.jobs[0], self.session.logs.find(self.jobs[0])))

    def print_paths(self) -> None:
        attempts = [each for row in self.rows for job in row.jobs for each in reversed(row.attempts(job))]
        paths = dict.fromkeys(file.path for job in attempts for file in self.session.logs.find(job).files)
        sys.stdout.writelines(f"{clean(path)}\n" for path in paths)
        self.found = bool(paths)

    def print(self, jobs: "Sequence[Job]", following: bool = False) -> None:
        for job in jobs:
            if job.attempt in self._done or job.start is None:
                continue
            files = _printed(self.session.logs.find(job), job)
            self._output.headed |= self._last_lines is not None and len(files) > 1  # As tail does.
            for file in files:
                if file.path not in self.unreadable:
                    self._print_file(file, job, to_the_end=job.ended or not following)
            if job.ended:
                self._done.add(job.attempt)
        sys.stdout.buffer.flush()

    def _print_file(self, file: "LogFile", job: "Job", to_the_end: bool) -> None:
        from slurmtui.logs.files import Unreadable

        self.found = True
        if file.path not in self._streams:
            self._streams[file.path] = self._new_stream(file, job)
        try:
            self._streams[file.path].pump()
        except Unreadable as error:
            self.unreadable.add(file.path)
            say(f"cannot read {file.path}: {error}")
        if to_the_end:
            self._streams[file.path].finish()

    def _new_stream(self, file: "LogFile", job: "Job") -> "LogStream":
        from slurmtui.logs.stream import LogStream

        if file.caution:
            say(f"{file.path} may not be {job.id}'s own: {file.caution}")
        colour = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
        name = f"{file.path} on {self.session.label}" if self.session.id_suffix else file.path
        last_lines = self._last_lines if job.attempt in self._begun else None  # All of a later one's log is news.
        return LogStream(file.path, partial(self._output.write, name), colour, self.session.files, last_lines)


def _follow(printer: _Printer) -> Iterator[None]:
    """Yields after each look, until the jobs have ended."""
    from slurmtui.model.ids import compact_ids, parse_refs
    from slurmtui.model.job import UNKNOWN
    from slurmtui.rows.arrange import named_rows
    from slurmtui.session.schedule import backing_off

    session, jobs = printer.session, printer.jobs
    refs = parse_refs(" ".join(compact_ids(jobs)))
    if not all(job.ended for job in jobs):
        session.start(backing_off(), nodes=False)
    while any(job.in_queue and not job.ended for job in jobs):
        running = [job for job in jobs if job.running][:_MOST_FOLLOWED]
        try:
            printer.print([job for job in jobs if job.ended] + running, following=True)
        except LinkDown:  # It goes on from the same byte once the link is back.
            if session.files.machine.needs_login:
                raise
        yield
        jobs = [job for row in named_rows(session.picture, refs).values() for job in row.jobs]
    printer.print(jobs)
    if any(job.state == UNKNOWN for job in jobs):
        say("the job has left the queue")
