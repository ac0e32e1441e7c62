"""Following a run through time: its finish, its warnings, and the bytes that are read."""

import os
import time

import pytest

from slurmtui.logs.files import Log, open_log
from slurmtui.progress.follower import TAIL, Follower
from slurmtui.progress.trouble import Trouble, trouble
from tests.test_progress import bar

START = 1_800_000_000
HOUR = 3600


class Run:
    """A job's log, on a clock of its own."""

    def __init__(self, path):
        self.path, self.now, self.follower = path, START, Follower(START)
        path.touch()

    def write(self, text, after=0):
        self.now += after
        with self.path.open("a") as file:
            file.write(text)
        os.utime(self.path, (self.now, self.now))

    def look(self, after=0, once=False):
        self.now += after
        with open_log(str(self.path)) as log:
            return (Follower(START) if once else self.follower).look({"log": log}, self.now)

    def steps(self, numbers, line="step {}/1000 loss 0.5\n".format, pace=10, watched=True):
        for number in numbers:
            self.write(line(number), pace)
            if watched:
                self.look()

    def trouble(self, limit=None, after=0, once=False):
        return trouble(self.look(after, once), START, limit, self.now)

    def warnings(self, limit=None, after=0, once=False):
        return dict(self.trouble(limit, after, once).warnings)


@pytest.fixture
def run(tmp_path):
    return Run(tmp_path / "log")


def stamped(run):
    return lambda n: time.strftime(f"%Y-%m-%d %H:%M:%S step {n}/1000 loss 0.5\n", time.gmtime(run.now))


def test_neither_a_slow_start_nor_a_checkpoint_counts_as_pace(run):
    run.write("loading\n", HOUR)
    run.steps(range(501, 520))
    assert run.look().needed == pytest.approx(HOUR + 5000)


def test_one_look_takes_the_pace_from_the_logs_own_clock(run):
    run.write("loading\n", HOUR)
    run.steps(range(501, 600), stamped(run), watched=False)
    assert run.look().needed == pytest.approx(HOUR + 5000)


def test_one_look_at_a_log_without_a_clock_allows_for_a_checkpoint(run):
    run.steps(range(501, 700), watched=False)
    assert run.look().needed == pytest.approx(5000)


def test_an_overrun_is_told_early_and_a_run_that_fits_is_left_alone(run):
    for step in range(1, 100):
        run.steps([step])
        assert run.warnings(limit=10_100) == {}
    assert run.warnings(limit=2 * HOUR) == {"overrun": "needs 2h47, has 2h00"}


@pytest.mark.parametrize(("pace", "warnings"), [(10, []), (100, ["overrun"])])
def test_an_overrun_is_only_a_remark_until_a_step_has_been_timed(run, pace, warnings):
    run.write("loading\n", HOUR)
    run.steps(range(1, 101), watched=False)
    assert run.trouble(limit=4 * HOUR) == Trouble((), "may need 12h47, has 4h00", may_overrun=True)
    assert run.warnings(limit=4 * HOUR, after=5) == {}
    run.steps([101], pace=pace - 5)
    assert (list(run.warnings(limit=4 * HOUR)), run.trouble(limit=4 * HOUR).remark) == (warnings, None)


def test_a_slow_first_step_is_no_overrun(run):
    run.write(bar(0, 1000) + bar(1, 1000, pace=80), 80)
    assert run.warnings(limit=HOUR) == {}


def test_a_job_that_timed_out_shows_what_it_needs(run):
    run.write("loading\n", 100)
    run.steps(range(1, 300), lambda n: bar(n, 1000, pace=10), watched=False)
    run.write("slurmstepd: error: *** JOB 7 ON n1 CANCELLED AT 2027-01-15T09:00:00 DUE TO TIME LIMIT ***\n")
    assert run.look(after=9 * HOUR).needed == pytest.approx(10_100)


def test_stages_give_no_finish(run):
    run.steps(range(1, 9), "{} of 10 steps (1%) done\n".format, pace=60)
    assert (run.look().fraction, run.look().finish) == (0.8, None)


