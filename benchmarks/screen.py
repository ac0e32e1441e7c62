#!/usr/bin/env python3
"""Measure terminal dashboards from the outside, on the cluster that SLURM_CONF names.

    screen.py 'ours=slurmtui' 'turm=turm --me' 'lazyslurm=lazyslurm'

Each runs in a 160x45 pseudo-terminal with its default settings. Needs `pip install pyte`
and a workload from slurm-load. CPU time includes the Slurm commands that a dashboard starts.
A machine's speed drifts, so the dashboards take turns to start, and idle side by side.
"""

import argparse
import copy
import fcntl
import getpass
import json
import os
import pty
import select
import shlex
import shutil
import signal
import statistics
import struct
import tempfile
import termios
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path

import pyte

COLUMNS, ROWS = 160, 45
DOWN, UP = b"\x1b[B", b"\x1b[A"
JOB_NAME_PREFIX = b"trn-"
SECONDS_OF_STARTS = 20  # For each dashboard, since one of them takes half of that to start.
TERMINAL_REPLIES = {b"\x1b[c": b"\x1b[?62c", b"\x1b[6n": b"\x1b[1;1R"}
SLURM_COMMANDS = ["squeue", "sacct", "sinfo", "scontrol", "sstat", "sacctmgr", "sshare", "sprio", "srun"]


class Terminal:
    """One program in a pseudo-terminal; its output is kept with arrival times."""

    def __init__(self, command: str, env: dict[str, str]) -> None:
        self.chunks: list[tuple[float, bytes]] = []
        self.started = time.monotonic()
        self.pid, self.fd = pty.fork()
        if self.pid == 0:
            fcntl.ioctl(0, termios.TIOCSWINSZ, struct.pack("HHHH", ROWS, COLUMNS, 0, 0))
            words = shlex.split(command)
            os.execvpe(words[0], words, env)

    def read_for(self, seconds: float, until: bytes | None = None) -> bool:
        deadline = time.monotonic() + seconds
        while (left := deadline - time.monotonic()) > 0:
            if not select.select([self.fd], [], [], left)[0]:
                break
            data = os.read(self.fd, 1 << 16)
            before = self.chunks[-1][1] if self.chunks else b""
            self.chunks.append((time.monotonic(), data))
            for query, reply in TERMINAL_REPLIES.items():
                if query in data:
                    os.write(self.fd, reply)
            if until and until in before[-len(until) :] + data:
                return True
        return False

    def bytes_between(self, start: float, end: float) -> int:
        return sum(len(data) for at, data in self.chunks if start <= at < end)

    def cpu_seconds(self) -> float:
        fields = Path(f"/proc/{self.pid}/stat").read_text().rpartition(")")[2].split()
        return sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK")

    def peak_megabytes(self) -> float:
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) / 1024

    def close(self) -> None:
        os.killpg(self.pid, signal.SIGKILL)
        os.waitpid(self.pid, 0)
        os.close(self.fd)


def key_latencies(chunks: list[tuple[float, bytes]], presses: list[float]) -> list[float]:
    """For each key, the wait until the screen next looks different."""
    screen = pyte.Screen(COLUMNS, ROWS)
    screen.report_device_status = lambda *_, **__: None
    stream = pyte.ByteStream(screen)
    changes = []
    for at, data in chunks:
        before = {y: copy.copy(row) for y, row in screen.buffer.items()} if at >= presses[0] else None
        stream.feed(data)
        if before is not None and before != dict(screen.buffer):
            changes.append(at)
    waits = (next((at - press for at in changes if at >= press), None) for press in presses)
    return [wait for wait in waits if wait is not None]


def counting_environment(folder: Path) -> dict[str, str]:
    """An environment in which every Slurm command adds a line to folder/calls."""
    (folder / "calls").touch()
    programs = {name: shutil.which(name) for name in SLURM_COMMANDS}
    programs["ssh"] = "false"  # Some dashboards log in to compute nodes; the lab has none to log in to.
    for name, program in programs.items():
        shim = folder / name
        shim.write_text(f'#!/bin/sh\necho {name} >>{folder}/calls\nexec {program} "$@"\n')
        shim.chmod(0o755)
    path = f"{folder}:{os.environ['PATH']}"
    return os.environ | {"PATH": path, "USER": getpass.getuser(), "TERM": "xterm-256color", "COLORTERM": "truecolor"}


