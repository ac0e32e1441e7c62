"""Hidden deaths, parameters, warnings and comparisons, with real files and a cluster that only answers."""

import os
from itertools import count
from time import monotonic
from types import SimpleNamespace

import pytest

from slurmtui.control.usage import gpu_gauge
from slurmtui.demo.cluster import DemoCluster
from slurmtui.model.job import Exit, GpuUse, Job, Queued, Tres
from slurmtui.rows.arrange import View, arrange
from slurmtui.rows.chart import chart
from slurmtui.rows.filters import filtered, parameter_term
from slurmtui.rows.picture import totals
from slurmtui.rows.run_wording import shown_mark, shown_why, whole_parts
from slurmtui.rows.siblings import Siblings
from slurmtui.session import run_reader
from slurmtui.session.comparing import read_comparison, read_curves
from slurmtui.session.session import Session
from slurmtui.settings.values import Settings
from slurmtui.store.files import Folder
from slurmtui.store.guards import Guard
from slurmtui.store.store import Store
from slurmtui.system.errors import BadInput
from slurmtui.ui.probe import NodeSample, odd_ones
from slurmtui.work.parameters import work_parameters
from slurmtui.work.record import reported_work
from slurmtui.work.script_file import ScriptFile

NOW, HOUR, DAY = 1_780_000_000, 3600, 86400
DEATH = "Traceback (most recent call last):\n  File \"fit.py\", line 9, in <module>\nKeyError: 'lr'\n"
SLOW_RUN = "".join(f"2026-05-28 10:{3 * n - 1:02}:00 step {n}/100 loss 0.5\n" for n in range(1, 21))


def steps(last, total=100, loss="0.5", first=1):
    return "".join(f"step {step}/{total} loss {loss}\n" for step in range(first, last + 1))


class Site(DemoCluster):
    """The demo's site, with only the jobs that a test adds."""

    def __init__(self, folder):
        super().__init__(str(folder / "demo"), lambda: NOW)
        self.top, self.jobs = folder, []

    def add(self, log, state="COMPLETED", line="", ago=600, ran=HOUR, written=None, **fields):
        base = len(self.jobs) + 1
        start, end = NOW - ago - ran, NOW - ago
        job = Job(base, base, start, "job", state, start=start, end=end, elapsed=ran, node_list="cpu01", exit=Exit(0))
        job = job._replace(work_dir=str(self.top), submit_line=f"sbatch job.sh {line}".strip(), requested=Tres(1))
        if state == "RUNNING":
            job = job._replace(end=None, in_queue=True, queued=Queued())
        job = job._replace(**{"stdout": "%j.out", "stderr": "", **fields})
        self.write(job.stdout.replace("%j", str(base)), log, written or end)
        self.jobs.append(job)
        return job

    def write(self, name, text, at):
        (self.top / name).write_text(text)
        os.utime(self.top / name, (at, at))

    def queue(self, number=None):
        return [job for job in self.jobs if job.in_queue]

    def look_up(self, numbers):
        return [job._replace(in_queue=False, queued=None) for job in self.jobs if job.base in numbers]

    def history(self, since, until, failures_only=False, names=(), with_live=False):
        ended = [job for job in self.jobs if job.end and since <= job.end <= until]
        return [job for job in ended if job.state != "COMPLETED" or not failures_only]

    def ran_between(self, since, until):
        return [job for job in self.jobs if job.end and job.start <= until and job.end >= since]

    def open(self):
        session = Session(self, Settings(), DAY, store=Store(Folder(str(self.top / "state"))))
        session.refresh()
        return session

    def read(self):
        session = self.open()
        session.read_recent_runs()
        session.read_runs(job for row in session.picture.troubled for job in row.troubled)
        session.read_causes(job for row in session.picture.troubled for job in row.troubled)
        session.tidy()
        return session.picture


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path)


def marks(picture):
    return {row.jobs[0].base: shown_mark(row, picture)[0] for row in picture.rows}


