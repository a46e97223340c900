import numpy as np
import pytest

from mnist_store import Dataset
from mnist_store._loader import order


def blank(length):
    """Rows of MNIST's size that take no memory."""
    return Dataset.from_arrays(np.broadcast_to(np.uint8(0), (length, 28, 28)))


def epoch_order(length, batch_size=4096, **options):
    loader = blank(length).batches(batch_size, with_indices=True, **options)
    return np.concatenate([batch.indices for batch in loader])


@pytest.mark.parametrize("length", [2**k + d for k in (1, 2, 6, 10, 17, 18) for d in (-1, 0, 1)])
@pytest.mark.parametrize("shuffle", [True, "block"])
def test_every_row_comes_once(length, shuffle):
    assert (np.sort(epoch_order(length, shuffle=shuffle, seed=3)) == np.arange(length)).all()


def test_every_row_comes_once_for_any_block_settings():
    for length, rows, blocks in np.random.default_rng(0).integers(1, [900, 40, 70], (200, 3)):
        found = epoch_order(length, shuffle="block", seed=1, block_rows=rows, window_blocks=blocks)
        assert sorted(found) == list(range(length))


# Recorded when format 1 was fixed. Saved loader states depend on them, so they never change.
@pytest.mark.parametrize(
    ("length", "shuffle", "first_rows"),
    [
        (10, True, [3, 2, 4, 7, 9]),
        (10, "block", [5, 8, 1, 9, 7]),
        (60_000, True, [53580, 35139, 41689, 50493, 7011]),
        (60_000, "block", [24255, 37242, 12472, 24272, 42889]),
        (8_100_000, True, [6713890, 5367194, 7256517, 3175353, 153220]),
        (8_100_000, "block", [6948337, 2818386, 7415126, 6437274, 5474005]),
    ],
)
def test_golden_orders(length, shuffle, first_rows):
    loader = blank(length).batches(5, shuffle=shuffle, seed=7, epoch=2, with_indices=True)
    assert next(iter(loader)).indices.tolist() == first_rows


def test_the_hash_is_splitmix64():
    # The reference generator's first outputs for the seed 1234567.
    published = [6457827717110365317, 3203168211198807973, 9817491932198370423]
    assert order.hashed(np.uint64([1, 2, 3]), 1234567).tolist() == published


def test_seed_and_epoch_do_not_stand_in_for_each_other():
    a, b = (epoch_order(100, shuffle=True, seed=seed, epoch=1 - seed) for seed in (0, 1))
    assert (a != b).mean() > 0.9


def test_all_orders_of_a_few_rows_are_about_as_likely():
    tables = [order.Permutation(4, order.derive(seed)).table() for seed in range(2400)]
    counts = np.unique(tables, axis=0, return_counts=True)[1]
    assert len(counts) == 24
    assert ((counts - 100) ** 2 / 100).sum() < 49.7  # chi-squared, 23 degrees, p = 0.001


def test_a_large_shuffle_shows_no_pattern():
    rows = order.Permutation(1_000_000, 5).table()
    for a, b in ((rows, np.arange(len(rows))), (rows[1:], rows[:-1]), (rows[1000:], rows[:-1000])):
        assert abs(np.corrcoef(a, b)[0, 1]) < 0.005


def test_block_batches_of_sorted_data_are_mixed_as_well_as_a_full_shuffle():
    def distance_from_the_mix(rows):
        classes = rows[: len(rows) // 256 * 256].reshape(-1, 256) // 120_000
        shares = np.stack([(classes == label).mean(axis=1) for label in range(10)])
        return np.abs(shares - 0.1).sum(axis=0).mean()

    full = distance_from_the_mix(np.random.default_rng(0).permutation(1_200_000))
    assert distance_from_the_mix(epoch_order(1_200_000, shuffle="block", seed=0)) < 1.15 * full


@pytest.mark.parametrize(("length", "side"), [(1797, 8), (9298, 16), (20_000, 28)])
@pytest.mark.parametrize("ranks", [2, 8, 16])
def test_each_rank_meets_every_class_of_small_sorted_data(length, side, ranks):
    dataset = Dataset.from_arrays(
        np.zeros((length, side, side), "u1"), np.arange(length) * 10 // length
    )
    for rank in range(ranks):
        loader = dataset.batches(length, shuffle="block", seed=0, rank=rank, world_size=ranks)
        assert len(set(next(iter(loader)).labels)) == 10


def test_a_state_saved_without_sliced_steps_gives_a_rank_every_nth_row():
    options = {"shuffle": "block", "seed": 0}
    whole = epoch_order(1000, **options)
    loader = blank(1000).batches(50, **options, rank=1, world_size=4, with_indices=True)
    state = loader.state_dict()
    assert next(iter(loader)).indices.tolist() == whole[50:100].tolist()
    del state["sliced_steps"]
    loader.load_state_dict(state)
    assert next(iter(loader)).indices.tolist() == whole[1:200:4].tolist()
