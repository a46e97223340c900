"""Others' Zarr, in the forms that the specifications and zarr-python allow."""

import json
import os
import pickle
import shutil

import numcodecs.pickles
import numpy as np
import pytest
import zarr

import mnist_store
from mnist_store import CorruptDataError, DataWarning, FormatError
from tests.support.files import assert_holds, assert_same

pytestmark = pytest.mark.filterwarnings("ignore::zarr.errors.ZarrUserWarning")
both_versions = pytest.mark.parametrize("zarr_format", [2, 3])


@pytest.fixture
def root(tmp_path):
    return tmp_path / "a.zarr"


def change(file, **keys):
    file.write_text(json.dumps(json.loads(file.read_text()) | keys))


def group_of(path, images, labels, zarr_format=3):
    group = zarr.open_group(path, zarr_format=zarr_format)
    for name, values in (("images", images), ("labels", labels)):
        if values is not None:
            group.create_array(name, data=values)
    return group


def add_named(group, name, values, dimensions, **options):
    if group.metadata.zarr_format == 2:
        options["attributes"] = {"_ARRAY_DIMENSIONS": dimensions}
    else:
        options["dimension_names"] = dimensions
    group.create_array(name, data=values, **options)


class Trap:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


PICKLE = {"id": "pickle"}


@pytest.mark.parametrize(
    "codecs", [{"compressor": PICKLE}, {"compressor": None, "filters": [PICKLE]}]
)
@pytest.mark.parametrize("is_added", [False, True])
def test_the_pickle_codec_never_runs(tmp_path, train, archive, monkeypatch, codecs, is_added):
    monkeypatch.setattr(numcodecs.pickles, "ALLOW_UNSAFE_PICKLE_DECODE", True, raising=False)
    group_of(tmp_path / "a", *train, zarr_format=2)
    change(tmp_path / "a/labels/.zarray", **codecs)
    (tmp_path / "a/labels/0").write_bytes(pickle.dumps(Trap(tmp_path / "ran")))
    if is_added:
        shutil.copytree(tmp_path / "a/labels", archive / "train/writer")
        with pytest.warns(DataWarning, match=r"train/writer.*codec 'pickle'"):
            mnist_store.convert(archive, tmp_path / "copy.zarr")
    else:
        with pytest.raises(FormatError, match=r"labels cannot be read.*codec 'pickle'"):
            mnist_store.open(tmp_path / "a")["train"][:]
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("place", ["codecs", "index_codecs"])
@pytest.mark.parametrize(
    "codec",
    [
        "numcodecs.pickle",
        {"name": "numcodecs.pickle"},
        {"name": "numcodecs.zlib", "configuration": PICKLE},
    ],
)
def test_codecs_inside_nested_shards_are_checked(root, train, place, codec):
    group_of(root, *train)
    codecs = [codec]
    for key in (place, "codecs"):
        codecs = [{"name": "sharding_indexed", "configuration": {key: codecs}}]
    change(root / "labels/zarr.json", codecs=codecs)
    with pytest.raises(FormatError, match="pickle', which is not known to run no code"):
        mnist_store.open(root)


def test_harmless_filters_and_compressors_are_read(root, train):
    group = group_of(root, None, train[1], zarr_format=2)
    options = {"filters": [numcodecs.Delta("u1")], "compressors": numcodecs.LZMA()}
    group.create_array("images", data=train[0], **options)
    assert_holds(mnist_store.open(root)["train"], *train)


@both_versions
@pytest.mark.parametrize("is_served", [False, True])
def test_rows_appended_after_consolidating_are_read(tmp_path, train, web, zarr_format, is_served):
    group = zarr.open_group(tmp_path / "a.zarr", zarr_format=zarr_format).create_group("test")
    scans = group.create_array("scans", data=train[0][:200])
    verdicts = group.create_array("verdicts", data=train[1][:200])
    zarr.consolidate_metadata(tmp_path / "a.zarr")
    scans.append(train[0][200:])
    verdicts.append(train[1][200:])
    dataset = mnist_store.open(f"{web.url}/a.zarr" if is_served else tmp_path / "a.zarr")["test"]
    assert_holds(pickle.loads(pickle.dumps(dataset)), *train)


