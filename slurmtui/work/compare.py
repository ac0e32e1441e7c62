"""Whether two jobs ran the same work."""

from collections.abc import Hashable

from slurmtui.sbatch.options import value_of
from slurmtui.work.record import Work


def is_certain(work: Work) -> bool:
    """Whether nothing that could set it apart from a look-alike is hidden."""
    return work.script_is != "unknown" and work.variables_are != "unknown"


def identity(work: Work) -> Hashable | None:
    """Equal for works that may be the same. None for one that can never be shown to be the same as another."""
    if work.reads is None or work.unknown_variables or not work.doubts.isdisjoint({"options", "wrap", "characters"}):
        return None
    if work.is_copy or (not work.program and work.ran is None):
        return None
    options = work.all_options
    if value_of(options, "export-file"):
        return None  # What the file held is not known.
    given = work.given_variables
    named = work.reads.union(name for name, value in work.exported.items() if value is not None)
    return work.outline, value_of(options, "input"), frozenset((name, given[name]) for name in named if name in given)


def is_same(first: Work, later: Work) -> bool:
    """For two works of one identity."""
    both_recorded = first.environment is not None and later.environment is not None
    if both_recorded and first.given_variables != later.given_variables:
        return False  # The program may read what the script does not.
    if first.script is None or later.script is None or "unknown" in (first.script_is, later.script_is):
        return True
    if not first.program:  # Scripts from standard input have nothing but their text in common.
        return first.script == later.script
    from slurmtui.work.parameters import script_parameters

    return script_parameters(first.script) == script_parameters(later.script)
