"""Telling why a job failed, from what Slurm recorded and what its logs say."""
