"""Reductions and `take` on lazy arrays give NumPy's results, without reading all at once."""

import numpy as np
import pytest

from mnist_store import Dataset
from mnist_store._rows.base import Rows
from mnist_store._table import numpy_indexing, reductions


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr(reductions, "PIECE_BYTES", 12_000)


def lazy(values):
    return Dataset.from_arrays(values).images


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int16", "int64", "float32"])
@pytest.mark.parametrize("name", ["sum", "mean", "std", "var", "min", "max"])
def test_a_reduction_is_numpys(name, dtype):
    values = np.random.default_rng(0).integers(-255, 256, (1500, 5, 4)).astype(dtype)
    function = getattr(np, name)
    for axis in (None, 0, -1, (0, 2), (1, 2)):
        for options in ({}, {"keepdims": True}, *[{"ddof": 1}] * (name == "std")):
            found, due = function(lazy(values), axis, **options), function(values, axis, **options)
            assert type(found) is type(due)
            np.testing.assert_allclose(found, due, rtol=1e-5, atol=1e-5, strict=True)


@pytest.mark.parametrize("axis", [(0, 1, 2), (2, 0), (0, 2, 3), (0, 3), (1, 2, 3)])
def test_the_spread_of_colour_pictures_is_numpys(axis, monkeypatch):
    monkeypatch.setattr("mnist_store._table.reductions._VALUES_IN_CACHE", 1)
    values = np.random.default_rng(0).integers(0, 256, (700, 5, 4, 3), np.uint8)
    np.testing.assert_allclose(lazy(values).std(axis), values.std(axis), strict=True)


def test_sums_do_not_overflow_and_no_piece_is_large(monkeypatch):
    sizes, gather = [], Rows.gather
    monkeypatch.setattr(Rows, "gather", lambda rows, at: sizes.append(len(at)) or gather(rows, at))
    assert lazy(np.full((3000, 20), 255, np.uint8)).sum() == 3000 * 20 * 255
    assert (max(sizes), sum(sizes)) == (600, 3000)
    assert lazy(np.full((3000, 2), 2**62)).mean() == 2**62
    assert lazy(np.full((3000, 2), 60_000, np.float16)).mean(axis=0).tolist() == [60_000] * 2
    assert lazy(np.arange(3000)[:, np.newaxis] % 2 + 1e12).std() == pytest.approx(0.5)


@pytest.mark.parametrize("axis", [None, 0, 1, -1])
def test_take_is_numpys(axis):
    values = np.arange(120).reshape(6, 5, 4)
    for indices, mode in (
        (2, "raise"),
        ([[3, -1]], "raise"),
        ([], "raise"),
        ([-9, 200], "wrap"),
        ([-1, 200], "clip"),
    ):
        due = np.take(values, indices, axis, mode=mode)
        np.testing.assert_array_equal(
            np.take(lazy(values), indices, axis, mode=mode), due, strict=True
        )
    with pytest.raises(IndexError):
        lazy(values).take([200], axis)
    assert lazy(values).nbytes == values.nbytes


@pytest.mark.parametrize("dtype", ["int64", "uint8", "bool"])
@pytest.mark.parametrize("function", [np.sum, np.mean])
def test_an_integer_dtype_casts_each_value_first(function, dtype):
    floats = np.random.default_rng(0).uniform(0, 9, (1500, 5, 4))
    for values in (floats, floats.astype(np.uint8)):
        due = function(values, 0, dtype)
        np.testing.assert_array_equal(function(lazy(values), 0, dtype), due, strict=True)


def test_take_without_an_axis_reads_each_row_once_and_few_at_a_time(monkeypatch):
    monkeypatch.setattr(numpy_indexing, "PIECE_BYTES", 1600)
    values = np.arange(2000).reshape(100, 5, 4)
    images, sizes = lazy(values), []
    kind, take = type(images._rows), type(images._rows).take
    monkeypatch.setattr(kind, "take", lambda rows, at: sizes.append(len(at)) or take(rows, at))
    places = np.random.default_rng(0).permutation(2000).reshape(40, 50)
    np.testing.assert_array_equal(images.take(places), places, strict=True)
    assert sizes == [10] * 10
