"""Changing and inspecting live jobs. Each change is read back, since Slurm's commands are mostly silent."""
