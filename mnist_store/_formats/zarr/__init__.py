"""Zarr: our archives, and what others wrote."""
