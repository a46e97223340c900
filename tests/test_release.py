"""Programs written against a release keep working. These records are never regenerated."""

import gzip
import json
from operator import attrgetter

import pytest

import mnist_store
from tests.support import catalog, released
from tests.support.files import CLASSIC_NAMES, REPOSITORY, assert_holds, idx_bytes, put

RECORDS = {
    release: json.loads((REPOSITORY / f"tests/fixtures/release-{release}/record.json").read_text())
    for release in ("0.1", "0.2")
}


@pytest.mark.parametrize("release", RECORDS)
@pytest.mark.parametrize("module_name", ["mnist_store", "mnist_store.compat", "mnist_store.torch"])
def test_every_released_call_still_binds(release, module_name):
    module = pytest.importorskip(module_name, exc_type=ImportError)
    now = released.signatures(module)
    for name, parameters in RECORDS[release]["signatures"][module_name].items():
        if not parameters and name not in now:
            assert isinstance(attrgetter(name)(module), property), name  # now torchvision's own
            continue
        positional = [p for p in parameters if p[1] != "KEYWORD_ONLY"]
        assert now[name][: len(positional)] == positional, name
        assert [p for p in parameters if p not in now[name]] == [], name
        added = [p for p in now[name] if p not in parameters]
        assert [p for p in added if "_empty" in p[2]] == [], name


def test_values_orders_and_draws_are_the_released_ones():
    now = released.behaviours()
    for record in RECORDS.values():
        assert now == record["behaviours"]


def test_augmented_pixels_are_the_released_ones():
    assert released.augmentations() == RECORDS["0.2"]["augmentations"]


def test_downloads_are_found_where_the_release_put_them(cache, train, held_out, monkeypatch):
    folder = cache / "downloads/mnist"
    for name, array in zip(CLASSIC_NAMES, train + held_out, strict=True):
        put(folder / f"{name}.gz", gzip.compress(idx_bytes(array)))
    unreachable = catalog.redirect("mnist", folder, ["http://127.0.0.1:1"])
    monkeypatch.setitem(catalog.catalog.items(), "mnist", unreachable)
    assert_holds(mnist_store.fetch("mnist")["train"], *train)
