"""The details of one job or array, and what its node is doing now. Slurm is asked only on the key."""

import os
from collections.abc import Callable, Sequence

from slurmtui.control.memory import memory_warning
from slurmtui.control.usage import Gauge, gauges, read_steps, spread
from slurmtui.model.job import Job, Step
from slurmtui.rows.columns import clock
from slurmtui.rows.picture import Picture
from slurmtui.rows.row import Row
from slurmtui.rows.run_wording import number
from slurmtui.rows.siblings import Siblings
from slurmtui.rows.summary import job_summary
from slurmtui.system.errors import Refused, SlurmtuiError
from slurmtui.system.privacy import redact
from slurmtui.system.text import minutes, size
from slurmtui.ui.dashboard import Dashboard
from slurmtui.ui.handlers.outside import running_on_node
from slurmtui.ui.handlers.report import Block, heading, paragraph, report
from slurmtui.ui.lines import Line, bar, cell
from slurmtui.ui.probe import MOST_NODES, NodeSample, odd_ones, probe_nodes
from slurmtui.work.reader import WorkReader

_MOST_SCRIPT_LINES = 2000
_BAR, _SHORT_BAR = 14, 8


def _gauges(found: Sequence[Gauge]) -> Block:
    def line(gauge: Gauge, width: int) -> Line:
        if gauge.fraction is None:
            return [(f"{gauge.label:8}", "muted"), (gauge.text, "text")]
        role = "warning" if gauge.fraction >= 0.9 and gauge.label in ("Time", "Memory") else "running"
        shape = bar([(min(1, gauge.fraction), role)], _BAR if width > 80 else _SHORT_BAR)
        return [(f"{gauge.label:8}", "muted"), *shape, (f" {gauge.fraction:4.0%}  ", role), (gauge.text, "text")]

    return lambda width: [line(gauge, width) for gauge in found]


def _steps(steps: Sequence[Step]) -> Block:
    def line(step: Step) -> Line:
        used = minutes(step.elapsed) if step.elapsed is not None else ""
        memory = f"peak {size(step.max_rss)}" if step.max_rss else ""
        ending = f"{step.state} {step.exit if step.exit.bad else ''}"
        return [
            (f"{step.id:7}{cell(step.name, 16)} ", "text"),
            (cell(ending, 20), "failed" if step.exit.bad else "muted"),
            (f"{used:>6}{memory:>12}  {step.node_list}", "muted"),
        ]

    return lambda _: [line(step) for step in steps]


def _section(title: str, read: Callable[[], list[Block]]) -> list[Block]:
    """One source that fails does not hide what the others say."""
    try:
        blocks = read()
    except SlurmtuiError as error:
        blocks = [paragraph(str(error), "warning")]
    return [heading(title), *blocks] if blocks else []


def _read_use(ui: Dashboard, job: Job) -> list[Step]:
    """Memory is read only on request, so what is learnt here also goes on the job's row."""
    steps = read_steps(ui.session.cluster, job, ui.picture.snapshot.has_accounting)
    ui.cluster.memory_warnings[job.attempt] = memory_warning(job, steps)
    return steps


def details(ui: Dashboard) -> None:
    selection, job = ui.selection(marks=False), ui.lead
    if job is None:
        raise Refused("There is no job to show")
    row, cluster, accounting = ui.picture.row_of(job), ui.session.cluster, ui.picture.snapshot.has_accounting
    whole_array = row.is_array and sum(each.weight for each in selection.jobs) > 1

    def over_tasks() -> list[Block]:
        found, advice = spread(row.jobs, cluster.steps([row.id]) if accounting else [])
        return [_gauges(found), paragraph(f"Next time ask for {advice}", "text")] if found else []

    def use() -> list[Block]:
        steps = _read_use(ui, job)
        return [_gauges(gauges(job, steps, ui.now)), *([heading("Steps"), _steps(steps)] if steps else [])]

    def read() -> list[Block]:
        ui.session.read_causes([job])  # The key may have come before its log was read.
        ui.session.read_parameters([job])
        picture = ui.session.picture
        alone = row._replace(
            jobs=(job,), earlier=(), troubled=tuple(each for each in row.troubled if each.attempt == job.attempt)
        )
        blocks = _section("Over the completed tasks", over_tasks) if whole_array else []
        blocks += [
            heading(f"{job.id} {job.state}"),
            *(paragraph(*said) for said in job_summary(alone, picture, ui.now)),
        ]
        if job.is_launch:
            return blocks
        blocks += _section("Parameters", lambda: _parameters(picture, job)) + _section(
            "Metrics", lambda: _metrics(picture, job)
        )
        blocks += _section("Request against use", use) if job.start else []
        blocks += _section("Attempts", lambda: _attempts(ui, row, job))
        blocks += _section("Submitted", lambda: _submission(ui, row, job))
        return blocks + _section("Slurm's record", lambda: _verbatim(redact(cluster.raw_record(job))))

    report(ui, f"{row.id if whole_array else job.id} {job.name}", read)


