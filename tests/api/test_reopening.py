"""What is written reopens with the same values. Each format may refuse or change only so much."""

import math
import os
import random
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import xarray
import zarr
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

TEXTS = ["a", "", "7", "007", " b", "=1+1", "'=x", "x,y", 'q"', "l\nm", "é", "nan"]
NAMES = ["w", "x", "y", "id", "path", "label", "image", "pixel1", "a/b", "split", "=f"]
SHAPES = [(4,), (5,), (2, 2), (2, 3), (3, 3, 1), (2, 2, 3), (3, 5, 5)]
MISREAD_IN_CSV = {"y", "label", "pixel1", "a/b"}


def random_dataset(seed):
    choose, rng = random.Random(seed).choice, np.random.default_rng(seed)

    def numbers(shape, types):
        values, scale, dtype = rng.random((3, *shape)), choose([1, 2, 255, 1000]), choose(types)
        return values < 0.5 if dtype == "?" else (values * scale).astype(dtype)

    def field():
        if choose([True, False]):
            return [choose(TEXTS) for _ in range(3)]
        return numbers(choose([(), (), (2,)]), ["?", "i4", "f4"])

    images = numbers(choose(SHAPES), [*["u1"] * 6, "?", "i2", "i8", "f2", "f4", "f8"])
    labels = choose([None, ["a", "b", "b"], [0, 1, 300], "numbers"])
    if labels == "numbers":
        labels = np.sort(numbers(choose([(), (1,), (3,)]), ["u1", "i8", "f4"]), 0)
    fields = {choose(NAMES): field() for _ in range(choose([0, 1, 2]))}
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


def may_refuse(name, dataset):
    shape, labels = dataset.images.shape[1:], dataset.labels
    if name == "png":
        is_picture = len(shape) == 2 or shape[2:] in ((1,), (3,))
        has_classes = labels is None or (labels.dtype.kind in "iu" and np.size(labels[0]) == 1)
        return not (is_picture and has_classes and dataset.images.dtype == np.uint8)
    # In a folder, a narrow table without labels is not taken for images.
    return name == "csv" and labels is None and math.prod(shape) < 16


def assert_essentials_survive(name, dataset, written):
    """What every format must keep, even where it warns of other changes."""
    expected, found = dataset.images[:], written.images[:]
    if "csv" in name and expected.dtype.kind == "f":  # pixels are read as float32
        precision = np.float16 if expected.dtype == np.float16 else np.float32
        expected, found = expected.astype(precision), found.astype(precision)
    assert found.ravel().tolist() == expected.ravel().tolist()
    if name == "png":
        assert found.shape == expected.squeeze().shape  # a lone channel is dropped
    elif "csv" not in name or expected.ndim > 2:  # a flat row in a CSV may reopen as a square
        assert found.shape == expected.shape

    if dataset.labels is None:
        assert written.labels is None
    else:
        assert written.labels[:].ravel().tolist() == dataset.labels[:].ravel().tolist()
    if name != "a.csv":
        assert values_of(written)["classes"] == values_of(dataset)["classes"]


def assert_csv_keeps_scalar_fields(dataset, written):
    for name, field in dataset.fields.items():
        if field.ndim == 1:
            expected, found = field.tolist(), written.fields[name].tolist()
            if isinstance(expected[0], str):  # cells are stripped, and digits are read as numbers
                are_digits = all(map(str.isdecimal, expected))
                expected = list(map(int if are_digits else str.strip, expected))
            assert found == expected


@pytest.mark.many_cases
@pytest.mark.parametrize(
    ("name", "least_written", "least_unchanged"),
    [
        ("a.zarr", 100, 100),
        ("a.zip", 100, 100),
        ("a.npz", 100, 100),
        ("a.parquet", 100, 100),
        ("a.idx", 100, 25),
        ("a.csv", 100, 20),
        ("csv", 80, 35),
        ("png", 25, 5),
    ],
)
def test_any_dataset_in_any_format(tmp_path, name, least_written, least_unchanged):
    written_count = unchanged_count = 0
    for seed in range(100):
        print("seed", seed)  # shown if the test fails
        dataset = random_dataset(seed)
        if "csv" in name:  # these have a test of their own
            dataset = dataset.with_fields(**dict.fromkeys(MISREAD_IN_CSV & set(dataset.fields)))
        (folder := tmp_path / str(seed)).mkdir()
        with warnings.catch_warnings(record=True) as said:
            warnings.simplefilter("always", DataWarning)
            try:
                written = convert(dataset, folder / name, to=None if "." in name else name)["train"]
            except ValueError as error:
                assert may_refuse(name, dataset), error
                assert os.listdir(folder) == []
                continue
        written_count += 1
        assert_essentials_survive(name, dataset, written)
        if "csv" in name:
            assert_csv_keeps_scalar_fields(dataset, written)
        if not said:
            assert values_of(written) == values_of(dataset)
            unchanged_count += 1
    assert written_count >= least_written
    assert unchanged_count >= least_unchanged


@pytest.mark.parametrize("field", sorted(MISREAD_IN_CSV))
def test_a_csv_refuses_a_field_that_would_reopen_as_something_else(tmp_path, train, field):
    dataset = Dataset.from_arrays(train[0][:3], fields={field: [5, 6, 7]})
    with pytest.raises(ValueError, match="with_fields"):
        convert(dataset, tmp_path / "a.csv")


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
