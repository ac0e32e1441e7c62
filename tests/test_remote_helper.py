"""The link and its helper, with a stand-in for ssh that runs the helper here. They need no Slurm."""

import ast
import os
import random
import sys
import threading
import time
import zlib
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import pytest

import slurmtui
from slurmtui.remote import connection, frames, ssh
from slurmtui.remote import link as links
from slurmtui.remote.files import RemoteFiles
from slurmtui.remote.link import Link
from slurmtui.slurm.runner import Extras, Runner
from slurmtui.store.claims import Claims
from slurmtui.store.files import Folder
from slurmtui.store.journal import Journal
from slurmtui.store.location import cluster_name, open_store, state_root
from slurmtui.system.errors import LinkDown, NotAnswering, SlurmUnavailable
from slurmtui.system.files import NotAFile, read_start
from slurmtui.system.local_files import LOCAL
from slurmtui.system.open_file import Needle
from tests.faults import hung
from tests.lab import accounts, until

# FAR_PYTHON=/path/to/python3.6 tries the helper on the oldest Python that it allows.
FAR_PYTHON = os.environ.get("FAR_PYTHON", os.path.realpath(sys.executable))


@pytest.fixture
def far(tmp_path, monkeypatch):
    """The stand-in counts its starts, keeps what it passes on, and runs the script `before` first."""
    folder = tmp_path / "far"
    folder.mkdir()
    (folder / "python3").symlink_to(FAR_PYTHON)
    (folder / "ssh").write_text(
        f"#!/bin/bash\ncd {folder}; echo >>starts; test -e before && . ./before\n"
        'LC_ALL=C exec "$SHELL" -c "${@: -1}" > >(tee -a received)\n'
    )
    (folder / "ssh").chmod(0o755)
    monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}")
    monkeypatch.setenv("SHELL", "/bin/sh")
    monkeypatch.setattr(links, "_FIRST_PAUSE", 0.05)
    return folder


@pytest.fixture
def files(far):
    with closing(Link("tycho")) as link:
        link.log_in()
        yield RemoteFiles(link)


def test_writes_in_a_row_cost_one_trip_each_and_none_is_lost(files, tmp_path, monkeypatch):
    asked, start = [], connection.Connection.start
    monkeypatch.setattr(connection.Connection, "start", lambda *call: asked.append(call[1]) or start(*call))
    monkeypatch.setattr("slurmtui.store.journal._FAR_LISTING_LASTS", 600)
    far, near = (Journal(Folder(str(tmp_path / "journal"), each)) for each in (files, LOCAL))
    for number in range(5):
        far.put("preferences", {"far": number})
        near.put("preferences", {f"near{number}": number})
    assert asked == ["files.entries", *["write"] * 5]
    far.refresh()
    assert far.items("preferences") == near.items("preferences") and len(far.items("preferences")) == 6


def starts(far):
    return len((far / "starts").read_text())


def test_what_is_sent_needs_only_python_3_6():
    for module in ssh._MODULES:
        tree = ast.parse(Path(slurmtui.__file__).parent.joinpath(f"{module}.py").read_text(), feature_version=(3, 6))
        imports = [node.module for node in ast.walk(tree) if isinstance(node, ast.ImportFrom)]
        imports += [name.name for node in ast.walk(tree) if isinstance(node, ast.Import) for name in node.names]
        sent = {"slurmtui.system", *(f"slurmtui.{each.replace('/', '.')}" for each in ssh._MODULES)}
        assert [
            name for name in imports if name not in sent and name.split(".")[0] not in sys.stdlib_module_names
        ] == []


def test_the_helper_is_small_and_loses_only_its_prose():
    def code(source):
        tree = ast.parse(source)
        for node in ast.walk(tree):
            if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
                node.value.value = ""
        return ast.dump(tree)

    for module in ssh._MODULES:
        source = Path(slurmtui.__file__).parent.joinpath(f"{module}.py").read_text()
        assert code(ssh.without_prose(source)) == code(source)
    assert len(ssh.helper_program()) < 13_500


