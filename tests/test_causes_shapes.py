"""Reading the ways in which programs state errors, and what follows them. Every log here is invented."""

import time

import pytest

from slurmtui.causes.diagnose import Diagnoser
from slurmtui.causes.finding import CAUSES, Finding, SourceLine
from slurmtui.logs.files import Log
from slurmtui.model.job import Exit, Job

FAILED = Job(7, 7, 0, "train", "FAILED", exit=Exit(1), node_list="gpu02")
TIMED_OUT = FAILED._replace(state="TIMEOUT", exit=Exit(0))
WORK = "".join(f"step {step} loss 0.{step}\n" for step in range(50))
TRACEBACK = 'Traceback (most recent call last):\n  File "a.py", line 3, in <module>\n    main()\n'
KEY_ERROR = TRACEBACK + "KeyError: 'lr'\n"
MPI_ABORT = "MPI_ABORT was invoked on rank 0 in communicator MPI_COMM_WORLD\n"
TIME_LIMIT = "slurmstepd: error: *** JOB 7 ON gpu02 CANCELLED AT 2026-01-01T00:00:00 DUE TO TIME LIMIT ***\n"
NO_MODULE = 'Lmod has detected the following error: The following module(s) are unknown: "tide/2"\n'
FOOTERS = {
    "echo": "done\n",
    "date": "Finished at Sat Jan  2 11:33:21 UTC 2027\nSat Jan  2 11:33:21 UTC 2027\n",
    "time": "\nreal\t0m12.1s\nuser\t0m1.0s\nsys\t0m0.3s\n",
    "time -v": "\tUser time (seconds): 1.2\n\tPercent of CPU this job got: 99%\n\tPage size (bytes): 4096\n",
    "report": "== Job report ==\nCluster: a\nCPU Efficiency: 21.4% of 03:12:00\nMemory used: 17% of 64 GB\n" * 9,
    "sacct": "JobID  State  Elapsed\n7001   FAILED  00:01:00\n7001.batch  FAILED  00:01:00\n7001.0  COMPLETED  0:0\n",
    "frames": "".join(f"[{depth}] /lib/libtide.so(step+0x1{depth})[0x7f00aa10]\n" for depth in range(99)),
    "shutdown": "".join(f"Killing worker {number}\n" for number in range(99)),
}


@pytest.fixture
def log(tmp_path):
    def write(text, name="job.out"):
        (tmp_path / name).write_text(text)
        return str(tmp_path / name)

    return write


@pytest.fixture
def why(log):
    return lambda text: Diagnoser().diagnose_file(log(text))


@pytest.mark.parametrize("footer", FOOTERS)
@pytest.mark.parametrize(
    "error", [KEY_ERROR, "ERROR: the mesh has a hole\n", "cat: a.txt: No such file or directory\n"]
)
def test_a_footer_is_no_recovery(why, error, footer):
    assert why(WORK + error + FOOTERS[footer]) == why(WORK + error)
    assert why(WORK + error).cause != "none"


def test_work_is_a_recovery(why):
    assert why("ERROR: the mesh has a hole\n" + WORK).cause == "none"
    assert why("tide 1 rose\ntide 2 rose\nERROR: the mesh has a hole\ntide 3 rose\n").cause == "none"


def test_a_failed_setup_is_the_cause_only_of_what_it_leads_to(why):
    assert why(NO_MODULE + "job: line 4: tide: command not found\n").summary == "no module tide/2"
    assert why(NO_MODULE + KEY_ERROR).summary == "KeyError: 'lr'"
    assert why("job: line 2: cd: /a/b: No such file or directory\nERROR: the mesh has a hole\n").cause == "exception"
    assert why(NO_MODULE + "step 1 loss 0.3\n").cause == "none"


def test_the_rest_of_a_broken_command_does_not_beat_the_programs_error(why):
    found = why("Error: no input was given\njob: line 5: --input: command not found\n")
    assert found[:2] == ("exception", "no input was given")


