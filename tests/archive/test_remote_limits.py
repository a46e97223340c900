"""Servers as people really run them, and others' Zarr behind a URL."""

import shutil
import socket
import time
import traceback
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import xarray
import zarr

import mnist_store
from mnist_store import DatasetNotFoundError, FormatError
from mnist_store._storage.remote import Remote
from tests.support import processes
from tests.support.files import assert_holds, assert_same
from tests.support.s3 import BUCKET

pytestmark = pytest.mark.filterwarnings("ignore:.*cannot be listed")
TOKEN, SIGNATURE = "k7Qz9w", "p3Xv8r"


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    monkeypatch.setattr("mnist_store._storage.retries._FIRST_PAUSE", 0)


@pytest.fixture
def theirs(tmp_path, web, train, held_out):
    root = zarr.open_group(tmp_path / "theirs.zarr", mode="w")
    for split, (images, labels) in {"train": train, "test": held_out}.items():
        root.create_array(f"{split}/images", data=images, chunks=(50, 28, 28))
        root.create_array(f"{split}/labels", data=labels)
    return f"{web.url}/theirs.zarr"


@pytest.mark.parametrize("status", [401, 403, 404, 500])
@pytest.mark.parametrize("name", ["digits.zarr", "theirs.zarr"])
def test_no_error_shows_a_secret(archive, theirs, web, name, status):
    options = {"headers": {"Authorization": f"Bearer {TOKEN}"}}
    url = f"{web.url}/{name}?signature={SIGNATURE}"
    store = mnist_store.open(url, storage_options=options)
    web.fault = lambda path: status
    with pytest.raises((OSError, FormatError)) as caught:
        store["train"][0]
    said = "".join(traceback.format_exception(caught.value)) + repr(store) + repr(store.sources)
    assert TOKEN not in said and SIGNATURE not in said


def test_info_shows_no_password(archive, web):
    url = f"{web.url}/digits.zarr?signature=sealed".replace("//", "//me:hidden@")
    said = processes.command("info", url, "--json").stdout
    assert "digits.zarr" in said and "hidden" not in said and "sealed" not in said


@pytest.mark.parametrize("url", ["s3://bucket", "http://127.0.0.1:1"])
def test_the_spare_stays_in_the_bucket_or_on_the_host(url):
    assert Remote(url, None).spare().location == f"{url}/.partial"


def test_a_server_without_ranges_sends_each_shard_once(archive, web, train, monkeypatch):
    monkeypatch.setenv("MNIST_STORE_CHUNK_CACHE_MB", "0")
    web.fault = lambda path: "no ranges"
    dataset = mnist_store.open(f"{web.url}/digits.zarr")["train"]
    for batch in dataset.batches(16, shuffle=True, with_indices=True):
        assert_same(batch.images, train[0][batch.indices])
    sent = [served.path for served in web.log if "/c/" in served.path and served.nbytes]
    assert len(sent) == len(set(sent)) == 4


def test_their_zarr_opens_whole_where_missing_keys_are_refused(theirs, web, tmp_path, held_out):
    web.fault = lambda path: None if (tmp_path / path.lstrip("/")).is_file() else 403
    with pytest.warns(mnist_store.DataWarning, match="only arrays with the usual names"):
        assert_holds(mnist_store.open(theirs)["test"], *held_out)


def test_their_zarr_is_retried_and_never_becomes_zeros(theirs, web, tmp_path, train):
    dataset = mnist_store.open(theirs)["train"]
    faults = iter([503, "cut"])
    web.fault = lambda path: next(faults, None)
    assert_same(dataset.images[0], train[0][0])
    shutil.rmtree(tmp_path / "theirs.zarr")
    with pytest.raises(FormatError, match="has changed"):
        dataset.images[299]


def test_a_split_that_others_add_to_a_bucket_is_seen(theirs, tmp_path, s3_options):
    uploader = pytest.importorskip("s3fs").S3FileSystem(**s3_options)
    local, remote = tmp_path / "theirs.zarr", f"{BUCKET}/{tmp_path.name}.zarr"
    uploader.put_file(str(local / "zarr.json"), f"{remote}/zarr.json")
    seen = []
    for split in ("train", "test"):
        uploader.put(str(local / split), f"{remote}/{split}", recursive=True)
        seen.append(list(mnist_store.open(f"s3://{remote}", storage_options=s3_options)))
    assert seen == [["train"], ["train", "test"]]


def test_a_file_system_with_one_connection_is_used_by_one_thread_at_a_time(archive, train):
    fsspec = pytest.importorskip("fsspec")
    inside, crowds = [], []

    class LikeFtp(fsspec.AbstractFileSystem):
        protocol = "likeftp"

        def cat_file(self, path, start=None, end=None):
            inside.append(path)
            try:
                time.sleep(0.002)  # lets another thread in, if it may come
                crowds.append(len(inside))
                return (archive.parent / path).read_bytes()[start:end]
            finally:
                inside.remove(path)

        def ls(self, path, detail):
            return []

    fsspec.register_implementation("likeftp", LikeFtp)
    images = mnist_store.open(f"likeftp://{archive.name}")["train"].images
    with ThreadPoolExecutor(4) as pool:
        assert_same(np.stack(list(pool.map(images.__getitem__, range(0, 300, 64)))), train[0][::64])
    assert max(crowds) == 1


def test_a_chained_url_is_read_but_not_written(archive, web, train, tmp_path):
    url = f"simplecache::{web.url}/digits.zarr"
    options = {"simplecache": {"cache_storage": str(tmp_path / "kept")}}
    assert_holds(mnist_store.open(url, storage_options=options)["train"], *train)
    with pytest.raises(ValueError, match="chained URL"):
        mnist_store.convert(archive, url)


def test_a_silent_server_is_given_up_on(monkeypatch):
    monkeypatch.setattr("mnist_store._storage.connection.TIMEOUT_SECONDS", 0.2)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        with pytest.raises(OSError, match=r"no answer in 0\.2 seconds") as caught:
            mnist_store.open(f"http://127.0.0.1:{silent.getsockname()[1]}/a.zarr")
        assert not isinstance(caught.value, DatasetNotFoundError)


@pytest.mark.filterwarnings("ignore:saving variable")
def test_packed_floats_are_unpacked_as_xarray_does(tmp_path):
    images = np.arange(48).reshape(3, 4, 4) / 10 + 5
    packing = {"images": {"dtype": "uint8", "scale_factor": 0.1, "add_offset": 5.0}}
    data = xarray.Dataset({"images": (("sample", "y", "x"), images)})
    data.to_zarr(tmp_path / "a.zarr", encoding=packing, consolidated=False)
    copy = mnist_store.convert(tmp_path / "a.zarr", tmp_path / "b.zarr")["train"]
    again = xarray.open_zarr(tmp_path / "b.zarr", group="train", consolidated=False, chunks=None)
    for found in (copy.images[:], again["images"].values):
        np.testing.assert_allclose(found, images, rtol=1e-6)
