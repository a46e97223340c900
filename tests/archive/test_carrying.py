"""Arrays that others added to an archive, and that are no fields, come along to the next one."""

import shutil

import numpy as np
import pytest
import zarr

import mnist_store
from mnist_store import DataWarning, convert

pytestmark = pytest.mark.filterwarnings("ignore:.*added to the archive")

ADDED = {
    "palette": np.arange(6),
    "mean": np.array(0.13),
    "train/class_weights": np.arange(10.0),
    "runs/first/losses": np.arange(4.0),
}


@pytest.fixture
def annotated(archive):
    root = zarr.open_group(archive, mode="a")
    for key, values in ADDED.items():
        root.create_array(key, data=values, chunks=(2,) * values.ndim)
    root.create_array("train/weight", data=np.arange(300.0))
    return archive


def arrays_in(store, **options):
    members = zarr.open_group(store, mode="r", **options).members(max_depth=None)
    return {key: node[...].tolist() for key, node in members if isinstance(node, zarr.Array)}


@pytest.mark.parametrize("name", ["copy.zarr", "copy.zip", "memory://carried/copy.zarr"])
def test_they_come_along_to_every_kind_of_archive_and_back(annotated, tmp_path, name):
    between = name if "://" in name else tmp_path / name
    convert(annotated, between)
    convert(annotated, between, overwrite=True)
    convert(between, tmp_path / "back.zarr")
    found = arrays_in(tmp_path / "back.zarr")
    assert found == arrays_in(annotated, use_consolidated=False)
    assert all(found[key] == values.tolist() for key, values in ADDED.items())


def test_they_follow_their_split_and_a_removed_field_stays_removed(annotated, tmp_path):
    few = mnist_store.open(annotated)["train"].select(slice(5)).with_fields(weight=None)
    convert({"few": few}, tmp_path / "few.zarr")
    own = {"few/images", "few/labels", "few/class_weights"}
    assert arrays_in(tmp_path / "few.zarr").keys() == own | {"palette", "mean", "runs/first/losses"}


def test_one_whose_name_is_taken_is_warned_of(annotated, tmp_path):
    with pytest.warns(DataWarning, match="palette is left out"):
        store = convert({"palette": mnist_store.open(annotated)["test"]}, tmp_path / "out.zarr")
    assert list(store) == ["palette"]


def test_an_archive_with_other_added_arrays_is_not_replaced(annotated, tmp_path):
    copy = shutil.copytree(annotated, tmp_path / "copy.zarr")
    shutil.rmtree(copy / "train/weight")
    zarr.open_group(copy, mode="a").create_array("train/mine", data=np.arange(3))
    with pytest.raises(FileExistsError, match="would not write"):
        convert(annotated, copy, overwrite=True)
