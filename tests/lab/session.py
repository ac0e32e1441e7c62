"""Someone logged in: a home, an environment, and ways to run commands in them.

Every method that starts a command takes `env` (additions; None removes a variable), `cwd` (default: the work folder)
and `umask`. Text is UTF-8 with surrogate escapes. Whatever still runs at the end of the test is killed.
"""

import contextlib
import json
import os
import shlex
import signal
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from .pseudo_terminal import Pty
from .tmux import Tmux
from .waiting import TIMEOUT

Argument = str | int | Path


class Session:
    def __init__(self, home: Path, path: str, uid: int | None = None, **env: str) -> None:
        self.home = home
        self.work = home / "work"
        self.state_dir = home / ".local/state/slurmtui"
        self.config_dir = home / ".config/slurmtui"
        self.env = {"HOME": str(home), "PATH": path, "SHELL": "/bin/bash", "LANG": "C.UTF-8", **env}
        self._uid = uid
        self._cleanup = contextlib.ExitStack()
        self.mkdir(self.work)

    def mkdir(self, name: str | Path) -> Path:
        """Make a folder and its parents, owned by the user. A relative name is under the work folder."""
        folder = self.work / name
        for path in (*reversed(folder.parents), folder):
            if not path.exists():
                path.mkdir()
                self._own(path)
        return folder

    def write(self, name: str | Path, content: str | bytes) -> Path:
        """Write an executable file, owned by the user. A relative name is under the work folder."""
        path = self.work / name
        self.mkdir(path.parent)
        path.write_bytes(content if isinstance(content, bytes) else content.encode(errors="surrogateescape"))
        self._own(path)
        return path

    def popen(
        self,
        *argv: Argument,
        env: Mapping[str, str | None] | None = None,
        cwd: str | Path = "",
        umask: int = 0o022,
        **options: Any,
    ) -> subprocess.Popen[str]:
        """Start a command with its output piped. Other options go to Popen."""
        defaults = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        defaults |= {"encoding": "utf-8", "errors": "surrogateescape", "start_new_session": True}
        if self._uid is not None:
            defaults |= {"user": self._uid, "group": self._uid, "extra_groups": []}
        process = subprocess.Popen(
            [str(argument) for argument in argv],
            env={name: value for name, value in {**self.env, **(env or {})}.items() if value is not None},
            cwd=self.work / cwd,
            umask=umask,
            **defaults | options,
        )
        self._cleanup.callback(_kill, process)
        return process

    def run(
        self, *argv: Argument, input: str | None = None, check: bool = True, timeout: float = TIMEOUT, **options: Any
    ) -> subprocess.CompletedProcess[str]:
        """Run a command to its end. Unless `check` is off, a failure fails the test and shows the output."""
        __tracebackhide__ = True
        if input is not None:
            options["stdin"] = subprocess.PIPE
        process = self.popen(*argv, **options)
        stdout, stderr = process.communicate(input, timeout)
        if check and process.returncode != 0:
            raise AssertionError(f"{shlex.join(process.args)} exited {process.returncode}\n{stdout}{stderr}")
        return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)

    def slurmtui(self, *args: Argument, **options: Any) -> subprocess.CompletedProcess[str]:
        __tracebackhide__ = True
        return self.run("slurmtui", *args, **options)

    def json(self, *args: Argument, **options: Any) -> Any:
        """What `slurmtui ARGS --json` prints."""
        __tracebackhide__ = True
        return json.loads(self.slurmtui(*args, *([] if "--json" in args else ["--json"]), **options).stdout)

    def tmux(self, *argv: Argument, size: tuple[int, int] = (80, 24), **options: Any) -> Tmux:
        """Start a command in a tmux of its own. A single argument is a shell line."""
        return self._cleanup.enter_context(contextlib.closing(Tmux(self, argv, size, **options)))

    def pty(self, *argv: Argument, size: tuple[int, int] = (80, 24), **options: Any) -> Pty:
        """Start a command on a plain pseudo-terminal."""
        return self._cleanup.enter_context(contextlib.closing(Pty(self, argv, size, **options)))

    def close(self) -> None:
        self._cleanup.close()

    def _own(self, path: Path) -> None:
        path.chmod(0o755)
        if self._uid is not None:
            os.chown(path, self._uid, self._uid)


def _kill(process: subprocess.Popen[str]) -> None:
    if process.poll() is None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.kill()
        process.wait()
    for pipe in filter(None, (process.stdin, process.stdout, process.stderr)):
        with contextlib.suppress(BrokenPipeError):
            pipe.close()