def test_a_short_bar_late_in_a_job_is_not_the_run(run):
    run.write(bar(50, 100), 2 * HOUR)
    assert run.look().fraction is None


def test_a_finished_bar_is_not_the_run_if_the_job_goes_on(run):
    run.write(bar(100, 100), 100)
    assert (run.look().fraction, run.look(after=HOUR).fraction) == (1, None)


def test_nan_is_told_once_it_stays_and_until_it_ends(run):
    run.write("step 1199 loss 0.5\n" + "step 1200 loss nan\n" * 8)
    assert run.warnings() == {}
    run.steps(range(1201, 1210), "step {} loss nan\n".format, watched=False)
    assert run.warnings() == {"nan": "loss is NaN since step 1,200"}
    run.write("step 1210 loss 0.4\n")
    assert run.warnings() == {}


def test_one_look_finds_where_the_loss_went_bad_long_ago(run):
    run.write("".join(f"step {n} loss {'0.5' if n < 7777 else 'inf'}\n" for n in range(50_000)))
    assert run.warnings() == {"nan": "loss is inf since step 7,777"}


def test_the_nan_that_hugging_face_prints_as_0(run):
    run.write("{'loss': '0', 'grad_norm': 'nan', 'epoch': '0.5'}\n" * 3)
    assert run.warnings() == {"nan": "loss is NaN"}


@pytest.mark.parametrize("once", [False, True])
def test_silence_is_a_remark_and_then_a_warning(run, once):
    run.steps(range(1, 30))
    assert run.trouble(after=200, once=once) == Trouble()
    assert run.trouble(after=160, once=once) == Trouble(remark="last output 6m ago")
    assert run.warnings(after=1500, once=once) == {"silent": "silent for 31m"}


def test_a_long_gap_that_ended_well_makes_room_for_the_next(run):
    run.steps(range(1, 30))
    run.look(after=1200)
    run.steps(range(30, 60))
    assert run.warnings(after=3500) == {}
    assert "silent" in run.warnings(after=200)


def test_a_job_that_only_spoke_on_starting_is_never_silent(run):
    run.write("module loaded\n" * 500, 5)
    assert run.trouble(after=9 * HOUR) == Trouble()


@pytest.mark.parametrize(("last", "warned"), [(37, True), (50, False), (100, False)])
def test_a_stop_in_the_middle_of_an_epoch_is_told_sooner(run, last, warned):
    run.steps(range(last + 1), lambda n: bar(n, 100, "Epoch 1/9: "), pace=1)
    assert ("silent" in run.warnings(after=700)) == warned


def test_a_number_cut_by_a_buffer_waits_for_its_rest(run):
    run.steps(range(1, 300), watched=False)
    run.write("step 300/300")
    assert run.look().fraction == 0.299
    run.write("0 loss 0.25\n")
    assert (run.look().fraction, run.look().loss) == (0.1, 0.25)


def test_a_log_that_was_emptied_is_read_anew(run):
    run.steps(range(1, 30))
    run.path.write_text("")
    run.write("starting again\n" * 100, 5)
    assert run.look().as_json() is None


def test_an_earlier_jobs_log_is_not_this_ones(run):
    run.write("step 900/1000 loss 0.5\n", -HOUR)
    assert run.look(after=HOUR).as_json() is None


def test_later_looks_read_little_and_an_unchanged_log_gives_an_equal_record(run, monkeypatch):
    run.steps(range(1, 30))
    lengths, read = [], Log.read
    monkeypatch.setattr(Log, "read", lambda log, at, length: lengths.append(len(data := read(log, at, length))) or data)
    assert run.look(after=10) == run.look(after=10)
    assert sum(lengths) <= 512
    run.write(bar(40, 1000) * 200_000)
    assert run.look().fraction == 0.04
    assert sum(lengths) <= TAIL + 1024


def test_parameters_that_are_printed_after_the_first_look_count(run):
    run.write("starting\n", 1)
    run.look()
    run.write("Namespace(lr=0.1, epochs=4)\nepoch 1 loss 0.5 acc=0.1\n", 20)
    assert (run.look().fraction, run.follower.parameters) == (0.25, {"lr": "0.1", "epochs": "4"})
