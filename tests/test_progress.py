"""What one look at a log's end shows, and what it rightly leaves out."""

import math
import time

import pytest

from slurmtui.logs.files import open_log
from slurmtui.progress.curve import POINTS, WINDOW, curve
from slurmtui.progress.follower import Follower
from slurmtui.progress.formats import check_patterns
from slurmtui.progress.parameters import MOST_PARAMETERS, RunLength, head_parameters, totals_in
from slurmtui.system.errors import BadInput

UP = "\x1b[A"


def bar(done, total, label="", after="", pace=1):
    elapsed, left = (time.strftime("%H:%M:%S", time.gmtime(steps * pace)) for steps in (done, total - done))
    return f"\r{label}{100 * done // total:3}%|██▍   | {done}/{total} [{elapsed}<{left}, {pace:.2f}s/it{after}]"


@pytest.fixture
def read(tmp_path):
    def read(*texts, patterns=(), parameters=None):
        follower = Follower(None, patterns)
        follower.expect(parameters or {})
        for name, text in zip(("out", "err"), (*texts, ""), strict=False):
            (tmp_path / name).write_text(text)
        with open_log(str(tmp_path / "out")) as out, open_log(str(tmp_path / "err")) as err:
            return follower.look({"out": out, "err": err}, out.mtime)

    return read


