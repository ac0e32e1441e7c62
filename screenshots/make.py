"""Make the screenshots from the demo, with a fixed clock.

python screenshots/make.py           write them beside this file
python screenshots/make.py --check   fail if any is out of date
python screenshots/make.py --all DIR every screen and dialog, in two sizes, dark and light, to look at
"""

import argparse
import asyncio
import html
import os
import re
import sys
import tempfile
import time
from pathlib import Path

from slurmtui.demo.cluster import DemoCluster
from slurmtui.rows.arrange import View
from slurmtui.session.session import Session
from slurmtui.settings.theme import load_theme
from slurmtui.settings.values import Settings
from slurmtui.store.files import Folder
from slurmtui.store.guards import Guard
from slurmtui.store.store import Store
from slurmtui.ui.app import SlurmtuiApp
from slurmtui.ui.cluster_view import ClusterView

NOW = 1_780_000_000
WIDTH, HEIGHT, MARGIN = 12, 23, 12
READY = ("3 causes", "silent for 47m", "needs 5h", "lr=0.1 bs=64", "line 27")
# Each scene is a list of keys, each with the text that shows that it has taken effect.
SCENES = {
    "dashboard": [],
    "group": [("enter", "rerun 3 tasks"), ("down", "line 11")],
    "form": [("enter", "rerun 3 tasks"), ("down", "line 11"), ("r", "[other]")],
    "rerun": [("enter", "rerun 3 tasks"), ("down", "line 11"), ("r", "[other]"), ("enter", "Reran")],
    "details": [("i", "Request against use")],
    "partitions": [("p", "Fair share")],
    "compare": [("down", ""), ("down", ""), ("down", ""), ("m", "loss")],
    "help": [("?", "all keys")],
    "palette": [(":", "Actions")],
    "cancel": [("down", ""), ("down", "following"), ("c", "Cancel 1 job?")],
    "edit": [("down", ""), ("e", "Edit 1 job")],
    "filter": [("/", "filter"), ("z", "tokenize"), ("z", "No job matches")],
    "zoom": [("2", ""), ("z", "COMPLETED")],
    "nodes": [("3", "")],
    "neighbours": [("3", ""), ("W", "Jobs on")],
    "search": [("4", ""), ("/", "search"), ("e", ""), ("enter", "")],
    "countdown": [("enter", "rerun 3 tasks"), ("down", "line 11"), ("down", ""), ("r", "undo")],
    "commands": [("R", "Tab next"), ("ctrl+o", "$ ")],
    "copy": [("down", ""), ("down", ""), ("down", ""), ("C", "▸Set")],
    "all-keys": [("?", "all keys"), ("a", "All keys")],
    "signal": [("down", ""), ("down", "following"), ("K", "USR1")],
    "live-use": [("down", ""), ("down", "following"), ("v", "The job")],
    "hold": [("h", "Hold")],
    "sort": [("S", "Sort by")],
    "theme": [("T", "light")],
    "calls": [("L", "Slurm commands")],
    "stop-guarding": [("/", "filter"), *((key, "") for key in "finetune"), ("enter", ""), ("A", "Stop guarding")],
    "loading": [("R", "Reading how")],
    "clusters": [],
}
SHIPPED = {
    "dashboard": ("dashboard", (128, 32), "dark"),
    "1-group": ("group", (80, 24), "dark"),
    "2-form": ("form", (80, 24), "dark"),
    "3-rerun": ("rerun", (80, 24), "dark"),
    "details-light": ("details", (80, 24), "light"),
}


async def settled(app, *texts):
    """The screen's lines, once it shows the texts and has stopped changing."""
    deadline, still, last = time.monotonic() + 120, 0, None
    while still < 8:
        await asyncio.sleep(0.05)
        strips = app.screen._compositor.render_strips()
        shown = "\n".join(strip.text for strip in strips)
        busy = app.dashboard.polling.is_reading_causes or not all(text in shown for text in texts)
        still, last = 0 if busy or strips != last else still + 1, strips
        if time.monotonic() > deadline:
            sys.exit(f"the screen never showed {texts}:\n{shown}")
    return last


