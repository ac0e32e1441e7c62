"""The log widget, driven as the app drives it."""

import asyncio
import os
import random
import threading
from collections.abc import Awaitable, Callable, Iterator
from pathlib import Path

import pytest
from rich.cells import cell_len
from rich.style import Style
from textual import events
from textual.app import App, ComposeResult
from textual.geometry import Region
from textual.pilot import Pilot

from slurmtui.system import local_files
from slurmtui.ui.viewer import watcher
from slurmtui.ui.viewer.rows import LogStyles
from slurmtui.ui.viewer.view import LogView

pytestmark = pytest.mark.filterwarnings("error::pytest.PytestUnhandledThreadExceptionWarning")


class Viewer(App[None]):
    """A view of 30 by 6 cells, and what a test needs to watch it."""

    pilot: Pilot[None]

    def __init__(self, path: Path) -> None:
        super().__init__()
        self.file = path
        self.view = LogView()
        self.view.live = True
        self.statuses = [""]
        self.copied = ""

    def compose(self) -> ComposeResult:
        yield self.view

    def on_log_view_status(self, message: LogView.Status) -> None:
        self.statuses.append(message.text)

    def on_log_view_selected(self, message: LogView.Selected) -> None:
        self.copied = message.text

    def open(self, content: bytes, mark: int | None = None) -> None:
        self.file.write_bytes(content)
        self.view.show(str(self.file), mark)

    def add(self, content: bytes) -> None:
        with self.file.open("ab") as file:
            file.write(content)

    @property
    def rows(self) -> list[str]:
        return [self.view.render_line(y).text.rstrip() for y in range(self.view.size.height)]

    def style_of(self, text: str) -> Style:
        segments = (segment for y in range(self.view.size.height) for segment in self.view.render_line(y))
        return next((segment.style for segment in segments if text in segment.text), None) or Style()

    async def until(self, condition: Callable[[], object]) -> None:
        for _ in range(4000):
            if condition():
                return
            await asyncio.sleep(0.005)
        pytest.fail(f"still showing {self.rows}, {self.statuses}")

    async def shows(self, y: int, text: str, status: str | None = None) -> None:
        await self.until(lambda: self.rows[y] == text and status in (None, self.statuses[-1]))


def on_screen(test: Callable[[Viewer], Awaitable[None]]) -> Callable[[Path], None]:
    async def run(tmp_path: Path) -> None:
        app = Viewer(tmp_path / "job.out")
        async with app.run_test(size=(30, 6)) as app.pilot:
            await test(app)

    return lambda tmp_path: asyncio.run(run(tmp_path))


def numbered(count: int) -> bytes:
    return b"".join(b"line %d\n" % number for number in range(1, count + 1))


class Mount:
    """Stands in for os.stat: logs with "hung" in their names hang, as do all once frozen."""

    def __init__(self) -> None:
        self.thawed = threading.Event()
        self.frozen = False
        self.stuck: list[threading.Thread] = []
        self.calls = 0

    def stat(self, path, real=os.stat, **options):
        if not threading.current_thread().daemon:
            return real(path, **options)
        self.calls += 1
        if self.frozen or "hung" in Path(path).name:
            self.stuck.append(threading.current_thread())
            self.thawed.wait()
        return real(path, **options)

    async def looks_again(self, app: Viewer) -> None:
        calls = self.calls
        await app.until(lambda: self.calls > calls + 3)


mount = Mount()


@pytest.fixture(autouse=True)
def quick_polls(monkeypatch: pytest.MonkeyPatch) -> Iterator[None]:
    global mount
    mount = Mount()
    monkeypatch.setattr(os, "stat", mount.stat)
    monkeypatch.setattr(watcher, "LIVE", 0.01)
    monkeypatch.setattr(watcher, "GROWING", 0.01)
    yield
    mount.thawed.set()


@on_screen
async def test_following_pauses_on_scrolling_up_and_resumes_at_the_end(app: Viewer) -> None:
    app.open(numbered(50))
    await app.shows(-1, " line 50", "following")
    app.add(b"line 51\n")
    await app.shows(-1, " line 51")
    app.view.move(-2)
    await app.shows(-1, " line 49", "line 44")
    app.add(b"line 52\n")
    await mount.looks_again(app)
    assert (app.rows[-1], app.view.top_line_number) == (" line 49", 44)
    app.view.move(5)
    await app.shows(-1, " line 52", "following")
    app.view.home()
    await app.shows(0, " line 1", "line 1")
    app.view.end()
    await app.shows(-1, " line 52", "following")
    app.view.post_message(events.MouseScrollUp(app.view, 0, 0, 0, 0, 0, False, False, False))
    await app.shows(-1, " line 49")


