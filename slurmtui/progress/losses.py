"""Which of a log's metrics is the training loss."""

from functools import lru_cache

from slurmtui.progress.formats import VALIDATION, compiled

# Where a line has several of these, the first in this list is taken.
_USUAL_NAMES = (
    "loss",
    "train_loss_step",
    "loss_step",
    "train_loss",
    "training_loss",
    "reduced_train_loss",
    "total_loss",
    "lm_loss",
)
# A name made only of these words is of the whole loss. Any other word, as in box_loss, names a term of it.
_OF_THE_WHOLE = (
    r"(?:loss|train(?:ing)?|trn?|total|tot|all|avg|average|mean|running|current|step|iter|batch|epoch|per_token"
    r"|[_/.-])+"
)
_NOT_THE_LOSS = (
    rf"{VALIDATION}|(?:val|valid|test|dev)[_/]?loss|scal|weight|coef|lambda|factor|init|best|time|dev_"
    r"|(?<![a-z])(?:min|max|ratio)|^z_|[a-z]{2}loss[a-z]"
)
_WHOLE = len(_USUAL_NAMES)
_TERM = _WHOLE + 1
_PATIENCE = 3


class LossName:
    """A log may print its loss under several names. The history keeps to one, so that it is of one thing."""

    def __init__(self) -> None:
        self._name: str | None = None
        self._rank = _TERM + 1
        self._passed_over = 0
        self._has_rival = False

    @property
    def is_one_of_several(self) -> bool:
        """The log has terms, such as d_loss and g_loss, and no total: none of them is "the loss"."""
        return self._rank == _TERM and self._has_rival

    def find(self, metrics: dict[str, float], is_working: bool) -> str | None:
        """The name of the training loss among a line's metrics, if it is there."""
        ranks = {name: rank for name in metrics if (rank := _rank(name)) is not None}
        if not ranks:
            return None
        name = min(ranks, key=ranks.__getitem__)
        if ranks[name] < _TERM:
            return name
        # Settings have names like aux_loss too, but they come before the first step.
        if not is_working or self._rank < _TERM:
            return None
        followed = self._name or name
        self._has_rival |= any(other != followed for other in ranks)
        return followed if followed in ranks else None

    def follow(self, name: str) -> bool:
        """Whether a name that was just found is the one that the history is of."""
        rank = _rank(name)
        assert rank is not None
        if name != self._name and rank >= self._rank:
            # Give up a preferred name that was printed only once, at the start.
            self._passed_over += 1
            if self._passed_over < _PATIENCE:
                return False
        self._name, self._rank, self._passed_over = name, rank, 0
        return True


@lru_cache(maxsize=1024)
def _rank(name: str) -> int | None:
    """How surely a name is the training loss: 0 is best, and None is not at all."""
    name = name.replace("/", "_")
    if "loss" not in name:
        return None
    if name in _USUAL_NAMES:
        return _USUAL_NAMES.index(name)
    if compiled(_OF_THE_WHOLE).fullmatch(name):
        return _WHOLE
    return None if compiled(_NOT_THE_LOSS).search(name) else _TERM
