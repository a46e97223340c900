"""Writing a dataset as IDX files, npz, CSV or folders of PNG files."""

import math
import re
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import BinaryIO, NamedTuple, TypeAlias

import numpy as np

from mnist_store._base.progress import Advance
from mnist_store._base.text import listed
from mnist_store._dataset.dataset import Dataset
from mnist_store._formats import csv_layout, idx_writer, picture_folders, sidecar
from mnist_store._formats.sidecar import Sidecar
from mnist_store._rows.base import Array
from mnist_store._storage.destination import create
from mnist_store._storage.entry import Entry

Splits: TypeAlias = Mapping[str, Dataset]

_USUAL_SPLITS = {"train", "validation", "test"}
_OUR_CSV = re.compile(rb"label0,|(label,)?(pixel0|1x1)")
_IDX_TYPE_WORDS = {
    "u1": "ubyte",
    "i1": "byte",
    "i2": "short",
    "i4": "int",
    "f4": "float",
    "f8": "double",
}


class Export(NamedTuple):
    write: Callable[[Splits, Path, Advance], None]
    usual_files: str | None = None
    """For a folder: a pattern for the files that we write there without listing them."""

    def owns(self, folder: Path, name: str) -> bool:
        if name.endswith(".csv") and not _OUR_CSV.match(Entry(str(folder / name)).head()[0]):
            return False  # any table can be called train.csv
        if name == sidecar.NAME or re.fullmatch(self.usual_files or "", name):
            return True
        listing = folder / sidecar.NAME
        named = sidecar.read(Entry(str(listing))).splits if listing.is_file() else {}
        top, _, rest = name.partition("/")
        return top in named and re.fullmatch(r"|(\d+(-[^/]*)?/)?\d+\.png", rest) is not None


def _sidecar(splits: Splits, files: dict[str, str], always: bool = False) -> bytes | None:
    """The class and split names, unless the files' own names say it all."""
    named = [split.classes for split in splits.values() if split.classes]
    classes = named[0] if named and all(other == named[0] for other in named) else None
    is_telling = classes and any(name != str(label) for label, name in classes.items())
    needed = always or is_telling or not _USUAL_SPLITS.issuperset(splits)
    return bytes(Sidecar(classes, files)) if needed else None


def _write_sidecar(folder: Path, content: bytes | None) -> None:
    if content is not None:
        (folder / sidecar.NAME).write_bytes(content)


def _write_idx(splits: Splits, folder: Path, advance: Advance, suffix: str = "") -> None:
    folder.mkdir()
    files = {}
    for name, split in splits.items():
        for role, rows in split._arrays().items():
            stem = f"{'t10k' if name == 'test' else name}-{role}"
            dtype = idx_writer.stored_type(rows, stem)
            file = f"{stem}-idx{len(rows.shape)}-{_IDX_TYPE_WORDS[dtype.str[1:]]}{suffix}"
            if file in files:
                raise ValueError(
                    "the splits 'test' and 't10k' would share their files. Rename one."
                )
            idx_writer.write_rows(folder / file, file, rows, dtype, advance)
            files[file] = name
    _write_sidecar(folder, _sidecar(splits, files))


def _write_npz(splits: Splits, path: Path, advance: Advance) -> None:
    """Under Keras's keys, `x_train` and `y_train`."""
    import zipfile

    from numpy.lib.format import write_array_header_1_0

    keys = {}
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, split in splits.items():
            for letter, rows in zip("xy", split._arrays().values(), strict=False):
                keys[f"{letter}_{name}"] = name
                with archive.open(f"{letter}_{name}.npy", "w", force_zip64=True) as file:
                    header = {"descr": rows.dtype.str, "fortran_order": False, "shape": rows.shape}
                    write_array_header_1_0(file, header)
                    for piece in rows.pieces():
                        file.write(piece.tobytes())
                        advance(piece.nbytes)
        if content := _sidecar(splits, keys):
            archive.writestr(sidecar.NAME, content)


def _write_csv_file(splits: Splits, path: Path, advance: Advance, suffix: str = "") -> None:
    if len(splits) > 1:
        raise ValueError(
            f"one CSV file holds one split, and the source has {listed(splits)}. Pick one "
            "(--split), or write a folder of files with to='csv' (--to csv) and no suffix."
        )
    with create(path, suffix) as file:
        _write_csv(next(iter(splits.values())), file, advance)


