"""Keeping up with Slurm at little cost to it."""
