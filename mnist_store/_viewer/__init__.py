"""The page that `browse` serves, and what answers it."""
