import bz2
import gzip
import lzma
import os
import pickle
import struct

import idx2numpy
import numpy as np
import pytest

import mnist_store
from mnist_store import CorruptDataError, DatasetNotFoundError, FormatError, open_idx, open_pair
from tests.support import processes
from tests.support.files import (
    TYPE_CODES,
    assert_holds,
    assert_same,
    digits,
    idx_bytes,
    idx_header,
    put,
    tree,
)

GOOD = idx_bytes(digits(5)[0])


@pytest.mark.parametrize("shape", [(7,), (7, 3), (7, 2, 5), (7, 2, 5, 3), (2, 1, 3, 1, 2)])
@pytest.mark.parametrize("dtype", TYPE_CODES)
def test_every_type_and_rank_that_idx2numpy_writes_is_mapped(tmp_path, dtype, shape):
    array = np.random.default_rng(0).integers(-999, 999, shape).astype(dtype)
    idx2numpy.convert_to_file(str(tmp_path / "file"), array)
    mapped = open_idx(tmp_path / "file")
    assert (type(mapped), mapped.mode, mapped.offset) == (np.memmap, "r", 4 + 4 * len(shape))
    assert_same(mapped.astype(dtype), array)
    if len(shape) > 1:
        dataset = open_pair(tmp_path / "file")
        assert_same(dataset[1][0], array[1])
        assert_same(next(iter(dataset.batches(9))).images, array)


def test_a_file_without_rows_opens(tmp_path):
    for name in ("plain", "packed.gz"):
        dataset = open_pair(put(tmp_path / name, np.zeros((0, 28, 28), np.uint8)))
        assert (dataset[:].images.shape, list(dataset)) == ((0, 28, 28), [])


@pytest.mark.parametrize(
    "pack", [gzip.compress, lzma.compress, bz2.compress, lambda x: gzip.compress(gzip.compress(x))]
)
def test_compression_is_known_by_content(tmp_path, pack):
    assert_same(open_idx(put(tmp_path / "file", pack(GOOD))), digits(5)[0])


def test_a_plain_file_named_gz_opens(tmp_path):
    assert_same(open_idx(put(tmp_path / "file.gz", GOOD)), digits(5)[0])


@processes.needs_change_time
def test_a_compressed_file_is_unpacked_once_and_again_when_it_changes(tmp_path, cache):
    path = put(tmp_path / "file.gz", np.uint8([1, 2]))
    first = os.stat(open_idx(path).filename)
    assert os.stat(open_idx(path).filename).st_mtime_ns == first.st_mtime_ns
    before = path.stat()
    os.utime(put(path, np.uint8([3, 4])), ns=(before.st_atime_ns, before.st_mtime_ns))
    assert open_idx(path).tolist() == [3, 4]
    assert len(list(cache.glob("unpacked-*/[!.]*"))) == 1
    assert list(tree(tmp_path)) == ["file.gz"]


@pytest.mark.parametrize("harm", [os.remove, lambda path: os.truncate(path, 99)])
def test_a_cached_copy_that_a_cleaner_harmed_is_made_again(tmp_path, harm):
    path = put(tmp_path / "file.gz", digits(5)[0])
    harm(open_idx(path).filename)
    assert_same(open_idx(path), digits(5)[0])


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize(
    ("content", "error", "message"),
    [
        (b"", FormatError, "is empty"),
        (GOOD[:10], CorruptDataError, "ends inside its header"),
        (GOOD[:999], CorruptDataError, r"promises 5 images \(3,936 bytes\) but the file has 999"),
        (GOOD + b"\n", FormatError, "1 trailing byte"),
        (b"\n<!DOCTYPE html><title>404, 1</title>", FormatError, "HTML"),
        (b"version https://git-lfs.github.com/spec/v1\n", FormatError, "git lfs pull"),
        (struct.pack("<4I", 2051, 5, 28, 28) + GOOD[16:], FormatError, "little-endian"),
        (
            GOOD[:4] + struct.pack("<3I", 1, 2, 2) + bytes(4),
            FormatError,
            "little-endian|impossible",
        ),
        (idx_header(8, ()), FormatError, "0 dimensions"),
        (b"\xfftOc\0\0\0\2", FormatError, "not an IDX file"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_named_with_its_cause(tmp_path, cache, content, error, message, pack):
    put(tmp_path / "train-images-idx3-ubyte", pack(content))
    for attempt in (mnist_store.open, lambda folder: open_idx(folder / "train-images-idx3-ubyte")):
        with pytest.raises(error, match=f"train-images-idx3-ubyte .*({message})"):
            attempt(tmp_path)
    assert not any(tree(cache).values())


@pytest.mark.parametrize("pack", [gzip.compress, lzma.compress, bz2.compress])
def test_a_cut_or_damaged_download_is_refused(tmp_path, pack):
    packed = pack(idx_bytes(digits(50)[0]))
    with pytest.raises(CorruptDataError, match="file is truncated"):
        open_idx(put(tmp_path / "file", packed[:-5]))
    with pytest.raises(CorruptDataError, match=r"file is (damaged|truncated)"):
        open_idx(put(tmp_path / "file", packed[:9000] + b"!" + packed[9001:]))


def test_missing_files_are_explained(tmp_path):
    with pytest.raises(DatasetNotFoundError, match="does not exist"):
        mnist_store.open(tmp_path / "nothing")
    with pytest.raises(DatasetNotFoundError, match="it is empty"):
        mnist_store.open(tmp_path)


@processes.needs_posix
def test_a_dangling_link_is_explained(tmp_path):
    (tmp_path / "train-images-idx3-ubyte").symlink_to("gone")
    with pytest.raises(DatasetNotFoundError, match="dangling link"):
        mnist_store.open(tmp_path)


def test_files_that_do_not_pair_are_refused(tmp_path):
    images, labels = put(tmp_path / "a", digits(5)[0]), put(tmp_path / "b", digits(5)[1])
    with pytest.raises(FormatError, match=r"has 5 images but .* has 4 labels"):
        open_pair(images, put(tmp_path / "c", digits(4)[1]))
    with pytest.raises(FormatError, match="swapped"):
        open_pair(labels, images)
    with pytest.raises(FormatError, match="same images"):
        open_pair(images, images)


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("channels", [3, 4])
def test_colour_under_a_3d_header_opens_only_when_asked(tmp_path, channels, pack):
    images = digits(5, (4, 6, channels))[0]
    put(tmp_path / "train-images-idx3-ubyte", pack(idx_header(8, (5, 4, 6)) + images.tobytes()))
    with pytest.raises(FormatError, match=f"channels={channels}"):
        mnist_store.open(tmp_path)
    assert_holds(mnist_store.open(tmp_path, channels=channels)["train"], images, None)


@pytest.mark.parametrize("name", ["file", "file.gz"])
def test_a_pickle_of_a_file_that_has_changed_is_refused(tmp_path, name):
    pickled = pickle.dumps(open_pair(put(tmp_path / name, digits(5)[0])))
    mnist_store.write_idx(tmp_path / name, digits(5, seed=1)[0], overwrite=True)
    with pytest.raises(CorruptDataError, match="has changed"):
        pickle.loads(pickled)
