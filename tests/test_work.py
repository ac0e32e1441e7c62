"""Reading a script for what it takes in, without running it."""

import os
import time

import pytest

from slurmtui.logs.script_logs import script_logs
from slurmtui.sbatch.options import Option
from slurmtui.system.local_files import LOCAL
from slurmtui.work.files import possible_inputs
from slurmtui.work.named_values import named_values
from slurmtui.work.parameters import are_plain_pairs
from slurmtui.work.record import Work
from slurmtui.work.script_file import look_at_script
from slurmtui.work.variables import only_passes_arguments_on, own_variables, variables_read


def bash(text):
    return f"#!/bin/bash\n{text}\n".encode()


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ('python t.py --lr ${LR:-0.01} "--bs=$BS" ${#TAGS}', "BS LR TAGS"),
        ("LR=${LR:-1}; SEED=$SEED; echo $LR $SEED", "LR SEED"),
        ('if [ -z "$LR" ]; then LR=1; fi', "LR"),
        (": ${LR:=1}; export SEED; echo $SEED", "LR SEED"),
        ("LR=1; export A=2 B; local c=$LR; echo $A ${LR:-3} $c", ""),
        ("f() { echo $late; }\nlate=1; f", ""),
        ('ARGS="$ARGS --x"; run $ARGS', ""),
        ("for n in 1 2; do echo $n; done; for ((i = 0; i < 3; i++)); do echo $i; done", ""),
        ("while IFS=, read -r a b; do echo $a $b; done <f; mapfile -t all <f; echo ${all[0]}", ""),
        ("while getopts a: opt; do case $opt in a) x=$OPTARG ;; esac; done; echo $x", ""),
        ("awk '{print $NF}' f # $COMMENT\necho \\$ESCAPED \"it's $IN_QUOTES\"", "IN_QUOTES"),
        (
            "srun bash -c 'echo $RATE'; x=$(grep \"$WORD\" f | awk '{print $FIELD}'); echo $((x * SCALE))",
            "RATE SCALE WORD",
        ),
        ("cat <<EOF >a\nit's $FILLED\nEOF\ncat <<'EOF'\n$LITERAL\nEOF\necho $AFTER", "AFTER FILLED"),
        ("module load picard/2 gaussian; java -jar $PICARD $GAUSS_EXEDIR $g16root $SAMPLE", "SAMPLE"),
        ("cd $SCRATCH/$SLURM_JOB_ID; echo $HOME $CONDA_PREFIX $CUDA_VISIBLE_DEVICES $1 $@ $? $$", ""),
        ("./fit >$OUT", "OUT"),
        ("echo ${=OPTS} ${(U)NAME} $+FLAG; srun bash <<'E'\nn=1; echo $n $BS\nE", "BS FLAG NAME OPTS"),
        ('if [ "$LR" = "" ]; then LR=1; fi; case $MODE in "") MODE=a ;; esac; OUT=$OUT/run', "LR MODE OUT"),
        ("setup() {\n  x=1; LR=${LR:-1}; BS=${BS:-1}\n}\nBS=2; setup; echo $x $LR", "LR"),
        ("printenv LR; eval 'echo $BS'; if (( N > 3 )); then echo ${all[IDX]}; fi; (( n++ ))", "BS IDX LR N all"),
        ("python - <<'E'\nos.environ['SET'] = os.environ['LR']\nE\nawk 'END {print ENVIRON[\"K\"]}'", "K LR"),
        ('export A=1; Rscript -e "Sys.getenv(\\"A\\"); Sys.getenv(\\"B\\")" \n# getenv("C")', "B"),
        ("md -t $TEMP $ENV $RANK $HF_MODEL $R_CUT $path", "ENV HF_MODEL RANK R_CUT TEMP path"),
        ("echo $HF_HOME $HF_TOKEN $LD_LIBRARY_PATH $R_LIBS_USER $AMBERHOME $SCRATCH_BASE $VLLM_CACHE_ROOT", ""),
        ("ml star bwa orca; echo $START $BWA_INDEX $N_BINS $ORCA_PATH $STAR", "BWA_INDEX N_BINS START"),
    ],
)
def test_the_variables_that_a_script_takes_in(text, names):
    assert sorted(own_variables(bash(text))) == names.split()


def test_sourced_files_and_other_languages():
    assert variables_read(bash(". ./env.sh; echo $A"), (b"A=1; echo $B",)) == {"B"}
    assert variables_read(b"#!/usr/bin/env python\nos.environ['LR'], os.getenv(\"BS\", 1)") == {"LR", "BS"}
    assert variables_read(b"#!/bin/tcsh\nset a = 1\nsetenv B 2\nforeach c (1)\necho $a $B $c $D\nend") == {"D"}
    assert variables_read(b"#!/bin/csh\nif (! $?LR) set LR = 1\necho $LR $status $argv") == {"LR"}
    assert variables_read(bash('. ./env.sh; [ -z "$A" ] && exit'), (b"A=1",)) == set()


