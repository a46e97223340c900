import gzip

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mnist_store
from mnist_store import FormatError
from mnist_store._formats import csv_layout, csv_reader
from mnist_store._formats.csv_layout import Line
from tests.support.files import assert_holds, assert_same, put, sample

IMAGES, LABELS = (array[:80] for array in sample())
PIXELS = pd.DataFrame(IMAGES.reshape(80, 784))


def table(names=None, label="label", at=0):
    frame = PIXELS.set_axis(names or [f"pixel{n}" for n in range(784)], axis=1)
    frame.insert(at, label, LABELS)
    return frame


KAGGLE = table().to_csv(index=False, lineterminator="\n")


def opened(tmp_path, text):
    content = text if isinstance(text, bytes) else text.encode()
    return mnist_store.open(put(tmp_path / "digits.csv", content))["train"]


LABELLED = {
    "Kaggle": KAGGLE,
    "1x1 names": table([f"{r}x{c}" for r in range(1, 29) for c in range(1, 29)]).to_csv(
        index=False
    ),
    "pixels from 1": table([f"pixel{n}" for n in range(1, 785)]).to_csv(index=False),
    "no header": table().to_csv(index=False, header=False),
    "no header, with an index": table().to_csv(header=False),
    "pandas index": table().to_csv(),
    "id column": table().to_csv(index_label="ImageId"),
    "numbered columns": table(list(range(784))).to_csv(index=False),
    "label last": table(label="class", at=784).to_csv(index=False),
    "columns sorted as text": table().sort_index(axis=1).to_csv(index=False),
    "columns reversed": table().iloc[:, ::-1].to_csv(index=False),
    "long names": table([f"feature_{n}" for n in range(784)], "target", 784).to_csv(index=False),
    "R": table([f"V{n}" for n in range(784)]).to_csv(quoting=2),
    "two frames joined": pd.concat([pd.Series(LABELS), PIXELS], axis=1).to_csv(index=False),
    "capitals": KAGGLE.upper(),
    "tabs": KAGGLE.replace(",", "\t"),
    "semicolons": KAGGLE.replace(",", ";"),
    "bars": KAGGLE.replace(",", "|"),
    "spaces": KAGGLE.replace(",", "  "),
    "padded": KAGGLE.replace(",", ", "),
    "quoted": table().to_csv(index=False, quoting=1),
    "whole floats": table().astype(float).to_csv(index=False),
    "decimal commas": table().astype(float).to_csv(index=False, sep=";", decimal=","),
    "savetxt": table().astype(float).to_csv(index=False, header=False, float_format="%.18e"),
    "BOM and CRLF": "\ufeff" + KAGGLE.replace("\n", "\r\n"),
    "CR": KAGGLE.replace("\n", "\r"),
    "empty rows": "\n" + KAGGLE.replace("\n", "\n\n,,,\n"),
    "trailing separators": KAGGLE.replace("\n", ",,\n"),
    "title": "Digits, 2024 export\n\n" + KAGGLE,
    "padded title": "Digits" + "," * 784 + "\n" + KAGGLE,
    "sep line": "sep=;\n" + KAGGLE.replace(",", ";"),
    "no last newline": KAGGLE.rstrip(),
    "gzip": gzip.compress(KAGGLE.encode()),
}


@pytest.mark.parametrize("layout", LABELLED)
def test_every_way_of_saving_gives_the_same_dataset(tmp_path, layout):
    assert_holds(opened(tmp_path, LABELLED[layout]), IMAGES, LABELS)


@pytest.mark.parametrize(
    "text",
    [
        PIXELS.to_csv(),
        PIXELS.to_csv(index=False),
        PIXELS.to_csv(index=False, header=False),
        PIXELS.add_prefix("pixel").to_csv(index_label="id"),
    ],
    ids=["pandas", "numbered", "bare", "id"],
)
def test_files_without_labels(tmp_path, text):
    assert_holds(opened(tmp_path, text), IMAGES, None)


def test_a_kaggle_folder_is_train_and_unlabelled_test(tmp_path):
    put(tmp_path / "train.csv", KAGGLE.encode())
    put(tmp_path / "test.csv", PIXELS.add_prefix("pixel").to_csv(index=False).encode())
    put(tmp_path / "sample_submission.csv", b"ImageId,Label\n1,0\n2,0\n")
    store = mnist_store.open(tmp_path)
    assert list(store) == ["train", "test"]
    assert_holds(store["train"], IMAGES, LABELS)
    assert_holds(store["test"], IMAGES, None)


