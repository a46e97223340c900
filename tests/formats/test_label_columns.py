"""What a table's reader does with the labels that it is asked for, and with gaps in them."""

import numpy as np
import pandas as pd
import pytest

from mnist_store._base.advice import MissingLabelError
from mnist_store._formats import csv, jsonl, names, parquet
from mnist_store._formats.base import File
from mnist_store._formats.contents import OpenOptions
from mnist_store._storage.entry import Entry

PIXELS = np.random.default_rng(0).integers(0, 10, (40, 16))
Y = np.arange(40) % 3


def claim(format, path, **options):
    file = File(Entry(str(path)), path.name, names.parse(path.name), format)
    return format.claim(file, OpenOptions(**options))


def values(contents):
    return {key: rows.span(0, len(rows)).tolist() for key, rows in contents.arrays.items()}


@pytest.mark.parametrize(
    ("rows", "header", "title"),
    [
        (np.c_[Y, PIXELS], False, "column0"),
        (np.c_[np.arange(40), Y, PIXELS], ["n", "kind", *"abcdefghijklmopq"], "kind"),
        (np.c_[np.eye(3, dtype=int)[Y], PIXELS], [f"label{n}" for n in range(3)], "labels"),
    ],
)
def test_asking_for_the_labels_that_were_found_changes_nothing(tmp_path, rows, header, title):
    if title == "labels":
        header = [*header, *(f"pixel{n}" for n in range(16))]
    pd.DataFrame(rows).to_csv(tmp_path / "a.csv", index=False, header=header)
    asked = claim(csv.FORMAT, tmp_path / "a.csv", labels=title)
    assert values(asked) == values(claim(csv.FORMAT, tmp_path / "a.csv"))
    assert values(asked)["images"] == PIXELS.reshape(40, 4, 4).tolist()
    assert not asked.notices


@pytest.mark.parametrize("labels", [[1, None, 2], ["cat", None, "dog"]])
@pytest.mark.parametrize("format", [csv.FORMAT, jsonl.FORMAT, parquet.FORMAT], ids=lambda f: f.name)
def test_a_gap_in_a_side_table(tmp_path, format, labels):
    frame = pd.DataFrame({"file_name": ["a.png", "b.png", "c.png"], "label": labels})
    frame.to_csv(tmp_path / "a.csv", index=False, na_rep="NA" if labels[0] == 1 else "?")
    frame.to_json(tmp_path / "a.jsonl", orient="records", lines=True)
    frame.to_parquet(tmp_path / "a.parquet")
    path = tmp_path / f"a.{format.name}"
    with pytest.raises(MissingLabelError):
        claim(format, path, is_side_table=True)
    first, gap, last = values(claim(format, path, is_side_table=True, labels=False))["label"]
    assert [first, last] == labels[::2]
    assert np.isnan(gap) if first == 1 else gap == ""
