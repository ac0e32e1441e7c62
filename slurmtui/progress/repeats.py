"""Jobs that train several times over, for folds, seeds or trials. One training's share is not the job's."""

from slurmtui.progress.line import Count, Epoch, Repeat


class Repeats:
    def __init__(self) -> None:
        self._last: Repeat | None = None
        self._from_zero = False
        self._has_moved = False  # An array's task prints "fold 2/5" too, and does only that one.

    def take(self, repeat: Repeat) -> None:
        last = self._last
        if last and last.total and (last.word != repeat.word or not repeat.total):
            return
        self._from_zero |= repeat.number == 0
        self._has_moved |= last is not None and last.word == repeat.word and last.number != repeat.number
        self._last = repeat

    def take_epochs(self, old: Epoch, new: Epoch) -> None:
        """Epochs that reach their end and start anew are repeats without a heading."""
        if old.number == old.total == new.total and new.number < old.number / 2:
            self._has_moved = True

    def are_likely(self, given_a_fold: bool) -> bool:
        last = self._last
        if self._has_moved:
            return True
        if last is None or (given_a_fold and last.word == "fold"):
            return False
        return last.word == "trial" or (last.total is not None and last.total > 1)

    def are_counted_by(self, count: Count | None) -> bool:
        """A bar over the folds themselves, or "round 3/100", is of the whole job."""
        last = self._last
        if count is None or last is None:
            return False
        return last.word in count.label or (count.done, count.total) == (last.number, last.total)

    def share_of_all(self, of_this_one: float | None) -> float | None:
        last = self._last
        if not (self._has_moved and last and last.total) or of_this_one is None:
            return None
        if last.word == "stage":
            return None  # They are not of one length.
        before = last.number if self._from_zero else last.number - 1
        return (before + of_this_one) / last.total if before < last.total else None
