"""What a plan makes of a job and of the user's choices. The jobs are the demo's, so this needs no root."""

import contextlib

import pytest

from slurmtui.model.job import Job, Queued, Tres
from slurmtui.model.site import Limits, Partition, Reservation
from slurmtui.progress.record import Progress
from slurmtui.rerun.plan.outcome import differences, over_its_limits
from slurmtui.rerun.plan.planner import make_plan
from slurmtui.rerun.plan.preview import commands, describe, what_runs
from slurmtui.rerun.plan.proposal import propose
from slurmtui.rerun.request import typed_values as typed
from slurmtui.rerun.request.facts import Choices
from slurmtui.rerun.request.refused_edits import EVERY_EDIT
from slurmtui.rerun.request.steps import Expected
from slurmtui.system.errors import BadInput
from slurmtui.ui.dialogs.rerun_form import RerunForm
from tests.demo_site import DemoSite

GB, HOUR = 1024**3, 3600
ANEW = "--no-requeue"


@pytest.fixture
def site(tmp_path):
    with contextlib.closing(DemoSite(tmp_path)) as site:
        yield site


def said(plan):
    return "\n".join(text for _, text in describe(plan))


def with_work(facts, **fields):
    return facts._replace(sources=[each._replace(work=each.work._replace(**fields)) for each in facts.sources])


@pytest.mark.parametrize(
    ("options", "script", "choices", "has", "lacks"),
    [
        ("", "", {}, "scontrol requeuehold|ReqNodeList=cpu02", "sbatch|NumNodes"),
        ("-N1-2", "", {}, "NumNodes=1-1", "sbatch"),
        ("", "", {"time": 2 * HOUR, "memory": GB}, "TimeLimit=2:00:00 MinMemoryNode=1024|time 1h00 → 2h00", "sbatch"),
        ("", "", {"nodes": "other"}, "ExcNodeList=cpu02", "ReqNodeList=cpu"),
        ("", "", {"time": 99 * HOUR}, "sbatch|allows 24h00 at most", "requeuehold"),
        ("", "", {"cpus": 2}, "--cpus-per-task=2", "requeuehold"),
        ("--ntasks-per-gpu=1", "", {}, "--nodelist=cpu02", "scontrol"),
        (ANEW, "", {}, "--nodes=1-1 --nodelist=cpu02|--begin=now+3", "--hold|--partition|--qos|--comment|scontrol"),
        (f"{ANEW} --comment=mine", "", {}, "--comment=mine", "slurmtui:"),
        (f"{ANEW} -w cpu01", "", {"nodes": "any"}, "no longer apply", "--nodelist"),
        (ANEW, "#SBATCH -w cpu01", {"nodes": "other"}, "--exclude=cpu01|COPY_OF_SCRIPT", "scontrol"),
        (f"{ANEW} -o run.log", "", {}, "--output=run.%A.log", "--output=run.log"),
        (f"{ANEW} -d afterany:4804", "", {}, "Dropped: --dependency", "sbatch --no-requeue --dependency"),
        (f"{ANEW} -p gpu --gres=gpu:a100:1", "", {"gpus": 2}, "--gres=gpu:a100:2|GPUs 1 → 2", "a100:1"),
        (f"{ANEW} --export=A=1", "", {"variables": {"B": "2"}}, "--export=A=1,B", "B=2"),
        (f"{ANEW} -a 0-3%2 -c40", "", {}, "--array=0-3%2|--hold|NEW_1 ReqNodeList=cpu0|release NEW", "--nodelist"),
        (f"{ANEW} -a 0-3", "true", {"one_first": True}, "--array=0 |COPY_OF_SCRIPT", "--hold"),
    ],
)
def test_the_commands(site, options, script, choices, has, lacks):
    text = said(site.plan(site.failed(*options.split(), script=script), **choices))
    assert [words for words in has.split("|") if words not in text] == [], text
    assert [words for words in lacks.split("|") if words in text] == [], text


