"""Wherever a source lies and whatever goes wrong, a read gives its rows or an error."""

import gc
import os
import random
import shutil
import warnings
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
import zarr

import mnist_store
from mnist_store import Dataset, MnistStoreError
from tests.support import http, unruly
from tests.support.files import digits, flip_bit
from tests.support.processes import start

VERSIONS = [digits(400, seed=seed) for seed in (0, 1)]
KINDS = ["a.zarr", "a.zarr.zip", "a.npz", "train-images-idx3-ubyte", "theirs.zarr"]
PLACES = ["folder", "http", "s3"]
CROWDING = """
    import contextlib, itertools, numpy as np, os, time
    os.environ["MNIST_STORE_CACHE_GB"] = "0.0002"
    for turn in itertools.count():
        path = f"{sys.argv[1]}/{turn % 9}.npz"
        np.savez_compressed(path, x=np.zeros((200, 28, 28), "u1"))
        with contextlib.suppress(Exception):  # its copies are damaged while it uses them
            mnist_store.open(path)
        time.sleep(0.02)
"""


def pytest_generate_tests(metafunc):
    if "seed" in metafunc.fixturenames:
        metafunc.parametrize("seed", range(12 if metafunc.config.getoption("--long") else 1))


@pytest.fixture
def server(tmp_path, monkeypatch, small_shards):
    monkeypatch.setattr("mnist_store._storage.retries._FIRST_PAUSE", 0)
    monkeypatch.setattr("mnist_store._rows.chunked._SEGMENT_BYTES", 100_000)
    monkeypatch.setenv("MNIST_STORE_CHUNK_CACHE_MB", "0.1")
    with http.serving(tmp_path, unruly.Server) as serving:
        yield serving


def publish(folder, kind, images, labels):
    """File by file, as an upload replaces them. Labels that lie apart stay as they are."""
    draft = folder.with_name("draft")
    if kind == "theirs.zarr":
        group = zarr.open_group(draft / kind, mode="w")
        group.create_array("images", data=images, chunks=(100, 28, 28))
        group.create_array("labels", data=labels)
    elif kind.endswith("ubyte"):
        mnist_store.convert(Dataset.from_arrays(images, labels), draft, to="idx")
        (draft / "mnist-store.json").unlink(missing_ok=True)
    else:
        mnist_store.convert(Dataset.from_arrays(images, labels), draft / kind)
    for path in sorted(filter(os.path.isfile, draft.rglob("*"))):
        (folder / path.relative_to(draft)).parent.mkdir(parents=True, exist_ok=True)
        path.replace(folder / path.relative_to(draft))
    shutil.rmtree(draft)


def opened(server, place, kind):
    if place == "s3":
        pytest.importorskip("s3fs")
        return mnist_store.open(f"s3://bucket/{kind}", storage_options=server.s3_options)["train"]
    top = server.url if place == "http" else server.folder
    return mnist_store.open(f"{top}/bucket/{kind}")["train"]


def read(dataset, rng):
    """Some rows by one of the ways to read, with their numbers."""
    way = rng.choice(["lookup", "slice", "scattered", False, True, "block"])
    if way == "lookup":
        return [(dataset.images[(row := rng.randrange(400))][None], [row])]
    if way in ("slice", "scattered"):
        rows = list(range(50, 200)) if way == "slice" else rng.sample(range(400), 150)
        return [(dataset.images[rows], rows)]
    loader = dataset.batches(64, shuffle=way, seed=rng.randrange(99), with_indices=True)
    return [(batch.images, batch.indices) for batch in loader]


def version_of(pieces):
    """The one version that all these rows are of."""
    (number,) = (
        number
        for number, (images, _) in enumerate(VERSIONS)
        if all(np.array_equal(found, images[rows]) for found, rows in pieces)
    )
    return number


