"""The top-level functions: open, convert, verify and fetch."""
