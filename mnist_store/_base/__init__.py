"""The floor: errors, limits, checks on arguments, threads and text."""
