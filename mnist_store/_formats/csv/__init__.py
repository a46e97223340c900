"""Tables in text, with one image a row: CSV and its kin."""

from functools import partial

from mnist_store._formats.base import Export, Format
from mnist_store._formats.csv import reader, writer

FORMAT = Format(
    "csv",
    reader.claim,
    reader.recognises,
    suffixes=(".csv", ".tsv"),
    glance=reader.glance,
    exports=(
        Export("csv", writer.write_folder, lambda splits: writer.is_ours, is_untyped=True),
        Export(".csv", writer.write_file, holds_one_split=True, is_untyped=True),
        Export(
            ".csv.gz",
            partial(writer.write_file, suffix=".gz"),
            holds_one_split=True,
            is_untyped=True,
        ),
    ),
)