@pytest.mark.parametrize(
    ("work", "choices", "kinds"),
    [
        ({}, {}, []),
        ({"environment": None}, {}, ["environment"]),
        ({"environment": None, "reads": frozenset({"LR"})}, {}, ["environment", "variables"]),
        ({"environment": None, "reads": frozenset({"LR"})}, {"variables": {"LR": "1"}}, ["environment"]),
        ({"environment": {"HF_TOKEN": None}}, {}, ["differs"]),
        ({"current": b"#!/bin/bash\nedited\n"}, {}, ["script"]),
        ({"current": b"#!/bin/bash\nedited\n"}, {"script": "original"}, []),
        ({"ran": None, "changed": "was written later"}, {}, ["script"]),
        ({"arguments": ("a", "b"), "doubts": frozenset({"arguments"})}, {}, ["guess"]),
        ({"arguments": ("--lr", "1"), "doubts": frozenset({"arguments"})}, {}, []),
        ({"doubts": frozenset({"options", "folder"})}, {}, ["guess", "differs"]),
        ({"options": typed.options("--mem=1G --time=5")}, {}, ["differs", "differs"]),
    ],
)
def test_whatever_is_not_exact_asks_first(site, work, choices, kinds):
    plan = make_plan(with_work(site.facts(site.failed(ANEW)), **work), Choices(**choices))
    assert [concern.kind for concern in plan.concerns] == kinds
    assert plan.exact == (not kinds)


@pytest.mark.parametrize(
    ("work", "choices", "words"),
    [
        ({"folder_exists": False}, {}, "which is gone"),
        ({"ran": None, "current": None}, {}, "no copy"),
        ({"current": b"#!/bin/bash\r\n"}, {}, "DOS line breaks"),
        ({"current": b"#!/bin/bash\n#SBATCH -N2\n"}, {}, "its old nodes do not fit"),
        ({"arguments": ("{secret:API_KEY}",)}, {}, "Give API_KEY"),
        ({}, {"cpus": 999}, "999 CPUs do not fit"),
        ({}, {"partition": "gpu"}, "cpu02 is not in partition gpu"),
        ({"options": typed.options("-x cpu01")}, {"nodes": "other"}, "too few nodes"),
    ],
)
def test_what_cannot_go_says_why(site, work, choices, words):
    plan = make_plan(with_work(site.facts(site.failed(ANEW)), **work), Choices(**choices))
    assert words in " ".join([*plan.blockers, *plan.refusals])


def test_a_secret_reaches_sbatch_but_no_preview(site):
    facts = with_work(site.facts(site.failed(ANEW)), arguments=("{secret:MY_KEY}",), environment={"MY_KEY": None})
    plan = make_plan(facts._replace(environment={"MY_KEY": "plain-words-4812"}), Choices())
    call = plan.orders[0].submit.call()
    assert call.arguments[-1] == call.environment["MY_KEY"] == "plain-words-4812"
    assert "plain-words" not in said(plan) + what_runs(plan)


def test_todays_shell_does_not_send_a_job_elsewhere(site):
    today = {"SBATCH_PARTITION": "gpu", "SBATCH_TIMELIMIT": "1", "SBATCH_ACCOUNT": "nlp"}
    facts = with_work(site.facts(site.failed(ANEW)), environment=None)._replace(environment=today)
    assert make_plan(facts, Choices()).orders[0].submit.environment.keys() == {"SBATCH_ACCOUNT", "PWD"}


def test_nodes_in_doubt_are_named(site):
    assert 'gpu02 is draining ("ECC errors on GPU 1")' in said(site.plan(4812))
    facts = site.facts(site.failed())
    for start, is_named in ((-HOUR, True), (HOUR / 2, True), (2 * HOUR, False)):
        reserved = facts._replace(reservations=[Reservation("x", "cpu[01-02]", facts.now + start, facts.now + 9e5)])
        assert ("cpu02 is reserved" in said(make_plan(reserved, Choices()))) == is_named


