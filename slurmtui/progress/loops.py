"""Telling a run's loop from an epoch's by how it behaves, where its words do not say."""

from typing import NamedTuple

from slurmtui.progress.formats import Scope
from slurmtui.progress.line import Count

_MOST_LOOPS = 8


class _Loop(NamedTuple):
    last: Count
    first_epoch: int | None  # in which it was first seen under way
    scope: Scope


class _Tally(NamedTuple):
    done: float
    stride: float = 0
    rises: int = 0
    has_fallen: bool = False


class Loops:
    """A loop that ends and starts again is an epoch's. One that goes on through epochs is the run's."""

    def __init__(self) -> None:
        self._loops: dict[tuple[str, float], _Loop] = {}
        self._tallies: dict[tuple[str, float], _Tally] = {}

    def is_under_way(self, count: Count) -> bool:
        """Whether a bare count rises as a loop's does, and has further to go. A score goes up and down."""
        key = (count.label, count.total)
        tally = self._tallies.pop(key, _Tally(count.done))
        stride = count.done - tally.done
        if stride:
            tally = _Tally(count.done, stride, tally.rises + 1, tally.has_fallen or stride < 0)
        self._tallies[key] = tally
        if len(self._tallies) > _MOST_LOOPS:
            del self._tallies[next(iter(self._tallies))]
        if tally.has_fallen or not tally.rises or tally.done + tally.stride > count.total:
            return False
        return tally.rises > 1 or tally.done % tally.stride < 1e-6

    def judge(self, count: Count, epoch: int | None) -> Scope:
        if count.scope is not Scope.EITHER:
            return count.scope
        key = (count.label, count.total)
        last, first_epoch, scope = self._loops.pop(key, _Loop(count, epoch, Scope.EITHER))
        if first_epoch is None or count.share == 1:
            first_epoch = epoch
        epochs_passed = epoch - first_epoch if epoch is not None and first_epoch is not None else 0

        # A mere fall is no new start: ranks that share a log lag each other, and a requeued job draws its bar anew.
        was_ending = last.share >= 0.9 or (last.left is not None and last.left < 60)
        if count.done < last.done / 2 and (was_ending or epochs_passed):
            scope = Scope.EPOCH
        elif count.done < last.done:
            first_epoch = epoch
        elif scope is Scope.EITHER and count.done > last.done and epochs_passed >= 2:
            scope = Scope.RUN

        self._loops[key] = _Loop(count, first_epoch, scope)
        if len(self._loops) > _MOST_LOOPS:
            del self._loops[next(iter(self._loops))]
        return scope


def same_loop(old: Count, new: Count) -> bool:
    """Some bars change their words as they go."""
    return old.total == new.total and (old.label == new.label or old.done <= new.done)


def is_validation_of(old: Count, new: Count) -> bool:
    """A shorter loop of the same look, right after the training's has ended."""
    return old.has_loss and old.share == 1 and old.label == new.label and new.total < old.total


def replaces(old: Count, new: Count) -> bool:
    """Of two loops under way, the longer one is the run's."""
    if same_loop(old, new):
        return True
    if new.scope is Scope.STAGES or old.scope is Scope.STAGES:
        return old.scope is Scope.STAGES
    if is_validation_of(old, new) or (old.has_loss and not new.has_loss):
        return False
    if old.share >= 0.99 or old.scope is Scope.UNSURE:
        return True
    if old.scope is Scope.RUN and old.elapsed is None and new.scope is not Scope.RUN:
        return False
    return (new.duration, new.total) >= (old.duration, old.total)
