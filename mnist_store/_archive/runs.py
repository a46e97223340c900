"""Neighbouring chunks of a shard, which are fetched by one request."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby, pairwise
from operator import itemgetter
from typing import NamedTuple

from mnist_store._archive.shard import Index

_REQUEST_BYTES = 2**18
BATCH_BYTES = 32 * 2**20
"""The most compressed bytes that are held at once."""


class Run(NamedTuple):
    shard: int
    slots: range
    contents: Index

    @property
    def place(self) -> range:
        """Its bytes in the shard."""
        edges = self.contents.edges
        return range(edges.item(self.slots.start), edges.item(self.slots.stop))

    def chunks(self, stored: bytes | None) -> Iterator[tuple[int, bytes | None]]:
        """Each slot, with its part of the run's bytes."""
        edges = self.contents.edges[self.slots.start : self.slots.stop + 1].tolist()
        for slot, (start, stop) in enumerate(pairwise(edges), self.slots.start):
            yield slot, stored and stored[start - edges[0] : stop - edges[0]]


def runs(places: Iterable[tuple[int, int]], indexes: Mapping[int, Index]) -> Iterator[Run]:
    """One for each request. `places` are each chunk's shard and slot, rising."""
    for which, in_shard in groupby(places, itemgetter(0)):
        index, slots = indexes[which], [slot for _, slot in in_shard]
        first, edge = slots[0], index.edges.item
        for last, slot in pairwise(slots):
            if slot != last + 1 or edge(slot) - edge(first) >= _REQUEST_BYTES:
                yield Run(which, range(first, last + 1), index)
                first = slot
        yield Run(which, range(first, slots[-1] + 1), index)


def in_batches(all_runs: Iterable[Run]) -> Iterator[list[Run]]:
    """As many runs at a time as may be held."""
    batch: list[Run] = []
    nbytes = 0
    for run in all_runs:
        if nbytes > BATCH_BYTES:
            yield batch
            batch, nbytes = [], 0
        batch.append(run)
        nbytes += len(run.place)
    yield batch