def test_one_trip_gives_the_saved_name_and_dismissals_or_shows_that_there_are_none(files, monkeypatch, tmp_path):
    def asked_at_the_start():
        asked.clear()
        cluster = SimpleNamespace(site=lambda: SimpleNamespace(name="lab"))
        store = open_store(cluster_name(cluster, files), files)
        store.actions.refresh()
        return store, list(asked)

    asked, start = [], files.link.live.start
    monkeypatch.setattr(files.link.live, "start", lambda name, *rest: asked.append(name) or start(name, *rest))
    assert asked_at_the_start()[1][:2] == ["small_files", "write"]
    store, requests = asked_at_the_start()
    assert requests == ["small_files"]
    open_store("lab").actions.put("checked", {"ends": 5})  # As a slurmtui on the host does.
    store.actions.refresh()
    assert store.actions.get("checked", "ends") == 5
    store, requests = asked_at_the_start()
    assert (requests, store.actions.get("checked", "ends")) == (["small_files"], 5)


def test_far_files_behave_as_near_ones(files, tmp_path):
    def story(files, top):
        def attempt(call, *arguments):
            try:
                return call(*arguments)
            except (OSError, ValueError) as error:
                return type(error), getattr(error, "strerror", "")

        odd = f"{top}/a/caf\u00e9 \udcff\n'\"$(x)"
        seen = [files.write(odd, b"\0\xff", 0o640), files.write(odd, b"second", 0o600, replace=False)]
        os.mkfifo(f"{top}/pipe")
        os.symlink(odd, f"{top}/link")
        files.copy(odd, f"{top}/copy")
        files.rename(f"{top}/copy", f"{top}/moved")
        files.make_folders(f"{top}/b/c")
        seen += [
            attempt(read_start, files, f"{top}/{name}", 9) for name in ("link", "pipe", "a", "none", "moved/x", "\0")
        ]
        seen += [files.status(odd)[:1], files.status(odd).st_mtime == os.stat(odd).st_mtime, files.status(f"{top}/\0")]
        seen += [files.link_target(f"{top}/link") == files.real_path(f"{top}/link") == odd, files.entries(f"{top}/a")]
        files.remove(f"{top}/b")
        return [*seen, sorted(files.entries(top)), attempt(files.touch, f"{top}/b"), attempt(files.entries, odd)]

    told = story(files, f"{tmp_path}/far-side")
    assert told == story(LOCAL, f"{tmp_path}/near-side")
    assert (NotAFile, "a pipe, not a file") in told


def test_a_file_reads_true_however_it_changes(files, tmp_path):
    chance, path, content = random.Random(20), tmp_path / "log", b""
    for _ in range(300):
        size = chance.choice([0, 1, 100, 16384, 40_000, 400_000])
        at = chance.randrange(len(content) + 1)
        change = chance.choice(["grow"] * 4 + ["cut", "overwrite", "replace", "none"])
        if change == "replace":
            path.unlink(missing_ok=True)
        content = {
            "grow": content + chance.randbytes(size),
            "cut": content[:at],
            "overwrite": content[:at] + chance.randbytes(9) + content[at + 9 :],
            "replace": chance.randbytes(size),
            "none": content,
        }[change]
        path.write_bytes(content)
        with files.open(str(path)) as file:
            for start in (at, 0, max(0, len(content) - 500), chance.randrange(len(content) + 9)):
                end = start + chance.choice([1, 500, 70_000])
                assert file.count_newlines(start, min(end, len(content))) == content.count(b"\n", start, end)
                assert file.read(start, end - start) == content[start:end]


def test_only_new_bytes_come_and_scans_stay_there(files, far, tmp_path):
    chance, path = random.Random(1), tmp_path / "log"
    path.write_bytes("Größe\n".encode() + chance.randbytes(5_000_000))

    def cost(look):
        before = (far / "received").stat().st_size
        with files.open(str(path)) as file:
            look(file)
        time.sleep(0.05)  # tee writes its copy second.
        return (far / "received").stat().st_size - before

    def show_end(file):
        assert file.read(file.status.st_size - 10_000, 10_000) == path.read_bytes()[-10_000:]

    def scan(file):
        assert file.find(Needle("größe"), [(1000, 5_000_000), (0, 1000)], backwards=True) == 0
        assert file.count_newlines(0, 5_000_000) == path.read_bytes().count(b"\n", 0, 5_000_000)

    assert cost(show_end) < 35_000
    assert cost(show_end) < 100
    for _ in range(20):
        with path.open("ab") as log:
            log.write(chance.randbytes(3000))
        assert 3000 < cost(show_end) < 3200
    assert cost(scan) < 300


