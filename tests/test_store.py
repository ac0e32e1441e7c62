"""The saved state under damage, races, kill -9 and age."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
import tracemalloc
from pathlib import Path

import pytest

from slurmtui.model.job import Job
from slurmtui.rows.saved_actions import SavedActions
from slurmtui.store.expiry import expire
from slurmtui.store.files import Folder
from slurmtui.store.records import Dismissal, Launch, NamedPin, PinRun, Rerun, Sighting, Submission
from slurmtui.store.store import Store
from slurmtui.system.errors import Refused

CHECKOUT = Path(__file__).parents[1]
T = 1_790_000_000


def opened(path):
    store = Store(Folder(str(path)))
    store.actions.refresh()
    return store


def job(number):
    return Job(number, number, T, "fit", "FAILED")


def contents(folder):
    return [path.read_bytes() for path in folder.rglob("*") if path.is_file()]


def python(code, *args):
    head = "import os, sys\nfrom tests.test_store import opened\nstore = opened(sys.argv[1])\n"
    command = [sys.executable, "-c", head + code, *map(str, args)]
    return subprocess.Popen(command, cwd=CHECKOUT, stdout=subprocess.PIPE, stdin=subprocess.PIPE, text=True)


def test_state_in_format_1_opens_whole(tmp_path):
    """Never regenerate these files: they stand for what users have in their homes."""
    store = opened(shutil.copytree(CHECKOUT / "tests/data/state-format-1", tmp_path / "state"))
    script = b"#!/bin/bash\npython train.py\n"
    assert store.records("dismissals", Dismissal) == {"4790@a": Dismissal({f"4790@{T}": ""}, False, "time limit")}
    assert store.records("reruns", Rerun) == {
        "r1": Rerun(
            {f"4812@{T}": "4,12,27-31"}, False, "done", T + 9.5, 4830, T + 10, "FAILED", "", True, {"fields": {}}
        )
    }
    assert store.records("pins", NamedPin) == {"bench": NamedPin(["gpu01", "gpu02"])}
    assert store.records("pin_runs", PinRun) == {f"4800@{T}": PinRun("bench", ["gpu01", "gpu02"])}
    assert store.records("launches", Launch) == {
        "123456": Launch(["python", "sweep.py"], "/home/ada", T, "/w.stdout", "/w.stderr", T + 2, 0, True)
    }
    notes = SavedActions(store)
    assert (notes.launch_of(job(4812)), notes.bookmarks, notes.flagged) == (123456, {"4800"}, {"4812@": T + 5})
    assert store.actions.items("preferences") == {"a preference": True}
    assert store.sighting(job(4812)) == Sighting("%x.out", "%x.err", "fit", "gpu01", "/home/ada/a.sh", "afterok:1", 4)
    submission = store.submission([job(4812)])
    assert submission._replace(script=None, environment=None) == Submission(
        "/home/ada", ["--array=0-39%4"], "a.sh", ["--key={secret:KEY}"], umask=0o27, time_is_exact=True
    )
    assert store.blob(submission.script) == store.blob(store.saved_script_name([job(4790)])) == script
    assert store.environment(submission.environment) == {"KEY": None, "RATE": "0.3"}
    assert store.claims.read("4812") == [
        {"rerun": "r1", "of": {f"4812@{T}": "4,12,27-31"}, "done": True, "id": 4830, "holder": None}
        | {"format": 1, "number": 0}
    ]
    assert store.problems == []


@pytest.mark.parametrize(
    "data",
    [
        *(b"", b'{"format":1,"tables":{"pi', b"\0" * 4096, b"\xff\xfe\xfd", b"[" * 100_000, b"[1]", b"null", b"{}"),
        *(b'{"format":"1"}', b'{"format":1}', b'{"format":1,"tables":[]}', b'{"format":1,"tables":{"pins":3}}'),
    ],
    ids=lambda data: ascii(data[:32]),
)
def test_a_torn_or_foreign_file_is_set_aside_and_reported_once(tmp_path, data):
    opened(tmp_path).save("pins", {"bench": NamedPin(["gpu01"])})
    (tmp_path / "actions/bad.json").write_bytes(data)
    store = opened(tmp_path)
    assert list(store.records("pins", NamedPin)) == ["bench"]
    assert Path(store.problems[0].partition("set aside as ")[2]).read_bytes() == data
    assert opened(tmp_path).problems == []


RERUN = {"of": {f"7@{T}": ""}, "requeue": True, "stage": "done", "at": T}
MISSHAPEN = [
    ("pins", "p", 5),
    ("pins", "p", ["now", {}]),
    ("pins", "p", [float("inf"), {}]),
    ("pins", "p", [T, {"nodes": "gpu01"}]),
    ("pin_runs", "x", [T, {"pin": "p"}]),
    ("flagged", "x", [T, T]),
    ("flagged", "7@", [T, "yesterday"]),
    ("launched", "7@x", [T, 1]),
    ("launches", "..", [T, None]),
    ("launches", "1", [T, {"command": [1], "folder": "", "started": T, "stdout": "", "stderr": ""}]),
    ("dismissals", "7@a", [T, {}]),
    ("dismissals", "7@a", [T, {"attempts": {f"7@{T}": "9-1,x"}}]),
    ("reruns", "r", [T, RERUN | {"of": {}}]),
    ("reruns", "r", [T, RERUN | {"of": {"x": ""}}]),
    ("reruns", "r", [T, RERUN | {"id": "8"}]),
    ("sightings", f"7@{T}", [T, {"stdout": 1}]),
    ("submissions", f"7@{T}", [T, "text"]),
]


@pytest.mark.parametrize(("table", "key", "entry"), MISSHAPEN, ids=lambda value: str(value)[:40])
def test_a_wrongly_shaped_record_is_set_aside_and_its_neighbours_are_kept(tmp_path, table, key, entry):
    data = json.dumps({"format": 1, "tables": {table: {key: entry}, "bookmarks": {"7": [T, True]}}}).encode()
    Folder(str(tmp_path / "actions")).write_bytes("mixed.json", data)
    store = opened(tmp_path)
    assert "set aside" in store.problems[0] and data in contents(tmp_path)
    for each in (store, opened(tmp_path)):
        assert not each.actions.table(table) and SavedActions(each).bookmarks == {"7"}


def test_what_a_newer_release_wrote_is_left_alone(tmp_path):
    newer = b'{"format":2,"tables":"elsewhere"}'
    added = {"format": 1, "tables": {"notes": {"a": [T, [1]]}, "pins": {"p": [T, {"nodes": [], "colour": "red"}]}}}
    Folder(str(tmp_path / "actions")).write_bytes("newer.json", newer)
    Folder(str(tmp_path / "actions")).write("added.json", added)
    Folder(str(tmp_path / "claims")).write_bytes("7.0.json", newer)
    store = opened(tmp_path)
    for number in range(20):  # Enough to fold the journal.
        store.actions.put("bookmarks", {str(number): True})
    expire(store, set)
    assert (tmp_path / "actions/newer.json").read_bytes() == newer
    assert "newer slurmtui" in store.problems[0]
    again = opened(tmp_path)
    assert again.actions.get("notes", "a") == [1] and again.actions.get("pins", "p")["colour"] == "red"
    with pytest.raises(Refused, match="may have been done already"):
        store.claims.read("7")


@pytest.mark.parametrize("data", [b'{"form', b'{"format":1,"holder":7}', b'{"format":1,"of":["7"]}'])
def test_a_damaged_claim_hides_no_later_one(tmp_path, data):
    Folder(str(tmp_path / "claims")).write_bytes("7.0.json", data)
    assert opened(tmp_path).claims.add("7", 1, {"rerun": "r"})
    for store in (opened(tmp_path), opened(tmp_path)):
        assert [store.claims.is_held("7", claim) for claim in store.claims.read("7")] == [False, True]
    assert data in contents(tmp_path)


def test_a_damaged_script_is_never_used_and_a_pipe_is_never_waited_for(tmp_path):
    store = opened(tmp_path)
    store.save_scripts({job(7): b"#!/bin/sh\nrm -r out/tmp\n"})
    next((tmp_path / "blobs").iterdir()).write_bytes(b"#!/bin/sh\nrm -r out")
    assert store.blob(store.saved_script_name([job(7)])) is None and "set aside" in store.problems[0]
    (tmp_path / "actions/folder.json").mkdir(parents=True)
    os.mkfifo(tmp_path / "actions/pipe.json")
    assert python("print(len(store.problems))", tmp_path).communicate(timeout=60)[0] == "2\n"


KILLED = """
import signal
def write_all():
    for number in range(11):
        store.actions.put("bookmarks", {str(number): True})
        print(path, number, flush=True)
