"""From a folder of whatever people have to one dataset: scan it, choose, and pair up."""
