"""A twin is one whose contents were compared."""

import gzip
import shutil

import pytest

import mnist_store
from mnist_store import DataWarning
from tests.support.files import digits, flip_bit, idx_bytes, put


@pytest.fixture(params=["gztar", "zip"])
def unpacked(tmp_path, request):
    for part in (1, 2, 3):
        put(tmp_path / f"data/digits/train-images-part-{part}", idx_bytes(digits(9, seed=part)[0]))
    shutil.make_archive(tmp_path / "data/digits", request.param, tmp_path / "data", "digits")
    return tmp_path / "data"


def test_a_whole_copy_is_a_twin_and_is_compared_once(unpacked, monkeypatch):
    assert len(mnist_store.open(unpacked)["train"]) == 27
    monkeypatch.setattr("mnist_store._discovery.twins._digest", None)
    assert len(mnist_store.open(unpacked)["train"]) == 27


@pytest.mark.parametrize("fault", ["missing", "changed"])
def test_a_partial_copy_is_named_and_fails_verify(unpacked, fault):
    mnist_store.open(unpacked)
    last = unpacked / "digits/train-images-part-3"
    last.unlink() if fault == "missing" else flip_bit(last, 500)
    with pytest.warns(DataWarning, match="only partly unpacked.*part-3"):
        mnist_store.open(unpacked)
    assert "part-3" in mnist_store.verify(unpacked).problems[0].message


def test_a_large_packed_file_that_differs_near_its_end_is_no_twin(tmp_path, monkeypatch):
    data = idx_bytes(digits(3000)[0])
    plain = put(tmp_path / "train-images", data)
    put(tmp_path / "train-images.gz", gzip.compress(data, 1))
    mnist_store.open(tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr("mnist_store._discovery.twins._PIECE_BYTES", "must not be read again")
        mnist_store.open(tmp_path)
    flip_bit(plain, len(data) - 5)
    with pytest.raises(mnist_store.FormatError, match="differs from its twin"):
        mnist_store.open(tmp_path)