@pytest.mark.parametrize(
    ("array", "site_rules", "throttles", "waiting"),
    [
        ("0-19", {}, None, None),
        ("0-19", {"rations_calls": True}, ["", ""], [False, False]),
        ("0-19%9", {"rations_calls": True}, ["5", "4"], [False, False]),
        ("0-3", {"rations_calls": True}, None, None),
        ("0-3", {"refused_edits": {EVERY_EDIT}}, ["", ""], [False, False]),
    ],
)
def test_an_array_takes_a_call_for_each_node_where_edits_are_slow_or_refused(
    site, array, site_rules, throttles, waiting
):
    plan = make_plan(site.facts(site.failed("-a", array, "-c16"))._replace(**site_rules), Choices())
    if throttles is None:
        assert [order.submit for order in plan.orders] == [None]
        return
    lists = [line.partition("--array=")[2].split()[0] for line in commands(plan)]
    assert [each.partition("%")[2] for each in lists] == throttles
    assert [order.submit.waits_for_previous for order in plan.orders] == waiting
    assert all(
        f"--nodelist={job.node_list}" in order.submit.call().arguments for order in plan.orders for job in order.jobs
    )


def test_a_rerun_of_some_tasks_sees_the_whole_array(site):
    job = site.failed(ANEW, "-a2-8:2", script="echo $SLURM_ARRAY_JOB_ID")
    assert "will no longer be" in said(site.plan(job))
    sent = site.plan(job, one_first=True, keep_array_id=True).orders[0].submit.stdin.decode()
    assert (
        f"_COUNT=4 SLURM_ARRAY_TASK_MIN=2 SLURM_ARRAY_TASK_MAX=8 SLURM_ARRAY_TASK_STEP=2 SLURM_ARRAY_JOB_ID={job};"
        in sent
    )


