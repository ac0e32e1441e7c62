"""The dashboard on a real pseudo-terminal: signals, hang-ups, odd terminals, odd keys and crashes."""

import inspect
import os
import re
import signal
import termios
import tomllib
from importlib import import_module, metadata
from pathlib import Path

import pytest

from tests.faults import before_slurmtui, one_sentence
from tests.lab import until

READY = "CUDA out of memory"  # In the Log pane, which is the last to fill.
COLOURS = re.compile(rb"\x1b\[([0-9;]*)m")


def dashboard(me, *prefix, **options):
    terminal = me.pty(*prefix, "slurmtui", "--demo", **options)
    terminal.wait_for(READY)
    terminal.wait_for_demo()
    return terminal


def is_raw(terminal):
    return not terminal.modes()[3] & termios.ECHO


def assert_restored(terminal):
    assert not is_raw(terminal) and terminal.modes()[3] & termios.ICANON
    for mode in (b"1049", b"1000", b"2004"):  # The other screen, the mouse, bracketed paste.
        assert terminal.output.rfind(b"\x1b[?%bl" % mode) > terminal.output.rfind(b"\x1b[?%bh" % mode)
    assert terminal.output.rfind(b"\x1b[?25h") > terminal.output.rfind(b"\x1b[?25l")


# Each private name of Textual's that ui/ patches, overrides or uses, and code of Textual's that must still use it.
PRIVATE = {
    "_fatal_error": "app.App._handle_exception",  # Ours keeps secrets out of tracebacks.
    "_exception": "app.App._handle_exception",
    "_close_messages_no_wait": "app.App._fatal_error",
    "_disable_tooltips": "screen.Screen._extend_compose",
    "_disable_notifications": "screen.Screen._extend_compose",
    "_filters": "app.App.__init__",
    "_driver": "app.App.__init__",
    "_timeout_time": "_parser.Parser.tick",
    "render_segments": "app.App._display",
    "UPDATE_PERIOD": "screen.Screen._update_timer",
    "getincrementaldecoder": "drivers.linux_driver.LinuxDriver.run_input_thread",
    "XTermParser": "drivers.linux_driver.LinuxDriver.run_input_thread",
    "_sigcont_application": "drivers.linux_driver.LinuxDriver.__init__",
    "_must_signal_resume": "drivers.linux_driver.LinuxDriver.start_application_mode",
    "_auto_restart": "drivers.linux_driver.LinuxDriver._sigcont_application",
}


@pytest.mark.parametrize("name", PRIVATE)
def test_textual_still_has_the_private_name(name):
    module, owner, method = PRIVATE[name].rsplit(".", 2)
    code = getattr(getattr(import_module(f"textual.{module}"), owner), method)
    assert re.search(rf"(?<!def )\b{name}\b", inspect.getsource(getattr(code, "fget", code)))


def test_every_private_name_is_watched_and_textual_is_pinned():
    root = Path(__file__).parents[1]
    code = "".join(
        (root / "slurmtui/ui" / f"{name}.py").read_text() for name in ("app", "terminal", "textual_fixes", "key_reader")
    )
    textual = "".join(inspect.getsource(import_module(f"textual.{name}")) for name in ("app", "driver", "_parser"))
    used = set(re.findall(r"(?:(?<!textual)(?<!os)\.|def )(_[a-z]\w+)", code))
    patched = set(re.findall(r'setattr\([\w.]+, "(\w+)"', code))
    assert patched | (used & set(re.findall(r"self\.(_\w+)", textual))) <= PRIVATE.keys()
    major, minor, _ = metadata.version("textual").split(".")
    needs = tomllib.loads((root / "pyproject.toml").read_text())["project"]["dependencies"]
    assert re.fullmatch(rf"textual>={major}\.{minor}[.0-9]*,<{major}\.{int(minor) + 1}", needs[0])


def is_stopped(pid):
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] == "T"


