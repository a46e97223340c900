"""Views, masks, samplers, and the loader's ways out."""

from concurrent.futures import ProcessPoolExecutor
from importlib.util import find_spec
from multiprocessing import get_context

import numpy as np
import pytest

from mnist_store import Dataset, augment
from tests.support.files import assert_same, sample

X, Y = (array[:100] for array in sample())
DIGITS = Dataset.from_arrays(X, Y, fields={"mask": X.astype("i4") * 1000})
MOVES = [
    augment.RandomCrop(30, 4),
    augment.RandomResizedCrop((20, 24), interpolation="nearest-exact"),
    augment.RandomApply([augment.RandomRotation(40), augment.RandomHorizontalFlip()]),
    augment.RandomPerspective(interpolation="nearest"),
]


def test_masks_follow_every_step_in_every_view():
    views = augment.Views(MOVES, MOVES)
    whole, parts = (
        list(DIGITS.batches(n, shuffle=True, seed=1, augment=views, fields=["mask"]))
        for n in (100, 7)
    )
    for images, _, fields in parts:
        assert not np.array_equal(*images)
        for view, mask in zip(images, fields["mask"], strict=True):
            assert_same(mask, view.astype("i4") * 1000)
    assert_same(np.concatenate([batch.images[1] for batch in parts]), whole[0].images[1])


def test_masks_follow_the_views_of_a_dataset():
    moved = DIGITS.pad(2).transpose()
    assert_same(moved.fields["mask"], np.asarray(moved.images).astype("i4") * 1000)
    assert_same(DIGITS.resize((56, 56)).fields["mask"][:][:, ::2, ::2], X.astype("i4") * 1000)


def test_a_sampler_gives_each_epochs_rows_to_ranks_and_after_a_resume():
    def rows(loader):
        return [row for batch in loader for row in batch.indices.tolist()]

    options = {"sampler": lambda epoch: range(epoch, 20 + 3 * epoch, 2), "with_indices": True}
    loader, resumed = DIGITS.batches(4, **options), DIGITS.batches(3, **options)
    assert rows(loader) == list(range(0, 20, 2))
    next(iter(loader))
    resumed.load_state_dict(loader.state_dict())
    assert rows(resumed) == list(range(9, 23, 2))
    assert rows(DIGITS.batches(4, rank=1, world_size=2, **options)) == list(range(2, 20, 4))
    with pytest.raises(IndexError):
        list(DIGITS.batches(4, sampler=lambda epoch: [100]))


def test_show_draws_the_next_batch_and_does_not_move():
    loader = DIGITS.normalize().flatten().batches(10, augment=augment.RandomInvert(1))
    next(iter(loader))
    state = loader.state_dict()
    corner = np.s_[6:90, 6:90]
    expected = Dataset.from_arrays(255 - X, Y).show(slice(10, 20))
    assert_same(np.asarray(loader.show())[corner], np.asarray(expected)[corner])
    assert loader.state_dict() == state


@pytest.mark.skipif(not find_spec("keras"), reason="needs Keras")
def test_keras_trains_validates_and_predicts(monkeypatch):
    """In a process of its own, as JAX's threads make every later fork unsafe."""
    monkeypatch.setenv("KERAS_BACKEND", "jax")
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        pool.submit(train_validate_and_predict).result()


def train_validate_and_predict():
    import keras

    seen = []

    def noting(images, rng):
        seen.append(images.copy())
        return images

    model = keras.Sequential(
        [keras.Input((28, 28)), keras.layers.Flatten(), keras.layers.Dense(10)]
    )
    model.compile(keras.optimizers.SGD(0.0), keras.losses.SparseCategoricalCrossentropy(True))
    ready = DIGITS.normalize()
    train = ready.batches(32, shuffle=True, augment=noting).to_keras()
    history = model.fit(train, validation_data=ready.batches(32).to_keras(), epochs=3, verbose=0)
    losses = history.history
    np.testing.assert_allclose(losses["loss"] + losses["val_loss"], losses["loss"][0], rtol=1e-4)
    assert not np.array_equal(seen[-1], seen[-5])
    found = model.predict(ready.batches(32).to_keras(), verbose=0)
    np.testing.assert_allclose(found, model.predict(ready.images[:], verbose=0), atol=1e-4)


def test_len_does_not_ask_a_sampler_for_the_next_epoch():
    losses, asked = np.arange(30.0), []

    def hardest(epoch):
        asked.append(epoch)
        return np.argsort(-losses)[: 4 + epoch]

    dataset = Dataset.from_arrays(np.zeros((30, 1)), np.arange(30))
    loader = dataset.batches(2, sampler=hardest)
    losses *= -1
    assert [row for batch in loader for row in batch.labels] == [0, 1, 2, 3]
    assert len(loader) == 2
    losses *= -1
    assert [row for batch in loader for row in batch.labels] == [29, 28, 27, 26, 25]
    assert (len(loader), asked) == (3, [0, 1])
