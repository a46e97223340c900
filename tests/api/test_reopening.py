"""What is published reopens with the same values, or is refused beforehand, or is warned of."""

import os
import tempfile
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import xarray
import zarr
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import mnist_store
from mnist_store import Dataset, DataWarning, convert
from tests.support import processes
from tests.support.files import (
    assert_holds,
    assert_same,
    digits,
    idx_header,
    put,
    put_classic,
    tree,
)

TEXTS = st.sampled_from(["a", "", "7", "007", " b", "=1+1", "'=x", "x,y", 'q"', "l\nm", "é", "nan"])
NAMES = st.sampled_from(
    ["w", "x", "y", "id", "path", "label", "image", "pixel1", "a/b", "split", "=f"]
)


@st.composite
def datasets(draw):
    def numbers(shape, types):
        values = np.random.default_rng(draw(st.integers(0, 3))).random((3, *shape))
        return (values * draw(st.sampled_from([1, 2, 255, 1000]))).astype(
            draw(st.sampled_from(types))
        )

    shape = draw(st.sampled_from([(4,), (5,), (2, 2), (2, 3), (3, 3, 1), (2, 2, 3), (3, 5, 5)]))
    images = numbers(shape, ["u1", "u1", "u1", "?", "i2", "i8", "f2", "f4", "f8"])
    labels = draw(st.sampled_from([None, ["a", "b", "b"], [0, 1, 300], "numbers"]))
    if labels == "numbers":
        labels = np.sort(numbers(draw(st.sampled_from([(), (1,), (3,)])), ["u1", "i8", "f4"]), 0)
    fields = {
        name: draw(st.lists(TEXTS, min_size=3, max_size=3))
        if draw(st.booleans())
        else numbers(draw(st.sampled_from([(), (), (2,)])), ["?", "i4", "f4"])
        for name in draw(st.sets(NAMES, max_size=2))
    }
    return Dataset.from_arrays(images, labels, fields=fields)


def values_of(dataset):
    """All that a program would notice. Integer labels and fields are widened when they are used."""
    arrays = {"labels": dataset.labels, **dataset.fields, "images": dataset.images}
    found = {
        name: (own.tolist(), own.dtype.kind == "f")
        for name, own in arrays.items()
        if own is not None
    }
    return found | {
        "path": None,
        "type": dataset.images.dtype,
        "classes": dataset.classes
        if any(map(str.isalpha, (dataset.classes or {}).values()))
        else None,
    }


@pytest.mark.parametrize(
    "name", ["a.zarr", "a.zip", "a.idx", "a.npz", "a.csv", "csv", "png", "a.parquet"]
)
@settings(max_examples=60)
@given(datasets())
def test_any_dataset_in_any_format(name, dataset):
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        try:
            written = convert(dataset, Path(folder, name), to=None if "." in name else name)
        except ValueError:
            assert name not in ("a.zarr", "a.zip", "a.npz", "a.parquet")
            assert os.listdir(folder) == []
            return
        assert {warning.category for warning in said} <= {DataWarning}
        assert not said or name not in ("a.zarr", "a.zip", "a.npz", "a.parquet")
        assert said or values_of(written["train"]) == values_of(dataset)
        del written  # Windows cannot remove a mapped file


def test_a_csv_that_would_not_open_does_not_replace_one_that_does(tmp_path, train):
    convert(Dataset.from_arrays(*train), tmp_path / "a.csv")
    before, stray = tree(tmp_path), train[0].astype(np.int16)
    stray[-1, 0, 0] = 300
    with pytest.raises(ValueError, match="would not open again"):
        convert(Dataset.from_arrays(stray, train[1]), tmp_path / "a.csv", overwrite=True)
    assert tree(tmp_path) == before