def count(frame, event, function):
    global left
    if event == "c_call" and function.__name__ in ("open", "fchmod", "write", "flush", "replace", "unlink", "mkdir"):
        left -= 1
        if not left:
            os.kill(os.getpid(), signal.SIGKILL)
status, point = 1, 0
os.fsync = lambda _: None  # It matters only when the machine dies.
while status:
    left = point = point + 1
    store = opened(path := f"{sys.argv[1]}/{point}")
    if not os.fork():
        sys.setprofile(count)
        write_all()
        os._exit(0)
    status = os.wait()[1]
    assert status in (0, signal.SIGKILL)
"""


def test_kill_9_before_any_call_of_a_write_or_a_fold_loses_and_tears_nothing(tmp_path):
    writer = python(KILLED, tmp_path)
    saved = [line.split() for line in writer.communicate(timeout=200)[0].splitlines()]
    stores = {str(path): opened(path) for path in tmp_path.iterdir()}
    assert writer.returncode == 0 and len(stores) > 80
    assert [path for path, store in stores.items() if store.problems] == []
    assert [line for line in saved if len(line) == 2 and not stores[line[0]].actions.get("bookmarks", line[1])] == []


RACER = """
print(flush=True); input()
for number in range(60):
    claims = store.claims.read(str(number))
    if not any(claim.get("done") for claim in claims) and store.claims.add(str(number), len(claims), {"done": True}):
        print(number)
for number in range(40):
    store.actions.put("bookmarks", {f"{os.getpid()}{number}": True})