SHOWN = {
    "tqdm": (bar(30, 120, after=", loss=0.5"), 0.25, 0.5),
    "Hugging Face": (bar(40, 80) + "\r \r{'loss': '1.5', 'epoch': '1.1'}\n{'eval_loss': '9.0'}\n", 0.5, 1.5),
    "its evaluation": (bar(40, 80) + "\n" + bar(6, 7) + UP, 0.5, None),
    "its last word": (bar(8, 8) + "{'loss': 0.2}\n{'train_runtime': 7.1, 'train_loss': 2.5}\n", 1, 0.2),
    "nested bars": (bar(1, 4, "Epochs: ", pace=10) + "\n" + bar(5, 10, after=", loss=2") + UP, 0.375, 2),
    "a nested bar with padding": (bar(1, 4, "Epochs: ", pace=10) + "\n" + bar(5, 10) + "  " + UP, 0.375, None),
    "a bar over epochs": (bar(1, 4, "Epoch: "), 0.25, None),
    "two losses": ("iteration 1/4 | lm loss: 9.5 | sop loss: 0.5\n", 0.25, 9.5),
    "a loss before training": ("loss: 9.0\n" + "".join(f"ep {n}/4 train_loss=0.{n}\n" for n in (1, 2, 3)), 0.75, 0.3),
    "one long epoch": ("max_steps=400\nepoch 0 step 100/400 loss 1.5\n", 0.25, 1.5),
    "an epoch's bar": (bar(5, 10, "Epoch 2/5: "), 0.3, None),
    "Lightning and Rich": ("Epoch 1/3 ━━━━━━━ 5/10 0:00:05 • 0:00:05 1.00it/s train_loss: 0.7\n", 0.375, 0.7),
    "Keras": ("Epoch 3/4\n\x1b[1m 5/10\x1b[0m ━━━━━━━━━━━━━━━━━━━━ 1s 200ms/step - loss: 0.25\n", 0.625, 0.25),
    "Megatron": (" iteration  5/  50 | time per iteration (ms): 9 | lm loss: 2.5E+00 | loss scale: 8.0\n", 0.1, 2.5),
    "NeMo, resumed": ("Training epoch 1, iteration 0/200 | global_step: 50 | reduced_train_loss: 3.5\n", 0.25, 3.5),
    "epochs": ("epoch 3/10 train loss 0.4 val loss 0.9\n", 0.3, 0.4),
    "steps in epochs": ("Epoch [2/4], Step [50/100], Loss: 0.1\nTest set: Average loss: 0.8\n", 0.375, 0.1),
    "steps through epochs": ("".join(f"epoch {n}/10 step {n * 10}/100 loss 1.0\n" for n in range(1, 6)), 0.5, 1),
    "Snakemake": ("3 of 12 steps (25%) done\nrule align:\n", 0.25, None),
    "GROMACS": ("4000 steps,  8.0 ps.\n\rstep 1000, remaining wall clock time:  30 s ", 0.25, None),
    "a total at the head": ("max_iters = 400\niter 100: loss 2.25, time 80ms\n", 0.25, 2.25),
    "a job that only evaluates": (bar(100, 1000, "Evaluating: "), 0.1, None),
    "a short bar within a long one": (bar(100, 1000) + "\n" + bar(3, 4, "Sampling: "), 0.1, None),
    "epochs without a total": (bar(5, 10, "Epoch 3: ", ", v_num=1, train_loss=0.5"), None, 0.5),
    "a bar that starts again": (bar(10, 10) + "\n" + bar(0, 10) + bar(4, 10), None, None),
    "states glued together": ((bar(1, 50, pace=60) + bar(2, 50, pace=60)).replace("\r", "") + "killed\n", 0.04, None),
    "thousands": ("step 12,000/48,000 | loss 2.1 | eta 3h\n", 0.25, 2.1),
    "episodes": ("Episode 25/100 step 7/10 reward 3\n", 0.25, None),
    "any count that rises": ("wrote 100/800 tiles\nwrote 200/800 tiles\n", 0.25, None),
    "epochs in brackets": ("[2/4][50/100] loss 1.5\n", 0.375, 1.5),
    "steps that stand where the epoch does": ("epoch 4/10 step 1750/5000 loss 1.5\n", 0.35, 1.5),
    "few epochs, and steps without a total": ("Epoch 1/1\nstep 4500 loss 0.3\n", None, 0.3),
    "an epoch ends in its validation": ("Epoch 1/4\ntrain loss: 0.3\nval loss: 0.5\n", 0.25, 0.3),
    "folds in turn": ("Fold 1/4\nepoch 8/8 loss 0.2\nFold 2/4\nepoch 4/8 loss 0.5\n", 0.375, 0.5),
    "a fold that may be one of many": ("Fold 2/4\nepoch 4/8 loss 0.5\n", None, 0.5),
    "epochs that start again": ("epoch 8/8 loss 0.2\ndone\nepoch 1/8 loss 0.5\n", None, 0.5),
    "a bar after the training's": (bar(90, 90, after=", loss=0.4") + "\n" + bar(20, 70), None, 0.4),
    "a count far behind the steps": ("iter 3999 loss 2.5\n[11/24 10:00:00] done 11/5000. ETA=0:04:39\n", None, 2.5),
    "training as a script's stage": ("[3/4] training\nloss 0.5\n", None, 0.5),
    "terms and their total": ("step 9 | cls loss: 0.5 | box loss: 1.0 | total loss: 1.5\n", None, 1.5),
    "terms without a total": ("step 9 d_loss=0.5 g_loss=1.0\n", None, None),
    "terms on lines of their own": ("epoch 3\nGenerator loss: 1.2\nDiscriminator loss: 0.4\n", None, None),
    "a single term": ("step 9 mse_loss=0.5\n", None, 0.5),
    "an epoch's mean": (bar(9, 9, "Epoch 1/4: ", ", loss=0.9") + "\nTrain Loss: 0.7\n", 0.25, 0.7),
    "a loss under a heading": ("step 9 loss 0.4\nRunning validation\nloss: 0.8\n", None, 0.4),
    "a dev set": ("epoch 3 train: loss 0.3\nepoch 3 dev: loss 0.5\n", None, 0.3),
    "a loss that is recalled": ("step 9 loss 0.4\nNew best model saved with loss: 0.8\n", None, 0.4),
    "a bar that begins after the last loss": ("{'loss': 1.5}\n" + bar(0, 90) + bar(30, 90), None, 1.5),
    "and goes on through the next": ("loss 2.5\n" + bar(0, 90) + bar(30, 90) + "\nloss 1.5\n", 1 / 3, 1.5),
    "a validation that looks like training": (
        "Epoch 1/4\n" + bar(90, 90, after=", loss=0.4") + "\n" + bar(5, 20, after=", loss=0.9"), 0.25, 0.4
    ),
    "epochs within rounds": ("Round 5/20\nepoch 1/2 loss 0.5\nRound 6/20\n", 0.3, 0.5),
    "JSON": ('{"current_steps": 25, "total_steps": 100, "loss": 4.5, "eval_loss": null}\n', 0.25, 4.5),
    "a percentage that rises": ("".join(f"{n}% done. 0:30:00 remaining\n" for n in (23, 24, 25)), 0.25, None),
    "a table of percentages": ("".join(f"{n}.0%,300.2,0:42\n" for n in (15, 20, 25)), 0.25, None),
    "scaled numbers": ("\r 25%|██▍   | 1.25k/5.00k [10:00<30:00, 2.08it/s]", 0.25, None),
    "a round total": ("10:00:00 [400/2000] loss 0.6\n10:00:09 [500/2000] loss 0.5\n", 0.25, 0.5),
    "a result of validation": ("epoch 1/4 val_acc=0.9\n", 0.25, None),
}  # fmt: skip
NOT_PROGRESS = [
    "55% complete for a.fastq\n60% complete for a.fastq\n65% complete for a.fastq\n",
    "Hello from process 1 of 16\nHello from process 2 of 16\n",
    "[3/3] c++ a.o -shared -o fused.so\n",
    bar(3, 8),
    bar(500, 500, "Embedding: "),
    bar(100, 400, "[3/10] Train: "),
    "Retrying 1/5 in 3s\nRetrying 2/5 in 3s\n",
    "done 70/100\ndone 60/100\ndone 70/100\ndone 80/100\n",
    "wrote 600/750 tiles\nwrote 700/750 tiles\n",
    bar(1, 4, "Loading checkpoint shards: "),
    bar(1, 4, "Map (num_proc=8): "),
    bar(1, 2, "Sanity Checking DataLoader 0: "),
    bar(100, 1000, "Validation: "),
    bar(3, 9, "Indexing: "),
    bar(3, 9, "Fold 2: "),
    "\rmodel.bin:  40%|██  | 400M/1.00G [00:04<00:06, 99.0MB/s]",
    "accuracy 91/100 (91%)\nGPU 0: 98% busy, 12/80 GB\n0% packet loss\n",
    "Namespace(loss_weight=0.5, aux_loss=1.0, max_steps=100)\n",
    "best model at epoch 4/10\n",
]


