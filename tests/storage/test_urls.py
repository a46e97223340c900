"""Files and folders at URLs open as local ones do, and nothing is fetched twice."""

import gzip
import os
import pickle
from http.server import SimpleHTTPRequestHandler

import numpy as np
import pytest

import mnist_store
from mnist_store import Dataset, DataWarning, MnistStoreError
from mnist_store._storage.remote import Remote
from mnist_store._storage.remote_entry import RemoteEntry
from tests.support.files import assert_holds, assert_same, digits, put, put_classic
from tests.support.http import StockServer, serving
from tests.support.s3 import BUCKET

X, Y = digits(5000)


def fetched(web):
    nbytes = sum(served.nbytes for served in web.log)
    web.log.clear()
    return nbytes


def write(folder, name):
    if name.endswith("ubyte"):
        put_classic(folder, (X, Y))
    elif name.endswith(".npy"):
        np.save(folder / "x_train", X), np.save(folder / "y_train", Y)
    else:
        mnist_store.convert(Dataset.from_arrays(X, Y), folder / name)


@pytest.mark.parametrize("shuffle", [True, "block", False])
@pytest.mark.parametrize("name", ["train-images-idx3-ubyte", "x_train.npy", "a.zarr.zip", "a.zarr"])
def test_one_image_costs_little_and_all_epochs_one_download(tmp_path, web, name, shuffle):
    write(tmp_path, name)
    size = sum(file.stat().st_size for file in tmp_path.rglob("*") if file.is_file())
    image, label = mnist_store.open(f"{web.url}/{name}")["train"][4000]
    assert (image.tolist(), label) == (X[4000].tolist(), Y[4000])
    assert fetched(web) < 200_000
    for most in (1.1 * size, 100_000):
        train = pickle.loads(pickle.dumps(mnist_store.open(f"{web.url}/{name}")["train"]))
        loader = train.batches(500, shuffle=shuffle, with_indices=True)
        for images, labels, rows in (*loader, *loader):
            assert_same(images, X[rows])
            assert labels.tolist() == Y[rows].tolist()
        assert fetched(web) < most


def test_a_large_packed_file_shows_its_first_bytes_without_being_downloaded(tmp_path, web):
    content = np.random.default_rng(0).bytes(2**22)
    put(tmp_path / "noise.gz", gzip.compress(content))
    entry = RemoteEntry(Remote(f"{web.url}/noise.gz", None), "")
    assert entry.head() == (content[:4096], True)
    assert fetched(web) < 2**18  # from Python 3.12 on, gzip asks for 128 KiB at once


def test_a_file_that_changes_gives_an_error_and_then_its_new_rows(tmp_path, web):
    put_classic(tmp_path, (X, Y))
    url = f"{web.url}/train-images-idx3-ubyte"
    old, cached = (mnist_store.open(url)["train"] for _ in range(2))
    old[0]
    list(mnist_store.open(url)["train"].batches(999))
    os.utime(put(tmp_path / "train-images-idx3-ubyte", 255 - X), (1e9, 1e9))
    with pytest.raises(MnistStoreError, match="changed"):
        old[3000]
    assert_same(cached[3000][0], X[3000])
    assert_same(next(iter(mnist_store.open(url)["train"].batches(9))).images, 255 - X[:9])


def test_a_folder_that_cannot_be_listed_is_tried_by_the_usual_names(folder, web, train, held_out):
    assert_holds(mnist_store.open(f"{web.url}/idx")["test"], *held_out)
    assert_same(mnist_store.open_idx(f"{web.url}/idx/train-images-idx3-ubyte"), train[0])
    (folder / "train-labels-idx1-ubyte").rename(folder / "answers")
    url = f"{web.url}/idx/train-images-idx3-ubyte"
    with pytest.warns(DataWarning, match="cannot be listed, and no labels"):
        mnist_store.open(url)
    assert_holds(mnist_store.open(url, labels=f"{web.url}/idx/answers")["train"], *train)


class Quiet(SimpleHTTPRequestHandler):
    """It lists folders, and knows no ranges."""

    def log_message(self, *arguments):
        pass


@pytest.mark.parametrize("to", ["idx", "idx.gz", "parquet", "png"])
def test_a_folder_that_is_listed_opens_as_a_local_one(tmp_path, s3_options, to):
    import s3fs

    train = Dataset.from_arrays(X[:99], Y[:99])
    local = mnist_store.convert({"train": train, "test": train}, tmp_path / "a b", to=to)
    s3fs.S3FileSystem(**s3_options).put(str(tmp_path / "a b"), f"{BUCKET}/{to}/", recursive=True)
    with serving(tmp_path, StockServer, handler=Quiet) as server:
        stores = [
            mnist_store.open(f"{server.url}/a b"),
            mnist_store.open(f"s3://{BUCKET}/{to}/a b", storage_options=s3_options),
        ]
        for store in stores:
            assert list(store) == ["train", "test"]
            assert_holds(store["test"], local["test"].images, local["test"].labels)
