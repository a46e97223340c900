"""Steps that change images or labels, as data, with their NumPy and compiled forms."""
