"""Telling why a job failed, from its record and its logs."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from slurmtui.causes import diagnose
from slurmtui.causes.diagnose import Diagnoser
from slurmtui.causes.finding import CAUSES, Finding
from slurmtui.causes.forms import FORMS
from slurmtui.causes.record import from_record
from slurmtui.causes.rule import compiled, words_of
from slurmtui.causes.topics import TOPICS
from slurmtui.logs.files import Log, Unreadable, open_log
from slurmtui.model.job import Exit, Job, Step

FAILED = Job(7, 7, 0, "train", "FAILED", exit=Exit(1), node_list="gpu02")
WORK = "".join(f"step {step} loss 0.{step}\n" for step in range(100))
TRACEBACK = 'Traceback (most recent call last):\n  File "a.py", line 3, in <module>\n    main()\n'
KEY_ERROR = TRACEBACK + "KeyError: 'lr'\n"
NCCL = "[rank0]:[E1 ProcessGroupNCCL.cpp:616] [Rank 0] Watchdog caught collective operation timeout\n"
SRUN = "srun: error: gpu02: task 0: Exited with exit code 1\n"
TIME_LIMIT = "slurmstepd: error: *** JOB 7 ON gpu02 CANCELLED AT 2026-01-01T00:00:00 DUE TO TIME LIMIT ***\n"


@pytest.fixture
def log(tmp_path):
    def write(text, name="job.out", at=0):
        with (tmp_path / name).open("wb") as file:
            file.seek(at)
            file.write(text if isinstance(text, bytes) else text.encode())
        return str(tmp_path / name)

    return write


def why(*paths, job=FAILED, rules=()):
    return Diagnoser(rules).diagnose(job, paths)


@pytest.mark.parametrize(
    ("corpus", "causes", "lines"), [("given", 36, 36), ("development", 127, 126), ("held-out", 150, 148)]
)
def test_the_labelled_logs_keep_their_score(log, corpus, causes, lines):
    wrong_cause, wrong_line = [], []
    cases = [json.loads(line) for line in (Path(__file__).parent / f"corpus/{corpus}.jsonl").read_text().splitlines()]
    for case in cases:
        found = Diagnoser().diagnose_file(log(case["log"]))
        line = b"" if found.offset is None else case["log"].encode()[found.offset :].partition(b"\n")[0]
        wrong_cause += [case["id"]] * (found.cause != case["cause"])
        wrong_line += [case["id"]] * (case["evidence"].encode() not in line)
    assert len(cases) - len(wrong_cause) >= causes, wrong_cause
    assert len(cases) - len(wrong_line) >= lines, wrong_line


def test_every_rule_can_match():
    for rule in TOPICS + FORMS:
        assert rule.cause in CAUSES
        assert compiled(rule.pattern)
        assert [" ".join(words_of(phrase)) for phrase in rule.phrases.split("|")] == rule.phrases.split("|")


@pytest.mark.parametrize(
    ("changes", "cause", "summary"),
    [
        ({"exit": Exit(3)}, "none", "exit 3"),
        ({"exit": Exit(signal=9)}, "none", "killed by signal 9 (SIGKILL)"),
        ({"exit": Exit(signal=11)}, "crash", "segmentation fault"),
        ({"exit": Exit(11)}, "none", "exit 11"),
        ({"exit": Exit(signal=53)}, "launch", "its log could not be opened"),
        ({"state": "TIMEOUT"}, "time-limit", "time limit"),
        ({"state": "CANCELLED", "cancelled_by": 0}, "cancelled", "cancelled by uid 0"),
        ({"base": -1}, "launch", "launcher failed: exit 1"),
    ],
)
def test_the_record_says_only_what_slurm_said(changes, cause, summary):
    assert from_record(FAILED._replace(**changes))[:2] == (cause, summary)


def test_the_failed_node_is_named(log):
    job = FAILED._replace(state="NODE_FAIL", node_list="gpu[01-04]")
    assert from_record(job).node == ""
    assert from_record(job._replace(failed_node="gpu03")).node == "gpu03"
    assert why(log("srun: error: Node failure on gpu04\n"), job=job).node == "gpu04"
    assert why(log(TRACEBACK + "RuntimeError: CUDA error: uncorrectable ECC error encountered\n")).node == "gpu02"


def test_the_failed_step_of_a_completed_job_is_named(log):
    job = FAILED._replace(state="COMPLETED", exit=Exit(0))
    steps = [Step("1", "7", "fit", "FAILED", Exit(1))]
    assert from_record(job, steps).summary == "step 1 (fit): exit 1"
    assert Diagnoser().diagnose(job, [log(KEY_ERROR + SRUN + WORK)], steps).summary == "step 1 (fit): KeyError: 'lr'"
    assert why(log(KEY_ERROR), job=job).cause == "none"


def test_a_log_supplies_the_line_for_slurms_verdict_and_never_overrules_it(log):
    job = FAILED._replace(state="TIMEOUT")
    assert why(log(KEY_ERROR + WORK), job=job) == Finding("time-limit", "time limit")
    assert why(log(WORK + TIME_LIMIT), job=job).line == 101


def test_the_verdict_on_an_earlier_attempt_is_not_this_ones(log):
    assert why(log(WORK + TIME_LIMIT + KEY_ERROR)).summary == "KeyError: 'lr'"


def test_a_workers_exception_wins_over_other_files(log, tmp_path):
    trace = log("+ echo '[ERROR] CUDA out of memory'\ncp: cannot stat 'a': No such file or directory\n" + SRUN)
    worker = log(WORK + KEY_ERROR, "worker.log")
    found = why(trace, str(tmp_path / "gone"), str(tmp_path), log(NCCL, "head.log"), worker)
    assert found[:6] == ("exception", "KeyError: 'lr'", "KeyError: 'lr'", worker, len(WORK + TRACEBACK), 104)


def test_the_first_error_is_found_under_the_wreckage_of_many_ranks(log):
    assert why(log(WORK + KEY_ERROR + NCCL * 3000)).summary == "KeyError: 'lr'"
    assert why(log(KEY_ERROR + NCCL * 9000)).summary == "KeyError: 'lr'"


def test_a_silent_exit_is_not_blamed_on_an_old_error(log):
    assert why(log(KEY_ERROR + WORK))[:2] == ("none", "exit 1")
    assert why(log(KEY_ERROR + WORK * 200))[:2] == ("none", "exit 1")
    assert why(log(WORK + SRUN))[:3] == ("none", "exit 1", SRUN.strip())


@pytest.mark.parametrize(
    "text",
    [
        KEY_ERROR.replace("\n", "\r\n").encode(),
        b"\xff\xfe\x00\n" + TRACEBACK.encode() + b"\x1b[1;35mKeyError\x1b[0m: \x1b]0;title\x07'lr'",
        "".join(f" 3: [default3]:[rank3]: {line}\n" for line in KEY_ERROR.splitlines()).encode(),
        ("\r 50%|#####     | 5/10 [00:01<00:01, 3.2it/s]" * 9000 + KEY_ERROR).encode(),
        b"x" * 2_000_000 + b"\n" + KEY_ERROR.encode(),
    ],
    ids=["crlf", "escapes", "prefixes", "progress bar", "giant line"],
)
def test_untidy_output_reads_the_same(log, text):
    assert why(log(text)).summary == "KeyError: 'lr'"


def test_what_is_returned_is_short_and_printable(log):
    found = why(log(TRACEBACK.encode() + b"ValueError: \x07\xff\t" + b"y" * 7000 + b"\n"))
    assert found.summary.startswith("ValueError")
    assert (found.summary + found.evidence).isprintable()
    assert len(found.summary) <= 100
    assert len(found.evidence) <= 500


def test_huge_logs_are_read_within_a_budget(log, monkeypatch):
    lengths, read = [], Log.read
    monkeypatch.setattr(Log, "read", lambda self, at, length: lengths.append(length) or read(self, at, length))
    found = why(log("\n" + WORK + KEY_ERROR, at=10 * 1024**3))
    assert (found.cause, found.line) == ("exception", None)
    assert sum(lengths) <= diagnose.GLANCE
    lengths.clear()
    why(*(log("\n" + SRUN, f"{rank}.log", at=1024**3) for rank in range(70)))
    assert sum(lengths) <= diagnose.BUDGET + diagnose.MOST_FILES * sum(diagnose.TAILS[:2]) + diagnose.GLANCE


def test_a_bare_log_that_cannot_be_read_is_an_error(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for name in ("pipe", "gone"):
        with pytest.raises(Unreadable):
            Diagnoser().diagnose_file(str(tmp_path / name))


def test_a_users_rule_outranks_the_built_in_ones(log):
    rules = [{"cause": "network", "pattern": r"licence server (\w+) is down", "summary": r"no licence from \1"}]
    path = log("+ echo licence server x is down\nlicence server lic1 is down\n" + KEY_ERROR)
    assert why(path, rules=rules)[:2] == ("network", "no licence from lic1")


def test_a_users_rule_can_call_a_line_harmless(log):
    assert why(log(KEY_ERROR), rules=[{"cause": "none", "pattern": "KeyError"}])[:2] == ("none", "exit 1")


@pytest.mark.parametrize(
    ("text", "fatal"),
    [
        (WORK + KEY_ERROR, True),
        (WORK + KEY_ERROR + NCCL, True),
        (WORK + "WARNING: few workers\n" + KEY_ERROR, True),
        (WORK + KEY_ERROR + "step 101 loss 0.1\n", False),
        (WORK + KEY_ERROR + "retrying in 60 s\n", False),
        (WORK + "ERROR:root:upload failed\n" + KEY_ERROR, False),
        (WORK + KEY_ERROR.replace("<module>", "fetch"), False),
        (WORK + "ERROR: could not reach the tracker: Connection refused\n", False),
        (WORK + "rm: cannot remove 'a': No such file or directory\n", False),
        (WORK + "+ trap 'echo Segmentation fault' ERR\n", False),
        ("", False),
    ],
    ids=range(11),
)
def test_a_running_job_is_marked_only_for_a_fatal_error_at_the_end(log, text, fatal):
    with open_log(path := log(text)) as opened:
        assert bool(Diagnoser().log_end(opened, path).fatal) == fatal


def test_the_end_of_a_log_gives_the_last_line_as_it_looks(log):
    path = log("start\n10%\r\x1b[32m50%\x1b[0m\n\n")
    with open_log(path) as opened:
        assert Diagnoser().log_end(opened, path) == ("50%", None)


@pytest.mark.parametrize(
    ("one", "other", "alike"),
    [
        ("No such file: '/a/b_1.bin'", "No such file: '/c/d.bin'", True),
        ("No such file: 'in_7.bin'", "No such file: 'in_12.bin'", True),
        ("index 3 at 0x7ffa12bc on gpu02", "index -41 at 0x55aa01de on cn7", True),
        ("cannot reach a.example.org:80", "cannot reach b.example.org:443", True),
        ("KeyError: 'lr'", "KeyError: 'seed'", False),
        ("No module named 'a.b.c'", "No module named 'd'", False),
    ],
)
def test_failures_are_alike_when_only_particulars_differ(one, other, alike):
    assert (Finding("exception", one).likeness == Finding("exception", other).likeness) == alike


def test_importing_brings_in_nothing_heavy():
    heavy = {"textual", "rich", "pydantic_core", "dataclasses"}
    code = f"import sys, slurmtui.causes.diagnose; print({heavy} & {{*sys.modules}})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True, cwd=Path(__file__).parents[1]) == "set()\n"


@pytest.mark.parametrize(
    ("log", "is_an_error"),
    [
        ("training\nERROR: could not write results\ndone\n", True),
        ("job.sh: line 9: upload: command not found\ndone\n", True),
        ("tests/test_oom.py::test_cuda_out_of_memory PASSED\n1 passed\n", False),
        ("WARNING: CUDA out of memory at batch 512, halving\nstep 1/1\n", False),
        ("test error: 0.12\n", False),
    ],
)
def test_only_a_line_that_calls_itself_an_error_is_quoted_from_a_completed_job(tmp_path, log, is_an_error):
    (tmp_path / "job.out").write_text(log)
    assert (Diagnoser().any_error(str(tmp_path / "job.out")) is not None) == is_an_error


@pytest.mark.parametrize(
    ("restarts", "code", "cause"), [(0, 1, "crash"), (1, 1, "none"), (1, 139, "crash"), (1, 11, "crash")]
)
def test_a_crash_of_an_earlier_attempts_step_is_not_the_cause(restarts, code, cause):
    job = Job(1, 1, 0, "job", "FAILED", start=1, exit=Exit(code), step_exit=Exit(signal=11), restarts=restarts)
    assert from_record(job).cause == cause
