"""What opens over the panes. A dialog has the keys from the moment that it is asked for."""
