import csv
import gzip

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mnist_store
from mnist_store import DataWarning, FormatError
from mnist_store._formats.columns import Columns
from mnist_store._formats.csv import lines, parser
from mnist_store._formats.csv.layout import Layout
from mnist_store._formats.csv.lines import Line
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
    "padded names": KAGGLE.replace(",p", " ,p"),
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
    monkeypatch.setattr(lines, "_BLOCK_CHARS", 30_000)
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
        (KAGGLE.replace("\n5,", "\nS,", 1), r"line 2, column 1 .*'S' is not a number"),
        (KAGGLE.replace("\n5,", "\n,", 1), "line 2, column 1 .* is no label"),
        (KAGGLE.replace("\n5,", "\n\xe9,").encode("cp1252"), "not UTF-8"),
        (KAGGLE.replace("\n5,", '\n"5,', 1), "line 2: a quote is never closed"),
        (table(at=784)[:3].to_csv(index=False, header=False), "last column looks more like"),
        (PIXELS.set_index(LABELS).to_csv(), "first column whose values repeat"),
        ("file,label\na.png,1\nb.png,2\n", "labels but no images"),
        (KAGGLE.splitlines()[0], "no rows of numbers"),
        (KAGGLE.encode("utf-16"), "UTF-16"),
    ],
    ids=lambda value: value if len(value) < 60 else "",
)
def test_what_is_ambiguous_or_broken_is_explained(tmp_path, text, message):
    with pytest.raises(mnist_store.MnistStoreError, match=message):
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
    st.sampled_from([([0], [1, 2]), ([2], [1]), ([1], [2, 0])]),
)
def test_the_fast_parser_agrees_with_the_plain_one_or_stands_aside(rows, separator, columns):
    layout = Layout(
        "file", separator, 1, list("abc"), Columns(columns[1], columns[0], []), (len(columns[1]),)
    )
    texts = [(separator or " ").join(row) + "\n" for row in rows]
    block = [Line(1, text) for text in texts if not lines.is_blank(text)]
    if block and (fast := parser.parse_fast(block, layout)) is not None:
        plain = parser.parse_plain(block, layout)
        assert_same(fast.pixels.astype(float), plain.pixels)
        assert fast.others == plain.others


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


@pytest.mark.parametrize("separator", [",", ";", "\t"])
def test_other_columns_are_fields_of_their_own_types(tmp_path, separator):
    notes = [f'say "{n}",\nthen; stop' if n % 3 else "" for n in range(80)]
    frame = table(at=784).assign(weight=np.linspace(0, 1, 80), note=notes)
    frame.insert(0, "id", [f"{n:03}" for n in range(80)])
    frame.insert(400, "writer", np.arange(80) * 2**40)
    dataset = opened(tmp_path, frame.to_csv(index=False, sep=separator))
    assert_holds(dataset, IMAGES, LABELS)
    assert {name: own.tolist() for name, own in dataset.fields.items()} == {
        name: frame[name].tolist() for name in ("id", "writer", "weight", "note")
    }


@pytest.mark.parametrize("header", [True, False])
@pytest.mark.parametrize("at", [0, 784])
def test_text_labels_are_numbered_in_sorted_order(tmp_path, header, at):
    frame = table(at=at).assign(label=["JIHGFEDCBA"[label] for label in LABELS])
    dataset = opened(tmp_path, frame.to_csv(index=False, header=header))
    assert_holds(dataset, IMAGES, 9 - LABELS)
    assert dataset.classes == dict(enumerate("ABCDEFGHIJ"))


GAPS = ["NA", "<NA>", "-nan", "null", "#N/A", "#DIV/0!", "#NAME?", "#WERT!", "#####", "Err:502"]


@pytest.mark.parametrize("gap", GAPS)
def test_a_gap_is_refused_in_labels_and_is_nan_in_a_field(tmp_path, gap):
    cells = [gap if row in (7, 9) else label for row, label in enumerate(LABELS)]
    with pytest.raises(FormatError, match=r"line 9, column 1 .* is not a number"):
        opened(tmp_path, table().assign(label=cells).to_csv(index=False))
    weights = opened(tmp_path, table().assign(weight=cells).to_csv(index=False)).fields["weight"]
    expected = np.where(np.isin(range(80), (7, 9)), np.nan, LABELS)
    np.testing.assert_array_equal(weights[:], expected)


def test_a_lone_sign_among_numbered_labels_must_be_meant(tmp_path):
    cells = ["-" if row in (7, 9) else label for row, label in enumerate(LABELS)]
    with pytest.raises(FormatError, match=r"line 9, column 1 .* If it is a class, pass labels=0"):
        opened(tmp_path, table().assign(label=cells).to_csv(index=False))
    with pytest.warns(DataWarning, match="numbered anew"):
        meant = mnist_store.open(tmp_path, labels=0)["train"]
    assert [meant.classes[label] for label in meant.labels.tolist()] == list(map(str, cells))