@pytest.mark.parametrize(
    ("log", "mark"),
    [
        (steps(100) + "done\n", "✓"),
        ("", "✓"),
        (steps(9) + DEATH + "done\n", "✗"),
        ("job.sh: line 3: 77 Segmentation fault (core dumped) ./solve\ndone\n", "✗"),
        (DEATH + steps(100), "✓"),
        (DEATH + "the plot is not available, skipping\ndone\n", "✓"),
        (DEATH + "not continuing\ndone\n", "✗"),
        (steps(100) + "ERROR: could not upload the plot\n", "✓"),
        ("job.sh: line 3: bwa: command not found\ndone\n", "!"),
        (steps(100) + "job.sh: line 4: ref.fa: No such file or directory\n", "!"),
        ("job.sh: line 3: ./solve: Permission denied\n", "!"),
        (steps(100) + "cp: cannot stat 'best.pt': No such file or directory\n", "!"),
        ("/var/spool/job1/slurm_script: 4: evalx: not found\ndone\n", "!"),
        ("/var/spool/job1/slurm_script: 4: cannot create /nope/x: Directory nonexistent\n", "!"),
        (steps(100) + "rm: cannot remove 'tmp': No such file or directory\n", "✓"),
        ("cat: results/x.json: No such file or directory\n", "!"),
        ("the checkpoint file was not found\n42\n", "✓"),
        ("job.sh: line 2: nvtop: command not found\n" + steps(100), "✓"),
        ("job.sh: line 2: module: command not found\n42\n", "✓"),
        (steps(50) + steps(100, loss="nan", first=51), "!"),
        (steps(50) + steps(52, loss="nan", first=51) + steps(100, first=53), "✓"),
    ],
)
def test_a_tick_means_that_it_worked(site, log, mark):
    site.add(log)
    assert marks(site.open().picture) == {1: "·"}
    picture = site.read()
    assert (marks(picture), bool(picture.rows[0].flagged), picture.rows[0].state) == (
        {1: mark},
        mark == "✗",
        "COMPLETED",
    )


def test_a_death_stays_flagged_with_its_cause_when_its_log_has_gone(site):
    job = site.add(DEATH + "done\n")
    site.read()
    (site.top / "1.out").unlink()
    assert marks(site.open().picture) == {1: "✗"}
    picture = site.read()
    assert picture.finding(job).summary == "KeyError: 'lr'"
    assert picture.failed_attempt(picture.rows[0].jobs[0])


def test_a_log_that_cannot_be_opened_earns_no_tick(site):
    site.add("")
    (site.top / "1.out").unlink()
    (site.top / "1.out").mkdir()
    site.write("1.out/inside", "", NOW)
    os.utime(site.top / "1.out", (NOW - 600, NOW - 600))
    assert marks(site.read()) == {1: "·"}


def test_another_jobs_death_in_a_shared_log_flags_nobody(site):
    site.add("", stdout="all.out", ago=900)
    site.add(DEATH + "done\n", stdout="all.out", ago=600)
    site.add("", stdout="later.out", ago=9000)
    site.add(DEATH + "done\n", stdout="later.out", ago=600)
    assert marks(site.read()) == {1: "✓", 2: "✓", 3: "✓", 4: "✗"}


@pytest.mark.parametrize(("worked_on_for", "mark"), [(0, "✗"), (300, "✓")])
def test_a_death_in_stderr_is_got_over_if_stdout_shows_later_work(site, worked_on_for, mark):
    job = site.add(steps(100), stderr="%j.err")
    site.write("1.err", DEATH, job.end - worked_on_for)
    assert marks(site.read()) == {1: mark}


def test_the_weekend_is_read_newest_first_within_the_budget(site, monkeypatch):
    for ago in (5 * DAY, 3 * DAY, 2.5 * DAY, HOUR):
        site.add(DEATH, ago=int(ago), name=f"job{ago}")
    monkeypatch.setattr(run_reader, "MOST_COMPLETED", 2)
    assert marks(site.read()) == {3: "✗", 4: "✗"}
    assert marks(site.open().picture) == {3: "✗", 4: "✗"}


def test_a_row_names_the_error_that_a_completed_jobs_log_ends_in(site):
    site.add("job.sh: line 3: bwa: command not found\ndone\n", line="--lane 0")
    for lane in range(1, 5):
        site.add("done\n", line=f"--lane {lane}")
    picture = site.read()
    assert shown_why(picture.by_key["1"], picture, NOW) == ("bwa: command not found · cpu01", "warning")
    [fold] = arrange(picture, View(), NOW)
    assert (shown_mark(fold, picture)[0], shown_why(fold, picture, NOW)[0]) == ("!", "1 of 5: bwa: command not found")


