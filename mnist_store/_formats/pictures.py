"""Decoding a folder of pictures into the cache."""

import os
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, BinaryIO

import numpy as np

from mnist_store._base.errors import FormatError
from mnist_store._base.limits import MAX_PICTURE_PIXELS
from mnist_store._base.text import dimensions
from mnist_store._dataset.dataset import Dataset
from mnist_store._formats.imported import Spool, imported
from mnist_store._formats.picture_folders import Picture, by_split, natural, number_classes
from mnist_store._formats.sidecar import Sidecar
from mnist_store._rows.base import Array
from mnist_store._rows.memory import ArrayRows
from mnist_store._storage import cache
from mnist_store._storage.entry import Entry, open_zip
from mnist_store._table.traits import Traits

if TYPE_CHECKING:
    from PIL import Image

_DECODERS = ["PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM"]


@dataclass(frozen=True)
class _Pictures:
    """All the pictures of a dataset, as one source for the cache. It pickles as their names."""

    path: str
    channels: int | None
    size: tuple[int, int] | None
    splits: dict[str, list[Entry]] = field(repr=False)

    def __str__(self) -> str:
        return self.path

    def version(self) -> str:
        versions = [entry.version() for entries in self.splits.values() for entry in entries]
        return cache.digest(repr((self.splits, versions)))


def read(
    path: str,
    pictures: list[Picture],
    sidecar: Sidecar,
    channels: int | None,
    size: tuple[int, int] | None,
) -> dict[str, Dataset]:
    if channels not in (None, 1, 3):
        raise ValueError(f"pictures are read with channels=1 or channels=3, not {channels}.")
    splits = by_split(path, pictures, set(sidecar.splits))
    folders = sorted(
        {p.parts[0] for members in splits.values() for p in members if len(p.parts) > 1}
    )
    labels, classes = number_classes(folders)
    for members in splits.values():
        members.sort(key=lambda p: (labels.get(p.parts[0], -1), natural(p.parts), p.parts))

    entries = {split: [p.entry for p in members] for split, members in sorted(splits.items())}
    images = imported(_Pictures(path, channels, size, entries), _decode_all)
    datasets = {}
    for split, members in splits.items():
        loose = [p for p in members if len(p.parts) == 1]
        if loose and len(loose) < len(members):
            raise FormatError(
                f"{loose[0].entry} lies beside the class folders, so it has no class. "
                "Move it into one, or out of the dataset."
            )
        dtype = np.uint8 if max(labels.values(), default=0) < 256 else np.int32
        values = (
            None if loose else ArrayRows(np.array([labels[p.parts[0]] for p in members], dtype))
        )
        datasets[split] = Dataset(images[split], values, Traits(sidecar.classes or classes or None))
    return datasets


def _decode_all(source: _Pictures, spool: Spool) -> None:
    files = {split: spool.new_file() for split in source.splits}
    shape = _decode_into(files, source, source.channels or 1)
    if shape is None:
        shape = _decode_into(files, source, 3)
    assert shape is not None
    for split, file in files.items():
        spool.declare(split, file, (len(source.splits[split]), *shape), np.dtype(np.uint8))


def _decode_into(
    files: dict[str, BinaryIO], source: _Pictures, channels: int
) -> tuple[int, ...] | None:
    """The pictures' shape, or `None` if one turns out to need colour."""
    first: tuple[Entry, tuple[int, ...]] | None = None
    with ExitStack() as stack:
        zips = {e.path for entries in source.splits.values() for e in entries if e.member}
        opened = {path: stack.enter_context(open_zip(path)) for path in zips}
        for split, entries in source.splits.items():
            files[split].seek(0)
            for entry in entries:
                with entry.unpacked(opened.get(entry.path)) as stream:
                    picture = _decode(stream, entry)
                if picture.mode == "RGB" and channels == 1 and source.channels is None:
                    return None
                pixels = _fitted(picture, channels, source.size)
                first = first or (entry, pixels.shape)
                if pixels.shape != first[1]:
                    raise FormatError(
                        f"{entry} is {dimensions(pixels.shape[:2])}, but {first[0]} is "
                        f"{dimensions(first[1][:2])}. Resize them all as they are read, with "
                        "size=(height, width) (--size HxW)."
                    )
                files[split].write(pixels.tobytes())
    return first and first[1]


def _decode(stream: BinaryIO, entry: Entry) -> "Image.Image":
    """The picture upright, on white where it is transparent, in mode L or RGB."""
    from PIL import Image, ImageOps, UnidentifiedImageError

    try:
        picture: Image.Image = Image.open(stream, formats=_DECODERS)
        if picture.width * picture.height > MAX_PICTURE_PIXELS:
            raise ValueError(f"it has more than {MAX_PICTURE_PIXELS:,} pixels")
        if getattr(picture, "n_frames", 1) > 1 and picture.format != "MPO":  # a JPEG with previews
            raise ValueError("it has several frames")
        ImageOps.exif_transpose(picture, in_place=True)
        if picture.mode in ("I", "F") and picture.format != "PPM":
            raise ValueError("its 32-bit values have no fixed range")
        if picture.mode.startswith("I"):
            # Pillow would clip 16-bit values to 255 rather than scale them.
            return Image.fromarray(np.rint(np.asarray(picture) / 257).astype(np.uint8))
        is_grey = picture.mode in ("1", "L", "LA")
        if picture.mode == "P":
            colours = np.asarray(picture.convert("RGBA"))
            is_grey = bool((colours[..., :2] == colours[..., 1:3]).all())
        if picture.has_transparency_data:
            ink = picture.convert("RGBA")
            picture = Image.alpha_composite(Image.new("RGBA", ink.size, "white"), ink)
            if np.asarray(picture).min() == 255 and np.ptp(np.asarray(ink)[..., 3]):
                return ink.getchannel("A")  # white ink would vanish, so it goes on black
        return picture.convert("L" if is_grey else "RGB")
    except Exception as error:
        empty = entry.member is None and not os.path.getsize(entry.path)
        unknown = isinstance(error, UnidentifiedImageError)
        reason = "it is empty" if empty else "its format is unknown" if unknown else error
        raise FormatError(
            f"{entry} cannot be read as a picture: {reason}. Replace it or remove it."
        ) from error


def _fitted(picture: "Image.Image", channels: int, size: tuple[int, int] | None) -> Array:
    from PIL import Image

    picture = picture.convert("L" if channels == 1 else "RGB")
    if size is not None:
        picture = picture.resize((size[1], size[0]), Image.Resampling.LANCZOS)
    return np.asarray(picture)