"""


def test_instances_at_once_lose_no_record_and_share_no_claim(tmp_path):
    racers = [python(RACER, tmp_path) for _ in range(4)]
    for racer in racers:
        racer.stdout.readline()
    for racer in racers:
        print(file=racer.stdin, flush=True)
    won = [int(number) for racer in racers for number in racer.communicate(timeout=120)[0].split()]
    assert sorted(won) == list(range(60))
    assert len(opened(tmp_path).actions.items("bookmarks")) == 160
    assert len(os.listdir(tmp_path / "actions")) < 20


def test_a_claim_made_while_the_claims_are_read_is_never_taken_for_an_empty_one(tmp_path, monkeypatch):
    ours, theirs, look = opened(tmp_path), opened(tmp_path), Folder.has

    def has(folder, name):
        theirs.claims.add("7", 0, {"rerun": "r"})
        return look(folder, name)

    monkeypatch.setattr(Folder, "has", has)
    assert [claim.get("rerun") for claim in ours.claims.read("7")] == ["r"]


def test_a_claim_ends_with_its_process(tmp_path):
    holder = python("store.claims.add('7', 0, {}); print(flush=True); input()", tmp_path)
    holder.stdout.readline()
    claims = opened(tmp_path).claims
    assert claims.is_held("7", claims.read("7")[0])
    holder.send_signal(signal.SIGKILL)
    holder.communicate()
    assert not claims.is_held("7", claims.read("7")[0])


def test_a_later_write_wins_from_a_host_whose_clock_is_behind(tmp_path, monkeypatch):
    opened(tmp_path).actions.put("bookmarks", {"7": True})
    monkeypatch.setattr(time, "time", lambda: T / 2)
    opened(tmp_path).actions.put("bookmarks", {"7": None})
    assert opened(tmp_path).actions.items("bookmarks") == {}


def test_records_expire_after_90_days_except_those_still_needed(tmp_path, monkeypatch):
    state, log, began = tmp_path / "state", tmp_path / "slurm-1.out", time.time()
    log.write_text("the user's own")
    store, numbers = opened(state), {"old": 1, "live": 2, "pinned": 3, "bookmarked": 4}
    for name, number in numbers.items():
        store.save_submission(number, T, Submission("/", script=store.save_blob(name.encode())))
        store.save("dismissals", {f"{number}@a": Dismissal({f"{number}@{T}": ""})})
        store.save("launches", {str(number): Launch(["x"], str(tmp_path), T, str(log), str(log))})
        store.actions.put("launched", {f"{number}@{T}": number})
        (store.folder / "launches" / str(number)).write_bytes("wrapper.stdout", b"")
        store.claims.add(str(number), 0, {})
    store.save("pins", {"bench": NamedPin(["gpu01"])})
    store.save("pin_runs", {f"3@{T}": PinRun("bench")})
    store.actions.put("bookmarks", {"4": True})
    (state / "actions/.new-killed").touch()
    (state / "actions/.unreadable-x.json").touch()

    for days, kept in ((89, [1, 2, 3, 4]), (91, [2, 3, 4])):
        monkeypatch.setattr(time, "time", lambda days=days: began + days * 86400)
        expire(opened(state), lambda: {2})
        store = opened(state)
        submissions = {number: store.submission([job(number)]) for number in numbers.values()}
        assert [number for number, each in submissions.items() if each and store.blob(each.script)] == kept
        assert sorted(SavedActions(store).dismissals) == kept == sorted(map(int, os.listdir(state / "launches")))
        assert len(store.blobs.names()) == len(os.listdir(state / "claims")) == len(kept)
    assert store.actions.get("pins", "bench") and log.read_text() == "the user's own"
    assert [path.name for path in state.rglob(".*")] == [".unreadable-x.json"]


@pytest.mark.parametrize(("limit", "most"), [("MOST_FILES", 8), ("MOST_BYTES", 8000)])
def test_over_the_budget_the_oldest_records_go_first(tmp_path, monkeypatch, limit, most):
    monkeypatch.setattr(f"slurmtui.store.expiry.{limit}", most)
    store = opened(tmp_path)
    for number in range(1, 13):
        store.save_submission(number, T, Submission("/", script=store.save_blob(b"%04d" % number * 250)))
        time.sleep(0.02)
    expire(opened(tmp_path), lambda: {1})
    store = opened(tmp_path)
    submissions = {number: store.submission([job(number)]) for number in range(1, 13)}
    kept = [number for number, each in submissions.items() if each and store.blob(each.script)]
    assert kept == [1, *range(kept[1], 13)]  # The first is still in the queue.
    assert len(store.blobs.names()) <= 8


def test_expiry_holds_only_one_run_of_ids_in_memory_at_a_time(tmp_path):
    def peak(runs):
        for run in range(runs):
            sightings = {f"{run * 10_000 + at}@{T}": {"name": "fit"} for at in range(500)}
            opened(tmp_path / str(runs)).shard(run * 10_000).put("sightings", sightings)
        tracemalloc.start()
        try:
            expire(opened(tmp_path / str(runs)), set)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(12) < 2 * peak(2)
