"""Recognises a pass over chunked rows from its requests, where no loader has announced it."""

_LOOKUPS_OF_A_PASS = 128
_LOADS_OF_A_PASS = 4
_SHARE_OF_A_PASS = 1 / 16


class PassDetector:
    """Counts requests, and says when they have become too many for someone who is browsing.

    A `DataLoader` shows as many lookups, and a user's own sampler as a few requests that load many
    chunks.
    """

    def __init__(self, chunk_count: int) -> None:
        self._chunk_count = chunk_count
        self.lookups = 0
        self._loads = 0
        self._loaded_chunks = 0

    def add_lookups(self, count: int) -> bool:
        """Count lookups. Returns whether they now amount to a pass."""
        self.lookups += count
        return self.lookups >= _LOOKUPS_OF_A_PASS

    def add_load(self, chunks: int) -> bool:
        """Count a request that loaded so many chunks. Returns whether they now amount to a pass."""
        self._loads += 1
        self._loaded_chunks += chunks
        is_much = self._loaded_chunks >= self._chunk_count * _SHARE_OF_A_PASS
        return is_much and self._loads >= _LOADS_OF_A_PASS
