import random

import pytest

from tests.trials.fuzz import TARGETS, accepts


def mutated(data, rng):
    data = bytearray(data)
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(len(data) + 1)
        borrowed = data[(start := rng.randrange(len(data) + 1)) : start + rng.randrange(9)]
        data[at : at + rng.choice([0, 1, 1, 5])] = rng.choice([rng.randbytes(1), borrowed, b"\xff"])
    return bytes(data)


@pytest.mark.filterwarnings("ignore:Reading `.npy`")
@pytest.mark.parametrize("name", TARGETS)
def test_mutated_input_is_read_or_refused_with_our_own_error(name):
    seeds, rng = TARGETS[name][1], random.Random(0)
    assert all(accepts(name, seed) for seed in seeds)
    inputs = {mutated(rng.choice(seeds), rng) for _ in range(600)} - set(seeds)
    accepted = sum(accepts(name, data) for data in sorted(inputs))
    assert 0 < accepted < len(inputs)
