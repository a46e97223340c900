"""Keys stay out of pickles and reach workers; cached copies stay private."""

import copy
import multiprocessing
import operator
import os
import pickle
from concurrent.futures import Executor, Future

import numpy as np
import pytest

import mnist_store
from tests.support import processes
from tests.support.files import assert_holds, assert_same, put_classic

TOKEN, SIGNATURE = "k7Qz9w", "p3Xv8r"


@pytest.fixture
def private(archive, web):
    web.fault = lambda path: None if path.endswith(SIGNATURE) else 403
    options = {"headers": {"Authorization": f"Bearer {TOKEN}"}}
    return mnist_store.open(f"{web.url}/digits.zarr?s={SIGNATURE}", storage_options=options)[
        "train"
    ]


def elsewhere(value):
    return pickle.loads(pickle.dumps(value))


def test_a_pickle_holds_no_secret_and_says_so_where_one_is_needed(private, train):
    pickled = pickle.dumps(private.batches(8))
    assert TOKEN.encode() not in pickled and SIGNATURE.encode() not in pickled
    assert_holds(copy.deepcopy(private), *train)
    with pytest.raises(PermissionError, match="a pickle holds no storage_options"):
        elsewhere(private)


def test_addresses_that_differ_in_their_query_never_swap_rows(tmp_path, web):
    for number in (1, 2):
        np.savez(tmp_path / f"{number}.npz", x=np.full((3, 2, 2), number, np.uint8))
    web.alias = lambda path: f"/{path[-1]}.npz" if "/get?" in path else path
    first, second = (mnist_store.open(f"{web.url}/get?id={n}")["train"] for n in (1, 2))
    for again in (copy.deepcopy, elsewhere):
        assert [again(dataset).images[0].max() for dataset in (first, second)] == [1, 2]


def test_a_spawned_worker_gets_them(private, train):
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert_same(pool.apply(operator.getitem, (private, 7))[0], train[0][7])


def test_dask_gets_them_also_through_a_scheduler(private, train):
    pytest.importorskip("dask")
    assert_same(elsewhere(elsewhere(private.to_dask()[0])).compute(), train[0])


def test_any_executor_gets_them(private, train, tmp_path):
    class FarAway(Executor):
        def submit(self, function, *arguments):
            future = Future()
            future.set_result(function(*elsewhere(arguments)))
            return future

    assert_holds(mnist_store.convert(private, tmp_path / "b", executor=FarAway())["train"], *train)


@processes.needs_posix
def test_each_user_of_a_shared_cache_has_private_copies(tmp_path, cache, train, monkeypatch):
    cache.chmod(0o777)
    folder = put_classic(tmp_path / "packed", train, suffix=".gz")
    for user in (os.geteuid(), 4242):
        monkeypatch.setattr(os, "geteuid", lambda user=user: user)
        assert_holds(mnist_store.open(folder)["train"], *train)
    assert [path.stat().st_mode & 0o777 for path in cache.iterdir()] == [0o700, 0o700]