@pytest.mark.parametrize(
    ("line", "script", "change", "expected"),
    [
        ("job.sh --bs 64 --lr=1", "", "bs=8 lr=.1", "job.sh --bs 8 --lr=.1"),
        ("job.sh --bs 25 +model.lr=1e-3", "", "bs/=2 model.lr*=0.1", "job.sh --bs 12 +model.lr=0.0001"),
        ("job.sh --name a", "", "'name=b c; $(d)'", "job.sh --name b c; $(d)"),
        ("job.sh 64", "run --bs $1", "bs/=2", "job.sh 32"),
        ("job.sh", "run --bs $BS", "BS/=2", "BS=256"),
        ("job.sh", 'run --bs "$BS"', "bs/=2", "BS=256"),
        ("job.sh", "N=${N:-6}\nrun $N", "N/=2", "N=3"),
        ("--export=ALL,BS=10 job.sh", "run $BS", "BS/=2", "BS=5"),
        (
            "job.sh",
            "# --bs 1\nrun --bs 64 --bs-max 9 --eval-bs 64",
            "bs/=2",
            "# --bs 1\nrun --bs 32 --bs-max 9 --eval-bs 64",
        ),
        ("job.sh", "B=64\nrun --bs $B -o $B.out", "bs/=2", "B=32\nrun --bs $B -o $B.out"),
        ("job.sh", "run \\\n  --lr='0.1' \\\n  bs=4", "lr=2 bs*=2", "run \\\n  --lr=2 \\\n  bs=8"),
        ("job.sh", "run --seed $((1 + 2)) x", "seed=7", "run --seed 7 x"),
        ("job.sh", 'B=64\necho "B=$B"\nrun --bs $B', "bs/=2", 'B=32\necho "B=$B"\nrun --bs $B'),
        ("job.sh", "bs=64\nrun bs=$bs # --bs is even", "bs/=2", "bs=32\nrun bs=$bs # --bs is even"),
        ("job.sh", "dd bs=1M\nrun --bs 4 <<E\nf(bs=3, x)\nE", "bs=8", "dd bs=1M\nrun --bs 8 <<E\nf(bs=3, x)\nE"),
        ("job.sh", "srun -n 4 run --n \\\n 64", "n=8", "srun -n 4 run --n \\\n 8"),
        ("job.sh", 'A="--bs 64"\nbash -c \'run "bs=6" $A\'', "bs/=2", 'A="--bs 32"\nbash -c \'run "bs=3" $A\''),
        ("job.sh", "S=(64 '128'\n 512) # 8\nrun --bs ${S[$I]}", "bs/=2", "S=(32 64\n 256) # 8\nrun --bs ${S[$I]}"),
        (
            "job.sh",
            "L=(1e-2 .1); R=${L[$((I%2))]}; run lr=$R",
            "lr*=0.5",
            "L=(0.005 0.05); R=${L[$((I%2))]}; run lr=$R",
        ),
        ("job.sh", "S=(64 512)\nrun --bs ${S[$I]}", "bs=8", "S=(64 512)\nrun --bs 8"),
        ("job.sh", "S=(64)\nS+=(512)\nrun --bs ${S[$I]}", "bs/=2", "! not a known number"),
        ("job.sh", "S=(64 512)\nmapfile -t S <f\nrun --bs ${S[$I]}", "bs/=2", "! not a known number"),
        ("job.sh", "C=(0.1 64)\nrun ${C[0]} --bs ${C[1]}", "bs/=2", "! one of several items"),
        ("job.sh", "C=(0.1 64)\nrun ${C[0]} --bs ${C[1]}", "bs=8", "C=(0.1 64)\nrun ${C[0]} --bs 8"),
        ("job.sh", "B=64\nfor B in 1 2; do run --bs $B; done", "bs/=2", "! not a known number"),
        ("job.sh", "B=64\nread B <f\nrun --bs $B", "bs=8", "B=64\nread B <f\nrun --bs 8"),
        ("job.sh", "S=({1..9})\nrun --bs ${S[$I]}", "bs/=2", "! not a known number"),
        ("job.sh", "B=64; [ $X ] && B=512; run --bs $B", "bs/=2", "B=32; [ $X ] && B=256; run --bs $B"),
        ("job.sh 64", "B=$1\nrun --bs $B", "bs/=2", "job.sh 32"),
        ("job.sh", "run --bs ${1:-64}", "bs/=2", "run --bs 32"),
        ("job.sh 5", "f() {\n  run --bs $1\n}\nf 64", "bs=8", "run --bs 8\n}\nf 64"),
        ("job.sh optim.lr=1 --batch-size 4", "", "lr=2 batch_size=8", "job.sh optim.lr=2 --batch-size 8"),
        ("job.sh --bs 8", 'run "$@" --bs 64', "bs/=2", 'run "$@" --bs 32'),
        ("job.sh --bs 8", 'run --bs 64 "$@"', "bs/=2", "job.sh --bs 4"),
        ("job.sh a.lr=1 b.lr=1", "", "lr=2", "! could be a.lr or b.lr"),
        ("job.sh", "run --bs 64", "'bs=1; rm x'", "! only letters"),
        ("job.sh", "run --bs ${SIZES[$I]}", "bs/=2", "! not a known number"),
        ("job.sh --bs 1", "", "bs/=2", "! would become 0"),
        ("job.sh --lr 3e-4", "", "lr=0,1", "! 0,1 is not a number; write lr=0.1"),
        ("job.sh", "", "depth=2", "! has no parameter depth"),
        ("job.sh --batch-size 4", "run --lr 1", "size=2", "! or script. It has batch-size, lr."),
    ],
)
def test_a_parameter_is_changed_wherever_it_was_given(site, line, script, change, expected):
    plan = site.plan(site.failed(*line.split(), script=script, env={"BS": "512"}), parameters=typed.parameters(change))
    call = plan.orders[0].submit.call()
    if expected.startswith("! "):
        assert expected[2:] in " ".join(plan.blockers)
        return
    assert not plan.blockers
    sent = [" ".join(call.arguments), call.stdin.decode().strip(), *map("=".join, call.environment.items())]
    assert any(each.endswith(expected) for each in sent), sent
    assert "BS=10" not in sent[0]
    assert (site.folder / "job.sh").read_text() == f"#!/bin/bash\n{script}\n"


@pytest.mark.parametrize(
    ("old", "new", "asks"),
    [("16", "bf16", True), ("0", "0,1", True), ("0.1", "", True), ("0.1", "1e-3", False), ("adam", "0,1", False)],
)
def test_a_number_is_not_replaced_by_something_else_unasked(site, old, new, asks):
    plan = site.plan(site.failed("job.sh", "--x", old), parameters=typed.parameters(f"x={new}"))
    assert not plan.blockers
    assert any("x was a number" in concern.text for concern in plan.concerns) == asks