def test_a_slow_command_blocks_nothing_and_ends_with_the_link(files, far):
    runner, failures = Runner(files.machine), []

    def hang():
        with pytest.raises(LinkDown) as caught:
            runner.text(["sh", "-c", f"echo $$ >{far}/pid.new; mv {far}/pid.new {far}/pid; exec sleep 60"])
        failures.append(caught.value)

    thread = threading.Thread(target=hang)
    thread.start()
    until((far / "pid").exists)
    given = Extras(stdin=b"x" * 200_000, environment={"ONLY": "\u00e9\udcff"}, folder="/usr", umask=0o027)
    said = runner.text(["sh", "-c", 'echo "$ONLY $HOME $(pwd) $(umask) $(/usr/bin/wc -c)"'], given)
    assert said == "\u00e9\udcff  /usr 0027 200000\n"
    with pytest.raises(SlurmUnavailable, match="did not answer"):
        runner.text(["sleep", "60"], Extras(timeout=0.1))
    with pytest.raises(SlurmUnavailable, match="not on the PATH that a login to tycho gives"):
        runner.text(["snothing"])
    files.link.close()
    thread.join()
    assert len(failures) == 1
    until(lambda: LOCAL.machine.start_time(int((far / "pid").read_text())) is None)


def test_the_login_is_that_of_the_far_shell(far, home):
    (far / "before").write_text("read answer")
    (home / ".profile").write_text("read answer; echo noise; umask 027; export TZ=Asia/Tokyo; sleep 30 &\n")
    with closing(Link("tycho")) as link:
        link.log_in()
        machine = RemoteFiles(link).machine
        assert "SLURMTUI_HELPER" not in machine.environment()
        assert machine.moment_of((1970, 1, 2, 9, 0, 0)) == 86400
        assert Runner(machine).text(["sh", "-c", "umask"]) == "0027\n"


@pytest.mark.parametrize(("last", "state"), [("trap 'printf title' DEBUG", "/at-a-prompt"), ("exit 1", "/always")])
def test_the_state_is_where_the_user_has_it_at_the_prompt(far, home, monkeypatch, last, state):
    monkeypatch.setenv("SHELL", "/bin/bash")
    interactive = f"[[ $- == *i* ]] || return\nexport XDG_STATE_HOME=/at-a-prompt\n{last}\n"
    (home / ".bash_profile").write_text(f"umask 027; export XDG_STATE_HOME=/always\n{interactive}")
    with closing(Link("tycho")) as link:
        link.log_in()
        files = RemoteFiles(link)
        assert state_root(files).path == f"{state}/slurmtui"
        assert Runner(files.machine).text(["sh", "-c", "umask"]) == "0027\n"


@pytest.mark.parametrize(
    ("config", "is_timed"), [("connecttimeout none", True), ("connecttimeout 90", False), ("proxyjump gate", False)]
)
def test_a_host_that_others_wait_for_gets_a_timeout_unless_that_would_cut_a_prompt_short(far, config, is_timed):
    (far / "before").write_text(f'[[ $1 == -G ]] && echo {config} && exit\necho "$*" >words\n')
    with closing(Link("tycho", others_wait=True)) as link:
        link.log_in()
    assert ("ConnectTimeout" in (far / "words").read_text()) == is_timed


def test_a_claim_ends_with_its_link_and_is_never_carried_over(files, far, tmp_path):
    theirs, ours = Claims(Folder(str(tmp_path / "claims"))), Claims(Folder(str(tmp_path / "claims"), files))
    assert ours.add("7", 0, {})
    with ours.kept_alive("7", 0):
        assert theirs.is_held("7", theirs.read("7")[0])
        os.kill(files.machine.process()["pid"], 15)
        until(lambda: not theirs.is_held("7", theirs.read("7")[0]))
        time.sleep(0.3)
        with pytest.raises(LinkDown):
            files.status("/")
    until(lambda: not files.link.last.ended)

    assert ours.add("7", 1, {})
    os.kill(files.machine.process()["pid"], 15)
    until(lambda: starts(far) == 3 and not files.link.last.ended)
    with pytest.raises(LinkDown), ours.kept_alive("7", 1):
        pytest.fail("the work went on under a holder that has ended")


