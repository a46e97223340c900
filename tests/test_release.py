"""Programs written against a release keep working. These records are never regenerated."""

import gzip
import json

import pytest

import mnist_store
from tests.support import catalog, released
from tests.support.files import CLASSIC_NAMES, REPOSITORY, assert_holds, idx_bytes, put

RECORD = json.loads((REPOSITORY / "tests/fixtures/release-0.1/record.json").read_text())


@pytest.mark.parametrize("module", RECORD["signatures"])
def test_every_released_call_still_binds(module):
    now = released.signatures(pytest.importorskip(module, exc_type=ImportError))
    for name, parameters in RECORD["signatures"][module].items():
        positional = [p for p in parameters if p[1] != "KEYWORD_ONLY"]
        assert now[name][: len(positional)] == positional, name
        assert [p for p in parameters if p not in now[name]] == [], name
        added = [p for p in now[name] if p not in parameters]
        assert [p for p in added if "_empty" in p[2]] == [], name


def test_values_orders_and_draws_are_the_released_ones():
    assert released.behaviours() == RECORD["behaviours"]


def test_downloads_are_found_where_the_release_put_them(cache, train, held_out, monkeypatch):
    folder = cache / "downloads/mnist"
    for name, array in zip(CLASSIC_NAMES, train + held_out, strict=True):
        put(folder / f"{name}.gz", gzip.compress(idx_bytes(array)))
    unreachable = catalog.redirect("mnist", folder, ["http://127.0.0.1:1"])
    monkeypatch.setitem(catalog.catalog.items(), "mnist", unreachable)
    assert_holds(mnist_store.fetch("mnist")["train"], *train)