def test_csv_keeps_scalar_fields_as_text_that_no_spreadsheet_runs(tmp_path, train):
    fields = {"note": ["=cmd()", "a,b"], "weight": np.float32([0.1, 1]), "mask": train[0][:2]}
    with pytest.warns(DataWarning, match="the fields 'mask' are left out"):
        written = convert(
            Dataset.from_arrays(train[0][:2], [1, 2], fields=fields), tmp_path / "a.csv"
        )
    assert written["train"].fields["note"].tolist() == fields["note"]
    assert (written["train"].fields["weight"] == fields["weight"]).all()
    assert ",'=cmd()," in (tmp_path / "a.csv").read_text()


def test_pictures_go_to_zarr_and_back_with_their_paths(tmp_path, train):
    paths = ["train/cat/2.png", "train/cat/tom 10.png", "train/dog/rex.png"]
    for path, image in zip(paths, train[0], strict=False):
        (tmp_path / "pets" / path).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(tmp_path / "pets" / path)
    archive = convert(tmp_path / "pets", tmp_path / "a.zarr")
    for _ in range(2):
        back = convert(archive, tmp_path / "back", to="png", overwrite=True)["train"]
    assert archive["train"].fields["path"].tolist() == back.fields["path"].tolist() == paths
    assert_holds(back, train[0][:3], np.uint8([0, 0, 1]))
    assert zarr.open_array(tmp_path / "a.zarr/train/path")[:].tolist() == paths
    table = xarray.open_zarr(tmp_path / "a.zarr", group="train", consolidated=False)
    assert table["path"].values.tolist() == paths


class StopsAfter(ThreadPoolExecutor):
    def __init__(self, most):
        super().__init__(1)
        self.most, self.count = most, 0

    def submit(self, *call):
        self.count += 1
        return super().submit(*call) if self.count <= self.most else super().submit(lambda: 1 / 0)


def interrupt(source, path, **options):
    with StopsAfter(6) as executor, pytest.raises(ZeroDivisionError):
        convert(source, path, executor=executor, **options)


@processes.needs_change_time
@pytest.mark.parametrize("kind", ["idx", "foreign"])
def test_a_source_rewritten_with_its_old_size_and_date_is_not_resumed(tmp_path, small_shards, kind):
    source = tmp_path / "source"

    def write(images):
        if kind == "idx":
            put_classic(source, [images])
        else:
            array = zarr.open_array(source, mode="a", shape=images.shape, dtype="u1")
            array[:] = images
        for path in source.rglob("*"):
            if path.name != "zarr.json":
                os.utime(path, (1e9, 1e9))

    write(np.full((1280, 28, 28), 1, np.uint8))
    interrupt(source, tmp_path / "a.zarr")
    write(np.full((1280, 28, 28), 2, np.uint8))
    assert (convert(source, tmp_path / "a.zarr")["train"].images == 2).all()


@pytest.mark.parametrize("kind", ["png", "foreign"])
def test_pictures_and_others_zarr_resume_too(tmp_path, kind):
    images, labels = digits(6, (4, 4))
    if kind == "png":
        convert(Dataset.from_arrays(images, labels), tmp_path / "source", to="png")
    else:
        group = zarr.open_group(tmp_path / "source", mode="w")
        group.create_array("images", data=images), group.create_array("labels", data=labels)

    def source():
        return dict.fromkeys(
            "abcde", mnist_store.open(tmp_path / "source")["train"].with_fields(path=None)
        )

    interrupt(source(), tmp_path / "a.zarr")
    with StopsAfter(99) as executor:
        assert_same(
            convert(source(), tmp_path / "a.zarr", executor=executor)["e"].images,
            source()["e"].images[:],
        )
    assert executor.count == 4


@processes.needs_linux
@pytest.mark.parametrize("name", ["a.zarr", "a.csv"])
def test_a_view_that_shrinks_large_rows_converts_in_little_memory(tmp_path, name):
    os.truncate(put(tmp_path / "images", idx_header(8, (512, 1024, 1024))), 16 + 2**29)
    code = """
        small = mnist_store.open_pair(sys.argv[1]).map(lambda x: x[:, ::128, ::128])
        mnist_store.convert(small, sys.argv[2]), small[:]
        print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
    """
    assert int(processes.run(code, tmp_path / "images", tmp_path / name)) < 200_000
