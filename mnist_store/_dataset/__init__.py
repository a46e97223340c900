"""Datasets, their views and their loaders. Nothing here knows a file format."""
