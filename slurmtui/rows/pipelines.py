"""Jobs that are joined by dependencies, and the stage that each belongs to."""

from collections import defaultdict
from collections.abc import Mapping

from slurmtui.model.dependency import Dependency
from slurmtui.model.job import Job
from slurmtui.rows.row import Row
from slurmtui.sbatch.options import value_of
from slurmtui.store.records import Rerun
from slurmtui.work.record import reported_work


def stated_dependency(job: Job) -> str:
    """All that its record says it waits for. The controller drops a term once it is met, and accounting keeps none."""
    line = job.submit_line
    if " -d" in line or " --d" in line:  # Few lines have one, and parsing them all would be slow.
        return f"{job.dependency} {value_of(reported_work(job).options, 'dependency') or ''}".strip()
    return job.dependency


def line_of_reruns(base: int, reruns: Mapping[int, Rerun]) -> list[int]:
    """A submission, the one that it reran, and so on back to the first. Reused ids can make a circle."""
    line = [base]
    while (rerun := reruns.get(line[-1])) and rerun.base not in line:
        line.append(rerun.base)
    return line


class Pipelines:
    """Not changed once made. A rerun stands where the job that it reran stood."""

    def __init__(
        self, waits: Mapping[int, Dependency] = {}, rows: Mapping[str, Row] = {}, reruns: Mapping[int, Rerun] = {}
    ) -> None:
        self.waits = waits
        self.key_of: dict[int, int] = {}  # For each job in a pipeline, the id of its first job.
        self.stage_of: dict[int, int] = {}  # From 1.
        self.unknown: dict[int, set[int]] = defaultdict(set)  # By job, the unread jobs that it waits for.
        self._reruns = reruns

        upstream: dict[int, set[int]] = defaultdict(set)
        for base, dependency in waits.items():
            for term in dependency.terms:
                if _came_first(rows.get(str(term.base)), rows.get(str(base))):
                    upstream[self.origin(base)].add(self.origin(term.base))
                else:
                    self.unknown[base].add(term.base)
        self._join(upstream)
        self._rank(upstream)
        for base in reruns:
            if (first := self.origin(base)) in self.key_of:
                self.key_of[base], self.stage_of[base] = self.key_of[first], self.stage_of[first]

    def origin(self, base: int) -> int:
        """The first submission in a line of reruns."""
        return line_of_reruns(base, self._reruns)[-1]

    def _join(self, upstream: dict[int, set[int]]) -> None:
        neighbours: dict[int, set[int]] = defaultdict(set)
        for base, awaited in upstream.items():
            awaited.discard(base)  # A rerun may wait for an earlier one, to keep a throttle.
            for other in awaited:
                neighbours[base].add(other)
                neighbours[other].add(base)
        for first in sorted(neighbours):
            unvisited = [first]
            while unvisited:
                base = unvisited.pop()
                if base not in self.key_of:
                    self.key_of[base] = first
                    unvisited += neighbours[base]

    def _rank(self, upstream: Mapping[int, set[int]]) -> None:
        """A job's stage comes after those of all that it waits for. Ids are no guide: they wrap, and edits reorder."""
        downstream = defaultdict(list)
        for base, awaited in upstream.items():
            for other in awaited:
                downstream[other].append(base)
        self.stage_of = dict.fromkeys(self.key_of, 1)
        unmet = {base: len(upstream.get(base, ())) for base in self.key_of}
        ready = [base for base, count in unmet.items() if not count]
        while ready:
            base = ready.pop()
            for later in downstream[base]:
                self.stage_of[later] = max(self.stage_of[later], self.stage_of[base] + 1)
                unmet[later] -= 1
                if not unmet[later]:
                    ready.append(later)


def _came_first(awaited: Row | None, waiting: Row | None) -> bool:
    """Slurm may have given the id to another job since."""
    if awaited is None or waiting is None:
        return False
    last = waiting.jobs[-1]
    return last.in_queue or awaited.records[0].submit <= (last.end or last.submit) or bool(awaited.jobs[0].restarts)