class Dashboard:
    """One command, and its figures so far."""

    def __init__(self, name: str, command: str, folder: Path, patience: float) -> None:
        self.name, self._command, self._patience = name, command, patience
        self._env, self._calls = counting_environment(folder), folder / "calls"
        self.starts: list[float] = []
        self.figures: dict[str, float] = {}

    def calls(self) -> int:
        return len(self._calls.read_text().split())

    def start(self) -> Terminal:
        terminal = Terminal(self._command, self._env)
        if not terminal.read_for(self._patience, until=JOB_NAME_PREFIX):
            terminal.close()
            raise TimeoutError(f"{self.name}: no job on screen after {self._patience:g} s")
        return terminal

    def time_a_start(self) -> None:
        with closing(self.start()) as terminal:
            self.starts.append(terminal.chunks[-1][0] - terminal.started)
        self.figures["first job ms"] = 1000 * statistics.median(self.starts)
        time.sleep(0.5)  # Slurm finishes what it was asked, or the next to start would wait for that.

    def measure_idle(self, terminal: Terminal, seconds: float) -> None:
        terminal.read_for(5)
        start, cpu, called = time.monotonic(), terminal.cpu_seconds(), self.calls()
        terminal.read_for(seconds)
        self.figures["idle CPU %"] = 100 * (terminal.cpu_seconds() - cpu) / seconds
        self.figures["idle KB/min"] = terminal.bytes_between(start, start + seconds) / 1000 * 60 / seconds
        self.figures["idle calls/min"] = (self.calls() - called) * 60 / seconds
        self.figures["peak MB"] = terminal.peak_megabytes()

    def measure_keys(self, keys: int) -> None:
        with closing(self.start()) as terminal:
            terminal.read_for(5)
            presses, called = [], self.calls()
            for index in range(keys):
                presses.append(time.monotonic())
                os.write(terminal.fd, UP if index // 5 % 2 else DOWN)
                terminal.read_for(0.3)
            end = time.monotonic()
            self.figures["calls/key"] = (self.calls() - called) / keys
            terminal.read_for(2)
            self.figures["peak MB"] = max(self.figures["peak MB"], terminal.peak_megabytes())
        waits = sorted(key_latencies(terminal.chunks, presses))
        if len(waits) < keys / 2:
            raise TimeoutError(f"{self.name}: the screen did not answer the cursor keys")
        self.figures["key p50 ms"] = 1000 * statistics.median(waits)
        self.figures["key p95 ms"] = 1000 * waits[int(0.95 * (len(waits) - 1))]
        self.figures["KB/key"] = terminal.bytes_between(presses[0], end) / 1000 / keys


def measure(dashboards: list[Dashboard], starts: int, idle: float, keys: int) -> None:
    for _ in range(starts):
        for each in dashboards:
            if sum(each.starts) < SECONDS_OF_STARTS:
                each.time_a_start()
    with ExitStack() as stack:
        # The slowest first, so that none is left unread for long.
        slowest_first = sorted(dashboards, key=lambda each: each.figures["first job ms"], reverse=True)
        terminals = [stack.enter_context(closing(each.start())) for each in slowest_first]
        with ThreadPoolExecutor(len(dashboards)) as pool:
            list(pool.map(lambda each, terminal: each.measure_idle(terminal, idle), slowest_first, terminals))
    for each in dashboards:
        each.measure_keys(keys)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("dashboards", nargs="+", metavar="NAME=COMMAND")
    parser.add_argument("--starts", type=int, default=15, help="launches timed; the median counts")
    parser.add_argument("--idle", type=float, default=60, help="seconds left untouched")
    parser.add_argument("--keys", type=int, default=60, help="cursor keys pressed, 0.3 s apart")
    parser.add_argument("--patience", type=float, default=90, help="seconds to wait for the first job")
    parser.add_argument("--json", action="store_true")
    args = parser.parse_args()
    if "SLURM_CONF" not in os.environ:
        parser.error("set SLURM_CONF first: . LAB/env")
    with ExitStack() as stack:
        dashboards = []
        for words in args.dashboards:
            name, _, command = words.partition("=")
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            dashboards.append(Dashboard(name, command, folder, args.patience))
        measure(dashboards, args.starts, args.idle, args.keys)
    for each in dashboards:
        text = "  ".join(f"{key} {value:.2f}" for key, value in each.figures.items())
        print(json.dumps({"name": each.name, **each.figures}) if args.json else f"{each.name:<12}{text}")


if __name__ == "__main__":
    main()
