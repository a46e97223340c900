"""What is wrong with a dataset's content: copies, leaks, wrong labels and outliers."""
