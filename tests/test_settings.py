"""The settings file: its values, a site's defaults, and its mistakes."""

import re
from pathlib import Path

import pytest

from slurmtui.rows import columns
from slurmtui.settings.actions import with_keys
from slurmtui.settings.load import load_settings
from slurmtui.settings.theme import load_theme
from slurmtui.settings.values import COLUMNS, Settings
from slurmtui.system.errors import BadInput
from tests.test_control import submit

MANUAL = Path(__file__).parents[1] / "docs/settings.md"


@pytest.fixture
def load(me, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_DIRS", str(tmp_path))

    def load(own, site=""):
        me.write(me.config_dir / "settings.toml", own)
        me.write(tmp_path / "slurmtui/settings.toml", site)
        return load_settings()

    return load


def test_the_manuals_examples_load_and_it_names_every_key(load, me):
    manual = MANUAL.read_text()
    settings, site, theme = re.findall(r"```toml\n(.*?)```", manual, re.S)
    me.write(me.config_dir / "themes/mine.toml", theme)
    loaded = load(settings, site)
    assert (loaded.poll, loaded.history, loaded.shell) == (120, 3 * 86400, "ssh")
    assert load_theme("mine").accent == "#d33682"
    assert [key for key in Settings._fields if f"`{key}`" not in manual] == []


@pytest.mark.parametrize(
    ("text", "key", "value"),
    [
        ("poll = 120", "poll", 120),
        ('poll = "2m"', "poll", 120),
        ("history = 90", "history", 5400),
        ('history = "1:30:00"', "history", 5400),
        ('history = "2-0"', "history", 172800),
        ('\ufeffHistory = "36H"\r\n', "history", 129600),
        ('columns = "GPUs"', "columns", ["gpus"]),
        ('theme = " Light"', "theme", "light"),
        ('keys.rerun = ["Ctrl-X", "f5"]', "keys", {"rerun": ["ctrl+x", "f5"]}),
        ("bell = false", "bell", False),
        ("ask-over-tasks = 5", "ask_over_tasks", 5),
        ("ask_over_nodes = 0", "ask_over_nodes", 0),
        ("on_end = \"tell 'a b'\"", "on_end", ["tell", "a b"]),
        ('on_end = "~/tell"', "on_end", ["/bin/sh", "-c", "~/tell"]),
        ('on_end = ["tell", "$x"]', "on_end", ["tell", "$x"]),
    ],
)
def test_values_as_people_write_them(load, text, key, value):
    assert getattr(load(text), key) == value


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("pol = 3", ": pol: unknown key; the keys are poll, history"),
        ('poll = "soon"', ": poll: 'soon' is not a duration, such as"),
        ('columns = ["job", "colour"]', ": columns.1: 'colour' is not one of job, name"),
        ('theme = "neon"', ": theme: 'neon' is not one of dark, colour-blind"),
        ('keys.fly = "x"', ": keys.fly: 'fly' is not one of rerun, "),
        ('keys.quit = "alt+q"', ": keys.quit.0: 'alt+q' is not one character, ctrl+LETTER"),
        ('keys = {quit = "x", hold = "x"}', ": keys: 'x' is given to both quit and hold"),
        ('shell = "rsh"', ": shell: 'rsh' is not one of srun, ssh"),
        ('rules = [{cause = "crash", pattern = "("}]', ": rules.0.pattern: not a regular expression"),
        ('rules = [{cause = "luck", pattern = "x"}]', ": rules.0.cause: 'luck' is not one of"),
        ("poll = 2m", " is not valid TOML: "),
    ],
)
def test_a_mistake_names_the_file_the_key_and_what_is_allowed(load, me, text, complaint):
    with pytest.raises(BadInput, match=re.escape(f"{me.config_dir}/settings.toml{complaint}")):
        load(text)


def test_a_sites_defaults_give_way_except_for_its_poll(load):
    site = 'poll = 120\nshell = "ssh"\nbell = false\nlog_globs = "site"\nkeys = {quit = "x", zoom = "Z"}'
    settings = load('poll = 5\nbell = true\nlog_globs = "own"\nkeys.hold = "x"', site)
    assert (settings.poll, settings.shell, settings.bell, settings.log_globs) == (120, "ssh", True, ("own", "site"))
    actions = with_keys(settings.keys)
    assert [list(actions[name].keys) for name in ("hold", "quit", "zoom")] == [["x"], [], ["Z"]]


def test_globs_rules_and_history_reach_the_commands(user):
    settings = 'log_globs = "extra/%j.log"\nrules = [{cause = "network", pattern = "wire \\\\w+", summary = "cut"}]'
    user.write(user.config_dir / "settings.toml", settings)
    job = user.sbatch("--wrap", "mkdir extra; d=extra/$SLURM_JOB_ID; echo 'the wire snapped' | tee $d.log >&-; exit 1")
    user.wait_ended(job)
    why = user.json("why", job)
    assert (why["cause"], why["file"]) == ("network", f"{user.work}/extra/{job}.log")
    user.write(user.config_dir / "settings.toml", 'history = "4d"')
    assert "dedup" in user.slurmtui("list", "--demo").stdout


def test_a_slow_poll_leaves_only_the_calls_that_keys_ask_for(user):
    user.write(user.config_dir / "settings.toml", "poll = 120")
    job = submit(user, "steady")
    user.wait_state(job, "RUNNING")
    calls = user.count_calls()
    screen = user.tmux("slurmtui")
    screen.wait_for(re.compile(r"Jobs · last day.*mixed", re.S))
    screen.keys("p")
    screen.wait_for("Fair share")
    calls.clear()
    # Long enough for two polls at the usual pace.
    user.wait_ended(user.sbatch("-J", "later", "--wrap", "sleep 18"))
    assert calls.all() == []
    screen.keys("Escape", "C-r")
    screen.wait_for("later")


def test_the_settings_allow_exactly_the_columns_that_exist():
    assert tuple(columns.COLUMNS) == COLUMNS
