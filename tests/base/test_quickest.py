from mnist_store._base.quickest import Quickest


def test_the_second_rounds_least_median_wins_and_later_costs_change_nothing():
    costs = {
        "steady": iter([5] * 10),
        "slow to start": iter([99] * 5 + [90, 4, 80, 3, 4] + [99] * 3),
    }
    quickest, chosen = Quickest(costs), []
    for _ in range(23):
        chosen.append(way := quickest.choose())
        quickest.note(way, next(costs[way]))
    one_round = ["steady"] * 5 + ["slow to start"] * 5
    assert chosen == one_round * 2 + ["slow to start"] * 3
