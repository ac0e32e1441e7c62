"""Starting Slurm's commands: environment, timeout, errors and the command log."""

import os
import re
import time
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from typing import NamedTuple

from slurmtui.model.site import CommandRun
from slurmtui.system.children import Command, Ending
from slurmtui.system.debug import debug
from slurmtui.system.errors import NoAccounting, RangeTooWide, Refused, SlurmUnavailable
from slurmtui.system.local_files import LOCAL
from slurmtui.system.machine import Machine
from slurmtui.system.process import outside_any_job
from slurmtui.system.workers import workers

TIMEOUT = 18.0  # Past Slurm's default MessageTimeout of 10 s, and soon enough to show `stale` within 20.
# These variables filter or reshape the output: SQUEUE_PARTITION=gpu silently hides jobs.
_HIDDEN = ("SQUEUE_", "SACCT_", "SINFO_", "SSTAT_", "SSHARE_", "SCANCEL_", "SCONTROL_", "SLURM_CLUSTERS")
_NO_ANSWER = (
    "Unable to contact slurm controller|Socket timed out|Zero Bytes were transmitted|Connection (refused|reset)"
    "|Communication connection failure|Unexpected (missing socket|message)|Insane message length|standby mode"
)
_LAST_OUTPUT = 2048
_LONGEST_KEPT = 4096  # Of a word in the log. Far more than is shown, so that a secret in that part is kept whole.
_NO_ROOM = "Resource temporarily unavailable|pthread_create|[Cc]annot fork"
_NO_DATABASE = "(?i)database|slurmdbd|persist|DBD_|accounting.storage|getting response"
# What every command of a site says when its slurm.conf was written for another release. Slurm calls these errors.
_ABOUT_THE_CONFIGURATION = (
    r"(?i)Ignoring |deprecated|defunct|obsolete|no longer (supported|used)|more than once|slurm\.conf"
)


class Extras(NamedTuple):
    """What a command needs besides its words."""

    timeout: float = TIMEOUT
    changes_jobs: bool = False
    epoch_times: bool = True  # Off for output that people read.
    stdin: bytes = b""
    environment: Mapping[str, str] | None = None
    folder: str | None = None
    umask: int | None = None
    with_stderr: bool = False  # sbatch --test-only answers there.


PLAIN = Extras()


def locate(program: str, machine: Machine = LOCAL.machine) -> str:
    if found := machine.find_program(program):
        return found
    if machine.host:
        raise SlurmUnavailable(f"Slurm's {program} is not on the PATH that a login to {machine.host} gives.")
    raise SlurmUnavailable(
        f"Slurm's {program} is not on PATH: run slurmtui on a login node, name one with --host, or try slurmtui --demo."
    )


