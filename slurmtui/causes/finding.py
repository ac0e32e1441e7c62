"""Why a job failed: one of a few causes, in a few words, with the line that shows it."""

import re
from functools import lru_cache
from typing import NamedTuple

ADVICE = {
    "host-oom": "Rerun with more memory (--mem), or hold less data at once.",
    "gpu-oom": "Use a smaller batch or model, or GPUs with more memory.",
    "time-limit": "Rerun with a longer --time, or resume from a checkpoint.",
    "node-failure": "Rerun on other nodes, and tell the admins if the node fails again.",
    "preempted": "Rerun as it is; --requeue lets Slurm do that for you.",
    "network": "Rerun; if it fails again, try other nodes and check the address and port.",
    "gpu-fault": "Rerun on other nodes, and tell the admins which node it was.",
    "exception": "Fix the code or its input, then rerun.",
    "missing-software": "Check the modules and the environment that the script loads.",
    "missing-file": "Check the path, and that the compute nodes can see it.",
    "permission": "Check the owner and mode of the path, or your credentials.",
    "disk-full": "Free some space or quota, or write somewhere else.",
    "crash": "Check that the program was built for these nodes, then run it under a debugger.",
    "container": "Check the image, its mounts and your registry login.",
    "launch": "Check the options given to sbatch, srun or the launcher.",
    "cancelled": "If that was not meant, find out who cancelled it before you rerun.",
    "none": "Read the end of the log.",
}
CAUSES = tuple(ADVICE)

# Left as text: most commands never group failures, and need not compile it.
_PARTICULARS = (
    r"[^\s'\"(\[=]*/[^\s'\")\],]*"  # paths and URLs
    r"|\b(?:0x)?(?=[a-f-]*\d)[0-9a-f][0-9a-f-]{5,}\b"  # addresses, hashes and UUIDs
    r"|(?<![\w.'-])[a-z][\w-]*(?:\.[\w-]+){2,}\b"  # full host names, but not quoted modules
    r"|(?<=\bon )[a-z][\w.-]*\d[\w.-]*|(?<=\bhost )[\w.-]+|(?<=\bnode )[\w.-]+"  # short ones, where a host is meant
    r"|-?\d+(?:[.,:]\d+)*(?:e[-+]?\d+)?(?: ?(?:[KMGTP]i?[Bb]|bytes)\b)?"  # numbers and sizes
)


class Finding(NamedTuple):
    cause: str
    summary: str
    evidence: str = ""
    file: str | None = None
    offset: int | None = None  # Of the start of the line, in bytes.
    line: int | None = None  # None past a file's first 16 MB.
    node: str = ""  # The node at fault, where the record or the log names it.

    @property
    def likeness(self) -> str:
        """Equal for failures that differ only in numbers, paths, host names or ids."""
        return _likeness(self.cause, self.summary.replace(self.node, "#") if self.node else self.summary)

    @property
    def advice(self) -> str:
        return ADVICE[self.cause]

    @property
    def passing(self) -> bool:
        """Whether a plain retry may work."""
        return self.cause in ("node-failure", "network", "gpu-fault", "preempted")

    @property
    def hardware(self) -> bool:
        return self.cause in ("node-failure", "gpu-fault")


@lru_cache(maxsize=4096)
def _likeness(cause: str, summary: str) -> str:
    if cause == "none":
        return f"none: {summary}"  # The exit status is all that is known, so it does tell failures apart.
    general = re.sub(_PARTICULARS, "#", summary)
    # A long summary is cut at a place that moves with the length of its numbers and paths.
    return f"{cause}: {general.removesuffix('…')[:60]}"
