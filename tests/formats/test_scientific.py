"""HDF5 and MATLAB: which axis counts the rows, and labels that are texts."""

import h5py
import numpy as np
import pytest
import scipy.io

import mnist_store
from mnist_store import DataWarning, FormatError
from tests.support.files import assert_same, digits, sample

X, Y = (array[:100] for array in sample())
LETTERS = ["ABCDEFGHIJ"[label] for label in Y]


def hdf5(path, **arrays):
    with h5py.File(path, "w") as file:
        file.update(arrays)
    return path


def matlab_73(path, **arrays):
    """With the axes reversed, characters as UTF-16, and cells as references."""

    def write(group, name, value):
        if value.dtype == object:
            cells = [write(group, f"#refs#/{n}", np.array([v])) for n, v in enumerate(value)]
            kind, value = b"cell", np.array([[cell.ref] for cell in cells], h5py.ref_dtype)
        elif value.dtype.kind == "U":
            kind, value = b"char", np.array([list(map(ord, text)) for text in value], "u2")
        else:
            kind = b"uint8"
        dataset = group.create_dataset(name, data=value.T)
        dataset.attrs["MATLAB_class"] = np.bytes_(kind)
        return dataset

    with h5py.File(path, "w", userblock_size=512) as file:
        for name, value in arrays.items():
            write(file, name, value)
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file")


def matlab_5(path, **arrays):
    scipy.io.savemat(path, arrays)


@pytest.mark.parametrize("is_last", [True, False])
@pytest.mark.parametrize(
    ("images", "is_flat"),
    [
        (X[:28], False),
        (X[:28, :, 4:24], False),
        (X, True),
        (0.7 * X[0, :, 4:24] + 0.3 * X[:, :, 4:24], False),  # as alike as aligned faces
    ],
)
def test_the_pixels_show_where_the_rows_lie(tmp_path, images, is_flat, is_last):
    stored = images.reshape(len(images), -1) if is_flat else images
    path = hdf5(tmp_path / "a.h5", x=np.moveaxis(stored, 0, -1) if is_last else stored)
    assert_same(mnist_store.open(path)["train"].images, images)


def test_a_cube_that_shows_nothing_is_in_doubt(tmp_path):
    with pytest.warns(DataWarning, match="either end.*moveaxis"):
        mnist_store.open(hdf5(tmp_path / "a.h5", x=digits(28)[0], y=Y[:28]))


@pytest.mark.parametrize("write", [matlab_5, matlab_73])
@pytest.mark.parametrize(
    "labels", [np.array(["".join(LETTERS)]), np.array(LETTERS), np.array(LETTERS, object)]
)
def test_labels_in_characters(tmp_path, write, labels):
    write(tmp_path / "a.mat", x=X.transpose(1, 2, 0), y=labels, title=np.array(["Some digits"]))
    dataset = mnist_store.open(tmp_path / "a.mat")["train"]
    assert [dataset.classes[label] for label in dataset.labels.tolist()] == LETTERS
    assert not dataset.fields


@pytest.mark.parametrize("write", [matlab_5, matlab_73])
def test_pictures_in_cells_are_not_called_missing(tmp_path, write):
    cells = np.empty(3, object)
    cells[:] = list(X[:3])
    write(tmp_path / "a.mat", x=cells, y=Y[:3, None])
    with pytest.raises(FormatError, match=r"a\.mat:x is a cell.*from_arrays"):
        mnist_store.open(tmp_path / "a.mat")
