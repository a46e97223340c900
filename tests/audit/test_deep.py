"""The deep audit, on faults that are planted in real digits."""

import io

import numpy as np
import pytest
from PIL import Image

from mnist_store import Dataset, DataWarning, audit
from mnist_store._audit.judge import Settings
from tests.support.files import sample
from tests.support.processes import command

X, Y = sample()
WRONG = [5, 101, 555]
NOISY = np.where(np.isin(np.arange(1000), WRONG), (Y + 3) % 10, Y)


def recompressed(image, quality=75):
    Image.fromarray(image).save(file := io.BytesIO(), "JPEG", quality=quality)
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
@pytest.mark.parametrize("labels", [None, np.full(1000, 3), np.linspace(0, 1, 1000)])
def test_no_label_is_doubted_where_nothing_can_be_learned(count, labels):
    found = audit(Dataset.from_arrays(X, labels).select(slice(count)), deep=True)
    assert (found.doubtful, found.near_duplicates, found.ok) == ([], [], True)
    assert found.agreement is None


def test_floats_are_compared_with_the_bytes_that_they_were_made_from():
    train = Dataset.from_arrays(X, Y)
    for test in (train.select([4]).normalize(0.1, 0.3), Dataset.from_arrays(X[4:5] / 255, Y[4:5])):
        assert audit({"train": train, "test": test}).leaks == [[("train", 4), ("test", 0)]]


def test_the_verdict_says_what_was_looked_for():
    assert "no exact leaks or conflicts. --deep" in command("audit", "catalog:sample").stdout
    assert "exact or near" in command("audit", "catalog:sample", "--deep").stdout


def test_rounding_in_the_sums_of_many_equal_rows_does_not_break_the_model(monkeypatch):
    # A ridge so small that it is as if there were millions of rows.
    monkeypatch.setattr("mnist_store._audit.judge.FOR_PIXELS", Settings(1500, 1e-6))
    images = np.random.default_rng(0).integers(0, 256, (2, 8, 8), np.uint8)
    labels = np.arange(4096) % 2
    copies = images[labels]
    labels[7] = 0
    found = audit(Dataset.from_arrays(copies, labels), deep=True)
    assert [row for _, row, *_ in found.doubtful] == [7]


def test_copies_at_jpeg_quality_30_are_found_but_an_added_dot_is_no_copy():
    copies = np.stack([recompressed(image, 30) for image in X[:100]])
    dotted = X[100:200].copy()
    dotted[:, 3:5, 3:5] = 255
    test = Dataset.from_arrays(np.concatenate([copies, dotted]))
    leaks = audit({"train": Dataset.from_arrays(X), "test": test}, deep=True).near_leaks
    assert all(group == [("train", group[0][1]), ("test", group[0][1])] for group in leaks)
    assert len(leaks) >= 95 and leaks[-1][0][1] < 100


def test_two_strokes_that_differ_along_their_edges_are_no_copies():
    strokes = np.zeros((2, 28, 28), np.uint8)
    strokes[:, 4:24, 12:16] = 255
    strokes[:, 4:24, [11, 16]] = np.random.default_rng(0).integers(40, 200, (2, 20, 2))
    assert audit(Dataset.from_arrays(strokes), deep=True).near_duplicates == []


def test_pictures_that_differ_in_colour_are_not_one():
    def inked(*colour):
        return Dataset.from_arrays((X[:50, ..., np.newaxis] * np.array(colour)).astype("u1"))

    splits = {"red": inked(1, 0, 0), "green": inked(0, 1, 0), "dark red": inked(0.7, 0, 0)}
    found = audit(splits | {"grey": inked(0.4, 0.4, 0.4)}, deep=True)
    assert found.near_duplicates == [[("red", row), ("dark red", row)] for row in range(50)]


def test_equal_embeddings_make_a_copy_only_if_pixels_and_labels_agree():
    vectors = np.random.default_rng(0).normal(size=(1000, 32))
    images = np.stack([X[0, :, ::-1], X[2, :, ::-1], X[500]])
    labels = [Y[0], (Y[2] + 1) % 10, Y[4]]
    splits = {
        "train": Dataset.from_arrays(X[:300], Y[:300], fields={"e": vectors[:300]}),
        "test": Dataset.from_arrays(images, labels, fields={"e": vectors[[0, 2, 4]] + 0.01}),
    }
    assert audit(splits, features="e").near_leaks == [[("train", 0), ("test", 0)]]


