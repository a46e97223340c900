"""Recognises unused files that need no warning: weights, curves, logs, plots, blank answer sheets.

Only content excuses a file. A name such as `train` or `labels` can rule an excuse out.
"""

import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress

import numpy as np

from mnist_store._base.errors import MnistStoreError
from mnist_store._discovery.arrays import FoundArray, can_be_pictures
from mnist_store._discovery.candidates import grouped
from mnist_store._formats import names
from mnist_store._formats.base import File, Kind
from mnist_store._formats.pictures.decoder import SUFFIXES
from mnist_store._formats.pictures.folders import PictureFolder
from mnist_store._table.labels import distinct
from mnist_store._table.table import IMAGES, LABELS

FEW_PICTURES = 2
"""Up to this many pictures are a cover or a figure, and no dataset."""
_MOST_PLOTS = 100
_MOST_CURVES = 15
_SAMPLE_VALUES = 2**16
_LOG_COLUMN = re.compile(r"(?i)epoch|step|iter(ation)?|.*loss|.*acc(uracy)?|lr")
_PICKLED_MODEL = re.compile(rb"sklearn\.(?!utils|datasets)|torch\.nn|keras|xgboost|lightgbm")


def is_excused(
    array: FoundArray,
    table: Sequence[FoundArray],
    counts: Collection[int],
    shapes: Collection[tuple[int, ...]],
) -> bool:
    """`table` has all arrays of its file. `counts` and `shapes` are those of the splits."""
    rows = array.rows
    if rows.shape in ((1,), (1, 1)) or is_blank_sheet(table) or is_log(table):
        return True
    if rows.shape in shapes or (len(rows) == 1 and can_be_pictures(rows) and not array.name.split):
        return True  # one picture, such as the mean
    if len(rows) in counts:
        return False
    if names.parse(array.title).is_class_list or array.title == "mapping":
        return not rows.is_text  # the labels that there are, as numbers
    is_named = array.file.name.role or array.name.split or _are_paired(table)
    are_curves = rows.dtype.kind == "f" and np.prod(rows.shape[1:]) <= _MOST_CURVES
    return (are_curves and not is_named) or are_weights(table)


def are_weights(arrays: Sequence[FoundArray]) -> bool:
    """Whether they are all floats, and the largest is noise around 0, unlike any picture."""
    arrays = [array for array in arrays if array.rows.shape not in ((1,), (1, 1))]
    if not arrays or _are_paired(arrays):
        return False
    if any(a.rows.dtype.kind != "f" or a.file.name.role or a.name.split for a in arrays):
        return False
    rows = max((array.rows for array in arrays), key=lambda rows: rows.nbytes)
    count = min(len(rows), rows.rows_in(8 * _SAMPLE_VALUES))
    values = np.nan_to_num(rows.span(0, count).astype(np.float64)).reshape(-1)
    if len(values) < 2 or values.min() >= 0:
        return False
    with np.errstate(all="ignore"):
        return bool(np.corrcoef(values[:-1], values[1:])[0, 1] < 0.3)


def _are_paired(arrays: Sequence[FoundArray]) -> bool:
    """Whether there are images and as many labels, by their names or their places."""
    images = {len(array.rows) for array in arrays if array.name.role == IMAGES}
    return any(array.name.role == LABELS and len(array.rows) in images for array in arrays)


def is_log(table: Sequence[FoundArray]) -> bool:
    """By the header of a narrow table."""
    is_narrow = all(array.is_vector for array in table)
    return is_narrow and any(a.key and _LOG_COLUMN.fullmatch(a.title) for a in table)


def is_blank(array: FoundArray) -> bool:
    return array.is_vector and len(array.rows) > 1 and len(distinct(array.rows)) == 1


def is_blank_sheet(table: Sequence[FoundArray]) -> bool:
    """Ids, and one and the same answer for each."""
    answers = [array for array in table if not array.is_id]
    is_named = any(array.file.name.role == LABELS for array in table)
    return (
        len(answers) < len(table) and bool(answers) and not is_named and all(map(is_blank, answers))
    )


def names_pictures(table: Sequence[FoundArray]) -> bool:
    texts = (array.rows for array in table if array.rows.is_text and len(array.rows))
    return any(str(rows.row(0)).lower().endswith(SUFFIXES) for rows in texts)


def is_no_data(file: File) -> bool:
    """By its first bytes: a pickled model, or a narrow table of no labels, classes or pictures."""
    if file.kind is Kind.NOTES:
        has_pictures = any(suffix.encode() in file.head.lower() for suffix in SUFFIXES)
        return not (has_pictures or file.name.role == LABELS or file.name.is_class_list)
    return file.format.name == "pickle" and _PICKLED_MODEL.search(file.head[:256]) is not None


def are_figures(folders: Sequence[PictureFolder]) -> bool:
    return sum(len(folder.names) for folder in folders) <= FEW_PICTURES or are_plots(folders)


def figures_among(unused: Sequence[PictureFolder], outermost: Mapping[str, str]) -> set[str]:
    """The addresses of the folders that hold only plots, or one or two pictures.

    Those are counted over the `outermost` unused folder, as a small split has few in each class.
    """
    figures = {folder.address for folder in unused if are_plots([folder])}
    others = (folder for folder in unused if folder.address not in figures)
    for folders in grouped(others, lambda folder: outermost[folder.address]).values():
        if sum(len(folder.names) for folder in folders) <= FEW_PICTURES:
            figures.update(folder.address for folder in folders)
    return figures


def are_plots(folders: Sequence[PictureFolder]) -> bool:
    """Matplotlib signs its files."""
    if sum(len(folder.names) for folder in folders) > _MOST_PLOTS:
        return False
    with suppress(MnistStoreError, OSError):
        entries = (folder.entry(name) for folder in folders for name in folder.names)
        return all(b"atplotlib version" in entry.head()[0] for entry in entries)
    return False


def may_be_picture(address: str, bases: Sequence[str]) -> bool:
    """Whether a file of unknown bytes lies where a picture of a class would."""
    return any(
        address.removeprefix(base).count("/") == 1 for base in bases if address.startswith(base)
    )
