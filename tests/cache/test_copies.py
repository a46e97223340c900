"""Cached copies are right, are made once, and stay while they are used."""

import errno
import gc
import os
import threading

import numpy as np
import pytest

import mnist_store
from mnist_store._cache import blocks, eviction, write_behind
from mnist_store._formats.contents import Contents
from tests.support import processes
from tests.support.files import assert_holds, assert_same, flip_bit, put_classic


def assert_shuffles(source, images):
    loader = mnist_store.open(source)["train"].batches(300, shuffle=True, with_indices=True)
    ((found, _, rows),) = loader
    assert_same(found, images[rows])


def files_in(cache):
    return [path for path in cache.rglob("*") if path.is_file()]


@pytest.fixture
def large_archive(archive, monkeypatch):
    """Too large to be kept decoded in memory."""
    monkeypatch.setenv("MNIST_STORE_CHUNK_CACHE_MB", "0.1")
    return archive


def test_the_cache_is_not_listed_for_each_new_copy(tmp_path, train, monkeypatch):
    listings, copies_in = [], eviction.copies_in
    monkeypatch.setattr(eviction, "copies_in", lambda top: listings.append(top) or copies_in(top))
    for number in range(12):
        mnist_store.open(put_classic(tmp_path / str(number), train, suffix=".gz"))["train"][0]
    assert len(listings) == 1


def test_versions_share_the_copy_of_their_images(large_archive, cache, train):
    for number in range(3):
        assert_shuffles(large_archive, train[0])
        with mnist_store.edit(large_archive) as splits:
            splits["train"] = splits["train"].with_labels(np.full(300, number, np.uint8))
    assert 1 <= sum(path.stat().st_size for path in files_in(cache)) / train[0].nbytes < 1.2


@pytest.mark.parametrize("source", ["large_archive", "packed", "url"])
@pytest.mark.parametrize("part", ["rows", ".source", ".checksums", "receipt", ".used"])
@pytest.mark.parametrize("damage", ["flip", "halve", "empty", "remove"])
def test_a_damaged_copy_is_made_anew(request, tmp_path, cache, train, source, part, damage):
    if source == "large_archive":
        source = request.getfixturevalue(source)
    else:
        packed = put_classic(tmp_path / "packed", train, suffix=".gz")
        source = packed if source == "packed" else f"{request.getfixturevalue('web').url}/packed"
    assert_shuffles(source, train[0])
    gc.collect()  # Windows cannot remove what is still mapped
    largest = max(files_in(cache), key=os.path.getsize)
    for path in [largest] if part == "rows" else cache.rglob(f"*{part}"):
        middle = path.stat().st_size // 2
        if damage == "flip":
            flip_bit(path, middle, 7)
        elif damage == "remove":
            path.unlink()
        else:
            os.truncate(path, middle if damage == "halve" else 0)
    assert_shuffles(source, train[0])


@processes.needs_linux
def test_a_copy_in_use_outlasts_a_full_cache(tmp_path, cache, train, monkeypatch):
    monkeypatch.setenv("MNIST_STORE_CACHE_GB", "0.0001")
    folders = [put_classic(tmp_path / name, train, suffix=".gz") for name in "abcd"]
    dataset = mnist_store.open(folders[0])["train"]
    assert_holds(dataset, *train)
    in_use = files_in(cache)
    code = """
        for folder in sys.argv[1:] * 10:
            total = mnist_store.open(folder)["train"].images[:].sum()
        print(total)
    """
    others = [processes.start(code, *folders[1:][::step]) for step in (1, -1, 1)]
    assert [*map(processes.finish, others)] == [str(train[0].sum())] * 3
    assert all(path.exists() for path in in_use)


@processes.needs_posix
def test_more_packed_files_than_descriptors_open(tmp_path):
    for n in range(150):
        images, labels = np.full((2, 4, 4), n, np.uint8), np.arange(2)
        np.savez_compressed(tmp_path / f"train-{n:05}-of-00150.npz", x=images, y=labels)
    code = """
        import resource
        resource.setrlimit(resource.RLIMIT_NOFILE, (128, 128))
        print(mnist_store.open(sys.argv[1])["train"].images[:][::2, 0, 0].tolist())
    """
    assert processes.run(code, tmp_path) == str([*range(150)])


@processes.needs_fork
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning", "ignore:This DataLoader will")
def test_a_data_loader_s_workers_stop_fetching(archive, web, train):
    data = pytest.importorskip("torch.utils.data")
    from mnist_store.torch import TorchDataset

    dataset = TorchDataset(mnist_store.open(f"{web.url}/digits.zarr")["train"])
    loader = data.DataLoader(dataset, 50, True, num_workers=2, multiprocessing_context="fork")
    for _ in range(3):
        web.log.clear()
        labels = np.concatenate([labels for _, labels in loader])
        assert sorted(labels.tolist()) == sorted(train[1].tolist())
    assert [served.path for served in web.log if "images/c" in served.path] == []