@pytest.mark.parametrize(
    "text",
    [
        "[tide] Error: the mesh has a hole\n",
        "[2026-01-01 10:00:00] [error] the mesh has a hole\n",
        "  12: TIDE ERROR: the mesh has a hole\n",
        "FATAL from PE    3: the mesh has a hole\n",
        "ERROR ~ the mesh has a hole\n",
        "---- FATAL CALLED ----\nFATAL CALLED FROM FILE: <stdin> LINE: 9\nthe mesh has a hole\n----\n",
        "--> TIDE FATAL ERROR:\n\nthe mesh has a hole\n\n    in file mesh.C at line 9.\n",
        " *********\n * [ABORT] *\n *  \\___/   the mesh has a hole   *\n *********\n",
        "|   Error: the mesh has a hole   |\n",
        " %%%%\n Error in routine mesh (1):\n the mesh has a hole\n %%%%\n stopping ...\n",
        "{\x08Error using mesh (line 3)\nthe mesh has a hole\n}\x08\n",
        "the mesh has a hole\n\nError in mesh (line 3)\n    m = f(x);\n",
        "[0]TIDE ERROR: ---- Error Message ----\n[0]TIDE ERROR: the mesh has a hole\n[0]TIDE ERROR: #1 f() at a.c:3\n",
        "Error: the mesh has a hole\njob: line 3: 812 Aborted (core dumped) ./tide\n",
        "Command executed:\n\n  echo 'ERROR: no luck'\n\nCommand error:\n  ERROR: the mesh has a hole\n",
    ],
)
def test_an_error_is_read_whatever_surrounds_it(why, text):
    assert why(WORK + text)[:2] == ("exception", "the mesh has a hole")


def test_the_last_complaint_explains_a_bare_abort(why):
    assert why(WORK + "cell volume is negative\n" + MPI_ABORT).summary == "cell volume is negative"
    assert why(WORK + "reading the mesh\n" + MPI_ABORT).summary == "stopped by MPI_ABORT"


@pytest.mark.parametrize(
    "text",
    [
        TRACEBACK + TRACEBACK + "KeyError: 'lr'KeyError: 'lr'\n",
        TRACEBACK + TRACEBACK + "KeyErrorKeyError: : 'lr''lr'\n",
        TRACEBACK + TRACEBACK.removesuffix("\n") + "KeyError: 'lr'\n",
        TRACEBACK + "KeyError: 'lr'[rank1]: Traceback follows\n",
    ],
)
def test_ranks_may_write_into_one_line(why, text):
    assert why(text).summary == "KeyError: 'lr'"


@pytest.mark.parametrize(
    "text",
    [
        "Test Error: \n Accuracy: 81.0%, Avg loss: 0.5\nDone!\n",
        "Error in u = 1.2e-03\nrelative error: 0.02\n",
        "mkdir: cannot create directory 'out': File exists\n",
        "rm: cannot remove 'a.tmp': No such file or directory\n",
        "fit.py:3: ConvergenceWarning: the solver failed to converge\n",
        "Warning message:\nfit: algorithm did not converge\n",
        "slurmstepd: error: _is_a_lwp: open() /proc/12/status failed: No such file or directory\n",
        TRACEBACK.replace("<module>", "_run_finalizers") + "OSError: [Errno 16] Device or resource busy: '.nfs01'\n",
    ],
)
def test_alarming_words_in_a_healthy_log_are_no_cause(why, log, text):
    assert why(WORK + text).cause == "none"
    assert Diagnoser().ending(log(WORK + text)).death is None


SNAKEMAKE_END = (
    "Error in rule align:\n    jobid: 1\n    shell:\n        echo 'ERROR: no luck'; false\n"
    "Exiting because a job execution failed.\nWorkflowError:\nAt least one job did not complete successfully.\n"
)


