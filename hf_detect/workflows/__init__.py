"""One file for each command that takes several steps. The command line and Python both call these."""
