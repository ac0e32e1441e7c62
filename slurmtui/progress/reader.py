"""Where a run stands, from its lines in order: which count is the whole run's, and which number is the loss."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from slurmtui.progress.formats import EVALUATION, Scope, compiled
from slurmtui.progress.line import Count, Epoch, Line, read_line
from slurmtui.progress.loops import Loops, is_validation_of, replaces, same_loop
from slurmtui.progress.losses import LossName
from slurmtui.progress.metrics import MOST_METRICS
from slurmtui.progress.parameters import RunLength
from slurmtui.progress.repeats import Repeats
from slurmtui.system.workers import let_keys_through

_LONG_EVALUATION = 600
_SHORT_CHORE = 10  # seconds, and three times that for a bar with a name
_FEW_EPOCHS = 5
STAYS = 3  # steps in a row, as half precision overflows now and then and recovers


class Share(NamedTuple):
    """The share done of the whole run, with the program's own word on the seconds left."""

    fraction: float | None = None
    left: float | None = None
    source: Count | None = None  # the count that gave the fraction, unless epochs or a parameter did


class BadLoss(NamedTuple):
    """The loss is NaN or infinite."""

    kind: str  # "NaN" or "inf"
    step: int | None  # since when, if the log shows it
    epoch: int | None
    times: int  # how often in a row, counted up to STAYS


