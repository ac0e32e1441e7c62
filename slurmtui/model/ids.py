"""Job ids: reading those that people paste, and writing those that Slurm accepts."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import NamedTuple

from slurmtui.model.indices import MAX_SPANS, Indices
from slurmtui.model.job import Job
from slurmtui.system.errors import BadInput
from slurmtui.system.text import listed

MAX_IDS = 100_000
MAX_TEXT = 4_000_000
_LIST_BYTES = 4000
_WORD = re.compile(r"(?:[^,\s\[]|\[[^\[\]]*\]?)++")
_ID = re.compile(
    r"(?:launch-(?P<launch>[0-9]{1,10})|(?P<number>[0-9]{1,10}))"
    r"(?:_(?P<index>[0-9]+)|_\[(?P<list>[^\]]*)\]|_\*|\+(?P<part>[0-9]{1,4}))?"
    r"(?:\.(?:batch|extern|interactive|[0-9]+(?:\+[0-9]+)?))?(?:[;@](?P<cluster>[\w.:@-]+))?",
    re.IGNORECASE,
)
SUBMITTED = re.compile(r"submitted\s+batch\s+job\s+([0-9]+)(?:\s+on\s+cluster\s+(\S+))?", re.IGNORECASE)
_RERUN = re.compile(r"^(\S+) (?:requeued|submitted as (\S+))(?: on \S+)?$", re.MULTILINE)


class JobRef(NamedTuple):
    """A job as someone named it."""

    text: str
    number: int
    tasks: Indices | None = None
    het_offset: int | None = None
    cluster: str = ""

    @property
    def bare(self) -> str:
        """The id without its cluster."""
        return self.text[: -len(self.cluster) - 1] if self.cluster else self.text

    @property
    def base_id(self) -> str:
        """As `Job.base_id`, which is the key of its row."""
        return str(self.number) if self.number > 0 else f"launch{self.number}"

    def pick(self, jobs: Iterable[Job]) -> list[Job]:
        """Return what this names among the records of one submission."""
        if self.tasks is not None:
            named = []
            for job in jobs:
                if job.base == self.number and job.task_id in self.tasks:
                    named.append(job)
                elif job.base == self.number and job.task_range and (shared := job.task_range & self.tasks):
                    named.append(job.task(shared[0]) if len(shared) == 1 else job._replace(task_range=shared))
            return named
        if self.het_offset is not None:
            return [job for job in jobs if (job.base, job.het_offset) == (self.number, self.het_offset)]
        return [job for job in jobs if self.number in (job.base, job.raw_id)]


def parse_refs(text: str) -> list[JobRef]:
    """Read ids parted by commas or white space, or the output of sbatch or of `slurmtui resubmit`."""
    if len(text) > MAX_TEXT:
        raise BadInput(f"the list of job ids is longer than {MAX_TEXT:,} characters")
    text = SUBMITTED.sub(lambda found: found[1] + (f";{found[2]}" if found[2] else ""), text)
    text = _RERUN.sub(lambda sent: sent[2] or sent[1], text)
    words = dict.fromkeys(word.strip("\"'") for word in _WORD.findall(text))
    if len(words) > MAX_IDS:
        raise BadInput(f"{len(words):,} job ids were given; the limit is {MAX_IDS:,}")
    refs, spans = [], 0
    for ref in map(_parse_ref, words):
        refs.append(ref)
        spans += len(ref.tasks.spans) if ref.tasks else 0
        if spans > MAX_SPANS:
            raise BadInput(f"the job ids name more than {MAX_SPANS:,} separate ranges of tasks")
    return refs


def without_banner(output: str) -> str:
    """Leave out what a site's sbatch prints around its answer. Output with no answer stays, to be refused."""
    if len(output) > MAX_TEXT:
        return output
    lines = [line.rstrip() for line in output.split("\n")]
    banner = {line for line in lines if not _is_list_of_ids(line)}
    if not banner:
        return output
    # A number in a banner can have a line to itself, so sbatch's own sentence goes first.
    if submitted := [found[0] for found in SUBMITTED.finditer(output)]:
        return "\n".join(submitted)
    # With --parsable an id is alone on its line, and not indented.
    answers = [line for line in lines if line not in banner and (_RERUN.match(line) or len(line.split(" ")) == 1)]
    return "\n".join(answers) if any(answers) else output


def _is_list_of_ids(line: str) -> bool:
    """Also with a mistyped id, which must be refused rather than passed over."""
    if SUBMITTED.fullmatch(line.strip()) or _RERUN.match(line):
        return True
    if re.fullmatch(r"\s*[0-9]{4}-[0-9]{2}-[0-9]{2}[ T0-9:]*", line):  # A date.
        return False
    return all(re.match(r"[\"']?(?:launch-)?[0-9]", word) for word in _WORD.findall(line))


def _parse_ref(word: str) -> JobRef:
    found = _ID.fullmatch(word)
    number = int(found["number"] or found["launch"]) if found else 0
    if not found or not 0 < number < 2**32 - 2:
        raise BadInput(f"{word[:60]!r} is not a job id, such as 4812, 4812_7 or 4812_[3-9]")
    tasks = found["index"] or found["list"]
    return JobRef(
        word,
        -number if found["launch"] else number,
        None if tasks is None else Indices.parse(tasks),
        int(found["part"]) if found["part"] else None,
        found["cluster"] or "",
    )


def compact_ids(jobs: Iterable[Job]) -> list[str]:
    """Name exactly these jobs in few words. Tasks are always listed, since a bare id means the whole array."""
    return _words(jobs, lambda tasks: tasks.pieces(_LIST_BYTES))


def brief_ids(jobs: Iterable[Job], most: int = 4, suffix: str = "") -> str:
    """For a message, which has no room for thousands of scattered tasks. `suffix` names their cluster."""
    return listed([word + suffix for word in _words(jobs, lambda tasks: [abridged(str(tasks))])], most)


def abridged(tasks: str) -> str:
    terms = tasks.split(",")
    return tasks if len(terms) < 12 else ",".join([*terms[:6], "...", *terms[-2:]])


def _words(jobs: Iterable[Job], spell: Callable[[Indices], Iterable[str]]) -> list[str]:
    words = []
    arrays = defaultdict(list)
    for job in jobs:
        if job.in_array:
            arrays[job.base].append(job.indices)
        else:
            words.append(job.id)
    for base, sets in arrays.items():
        for piece in spell(Indices.union(sets)):
            words.append(f"{base}_{piece}" if piece.isdecimal() else f"{base}_[{piece}]")
    return words
