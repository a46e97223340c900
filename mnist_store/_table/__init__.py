"""The table of named columns that the layers pass around, and the views of one."""