@pytest.mark.parametrize(
    ("word", "term", "found"),
    [
        ("resnet", "model=*resnet*", {1, 2}),
        ("VIT", "model=vit", {3}),
        ("0.1", "lr=0.1", {1}),
        ("alpha", "--name=alpha", {2}),
        ("bert", "", set()),
        ("model=bert", "", set()),
    ],
)
def test_a_plain_word_leads_to_the_term_for_a_parameter(site, word, term, found):
    for line in ("--model resnet50 --lr 0.1", "--model=ResNet18 --name alpha", "model=vit"):
        site.add("", line=line)
    picture = site.read()
    assert parameter_term(word, picture) == term
    assert {row.jobs[0].base for row in filtered(picture.rows, term or word, picture, NOW)} == found


@pytest.mark.parametrize("state", ["RUNNING", "COMPLETED"])
def test_the_log_tells_where_a_value_that_lost_its_quotes_ends(site, state):
    log = "Namespace(run_tag='first try', model='vit large')\n"
    job = site.add(log, state, "--run-tag first try --model vit data.csv", ago=0)
    session = site.open()
    session.read_runs([job])
    assert Siblings(session.picture).parameters(job) == {"run-tag": "first try", "model": "vit"}


def test_a_row_remarks_on_a_death_in_the_middle_of_a_loop(site):
    site.add(steps(9) + DEATH + steps(100))
    picture = site.read()
    assert shown_why(picture.rows[0], picture, NOW)[0].startswith("went on after KeyError: 'lr'")


@pytest.mark.parametrize(
    ("script", "parameters"),
    [
        ("N=(8 '64'); fit --bs ${N[$SLURM_ARRAY_TASK_ID]}", {"bs": "64"}),
        ('N=(8 64); bs=${N[SLURM_ARRAY_TASK_ID]}; fit --bs "$bs"', {"bs": "64"}),
        ("N=(8); fit --bs ${N[$SLURM_ARRAY_TASK_ID]}", {}),
        ("N=({1..4} 64); fit --bs ${N[$SLURM_ARRAY_TASK_ID]}", {}),
        ("N=(8 64); N[1]=5; fit --bs ${N[$SLURM_ARRAY_TASK_ID]}", {}),
        ("N=(8 64); fit --bs ${N[$SLURM_ARRAY_TASK_ID-1]}", {"bs": "8"}),
        ("N=(8 64); fit --bs ${N[$SLURM_ARRAY_TASK_ID-2]}", {}),
        ("N=(8 64); fit --bs ${N[$((SLURM_ARRAY_TASK_ID / 2))]}", {"bs": "8"}),
        ("N=(8 64 9); i=$((SLURM_ARRAY_TASK_ID * 5 % ${#N[@]})); fit --bs ${N[$i]}", {"bs": "9"}),
        ("N=(8 64); for i in 0 1; do fit --bs ${N[$i]}; done", {}),
        ("N=(8 64); i=$((SLURM_ARRAY_TASK_ID + 0)); ((i--)); fit --bs ${N[$i]}", {}),
        ("N=(8 64); i=$((SLURM_ARRAY_TASK_ID - 1)); (( ++i )); fit --bs ${N[$i]}", {}),
        ("N=(8 64); i=$((SLURM_ARRAY_TASK_ID - 1)); : $((i = i + 1)); fit --bs ${N[$i]}", {}),
        ("N=(8 64); fit --bs ${N[$1]}", {}),
        ("N=(8 64); fit --bs ${N[SLURM_ARRAY_TASK_ID / 0]}", {}),
        ("N=(8 64); SLURM_ARRAY_TASK_ID=0; fit --bs ${N[$SLURM_ARRAY_TASK_ID]}", {}),
    ],
)
def test_a_task_has_the_value_that_it_picks_from_a_list(script, parameters):
    job = Job(1, 1, 0, "job", "FAILED", task_id=1, submit_line="sbatch job.sh")
    assert work_parameters(reported_work(job)._replace(ran=f"#!/bin/bash\n{script}\n".encode()), job) == parameters


def test_a_rerun_by_hand_that_died_too_is_not_ticked(site):
    site.write("job.sh", "#!/bin/sh\n./run\n", 0)
    site.add(DEATH, "FAILED", ago=3 * HOUR, exit=Exit(1))
    site.add(DEATH + "done\n")
    picture = site.read()
    assert [row.key for row in picture.rows if row.flagged][:1] == ["2"]
    assert "✓" not in shown_why(picture.by_key["1"], picture, NOW)[0]


