import itertools
import json

import numpy as np
import pytest

from mnist_store import Dataset, FormatError

SHUFFLES = [{}, {"shuffle": True}, {"shuffle": "block", "block_rows": 4, "window_blocks": 5}]


def loader_of(length, size, **options):
    dataset = Dataset.from_arrays(np.zeros((length, 1)), np.arange(length))
    return dataset.batches(
        size, augment=lambda x, rng: rng.random(x.shape), **{"seed": 2} | options
    )


def plain(batch):
    return batch.images.tolist(), batch.labels.tolist()


@pytest.mark.parametrize("options", SHUFFLES)
@pytest.mark.parametrize("ranks", [{}, {"rank": 1, "world_size": 3}, {"drop_last": True}])
@pytest.mark.parametrize("length", [63, 64, 65])
def test_restoring_at_every_step_gives_all_that_follows(length, ranks, options):
    loader = loader_of(length, 7, **ranks, **options)
    states, batches = [loader.state_dict()], []
    for batch in itertools.islice(loader.repeat(), 2 * len(loader) + 1):
        batches.append(plain(batch))
        states.append(json.loads(json.dumps(loader.state_dict())))
    for step, state in enumerate(states):
        resumed = loader_of(length, 7, **ranks, **options)
        resumed.load_state_dict(state)
        rest = itertools.islice(resumed.repeat(), len(batches) - step)
        assert list(map(plain, rest)) == batches[step:]


@pytest.mark.parametrize("options", SHUFFLES)
@pytest.mark.parametrize(("size", "ranks"), [(5, 1), (3, 4), (16, 2)])
def test_another_batch_size_and_world_size_see_each_row_once(options, size, ranks):
    seen = []
    for rank in range(3):
        loader = loader_of(257, 8, rank=rank, world_size=3, **options)
        seen += [row for batch in itertools.islice(loader, 4) for row in batch.labels]
    for rank in range(ranks):
        resumed = loader_of(257, size, rank=rank, world_size=ranks, **options)
        resumed.load_state_dict(loader.state_dict())
        seen += [row for batch in resumed for row in batch.labels]
    assert sorted(seen) == list(range(257))


def test_set_epoch_keeps_a_position_in_that_epoch_only():
    loader = loader_of(10, 2, epoch=3)
    next(iter(loader))
    state = loader.state_dict()
    for epoch, steps in ((3, 4), (4, 5)):
        loader.load_state_dict(state)
        loader.set_epoch(epoch)
        assert len(list(loader)) == steps


def test_set_epoch_keeps_a_loaded_position_after_a_peek():
    saved, resumed = loader_of(10, 2), loader_of(10, 2)
    batches = iter(saved)
    next(batches), next(batches)
    resumed.load_state_dict(saved.state_dict())
    next(iter(resumed))
    resumed.set_epoch(0)
    assert list(map(plain, resumed)) == list(map(plain, batches))


def test_a_loader_without_a_seed_takes_the_states():
    saved, resumed = (loader_of(50, 5, shuffle=True, seed=None) for _ in range(2))
    resumed.load_state_dict(saved.state_dict())
    assert list(map(plain, resumed)) == list(map(plain, saved))


@pytest.mark.parametrize("shuffle", [False, True, "block"])
def test_resuming_at_row_one_billion_reads_nothing_before_it(shuffle):
    dataset = Dataset.from_arrays(np.broadcast_to(np.uint8(0), (2**40, 28, 28)))

    def rows_at(position, size):
        loader = dataset.batches(size, shuffle=shuffle, seed=0, with_indices=True)
        loader.load_state_dict(loader.state_dict() | {"position": position})
        return next(iter(loader)).indices.tolist()

    assert rows_at(10**9, 4) == rows_at(10**9 - 4, 8)[4:]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"length": 11}, "saved with length=11"),
        ({"shuffle": "block"}, "saved with shuffle='block'"),
        ({"seed": 3}, "saved with seed=3"),
        ({"block_rows": 8}, "saved with block_rows=8"),
        ({"position": 11}, "cannot occur"),
        ({"epoch": "1"}, "no integer 'epoch'"),
        ({"format": 3}, "Upgrade mnist-store"),
    ],
)
def test_a_state_that_does_not_fit_is_refused_and_changes_nothing(change, message):
    loader = loader_of(10, 2, shuffle=True)
    state = loader.state_dict()
    with pytest.raises(FormatError, match=message):
        loader.load_state_dict(state | change)
    assert loader.state_dict() == state
