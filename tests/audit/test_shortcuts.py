"""The deep audit's quick ways, each against the plain way."""

import numpy as np
import pytest

from mnist_store import Dataset
from mnist_store._api.dataset import table_of
from mnist_store._audit import judge, neighbours, sketches
from mnist_store._base.progress import ignore


@pytest.fixture
def small_clusters(monkeypatch):
    """So small that the centres are too many, and are clustered in their turn."""
    monkeypatch.setattr(neighbours, "_MOST_PAIRS", 0)
    monkeypatch.setattr(neighbours, "_CLUSTER_ROWS", 8)
    monkeypatch.setattr(neighbours, "_MOST_CLUSTER_ROWS", 16)
    monkeypatch.setattr(neighbours, "_QUERIES_AT_ONCE", 300)


@pytest.mark.usefixtures("small_clusters")
def test_clusters_find_the_row_that_comparing_all_finds():
    vectors = neighbours.unit(np.random.default_rng(0).standard_normal((4500, 6), np.float32))
    queries, others = vectors[:500], vectors[500:]
    found = neighbours.most_alike(queries, others, 12, ignore)
    best = (queries @ others.T).argmax(1, keepdims=True)
    assert (found == best).any(1).mean() > 0.9


@pytest.mark.usefixtures("small_clusters")
def test_equal_vectors_do_not_hide_the_odd_one():
    others = np.tile(np.float32([1, 0]), (1000, 1))
    others[777] = 0, 1
    assert 777 in neighbours.most_alike(others[[777]], others, 12, ignore)


def test_estimated_leverages_change_no_dispute(monkeypatch):
    rng = np.random.default_rng(0)
    labels = rng.integers(0, 4, 1500)
    components = (rng.standard_normal((1500, 20)) / 6 + np.eye(4, 20)[labels] / 3).astype("f4")

    def scores():
        opinions = judge.Opinions(np.arange(1500), labels, 4)
        judge.note_left_out(opinions, components, judge.Settings(300, 0.2), ignore)
        return opinions.scores

    quick = scores()
    monkeypatch.setattr(judge, "_SAFETY_FACTOR", np.inf)
    exact = scores()
    is_disputed = exact[:, 1] > exact[:, 0]
    assert 100 < is_disputed.sum() < 700
    np.testing.assert_array_equal(quick[:, 1] > quick[:, 0], is_disputed)
    np.testing.assert_allclose(quick[is_disputed], exact[is_disputed], atol=1e-4)
    assert 0 < abs(quick - exact).mean() < 0.005


@pytest.mark.parametrize("rows_kept", [0, 7, 20])
def test_thumbnails_are_right_whether_kept_or_not(rows_kept, monkeypatch):
    monkeypatch.setattr(sketches, "_MOST_KEPT_BYTES", rows_kept * 8 * 9 * 3)
    rng = np.random.default_rng(0)
    images = rng.integers(0, 256, (20, 8, 9, 3), np.uint8)
    parts = {"train": images[:5], "test": images[5:]}
    thumbnails = sketches.Thumbnails(
        {k: table_of(Dataset.from_arrays(v)) for k, v in parts.items()}
    )
    for rows in rng.integers(0, 20, (6, 10)):
        expected = images[rows].transpose(0, 3, 1, 2) / np.float32(255)
        np.testing.assert_array_equal(thumbnails.read(rows), expected)
