"""Copying a growing log to a pipe."""

import random
import tracemalloc
from pathlib import Path

import pytest

from slurmtui.logs.escapes import make_safe
from slurmtui.logs.files import Unreadable
from slurmtui.logs.stream import LogStream


class Pipe:
    def __init__(self, folder: Path, colour: bool = False) -> None:
        self.path = folder / "job.out"
        self.output = bytearray()
        self.stream = LogStream(str(self.path), self.output.extend, colour)

    def add(self, data: bytes, mode: str = "ab") -> bytes:
        with self.path.open(mode) as file:
            file.write(data)
        self.stream.pump()
        return bytes(self.output)

    def finish(self) -> bytes:
        self.stream.finish()
        return bytes(self.output)


def test_a_character_written_in_two_parts_comes_out_whole(tmp_path: Path) -> None:
    pipe = Pipe(tmp_path)
    assert pipe.add(b"a\377b\n\342\202").decode() == "a\ufffdb\n"
    assert pipe.add(b"\254 end\n").decode() == "a\ufffdb\n€ end\n"


def test_a_progress_bar_is_written_once_and_a_last_line_is_finished(tmp_path: Path) -> None:
    pipe = Pipe(tmp_path)
    assert pipe.add(b"10%\r50%") == b""
    assert pipe.add(b"\r100%\ndone\tnow") == b"100%\n"
    assert pipe.finish() == pipe.finish() == b"100%\ndone\tnow\n"


@pytest.mark.parametrize(("colour", "expected"), [(False, b"red\n"), (True, b"\x1b[31mred\n\x1b[0m")])
def test_colours_pass_only_when_wanted_and_never_stay_on(tmp_path: Path, colour: bool, expected: bytes) -> None:
    pipe = Pipe(tmp_path, colour)
    pipe.add(b"\x1b[31mred\x1b[2J\x1b]52;c;aGk=\a\n")
    assert pipe.finish() == expected


def test_a_log_is_followed_when_late_truncated_rewritten_or_replaced(tmp_path: Path) -> None:
    pipe = Pipe(tmp_path)
    pipe.stream.pump()
    pipe.add(b"first and unfinished")
    pipe.add(b"fresh\n", "wb")
    pipe.add(b"longer than before\n", "wb")
    pipe.path.rename(tmp_path / "old")
    pipe.stream.pump()
    assert pipe.add(b"new\n") == b"first and unfinished\nfresh\nlonger than before\nnew\n"


def test_other_trouble_is_raised(tmp_path: Path) -> None:
    with pytest.raises(Unreadable, match="a folder"):
        LogStream(str(tmp_path), print, colour=False).pump()


@pytest.mark.parametrize("seed", range(10))
def test_output_does_not_depend_on_when_the_log_is_looked_at(tmp_path: Path, seed: int) -> None:
    rng = random.Random(seed)
    lines = ["short\n", "crlf\r\n", "€\x1b[1mx" * 30_000 + "\r\n", "5%\r" * 40_000 + "done\n", "y" * 300_000 + "\n"]
    text = "".join(rng.choices(lines, k=8))
    data, pipe = text.encode(), Pipe(tmp_path)
    while data:
        cut = rng.randrange(90_000)
        pipe.add(data[:cut])
        data = data[cut:]
    assert pipe.finish().decode() == make_safe(text, colour=False)


@pytest.mark.parametrize(("unit", "written"), [(b"abcd", 20_000_001), (b"50%\r", 4)])
def test_a_huge_line_takes_little_memory(tmp_path: Path, unit: bytes, written: int) -> None:
    (tmp_path / "log").write_bytes(unit * 5_000_000)
    sizes: list[int] = []
    stream = LogStream(str(tmp_path / "log"), lambda data: sizes.append(len(data)), colour=False)
    tracemalloc.start()
    stream.pump()
    stream.finish()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert sum(sizes) == written
    assert peak < 4_000_000


@pytest.mark.parametrize("count", [0, 1, 2, 3, 4, 50])
@pytest.mark.parametrize("ending", [b"", b"\n"])
def test_it_can_start_some_whole_lines_before_the_end(tmp_path, count, ending):
    lines = [b"first", b"", b"x" * 100_000, b"last"]
    path, output = tmp_path / "job.out", bytearray()
    path.write_bytes(b"\n".join(lines) + ending)
    stream = LogStream(str(path), output.extend, colour=False, last_lines=count)
    stream.pump()
    stream.finish()
    assert output.splitlines() == lines[max(0, len(lines) - count) :]
