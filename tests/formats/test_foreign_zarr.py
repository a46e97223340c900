import pickle
import shutil

import numpy as np
import pytest
import xarray
import zarr

import mnist_store
from mnist_store import CorruptDataError
from tests.support.files import assert_holds, assert_same


def write(path, arrays, zarr_format=3, **options):
    group = zarr.open_group(path, mode="w", zarr_format=zarr_format)
    for name, array in arrays.items():
        group.create_array(name, data=array, **(options if array.ndim == 3 else {}))
    return path


@pytest.mark.parametrize("is_zipped", [False, True])
@pytest.mark.parametrize(
    "options",
    [
        {"zarr_format": 2, "chunks": (7, 28, 28)},
        {"zarr_format": 2, "chunks": (999, 5, 9), "order": "F"},
        {"chunks": (50, 14, 14)},
        {"chunks": (10, 28, 28), "shards": (100, 28, 28)},
    ],
)
def test_any_version_and_chunking_opens(tmp_path, train, options, is_zipped):
    path = write(tmp_path / "a.zarr", {"test/images": train[0], "test/labels": train[1]}, **options)
    source = shutil.make_archive(path, "zip", path) if is_zipped else path
    dataset = pickle.loads(pickle.dumps(mnist_store.open(source)["test"]))
    assert_same(dataset[[299, 3]].images, train[0][[299, 3]])
    assert_holds(dataset, *train)


@pytest.mark.skipif("rectilinear_chunks" not in zarr.config.get("array"), reason="an older zarr")
def test_chunks_of_several_sizes_open(tmp_path, train):
    with zarr.config.set({"array.rectilinear_chunks": True}):
        path = write(tmp_path / "a.zarr", {"x": train[0]}, chunks=[[100, 200], [28], [28]])
        assert_same(mnist_store.open(path)["train"][:].images, train[0])


def test_a_missing_or_damaged_chunk_is_an_error_and_the_others_stay_readable(tmp_path, train):
    path = write(tmp_path / "a.zarr", {"x": train[0]}, chunks=(100, 28, 28), fill_value=9)
    (path / "x/c/0/0/0").unlink()
    (path / "x/c/1/0/0").write_bytes(b"junk")
    dataset = mnist_store.open(path)["train"]
    with pytest.raises(CorruptDataError, match=r"no chunk for rows 0 to 99.*all 9.*from_arrays"):
        dataset[0]
    with pytest.raises(CorruptDataError, match="cannot give row 100"):
        dataset[150]
    assert_same(dataset[200:].images, train[0][200:])
    assert not mnist_store.verify(path).ok
    assert (mnist_store.Dataset.from_arrays(zarr.open_array(path / "x"))[0][0] == 9).all()


def test_unfamiliar_names_pair_up_where_there_is_one_way(tmp_path, train):
    path = write(tmp_path / "a.zarr", {"scans": train[0], "verdicts": train[1]})
    assert_holds(mnist_store.open(path)["train"], *train)
    assert_holds(mnist_store.open(path, images="scans", labels="verdicts")["train"], *train)
    assert_holds(mnist_store.open_pair(path / "scans", path / "verdicts"), *train)


def test_a_zarr_array_stays_lazy_in_from_arrays(tmp_path, train):
    path = write(tmp_path / "a.zarr", {"x": train[0]}, chunks=(100, 28, 28))
    (path / "x/c/2/0/0").write_bytes(b"junk")
    dataset = mnist_store.Dataset.from_arrays(zarr.open_array(path / "x"), np.arange(300))
    assert_same(dataset[:200].images, train[0][:200])


def test_it_opens_from_a_web_server_that_lists_nothing(tmp_path, train, web):
    write(tmp_path / "a.zarr", {"images": train[0], "labels": train[1]}, chunks=(100, 28, 28))
    with pytest.warns(mnist_store.DataWarning, match="cannot be listed"):
        dataset = mnist_store.open(f"{web.url}/a.zarr")["train"]
    web.fault = lambda path: 503
    with pytest.raises(OSError, match="503"):
        dataset[0]
    web.fault = lambda path: None
    assert_holds(dataset, *train)


@pytest.mark.parametrize("zarr_format", [2, 3])
def test_xarrays_coordinates_are_not_data(tmp_path, train, zarr_format):
    variables = {"images": (("sample", "y", "x"), train[0]), "labels": ("sample", train[1])}
    table = xarray.Dataset(variables, {"sample": range(300), "y": range(28), "x": range(28)})
    table.to_zarr(tmp_path / "a.zarr", zarr_format=zarr_format, consolidated=False)
    assert_holds(mnist_store.open(tmp_path / "a.zarr")["train"], *train)


@pytest.mark.parametrize("zarr_format", [2, 3])
@pytest.mark.parametrize("lost", ["images", "labels"])
def test_a_lost_chunk_is_named_by_its_rows(tmp_path, train, zarr_format, lost):
    root = zarr.open_group(tmp_path / "a", mode="w", zarr_format=zarr_format)
    for name, values in zip(("images", "labels"), train, strict=True):
        root.create_array(name, data=values, chunks=(60, *values.shape[1:]))
    key = root[lost].metadata.encode_chunk_key((2, 0, 0)[: root[lost].ndim])
    (tmp_path / "a" / lost / key).unlink()
    with pytest.raises(CorruptDataError, match=f"{lost} has no chunk for rows 120 to 179"):
        mnist_store.open(tmp_path / "a")["train"][:]
    assert [p.rows for p in mnist_store.verify(tmp_path / "a").problems] == [range(120, 180)]


def test_chunks_that_are_blank_by_nature_stay_quiet(tmp_path, train):
    root, images = zarr.open_group(tmp_path / "a", mode="w"), train[0].copy()
    images[:, :7, :7] = 0
    root.create_array("images", data=images, chunks=(100, 7, 7))
    root.create_array("labels", data=np.arange(300) // 70, chunks=(20,))
    assert not (tmp_path / "a/labels/c/1").exists()
    assert mnist_store.verify(tmp_path / "a").ok


def test_an_array_moved_out_of_our_archive_is_read_with_a_warning(archive, tmp_path, train):
    moved = shutil.copytree(archive / "train/images", tmp_path / "apart/inner/images")
    with pytest.warns(mnist_store.DataWarning, match="lies outside its root"):
        assert_same(mnist_store.open(moved)["train"].images, train[0])
