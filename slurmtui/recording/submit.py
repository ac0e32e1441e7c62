"""Passing a call on to the real sbatch, and catching the id that it prints."""

import os
import re
import select
import signal
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress

from slurmtui.recording.call import SbatchCall
from slurmtui.recording.foreground import start_sbatch, write_all
from slurmtui.sbatch.options import value_of

_ID_LINE = re.compile(rb"(Submitted batch job )?([0-9]{1,10})(?:(?:;| on cluster )(\S+))?\n")
# What --quiet hides. A complaint about the command line is printed before that option counts.
_CHATTER = rb"sbatch: (?!error|fatal|unrecognized option|invalid option|option )"


def submit(program: str, call: SbatchCall, meanwhile: Callable[[], object], on_id: Callable[[int, str], None]) -> int:
    """Return sbatch's status. `on_id` gets the id, and the cluster if sbatch names one, even while --wait goes on."""
    words = call.words_that_print_the_id()
    quiet = words != call.words
    # A bare number may be a site wrapper's notice, unless it was asked for.
    bare = call.script is None or value_of(call.all_options, "parsable") is not None
    pipes = {number: os.pipe() for number in ((1, 2) if quiet else (1,))}
    child = start_sbatch(program, words, call.environment, {number: ends[1] for number, ends in pipes.items()})
    for _, theirs in pipes.values():
        os.close(theirs)
    meanwhile()
    seen = unread = False
    for number, line in _lines({ours: number for number, (ours, _) in pipes.items()}):
        if number == 2:
            _complain(line)
            continue
        found = None if seen else _ID_LINE.fullmatch(line)
        found = found if found and (found[1] or bare) else None
        try:
            write_all(1, b"" if quiet and found else line)
        except OSError as error:
            unread = isinstance(error, BrokenPipeError)
        if found:
            seen = True
            on_id(int(found[2]), os.fsdecode(found[3] or b""))
    status = child.wait()
    return -signal.SIGPIPE if unread else status


def _lines(outputs: Mapping[int, int]) -> Iterator[tuple[int, bytes]]:
    """Each line as it comes, with the number of its output. `outputs` has those numbers by descriptor."""
    unfinished = dict.fromkeys(outputs, b"")
    waiting = select.poll()
    for descriptor in outputs:
        waiting.register(descriptor, select.POLLIN)
    while unfinished:
        for descriptor, _ in waiting.poll():
            data = os.read(descriptor, 1 << 16)
            *lines, unfinished[descriptor] = (unfinished[descriptor] + data).split(b"\n")
            for line in lines:
                yield outputs[descriptor], line + b"\n"
            if not data:
                waiting.unregister(descriptor)
                os.close(descriptor)
                yield outputs[descriptor], unfinished.pop(descriptor)


def _complain(line: bytes) -> None:
    if not re.match(_CHATTER, line):
        with suppress(OSError):
            write_all(2, line)
