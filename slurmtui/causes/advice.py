"""What to do next: for a kind of message where there is something better to say, and otherwise for its cause."""

import re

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
HUNG = "It hung after this error until its time ran out, so more time will not help."

# The causes that it is for, a pattern for the message, and the advice. The first that fits wins.
# fmt: off
_BY_MESSAGE = (
    ("cancelled", r"^cancelled because", "Rerun that job with --downstream, which runs this one after it."),
    ("cancelled", r"^not needed", "Nothing needs doing: it was to run only after a failure."),
    ("exception permission missing-software network", r"(?<![/\w.])licen[cs]e\b(?![./])",
     "Check that your licence covers this and has a free seat, and that the nodes reach its server."),
    ("network exception", r"already in use|eaddrinuse|port \d+ cannot be opened",
     "Another process has that port. Choose a free one, such as one made from the job id."),
    ("network", r"resolve|name resolution|service not known|network is unreachable",
     "Check the address. Compute nodes often have no internet, so download on the login node first."),
    ("permission exception", r"api.?key|invalid token|unauthorized|gated|credential|authentication",
     "Log in, or give the job its key or token, and check that it has access."),
    ("permission", r"read.only file", "Write somewhere else: this file system is read-only on the nodes."),
    ("host-oom", r"shared memory", "Use fewer data-loading workers, or give the job more shared memory."),
    ("host-oom", r"java heap|gc overhead", "Raise Java's -Xmx, and --mem with it."),
    ("missing-software", r"conda init", "Source conda.sh in the script before conda activate."),
    ("missing-software", r"no library|glibc|undefined symbol", "Load the modules that the program was built with."),
    ("missing-software", r"no module named|no package called", "Install it, or activate the environment that has it."),
    ("missing-software", r"command not found", "Check its spelling, and the modules that the script loads."),
    ("launch", r"^no folder ", "Make that folder, or let a rerun make it."),
    ("launch", r"^its log could not", "Its folder must exist when the job starts, and be writable from the nodes."),
    ("launch", r"^a rerun that", "Nothing ran. Rerun the job that failed, with other changes."),
    ("launch", r"no gpu is visible|device ordinal", "Ask for as many GPUs as the program uses (--gpus)."),
    ("crash", r"illegal instruction", "It was built for another CPU. Rebuild it on these nodes, or choose others."),
    ("crash exception", r"resource temporarily unavailable|resources for omp|pthread_create",
     "Start fewer threads or processes (OMP_NUM_THREADS), or raise ulimit -u."),
    ("exception", r"converge|zbrent", "It did not converge. Allow more iterations, or start from a better guess."),
    ("exception", r"\bnan\b|lost atoms|atoms.{0,30} missing|\bcfl\b|blow.{0,4} up|diverge",
     "The run became unstable. Check its input, and try a smaller step or learning rate."),
    ("exception", r"^keyerror|key \S+ not found", "Check the key's spelling, and that the input has it."),
    ("exception", r"unbound variable", "Set the variable in the script, or pass it with --export."),
    ("exception", r"unrecognized (?:arg|option)|no such option|arguments are required|extra argument|invalid choice",
     "Check the arguments that the script gives the program."),
    ("exception", r"truncated|unexpected end of|end of file|corrupt",
     "A file is cut short or damaged. Check that whatever wrote it had finished."),
    ("exception", r"^check failed", "The results were wrong. Rerun on other nodes, and tell the admins if it recurs."),
    ("exception", r"^(?:rule|process) .{1,80} failed", "Read the log of that part of the workflow."),
    ("exception", r"mpi_abort", "The program stopped itself. Look for its reason in its own output files."),
    ("none", r"sigkill", "Something killed it, most often for memory. Compare its peak with --mem."),
)
# fmt: on


def advice_for(cause: str, message: str) -> str:
    message = message.lower()
    for causes, pattern, advice in _BY_MESSAGE:
        if cause in causes.split() and re.search(pattern, message):
            return advice
    return ADVICE[cause]