def _parameters(picture: Picture, job: Job) -> list[Block]:
    parameters, run = Siblings(picture).parameters(job), picture.run(job)
    return [
        paragraph(
            f"{name}={value}" + ("" if name in run.given or name in run.variables else "  (from its log)"), "text"
        )
        for name, value in parameters.items()
    ]


def _metrics(picture: Picture, job: Job) -> list[Block]:
    progress = picture.run(job).progress
    return [paragraph(f"{name} {number(value, 6)}", "text") for name, value in progress.metrics] if progress else []


def _attempts(ui: Dashboard, row: Row, job: Job) -> list[Block]:
    notes = ui.picture.saved
    attempts = [*map(notes.as_it_ended, row.attempts(job))]
    if (rerun := row.latest(job)) is not job:
        attempts.append(rerun)
    lines = [
        f"{each.id}  {clock(each.submit)}  {each.state} {each.exit if each.exit.bad else ''} {each.node_list}"
        for each in attempts
    ]
    return [paragraph(line, "text") for line in lines] if len(lines) > 1 else []


def _submission(ui: Dashboard, row: Row, job: Job) -> list[Block]:
    cluster = ui.session.cluster
    line = job.submit_line
    if not line and ui.picture.snapshot.has_accounting:
        line = next((each.submit_line for each in cluster.look_up([job.raw_id]) if each.submit == job.submit), "")
    blocks = [paragraph(f"in {job.work_dir}", "muted"), *([paragraph(redact(line), "text")] if line else [])]
    if job.interactive or not cluster.own:
        return blocks
    job = job._replace(submit_line=line)
    work = WorkReader(ui.session.store).read(job, row.records[:1], cluster)
    if script := work.script:
        title = "Script as submitted" if work.ran else "Script as the file is now"
        blocks += [heading(title), *_verbatim(redact(os.fsdecode(script)))]
    return blocks


def _verbatim(text: str) -> list[Block]:
    return [paragraph(line.expandtabs(4)[:2000], "text") for line in text.strip("\n").split("\n")[:_MOST_SCRIPT_LINES]]


def live_use(ui: Dashboard) -> None:
    job, node = running_on_node(ui)
    cluster = ui.session.cluster

    def memory() -> list[Block]:
        steps = _read_use(ui, job)
        return [_gauges([gauge for gauge in gauges(job, steps, ui.now) if gauge.label != "GPU"])]

    def on_nodes() -> list[Block]:
        # The chosen node goes first, in case the job has more than are asked.
        probes = probe_nodes(cluster, job, list(dict.fromkeys([node, *job.nodes])))
        odd = odd_ones(probes)
        blocks = [heading("What stands out"), *(paragraph(words, "warning") for words in odd.values())] if odd else []
        if len(job.nodes) > MOST_NODES:
            blocks.append(paragraph(f"Only {MOST_NODES} of its {len(job.nodes):,} nodes were asked.", "muted"))
        for probe in sorted(probes, key=lambda probe: probe.node not in odd):
            blocks += _probe(probe)
        return blocks

    def read() -> list[Block]:
        if len(job.nodes) > 1:
            return on_nodes() + _section("The job", memory)
        return _section("The job", memory) + (on_nodes() if job.tres.gpus else [])

    report(ui, f"{job.id} {job.name} now", read)


def _probe(probe: NodeSample) -> list[Block]:
    if probe.gpus:
        return [heading(f"Its GPUs on {probe.node}"), _gauges(probe.gpus)]
    return [
        heading(f"On {probe.node}"),
        paragraph(probe.error or f"It {probe.look}.", "warning" if probe.error else "text"),
    ]
