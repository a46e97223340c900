"""What every other layer uses: errors, limits, checks on arguments, threads and text."""