def test_scaled_pixels_are_floats_and_other_counts_stay_flat(tmp_path):
    dataset = opened(tmp_path, "label,pixel0,pixel1,pixel2\n300,0,0.5,1\n-1,0.25,1,0.75\n")
    assert_holds(dataset, np.float32([[0, 0.5, 1], [0.25, 1, 0.75]]), np.int32([300, -1]))


@pytest.mark.parametrize("line", [2, 70])
@pytest.mark.parametrize("cell", ["", "x", "256", "-1", "0.5", "nan", "1e999", "0x10", "1_0", "#"])
def test_a_bad_cell_is_named_by_line_and_column(tmp_path, monkeypatch, cell, line):
    monkeypatch.setattr(csv_reader, "_BLOCK_CHARS", 30_000)
    rows = [row.split(",") for row in KAGGLE.splitlines()]
    rows[line - 1][5] = cell
    with pytest.raises(FormatError, match=rf"digits.csv, line {line}, column 6 \('pixel4'\)"):
        opened(tmp_path, "\n".join(map(",".join, rows)))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (KAGGLE[:-500], "line 81, column .* may be cut off"),
        (KAGGLE.rstrip() + ",7\n", "line 81, column 786"),
        (table(at=784).to_csv(index=False, header=False), "last column looks more like labels"),
        (PIXELS[::-1].to_csv(header=False), "may hold row numbers"),
        (KAGGLE.replace("pixel0,", "target,"), "several columns that could be the label"),
        (table(label="animal").to_csv(index=False), "neither pixels, label nor id: 'animal'"),
        (table().assign(fold1=0).to_csv(index=False), "neither pixels, label nor id: 'fold1'"),
        (table(at=784)[:3].to_csv(index=False, header=False), "last column looks more like"),
        (PIXELS.set_index(LABELS).to_csv(), "first column whose values repeat"),
        ("file,label\na.png,1\nb.png,2\n", "class folders"),
        (KAGGLE.splitlines()[0], "no rows of numbers"),
        (KAGGLE.encode("utf-16"), "UTF-16"),
    ],
    ids=lambda value: value if len(value) < 60 else "",
)
def test_what_is_ambiguous_or_broken_is_explained(tmp_path, text, message):
    with pytest.raises(FormatError, match=message):
        opened(tmp_path, text)


_CELL = st.one_of(
    st.integers(0, 255).map(str),
    st.sampled_from(["-3", "999", "1.5", "1,5", "+7", " 7", '"7"', "1e2", "007", "", "x", "inf"]),
    st.text('0123456789.-e"_ ', max_size=4),
)


@settings(max_examples=400)
@given(
    st.lists(st.lists(_CELL, min_size=3, max_size=4), min_size=1, max_size=2),
    st.sampled_from([",", ";", "\t", None]),
    st.sampled_from([([0], [1, 2]), ([2], [1])]),
)
def test_the_fast_parser_agrees_with_the_plain_one_or_stands_aside(rows, separator, columns):
    layout = csv_layout.Layout(separator, 1, 3, None, *columns, (2,), False)
    texts = [(separator or " ").join(row) + "\n" for row in rows]
    block = [Line(1, text) for text in texts if not csv_layout.is_blank(text)]
    if block and (fast := csv_reader.parse_fast(block, layout)) is not None:
        assert_same(fast.astype(float), csv_reader.parse_plain(block, layout, "file"))


@pytest.mark.parametrize(
    "options", [{}, {"header": False, "index": False}, {"header": ["label"], "index": False}]
)
def test_labels_may_have_a_file_of_their_own(tmp_path, options):
    PIXELS.to_csv(tmp_path / "X_train.csv")
    pd.Series(LABELS).to_csv(tmp_path / "y_train.csv", **options)
    put(tmp_path / "test_with_labels.csv", KAGGLE.encode())
    store = mnist_store.open(tmp_path)
    assert_holds(store["train"], IMAGES, LABELS)
    assert_holds(store["test"], IMAGES, LABELS)


def test_black_and_white_floats_stay_floats(tmp_path):
    assert opened(tmp_path, "0.0,1.0,1.0,0.0\n").images.dtype == np.float32
