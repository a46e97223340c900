import json
import random

import pytest

from mnist_store import CorruptDataError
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


@pytest.mark.parametrize(
    "changes",
    [
        {"number": "2"},
        {"time": "noon"},
        {"time": 1e300},
        {"lineage": "\0"},
        {"documents": -1},
        {"documents": {"zarr.json": "\ud800"}},
        {"objects": {"a": ["00", "large"]}},
        {"empty_folders": [-1]},
    ],
    ids=ascii,
)
def test_a_record_with_a_right_checksum_and_a_wrong_value_is_called_damaged(changes):
    with pytest.raises(CorruptDataError, match=r"a\.zarr\.versions.* is damaged"):
        TARGETS["versions"][0](json.dumps({"version": changes}).encode())
