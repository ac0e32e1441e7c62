"""The top line: whose jobs these are, whether they are current, and how many need what."""

import re
from collections.abc import Sequence

from slurmtui.model.snapshot import Health, Snapshot
from slurmtui.rows.picture import Totals
from slurmtui.settings.actions import key_label, with_keys
from slurmtui.system.text import listed, minutes
from slurmtui.ui.cluster_view import ClusterView
from slurmtui.ui.lines import Line, Span, spread, width_of

_OVERDUE = 75  # Seconds past the least interval. A process that was stopped for a day has no error to show.


def _stale(source: str, health: Health, now: float) -> str:
    age = f" {minutes(max(0, now - health.read_at))}" if health.read_at else ""
    reason = health.error.rpartition("error: ")[2].rpartition("_jobs: ")[2] or "waiting for an answer"
    return f"stale{age}{source}: {reason}"


def trouble(snapshot: Snapshot, problems: list[str], least_interval: float, now: float) -> Span | None:
    controller = snapshot.controller
    if controller.error or (controller.read_at and now - controller.read_at > least_interval * 1.1 + _OVERDUE):
        return _stale("", controller, now), "bold failed"
    if snapshot.accounting.error:
        return _stale(" history", snapshot.accounting, now), "bold warning"
    if problems:
        return re.sub(r" (to|in) /.*: ", ": ", problems[0]), "warning"  # A path would push the reason out of sight.
    return None if snapshot.has_accounting else ("no accounting: history is unavailable", "muted")


def _warning(cluster: ClusterView) -> Span | None:
    session = cluster.session
    found = trouble(cluster.picture.snapshot, session.problems, session.settings.poll, session.cluster.now())
    if found and session.files.machine.needs_login:
        key = key_label(next(iter(with_keys(session.settings.keys)["refresh"].keys), "refresh"))
        reason = cluster.picture.snapshot.controller.error.removeprefix("log in again: ")
        found = f"stale, {key} to log in again: {reason}", found[1]
    return (f"{cluster.name}: {found[0]}", found[1]) if found and cluster.name else found


def _who(clusters: Sequence[ClusterView]) -> str:
    session = clusters[0].session
    if len(clusters) > 1:
        return listed([cluster.name for cluster in clusters], 3)
    return session.cluster.user + (f"@{session.cluster_name}" if session.knows_its_name else "")


def _counts(totals: Totals) -> list[tuple[str, int, str, str]]:
    counts = [("✗", totals.flagged, "to triage", "bold failed")]
    if totals.in_trouble:
        counts.append(("!", totals.in_trouble, "in trouble", "bold warning"))
    return [*counts, ("●", totals.running, "running", "running"), ("○", totals.pending, "pending", "pending")]


def _names(clusters: Sequence[ClusterView]) -> list[Span]:
    session = clusters[0].session
    names = [(" slurmtui ", "bold accent")]
    if session.demo:
        names.append((" DEMO ", "reverse warning"))
    elif not session.cluster.own:
        names.append((" READ-ONLY ", "reverse warning"))
    return [*names, (f" {_who(clusters)}  ", "muted")]


def header(clusters: Sequence[ClusterView], totals: Totals, width: int) -> Line:
    names = _names(clusters)
    warnings = sorted(filter(None, map(_warning, clusters)), key=lambda span: span[1] != "bold failed")
    has_answer = any(cluster.picture.snapshot.controller.read_at for cluster in clusters)
    counts = _counts(totals) if has_answer else []  # No count is better than a false zero.

    every = [(f" {mark} {count:,} {words}  ", role if count else "muted") for mark, count, words, role in counts]
    not_zero = [span for span in every if span[1] != "muted"]
    brief = [*((f" {mark}{count:,}", role) for mark, count, _, role in counts if count), (" ", "text")]
    # From the fullest to the shortest. The first that fits is drawn.
    if warnings:
        full, short = [*names, warnings[0]], [(" ", "text"), warnings[0]]
        layouts = [(full, every), (full, not_zero), (short, not_zero), (short, brief)]
    else:
        layouts = [(names, every), (names, not_zero)]
        layouts += [(names[1:], not_zero), (names[1:], not_zero[:3]), (names[1:], brief)]
    left, right = next((each for each in layouts if width_of([*each[0], *each[1]]) <= width), layouts[-1])
    return spread(left, right, width)
