"""An error keeps no file mapped, as Windows could then not replace it."""

import gc
from pathlib import Path

import numpy as np
import pytest

import mnist_store
from mnist_store import DataWarning, FormatError
from tests.support.files import put
from tests.support.layouts import X, Y
from tests.support.processes import needs_linux

pytestmark = needs_linux


@pytest.fixture(autouse=True)
def without_collection():
    gc.disable()
    yield
    gc.enable()


def is_mapped(folder):
    return str(folder) in Path("/proc/self/maps").read_text()


def another_dataset_that_fails(folder):
    np.save(folder / "other_images", X)
    np.save(folder / "other_labels", Y[:50])
    np.save(folder / "more", X)


def a_field_that_fails(folder):
    put(folder / "train-writers-idx1-ubyte", b"\0\0\x08\x01\0\0\0\x09")


def a_file_that_is_not_read(folder):
    put(folder / "train.7z", b"7z\xbc\xaf\x27\x1c" + bytes(99))


def a_twin_that_fails(folder):
    twin = put(folder / "train-images-idx3-ubyte.gz", X)
    twin.write_bytes(twin.read_bytes()[:-20])


@pytest.mark.parametrize(
    "add",
    [another_dataset_that_fails, a_field_that_fails, a_file_that_is_not_read, a_twin_that_fails],
)
def test_what_was_passed_over_keeps_nothing_mapped(folder, add):
    add(folder)
    with pytest.warns(DataWarning, match="Passed over"):
        store = mnist_store.open(folder)
    assert is_mapped(folder)
    store.close()
    assert not is_mapped(folder)


@pytest.mark.parametrize("fault", ["count", "cut"])
def test_a_refusal_keeps_nothing_mapped_while_it_is_handled(folder, fault):
    labels = put(folder / "train-labels-idx1-ubyte", Y)
    if fault == "cut":
        labels.write_bytes(labels.read_bytes()[:-1])
    with pytest.raises(FormatError) as refusal:
        mnist_store.open(folder)
    assert "train-labels" in str(refusal.value)
    assert not is_mapped(folder)
    assert not mnist_store.verify(folder).ok
    assert not is_mapped(folder)


def test_an_error_that_the_caller_is_handling_keeps_its_traceback(folder):
    a_field_that_fails(folder)
    try:
        raise KeyError("the caller's")
    except KeyError as error:
        with pytest.warns(DataWarning):
            mnist_store.open(folder)
        assert error.__traceback__ is not None