def test_export_says_which_variables_can_have_reached_the_job():
    def unknown(exported):
        return Work("/", (Option("export", exported),), reads=frozenset("AB")).unknown_variables

    assert [unknown(each) for each in ("ALL", "ALL,A=1", "A=1", "A", "NONE")] == [["A", "B"], ["B"], [], ["A"], []]
    assert [unknown(each) for each in ("all", "All,A=1", "ALL,A='1,B=2'", "none")] == [["A", "B"], ["B"], ["B"], []]


@pytest.mark.releases
def test_export_is_read_as_sbatch_reads_it(user):
    user.write("job.sh", bash('echo "$A $B"').decode())
    shell = {"A": "a", "B": "b"}
    exports = ["all", "All,A=1", "A=1,ALL", "A", "A='1,2'", "ALL,A='1,B=2'"]
    jobs = [user.sbatch(f"--export={each}", "job.sh", env=shell) for each in exports]
    user.wait_ended(*jobs)
    for each, job in zip(exports, jobs, strict=True):
        given = Work("/", (Option("export", each),), environment=shell).given_variables
        assert (user.work / f"slurm-{job}.out").read_text() == f"{given.get('A', '')} {given.get('B', '')}\n", each


def test_a_folder_with_csh_in_its_name_does_not_make_a_script_csh():
    script = b"#!/home/ericsh/bin/python\nprint('$PRICE', os.environ['LR'])\nprint(\"$COST\")"
    assert variables_read(script) == {"LR"} and only_passes_arguments_on(script)


@pytest.mark.parametrize(
    ("arguments", "plain"),
    [
        ("--lr 0.001 --bs 64", True),
        ("--fast -n -3 lr=1 --x=y", True),
        ("--tag a b", False),
        ("a b", False),
        ("--a  --b", False),
    ],
)
def test_only_options_with_their_values_need_no_quotes(arguments, plain):
    assert are_plain_pairs(arguments.split(" ")) == plain


@pytest.mark.parametrize(
    ("text", "passes"), [("./fit \"$@\" | awk '{print $1}'", True), ("./fit $2", False), ('shift; ./fit "$@"', False)]
)
def test_a_script_that_picks_its_arguments_depends_on_their_quotes(text, passes):
    assert only_passes_arguments_on(bash(text)) == passes


def test_named_values():
    words = ["fit.py", "--lr", "0.1", "--bs=8", "+opt.wd=0", "--fast", "--shift", "-1"]
    assert named_values(words) == [("lr", "0.1"), ("bs", "8"), ("opt.wd", "0"), ("shift", "-1")]


def test_inputs_are_the_files_that_it_names_and_does_not_plainly_write():
    text = "p=$(sed -n 1p params.txt)\npython fit.py --config c/$SLURM_ARRAY_TASK_ID.yaml --out r.csv <in.dat >o.txt"
    inputs = possible_inputs(Work("/w", arguments=("data.h5",), ran=bash(text)), "/w", 3, "/home")
    assert sorted(inputs) == [f"/w/{name}" for name in ("c/3.yaml", "data.h5", "fit.py", "in.dat", "params.txt")]


@pytest.mark.parametrize(
    ("line", "logs"),
    [
        ("./fit >a.txt 2>&1; ./fit 2>b; ./fit &>>c; ./fit |& tee -a d.log", "a.txt b c d.log"),
        ("cd sub; exec > >(tee run.log) 2>&1", "sub/run.log"),
        ("bwa mem >out.sam 2>/dev/null; sort a >b.txt; echo x >&2; ./fit >logs/run-7%.txt", "logs/run-7%%.txt"),
        ("for n in 1 2; do ./fit; done >loop.out", "loop.out"),
    ],
)
def test_redirections_to_logs_are_told_from_those_to_data(line, logs):
    assert script_logs(line, "/w", {}).outputs == tuple(f"/w/{name}" for name in logs.split())


def test_a_folder_that_is_moved_into_place_changes_its_script(tmp_path):
    for name in ("next", "synced"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "job.sh").write_bytes(bash("true"))
    time.sleep(0.05)
    submitted = time.time()
    time.sleep(0.05)
    (tmp_path / "next").rename(tmp_path / "current")
    time.sleep(0.05)
    os.utime(tmp_path / "synced", (1, 1))
    assert look_at_script(LOCAL, f"{tmp_path}/current/job.sh").changed_at > submitted
    assert look_at_script(LOCAL, f"{tmp_path}/synced/job.sh").changed_at < submitted