@on_screen
async def test_a_mark_opens_two_thirds_down_and_stays_in_view_on_a_resize(app: Viewer) -> None:
    content = numbered(90_000)
    mark = content.index(b"line 80000\n")
    app.open(content, mark)
    await app.shows(4, "▸line 80000", "line 80,000")
    assert app.style_of("line 80000").bold
    app.view.log_styles = LogStyles(mark=Style(underline=True))
    await app.until(lambda: app.style_of("line 80000").underline)
    await app.pilot.resize_terminal(30, 3)
    await app.shows(2, "▸line 80000")
    app.view.move(1)
    app.view.show(str(app.file), mark)
    await app.shows(1, "▸line 80000")


@on_screen
async def test_a_long_marked_line_is_shown_whole(app: Viewer) -> None:
    app.open(numbered(9) + b"x" * 100 + b"END\n" + numbered(9), mark=len(numbered(9)))
    await app.shows(2, "▸" + "x" * 29)
    assert app.rows[-1].endswith("END")


@on_screen
async def test_hard_text_is_shown_as_written(app: Viewer) -> None:
    app.open(b"10%\r50%\r100%\nreading [/data/in] [bold]\n\x1b[31mred\x1b[0m\x1b[2J\tx\na\377b\n\342\202")
    await app.shows(3, " a\ufffdb")
    assert app.rows == [" 100%", " reading [/data/in] [bold]", " red     x", " a\ufffdb", "", ""]
    assert app.style_of("red").color == Style(color="color(1)").color
    app.add(b"\254 end\n")
    await app.shows(4, " € end")


@on_screen
async def test_wide_characters_wrap_and_pan(app: Viewer) -> None:
    app.open(("漢" * 20 + "end\n").encode())
    await app.shows(1, " " + "漢" * 6 + "end")
    app.view.toggle_wrap()
    await app.shows(1, "")
    app.view.pan(500)
    await app.shows(0, " " + "漢" * 13 + "end")
    app.view.pan(-500)
    await app.shows(0, " " + "漢" * 14)


@on_screen
async def test_lines_wrap_between_words_and_are_copied_as_they_were_written(app: Viewer) -> None:
    lines = ["cannot open the checkpoint directory: /runs/" + "x" * 30, "y" * 29, "end"]
    app.open("".join(f"{line}\n" for line in lines).encode())
    await app.shows(0, " cannot open the checkpoint")
    assert app.rows[1].startswith(" directory: /runs/xx")
    await app.pilot.mouse_down(offset=(0, 0))
    await app.pilot.mouse_up(offset=(29, 5))
    await app.until(lambda: app.copied)
    assert app.copied.split("\n") == lines


@on_screen
async def test_characters_of_no_width_wrap_too(app: Viewer) -> None:
    accents = "\u0301" * 200
    app.open(f"{'x' * 28} e{accents}{'y' * 40}\nend\n".encode())
    await app.until(lambda: any(row.strip() == "end" for row in app.rows))
    assert "".join(app.rows).count("y") == 40


@on_screen
async def test_a_huge_log_opens_at_its_end_and_survives_being_overwritten(app: Viewer) -> None:
    app.add(b"top\n")
    os.truncate(app.file, 10 << 30)
    app.add(numbered(20))
    app.view.show(str(app.file))
    await app.shows(-1, " line 20")
    app.view.move(-1)
    await app.shows(-1, " line 19", "99%")
    assert app.view.top_line_number is None
    app.view.home()
    await app.shows(0, " top")
    app.view.search("absent")
    await app.shows(0, " top", "searching…")
    app.view.clear_search()
    await app.shows(0, " top", "line 1")
    app.file.write_bytes(b"fresh\n")
    await app.shows(0, " fresh", "following")


@on_screen
async def test_a_log_that_is_rewritten_longer_loses_its_mark_and_is_followed(app: Viewer) -> None:
    app.open(numbered(20), mark=0)
    await app.shows(0, "▸line 1")
    with app.file.open("r+b") as file:  # The same file, and at no moment shorter.
        file.write(numbered(40).replace(b"line", b"step"))
    await app.shows(-1, " step 40", "following")


@on_screen
async def test_a_log_may_come_late_go_and_be_replaced(app: Viewer) -> None:
    app.view.show(str(app.file), mark=0)
    await app.shows(0, " Cannot show this log: no such", "no such file")
    app.add(b"first\n")
    await app.until(lambda: "first" in app.rows[0])
    app.file.unlink()
    await app.until(lambda: app.statuses[-1] == "no such file")
    assert "first" in app.rows[0]
    app.add(b"second\n")
    await app.shows(0, " second", "following")


@on_screen
async def test_a_message_or_a_pipe_is_explained_in_dim_text(app: Viewer) -> None:
    os.mkfifo(app.file)
    app.view.show(str(app.file))
    await app.until(lambda: app.statuses[-1] == "a pipe, not a file")
    app.view.show_message(["No log [/] \x1b"])
    await app.shows(0, " No log [/] \ufffd", "")
    assert app.style_of("No log").dim
    assert app.view.path is None


