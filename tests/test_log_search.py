"""Searching a whole log."""

import random
from pathlib import Path

import pytest

from slurmtui.logs import search
from slurmtui.logs.files import open_log
from slurmtui.logs.search import Pattern, Search
from slurmtui.system.errors import BadInput


def find(path: Path, text: str, start: int = 0, backwards: bool = False) -> int | None:
    with open_log(str(path)) as log:
        running = Search(Pattern(text), start, log.size, backwards)
        while not running.advance(log):
            pass
        return running.found


@pytest.mark.parametrize(
    ("text", "offset"), [("error", 0), ("Error", 6), ("eRROR", None), ("échec", 12), (".*[", 19), ("ß", None)]
)
def test_text_is_literal_and_case_matters_only_with_a_capital(tmp_path: Path, text: str, offset: int | None) -> None:
    (tmp_path / "log").write_bytes("ERROR Error ÉCHEC .*[ SS".encode())
    assert find(tmp_path / "log", text) == offset


def test_the_nearest_match_is_found_across_chunks_and_around_the_end(
    tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setattr(search, "CHUNK", 3)
    rng = random.Random(2)
    for _ in range(200):
        content = "".join(rng.choices("abAB\n", k=rng.randrange(900)))
        (tmp_path / "log").write_text(content)
        text, start = "".join(rng.choices("ab", k=rng.randint(1, 7))), rng.randint(0, len(content))
        matches = [at for at in range(len(content)) if content[at : at + len(text)].lower() == text]
        order = [at for at in matches if at >= start] + [at for at in matches if at < start] or [None]
        assert find(tmp_path / "log", text, start) == order[0]
        assert find(tmp_path / "log", text, start, backwards=True) == order[-1]


@pytest.mark.parametrize("chunk", [3, 1000])
def test_a_colour_does_not_hide_a_match(tmp_path: Path, monkeypatch: pytest.MonkeyPatch, chunk: int) -> None:
    monkeypatch.setattr(search, "CHUNK", chunk)
    content = b"a \x1b[1;31mKeyError\x1b[m\x1b[K: lr\nKeyError: lr\nKey\x1b[1mError: lr\n"
    (tmp_path / "log").write_bytes(content)
    starts = [9, content.index(b"KeyError: lr"), content.rindex(b"Key")]
    assert [find(tmp_path / "log", "keyerror: lr", start) for start in (0, 10, starts[1] + 1)] == starts
    assert [find(tmp_path / "log", "KeyError: lr", start, backwards=True) for start in (*starts[1:], 0)] == starts


def test_a_search_of_a_huge_log_hands_back_control(tmp_path: Path) -> None:
    with (tmp_path / "log").open("wb") as file:
        file.truncate(10 << 30)
    with open_log(str(tmp_path / "log")) as log:
        assert not Search(Pattern("absent"), 0, log.size).advance(log)


def test_an_absurd_pattern_is_refused() -> None:
    Pattern("x" * 1000)
    with pytest.raises(BadInput, match="1,000 characters"):
        Pattern("x" * 1001)
