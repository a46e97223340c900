from mnist_store._base.quickest import Quickest


def test_the_least_median_wins_and_later_costs_change_nothing():
    costs = {"steady": iter([5] * 5), "interrupted": iter([90, 4, 80, 3, 4, 99, 99, 99])}
    quickest, chosen = Quickest(costs), []
    for _ in range(13):
        chosen.append(way := quickest.choose())
        quickest.note(way, next(costs[way]))
    assert chosen == ["steady", "interrupted"] * 5 + ["interrupted"] * 3
