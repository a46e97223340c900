"""The three checks, which judge a finished spec by what it has loaded.

1. `unused`: nothing is unused in silence. It runs for every spec. `unused_pictures`, `unread` and
   `reasons` are its parts.
2. `siblings`: splits and classes are alike. It runs for what was guessed.
3. `unlabelled`: that a split has no labels is a claim. It runs for what was guessed.
"""
