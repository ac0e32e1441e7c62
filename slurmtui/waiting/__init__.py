"""Waiting for jobs to end, and vouching for them only when every one is known to have completed."""
