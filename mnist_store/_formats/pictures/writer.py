"""Writing `split/class/picture.png`."""

import math
import posixpath
import re
from functools import cache
from pathlib import Path

import numpy as np

from mnist_store._base.progress import Advance
from mnist_store._disk.destination import Ours
from mnist_store._disk.paths import is_plain_name
from mnist_store._formats import sidecar, spec
from mnist_store._formats.pictures import folders
from mnist_store._table.table import IMAGES, LABELS, PATH, Splits, Table


def write(splits: Splits, folder: Path, advance: Advance) -> None:
    from PIL import Image

    paths = _planned_paths(splits)
    for split, table in splits.items():
        images = (image for piece in table.images.pieces() for image in piece)
        for image, path in zip(images, paths[split], strict=True):
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(image[..., 0] if image.shape[2:] == (1,) else image).save(folder / path)
            advance(image.nbytes)
    # Anyone's pictures could have these names, so the sidecar is what marks them as ours.
    addresses = {split: {IMAGES: split, PATH: spec.PATH} for split in splits}
    for split, table in splits.items():
        if table.labels is not None:
            addresses[split][LABELS] = spec.FOLDER
    sidecar.write(sidecar.describe(splits, addresses), folder)


def ownership(splits: Splits) -> Ours:
    planned = {path for paths in _planned_paths(splits).values() for path in paths}
    listed_in = cache(sidecar.listed_in)

    def is_ours(folder: Path, name: str) -> bool:
        split, _, rest = name.partition("/")
        is_numbered = re.fullmatch(r"(\d+(-[^/]*)?/)?\d+\.png", rest) is not None
        is_picture = split in listed_in(folder) and (is_numbered or name in planned)
        return is_picture or name == sidecar.NAME

    return is_ours


def _planned_paths(splits: Splits) -> dict[str, list[str]]:
    """The pictures' own names and class folders if those reopen as the same rows, else numbers."""
    labels = {split: _labels(split, table) for split, table in splits.items()}
    origins = {split: _origins(table) for split, table in splits.items()}
    used = {
        (folder, label)
        for split in splits
        for (folder, _), label in zip(origins[split], labels[split], strict=False)
        if label is not None
    }
    numbers, _ = folders.number_classes(sorted({folder for folder, _ in used}))
    are_faithful = all(is_plain_name(name) and numbers[name] == label for name, label in used)
    keeps_folders = are_faithful and all(origins.values())
    kept = {label: name for name, label in used} if keeps_folders else {}
    paths = {}
    for split, table in splits.items():
        digits, classes = len(str(len(table) - 1)), table.classes or {}
        files = [name for _, name in origins[split]]
        if not _keeps_order(files, labels[split]):
            files = [f"{row:0{digits}}.png" for row in range(len(table))]
        present = (label for label in set(labels[split]) if label is not None)
        named: dict[int | None, str] = {
            label: kept.get(label) or folders.class_folder(label, classes.get(label))
            for label in present
        }
        places = zip(labels[split], files, strict=True)
        paths[split] = [posixpath.join(split, named.get(label, ""), file) for label, file in places]
    return paths


def _labels(split: str, table: Table) -> list[int | None]:
    labels, shape = table.labels, table.image_shape
    is_picture = len(shape) == 2 or shape[2:] in ((1,), (3,))
    is_class = labels is None or (labels.dtype.kind in "iu" and math.prod(labels.shape[1:]) == 1)
    if not (is_picture and is_class and table.images.dtype == np.uint8 and len(table)):
        raise ValueError(
            f"PNG folders take grey or RGB uint8 images with one whole label each, and "
            f"{split!r} has {table.summary()}. See to_uint8() and label_column()."
        )
    if labels is None:
        return [None] * len(table)
    values = [label for piece in labels.pieces() for label in piece.ravel().tolist()]
    if wrong := [label for label in values if not 0 <= label < 10**9]:
        raise ValueError(f"label {wrong[0]} cannot name a class folder. Write Zarr instead.")
    return values


def _origins(table: Table) -> list[tuple[str, str]]:
    """Each picture's folder, and its file's name as a PNG, by its `path`."""
    if PATH not in table.columns or not table.columns[PATH].is_text:
        return []
    origins = []
    for piece in table.columns[PATH].pieces():
        for folder, name in map(posixpath.split, piece.tolist()):
            png = name if name.lower().endswith(".png") else posixpath.splitext(name)[0] + ".png"
            origins.append((posixpath.basename(folder), png))
    return origins


def _keeps_order(files: list[str], labels: list[int | None]) -> bool:
    """Whether the names are safe and, within each class, distinct and in the order of the rows."""
    last: dict[int | None, str] = {}
    for file, key, label in zip(files, folders.natural_keys(files), labels, strict=False):
        if not is_plain_name(file) or (label in last and key <= last[label]):
            return False
        last[label] = key
    return bool(files)
