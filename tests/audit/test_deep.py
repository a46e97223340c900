"""The deep audit, on faults that are planted in real digits."""

import io

import numpy as np
import pytest
from PIL import Image

from mnist_store import Dataset, audit
from tests.support.files import sample
from tests.support.processes import command

X, Y = sample()
WRONG = [5, 101, 555]
NOISY = np.where(np.isin(np.arange(1000), WRONG), (Y + 3) % 10, Y)


def recompressed(image):
    Image.fromarray(image).save(file := io.BytesIO(), "JPEG", quality=75)
    return np.asarray(Image.open(file))


def test_changed_copies_are_near_leaks_and_similar_digits_are_not():
    larger = np.asarray(Image.fromarray(X[2]).resize((40, 40)).resize((28, 28)))
    copies = np.stack([recompressed(X[0]), np.roll(X[1], (1, -2), (0, 1)), larger, X[7] // 2 + 40])
    splits = {
        "train": Dataset.from_arrays(np.concatenate([X, X[:1]])),
        "test": Dataset.from_arrays(copies),
    }
    plain, found = audit(splits), audit(splits, deep=True)
    assert (plain.ok, found.ok) == (True, False)
    others = [[("train", row), ("test", n)] for n, row in ((1, 1), (2, 2), (3, 7))]
    assert found.near_leaks == [[("train", 0), ("train", 1000), ("test", 0)], *others]
    assert np.flatnonzero(~found.distinct["train"]).tolist() == [0, 1, 2, 7, 1000]
    assert found.distinct["test"].all()
    assert found.show("near_leaks").width > 9 * 84
    with pytest.raises(ValueError, match="deep=True"):
        _ = plain.doubtful


@pytest.mark.parametrize(
    "view", [lambda d: d, lambda d: d.normalize(0.1, 0.3).flatten(), lambda d: d.to_rgb().one_hot()]
)
def test_wrong_labels_and_an_odd_image_come_first(view):
    images = X.copy()
    images[9] = np.random.default_rng(0).integers(0, 256, (28, 28))
    dataset = view(Dataset.from_arrays(images, NOISY))
    found = audit(dataset, deep=True)
    assert {("train", row, NOISY[row], Y[row]) for row in WRONG} <= {
        d[:4] for d in found.doubtful[:6]
    }
    assert found.outliers[0][:2] == ("train", 9)
    assert found.doubtful == audit(dataset, deep=True).doubtful


def test_a_users_scores_or_embeddings_take_the_place_of_the_pixels():
    noise = np.random.default_rng(0).integers(0, 256, X.shape, np.uint8)
    dataset, scores = Dataset.from_arrays(noise, NOISY), np.eye(10, dtype="f4")[Y] * 9 - 2
    for found in (
        audit(dataset.with_fields(prediction=scores), deep=True),
        audit(dataset.with_fields(vectors=scores), features="vectors"),
    ):
        assert sorted((d[1], d[3]) for d in found.doubtful) == [(row, Y[row]) for row in WRONG]


@pytest.mark.parametrize("count", [0, 1, 3, 1000])
@pytest.mark.parametrize("labels", [None, np.arange(1000) % 500, np.linspace(0, 1, 1000)])
def test_no_label_is_doubted_where_nothing_can_be_learned(count, labels):
    found = audit(Dataset.from_arrays(X, labels).select(slice(count)), deep=True)
    assert (found.doubtful, found.near_duplicates, found.ok) == ([], [], True)


def test_floats_are_compared_with_the_bytes_that_they_were_made_from():
    train = Dataset.from_arrays(X, Y)
    for test in (train.select([4]).normalize(0.1, 0.3), Dataset.from_arrays(X[4:5] / 255, Y[4:5])):
        assert audit({"train": train, "test": test}).leaks == [[("train", 4), ("test", 0)]]


def test_the_verdict_says_what_was_looked_for():
    assert "no exact leaks or conflicts. --deep" in command("audit", "catalog:sample").stdout
    assert "exact or near" in command("audit", "catalog:sample", "--deep").stdout


def test_rounding_in_the_sums_of_many_equal_rows_does_not_break_the_model(monkeypatch):
    monkeypatch.setattr("mnist_store._audit.doubts._RIDGE", 1e-6)  # as if there were millions
    images = np.random.default_rng(0).integers(0, 256, (2, 8, 8), np.uint8)
    labels = np.arange(4096) % 2
    copies = images[labels]
    labels[7] = 0
    found = audit(Dataset.from_arrays(copies, labels), deep=True)
    assert [row for _, row, *_ in found.doubtful] == [7]