@on_screen
async def test_search_steps_through_matches_and_wraps_around(app: Viewer) -> None:
    app.open(numbered(20) + b"an Error, error\n" + numbered(20) + b"ERROR\n" + numbered(20))
    app.view.search("error")
    await app.shows(3, "›an Error, error", "line 21")
    assert app.style_of("Error").reverse
    app.view.search_next()
    await app.shows(3, "›ERROR", "line 42")
    for _ in range(3):
        app.view.search_next(backwards=True)
    await app.shows(3, "›an Error, error", "line 21")
    app.view.search("absent")
    await app.shows(3, " an Error, error", "no match")


@on_screen
async def test_a_match_deep_in_a_long_line_is_brought_into_view(app: Viewer) -> None:
    app.open(b"x" * 29 * 300 + b"needle" + b"y" * 9000 + b"\n")
    app.view.search("needle")
    await app.shows(3, "›needle" + "y" * 23)
    app.view.toggle_wrap()
    app.view.search_next()
    await app.shows(0, "›" + "x" * 14 + "needle" + "y" * 9)


@on_screen
async def test_only_what_changed_is_repainted(app: Viewer) -> None:
    app.open(b"same\n10% of the epoch")
    await app.shows(1, " 10% of the epoch", "following")
    await app.pilot.pause()
    repaints: list[tuple[Region, ...]] = []
    statuses = len(app.statuses)
    app.view.refresh = lambda *regions, **_: repaints.append(regions)  # type: ignore[method-assign, assignment]
    await mount.looks_again(app)
    assert repaints == []
    app.add(b"\r20% of the epoch")
    await app.shows(1, " 20% of the epoch")
    assert repaints == [(Region(0, 1, 30, 1),)]
    assert len(app.statuses) == statuses


@on_screen
async def test_an_ended_job_gets_a_last_look(app: Viewer) -> None:
    app.view.rest(True)
    app.open(b"one\n")
    await app.shows(0, " one")
    app.add(b"two\n")
    app.view.live = False
    await app.shows(1, " two", "end")


@on_screen
async def test_a_mount_that_hangs_keeps_the_last_rows_and_recovers(app: Viewer) -> None:
    app.open(b"one\n")
    await app.shows(0, " one")
    mount.frozen = True
    await app.shows(0, " one", "not answering")
    app.add(b"two\n")
    mount.thawed.set()
    await app.shows(1, " two", "following")


@on_screen
async def test_hung_files_hold_few_threads_and_other_files_still_show(app: Viewer) -> None:
    for number in range(40):
        app.view.show(str(app.file.parent / "stalled" / f"hung-{number}"))
        await asyncio.sleep(0.03)
    await app.until(lambda: app.statuses[-1] in ("reading…", "not answering"))
    assert len(mount.stuck) <= local_files.MOST_SLOW + 2
    app.open(b"fine\n")
    await app.shows(0, " fine")


@on_screen
async def test_any_sequence_of_keys_leaves_a_sound_view(app: Viewer) -> None:
    rng, view = random.Random(3), app.view
    parts = [b"\n", b"word ", "漢é\u0301".encode() * 30, b"\x1b[32m", b"\t", b"5%\r", b"\xff", b"x" * 40_000]
    app.open(b"".join(rng.choices(parts, k=60)), mark=500)
    steps = [
        lambda: view.move(rng.randint(-9, 9)),
        lambda: view.pan(rng.randint(-40, 40)),
        lambda: view.search(rng.choice(["word", "漢", "5%", "absent"])),
        lambda: view.search_next(rng.random() < 0.5),
        lambda: app.add(rng.choice(parts)),
        lambda: app.file.write_bytes(b"".join(rng.choices(parts, k=rng.randrange(30)))),
        view.home,
        view.end,
        view.toggle_wrap,
    ]
    for _ in range(200):
        rng.choice(steps)()
        await asyncio.sleep(0.003)
        assert all(cell_len(row) <= 30 and row.isprintable() for row in app.rows)
    app.add(b"\nlast\n")
    view.clear_search()
    view.end()
    await app.until(lambda: " last" in app.rows)


def test_a_file_shown_before_the_app_starts_appears_and_its_reads_end_with_it(tmp_path: Path) -> None:
    async def run() -> None:
        app = Viewer(tmp_path / "job.out")
        app.open(numbered(50))
        async with app.run_test(size=(30, 6)):
            await app.shows(-1, " line 50")
        await asyncio.sleep(0.1)
        calls = mount.calls
        await asyncio.sleep(0.2)
        assert mount.calls == calls

    asyncio.run(run())


@on_screen
async def test_the_marked_line_and_its_context_are_both_in_view_however_far_apart(app: Viewer) -> None:
    content = numbered(50)
    app.file.write_bytes(content)
    for mark, context, top in ((30, 25, " line 25"), (20, 3, "↑line 3")):
        app.view.show(str(app.file), *(content.index(b"line %d\n" % number) for number in (mark, context)))
        await app.shows(0, top)
        assert app.rows[-1] == f"▸line {mark}"
    app.view.move(-1)
    await app.shows(0, " line 14")
