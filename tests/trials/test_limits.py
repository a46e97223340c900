"""Traps are refused at once, with a reason, by a process that may use 1 GB of memory."""

import gzip
import hashlib
import io
import json
import pickle
import struct
import zipfile

import numpy as np
import pytest
import zarr

import mnist_store
from tests.support import processes
from tests.support.files import digits, idx_bytes, idx_header, put

pytestmark = processes.needs_linux

IMAGES = idx_bytes(digits(2)[0])
TERABYTES = idx_header(8, (2**32 - 1, 28, 28)) + bytes(784)


def zipped(name, content):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(name, content)
    return buffer.getvalue()


def endless(start, filler):
    """A gzip stream that unpacks to 4 GiB."""
    return gzip.compress(start) + gzip.compress(filler * 2**24) * 256


def huge_npy():
    header = {"descr": "|u1", "fortran_order": False, "shape": (2**33, 28, 28)}
    np.lib.format.write_array_header_1_0(buffer := io.BytesIO(), header)
    return buffer.getvalue()


def own_archive_with_huge_chunks(path):
    mnist_store.convert(mnist_store.Dataset.from_arrays(digits(2)[0]), path, to="zarr")
    root = json.loads((path / "zarr.json").read_text())
    content = root["attributes"]["mnist_store"]
    content["arrays"][0]["chunk_rows"] = 2**33
    del content["checksum"]
    text = json.dumps(content, sort_keys=True, separators=(",", ":"))
    content["checksum"] = hashlib.sha256(text.encode()).hexdigest()[:32]
    (path / "zarr.json").write_text(json.dumps(root))


def foreign_zarr_with_huge_chunks(path):
    zarr.create_array(path, shape=(9, 28, 28), chunks=(2**33, 28, 28), dtype="u1")


def nested_folders(path):
    put(path.joinpath(*"abcdefgh", "train-images-idx3-ubyte"), IMAGES)


TRAPS = {
    "terabytes": (lambda: TERABYTES, "promises 4,294,967,295 images"),
    "packed terabytes": (lambda: gzip.compress(TERABYTES), "promises 3.4 TB"),
    "overflowing shape": (lambda: idx_header(8, (2**32 - 1,) * 9), "impossible shape"),
    "255 dimensions": (lambda: idx_header(8, (1,) * 255) + b"\0", "255 dimensions"),
    "gzip bomb": (lambda: endless(IMAGES, b"\0"), "far more than"),
    "gzip in gzip in gzip": (lambda: gzip.compress(gzip.compress(gzip.compress(IMAGES))), "times"),
    "nested zips": (lambda: zipped("a.zip", zipped("b.zip", zipped("images", IMAGES))), "nested"),
    "zip that climbs": (lambda: zipped("../train-images-idx3-ubyte", IMAGES), "points outside"),
    "zip with a root": (lambda: zipped("/tmp/train-images-idx3-ubyte", IMAGES), "points outside"),
    "npz of terabytes": (lambda: zipped("x_train.npy", huge_npy()), "promises 6.7 TB"),
    "pickle that calls": (lambda: pickle.dumps(print), "names 'builtins.print'"),
    "pickle of terabytes": (lambda: b"\x80\x04\x8e" + struct.pack("<Q", 2**42), "promises 4.4 TB"),
    "endless pickle": (lambda: endless(b"\x80\x04", b"]"), "too many separate objects"),
    "endless CSV line": (lambda: endless(b"1,2,", b"3"), "characters at line 1"),
    "endless blank CSV": (lambda: endless(b"1,2,3,4\n", b"\n"), "blank lines"),
    "our chunks": (own_archive_with_huge_chunks, "declares chunks of 6.7 TB"),
    "their chunks": (foreign_zarr_with_huge_chunks, "declares chunks of 6.7 TB"),
    "deep folders": (nested_folders, "nested too deep"),
}


@pytest.mark.parametrize("trap", TRAPS)
def test_a_trap_is_refused(tmp_path, monkeypatch, trap):
    make, reason = TRAPS[trap]
    path = tmp_path / "trap"
    make(path) if make.__code__.co_argcount else put(path, make())
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")
    code = """
        import resource
        resource.setrlimit(resource.RLIMIT_AS, (10**9, 10**9))
        resource.setrlimit(resource.RLIMIT_FSIZE, (10**8, 10**8))
        try:
            mnist_store.open(sys.argv[1])["train"][0]
        except mnist_store.FormatError as error:
            print(error)
    """
    message = processes.run(code, path)
    assert reason in message
    assert str(path) in message
