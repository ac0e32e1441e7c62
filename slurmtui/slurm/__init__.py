"""Real Slurm: the only package that starts a Slurm command. docs/slurm.md has the facts that it relies on."""
