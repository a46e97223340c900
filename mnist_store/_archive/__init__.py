"""Our own Zarr v3 archives. docs/archive-format.md describes the format."""
