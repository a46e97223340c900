"""Weighted draws, folds and groups."""

import json

import numpy as np
import pytest

from mnist_store import Dataset, FormatError

LABELS = np.random.default_rng(0).permutation(np.repeat([0, 1, 2], [900, 90, 10]))
WRITERS = np.random.default_rng(1).integers(0, 60, 1000)
DATA = Dataset.from_arrays(np.arange(1000)[:, None], LABELS, fields={"writer": WRITERS.astype(str)})


def drawn(batches):
    return np.concatenate([batch.images[:, 0] for batch in batches])


def test_rows_come_up_as_often_as_their_weights_say():
    rows = drawn(DATA.batches(999, shuffle=True, seed=0, weights="balanced", epoch_size=30_000))
    assert np.bincount(LABELS[rows]) == pytest.approx([10_000] * 3, rel=0.04)
    weights = np.zeros(1000)
    weights[[3, 500]] = 1e308, 0.25e308
    rows = drawn(DATA.batches(64, shuffle=True, seed=0, weights=weights))
    assert (set(rows), len(rows), (rows == 3).mean()) == (
        {3, 500},
        1000,
        pytest.approx(0.8, abs=0.04),
    )


def test_draws_divide_among_ranks_and_resume_and_other_weights_are_noticed():
    def loader(size, weights=WRITERS, **options):
        return DATA.batches(size, shuffle=True, seed=1, weights=weights, epoch_size=2400, **options)

    whole = drawn(loader(100))
    assert [drawn(loader(50, rank=r, world_size=3)).tolist() for r in range(3)] == [
        whole[r::3].tolist() for r in range(3)
    ]
    first, resumed = loader(1500), loader(7)
    next(iter(first))
    resumed.load_state_dict(state := json.loads(json.dumps(first.state_dict())))
    assert drawn(resumed).tolist() == whole[1500:].tolist() != drawn(resumed)[1500:].tolist()
    plain = DATA.batches(9, shuffle=True, seed=1)
    for other, given in (
        (loader(9, WRITERS + 1), state),
        (plain, state),
        (resumed, plain.state_dict()),
    ):
        with pytest.raises(FormatError, match="weights="):
            other.load_state_dict(given)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weights": -WRITERS}, "not negative"),
        ({"weights": WRITERS * np.nan}, "has nan"),
        ({"weights": WRITERS * 0}, "all weights are zero"),
        ({"weights": [1, 2]}, "1,000 rows"),
        ({"weights": "balanced", "shuffle": "block"}, "shuffle=True"),
        ({"epoch_size": 5, "shuffle": False}, "shuffle=True"),
    ],
)
def test_impossible_weights_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        DATA.batches(8, **{"shuffle": True} | options)


@pytest.mark.parametrize("groups", [None, "writer", WRITERS], ids=["rows", "field", "array"])
@pytest.mark.parametrize("stratify", [False, True])
@pytest.mark.parametrize("shuffle", [False, True])
def test_each_row_validates_once_and_no_group_is_on_both_sides(shuffle, stratify, groups):
    options = {"shuffle": shuffle, "stratify": stratify, "groups": groups}
    folds = DATA.folds(3, **options)
    assert sorted(np.concatenate([validation.images[:, 0] for _, validation in folds])) == list(
        range(1000)
    )
    for pair in (*folds, DATA.split(2 / 3, **options)):
        train, validation = (side.images[:, 0] for side in pair)
        assert sorted([*train, *validation]) == list(range(1000))
        assert abs(len(validation) - 1000 / 3) < (1 if groups is None else 25)
        assert groups is None or not set(WRITERS[train]) & set(WRITERS[validation])
        assert not stratify or abs((LABELS[validation] == 1).sum() - 30) <= (
            0 if groups is None else 4
        )


def test_plain_folds_are_stretches_and_seeds_differ():
    assert [own.images[[0, -1], 0].tolist() for _, own in DATA.folds(3)] == [
        [0, 333],
        [334, 666],
        [667, 999],
    ]
    picks = [
        DATA.folds(5, shuffle=True, groups="writer", seed=seed)[0][1].images.tolist()
        for seed in (1, 1, 2)
    ]
    assert picks[0] == picks[1] != picks[2]
    with pytest.raises(ValueError, match="cannot part 3 groups 4 ways"):
        DATA.folds(4, groups=LABELS)


def test_a_wrong_sampler_is_told_its_own_remedy():
    with pytest.raises(ValueError, match="pass sampler=lambda epoch"):
        DATA.batches(2, sampler=[3, 1])
    with pytest.raises(ValueError, match="Leave out shuffle"):
        DATA.batches(2, sampler=lambda epoch: [3, 1], shuffle=True)
