"""Putting polls, saved state and logs together into one picture."""
