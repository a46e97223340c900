"""What every dataset does, whatever is behind it."""

import pickle

import numpy as np
import pytest

import mnist_store
from mnist_store import Batch, Dataset
from tests.support.files import assert_holds, assert_same


@pytest.mark.parametrize("index", [0, 63, 64, 299, -1, -300, np.uint8(200), np.array(5)])
def test_an_integer_gives_a_plain_array_and_a_python_number(dataset, train, index):
    image, label = dataset[index]
    assert (type(image), type(label)) == (np.ndarray, int)
    assert_same(image, train[0][index])
    assert label == train[1][index]


@pytest.mark.parametrize(
    "key",
    [
        *(np.s_[:], np.s_[60:200], np.s_[250:999], np.s_[5:5], np.s_[::7], np.s_[200:3:-9]),
        *([9, 2, 9], [-1, 0], [], range(3, 90), np.arange(299, -1, -1, dtype=np.uint16)),
        *(np.arange(300) % 3 == 0, np.zeros(300, bool), np.tile(np.arange(100, 150), 3)),
    ],
)
def test_many_rows_come_as_a_batch_in_the_order_given(dataset, train, key):
    batch = dataset[key]
    assert type(batch) is Batch
    assert_same(batch.images, train[0][key])
    assert_same(batch.labels, train[1][key].astype(np.int64))


def test_indices_out_of_range_name_the_range(dataset):
    for key in (300, -301, 2**70, np.uint64(2**64 - 1), [0, 300], [-301], np.array([2**63], "u8")):
        with pytest.raises(IndexError, match="out of range for 300 rows"):
            dataset[key]
    with pytest.raises(IndexError, match="mask of 2 values"):
        dataset[[True, False]]


def test_other_keys_are_type_errors(dataset):
    for key in (True, np.True_, 1.0, (1, 2), "1", None, [1.5], [[1]], ...):
        with pytest.raises(TypeError, match="rows are chosen by"):
            dataset[key]


def test_iteration_gives_every_pair(dataset, train):
    images, labels = zip(*dataset, strict=True)
    assert len(dataset) == 300
    assert_same(images, train[0])
    assert list(labels) == train[1].tolist()


def test_nothing_handed_out_can_change_the_source(dataset, train):
    expected = [array.copy() for array in train]
    for array in (dataset[3][0], *dataset[:9], *dataset[[3]], np.asarray(dataset.images)):
        if array.flags.writeable:
            array[...] = 77
    assert_holds(dataset, *expected)


def test_a_pickle_gives_the_same_rows(dataset, train):
    view = dataset.select(np.s_[10:]).flatten()
    assert_holds(pickle.loads(pickle.dumps(view)), train[0][10:].reshape(-1, 784), train[1][10:])


@pytest.mark.parametrize("source", ["folder", "archive"])
def test_stored_data_pickles_as_a_reference(request, source):
    dataset = mnist_store.open(request.getfixturevalue(source))["train"]
    view = dataset.split(0.5, shuffle=True)[0].normalize().one_hot().channels_first()
    assert len(pickle.dumps(view)) < 2500


def test_lookups_in_a_mapped_file_copy_nothing(folder):
    dataset = mnist_store.open(folder)["train"]
    whole = np.asarray(dataset.images)
    for part in (dataset[7][0], dataset[5:50:2].images, dataset.select(np.s_[5:])[2][0]):
        assert np.shares_memory(part, whole)
        with pytest.raises(ValueError, match="WRITEABLE"):
            part.flags.writeable = True


def test_without_labels_the_label_is_none(train):
    dataset = Dataset.from_arrays(train[0])
    assert dataset[0][1] is dataset[:2].labels is dataset.labels is next(iter(dataset))[1] is None
    assert next(iter(dataset.batches(4))).labels is None


@pytest.mark.parametrize("dtype", ["?", "i1", ">i2", "u8", "f2", ">f4", "f8"])
def test_a_scalar_label_of_any_type_is_a_python_number(dtype):
    labels = np.array([0, 1, 1], dtype)
    found = Dataset.from_arrays(np.zeros((3, 2)), labels)[1][1]
    assert (type(found), found) == (type(labels[1].item()), 1)


def test_a_label_that_int64_cannot_hold_is_refused():
    dataset = Dataset.from_arrays(np.zeros((1, 2)), np.array([2**63], np.uint64))
    with pytest.raises(ValueError, match="does not fit int64"):
        dataset[:]


def test_from_arrays_checks_its_input(train):
    with pytest.raises(ValueError, match="300 images but 2 labels"):
        Dataset.from_arrays(train[0], [1, 2])
    with pytest.raises(TypeError, match="labels must be an array of numbers"):
        Dataset.from_arrays(train[0][:2], ["cat", 2])


def test_classes_come_from_a_list_or_a_mapping(train):
    assert Dataset.from_arrays(*train).classes is None
    assert Dataset.from_arrays(*train, classes=["a", "b"]).classes == {0: "a", 1: "b"}
    assert Dataset.from_arrays(*train, classes={26: "Z"}).select([0]).classes == {26: "Z"}
