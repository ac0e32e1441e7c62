"""From all rows to those that are shown: chosen, filtered, folded and sorted."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import islice, takewhile
from operator import attrgetter
from typing import NamedTuple

from slurmtui.launchers.verdict import handled_by
from slurmtui.model.ids import JobRef
from slurmtui.model.indices import Indices
from slurmtui.model.job import Job
from slurmtui.rows.columns import COLUMNS, fraction_done
from slurmtui.rows.picture import Picture
from slurmtui.rows.row import NO_FATES, Row, folded, in_list_order, merged_in, summed_up
from slurmtui.rows.saved_actions import SavedActions, launch_title
from slurmtui.rows.wording import has_failed_step
from slurmtui.system.errors import BadInput
from slurmtui.system.text import listed

FOLD_FROM = 5
_MOST_FOLDED = 1000  # The newest completed jobs. To tell siblings, each submit line is parsed.


class View(NamedTuple):
    refs: Sequence[JobRef] | None = None  # None shows every job.
    filter: str = ""
    sort: str = ""  # A column. With none, flagged rows come first.
    reverse: bool = False


def named_rows(picture: Picture, refs: Sequence[JobRef]) -> dict[JobRef, Row]:
    """For each id that is known, its row cut down to what it names. Only the newest job with an id counts."""
    strangers = {ref.number for ref in refs if ref.base_id not in picture.by_key}
    by_raw_id: dict[int, Row] = {}
    if strangers:
        for whole in picture.by_key.values():
            if whole.counts and "@" not in whole.key:
                by_raw_id.update((job.raw_id, whole) for job in whole.jobs if job.raw_id in strangers)
    rows = {}
    for ref in refs:
        row = picture.by_key.get(ref.base_id) or by_raw_id.get(ref.number)
        if row and (jobs := tuple(ref.pick(row.jobs))):
            rows[ref] = row if jobs == row.jobs else cut_down(row, jobs)
    return rows


def one_for_each(rows: Iterable[Row], picture: Picture) -> dict[str, Row]:
    """Join the rows that were cut from the same one, so that no job comes twice."""
    pieces = defaultdict(list)
    for row in rows:
        pieces[row.key].append(row)

    def joined(whole: Row, own: list[Row]) -> Row:
        if not all(row.partial for row in own):
            return whole
        jobs = [job for row in own for job in row.jobs]
        tasks = JobRef("", jobs[0].base, Indices.union(job.indices for job in jobs))
        return cut_down(
            whole, tuple(tasks.pick(whole.jobs) if whole.is_array else filter(jobs.__contains__, whole.jobs))
        )

    return {key: own[0] if len(own) == 1 else joined(picture.by_key[key], own) for key, own in pieces.items()}


def rows_in_view(picture: Picture, view: View) -> Mapping[str, Row]:
    """By key, before any filter: what was named and its reruns, or else every row."""
    if view.refs is None:
        return picture.by_key
    named = one_for_each(named_rows(picture, view.refs).values(), picture)
    reruns = (str(rerun.id) for row in named.values() for rerun in picture.saved.reruns.get(row.jobs[0].base, ()))
    return {key: picture.by_key[key] for key in reruns if key in picture.by_key} | named


def cut_down(row: Row, jobs: tuple[Job, ...]) -> Row:
    is_part = row.partial or jobs != row.jobs
    flagged, troubled = among(jobs, row.flagged), among(jobs, row.troubled)
    warned = among(jobs, row.warned)
    return summed_up(row._replace(jobs=jobs, partial=is_part, flagged=flagged, troubled=troubled, warned=warned))


def among(jobs: Sequence[Job], records: Sequence[Job]) -> tuple[Job, ...]:
    """The jobs that are, or were cut from, these records. The pieces of a range share one attempt."""
    pieces = defaultdict(list)
    for each in records:
        pieces[each.attempt].append(each)
    tasks = {at: Indices.union(each.indices for each in own) for at, own in pieces.items() if own[0].task_range}
    return tuple(
        job for job in jobs if job.attempt in pieces and (job.attempt not in tasks or tasks[job.attempt] & job.indices)
    )


def single_rows(row: Row) -> Iterator[Row]:
    """A row for each task or part, in its own state even if it was rerun."""
    flagged, troubled = set(row.flagged), set(row.troubled)
    warned = {job.attempt for job in row.warned}
    earlier = defaultdict(list)
    for job in row.earlier:
        earlier[job.id].append(job)
    for record in row.jobs:
        fate, is_flagged, is_troubled = None, False, False
        if troubled or row.fates:
            fate, is_flagged, is_troubled = row.fates.get(record), record in flagged, record in troubled
        for job in record.singly():
            if fate and fate.kind == "rerun" and record.task_range:  # The range's fate names its first task.
                later = fate.job and fate.job.task(job.task_id or 0)
                fate = fate._replace(id=f"{fate.id.partition('_')[0]}_{job.task_id}", job=later)
            yield Row(
                job.id,
                jobs=(job,),
                earlier=tuple(earlier.get(job.id, ())),
                state=job.state,
                troubled=(job,) if is_troubled else (),
                flagged=(job,) if is_flagged else (),
                fates={job: fate} if fate else NO_FATES,
                warned=(job,) if job.attempt in warned else (),
            )


def require_all(rows: Collection[JobRef], refs: Sequence[JobRef], user: str) -> None:
    if unknown := [ref.text for ref in refs if ref not in rows]:
        raise BadInput(f"Slurm knows no job {listed(unknown)} of {user}'s")


def arrange(picture: Picture, view: View, now: float) -> Sequence[Row]:
    rows = picture.rows if view.refs is None else in_list_order(rows_in_view(picture, view).values())
    unfiltered = rows
    if view.filter:
        from slurmtui.rows.filters import filtered

        rows = filtered(rows, view.filter, picture, now)
    rows = _fold(rows, unfiltered, picture, alike=not view.sort)
    return in_view_order(rows, view, {"": picture}, now)


def in_view_order(rows: Sequence[Row], view: View, pictures: Mapping[str, Picture], now: float) -> Sequence[Row]:
    """Sort rows that are in the order of the list, and lift the bookmarks. `pictures` are by cluster."""
    if view.sort == "progress":
        rows = sorted(rows, key=lambda row: fraction_done(row, now, pictures[row.cluster]), reverse=view.reverse)
    elif view.sort:
        value = COLUMNS[view.sort].value
        rows = sorted(rows, key=lambda row: value(row, now), reverse=view.reverse)
    if any(picture.saved.bookmarks for picture in pictures.values()):
        rows = sorted(rows, key=lambda row: row.key not in pictures[row.cluster].saved.bookmarks)
    return rows


def _fold(rows: Sequence[Row], unfiltered: Sequence[Row], picture: Picture, alike: bool) -> Sequence[Row]:
    """Fold a launch, a pipeline, and siblings that completed or failed alike, so that live jobs stay in view."""
    folds = _launch_folds(rows, picture.saved, picture.uid)
    if alike and picture.pipelines.key_of:
        from slurmtui.rows.pipeline_rows import pipeline_folds

        folds += pipeline_folds(_left_by(folds, rows), _left_by(folds, unfiltered), picture)
    if alike:
        folds += _failure_folds(_left_by(folds, takewhile(attrgetter("flagged"), rows)), picture)
        folds += _completed_folds(_left_by(folds, islice(filter(_has_worked, rows), _MOST_FOLDED)), picture)
    return merged_in(_left_by(folds, rows), folds) if folds else rows


def _left_by(folds: Sequence[Row], rows: Iterable[Row]) -> list[Row]:
    taken = {member.key for fold in folds for member in fold.members}
    return [row for row in rows if row.key not in taken]


def _launch_folds(rows: Sequence[Row], saved: SavedActions, uid: int) -> list[Row]:
    if not (launched := saved.launched_ids):
        return []
    launches: dict[int, list[Row]] = defaultdict(list)
    for row in rows:
        if row.key in launched and row.key not in saved.bookmarks and (number := saved.launch_of(row.jobs[0])):
            launches[number].append(row)
    folds = (
        folded(f"launch:{number}", launch_title(saved.launches[str(number)]), sorted(own, key=_by_id), whole=True)
        for number, own in launches.items()
        if len(own) > 1 and str(number) in saved.launches
    )
    return [_with_verdict(fold, saved, uid) for fold in folds]


def _with_verdict(launch: Row, saved: SavedActions, uid: int) -> Row:
    """A launch has completed once its manager has dealt with every job that did not."""
    others = [job for job in launch.jobs if job.state != "COMPLETED"]
    if others and all(handled_by(job, saved.handled, uid) for job in others):
        return launch._replace(state="COMPLETED")
    return launch


def _failure_folds(flagged: Sequence[Row], picture: Picture) -> list[Row]:
    failures: dict[tuple[str, str, str], list[Row]] = defaultdict(list)
    for row in _may_fold(flagged, picture):
        if all(job.ended for job in row.jobs):
            likenesses = {picture.finding(job).likeness for job in row.flagged}
            if len(likenesses) == 1:
                failures[row.name, picture.family(row.jobs[0]), likenesses.pop()].append(row)
    return [
        folded(f"alike:{key}", own[0].name, own, whole=False) for key, own in failures.items() if len(own) >= FOLD_FROM
    ]


def _has_worked(row: Row) -> bool:
    return row.state == "COMPLETED" and not (row.counts or row.troubled or row.warned or has_failed_step(row.jobs[0]))


def _completed_folds(completed: Sequence[Row], picture: Picture) -> list[Row]:
    siblings: dict[tuple[str, str], list[Row]] = defaultdict(list)
    for row in _may_fold(completed, picture):
        siblings[row.name, picture.family(row.jobs[0])].append(row)
    return [
        folded(f"alike:{key}", own[0].name, own, whole=True) for key, own in siblings.items() if len(own) >= FOLD_FROM
    ]


def _may_fold(rows: Sequence[Row], picture: Picture) -> list[Row]:
    """Going by names first spares parsing the submit lines of all the others."""
    uses = Counter(row.name for row in rows)
    return [row for row in rows if uses[row.name] >= FOLD_FROM and row.key not in picture.saved.bookmarks]


def _by_id(row: Row) -> int:
    return row.jobs[0].base
