"""The action table in the demo: every key everywhere, other keys by setting, the palette, and other programs."""

import asyncio
import threading
import time
from contextlib import asynccontextmanager

import pytest

from slurmtui.demo import story
from slurmtui.demo.cluster import DemoCluster
from slurmtui.rows.arrange import View
from slurmtui.session.cause_reader import CauseReader
from slurmtui.session.session import Session
from slurmtui.settings.actions import ACTIONS
from slurmtui.settings.theme import load_theme
from slurmtui.settings.values import Settings
from slurmtui.store.files import Folder
from slurmtui.store.store import Store
from slurmtui.ui.app import SlurmtuiApp
from slurmtui.ui.cluster_view import ClusterView
from slurmtui.ui.dialogs.rerun_form import RerunForm
from slurmtui.ui.handlers import cluster as cluster_handlers
from tests.lab import until

NOW = int(time.time())


@asynccontextmanager
async def dashboard(folder, clock=lambda: NOW, **settings):
    cluster = DemoCluster(str(folder), clock)
    session = Session(cluster, Settings(**settings), 86400, store=Store(Folder(f"{folder}/.state")), tick=cluster.tick)
    background = session.start()
    app = SlurmtuiApp([ClusterView(session, background)], View(), "dark", load_theme("dark"))
    try:
        async with app.run_test():
            ui = app.dashboard
            await soon(lambda: ui.picture.snapshot.history and ui.picture.snapshot.controller.read_at)
            yield ui
    finally:
        session.stop()


async def soon(condition):
    await asyncio.to_thread(until, condition)


def calls(ui, command):
    return [call.words for call in ui.session.cluster.calls() if call.words[0] == command]


@pytest.mark.filterwarnings("error::pytest.PytestUnhandledThreadExceptionWarning")
@pytest.mark.parametrize("job", ["sweep", "pretrain", "finetune", "export", None])
def test_every_action_in_every_pane(tmp_path, monkeypatch, job):
    if job is None:
        monkeypatch.setattr(story, "ENTRIES", ())

    async def press_all():
        async with dashboard(tmp_path) as ui:
            assert bool(ui.picture.rows) == bool(job)
            for pane in "1234":
                for action in (each for each in ACTIONS if each.name != "quit"):
                    ui.rearrange(View(filter=f"name:{job}" if job else ""))
                    ui.key(pane)
                    threads = set(threading.enumerate())
                    ui.key(action.keys[0])
                    for thread in filter(threading.Thread.is_alive, set(threading.enumerate()) - threads):
                        await asyncio.to_thread(thread.join, 1)
                    await asyncio.sleep(0.002)
                    if ui.dialog and ui.dialog.hidden:
                        await soon(lambda: not (ui.dialog and ui.dialog.hidden))
                    ui.draw()
                    if ui.dialog or ui.prompt:
                        ui.key("escape")
                    ui.key("u")
                    assert not (ui.dialog or ui.prompt or ui.pending_rerun), (pane, action.name)
            assert not calls(ui, "scancel") + calls(ui, "sbatch")

    asyncio.run(press_all())


def test_no_default_key_has_two_actions():
    keys = [key for action in ACTIONS for key in action.keys]
    assert len(keys) == len(set(keys))


def test_partitions_are_asked_for_only_while_on_screen(tmp_path, monkeypatch):
    monkeypatch.setattr(cluster_handlers, "_PARTITIONS_EVERY", 0.02)
    asked, shares = [], []
    monkeypatch.setattr(DemoCluster, "fair_shares", lambda _: shares.append(1) or {})
    monkeypatch.setattr(DemoCluster, "partitions", lambda _: asked.append(1) or story.PARTITIONS)

    async def look():
        async with dashboard(tmp_path) as ui:
            ui.key("p")
            await soon(lambda: len(asked) >= 3)
            ui.key("escape")
            at_closing = len(asked)
            await asyncio.sleep(0.5)
            assert len(asked) <= at_closing + 1  # One may have been under way.
            assert len(shares) == 1

    asyncio.run(look())


def test_keys_that_were_meant_for_the_pager_do_nothing_to_jobs(tmp_path, monkeypatch):
    lent = []
    monkeypatch.setattr("slurmtui.ui.handlers.outside.lend_terminal", lambda _, words, *more: lent.append(words[-1]))

    async def type_ahead():
        async with dashboard(tmp_path) as ui:
            await soon(lambda: ui.log.viewer.path)
            path = ui.log.viewer.path
            for key in (ui.actions["page_log"].keys[0], "G", "c"):
                ui.key(key)
            await soon(lambda: lent)
            assert (lent, ui.dialog, ui.jobs.cursor) == ([path], None, 0)

    asyncio.run(type_ahead())


def test_a_filter_that_is_typed_in_one_burst_is_applied_once(tmp_path):
    async def type_a_word():
        async with dashboard(tmp_path) as ui:
            applied, rearrange = [], ui.rearrange
            ui.rearrange = lambda view=None: (applied.append(view.filter), rearrange(view))
            for key in "/sweep":
                ui.key(key)
            await soon(lambda: applied)
            ui.key("enter")
            assert applied == ["sweep"] and {row.name for row in ui.jobs.rows} == {"sweep"}

    asyncio.run(type_a_word())


