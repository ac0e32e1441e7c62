"""What slurmtui remembers between runs. docs/state.md describes the format."""