@pytest.mark.parametrize(("text", "fraction", "loss"), SHOWN.values(), ids=SHOWN)
def test_the_share_is_the_whole_runs_and_the_loss_is_the_trainings(read, text, fraction, loss):
    progress = read(text)
    assert (progress.fraction, progress.loss) == (pytest.approx(fraction), loss)


@pytest.mark.parametrize("text", NOT_PROGRESS)
def test_nothing_is_shown_rather_than_something_wrong(read, text):
    assert read(text).as_json() is None


def test_the_jobs_parameters_give_lightning_its_total(read):
    text = bar(10, 10, "Epoch 0: ") + bar(0, 10, "Epoch 0: ")
    assert read(text, parameters={"trainer.max_epochs": "4"}).fraction == 0.25
    assert read(text + bar(5, 10, "Epoch 1: "), parameters={"max-epochs": "4"}).fraction == 0.375


def test_a_job_that_was_given_its_fold_does_only_that_one(read):
    assert read("Fold 2/4\nepoch 4/8 loss 0.5\n", parameters={"fold": "2"}).fraction == 0.5


def test_several_losses_keep_their_names_and_are_still_watched_for_nan(read):
    progress = read("".join(f"step {n} lr=0.1 d_loss=nan g_loss=1.5\n" for n in range(5)))
    assert [name for name, _ in progress.metrics] == ["d_loss", "g_loss", "lr"]
    assert progress.bad_loss.kind == "NaN"


def test_the_epoch_and_loss_of_one_file_join_the_bar_of_another(read):
    progress = read("Epoch 1/4\nloss: 0.5\nEpoch 2/4\n", bar(5, 10))
    assert (progress.fraction, progress.loss) == (0.375, 0.5)


def test_an_epoch_far_behind_its_bar_is_found(read):
    steps = "".join(f"\r{n}/4000 [=====>........................] - ETA: 9s - loss: 0.5" for n in range(2001))
    assert read("Epoch 2/2\n" + steps).fraction == 0.75


def test_a_time_left_without_a_total_gives_a_finish_and_no_share(read):
    progress = read("TIMING: 500  CPU: 1.1, 0.01/step  Wall: 1.1, 0.01/step, 2.5 hours remaining, 9 MB\n")
    assert (progress.fraction, progress.finish) == (None, progress.rhythm.last_output + 9000)


def test_a_tensors_device_is_no_metric(read):
    assert read("step 1/9 loss: tensor(0.5, device='cuda:0')\n").metrics == (("loss", 0.5),)


def test_a_users_pattern_adds_counts_and_metrics(read):
    progress = read("Sweep 3 von 12 E=-1.5\n", patterns=[r"Sweep (?P<done>\d+) von (?P<total>\d+) E=(?P<energy>\S+)"])
    assert progress.as_json() == {"fraction": 0.25, "finish": None, "metrics": {"energy": -1.5}}


@pytest.mark.parametrize("value", ["nan", "inf", "-1", "0", "x", "1e999", "9" * 400])
@pytest.mark.parametrize("group", ["done", "total", "percent", "epoch", "epochs", "step", "left", "pace", "finish"])
def test_a_users_pattern_may_catch_anything(read, group, value):
    progress = read(f"1 4 {value}\n", patterns=[r"(?P<done>1) (?P<total>4)", rf"4 (?P<{group}>\S+)"])
    assert progress.fraction is None or 0 <= progress.fraction <= 1
    progress.as_json()


