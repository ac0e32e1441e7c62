"""A cause, once found, outlives the file that showed it."""

from collections import defaultdict
from collections.abc import Collection

from slurmtui.causes.finding import Finding
from slurmtui.model.job import Attempt, Job
from slurmtui.rows.picture import Picture
from slurmtui.store.journal import Journal
from slurmtui.store.records import SavedCause, load, task_key
from slurmtui.store.store import Store


def found_or_saved(store: Store, job: Job, found: Finding, searched: Collection[str]) -> Finding:
    """What the logs say now, unless the line that showed the cause has gone from them."""
    saved = _saved_cause(store, job)
    if saved is None:
        return found
    is_still_shown = found.file and (found.cause == saved.cause or (found.cause != "none" and saved.file in searched))
    if is_still_shown:
        return found
    return Finding(saved.cause, saved.summary, saved.evidence, node=saved.node, hung_after=saved.hung_after)


class CauseSaver:
    """Writes causes together, since thousands can come in a second."""

    def __init__(self) -> None:
        self._weighed: set[Attempt] = set()

    def save(self, store: Store, picture: Picture) -> None:
        new = picture.findings.keys() - self._weighed
        if not new:
            return
        journals: dict[Journal, dict[str, object]] = defaultdict(dict)
        without_secrets: dict[str, str] = {}
        for job in (job for row in picture.troubled for job in row.troubled if job.attempt in new):
            found = picture.findings[job.attempt]
            if not found.file or found.cause == "none" or job.is_launch or _saved_cause(store, job):
                continue
            from slurmtui.system.privacy import redact

            for text in {found.summary, found.evidence} - without_secrets.keys():
                without_secrets[text] = redact(text)
            summary, evidence = without_secrets[found.summary], without_secrets[found.evidence]
            saved = SavedCause(found.cause, summary, evidence, found.file, found.node, found.hung_after)
            journals[store.causes(job.base)][task_key(job)] = saved._asdict()
        self._weighed = set(picture.findings)
        for journal, entries in journals.items():
            journal.put("causes", entries)


def _saved_cause(store: Store, job: Job) -> SavedCause | None:
    stored = store.causes(job.base).get("causes", task_key(job))
    return load(SavedCause, stored) if stored else None