@both_versions
def test_arrays_added_or_removed_after_consolidating_are_followed(root, train, zarr_format):
    group = group_of(root, train[0], None, zarr_format)
    group.create_array("old", data=np.arange(300))
    zarr.consolidate_metadata(root)
    shutil.rmtree(root / "old")
    group.create_array("labels", data=train[1])
    dataset = mnist_store.open(root)["train"]
    assert_holds(dataset, *train)
    assert not dataset.fields


def test_consolidated_metadata_leads_nowhere_outside(root, train):
    group_of(root, None, train[1])
    group_of(root / "inner", train[0], None)
    change(root / "inner/zarr.json", consolidated_metadata={"metadata": {"../labels": {}}})
    assert mnist_store.open(root / "inner")["train"].labels is None


@both_versions
@pytest.mark.parametrize(
    ("dimensions", "of_labels"),
    [
        (["y", "x", "sample"], None),
        (["height", "time", "width"], None),
        (["i", "j", "k"], "k"),
        (["page", "line", "sample"], "page"),
    ],
)
def test_rows_lie_along_the_named_dimension(root, train, zarr_format, dimensions, of_labels):
    (rows,) = [of_labels] if of_labels else {"sample", "time"} & set(dimensions)
    group = zarr.open_group(root, zarr_format=zarr_format)
    images = np.moveaxis(train[0], 0, dimensions.index(rows))
    add_named(group, "images", images, dimensions, chunks=(20, 20, 20))
    code = np.linspace(0.5, 9, 600).reshape(300, 2)
    add_named(group, "code", code.T, ["part", rows])
    if of_labels:
        add_named(group, "labels", train[1], [rows])
    store = mnist_store.open(root, labels=None if of_labels else False)
    dataset = pickle.loads(pickle.dumps(store["train"]))
    assert_same(dataset.images[[299, 3]], train[0][[299, 3]])
    assert_same(dataset.images[:], train[0])
    assert_same(dataset.fields["code"][:], code)


@pytest.mark.parametrize("dimensions", [["n", "image"], ["pixel", "image"]])
def test_flat_rows_with_a_dimension_called_image(root, train, dimensions):
    flat = train[0].reshape(300, 784)
    add_named(zarr.open_group(root), "images", flat if "n" in dimensions else flat.T, dimensions)
    assert_same(mnist_store.open(root, labels=False)["train"].flatten().images[:], flat)


def test_the_samples_of_a_pixel_are_not_rows(root, train):
    colour = np.stack([train[0]] * 3, -1)
    add_named(zarr.open_group(root), "images", colour, ["page", "y", "x", "sample"])
    assert_same(mnist_store.open(root)["train"].images[:], colour)


@pytest.mark.parametrize(
    "layout",
    [
        {"chunks": (10, 28, 28), "shards": (300, 28, 28)},
        {"chunks": (50, 7, 7), "shards": (100, 28, 28)},
        {"chunks": (50, 7, 7)},
        {"chunks": (1, 28, 28)},
        {
            "chunks": (300, 28, 28),
            "compressors": None,
            "serializer": zarr.codecs.ShardingCodec(
                chunk_shape=(100, 28, 28),
                codecs=[zarr.codecs.ShardingCodec(chunk_shape=(10, 28, 28))],
            ),
        },
    ],
)
def test_pictures_that_were_never_written_are_an_error(root, train, layout):
    group = group_of(root, None, train[1])
    group.create_array("images", shape=train[0].shape, dtype="u1", **layout)[:150] = train[0][:150]
    with pytest.raises(CorruptDataError, match="no chunk for rows 150 to 299"):
        mnist_store.open(root)["train"].images[:]
    assert [problem.rows for problem in mnist_store.verify(root).problems] == [range(150, 300)]


def test_an_empty_channel_is_read_and_one_that_stops_is_an_error(root, train):
    colour = np.stack([train[0], train[0], 0 * train[0]], -1)
    array = zarr.open_group(root).create_array("images", data=colour, chunks=(100, 28, 28, 1))
    with pytest.warns(DataWarning, match="no chunk for rows 0 to 299"):
        assert_same(mnist_store.open(root)["train"].images[:], colour)
    array[200:, ..., 1] = 0
    with pytest.raises(CorruptDataError, match="no chunk for rows 200 to 299"):
        mnist_store.open(root)["train"].images[:]


def test_blank_pictures_that_are_stored_are_read(root):
    blank = np.zeros((40, 28, 28), "u1")
    options = {"chunks": (10, 28, 28), "config": {"write_empty_chunks": True}}
    zarr.open_group(root).create_array("images", data=blank, **options)
    assert_same(mnist_store.open(root)["train"].images[:], blank)


