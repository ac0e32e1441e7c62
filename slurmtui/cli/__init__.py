"""The commands. Only `dashboard` imports Textual, and only once Slurm has been asked."""
