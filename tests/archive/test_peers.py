"""Other Zarr readers see in our archives what we put there."""

import numpy as np
import pytest
import tensorstore
import xarray
import zarr

import mnist_store
from mnist_store import Dataset
from tests.support.files import assert_holds, assert_same, digits


def read_by_all(path, split, role):
    kvstore = {"driver": "file", "path": str(path / split / role)}
    yield zarr.open_group(path, mode="r")[f"{split}/{role}"][:]
    yield tensorstore.open({"driver": "zarr3", "kvstore": kvstore}).result().read().result()
    yield xarray.open_zarr(path, group=split, consolidated=False, chunks=None)[role].values


@pytest.mark.parametrize("chunk_rows", [None, 7, 1000])
@pytest.mark.parametrize("codec", ["zstd", "lz4", "none"])
def test_every_codec_and_chunking(tmp_path, folder, train, small_shards, codec, chunk_rows):
    store = mnist_store.convert(folder, tmp_path / "a.zarr", codec=codec, chunk_rows=chunk_rows)
    assert_holds(store["train"], *train)
    for role, expected in zip(("images", "labels"), train, strict=True):
        for found in read_by_all(tmp_path / "a.zarr", "train", role):
            assert_same(found, expected)


@pytest.mark.parametrize("shape", [(0, 2, 2), (1, 5), (9, 4, 6, 3)])
@pytest.mark.parametrize("dtype", ["?", "i1", ">i2", "u8", "f2", ">f8"])
def test_every_type_and_shape(tmp_path, dtype, shape):
    images = digits(shape[0], shape[1:])[0].astype(dtype)
    expected = images.astype(images.dtype.newbyteorder("="))
    store = mnist_store.convert(Dataset.from_arrays(images), tmp_path / "a.zarr")
    for found in (store["train"].images, *read_by_all(tmp_path / "a.zarr", "train", "images")):
        assert_same(found, expected)


def test_zarr_python_reads_the_zip(tmp_path, folder, train):
    mnist_store.convert(folder, tmp_path / "a.zarr.zip")
    with zarr.storage.ZipStore(tmp_path / "a.zarr.zip") as store:
        assert_same(zarr.open_group(store, mode="r")["train/images"][:], train[0])


def test_attributes_added_by_zarr_python_do_no_harm(archive, train):
    group = zarr.open_group(archive, mode="r+")
    for node in (group, group["train"], group["train/images"]):
        node.attrs["note"] = "mine"
    assert_holds(mnist_store.open(archive)["train"], *train)


def test_values_changed_by_zarr_python_are_noticed(archive):
    zarr.open_group(archive, mode="r+")["train/labels"][0] = np.uint8(99)
    with pytest.raises(mnist_store.CorruptDataError):
        mnist_store.open(archive)["train"][0]