def test_a_first_epoch_at_a_url_does_not_wait_for_its_copy(archive, web, train, monkeypatch):
    may_write, write = threading.Event(), blocks._write_at
    monkeypatch.setattr(blocks, "_write_at", lambda *own: may_write.wait(60) and write(*own))
    url = f"{web.url}/digits.zarr"
    try:
        for _ in range(2):
            dataset = mnist_store.open(url)["train"]
            for images, _, rows in dataset.batches(64, shuffle=True, with_indices=True):
                assert np.array_equal(images, train[0][rows])
            was_waiting, shards = not may_write.is_set(), [s for s in web.log if "/c/" in s.path]
            assert bool(shards) == was_waiting
            may_write.set()
            web.log.clear()
    finally:
        may_write.set()


@pytest.mark.parametrize(
    "step, error",
    [
        ("blocks._write_at", OSError(errno.ENOSPC, "the cause")),
        ("blocks._write_at", MemoryError("the cause")),
        ("write_behind.locked", OSError(errno.EACCES, "the cause")),
    ],
)
@pytest.mark.parametrize("next_use", ["epoch", "lookup"])
def test_a_failed_write_behind_warns_once_in_the_user_s_thread(
    archive, web, train, monkeypatch, step, error, next_use
):
    def fail(*arguments):
        raise error

    def assert_epoch():
        for images, _, rows in dataset.batches(64, shuffle=True, with_indices=True):
            assert_same(images, train[0][rows])

    monkeypatch.setattr(f"mnist_store._cache.{step}", fail)
    dataset = mnist_store.open(f"{web.url}/digits.zarr")["train"]
    with pytest.warns(mnist_store.DataWarning, match="digits.zarr.*the cause") as caught:
        assert_epoch()
        write_behind.wait()
        for _ in range(2):
            if next_use == "epoch":
                assert_epoch()
            else:
                assert_same(dataset[7][0], train[0][7])
    assert [warning.filename for warning in caught] == [__file__]


def test_a_write_behind_that_fails_after_the_last_read_warns_at_exit(archive, web):
    code = """
        import threading, warnings
        from mnist_store._cache import blocks

        def fail(*arguments):
            has_ended.wait(60)
            raise MemoryError("the cause")

        has_ended, blocks._write_at = threading.Event(), fail
        warnings.showwarning = lambda message, *rest: print(message, flush=True)
        list(mnist_store.open(sys.argv[1])["train"].batches(64, shuffle=True))
        has_ended.set()
    """
    assert processes.run(code, f"{web.url}/digits.zarr").count("the cause") == 1


def test_a_program_that_ends_with_its_first_epoch_finishes_the_copy(archive, web, train):
    url = f"{web.url}/digits.zarr"
    code = """
        import threading, time
        from mnist_store._cache import blocks

        def write_late(*arguments):
            threading.main_thread().join()
            time.sleep(0.2)
            write_at(*arguments)

        write_at, blocks._write_at = blocks._write_at, write_late
        loader = mnist_store.open(sys.argv[1])["train"].batches(64, shuffle=True)
        reader = threading.Thread(target=list, args=[loader], daemon=True)  # as ours read ahead
        reader.start()
        reader.join()
    """
    processes.run(code, url)
    web.log.clear()
    assert_shuffles(url, train[0])
    assert [served.path for served in web.log if "images/c/" in served.path] == []


def test_another_process_fetches_no_rows_that_an_epoch_fetched(archive, web, train):
    url = f"{web.url}/digits.zarr"
    list(mnist_store.open(url)["train"].batches(64))
    assert any("images/c" in served.path for served in web.log)
    web.log.clear()
    code = """
        loader = mnist_store.open(sys.argv[1])["train"].batches(64, shuffle=True)
        print(sum(int(batch.images.sum()) for batch in loader))
    """
    assert processes.run(code, url) == str(train[0].sum())
    assert [served.path for served in web.log if "/c/" in served.path] == []


def test_a_copy_with_another_release_s_facts_is_made_anew(tmp_path, train, monkeypatch):
    folder = put_classic(tmp_path, train, suffix=".gz")
    facts, of = Contents.facts, Contents.of

    def of_newer_facts(arrays, stored):
        del stored["novelty"]
        return of(arrays, stored)

    with monkeypatch.context() as newer:
        newer.setattr(Contents, "facts", lambda self: facts(self) | {"novelty": 1})
        newer.setattr(Contents, "of", of_newer_facts)
        assert_holds(mnist_store.open(folder)["train"], *train)
    assert_holds(mnist_store.open(folder)["train"], *train)
