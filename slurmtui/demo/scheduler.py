"""The demo's controller: it starts and ends jobs as time passes."""

import time
from itertools import count

from slurmtui.demo import programs, story
from slurmtui.demo.runs import SimulatedJob, runs_of
from slurmtui.model.cluster import Sbatch
from slurmtui.model.hostlist import compress, expand
from slurmtui.model.job import Exit, Job, Tres


class Scheduler:
    def __init__(self, folder: str, now: int) -> None:
        self.folder = folder
        self.now = self._began = now
        self.runs: list[SimulatedJob] = []
        self.earlier_attempts: list[Job] = []
        self.ids = count(story.FIRST_FREE_ID)
        story.write_files(folder, now)
        for entry in story.ENTRIES:
            self._replay(entry)
        self.schedule()

    def _replay(self, entry: story.PastSubmission) -> None:
        submitted = self.now - entry.age
        words = (f"{entry.name}.sh", *entry.arguments.split())
        runs = runs_of(Sbatch(words, self.folder, story.ENVIRONMENT), entry.id, submitted)
        self.runs += runs
        for run, (delay, nodes) in zip(runs, entry.starts, strict=False):
            self._start(run, nodes, submitted + delay)
            if entry.cancelled_after:
                self.cancel(run, submitted + entry.cancelled_after)
            elif run.due <= self.now:
                self._finish(run)
            if run.job.end and run.job.end < self.now - (story.SITE.min_job_age or 0):
                run.change(in_queue=False)

    def advance(self, now: int) -> None:
        """Play each event at its own time, so that the outcome does not depend on how often this is called."""
        while self.now < now:
            events = [run.due if run.job.running else run.eligible for run in self.runs if not run.job.ended]
            self.now = min([now, *(event for event in events if event > self.now)])
            if self.now in events:
                self.schedule()
        for run in self.running():
            run.write_log(self.now)

    def running(self) -> list[SimulatedJob]:
        return [run for run in self.runs if run.job.running]

    def allocated(self, node: str) -> Tres:
        shares = [run.each_node for run in self.running() if node in run.job.nodes]
        shares += [neighbour.tres for neighbour in story.NEIGHBOURS.get(node, ())]
        return Tres(*map(sum, zip(*shares, strict=True)))._replace(nodes=0)

    def schedule(self) -> None:
        for run in self.running():
            if run.due <= self.now:
                self._finish(run)
        for run in [run for run in self.runs if run.job.pending]:
            if reason := self._obstacle(run):
                run.note(reason=reason, estimated_start=None)
            elif nodes := self._place(run):
                self._start(run, nodes, self.now)
            else:
                rivals = (other for other in self.running() if other.job.partition == run.job.partition)
                ends = [other.queued.expected_end or 0 for other in rivals]
                run.note(reason="Resources", estimated_start=max(ends, default=None))

    def _obstacle(self, run: SimulatedJob) -> str:
        job = run.job
        if run.queued.reason == "DependencyNeverSatisfied":  # As in Slurm, only a new dependency lifts this.
            return run.queued.reason
        unmet = self._unmet(run.queued.dependency)
        run.note(dependency=unmet)
        if run.queued.held:
            return "JobHeldUser"
        if unmet:
            return "DependencyNeverSatisfied" if "(failed)" in unmet else "Dependency"
        if run.eligible > self.now:
            return "BeginTime" if job.restarts else "Priority"
        if (job.time_limit or 0) > (story.PARTITIONS[job.partition].time_limit or 0):
            return "PartitionTimeLimit"
        if out := [name for name in expand(run.queued.required_nodes) if not story.NODES[name].in_service]:
            return f"ReqNodeNotAvail, UnavailableNodes:{compress(out)}"
        # Slurm throttles requeued tasks too, but nobody watches a demo for that long.
        siblings = sum(other.job.base == job.base and not other.job.restarts for other in self.running())
        return "JobArrayTaskLimit" if job.throttle and siblings >= job.throttle and not job.restarts else ""

    def _unmet(self, dependency: str) -> str:
        terms = []
        for term in filter(None, dependency.split(",")):
            kind, *ids = term.partition("(")[0].split(":")
            for each in ids:
                jobs = [run.job for run in self.runs if each.removesuffix("_*") in (run.job.id, run.job.base_id)]
                if not all(job.ended for job in jobs):
                    terms.append(f"{kind}:{each}(unfulfilled)")
                elif kind == "afterok" and any(job.state != "COMPLETED" for job in jobs):
                    terms.append(f"{kind}:{each}(failed)")
        return ",".join(terms)

    def _place(self, run: SimulatedJob) -> str:
        names = expand(run.queued.required_nodes) or story.NODES
        nodes = [story.NODES[name] for name in names if name not in expand(run.excluded)]
        loads = {n.name: self.allocated(n.name) for n in nodes if n.in_service and run.job.partition in n.partitions}
        free = [
            name
            for name in sorted(loads, key=loads.__getitem__)
            if all(
                a + b <= most for a, b, most in zip(loads[name], run.each_node, story.NODES[name].total, strict=True)
            )
        ]
        return compress(free[: run.node_count]) if len(free) >= run.node_count else ""

    def split(self, run: SimulatedJob) -> None:
        """Give a task its own record. The last one keeps the array's id."""
        was_in_range, run.in_range = run.in_range, False
        if was_in_range and any(other.in_range and other.job.base == run.job.base for other in self.runs):
            run.change(raw_id=next(self.ids))

    def _start(self, run: SimulatedJob, nodes: str, at: int) -> None:
        self.split(run)
        run.program = (programs.first_run if run.job.submit < self._began else programs.rerun)(run.job)
        run.change(state="RUNNING", start=at, node_list=nodes)
        run.note(reason="", batch_host=expand(nodes)[0], estimated_start=None)
        run.note(expected_end=at + (run.job.time_limit or 0))
        run.open_log(self.folder)

    def _finish(self, run: SimulatedJob) -> None:
        program = run.program
        if run.due < (run.job.start or 0) + program.seconds:
            self.end(run, "TIMEOUT", run.due, _killed(run, run.due, " DUE TO TIME LIMIT"))
            return
        ending = program.ending.replace("{node}", run.queued.batch_host)
        self.end(run, "FAILED" if program.exit.bad else "COMPLETED", run.due, ending)
        run.change(exit=program.exit, step_exit=program.step_exit)

    def cancel(self, run: SimulatedJob, at: int) -> None:
        self.end(run, "CANCELLED", at, _killed(run, at))
        run.change(cancelled_by=story.UID)

    def end(self, run: SimulatedJob, state: str, at: int, ending: str) -> None:
        if run.job.running:
            run.write_log(at, ending)
        run.change(state=state, end=at, elapsed=at - (run.job.start or at))
        run.note(held=False, reason="", expected_end=None, estimated_start=None)

    def requeue_held(self, run: SimulatedJob) -> None:
        if run.job.running:
            self.cancel(run, self.now)
        job = run.job
        self.earlier_attempts.append(job._replace(state="REQUEUED", exit=Exit(), tres=run.tres, requested=run.tres))
        run.change(state="PENDING", submit=max(self.now, job.submit + 1), restarts=(job.restarts or 0) + 1)
        run.change(start=None, end=None, elapsed=0, exit=Exit(), step_exit=Exit(), cancelled_by=None, node_list="")
        run.note(held=True, batch_host="")
        run.eligible = self.now + 2


def _killed(run: SimulatedJob, at: int, why: str = "") -> str:
    when = time.strftime("%Y-%m-%dT%H:%M:%S", time.localtime(at))
    return f"slurmstepd: error: *** JOB {run.job.raw_id} ON {run.queued.batch_host} CANCELLED AT {when}{why} ***\n"
