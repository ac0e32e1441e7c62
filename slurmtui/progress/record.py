"""What is known of a run, as one immutable record."""

import math
from typing import NamedTuple

from slurmtui.progress.pace import Estimate
from slurmtui.progress.reader import BadLoss
from slurmtui.progress.rhythm import Rhythm


class Progress(NamedTuple):
    fraction: float | None = None  # of the whole run
    estimate: Estimate | None = None
    needed: float | None = None  # seconds from the job's start to the run's end
    epoch: int | None = None  # as the log numbers it
    step: int | None = None
    metrics: tuple[tuple[str, float], ...] = ()  # the loss first, then other losses
    losses: tuple[float, ...] = ()  # recent finite ones, oldest first
    bad_loss: BadLoss | None = None  # only once it has stayed so
    rhythm: Rhythm = Rhythm()

    @property
    def finish(self) -> float | None:
        return self.estimate.finish if self.estimate else None

    @property
    def loss(self) -> float | None:
        return dict(self.metrics).get("loss")

    @property
    def position(self) -> tuple[int, int] | None:
        """How far the run got. Of two attempts at the same work, the greater got further."""
        if self.epoch is None and self.step is None:
            return None
        return (self.epoch or 0, self.step or 0)

    def as_json(self) -> dict[str, object] | None:
        if self.fraction is None and self.finish is None and not self.metrics:
            return None
        return {
            "fraction": None if self.fraction is None else round(self.fraction, 6),
            "finish": None if self.finish is None else round(self.finish),
            "metrics": {name: value if math.isfinite(value) else None for name, value in self.metrics},
        }


def frozen(metrics: dict[str, float]) -> tuple[tuple[str, float], ...]:
    """Use one NaN object everywhere, or two records with a NaN in them would never compare equal."""
    pairs = [(name, math.nan if math.isnan(value) else value) for name, value in metrics.items()]
    return tuple(sorted(pairs, key=lambda pair: (pair[0] != "loss", "loss" not in pair[0])))
