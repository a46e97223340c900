"""The decoded copy on disk: it saves work, and never changes a value."""

import errno
import gc
import glob
import shutil
import time
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import zarr

import mnist_store
from mnist_store import CorruptDataError, Dataset, DataWarning
from mnist_store._archive.reader import ArchiveRows
from mnist_store._cache import eviction
from tests.support.files import assert_same, digits, flip_bit
from tests.support.processes import command, finish, needs_linux, needs_posix, start

X, Y = digits(2000)
EPOCH = """
    from tests.support.files import digits
    images, train = digits(2000)[0], mnist_store.open(sys.argv[1])["train"]
    print(flush=True)
    for x, _, rows in train.batches(64, shuffle=True, with_indices=True):
        assert np.array_equal(x, images[rows])
"""


@pytest.fixture
def path(tmp_path, small_shards, monkeypatch):
    """An archive of 16 shards, far beyond the chunk cache."""
    monkeypatch.setenv("MNIST_STORE_CHUNK_CACHE_MB", "0.2")
    mnist_store.convert(Dataset.from_arrays(X, Y), tmp_path / "a.zarr")
    return tmp_path / "a.zarr"


@pytest.fixture
def loaded(monkeypatch):
    """The number of each chunk of images that is read from an archive."""
    numbers, fetch = [], ArchiveRows._fetch_runs

    def noting(self, wanted, use):
        numbers.extend(wanted if len(self.shape) > 1 else ())
        return fetch(self, wanted, use)

    monkeypatch.setattr(ArchiveRows, "_fetch_runs", noting)
    return numbers


def opened(source):
    return mnist_store.open(source)["train"]


def assert_epoch(dataset, images=X, shuffle=True):
    batches = list(dataset.batches(64, shuffle=shuffle, seed=0, with_indices=True))
    plain = Dataset.from_arrays(images).batches(64, shuffle=shuffle, seed=0)
    for (found, _, rows), expected in zip(batches, plain, strict=True):
        assert_same(found, expected.images)
        assert_same(found, images[rows])


def held(cache):
    return sum(file.stat().st_size for file in cache.rglob("*") if file.is_file())


def test_each_chunk_is_decoded_once_for_all_epochs_and_runs(path, loaded):
    for _ in range(2):
        assert_epoch(dataset := opened(path))
        assert_epoch(dataset, shuffle="block")
        assert_same(dataset[77][0], X[77])
    assert sorted(loaded) == list(range(32))


def test_lookups_slices_and_passes_in_order_start_no_copy(path, cache):
    dataset = opened(path)
    for row in range(0, 1900, 50):
        assert_same(dataset[row][0], dataset[row : row + 9][0][0])
    assert_epoch(dataset, shuffle=False)
    assert not held(cache)


def test_a_sampler_of_ones_own_starts_a_copy(path, loaded):
    dataset, rng = opened(path), np.random.default_rng(0)
    for turn in range(20):
        loaded.clear()
        assert_same(dataset[(rows := rng.integers(2000, size=99))][0], X[rows])
        assert turn < 9 or not loaded


def test_a_copy_outlives_an_append_and_never_serves_another_version(path, loaded, cache):
    assert_epoch(opened(path))
    with mnist_store.edit(path) as splits:
        splits["train"] = mnist_store.concat([splits["train"], Dataset.from_arrays(X[:9], Y[:9])])
    loaded.clear()
    assert_epoch(opened(path), np.concatenate([X, X[:9]]))
    assert sorted(loaded) == [30, 31]
    mnist_store.convert(Dataset.from_arrays(255 - X, Y), path, overwrite=True)
    assert_epoch(opened(path), 255 - X)


def test_verify_never_trusts_the_copy(path):
    assert_epoch(dataset := opened(path))
    flip_bit(path / "train/images/c/3/0/0", 50)
    assert_epoch(opened(path))
    assert not mnist_store.verify(path).ok
    assert not mnist_store.verify(path, against=dataset).ok


def test_a_damaged_shard_fails_only_those_who_want_its_rows(path):
    flip_bit(path / "train/images/c/0/0/0", 50)
    assert_epoch(opened(path).select(slice(64, None)), X[64:])
    with pytest.raises(CorruptDataError, match="rows 0 to 63"):
        assert_epoch(opened(path))


def test_a_chunk_of_others_zarr_that_is_rewritten_alone_is_noticed(path, tmp_path):
    group = zarr.open_group(tmp_path / "b.zarr", mode="w")
    group.create_array("images", shape=X.shape, dtype="u1", chunks=(100, 28, 28))[:] = X
    assert_epoch(opened(tmp_path / "b.zarr"))
    group["images"][500] = X[0]
    assert_epoch(opened(tmp_path / "b.zarr"), np.concatenate([X[:500], X[:1], X[501:]]))


