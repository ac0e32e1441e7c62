"""Submitting through slurmtui: the stand-in for sbatch, named pins, and launchers."""
