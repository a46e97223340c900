import copy
import itertools
import threading

import numpy as np
import pytest

import mnist_store
from mnist_store import Dataset
from mnist_store._api.dataset import table_of
from mnist_store._storage.keyed import Folder
from tests.support.files import assert_same


def numbered(length):
    return Dataset.from_arrays(np.arange(length)[:, None], np.arange(length))


def rows(batches):
    return [batch.labels.tolist() for batch in batches]


@pytest.mark.parametrize("shuffle", [False, True, "block"])
def test_batches_are_fresh_and_the_same_from_every_source(dataset, train, shuffle):
    options = {"shuffle": shuffle, "seed": 4, "with_indices": True}
    batches = list(dataset.transpose().batches(128, **options))
    assert [len(batch.images) for batch in batches] == [128, 128, 44]
    for batch, plain in zip(
        batches, Dataset.from_arrays(*train).batches(128, **options), strict=True
    ):
        assert_same(batch.images, train[0][plain.indices].swapaxes(1, 2))
        assert_same(batch.labels, train[1][plain.indices].astype(np.int64))
    arrays = [*itertools.chain(*batches), *itertools.chain(*dataset.batches(128, **options))]
    assert all(a.flags.writeable and a.flags.c_contiguous and a.dtype.isnative for a in arrays)
    assert not any(np.shares_memory(a, b) for a, b in itertools.combinations([*arrays, *train], 2))


def test_unshuffled_batches_are_slices():
    assert rows(numbered(5).batches(2)) == [[0, 1], [2, 3], [4]]
    assert rows(numbered(5).batches(2, drop_last=True)) == [[0, 1], [2, 3]]
    assert rows(numbered(8).batches(2, rank=1, world_size=2)) == [[2, 3], [6, 7]]
    assert rows(numbered(0).batches(2, shuffle="block")) == []


@pytest.mark.parametrize("shuffle", [True, "block"])
def test_each_pass_is_the_next_epoch_also_after_a_break(shuffle):
    def epoch(number):
        return rows(numbered(50).batches(8, shuffle=shuffle, seed=1, epoch=number))

    loader = numbered(50).batches(8, shuffle=shuffle, seed=1)
    assert rows(loader) == epoch(0) != epoch(1)
    next(iter(loader))
    assert rows(loader) == epoch(2)
    loader.set_epoch(9)
    assert rows(itertools.islice(loader.repeat(), 14)) == epoch(9) + epoch(10)


def test_a_drawn_seed_is_kept():
    a, b = (numbered(99).batches(99, shuffle=True) for _ in range(2))
    assert a.seed != b.seed
    assert rows(a) == rows(numbered(99).batches(99, shuffle=True, seed=a.seed))


@pytest.mark.parametrize("shuffle", [False, True, "block"])
def test_ranks_see_each_row_once_in_as_many_steps(shuffle):
    for length, size, ranks in itertools.product((8, 31, 32, 33, 65, 129), (2, 3, 16), (2, 3, 8)):
        options = {"shuffle": shuffle, "seed": 0, "world_size": ranks}
        loaders = [numbered(length).batches(size, rank=rank, **options) for rank in range(ranks)]
        shares = list(map(rows, loaders))
        batches = list(itertools.chain(*shares))
        assert {len(share) for share in shares} == {len(loader) for loader in loaders}
        assert len(batches) == ranks * len(loaders[0])
        assert all(1 <= len(batch) <= size for batch in batches)
        assert sorted(itertools.chain(*batches)) == list(range(length))


@pytest.mark.parametrize("ranks", [2, 4, 8])
def test_block_shuffled_ranks_read_little_more_than_their_share(tmp_path, monkeypatch, ranks):
    images = np.random.default_rng(0).integers(0, 256, (20_000, 28, 28), np.uint8)
    mnist_store.convert(Dataset.from_arrays(images), tmp_path / "a.zarr", codec="none")
    read, sizes = Folder.read, []
    monkeypatch.setattr(
        Folder, "read", lambda self, r: sizes.append(r.stop - r.start) or read(self, r)
    )
    for rank in range(ranks):
        sizes.clear()
        dataset = mnist_store.open(tmp_path / "a.zarr")["train"]
        list(dataset.batches(64, shuffle="block", seed=0, rank=rank, world_size=ranks))
        assert 1 <= sum(sizes) / (images.nbytes / ranks) <= 1.25


def test_augment_draws_anew_for_each_epoch_step_and_rank():
    def draws(**options):
        loader = numbered(8).batches(2, augment=lambda x, rng: rng.random(x.shape), **options)
        return [batch.images[0, 0] for batch in loader]

    variants = [{"seed": 0}, {"seed": 1}, {"seed": 0, "epoch": 1}]
    variants.append({"seed": 0, "rank": 1, "world_size": 2})
    assert len({draw for options in variants for draw in draws(**options)}) == 14
    assert draws(seed=0) == draws(seed=0)


def test_views_keep_read_ahead_working(folder, monkeypatch):
    monkeypatch.setattr("mnist_store._rows.mapped.SMALL_FILE_BYTES", 0)
    monkeypatch.setattr("mnist_store._loader.epoch._STAGE_BYTES", 784 * 100)
    dataset, calls = mnist_store.open(folder)["train"], []
    stage = table_of(dataset).images.stage
    table_of(dataset).images.stage = lambda i: calls.append(threading.current_thread()) or stage(i)
    view = mnist_store.concat([dataset.select(np.s_[::-1])]).normalize().flatten()
    assert len(list(view.batches(10))) == 30
    assert [thread is threading.current_thread() for thread in calls] == [True, False, False]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"batch_size": 0}, "at least 1"),
        ({"shuffle": "yes"}, "shuffle must be"),
        ({"rank": 2, "world_size": 2}, "below world_size"),
        ({"shuffle": True, "world_size": 2}, "same seed"),
        ({"block_rows": 4}, "apply only"),
        ({"batch_size": 1, "world_size": 2}, "drop_last=True"),
        ({"world_size": 8}, "drop_last=True"),
        ({"augment": lambda images, rng: None}, "returned None"),
    ],
)
def test_impossible_settings_are_explained(options, message):
    with pytest.raises(ValueError, match=message):
        list(numbered(5).batches(**{"batch_size": 2} | options))


def test_batches_can_be_kept_when_augment_reuses_a_buffer():
    buffer = np.empty((2, 1))
    batches = list(numbered(4).batches(2, augment=lambda x, rng: np.divide(x, 1, out=buffer)))
    assert [batch.images.ravel().tolist() for batch in batches] == [[0, 1], [2, 3]]


def test_a_window_is_sized_by_the_stored_rows():
    wide = np.broadcast_to(np.uint8(0), (99, 256, 256))
    for dataset in (
        Dataset.from_arrays(wide).map(lambda x: x[:, 0, :4]),
        Dataset.from_arrays(np.zeros((99, 4)), wide),
    ):
        assert dataset.batches(8, shuffle="block").state_dict()["block_rows"] == 1


def test_a_copy_goes_on_where_the_loader_is():
    loader = numbered(9).batches(2, shuffle=True)
    running = iter(loader)
    next(running)
    assert rows(copy.deepcopy(loader)) == rows(running)
