import json
import pickle
import shutil
from unittest.mock import Mock

import numpy as np
import pytest

import mnist_store
from mnist_store import CorruptDataError, Dataset, FormatError
from mnist_store._archive import manifest
from tests.support.files import assert_holds, assert_same, digits


def test_opening_reads_no_shard(archive):
    shutil.rmtree(archive / "train/images/c")
    assert len(mnist_store.open(archive)["train"]) == 300


def test_a_lost_shard_of_blank_images_is_an_error_and_not_zeros(tmp_path, small_shards):
    path = tmp_path / "a.zarr"
    mnist_store.convert(Dataset.from_arrays(np.zeros((300, 28, 28), np.uint8)), path)
    (path / "train/images/c/1/0/0").unlink()
    with pytest.raises(
        CorruptDataError, match="c/1/0/0 cannot give rows 128 to 255: it is missing"
    ):
        mnist_store.open(path)["train"][200]


def test_a_split_or_an_array_inside_opens_with_the_roots_checks(archive, held_out):
    assert list(mnist_store.open(archive / "test")) == ["test"]
    pair = archive / "test/images", archive / "test/labels"
    assert_holds(mnist_store.open_pair(*pair), *held_out)
    (archive / "test/images/c/0/0/0").unlink()
    with pytest.raises(CorruptDataError):
        mnist_store.open_pair(*pair)[0]


def test_a_newer_format_says_to_upgrade(archive):
    root = json.loads((archive / "zarr.json").read_text())
    root["attributes"]["mnist_store"]["format"] = 3
    (archive / "zarr.json").write_text(json.dumps(root))
    with pytest.raises(FormatError, match=r"format 3.*Upgrade mnist-store"):
        mnist_store.open(archive)


@pytest.mark.parametrize("key", ["zarr.json", "train/zarr.json", "test/labels/zarr.json"])
@pytest.mark.parametrize("content", [None, b"", b"[]", b'{"zarr_format": 3, "node_type": "array"}'])
def test_damaged_metadata_is_a_clear_error(archive, key, content):
    (archive / key).unlink()
    if content is not None:
        (archive / key).write_bytes(content)
    with pytest.raises(FormatError, match=r"digits\.zarr"):
        mnist_store.open(archive)
    assert not mnist_store.verify(archive).ok


def test_handles_from_before_an_overwrite_give_old_rows_or_raise(archive, train):
    old = mnist_store.open(archive)["train"]
    old[0]
    pickled = pickle.dumps(old)
    mnist_store.convert(Dataset.from_arrays(*digits(300, seed=9)), archive, overwrite=True)
    assert_same(old[0][0], train[0][0])
    for attempt in (lambda: old[64], lambda: old[299], lambda: pickle.loads(pickled)):
        with pytest.raises(CorruptDataError, match=r"[Oo]pen it again"):
            attempt()


def test_an_archive_that_was_zipped_with_compression_says_what_to_do(archive):
    with pytest.raises(FormatError, match="Unzip it"):
        mnist_store.open(shutil.make_archive(archive, "zip", archive))


def test_unpickling_reads_the_manifest_once_for_all_fields(tmp_path, train, monkeypatch):
    fields = {f"f{number}": train[1] for number in range(5)}
    source = mnist_store.Dataset.from_arrays(*train, fields=fields)
    dataset = mnist_store.convert(source, tmp_path / "a.zarr")["train"]
    monkeypatch.setattr(manifest, "parse", parse := Mock(wraps=manifest.parse))
    for count in (1, 2):
        dataset = pickle.loads(pickle.dumps(dataset))
        assert parse.call_count == count
    assert dataset.fields["f4"][:].tolist() == train[1].tolist()
