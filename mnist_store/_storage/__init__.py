"""Reaching bytes: files, zips, tars and URLs; the disk cache; atomic writes."""
