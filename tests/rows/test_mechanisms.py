"""What changes no value, and so shows only in counts of calls and bytes."""

import itertools
import mmap
import os
import pickle
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import mnist_store
from mnist_store import Dataset, DataWarning, concat, convert
from mnist_store._archive import shard
from mnist_store._archive.reader import ArchiveRows
from mnist_store._loader.epoch import Epoch
from mnist_store._rows.bulk import BulkReader
from tests.support import processes
from tests.support.files import digits, put


@pytest.fixture
def watch(monkeypatch):
    """Gives a list that grows by the arguments of each call of a function."""

    def watched(owner, name):
        if not hasattr(owner, name):
            pytest.skip(f"needs {name}")
        calls, real = [], getattr(owner, name)
        monkeypatch.setattr(
            owner, name, lambda *arguments: calls.append(arguments) or real(*arguments)
        )
        return calls

    return watched


def staging_threads(monkeypatch):
    """Gives a set that grows by the thread of each later stage."""
    threads, stage = set(), Epoch._stage
    monkeypatch.setattr(
        Epoch, "_stage", lambda *own: threads.add(threading.current_thread()) or stage(*own)
    )
    return threads


@pytest.fixture
def large(tmp_path, monkeypatch):
    monkeypatch.setattr("mnist_store._rows.mapped.SMALL_FILE_BYTES", 2**20)
    return put(tmp_path / "images", digits(16_384)[0])


@processes.needs_linux
def test_scattered_rows_are_hinted_only_when_they_are_cold(large, watch):
    rows, hints = np.arange(0, 16_384, 100), watch(os, "posix_fadvise")
    mnist_store.open_pair(large)[rows]
    assert hints == []
    with large.open("rb") as file:
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        try:
            os.preadv(
                file.fileno(), [bytearray(1)], large.stat().st_size - mmap.PAGESIZE, os.RWF_NOWAIT
            )
            pytest.skip("this file system keeps its files in memory")
        except BlockingIOError:
            hints.clear()
        except OSError:
            pytest.skip("this file system cannot tell what is cached")
    mnist_store.open_pair(large)[rows]
    assert [hint[1:3] for hint in hints] == [(16 + 784 * row, 784) for row in rows]


