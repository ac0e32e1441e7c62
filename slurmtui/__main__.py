"""`python -m slurmtui`."""

from slurmtui.cli.main import main

main()