@pytest.mark.parametrize(
    ("line", "script", "question"),
    [
        ("job.sh --x 1 2 3", "", "More numbers"),
        ("job.sh", "run --x 1 \\\n  2", "More numbers"),
        ("job.sh", "srun --x=9 run --x 1", "several values"),
        ("job.sh", "srun --x=1 run --x 1 2>err\n3", None),
        ("job.sh --x 1 data", "", None),
        ("job.sh", "if [ -n $D ]; then run --x 1; else run; fi", "under a condition"),
        ("job.sh", "if [ -n $D ]; then run --x 1 -v; else run --x 1; fi", None),
        ("job.sh", "[ -n $D ] && x=1\nrun", "under a condition"),
        ("job.sh", "[ -f a ] && (prepare; run --x 1)", "under a condition"),
        ("job.sh", "[ -f a ] || (\n  run --x 1\n)", "under a condition"),
        ("job.sh", "[ -f a ] && for i in 1 2; do run --x 1; done", "under a condition"),
        ("job.sh", "(( N > 1 )) && run --x 1", "under a condition"),
        ("job.sh", "$DEBUG && run --x 1", "under a condition"),
        ("job.sh", "[ -f a ] && while true; do a; done\nrun --x 1", None),
        ("job.sh", "$PY prepare.py && $PY train.py --x 1", None),
        ("job.sh", "(cd data; make; exit 0)\nrun --x 1", None),
        ("job.sh", "go() { run --x 1; }\nif [ -f a ]; then go again; else go; fi", None),
        ("job.sh", "N=1\nrun --x $N\nscore --samples $N", "to samples too"),
        ("job.sh", "N=1\nrun --x $N --out runs/$N", None),
    ],
)
def test_a_change_that_may_be_more_or_less_than_was_meant_asks(site, line, script, question):
    plan = site.plan(site.failed(*line.split(), script=script), parameters=typed.parameters("x=5"))
    asked = [concern.text for concern in plan.concerns if " x" in concern.text]
    assert [question in text for text in asked] == ([True] if question else [])


@pytest.mark.parametrize(
    ("script", "is_overridden"),
    [
        ("BS=21\nsource ./conf.sh\nrun --bs $BS", True),
        (". conf.sh\nBS=${BS:-21}\nrun --bs $BS", True),
        ("BS=21\nsource conf.sh\nB=$BS\nrun --bs $B", True),
        ("source conf.sh\nBS=21\nrun --bs $BS", False),
        ("BS=21\nsource defaults.sh\nbash conf.sh\nrun --bs $BS", False),
    ],
)
def test_a_value_that_a_sourced_file_overrides_is_not_shown_and_its_change_asks(site, script, is_overridden):
    (site.folder / "conf.sh").write_text("export BS=31\n")
    (site.folder / "defaults.sh").write_text("BS=${BS:-31}\nlog() { local BS=1; }\nBS=2 other_tool\n")
    job = site.failed("job.sh", script=script, env={"BS": "512"})
    assert ("sources may set BS" in said(site.plan(job, parameters=typed.parameters("bs=8")))) == is_overridden
    site.session.read_runs(site.jobs(job))
    run = site.session.picture.run(site.jobs(job)[0])
    assert {"bs", "BS"}.isdisjoint([*run.given, *run.variables]) == is_overridden


def test_a_parameter_that_only_a_log_shows_cannot_be_set(site):
    site.session.read_runs(site.jobs(4812))
    assert "known only from its log" in site.plan(4812, parameters=typed.parameters("bs/=2")).blockers[0]


@pytest.mark.parametrize("text", ["bs", "=1", "bs/=0", "bs*=x", "bs/=-1", "'open"])
def test_a_change_that_is_none_is_refused(text):
    with pytest.raises(BadInput):
        typed.parameters(text)


