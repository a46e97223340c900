import pytest

import mnist_store
from mnist_store._archive import shard
from mnist_store._rows.chunk_cache import ChunkCache


def test_it_drops_what_was_least_recently_used():
    cache = ChunkCache()
    for key in "abc":
        cache.put(key, key.upper(), 10_000, 25_000)
        cache.get("a")
    cache.put("too large", "X", 30_000, 25_000)
    assert [cache.get(key) for key in ("a", "b", "c", "too large")] == ["A", None, "C", None]
    assert cache.nbytes <= 25_000


@pytest.mark.parametrize(("megabytes", "decodes"), [("256", 1), ("0.2", 1), ("0", 3)])
def test_neighbouring_lookups_decode_their_chunk_once(archive, monkeypatch, megabytes, decodes):
    monkeypatch.setenv("MNIST_STORE_CHUNK_CACHE_MB", megabytes)
    decode, calls = shard.decode, []
    monkeypatch.setattr(shard, "decode", lambda *a: calls.append(1) or decode(*a))
    images = mnist_store.open(archive)["train"].images
    for index in (64, 100, 127):
        images[index]
    assert len(calls) == decodes


def test_a_bad_setting_is_named(archive, monkeypatch):
    monkeypatch.setenv("MNIST_STORE_CHUNK_CACHE_MB", "lots")
    with pytest.raises(ValueError, match="MNIST_STORE_CHUNK_CACHE_MB is 'lots'"):
        mnist_store.open(archive)


def test_arrays_that_do_not_fit_together_share_the_cache_by_chunk(archive, monkeypatch):
    monkeypatch.setenv("MNIST_STORE_CHUNK_CACHE_MB", "0.5")
    decode, calls = shard.decode, []
    monkeypatch.setattr(shard, "decode", lambda *a: calls.append(1) or decode(*a))
    arrays = [mnist_store.open(archive)["train"].images for _ in range(3)]
    for images in arrays * 50:
        images[0]
    assert len(calls) <= 6