@pytest.mark.parametrize(
    ("labels", "lost"),
    [
        (np.arange(300) % 10, range(100, 110)),
        (np.arange(300) // 30, range(150, 300)),
        (np.arange(300) // 30, range(90)),
        (np.array(["cat", "dog", "eel"] * 100, np.dtypes.StringDType()), range(100, 200)),
    ],
)
def test_labels_that_were_never_written_are_an_error(root, train, labels, lost):
    options = {"shape": (300,), "dtype": labels.dtype, "chunks": (10,), "shards": (300,)}
    array = group_of(root, train[0], None).create_array("labels", **options)
    array[: lost.start], array[lost.stop :] = labels[: lost.start], labels[lost.stop :]
    with pytest.raises(CorruptDataError, match=f"no chunk for rows {lost[0]} to {lost[-1]}"):
        mnist_store.open(root)["train"].labels[:]


@pytest.mark.parametrize("chunk", [1, 30])
@pytest.mark.parametrize(
    "labels",
    [
        np.random.default_rng(0).integers(0, 2, 300),
        (np.arange(300) % 97 == 50).astype("i8"),
        np.arange(300) // 30 % 5,
        np.arange(300)[::-1] // 70,
    ],
)
def test_labels_that_are_left_out_for_being_zero_are_read(root, train, labels, chunk):
    group_of(root, train[0], None).create_array("labels", data=labels, chunks=(chunk,))
    assert_same(mnist_store.open(root)["train"].labels[:], labels)


@pytest.mark.parametrize(("shape", "fill"), [((300,), 0), ((300, 4), 0), ((300, 99), np.nan)])
def test_a_field_that_is_probably_blank_is_read_with_a_warning(root, train, shape, fill):
    values = np.random.default_rng(0).random(shape)
    values[100:200] = fill
    options = {"chunks": (100, *shape[1:]), "fill_value": fill}
    group_of(root, *train).create_array("extent", data=values, **options)
    with pytest.warns(DataWarning, match="extent has no chunk for rows 100 to 199"):
        np.testing.assert_array_equal(mnist_store.open(root)["train"].fields["extent"][:], values)


@pytest.mark.parametrize("keys", [{"data_type": "unheard"}, {"codecs": [{"name": "unheard"}]}])
def test_an_unknown_array_closes_only_itself(root, train, keys):
    group_of(root, *train).create_array("features", data=np.ones((300, 8), "f2"))
    change(root / "features/zarr.json", **keys)
    with pytest.warns(DataWarning, match=r"features.*unheard"):
        assert_holds(mnist_store.open(root)["train"], *train)
    change(root / "labels/zarr.json", **keys)
    with pytest.raises(FormatError, match=r"labels cannot be read.*unheard"):
        mnist_store.open(root)
    with pytest.warns(DataWarning, match="unheard"):
        assert_same(mnist_store.open(root, labels=False)["train"].images[:], train[0])


def test_an_unknown_array_in_our_archive_is_named_and_copied(tmp_path, train, archive):
    zarr.open_group(archive).create_array("train/x", data=np.ones((300, 8), "f2"))
    change(archive / "train/x/zarr.json", data_type="unheard")
    with pytest.warns(DataWarning, match=r"train/x.*unheard"):
        assert_holds(mnist_store.convert(archive, tmp_path / "copy.zarr")["train"], *train)
    chunk = "train/x/c/0/0"
    assert (tmp_path / "copy.zarr" / chunk).read_bytes() == (archive / chunk).read_bytes()


@pytest.mark.parametrize("node", ["", "train", "train/images"])
@pytest.mark.parametrize("is_ours", [False, True])
def test_an_unknown_key_is_skipped_only_if_it_says_so(tmp_path, train, archive, node, is_ours):
    path = archive if is_ours else tmp_path / "theirs"
    if not is_ours:
        for name, values in zip(("train/images", "train/labels"), train, strict=True):
            zarr.open_group(path).create_array(name, data=values)
    change(path / node / "zarr.json", example={"must_understand": False})
    assert_holds(mnist_store.open(path)["train"], *train)
    for value in ({"must_understand": True}, {}, []):
        change(path / node / "zarr.json", example=value)
        with pytest.raises(FormatError, match="example"):
            mnist_store.open(path)
