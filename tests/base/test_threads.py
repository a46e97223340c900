import threading

import pytest

from mnist_store._base.threads import ahead, each


@pytest.mark.parametrize("count", range(5))
def test_ahead_is_map(count):
    assert list(ahead(str, range(count))) == list(map(str, range(count)))


def test_ahead_raises_an_error_in_its_turn():
    results = ahead(lambda n: 6 // n, [3, 2, 0, 1])
    assert [next(results), next(results)] == [2, 3]
    with pytest.raises(ZeroDivisionError):
        next(results)


def test_each_works_on_several_threads_at_once():
    barrier, done = threading.Barrier(3, timeout=60), []
    each(lambda n: done.append((barrier.wait(), n)[1]), range(6), 3)
    assert sorted(done) == list(range(6))


def test_each_raises_an_error_from_any_thread():
    for bad in range(8):
        with pytest.raises(ZeroDivisionError):
            each(lambda n, bad=bad: 1 // (n - bad), range(8), 4)
