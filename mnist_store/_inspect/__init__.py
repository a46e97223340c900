"""Looking at data: checks, statistics and drawings, for Python and the command line alike."""
