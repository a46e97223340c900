"""The habits of real servers: listings, redirects, validators and refusals."""

import io
import itertools
import os
import pickle
import zlib
from email.utils import formatdate
from functools import partial
from http.server import SimpleHTTPRequestHandler

import fsspec
import numpy as np
import pytest
from fsspec.implementations.memory import MemoryFileSystem
from PIL import Image

import mnist_store
from mnist_store import Dataset, DatasetNotFoundError, DataWarning
from mnist_store._storage.lease import leased
from mnist_store._storage.remote import Remote
from tests.support import processes
from tests.support.files import CLASSIC_NAMES, assert_holds, assert_same, put
from tests.support.http import StockServer, serving
from tests.support.s3 import BUCKET

pytestmark = pytest.mark.filterwarnings("ignore:Consolidated metadata")
LONG_AGO = formatdate(1e9, usegmt=True)


class Handler(SimpleHTTPRequestHandler):
    """Python's own, unless `server.answer(request)` gives a status, headers and a body."""

    def send_head(self):
        if not (answer := self.server.answer(self)):
            return super().send_head()
        status, headers, body = answer
        self.send_response(status)
        for header in {"Content-Length": len(body), **headers}.items():
            self.send_header(*header)
        self.end_headers()
        return io.BytesIO(body)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def site(tmp_path):
    with serving(tmp_path, StockServer, handler=Handler) as site:
        site.answer = lambda request: None
        yield site


def withholding(word, status=403, hides_absence=False):
    def answer(request):
        is_absent = not os.path.exists(request.translate_path(request.path))
        return (status, {}, b"") if word in request.path or (hides_absence and is_absent) else None

    return answer


@pytest.fixture
def pictures(tmp_path, train):
    for number, image in enumerate(train[0][:9]):
        (home := tmp_path / "pets" / ("cat", "dog", "eel")[number % 3]).mkdir(0o777, True, True)
        Image.fromarray(image).save(home / f"{number}.png")
    return tmp_path / "pets"


@pytest.fixture
def weights(archive):
    zarr = pytest.importorskip("zarr")
    zarr.open_group(archive)["train"].create_array("weight", data=(values := np.arange(300) / 7))
    zarr.consolidate_metadata(archive)
    return values


@pytest.mark.parametrize("prefix", ["", "./", "/idx/", "../idx/"])
def test_a_listing_s_links_are_resolved(folder, site, train, prefix):
    names = ("pen-images.idx", "pen-labels.idx")  # not the usual ones, which need no listing
    for name, array in zip(names, train, strict=True):
        put(folder / name, array)
    page = "<!DOCTYPE html>" + "".join(f'<a href="{prefix}{name}">a file</a>' for name in names)
    listing = (200, {"Content-Type": "text/html"}, page.encode())
    site.answer = lambda request: request.path == "/idx/" and listing
    assert_holds(mnist_store.open(f"{site.url}/idx/")["train"], *train)


def test_a_folder_whose_listing_is_forbidden_is_tried_by_the_usual_names(folder, site, held_out):
    site.answer = lambda request: request.path.endswith("/") and (403, {}, b"")
    assert_holds(mnist_store.open(f"{site.url}/idx")["test"], *held_out)
    (folder / "other").mkdir()
    with pytest.raises(PermissionError, match="HTTP 403"):
        mnist_store.open(f"{site.url}/idx/other")


@pytest.mark.parametrize("source", ["idx", f"idx/{CLASSIC_NAMES[0]}"])
def test_a_refused_file_that_is_not_data_does_no_harm(folder, site, train, source):
    put(folder / ".htpasswd", b"a:b"), put(folder / "train.log", b"done")
    site.answer = lambda request: request.path.endswith(("passwd", ".log")) and (403, {}, b"")
    assert_holds(mnist_store.open(f"{site.url}/{source}")["train"], *train)