class Reader:
    """Takes the lines of one job. Its files share a reader, as the loss may be in one and the bar in another."""

    def __init__(self, patterns: Sequence[str] = (), totals: RunLength | None = None) -> None:
        self.totals = totals or RunLength()
        self.metrics: dict[str, float] = {}
        self.run: Count | None = None
        self.part: Count | None = None  # of the current epoch
        self.epoch: Epoch | None = None
        self.step: int | None = None
        self.finish: float | None = None  # as the program states it
        self.bad_loss: BadLoss | None = None
        self.from_zero = False
        self.paused: bool | None = None
        self.last_work: Line | None = None
        self.file = ""  # that the lines come from. Only within a file is their order known.
        self.work_lines = 0
        self.loss_lines = 0
        self._patterns = patterns
        self._left: float | None = None
        self._loss_name = LossName()
        self._loss_place: tuple[Epoch | None, int | None] | None = None
        self._loss_step = 0  # the last step that had a loss beside it
        self._loss_file: str | None = None
        self._loss_has_counts = False  # beside it, on its line
        self._began_after_loss = False  # of the run's loop, and no loss has come since
        self._follows_heading = False
        self._newer_loss: float | None = None  # under another name, such as an epoch's mean after its steps' losses
        self._has_summed_up = False
        self._loops = Loops()
        self._repeats = Repeats()
        self._shows_pauses = False

    def feed(self, lines: Iterable[bytes]) -> None:
        for raw in lines:
            self._take(read_line(raw, self._patterns))
            let_keys_through()

    def share(self) -> Share:
        share = self._share_of_training()
        if self._repeats.are_likely(self.totals.one_fold) and not self._repeats.are_counted_by(share.source):
            return Share(self._repeats.share_of_all(share.fraction))
        return share

    def last_metrics(self) -> dict[str, float]:
        """The metrics to show. There is a "loss" only if the log leaves no doubt which that is."""
        metrics = dict(self.metrics)
        if self._loss_name.is_one_of_several:
            metrics.pop("loss", None)
        elif self._newer_loss is not None:
            metrics["loss"] = self._newer_loss
        return metrics

    def has_one_loss(self) -> bool:
        return not self._loss_name.is_one_of_several

    def current_step(self) -> int | None:
        """The run's step if the log has one, or else the epoch's."""
        count = self.run or self.part
        if self.step is None and count:
            return int(count.done)
        return self.step

    def epochs_before(self) -> int:
        if self.epoch is None:
            return 0
        return self.epoch.number if self.from_zero else self.epoch.number - 1

    def stays_bad(self) -> bool:
        return self.bad_loss is not None and self.bad_loss.times >= STAYS

    def _take(self, line: Line) -> None:
        if line.steps:
            self.totals = self.totals._replace(steps=line.steps)
        if line.repeat:
            self._repeats.take(line.repeat)
        if line.count and line.count.scope is Scope.UNSURE:
            line.count = self._if_the_runs(line.count)
        if line.aside and self._is_the_work(line):
            line.aside = False
        elif self._is_unnamed_validation(line):
            line.aside, line.metrics = True, {}
        counts = bool(line.count or line.epoch) or line.step is not None or line.left is not None
        if counts and not line.aside:
            self._take_counts(line)
        elif line.count and not line.nested:
            self._note_later_loop()
        has_loss = self._take_metrics(line, counts)
        self._follows_heading = line.aside and not line.metrics
        self._note_work_or_pause(line, counts, has_loss)

    def _note_work_or_pause(self, line: Line, counts: bool, has_loss: bool) -> None:
        if line.aside and not has_loss:
            self.paused = True
            self._shows_pauses |= self.work_lines > 0 and line.count is not None
        elif counts or has_loss:
            self.work_lines += 1
            self.paused = False if self._is_between_pauses(line) else None
        elif self.paused is False:
            self.paused = None

    def _is_unnamed_validation(self, line: Line) -> bool:
        trained = self.part or self.run
        return bool(self.epoch and not line.epoch and trained and line.count and is_validation_of(trained, line.count))

    def _if_the_runs(self, count: Count) -> Count | None:
        """A bare count is the last resort, for a log that counts in no other way."""
        has_better = self.epoch or self.part or self.step is not None
        if has_better or (self.run and self.run.scope not in (Scope.UNSURE, Scope.STAGES)):
            return None
        if self._loops.is_under_way(count):
            return count
        if self.run and self.run.total == count.total:
            self.run = None
        return None

    def _note_later_loop(self) -> None:
        """A bar that has ended, and is followed by another such as a validation's, was only a part."""
        if self.run and self.run.share == 1 and self.run.scope is Scope.EITHER:
            self.run = self.run._replace(scope=Scope.EPOCH)

    def _share_of_training(self) -> Share:
        run = self.run
        if run and self._covers_run(run):
            return self._share_by_count(run)
        if self.epoch and (self.epoch.total or self.totals.epochs):
            is_of_epoch = run and run.scope in (Scope.EITHER, Scope.EPOCH)
            return self._share_by_epoch(self.epoch, self.part or (run if is_of_epoch else None))
        steps = self.totals.steps
        if steps and self.step is not None and self.step <= steps and not (self.epoch or self.part):
            return Share(self.step / steps, self._left)
        return Share(None, self._left)

    def _covers_run(self, count: Count) -> bool:
        if count.scope is Scope.RUN or count.total == self.totals.steps:
            return True
        if count.scope is Scope.EPOCH:
            return False
        if count.scope is Scope.STAGES:
            # Training is one stage of a script, and takes nearly all of its time.
            return count.share < 1 and not (self.epoch or self.loss_lines)
        if self.epoch is None:
            return not self._is_side_task(count)
        epochs = self.epoch.total or self.totals.epochs
        if not epochs:
            return count.done > 1 and abs(count.done - self.epoch.number) <= 1  # a bar over the epochs themselves
        before = self.epochs_before()
        # Steps that go through all epochs are a multiple of them, and stand where the epoch does.
        may_go_through = before > 0 and epochs >= _FEW_EPOCHS and count.total % epochs == 0
        return count.total == epochs or (may_go_through and before <= count.share * epochs <= before + 1)

    def _is_side_task(self, count: Count) -> bool:
        """A loop such as a download's cannot always be told by its words."""
        if count.has_loss:
            return False
        if self.loss_lines:
            return self._began_after_loss or count.done < self._loss_step / 2
        if count.label and count.share == 1:
            return True  # The job goes on after it.
        return count.elapsed is not None and count.duration < _SHORT_CHORE * (3 if count.label else 1)

    def _share_by_count(self, run: Count) -> Share:
        left = run.left if self._left is None else self._left
        over_epochs = "epoch" in run.label or run.total == self.totals.epochs
        if not (self.part and over_epochs and run.share < 1):
            return Share(run.share, left, run)
        remaining = run.total - run.done - self.part.share
        each = run.left / (run.total - run.done) if run.left else self.part.duration
        return Share(1 - remaining / run.total, remaining * each or None, run)

    def _share_by_epoch(self, epoch: Epoch, part: Count | None) -> Share:
        total = epoch.total + epoch.from_zero if epoch.total else self.totals.epochs
        before = self.epochs_before()
        if not total or before > total:
            return Share(None, self._left)
        if total < _FEW_EPOCHS and self.step is not None and not (part or epoch.ended):
            return Share(None, self._left)  # The steps go by, and the share would stand still for most of the run.
        done = min(total, before + (1 if epoch.ended else part.share if part else 0))
        left = self._left
        if left is None and part and part.duration and part.done > 2:
            left = (total - done) * part.duration
        return Share(done / total, left)

    def _is_the_work(self, line: Line) -> bool:
        """A long evaluation in a job that shows no training is what the job is for."""
        bar = line.count
        if bar is None or line.nested or self.epoch or self.loss_lines or not compiled(EVALUATION).search(line.text):
            return False
        if self.run:
            return bar.label == self.run.label
        return bar.duration >= _LONG_EVALUATION

    def _take_counts(self, line: Line) -> None:
        run = self.run
        if run and not line.count and (run.scope is Scope.UNSURE or (run.share == 1 and not self.metrics)):
            self.run = None  # Work goes on after that loop, so it only prepared for it.
        if line.epoch:
            self._take_epoch(line.epoch)
        if line.count:
            self._take_count(line.count, line.nested)
        if line.step is not None or line.count:
            self.step = line.step
        if line.left is not None or line.count:
            self._left = line.left
        self.finish = line.finish
        self.last_work = line

    def _take_epoch(self, epoch: Epoch) -> None:
        self.from_zero |= epoch.from_zero or epoch.number == 0
        old = self.epoch
        if old and old.number != epoch.number:
            self.part = None
            self._repeats.take_epochs(old, epoch)
            if self.run and self.run.share == 1 and self.run.scope is not Scope.RUN:
                self.run = None
        if old and not epoch.total:
            epoch = epoch._replace(total=old.total, from_zero=old.from_zero)
        self.epoch = epoch

    def _take_count(self, count: Count, nested: bool) -> None:
        epoch = self.epoch.number if self.epoch else None
        count = count._replace(scope=Scope.EPOCH if nested else self._loops.judge(count, epoch))
        if count.scope is Scope.EPOCH:
            if self.run and same_loop(self.run, count) and not nested:
                self.run = None
            if self.part and count.done == 0:
                return  # Lightning empties its bar before it names the next epoch.
            if self.part is None or same_loop(self.part, count) or count.duration >= self.part.duration:
                self.part = count
        elif self.run is None or replaces(self.run, count):
            if self.run and self.run.done != count.done:
                self.part = None
            if self.run is None or not same_loop(self.run, count):
                self._began_after_loss = count.done == 0 and self._loss_file == self.file
            self.run = count
        else:
            self._note_later_loop()

    def _take_metrics(self, line: Line, counts: bool) -> bool:
        """Returns whether the line has the training loss."""
        if not line.metrics:
            return False
        # Hugging Face ends a run with its mean as train_loss, which must not pass for the last loss.
        self._has_summed_up |= "train_runtime" in line.text
        metrics = dict(line.metrics)
        name = self._name_of_loss(line, counts)
        if name and self._loss_name.follow(name):
            self._take_loss(metrics[name], line, counts)
            if not self._loss_name.is_one_of_several:
                del metrics[name]
        elif name and not self._has_summed_up and math.isfinite(metrics[name]):
            self._newer_loss = metrics[name]
        if name or counts or line.aside or line.own or self._loss_name.is_one_of_several:
            self._keep(metrics)
        if self.epoch and not (counts or self.part) and self.step is None and "val_loss" in metrics:
            self.epoch = self.epoch._replace(ended=True)
        return name is not None

    def _name_of_loss(self, line: Line, counts: bool) -> str | None:
        name = self._loss_name.find(line.metrics, is_working=counts or self.work_lines > 0)
        if name is None or counts or "train" in name:
            return name
        # Alone under a heading such as "Validating", it is the validation's.
        if self._follows_heading or (self.paused and self._loss_has_counts):
            return None
        is_setting = not self.work_lines and line.metrics[name].is_integer() and "{" not in line.text
        return None if is_setting else name

    def _keep(self, metrics: dict[str, float]) -> None:
        for name, value in metrics.items():
            if name != "loss" and (name in self.metrics or len(self.metrics) < MOST_METRICS):
                self.metrics[name] = value

    def _take_loss(self, loss: float, line: Line, counts: bool) -> None:
        place = (self.epoch, self.current_step())
        is_new = not counts or place != self._loss_place  # A bar redraws a step, and every rank prints it.
        self._loss_place, self._loss_step, self._loss_file = place, line.step or 0, self.file
        self._loss_has_counts |= counts
        self._newer_loss = None
        if self.run and self.run.share < 1:
            self._began_after_loss = False
        was_finite = math.isfinite(self.metrics.get("loss", math.nan))
        self.metrics["loss"] = loss
        self.loss_lines += 1
        kind = "NaN" if math.isnan(loss) else "inf"
        if math.isfinite(loss):
            self.bad_loss = None
        elif self.bad_loss:
            self.bad_loss = self.bad_loss._replace(kind=kind, times=min(STAYS, self.bad_loss.times + is_new))
        elif was_finite:
            self.bad_loss = BadLoss(kind, self.current_step(), self._later_epoch(), 1)
        else:
            self.bad_loss = BadLoss(kind, None, None, 1)

    def _later_epoch(self) -> int | None:
        """The epoch, if the step alone would mislead as it may have started anew."""
        if self.run and self.run.scope is Scope.RUN:
            return int(self.run.done) + 1 if "epoch" in self.run.label else None
        if self.epoch and (self.epochs_before() or self.current_step() is None):
            return self.epoch.number
        return None

    def _is_between_pauses(self, line: Line) -> bool:
        """Runs pause at round steps and at the ends of epochs. Only a bar is sure to have shown the last step."""
        count = line.count
        if count is None or count.elapsed is None or count.done % 5 in (0, 4) or count.share > 0.9:
            return False
        return self._shows_pauses or count.scope is Scope.EPOCH
