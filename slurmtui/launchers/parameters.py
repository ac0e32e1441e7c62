"""The parameters that a launcher gives a job by its own means: Hydra's overrides and Snakemake's wildcards."""

import re
from collections.abc import Sequence

from slurmtui.launchers.names import as_wildcards, wildcards_of
from slurmtui.launchers.pickles import overrides
from slurmtui.launchers.submitit import RESULT, SUBMITTED, read_pickle
from slurmtui.logs.find import Finder
from slurmtui.logs.job_ids import read_ends
from slurmtui.model.job import Job
from slurmtui.system.files import Files
from slurmtui.work.named_values import named_values

_START = 16 * 1024
_IN_LOG = re.compile(r"^    wildcards: (.*)", re.M)


def own_parameters(files: Files, job: Job, finder: Finder, attempts: Sequence[Job]) -> dict[str, str] | None:
    """They stand in place of those in the job's script, which are only the launcher's. Secrets are still in them."""
    launcher = finder.launcher(job, attempts)
    if launcher is None or not launcher.parameters_in:
        return None
    stdout = finder.stdout(job, attempts)
    if launcher.parameters_in == "pickle":
        # A result has them at its very start, and so is quicker to read.
        words = overrides(read_pickle(files, stdout, RESULT, _START)[1])
        words = words or overrides(read_pickle(files, stdout, SUBMITTED)[1])
        return {name: value for name, value in named_values(words) if not re.match("hydra[./]", name)} or None
    if (wildcards := wildcards_of(job)) is not None:
        return wildcards
    said = _IN_LOG.search(read_ends(files, stdout, _START))
    return as_wildcards(said[1]) if said else {}
