"""A small simulated cluster, for trying slurmtui without Slurm, for screenshots and for quick tests."""
