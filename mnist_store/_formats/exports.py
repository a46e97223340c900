"""The formats other than our archive that can be written, and which files in a folder are ours."""

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeAlias

from mnist_store._base.progress import Advance
from mnist_store._formats import idx_writer, npy, sidecar
from mnist_store._formats.csv import writer as csv
from mnist_store._formats.parquet import writer as parquet
from mnist_store._formats.pictures import writer as pictures
from mnist_store._storage.destination import Ours
from mnist_store._storage.entry import Entry
from mnist_store._table.table import Splits

Write: TypeAlias = Callable[[Splits, Path, Advance], None]
_IDX_FILES = r"(train|t10k|validation)-(images|labels)-idx\d+-[a-z]+(\.gz)?"


class Export(NamedTuple):
    write: Write
    usual_files: str | None = None
    """For a folder: a pattern for the files that we write there without listing them."""
    holds_one_split: bool = False
    is_untyped: bool = False
    """Whether the type that a value reopens with depends on all the others."""

    def ownership(self, splits: Splits) -> Ours | None:
        """For a folder: a test of whether a file in it is one that we would write."""
        if self.usual_files is None:
            return None
        planned = pictures.planned_paths(splits) if self.write is pictures.write else {}
        return partial(self._owns, {path for paths in planned.values() for path in paths}, {})

    def _owns(self, planned: set[str], listed: dict[str, str], folder: Path, name: str) -> bool:
        if name.endswith(".csv") and not csv.OUR_HEADER.match(Entry(str(folder / name)).head()[0]):
            return False  # any table can be called train.csv
        if name == sidecar.NAME or re.fullmatch(self.usual_files or "", name):
            return True
        if not listed and (folder / sidecar.NAME).is_file():
            listed |= sidecar.read(Entry(str(folder / sidecar.NAME))).splits
        top, _, rest = name.partition("/")
        is_numbered = re.fullmatch(r"|(\d+(-[^/]*)?/)?\d+\.png", rest) is not None
        return top in listed and (is_numbered or name in planned)


EXPORTS = {
    "idx": Export(idx_writer.write_folder, _IDX_FILES),
    "idx.gz": Export(partial(idx_writer.write_folder, suffix=".gz"), _IDX_FILES),
    "npz": Export(npy.write_npz),
    "csv": Export(csv.write_folder, r"(train|validation|test)\.csv", is_untyped=True),
    "png": Export(pictures.write, ""),
    "parquet": Export(parquet.write_folder, ""),
}
SINGLE_FILES = {
    ".csv": Export(csv.write_file, holds_one_split=True, is_untyped=True),
    ".csv.gz": Export(partial(csv.write_file, suffix=".gz"), holds_one_split=True, is_untyped=True),
    ".parquet": Export(parquet.write_file, holds_one_split=True),
}
"""By suffix."""
