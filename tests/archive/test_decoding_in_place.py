"""The first read of an archive that fits the cache is decoded straight into it."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import zstandard

import mnist_store
from mnist_store import CorruptDataError, Dataset
from mnist_store._archive import codecs, shard
from mnist_store._archive.reader import ArchiveRows
from tests.support.files import assert_same, digits


@pytest.mark.parametrize("rows", [slice(None), [299, 0, 130, 64]])
@pytest.mark.parametrize("dtype", ["?", "u1", "i2", "f8"])
def test_it_gives_the_stored_rows_without_the_plain_path(
    tmp_path, small_shards, monkeypatch, dtype, rows
):
    images = digits(300)[0].astype(dtype)
    dataset = mnist_store.convert(Dataset.from_arrays(images), tmp_path / "a.zarr")["train"]
    with monkeypatch.context() as patch:
        patch.delattr(ArchiveRows, "decode")
        assert_same(dataset.images[np.arange(300)[rows]], images[rows])
    assert_same(dataset.images[:], images)


def test_damage_is_named_by_its_chunk_and_spares_its_neighbour(archive, train):
    with (archive / "train/images/c/1/0/0").open("r+b") as file:
        file.write(b"damage")
    images = mnist_store.open(archive)["train"].images
    with pytest.raises(CorruptDataError, match="rows 128 to 191: a chunk fails its checksum"):
        images[np.arange(300)[::-1]]
    assert_same(images[192:], train[0][192:])


def test_chunks_that_do_not_just_fill_their_place_are_refused():
    codec, target = codecs.codec("zstd"), np.empty(128, np.uint8)
    whole, short, long = (zstandard.compress(bytes(range(size))) for size in (64, 63, 65))
    assert shard.decode_into([whole, whole], target, codec)
    assert target.tolist() == [*range(64)] * 2
    for bodies in ([short, long], [whole + whole, whole], [whole, whole[:-1]], [whole, b"junk"]):
        assert not shard.decode_into(bodies, target, codec)


@pytest.fixture
def paused(archive, monkeypatch):
    """Images whose first read waits for the test, and then scribbles before it decodes."""
    load_into, begun, done = ArchiveRows.load_into, threading.Event(), threading.Event()

    def slowly(self, numbers, first, rows, filled):
        begun.set()
        done.wait()
        rows[:] = 7
        load_into(self, numbers, first, rows, filled)

    monkeypatch.setattr(ArchiveRows, "load_into", slowly)
    images = mnist_store.open(archive)["train"].images
    with ThreadPoolExecutor(2) as pool:
        pool.submit(images.__getitem__, [0, 299])
        begun.wait()
        yield images, pool, done
        done.set()


@pytest.mark.parametrize("key", [100, [100, 200]])
def test_another_thread_waits_for_it(paused, train, key):
    images, pool, done = paused
    other = pool.submit(images.__getitem__, key)
    with pytest.raises(TimeoutError):
        other.result(0.2)
    done.set()
    assert_same(other.result(), train[0][key])


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_does_not_wait_for_it(paused, train):
    if not (child := os.fork()):
        try:
            os._exit(0 if np.array_equal(paused[0][[0, 100]], train[0][[0, 100]]) else 1)
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0
