"""File formats: bytes to rows and back. `table` lists the ones that can be read."""
