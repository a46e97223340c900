"""What a release wrote, every later version reads. These fixtures are never regenerated."""

import json

import numpy as np
import pytest

import mnist_store
from tests.support.files import REPOSITORY, assert_holds

FIXTURES = REPOSITORY / "tests/fixtures/format-1"
IMAGES = (np.arange(40 * 12) % 251).astype(np.uint8).reshape(40, 3, 4)
LABELS = (np.arange(40) % 3).astype(np.uint8)


@pytest.mark.parametrize("name", ["zstd.zarr", "lz4.zarr.zip", "none.zarr.zip", "idx"])
def test_stored_data_of_format_1(name):
    store = mnist_store.open(FIXTURES / name)
    assert_holds(store["train"], IMAGES, LABELS)
    assert_holds(store["extra"], IMAGES[:2].astype(np.float32), None)
    assert store["train"].classes == {0: "ant", 1: "bee", 2: "cicada"}
    assert mnist_store.verify(FIXTURES / name).ok


@pytest.mark.parametrize("saved", json.loads((FIXTURES / "loader-states.json").read_text()))
def test_loader_states_of_format_1(saved):
    dataset = mnist_store.Dataset.from_arrays(IMAGES, LABELS)
    loader = dataset.batches(8, **saved["options"], with_indices=True)
    loader.load_state_dict(saved["state"])
    assert [batch.indices.tolist() for batch in loader] == saved["batches_that_followed"]


@pytest.mark.parametrize("name", ["fields.zarr.zip", "fields.npz"])
def test_fields_of_format_2(name):
    dataset = mnist_store.open(FIXTURES.with_name("format-2") / name)["train"]
    assert_holds(dataset, IMAGES, LABELS)
    assert {name: own.tolist() for name, own in dataset.fields.items()} == {
        "path": [f"ants/é{n}.png" for n in range(40)],
        "a/b": (IMAGES[:, 0] / 2).tolist(),
    }
    assert mnist_store.verify(FIXTURES.with_name("format-2") / name).ok
