"""Pictures in files of their own: decoding them, what their folders mean, and writing them."""