@pytest.mark.parametrize(
    ("needed", "hung_after", "limits", "hours"),
    [
        (None, "", Limits(), 48),
        (30 * HOUR, "", Limits(), 34.5),
        (90 * HOUR, "", Limits(), 48),
        (30 * HOUR, "", Limits(time=32 * HOUR), 32),
        (30 * HOUR, "an NCCL error", Limits(), None),
    ],
)
def test_the_time_that_is_proposed_after_a_timeout(site, needed, hung_after, limits, hours):
    facts = site.facts(4790)
    picture, job = facts.picture, facts.sources[0].jobs[0]
    picture = picture._replace(
        runs={job.attempt: picture.run(job)._replace(progress=Progress(needed=needed))},
        findings={job.attempt: picture.finding(job)._replace(hung_after=hung_after)},
    )
    facts = facts._replace(picture=picture, sources=[facts.sources[0]._replace(limits=limits)])
    assert propose(facts).time == (hours and hours * HOUR)
    assert ("would again" in said(make_plan(facts, Choices()))) == (not hung_after)
    too_little = "29h00 may be too little" in said(make_plan(facts, Choices(time=29 * HOUR)))
    assert too_little == bool(needed and not hung_after)


def test_the_nodes_setting_is_the_default_and_a_copy_goes_anywhere(site):
    job = site.failed()
    assert propose(site.facts(job)).nodes == "same"
    assert propose(site.facts(job, site.another_terminal(nodes="any"))).nodes == "any"
    assert propose(site.facts(job, copying=True)).nodes == "any"


HAD = Expected(time_limit=HOUR, account="a", sizes=[Tres(4, 8 * GB, 4, 1), Tres(8, 8 * GB, 4, 1)])
SHOWN = Job(2, 2, 0, "x", "PENDING", time_limit=HOUR, account="a", partition="p", tres=HAD.sizes[0])


@pytest.mark.parametrize(
    ("expected", "shown", "words", "stops_it"),
    [
        ({}, {}, "", None),
        ({}, {"tres": Tres(8, 16 * GB, 8, 2)}, "", None),
        ({}, {"tres": Tres(1, 8 * GB, 4, 1)}, "4 CPUs in all, and it asks for 1", True),
        ({}, {"tres": Tres(4, 8 * GB, 0, 1)}, "4 GPUs", True),
        ({}, {"tres": Tres(4, GB, 4, 1)}, "8G of memory", True),
        ({"chosen": ["cpus"]}, {"tres": Tres(6, 12 * GB, 4, 1)}, "", None),
        ({"chosen": ["cpus"]}, {"tres": Tres(6, GB, 4, 1)}, "8G of memory", True),
        ({"chosen": ["partition"]}, {"tres": Tres(4, GB, 4, 1)}, "8G of memory", False),
        ({}, {"time_limit": 60}, "limit of 1h00", True),
        ({}, {"time_limit": 2 * HOUR}, "now gets 2h00", False),
        ({"chosen": ["time"]}, {"time_limit": 2 * HOUR}, "would not set a time limit", True),
        ({"min_memory": 2 * GB}, {}, "would not set 2G", True),
        ({}, {"account": "b"}, "charged to b", True),
        ({"tasks": 2}, {}, "had 2 tasks", True),
        ({"partition": "q", "stated_partition": "p"}, {}, "ran in partition q", True),
        ({"partition": "q"}, {}, "put it in partition p", False),
    ],
)
def test_the_check_of_the_outcome(expected, shown, words, stops_it):
    found = differences(HAD._replace(**expected), SHOWN._replace(queued=Queued(min_memory=GB, tasks=4), **shown))
    assert [(words in each.text, each.stops_it) for each in found] == ([(True, stops_it)] if words else [])


@pytest.mark.parametrize(
    ("qos", "partition", "count"),
    [
        (Limits(), "long", 0),
        (Limits(time=60, memory=GB), "long", 2),
        (Limits(), "short", 1),
        (Limits(), "short,long", 0),
        (Limits(lifts_partition_time=True), "short", 0),
    ],
)
def test_limits_that_sbatch_lets_through(qos, partition, count):
    partitions = {"short": Partition("short", "up", time_limit=60), "long": Partition("long", "up")}
    assert len(over_its_limits(SHOWN._replace(partition=partition), qos, partitions)) == count


def with_a_parameter_set(site):
    """The failed rerun of a job whose script has bs=64 and epochs=5, with bs=48."""
    job = site.failed(ANEW, script="python fit.py --bs 64 --epochs 5")
    again = int(site.rerun(job, parameters=typed.parameters("bs=48")).sent[0].id)
    site.fail(again)
    return again