@pytest.mark.parametrize("pattern", ["(", r"loss \d+"])
def test_a_useless_pattern_is_refused(pattern):
    with pytest.raises(BadInput):
        check_patterns([pattern])


def test_records_with_nan_are_equal_and_json_has_null(read):
    text = "step 1 loss nan acc inf\n"
    assert read(text).metrics == read(text).metrics == (("loss", math.nan), ("acc", math.inf))
    assert read(text).as_json()["metrics"] == {"loss": None, "acc": None}


def test_a_later_attempt_can_be_told_to_have_got_further(read):
    assert read(bar(9, 10, "Epoch 2: ")).position < read(bar(1, 10, "Epoch 3: ")).position
    assert read("hello\n").position is None


@pytest.mark.parametrize(
    "piece", ["1", "1/", "a=", "loss ", "epoch 1 ", "a:", "'a", "[", " ", "\r", "\x1b[", "a.", "1<"]
)
def test_long_lines_take_no_long_time(read, piece):
    start = time.process_time()
    read(piece * 1_000_000)
    read((piece * 15_000 + "\n") * 50)
    assert time.process_time() - start < 2


@pytest.mark.parametrize(
    "head",
    [
        "Namespace(lr=0.1, name='a b', sizes=[1, 2])",
        "{'lr': 0.1, 'name': 'a b', 'sizes': [1, 2]}",
        'lr=0.1 name="a b" sizes=[1, 2] api_key=abcdefgh',
        "lr: 0.1\nname: 'a b'\nsizes: [1, 2]\nWarning: slow\nstep 1 loss=2.5 acc=0.1",
        "lr = 0.1\nname = 'a b'\nsizes = [1, 2]\nStep 1 of 100  energy = -1321.5",
        "lr = 0.1\nname = 'a b'\nsizes = [1, 2]\n10:00:01 md: cycle 1, energy: -1321.5",
        "2026-01-01 10:00:00 - INFO - lr: 0.1\n  name ........ 'a b'\nsizes = [1, 2]",
    ],
)
def test_parameters_at_the_head(head):
    assert head_parameters(head.encode()) == {"lr": "0.1", "name": "a b", "sizes": "[1, 2]"}


def test_parameters_keep_their_section_and_are_bounded():
    assert head_parameters(b"model:\n  depth: 4\nseed: 1\n") == {"model.depth": "4", "seed": "1"}
    assert len(head_parameters("".join(f"p{n}=1\n" for n in range(9999)).encode())) == MOST_PARAMETERS


@pytest.mark.parametrize(
    "line",
    [
        "slurmstepd-cpu03: error: StepId=8.batch exceeded memory limit (168505344 > 104857600), being killed",
        " 3: slurmstepd: error: Detected 1 oom_kill event in StepId=8.0",
        "[2026-05-28T10:00:00.123] error: Detected 1 oom_kill event in StepId=8.batch",
        "srun: Terminating StepId=8.0",
    ],
)
def test_slurms_own_lines_give_no_parameters(line):
    assert head_parameters(f"{line}\nlr=0.1\n".encode()) == {"lr": "0.1"}


def test_only_a_runs_own_length_is_a_total():
    assert totals_in({"epochs": "3", "warmup_epochs": "1", "max_steps": "-1", "eval_steps": "5"}) == RunLength(3, None)
    assert totals_in({"epochs": "3", "max_epochs": "4"}) == RunLength()


def test_a_curve_samples_a_large_log(tmp_path, monkeypatch):
    (tmp_path / "log").write_text("".join(f"step {n} loss {1 / n:.9f}\n" for n in range(1, 200_000)))
    with open_log(str(tmp_path / "log")) as log:
        lengths, read = [], type(log).read
        monkeypatch.setattr(type(log), "read", lambda log, at, length: lengths.append(length) or read(log, at, length))
        axis, points = curve(log)
    assert (axis, len(points)) == ("step", POINTS)
    assert sum(lengths) <= POINTS * WINDOW
    assert all(loss == pytest.approx(1 / step, abs=1e-9) for step, loss in points)


def test_a_curve_goes_by_epochs_when_steps_start_anew(tmp_path):
    (tmp_path / "log").write_text("".join(f"epoch {e} step {n}/2 loss {e}.{n}\n" for e in (1, 2) for n in (1, 2)))
    with open_log(str(tmp_path / "log")) as log:
        assert curve(log) == ("epoch", ((0.5, 1.1), (1, 1.2), (1.5, 2.1), (2, 2.2)))
        assert curve(log, "reward").points == ()
