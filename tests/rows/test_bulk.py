"""The reader of large files, against plain NumPy indexing."""

import os

import numpy as np
import pytest

import mnist_store
from mnist_store._rows.bulk import BulkReader
from tests.support.files import assert_same, idx_header, put

_RNG = np.random.default_rng(0)
_RUNS = (_RNG.permutation(100)[:80, None] * 30 + np.arange(20)).ravel()
PATTERNS = {
    "one run": np.arange(7, 2900),
    "scattered": _RNG.integers(0, 3000, 1500),
    "runs": _RUNS,
    "shuffled runs": _RNG.permutation(_RUNS),
    "a run and repeats": np.r_[0:2000, 5, 5, 1999],
}


@pytest.mark.parametrize("is_cold", [False, True])
@pytest.mark.parametrize("dtype", ["u1", "f8"])
@pytest.mark.parametrize("pattern", PATTERNS)
def test_it_gives_what_indexing_gives(tmp_path, monkeypatch, pattern, dtype, is_cold):
    monkeypatch.setattr("mnist_store._rows.mapped.SMALL_FILE_BYTES", 0)
    monkeypatch.setattr(BulkReader, "_is_cold", lambda self, indices: is_cold)
    images = np.random.default_rng(1).integers(0, 256, (3000, 500)).astype(dtype)
    dataset, indices = mnist_store.open_pair(put(tmp_path / "x", images)), PATTERNS[pattern]
    assert_same(dataset[indices].images, images[indices])
    assert_same(next(iter(dataset.select(indices).batches(9999))).images, images[indices])


def test_rows_past_4_gib_are_reached(tmp_path):
    count, last = 8_100_000, np.arange(784 * 64, dtype=np.uint8).reshape(64, 28, 28)
    with put(tmp_path / "sparse", idx_header(8, (count, 28, 28))).open("r+b") as file:
        file.seek(16 + (count - 64) * 784)
        file.write(last.tobytes())
    dataset = mnist_store.open_pair(tmp_path / "sparse")
    assert_same(dataset[count - 1][0], last[-1])
    assert_same(dataset[np.arange(count - 64, count)].images, last)
    assert_same(dataset[np.arange(count - 64, count, 2)].images, last[::2])


@pytest.mark.skipif(not hasattr(os, "preadv"), reason="needs preadv")
def test_a_file_cut_during_a_pass_is_an_error(folder, monkeypatch):
    monkeypatch.setattr("mnist_store._rows.mapped.SMALL_FILE_BYTES", 0)
    dataset = mnist_store.open(folder)["train"]
    os.truncate(folder / "train-images-idx3-ubyte", 5000)
    with pytest.raises(mnist_store.CorruptDataError, match="has changed"):
        list(dataset.batches(100))
