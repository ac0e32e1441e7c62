"""What rows, panes and questions say when there is little room, and what the same words are in the commands."""

import asyncio
import re

import pytest

from slurmtui.causes.finding import Finding
from slurmtui.rerun.plan.remarks import Remarks
from slurmtui.rows.groups import by_cause
from slurmtui.store.guards import Guard
from slurmtui.system.text import cut_apart
from slurmtui.ui.clipboard import to_clipboard
from slurmtui.ui.key_hints import key_hints
from slurmtui.ui.lines import width_of
from slurmtui.ui.panes.job_line import JobLines, _named, fitted_label
from tests.test_keys import NOW, dashboard, soon
from tests.test_rows import draw, ended
from tests.test_screen_clusters import go_to, shown, two_clusters


async def sees(ui, pattern):
    for _ in range(1200):
        if re.search(pattern, shown(ui)):
            return
        await asyncio.sleep(0.05)
    raise AssertionError(f"{pattern} is not in\n{shown(ui)}")


def go_to_pipeline(ui):
    ui.jobs.follows_newest = False
    ui.jobs.go_to([row.shown_name for row in ui.jobs.rows].index("finetune → eval"))
    ui.draw()


def guard(ui, *bases):
    armed = Guard({str(base): "" for base in bases}, bases, NOW, retry=3, submitted=NOW)
    ui.session.store.save("guards", {"1": armed})
    ui.polling.poll_now()


@pytest.mark.parametrize(
    ("label", "room", "fitted"),
    [
        ("lr=0.1 batch-size=512", 21, "lr=0.1 batch-size=512"),
        ("lr=0.1 batch-size=512", 16, "lr=0.1 batc…=512"),
        ("lr=0.1 batch-size=512", 12, "lr=0.1 …"),
        ("learning_rate=0.001", 12, "learn…=0.001"),
        ("dropout_a=1 dropout_b=2", 16, "dropout_a=1 …"),
        ("name=a b seed=1", 4, "name=a …"),
        (" ".join(f"p{number}=1" for number in range(200)), 12, "p0=1 p1=1 …"),
    ],
)
def test_parameters_lose_their_names_before_their_values(label, room, fitted):
    assert fitted_label(label, room) == fitted


def test_a_short_name_leaves_its_room_to_the_parameters():
    assert (
        "".join(text for text, _ in _named("sw", "lr=0.07 batch-size=2048", (), 22, "text")) == "sw lr=0.07 batch…=2048"
    )


@pytest.mark.parametrize(
    ("others", "room", "shown"),
    [
        (["llama-70b-warmup-lr3-seed1"], 12, "lla…lr1-see…"),
        (["llama-70b-warmup-lr1-seed2"], 12, "llama-…seed1"),
        (["llama-70b-warmup-lr1-seed2", "llama-8b-warmup-lr1-seed1"], 12, "llama-70b-…1"),
        (["llama-70b-warmup-lr1-seed1", "bert"], 12, "llama-70b-w…"),
        (["llama-70b-warmup-lr1-seed2"], 26, "llama-70b-warmup-lr1-seed1"),
    ],
)
def test_a_long_name_keeps_what_tells_it_from_its_neighbours(others, room, shown):
    assert cut_apart("llama-70b-warmup-lr1-seed1", others, room) == shown


def test_a_guarded_job_says_so_and_so_does_the_question_to_cancel_it(tmp_path):
    async def run():
        async with dashboard(tmp_path) as ui:
            guard(ui, 4813)
            await soon(lambda: ui.picture.saved.guards.active)
            await sees(ui, "4813")
            go_to(ui, "4813")
            await sees(ui, r"Guarded\.")
            assert "A unguard" in "".join(
                text for text, _ in key_hints(ui.actions, "jobs", ui.selection(), ui.picture, True, 160)
            )
            ui.key("c")
            await sees(ui, r"Its guard will not rerun it.*\n.*4813  train lr=0\.1 bs=64  \(running\)")

    asyncio.run(run())


def test_a_group_gives_words_that_not_all_its_jobs_share_as_an_example():
    jobs = [ended(base) for base in (1, 2, 3)]
    files = "shard_1.json", "shard_1.json", "shard_3.json"
    findings = {job.attempt: Finding("missing-file", f"missing {file}") for job, file in zip(jobs, files, strict=True)}
    picture = draw(*jobs, findings=findings)._replace(findings=findings)
    assert [group.finding.summary for group in by_cause(jobs[:2], picture)] == ["missing shard_1.json"]
    assert [group.finding.summary for group in by_cause(jobs, picture)] == ["e.g. missing shard_1.json"]


def test_jobs_that_are_blocked_alike_share_a_sentence():
    say = Remarks()
    for job_id, reason in (("1", "has no bs."), ("2", "has no lr."), ("3", "has no bs.")):
        say.block_job(job_id, reason)
    assert sorted(say.blockers) == ["2 has no lr.", "Each of 1, 3 has no bs."]


