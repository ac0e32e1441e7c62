"""Choosing jobs in the demo: the filter, CSV, sorting, columns, history, bookmarks and marks."""

import csv
import io
import re

import pytest

TRAINED, TRAINING = {4804, 4805, 4806, 4807, 4809}, {4813, 4814, 4815}
ALL = {4790, 4791, 4795, 4797, 4803, 4808, 4812, 4816, 4820, 4821, 4826} | TRAINED | TRAINING


def rows(screen):
    return re.findall(r"^│...(\d{4}) ", screen.text(), re.M)


def first_rows(screen):
    return rows(screen)[:3]


def test_each_term(me):
    expected = {
        "SWEEP": {4812},
        '"out of memory"': {4812},
        "state:to,ca": {4790, 4803},
        "state:failed": {4812},
        "state:flagged": {4790, 4791, 4812},
        "state:r !name:e*": {4812, 4820} | TRAINING,
        "-state:live -state:cd": {4790, 4803},
        "id:4812_7,4821": {4812, 4821},
        "partition:train gpus>=16": {4820, 4826},
        "account:nlp gpus:0 age>8.5h": {4791, 4795},
        "node:gpu[04,09]": {4790, 4820},
        "cause:gpu-oom": {4812},
        "age<1h": {4826},
        "name:": ALL,
        "bs=512": {4812},
        "name:train lr=1e-1 -bs=128": {4813, 4814},
        "--lr>=1": {4809, 4815},
        "lr=0.3,3": {4807, 4815},
        "warning:any": {4814, 4815, 4816},
        "warning:nan,silent": {4815, 4816},
        "overrun": {4814},
    }
    for text, jobs in expected.items():
        assert {int(job["id"]) for job in me.json("list", "--demo", f"--filter={text}")} == jobs, text


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("gpu:1", "'gpu' is not one of state, name"),
        ("state:faild", "'faild' is not a state"),
        ("gpus>many", "not a number of GPUs"),
        ("lr>high", "'high' is not a number"),
        ("warning:slow", "'slow' is not a warning"),
        ("age<soon", "not a duration"),
        ("name>a", "only gpus, age and parameters"),
    ],
)
def test_a_mistake_is_named(me, text, complaint):
    done = me.slurmtui("list", "--demo", "--filter", text, check=False)
    assert (done.returncode, done.stdout) == (2, "")
    assert complaint in done.stderr


def test_no_csv_cell_is_a_formula(user):
    names = {"=1+1": "'=1+1", "@A1": "'@A1", "\t-2": "' -2", "a;+b": "a;'+b", 'x,"y"\nz': 'x,"y" z', "plain": "plain"}
    expected = {str(user.sbatch("-H", "-J", name, "--wrap", "true")): cell for name, cell in names.items()}
    table = csv.DictReader(io.StringIO(user.slurmtui("list", "--csv").stdout))
    assert {row["id"]: row["name"] for row in table} == expected


def test_filter_sort_widen_bookmark_and_mark_on_screen(me):
    me.write(me.config_dir / "settings.toml", 'columns = ["job", "name", "gpus", "restarts", "why"]')
    screen = me.tmux("slurmtui", "--demo")
    screen.wait_for_demo()
    screen.wait_for(re.compile(r"JOB +NAME +GPUS +RESTARTS +WHERE"))
    screen.keys("z", "/", "0.03")
    screen.wait_for("For a parameter, type lr=0.03")
    screen.keys("C-u", "partition:train")
    screen.wait_for("1 of 3 ")
    screen.keys(" state:x")
    screen.wait_for("'x' is not a state")
    screen.keys("C-w", "Enter", "a")
    assert "/partition:train" in screen.wait_for("3 marked")
    screen.keys("a")
    screen.wait_gone("marked")
    screen.keys("/", "Escape")
    screen.wait_for(re.compile(r"of \d\d"))

    screen.keys("S", "gpus", "Enter", "I")
    screen.wait_for("GPU↓")
    screen.wait_until(first_rows, ["4826", "4820", "4790"])
    screen.keys("Down", "Down", "b")
    screen.wait_for("★")
    screen.wait_until(first_rows, ["4790", "4826", "4820"])
    screen.keys("+")
    screen.wait_for("last 3 days")
    screen.keys("+", "/", "ded", "Enter")
    screen.wait_for("dedup")


def test_the_mouse_sorts_points_and_scrolls(me):
    screen = me.tmux("slurmtui", "--demo")
    screen.wait_for_demo()
    screen.keys("z")
    screen.wait_gone("Nodes")

    def use(on, buttons):
        y, x = next((y, line.index(on)) for y, line in enumerate(screen.text().split("\n")) if on in line)
        screen.keys(buttons.format(at=f"{x + 1};{y + 1}"))

    click, wheel_down = "\x1b[<0;{at}M\x1b[<0;{at}m", "\x1b[<65;{at}M"
    use("JOB", click)
    screen.wait_for("JOB↑")
    screen.wait_until(rows, sorted(map(str, ALL)))
    use("JOB", click)
    screen.wait_for("JOB↓")
    screen.wait_until(rows, sorted(map(str, ALL), reverse=True))
    use("NAME", click)
    screen.wait_for("NAME↑")
    use(rows(screen)[2], click)
    screen.wait_for("3 of 19")
    use("NAME", wheel_down)
    screen.wait_for("6 of 19")
