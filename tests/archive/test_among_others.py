"""What an archive owes to other programs' files, and to their readers."""

import json
import shutil

import numpy as np
import pytest
import zarr

from mnist_store import Dataset, convert
from tests.support.files import assert_holds


@pytest.mark.parametrize("name", ["weather.zip", "weather.zarr"])
@pytest.mark.parametrize("attributes", [{}, {"reader": "mnist_store"}])
def test_overwrite_spares_zarr_that_others_wrote(tmp_path, train, name, attributes):
    group = zarr.open_group(tmp_path / "weather.zarr", attributes=attributes)
    group.create_array("weather/rain", data=np.arange(10.0), attributes=attributes)
    shutil.make_archive(tmp_path / "weather", "zip", tmp_path / "weather.zarr")
    before = (tmp_path / "weather.zip").read_bytes()
    with pytest.raises(FileExistsError, match="would not write"):
        convert(Dataset.from_arrays(*train), tmp_path / name, overwrite=True)
    assert (tmp_path / "weather.zip").read_bytes() == before
    assert zarr.open_array(tmp_path / "weather.zarr/weather/rain")[9] == 9


def test_overwrite_spares_an_array_that_was_added_to_our_zip(tmp_path, train, archive):
    zarr.open_group(archive).create_array("train/weight", data=np.arange(300.0))
    zipped = shutil.make_archive(tmp_path / "mine", "zip", archive)
    with pytest.raises(FileExistsError, match="would not write"):
        convert(Dataset.from_arrays(*train), zipped, overwrite=True)


def test_overwrite_replaces_our_zip_even_if_it_is_damaged(tmp_path, train, held_out):
    path = tmp_path / "a.zip"
    convert(Dataset.from_arrays(*held_out), path)
    path.write_bytes(path.read_bytes().replace(b'"write_id"', b'!write_id"'))
    assert_holds(convert(Dataset.from_arrays(*train), path, overwrite=True)["train"], *train)


def test_attributes_that_json_cannot_hold_become_texts(tmp_path, train):
    odd = {"spread": float("nan"), "range": [-float("inf"), 0.5, {"top": float("inf")}]}
    group = zarr.open_group(tmp_path / "theirs", attributes=odd)
    group.create_array("images", data=train[0], attributes=odd)
    convert(tmp_path / "theirs", tmp_path / "ours.zarr")
    for node in ("", "train/images"):
        text = (tmp_path / "ours.zarr" / node / "zarr.json").read_text()
        attributes = json.loads(text, parse_constant=pytest.fail)["attributes"]
        assert attributes["spread"] == "NaN"
        assert attributes["range"] == ["-Infinity", 0.5, {"top": "Infinity"}]