@pytest.mark.parametrize(
    ("log", "quiet_for", "limit", "warnings"),
    [
        (steps(50), 0, 3 * HOUR, []),
        (SLOW_RUN, 0, 3 * HOUR, ["overrun"]),
        (steps(20), 10, 3 * HOUR, []),
        (steps(30) + steps(50, loss="nan", first=31), 0, None, ["nan"]),
        (steps(50), 40 * 60, None, ["silent"]),
        ("".join(f"copied part {n}\n" for n in range(50)), 40 * 60, None, ["silent"]),
        ("Starting\n", 40 * 60, None, []),
        (steps(50) + DEATH, 60, None, ["error"]),
        (steps(50) + DEATH, 5, None, []),
    ],
)
def test_a_running_job_in_trouble_comes_first_and_is_counted(site, log, quiet_for, limit, warnings):
    job = site.add(log, "RUNNING", ago=0, written=NOW - quiet_for, time_limit=limit)
    site.add(steps(50), "RUNNING", ago=0)
    picture = site.read()
    assert picture.run(job).warning_names == warnings
    if warnings in (["silent"], ["error"]):
        assert picture.run(job).progress.finish is None
    assert (picture.rows[0].key, totals(picture).in_trouble) == (("1", 1) if warnings else ("2", 0))


def test_a_running_jobs_warning_ends_with_it(site):
    job = site.add(SLOW_RUN, "RUNNING", ago=0, time_limit=3 * HOUR)
    session = site.open()
    session.read_runs([job])
    site.jobs = [job._replace(state="COMPLETED", end=NOW)]
    picture = session.refresh()
    assert (marks(picture), picture.run(site.jobs[0]).warnings) == ({1: "·"}, ())


def test_a_timeout_says_how_long_it_needed(site):
    job = site.add(steps(25), "TIMEOUT", time_limit=HOUR)
    assert site.read().run(job).progress.needed == pytest.approx(4 * HOUR, rel=0.1)


@pytest.mark.parametrize(
    ("line", "script", "expected"),
    [
        ("job.sh --lr 0.1 --bs=32 +model.depth=4 --fast", "", {"lr": "0.1", "bs": "32", "model.depth": "4"}),
        ("--export=ALL,LR=3 job.sh", "python -u fit.py --rate $LR", {"LR": "3", "rate": "3"}),
        ("job.sh 7", 'python fit.py --seed "$1" --fold $SLURM_ARRAY_TASK_ID', {"seed": "7", "fold": "2"}),
        ("job.sh --lr 2", 'python fit.py --lr 1 "$@"', {"lr": "2"}),
        ("job.sh", "python fit.py --lr ${LR:-1} --out $(date +%s)", {}),
        ("job.sh", "[ $n -gt 9 ] && tar -xf a.tar\nfit --stage 1\nfit --stage 2", {}),
        ("job.sh", 'S=(1 2)\nbs=8\nA="--lr 1 --wd 0"\nfit bs=$bs $A', {"bs": "8", "lr": "1", "wd": "0"}),
        ("job.sh 7", 'srun bash -c \'fit "lr=1" --out "a/b=2"\'', {"lr": "1", "out": "a/b=2"}),
        ("job.sh", "for ((i=1; i<9; i++)); do fit; done", {}),
        ("job.sh --lr 2", 'python fit.py "$@" --lr 1', {"lr": "1"}),
        ("job.sh 7 8", "shift\nfit --seed $1", {}),
        ("job.sh 7", "stop() { exit; }\nfit --seed $1", {"seed": "7"}),
        ("--export=N=1 job.sh", "N=$((N * 2))\nfit --size $N", {"N": "1"}),
        ("--export=HF_TOKEN=abc job.sh --api-key k1 --lr 1 --url https://u:pw@host/", "fit --password=x", {"lr": "1"}),
    ],
)
def test_the_parameters_in_a_jobs_work(line, script, expected):
    job = Job(1, 1, 0, "job", "RUNNING", task_id=2, work_dir="/w", submit_line=f"sbatch {line}")
    assert work_parameters(reported_work(job)._replace(ran=f"#!/bin/sh\n{script}\n".encode()), job) == expected


