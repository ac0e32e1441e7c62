"""Times opening, searching, streaming and following logs, as ratios in one run. Needs 1.5 GB of temporary space."""

import asyncio
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from textual.app import App, ComposeResult
from textual.geometry import Region

from slurmtui.logs.files import open_log
from slurmtui.logs.search import Pattern, Search
from slurmtui.logs.stream import LogStream
from slurmtui.ui.viewer.view import LogView

LINE = "2026-03-01 12:00:{:02} INFO [rank {}] Epoch 3 step {} loss={:.4f} lr=3e-4 memory=31.2GiB tokens/s={}\n"
MEGABYTE = "".join(LINE.format(n % 60, n % 8, n, 9 / (n + 1), n * 7 % 9973) for n in range(10_300)).encode()
# Appends a megabyte twenty times a second, for five seconds.
WRITER = """
import sys, time
with open(sys.argv[1], "rb") as source, open(sys.argv[2], "ab", buffering=0) as log:
    began = time.monotonic()
    for count in range(100):
        log.write(source.read(1_000_003))
        time.sleep(max(0, began + count / 20 - time.monotonic()))
"""


class CountedView(LogView):
    repaints = 0

    def refresh(self, *regions: Region, **options: bool) -> "CountedView":
        self.repaints += 1
        return super().refresh(*regions, **options)


class Viewer(App[None]):
    def compose(self) -> ComposeResult:
        self.view = CountedView()
        yield self.view

    async def time(self, action: Callable[[], object]) -> float:
        """Seconds from an action to its first repaint."""
        await asyncio.sleep(0.05)
        repaints, began = self.view.repaints, time.perf_counter()
        action()
        while self.view.repaints == repaints:
            await asyncio.sleep(0.0002)
        return time.perf_counter() - began

    async def open_and_end(self, path: Path) -> tuple[float, float]:
        opens, ends = [], []
        for _ in range(21):
            self.view.show_message([])
            opens.append(await self.time(lambda: self.view.show(str(path))))
            await self.time(self.view.home)
            ends.append(await self.time(self.view.end))
        return statistics.median(opens), statistics.median(ends)


def best(work: Callable[..., object], *arguments: object) -> float:
    times = []
    for _ in range(3):
        began = time.perf_counter()
        work(*arguments)
        times.append(time.perf_counter() - began)
    return min(times)


async def lateness(seconds: float) -> float:
    """How long a key would wait for the UI thread: the 95th percentile of a short sleep's overrun."""
    overruns = []
    for _ in range(int(seconds / 0.01)):
        began = time.perf_counter()
        await asyncio.sleep(0.01)
        overruns.append(time.perf_counter() - began - 0.01)
    return statistics.quantiles(overruns, n=20)[-1]


def report(what: str, ours: float, against: str, theirs: float) -> None:
    print(f"{what:42} {ours * 1000:8.1f} ms  {ours / theirs:5.2f} x {against} ({theirs * 1000:.1f} ms)")


def search(path: Path, text: str, backwards: bool) -> None:
    with open_log(str(path)) as log:
        running = Search(Pattern(text), 0, log.size, backwards)
        while not running.advance(log):
            pass


def run(*command: str | Path) -> None:
    subprocess.run(command, capture_output=True)


def time_reading(big: Path) -> None:
    for text in ("Traceback", "traceback", "out of memory", "nan", "error", "loss=inf"):
        grep = best(run, "grep", "-c", text, big)
        ours = best(search, big, text, False)
        report(f"search 1 GB for {text!r}", ours, "grep -c", grep)
        if text.islower():
            report("  which ignores case, as does", ours, "grep -ci", best(run, "grep", "-ci", text, big))
    report("the same, backwards", best(search, big, text, True), "grep -c", grep)
    streamed = best(lambda: LogStream(str(big), len, colour=True).pump())
    report("stream 1 GB", streamed, "wc -l", best(run, "wc", "-l", big))


async def time_viewing(folder: Path, big: Path) -> None:
    small, huge, growing = folder / "small", folder / "huge", folder / "growing"
    small.write_bytes(MEGABYTE[:10_000])
    huge.write_bytes(MEGABYTE)
    os.truncate(huge, 10 << 30)
    with huge.open("ab") as file:
        file.write(MEGABYTE)
    app = Viewer()
    async with app.run_test(size=(160, 50)):
        view = app.view
        view.live = True
        base, large = await app.open_and_end(small), await app.open_and_end(huge)
        report("open 10 GB", large[0], "10 KB", base[0])
        report("jump to the end of 10 GB", large[1], "10 KB", base[1])
        idle = await lateness(2)
        view.search("absent")
        report("UI thread's delay while searching, p95", await lateness(2), "idle", idle)
        view.clear_search()
        growing.touch()
        await app.time(lambda: view.show(str(growing)))
        peak, view.repaints, began = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, 0, time.monotonic()
        with subprocess.Popen([sys.executable, "-c", WRITER, big, growing]):
            report("UI thread's delay following 20 MB/s, p95", await lateness(4.5), "idle", idle)
        rate = view.repaints / (time.monotonic() - began)
        grown = (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - peak) / 1024
        print(f"following: {rate:.1f} repaints a second, peak memory up {grown:.1f} MB")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        big = Path(folder, "big")
        with big.open("wb") as file:
            file.writelines([MEGABYTE] * 1000)
        time_reading(big)
        asyncio.run(time_viewing(Path(folder), big))


if __name__ == "__main__":
    main()
