"""Images and their labels: whether two arrays can be such a pair, and `open_pair`'s two files."""

import os

from mnist_store._base.advice import ChoiceError, advice
from mnist_store._base.errors import FormatError
from mnist_store._base.text import counted, listed
from mnist_store._discovery import image_shape
from mnist_store._discovery.arrays import FoundArray
from mnist_store._discovery.source import located
from mnist_store._disk.paths import PathLike, redacted
from mnist_store._formats.contents import OpenOptions
from mnist_store._rows.base import same_values
from mnist_store._rows.deferred import chosen_rows
from mnist_store._table.labels import with_labels
from mnist_store._table.table import IMAGES, Table

# Labels this wide beside images this narrow are more likely the other way round.
_PICTURE_WIDTH, _LABEL_WIDTH = 49, 16


def pair(images: PathLike, labels: PathLike | None, options: OpenOptions) -> Table:
    pictures = _one_array(images, options)
    answers = None if labels is None else _one_array(labels, options._replace(channels=None))
    check_pair(pictures, answers)
    if answers and len(answers.rows) != len(pictures.rows):
        raise FormatError(count_error(pictures, answers).notice.text)
    table = with_labels(Table({IMAGES: pictures.rows}), answers.rows if answers else None)
    return image_shape.resized(table, options.size, options.fit, options.channels)


def _one_array(source: PathLike, options: OpenOptions) -> FoundArray:
    outer, _, key = os.fspath(source).partition(".zip/")
    is_in_zip = bool(key) and os.path.isfile(os.path.expanduser(f"{outer}.zip"))
    file = located(f"{outer}.zip" if is_in_zip else source, options, is_alone=True).file
    if file is None:
        raise FormatError(f"{redacted(source)} is a folder, not one array. Open it with open().")
    contents = file.format.claim(file, options)
    path = str(file).replace(os.sep, "/")
    keys = [key] if is_in_zip else [k for k in contents.arrays if path.endswith(f"/{k}")]
    keys = keys or list(contents.arrays)
    if len(keys) != 1 or keys[0] not in contents.arrays:
        raise FormatError(
            f"{redacted(source)} is not one array: it holds {listed(contents.arrays)}. Name one, "
            "or use open()."
        )
    return FoundArray(file, contents, "", chosen_rows(contents.arrays[keys[0]]), file.name, "")


def check_pair(pictures: FoundArray, labels: FoundArray | None) -> None:
    """Refuse images and labels that are not what their names say."""
    shape, label_shape = pictures.rows.shape, labels.rows.shape if labels else ()
    are_flat = len(shape) == len(label_shape) == 2
    are_narrow = are_flat and shape[1] <= _LABEL_WIDTH
    is_wider = are_narrow and label_shape[1] >= max(_PICTURE_WIDTH, 4 * shape[1] + 1)
    if labels and (len(shape) < len(label_shape) or is_wider):
        raise FormatError(
            f"images and labels look swapped: {pictures.where} has shape {shape} and "
            f"{labels.where} has shape {label_shape}. Exchange them."
        )
    if len(shape) == 1:
        raise FormatError(
            f"{pictures.where} has one value a row, so it holds labels, not images. "
            "Check that images and labels are not swapped."
        )
    could_be_pictures = len(label_shape) > 2 and all(label_shape)
    if labels and could_be_pictures and same_values(pictures.rows, labels.rows):
        raise FormatError(
            f"{labels.where} holds the same images as {pictures.where}, not labels. Get the labels."
        )


def count_error(pictures: FoundArray, labels: FoundArray) -> ChoiceError:
    return ChoiceError(
        f"{pictures.where} has {counted(len(pictures.rows), 'image')} but {labels.where} has "
        f"{counted(len(labels.rows), 'label')}. They are not from the same split or dataset; get "
        "the matching ones.",
        advice("To go without", labels=False),
    )
