"""The floor: errors, limits, atomic writes, the disk cache, threads and text."""
