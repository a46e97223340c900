import numpy as np
import pytest

from mnist_store import Dataset
from tests.support.files import assert_holds, assert_same

KEYS = [
    *(3, -1, np.s_[10:20], np.s_[::-50], [4, 1], (), ..., None, np.s_[3, 4], np.s_[3, 4, 5]),
    *(np.s_[:5, ::2, 1], np.s_[..., 0], np.s_[[1, 2], [3, 4]], np.s_[[1, 2], :, [3, 4]]),
    *(
        np.s_[2, :, [3, 4]],
        np.array([[1, 2], [3, 1]]),
        np.s_[np.arange(300) < 2, 5],
        np.s_[4, None],
    ),
]


def test_indexing_is_numpys(dataset, train):
    for key in (*KEYS, train[0] > 254):
        assert_same(dataset.images[key], train[0][key])


def test_it_describes_itself_as_stored(dataset):
    images = dataset.images
    assert (images.shape, images.ndim, images.size) == ((300, 28, 28), 3, 235_200)
    assert images.dtype == dataset.labels.dtype == np.uint8


def test_operators_make_masks(dataset, train):
    images, labels = train
    chosen = dataset.select((dataset.labels == 3) | (dataset.labels > 7))
    mask = (labels == 3) | (labels > 7)
    assert_holds(chosen, images[mask], labels[mask])
    assert_same(1 + dataset.labels / 2, 1 + labels / 2)
    assert_same(np.bincount(dataset.labels), np.bincount(labels))


def test_it_cannot_be_written(dataset):
    labels = dataset.labels
    with pytest.raises(TypeError, match="read-only"):
        labels += 1
    assert np.array(labels).flags.writeable


def test_from_arrays_keeps_it_lazy(train):
    seen = []
    watched = Dataset.from_arrays(*train).map(lambda batch: seen.append(len(batch)) or batch)
    watched[0]
    seen.clear()
    assert_same(Dataset.from_arrays(watched.images, train[1])[7][0], train[0][7])
    assert seen == [1]


def test_the_usual_methods_work_and_others_say_what_to_do(dataset, train):
    assert (dataset.images.mean(), dataset.labels.max()) == (train[0].mean(), 9)
    with pytest.raises(AttributeError, match=r"np\.array"):
        dataset.labels.sort()