class Runner:
    """With a cluster's name, every command goes to that other cluster of the site, as with Slurm's -M."""

    def __init__(self, machine: Machine = LOCAL.machine, cluster: str = "") -> None:
        self.machine, self.cluster = machine, cluster
        self.calls: deque[CommandRun] = deque(maxlen=200)
        self._closed = False

    def aimed(self, words: Sequence[str]) -> list[str]:
        """The command as it must be given to reach this runner's cluster."""
        program, *rest = words
        if not self.cluster or program == "sacctmgr" or rest == ["-V"]:
            return list(words)
        if program == "sstat":
            raise SlurmUnavailable(f"sstat cannot ask another cluster; log in to {self.cluster}, or use --host")
        if rest[:1] == ["--local"]:
            del rest[0]
        return [program, f"--clusters={self.cluster}", *rest]

    def text(self, words: Sequence[str], extras: Extras = PLAIN) -> str:
        return os.fsdecode(b"".join(self.stream(words, extras)))

    def stream(self, words: Sequence[str], extras: Extras = PLAIN) -> Iterator[bytes]:
        """Yield a command's output as it comes. It is only good if the iterator ends without an error."""
        words = self.aimed(words)
        at, started, error = time.time(), time.monotonic(), ""
        try:
            yield from self._run_when_there_is_room(words, extras)
        except (SlurmUnavailable, Refused) as failure:
            error = str(failure)
            raise
        finally:
            seconds = time.monotonic() - started
            debug("%.3f s", seconds, command=words)
            if error:
                debug("%s failed: %s", words[0], error)
            self.calls.append(CommandRun(at, tuple(word[:_LONGEST_KEPT] for word in words), seconds, error))

    def close(self) -> None:
        self._closed = True
        self.machine.end_commands(id(self))

    def _run_when_there_is_room(self, words: Sequence[str], extras: Extras) -> Iterator[bytes]:
        """Under `ulimit -u` a command may get no process or no thread. Our own threads then make way."""
        deadline = time.monotonic() + extras.timeout
        while True:
            answered = False
            try:
                for data in self._run(words, extras):
                    answered = True
                    yield data
                return
            except (SlurmUnavailable, Refused) as failure:
                never_started = isinstance(failure.__cause__, BlockingIOError)
                may_repeat = never_started or not (answered or extras.changes_jobs)
                if not (may_repeat and re.search(_NO_ROOM, str(failure))) or time.monotonic() > deadline:
                    raise
            workers.make_room()
            time.sleep(0.1)

    def _run(self, words: Sequence[str], extras: Extras) -> Iterator[bytes]:
        if self._closed:
            raise SlurmUnavailable("slurmtui is closing")
        program, environment = words[0], self._environment_for(extras)
        command = Command(words, environment, extras.timeout, extras.stdin, extras.folder, extras.umask, id(self))
        last_output = b""
        try:
            with closing(self.machine.run(command)) as output:
                while True:
                    data = next(output)
                    last_output = (last_output + data[-_LAST_OUTPUT:])[-_LAST_OUTPUT:]
                    yield data
        except StopIteration as stop:
            ending: Ending = stop.value
        except TimeoutError as error:
            raise SlurmUnavailable(f"{program} did not answer in {extras.timeout:.0f} s") from error
        except (OSError, ValueError) as error:
            locate(program, self.machine)
            raise (Refused if extras.changes_jobs else SlurmUnavailable)(f"cannot start {program}: {error}") from error
        if ending.status != 0 and extras.changes_jobs:  # A site's wrapper may refuse on standard output.
            raise _failure(program, ending.status, f"{last_output.decode(errors='replace')}\n{ending.complaints}", True)
        if ending.status != 0 or _failed_all_the_same(ending.complaints, bool(last_output)):
            raise _failure(program, ending.status, ending.complaints, extras.changes_jobs)
        if extras.with_stderr:
            yield ending.complaints.encode()

    def _environment_for(self, extras: Extras) -> Mapping[str, str]:
        if extras.environment is not None:
            return extras.environment
        today = outside_any_job(self.machine.environment())  # A new login to a far host may bring a new token.
        variables = {name: value for name, value in today.items() if not name.startswith(_HIDDEN)}
        variables |= {"SLURM_BITSTR_LEN": "0", "SLURM_TIME_FORMAT": "%s" if extras.epoch_times else "standard"}
        if extras.epoch_times and not extras.changes_jobs:
            # With no zone set, glibc looks at /etc/localtime for each time printed: a fifth of sacct's work.
            variables["TZ"] = "UTC0"
        return variables


def _failed_all_the_same(complaints: str, answered: bool) -> bool:
    """Before 23.11 sacct can exit 0 after an error, and squeue exits 0 with a field it does not know left empty."""
    if "format specification" in complaints:
        return True
    lines = complaints.split("\n")
    errors = [line for line in lines if "sacct: error:" in line and not re.search(_ABOUT_THE_CONFIGURATION, line)]
    if not answered:  # An empty answer would read as "there are no such jobs".
        return bool(errors)
    return any(re.search(_NO_ANSWER, line) or re.search(_NO_DATABASE, line) or "Too wide" in line for line in errors)


def _failure(program: str, status: int, complaints: str, changes_jobs: bool) -> Exception:
    lines = [line.removeprefix(f"{program}: ").removeprefix("error: ") for line in complaints.split("\n") if line]
    if "accounting storage is disabled" in complaints:
        return NoAccounting("this cluster keeps no accounting, so history is unavailable")
    if "Too wide of a date range" in complaints:
        return RangeTooWide("this site limits how much history one query may span")
    if changes_jobs and status > 0 and not re.search(_NO_ANSWER, complaints):
        return Refused("; ".join(list(dict.fromkeys(lines))[-3:]) or f"{program} ended with status {status}")
    return SlurmUnavailable(f"{program}: {lines[-1] if lines else f'ended with status {status}'}")
