"""Decoding the pictures of a dataset into the cache."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from mnist_store._base.limits import MAX_CHUNK_BYTES
from mnist_store._base.progress import LONG_JOB_BYTES, Advance, progress_bar
from mnist_store._formats.contents import Asked, Contents
from mnist_store._formats.imported import imported
from mnist_store._formats.pictures.decoding import Decoder, Encoded
from mnist_store._formats.pictures.folders import Picture
from mnist_store._formats.spool import Spool
from mnist_store._rows.base import TEXT
from mnist_store._storage import cache, containers
from mnist_store._table.table import IMAGES, PATH


@dataclass(frozen=True)
class _PictureFiles:
    """All the pictures of a dataset, as one source for the cache. It pickles as their names."""

    path: str
    choice: object
    """The options that decided which pictures these are."""
    splits: dict[str, list[Picture]] = field(repr=False)

    def __str__(self) -> str:
        return self.path

    def version(self) -> str:
        files = {own.entry.path: own.entry for pictures in self.splits.values() for own in pictures}
        return cache.digest(repr((self.splits, [entry.version() for entry in files.values()])))


def read(path: str, splits: dict[str, list[Picture]], asked: Asked) -> Contents:
    """The arrays `SPLIT/images` and `SPLIT/path`."""
    source = _PictureFiles(path, (asked.name, asked.labels), dict(sorted(splits.items())))
    return imported(source, _decode, asked.channels, asked.size)


def _decode(
    source: _PictureFiles, spool: Spool, channels: int | None, size: tuple[int, int] | None
) -> None:
    decoder = Decoder(spool, channels, size)
    with containers.kept_open():
        total = sum(own.entry.size() for pictures in source.splits.values() for own in pictures)
        with progress_bar(f"Decoding {source}", total, total >= LONG_JOB_BYTES // 8) as advance:
            for split, pictures in source.splits.items():
                decoder.add(f"{split}/{IMAGES}", _encoded(pictures, advance))
                paths = [own.path.encode(errors="backslashreplace").decode() for own in pictures]
                spool.append(f"{split}/{PATH}", np.array(paths, TEXT))
    decoder.finish()


def _encoded(pictures: list[Picture], advance: Advance) -> Iterator[Encoded]:
    for picture in pictures:
        chunks: list[bytes] = []
        with picture.entry.unpacked() as stream:
            while len(chunks) < MAX_CHUNK_BYTES >> 16 and (chunk := stream.read(2**16)):
                chunks.append(chunk)
        yield Encoded(str(picture.entry), data := b"".join(chunks))
        advance(len(data))