def test_a_parameter_that_was_set_in_the_script_holds_for_later_reruns(site):
    again = with_a_parameter_set(site)
    third = int(site.rerun(again, parameters=typed.parameters("epochs=4")).sent[0].id)
    site.fail(third)
    plan = site.plan(third, time=2 * HOUR)
    assert b"--bs 48 --epochs 4" in plan.orders[0].submit.stdin
    assert "script" not in [concern.kind for concern in plan.concerns]


@pytest.mark.parametrize(
    ("before", "edited", "runs"),
    [
        ("fit --bs 64 --lr 1", "fit --bs 64 --lr 2; echo done", "fit --bs 16 --lr 2; echo done"),
        ("fit --bs 64 --lr 1", "fit --bs 100 --lr 1", "fit --bs 50 --lr 1"),
        ("N=64; fit --bs $N", "date; N=64; fit --bs $N", "date; N=16; fit --bs $N"),
        ("N=(8 64); fit --bs ${N[$i]}", "date; N=(8 64); fit --bs ${N[$i]}", "date; N=(2 16); fit --bs ${N[$i]}"),
        ("N=(8 64); fit --bs ${N[$i]}", "N=(8 64 80); fit --bs ${N[$i]}", "N=(4 32 40); fit --bs ${N[$i]}"),
    ],
)
def test_a_set_value_outlasts_an_edit_of_the_file_unless_that_changes_the_value(site, before, edited, runs):
    halved, env = typed.parameters("bs/=2"), {"PATH": "/bin", "i": "0"}
    again = int(site.rerun(site.failed(ANEW, script=before, env=env), parameters=halved).sent[0].id)
    site.fail(again)
    (site.folder / "job.sh").write_text(f"#!/bin/bash\n{edited}\n")
    assert "script" in [concern.kind for concern in site.plan(again).concerns]
    third = int(site.rerun(again, script="current", parameters=halved).sent[0].id)
    site.fail(third)
    plan = site.plan(third)
    assert plan.orders[0].submit.stdin.decode() == f"#!/bin/bash\n{runs}\n"
    assert "script" not in [concern.kind for concern in plan.concerns]


def test_an_edit_is_summed_up_for_all_of_an_arrays_tasks(site):
    script = "#SBATCH --mem={}\nN=({}); fit --lr {} --bs ${{N[$SLURM_ARRAY_TASK_ID]}}"
    job = site.failed(ANEW, "-a0-1", script=script.format("1G", "64 512", 1))
    (site.folder / "job.sh").write_text("#!/bin/bash\n" + script.format("2G", "32 1024", 2))
    assert site.plan(job).changes == ["lr 1 → 2", "N (64, 512) → (32, 1024)", "--mem 1G → 2G"]


def test_to_name_the_partition_that_it_ran_in_excuses_no_other_difference(site):
    job = site.failed(ANEW)
    [order] = site.plan(job, partition=site.jobs(job)[0].partition).orders
    other = order.jobs[0]._replace(tres=order.jobs[0].tres._replace(cpus=order.jobs[0].tres.cpus + 1), node_list="")
    assert [each.stops_it for each in differences(order.expected, other)] == [True]


def test_the_form_shows_what_is_asked_for_and_sends_whatever_is_typed(site):
    job = site.failed(ANEW, script="#SBATCH -t 5 --mem=1G")
    (site.folder / "job.sh").write_text("#!/bin/bash\n#SBATCH -t 20 --mem=1G\n")
    form = RerunForm(site.facts(job), lambda _: None)
    fields = {field.label: field for field in form.fields}
    assert (fields["Time"].blank, fields["Mem/node"].blank) == ("0:20:00", "1G")
    fields["Script"].key("right")
    form.edited()
    assert fields["Time"].blank == "0:05:00"
    fields["Script"].key("left")
    fields["Time"].insert("0:05:00", replaces=True)
    form.edited()
    assert "--time=0:05:00" in said(form.plan)


def test_only_a_wrapped_command_can_be_replaced(site):
    assert "no --wrap command" in site.plan(site.failed(), wrap="true").blockers[0]
