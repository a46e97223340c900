import gzip
import io

import idx2numpy
import numpy as np
import pytest

import mnist_store
from mnist_store import IdxWriter, open_pair, write_idx
from tests.support.files import TYPE_CODES, assert_same, digits, idx_bytes, put, tree


@pytest.mark.parametrize("shape", [(70_000,), (5, 3, 7), (5, 4, 4, 3)])
@pytest.mark.parametrize("dtype", [*TYPE_CODES, ">i4"])
def test_idx2numpy_reads_what_is_written(tmp_path, dtype, shape):
    array = np.random.default_rng(0).integers(-999, 999, shape[::-1]).astype(dtype).T
    write_idx(tmp_path / "file", array)
    assert_same(idx2numpy.convert_from_file(str(tmp_path / "file")).astype(dtype), array)


@pytest.mark.parametrize(
    ("values", "stored"),
    [([True], "u1"), ([0, 255], "u1"), ([-1, 127], "i1"), ([-1, 128], "i2"), ([2**31 - 1], "i4")],
)
def test_a_type_that_idx_lacks_goes_to_the_narrowest(tmp_path, values, stored):
    write_idx(tmp_path / "file", values)
    assert (tmp_path / "file").read_bytes() == idx_bytes(np.array(values, stored))


@pytest.mark.parametrize(
    ("value", "dtype"),
    [
        *((256, "u1"), (-1, "u1"), (0.5, "u1"), (np.nan, "i4"), (np.uint8(200), "i1")),
        *((2**31, None), (2**24 + 1, "f4"), (1e300, "f4"), (2**53 + 1, "f8"), (1, "u2")),
    ],
)
def test_a_value_that_does_not_fit_is_refused(tmp_path, value, dtype):
    with pytest.raises(ValueError, match=r"does not fit|widest integer|has no type"):
        write_idx(tmp_path / "file", np.array([value]), dtype=dtype)
    assert tree(tmp_path) == {}


def test_overwriting_takes_a_request_and_never_touches_the_source(tmp_path):
    path = put(tmp_path / "file", digits(3)[0])
    with pytest.raises(FileExistsError, match="overwrite=True"):
        write_idx(path, [1])
    with pytest.raises(FileExistsError, match="the source"):
        write_idx(path, open_pair(path).transpose().images, overwrite=True)
    assert path.read_bytes() == idx_bytes(digits(3)[0])
    write_idx(path, [1], overwrite=True)
    assert path.read_bytes() == idx_bytes(np.uint8([1]))


@pytest.mark.parametrize(("name", "unpack"), [("file", bytes), ("file.gz", gzip.decompress)])
def test_the_writer_takes_one_row_or_many(tmp_path, name, unpack):
    images = digits(9)[0]
    with IdxWriter(tmp_path / name, row_shape=(28, 28)) as writer:
        writer.append(images[0])
        writer.append(images[1:1])
        with pytest.raises(ValueError, match="does not fit"):
            writer.append(np.r_[np.zeros((2000, 28, 28)), np.full((1, 28, 28), 300)])
        with pytest.raises(ValueError, match="rows of shape"):
            writer.append(np.zeros(784))
        writer.append(images[1:].tolist())
        assert not (tmp_path / name).exists()
    assert unpack((tmp_path / name).read_bytes()) == idx_bytes(images)
    assert list(tree(tmp_path)) == [name]


def test_a_failed_block_writes_nothing(tmp_path):
    with pytest.raises(RuntimeError), IdxWriter(tmp_path / "file", row_shape=()) as writer:
        writer.append(7)
        raise RuntimeError
    assert tree(tmp_path) == {}
    with pytest.raises(ValueError, match="only inside"):
        writer.append(7)


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_file_objects_work_as_with_idx2numpy(pack):
    values = np.arange(24, dtype=np.int16).reshape(2, 3, 4)
    mnist_store.write_idx(file := io.BytesIO(), values)
    assert file.getvalue() == idx_bytes(values)
    source = io.BytesIO(pack(file.getvalue()))
    assert (mnist_store.open_idx(source) == values).all()
    assert not source.closed
    with pytest.raises(mnist_store.CorruptDataError, match="truncated"):
        mnist_store.open_idx(io.BytesIO(file.getvalue()[:-1]))