@pytest.mark.parametrize(("status", "hides_absence"), [(403, False), (403, True), (404, False)])
@pytest.mark.parametrize(
    ("source", "name"),
    [("pets", "dog/4.png"), ("idx", "t10k-"), (f"idx/{CLASSIC_NAMES[0]}", "train-labels")],
)
def test_a_listed_file_that_is_withheld_is_an_error(
    folder, pictures, site, source, name, status, hides_absence
):
    site.answer = withholding(name, status, hides_absence)
    cause = f"{name}.*HTTP 403" if status == 403 else f"nothing at .*{name}"
    with pytest.raises(PermissionError if status == 403 else DatasetNotFoundError, match=cause):
        mnist_store.open(f"{site.url}/{source}")["train"].images[:]


def test_refused_labels_are_an_error_also_where_nothing_is_listed(folder, web, held_out):
    web.fault = lambda path: 403 if path.endswith(CLASSIC_NAMES[1]) else None
    with pytest.raises(PermissionError, match=f"{CLASSIC_NAMES[1]}: HTTP 403"):
        mnist_store.open(f"{web.url}/idx/{CLASSIC_NAMES[0]}")
    assert_holds(mnist_store.open(f"{web.url}/idx/{CLASSIC_NAMES[2]}")["test"], *held_out)


@pytest.mark.parametrize("cause", ["403", "not found", "index.html"])
def test_a_class_that_cannot_be_listed_is_an_error(pictures, site, cause):
    if cause == "index.html":
        put(pictures / "dog/index.html", b"<html>Welcome</html>")
    else:
        site.answer = withholding("/dog", 403 if cause == "403" else 404)
    with pytest.raises((PermissionError, DatasetNotFoundError), match=f"pets/dog.*{cause}"):
        mnist_store.open(f"{site.url}/pets")


def test_an_empty_folder_is_passed_over_quietly(pictures, site):
    (pictures / "spare").mkdir()
    assert len(mnist_store.open(f"{site.url}/pets")["train"]) == 9


def test_a_consolidated_field_is_seen_over_http(weights, web):
    assert_same(mnist_store.open(f"{web.url}/digits.zarr")["train"].fields["weight"], weights)


def test_a_consolidated_field_that_is_withheld_is_named(weights, site):
    site.answer = withholding("train/weight", hides_absence=True)
    with pytest.warns(DataWarning, match="train/weight is left out"):
        mnist_store.open(f"{site.url}/digits.zarr")


@pytest.mark.parametrize("header", ["ETag", "Last-Modified"])
def test_a_file_opens_though_each_reply_has_another_validator(site, train, header):
    np.savez(file := io.BytesIO(), x_train=train[0], y_train=train[1])
    replies = itertools.count(4 * 10**9)

    def answer(request):
        value = f'"{next(replies)}"' if header == "ETag" else formatdate(next(replies), usegmt=True)
        return request.path == "/a.npz" and (200, {header: value}, file.getvalue())

    site.answer = answer
    assert_holds(mnist_store.open(f"{site.url}/a.npz")["train"], *train)


def test_a_redirect_to_a_file_with_the_same_validators_gives_that_file(tmp_path, site, train):
    versions = {"/1.npy": train[0], "/2.npy": 255 - train[0]}

    def answer(request, target):
        if request.path == "/latest.npy":
            return 302, {"Location": target}, b""
        if request.path not in versions:
            return None
        np.save(file := io.BytesIO(), versions[request.path])
        return 200, {"ETag": '"same"', "Last-Modified": LONG_AGO}, file.getvalue()

    for target, images in versions.items():
        site.answer = partial(answer, target=target)
        assert_same(
            mnist_store.open(f"{site.url}/latest.npy", labels=False)["train"].images, images
        )