def test_others_zarr_that_changes_under_half_a_copy_gives_an_error(path, tmp_path, monkeypatch):
    monkeypatch.setattr("mnist_store._rows.chunked._SEGMENT_BYTES", 400_000)
    group = zarr.open_group(tmp_path / "b.zarr", mode="w")
    group.create_array("images", shape=X.shape, dtype="u1", chunks=(100, 28, 28))[:] = X
    dataset = opened(tmp_path / "b.zarr")
    assert_epoch(dataset.select(slice(500)), X[:500])
    group["images"][:] = 255 - X
    with pytest.raises(mnist_store.MnistStoreError, match="changed"):
        list(dataset.batches(64, shuffle=True))


def test_threads_that_fill_one_copy_read_the_right_rows(path):
    for _ in range(5):
        assert_epoch((dataset := opened(path)).select(slice(1800, None)), X[1800:])
        wanted = [np.array([5, row]) for row in range(6, 1800, 97)]
        with ThreadPoolExecutor(8) as pool:
            assert_same(list(pool.map(dataset.images.__getitem__, wanted)), X[wanted])


@pytest.mark.parametrize("gigabytes", [0, 0.0008])
def test_what_does_not_fit_keeps_the_part_that_does(path, cache, monkeypatch, gigabytes):
    monkeypatch.setenv(eviction.VARIABLE, str(gigabytes))
    for _ in range(2):
        with pytest.warns(DataWarning, match='shuffle="block".*MNIST_STORE_CACHE_GB') as said:
            assert_epoch(dataset := opened(path))
            assert_epoch(dataset)
        assert len(said) == 1
        assert gigabytes * 0.8e9 <= held(cache) <= gigabytes * 1e9 + 1000


def test_a_full_disk_slows_training_and_leaves_nothing_half_written(path, monkeypatch):
    def fail(file, start, data):
        file.seek(start)
        file.write(data[:999])
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.warns(DataWarning, match="No space"):
        patch.setattr("mnist_store._cache.blocks._write_at", fail)
        assert_epoch(opened(path))
    assert_epoch(opened(path))


def test_a_cache_that_cannot_be_made_slows_training(path, monkeypatch):
    monkeypatch.setenv("MNIST_STORE_CACHE", str(path / "zarr.json/cache"))
    with pytest.warns(DataWarning, match="Not all of"):
        assert_epoch(opened(path))


@needs_linux
def test_the_oldest_copy_is_evicted_unless_it_is_in_use(path, tmp_path, cache, monkeypatch):
    monkeypatch.setenv(eviction.VARIABLE, "0.0035")  # room for two
    assert_epoch(in_use := opened(path))
    for name in "bc":
        assert_epoch(opened(shutil.copytree(path, tmp_path / f"{name}.zarr")))
        gc.collect()
    shown = command("cache").stdout
    assert [f"{name}.zarr" in shown for name in "abc"] == [True, False, True]
    assert_epoch(in_use)


@needs_posix
def test_clearing_the_cache_during_an_epoch_changes_no_value(path, tmp_path, web, cache):
    dataset = opened(f"{web.url}/a.zarr")
    next(iter(dataset.select(slice(0, 2000, 500)).batches(2)))  # some chunks of some segments
    command("cache", "--clear")
    assert not held(cache)
    assert_epoch(opened(f"{web.url}/a.zarr"))  # new files under the old names
    with warnings.catch_warnings(action="ignore"):
        assert_epoch(dataset)


def test_eight_processes_share_the_making_of_a_copy(path, web):
    for process in [start(EPOCH, f"{web.url}/a.zarr") for _ in range(8)]:
        finish(process)
    size = sum(
        file.stat().st_size for file in (path / "train/images/c").rglob("0") if file.is_file()
    )
    assert sum(served.nbytes for served in web.log if "images/c" in served.path) < 1.1 * size


@needs_posix
def test_a_kill_while_the_copy_is_made_does_no_harm(path, cache, request):
    for turn in range(40 if request.config.getoption("--long") else 4):
        shutil.rmtree(cache, ignore_errors=True)
        with start(EPOCH, path) as process:
            process.stdout.readline()
            # Unlike `Path.glob`, this is not upset by a folder that goes away.
            while process.poll() is None and not glob.glob("*/*/[0-9a-f]*", root_dir=cache):
                time.sleep(0.001)
            time.sleep(turn * 0.002)
            process.kill()
        assert_epoch(opened(path))
