"""The log viewer: a window on a file of any size, read off the screen's thread."""
