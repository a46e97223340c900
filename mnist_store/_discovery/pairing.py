"""Two arrays that the caller names by their paths, so that nothing has to be found."""

import os

from mnist_store._base.errors import FormatError
from mnist_store._base.text import listed
from mnist_store._discovery import shaping
from mnist_store._discovery.labels import check_pair, count_error
from mnist_store._discovery.offers import Offer
from mnist_store._discovery.source import located
from mnist_store._disk.paths import PathLike, redacted
from mnist_store._formats.contents import Asked
from mnist_store._rows.deferred import chosen_rows
from mnist_store._table.labels import with_labels
from mnist_store._table.table import IMAGES, Table


def pair(images: PathLike, labels: PathLike | None, asked: Asked) -> Table:
    pictures = _one_array(images, asked)
    answers = None if labels is None else _one_array(labels, asked._replace(channels=None))
    check_pair(pictures, answers)
    if answers and len(answers.rows) != len(pictures.rows):
        raise FormatError(count_error(pictures, answers).doubt.text)
    table = with_labels(Table({IMAGES: pictures.rows}), answers.rows if answers else None)
    return shaping.resized(table, asked)


def _one_array(source: PathLike, asked: Asked) -> Offer:
    outer, _, key = os.fspath(source).partition(".zip/")
    is_in_zip = bool(key) and os.path.isfile(os.path.expanduser(f"{outer}.zip"))
    file = located(f"{outer}.zip" if is_in_zip else source, asked, is_alone=True).file
    if file is None:
        raise FormatError(f"{redacted(source)} is a folder, not one array. Open it with open().")
    contents = file.format.claim(file, asked)
    path = str(file).replace(os.sep, "/")
    keys = [key] if is_in_zip else [k for k in contents.arrays if path.endswith(f"/{k}")]
    keys = keys or list(contents.arrays)
    if len(keys) != 1 or keys[0] not in contents.arrays:
        raise FormatError(
            f"{redacted(source)} is not one array: it holds {listed(contents.arrays)}. Name one, "
            "or use open()."
        )
    return Offer(file, contents, "", chosen_rows(contents.arrays[keys[0]]), file.name, "")