def test_a_file_that_the_hub_knows_by_its_blob_id_is_fetched_once(train):
    downloads = []

    class Hub(MemoryFileSystem):
        protocol, store, pseudo_dirs = "testhub", {}, [""]

        @classmethod
        def _strip_protocol(cls, path):
            return super()._strip_protocol(path.removeprefix("testhub://"))

        def info(self, path, **options):
            info = super().info(path)
            blob = zlib.crc32(self.store[info["name"]].getvalue()) if info["size"] else None
            return {key: info[key] for key in ("name", "size", "type")} | {"blob_id": blob}

        def ls(self, path, detail=True, **options):
            return [self.info(info["name"]) for info in super().ls(path, True)]

        def get_file(self, source, *arguments, **options):
            downloads.append(source)
            return super().get_file(source, *arguments, **options)

    fsspec.register_implementation("testhub", Hub, clobber=True)
    for expected, images in enumerate((train[0], 255 - train[0]), 1):
        np.savez(file := io.BytesIO(), x_train=images, y_train=train[1])
        Hub().pipe_file("/me/a.npz", file.getvalue())
        for _ in range(2):
            assert_holds(mnist_store.open("testhub://me/a.npz")["train"], images, train[1])
        assert len(downloads) == expected


def test_a_bucket_that_may_not_be_listed_can_be_shuffled(tmp_path, web, train):
    zarr = pytest.importorskip("zarr")
    pytest.importorskip("s3fs")
    group = zarr.open_group(tmp_path / "bucket/a.zarr")
    group.create_array("images", data=train[0], chunks=(50, 28, 28))
    group.create_array("labels", data=train[1])
    zarr.consolidate_metadata(tmp_path / "bucket/a.zarr")
    web.fault = lambda path: None if (tmp_path / path[1:]).is_file() else 403
    options = {"key": "tester", "secret": "not-a-secret", "endpoint_url": web.url}
    dataset = mnist_store.open("s3://bucket/a.zarr", storage_options=options)["train"]
    ((images, _, rows),) = dataset.batches(300, shuffle=True, with_indices=True)
    assert_same(images, train[0][rows])


@pytest.mark.parametrize("name", ["train-images-idx3-ubyte", "x_train.npy"])
def test_a_worker_with_a_cache_of_its_own_reads_a_download(tmp_path, web, train, monkeypatch, name):
    images = train[0][:20]
    np.save(tmp_path / name, images) if name.endswith(".npy") else put(tmp_path / name, images)
    pickled = pickle.dumps(mnist_store.open(f"{web.url}/{name}", labels=False)["train"])
    monkeypatch.setenv("MNIST_STORE_CACHE", str(tmp_path / "elsewhere"))
    assert_same(pickle.loads(pickled).images, images)


@processes.needs_fork
def test_a_forked_worker_leaves_its_parent_s_connections_alone(s3_options, train):
    url = f"s3://{BUCKET}/forked.zarr"
    mnist_store.convert(Dataset.from_arrays(*train), url, storage_options=s3_options)
    code = f"""
        import gc, os, warnings, weakref, s3fs
        warnings.simplefilter("ignore", DeprecationWarning)  # of a fork among threads
        dataset = mnist_store.open({url!r}, storage_options={s3_options!r})["train"]
        (system,) = map(weakref.ref, s3fs.S3FileSystem._cache.values())
        if os.fork() == 0:
            dataset.images[0], dataset.labels[0]
            del dataset
            gc.collect()
            os._exit(system() is None)
        print(os.wait()[1], dataset.images[299].sum())
    """
    assert processes.run(code) == f"0 {train[0][299].sum()}"


@processes.needs_linux
def test_a_writer_in_another_container_is_not_taken_for_dead(tmp_path, monkeypatch):
    remote = Remote(f"memory://{tmp_path.name}/a.zarr", None)
    with leased(remote):
        monkeypatch.setattr("mnist_store._storage.lease.is_running", lambda process: False)
        monkeypatch.setattr(os, "readlink", lambda path: "pid:[1]")
        with pytest.raises(FileExistsError, match="another conversion"), leased(remote):
            pass
