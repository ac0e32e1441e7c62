"""The wait itself: poll, judge what was read, and stop when there is a verdict."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

from slurmtui.launchers.names import own_name
from slurmtui.model.ids import JobRef, brief_ids
from slurmtui.model.job import Attempt, Job
from slurmtui.model.snapshot import Health, Snapshot
from slurmtui.rows.pending import why_waiting
from slurmtui.rows.skipped import never_started
from slurmtui.rows.stuck import find_stuck
from slurmtui.session.publisher import Subscriber
from slurmtui.session.schedule import backing_off
from slurmtui.session.session import Session
from slurmtui.store.pins import off_pin_words, off_their_pin
from slurmtui.system.errors import BadInput, SlurmUnavailable
from slurmtui.system.text import listed
from slurmtui.waiting.arrays import Arrays
from slurmtui.waiting.launches import as_launched
from slurmtui.waiting.missing_jobs import MissingJobTimer, Unfinished
from slurmtui.waiting.output import WaitOutput, counted
from slurmtui.waiting.targets import Gap, Tally, Targets

if TYPE_CHECKING:
    from slurmtui.session.background import Background
    from slurmtui.waiting.retry import Retries

TIMED_OUT = 124
_STUCK_FOR = 3  # A reason can outlast its cause until the scheduler's next pass.


class WaitOptions(NamedTuple):
    refs: Sequence[JobRef]  # With none, the jobs that match.
    matches: Callable[[Job], bool] | None = None
    fail_fast: bool = False
    interval: float | None = None
    initial_delay: float = 0
    timeout: float = float("inf")
    retry: int | None = None
    heal: bool = False
    resume: bool = False
    nodes: str = "same"
    state_only: bool = False  # A job that Slurm calls COMPLETED has succeeded, whatever its logs say.


def _retries_for(session: Session, options: WaitOptions, say: Callable[[str], None]) -> "Retries | None":
    if options.heal:
        from slurmtui.rows.remedies import terms_of
        from slurmtui.waiting.healing import HealingRetries

        return HealingRetries(session, terms_of(options.retry, options.resume), say)
    if options.retry:
        from slurmtui.waiting.retry import PlainRetries

        return PlainRetries(session, options.retry, options.nodes, say)
    return None


class Waiter:
    def __init__(self, session: Session, options: WaitOptions, alone: bool = True) -> None:
        self._session, self._options = session, options
        self._stopped = False
        self._news = threading.Event()
        self._background: Background | None = None
        session.name_jobs(ref.number for ref in options.refs)
        interval = options.interval
        self._arrays = Arrays(session, options.state_only)
        self._targets = Targets(options.refs, self._arrays, options.matches or (lambda _: True))
        self._missing_jobs = MissingJobTimer(self._arrays, session.cluster.user, interval or 0)
        self._output = WaitOutput("" if alone else session.label)
        self._retries = _retries_for(session, options, self._output.say)
        self._tally = Tally([], [])
        self._tallied: object = None
        self._stuck: dict[Attempt, str] = {}
        self._stuck_since: dict[Attempt, float] = {}
        self._counts = Counter[str]()
        self._reported: set[object] = set()
        self._unsettled = False  # Time alone may bring a verdict.
        self._started = self._told_of_accounting = False
        self._asked_upstream: set[int] = set()
        session.subscribe(Subscriber(on_picture=self._news.set, on_remark=self._output.say))

    def stop(self) -> None:
        """End `run` from another thread."""
        self._stopped = True
        self._news.set()

    def run(self) -> int:
        """Return the exit status."""
        deadline = time.monotonic() + self._options.timeout
        time.sleep(min(self._options.initial_delay, self._options.timeout))
        has_time_to_ask = self._options.initial_delay < self._options.timeout
        if has_time_to_ask:
            interval = self._options.interval
            pace = (lambda: interval) if interval else backing_off()
            self._background = self._session.start(pace, nodes=self._retries is not None)
        try:
            while (left := deadline - time.monotonic()) > 0:
                if news := self._news.wait(min(1, left)):
                    self._news.clear()
                if self._stopped:
                    return 0
                if not (news or self._unsettled):
                    self._output.tick()
                elif (status := self._look()) is not None:
                    return status
        finally:
            if self._background:
                self._background.stop()
                self._session.tidy()
            if self._retries:
                self._retries.close()
            self._output.clear()
        state = self._session.picture.snapshot.controller.error or counted(self._counts)
        state = state or ("Slurm has not answered" if has_time_to_ask else "--initial-delay had not")
        self._output.say(f"--timeout has passed: {state}")
        return TIMED_OUT

    def _look(self) -> int | None:
        """No verdict rests on accounting alone: the controller may have requeued the job, or reused its id."""
        controller = self._session.picture.snapshot.controller
        if controller.error and self._session.files.machine.needs_login:
            raise SlurmUnavailable(controller.error)
        if controller.error:
            self._output.show(self._counts, f"stale, {controller.error}")
        if controller.error or controller.read_at is None:
            return None
        if not self._started:
            self._start()
        self._take_news()
        if not self._options.state_only:
            self._read_completed()
            self._read_upstream()
        snapshot = self._session.picture.snapshot
        if snapshot.controller.error:
            return None
        if not (snapshot.has_accounting or self._told_of_accounting):
            self._told_of_accounting = True
            self._output.say("this cluster keeps no accounting, so history is unavailable")
        return self._verdict(snapshot)

    def _verdict(self, snapshot: Snapshot) -> int | None:
        """The exit status, or None while there is more to wait for."""
        lost, gaps = self._weigh_gaps(snapshot)
        jobs = [job for job in self._tally.jobs if not (self._retries and self._retries.is_replaced(job))]
        handled = 0
        if not self._options.state_only:
            jobs, handled = as_launched(self._session, self._targets.whole, jobs)
        self._count(jobs, lost, gaps)
        self._counts["HANDLED_BY_THE_LAUNCHER"] = handled
        troubles, awaited = self._judge([job for job in jobs if not self._has_succeeded(job)])
        if self._retries:
            self._retries.watch(jobs, [job for job in jobs if job.pending and (job.id, job.attempt) in troubles])
        troubles |= {each: each for each in lost if not each.is_only_a_doubt}
        if not (troubles or awaited):  # A failure settles the matter, and a rerun may yet do so.
            troubles = {each: each for each in lost}
        self._report(troubles)

        if (awaited or gaps) and not (troubles and self._options.fail_fast):
            self._go_on(awaited, bool(gaps), snapshot)
            return None
        for pin, moved in off_their_pin(self._session.store, jobs).items():
            self._output.say(f"{brief_ids(moved)} {off_pin_words(pin, moved)}")
        self._output.result(counted(self._counts))
        return min((trouble.status for trouble in troubles.values()), default=0)

    def _go_on(self, awaited: Sequence[Job], has_gaps: bool, snapshot: Snapshot) -> None:
        self._unsettled = has_gaps or any(job.ended for job in awaited)
        first_answer_is_due = has_gaps and snapshot.has_accounting and snapshot.accounting == Health()
        if not first_answer_is_due:
            self._output.show(self._counts, self._note(awaited, has_gaps))

    def _weigh_gaps(self, snapshot: Snapshot) -> tuple[list[Unfinished], list[Gap]]:
        """Return what is lost for good, and what accounting may yet clear up."""
        lost, gaps, to_ask = self._missing_jobs.weigh(self._tally.gaps, snapshot, self._session.cluster.now())
        assert self._background
        self._background.look_up_again(to_ask)
        if unknown := [trouble for trouble in lost if trouble.status == BadInput.status]:
            raise BadInput(f"Slurm knows no job {listed([each.ids for each in unknown])} {unknown[0].why}")
        if not (self._tally.jobs or self._tally.gaps):
            raise BadInput("none of those jobs matches --name and --account")
        return lost, gaps

    def _count(self, jobs: Sequence[Job], lost: Sequence[Unfinished], gaps: Sequence[Gap]) -> None:
        self._counts = Counter({"NOT_YET_KNOWN": sum(gap.weight for gap in gaps)})
        for job in jobs:
            self._counts["FAILED" if job.died and not self._options.state_only else job.state] += job.weight
        for trouble in lost:
            self._counts[trouble.state] += trouble.weight

    def _has_succeeded(self, job: Job) -> bool:
        if job.state != "COMPLETED":
            skip = self._session.picture.skipped.get(job.attempt)
            return bool(skip and not skip.needed and not self._options.state_only)
        return self._options.state_only or (not job.died and self._session.picture.is_read(job))

    def _read_completed(self) -> None:
        """A script may have hidden its program's death, which only the log shows."""
        picture = self._session.picture
        if unread := [job for job in self._tally.jobs if job.state == "COMPLETED" and not picture.is_read(job)]:
            self._session.read_runs(unread)
            self._take_news()

    def _read_upstream(self) -> None:
        """What a cancelled job waited for says why it never started, and whether it was needed."""
        unknown = self._session.picture.pipelines.unknown
        bases = {job.base for job in self._tally.jobs if job.base in unknown and never_started(job)}
        if bases := bases - self._asked_upstream:
            self._asked_upstream |= bases
            with suppress(SlurmUnavailable):
                self._session.refresh(bases)
            self._take_news()

    def _start(self) -> None:
        self._started = True
        self._session.read_saved_actions()
        if not self._options.refs:
            from slurmtui.waiting.selection import select

            self._targets.add(select(self._session, self._options.matches))
        self._session.tidy()  # It finishes a rerun that was cut short, which may be among the jobs.

    def _take_news(self) -> None:
        picture = self._session.picture
        snapshot = picture.snapshot
        self._arrays.note_reading(snapshot.controller.read_at or 0)
        sources = (picture.rows, snapshot.looked_up, snapshot.has_accounting)
        if sources != self._tallied:
            self._tallied, self._tally = sources, self._targets.tally(picture)
            self._stuck = find_stuck(self._session.queued, self._session.cluster.uid)

    def _judge(self, jobs: Sequence[Job]) -> tuple[dict[object, Unfinished], list[Job]]:
        """Part the jobs that have not completed into those that will not, and those that still may."""
        read_at = self._session.picture.snapshot.controller.read_at or 0
        # An end that only accounting has seen, since the queue was last read, may be that of a requeued attempt.
        ended = [job for job in jobs if job.ended and (job.in_queue or (job.end or 0) + 1 < read_at)]
        failed = [job for job in ended if job.state != "COMPLETED" or job.died]  # The others' logs are still unread.
        self._diagnose(failed)
        if self._retries and (due := list(filter(self._retries.is_due, failed))):
            self._targets.add(self._retries.rerun(due))
            self._tallied = None
            failed = [job for job in failed if not self._retries.is_due(job)]
            self._stuck_since = {}  # What waits for a failure is pointed at its rerun.
        troubles: dict[object, Unfinished] = {(job.id, job.attempt): self._failure(job) for job in failed}
        troubles |= self._stuck_for_good(jobs, read_at)
        return troubles, [job for job in jobs if (job.id, job.attempt) not in troubles]

    def _stuck_for_good(self, jobs: Sequence[Job], read_at: float) -> dict[object, Unfinished]:
        troubles: dict[object, Unfinished] = {}
        reasons = {job: why for job in jobs if job.pending and (why := self._why_stuck(job))}
        self._stuck_since = {job.attempt: self._stuck_since.get(job.attempt, read_at) for job in reasons}
        for job, why in reasons.items():
            if read_at - self._stuck_since[job.attempt] >= _STUCK_FOR:
                troubles[job.id, job.attempt] = Unfinished(f"{job.id} {job.name}", job.state, why)
        return troubles

    def _diagnose(self, failed: Sequence[Job]) -> None:
        if unread := [job for job in failed if job.attempt not in self._session.picture.findings]:
            self._session.read_causes([job for job in unread if (job.id, job.attempt) not in self._reported])

    def _failure(self, job: Job) -> Unfinished:
        finding = self._session.picture.finding(job)
        why = finding.summary + ("" if finding.cause == "none" else f" ({finding.cause})")
        if (rerun := self._session.picture.saved.rerun_of(job)) and rerun.id:
            why += f". It was rerun as {job._replace(base=rerun.id).id}, which this wait does not cover"
        declined = self._retries and self._retries.declined.get(job.attempt)
        return Unfinished(f"{job.id} {own_name(job)}", job.state, f"{why}. Not rerun: {declined}" if declined else why)

    def _why_stuck(self, job: Job) -> str:
        return self._stuck.get(job.attempt) or (self._retries.stranded(job) if self._retries else "")

    def _report(self, troubles: Mapping[object, Unfinished]) -> None:
        for key, trouble in troubles.items():
            if key not in self._reported:
                self._reported.add(key)
                self._output.result(f"{trouble.ids}: {trouble.state}: {trouble.why}")

    def _note(self, awaited: Sequence[Job], has_gaps: bool) -> str:
        snapshot = self._session.picture.snapshot
        if has_gaps and snapshot.accounting.error:
            return f"waits for accounting, {snapshot.accounting.error}"
        if awaited and all(job.state == "COMPLETED" and not job.died for job in awaited):
            return "waits to read a log, which --state-only would not"
        if awaited and all(job.pending for job in awaited) and (first := awaited[0]).queued:
            # Without the estimate of its start, which would be news at every poll.
            return why_waiting(first._replace(queued=first.queued._replace(estimated_start=None)), snapshot.nodes, 0)
        return ""