def as_svg(strips, background):
    """Each word is placed by itself. Rich's export leans on runs of spaces, which viewers do not agree on."""
    width, height = strips[0].cell_length * WIDTH + 2 * MARGIN, len(strips) * HEIGHT + 2 * MARGIN
    grounds, words = [f'<rect width="{width}" height="{height}" rx="8" fill="{background}"/>'], []
    for row, strip in enumerate(strips):
        x, y = MARGIN, MARGIN + row * HEIGHT
        for text, style, _ in strip.simplify():
            ink, paper = (colour.get_truecolor().hex for colour in (style.color, style.bgcolor))
            ink, paper = (paper, ink) if style.reverse else (ink, paper)
            if paper != background:
                grounds.append(f'<rect x="{x}" y="{y}" width="{len(text) * WIDTH}" height="{HEIGHT}" fill="{paper}"/>')
            look = f'y="{y + 19}" fill="{ink}"' + ' font-weight="bold"' * bool(style.bold)
            for word in re.finditer(r"\S+", text):
                place = f'x="{x + word.start() * WIDTH}" textLength="{len(word[0]) * WIDTH}"'
                words.append(f"<text {place} {look}>{html.escape(word[0])}</text>")
            x += len(text) * WIDTH
    font = 'font-family="DejaVu Sans Mono, Menlo, Consolas, monospace" font-size="19.93"'
    top = f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" {font}>'
    return "\n".join([top, *grounds, *words, "</svg>\n"])


def open_cluster(folder, scene, name=""):
    cluster = DemoCluster(folder, lambda: NOW)
    store = Store(Folder(f"{folder}/.state"))
    # The session saves these too, but a running task that it reads first would show no parameters in the shot.
    store.save_scripts({job: cluster.script(job) for job in cluster.queue() if job.state == "FAILED"})
    if scene == "stop-guarding":  # The demo cannot arm a guard.
        store.save("guards", {"1": Guard({"4820": "", "4821": ""}, [4820, 4821], NOW, retry=3, submitted=NOW)})
    session = Session(cluster, Settings(), 86400, store=store, tick=cluster.tick)
    session.id_suffix = f"@{name}" if name else ""
    return ClusterView(session, session.start(), name)


async def play(scene, size, theme, folder):
    """The screen's lines at the scene's end."""
    if scene == "clusters":
        clusters, ready = [open_cluster(f"{folder}/{name}", scene, name) for name in ("tycho", "kepler")], READY[:1]
    else:
        clusters, ready = [open_cluster(folder, scene)], READY
    app = SlurmtuiApp(clusters, View(), theme, load_theme(theme))
    async with app.run_test(size=size):
        strips = await settled(app, *ready)
        if scene == "loading":
            app.dashboard.background = lambda *_: None  # What it waits for never comes.
        for key, text in SCENES[scene]:
            app.call_later(app.dashboard.key, key)
            strips = await settled(app, text)
    for cluster in clusters:
        cluster.session.stop()
    return strips


async def shoot(scene, size, theme):
    with tempfile.TemporaryDirectory(prefix="ada-", dir="/tmp") as folder:
        strips = await play(scene, size, theme, folder)
    # The folder's name is random. This one is as long.
    return as_svg(strips, load_theme(theme).background).replace(folder, "/home/ada/lm-runs")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--check", action="store_true")
    parser.add_argument("--all", type=Path, metavar="DIR")
    args = parser.parse_args()
    for name in ("NO_COLOR", "LC_ALL", "LC_CTYPE"):
        os.environ.pop(name, None)
    os.environ.update(TZ="UTC", LANG="C.UTF-8", TERM="xterm-256color", COLORTERM="truecolor")
    time.tzset()
    shots, folder = SHIPPED, args.all or Path(__file__).parent
    if args.all:
        looks = [(size, theme) for size in ((80, 24), (160, 45)) for theme in ("dark", "light")]
        shots = {f"{scene}-{size[0]}-{theme}": (scene, size, theme) for scene in SCENES for size, theme in looks}
        folder.mkdir(parents=True, exist_ok=True)
    for name, shot in shots.items():
        path, svg = folder / f"{name}.svg", asyncio.run(shoot(*shot))
        if not args.check:
            path.write_text(svg, encoding="utf-8")
        elif not path.exists() or path.read_text(encoding="utf-8") != svg:
            sys.exit(f"{path.name} is out of date: run `make docs`")


if __name__ == "__main__":
    main()
