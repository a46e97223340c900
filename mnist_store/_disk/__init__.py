"""The local disk: paths, rights, mappings, and writing that appears whole or not at all."""