def test_a_column_that_may_be_the_label_is_named(tmp_path):
    with pytest.warns(DataWarning, match="labels='digits.csv:animal'"):
        assert opened(tmp_path, table(label="animal").to_csv(index=False)).labels is None
    assert_holds(mnist_store.open(tmp_path, labels="Animal")["train"], IMAGES, LABELS)
    assert_same(mnist_store.open(tmp_path, labels=False)["train"].fields["animal"], LABELS)


def test_a_label_column_by_number_spares_a_test_set_without_one(tmp_path):
    table(at=784).to_csv(tmp_path / "train.csv", index=False, header=False)
    PIXELS.to_csv(tmp_path / "test.csv", index=False, header=False)
    store = mnist_store.open(tmp_path, labels=-1)
    assert_holds(store["train"], IMAGES, LABELS)
    assert_holds(store["test"], IMAGES, None)


def test_one_hot_columns_after_the_pixels(tmp_path):
    one_hot = np.eye(10, dtype=np.uint8)[LABELS]
    np.savetxt(tmp_path / "semeion.data", np.c_[PIXELS, one_hot], "%d", newline=" \n")
    with pytest.raises(FormatError, match=r"one-hot labels, pass shape=\(28, 28\)"):
        mnist_store.open(tmp_path / "semeion.data")
    assert_holds(
        mnist_store.open(tmp_path / "semeion.data", shape=(28, 28))["train"], IMAGES, one_hot
    )
    found = mnist_store.open(tmp_path / "semeion.data", labels=-1, shape=(28, 28))
    assert_holds(found["train"], IMAGES, one_hot)


def test_ids_that_do_not_match_are_counted_and_named(tmp_path):
    PIXELS.add_prefix("pixel").to_csv(tmp_path / "train_images.csv", index_label="id")
    labels = pd.DataFrame({"id": [*range(79, 1, -1), 500], "label": [*LABELS[:1:-1], 0]})
    labels.to_csv(tmp_path / "train_labels.csv", index=False)
    with pytest.warns(DataWarning) as said:
        assert_holds(mnist_store.open(tmp_path)["train"], IMAGES[2:], LABELS[2:])
    assert "no image: 500." in str(said[0].message)
    assert ": 0, 1." in str(said[1].message)
    pd.concat([labels, labels[:1].assign(label=99)]).to_csv(
        tmp_path / "train_labels.csv", index=False
    )
    with pytest.raises(FormatError, match="id 79 twice"):
        mnist_store.open(tmp_path)


@pytest.mark.parametrize("separator", [",", " "])
@pytest.mark.parametrize("space", ["\v", "\f", "\N{NO-BREAK SPACE}"])
def test_a_line_of_any_kind_of_space_is_blank(tmp_path, separator, space):
    text = f"5 0 1 2 3\n{space}\n3 9 9 0 4\n".replace(" ", separator)
    assert opened(tmp_path, text).labels.tolist() == [5, 3]


def test_a_column_of_whole_images_cannot_be_the_label(tmp_path):
    cells = [" ".join(map(str, row)) for row in PIXELS.to_numpy()]
    pd.DataFrame({"label": LABELS, "pixels": cells}).to_csv(tmp_path / "a.csv", index=False)
    with pytest.raises(FormatError, match="column 2 holds an image in each cell"):
        mnist_store.open(tmp_path / "a.csv", labels=-1)


def test_oblong_pictures_without_a_header_are_not_advised_to_be_squares(tmp_path, train):
    images, labels = train[0][:50, 4:24], train[1][:50]
    np.savetxt(path := tmp_path / "a.csv", np.c_[labels, images.reshape(50, -1)], "%d", ",")
    with pytest.raises(mnist_store.FormatError, match=r"shape=\(height, width\)") as refusal:
        mnist_store.open(path)
    assert "23" not in str(refusal.value).replace(str(path), "")
    assert (mnist_store.open(path, labels=0, shape=(20, 28))["train"][:].images == images).all()


@pytest.mark.parametrize("odd", ["about 7", "-", "07", "1,5", "\N{FULLWIDTH DIGIT SEVEN}"])
def test_a_cell_that_makes_a_field_text_is_named(tmp_path, odd):
    cells = [odd if row == 7 else str(row) for row in range(80)]
    with pytest.warns(DataWarning, match=r"line 9, column 786 \('age'\).* read as text"):
        dataset = opened(tmp_path, table().assign(age=cells).to_csv(index=False))
    assert dataset.fields["age"].tolist() == cells


def test_an_odd_cell_in_a_table_of_labels_is_named(tmp_path):
    np.save(tmp_path / "digits.npy", IMAGES)
    cells = ["see notes" if row == 7 else label for row, label in enumerate(LABELS)]
    frame = pd.DataFrame({"id": range(80), "label": LABELS, "age": cells})
    frame.to_csv(tmp_path / "labels.csv", index=False)
    with pytest.warns(DataWarning, match=r"labels.csv, line 9, column 3 .* read as text"):
        assert_holds(mnist_store.open(tmp_path)["train"], IMAGES, LABELS)


