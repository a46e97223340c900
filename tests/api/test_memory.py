"""Memory grows no faster than the job needs."""

import tracemalloc

import numpy as np
import pytest

import mnist_store
from mnist_store import Dataset, augment


def megabytes(job):
    """What the job's result holds, and the most that was in use on the way."""
    tracemalloc.start()
    try:
        result = job()
        held, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    return result, held / 1e6, peak / 1e6


@pytest.fixture(scope="module")
def long(train):
    """94 MB as floats."""
    return mnist_store.concat([Dataset.from_arrays(*train)] * 100).normalize()


@pytest.mark.parametrize(
    "key",
    [
        np.s_[..., 14, 14],
        np.s_[:, [3, 14], 14],
        np.s_[None, ::2, [3, 14], None, [1, 2]],
        np.s_[np.arange(30_000)[::-1], 14, :2],
        np.s_[np.arange(30_000) % 7 > 0, ..., 1, 2],
    ],
)
def test_a_small_cut_of_many_rows_is_read_in_pieces(long, train, key):
    found, held, peak = megabytes(lambda: long.images[key])
    assert np.array_equal(found, np.tile(train[0], (100, 1, 1))[key] / np.float32(255))
    assert held < 1
    assert peak < 25


def test_kept_images_of_a_loop_hold_only_themselves(long):
    for images in (iter(long.images), (image for image, _ in long)):
        kept, held, _ = megabytes(lambda: list(images)[::100])  # noqa: B023
        assert held < 2 * sum(image.nbytes for image in kept) / 1e6


def test_idle_loaders_share_their_memory(train):
    loaders = [Dataset.from_arrays(*train).normalize().batches(50) for _ in range(50)]
    _, held, _ = megabytes(lambda: [sum(1 for _ in loader) for loader in loaders])
    assert held < 5  # their batches are 47 MB


def test_a_wide_field_is_not_read_for_a_whole_window(tmp_path, monkeypatch):
    monkeypatch.setattr("mnist_store._loader.epoch._MOST_FIELD_BYTES", 10**6)
    np.save(tmp_path / "wide.npy", np.arange(3000, dtype="f4")[:, None].repeat(2048, 1))
    dataset = Dataset.from_arrays(np.zeros((3000, 4), "u1"))
    dataset = dataset.with_fields(wide=np.load(tmp_path / "wide.npy", "r"))
    monkeypatch.setattr("mnist_store._rows.memory.ArrayRows.is_in_memory", lambda rows: False)
    plain = next(iter(dataset.batches(64, shuffle="block", seed=0, with_indices=True)))
    loader = dataset.batches(64, shuffle="block", seed=0, fields=["wide"])
    batch, _, peak = megabytes(lambda: next(iter(loader)))
    assert batch.fields["wide"][:, -1].tolist() == plain.indices.tolist()
    assert peak < 5  # the field has 25 MB


def test_floats_are_warped_in_pieces():
    images = np.random.default_rng(0).random((256, 64, 64, 3), "f4")
    turn = augment.RandomRotation(10, "bilinear")
    dataset = Dataset.from_arrays(images)
    batch, _, peak = megabytes(lambda: next(iter(dataset.batches(256, seed=0, augment=turn))))
    assert peak < 5 * images.nbytes / 1e6
    singly = [own.images for own in dataset.batches(1, seed=0, augment=turn)]
    assert np.array_equal(batch.images, np.concatenate(singly))
