"""Collecting what a plan has to tell the user."""

from slurmtui.rerun.plan.plan import Concern, ConcernKind
from slurmtui.system.text import listed


class Remarks:
    """Dicts keep the order and drop repeats, so that 500 like jobs do not say a thing 500 times."""

    def __init__(self) -> None:
        self.concerns: dict[Concern, None] = {}
        self.notes: dict[str, None] = {}
        self.briefly: dict[str, None] = {}
        self.changes: dict[str, None] = {}
        self.todays_environment = False
        self.refusals: dict[str, None] = {}
        self.blockers: dict[str, None] = {}
        self._blocked: dict[str, list[str]] = {}

    def ask(self, kind: ConcernKind, text: str) -> None:
        self.concerns[Concern(kind, text)] = None

    def note(self, text: str, briefly: str = "") -> None:
        """With `briefly`, it also goes on the one line that `r` shows."""
        self.notes[text] = None
        if briefly:
            self.briefly[briefly] = None

    def change(self, what: str, before: object, after: object) -> None:
        if str(before) != str(after):
            self.changes[f"{what} {before} → {after}" if before else f"{what} {after}"] = None

    def refuse(self, text: str) -> None:
        self.refusals[text] = None

    def block(self, text: str) -> None:
        self.blockers[text] = None

    def block_job(self, job_id: str, reason: str) -> None:
        """Jobs with one reason share a sentence."""
        ids = self._blocked.setdefault(reason, [])
        self.blockers.pop(_said_of(ids, reason), None)
        ids.append(job_id)
        self.block(_said_of(ids, reason))


def _said_of(ids: list[str], reason: str) -> str:
    return f"{'Each of ' if len(ids) > 1 else ''}{listed(ids)} {reason}"