def test_a_pipeline_shows_the_stage_that_runs_and_lists_each_job_once(tmp_path):
    async def run():
        async with dashboard(tmp_path) as ui:
            await sees(ui, "finetune → eval")
            go_to_pipeline(ui)
            row = ui.jobs.row
            assert (ui.tasks.count, ui.lead.base) == (2, 4820)
            await sees(ui, r"1\. finetune 4820 .*\n.*2\. eval 4821")
            ui.tasks.set_row(row._replace(pipeline=row.pipeline._replace(stage=2)), ui.picture, ui.cluster.siblings)
            ui.tasks.go_to_what_matters()
            assert ui.lead.base == 4821

    asyncio.run(run())


def test_a_guarded_pipeline_says_so_in_the_narrowest_column(tmp_path):
    async def run():
        async with dashboard(tmp_path) as ui:
            guard(ui, 4820, 4821)
            await sees(ui, "finetune → eval.* guarded")
            go_to_pipeline(ui)
            for room, words in ((17, "stage 1 · guarded"), (22, "stage 1 of 2 · guarded")):
                for state in ("RUNNING", "PENDING"):
                    why = JobLines(ui.cluster, {"why": room}).line(ui.jobs.row._replace(state=state))[2]
                    assert (why[0], width_of([why])) == (words, room)

    asyncio.run(run())


def test_the_question_to_stop_guarding_names_the_job_and_its_cluster(tmp_path):
    async def run():
        async with two_clusters(tmp_path) as ui:
            go_to(ui, "4813@west")
            guard(ui, 4813)
            await soon(lambda: ui.picture.saved.guards.active)
            ui.key("A")
            await sees(ui, r"Stop guarding 4813 on west\?.*\n.*4813  train  \(running\)")

    asyncio.run(run())


def test_the_panes_below_a_job_give_its_parameters_and_what_is_used(tmp_path):
    async def run():
        async with dashboard(tmp_path) as ui:
            await sees(ui, "4813")
            go_to(ui, "4813")
            await sees(ui, r"Job · 4813 train lr=0\.1 bs=64")
            ui.key("3")
            ui.key("z")
            await sees(ui, r"(?s)/512G used.* has 8 CPUs")
            to_clipboard(ui, "one\ntwo")
            await sees(ui, "Copied 2 lines.")

    asyncio.run(run())


def test_a_wait_for_the_form_is_told_once(tmp_path):
    async def run():
        async with dashboard(tmp_path) as ui:
            await sees(ui, "3 causes")
            ui.background = lambda *_: None
            ui.key("R")
            await sees(ui, "Reading how")
            assert shown(ui).count("Reading how") == 1

    asyncio.run(run())


def test_a_filter_that_hides_the_cursors_job_starts_at_its_first_match(tmp_path):
    async def run():
        async with dashboard(tmp_path) as ui:
            await sees(ui, "3 causes")
            go_to(ui, "4826")
            ui.rearrange(ui.view._replace(filter="state:running"))
            assert (ui.jobs.cursor, len(ui.jobs.rows) > 1) == (0, True)

    asyncio.run(run())


def test_the_fields_stay_put_when_typing_brings_a_remark(tmp_path):
    async def run():
        async with dashboard(tmp_path) as ui:
            await sees(ui, "3 causes")
            go_to(ui, "4815")
            ui.key("C")
            await sees(ui, "▸Set")
            above = shown(ui).partition("▸Set")[0].count("\n")
            for key in "lr=0.3":
                ui.key(key)
            await sees(ui, "lr 3 → 0.3")
            assert shown(ui).partition("▸Set")[0].count("\n") == above

    asyncio.run(run())


def test_r_remarks_on_an_unchanged_rerun_after_gpu_memory_ran_out(tmp_path):
    async def run():
        async with dashboard(tmp_path) as ui:
            await sees(ui, "3 causes")
            go_to(ui, "4812")
            ui.key("enter")
            await sees(ui, "▸✗ +3 GPU out of memory")
            ui.key("r")
            await sees(ui, r"(?s)u undo.*GPU\s+memory\s+again")

    asyncio.run(run())


def test_why_leads_with_the_trouble_of_a_run_that_has_not_failed(me):
    lines = me.slurmtui("why", "4815", "--demo").stdout.splitlines()
    assert lines[1].startswith("4815 is in trouble: loss is NaN")
    assert lines[2].startswith("  The run has diverged")


def test_a_refused_repeat_names_the_options_that_change_it(me):
    refused = me.slurmtui("resubmit", "4790", "--demo", check=False)
    assert "change it with --time" in refused.stderr


def test_two_changes_after_one_set_are_explained(me):
    refused = me.slurmtui("resubmit", "4806", "--demo", "--copy", "--set", "lr=1", "bs=2", check=False)
    assert (refused.returncode, "each change needs a --set of its own" in refused.stderr) == (2, True)
