"""File formats: bytes to rows and back. `registry` lists the ones that can be read."""
