"""What there is to tell about jobs, and its wording. Nothing here touches a file."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from slurmtui.model import hostlist
from slurmtui.model.ids import brief_ids
from slurmtui.model.job import Job
from slurmtui.model.site import out_of_service
from slurmtui.rows.pending import why_waiting
from slurmtui.rows.picture import Picture
from slurmtui.store.once import Event
from slurmtui.system.text import clean

_EXCEPTION_TYPE = re.compile(r"(?:[a-z_]\w*\.)*([A-Z][A-Za-z]{0,40}(?:Error|Exception|Exit|Interrupt))\b")
_MOST_PARAMETERS = 12
_LONGEST_LINE = 300


class News(NamedTuple):
    """One thing that befell some jobs of one submission."""

    event: str  # failed, stuck, stranded, ended, or a warning's name. Each attempt is told of once for each.
    jobs: Sequence[Job]
    headline: str
    kind: str  # Equal for news that is so alike that one message will do.
    public: str  # The headline for a job's name, which anyone can read: no text from a log.
    line: str = ""
    advice: str = ""
    done: str = ""
    is_final: bool = False  # Nothing more will be done about it.

    def event_of(self, job: Job) -> Event:
        return job.submit, f"{self.event} {job.id}"

    def ends_of(self, job: Job) -> list[Event]:
        """The last word on a plain job's failure also tells of its end."""
        return [self._replace(event="ended").event_of(job)] if self.is_final and not job.in_array else []

    def foreseen(self, words: str) -> "News":
        return self._replace(done=words, kind=f"{self.kind}, rerun")

    def after_rerun(self, words: str, remarks: Sequence[str] = ()) -> "News":
        """The words must be fit for anyone to read."""
        done = " ".join([f"It was rerun {words}.", *remarks])
        return self._replace(done=done, kind=f"{self.kind}, rerun", public=f"{self.public}, rerun {words}")

    def left_alone(self, reason: str) -> "News":
        done = f"Not rerun: {reason.rstrip('.')}." if reason else "Not rerun."
        return self._replace(done=f"{done} {self.advice}".strip(), public=f"{self.public}, not rerun", is_final=True)


def failures(jobs: Iterable[Job], picture: Picture) -> list[News]:
    """One piece of news for each submission and cause."""
    alike = defaultdict(list)
    for job in jobs:
        alike[job.base, "" if job.pending else picture.finding(job).likeness].append(job)
    return [_stuck(own) if own[0].pending else _failed(own, picture) for own in alike.values()]


def _failed(jobs: Sequence[Job], picture: Picture) -> News:
    finding = picture.finding(jobs[0])
    public = "failed" if finding.cause == "none" else finding.cause
    if finding.cause == "exception" and (named := _EXCEPTION_TYPE.match(finding.summary)):
        public = named[1]
    headline = f"failed: {finding.summary}" + ("" if finding.cause == "none" else f" ({finding.cause})")
    return News("failed", jobs, headline, finding.likeness, public, finding.evidence, f"Advice: {finding.advice}")


def _stuck(jobs: Sequence[Job]) -> News:
    why = why_waiting(jobs[0], {}, 0).removeprefix("never starts: ")
    return News("stuck", jobs, f"never starts: {why}", "stuck", "never starts")


def stranded(jobs: Iterable[Job], picture: Picture) -> list[News]:
    """For those that wait for a pinned node that is out of service."""
    alike = defaultdict(list)
    for job in jobs:
        pin = job.queued.required_nodes if job.pending and job.queued else ""
        if pin and (out := out_of_service(hostlist.expand(pin), picture.snapshot.nodes)):
            alike[job.base, out[0]].append(job)
    found = []
    for (_, node), own in alike.items():
        requeued = "was requeued, and " if any(job.restarts for job in own) else ""
        headline = f"{requeued}waits for {node.name}, which is {node.state}"
        public = "waits for a node that is out of service"
        done = "It is pinned to its nodes, and is never moved unasked. U in the dashboard lets it run elsewhere."
        reason = node.reason and f"The site's reason: {node.reason}"
        found.append(News("stranded", own, headline, node.name, public, reason, done=done))
    return found


def warnings(jobs: Iterable[Job], picture: Picture) -> list[News]:
    """One piece of news for each submission and kind of warning."""
    alike, words = defaultdict(list), dict[tuple[int, str], str]()
    for job in jobs:
        for name, said in picture.run(job).warnings:
            alike[job.base, name].append(job)
            words.setdefault((job.base, name), said)
    return [
        News(name, own, f"is in trouble: {words[base, name]}", name, name, picture.run(own[0]).last_line)
        for (base, name), own in alike.items()
    ]


def ending(jobs: Sequence[Job], picture: Picture) -> News:
    """For a submission that has ended for good."""
    counts = Counter[str]()
    for job in jobs:
        counts["failed" if picture.failed_attempt(job) else job.state.lower()] += job.weight
    how = "ended: " + ", ".join(f"{count:,} {state}" for state, count in sorted(counts.items()))
    if counts.keys() == {"completed"}:
        how = "completed"
    original = picture.saved.original(jobs[0])
    done = f"It was the rerun of {original.partition('_')[0]}." if original else ""
    return News("ended", jobs, how, " ".join(sorted(counts)), how, done=done)


def title(news: News, cluster: str) -> str:
    return clean(f"{cluster}: {_subject(news)}")


def entry(news: News, parameters: dict[str, str]) -> list[str]:
    """The lines of a message: the job and what befell it, its parameters, the log's line, and what was done."""
    pairs = " ".join(f"{name}={value}" for name, value in list(parameters.items())[:_MOST_PARAMETERS])
    return [line for line in (_subject(news), pairs, news.line, news.done) if line]


def shortened(line: str) -> str:
    line = clean(line)
    return line if len(line) <= _LONGEST_LINE else f"{line[:_LONGEST_LINE]}…"


def _subject(news: News) -> str:
    return f"{brief_ids(news.jobs)} {news.jobs[0].name} {news.headline}"


def public_summary(all_news: Sequence[News], most: int) -> str:
    """For Slurm's mail, in at most so many characters."""
    alike: dict[str, list[Job]] = defaultdict(list)
    for news in all_news:
        alike[news.public].extend(news.jobs)
    parts = [f"{brief_ids(jobs)} {words}" for words, jobs in alike.items()]
    kept = 1
    while kept < len(parts) and len("; ".join(parts[: kept + 1])) < most - 20:
        kept += 1
    more = f"; and {len(parts) - kept} more" if kept < len(parts) else ""
    return "; ".join(parts[:kept])[: most - 20] + more
