"""The guard's own Slurm job: what it asks for, its files, and the lock on its record."""

import shlex
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from math import ceil

from slurmtui.guard.pinned import alarm_delay
from slurmtui.model.cluster import Sbatch
from slurmtui.model.job import Job
from slurmtui.rows.stuck import bad_ends
from slurmtui.session.session import Session
from slurmtui.store.files import Folder
from slurmtui.store.guards import GUARD_NAME, Guard, is_guard_job
from slurmtui.store.store import Store
from slurmtui.system.errors import Refused, SlurmtuiError
from slurmtui.system.privacy import Hider
from slurmtui.system.process import outside_any_job, own_command
from slurmtui.work.environment import for_rerun, own_environment

# They are meant for the user's own jobs, and might give the guard GPUs or make an array of it.
_OPTION_VARIABLES = ("SBATCH_", "SLURM_CLUSTERS", "SLURM_HOSTFILE")
_SENDER = f"{GUARD_NAME}-sender"
_MOST_UPSTREAM = 2000  # With the guarded jobs, they must fit in one argument.


def guard_folder(store: Store) -> Folder:
    return store.folder / "guards"


def sbatch_call(folder: str, options: Sequence[str], words: Sequence[str]) -> Sbatch:
    """A job that runs `slurmtui guard WORDS`. Later options beat earlier ones."""
    variables = outside_any_job(own_environment())
    environment = {name: value for name, value in variables.items() if not name.startswith(_OPTION_VARIABLES)}
    script = f"#!/bin/sh\nexec {shlex.join([*own_command(), 'guard', *words])}\n"
    arguments = (*options, "--parsable", "--export=ALL", f"--chdir={folder}")
    return Sbatch(arguments, folder, environment, 0o077, script.encode(errors="surrogateescape"))


def mail_options(address: str, when: str) -> list[str]:
    return [f"--mail-user={address}", f"--mail-type={when}"] if address else []


def submit_guard(session: Session, key: str, guard: Guard, when: Sequence[str]) -> Guard:
    """Submit the job that wakes next, and save the guard with it. Slurm itself mails the failure of that job."""
    own = [f"--job-name={GUARD_NAME}", f"--output={key}.log", "--open-mode=append", *mail_options(guard.mail, "FAIL")]
    call = sbatch_call(guard_folder(session.store).path, [*guard.options, *own, *when], ["--wake", key])
    submitted = session.cluster.now()
    guard = guard._replace(job=session.cluster.submit(call), submitted=submitted)
    session.store.save("guards", {key: guard})
    return guard


def submit_to_wait(session: Session, key: str, guard: Guard, live: Sequence[Job]) -> Guard:
    """The guard wakes when any of its jobs ends or can no longer start, so at once unless all are live."""
    if not {job.base for job in live}.issuperset(guard.awaited):
        return submit_guard(session, key, guard, [])
    now = session.cluster.now()
    events = [f"afterany:{base}" for base in guard.awaited] + bad_ends(live, session.queued)[:_MOST_UPSTREAM]
    delay = alarm_delay(live, guard.armed, now)
    if delay is None:
        return submit_guard(session, key, guard, [_on_any(events)])
    # A job's own --begin would hold it back even when its dependency is met.
    alarm = submit_empty(session, guard, f"{GUARD_NAME}-alarm", [f"--begin=now+{delay}"])
    try:
        guard = guard._replace(alarm=alarm, alarm_at=now + delay)
        return submit_guard(session, key, guard, [_on_any([*events, f"afterany:{alarm}"])])
    except SlurmtuiError:
        with suppress(SlurmtuiError):
            session.cluster.cancel([str(alarm)])
        raise


def _on_any(events: Sequence[str]) -> str:
    return "--dependency=" + "?".join(events)


def submit_empty(session: Session, guard: Guard, name: str, options: Sequence[str]) -> int:
    own = (f"--job-name={name}", "--output=/dev/null", *options)
    call = sbatch_call(guard_folder(session.store).path, [*guard.options, *own], [])
    return session.cluster.submit(call._replace(stdin=b"#!/bin/sh\n"))


def send_later(session: Session, guard: Guard, delay: float) -> None:
    """Messages that are held back would wait for the next wake, which may be days away. One job sends them all."""
    session.read_queue()
    if not later_senders(session):
        own = [f"--job-name={_SENDER}", "--output=/dev/null", f"--begin=now+{ceil(delay)}"]
        session.cluster.submit(sbatch_call(guard_folder(session.store).path, [*guard.options, *own], ["--send"]))


def later_senders(session: Session) -> list[int]:
    return [job.base for job in session.queued if job.name == _SENDER and job.pending]


def cancel_own(session: Session, numbers: Collection[int]) -> None:
    """Those of a guard's jobs that the queue had when it was last read."""
    if live := [job.id for job in session.queued if job.base in numbers and is_guard_job(job) and not job.ended]:
        session.cluster.cancel(live)


def save_environment(store: Store, key: str) -> None:
    """Without the secrets' values, which reach the guard through Slurm as they reach any job."""
    guard_folder(store).write(f"{key}.json", {"variables": Hider(own_environment()).variables()})


def environment_at_arming(store: Store, key: str, now: Mapping[str, str]) -> dict[str, str]:
    """In a job, Slurm and the site add variables such as CUDA_VISIBLE_DEVICES, which no rerun may inherit."""
    folder = guard_folder(store)
    saved = (folder.read(f"{key}.json") or {}).get("variables")
    if not isinstance(saved, dict):
        raise Refused(f"the guard's environment is gone from {folder.path}")
    return for_rerun(saved, now, folder.path)


def read_guard(store: Store, key: str) -> Guard | None:
    store.actions.refresh()
    return store.records("guards", Guard).get(key)


@contextmanager
def locked(store: Store, key: str, patience: float) -> Iterator[None]:
    """Arming, waking and disarming take turns, or a guard could arm the next just after it was turned off."""
    claims, subject = store.claims, f"guard-{key}"
    deadline = time.monotonic() + patience
    while True:
        made = claims.read(subject)
        if not (made and claims.is_held(subject, made[-1])) and claims.add(subject, len(made), {}):
            break
        if time.monotonic() > deadline:
            raise Refused("its guard is at work just now; try again in a minute")
        time.sleep(0.3)
    try:
        with claims.kept_alive(subject, len(made)):
            yield
    finally:
        claims.settle(subject, len(made), {})
