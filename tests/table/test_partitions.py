"""Class subsets and federated clients, against their definitions."""

import pickle

import numpy as np
import pytest
import scipy.stats

import mnist_store
from mnist_store import Dataset
from mnist_store._table.partitions import dirichlet
from tests.support.files import assert_holds, sample

X, Y = sample()
WRITERS = np.arange(1000) ** 2 // 20_000
TRAIN = Dataset.from_arrays(X, Y, fields={"writer": WRITERS})
KINDS = [{}, {"alpha": 0.1}, {"classes_each": 2}, {"groups": "writer"}]


def of_labels(labels):
    return Dataset.from_arrays(np.zeros((len(labels), 1), np.uint8), labels)


def test_indices_count_in_the_dataset_that_was_asked_and_survive_views_and_pickles():
    first, second = TRAIN.select(slice(100, 200)).split(30, shuffle=True)
    assert sorted([*first.indices, *second.indices]) == list(range(100))
    assert_holds(first, X[100 + first.indices], Y[100 + first.indices])
    view = pickle.loads(pickle.dumps(first.normalize().one_hot().with_fields(writer=None)))
    assert view.indices.tolist() == first.indices.tolist()
    assert TRAIN.select(slice(None, None, -400)).indices.tolist() == [999, 599, 199]
    assert mnist_store.concat([first, first]).indices.tolist() == list(range(60))


def test_classes_are_renumbered_in_the_order_given_and_their_names_follow():
    named = TRAIN.with_labels(Y, classes=list("abcdefghij"))
    rows = np.flatnonzero((Y == 7) | (Y == 1))
    pair = named.select_classes(["h", 1])
    assert_holds(pair, X[rows], np.uint8(Y[rows] == 1))
    assert (pair.classes, pair.indices.tolist()) == ({0: "h", 1: "b"}, rows.tolist())
    assert pair.one_hot().labels.shape == (len(rows), 2)
    assert_holds(named.select_classes([7, 1], renumber=False), X[rows], Y[rows])
    assert len(TRAIN.select([0]).select_classes([3, 5])) == 1  # its store has the 3


@pytest.mark.parametrize(
    ("classes", "message"),
    [
        ([10], "no class 10"),
        ([1, 1], "twice"),
        (["cat"], "no names"),
        ([], "at least"),
        (3, r"\[3\]"),
    ],
)
def test_a_wrong_class_is_refused(classes, message):
    with pytest.raises((ValueError, TypeError), match=message):
        TRAIN.select_classes(classes)


@pytest.mark.parametrize("kind", KINDS)
def test_clients_share_no_row_and_leave_none_out(kind):
    clients = TRAIN.partition(20, **kind, min_rows=25, seed=3)
    assert sorted(np.concatenate([client.indices for client in clients])) == list(range(1000))
    assert min(map(len, clients)) >= 25
    assert_holds(clients[7], X[clients[7].indices], Y[clients[7].indices])
    others = TRAIN.partition(20, **kind, seed=4)
    assert any(set(a.indices) != set(b.indices) for a, b in zip(clients, others, strict=True))


def test_each_kind_meets_its_definition():
    assert {len(client) for client in TRAIN.partition(7)} == {142, 143}
    writers = [set(WRITERS[client.indices]) for client in TRAIN.partition(7, groups="writer")]
    assert sum(map(len, writers)) == len(set(WRITERS))
    for n, each, min_rows in ((7, 2, 1), (100, 3, 10), (30, 10, 33), (10, 1, 1)):
        clients = TRAIN.partition(n, classes_each=each, min_rows=min_rows)
        assert {len(set(Y[client.indices])) for client in clients} == {each}
        assert min(map(len, clients)) >= min_rows
    assert {len(client) for client in TRAIN.partition(100, alpha=1e-4, min_rows=10)} == {10}


@pytest.mark.parametrize("alpha", [0.05, 1, 30])
def test_a_clients_share_of_a_class_has_the_dirichlets_marginal(alpha):
    beta = scipy.stats.beta(alpha, 3 * alpha)
    shares = [dirichlet(alpha, 4, key)[key % 4] for key in range(600)]
    assert scipy.stats.kstest(shares, beta.cdf).pvalue > 0.001
    labels = np.arange(60_000) % 300
    clients = of_labels(labels).partition(4, alpha=alpha)
    found = np.array([np.bincount(labels[c.indices], minlength=300) / 200 for c in clients])
    assert found.std() == pytest.approx(beta.std(), rel=0.1)


def test_one_seed_gives_these_clients_for_good():
    small = TRAIN.select(slice(200))
    found = [[int(c.indices.sum()) for c in small.partition(5, **kind)] for kind in KINDS[:3]]
    assert found == [
        [4309, 3819, 4649, 3586, 3537],
        [5016, 3993, 5028, 1986, 3877],
        [3419, 4020, 3740, 4502, 4219],
    ]
    assert [len(client) for client in TRAIN.partition(5, groups="writer")] == [
        198,
        211,
        202,
        191,
        198,
    ]


@pytest.mark.parametrize(
    ("n", "options", "message"),
    [
        (101, {"min_rows": 10}, "Lower n or min_rows"),
        (4, {"classes_each": 2}, "cannot hold all 10"),
        (4, {"classes_each": 11}, "only 10"),
        (10, {"classes_each": 1, "min_rows": 100}, "too few rows"),
        (51, {"groups": "writer"}, "pass n=50"),
        (50, {"groups": "writer", "min_rows": 20}, "each group whole"),
        (4, {"alpha": 0}, "above 0"),
        (4, {"alpha": 1, "groups": "writer"}, "only one of"),
    ],
)
def test_what_cannot_be_met_is_refused(n, options, message):
    with pytest.raises(ValueError, match=message):
        TRAIN.partition(n, **options)
