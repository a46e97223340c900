import io
import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import mnist_store
from mnist_store import CorruptDataError, Dataset, DataWarning, FormatError, convert
from mnist_store._formats.pictures.plain_png import decode_all
from tests.support.files import assert_holds, assert_same, digits

NAMES = [f"kind {n}" for n in range(10)]


def png(image, **options):
    Image.fromarray(image).save(file := io.BytesIO(), "PNG", **options)
    return file.getvalue()


def write(path, images, labels, **more):
    features = {"img": {"_type": "Image"}, "label": {"_type": "ClassLabel", "names": NAMES}}
    columns = {
        "img": [{"bytes": png(own), "path": None} for own in images],
        "label": labels,
        **more,
    }
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    pq.write_table(pa.table(columns, metadata=metadata), path)


@pytest.fixture
def datasets(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("HF_HOME", str(tmp_path / "hub"))
    return pytest.importorskip("datasets")


def test_numbered_shards_are_joined_in_order_and_a_lost_one_is_named(tmp_path, train):
    for n in range(12):
        rows = slice(25 * n, 25 * n + 25)
        write(
            tmp_path / f"train-{n:05}-of-00012-{n * 7919:016x}.parquet",
            train[0][rows],
            train[1][rows],
        )
    write(tmp_path / "test-00000-of-00001.parquet", train[0][:2], [-1, -1])
    store = mnist_store.open(tmp_path)
    assert_holds(store["train"], *train)
    assert_holds(store["test"], train[0][:2], None)
    assert store["train"].classes == dict(enumerate(NAMES))
    next(tmp_path.glob("train-00011*")).unlink()
    with pytest.raises(FormatError, match="lack the parts 11"):
        mnist_store.open(tmp_path)


def test_other_columns_are_fields_or_named(tmp_path, train):
    more = {"box": [[1, 2], [3, 4]], "note": ["a", None], "ragged": [[1], [2, 3]]}
    write(tmp_path / "a.parquet", train[0][:2], [3, 4], **more)
    with pytest.warns(DataWarning, match="a.parquet:ragged.*differ in shape"):
        fields = mnist_store.open(tmp_path)["train"].fields
    assert {name: own.tolist() for name, own in fields.items()} == {
        "box": more["box"],
        "note": ["a", ""],
    }


@pytest.mark.parametrize("is_one_column", [False, True])
def test_pixels_as_numbers(tmp_path, train, is_one_column):
    flat = train[0].reshape(300, 784).astype(np.int64)
    pixels = (
        {"pixels": flat.tolist()}
        if is_one_column
        else {f"pixel{n}": flat[:, n] for n in range(784)}
    )
    pq.write_table(pa.table({**pixels, "class": train[1]}), tmp_path / "a.parquet")
    assert_holds(mnist_store.open(tmp_path)["train"], *train)


def test_what_cannot_be_read_is_explained(tmp_path, train):
    path = tmp_path / "a.parquet"
    pq.write_table(
        pa.table({"image": [{"bytes": None, "path": __file__}, {"bytes": b"", "path": None}]}), path
    )
    with pytest.raises(FormatError, match="no other file is ever read"):
        mnist_store.open(path)
    write(path, train[0][:2], [1, None])
    with pytest.raises(FormatError, match=r"without a label.*labels=False"):
        mnist_store.open(path)
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(CorruptDataError, match="cannot be read as parquet"):
        mnist_store.open(path)


def test_what_datasets_writes_is_read(tmp_path, train, datasets):
    features = {
        "image": datasets.Image(),
        "label": datasets.ClassLabel(names=NAMES),
        "id": datasets.Value("string"),
    }
    columns = {
        "image": list(map(Image.fromarray, train[0])),
        "label": train[1],
        "id": list(map(str, range(300))),
    }
    datasets.Dataset.from_dict(columns, datasets.Features(features)).to_parquet(
        tmp_path / "test.parquet"
    )
    dataset = mnist_store.open(tmp_path / "test.parquet")["test"]
    assert_holds(dataset, train[0], train[1].astype(np.int64))
    assert (dataset.classes[3], dataset.fields["id"][7]) == ("kind 3", "7")


@pytest.mark.filterwarnings(
    "ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning"
)
def test_datasets_reads_what_is_written(tmp_path, train, datasets):
    convert(
        Dataset.from_arrays(*train, classes=NAMES, fields={"n": range(300)}), tmp_path / "a.parquet"
    )
    theirs = datasets.Dataset.from_parquet(
        str(tmp_path / "a.parquet"), cache_dir=str(tmp_path / "hub")
    )
    assert theirs.features["label"].names == NAMES
    assert_same(np.stack(list(theirs["image"])), train[0])
    assert (list(theirs["label"]), list(theirs["n"])) == (train[1].tolist(), list(range(300)))


@given(st.integers(1, 40), st.integers(1, 40), st.sampled_from([(), (3,)]), st.integers(0, 9999))
def test_the_fast_png_decoder_agrees_with_pillow_or_stands_aside(height, width, channels, place):
    image = digits(1, (height, width, *channels))[0][0]
    data = bytearray(png(image))
    assert_same(decode_all([bytes(data)])[0], image)
    assert decode_all([png(image, transparency=(0, 0, 0) if channels else 0)]) is None
    data[place % (len(data) - 12)] ^= 4
    assert decode_all([bytes(data)]) is None


def test_a_field_named_like_images_stays_a_field(tmp_path):
    dataset = mnist_store.Dataset.from_arrays(np.ones((2, 4)), fields={"x": np.zeros((2, 3))})
    written = mnist_store.convert(dataset, tmp_path / "a.parquet")["train"]
    assert_same(written.fields["x"], np.zeros((2, 3)))


@pytest.mark.parametrize("kind", ["parquet", "csv"])
@pytest.mark.parametrize("stems", [("train-part-1", "train-part-2"), ("train", "test")])
def test_tables_must_agree_on_the_order_of_unnumbered_pixels(tmp_path, kind, stems):
    images, labels = digits(40, (4, 4))
    table = pd.DataFrame(images.reshape(40, 16), columns=[f"at_{c}" for c in "abcdefghijklmnop"])
    table["label"] = labels

    def save(own, stem):
        getattr(own, f"to_{kind}")(tmp_path / f"{stem}.{kind}", index=False)

    for stem in stems:
        save(table, stem)
    assert_same(mnist_store.open(tmp_path)["train"].images[:40], images)
    save(table[["label", *table.columns[-2::-1]]], stems[1])
    with pytest.raises(FormatError, match=r"same columns of pixels .* another order"):
        mnist_store.open(tmp_path)


def test_other_labels_beside_our_own_file_are_told_of(tmp_path):
    images, labels = digits(40)
    convert(Dataset.from_arrays(images, labels), tmp_path / "train.parquet")
    pd.DataFrame({"label": [1, 2] * 20}).to_csv(tmp_path / "train_labels.csv", index=False)
    with pytest.warns(DataWarning, match="train_labels.csv:label differs"):
        assert_holds(mnist_store.open(tmp_path)["train"], images, labels)
    chosen = mnist_store.open(tmp_path, labels="train_labels.csv")["train"]
    assert chosen.labels.tolist() == [1, 2] * 20
