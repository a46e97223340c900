import gzip
import os
import pickle

import numpy as np
import pytest

import mnist_store
from mnist_store import CorruptDataError, FormatError
from tests.support.files import assert_holds, put


def opened(tmp_path, content, protocol=4):
    return mnist_store.open(
        put(tmp_path / "data.pkl.gz", gzip.compress(pickle.dumps(content, protocol), 1))
    )


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_pixels_over_256_come_back_as_the_original_bytes(tmp_path, train, held_out, protocol):
    pairs = [
        (images.reshape(-1, 784) / np.float32(256), labels.astype(np.int64))
        for images, labels in (train, held_out, held_out)
    ]
    store = opened(tmp_path, tuple(pairs), protocol)
    assert list(store) == ["train", "validation", "test"]
    assert_holds(store["train"], train[0], train[1].astype(np.int64))


def test_other_floats_stay_as_they_are(tmp_path, train):
    images = np.asfortranarray(train[0] / np.float32(255))
    assert_holds(opened(tmp_path, (images, train[1]))["train"], images, train[1])


def test_a_dict_of_arrays_and_lists_opens(tmp_path, train):
    store = opened(tmp_path, {"test_img": train[0], "test_label": train[1].tolist(), "note": "hi"})
    assert_holds(store["test"], train[0], train[1].astype(np.int64))


@pytest.mark.parametrize("protocol", [2, 5])
def test_nothing_in_a_pickle_is_run(tmp_path, train, protocol):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    with pytest.raises(FormatError, match=r"names '\w+\.mkdir'"):
        opened(tmp_path, (train[0], MakesAFolder()), protocol)
    assert not (tmp_path / "ran").exists()


def test_what_cannot_be_read_is_explained(tmp_path, train):
    with pytest.raises(FormatError, match="holds no NumPy arrays"):
        opened(tmp_path, {"a": 1})
    with pytest.raises(FormatError, match="not an array of numbers"):
        opened(tmp_path, (train[0], np.array([None] * 300)))
    with pytest.raises(CorruptDataError, match="truncated"):
        mnist_store.open(put(tmp_path / "cut.pkl", pickle.dumps(train)[:-900]))


@pytest.mark.parametrize("protocol", range(6))
@pytest.mark.parametrize("axes", [(0, 1, 2), (2, 1, 0), (1, 2, 0), (2, 0, 1)])
@pytest.mark.parametrize("dtype", ["u1", ">f4", "?"])
def test_any_protocol_and_memory_order_opens(tmp_path, train, protocol, axes, dtype):
    images = np.ascontiguousarray(train[0].astype(dtype).transpose(axes)).transpose(
        np.argsort(axes)
    )
    dataset = opened(tmp_path, (images, train[1]), protocol)["train"]
    assert_holds(dataset, images.astype(images.dtype.newbyteorder("=")), train[1])


def test_labels_and_images_may_be_lists(tmp_path, train):
    pairs = list(zip(*train, strict=True))
    for content in (pairs, (train[0], tuple(train[1])), (list(train[0]), train[1].astype("u1"))):
        assert_holds(opened(tmp_path, content)["train"], *train)
    for words in (np.array(["b", "a"]), np.array(["b", "a"], object), np.array(["b", "a"], "T")):
        assert opened(tmp_path, (train[0][:2], words))["train"].labels.tolist() == [1, 0]


@pytest.mark.parametrize("dtype", ["u1", "f4"])
def test_countless_empty_rows_take_no_time(tmp_path, dtype):
    with pytest.raises(mnist_store.MnistStoreError, match=r"data\.pkl"):
        opened(tmp_path, (np.empty((2**50, 0), dtype), [1, 2]))


def test_batches_are_not_taken_for_rows(tmp_path, train):
    images, labels = train
    batches = [(images[n : n + 5], labels[n : n + 5]) for n in range(0, 20, 5)]
    with pytest.raises(FormatError, match="holds 4 batches"):
        opened(tmp_path, batches)
    examples = [(image, np.eye(10, dtype=np.uint8)[3]) for image in images]
    assert_holds(
        opened(tmp_path, examples)["train"],
        images,
        np.uint8([[0, 0, 0, 1] + [0] * 6] * len(images)),
    )
