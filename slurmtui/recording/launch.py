"""One run of a launcher: its record, its logs, and the report at its end."""

import os
import random
import shutil
import signal
from collections import deque
from collections.abc import Sequence
from contextlib import suppress

from slurmtui.logs.escapes import make_safe
from slurmtui.recording import capture, stand_in
from slurmtui.recording.foreground import write_all
from slurmtui.recording.handled import note_handled
from slurmtui.recording.launch_log import LaunchLog
from slurmtui.recording.tracker import Tracker
from slurmtui.session.session import Session
from slurmtui.store.files import Folder
from slurmtui.store.location import state_root
from slurmtui.store.records import Launch
from slurmtui.store.store import Store
from slurmtui.system import privacy
from slurmtui.system.errors import CannotSave, Refused
from slurmtui.system.notices import say
from slurmtui.system.text import clean, listed
from slurmtui.work.environment import own_environment

_TAIL_LINES, _TAIL_WIDTH = 20, 500
_LOGS = ("wrapper.stdout", "wrapper.stderr")


def launch(session: Session, command: Sequence[str], pin: str | None) -> int:
    store, environment = session.store, own_environment()
    store.actions.refresh()
    number, folder = _new_folder(store.folder / "launches")
    try:
        logs = _prepare(folder, number, pin, environment)
    except CannotSave:
        if pin:
            raise
        logs = [os.devnull, os.devnull]
    started = int(session.cluster.now())
    hider = privacy.Hider(environment)
    record = Launch(hider.words(command), os.getcwd(), started, logs[0], logs[1])
    _save(store, number, record)

    tracker, tail = Tracker(session, number, started), deque[str](maxlen=_TAIL_LINES)

    def on_line(line: str) -> None:
        tracker.read(line)
        if line.strip():
            tail.append(line)

    stdout, stderr = (LaunchLog(os.open(path, os.O_WRONLY | os.O_APPEND), hider) for path in logs)
    # A pipe gets nothing but the ids, so that `slurmtui wait -` can read it whatever the launcher prints.
    streams = capture.Stream(2 if capture.is_pipe(1) else 1, stdout, on_line), capture.Stream(2, stderr, on_line)
    status, lingers = capture.run(command, environment, *streams)
    ended, ids = int(session.cluster.now()), None
    try:
        ids = tracker.finish()
    finally:
        found = bool(ids or (ids is None and tracker.printed))
        is_saved = _save(store, number, record._replace(ended=ended, status=status, found_jobs=found))
        if not lingers:
            stand_in.remove(folder / stand_in.FOLDER)

    if status == 0 and ids:
        note_handled(session, number, command, ids, logs)
    with suppress(OSError):  # The terminal may have gone, and the reader of the ids not.
        _warn_of_unsaved(store, [stdout, stderr])
        _remark_on_jobs(session, tracker, pin)
        if status or not ids:
            _report_failure(status, bool(ids), tail, "" if os.devnull in logs else f"launch-{number}")
    if status and ids and not is_saved and capture.is_pipe(1):
        # `wait` cannot learn of the failure from the record. It refuses an id that has none, and so does not pass.
        write_all(1, f"launch-{number}\n".encode())
    write_all(1, "".join(f"Submitted batch job {each}\n" for each in ids).encode())
    return 0 if ids else 1


def _save(store: Store, number: int, record: Launch) -> bool:
    try:
        store.save("launches", {str(number): record})
    except CannotSave:  # It is among the store's problems.
        return False
    return True


def _new_folder(launches: Folder) -> tuple[int, Folder]:
    while True:
        number = random.randrange(100_000, 1_000_000)
        if not os.path.lexists(launches.file(str(number))):
            return number, launches / str(number)


def _prepare(folder: Folder, number: int, pin: str | None, environment: dict[str, str]) -> list[str]:
    """Make the logs, and put the stand-in on the launcher's PATH."""
    for name in _LOGS:
        folder.write_bytes(name, b"")
    path, place = environment.get("PATH", os.defpath), folder / stand_in.FOLDER
    if stand_in.install(place, stand_in.Orders(number, pin, path, os.path.dirname(state_root().path))):
        environment["PATH"] = place.path + os.pathsep + path
    elif pin:
        shutil.rmtree(folder.path, ignore_errors=True)
        raise Refused(f"--pin cannot reach the launcher's sbatch, as slurmtui's own cannot be run from {place.path}")
    else:
        say(f"warning: jobs are not recorded for exact reruns, as slurmtui's sbatch cannot be run from {place.path}")
    return [folder.file(name) for name in _LOGS]


def _warn_of_unsaved(store: Store, logs: Sequence[LaunchLog]) -> None:
    for problem in store.problems:
        say(f"warning: {problem}")
    for trouble in {log.trouble for log in logs if log.trouble}:
        say(f"warning: its log was cut short: {trouble}")


def _remark_on_jobs(session: Session, tracker: Tracker, pin: str | None) -> None:
    if tracker.unchecked:
        say(f"warning: Slurm could not confirm the ids ({tracker.unchecked})")
    if tracker.elsewhere:
        jobs = listed([f"{number} on {cluster}" for number, cluster in tracker.elsewhere.items()])
        say(f"warning: jobs on other clusters are not tracked: {jobs}")
    if pin:
        for base in tracker.printed:
            session.store.shard(base, fresh=True)
        if free := [str(base) for base, job in tracker.printed.items() if not session.store.submission([job])]:
            say(f"warning: not held to --pin {pin}, as the launcher did not use the sbatch on PATH: {listed(free)}")


def _report_failure(status: int, found_jobs: bool, tail: Sequence[str], row: str) -> None:
    how = (
        f"exited with status {status}"
        if status >= 0
        else f"was ended by signal {-status} ({signal.strsignal(-status)})"
    )
    if found_jobs:
        say(f"warning: the launcher {how} after submitting")
    else:
        say(f"error: no job was found; the launcher {how}")
    if tail:
        say("the end of its output" + (f" (slurmtui logs {row} has all of it):" if row else ":"))
    for line in tail:
        write_all(2, os.fsencode(f"  {clean(privacy.redact(make_safe(line, colour=False)))[:_TAIL_WIDTH]}\n"))
