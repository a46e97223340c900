"""An archive's past: files that are named by their hash, and versions as records of them."""
