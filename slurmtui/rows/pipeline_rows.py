"""One row for a pipeline: how far it is, and which stage holds up the rest."""

from collections import defaultdict
from collections.abc import Sequence

from slurmtui.model.job import Job
from slurmtui.rows.picture import Picture
from slurmtui.rows.row import Row, Standing, folded, position, summed_up


def pipeline_folds(rows: Sequence[Row], unfiltered: Sequence[Row], picture: Picture) -> list[Row]:
    """A pipeline that the filter has cut is not folded, since its row could not say how far it is."""
    members = _by_pipeline(rows, picture)
    whole = members if len(rows) == len(unfiltered) else _by_pipeline(unfiltered, picture)
    folds = []
    for key, own in members.items():
        origins = {picture.pipelines.origin(row.jobs[0].base) for row in own}
        if len(origins) > 1 and len(own) == len(whole[key]):
            folds.append(_fold(key, own, picture))
    return folds


def _by_pipeline(rows: Sequence[Row], picture: Picture) -> dict[int, list[Row]]:
    key_of = picture.pipelines.key_of
    members = defaultdict(list)
    for row in rows:
        base = row.jobs[0].base
        if base in key_of and "@" not in row.key and row.key not in picture.saved.bookmarks:
            members[key_of[base]].append(row)
    return members


def _fold(key: int, members: list[Row], picture: Picture) -> Row:
    pipelines = picture.pipelines

    def place(job: Job) -> tuple[int, int, int]:
        return pipelines.stage_of[job.base], pipelines.origin(job.base), position(job)

    members.sort(key=lambda row: place(row.jobs[0]))
    first, last = members[0].shown_name, members[-1].shown_name
    row = folded(f"pipeline:{key}", first if first == last else f"{first} → {last}", members, whole=True)
    bases = {member.jobs[0].base for member in members}
    current, flagged = [], set(row.flagged)
    for job in row.jobs:
        rerun = picture.saved.rerun_of(job) if job.ended else None
        if not (rerun and rerun.id in bases) or job in flagged:
            current.append(job)
    row = summed_up(row._replace(jobs=tuple(sorted(current, key=place))))
    return row._replace(pipeline=_standing(row, picture))


def _is_done(job: Job, row: Row, picture: Picture) -> bool:
    skip = picture.skipped.get(job.attempt)
    if skip and not skip.needed:
        return True
    latest = row.latest(job)
    return latest.state == "COMPLETED" and not latest.died


def _standing(row: Row, picture: Picture) -> Standing:
    pipelines = picture.pipelines
    left = [job for job in row.jobs if not _is_done(job, row, picture)]
    total = sum(job.weight for job in row.jobs)
    blocking = [job for job in row.flagged if job.ended] or left
    return Standing(
        done=total - sum(job.weight for job in left),
        total=total,
        stage=min((pipelines.stage_of[job.base] for job in blocking), default=0),
        stages=pipelines.stage_of[row.members[-1].jobs[0].base],
        whole=not any(member.jobs[0].base in pipelines.unknown for member in row.members),
    )