def test_a_helper_that_holds_a_claim_ends_when_it_hears_nothing(files, monkeypatch):
    monkeypatch.setattr(links, "LEASE", 1)
    helper = files.machine.process()["pid"]
    with files.machine.as_one_process():
        assert LOCAL.machine.start_time(helper)
        until(lambda: not LOCAL.machine.start_time(helper))


@pytest.mark.parametrize(
    ("before", "most"),
    [
        ("echo 'ada@tycho: Permission denied (password).' >&2; exit 255", 2),
        ('"$SSH_ASKPASS" "Password:"; exit 255', 2),
        ("exit 1", 2),
        ("echo kex_exchange_identification: closed by UNKNOWN port 65535 >&2; exit 255", 2),
        ("(sleep 0.5; kill $$) >/dev/null 2>&1 &", 6),
    ],
)
def test_logins_are_not_repeated(files, far, before, most):
    (far / "before").write_text(before)
    os.kill(files.machine.process()["pid"], 15)
    until(lambda: files.machine.needs_login)
    time.sleep(0.3)
    assert starts(far) <= most
    (far / "before").unlink()
    files.machine.log_in()
    assert files.status("/") and not files.machine.needs_login


def test_a_silent_link_is_given_up_and_an_unreachable_host_is_tried_again(files, far, monkeypatch):
    monkeypatch.setattr(connection, "DEAD_AFTER", 2)
    (far / "before").write_text("echo 'ssh: connect to host tycho port 22: No route to host' >&2; exit 255")
    helper = files.machine.process()["pid"]
    os.kill(helper, 19)
    with pytest.raises(LinkDown, match="gone silent"):
        files.status("/")
    until(lambda: starts(far) > 3)
    (far / "before").unlink()
    until(lambda: not files.link.last.ended)
    assert files.status("/")


def packets(plain):
    packed = (packer := zlib.compressobj()).compress(plain) + packer.flush(zlib.Z_SYNC_FLUSH)
    pieces = [packed[at : at + 4000] for at in range(0, len(packed), 4000)]
    return b"".join(frames._MARK + len(piece).to_bytes(2, "big") + piece for piece in pieces)


@pytest.mark.parametrize(
    "sent",
    [
        b"".join(frames.Packer().packets([0, "done", {"uid": "0"}])),
        b"".join(frames.Packer().packets([0, "run", ["touch", "x"]])),
        b"".join(frames.Packer().packets({"0": 1})),
        packets(b"\0\3\0\0\0\0\0\0" + b"[" * 0x30000),
        packets(b"\xff" * 8 + bytes(1 << 20)),
        frames._MARK + b"\0\5hello",
        b"y\n" * 9_000_000,
    ],
    ids=["wrong greeting", "a request", "no list", "too deep", "too long", "not compressed", "endless noise"],
)
def test_nonsense_ends_the_link_with_a_sentence(far, sent):
    (far / "sent").write_bytes(sent)
    (far / "before").write_text("cat sent; exec sleep 30")
    with closing(Link("tycho")) as link, pytest.raises(LinkDown, match="tycho sent something that is no answer"):
        link.log_in()


@pytest.fixture
def private_mounts():
    accounts.make_private()


@pytest.mark.lab
def test_a_hung_mount_holds_up_nothing_else(slurm_installed, private_mounts, files, tmp_path):
    (tmp_path / "mount").mkdir()
    (tmp_path / "log").write_text("fine")
    refused = []

    def look(number):
        try:
            files.status(f"{tmp_path}/mount/{number}/log")
        except NotAnswering as error:
            refused.append(error)

    with hung(tmp_path / "mount"):
        for number in range(40):
            threading.Thread(target=look, args=(number,), daemon=True).start()
        until(lambda: len(refused) >= 25)
        assert read_start(files, f"{tmp_path}/log", 9) == b"fine"
        assert Runner(files.machine).text(["echo", "fine"]) == "fine\n"