@pytest.mark.parametrize(
    ("text", "cause", "summary"),
    [
        (
            "RuleException:\nKeyError in file \"/a/Snakefile\", line 9:\n'lr'\n"
            '  File "/a/Snakefile", line 9, in __rule_align\n' + SNAKEMAKE_END,
            "exception",
            "KeyError: 'lr'",
        ),
        (
            'RuleException:\nCalledProcessError in file "/a/Snakefile", line 9:\n'
            "Command 'set -euo pipefail; false' returned non-zero exit status 1.\n" + SNAKEMAKE_END,
            "exception",
            "rule align failed",
        ),
        (SNAKEMAKE_END, "exception", "rule align failed"),
        (
            "Error in (function (x)  : x is odd\n\n### [bt]: Job terminated with an exception [batchtools job.id=1]\n"
            "### [bt]: Calculation finished!\n",
            "exception",
            "x is odd",
        ),
        ("cn1: Test NCCL failure a.cu:9 'remote process exited or there was a network error'\n", "network", None),
        ("# Out of bounds values : 12 FAILED\n# Avg bus bandwidth : 9.1\n", "exception", "check failed: 12 values"),
    ],
)
def test_launchers_and_benchmarks(why, log, text, cause, summary):
    assert why(text).cause == cause
    assert why(text).summary.startswith(summary or "")
    assert Diagnoser().ending(log(text)).death == why(text)


@pytest.mark.parametrize(
    ("error", "summary"),
    [
        ("ModuleNotFoundError: No module named 'jax'", "no module jax"),
        ("FileNotFoundError: [Errno 2] No such file or directory: 'data/train.csv'", "missing data/train.csv"),
        (
            "OSError: No such file or directory: '/scratch/ada/project/sets/2026/train.csv'",
            "missing …/project/sets/2026/train.csv",
        ),
        ("PermissionError: [Errno 13] Permission denied: '/out'", "permission denied: /out"),
        ("/var/spool/slurmd/job7/slurm_script: 4: fit: Permission denied", "permission denied: fit"),
        ("AttributeError: 'Namespace' object has no attribute 'lr'", "no attribute 'lr' in Namespace"),
        ("ValueError: the batch size must divide the set", "the batch size must divide the set"),
        ("AssertionError: 3 4", "AssertionError: 3 4"),
        ("OSError: could not reach the store of the results at all: Connection refused", "Connection refused"),
    ],
)
def test_the_summary_leads_with_the_fact(why, error, summary):
    assert why(f"{TRACEBACK}{error}\n").summary == summary


@pytest.mark.parametrize(
    ("error", "word"),
    [
        ("ERROR: License checkout failed", "licence"),
        (TRACEBACK + "OSError: [Errno 98] Address already in use", "port. Choose"),
        (KEY_ERROR, "key"),
        ("ERROR: the SCF did not converge", "iterations"),
    ],
)
def test_the_advice_fits_the_message(why, error, word):
    assert word in why(error).advice


def test_there_is_always_advice():
    assert all(Finding(cause, "").advice for cause in CAUSES)


def test_without_a_cause_the_last_words_are_shown(log):
    found = Diagnoser().diagnose(FAILED, [log(WORK + "the tide is out\n" + FOOTERS["report"])])
    assert (*found[:3], found.line) == ("none", "exit 1 after: the tide is out", "the tide is out", 51)
    assert found.likeness == Finding("none", "exit 1").likeness
    assert Diagnoser().diagnose(FAILED, [log(WORK)])[:3] == ("none", "exit 1", "step 49 loss 0.49")


def test_a_death_before_the_time_limit_needs_no_more_time(why, log):
    text = WORK + KEY_ERROR + TIME_LIMIT
    found = Diagnoser().diagnose(TIMED_OUT, [log(text)])
    assert (found.cause, found.summary, found.hung_after) == ("time-limit", "hung after KeyError: 'lr'", "exception")
    assert "--time" not in found.advice
    assert why(text) == found


@pytest.mark.parametrize("text", [KEY_ERROR + WORK + TIME_LIMIT, WORK + TIME_LIMIT + KEY_ERROR, NO_MODULE + TIME_LIMIT])
def test_a_job_that_worked_to_the_end_did_not_hang(log, text):
    assert Diagnoser().diagnose(TIMED_OUT, [log(text)])[:2] == ("time-limit", "time limit")


def test_work_in_another_log_shows_that_it_did_not_hang(log):
    paths = [log(KEY_ERROR + TIME_LIMIT, "job.err"), log(WORK)]
    job = TIMED_OUT._replace(end=int(time.time()), elapsed=3600)
    assert not Diagnoser().diagnose(job, paths).hung_after
    assert Diagnoser().diagnose(job._replace(end=job.end + 3000), paths).hung_after


