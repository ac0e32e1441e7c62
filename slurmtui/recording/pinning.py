"""Finding the nodes that `--pin` stands for, which may mean waiting for a job to start."""

import gc
import re
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, suppress

from slurmtui.model.job import Job
from slurmtui.recording.call import SbatchCall
from slurmtui.recording.fitting import check_pinnable, hold_to
from slurmtui.recording.foreground import signals_held
from slurmtui.recording.session import plain_session
from slurmtui.sbatch.options import value_of
from slurmtui.session.session import Session
from slurmtui.store.pins import attempts_of, runs_of, save_nodes
from slurmtui.store.records import NamedPin, PinRun, base_of
from slurmtui.system.errors import BadInput, CannotSave, NoAccounting, Refused
from slurmtui.system.notices import say

_LONGEST_PAUSE = 30


def names_a_job(pin: str) -> bool:
    """Raise unless it is a pin's name or begins like a job id."""
    if not re.fullmatch(r"[0-9].*|[A-Za-z_][A-Za-z0-9_.-]{0,63}", pin):
        raise BadInput(f"--pin takes a job id, or a name of up to 64 letters, digits, _ . and -, not {pin[:70]!r}")
    return pin[0].isdecimal()


def read_jobs(session: Session, numbers: Collection[int]) -> list[Job]:
    """The controller's records of these ids, and accounting's of those that it has forgotten or requeued."""
    if not numbers:
        return []
    queue = session.cluster.queue(next(iter(numbers)) if len(numbers) == 1 else None)
    jobs = [job for job in queue if job.base in numbers or job.raw_id in numbers]
    whole = {job.base for job in jobs} - {job.base for job in jobs if job.restarts or job.in_array}
    if rest := set(numbers) - whole:
        known = {job.attempt for job in jobs}
        with suppress(NoAccounting):
            jobs += [
                job for job in session.cluster.look_up(rest) if job.attempt not in known and job.task_range is None
            ]
    return jobs


def _pauses() -> Iterator[float]:
    gc.enable()
    pause = 0.25
    while True:
        yield pause
        pause = min(pause * 1.5, _LONGEST_PAUSE)


class Pinning:
    def __init__(self, pin: str, stack: ExitStack) -> None:
        self._pin = pin
        self._of_job = names_a_job(pin)
        self._subject = f"pin-{pin}"
        self._claim: int | None = None
        self._said = ""
        self._stack = stack
        self.session = plain_session()
        stack.callback(self.session.cluster.close)

    def apply(self, call: SbatchCall) -> None:
        """Hold the call to the pin's nodes, unless it is the run that chooses them."""
        check_pinnable(call, self.session)
        if self._of_job:
            hold_to(call, self._nodes_of_job(), f"job {self._pin}", self.session)
        elif nodes := self._nodes_of_name():
            hold_to(call, nodes, f"pin {self._pin}", self.session)
        elif value_of(call.all_options, "array") is not None:
            say(f"this array's tasks may run anywhere, and pin {self._pin} takes the nodes of the first to start")

    def add_run(self, key: str, jobs: Sequence[Job]) -> None:
        if self._of_job:
            return
        self._save_run(key)
        self._release(key)
        save_nodes(self.session.store, lambda _: jobs)

    def _save_run(self, key: str) -> None:
        store = self.session.store
        if store.actions.get("pins", self._pin) is None:
            store.save("pins", {self._pin: NamedPin()})
        store.save("pin_runs", {key: PinRun(self._pin)})

    def _nodes_of_job(self) -> Sequence[str]:
        refs = self.session.job_refs(self._pin)
        if len(refs) != 1:
            raise BadInput(f"--pin takes one job, and {self._pin} is {len(refs)}")
        pauses = _pauses()
        while True:
            jobs = refs[0].pick(read_jobs(self.session, [refs[0].number]))
            latest = {job.id: job for job in sorted(jobs, key=lambda job: job.submit)}.values()
            if not latest:
                raise BadInput(f"--pin: you have no job {self._pin}")
            places = {frozenset(job.nodes): job for job in latest if job.node_list}
            if len(places) > 1:
                raise Refused(f"the parts of {self._pin} had different nodes: name one, as in --pin {jobs[0].id}")
            if places:
                return next(iter(places.values())).nodes
            if not any(job.in_queue and not job.ended for job in latest):
                raise Refused(f"job {self._pin} ended without ever getting nodes, so it has none to pin")
            self._say_once(f"waiting for job {self._pin} to start, to run on its nodes")
            time.sleep(next(pauses))

    def _nodes_of_name(self) -> Sequence[str]:
        """The pin's nodes, or none once this process has the sole right to make its first run."""
        store, pauses = self.session.store, _pauses()
        while True:
            claims = store.claims.read(self._subject)
            last = claims[-1] if claims else {}
            store.actions.refresh()
            if (key := last.get("run")) and key not in store.actions.table("pin_runs"):
                self._save_run(key)  # NFS has yet to show what another login node saved.
            waiting = self._first_run_to_wait_for()
            if nodes := self._saved_nodes():
                return nodes
            if waiting:
                self._say_once(f"waiting for job {waiting}, the first run of pin {self._pin}, to start")
            elif not store.claims.is_held(self._subject, last) and store.claims.add(self._subject, len(claims), {}):
                self._claim = len(claims)
                self._stack.callback(self._release)
                with signals_held():
                    self._stack.enter_context(store.claims.kept_alive(self._subject, self._claim))
                return ()
            time.sleep(next(pauses))

    def _saved_nodes(self) -> Sequence[str]:
        return self.session.store.records("pins", NamedPin).get(self._pin, NamedPin()).nodes

    def _first_run_to_wait_for(self) -> int | None:
        store = self.session.store
        unsettled = [key for key, run in runs_of(store, self._pin).items() if run.nodes is None]
        if not unsettled or self._saved_nodes():
            return None
        key = unsettled[0]
        jobs = attempts_of(key, read_jobs(self.session, [base_of(key)]))
        save_nodes(store, lambda _: jobs)
        if (nodes := runs_of(store, self._pin).get(key, PinRun("", ())).nodes) is not None:
            if not nodes:
                say(f"job {base_of(key)} ended without getting nodes, so pin {self._pin} is still unset")
            return None
        if not any(job.in_queue for job in jobs):
            raise Refused(
                f"Slurm no longer knows where job {base_of(key)}, the first run of pin {self._pin}, ran; "
                f"start anew with slurmtui pins --forget {self._pin}"
            )
        return base_of(key)

    def _release(self, run: str = "") -> None:
        if self._claim is not None:
            with suppress(CannotSave):  # The claim then ends with this process.
                self.session.store.claims.settle(self._subject, self._claim, {"run": run})
            self._claim = None

    def _say_once(self, sentence: str) -> None:
        if sentence != self._said:
            say(sentence)
        self._said = sentence
