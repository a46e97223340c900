"""Reaching bytes: files, zips, tars and URLs."""