@pytest.mark.parametrize("footer", FOOTERS)
@pytest.mark.parametrize(
    "death",
    [
        KEY_ERROR,
        KEY_ERROR + "\r  3%|#  | 3/100 [00:01<00:30, 3.2it/s]\n",
        "job: line 3: 812 Segmentation fault ./tide\n",
        "Error in f(x) : x is odd\nExecution halted\n",
        "job: line 3: python: command not found\n",
        "job: line 3: pyhton: command not found\n",
        "job: line 3: pyton3: command not found\n",
        "job: line 3: surn: command not found\n",
    ],
)
def test_a_completed_job_may_hide_a_death(why, log, death, footer):
    found = Diagnoser().ending(log(WORK + death + FOOTERS[footer])).death
    assert found
    assert found == why(WORK + death)


@pytest.mark.parametrize(
    "text",
    [
        KEY_ERROR + "step 1 loss 0.3\n",
        KEY_ERROR + "retrying with the defaults\n",
        "ERROR:root:upload failed\n" + KEY_ERROR,
        KEY_ERROR.replace("<module>", "fetch"),
        KEY_ERROR.replace("<module>", "_bootstrap"),
        "ERROR: the mesh has a hole\n",
        "Error in f(x) : x is odd\n",
        NO_MODULE,
        "job: line 3: nvtop: command not found\n",
        "job: line 3: script: command not found\n",
        "job: line 3: run: command not found\n",
        "job: line 9: 812 Killed ./monitor\n",
        "slurmstepd: error: *** STEP 7.0 ON cn1 CANCELLED AT 2026-01-01T00:00:00 ***\n",
    ],
)
def test_a_doubtful_death_is_not_flagged(log, text):
    assert Diagnoser().ending(log(WORK + text + "done\n")).death is None


def test_a_clean_log_is_read_once(log, monkeypatch):
    reads, read = [], Log.read
    monkeypatch.setattr(Log, "read", lambda self, at, length: reads.append(length) or read(self, at, length))
    assert Diagnoser().ending(log(WORK * 999)).death is None
    assert reads == [16 * 1024]


def test_the_users_own_last_frame_is_found(why):
    own = '  File "/home/ada/model.py", line 12, in forward\n    return layer(x)\n'
    others = '  File "/v/lib/python3.12/site-packages/nn.py", line 7, in f\n'
    others += '  File "/usr/lib/python3.12/os.py", line 1, in g\n'
    assert why(TRACEBACK + own + others + "KeyError: 'lr'\n").frame == SourceLine(
        "/home/ada/model.py", 12, len(TRACEBACK)
    )
    assert why("Traceback (most recent call last):\n" + others + "KeyError: 'lr'\n").frame is None
    assert why('  File "b.py", line 2\n    x =\nSyntaxError: invalid syntax\n').frame == SourceLine("b.py", 2, 0)


def test_a_frame_belongs_to_the_rank_that_raised(why):
    lines = [f"[rank{rank}]: {line}\n" for line in TRACEBACK.splitlines() for rank in (0, 1)]
    text = "".join(lines) + '[rank1]:   File "b.py", line 8, in wait\n' + "[rank0]: KeyError: 'lr'\n"
    assert why(text).frame[:2] == ("a.py", 3)


@pytest.mark.parametrize("piece", ["a", "a.", "/a", " ", "[", "'", "error ", "1: ", "Error: ", "KeyError"])
def test_long_lines_take_no_longer_than_short_ones(why, piece):
    def seconds(repeats):
        start = time.process_time()
        why(f"{TRACEBACK}OSError: No such file {piece * repeats}\nERROR {piece * repeats}\n")
        return time.process_time() - start

    assert seconds(200_000) < 0.2 + 3 * seconds(2000)


@pytest.mark.parametrize("stray", ["SystemError: error return without exception set", "ValueError: bad row 3"])
def test_an_exception_with_no_traceback_yields_to_the_one_that_ended_the_program(why, stray):
    assert why(f"{WORK}{stray}\n{TRACEBACK}MemoryError\n").cause == "host-oom"
    assert why(f"{WORK}{stray}\nloading\n{KEY_ERROR}").summary == "KeyError: 'lr'"
    assert why(f"{WORK}{TRACEBACK}{stray}\n{KEY_ERROR}").evidence == stray
