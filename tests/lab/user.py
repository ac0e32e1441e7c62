"""An ordinary user of a lab: a Session (run, slurmtui, json, write, tmux, pty) that also has jobs.

    job = user.sbatch("-a", "0-3", user.write("job.sh", "#!/bin/sh\\nexit 1\\n"), env={"RATE": "0.3"})
    user.wait_ended(job)
    assert user.states(job)[f"{job}_2"] == "FAILED"

`sbatch`, `states` and the waits call the real Slurm commands: shims neither change nor count them.
"""

import os
import re
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Any

from . import accounts, host
from .session import Argument, Session
from .waiting import TIMEOUT, until

if TYPE_CHECKING:
    from .cluster import Lab

FINAL = {
    *("BOOT_FAIL", "CANCELLED", "COMPLETED", "DEADLINE", "FAILED"),
    *("NODE_FAIL", "OUT_OF_MEMORY", "PREEMPTED", "TIMEOUT"),
}


class Calls:
    """The Slurm commands started since `count_calls()` or `clear()`."""

    def __init__(self, file: Path) -> None:
        self._file = file

    def all(self) -> list[list[str]]:
        """Each call's command and arguments."""
        return [call.split("\x1f")[:-1] for call in os.fsdecode(self._file.read_bytes()).split("\0")[:-1]]

    def of(self, command: str) -> list[list[str]]:
        return [call for call in self.all() if call[0] == command]

    def clear(self) -> None:
        self._file.write_bytes(b"")

    def __len__(self) -> int:
        return len(self.all())

    def __repr__(self) -> str:
        return f"Calls({self.all()})"


class User(Session):
    def __init__(self, lab: "Lab") -> None:
        self.lab = lab
        self.name, self.uid = accounts.add(lab.dir / "home")
        # Outside the home, so that a test of what slurmtui writes there sees nothing else.
        self._wrappers = lab.dir / "wrappers" / self.name
        slurm = Path(host.which("sbatch")).parent
        path = f"{self._wrappers}/counted:{self._wrappers}/shims:{lab.product_path}:{slurm}:/usr/bin:/bin"
        env = {"USER": self.name, "LOGNAME": self.name, "SLURM_CONF": str(lab.conf)}
        super().__init__(lab.dir / "home" / self.name, path, self.uid, **env)

    def sbatch(self, *args: Argument, **options: Any) -> int:
        """Submit with exactly this command line, which accounting records, and return the job's id."""
        __tracebackhide__ = True
        printed = self.run("sbatch", *args, executable=host.which("sbatch"), **options).stdout
        return int(re.search(r"\d+", printed)[0])

    def states(self, job: int | str) -> dict[str, str]:
        """The state of the job, or of each of its tasks or parts, by id: the controller's word over accounting's."""
        queued = self._queued(job)
        # Accounting has one record for a range of tasks that never started, where the controller names each.
        return {id: state for id, state in self._recorded(job).items() if not (queued and "[" in id)} | queued

    def wait_state(self, job: int | str, state: str, timeout: float = TIMEOUT) -> None:
        """Wait until the job, or every task of it, is in the state."""
        __tracebackhide__ = True
        until(
            lambda: set((self._queued(job) or self._recorded(job)).values()) == {state},
            timeout,
            lambda: f"{job} is not {state}: {self.states(job)}",
        )

    def wait_ended(self, *jobs: int | str, timeout: float = TIMEOUT) -> None:
        """Wait until the controller and accounting both have the final records."""
        __tracebackhide__ = True
        until(lambda: all(map(self._ended, jobs)), timeout, lambda: f"not ended: {list(map(self.states, jobs))}")

    def shim(self, command: str, script: str) -> Path:
        """Put a bash script in a command's place; in it, $REAL is the command. Unlink the result to undo that.

        user.shim("sacct", 'sleep 3; exec $REAL "$@"')
        """
        header = "" if script.startswith("#!") else f"#!/bin/bash\nREAL={host.which(command)}\n"
        return self.write(self._wrappers / "shims" / command, f"{header}{script}\n")

    def count_calls(self) -> Calls:
        """Record from now on the Slurm commands that the user starts."""
        file = self.write(self._wrappers / "calls", "")
        # One write for each call, so that calls made at the same moment do not mix.
        record = f"""printf -v call '%s\\037' "${{0##*/}}" "$@"; printf '%s\\0' "$call" |
            dd bs=1M iflag=fullblock status=none >>{file}"""
        for command in host.SLURM_COMMANDS:
            script = f'#!/bin/bash\n{record}\n{self._choose(command, "shims")}\nexec -a {command} "$next" "$@"\n'
            self.write(self._wrappers / "counted" / command, script)
        return Calls(file)

    def shim_path(self) -> str:
        """A PATH under which the test's own process starts Slurm commands as this user, on this lab."""
        folder = self._wrappers / "as-user"
        become = f"{host.which('setpriv')} --reuid={self.uid} --regid={self.uid} --clear-groups"
        for command in host.SLURM_COMMANDS:
            lines = ("#!/bin/bash", f"export SLURM_CONF={self.lab.conf}", self._choose(command, "shims", "counted"))
            # Through a second shell, which can give the command its usual name for accounting's submit line.
            start = shlex.quote(f'exec -a {command} "$0" "$@"')
            self.write(folder / command, "\n".join([*lines, f'exec {become} /bin/bash -c {start} "$next" "$@"\n']))
        return f"{folder}:{os.environ['PATH']}"

    def _choose(self, command: str, *layers: str) -> str:
        """Shell code that sets $next to the last of the layers that has the command, or else to the real one."""
        wrappers = " ".join(str(self._wrappers / layer / command) for layer in layers)
        return f"next={host.which(command)}; for layer in {wrappers}; do [[ -e $layer ]] && next=$layer; done"

    def _queued(self, job: int | str) -> dict[str, str]:
        # By user, not by id, since asking for an id that the controller has forgotten is an error.
        return _states_of(job, self.lab.admin("squeue", "-har", "-t", "all", "-u", self.name, "-o", "%i %T"))

    def _recorded(self, job: int | str) -> dict[str, str]:
        if not self.lab.accounting:
            return {}
        listing = self.lab.admin("sacct", "-nXP", "--delimiter= ", "-j", job, "-o", "jobid,state")
        # The record of a pending range lags behind its tasks.
        return {id: state for id, state in _states_of(job, listing).items() if "[" not in id or state in FINAL}

    def _ended(self, job: int | str) -> bool:
        queued = self._queued(job)
        if not set(queued.values()) <= FINAL:
            return False
        if not self.lab.accounting:
            return True
        recorded = self._recorded(job)
        # Tasks cancelled before their start share one record.
        shared = self._never_started() if any("[" in id for id in recorded) else set()
        arrived = queued.keys() <= recorded.keys() | shared
        if not (recorded and arrived and set(recorded.values()) <= FINAL):
            return False
        # On 22.05 a short job's end can be stored seconds before its name, folder and submit line.
        return all(self.lab.admin("sacct", "-nXP", "-j", job, "-o", "workdir").splitlines())

    def _never_started(self) -> set[str]:
        listing = self.lab.admin("squeue", "-har", "-t", "CA", "-u", self.name, "-o", "%i %N")
        return {id for id, *nodes in map(str.split, listing.splitlines()) if not nodes}


def _states_of(job: int | str, listing: str) -> dict[str, str]:
    rows = (line.split() for line in listing.splitlines())
    return {id: state for id, state, *_ in rows if str(job) in (id, re.split("[_+]", id)[0])}
