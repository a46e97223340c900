"""Pictures of a dataset, for a file, a notebook, the terminal and the page."""
