"""Whether files are whole, and how two datasets differ."""
