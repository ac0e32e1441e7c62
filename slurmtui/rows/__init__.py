"""Jobs joined with their attempts, flags and causes: the rows that the screen and the commands both show."""