def damage(cache, rng):
    gc.collect()  # damage to a file while it is mapped is out of scope
    files = (Path(folder, name) for folder, _, names in os.walk(cache) for name in names)
    for path in sorted(files):
        if rng.random() < 0.3:
            with allowing(OSError):  # another process may just have evicted it
                size = path.stat().st_size
                if rng.random() < 0.8 and size:
                    flip_bit(path, rng.randrange(size))
                else:
                    path.unlink()


@contextmanager
def allowing(*kinds):
    try:
        yield
    except kinds as error:
        assert str(error)


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("kind", KINDS)
def test_a_read_gives_the_rows_or_an_error(server, place, kind, seed, tmp_path, cache, monkeypatch):
    rng, folder = random.Random(f"{seed} {place} {kind}"), tmp_path / "bucket"
    faults = unruly.OF_THE_WEB if place == "http" else unruly.OF_ANY_STORE
    if kind == "theirs.zarr":  # there, a chunk that is not found is blank by definition
        faults = [fault for fault in faults if fault != 404]
    current, labels = 0, VERSIONS[0][1]
    publish(folder, kind, VERSIONS[0][0], labels)
    (tmp_path / "others").mkdir()
    warnings.simplefilter("ignore", mnist_store.DataWarning)
    with start(CROWDING, tmp_path / "others") as crowd:
        try:
            for _ in range(4):
                rate, pieces = rng.choice([0.02, 0.1, 0.3]), []
                server.fault = lambda path, rate=rate: (
                    rng.choice(faults) if rng.random() < rate else None
                )
                with allowing(MnistStoreError, OSError):
                    dataset = opened(server, place, kind)
                    pieces += read(dataset, rng)
                    assert version_of(pieces) == current
                    # Others' Zarr has no validator for all its chunks, short of asking for each.
                    if rng.random() < 0.5 and kind != "theirs.zarr" and os.name != "nt":
                        was, current = current, 1 - current
                        publish(folder, kind, VERSIONS[current][0], labels)
                        assert version_of(pieces + read(dataset, rng)) == was
                server.fault = lambda path: None
                dataset = None
                damage(cache, rng)
                dataset = opened(server, place, kind)
                assert version_of(read(dataset, rng) + read(dataset, rng)) == current
                assert np.array_equal(dataset.labels[:], labels)
            assert crowd.poll() is None
        finally:
            crowd.kill()


@pytest.mark.parametrize("place", ["http", "s3"])
@pytest.mark.parametrize("kind", ["train-images-idx3-ubyte", "theirs.zarr"])
def test_labels_that_are_refused_are_not_taken_for_absent(server, place, kind, tmp_path):
    publish(tmp_path / "bucket", kind, *VERSIONS[0])
    server.fault = lambda path: 403 if "labels" in path else None
    with pytest.raises((PermissionError, MnistStoreError), match="HTTP 403"):
        opened(server, place, kind).labels[:]


def test_s3s_own_code_is_told_and_slow_down_is_tried_again(server, tmp_path):
    publish(tmp_path / "bucket", "a.zarr", *VERSIONS[0])
    dataset = opened(server, "s3", "a.zarr")
    server.fault = lambda path: 503
    with pytest.raises(OSError, match=r"HTTP 503 \(SlowDown\)"):
        dataset[0]
    faults = iter([503, 503])
    server.fault = lambda path: next(faults, None)
    assert np.array_equal(dataset[0][0], VERSIONS[0][0][0])


@pytest.mark.parametrize("fault", ["other range", "gzip", "replaced"])
def test_ranges_of_a_file_without_checksums_are_never_taken_on_trust(server, tmp_path, fault):
    kind, labels = "train-images-idx3-ubyte", VERSIONS[0][1]
    publish(tmp_path / "bucket", kind, *VERSIONS[0])
    dataset = opened(server, "http", kind)
    if fault == "replaced":
        publish(tmp_path / "bucket", kind, VERSIONS[1][0], labels)
    server.fault = lambda path: fault
    with pytest.raises((MnistStoreError, OSError), match=r"other bytes|compressed|changed"):
        dataset.images[20]