@pytest.mark.parametrize(("decimal", "group"), [",.", ".,"])
def test_marks_for_thousands(tmp_path, decimal, group):
    counts = [910 + 50 * row for row in range(80)]
    frame = table().assign(count=[f"{count:,}".replace(",", group) for count in counts])
    with pytest.warns(DataWarning, match="line 4, .* could be a fraction, or over a thousand"):
        opened(tmp_path, frame.to_csv(index=False, sep=";"))
    settled = frame.assign(weight=0.5).to_csv(index=False, sep=";", decimal=decimal)
    assert opened(tmp_path, settled).fields["count"].tolist() == counts


@pytest.mark.parametrize("group", [",", "\N{NO-BREAK SPACE}"])
def test_numbers_that_are_all_read_as_text_are_named(tmp_path, group):
    frame = table().assign(count=[f"1{group}{row:03}" for row in range(80)])
    with pytest.warns(DataWarning, match="line 2, .* read as text"):
        opened(tmp_path, frame.to_csv(index=False))


def test_a_long_cell_is_read_and_the_callers_limit_stays(tmp_path):
    limit = csv.field_size_limit(100)
    try:
        dataset = opened(tmp_path, table().assign(note="a, b" * 50_000)[:2].to_csv(index=False))
        assert csv.field_size_limit() == 100
    finally:
        csv.field_size_limit(limit)
    assert dataset.fields["note"][1] == "a, b" * 50_000


def test_rows_that_make_no_square_get_their_own_shape_advised(tmp_path):
    narrow = IMAGES[:, :, 4:24]
    np.savetxt(tmp_path / "a.txt", narrow.reshape(80, -1), "%d")
    with pytest.raises(FormatError, match=r"If all are pixels, pass shape=\(28, 20\)") as caught:
        mnist_store.open(tmp_path / "a.txt")
    assert "--labels" not in str(caught.value)
    assert_same(mnist_store.open(tmp_path / "a.txt", shape=(28, 20))["train"].images, narrow)


def test_a_last_column_with_minus_one_is_no_pixel_to_mend(tmp_path):
    labels = np.where(np.arange(80) < 3, -1, LABELS.astype(int))
    pd.DataFrame(np.c_[PIXELS, labels]).to_csv(tmp_path / "a.csv", index=False)
    with pytest.raises(FormatError, match=r"no pixel has\. If the last .* labels=-1 \S+ -1\)\.$"):
        mnist_store.open(tmp_path / "a.csv")
    assert mnist_store.open(tmp_path / "a.csv", labels=-1)["train"].labels.tolist() == [*labels]


def test_a_first_row_unlike_the_others_is_named(tmp_path):
    np.savetxt(tmp_path / "a.csv", np.vstack([np.arange(784) * 0.5, PIXELS / 255]), "%.2f", ",")
    with pytest.warns(DataWarning, match="line 1 is read as an image"):
        mnist_store.open(tmp_path / "a.csv")


_HEADER, _ROW = "label,pixel0,pixel1,pixel2,pixel3\n", "1,0,2,3,4\n"
WITH_NUL = {
    "near the top": (_HEADER + _ROW + "1,0,\x002,3,4\n", 3),
    "in a late pixel": (_HEADER + _ROW * 3000 + "1,0,\x002,3,4\n", 3002),
    "in a late label": (_HEADER + _ROW * 3000 + "1\0,0,2,3,4\n", 3002),
    "as a tail": (_HEADER + _ROW * 3000 + "\0" * 500, 3002),
    "UTF-16 without its mark": ((_HEADER + _ROW).encode("utf-16-le"), 1),
}


@pytest.mark.parametrize("case", WITH_NUL)
def test_a_nul_byte_is_named_with_its_line(tmp_path, case):
    text, line = WITH_NUL[case]
    with pytest.raises(FormatError, match=rf"digits.csv, line {line}\b.* has a NUL byte"):
        opened(tmp_path, text)


def test_a_nul_byte_in_a_cell_of_text_is_read_as_advised(tmp_path):
    path = put(tmp_path / "a.csv", b"label,pixel0,pixel1,note\n1,0,2,a\0b\n2,3,4,c\n")
    with pytest.raises(FormatError, match="--format csv"):
        mnist_store.open(path)
    notes = mnist_store.open(path, format="csv")["train"].fields["note"]
    assert notes[:].tolist() == ["a\0b", "c"]


@pytest.mark.parametrize("blank", ["\t", "\v", "\xa0"])
def test_a_last_cell_of_any_white_space_is_empty(tmp_path, blank):
    frame = table().assign(note=["fine"] * 79 + [blank])
    dataset = opened(tmp_path, frame.to_csv(index=False, lineterminator="\n"))
    assert_holds(dataset, IMAGES, LABELS)
    assert dataset.fields["note"][78:].tolist() == ["fine", ""]
