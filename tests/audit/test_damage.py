"""Rows that cannot be read are left out and named, and the others keep their numbers."""

import numpy as np
import pytest

import mnist_store
from mnist_store import CorruptDataError, Dataset, DataWarning, audit
from tests.support.files import sample


@pytest.mark.parametrize("column", ["images", "labels"])
def test_a_lost_shard_is_left_out(column, tmp_path):
    images, labels = (own.copy() for own in sample())
    images[990], images[980], labels[990] = images[970], 0, labels[970]
    labels[900] = (labels[900] + 3) % 10
    splits = {"lost": slice(100), "train": slice(100, None)}
    splits = {name: Dataset.from_arrays(images[at], labels[at]) for name, at in splits.items()}
    mnist_store.convert(splits, tmp_path / "a")
    (shard,) = (path for path in (tmp_path / "a/lost" / column / "c").rglob("*") if path.is_file())
    shard.unlink()
    store = mnist_store.open(tmp_path / "a")
    mixed = mnist_store.concat([store["lost"].select([1, 2, 3]), store["train"]])
    with pytest.warns(DataWarning, match="In mixed, rows 0 to 2 cannot be read"):
        found = audit({"mixed": mixed}, deep=True)
    assert found.unreadable == [("mixed", 0), ("mixed", 1), ("mixed", 2)]
    assert found.duplicates == [[("mixed", 873), ("mixed", 893)]]
    assert found.blank == [("mixed", 883)]
    assert 803 in [row for _, row, *_ in found.doubtful[:4]]
    assert min(row for _, row, *_ in found.doubtful + found.outliers) > 2
    assert np.flatnonzero(~found.distinct["mixed"]).tolist() == [893]
    assert not found.ok and "3 rows cannot be read" in found._repr_html_()
    assert found.show("doubtful").width > 84

    with pytest.warns(DataWarning, match="In lost, rows 0 to 99 cannot be read"):
        found = audit(store, deep=True)
    assert found.duplicates == [[("train", 870), ("train", 890)]]
    assert found.missing_classes == {}
    with pytest.raises(CorruptDataError, match="missing"):
        audit(store["lost"])