@pytest.mark.parametrize(
    ("script", "names"),
    [
        ("if [ -n $D ]; then\n fit --a 1 --b 1\nelse\n fit --b 1 --c 1\nfi\nfit --d 1", "b d"),
        ("if x; then fit --a 1 --b 1; elif y; then fit --a 1 --b 1; else fit --b 1; fi", "b"),
        ("if x; then if y; then fit --a 1; else fit --a 1; fi; fi; if fit --b 1; then :; fi", "b"),
        ('[ $I = 2 ] && D="--a 1"\n(( I > 2 )) &&\n b=1; c=1\n$FAST && d=1', "c"),
        ("[[ -f x && -f y ]] && { a=1; b=1; }\ncd x && fit --c 1 || fit --d 1", "c"),
        ("case $I in\n 0) a=1;;\n *) fit --b 1;;\nesac\nfor s in 1 2; do fit --c 1; done", "c"),
        ("one() {\n fit --a 1\n}\nfunction two {\n fit --b 1\n}\nmain() { two; }\nmain\n[ $X ] && one", "b"),
        ("L=()\n[ -d x ] || exit 1\nfit --a 1\nexit\nfit --b 1", "a"),
        ("bash -c 'if x; then fit --a 1; else fit --b 1; fi; fit --c 1'", "c"),
    ],
)
def test_a_value_on_a_line_that_may_not_run_is_no_parameter(script, names):
    job = Job(1, 1, 0, "job", "RUNNING", work_dir="/w", submit_line="sbatch job.sh")
    work = reported_work(job)._replace(ran=f"#!/bin/bash\n{script}\n".encode())
    assert list(work_parameters(work, job)) == names.split()


def test_a_row_shows_only_what_tells_it_from_its_siblings(site):
    for rate, seed in (("1e-3", 1), ("1e-2", 2)):
        head = f"host=n{seed} learning_rate={float(rate)} seed={seed} layers=12 token=hf_{'a' * 33}{seed}\n"
        site.add(head + steps(100), line=f"--lr {rate} --bs 8")
    site.add(steps(100), line="--lr 5 --bs 9", name="other")
    siblings = Siblings(site.read())
    assert [siblings.telling([job]) for job in site.jobs] == [
        {"lr": "1e-3", "seed": "1"},
        {"lr": "1e-2", "seed": "2"},
        {},
    ]
    assert siblings.parameters(site.jobs[0]) == {"lr": "1e-3", "bs": "8", "seed": "1"}


@pytest.mark.parametrize(
    ("failed", "completed", "said"),
    [
        ([512] * 5, [32] * 5 + [64] * 5, "all 5 have bs=512, and none of the 10 that completed"),
        ([512] * 2, [32] * 2, ""),
        (["1e-3"] * 5, ["0.001"] * 10, ""),
        ([512] * 5, [32] * 9 + [512], ""),
        ([512] * 4 + [32], [32] * 10, ""),
        ([512] * 5, [], ""),
    ],
)
def test_what_sets_failures_apart_is_true_and_no_accident(site, failed, completed, said):
    jobs = [site.add(DEATH, "FAILED", f"--bs {batch}") for batch in failed]
    for batch in completed:
        site.add(steps(100), line=f"--bs {batch}")
    assert Siblings(site.read()).sets_apart(jobs) == said


def test_a_script_that_is_not_known_sets_nothing_apart(site, monkeypatch):
    script = ScriptFile(b"#!/bin/sh\nfit --lr 0.1\n", changed_at=NOW - 5 * HOUR)
    monkeypatch.setattr("slurmtui.work.reader.look_at_script", lambda *_: script)
    for _ in range(6):
        site.add(steps(100), ago=5 * HOUR)  # The script has been written since.
    failed = [site.add(DEATH, "FAILED", exit=Exit(1)) for _ in range(6)]
    siblings = Siblings(site.read())
    assert [siblings.parameters(job) for job in (site.jobs[0], failed[0])] == [{}, {"lr": "0.1"}]
    assert (siblings.sets_apart(failed), siblings.label(failed)) == ("", "")


@pytest.mark.parametrize("state", ["RUNNING", "COMPLETED"])
def test_a_script_that_is_saved_after_the_first_look_gives_its_parameters_at_the_next(site, state):
    job = site.add(steps(50), state, ago=0)
    session = site.open()
    session.read_runs([job])
    assert session.picture.run(job).given == {}
    session.store.save_scripts({job: b"#!/bin/sh\nfit --lr 0.1\n"})
    session.read_runs([job])
    assert session.picture.run(job).given == {"lr": "0.1"}


def test_a_filter_takes_a_parameters_name_as_the_row_or_the_program_writes_it(site):
    for rate in (1, 2):
        site.add(steps(100), line=f"optim.lr={rate} decay.lr=1 --batch-size {rate}")
    picture = site.read()
    for text in ("lr=2", "optim.lr=2", "batch_size=2", "LR=2", "!lr=1"):
        assert [row.id for row in filtered(picture.rows, text, picture, NOW)] == ["2"]
    with pytest.raises(BadInput, match="write !lr=1"):
        filtered(picture.rows, "lr!=1", picture, NOW)