@pytest.mark.parametrize("sighup", ["sent", "never sent"])
def test_a_hang_up_ends_it(me, sighup):
    # In a session of its own it has no controlling terminal, so no signal comes.
    prefix = (
        ("bash", "-c", 'trap "" HUP; setsid setpriv --pdeathsig KILL "$@"; exit', "-") if sighup == "never sent" else ()
    )
    terminal = dashboard(me, *prefix, env={"TMPDIR": str(me.work)})
    terminal.hang_up()
    until(lambda: terminal.process.poll() is not None, 30)
    assert terminal.process.returncode == 129
    assert not list(me.work.glob("demo-*"))


@pytest.mark.parametrize(("how", "status"), [(signal.SIGTERM, 143), (signal.SIGINT, 130), ("q", 0), ("\x03", 0)])
def test_every_way_out_restores_the_terminal(me, how, status):
    terminal = dashboard(me)
    assert is_raw(terminal)
    terminal.send(how) if isinstance(how, str) else terminal.signal(how)
    assert terminal.exit_status() == status
    assert_restored(terminal)


def test_ctrl_z_gives_the_shell_back_and_fg_the_dashboard(me):
    screen = me.tmux("bash", "--norc", env={"PS1": "ready> "})
    screen.type("slurmtui --demo\n")
    screen.wait_for(READY)
    screen.keys("C-z")
    screen.wait_for("Stopped")
    screen.type("echo $((6 * 7))th; fg; echo status $?\n")
    screen.wait_for(READY)
    screen.keys("q")
    assert "42th" in screen.wait_for("status 0")


def test_it_is_as_before_after_being_stopped_from_outside(me):
    terminal = dashboard(me)
    terminal.signal(signal.SIGSTOP)
    until(lambda: is_stopped(terminal.process.pid))
    terminal.signal(signal.SIGCONT)
    until(lambda: terminal.output.count(b"\x1b[?2004h") > 1)
    terminal.send("j")
    terminal.wait_for("2 of ")
    terminal.send("q")
    assert terminal.exit_status(20) == 0
    assert_restored(terminal)


def test_any_size_is_survived_and_40x10_is_usable(me):
    screen = dashboard(me)
    for size in ((2, 2), (12, 3), (300, 5), (40, 10)):
        before = len(screen.output)
        screen.resize(*size)
        until(lambda before=before: len(screen.output) > before)
        screen.send("?qiq234zz1")
    screen.send("g")
    assert len(screen.wait_for(re.compile(r"^│▸✗ 4812 .*│\n(.*\n){5}.*\? help", re.M)).splitlines()) == 10
    screen.resize(120, 40)
    screen.wait_for(re.compile(r"^╰─{100,}", re.M))
    screen.send("q")
    assert screen.exit_status() == 0


def test_on_too_few_lines_the_hints_give_way_to_the_header(me):
    me.pty("slurmtui", "--demo", size=(80, 1)).wait_for("2 to triage")


@pytest.mark.parametrize("env", [{"NO_COLOR": "1"}, {"TERM": "xterm"}, {"TERM": "screen"}], ids=str)
def test_a_terminal_gets_only_the_colours_that_it_has(me, env):
    terminal = dashboard(me, env={"COLORTERM": None, **env})
    terminal.wait_for("▸✗ 4812")  # Neither the cursor nor a state needs colour.
    codes = {int(code or 0) for found in COLOURS.findall(terminal.output) for code in found.split(b";")}
    colours = {code for code in codes if code >= 30} - {39, 49}
    if "NO_COLOR" in env:
        assert not colours
    else:  # Failures are red, and the background is the terminal's own.
        assert colours & {31, 91} and not colours & {38, 48, 40}


@pytest.mark.parametrize("env", [{"LANG": "C"}, {"LC_ALL": "POSIX"}], ids=str)
def test_without_utf8_it_draws_in_ascii(me, env):
    terminal = dashboard(me, env=env)
    terminal.send("?")
    terminal.wait_for("rerun with changes")
    assert set(re.findall(r"[^\x00-\x7f]", terminal.output.decode())) == set()


