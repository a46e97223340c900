"""Test data, and IDX files built straight from the format's description."""

import gzip
import io
import os
import struct
import tarfile
from pathlib import Path

import numpy as np

REPOSITORY = Path(__file__).parents[2]
TYPE_CODES = {"u1": 0x08, "i1": 0x09, "i2": 0x0B, "i4": 0x0C, "f4": 0x0D, "f8": 0x0E}
CLASSIC_NAMES = (
    "train-images-idx3-ubyte",
    "train-labels-idx1-ubyte",
    "t10k-images-idx3-ubyte",
    "t10k-labels-idx1-ubyte",
)


def digits(count, shape=(28, 28), seed=0):
    """Images that are mostly blank, as digits are, and their labels."""
    rng = np.random.default_rng(seed)
    images = rng.integers(0, 256, (count, *shape), np.uint8)
    images[rng.integers(0, 4, images.shape, np.uint8) > 0] = 0
    return images, rng.integers(0, 10, count, np.uint8)


def idx_header(code, shape):
    return struct.pack(f">2xBB{len(shape)}I", code, len(shape), *shape)


def idx_bytes(array):
    big_endian = array.astype(array.dtype.newbyteorder(">"))
    return idx_header(TYPE_CODES[array.dtype.str[1:]], array.shape) + big_endian.tobytes()


def npy_bytes(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


def tar_bytes(members):
    with tarfile.open(fileobj=(file := io.BytesIO()), mode="w") as archive:
        for name, content in members:
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return file.getvalue()


def put(path, content):
    """Write bytes, or an array as IDX, gzipped if the name says so."""
    data = content if isinstance(content, bytes) else idx_bytes(content)
    path.parent.mkdir(parents=True, exist_ok=True)
    is_packed = path.suffix.lower() == ".gz" and not isinstance(content, bytes)
    path.write_bytes(gzip.compress(data, 1) if is_packed else data)
    return path


def put_classic(folder, train, test=(), suffix=""):
    for name, array in zip(CLASSIC_NAMES, (*train, *test), strict=False):
        put(folder / f"{name}{suffix}", array)
    return folder


def read_idx(path, offset, row_shape=()):
    data = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    return np.frombuffer(data, np.uint8, offset=offset).reshape(-1, *row_shape)


def sample():
    """The training digits that ship in the package."""
    folder = REPOSITORY / "mnist_store/_data/sample"
    return read_idx(folder / CLASSIC_NAMES[0], 16, (28, 28)), read_idx(folder / CLASSIC_NAMES[1], 8)


def tree(folder):
    """Everything under a folder, hidden or not, for telling whether anything changed."""
    return {
        path.relative_to(folder).as_posix(): path.is_file() and path.read_bytes()
        for path in folder.rglob("*")
    }


def flip_bit(path, position, bit=0):
    with path.open("r+b") as file:
        file.seek(position, os.SEEK_END if position < 0 else os.SEEK_SET)
        byte = file.read(1)[0]
        file.seek(-1, os.SEEK_CUR)
        file.write(bytes([byte ^ 1 << bit]))


def assert_same(found, expected):
    """Equal in shape, type and every value."""
    np.testing.assert_array_equal(np.asarray(found), expected, strict=True)


def assert_holds(dataset, images, labels):
    assert_same(dataset.images, images)
    if labels is None:
        assert dataset.labels is None
    else:
        assert_same(dataset.labels, labels)
