"""The table of commands. Each module has `parser()` and `main(words, stack)`."""

from typing import NamedTuple


class Subcommand(NamedTuple):
    module: str
    help: str


COMMANDS = {
    "": Subcommand("dashboard", "A dashboard for your Slurm jobs: what broke, why, and one key to run it again."),
    "list": Subcommand("listing", "List jobs, as text, JSON or CSV."),
    "logs": Subcommand("logs", "Print or follow a job's log."),
    "why": Subcommand("why", "Say why a job failed, and show the line."),
    "compare": Subcommand("compare", "Compare runs: parameters, time, metrics and curves."),
    "resubmit": Subcommand("resubmit", "Run what failed again, on the nodes it had."),
    "wait": Subcommand("wait", "Block until jobs end; exit 0 only if all completed."),
    "guard": Subcommand("guard", "Heal jobs and report on them after you log out."),
    "sbatch": Subcommand("sbatch", "Run sbatch, recording all that an exact rerun needs."),
    "setup": Subcommand("setup", "Make plain sbatch record, and install completion."),
    "launch": Subcommand("launch", "Run a launcher, keep its output and find the jobs it submits."),
    "usage": Subcommand("usage", "Say what you used, and how much of it was lost, to what."),
    "pins": Subcommand("pins", "List or forget named sets of nodes."),
    "doctor": Subcommand("doctor", "Say what this site's Slurm offers for logs and reruns."),
    "completion": Subcommand("completion", "Print a shell completion script."),
}
