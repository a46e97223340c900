"""`stats` and `show`."""

import json
import re

import numpy as np
import pytest

import mnist_store
from mnist_store import Dataset
from tests.support import processes
from tests.support.files import digits

COLOUR = np.random.default_rng(0).integers(0, 256, (700, 12, 12, 3), np.uint8)


def test_stats_of_every_source(dataset, train):
    stats = dataset.stats()
    assert (stats.count, stats.class_counts) == (300, dict(enumerate(np.bincount(train[1]))))
    np.testing.assert_allclose(
        [*stats.mean, *stats.std], np.array([train[0].mean(), train[0].std()]) / 255
    )


@pytest.mark.parametrize("is_first", [False, True])
@pytest.mark.parametrize("images", [COLOUR, COLOUR / 7 + 1e9])
def test_stats_are_for_each_channel_and_keep_their_precision(images, is_first):
    dataset = Dataset.from_arrays(images)
    stats = (dataset.channels_first() if is_first else dataset).stats()
    scaled = images / (255 if images.dtype == np.uint8 else 1)
    np.testing.assert_allclose(stats.mean, scaled.mean(axis=(0, 1, 2)), rtol=1e-9)
    np.testing.assert_allclose(stats.std, scaled.std(axis=(0, 1, 2)), rtol=1e-6)


@pytest.mark.parametrize(
    ("labels", "counts"),
    [
        ([0, 0, 2], {0: 2, 1: 0, 2: 1}),
        ([[0, 1, 0], [0, 1, 0], [1, 0, 0]], {0: 1, 1: 2, 2: 0}),
        ([[0, 1, 0], [0, 1, 0], [1, 1, 0]], {0: 1, 1: 3, 2: 0}),
        ([[0, 1, 0], [0, 1, 0], [2, 9, 9]], {0: 2, 1: 0, 2: 1}),
        ([[0.5, 0.5, 0]] * 3, {}),
    ],
)
def test_the_kind_of_labels_is_decided_for_the_whole_array(labels, counts, monkeypatch):
    monkeypatch.setattr("mnist_store._rows.base.PIECE_BYTES", 1)
    assert Dataset.from_arrays(COLOUR[:3], labels, classes=[*"abc"]).stats().class_counts == counts


def test_info_lists_empty_classes_and_multi_label_columns(tmp_path):
    data = Dataset.from_arrays(COLOUR[:2], [[1, 1, 0], [0, 1, 0]], classes=["ant", "bee", "cow"])
    mnist_store.convert(data, tmp_path / "a")
    text = processes.command("info", tmp_path / "a", "--stats").stdout
    assert "multi-label" in text and re.search(r"1 2 #+ bee\n +2 0 +cow", text)
    facts = json.loads(processes.command("info", tmp_path / "a", "--stats", "--json").stdout)
    assert facts["splits"]["train"]["stats"]["std"] == pytest.approx(COLOUR[:2].std() / 255)


def test_a_sheet_shows_the_pixels(train):
    sheet = np.asarray(Dataset.from_arrays(*train).show(7))
    np.testing.assert_array_equal(sheet[6:90:3, 6:90:3, 1], train[0][7])


@pytest.mark.parametrize(
    ("own", "largest", "drawn"), [(1, 1, 255), (16, 16, 255), (4, 16, 64), (4, 200, 4), (0, 0, 0)]
)
def test_bytes_of_a_small_range_are_drawn_on_the_scale_of_their_split(own, largest, drawn):
    images = np.zeros((3, 28, 28), np.uint8)
    images[0, 0, 0], images[2, 5, 5] = own, largest
    picture = np.asarray(Dataset.from_arrays(images).show(0))[6:90:3, 6:90:3, 0]
    assert picture[0, 0] == picture.sum() == drawn


@pytest.mark.parametrize(
    "view",
    [
        lambda own: own.normalize([0.4, 0.5, 0.6], 0.2).channels_first().flatten(),
        lambda own: own.normalize(0.5, 0.2).transpose().transpose(),
        lambda own: mnist_store.concat([own.normalize(0.1), own.normalize(0.7)]),
    ],
)
def test_normalized_images_are_drawn_as_they_were(view):
    dim = Dataset.from_arrays(COLOUR // 3)
    np.testing.assert_array_equal(view(dim).show(), dim.show())


@pytest.mark.parametrize(
    "predictions", [[0, 2], [1, 1, 0, 2], ["a", "c"], np.eye(3)[[0, 2]], "guess"], ids=str
)
def test_only_wrong_predictions_are_marked(predictions):
    fields = {"guess": [1, 1, 0, 2]}
    data = Dataset.from_arrays(digits(4)[0], [0, 0, 0, 1], classes=[*"abc"], fields=fields)
    sheet = np.asarray(data.show([2, 3], predictions=predictions)).astype(int)
    columns = np.flatnonzero((sheet[..., 0] > sheet[..., 1] + 100).any(axis=0))
    assert len(columns) and columns.min() > sheet.shape[1] // 2 - 8


def test_predictions_that_fit_nothing_are_refused(train):
    with pytest.raises(ValueError, match="there are 3 predictions"):
        Dataset.from_arrays(*train).show(predictions=[1, 2, 3])


def test_large_images_are_shrunk_as_they_are_read():
    import tracemalloc

    huge = Dataset.from_arrays(np.broadcast_to(np.uint8(9), (100, 1500, 1500)))
    tracemalloc.start()
    huge.show(slice(100))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100 * 1500 * 1500 / 4


@pytest.mark.parametrize("classes", [2, 5])
def test_a_mask_is_captioned_by_its_shape_and_its_pixels_are_no_classes(classes, tmp_path):
    data = Dataset.from_arrays(COLOUR[:2], COLOUR[:2, :, :, 0] % classes)
    mnist_store.convert(data, tmp_path / "a")
    assert "#1: 12x12 " in processes.command("show", tmp_path / "a").stdout
    assert data.stats().class_counts == {}


def test_show_draws_random_rows_of_a_class(folder, train):
    said = [processes.command("show", folder, "--random", 8, "--label", 3).stdout for _ in range(2)]
    first, second = ([int(row) for row in re.findall(r"#(\d+): 3", text)] for text in said)
    assert len(set(first)) == 8 and first != second and set(train[1][first]) == {3}


def test_predictions_are_shown_where_there_are_no_labels():
    bare = Dataset.from_arrays(COLOUR[:2])
    sheets = [np.asarray(bare.show(predictions=[7, last])) for last in (1, 2)]
    differs = (sheets[0] != sheets[1]).any(axis=(0, 2))
    assert differs.any() and not differs[: len(differs) // 2].any()
