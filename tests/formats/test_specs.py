"""Corners of each format's own specification."""

import pickle

import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.io
import xarray

import mnist_store
from mnist_store import Dataset, DataWarning, FormatError
from tests.support.files import assert_holds, assert_same, put
from tests.support.layouts import X, Y, pictures, table


def test_flat_pixels_take_the_order_in_which_they_are_smooth(tmp_path):
    colour, narrow = np.stack([X, X // 2, 255 - X], axis=3), X[:, :, 4:24]
    np.savez(tmp_path / "planes", x=colour.transpose(0, 3, 1, 2).reshape(60, -1), y=Y)
    assert_holds(mnist_store.open(tmp_path / "planes.npz", shape=(28, 28, 3))["train"], colour, Y)
    scipy.io.savemat(tmp_path / "a.mat", {"X": narrow.swapaxes(1, 2).reshape(60, -1), "y": Y})
    assert_holds(mnist_store.open(tmp_path / "a.mat", shape=(28, 20))["train"], narrow, Y)


def test_every_dump_in_a_pickle_is_read(tmp_path):
    assert_holds(
        mnist_store.open(put(tmp_path / "a.pkl", pickle.dumps(X) + pickle.dumps(Y)))["train"], X, Y
    )


def test_fuel_names_its_splits_in_an_attribute(tmp_path):
    kinds = [("split", "S5"), ("source", "S8"), ("start", "i8"), ("stop", "i8")]
    rows = [(b"train", b"features", 0, 50), (b"test", b"features", 50, 60)]
    with h5py.File(tmp_path / "a.hdf5", "w") as file:
        file["features"], file["targets"], file.attrs["split"] = X, Y, np.array(rows, kinds)
    assert_holds(mnist_store.open(tmp_path)["test"], X[50:], Y[50:])


@pytest.mark.filterwarnings("ignore:Consolidated")
def test_xarray_scales_and_offsets(tmp_path):
    values = X / 2 - 10
    packing = {"dtype": "i2", "scale_factor": 0.5, "add_offset": -10, "_FillValue": -1}
    data = xarray.Dataset({"images": (("n", "h", "w"), values), "labels": ("n", Y)})
    data.to_zarr(tmp_path / "a.zarr", encoding={"images": packing})
    assert np.array_equal(mnist_store.open(tmp_path / "a.zarr")["train"].images, values)


def test_a_total_under_a_table_of_labels_is_no_class(tmp_path):
    np.save(tmp_path / "images", X)
    table(tmp_path / "labels.csv", label=[*Y, "Total"])
    with pytest.raises(FormatError, match=r"Total|61 labels"):
        mnist_store.open(tmp_path)


def test_class_names_that_are_not_utf8_are_never_garbled(tmp_path):
    np.savez(tmp_path / "a", x=X, y=Y % 2)
    put(tmp_path / "label_names.txt", "café\nthé\n".encode("cp1252"))
    with pytest.warns(DataWarning, match="not UTF-8"):
        assert mnist_store.open(tmp_path)["train"].classes is None


def test_dicts_from_an_iterable_keep_their_other_keys():
    rows = pd.DataFrame({"image": list(X), "label": Y, "writer": Y + 1}).to_dict("records")
    dataset = Dataset.from_iterable(rows)
    assert_same(dataset.images, X)
    assert dataset.fields["writer"].tolist() == (dataset.labels[:] + 1).tolist()


def test_figures_are_not_taken_for_data_that_cannot_be_read(tmp_path):
    pictures(tmp_path, ["Figure_1.png", "Figure_2.png"])
    put(tmp_path / "db/Train.cdb", b"\xd5\x07\0" + X.tobytes())
    with pytest.raises(FormatError, match=r"Train\.cdb"):
        mnist_store.open(tmp_path)


def test_a_view_of_a_tensor_keeps_its_strides_and_a_model_is_never_run(tmp_path):
    torch = pytest.importorskip("torch")
    torch.save((torch.tensor(X)[::2].mT, torch.tensor(Y)[::2]), tmp_path / "training.pt")
    torch.save(torch.nn.Linear(2, 2), tmp_path / "net.pt")
    assert_holds(mnist_store.open(tmp_path)["train"], X[::2].swapaxes(1, 2), Y[::2])
    with pytest.raises(mnist_store.MnistStoreError, match=r"torch\.nn"):
        mnist_store.open(tmp_path / "net.pt")