def test_a_key_that_is_not_utf8_does_no_harm(me):
    terminal = dashboard(me)
    terminal.send(b"\xe9j\xff\xc3j")
    terminal.wait_for("3 of ", 20)


def test_pasted_text_is_never_taken_as_keys(me):
    terminal = dashboard(me)
    terminal.send("\x1b[200~D\rr\rq\x03\x1b[Aq\x1b[2Jq\x1b[201~j")
    assert "2 to triage" in terminal.wait_for("2 of ", 20)
    terminal.send("/\x1b[200~pre\rq\x1b[201~")
    terminal.wait_for("pre q")
    assert terminal.process.poll() is None


def test_only_the_cells_that_changed_are_sent(me):
    terminal = dashboard(me, size=(160, 40))
    terminal.send("/zzzzzzzz")
    terminal.wait_for(re.compile(r"No job matches.* zzzzzzzz *\n$", re.S))
    terminal.wait_gone(READY)
    before = len(terminal.output)
    terminal.send("y")
    terminal.wait_for(re.compile(r"zzzzzzzzy *\n$"))
    assert b"zzzz" not in terminal.output[before:].rpartition(b"\x1b[40;")[2]


BUG = """
import os
def bug(*_, **__):
    unrelated = "".join(reversed("elbairav-lacol"))
    raise RuntimeError("\\x1b[9;9;9t " + os.environ["HF_TOKEN"])
"""
BUGS = {
    "on a key": "import slurmtui.ui.dashboard as it; it.Dashboard.key = bug",
    "in a thread, later": "import slurmtui.rows.saved_actions, slurmtui.store.store as it; it.Store.save = bug",
    "in a thread, at once": "import slurmtui.session.poller as it; it.Poller.read_queue = bug",
}


@pytest.mark.parametrize("where", BUGS)
def test_a_crash_restores_the_terminal_and_tells_no_secret(me, where):
    env = before_slurmtui(me, BUG + BUGS[where]) | {"HF_TOKEN": "the-secret-value", "OTHER": "in-the-environment"}
    terminal = me.pty("slurmtui", "--demo", env=env)
    if "at once" not in where:
        terminal.wait_for(READY)
        terminal.send("d")
    assert terminal.exit_status(30) == 1
    assert not is_raw(terminal)
    report = bytes(terminal.output).rpartition(b"\x1b[?1049l")[2]
    assert b"slurmtui crashed" in report and b"RuntimeError" in report
    assert not re.search(rb"the-secret-value|in-the-environment|local-variable|\x1b\[9;9;9t", terminal.output)


def test_a_crash_in_a_thread_never_passes_for_a_whole_list(me):
    code = BUG + "import slurmtui.session.poller as it; it.Poller.read_history = bug"
    done = me.slurmtui("--demo", "list", check=False, env=before_slurmtui(me, code) | {"HF_TOKEN": "the-secret-value"})
    assert done.returncode == 1 and "slurmtui crashed" in done.stderr and "the-secret-value" not in done.stderr


def test_output_that_nobody_takes_is_no_crash(me):
    reader, writer = os.pipe()
    os.close(reader)  # As `head` does.
    for words in (["list"], ["list", "--tasks", "--json"], ["logs", "4812"], ["why", "4812"], []):
        done = me.slurmtui("--demo", *words, stdout=writer)
        assert done.stderr == ""
    os.close(writer)
    assert "No space left" in one_sentence(me.run("sh", "-c", "slurmtui --demo list >/dev/full", check=False), 1)
    assert me.run("sh", "-c", "slurmtui --demo list >&-").stderr == ""
    assert "no job id" in one_sentence(me.run("sh", "-c", "slurmtui --demo list - <&-", check=False), 2)


def test_keys_come_from_the_terminal_when_ids_come_from_a_pipe(me):
    terminal = me.pty("sh", "-c", "echo 4812 | slurmtui --demo - 2>/dev/null")
    terminal.wait_for("1 of 1")
    terminal.send("q")
    assert terminal.exit_status() == 0