@pytest.mark.parametrize(("seconds_a_step", "warnings"), [(1, []), (60, ["overrun"])])
def test_a_command_tells_a_slow_start_from_a_slow_run(site, monkeypatch, seconds_a_step, warnings):
    job = site.add(steps(200, 1000), "RUNNING", ago=0, time_limit=2 * HOUR)
    written = count(1)

    def write_a_step(_):
        step = next(written)
        site.write("1.out", steps(200 + step, 1000), NOW + step * seconds_a_step)

    monkeypatch.setattr("slurmtui.session.run_reader.time", SimpleNamespace(sleep=write_a_step, monotonic=monotonic))
    assert site.read().run(job).warning_names == warnings
    assert next(written) <= 3


def test_completed_siblings_fold_but_not_one_that_diverged(site):
    for rate in range(5):
        site.add(steps(100), line=f"--lr {rate}")
    site.add(steps(100, loss="nan"), line="--lr 9")
    site.add(steps(100), name="other")
    assert sorted(row.id for row in arrange(site.read(), View(), NOW)) == ["6", "7", "×5"]


def test_runs_are_compared_best_first_with_their_curves_and_spread(site):
    for last, accuracy in (("0.3", 0.9), ("nan", 0.1), ("0.1", 0.5)):
        site.add(steps(50, loss="1.0") + steps(100, loss=f"{last} acc {accuracy}", first=51), line=f"--to {last}")
    session = site.open()
    by_loss, by_accuracy = (read_comparison({session: site.jobs}, metric) for metric in (None, "acc"))
    assert [[entry.job.base for entry in each.entries] for each in (by_loss, by_accuracy)] == [[3, 1, 2], [1, 3, 2]]
    assert by_loss.spreads()["loss"][:2] == (2, pytest.approx(0.2))
    assert by_loss.table(14)[0].split() == ["JOB", "to", "loss"]
    curves = read_curves([session], by_loss)
    lines = ["".join(text for text, _ in line) for line in chart(curves, by_loss.labels(3, 20), 60, 10)]
    assert (len(lines), max(map(len, lines))) == (10, 60)
    assert lines[-2].endswith("1  1: to=0.1")
    with pytest.raises(BadInput, match="they have loss, acc"):
        read_comparison({session: site.jobs}, "f1")


def test_a_run_that_stopped_short_follows_those_that_did_not(site):
    site.add(steps(5, loss="0.01"), "FAILED")
    site.add(steps(9, loss="0.02") + DEATH + "done\n")
    site.add(steps(100, loss="0.5"))
    site.add(steps(60, loss="0.4"), "RUNNING")
    comparison = read_comparison({site.open(): site.jobs}, None)
    states = [(entry.job.base, entry.state) for entry in comparison.entries]
    assert states == [(4, "60%"), (3, "COMPLETED"), (1, "FAILED at 5%"), (2, "DIED at 9%")]
    assert comparison.labels(4, 20) == ["4", "3", "1", "2"]


def test_a_guarded_row_keeps_its_loss_in_sight(site):
    site.add(steps(60), "RUNNING", ago=0)
    session = site.open()
    session.read_runs(site.jobs)
    picture = session.picture
    picture.saved.guards.by_base[1] = picture.saved.guards.active["1"] = Guard({"1": ""}, [1], NOW, retry=1)
    text, _ = shown_why(picture.rows[0], picture, NOW)
    assert whole_parts(text, 30).startswith("loss 0.5")
    assert whole_parts("loss is NaN since step 1,200 · gpu01", 26) == "loss is NaN"
    assert " · guarded" in text


@pytest.mark.parametrize(
    ("percents", "odd"),
    [
        ([99, 0, 100], ["n1"]),
        ([0, 0, 98], ["n2"]),
        ([0, 97], ["n0"]),
        ([99, None, 99], ["n1"]),
        ([90, 99], []),
        ([0], []),
    ],
)
def test_the_odd_node_is_named(percents, odd):
    probes = [
        NodeSample(f"n{at}", error="timed out")
        if busy is None
        else NodeSample(f"n{at}", [gpu_gauge(GpuUse(0, "A", busy, 1, 2))])
        for at, busy in enumerate(percents)
    ]
    assert list(odd_ones(probes)) == odd