def test_a_job_near_its_time_limit_is_marked(tmp_path, monkeypatch):
    late = story.PastSubmission(
        4816, "embed", 56 * 60 + 20, "-p gpu -t 60", "python embed.py data/shards", ((20, "gpu08"),)
    )
    monkeypatch.setattr(story, "ENTRIES", (late,))

    async def look():
        async with dashboard(tmp_path) as ui:
            assert [role for text, role in ui.jobs.item(0, 78)[0] if "4m left" in text] == ["warning"]

    asyncio.run(look())


def test_own_keys_the_palette_the_pager_the_editor_and_the_clipboard(me):
    me.write(me.config_dir / "settings.toml", '[keys]\ndetails = "d"')
    viewer = me.write("less", '#!/bin/sh\nfor last; do :; done; echo "$1 $(basename "$last")"; read _')
    screen = me.tmux("slurmtui", "--demo", env={"PAGER": f"{viewer} pager", "EDITOR": f"{viewer} editor"})
    screen.wait_for("▸torch.OutOfMemoryError")
    screen.keys("d")
    screen.wait_for("Next time ask for --time=")
    screen.keys("Escape", ":", "cancel", "Enter")
    screen.wait_for("Cancel 8 tasks?")
    screen.keys("Escape", "y")  # In one packet, as over a slow link.
    screen.wait_for("Copied 4812")
    for keys, copied in ((["2", "y"], "4,12,27"), (["3", "y"], "gpu0"), (["Y"], "torch.OutOfMemoryError")):
        screen.keys(*keys)
        until(lambda copied=copied: screen.command("show-buffer", check=False).startswith(copied))
    for key, program in (("o", "pager"), ("O", "editor")):
        screen.keys(key)
        screen.wait_for(f"{program} slurm-4812_4.out")
        screen.keys("Enter")
        assert "9 running" in screen.wait_for("4 Log")


def test_a_fold_of_unread_failures_in_view_is_asked_for_whole(tmp_path, monkeypatch):
    late = [
        story.PastSubmission(5000 + n, "pretrain", 600, "-p cpu -t 1", "python x.py", ((20, "cpu01"),))
        for n in range(50)
    ]
    monkeypatch.setattr(story, "ENTRIES", late)
    monkeypatch.setattr(CauseReader, "ask", lambda *_, **__: None)

    async def look():
        async with dashboard(tmp_path) as ui:
            await soon(lambda: any(row.members for row in ui.jobs.rows))
            assert len(set(ui.jobs.jobs_in_view(ui.cluster))) == 50

    asyncio.run(look())


def type_in_a_burst(ui, *keys):
    """No turn of the loop passes between them, so all come before the first one's slow work is done."""
    for key in keys:
        ui.key(key)


def said(ui):
    return ui.footer.message[0] if ui.footer.message else ""


async def on_task_group(ui, number):
    await soon(lambda: ui.picture.suspects and not ui.polling.is_reading_causes)
    type_in_a_burst(ui, "enter", *["down"] * number)
    ui.draw()


def test_keys_right_after_r_fill_in_the_form_but_do_not_answer_it(tmp_path):
    async def play():
        async with dashboard(tmp_path) as ui:
            await on_task_group(ui, 1)  # A node's fault, for which the form proposes others.
            type_in_a_burst(ui, "r", "tab", *"90m", "shift+tab", *"lr=")
            ui.paste("0.3")
            type_in_a_burst(ui, "enter", "d")
            await soon(lambda: isinstance(ui.dialog, RerunForm) and not ui.dialog.unseen)
            assert {"90m", "lr=0.3"} <= {field.text for field in ui.dialog.fields}
            assert "Enter came before this was shown" in said(ui)
            assert not ui.pending_rerun and not ui.undo
            type_in_a_burst(ui, "ctrl+u", "enter")
            await soon(lambda: "Reran" in said(ui))

    asyncio.run(play())


def test_keys_right_after_an_r_that_asks_nothing_go_where_they_were_meant_to(tmp_path):
    async def play():
        async with dashboard(tmp_path) as ui:
            await on_task_group(ui, 2)
            type_in_a_burst(ui, "r", "k", "j", "u")
            await soon(lambda: "Taken back" in said(ui))
            assert ui.dialog is None and not ui.pending_rerun and not ui.undo

            ui.key("r")
            await soon(lambda: " in 5 s" in ui.pending_rerun.notice)
            assert " on gpu[01,08] in " in ui.pending_rerun.notice  # Both are in use, but not busy: the tasks fit.
            ui.key("u")

            type_in_a_burst(ui, "r", "tab", *"90m", "enter", "k")  # For a form, which then has nothing to ask.
            await soon(lambda: "Reran" in said(ui))
            assert "1:30:00" in str(calls(ui, "sbatch") + calls(ui, "scontrol"))
            assert (ui.focus, ui.tasks.cursor) == ("tasks", 1)

    asyncio.run(play())


def test_keys_after_a_report_or_an_edit_are_kept(tmp_path):
    async def play():
        async with dashboard(tmp_path) as ui:
            type_in_a_burst(ui, "i", "G")
            await soon(lambda: not ui.dialog.is_loading)
            assert "Over the completed tasks" not in str(ui.dialog.lines(76, 10))
            type_in_a_burst(ui, "escape", "e", *"90m", "enter", "4")
            await soon(lambda: ui.focus == "log")
            assert ui.dialog is None and any("update" in words for words in calls(ui, "scontrol"))

    asyncio.run(play())
