"""Opening logs, and reading their lines from any offset."""

import os
import random
import re
import subprocess
import sys
import tracemalloc
from itertools import islice, pairwise
from pathlib import Path

import pytest

from slurmtui.logs import lines
from slurmtui.logs.files import Log, Unreadable, open_log
from slurmtui.logs.lines import BLOCK, NUMBERED, Lines, decode, line_number, plain


@pytest.fixture
def path(tmp_path: Path) -> Path:
    return tmp_path / "job.out"


def texts(path: Path, content: bytes) -> list[str]:
    path.write_bytes(content)
    with open_log(str(path)) as log:
        return [line.text for line in Lines(log).forwards(0)]


def test_only_regular_files_are_opened(tmp_path: Path) -> None:
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "loop").symlink_to("loop")
    reasons = {"pipe": "a pipe", ".": "a folder", os.devnull: "a device", "loop": "links", "a\0": "not a valid path"}
    for name, reason in {**reasons, "gone": "no such file"}.items():
        with pytest.raises(Unreadable, match=reason) as caught, open_log(str(tmp_path / name)):
            pass
        assert caught.value.missing == (name == "gone")


def test_a_file_truncated_while_open_reads_as_empty(path: Path) -> None:
    path.write_bytes(b"line\n" * 20_000)
    with open_log(str(path)) as log:
        path.write_bytes(b"")
        assert not any(line.text for line in Lines(log).backwards(log.size))


@pytest.mark.parametrize(
    ("raw", "shown"),
    [
        (b"a\xffb\n", "a\ufffdb"),
        (b"cut \xe2\x82", "cut "),
        (b"cut \xe2\x82\n", "cut \ufffd"),
        (b"10%\r50%\r100%\n", "100%"),
        (b"50%\r   \r\x1b[0m", "50%"),
        (b"\xef\xbb\xbfwindows\r\n", "windows"),
        (b"a\tb", "a       b"),
        (b"reading [/data/in] [bold]", "reading [/data/in] [bold]"),
        (b"\x1b[1;31mred\x1b[m\x1b[2J\x1b[?25l\x1b(B\x1bc", "red"),
        (b"a\x1b]52;c;aGk=\x07b\x1b]8;;link\x1b\\c\x1bPq\x1b\\", "abc"),
        (b"\x1b]never closed", "never closed"),
        ("a\x9b2Jb\x9d0;title\x9cc\x85\u202e\0\b".encode(), "abc"),
        (b"cut \x1b[3", "cut "),
    ],
)
def test_a_line_shows_as_a_person_would_read_it(raw: bytes, shown: str) -> None:
    assert plain(raw) == shown


def test_nothing_but_colours_survives_random_bytes() -> None:
    rng = random.Random(1)
    parts = [bytes([byte]) for byte in b"\x1b\x1b\x1b[[]m31;\a\0\r\\PJx\xc2\x9b\x9d\xff"]
    for _ in range(5000):
        raw = b"".join(rng.choices(parts, k=12))
        assert re.sub("\x1b\\[[0-9;]*m", "", decode(raw, colour=True)).isprintable(), raw
        assert plain(raw).isprintable(), raw


def test_colours_are_kept(path: Path) -> None:
    assert texts(path, b"\x1b[31mred\x1b[0m\x1b[K\n\nlast") == ["\x1b[31mred\x1b[0m", "", "last"]


@pytest.mark.parametrize("seed", range(30))
def test_lines_are_the_same_from_any_offset_in_either_direction(
    path: Path, seed: int, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setattr(lines, "BLOCK", 128)
    rng = random.Random(seed)
    parts = [b"\n", b"\r\n", b"word", b"x" * 300, "€".encode() * 100, b"5%\r" * 200]
    path.write_bytes(b"".join(rng.choices(parts, k=seed)))
    with open_log(str(path)) as log:
        reader = Lines(log)
        every = list(reader.forwards(0))
        assert sum(line.end - line.start for line in every) == log.size
        assert all(first.end == second.start for first, second in pairwise(every))
        assert list(reader.backwards(log.size)) == every[::-1]
        for index, line in enumerate(every):
            offset = rng.randrange(line.start, line.end)
            assert list(reader.forwards(offset)) == every[index:]
            assert list(reader.backwards(offset)) == every[:index][::-1]


@pytest.mark.parametrize("unit", ["€", "a😀", "\x1b[31mabcd"])
def test_a_long_line_is_cut_between_characters_and_loses_nothing(path: Path, unit: str) -> None:
    pieces = texts(path, unit.encode() * BLOCK + b"\n")
    assert len(pieces) > 1
    assert "".join(pieces) == unit * BLOCK


def test_a_huge_progress_bar_is_one_line_read_once_in_little_memory(
    path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    with path.open("wb") as file:
        file.write(b"start\n")
        file.writelines([b"\r 50%|####    |" * 70_000] * 100)
        file.write(b"\r100%\ndone\n")
    bars: set[int] = set()
    with open_log(str(path)) as log:
        path.unlink()
        tracemalloc.start()
        shown = [line.text for line in Lines(log, bars).backwards(log.size)]
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert shown == ["done", "100%", "start"]
        assert peak < 3_000_000
        reads, read = [], Log.read
        monkeypatch.setattr(Log, "read", lambda *arguments: reads.append(1) or read(*arguments))
        assert len(list(Lines(log, bars).forwards(0))) == 3
        assert len(reads) < 10


def test_the_end_of_one_huge_line_is_read_without_the_rest(path: Path) -> None:
    with path.open("wb") as file:
        file.seek(10 << 30)
        file.write(b"the end\n")
    with open_log(str(path)) as log:
        assert [line.text for line in islice(Lines(log).backwards(log.size), 2)] == ["the end", ""]


def test_lines_are_numbered_only_near_the_start(path: Path) -> None:
    path.write_bytes(b"one\ntwo\nthree\n")
    os.truncate(path, NUMBERED + 10)
    with open_log(str(path)) as log:
        assert [line_number(log, offset) for offset in (0, 3, 4, NUMBERED, NUMBERED + 1)] == [1, 1, 2, 4, None]
        assert line_number(log, 4, known=(14, 4)) == 2


def test_reading_logs_imports_neither_textual_nor_rich() -> None:
    code = "import sys, slurmtui.logs.lines, slurmtui.logs.search, slurmtui.logs.stream; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"rich", "textual"} & set(loaded)
