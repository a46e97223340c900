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
    monkeypatch.setattr("mnist_store._archive.revising.PIECE_BYTES", 0)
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


def test_a_view_still_pickles(train):
    view = pickle.loads(pickle.dumps(Dataset.from_arrays(*train).map(np.invert)))
    assert_same(view.images, 255 - train[0])
