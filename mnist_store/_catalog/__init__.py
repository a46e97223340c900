"""Well-known datasets, and their downloads."""
