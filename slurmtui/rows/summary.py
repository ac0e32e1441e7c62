"""One job in a few sentences: what became of it, what to do, and what it asked for."""

from slurmtui.model.job import Job, Tres
from slurmtui.rows.columns import clock
from slurmtui.rows.pending import fix_for, why_waiting
from slurmtui.rows.picture import Picture
from slurmtui.rows.row import Row
from slurmtui.rows.run_wording import metric_words, percent, progress_words
from slurmtui.rows.wording import Said, fate_words, guard_words, has_failed_step, outcome, remark
from slurmtui.system.text import minutes, minutes_up, plural, size


def resources(tres: Tres) -> str:
    parts = (
        plural(tres.nodes, "node") if tres.nodes > 1 else "",
        plural(tres.cpus, "CPU") if tres.cpus else "",
        plural(tres.gpus, "GPU") if tres.gpus else "",
        size(tres.memory) if tres.memory else "",
    )
    return ", ".join(filter(None, parts))


def job_summary(row: Row, picture: Picture, now: float) -> list[Said]:
    job = row.jobs[0]
    lines: list[Said] = []
    fate = row.fates.get(job)
    if job.pending:
        lines.append((why_waiting(job, picture.snapshot.nodes, now), "failed" if row.flagged else "text"))
        if row.troubled:
            lines.append((f"To fix: {fix_for(job)}.", "text"))
    elif row.troubled or has_failed_step(job):
        finding = picture.finding(job)
        calm = "muted" if row.troubled else "warning"
        lines.append((finding.summary, "failed" if row.flagged else calm))
        lines.append((fate_words(fate) if fate and (fate.id or fate.kind == "handled") else finding.advice, "text"))
        if row.flagged and (said := remark(row.flagged, picture)):
            lines.append((said.removeprefix(" · ").capitalize() + ".", "muted"))
    lines += _run_lines(job, picture, now)
    if guard := guard_words(row, picture):
        lines.append((guard[0].upper() + guard[1:].replace(" · ", "; ") + ".", "text"))
    if job.is_launch:
        return [*lines, (f"{job.submit_line} (in {job.work_dir})", "muted")]
    lines.append((_timing(job, now), "muted" if lines else "text"))
    lines.append((", ".join(filter(None, (resources(job.tres), job.partition and f"in {job.partition}"))), "muted"))
    if original := picture.saved.original(job):
        lines.append((f"A rerun of {original}.", "muted"))
    for number, earlier in enumerate(map(picture.saved.as_it_ended, row.earlier), start=1):
        lines.append((f"Attempt {number}: {earlier.state} on {earlier.node_list or 'no node'}.", "muted"))
    return lines


def _run_lines(job: Job, picture: Picture, now: float) -> list[Said]:
    run = picture.run(job)
    lines: list[Said] = [(words[0].upper() + words[1:] + ".", "warning") for _, words in run.warnings]
    if run.last_error:
        lines.append((f"Its log ends in an error, so check its results: {run.last_error}", "warning"))
    if job.died:
        lines.append(("Its script went on and exited 0, so Slurm calls it COMPLETED.", "muted"))
    if run.progress is None:
        return lines
    share, needed = run.progress.fraction, run.progress.needed
    parts = [f"{percent(share)} done" if share is not None and outcome(job) != "COMPLETED" else ""]
    parts.append(progress_words(run, now) if job.running else metric_words(run))
    if job.state == "TIMEOUT" and needed and needed > job.elapsed:
        is_guess = run.progress.estimate and run.progress.estimate.unchecked
        parts.append(f"{'may need' if is_guess else 'needs'} {minutes_up(needed)} in all")
    if said := ", ".join(filter(None, (*parts, run.remark))):
        lines.append((said, "text"))
    return lines


def _timing(job: Job, now: float) -> str:
    limit = f" of {minutes(job.time_limit)}" if job.time_limit else ""
    if job.start is None:
        return f"Submitted {clock(job.submit)}" + (f", asks for {minutes(job.time_limit)}" if job.time_limit else "")
    if job.end is None:
        return f"{minutes(job.used(now))}{limit}, since {clock(job.start)}"
    return f"{minutes(job.elapsed)}{limit}, ended {clock(job.end)}" + (f", {job.exit}" if job.exit.bad else "")
