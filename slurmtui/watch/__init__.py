"""Putting polls, saved state and logs together: once for a command, or without end for the screen."""
