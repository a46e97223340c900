"""Sources of rows: arrays in memory, mapped files, chunked arrays, and views of them."""
