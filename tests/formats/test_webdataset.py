"""WebDataset's shards."""

import io
import json

import numpy as np
import pytest
from PIL import Image

import mnist_store
from mnist_store import CorruptDataError, FormatError
from tests.support.files import assert_same, npy_bytes, put, tar_bytes
from tests.support.layouts import X, Y


def shard(path, arrays):
    members = []
    for row, array in enumerate(arrays):
        members += (f"{row}.npy", array), (f"{row}.cls", b"%d" % Y[row])
    return put(path, tar_bytes(members))


def test_arrays_in_either_order_are_the_images(tmp_path):
    path = shard(tmp_path / "train-0000.tar", [npy_bytes(X[0]), npy_bytes(np.asfortranarray(X[1]))])
    train = mnist_store.open(path)["train"]
    assert_same(train.images, X[:2])
    assert train.labels.tolist() == Y[:2].tolist()


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        (
            npy_bytes(X[1]).replace(b"(28, 28), }" + b" " * 12, b"(28000000, 28000000), }"),
            "truncated",
        ),
        (npy_bytes(X[1]) + npy_bytes(X[2]), "trailing bytes"),
        (b"PK\3\4", "damaged header"),
    ],
    ids=["a huge shape", "two arrays", "a zip"],
)
def test_an_array_that_differs_from_its_header_is_named(tmp_path, content, problem):
    path = shard(tmp_path / "train-0000.tar", [npy_bytes(X[0]), content])
    with pytest.raises(CorruptDataError, match=rf"1\.npy .*{problem}"):
        mnist_store.open(path)


def png(row):
    Image.fromarray(X[row % len(X)]).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def opened(folder, files_of, rows=6, name="train-0000.tar", **options):
    """`files_of(row)` gives a row's files, as bytes or as values for JSON."""
    members = [
        (member, content if isinstance(content, bytes) else json.dumps(content).encode())
        for row in range(rows)
        for member, content in files_of(row).items()
    ]
    return mnist_store.open(put(folder / name, tar_bytes(members)), **options)["train"]


@pytest.mark.parametrize("step", [1, -1])
def test_json_overwrites_no_other_file(tmp_path, step):
    def files(n):
        described = {"label": "abcdef"[n], "key": 9, "images": 1, "writer": -n}
        return dict([(f"{n}.cls", n), (f"{n}.json", described), (f"{n}.png", png(n))][::step])

    train = opened(tmp_path, files)
    assert_same(train.images, X[:6])
    assert train.labels.tolist() == [*range(6)]
    assert {name: field.tolist() for name, field in train.fields.items()} == {
        "key": [*"012345"],
        "json_label": [*"abcdef"],
        "json_key": [9] * 6,
        "json_images": [1] * 6,
        "writer": [0, -1, -2, -3, -4, -5],
    }


def test_json_does_not_stand_in_for_a_missing_label(tmp_path):
    def files(n):
        return {f"{n}.json": {"label": 9}, f"{n}.png": png(n)} | ({f"{n}.cls": n} if n else {})

    with pytest.raises(FormatError, match="rows without a 'label'"):
        opened(tmp_path, files)


def test_the_caller_chooses_between_two_jsons(tmp_path):
    def files(n):
        return {f"{n}.a.json": {"label": n}, f"{n}.b.json": {"label": 0}, f"{n}.png": png(n)}

    with pytest.raises(FormatError, match=r"labels='a_label'.*labels='b_label'"):
        opened(tmp_path, files)
    assert opened(tmp_path, files, labels="a_label").labels.tolist() == [*range(6)]


@pytest.mark.parametrize("name", ["train-0000.tar", "train.tar"])
@pytest.mark.parametrize(
    "files",
    [
        lambda n: {f"part/{n}.json": {"label": n}, f"part/{n}.png": png(n)},
        lambda n: {f"__{n}.cls": n, f"__{n}.png": png(n), "__meta__/a.txt": b"no row"},
        lambda n: {f"{n}.input.png": png(n), f"{n}.output.cls": n},
        lambda n: {f"{n}.png": png(n), f"{n}.png.cls": n},
        lambda n: {f"{n}.png.png": png(n), f"{n}.png.cls": n},
        lambda n: {f"{n}.{'jpg' if n % 2 else 'png'}": png(n), f"{n}.cls": n},
    ],
    ids=["a folder", "underscores", "named files", "png.cls", "png.png", "two suffixes"],
)
def test_keys_and_extensions(tmp_path, files, name):
    train = opened(tmp_path, files, name=name)
    assert_same(train.images, X[:6])
    assert train.labels.tolist() == [*range(6)]


@pytest.mark.parametrize(
    ("files", "problem"),
    [
        (lambda n: {f"{n}.rf.{n}.png": png(n), f"{n}.rf.{n}.cls": n}, "first dot"),
        (lambda n: {f"img.{n}.png": png(n), f"img.{n}.cls": n}, "first dot"),
        (lambda n: {f"{n}.png": png(n), f"{n}.jpg": png(n), f"{n}.cls": n}, "two pictures"),
        (lambda n: {f"{n}.cls": n} | ({f"{n}.png": png(n)} if n != 3 else {}), "'0' and '3'"),
        (lambda n: {f"{n // 2}.png": png(n), f"{n // 2}.cls": n}, r"0\.png twice"),
    ],
    ids=["a hash", "one key", "two pictures", "no picture", "a repeated key"],
)
def test_keys_that_make_no_rows_are_explained(tmp_path, files, problem):
    with pytest.raises(FormatError, match=problem):
        opened(tmp_path, files)


def test_a_field_may_begin_or_end_anywhere(tmp_path):
    picture = png(0)

    def files(n):
        described = {"early": 5} if n == 0 else {"late": "a"} if n == 1029 else {}
        return {f"{n}.png": picture, f"{n}.cls": n % 2, f"{n}.json": described}

    fields = opened(tmp_path, files, rows=1030).fields
    assert_same(fields["early"], np.array([5] + [np.nan] * 1029))
    assert fields["late"].tolist() == [""] * 1029 + ["a"]