def _write_csv_folder(splits: Splits, folder: Path, advance: Advance) -> None:
    folder.mkdir()
    for name, split in splits.items():
        with create(folder / f"{name}.csv", "") as file:
            _write_csv(split, file, advance)
    _write_sidecar(folder, _sidecar(splits, {f"{name}.csv": name for name in splits}))


def _write_csv(split: Dataset, file: BinaryIO, advance: Advance) -> None:
    if not len(split):
        raise ValueError("a CSV file cannot describe a split without rows. Leave that split out.")
    if split._labels is not None and len(split._labels.shape) > 2:
        raise ValueError("CSV cannot hold labels that are images. Write Zarr or npz instead.")
    shape, arrays = split._images.shape[1:], list(reversed(split._arrays().values()))
    is_plain = len(shape) < 2 or shape == (shape[0], shape[0])
    header = (
        [f"pixel{n}" for n in range(math.prod(shape))]
        if is_plain
        else csv_layout.pixel_names(shape)
    )
    if split._labels is not None:
        width = math.prod(split._labels.shape[1:])
        header[:0] = ["label"] if width == 1 else [f"label{n}" for n in range(width)]
    file.write(",".join(header).encode() + b"\n")
    step = max(1, 2**18 // len(header))
    for pieces in zip(*(rows.pieces(step) for rows in arrays), strict=True):
        cells = np.hstack(
            [_as_cells(piece.reshape(len(piece), -1)).view(np.uint8) for piece in pieces]
        )
        cells[:, -1] = ord("\n")
        file.write(cells[cells != 0].tobytes().replace(b",\n", b"\n"))
        advance(sum(piece.nbytes for piece in pieces))


_BYTE_CELLS = np.array([b"%d," % value for value in range(256)], "S5")


def _as_cells(values: Array) -> Array:
    """Each value as text and a comma, padded with at least one zero byte."""
    if values.dtype.kind == "b" or values.dtype == np.uint8:
        return _BYTE_CELLS.take(values)
    if not (np.abs(values.astype(np.float64)) < 2**31).all():
        raise ValueError("CSV is not written with NaN or values beyond int32. Write Zarr or npz.")
    return np.strings.add(values.astype("S32", order="C"), b",")


def _write_png(splits: Splits, folder: Path, advance: Advance) -> None:
    from PIL import Image

    for name, split in splits.items():
        images, labels = split._images, split._labels
        is_picture = len(images.shape) == 3 or images.shape[3:] in ((1,), (3,))
        is_class = labels is None or (
            labels.dtype.kind in "iu" and math.prod(labels.shape[1:]) == 1
        )
        if not (is_picture and is_class and images.dtype == np.uint8 and len(split)):
            raise ValueError(
                f"PNG folders take grey or RGB uint8 images with one whole label each, and "
                f"{name!r} has {split._summary()}. See to_uint8() and label_column()."
            )
        classes, digits = split.classes or {}, len(str(len(split) - 1))
        for row, (image, label) in enumerate(split):
            place = folder / name
            if label is not None:
                label = int(np.ravel(label)[0])
                if not 0 <= label < 10**9:
                    raise ValueError(
                        f"label {label} cannot name a class folder. Write Zarr instead."
                    )
                place /= picture_folders.class_folder(label, classes.get(label))
            place.mkdir(parents=True, exist_ok=True)
            pixels = image[..., 0] if image.shape[2:] == (1,) else image
            Image.fromarray(pixels).save(place / f"{row:0{digits}}.png")
            advance(image.nbytes)
    # Anyone's pictures could have these names, so the sidecar is what marks them as ours.
    _write_sidecar(folder, _sidecar(splits, {name: name for name in splits}, always=True))


_IDX_FILES = r"(train|t10k|validation)-(images|labels)-idx\d+-[a-z]+(\.gz)?"
EXPORTS = {
    "idx": Export(_write_idx, _IDX_FILES),
    "idx.gz": Export(partial(_write_idx, suffix=".gz"), _IDX_FILES),
    "npz": Export(_write_npz),
    "csv": Export(_write_csv_folder, r"(train|validation|test)\.csv"),
    "png": Export(_write_png, ""),
}
CSV_FILES = {
    ".csv": Export(_write_csv_file),
    ".csv.gz": Export(partial(_write_csv_file, suffix=".gz")),
}
