"""A user's function: where it runs, and what it is held to."""

import pickle
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import mnist_store
from mnist_store import Dataset
from tests.support.files import assert_same


class Inverter:
    """It reuses its output, and notes the threads that call it."""

    def __init__(self):
        self.threads, self.buffer = set(), np.empty((300, 28, 28), np.uint8)

    def __call__(self, images):
        self.threads.add(threading.get_ident())
        result = np.subtract(255, images, out=self.buffer[: len(images)])
        time.sleep(0.002)  # lets any other thread in
        return result


@pytest.mark.parametrize("to", ["zarr", "idx", "npz"])
def test_convert_calls_it_in_the_callers_thread(tmp_path, train, small_shards, to):
    invert = Inverter()
    stored = mnist_store.convert(Dataset.from_arrays(*train).map(invert), tmp_path / f"a.{to}")
    assert_same(stored["train"].images, 255 - train[0])
    assert invert.threads == {threading.get_ident()}


def test_edit_calls_it_in_the_callers_thread(archive, train, monkeypatch):
    monkeypatch.setattr("mnist_store._archive.revision.PIECE_BYTES", 0)
    invert = Inverter()
    with mnist_store.edit(archive) as splits:
        splits["train"] = splits["train"].map(invert)
    assert_same(mnist_store.open(archive)["train"].images, 255 - train[0])
    assert invert.threads == {threading.get_ident()}


def test_a_loader_that_reads_ahead_calls_it_in_the_callers_thread(dataset, train):
    invert, threads = Inverter(), set()
    view = dataset.map(invert, lambda labels: threads.add(threading.get_ident()) or labels)
    loader = view.batches(7, shuffle="block", block_rows=4, window_blocks=5, with_indices=True)
    for images, _, rows in loader:
        assert_same(images, 255 - train[0][rows])
    assert invert.threads == threads == {threading.get_ident()}


def test_calls_from_several_threads_never_overlap(tmp_path, train, small_shards):
    view = Dataset.from_arrays(*train).map(Inverter())
    with ThreadPoolExecutor(4) as pool:
        rows = list(pool.map(lambda row: view[row][0], range(40)))
        stored = mnist_store.convert(view, tmp_path / "a.zarr", executor=pool)
    assert_same(np.stack(rows), 255 - train[0][:40])
    assert_same(stored["train"].images, 255 - train[0])


@pytest.mark.parametrize(
    "functions",
    [
        {"images": np.flipud},
        {"images": lambda x: x / x.mean()},
        {"images": lambda x: x + np.random.default_rng().random(x.shape)},
        {"images": lambda x: x + np.random.default_rng(0).random(x.shape)},
        {"images": lambda x: x / len(x)},
        {"labels": lambda y: y - y.min()},
        {"labels": lambda y: np.unique(y, return_inverse=True)[1]},
    ],
)
def test_a_function_that_mixes_rows_is_refused_on_sorted_data(train, functions):
    with pytest.raises(ValueError, match="axis 0 counts the rows"):
        Dataset.from_arrays(train[0], np.sort(train[1]) + 1).map(**functions)


def test_a_function_whose_variable_has_changed_is_refused(train):
    flat, tasks = Dataset.from_arrays(*train).flatten(), []
    for seed in range(2):
        order = np.random.default_rng(seed).permutation(784)
        tasks.append(flat.map(lambda images: images[:, order]))  # noqa: B023
        assert_same(tasks[-1][0][0], train[0][0].ravel()[order])
    with pytest.raises(ValueError, match="order=order"):
        tasks[0][0]
    order[:] = order[::-1].copy()
    with pytest.raises(ValueError, match="order=order"):
        next(iter(tasks[1].batches(4)))


def test_a_variable_that_is_assigned_between_two_reads_is_noticed(train):
    threshold = 100
    view = Dataset.from_arrays(*train).map(lambda images: images > threshold)
    assert_same(view.images, train[0] > 100)
    threshold = 200
    with pytest.raises(ValueError, match="order=order"):
        view.images[:]


def test_a_loops_variable_is_noticed_whichever_class_it_names(train):
    digits = Dataset.from_arrays(train[0], np.arange(300) // 10)
    tasks = [digits.map(labels=lambda y: y == digit) for digit in range(1, 29)]  # noqa: B023
    for task in tasks[:-1]:
        with pytest.raises(ValueError, match="order=order"):
            task.labels[:]
    assert np.flatnonzero(tasks[-1].labels[:]).tolist() == list(range(280, 290))


def test_a_function_need_not_know_a_class_that_is_left_out_later():
    labels = np.arange(100) % 2
    labels[40] = 7
    view = Dataset.from_arrays(np.zeros((100, 1)), labels).map(labels=np.array([5, 6]).take)
    assert view.select(labels < 2).labels.tolist() == (labels[labels < 2] + 5).tolist()


def test_a_view_still_pickles(train):
    view = pickle.loads(pickle.dumps(Dataset.from_arrays(*train).map(np.invert)))
    assert_same(view.images, 255 - train[0])