@processes.needs_linux
def test_a_cold_file_is_loaded_in_order_only_once_its_hints_have_cost_as_much(
    large, watch, monkeypatch
):
    monkeypatch.setattr(BulkReader, "_is_cold", lambda self, indices: True)
    monkeypatch.setattr("mnist_store._rows.bulk._HINT_COST_BYTES", large.stat().st_size // 3000)
    dataset, reads = mnist_store.open_pair(large), watch(os, "preadv")
    counts = []
    for first in range(5):
        dataset[np.arange(first, 16_000, 8)]
        counts.append(len(reads))
    assert counts == [0, 0, 16, 16, 16]


@processes.needs_linux
@pytest.mark.parametrize("kind", ["whole", "split", "three ranks", "small files"])
def test_a_block_pass_reads_and_hints_its_runs_instead_of_mapping_them(large, watch, kind):
    dataset = mnist_store.open_pair(large)
    if kind == "small files":
        parts = np.split(dataset.images[:], 16)
        dataset = concat(
            mnist_store.open_pair(put(large.with_name(str(n)), own)) for n, own in enumerate(parts)
        )
    dataset = dataset.split(0.9, shuffle=True)[0] if kind == "split" else dataset
    reads, hints = watch(os, "preadv"), watch(os, "posix_fadvise")
    options = {"seed": 0, "window_blocks": 32, "world_size": 3 if kind == "three ranks" else 1}
    nbytes = sum(batch.images.nbytes for batch in dataset.batches(256, shuffle="block", **options))
    assert nbytes <= sum(len(buffers[0]) for _, buffers, _ in reads) <= 3 * nbytes
    assert len(reads) < 1000
    assert len(hints) > 0.9 * len(reads)


def test_no_read_asks_for_more_than_macos_allows(large, monkeypatch, watch):
    if not hasattr(os, "preadv"):
        pytest.skip("needs preadv")
    monkeypatch.setattr("mnist_store._rows.bulk._MOST_READ_BYTES", 1000)
    reads = watch(os, "preadv")
    assert (
        next(iter(mnist_store.open_pair(large).batches(9))).images == digits(16_384)[0][:9]
    ).all()
    assert max(len(buffers[0]) for _, buffers, _ in reads) == 1000


@pytest.mark.parametrize(("cap", "reads_ahead"), [(2**27, True), (2**20, False)])
def test_a_window_above_the_cap_is_not_read_ahead(large, monkeypatch, cap, reads_ahead):
    monkeypatch.setattr("mnist_store._loader.epoch._AHEAD_BYTES", cap)
    threads = staging_threads(monkeypatch)
    assert (
        len(list(mnist_store.open_pair(large).batches(256, shuffle="block", window_blocks=32)))
        == 64
    )
    assert (len(threads) > 1) == reads_ahead


@pytest.mark.skipif(not hasattr(os, "posix_fadvise"), reason="needs posix_fadvise")
@pytest.mark.parametrize("is_cold", [True, False])
def test_a_shuffled_file_is_read_ahead_only_while_it_is_cold(large, monkeypatch, is_cold):
    monkeypatch.setattr(BulkReader, "_is_cold", lambda self, indices: is_cold)
    loader = mnist_store.open_pair(large).batches(256, shuffle=True)
    assert len(list(loader)) == 64
    threads = staging_threads(monkeypatch)
    assert len(list(loader)) == 64
    assert (threads != {threading.current_thread()}) == is_cold


def test_an_archive_that_nearly_fills_the_cache_is_decoded_once(tmp_path, monkeypatch, watch):
    monkeypatch.setenv("MNIST_STORE_CHUNK_CACHE_MB", "1")
    dataset = convert(Dataset.from_arrays(digits(1152)[0]), tmp_path / "a.zarr")["train"]
    decodes, by_chunk = watch(shard, "checked"), watch(ArchiveRows, "_take_by_chunk")
    assert len(list(itertools.islice(dataset.batches(128, shuffle=True).repeat(), 27))) == 27
    assert (len(decodes), by_chunk) == (18, [])


def test_shuffling_an_archive_beyond_the_cache_decodes_it_once(
    tmp_path, monkeypatch, watch, small_shards
):
    monkeypatch.setenv("MNIST_STORE_CHUNK_CACHE_MB", "0.1")
    images, order = digits(1280)[0], np.random.default_rng(0).permutation(1280)
    dataset = convert(Dataset.from_arrays(images), tmp_path / "a.zarr", chunk_rows=256)["train"]
    with pytest.warns(DataWarning, match="block_rows=256"):
        dataset.batches(8, shuffle="block")
    decodes = watch(shard, "checked")
    shuffled = convert(dataset.select(order), tmp_path / "b.zarr")["train"]
    assert len(decodes) == 5
    assert (shuffled.images == images[order]).all()


def test_a_task_carries_only_its_own_rows_numbers(large, tmp_path, small_shards):
    class Weighing(ThreadPoolExecutor):
        def submit(self, function, *arguments):
            sizes.append(len(pickle.dumps(arguments)))
            return super().submit(function, *arguments)

    sizes, order = [], np.random.default_rng(0).permutation(16_384)[:4096]
    with Weighing(1) as executor:
        convert(mnist_store.open_pair(large).select(order), tmp_path / "a.zarr", executor=executor)
    assert max(sizes) < 2000


@pytest.mark.parametrize(
    ("job", "bytes_a_row"),
    [
        (lambda ds: next(iter(ds.batches(1, shuffle="block"))), 100),
        (lambda ds: ds.split(0.9, shuffle=True, stratify=True), 16),
    ],
    ids=["tiny batches", "stratified split"],
)
def test_memory_for_each_row_stays_small(job, bytes_a_row):
    dataset = Dataset.from_arrays(np.zeros((2**21, 1), np.uint8), np.arange(2**21, dtype=np.uint8))
    tracemalloc.start()
    job(dataset)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < bytes_a_row * 2**21


@processes.needs_linux
def test_a_data_loader_hints_the_cold_rows_that_the_compiled_path_reads(large, watch, monkeypatch):
    rows, hints = list(range(0, 16_384, 200)), watch(os, "posix_fadvise")
    pytest.importorskip("torch")
    from mnist_store.torch import TorchDataset

    monkeypatch.setattr(BulkReader, "_is_cold", lambda self, indices: True)
    dataset = TorchDataset(mnist_store.open_pair(large).normalize())
    dataset.__getitems__(rows)
    assert [hint[1:3] for hint in hints] == [(16 + 784 * row, 784) for row in rows]
