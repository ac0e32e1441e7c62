"""Two clusters with the same job ids in one list."""

import asyncio
from contextlib import asynccontextmanager

from slurmtui.demo.cluster import DemoCluster
from slurmtui.rows.arrange import View
from slurmtui.session.session import Session
from slurmtui.settings.theme import load_theme
from slurmtui.settings.values import Settings
from slurmtui.store.files import Folder
from slurmtui.store.store import Store
from slurmtui.system.errors import SlurmUnavailable
from slurmtui.ui.app import SlurmtuiApp
from slurmtui.ui.cluster_view import ClusterView
from tests.test_keys import NOW, calls, soon


@asynccontextmanager
async def two_clusters(folder):
    views = []
    for name in ("east", "west"):
        (folder / name).mkdir()
        cluster = DemoCluster(str(folder / name), lambda: NOW)
        store = Store(Folder(f"{folder}/{name}/.state"))
        session = Session(cluster, Settings(), 86400, store=store, tick=cluster.tick)
        session.id_suffix = f"@{name}"
        views.append(ClusterView(session, session.start(), name))
    app = SlurmtuiApp(views, View(), "dark", load_theme("dark"))
    try:
        async with app.run_test():
            await soon(lambda: all(view.picture.snapshot.history and view.totals.flagged for view in views))
            yield app.dashboard
    finally:
        for view in views:
            view.session.stop()


def shown(ui):
    return "\n".join(strip.text for strip in ui.app.screen._compositor.render_strips())


def go_to(ui, shown_id):
    ui.jobs.follows_newest = False
    ui.jobs.go_to([row.shown_id for row in ui.jobs.rows].index(shown_id))
    ui.draw()


def test_flags_come_first_across_clusters_and_a_filter_picks_one(tmp_path):
    async def run():
        async with two_clusters(tmp_path) as ui:
            assert [row.cluster for row in ui.jobs.rows if row.flagged] == ["east", "west", "east", "west"]
            assert all(row.flagged for row in ui.jobs.rows[:4])
            await soon(lambda: "4812@west" in shown(ui) and "4 to triage" in shown(ui))
            ui.rearrange(View(filter="cluster:west"))
            assert {row.cluster for row in ui.jobs.rows} == {"west"}

    asyncio.run(run())


def test_a_key_acts_on_the_cluster_it_was_pressed_on_wherever_the_cursor_then_goes(tmp_path):
    async def run():
        async with two_clusters(tmp_path) as ui:
            east, west = (ui.on(cluster) for cluster in ui.clusters.values())
            go_to(ui, "4816@west")
            await soon(lambda: (ui.log.viewer.path or "").startswith(f"{tmp_path}/west"))
            ui.key("c")
            await soon(lambda: "Cancel 1 job on west?" in shown(ui))
            go_to(ui, "4816@east")
            ui.key("y")
            await soon(lambda: calls(west, "scancel"))
            assert calls(east, "scancel") == []

    asyncio.run(run())


def test_marks_on_one_cluster_never_stand_for_the_same_ids_on_another(tmp_path):
    async def run():
        async with two_clusters(tmp_path) as ui:
            go_to(ui, "4816@east")
            ui.key("space")
            go_to(ui, "4816@west")
            assert not ui.jobs.is_marked(ui.jobs.cursor)
            ui.key("c")
            assert ui.dialog is None
            assert "Rows on east are marked" in ui.footer.message[0]

    asyncio.run(run())


def test_a_cluster_that_is_down_makes_only_its_own_rows_stale(tmp_path):
    def down(*_):
        raise SlurmUnavailable("no route")

    def staleness(ui, suffix):
        return {"stale" in line for line in shown(ui).splitlines() if suffix in line and line[0] == "│"}

    async def run():
        async with two_clusters(tmp_path) as ui:
            ui.clusters["west"].session.cluster.queue = down
            ui.key("ctrl+r")
            await soon(lambda: "west: stale" in shown(ui))
            await soon(lambda: staleness(ui, "@west") == {True})
            assert staleness(ui, "@east") == {False}

    asyncio.run(run())