@pytest.mark.parametrize("by_clusters", [False, True])
def test_crops_are_similar_and_count_for_nothing_else(by_clusters, monkeypatch):
    if by_clusters:
        monkeypatch.setattr("mnist_store._audit.neighbours._MOST_PAIRS", 0)
        monkeypatch.setattr("mnist_store._audit.neighbours._CLUSTER_ROWS", 10)
        monkeypatch.setattr("mnist_store._audit.neighbours._MOST_CLUSTER_ROWS", 20)
    noise = np.random.default_rng(0).integers(0, 256, (600, 6, 6), np.uint8)
    scenes = [Image.fromarray(n).resize((32, 32), Image.Resampling.BICUBIC) for n in noise]
    crops = [scenes[row].resize((32, 32), box=(3, 2, 31, 30)) for row in (7, 70, 300)]
    train, test = np.stack(scenes[:500]), np.stack(crops + scenes[500:])
    found = audit(
        {"train": Dataset.from_arrays(train), "test": Dataset.from_arrays(test)}, deep=True
    )
    assert {pair[:2] for pair in found.similar[:3]} == {
        (("train", row), ("test", n)) for n, row in enumerate((7, 70, 300))
    }
    scores = [score for *_, score in found.similar]
    assert scores == sorted(scores, reverse=True) and scores[2] > 0.5 > scores[3]
    assert found.ok and all(mask.all() for mask in found.distinct.values())
    assert found.show("similar").width > 6 * 64
    assert audit(Dataset.from_arrays(train), deep=True).similar == []


def test_agreement_is_the_share_of_labels_that_the_judge_would_give():
    scores = np.eye(10, dtype="f4")[Y] * 9
    found = audit(Dataset.from_arrays(X, NOISY, fields={"prediction": scores}), deep=True)
    assert found.agreement == 0.997
    # A judge that saw the row itself would agree with many of these.
    shuffled = np.random.default_rng(0).permutation(Y)
    assert 0.05 < audit(Dataset.from_arrays(X, shuffled), deep=True).agreement < 0.15


def test_features_that_are_asked_for_count_before_predictions():
    fields = {"e": np.eye(10)[Y], "prediction": np.eye(10, dtype="f4")[NOISY]}
    found = audit(Dataset.from_arrays(X, NOISY, fields=fields), features="e")
    assert sorted(row for _, row, *_ in found.doubtful) == WRONG


@pytest.mark.parametrize("field", ["prediction", "e"])
def test_rows_whose_scores_are_nan_are_not_judged(field):
    scores = np.eye(10, dtype="f4")[Y]
    scores[800:] = np.nan
    dataset = Dataset.from_arrays(X, NOISY, fields={field: scores})
    with pytest.warns(DataWarning, match="labels of 200 rows were not judged.*NaN"):
        found = audit(dataset, deep=True, features="e" if field == "e" else None)
    assert sorted(row for _, row, *_ in found.doubtful) == WRONG
    assert found.agreement == 797 / 800


def test_each_split_is_judged_by_its_own_predictions_or_else_by_pixels():
    scores = np.eye(10, dtype="f4")[Y[:200]]
    noise = np.random.default_rng(0).integers(0, 256, (200, 28, 28), np.uint8)
    scored = Dataset.from_arrays(noise, NOISY[:200], fields={"prediction": scores})
    found = audit({"train": Dataset.from_arrays(X, NOISY), "test": scored}, deep=True)
    assert sorted(row for split, row, *_ in found.doubtful if split == "test") == WRONG[:2]
    assert set(WRONG) <= {row for split, row, *_ in found.doubtful if split == "train"}


def test_rare_classes_are_named_and_do_not_stop_the_others_being_judged(monkeypatch):
    monkeypatch.setattr("mnist_store._audit.deep._MOST_CLASSES", 20)
    labels = np.concatenate([NOISY[:900], np.arange(10, 110)])
    with pytest.warns(DataWarning, match="labels of 100 rows were not judged"):
        found = audit(Dataset.from_arrays(X, labels), deep=True)
    assert set(WRONG) <= {row for _, row, *_ in found.doubtful[:6]}


def test_minus_one_is_no_class_unless_it_has_a_name():
    labels = NOISY.astype(int)
    labels[::2] = -1
    dataset = Dataset.from_arrays(np.concatenate([X, X[:1]]), [*labels, Y[0]])
    found = audit({"train": dataset, "inbox": dataset.select([2])}, deep=True)
    assert set(WRONG) <= {row for _, row, *_ in found.doubtful}
    assert all(-1 not in doubt[2:4] for doubt in found.doubtful)
    assert found.unlabelled == {"train": 500, "inbox": 1}
    assert (found.conflicts, found.missing_classes) == ([], {})
    named = audit(dataset.with_labels(dataset.labels, classes={n: f"c{n}" for n in range(-1, 10)}))
    assert (named.unlabelled, named.conflicts) == ({}, [[("train", 0), ("train", 1000)]])
